//! Where tasks run: on this machine, or across the nodes of an allocation.

use itertools::Itertools;
use rankwise_jobs::launch::Launcher;
use rankwise_jobs::scheduler::{Allocation, OwnJob, slurm};
use rankwise_jobs::{Capacity, Job, Resources};
use rankwise_linux::{Sysroot, host_name};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{CpuSet, Topology};
use rankwise_model::job::{SchedulerKind, TaskShape};
use rankwise_placement::{EnvChanges, LaunchContext, Planner, Pool, Request};

use super::slots::{ResourceRequest, Slot, Slots};
use crate::error::{Error, Result};

pub(crate) enum Backend {
    /// Also a one-node allocation that this process is on, as long as no task needs its launcher.
    Machine(Box<Machine>),
    Allocation(Allocation),
}

pub(crate) struct Machine {
    topology: Topology,
    pool: Pool,
    cores: Vec<CpuSet>,
    variables: Env,
}

/// One task's part of the venue.
pub(crate) struct AssignedResources {
    pub demand: ResourceRequest,
    pub hosts: Vec<String>,
    /// On this machine; in an allocation, Slurm chooses cores and GPUs.
    pub cpus: Option<CpuSet>,
    pub variables: EnvChanges,
}

impl Backend {
    pub(crate) fn find(job: &Job, most_ranks: u32) -> Result<Self> {
        let LaunchContext { env: variables, .. } = &LaunchContext::own()?;
        let is_all_here =
            variables.has("SLURMD_NODENAME") && variables.parse("SLURM_JOB_NUM_NODES") == Some(1);
        let needs_srun = job.is_under_pyxis()
            || match job.launcher {
                Launcher::Srun => true,
                // Of preemption, Slurm warns only the steps.
                Launcher::Auto | Launcher::Aprun => {
                    most_ranks > 1 || job.checkpoint_signal.is_some()
                }
                Launcher::Torch => job.checkpoint_signal.is_some(),
                Launcher::Mpirun | Launcher::Direct | Launcher::None => false,
            };
        let needs_launcher = |own: &OwnJob| match own.scheduler.kind() {
            SchedulerKind::Slurm => needs_srun || !is_all_here,
            SchedulerKind::Pbs => job.launcher != Launcher::Direct,
        };
        let backend = match OwnJob::find(variables).filter(needs_launcher) {
            Some(OwnJob { scheduler, id }) => Self::Allocation(scheduler.allocation(&id)?),
            None => Self::Machine(Machine::read()?.into()),
        };
        if job.is_under_pyxis() && backend.scheduler() != Some(SchedulerKind::Slurm) {
            let why = "pyxis is a part of srun, so the job needs submit, or a Slurm allocation";
            return Err(Error::Refused(why.to_owned()));
        }
        Ok(backend)
    }

    /// A batch job has what it asked for, so it may do without the scheduler's answer.
    pub(crate) fn of_queued(job: &Job, shape: TaskShape) -> Result<Self> {
        let as_asked = || {
            let variables = rankwise_linux::process_env();
            let OwnJob { scheduler, id } = OwnJob::find(&variables)?;
            let hosts = scheduler.listed_nodes(&variables)?;
            let each = Capacity {
                cores: shape.cores_per_rank.unwrap_or(1).saturating_mul(shape.ranks_per_node),
                gpus: shape.gpus_per_node.unwrap_or(0),
            };
            (hosts.len() >= shape.nodes as usize).then(|| Allocation {
                scheduler: scheduler.kind(),
                job: id,
                nodes: hosts.into_iter().map(|host| (host, each)).collect(),
                has_threads: false,
            })
        };
        Self::find(job, shape.ranks).or_else(|error| match error {
            Error::Scheduler(_) => as_asked().map(Self::Allocation).ok_or(error),
            _ => Err(error),
        })
    }

    /// `None` for this machine.
    pub(crate) fn scheduler(&self) -> Option<SchedulerKind> {
        if let Self::Allocation(allocation) = self { Some(allocation.scheduler) } else { None }
    }

    /// How many nodes there are, and the GPUs that each of them has.
    pub(crate) fn gpus(&self) -> (u32, u32) {
        let nodes = self.nodes();
        (nodes.len() as u32, nodes.iter().map(|node| node.gpus).min().unwrap_or(0))
    }

