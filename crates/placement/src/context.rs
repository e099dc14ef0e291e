//! All that a process was handed by whatever started it.

use std::io;
use std::os::unix::process::parent_id;

use rankwise_linux::{Process, affinity, process_env};
use rankwise_model::env::Env;
use rankwise_model::hardware::CpuSet;

use crate::launch;

#[derive(Debug, Clone, Default)]
pub struct LaunchContext {
    pub env: Env,
    pub affinity: CpuSet,
    /// The nearest first, up to a launcher's daemon or the first that is no rank.
    pub ancestors: Vec<Ancestor>,
    /// Whether Slurm has put it into a cgroup that can hide GPUs.
    pub in_job_cgroup: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ancestor {
    pub pid: u32,
    pub name: String,
    /// `None` for another user's process.
    pub env: Option<Env>,
    pub affinity: Option<CpuSet>,
}

impl LaunchContext {
    pub fn own() -> io::Result<Self> {
        Ok(Self::gather(std::process::id(), parent_id(), process_env(), affinity::own()?))
    }

    pub(crate) fn of(process: &Process) -> Option<Self> {
        Some(Self::gather(process.pid, process.parent, process.env()?, process.affinity()?))
    }

    /// Reads only what the variables make relevant, since every rank pays for it at its start.
    fn gather(pid: u32, parent: u32, env: Env, affinity: CpuSet) -> Self {
        let mut ancestors = Vec::new();
        if launch::needs_ancestors(&env) {
            for process in Process::ancestry(parent) {
                let (env, affinity) = (process.env(), process.affinity());
                let is_last = launch::is_daemon(&process.name)
                    || !env.as_ref().is_some_and(launch::needs_ancestors);
                ancestors.push(Ancestor { pid: process.pid, name: process.name, env, affinity });
                if is_last {
                    break;
                }
            }
        }
        let cgroup = || Process::with_id(pid)?.device_cgroup();
        let in_job_cgroup =
            env.has("SLURM_GPUS_ON_NODE") && cgroup().is_some_and(|path| path.contains("/job_"));
        Self { env, affinity, ancestors, in_job_cgroup }
    }
}
