//! Names of nodes in Slurm's short form, such as `gpu[001-004,007],login`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;

use crate::ParseError;

const MOST_HOSTS: usize = 100_000;

/// In the order in which they were written, each once.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HostList(pub Vec<String>);

impl<S: ToString> FromIterator<S> for HostList {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut seen = HashSet::new();
        let names = names.into_iter().map(|name| name.to_string());
        Self(names.filter(|name| seen.insert(name.clone())).collect())
    }
}

impl FromStr for HostList {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refusal =
            || ParseError::new(text, "a list of 1 to 100000 nodes, such as gpu[01-04,07]");
        let (mut names, mut is_inside) = (Vec::new(), false);
        let is_separator = |c: char| {
            is_inside = c == '[' || is_inside && c != ']';
            !is_inside && (c == ',' || c.is_whitespace())
        };
        for pattern in text.split(is_separator).filter(|pattern| !pattern.is_empty()) {
            names.extend(expand(pattern, MOST_HOSTS - names.len()).ok_or_else(refusal)?);
        }
        let is_name = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_list = !names.is_empty() && names.iter().all(is_name);
        is_list.then(|| names.into_iter().collect()).ok_or_else(refusal)
    }
}

/// `None` if it is damaged, or stands for more than `most`.
fn expand(mut pattern: &str, most: usize) -> Option<Vec<String>> {
    let mut starts = vec![String::new()];
    while let Some((text, rest)) = pattern.split_once('[') {
        let (ranges, rest) = rest.split_once(']')?;
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (digits, first, last): (_, u32, u32) =
                (first.len(), first.parse().ok()?, last.parse().ok()?);
            let count = numbers.len() + last.checked_sub(first)? as usize + 1;
            (count.checked_mul(starts.len())? <= most).then_some(())?;
            numbers.extend((first..=last).map(|number| format!("{text}{number:0digits$}")));
        }
        let each = |start| numbers.iter().map(move |number| format!("{start}{number}"));
        (starts, pattern) = (starts.iter().flat_map(each).collect(), rest);
    }
    (starts.len() <= most).then(|| starts.into_iter().map(|start| start + pattern).collect())
}

/// Sorted, with a range for each run of final numbers.
impl fmt::Display for HostList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut stems = BTreeMap::<_, BTreeSet<_>>::new();
        for name in &self.0 {
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            let digits = &name[stem.len()..];
            match digits.parse::<u32>() {
                Ok(number) => {
                    _ = stems.entry((stem, true)).or_default().insert((digits.len(), number))
                }
                Err(_) => _ = stems.insert((&**name, false), BTreeSet::new()),
            }
        }
        let each = stems.into_iter().map(|((stem, _), numbers)| {
            let (is_one, ranges) = (numbers.len() <= 1, ranges(numbers));
            if is_one { format!("{stem}{ranges}") } else { format!("{stem}[{ranges}]") }
        });
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

/// Of numbers that are each written with so many digits.
fn ranges(numbers: BTreeSet<(usize, u32)>) -> String {
    let written = |(digits, number): (usize, u32)| format!("{number:0digits$}");
    let numbers = Vec::from_iter(numbers);
    let runs = numbers.chunk_by(|&(digits, number), &next| {
        number.checked_add(1).is_some_and(|number| written((digits, number)) == written(next))
    });
    let range = |run: &[_]| match *run {
        [first, .., last] => format!("{}-{}", written(first), written(last)),
        _ => written(run[0]),
    };
    runs.map(range).collect::<Vec<_>>().join(",")
}

/// Without its domain, as schedulers know it.
pub fn short_host(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

pub fn is_same_host(one: &str, other: &str) -> bool {
    short_host(one).eq_ignore_ascii_case(short_host(other))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lists_mean_what_they_mean_to_slurm() {
        for (written, names, short) in [
            ("n[1-3,7], login", "n1 n2 n3 n7 login", "login,n[1-3,7]"),
            ("gpu[098-101]", "gpu098 gpu099 gpu100 gpu101", "gpu[098-101]"),
            ("n[9-10]\nn10", "n9 n10", "n[9-10]"),
            ("r[1-2]n[01-02]", "r1n01 r1n02 r2n01 r2n02", "r1n[01-02],r2n[01-02]"),
            ("n[1-2]-ib,n,n1", "n1-ib n2-ib n n1", "n,n1,n1-ib,n2-ib"),
        ] {
            let list: HostList = written.parse().unwrap();
            assert_eq!((&*list.0.join(" "), &*list.to_string()), (names, short));
        }
    }

    #[test]
    fn what_is_damaged_or_endless_is_refused() {
        for text in
            ["", "n[1-", "n[3-1]", "n[]", "n]", "a;b", "-x", "n[0-4000000000]", "[1-999]x[1-999]"]
        {
            assert!(text.parse::<HostList>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_short_form_names_the_same_nodes(names in prop::collection::btree_set("[ab][019]{0,3}", 1..40)) {
            let again: HostList = HostList::from_iter(&names).to_string().parse().unwrap();
            prop_assert_eq!(BTreeSet::from_iter(again.0), names);
        }
    }
}
