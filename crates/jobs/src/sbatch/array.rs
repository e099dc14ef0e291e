//! The value of `--array`, such as `1-16:4%2` or `0,5,7-9`.

use std::num::NonZeroU32;
use std::str::FromStr;

use itertools::Itertools;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArraySpec {
    /// There is at least one range. They may overlap, and come in any order.
    ranges: Vec<IndexRange>,
    /// The most tasks that run at once.
    pub throttle: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct IndexRange {
    first: u32,
    /// The last index that the steps reach.
    last: u32,
    step: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a list of array indices. Write one such as 0-9, 1,3,8 or 1-16:4%2")]
pub struct InvalidArray(String);

impl ArraySpec {
    /// Returns the indices in ascending order, each once.
    pub fn indices(&self) -> impl Iterator<Item = u32> + '_ {
        let indices = |range: &IndexRange| (range.first..=range.last).step_by(range.step as usize);
        self.ranges.iter().map(indices).kmerge().dedup()
    }

    pub fn min(&self) -> u32 {
        self.ranges.iter().map(|range| range.first).min().unwrap_or_default()
    }

    pub fn max(&self) -> u32 {
        self.ranges.iter().map(|range| range.last).max().unwrap_or_default()
    }
}

impl FromStr for ArraySpec {
    type Err = InvalidArray;

    fn from_str(text: &str) -> Result<Self, InvalidArray> {
        let items = text.split(',').filter(|item| !item.is_empty());
        let ranges: Option<Vec<_>> = items.map(IndexRange::parse).collect();
        let ranges = ranges.filter(|ranges| !ranges.is_empty());
        // Slurm reads the digits after the first `%`, and ignores whatever else follows it.
        let throttle = text.split_once('%').and_then(|(_, rest)| {
            rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
        });
        Ok(Self { ranges: ranges.ok_or_else(|| InvalidArray(text.to_owned()))?, throttle })
    }
}

impl IndexRange {
    fn parse(item: &str) -> Option<Self> {
        // Slurm takes the brackets that squeue prints.
        let number = |text: &str| text.trim_start().trim_end_matches(']').parse::<u32>().ok();
        let range = item.strip_prefix('[').unwrap_or(item).split('%').next()?;
        let (first, rest) = range.split_once('-').unwrap_or((range, range));
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let (first, last, step) = (number(first)?, number(last)?, number(step)?);
        let overshoot = last.checked_sub(first)?.checked_rem(step)?;
        Some(Self { first, last: last - overshoot, step })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_come_in_order_and_once_each() {
        for (text, indices, throttle) in [
            ("1-16:4%2", &[1, 5, 9, 13][..], 2),
            ("7,0-2,1-3,", &[0, 1, 2, 3, 7], 0),
            ("[1-2]%0", &[1, 2], 0),
            ("3%5,1", &[1, 3], 5),
        ] {
            let array: ArraySpec = text.parse().unwrap();
            assert_eq!(array.indices().collect_vec(), indices);
            assert_eq!((array.min(), array.max()), (indices[0], *indices.last().unwrap()));
            assert_eq!(array.throttle, NonZeroU32::new(throttle));
        }
    }

    #[test]
    fn a_huge_range_is_not_listed() {
        let array: ArraySpec = "0-4294967295".parse().unwrap();
        assert_eq!((array.indices().nth(2), array.max()), (Some(2), u32::MAX));
    }

    #[test]
    fn what_slurm_refuses_is_refused() {
        for text in ["", "5-1", "1-9:0", "1:10", "-3", "1..4", "1-$N", "1-2-3", "99999999999"] {
            assert!(text.parse::<ArraySpec>().is_err(), "{text}");
        }
    }
}
