//! Builds the launcher's part of a task's command line.

use std::path::Path;

use rankwise_linux::process_env;
use rankwise_model::job::TaskShape;

use super::choice::{self, Choice, Search};
use super::plugin::Plugin;
use super::srun::Step;
use super::srun_env;
use super::{Error, InstalledMpirun, LauncherFinder, LauncherKind, LauncherSetting, MpirunFlavor};
use crate::Job;
use crate::scheduler::Allocation;

/// A launcher, and the arguments that go before the command that it starts.
pub struct LaunchPrefix {
    pub launcher: LauncherKind,
    pub argv: Vec<String>,
}

const DIRECT: LaunchPrefix = LaunchPrefix { launcher: LauncherKind::Direct, argv: Vec::new() };

/// One attempt of a task, with the nodes and the launchers that it can use.
pub struct TaskLaunch<'a> {
    pub job: &'a Job,
    /// The user's options for the launcher, which the caller appends.
    pub options: &'a [String],
    /// The supervisors bind the ranks, so the launcher need not.
    pub rankwise_binds: bool,
    pub finder: &'a LauncherFinder,
    /// The allocation, or `None` if the task runs on this machine.
    pub allocation: Option<&'a Allocation>,
    pub hosts: &'a [String],
    pub shape: TaskShape,
    /// No other task runs at the same time.
    pub runs_alone: bool,
    pub step_name: &'a str,
}

impl TaskLaunch<'_> {
    /// Returns the prefix that starts the ranks. The launcher is matched to the MPI of `program`.
    pub fn for_ranks(&self, program: Option<&Path>) -> Result<LaunchPrefix, Error> {
        let Self { job, shape, allocation, .. } = *self;
        let choice = choice::for_ranks(job.launcher, shape.ranks, job.is_under_pyxis(), allocation);
        log::debug!("launcher {:?} becomes {choice:?} for {shape:?}", job.launcher);
        let mpirun = match choice {
            Choice::Direct => None,
            Choice::Srun => match self.mpirun_in_place_of_srun(program) {
                None => return Ok(self.srun(shape, program)),
                mpirun => mpirun,
            },
            Choice::SrunOnce => {
                let one_rank = TaskShape { ranks: 1, nodes: 1, ranks_per_node: 1, ..shape };
                return Ok(self.srun(one_rank, program));
            }
            Choice::Mpirun(search) => {
                Some(self.finder.mpirun(search, program)?.ok_or(Error::NoMpirun)?)
            }
            Choice::MpirunOrDirect(search) => self.finder.mpirun(search, program)?,
        };
        mpirun.map_or(Ok(DIRECT), |mpirun| self.mpirun(mpirun, shape, self.rankwise_binds))
    }

    /// Returns the prefix that starts one staging agent on each node, beside the ranks.
    pub fn for_agents(&self) -> Result<LaunchPrefix, Error> {
        let name = format!("{}-scratch", self.step_name);
        let prefix = self.once_on_each_node(|| self.step(&name, self.hosts).argv_for_agents())?;
        if prefix.launcher == LauncherKind::Mpirun(MpirunFlavor::Aprun) {
            return Err(Error::AprunCannotStage);
        }
        Ok(prefix)
    }

    /// Returns the prefix that starts one preflight check on each node, before the ranks.
    pub fn for_preflight(&self) -> Result<LaunchPrefix, Error> {
        let name = format!("{}-preflight", self.step_name);
        self.once_on_each_node(|| self.step(&name, self.hosts).argv_for_preflight(self.shape))
    }

    /// `srun_argv` gives the prefix where the scheduler has job steps.
    fn once_on_each_node(
        &self,
        srun_argv: impl FnOnce() -> Vec<String>,
    ) -> Result<LaunchPrefix, Error> {
        let search = match choice::for_agents(self.job.launcher, self.allocation) {
            Choice::Direct => return Ok(DIRECT),
            Choice::Srun | Choice::SrunOnce => {
                return Ok(LaunchPrefix { launcher: LauncherKind::Srun, argv: srun_argv() });
            }
            Choice::Mpirun(search) | Choice::MpirunOrDirect(search) => search,
        };
        let Some(mpirun) = self.finder.mpirun(search, None)? else { return Ok(DIRECT) };
        let shape = TaskShape { ranks: self.shape.nodes, ranks_per_node: 1, ..self.shape };
        self.mpirun(mpirun, shape, true)
    }

    /// Returns the program's own mpirun if srun has no plugin for its MPI. It cannot divide a node, so
    /// the task must run alone.
    fn mpirun_in_place_of_srun(&self, program: Option<&Path>) -> Option<InstalledMpirun> {
        let job = self.job;
        let may_choose = job.launcher == LauncherSetting::Auto && self.options.is_empty();
        if may_choose
            && self.runs_alone
            && self.shape.ranks > 1
            && self.srun_plugin(program) == Plugin::Unavailable
        {
            self.finder.mpirun(Search::MatchingMpi, program).ok()?
        } else {
            None
        }
    }

    fn srun_plugin(&self, program: Option<&Path>) -> Plugin {
        let job = self.job;
        let user_sets_plugin = self.options.iter().any(|option| option.starts_with("--mpi"))
            || job.env.contains_key("SLURM_MPI_TYPE");
        let may_use_mpi = !matches!(job.launcher, LauncherSetting::Torch | LauncherSetting::None);
        if may_use_mpi && !user_sets_plugin {
            self.finder.srun_plugin(program)
        } else {
            Plugin::Default
        }
    }

    fn mpirun(
        &self,
        mpirun: InstalledMpirun,
        shape: TaskShape,
        rankwise_binds: bool,
    ) -> Result<LaunchPrefix, Error> {
        log::debug!("using {mpirun:?}");
        if let Some(allocation) = self.allocation
            && !allocation.scheduler.can_share_nodes
            && self.hosts.len() < allocation.nodes.len()
            && mpirun.flavor == MpirunFlavor::Standard
        {
            return Err(Error::CannotSelectNodes { mpirun: mpirun.program });
        }
        let hosts = if self.allocation.is_some() { self.hosts } else { &[] };
        let argv = mpirun.argv(shape, hosts, rankwise_binds);
        Ok(LaunchPrefix { launcher: LauncherKind::Mpirun(mpirun.flavor), argv })
    }

    fn srun(&self, shape: TaskShape, program: Option<&Path>) -> LaunchPrefix {
        let job = self.job;
        // Given all cores, the binding can choose those that are next to the GPUs.
        let takes_all_cores =
            self.runs_alone && self.rankwise_binds || job.launcher == LauncherSetting::None;
        let cores_per_rank = if takes_all_cores { None } else { shape.cores_per_rank };
        let step = self.step(self.step_name, &self.hosts[..shape.nodes as usize]);
        let mut argv = step.argv_for_ranks(shape, cores_per_rank);
        // The job's own PATH is for its command, which may be in an image, and may lack srun.
        if job.env.contains_key("PATH")
            && let Some(srun) = self.finder.shell_env.find("srun")
        {
            argv[0] = srun.display().to_string();
        }
        if srun_env::is_in_step(&process_env()) {
            argv.push("--overlap".to_owned());
        }
        if let Plugin::Named(plugin) = self.srun_plugin(program) {
            argv.push(format!("--mpi={plugin}"));
        }
        LaunchPrefix { launcher: LauncherKind::Srun, argv }
    }

    fn step<'a>(&'a self, name: &'a str, hosts: &'a [String]) -> Step<'a> {
        let allocation = self.allocation.expect("srun is chosen only in an allocation");
        Step { name, hosts, allocation, runs_alone: self.runs_alone }
    }
}
