//! The nodes on which a user wants, or does not want, a job's tasks.
//!
//! These keys are not under `[resources]`, where a sweep's parameter of the same name would set them.

use std::collections::HashSet;

use rankwise_model::hardware::HostList;
use rankwise_model::job::JobOverrides;
use serde::{Deserialize, Serialize};

use crate::Job;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeChoice {
    pub exclude: HostList,
    /// The nodes from which a task gets its own. An empty list allows all.
    pub nodelist: HostList,
    pub reservation: Option<String>,
}

impl NodeChoice {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Job {
    /// Returns the choice with the changes of a `resume`. Its nodelist has no excluded node.
    pub fn node_choice(&self) -> NodeChoice {
        let own = self.node_choice.clone();
        let overrides = self.overrides.clone();
        let exclude = overrides.exclude.unwrap_or(own.exclude);
        let mut nodelist = overrides.nodelist.unwrap_or(own.nodelist);
        let excluded: HashSet<_> = exclude.0.iter().collect();
        nodelist.0.retain(|name| !excluded.contains(name));
        let reservation = overrides.reservation.or(own.reservation);
        NodeChoice { exclude, nodelist, reservation: reservation.filter(|name| !name.is_empty()) }
    }

    /// Adds `nodes` to the excluded ones. Fails if the nodelist then has fewer nodes than are
    /// `needed`, since the scheduler would add some that the user has not chosen.
    pub fn exclude_nodes(&mut self, nodes: &HostList, needed: u32) -> Result<(), String> {
        let before = self.node_choice();
        let exclude = Some(before.exclude.0.iter().chain(&nodes.0).collect());
        self.apply_overrides(JobOverrides { exclude, ..JobOverrides::default() })?;
        let left = self.node_choice().nodelist;
        if left.0.len() < before.nodelist.0.len().min(needed as usize) {
            return Err(format!(
                "a task needs {needed} nodes, and only {left} is left of the nodelist"
            ));
        }
        Ok(())
    }

    pub(crate) fn check_node_choice(&self) -> Result<(), String> {
        let listed = self.overrides.nodelist.as_ref().unwrap_or(&self.node_choice.nodelist);
        let NodeChoice { nodelist, reservation, .. } = self.node_choice();
        if nodelist.0.is_empty() && !listed.0.is_empty() {
            return Err(format!(
                "every node of the nodelist, {listed}, is excluded. Change nodelist or exclude."
            ));
        }
        match reservation.filter(|name| name.contains(char::is_control)) {
            Some(name) => Err(format!("reservation cannot be {name:?}. Write a name on one line.")),
            None => Ok(()),
        }
    }
}
