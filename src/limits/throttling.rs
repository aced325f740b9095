//! What throttled calls teach: a pause, and a limit on rate or on calls at once.

use std::mem::{replace, take};

use serde::{Deserialize, Serialize};

use super::{
    LONGEST_PAUSE, Observation,
    at_once::AtOnce,
    cause::{Cause, Refusal},
    pace::Pace,
    rate::Tally,
};

/// With no limit known, this many calls may be under a second old at first.
const FIRST_RAMP: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Throttling {
    ramp: f32,
    /// At most one of these two is set.
    pace: Option<Pace>,
    at_once: Option<AtOnce>,
    cause: Cause,
    /// The provider's window, kept for when the cause was mistaken for a while.
    window: f32,
    /// The starts that are counted, and until when.
    starts: i64,
    at: Option<f64>,
    /// The calls since a limit on rate was last met, and the last few.
    run: Tally,
    recent: Tally,
    /// Since a limit was last met, and since the last refusal that was news.
    refusals: u32,
    together: u32,
    /// The last start before that refusal was known, and when calls went on.
    known_after: i64,
    resumes: f64,
    in_a_row: u32,
    /// That refusal was the first, and came before any answer.
    was_blind: bool,
    /// The load of the last refusal before any answer, unless it named the very moment when there would be room.
    blind_load: Option<u32>,
}

impl Throttling {
    pub fn ramp(&self) -> u32 {
        FIRST_RAMP.max(self.ramp as u32)
    }

    pub fn concurrency(&self) -> Option<u32> {
        self.at_once.as_ref().map(AtOnce::allowed)
    }

    pub fn per_second(&self, latency: Option<f64>) -> Option<f64> {
        match &self.pace {
            Some(pace) => Some(pace.allowed().into()),
            None => self.at_once.as_ref()?.per_second(latency?),
        }
    }

    pub fn found_rate(&self) -> Option<f64> {
        self.pace.as_ref().map(|pace| pace.found().into())
    }

    pub fn paused_until(&self) -> f64 {
        self.resumes
    }

    pub fn in_a_row(&self) -> u32 {
        self.in_a_row
    }

    pub fn forget(&mut self) {
        *self = Self {
            ramp: self.ramp,
            ..Self::default()
        };
    }

    /// The refusals so far say nothing of the next calls: the provider has stated its limit, or calls now cost less of it.
    pub fn explained(&mut self) {
        (self.pace, self.at_once, self.known_after) = (None, None, self.starts);
    }

    /// Counts every call so far as taken. A refusal comes at once, so there is no need to wait for answers.
    pub fn count(&mut self, call: &Observation) {
        const RECENT_CALLS: f32 = 8.0;
        if self.at.is_none() {
            self.starts = call.number - i64::from(call.load);
        }
        let (starts, at) = (
            call.starts.max(call.number),
            self.at.unwrap_or(call.started),
        );
        let new = Tally(
            (starts - self.starts).max(0) as f32,
            (call.ended - at).max(0.0) as f32,
        );
        (self.starts, self.at) = (self.starts.max(starts), Some(at.max(call.ended)));
        self.recent.add(new);
        self.recent = self
            .recent
            .last((RECENT_CALLS / self.recent.rate()).clamp(1.0, 10.0));
        match &mut self.pace {
            Some(pace) if call.was_held => {
                // By the pace and not by the clock, or workers that wake late would lower it each time.
                self.run.add(Tally(new.0, new.0 / pace.allowed()));
                pace.started(new.0);
            }
            _ => {
                self.run.add(new);
                self.run = self.run.last(LONGEST_PAUSE as f32);
            }
        }
    }

    /// `is_crowded` if calls are getting slower with their number.
    pub fn answered(&mut self, call: &Observation, is_crowded: bool) {
        if let Some(load) = self.blind_load.take() {
            self.reconsider(load, call);
        }
        if call.number > self.known_after {
            self.in_a_row = 0;
        }
        self.cause.answered(call);
        if !call.was_held || call.ended < self.resumes {
            return;
        }
        let latency = call.latency() as f32;
        if let Some(at_once) = &mut self.at_once {
            at_once.answered(call.load);
        } else if self.pace.is_none() && !is_crowded && call.load >= self.ramp() / 2 {
            // The calls in flight about treble with each round, however long a round is.
            self.ramp = self.ramp.max(FIRST_RAMP as f32) + (1.15 / latency).min(1.0);
        }
        if self.at_once.take_if(|it| it.is_outgrown()).is_some() {
            self.ramp = call.load as f32 / latency.max(1.0);
        }
    }

    /// A refusal among the very first calls is taken for a shallow limit on rate. But if no call has been let in since,
    /// up to the first answer, it is more likely that the provider takes only so few at once.
    fn reconsider(&mut self, load: u32, answer: &Observation) {
        let none_taken = self.in_a_row > 0 && self.starts <= self.known_after;
        if none_taken && self.pace.is_some() && (2..=FIRST_RAMP).contains(&load) {
            (self.pace, self.at_once) = (None, Some(AtOnce::new(load)));
            self.cause = Cause::default();
            self.cause.first(load, false);
            self.run = Tally(load as f32 - 1.0, answer.latency() as f32);
            (self.at, self.resumes) = (Some(answer.ended), self.resumes.min(answer.ended));
        }
    }

