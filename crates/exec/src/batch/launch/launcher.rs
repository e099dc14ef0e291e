//! Chooses what starts an attempt's ranks, and tells it where.

use std::path::{Path, PathBuf};

use rankwise_jobs::launch::{APRUN_CANNOT_STAGE, Dialect, Launcher, Mpirun};
use rankwise_jobs::scheduler::Allocation;
use rankwise_jobs::scheduler::slurm::{self, Step};
use rankwise_linux::process_env;
use rankwise_model::bench::{MpiFamily, Scaling};
use rankwise_model::env::Env;
use rankwise_model::job::{SchedulerKind, TaskShape};
use rankwise_record::ATTEMPT_VARIABLE;

use super::commands::{LaunchPlan, recall};
use super::mpi;
use crate::batch::backend::Backend;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RankLauncher {
    Rankwise,
    Mpirun(Dialect),
    Srun,
}

impl RankLauncher {
    /// Returns how many bytes of a rank's output the launcher forwards without cutting a short line,
    /// or `None` where each rank has pipes of its own.
    pub(crate) fn chunk_size(self) -> Option<usize> {
        match self {
            Self::Rankwise => None,
            // srun cuts at line ends, so a pipe can keep its usual size.
            Self::Srun => Some(64 << 10),
            // Intel MPI's Hydra reads this much, and MPICH's four times as much.
            Self::Mpirun(Dialect::Of(MpiFamily::Mpich)) => Some(16 << 10),
            Self::Mpirun(_) => Some(4 << 10),
        }
    }
}

/// The starter, and the words that go before the command.
type Start = (RankLauncher, Vec<String>);

const ITSELF: Start = (RankLauncher::Rankwise, Vec::new());