    fn nodes(&self) -> Vec<Capacity> {
        match self {
            Self::Machine(machine) => vec![machine.capacity()],
            Self::Allocation(allocation) => {
                allocation.nodes.iter().map(|&(_, node)| node).collect()
            }
        }
    }

    pub(crate) fn seats(&self) -> Slots {
        let near =
            if let Self::Machine(machine) = self { machine.cores_of_gpus() } else { Vec::new() };
        Slots::new(self.nodes(), near)
    }

    /// On as few nodes as hold it.
    pub(crate) fn shape(&self, wanted: &Resources) -> Result<TaskShape> {
        let (ranks, asked) = (wanted.rank_count(), wanted.nodes.map(u32::from));
        let Self::Allocation(allocation) = self else {
            return match asked.filter(|&nodes| nodes > 1) {
                Some(nodes) => Err(Error::Refused(format!(
                    "a task needs {nodes} nodes, and there is one here; use submit, or --nodes 1"
                ))),
                None if ranks > rankwise_placement::MAX_LOCAL_RANKS => Err(Error::Refused(
                    format!("{ranks} ranks are too many for one machine; use submit"),
                )),
                None => Ok(wanted.shape_on(1)),
            };
        };
        let most = wanted.ranks_per_node.map_or(u32::MAX, u32::from);
        let rooms =
            self.nodes().into_iter().map(|node| wanted.ranks_on(node).min(most)).sorted().rev();
        let holds = |&(nodes, room): &(u32, u32)| {
            asked.is_none_or(|asked| asked == nodes) && ranks.div_ceil(nodes) <= room
        };
        (1..).zip(rooms).find(holds).map(|(nodes, _)| wanted.shape_on(nodes)).ok_or_else(|| {
            let kinds = self.nodes().into_iter().dedup_with_count();
            let has = kinds.map(|(count, node)| format!("{count} x ({} cores, {} GPUs)", node.cores, node.gpus)).join(", ");
            let (cores, gpus) = (wanted.cores_per_rank.map_or(1, u32::from), wanted.gpus_per_rank.unwrap_or(0));
            let spread = asked.map_or("its nodes".to_owned(), |nodes| format!("{nodes} nodes"));
            Error::Refused(format!(
                "job {} has {has}; {ranks} ranks with {cores} cores and {gpus} GPUs each do not go evenly onto {spread}",
                allocation.job
            ))
        })
    }

    /// Settles the shares that the job leaves open. `fullest` is that of a sweep over ranks.
    pub(crate) fn demand(
        &self,
        job: &Job,
        wanted: &Resources,
        mut shape: TaskShape,
        fullest: Option<u32>,
    ) -> ResourceRequest {
        let nodes = self.nodes();
        let least = |of: fn(&Capacity) -> u32| nodes.iter().map(of).min().unwrap_or(0);
        let (cores, gpus) = (least(|node| node.cores), least(|node| node.gpus));
        // Only srun keeps tasks apart on one node of an allocation, and not from inside a step.
        let variables = rankwise_linux::process_env();
        let is_pbs = self.scheduler() == Some(SchedulerKind::Pbs);
        let can_be_apart = match self {
            Self::Machine(_) => {
                job.launcher != Launcher::None || OwnJob::find(&variables).is_none()
            }
            _ if is_pbs => job.launcher != Launcher::None,
            Self::Allocation(_) => {
                ![Launcher::None, Launcher::Mpirun].contains(&job.launcher)
                    && !slurm::is_in_step(&variables)
            }
        };
        let mut is_alone = wanted.is_exclusive()
            || !can_be_apart
            || job.task_count() == 1
            || job.at_once == 1.try_into().ok();
        if let Some(fullest) = fullest {
            // Its times are compared, so nothing shall run beside a task unless the job says so.
            is_alone |= shape.cores_per_rank.is_none();
            shape.cores_per_rank.get_or_insert((cores / fullest).max(1));
            if shape.gpus_per_node.is_none() && gpus > 0 {
                (shape.gpus_per_rank, shape.gpus_per_node) =
                    (Some(1), Some(shape.ranks_per_node.min(gpus)));
            }
        } else if let Some(own) =
            shape.gpus_per_node.filter(|&own| (1..gpus).contains(&own) && !is_alone)
        {
            shape.cores_per_rank.get_or_insert((cores * own / gpus / shape.ranks_per_node).max(1));
        }
        is_alone |= shape.cores_per_rank.is_none() || shape.gpus_per_node.is_none() && gpus > 0;
        ResourceRequest { shape, is_alone, takes_nodes: is_pbs }
    }

