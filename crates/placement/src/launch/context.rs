//! What a process has inherited from its launcher.

use std::io;
use std::os::unix::process::parent_id;

use rankwise_linux::{Process, affinity, process_env};
use rankwise_model::env::Env;
use rankwise_model::hardware::CpuSet;

use super::launchers::{is_daemon, needs_ancestors};

#[derive(Debug, Clone, Default)]
pub struct LaunchContext {
    pub env: Env,
    pub affinity: CpuSet,
    /// The parent, its parent and so on, up to a launcher's daemon or a process that is not a rank.
    pub ancestors: Vec<Ancestor>,
    /// Whether Slurm has put the process into a cgroup that can hide GPUs.
    pub in_job_cgroup: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ancestor {
    pub pid: u32,
    pub name: String,
    /// The environment, which cannot be read for another user's process.
    pub env: Option<Env>,
    pub affinity: Option<CpuSet>,
}

impl LaunchContext {
    /// Reads the context of the calling process.
    pub fn own() -> io::Result<Self> {
        Ok(Self::read(std::process::id(), parent_id(), process_env(), affinity::own()?))
    }

    pub(crate) fn of(process: &Process) -> Option<Self> {
        Some(Self::read(process.pid, process.parent, process.env()?, process.affinity()?))
    }

    /// Reads from `/proc` only what the environment makes relevant, since this delays every rank.
    fn read(pid: u32, parent: u32, env: Env, affinity: CpuSet) -> Self {
        let ancestors = if needs_ancestors(&env) { read_ancestors(parent) } else { Vec::new() };
        let cgroup = || Process::with_id(pid)?.device_cgroup();
        let in_job_cgroup =
            env.has("SLURM_GPUS_ON_NODE") && cgroup().is_some_and(|path| path.contains("/job_"));
        Self { env, affinity, ancestors, in_job_cgroup }
    }
}

fn read_ancestors(parent: u32) -> Vec<Ancestor> {
    let mut ancestors = Vec::new();
    for process in Process::ancestry(parent) {
        let env = process.env();
        let affinity = process.affinity();
        let is_last = is_daemon(&process.name) || !env.as_ref().is_some_and(needs_ancestors);
        ancestors.push(Ancestor { pid: process.pid, name: process.name, env, affinity });
        if is_last {
            break;
        }
    }
    ancestors
}