impl LaunchPlan<'_> {
    /// `program` is a file whose MPI is to be matched, or empty. The ranks need the variables `added`.
    pub(crate) fn start_ranks(&self, program: &Path, added: &Env) -> Result<Start> {
        let (job, shape) = (self.task.job, self.place.demand.shape);
        let of_rankwise =
            [ATTEMPT_VARIABLE].into_iter().chain(job.scaling.map(|_| Scaling::VARIABLE));
        let own = added.names().chain(of_rankwise).collect::<Vec<_>>();
        let mpirun = || {
            self.mpirun(program)?
                .map(|found| self.start_with(&found, shape, job.bind.is_some(), &own))
                .transpose()
        };
        let is_pbs = |allocation: &Allocation| allocation.scheduler == SchedulerKind::Pbs;
        let needed = |start: Option<Start>| {
            start.ok_or_else(|| {
                let why = "the ranks need mpirun, mpiexec or aprun, and there is none on the path";
                Error::Failed(format!("{why}; add the site's MPI to modules"))
            })
        };
        match (self.backend, job.launcher) {
            (Backend::Allocation(allocation), Launcher::None) if job.is_under_pyxis() => self.srun(
                allocation,
                TaskShape { ranks: 1, nodes: 1, ranks_per_node: 1, ..shape },
                program,
            ),
            (_, Launcher::None) | (Backend::Machine(_), Launcher::Direct | Launcher::Torch) => {
                Ok(ITSELF)
            }
            (_, Launcher::Mpirun) => needed(mpirun()?),
            (Backend::Machine(_), _) if shape.ranks == 1 => Ok(ITSELF),
            (Backend::Machine(_), _) => Ok(mpirun()?.unwrap_or(ITSELF)),
            // A single rank too, since the script may run on a node without GPUs.
            (Backend::Allocation(allocation), launcher) if is_pbs(allocation) => match mpirun()? {
                None if allocation.nodes.len() == 1 && launcher != Launcher::Aprun => Ok(ITSELF),
                found => needed(found),
            },
            (Backend::Allocation(allocation), _) => self.srun(allocation, shape, program),
        }
    }

    /// One process on each of the task's nodes, beside its ranks.
    pub(crate) fn start_helpers(&self) -> Result<Start> {
        let Backend::Allocation(allocation) = self.backend else { return Ok(ITSELF) };
        let (hosts, shape) = (&self.place.hosts, self.place.demand.shape);
        if allocation.scheduler == SchedulerKind::Slurm {
            let step = Step { allocation, name: &format!("{}-scratch", self.name), hosts };
            return Ok((RankLauncher::Srun, step.of_helpers()));
        }
        match self.mpirun(Path::new(""))? {
            Some(Mpirun { dialect: Dialect::Aprun, .. }) => {
                Err(Error::Failed(APRUN_CANNOT_STAGE.to_owned()))
            }
            Some(found) => self.start_with(
                &found,
                TaskShape { ranks: shape.nodes, ranks_per_node: 1, ..shape },
                true,
                &[],
            ),
            None => Ok(ITSELF),
        }
    }

    pub(crate) fn key(&self, program: &Path) -> (Vec<String>, PathBuf) {
        (self.modules.clone(), program.to_owned())
    }

    fn mpirun(&self, program: &Path) -> Result<Option<Mpirun>> {
        recall(&self.known.mpiruns, self.key(program), || {
            let is_pbs = self.backend.scheduler() == Some(SchedulerKind::Pbs);
            match self.task.job.launcher {
                Launcher::Aprun if is_pbs => Ok(mpi::aprun(&self.environment)),
                Launcher::Mpirun => mpi::mpirun(&self.environment, program),
                _ if is_pbs => mpi::under_pbs(&self.environment, program),
                _ => mpi::mpirun(&self.environment, program),
            }
        })
        .map_err(Error::Failed)
    }

    /// `added` names the variables that it gets beyond the environment.
    fn start_with(
        &self,
        mpirun: &Mpirun,
        shape: TaskShape,
        is_bound: bool,
        added: &[&str],
    ) -> Result<Start> {
        let starter = RankLauncher::Mpirun(mpirun.dialect);
        let Backend::Allocation(allocation) = self.backend else {
            return Ok((starter, mpirun.words(shape, &[], is_bound)));
        };
        let hosts = &self.place.hosts;
        let mut words = mpirun.words(shape, hosts, is_bound);
        if allocation.scheduler == SchedulerKind::Pbs {
            if mpirun.dialect == Dialect::Standard && hosts.len() < allocation.nodes.len() {
                let program = &mpirun.program;
                return Err(Error::Failed(format!(
                    "rankwise cannot tell {program} which nodes to use; give each task all, or submit the job"
                )));
            }
            let names = self.environment.names().filter(|name| !self.withholds(name, starter));
            words.extend(mpirun.dialect.exports(names.chain(added.iter().copied())));
        }
        Ok((starter, words))
    }

    fn srun(&self, allocation: &Allocation, shape: TaskShape, program: &Path) -> Result<Start> {
        let (job, place) = (self.task.job, self.place);
        // From all the cores, bind can choose those that are next to the GPUs.
        let cores = shape.cores_per_rank.filter(|_| !place.demand.is_alone || job.bind.is_none());
        let cores = cores.filter(|_| job.launcher != Launcher::None);
        let hosts = &place.hosts[..shape.nodes as usize];
        let mut words = Step { allocation, name: &self.name, hosts }.of_ranks(shape, cores);
        // The job's own path is for its command, which may be in an image.
        if let Some(srun) = job.env.get("PATH").and_then(|_| self.environment.find("srun")) {
            words[0] = srun.display().to_string();
        }
        words.extend(slurm::is_in_step(&process_env()).then(|| "--overlap".to_owned()));
        let is_chosen = job.launcher_options.iter().any(|word| word.starts_with("--mpi"))
            || job.env.contains_key("SLURM_MPI_TYPE");
        if !is_chosen && ![Launcher::Torch, Launcher::None].contains(&job.launcher) {
            let find = || Ok(mpi::plugin(&self.environment, program));
            let plugin =
                recall(&self.known.plugins, self.key(program), find).map_err(Error::Failed)?;
            words.extend(plugin.map(|plugin| format!("--mpi={plugin}")));
        }
        Ok((RankLauncher::Srun, words))
    }
}