    /// A job that was written for a cluster runs on a smaller machine, but not without a word.
    pub(crate) fn shortage(&self, shape: TaskShape) -> Option<Finding> {
        let Self::Machine(machine) = self else { return None };
        let (Capacity { cores, gpus }, needed) =
            (machine.capacity(), shape.gpus_per_node.unwrap_or(0));
        let (code, message) = if gpus == 0 && needed > 0 {
            (
                Code::NoGpu,
                "the job asks for GPUs, and runs without since there are none here".to_owned(),
            )
        } else if gpus < needed {
            (
                Code::SharedGpu,
                format!("a task asks for {needed} GPUs, and makes do with the {gpus} here"),
            )
        } else if cores < shape.ranks.saturating_mul(shape.cores_per_rank.unwrap_or(1)) {
            (Code::TooFewCores, format!("a task needs more cores than the {cores} here"))
        } else {
            return None;
        };
        Some(Finding::new(
            Severity::Warning,
            code,
            host_name(),
            message,
            "Its times say nothing about a node that has enough.",
        ))
    }

    /// Without what a machine does not have.
    pub(crate) fn trimmed(&self, mut demand: ResourceRequest) -> ResourceRequest {
        if let Self::Machine(machine) = self {
            let gpus = machine.capacity().gpus;
            demand.shape.gpus_per_rank.take_if(|each| *each > gpus);
            demand.shape.gpus_per_node.take_if(|_| gpus == 0);
        }
        demand
    }

    pub(crate) fn place(&self, mut demand: ResourceRequest, seats: &[Slot]) -> AssignedResources {
        match self {
            Self::Machine(machine) => {
                let Slot { cores, gpus, .. } = &seats[0];
                let cpus = cores
                    .as_ref()
                    .map(|cores| cores.iter().map(|&core| &machine.cores[core]).collect());
                let gpus =
                    gpus.as_ref().map(|gpus| gpus.iter().map(|&gpu| &machine.pool.gpus[gpu]));
                let variables = gpus.map(|gpus| {
                    rankwise_placement::restrict_visible_gpus(
                        &machine.topology,
                        &machine.variables,
                        gpus,
                    )
                });
                AssignedResources {
                    demand,
                    hosts: vec![host_name()],
                    cpus,
                    variables: variables.unwrap_or_default(),
                }
            }
            Self::Allocation(allocation) => {
                let nodes = seats.iter().map(|seat| &allocation.nodes[seat.node]);
                let all_gpus = nodes.clone().map(|(_, node)| node.gpus).min();
                demand.shape.gpus_per_node = demand.shape.gpus_per_node.or(all_gpus);
                AssignedResources {
                    demand,
                    hosts: nodes.map(|(name, _)| name.clone()).collect(),
                    cpus: None,
                    variables: EnvChanges::default(),
                }
            }
        }
    }
}

impl Machine {
    fn read() -> Result<Self> {
        let context = LaunchContext::own()?;
        let topology = rankwise_topology::read(&Sysroot::from_environment())
            .map_err(|error| Error::Failed(error.to_string()))?;
        let pool = Pool::of_job(&topology, &context);
        Ok(Self { cores: topology.cores_in(&pool.cpus), topology, pool, variables: context.env })
    }

    fn capacity(&self) -> Capacity {
        Capacity { cores: self.cores.len() as u32, gpus: self.pool.gpus.len() as u32 }
    }

    fn cores_of_gpus(&self) -> Vec<Vec<usize>> {
        let Self { topology, pool, variables, cores } = self;
        let plan = Planner { topology, pool, request: &Request::default(), env: variables }
            .plan(pool.gpus.len() as u32);
        let ranks = plan.iter().flat_map(|plan| &plan.ranks);
        ranks
            .map(|rank| cores.iter().positions(|core| core.intersects(&rank.cpus)).collect())
            .collect()
    }
}
