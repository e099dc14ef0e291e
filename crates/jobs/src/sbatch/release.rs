//! Slurm's version, on which some of its behaviour depends.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

/// A release of Slurm, which is named for its year and month.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl Release {
    /// Only in 22.05 and 23.02 must srun be told the job's `--cpus-per-task` again.
    pub fn srun_inherits_cpus_per_task(self) -> bool {
        !(Self(22, 5)..Self(23, 11)).contains(&self)
    }
}

/// Reads a version such as `24.11` or `24.11.5`.
impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split('.').map_while(|number| number.parse().ok()).next_tuple();
        let invalid = || format!("{text:?} is not a version of Slurm. Write one such as 24.11.");
        numbers.map(|(year, month)| Self(year, month)).ok_or_else(invalid)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:02}", self.0, self.1)
    }
}
