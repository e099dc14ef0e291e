//! Times and sizes. A number without a unit is refused, since schedulers disagree on what it means.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct TimeLimit {
    seconds: u32,
}

impl TimeLimit {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    /// Returns the time that a scheduler is asked for, which is whole minutes.
    pub fn allocated(self) -> Duration {
        Duration::from_secs(u64::from(self.seconds).next_multiple_of(60))
    }
}

/// Parses a time as schedulers write it: `D-H`, `D-H:M`, `D-H:M:S`, `H:M:S` or `M:S`.
pub fn parse_clock_time(text: &str) -> Option<u32> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Vec<&str> = clock.split(':').collect();
    let units: &[u32] = match (text.contains('-'), parts.len()) {
        (true, 1..=3) | (false, 3) => &[86_400, 3600, 60, 1],
        (false, 2) => &[86_400, 60, 1],
        _ => return None,
    };
    [days].iter().chain(&parts).zip(units).try_fold(0u32, |sum, (part, &unit)| {
        sum.checked_add(part.parse::<u32>().ok()?.checked_mul(unit)?)
    })
}

impl FromStr for TimeLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        if is_number(text) {
            return Err(format!(
                "the time \"{text}\" has no unit. Write \"{text}m\" or \"{text}h\"."
            ));
        }
        if let Some((a, b)) = text.split_once(':').filter(|&(a, b)| is_number(a) && is_number(b)) {
            return Err(format!(
                "\"{text}\" could mean hours and minutes or, as in Slurm, minutes and seconds. \
                 Write \"{a}h{b}m\" or \"{a}m{b}s\"."
            ));
        }
        let with_units = || {
            let span: Span = text.to_lowercase().parse().ok()?;
            let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
            u32::try_from(duration.as_secs() + i64::from(duration.subsec_nanos() > 0)).ok()
        };
        let seconds = parse_clock_time(text).or_else(with_units).filter(|&seconds| seconds > 0);
        seconds.map(|seconds| Self { seconds }).ok_or_else(|| {
            format!(
                "{text:?} is not a time. Write it like \"90s\", \"1h30m\", \"2d\" or \
                 \"01:30:00\"."
            )
        })
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::from_secs(self.seconds.into()))
    }
}

/// The memory of each node. As in Slurm, 1G is 1024M, and 0 is all that the node has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Memory {
    mebibytes: u32,
}

impl Memory {
    pub const ALL: Self = Self { mebibytes: 0 };

    /// Returns `None` for all of a node's memory.
    pub fn mebibytes(self) -> Option<u32> {
        Some(self.mebibytes).filter(|&size| size > 0)
    }

    /// Returns `None` for all of a node's memory.
    pub fn bytes(self) -> Option<u64> {
        self.mebibytes().map(|size| u64::from(size) << 20)
    }
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = |text: &str| {
            let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
            let power = ["m", "g", "t"].iter().position(|letter| {
                unit.strip_prefix(letter).is_some_and(|rest| ["", "b", "ib"].contains(&rest))
            })?;
            let mebibytes =
                (number.trim().parse::<f64>().ok()? * (1u32 << (10 * power)) as f64).ceil();
            (1.0..=u32::MAX.into()).contains(&mebibytes).then_some(mebibytes as u32)
        };
        let mebibytes = match text.trim().to_lowercase().as_str() {
            "all" | "0" => Some(0),
            lower => size(lower),
        };
        mebibytes.map(|mebibytes| Self { mebibytes }).ok_or_else(|| {
            format!(
                "{text:?} is not a memory size. Write it like \"500M\" or \"32G\", or write \
                 \"all\"."
            )
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.mebibytes {
            0 => f.write_str("all"),
            size if size.is_multiple_of(1024) => write!(f, "{}G", size / 1024),
            size => write!(f, "{size}M"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_can_be_read_two_ways_is_refused() {
        assert!("01:00".parse::<TimeLimit>().unwrap_err().contains(r#""01h00m" or "01m00s""#));
        for text in ["30", "0s", "-1h", "", "1 month", "99999999999:00:00", "soon"] {
            assert!(text.parse::<TimeLimit>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_need_a_unit() {
        let normalized =
            |text: &str| text.parse().map_or(String::new(), |it: Memory| it.to_string());
        assert_eq!(
            ["32G", "1.5 gb", "1TiB", "all", "4000", "-1G", "1X"].map(normalized),
            ["32G", "1536M", "1024G", "all", "", "", ""]
        );
    }
}
