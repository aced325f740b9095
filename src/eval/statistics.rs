//! Intervals and a paired test, all in closed form so that a report can be reproduced.

/// The normal quantile for 95% confidence.
const Z: f64 = 1.959_964;

#[derive(Clone, Copy)]
pub struct Share {
    pub count: u32,
    pub total: u32,
}

impl Share {
    pub fn value(self) -> Option<f64> {
        (self.total > 0).then(|| f64::from(self.count) / f64::from(self.total))
    }

    /// Wilson's score interval, which stays honest near 0 and 1.
    pub fn interval(self) -> Option<[f64; 2]> {
        let (share, total) = (self.value()?, f64::from(self.total));
        let centre = share + Z * Z / (2.0 * total);
        let margin = Z * (share * (1.0 - share) / total + Z * Z / (4.0 * total * total)).sqrt();
        Some(
            [centre - margin, centre + margin]
                .map(|end| (end / (1.0 + Z * Z / total)).clamp(0.0, 1.0)),
        )
    }
}

/// F1 rises with the share of hits among hits and errors, so that share's interval carries over.
pub fn f1(hits: u32, errors: u32) -> (Option<f64>, Option<[f64; 2]>) {
    let overlap = Share {
        count: hits,
        total: hits + errors,
    };
    let exact = Share {
        count: 2 * hits,
        total: 2 * hits + errors,
    }
    .value();
    (
        exact,
        overlap
            .interval()
            .map(|ends| ends.map(|share| 2.0 * share / (1.0 + share))),
    )
}

/// McNemar's exact two-sided test: the chance of so uneven a split between equally good candidates.
pub fn mcnemar(only_first: u32, only_second: u32) -> f64 {
    let disagreements = f64::from(only_first + only_second);
    let mut log_term = -disagreements * std::f64::consts::LN_2;
    let mut tail = log_term.exp();
    for taken in (1..=only_first.min(only_second)).map(f64::from) {
        log_term += ((disagreements - taken + 1.0) / taken).ln();
        tail += log_term.exp();
    }
    (2.0 * tail).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(actual: f64, expected: f64) {
        assert!(
            (actual - expected).abs() < 5e-4,
            "{actual} is not {expected}"
        );
    }

    #[test]
    fn wilson_intervals_match_textbook_values() {
        for (count, total, low, high) in [
            (81, 263, 0.2553, 0.3662),
            (0, 20, 0.0, 0.1611),
            (1, 29, 0.0061, 0.1718),
        ] {
            let [actual_low, actual_high] = Share { count, total }.interval().unwrap();
            assert_near(actual_low, low);
            assert_near(actual_high, high);
        }
        assert_eq!(Share { count: 0, total: 0 }.interval(), None);
    }

    #[test]
    fn f1_lies_in_its_interval() {
        let (Some(score), Some([low, high])) = f1(30, 20) else {
            panic!("no score")
        };
        assert_near(score, 0.75);
        assert!(low < score && score < high);
    }

    #[test]
    fn mcnemar_is_the_two_sided_binomial_tail() {
        assert_near(mcnemar(1, 9), 22.0 / 1024.0);
        assert_near(mcnemar(0, 0), 1.0);
        assert_near(mcnemar(5000, 5000), 1.0);
    }
}
