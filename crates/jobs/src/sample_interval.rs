//! The time between two recorded samples of a job's GPUs and processes.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::SignedDuration;
use serde_with::{DeserializeFromStr, SerializeDisplay};

const SHORTEST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(24 * 3600);
/// Hangs and idle GPUs are judged by readings that are at most this far apart.
const LONGEST_BETWEEN_READINGS: Duration = Duration::from_secs(1);

/// The value of the key `sample-interval`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct SampleInterval(Duration);

impl SampleInterval {
    pub fn between_samples(self) -> Duration {
        self.0
    }

    /// A sample that covers several readings has their minimum, mean and maximum.
    pub fn between_readings(self) -> Duration {
        self.0.min(LONGEST_BETWEEN_READINGS)
    }
}

impl Default for SampleInterval {
    fn default() -> Self {
        Self(LONGEST_BETWEEN_READINGS)
    }
}

impl FromStr for SampleInterval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = text.trim().to_lowercase().parse::<SignedDuration>().ok();
        let time = time.and_then(|time| Duration::try_from(time).ok());
        time.filter(|time| (SHORTEST..=LONGEST).contains(time)).map(Self).ok_or_else(|| {
            format!("{text:?} is no time from 10ms to 24h. Write one such as \"200ms\" or \"5m\".")
        })
    }
}

impl fmt::Display for SampleInterval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_needs_a_unit_and_reads_back_as_it_is_stored() {
        for (text, milliseconds) in [("200ms", 200), ("1.5s", 1500), (" 5M", 300_000)] {
            let interval: SampleInterval = text.parse().unwrap();
            assert_eq!(interval.between_samples().as_millis(), milliseconds);
            assert_eq!(interval.to_string().parse(), Ok(interval));
        }
        for text in ["300", "0s", "-1s", "1ms", "25h", ""] {
            assert!(text.parse::<SampleInterval>().is_err(), "{text}");
        }
    }
}
