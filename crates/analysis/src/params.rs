//! A task's parameters.

use std::fmt;

use itertools::Itertools;
use rankwise_model::finding::{Entity, Subject};
use serde::{Serialize, Serializer};

/// The names and values of a task's parameters, which make one point of a sweep.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Params(pub Vec<(String, String)>);

impl Params {
    pub fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Returns the parameters ordered by name, so that two jobs may list them differently.
    pub(crate) fn sorted(&self) -> Self {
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

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.entity().fmt(f)
    }
}

impl Serialize for Params {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
