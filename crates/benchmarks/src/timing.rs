//! Chooses among methods, warms up and times passes. It sees a problem only as a function that
//! returns a time.

use std::time::Duration;

use crate::Settings;
use crate::failure::Result;

/// This limit bounds the work that is queued at once, and a stencil's rounding error.
const MAX_RUNS_PER_PASS: u32 = 1000;

/// The times of a measurement's passes, each of which repeats the problem `runs` times.
pub(crate) struct Passes {
    pub times: Vec<Duration>,
    pub runs: u32,
}

/// The time to spend on choosing a method, on warming up and on the timed passes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TimingPlan {
    trial_rounds: u32,
    warm_up: Duration,
    warm_up_passes: u32,
    /// Short runs are repeated until a pass lasts this long.
    pass_time: Duration,
    passes: u32,
    /// Passes after the third stop at this much time, unless the user chose their number.
    time_limit: Duration,
}

impl TimingPlan {
    pub(crate) fn new(settings: &Settings) -> Self {
        let quick = settings.quick;
        Self {
            trial_rounds: if quick { 2 } else { 5 },
            warm_up: Duration::from_millis(if quick { 20 } else { 100 }),
            warm_up_passes: settings.warm_up_passes,
            pass_time: Duration::from_millis(if quick { 10 } else { 20 }),
            passes: settings.passes.map_or(if quick { 3 } else { 10 }, u32::from),
            time_limit: settings.passes.map_or(Duration::from_secs(2), |_| Duration::MAX),
        }
    }

    pub(crate) fn max_passes(self) -> u64 {
        self.passes.into()
    }

    /// Returns the fastest of `count` methods, where `clock(method, runs)` times that many runs.
    ///
    /// Each method has run at least once on return, so no later pass pays for loading its code.
    pub(crate) fn fastest_method(
        self,
        count: usize,
        mut time_runs: impl FnMut(usize, u32) -> Result<Duration>,
    ) -> Result<usize> {
        let mut best: Vec<_> =
            (0..count).map(|method| time_runs(method, 1)).collect::<Result<_>>()?;
        let mut spent = Duration::ZERO;
        // Methods take turns, so that a drifting clock rate favours none.
        for _ in 0..self.trial_rounds {
            if count == 1 || spent > 4 * self.warm_up {
                break;
            }
            for (method, best) in best.iter_mut().enumerate() {
                let runs = runs_to_fill(self.pass_time / 4, *best);
                let time = time_runs(method, runs)?;
                *best = (*best).min(time / runs);
                spent += time;
            }
        }
        Ok((0..count).min_by_key(|&method| best[method]).unwrap_or(0))
    }

    /// Runs until the device's clocks have risen, and returns how many runs make a pass.
    pub(crate) fn warm_up(self, mut time_runs: impl FnMut(u32) -> Result<Duration>) -> Result<u32> {
        let mut runs = 1;
        let mut spent = Duration::ZERO;
        for done in 1.. {
            let time = time_runs(runs)?;
            runs = runs_to_fill(self.pass_time, time / runs);
            // A run too short for the device's clock must still move this loop on.
            spent += time.max(self.pass_time / 8);
            if spent >= self.warm_up && done >= self.warm_up_passes {
                break;
            }
        }
        Ok(runs)
    }

    pub(crate) fn time_passes(
        self,
        mut time_runs: impl FnMut() -> Result<Duration>,
    ) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        let mut spent = Duration::ZERO;
        while times.len() < self.passes as usize && (times.len() < 3 || spent < self.time_limit) {
            let time = time_runs()?;
            times.push(time);
            spent += time;
        }
        Ok(times)
    }
}

fn runs_to_fill(wanted: Duration, one_run: Duration) -> u32 {
    (wanted.div_duration_f64(one_run).round() as u32).clamp(1, MAX_RUNS_PER_PASS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn plan(passes: Option<u32>) -> TimingPlan {
        TimingPlan::new(&Settings {
            passes: passes.map(|n| n.try_into().unwrap()),
            ..Settings::default()
        })
    }

    #[test]
    fn a_slow_first_run_does_not_disqualify_the_fastest_method() {
        let mut loaded = false;
        let time_runs = |method, runs| match method {
            1 if !std::mem::replace(&mut loaded, true) => Ok(900 * MILLISECOND),
            1 => Ok(runs * MILLISECOND),
            _ => Ok(runs * 2 * MILLISECOND),
        };
        assert_eq!(plan(None).fastest_method(3, time_runs), Ok(1));
    }

    #[test]
    fn short_runs_are_repeated_to_fill_a_pass() {
        assert_eq!(plan(None).warm_up(|runs| Ok(runs * MILLISECOND / 2)), Ok(40));
        assert_eq!(plan(None).warm_up(|runs| Ok(runs * 500 * MILLISECOND)), Ok(1));
    }

    #[test]
    fn a_clock_that_stands_still_ends_the_warm_up() {
        assert_eq!(plan(None).warm_up(|_| Ok(Duration::ZERO)), Ok(MAX_RUNS_PER_PASS));
    }

    #[test]
    fn slow_passes_are_cut_short_only_where_the_user_gave_no_count() {
        let count = |passes, time| plan(passes).time_passes(|| Ok(time)).unwrap().len();
        assert_eq!(count(None, MILLISECOND), 10);
        assert_eq!(count(None, 5000 * MILLISECOND), 3);
        assert_eq!(count(Some(7), 5000 * MILLISECOND), 7);
        assert_eq!(count(Some(1), MILLISECOND), 1);
    }
}
