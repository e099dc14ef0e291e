//! Sets of hardware threads, in the kernel's list syntax.

use std::collections::BTreeSet;
use std::fmt;
use std::iter::successors;
use std::ops::{BitAnd, BitOrAssign, Sub};
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

/// This is above any Linux kernel's `NR_CPUS`, and keeps a mistyped range from filling memory.
const MAX_CPU: u32 = 16_383;

/// A set of NUMA nodes, by the kernel's numbers.
pub type NodeSet = BTreeSet<u32>;

/// A set of hardware threads, by the kernel's numbers, written like `0-3,64-67`.
#[derive(
    Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct CpuSet {
    /// A bit for each CPU. The last word is never zero, so equal sets have equal words.
    words: Vec<u64>,
}

impl CpuSet {
    /// Returns the CPUs in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        (0..).step_by(64).zip(&self.words).flat_map(|(base, &word)| {
            let without_lowest = |&rest: &u64| Some(rest & rest.checked_sub(1)?);
            let rests = successors(Some(word), without_lowest).take_while(|&rest| rest != 0);
            rests.map(move |rest| base + rest.trailing_zeros())
        })
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn first(&self) -> Option<u32> {
        self.iter().next()
    }

    pub fn contains(&self, cpu: u32) -> bool {
        self.word(cpu as usize / 64) >> (cpu % 64) & 1 == 1
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.pairs(other).all(|(own, others)| own & !others == 0)
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.pairs(other).any(|(own, others)| own & others != 0)
    }

    /// Reads a hexadecimal mask as the kernel, hwloc and Slurm write it: in one piece, or in words
    /// of 32 bits between commas, where hwloc leaves out a word of zeros.
    pub fn from_mask(text: &str) -> Result<Self, ParseError> {
        let bad = || ParseError::new(text, "a CPU mask such as 0x00ff");
        let mut cpus = Self::default();
        for (word, position) in text.trim().rsplit(',').zip(0u64..) {
            let digits = word.strip_prefix("0x").unwrap_or(word).chars().rev();
            for (digit, lowest) in digits.zip((32 * position..).step_by(4)) {
                let bits = digit.to_digit(16).ok_or_else(bad)?;
                if bits != 0 && lowest > MAX_CPU.into() {
                    return Err(bad());
                }
                cpus.extend(
                    (0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| lowest as u32 + bit),
                );
            }
        }
        Ok(cpus)
    }

    /// Writes the mask in one piece, as `srun` and `taskset` take it.
    pub fn to_mask(&self) -> String {
        let (highest, rest) = self.words.split_last().unwrap_or((&0, &[]));
        rest.iter().rfold(format!("{highest:#x}"), |mask, word| format!("{mask}{word:016x}"))
    }

    fn word(&self, position: usize) -> u64 {
        self.words.get(position).copied().unwrap_or(0)
    }

    /// Pairs each word of this set with the corresponding word of `other`.
    fn pairs(&self, other: &Self) -> impl Iterator<Item = (u64, u64)> {
        self.words.iter().enumerate().map(|(position, &word)| (word, other.word(position)))
    }

    fn from_words(words: impl Iterator<Item = u64>) -> Self {
        let mut words: Vec<_> = words.collect();
        while words.last() == Some(&0) {
            words.pop();
        }
        Self { words }
    }
}

impl BitAnd for &CpuSet {
    type Output = CpuSet;

    fn bitand(self, other: Self) -> CpuSet {
        CpuSet::from_words(self.pairs(other).map(|(own, others)| own & others))
    }
}

impl Sub for &CpuSet {
    type Output = CpuSet;

    fn sub(self, other: Self) -> CpuSet {
        CpuSet::from_words(self.pairs(other).map(|(own, others)| own & !others))
    }
}

impl BitOrAssign<&Self> for CpuSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.words.resize(self.words.len().max(other.words.len()), 0);
        for (own, others) in self.words.iter_mut().zip(&other.words) {
            *own |= others;
        }
    }
}

impl Extend<u32> for CpuSet {
    fn extend<I: IntoIterator<Item = u32>>(&mut self, cpus: I) {
        for cpu in cpus {
            let position = cpu as usize / 64;
            self.words.resize(self.words.len().max(position + 1), 0);
            self.words[position] |= 1 << (cpu % 64);
        }
    }
}

/// Collects the union of the sets.
impl<'a> FromIterator<&'a Self> for CpuSet {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(sets: I) -> Self {
        let mut union = Self::default();
        for set in sets {
            union |= set;
        }
        union
    }
}

/// Writes any numbers, such as ranks or NUMA nodes, in the list syntax: `0-3,8`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers = Vec::from_iter(BTreeSet::from_iter(numbers));
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut set = Self::default();
        set.extend(cpus);
        set
    }
}

impl FromStr for CpuSet {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first: u32 = first.trim().parse().ok()?;
            let last: u32 = last.trim().parse().ok()?;
            (first <= last && last <= MAX_CPU).then_some(first..=last)
        };
        let mut cpus = Self::default();
        for part in text.trim().split_terminator(',') {
            cpus.extend(
                range(part).ok_or_else(|| ParseError::new(text, "a CPU list such as 0-3,8"))?,
            );
        }
        Ok(cpus)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&ranges(self.iter()))
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn neighbours_are_written_as_ranges() {
        assert_eq!(CpuSet::from_iter([9, 0, 1, 2, 7, 10]).to_string(), "0-2,7,9-10");
    }

    #[test]
    fn backward_endless_and_garbled_ranges_are_refused() {
        for text in ["3-1", "0-4000000000", "a", "1,,2", "-1"] {
            assert!(text.parse::<CpuSet>().is_err(), "{text}");
        }
    }

    #[test]
    fn masks_read_in_every_tools_spelling() {
        for text in
            ["00000001,00000000,00000006\n", "0x00000001,,0x00000006", "0x10000000000000006"]
        {
            assert_eq!(CpuSet::from_mask(text).unwrap().to_string(), "1-2,64");
        }
        assert!(CpuSet::from_mask("0xg").is_err());
        assert!(CpuSet::from_mask(&format!("0x1{}", "0".repeat(5000))).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn sets_combine_as_their_members_do(
            a in prop::collection::btree_set(0..200u32, 0..4),
            b in prop::collection::btree_set(0..200u32, 0..150),
        ) {
            let set = |cpus: &BTreeSet<u32>| CpuSet::from_iter(cpus.clone());
            let (own, other) = (set(&a), set(&b));
            prop_assert_eq!([&own & &other, &own - &other], [set(&(&a & &b)), set(&(&a - &b))]);
            prop_assert_eq!(CpuSet::from_iter([&own, &other]), set(&(&a | &b)));
            prop_assert_eq!((own.is_subset(&other), own.intersects(&other)), (a.is_subset(&b), !a.is_disjoint(&b)));
            prop_assert_eq!((other.len(), Vec::from_iter(other.iter())), (b.len(), Vec::from_iter(b)));
        }

        #[test]
        fn what_is_written_reads_back(cpus in prop::collection::vec(0..80u32, 0..60)) {
            let set = CpuSet::from_iter(cpus);
            prop_assert_eq!(CpuSet::from_mask(&set.to_mask()), Ok(set.clone()));
            prop_assert_eq!(format!("{set}\n").parse(), Ok(set));
        }
    }
}