    /// It is not `is_telling` if it says more about its incident than about the model.
    pub fn refused(
        &mut self,
        call: &Observation,
        retry_after: Option<f64>,
        is_telling: bool,
        latency: Option<f64>,
    ) {
        self.recent.0 -= 1.0;
        self.refusals = self.refusals.saturating_add(1);
        self.together = self.together.saturating_add(1);
        match &mut self.pace {
            Some(pace) if call.number <= self.known_after => pace.rate().refused(),
            _ => self.run.0 -= 1.0,
        }
        let is_exact = retry_after.is_some_and(|wait| wait.fract() > 0.0);
        self.blind_load = (latency.is_none() && !is_exact).then_some(call.load);
        let Some(refusal) = self.news(call, retry_after, is_telling, latency) else {
            return;
        };
        self.in_a_row = if refusal.follows {
            self.in_a_row + 1
        } else {
            0
        };
        self.known_after = self.starts;
        self.was_blind = !self.cause.is_known() && latency.is_none();
        if self.cause.is_known() {
            self.cause.refused(&refusal, self.at_once.as_ref());
        } else {
            // Limits on rate usually name a wait or themselves, and a shallow one refuses the very first calls.
            let is_stated = call.advertised_requests.is_some() || call.advertised_tokens.is_some();
            let is_shallow = self.was_blind && refusal.load <= FIRST_RAMP;
            (self.cause).first(
                refusal.load,
                retry_after.is_some() || is_stated || is_shallow,
            );
        }
        let refusals = if refusal.follows {
            0
        } else {
            replace(&mut self.refusals, 1) - 1
        };
        if self.cause.is_rate() || refusal.load <= 1 {
            self.at_once = None;
            self.slow_down(call, &refusal, refusals);
        } else if let Some(at_once) = &mut self.at_once {
            at_once.met(refusal.load, refusal.doubt, refusal.together, refusals);
        } else {
            (self.at_once, self.pace) = (Some(AtOnce::new(refusal.load)), None);
        }
    }

    /// `None` if the refusal calls for no change.
    fn news(
        &mut self,
        call: &Observation,
        retry_after: Option<f64>,
        is_telling: bool,
        latency: Option<f64>,
    ) -> Option<Refusal> {
        // Calls that start within this many seconds may be reported in any order.
        const CLOSE: f32 = 0.01;
        // Within this many of the last, a refusal that names a long wait is no lone one, whatever started in between.
        const CLOSE_IF_SHUT: f32 = 0.08;
        // Seconds for which a call that has ended is still counted, beside the round trip.
        const REPORTING: f64 = 0.005;
        let is_late = call.number <= self.known_after || call.started < self.resumes - 0.001;
        if is_late && self.was_blind && call.load > 1 {
            // The first calls start together, and the refusal that was heard first may not be the lowest.
            self.cause.keep_below(call.load);
            self.at_once
                .iter_mut()
                .for_each(|it| it.keep_below(call.load));
        }
        let allowed = self.concurrency().unwrap_or(u32::MAX);
        if is_late || call.load > allowed && self.together < 4 {
            // It was booked before the last lesson was in force.
            self.known_after = self.known_after.max(call.number);
            return None;
        }
        let since = (call.number - self.known_after).min(1_000_000) as u32;
        let seconds = if retry_after > Some(1.0) {
            CLOSE_IF_SHUT
        } else {
            CLOSE
        };
        let close = self.pace.as_ref().map_or(0.0, |it| seconds * it.allowed()) as u32;
        let follows = self.known_after > 0 && since <= close.saturating_add(1);
        if !(is_telling || follows && self.in_a_row > 0) {
            self.known_after += i64::from(follows);
            return None;
        }
        let mut load = call.load.min(allowed);
        if self.at_once.as_ref().is_some_and(|it| allowed > it.found()) {
            // The call that tried for one more may have overtaken this one.
            let later = (call.starts - call.number).clamp(0, allowed.into()) as u32;
            load = load.saturating_add(later).min(allowed);
        }
        let unreported = ((call.latency() + REPORTING) / latency.unwrap_or(1.0)).min(0.2);
        Some(Refusal {
            load,
            doubt: 1.5 * (call.load as f32 * unreported as f32).sqrt(),
            since,
            follows,
            together: take(&mut self.together),
            retry_after,
        })
    }

    fn slow_down(&mut self, call: &Observation, refusal: &Refusal, refusals: u32) {
        // Calls, for one refusal's sake.
        const MOST_GIVEN_UP: f32 = 30.0;
        let run = take(&mut self.run);
        let run = Tally(run.0.max(0.0), run.1);
        let recent = self.recent.0.max(1.0) / self.recent.1.max(0.25);
        match &mut self.pace {
            Some(pace) if refusal.follows => pace.rate().still_shut(run),
            Some(pace) => pace.met(run, (!call.was_held).then_some(recent), refusals),
            None => {}
        }
        let pace = (self.pace).get_or_insert_with(|| Pace::new(run, recent, self.window));
        let stated = refusal
            .retry_after
            .map(|wait| wait.clamp(0.0, LONGEST_PAUSE));
        let wait = match stated.unwrap_or(0.0) {
            // Its own incident waits. One refusal does not stop the others for long.
            wait @ 1.0.. if !refusal.follows && wait as f32 * pace.found() > MOST_GIVEN_UP => 0.0,
            // Whole seconds are rounded up.
            wait if wait.fract() == 0.0 => (wait - 1.0).max(0.0),
            wait => wait,
        };
        let opens = wait as f32..stated.unwrap_or(LONGEST_PAUSE) as f32;
        self.resumes = call.ended + f64::from(pace.pause(opens));
        (self.at, self.window) = (Some(self.resumes), pace.rate().window());
    }
}
