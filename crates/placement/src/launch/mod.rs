//! Which rank a process is. Launchers nest, and the outer ones' variables stay behind, so all
//! values come from one launcher: the innermost.

mod launchers;
mod local_size;

use itertools::Itertools;
pub use launchers::DetectedLauncher;
use rankwise_linux::{Process, host_name};
use rankwise_model::env::Env;
use strum::VariantArray;

use crate::marker::Marker;
use crate::{Ancestor, Error, LaunchContext, Result};

const SLURM_DAEMON: &str = "slurmstepd";

/// What the user says, which beats what the launcher says.
#[derive(Debug, Clone, Copy, Default)]
pub struct RankOverrides {
    pub launcher: Option<DetectedLauncher>,
    pub rank: Option<u32>,
    pub local_rank: Option<u32>,
    pub local_size: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RankIdentity {
    pub launcher: DetectedLauncher,
    pub rank: u32,
    /// `None` where the launcher does not tell.
    pub local_rank: Option<u32>,
    pub local_size: Option<u32>,
    /// The same for all ranks of this launch on this node.
    pub id: String,
    /// The process that started them.
    pub(crate) starter: Option<Ancestor>,
}

impl RankIdentity {
    pub fn detect(context: &LaunchContext, overrides: RankOverrides) -> Result<Self> {
        let env = &context.env;
        let mut launcher = overrides.launcher.unwrap_or_else(|| innermost(context));
        // Another number of ranks than the launcher's means that the user's script has started them.
        let launchers_size = match launcher {
            DetectedLauncher::Slurm => local_size::under_slurm(env),
            _ => number(env, launcher.convention().local_size).ok().flatten(),
        };
        let is_contradicted = overrides.local_size.zip(launchers_size).is_some_and(|(a, b)| a != b);
        if is_contradicted && overrides.local_rank.is_some() && overrides.launcher.is_none() {
            launcher = DetectedLauncher::None;
        }
        let convention = launcher.convention();
        let told =
            |flag: Option<u32>, names| flag.map_or_else(|| number(env, names), |n| Ok(Some(n)));
        let rank = told(overrides.rank, convention.rank)?;
        let mut local_rank = told(overrides.local_rank, convention.local_rank)?;
        let mut local_size = told(overrides.local_size, convention.local_size)?;
        match launcher {
            DetectedLauncher::Slurm => local_size = local_size.or(launchers_size),
            DetectedLauncher::Flux => {
                let even = local_size::under_flux(env);
                local_size = local_size.or(even.filter(|&size| local_rank < Some(size)));
            }
            // With virtual local ranks, every worker is told that it is 0 and shown one GPU.
            DetectedLauncher::Torchrun
                if overrides.local_rank.is_none() && local_rank == Some(0) =>
            {
                let sees_one = env.get("CUDA_VISIBLE_DEVICES").is_some_and(|l| !l.contains(','));
                local_rank = local_rank.filter(|_| !sees_one || rank.is_none());
            }
            DetectedLauncher::None if local_rank.is_none() && rank.is_none() => {
                (local_rank, local_size) = (Some(0), local_size.or(Some(1)));
            }
            _ => {}
        }
        // Launchers fill one node after another unless told otherwise.
        local_rank = local_rank.or_else(|| rank?.checked_rem(local_size?));
        if let (Some(own), Some(size)) = (local_rank, local_size)
            && own >= size
        {
            return Err(Error(format!("local rank {own} is not below the local size, {size}")));
        }

        let daemon = context.ancestors.iter().find(|a| convention.daemons.contains(&&*a.name));
        let ids = convention.ids.iter().filter_map(|name| env.get(name)).map(str::to_owned);
        let id =
            [launcher.to_string()].into_iter().chain(ids).chain(daemon.map(|d| d.pid.to_string()));
        Ok(Self {
            launcher,
            rank: rank.or(local_rank).unwrap_or(0),
            local_rank,
            local_size,
            id: id.collect_vec().join("."),
            starter: daemon.or_else(|| context.ancestors.get(depth(launcher, context)?)).cloned(),
        })
    }

    /// The starter, if it is known to hold the node's part of the allocation.
    pub(crate) fn daemon(&self) -> Option<&Ancestor> {
        let daemons = self.launcher.convention().daemons;
        self.starter.as_ref().filter(|starter| daemons.contains(&&*starter.name))
    }

    /// A name that no other launch has, for a record that the ranks share. Where the launcher has
    /// no lasting id, it holds for one node.
    pub fn unique_name(&self, env: &Env) -> Option<String> {
        let of_starter = || {
            let starter = Process::with_id(self.starter.as_ref()?.pid)?;
            Some(as_file_name(&format!(
                "{}.{}.{}.{}",
                self.launcher,
                host_name(),
                starter.pid,
                starter.started
            )))
        };
        self.global_name(env).or_else(|| (!self.is_no_launch(env)).then(of_starter)?)
    }

