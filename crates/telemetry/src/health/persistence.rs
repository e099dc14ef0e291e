//! How long a fault must last to be worth a finding.

pub(super) enum Outcome {
    Fine,
    /// The text describes what was seen.
    Fault(String),
}

impl Outcome {
    pub(super) fn of(is_fault: bool, description: impl FnOnce() -> String) -> Option<Self> {
        Some(if is_fault { Self::Fault(description()) } else { Self::Fine })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Persistence {
    /// The fault has been seen in this many samples.
    Samples(u64),
    /// The fault lasts this many seconds without a break. Brief returns of it do not add up.
    Unbroken(f64),
    /// The fault lasts this many seconds without a break, or at the end has filled half of the time.
    Sustained(f64),
    /// The fault has never been absent, for at least this many seconds.
    Throughout(f64),
}

/// Fewer samples could be one event, which the driver's averages smear over two samples.
pub(super) const MIN_SAMPLES: u64 = 3;
const MIN_SECONDS: f64 = 2.0;

#[derive(Default)]
pub(super) struct History {
    all_seconds: f64,
    was_fine: bool,
    faulty: Count,
    streak: Count,
    description: String,
}

#[derive(Default, Clone, Copy)]
struct Count {
    samples: u64,
    seconds: f64,
}

impl Count {
    fn reaches(self, seconds: f64) -> bool {
        // A little less will do, since samples are never exactly an interval apart.
        self.samples >= MIN_SAMPLES && self.seconds >= 0.95 * seconds
    }
}

impl History {
    pub(super) fn count(&mut self, seconds: f64, test: Outcome) {
        self.all_seconds += seconds;
        match test {
            Outcome::Fault(description) => {
                for count in [&mut self.faulty, &mut self.streak] {
                    *count = Count { samples: count.samples + 1, seconds: count.seconds + seconds };
                }
                self.description = description;
            }
            // The first sample shows what came before the watch.
            Outcome::Fine => {
                self.streak = Count::default();
                self.was_fine |= seconds > 0.0;
            }
        }
    }
}

impl Persistence {
    pub(super) fn is_met(self, history: &History) -> bool {
        match self {
            Self::Samples(samples) => history.faulty.samples >= samples,
            Self::Unbroken(seconds) | Self::Sustained(seconds) => history.streak.reaches(seconds),
            Self::Throughout(_) => false,
        }
    }

    pub(super) fn is_undecided(self, history: &History) -> bool {
        matches!(self, Self::Samples(_) | Self::Unbroken(_)) && history.streak.samples > 0
    }

    pub(super) fn is_met_at_end(self, history: &History) -> bool {
        match self {
            Self::Samples(_) | Self::Unbroken(_) => false,
            Self::Sustained(_) => {
                history.faulty.reaches(MIN_SECONDS.max(history.all_seconds / 2.0))
            }
            Self::Throughout(seconds) => !history.was_fine && history.faulty.reaches(seconds),
        }
    }

    pub(super) fn message(self, History { description, faulty, .. }: &History) -> String {
        match self {
            Self::Samples(_) | Self::Unbroken(_) => description.clone(),
            Self::Sustained(_) => format!("for {:.0} s, {description}", faulty.seconds),
            Self::Throughout(_) => {
                format!("in the {:.0} s that the GPU was watched, {description}", faulty.seconds)
            }
        }
    }
}
