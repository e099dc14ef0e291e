//! Puts a supervisor beside each rank of a command that is itself `srun` or `mpirun`.
//!
//! The ranks stay placed and started as the user has asked. Their lines no longer mix, their background
//! work finishes, and an MPI that the launcher cannot serve is noticed.

use rankwise_jobs::launcher::{LauncherKind, handles_output, launcher_named, srun_env};
use rankwise_jobs::{Expandable, shell};
use rankwise_record::ATTEMPT_VARIABLE;
use rankwise_supervisor::spec::RankSpec;

use super::mpi_program::MpiProgram;
use super::plan::LaunchPlan;
use crate::batch::code_version::UserCommand;

pub(super) struct SupervisedLaunch {
    pub argv: Vec<Expandable>,
    /// The supervisors mark each chunk of output with its rank.
    pub frames_output: bool,
}

/// Inserts the supervisor into `argv`, which is `command` before its variables are expanded. Returns
/// `None` if the command is not a launcher, or has an option that rankwise does not know.
pub(super) fn supervise_ranks(
    plan: &LaunchPlan,
    command: &UserCommand,
    argv: &[Expandable],
) -> Option<SupervisedLaunch> {
    let job = plan.task.job;
    if job.container.is_some() || job.tool.is_some() {
        return None;
    }
    let env = command.variables;
    let (name, arguments) = command.arguments.split_first()?;
    let launcher_file = command.program?;
    let launcher = match launcher_named(name)? {
        "srun" if !srun_env::breaks_wrappers(env) => LauncherKind::Srun,
        "mpirun" | "mpiexec" => LauncherKind::Mpirun(plan.finder.identify(launcher_file).flavor),
        _ => return None,
    };
    let has_steps =
        plan.context.control.job.as_ref().is_some_and(|it| it.scheduler.info().has_steps);
    let is_in_allocation = has_steps || plan.context.backend.allocation().is_some();
    let position = launcher.syntax()?.program_position(arguments, is_in_allocation)?;
    let (options, rank_argv) = arguments.split_at(position);
    // Launchers also look in the working directory and beside themselves, and a supervisor does not.
    let program = shell::find_program(&rank_argv[0], command.workdir, env)?;

    let frames_output = !handles_output(options, env) && !srun_env::labels_output(env);
    let mut spec = RankSpec {
        background: job.background,
        is_watched: job.watch,
        sample_interval: job.sample_interval,
        is_profiled: job.is_profiled(),
        launcher_chunk_size: if frames_output { launcher.chunk_size() } else { None },
        ..RankSpec::default()
    };
    let added_options = if let LauncherKind::Mpirun(flavor) = launcher {
        flavor.export_options([ATTEMPT_VARIABLE])
    } else {
        // The user's srun may lack --kill-on-bad-exit, so every rank checks its MPI, not only rank 0.
        let rank_command =
            UserCommand { arguments: rank_argv, program: Some(&program), ..*command };
        let mpi_program = MpiProgram::find(&rank_command);
        spec.mpi = mpi_program.and_then(|program| program.linked_mpi(plan, command.arguments));
        // The step keeps the name that sacct would show. The user's own option comes later, and wins.
        vec![format!("--job-name={}", rank_argv[0].rsplit('/').next()?)]
    };
    log::debug!("adding a supervisor to each rank of the user's own {launcher:?}");
    let literal = |argv: Vec<String>| argv.iter().map(|it| Expandable::literal(it)).collect();
    let parts = [
        argv[..1].to_vec(),
        literal(added_options),
        argv[1..=position].to_vec(),
        literal(spec.command_line(Vec::new())),
        argv[position + 1..].to_vec(),
    ];
    Some(SupervisedLaunch { argv: parts.concat(), frames_output })
}
