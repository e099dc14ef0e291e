//! A benchmark run that is one of several ranks. Their workers share one MPI, and rank 0 is told all.

use std::cell::RefCell;
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use rankwise_benchmarks::Event;
use rankwise_jobs::launcher::srun;
use rankwise_linux::process_env;
use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::ranges;
use rankwise_model::run::Entry;
use rankwise_mpi::{ExpectedRank, StartedBy, World};
use rankwise_placement::{DetectedLauncher, RankIdentity};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Peers {
    expected: ExpectedRank,
    pub local_rank: u32,
    pub(crate) speaks_for_node: bool,
}

impl Peers {
    /// `None` for a single rank, which needs no MPI.
    pub fn of(launch: &RankIdentity, variables: &Env) -> Option<Self> {
        let started = match launch.launcher {
            DetectedLauncher::OpenMpi => StartedBy::Mpirun(MpiFamily::OpenMpi),
            DetectedLauncher::Hydra
            | DetectedLauncher::Mvapich
            | DetectedLauncher::Pals
            | DetectedLauncher::Aprun => StartedBy::Mpirun(MpiFamily::Mpich),
            DetectedLauncher::Slurm => StartedBy::Srun,
            _ => StartedBy::Other,
        };
        let expected =
            ExpectedRank { launcher: started, rank: launch.rank, size: launch.size(variables) };
        let (local_rank, speaks_for_node) =
            (launch.local_rank.unwrap_or(launch.rank), launch.is_node_leader());
        (expected.size != Some(1)).then_some(Self { expected, local_rank, speaks_for_node })
    }

    pub fn rank(&self) -> u32 {
        self.expected.rank
    }

    pub fn size(&self) -> Option<u32> {
        self.expected.size
    }

    pub(crate) fn join(&self) -> Result<World, Finding> {
        rankwise_mpi::init(&self.expected, &process_env()).map_err(|error| {
            let advice = format!("{} With --no-mpi, each rank measures on its own.", error.advice);
            Finding::new(Severity::Error, Code::WrongMpi, "MPI", error, advice)
        })
    }

    /// After this rank has said why. Open MPI's launcher needs no asking. If asking fails, the others
    /// give up at their time-out.
    pub fn end_all(&self, status: u8) {
        // The launcher would drop output that it has not passed on yet.
        thread::sleep(Duration::from_millis(200));
        match self.expected.launcher {
            StartedBy::Srun => drop(srun::stop_own_step(&process_env())),
            _ => rankwise_mpi::abort_launch(&process_env(), status),
        }
    }
}

/// What this rank has yet to tell rank 0.
#[derive(Default)]
pub(crate) struct News(RefCell<Vec<Entry>>);

impl News {
    pub(crate) fn add(&self, entries: impl IntoIterator<Item = Entry>) {
        self.0.borrow_mut().extend(entries);
    }

    /// Keeps results and findings, and gives any other event back.
    pub(crate) fn keep(&self, event: Event) -> Option<Event> {
        match event {
            Event::Result(result) => self.add([Entry::Result(result)]),
            Event::Finding(finding) => self.add([Entry::Finding(finding)]),
            other => return Some(other),
        }
        None
    }

    /// All ranks' news on rank 0, with a finding that several have made only once.
    pub(crate) fn collect(&self, world: &World, host: &str) -> Vec<Entry> {
        let (mut entries, mut findings) = (Vec::new(), Vec::new());
        let all = world.gather(&(host.to_owned(), self.0.take()));
        for (rank, (host, own)) in (0..).zip(all) {
            for entry in own {
                match entry {
                    Entry::Finding(finding) => findings.push((finding, rank, host.clone())),
                    other => entries.push(other),
                }
            }
        }
        let alike = findings.into_iter().into_group_map_by(|(finding, ..)| finding.to_string());
        let named = alike.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|(_, mut group)| {
            let who = match &group[..] {
                [(_, rank, host)] => format!("{host} rank {rank}"),
                several => format!("ranks {}", ranges(several.iter().map(|&(_, rank, _)| rank))),
            };
            Entry::Finding(group.swap_remove(0).0.on_host(&who))
        });
        entries.into_iter().chain(named).collect()
    }
}
