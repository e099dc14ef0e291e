//! Runs `scontrol show`, and reads its `Name=Value` listings.

use std::collections::HashMap;
use std::process::Command;
use std::sync::OnceLock;

use super::env::command;
use crate::sbatch::Release;
use crate::scheduler::Result;
use crate::scheduler::client::run;

/// Prepares scontrol for the named cluster, or else for the local one.
pub(super) fn scontrol(cluster: Option<&str>) -> Command {
    let mut scontrol = command("scontrol");
    scontrol.args(cluster.map(|name| format!("--clusters={name}")));
    scontrol
}

/// The listing of one node, partition or job step.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a>(pub &'a str);

impl<'a> Entry<'a> {
    /// Splits a listing at the empty line that follows each entry.
    pub(super) fn all(listing: &'a str) -> impl Iterator<Item = Self> {
        listing.split("\n\n").map(Self)
    }

    /// Returns a value that has no space in it.
    pub(super) fn field(self, name: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().find_map(|field| value_of(field, name))
    }

    /// Returns a value that has a line to itself.
    pub(super) fn line(self, name: &str) -> Option<&'a str> {
        self.0.lines().find_map(|line| value_of(line.trim(), name))
    }

    pub(super) fn number(self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    pub(super) fn list(self, name: &str) -> Vec<String> {
        self.field(name).into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }
}

fn value_of<'a>(field: &'a str, name: &str) -> Option<&'a str> {
    field.strip_prefix(name)?.strip_prefix('=').filter(|value| is_set(value))
}

fn is_set(value: &str) -> bool {
    !["", "(null)", "none", "NONE"].contains(&value)
}

/// The settings of slurm.conf, as the controller has them.
#[derive(Debug, Clone, Default)]
pub(super) struct Config(HashMap<String, String>);

impl Config {
    /// Returns the local cluster's settings. A process asks for them only once.
    pub(super) fn local() -> Result<&'static Self> {
        static LOCAL: OnceLock<Config> = OnceLock::new();
        match LOCAL.get() {
            Some(config) => Ok(config),
            None => Self::read(None).map(|config| LOCAL.get_or_init(|| config)),
        }
    }

    pub(super) fn read(cluster: Option<&str>) -> Result<Self> {
        Ok(Self::parse(&run(scontrol(cluster).args(["show", "config"]))?))
    }

    pub(super) fn parse(listing: &str) -> Self {
        let pairs = listing.lines().filter_map(|line| line.split_once('='));
        Self(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect())
    }

    /// Returns a setting, unless it is off. Releases write that as `(null)`, `none` or `mpi/none`.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|it| is_set(it) && !it.ends_with("/none"))
    }

    /// Returns the entries of a setting that is a list.
    pub(super) fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|list| list.split(',')).map(str::trim)
    }

    pub(super) fn cluster_name(&self) -> Option<String> {
        self.get("ClusterName").map(str::to_owned)
    }

    pub(super) fn release(&self) -> Option<Release> {
        self.get("SLURM_VERSION")?.parse().ok()
    }

    pub(super) fn max_array_size(&self) -> Option<u32> {
        let mut parameters = self.list("SchedulerParameters");
        let max_tasks = parameters.find_map(|parameter| parameter.strip_prefix("max_array_tasks="));
        max_tasks.into_iter().chain(self.get("MaxArraySize")).filter_map(|n| n.parse().ok()).min()
    }

    /// Slurm signals only the ranks if it tracks processes with cgroups.
    pub(super) fn signals_all_processes(&self) -> bool {
        matches!(self.get("ProctrackType"), Some("proctrack/linuxproc" | "proctrack/pgid"))
    }
}
