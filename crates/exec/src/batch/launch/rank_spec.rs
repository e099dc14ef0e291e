//! Decides what the supervisors of an attempt's ranks are to do.

use std::path::{Path, PathBuf};

use rankwise_jobs::launcher::srun_env::TASK_SIZES;
use rankwise_jobs::launcher::{LauncherKind, LauncherSetting, MpirunFlavor};
use rankwise_jobs::scheduler::retry;
use rankwise_jobs::{TaskDirs, torch};
use rankwise_placement::{EnvChanges, THREAD_COUNTS};
use rankwise_process::own_program;
use rankwise_supervisor::spec::{BindSpec, RankSpec, ToolRun, TorchLaunch};

use super::job_env::JobEnv;
use super::plan::LaunchPlan;

/// Returns the parts of the spec that do not depend on the program and its arguments.
pub(super) fn for_task(
    plan: &LaunchPlan,
    launcher: LauncherKind,
    dirs: &TaskDirs,
    workdir: &Path,
    env: &JobEnv,
) -> RankSpec {
    let job = plan.task.job;
    let shape = plan.shape();
    let mounts = container_mounts(plan, dirs, workdir);
    // Under pyxis the supervisor runs inside the container, where it extends the image's own PATH.
    let is_expanded_inside = |name| job.is_under_pyxis() && env.unexpanded.contains(name);
    let is_for_container = |name| job.container.is_some() && !is_expanded_inside(name);
    RankSpec {
        binding: binding(plan, launcher),
        torch: (job.launcher == LauncherSetting::Torch)
            .then(|| TorchLaunch { shape, name: plan.name.clone() }),
        tool: job.tool.map(|tool| ToolRun {
            tool,
            options: job.tool_options.clone(),
            has_peers: shape.ranks > 1,
        }),
        notice: job.checkpoint_signal,
        container: job.container.as_ref().map(|image| image.of_attempt(plan.task, dirs, &mounts)),
        background: job.background,
        variables: job.env.keys().filter(|&name| is_for_container(name)).cloned().collect(),
        unexpanded: env.unexpanded.clone(),
        restored: restored_variables(plan, launcher, env),
        is_watched: job.watch,
        sample_interval: job.sample_interval,
        is_profiled: job.is_profiled(),
        // The scheduler's SIGTERM would kill workers that are to get a signal and time to save.
        detaches: job.checkpoint_signal.is_some() && scheduler_signals_all_processes(plan),
        ..RankSpec::default()
    }
}

/// Returns the variables that a rank must find as they were before the launch.
fn restored_variables(plan: &LaunchPlan, launcher: LauncherKind, env: &JobEnv) -> EnvChanges {
    let job = plan.task.job;
    let mut restored = EnvChanges::default();
    match launcher {
        LauncherKind::Direct => {}
        LauncherKind::Mpirun(_) => {
            for (name, value) in env.expected.pairs().filter(|(name, _)| TASK_SIZES.contains(name))
            {
                restored.set(name, value);
            }
        }
        // A task prolog, or enroot's hook for PyTorch, sets these without regard to the binding or to
        // other tasks of the job.
        LauncherKind::Srun => {
            let threads: &[_] = if plan.task.binds_ranks() { &THREAD_COUNTS } else { &[] };
            let master: &[_] =
                if job.launcher == LauncherSetting::Torch { &torch::MASTER } else { &[] };
            let is_in_options =
                |name: &str| plan.launcher_options.iter().any(|it| it.contains(name));
            for &name in threads.iter().chain(master).filter(|name| !is_in_options(name)) {
                let is_passed = job.env.contains_key(name) || !plan.withholds(name, launcher);
                match env.expected.get(name) {
                    // The rank computes the value itself, and may need the inherited one for that.
                    _ if env.unexpanded.iter().any(|other| other == name) => {}
                    Some(value) if is_passed => restored.set(name, value),
                    _ => restored.unset(name),
                }
            }
        }
    }
    restored
}

fn binding(plan: &LaunchPlan, launcher: LauncherKind) -> Option<BindSpec> {
    let job = plan.task.job;
    let shape = plan.shape();
    if !plan.task.binds_ranks() {
        return None;
    }
    // aprun does not tell a rank how many others share its node.
    let is_aprun = launcher == LauncherKind::Mpirun(MpirunFlavor::Aprun);
    Some(BindSpec {
        flags: plan.task.bind_flags()?,
        cores_per_rank: shape.cores_per_rank,
        gpus_per_rank: shape.gpus_per_rank,
        shows_all_gpus: job.launcher == LauncherSetting::Torch,
        local_size: is_aprun.then_some(shape.ranks_per_node),
    })
}

/// Returns the paths that a container must see.
fn container_mounts(plan: &LaunchPlan, dirs: &TaskDirs, workdir: &Path) -> Vec<PathBuf> {
    let job = plan.task.job;
    // The run directory holds {checkpoint}, and {input} and {output} unless they are on scratch.
    let run_dir = plan.context.run.record.directory();
    let mut mounts = vec![job.here.clone(), workdir.to_owned(), run_dir.to_owned()];
    mounts.extend(job.outputs_of_run(run_dir));
    if let Some(scratch) = dirs.input.as_deref().and_then(Path::parent)
        && !scratch.starts_with(run_dir)
    {
        mounts.push(scratch.to_owned());
    }
    if job.is_under_pyxis() {
        mounts.push(own_program().into());
    }
    mounts
}

fn scheduler_signals_all_processes(plan: &LaunchPlan) -> bool {
    let Some(job) = &plan.context.control.job else { return false };
    let cached = &plan.context.launch_cache.scheduler_signals_all_processes;
    *cached.get_or_init(|| retry(|| job.scheduler.signals_all_processes()).unwrap_or(false))
}
