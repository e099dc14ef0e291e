//! Chooses the launcher. These functions are pure: they do not look at what is installed.

use rankwise_model::env::Env;

use super::{Error, LauncherSetting, srun_env};
use crate::Job;
use crate::scheduler::{Allocation, Gres, OwnJob, SchedulerInfo};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Direct,
    Srun,
    /// srun starts the command once, only so that it runs in its pyxis container.
    SrunOnce,
    Mpirun(Search),
    /// mpirun starts the ranks if there is one, and otherwise rankwise does.
    MpirunOrDirect(Search),
}

/// The way to pick an mpirun from those that are installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Search {
    /// Take the mpirun of the MPI that the program is linked against.
    MatchingMpi,
    /// Prefer Cray's launchers, since only they reach a Cray's nodes.
    CrayFirst,
    Aprun,
}

/// Chooses what starts the ranks. `allocation` is `None` where they run on this machine.
pub(super) fn for_ranks(
    setting: LauncherSetting,
    ranks: u32,
    uses_pyxis: bool,
    allocation: Option<&Allocation>,
) -> Choice {
    let Some(allocation) = allocation else {
        return match setting {
            LauncherSetting::None | LauncherSetting::Direct | LauncherSetting::Torch => {
                Choice::Direct
            }
            LauncherSetting::Mpirun => Choice::Mpirun(Search::MatchingMpi),
            _ if ranks == 1 => Choice::Direct,
            _ => Choice::MpirunOrDirect(Search::MatchingMpi),
        };
    };
    // Even a single rank needs a launcher, since the batch script may run on a node without GPUs.
    match setting {
        LauncherSetting::None if uses_pyxis => Choice::SrunOnce,
        LauncherSetting::None => Choice::Direct,
        LauncherSetting::Mpirun => Choice::Mpirun(Search::MatchingMpi),
        _ if allocation.scheduler.has_steps => Choice::Srun,
        LauncherSetting::Aprun => Choice::Mpirun(Search::Aprun),
        _ if allocation.nodes.len() == 1 => Choice::MpirunOrDirect(Search::CrayFirst),
        _ => Choice::Mpirun(Search::CrayFirst),
    }
}

/// Chooses what starts a staging agent, or a preflight check, on each node.
pub(super) fn for_agents(setting: LauncherSetting, allocation: Option<&Allocation>) -> Choice {
    let Some(allocation) = allocation else { return Choice::Direct };
    match setting {
        _ if allocation.scheduler.has_steps => Choice::Srun,
        LauncherSetting::Aprun => Choice::MpirunOrDirect(Search::Aprun),
        LauncherSetting::Mpirun => Choice::MpirunOrDirect(Search::MatchingMpi),
        _ => Choice::MpirunOrDirect(Search::CrayFirst),
    }
}

/// Tells whether the tasks must be launched across the nodes of `own_job`. Otherwise they can run on
/// this machine as if there were no scheduler.
pub fn needs_allocation(job: &Job, max_ranks: u32, own_job: &OwnJob) -> bool {
    if !own_job.scheduler.info().has_steps {
        return job.launcher != LauncherSetting::Direct;
    }
    // Only job steps get a signal before a preemption.
    let needs_warning = job.checkpoint_signal.is_some();
    let needs_step = match job.launcher {
        LauncherSetting::Srun => true,
        LauncherSetting::Auto | LauncherSetting::Aprun => max_ranks > 1 || needs_warning,
        LauncherSetting::Torch => needs_warning,
        LauncherSetting::Mpirun | LauncherSetting::Direct | LauncherSetting::None => false,
    };
    needs_step || job.is_under_pyxis() || !own_job.is_single_local_node()
}

/// Tells whether the launcher can keep tasks that run at the same time on separate cores and GPUs of
/// an allocation. `env` is this process's environment.
pub fn can_share_allocation(setting: LauncherSetting, allocation: &Allocation, env: &Env) -> bool {
    match setting {
        LauncherSetting::None => false,
        // Each task then gets whole nodes, which every launcher can select.
        _ if !allocation.scheduler.can_share_nodes => true,
        // Only srun divides a node, and not from inside a step, which holds the cores itself.
        LauncherSetting::Mpirun => false,
        // A second step would have to wait for the share of a GPU that the first one holds.
        _ if allocation.other_gres.iter().any(Gres::is_share_of_gpu) => false,
        _ => !srun_env::is_in_step(env),
    }
}

/// Refuses a job that would fail under this scheduler only once it has its nodes.
pub fn check_supported(job: &Job, scheduler: &SchedulerInfo) -> Result<(), Error> {
    if scheduler.has_steps {
        Ok(())
    } else if job.is_under_pyxis() {
        Err(Error::PyxisNeedsSrun)
    } else if job.launcher == LauncherSetting::Aprun && job.stage.is_some() {
        Err(Error::AprunCannotStage)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use super::*;
    use crate::{Capacity, scheduler};

    fn allocation(scheduler: &str, nodes: usize) -> Option<Allocation> {
        let scheduler = scheduler::of(serde_json::from_value(scheduler.into()).unwrap()).info();
        let nodes = vec![(String::new(), Capacity { cores: 1, gpus: 0 }); nodes];
        Some(Allocation::new(scheduler, "", nodes))
    }

    #[test]
    fn the_launcher_follows_from_the_setting_and_the_allocation() {
        let mut table = String::new();
        for (place, ranks, allocation) in [
            ("this machine, 1 rank", 1, None),
            ("this machine, 2 ranks", 2, None),
            ("Slurm, 1 rank", 1, allocation("slurm", 1)),
            ("PBS, 1 rank", 1, allocation("pbs", 1)),
            ("PBS, 2 nodes", 2, allocation("pbs", 2)),
        ] {
            table += &format!("{place:<32}{:<30}staging agents\n", "ranks");
            for name in LauncherSetting::VARIANTS {
                let setting = name.parse().unwrap();
                let ranks = format!("{:?}", for_ranks(setting, ranks, false, allocation.as_ref()));
                let agents = for_agents(setting, allocation.as_ref());
                table += &format!("  launcher = {name:<19}{ranks:<30}{agents:?}\n");
            }
        }
        insta::assert_snapshot!(table);
    }

    #[test]
    fn a_command_that_starts_its_own_ranks_still_needs_srun_for_pyxis() {
        let choice = for_ranks(LauncherSetting::None, 4, true, allocation("slurm", 2).as_ref());
        assert_eq!(choice, Choice::SrunOnce);
    }
}
