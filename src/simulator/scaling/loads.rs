//! The built-in patterns of arrivals.

use rand::Rng;
use rand_distr::{Distribution, Poisson};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Pattern {
    /// 1,500 at once on a quiet queue, for 40 minutes
    Spike,
    /// 500, then 2,000 after 260 s, for 40 minutes
    TwoSpikes,
    /// 2 a second, for 2 hours
    Steady,
    /// An hourly wave from 0.2 to 4.8 a second, for 2 hours
    Wave,
    /// 5,956 at once while the provider allows 16 calls, for 2 hours
    ProviderBound,
}

impl Pattern {
    /// Incidents that arrive in each second.
    pub fn arrivals(self, rng: &mut impl Rng) -> Vec<u32> {
        let seconds = if matches!(self, Self::Spike | Self::TwoSpikes) {
            2400
        } else {
            7200
        };
        let in_second = |second| {
            let rate = match self {
                Self::Steady => 2.0,
                Self::Wave => {
                    2.5 + 2.3 * (f64::from(second) * std::f64::consts::TAU / 3600.0).sin()
                }
                _ => 0.1,
            };
            let burst = match (self, second) {
                (Self::Spike, 300) => 1500,
                (Self::TwoSpikes, 300) => 500,
                (Self::TwoSpikes, 560) => 2000,
                (Self::ProviderBound, 300) => 5956,
                _ => 0,
            };
            burst + Poisson::new(rate).expect("a positive rate").sample(rng) as u32
        };
        (0..seconds).map(in_second).collect()
    }

    pub fn provider_limit(self) -> Option<u32> {
        (self == Self::ProviderBound).then_some(16)
    }
}
