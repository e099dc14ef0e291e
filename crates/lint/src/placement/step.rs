//! Puts the CPUs and the GPUs of a step's ranks together.

use rankwise_jobs::sbatch::Release;
use rankwise_model::binding::Binding;
use rankwise_model::env::Env;
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
use rankwise_placement::Pool;

use super::cpus::CpuRequest;
use super::gpus::{self, GpuBinding};
use crate::launch::{Launch, Launcher};

use crate::script::Script;

/// A script with more launch lines than this repeats itself.
const MAX_PLACEMENTS: usize = 8;

/// The ranks that one srun starts on its first node.
#[derive(Debug, Clone)]
pub struct Placement {
    pub line: u32,
    pub ranks: Vec<Binding>,
    pub job_cpus: CpuSet,
    /// There are none if it is unknown how the ranks choose their GPUs.
    pub job_gpus: Vec<GpuRef>,
    /// The job asks for the whole node. If not, other jobs decide which part of it Slurm grants.
    pub is_certain: bool,
}

/// Predicts each srun that does real work, as far as its flags are known.
pub fn placements(
    script: &Script,
    topology: &Topology,
    release: Option<Release>,
) -> Vec<Placement> {
    let pool = Pool::of_node(topology, &Env::default());
    let launches =
        script.working_launches().filter(|it| it.launcher == Launcher::Srun).take(MAX_PLACEMENTS);
    launches.filter_map(|launch| predict(script, launch, topology, &pool, release)).collect()
}

fn predict(
    script: &Script,
    launch: &Launch,
    topology: &Topology,
    pool: &Pool,
    release: Option<Release>,
) -> Option<Placement> {
    let flags = StepFlags { script, launch };
    let step = script.shape_of(launch);
    let inherits_cpus = release.is_none_or(Release::srun_inherits_cpus_per_task);
    let from_variable =
        || script.exported_to(launch.command, "SRUN_CPUS_PER_TASK")?.1.value.number();
    let cpus_per_task = if launch.has("cpus-per-task") {
        Some(step.cpus_per_task?)
    } else {
        from_variable().or(step.cpus_per_task.filter(|_| inherits_cpus))
    };
    let request = CpuRequest {
        ranks: step.tasks_per_node? as usize,
        cpus_per_task: cpus_per_task.map(|cpus| cpus as usize),
        uses_one_thread_per_core: flags.get("hint")? == "nomultithread"
            || flags.get("threads-per-core")? == "1",
        binding: flags.get("cpu-bind")?,
        distribution: flags.get("distribution")?,
    };
    let cpus = request.place(topology, &pool.cpus)?;

    let gpu_count = step.gpus_per_node.map_or(0, |count| count as usize);
    let mut job_gpus = pool.gpus.get(..gpu_count)?.to_vec();
    let binding = GpuBinding::parse(flags.get("gpu-bind")?, step.gpus_per_task);
    let assigned = binding.and_then(|binding| binding.assign(topology, &job_gpus, &cpus));
    let gpus = assigned.and_then(|assigned| gpus::chosen_by_script(script, launch, assigned));
    if gpus.is_none() {
        job_gpus.clear();
    }

    let threads =
        script.exported_to(launch.command, "OMP_NUM_THREADS").and_then(|(_, it)| it.value.number());
    let mut gpus = gpus.into_iter().flatten();
    let ranks = cpus.into_iter().map(|cpus| Binding {
        cpus,
        gpus: gpus.next().unwrap_or_default(),
        threads,
        ..Binding::default()
    });
    let ranks: Vec<Binding> = ranks.collect();
    let used: CpuSet = ranks.iter().map(|rank| &rank.cpus).collect();
    let fills_node =
        cpus_per_task.is_some() && topology.core_count(&used) == topology.core_count(&pool.cpus);
    let is_certain =
        script.request.is_exclusive || fills_node || gpu_count > 0 && gpu_count == pool.gpus.len();
    Some(Placement { line: launch.line, ranks, job_cpus: pool.cpus.clone(), job_gpus, is_certain })
}

struct StepFlags<'a> {
    script: &'a Script,
    launch: &'a Launch,
}

impl<'a> StepFlags<'a> {
    /// Returns the value on srun's line, or in its variable, or in the job's directives. The value is
    /// empty if the option is not given, and `None` if it is unknown.
    fn get(&self, name: &str) -> Option<&'a str> {
        let variable = format!("SLURM_{}", name.to_uppercase().replace('-', "_"));
        if self.launch.has(name) {
            self.launch.text(name)
        } else if let Some((_, assignment)) =
            self.script.exported_to(self.launch.command, &variable)
        {
            assignment.value.text()
        } else {
            Some(self.script.options().value(name).unwrap_or_default())
        }
    }
}