    pub fn global_name(&self, env: &Env) -> Option<String> {
        let has_ids = self.launcher.convention().ids.iter().all(|name| env.has(name));
        let restarts =
            env.get("SLURM_RESTART_COUNT").map(|count| format!("-r{count}")).unwrap_or_default();
        Some(as_file_name(&match self.launcher {
            _ if self.is_no_launch(env) => return None,
            DetectedLauncher::Slurm if has_ids => format!("{}{restarts}", self.id),
            DetectedLauncher::Pals | DetectedLauncher::Aprun | DetectedLauncher::Flux
                if has_ids =>
            {
                self.id.clone()
            }
            DetectedLauncher::OpenMpi => {
                format!(
                    "slurm.{}{restarts}-{}",
                    env.get("SLURM_JOB_ID")?,
                    env.get("PMIX_NAMESPACE")?
                )
            }
            _ => return None,
        }))
    }

    /// A step of one task, such as a shell, may start many runs.
    fn is_no_launch(&self, env: &Env) -> bool {
        let is_one_task = self.is_alone() && env.parse("SLURM_STEP_NUM_TASKS") <= Some(1u32);
        self.launcher == DetectedLauncher::None
            || self.launcher == DetectedLauncher::Slurm && is_one_task
    }

    /// The ranks on all nodes; `None` where the launcher does not tell.
    pub fn size(&self, env: &Env) -> Option<u32> {
        let told = number(env, self.launcher.convention().size).ok().flatten();
        match self.launcher {
            // A batch script is no step, and of a step with a terminal only one task runs what is typed.
            DetectedLauncher::Slurm => told.filter(|_| !env.has("SLURM_PTY_PORT")).or(Some(1)),
            DetectedLauncher::None => Some(1),
            _ => told,
        }
    }

    /// Whether `bind` has placed this very rank.
    pub fn is_bound(&self, env: &Env) -> bool {
        Marker::of(self, env).is_some()
    }

    pub fn is_alone(&self) -> bool {
        self.local_size == Some(1)
    }

    /// Whether this rank says what all ranks of the node would say.
    pub fn is_node_leader(&self) -> bool {
        self.local_rank.unwrap_or(self.rank) == 0
    }
}

fn as_file_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '.', "-")
}

fn present(env: &Env) -> impl Iterator<Item = DetectedLauncher> {
    let is_marked = |l: &DetectedLauncher| l.convention().markers.iter().any(|name| env.has(name));
    DetectedLauncher::VARIANTS.iter().copied().filter(is_marked)
}

fn innermost(context: &LaunchContext) -> DetectedLauncher {
    // What slurmstepd starts is Slurm's task, whatever variables were exported to it.
    let order = |&launcher: &DetectedLauncher| {
        (depth(launcher, context).unwrap_or(usize::MAX), {
            launcher != DetectedLauncher::Slurm || depth(launcher, context).is_none()
        })
    };
    present(&context.env).min_by_key(order).unwrap_or(DetectedLauncher::None)
}

/// How far up the process that gave this one its rank is.
fn depth(
    launcher: DetectedLauncher,
    LaunchContext { env, ancestors, .. }: &LaunchContext,
) -> Option<usize> {
    let convention = launcher.convention();
    let names = [convention.markers, convention.local_rank, convention.ids].concat();
    let is_same_rank = |theirs: &Env| names.iter().all(|n| theirs.get(n) == env.get(n));
    ancestors.iter().position(|ancestor| match launcher {
        DetectedLauncher::Slurm => ancestor.name == SLURM_DAEMON,
        _ => !ancestor.env.as_ref().is_some_and(is_same_rank),
    })
}

fn number(env: &Env, names: &[&str]) -> Result<Option<u32>> {
    let Some((name, value)) = names.iter().find_map(|name| Some((name, env.get(name)?))) else {
        return Ok(None);
    };
    let not_a_number = |_| Error(format!("{name} is '{}', not a number", value.escape_debug()));
    value.trim().parse().map(Some).map_err(not_a_number)
}

/// Slurm says all in its variables; the other launchers' ranks must look at their parents.
pub(crate) fn needs_ancestors(env: &Env) -> bool {
    present(env).any(|launcher| launcher != DetectedLauncher::Slurm)
}

pub(crate) fn is_daemon(name: &str) -> bool {
    name == SLURM_DAEMON
        || DetectedLauncher::VARIANTS.iter().any(|l| l.convention().daemons.contains(&name))
}
