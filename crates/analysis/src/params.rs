//! A task's parameters.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_jobs::Task;
use rankwise_model::finding::{Entity, Subject};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The names and values of a task's parameters, which make one point of a sweep.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn of_task(task: &Task) -> Self {
        let params = task.params.iter();
        Self(params.map(|(name, value)| ((*name).to_owned(), value.to_string())).collect())
    }

    /// Returns the parameters that tell this task's combination from the others.
    pub fn without_seeds(&self) -> Self {
        Self(self.0.iter().filter(|(name, value)| !is_seed(name, value)).cloned().collect())
    }

    pub(crate) fn seed_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(name, value)| is_seed(name, value)).map(|(name, _)| name.as_str())
    }

    pub fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Returns the names of the parameters that do not have one value in `all`.
    pub fn varying<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Vec<String> {
        let varies = |name: &&str| !all.clone().map(|params| params.get(name)).all_equal();
        all.clone().flat_map(Self::names).unique().filter(varies).map(str::to_owned).collect()
    }

    /// Returns the parameters that have one of these names.
    pub fn only(&self, names: &[String]) -> Self {
        Self(self.0.iter().filter(|(name, _)| names.contains(name)).cloned().collect())
    }

    /// Returns the parameters ordered by name, so that two jobs may list them differently.
    pub fn sorted(&self) -> Self {
        Self(self.0.iter().cloned().sorted().collect())
    }

    /// Returns the subject of a finding about `tasks`, which have these parameters.
    pub(crate) fn subject_of_tasks(&self, tasks: Entity) -> Subject {
        if self.0.is_empty() { tasks.into() } else { [tasks, self.entity()].into() }
    }

    /// Returns the subject of a finding about the results that have these parameters.
    pub(crate) fn subject_of_results(&self, code_version: Option<u32>) -> Subject {
        let point = if self.0.is_empty() { Entity::ThisRun } else { self.entity() };
        [point].into_iter().chain(code_version.map(Entity::CodeVersion)).collect()
    }

    fn entity(&self) -> Entity {
        Entity::Params(self.0.clone())
    }
}

/// Checks for a random seed, which makes a task a repeat of the others. Its value must be a whole
/// number, since `fixed_seed = [true, false]` is a setting.
fn is_seed(name: &str, value: &str) -> bool {
    let name = name.to_lowercase().replace('-', "_");
    let endings = ["seed", "seed_everything", "random_state"];
    endings.iter().any(|ending| name.ends_with(ending)) && value.parse::<i128>().is_ok()
}

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.entity().fmt(f)
    }
}

impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(IndexMap::<String, String>::deserialize(deserializer)?.into_iter().collect()))
    }
}

impl Serialize for Params {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_is_a_whole_number_whose_name_ends_in_seed() {
        for name in ["seed", "SEED", "random_seed", "trainer.seed", "iseed", "random-state"] {
            assert!(is_seed(name, "007"), "{name}");
        }
        for (name, value) in [("num_seeds", "3"), ("seed_size", "3"), ("fixed_seed", "true")] {
            assert!(!is_seed(name, value), "{name}");
        }
    }
}
