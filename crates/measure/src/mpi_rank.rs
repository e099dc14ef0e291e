//! This process as one of the ranks that a launcher has started.

use std::thread;
use std::time::Duration;

use rankwise_jobs::launcher::srun;
use rankwise_linux::process_env;
use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_mpi::{ExpectedRank, StartedBy, World};
use rankwise_placement::{DetectedLauncher, RankIdentity};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MpiRank {
    expected: ExpectedRank,
    pub local_rank: u32,
    pub(crate) is_node_leader: bool,
}

impl MpiRank {
    /// Returns `None` for a single rank, which needs no MPI.
    pub fn detect(identity: &RankIdentity, env: &Env) -> Option<Self> {
        let launcher = match identity.launcher {
            DetectedLauncher::OpenMpi => StartedBy::Mpirun(MpiFamily::OpenMpi),
            DetectedLauncher::Hydra
            | DetectedLauncher::Mvapich
            | DetectedLauncher::Pals
            | DetectedLauncher::Aprun => StartedBy::Mpirun(MpiFamily::Mpich),
            DetectedLauncher::Slurm => StartedBy::Srun,
            _ => StartedBy::Other,
        };
        let size = identity.size(env);
        (size != Some(1)).then(|| Self {
            expected: ExpectedRank { launcher, rank: identity.rank, size },
            local_rank: identity.local_rank.unwrap_or(identity.rank),
            is_node_leader: identity.is_node_leader(),
        })
    }

    pub fn rank(&self) -> u32 {
        self.expected.rank
    }

    pub fn size(&self) -> Option<u32> {
        self.expected.size
    }

    pub(crate) fn start_mpi(&self) -> Result<World, rankwise_mpi::Error> {
        rankwise_mpi::init(&self.expected, &process_env())
    }

    /// Starts MPI for `bench`, which can also do without it.
    pub(crate) fn init_mpi(&self) -> Result<World, Finding> {
        self.start_mpi().map_err(wrong_mpi)
    }

    /// Fails on every rank alike if the launcher supports no MPI.
    pub fn check_launcher(&self, env: &Env) -> Result<(), Finding> {
        rankwise_mpi::check_launcher(self.expected.launcher, env).map_err(wrong_mpi)
    }

    /// Asks the launcher to end all ranks. Print the reason first. Open MPI's launcher ends them
    /// without being asked. If the request fails, the other ranks give up at their timeout.
    pub fn abort_all(&self, status: u8) {
        log::debug!("asking the launcher ({:?}) to end all ranks", self.expected.launcher);
        // The launcher would drop output that it has not forwarded yet.
        thread::sleep(Duration::from_millis(200));
        match self.expected.launcher {
            StartedBy::Srun => drop(srun::stop_own_step(&process_env())),
            _ => rankwise_mpi::abort_launch(&process_env(), status),
        }
    }
}

fn wrong_mpi(error: rankwise_mpi::Error) -> Finding {
    let advice = format!("{} With --no-mpi, each rank measures on its own.", error.advice);
    let subject = Entity::Software("MPI".to_owned());
    Finding::new(Severity::Error, Code::WrongMpi, subject, error, advice)
}
