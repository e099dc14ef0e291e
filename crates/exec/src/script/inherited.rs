//! The variables that a script has inherited when it was first submitted.
//!
//! People pass parameters as in `CASE=big sbatch job.sh`. Without that variable, a `resume` would
//! compute something else.

use std::collections::{BTreeMap, BTreeSet};

use rankwise_linux::process_env;
use regex::regex;

use crate::error::Result;
use crate::job_run::JobRun;

/// The value of each variable that the script reads, or `None` if it was not set.
pub struct InheritedVariables(BTreeMap<String, Option<String>>);

impl InheritedVariables {
    /// Stores the present values of the variables in a script's `text`.
    pub fn store(run: &JobRun, text: &[u8]) -> Result<()> {
        // These describe the login or the allocation, and not the work.
        let of_login = regex!(
            r"^(SLURM|SSH_|XDG_)|PATH$|_VISIBLE_DEVICES$|^(_|PWD|OLDPWD|SHLVL|HOSTNAME|TMPDIR|DISPLAY|TERM)$"
        );
        let text = String::from_utf8_lossy(text);
        let mentions = regex!(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)").captures_iter(&text);
        let names: BTreeSet<_> = mentions.map(|mention| mention.extract::<1>().1[0]).collect();
        let env = process_env();
        let of_work = names.into_iter().filter(|name| !of_login.is_match(name));
        let values: BTreeMap<_, _> = of_work.map(|name| (name, env.get(name))).collect();
        Ok(run.record.write_script_env(&values)?)
    }

    /// Reads those that `--env` has not replaced.
    pub fn of(run: &JobRun) -> Result<Self> {
        let mut values: BTreeMap<String, _> = run.record.script_env()?;
        values.retain(|name, _| !run.job.env.contains_key(name));
        Ok(Self(values))
    }

    /// Returns the variables that are not set now, with their first values.
    pub fn missing(&self) -> Vec<(&str, &str)> {
        let env = process_env();
        let unset = self.0.iter().filter(|(name, _)| !env.has(name));
        unset.filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?))).collect()
    }

    /// Returns the names of the variables that are now set to something else than at first.
    pub fn changed(&self) -> Vec<&str> {
        let env = process_env();
        let has_changed = |(name, first): &(&String, &Option<String>)| {
            env.has(name) && env.get(name) != first.as_deref()
        };
        self.0.iter().filter(has_changed).map(|(name, _)| name.as_str()).collect()
    }
}
