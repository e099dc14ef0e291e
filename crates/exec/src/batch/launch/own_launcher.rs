//! Puts a supervisor beside each rank of a command that is itself `srun` or `mpirun`.
//!
//! The ranks stay placed and started as the user has asked. Their lines no longer mix, their background
//! work finishes, and an MPI that the launcher cannot serve is noticed.

use std::path::Path;

use rankwise_jobs::launch::{Dialect, handles_output, launcher_named};
use rankwise_jobs::{Expandable, LauncherSyntax, shell};
use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use rankwise_record::ATTEMPT_VARIABLE;
use rankwise_supervisor::spec::RankSpec;

use super::commands::{LaunchPlan, recall};
use super::launcher::RankLauncher;
use super::mpi::{self, MpiProgram};
use crate::batch::code_version::UserCommand;

pub(crate) struct SupervisedCommand {
    pub arguments: Vec<Expandable>,
    pub frames_output: bool,
}

impl LaunchPlan<'_> {
    /// `arguments` are those of `command` before their variables are expanded. Returns `None` if the
    /// command is no launcher, or one whose options are not all understood.
    pub(crate) fn supervise_own_ranks(
        &self,
        command: &UserCommand,
        arguments: &[Expandable],
    ) -> Option<SupervisedCommand> {
        let job = self.task.job;
        if job.container.is_some() || job.tool.is_some() {
            return None;
        }
        let (launcher, rest) = command.arguments.split_first()?;
        let (starter, syntax) = self.identify_launcher(launcher, command.program?)?;
        if starter == RankLauncher::Srun && hinders_supervisor(command.variables) {
            return None;
        }
        let is_in_allocation = self.is_in_slurm_job || self.backend.scheduler().is_some();
        let position = syntax.program_position(rest, is_in_allocation)?;
        let (options, program) = (&rest[..position], &rest[position]);
        // Launchers also look in the working directory and beside themselves, and a supervisor does not.
        let file = shell::find_program(program, command.workdir, command.variables)?;

        let own_options = match starter {
            // The step keeps the name that sacct would show. An option of the user's comes later, and wins.
            RankLauncher::Srun => vec![format!("--job-name={}", program.rsplit('/').next()?)],
            RankLauncher::Mpirun(dialect) => dialect.exports([ATTEMPT_VARIABLE].into_iter()),
            RankLauncher::Rankwise => Vec::new(),
        };
        let frames_output =
            !handles_output(options, command.variables) && !command.variables.has("SLURM_LABELIO");
        // The user's srun may lack --kill-on-bad-exit, so every rank checks its MPI, not only rank 0.
        let rank_command =
            UserCommand { arguments: &rest[position..], program: Some(&file), ..*command };
        let mpi_program =
            if starter == RankLauncher::Srun { MpiProgram::find(&rank_command) } else { None };
        let spec = RankSpec {
            mpi: mpi_program.and_then(|program| self.linked_mpi(program, command.arguments)),
            background: job.background,
            launcher_chunk_size: if frames_output { starter.chunk_size() } else { None },
            ..RankSpec::default()
        };
        let literal = |words: Vec<String>| words.iter().map(|it| Expandable::literal(it)).collect();
        let arguments = [
            arguments[..1].to_vec(),
            literal(own_options),
            arguments[1..=position].to_vec(),
            literal(spec.command_line(Vec::new())),
            arguments[position + 1..].to_vec(),
        ];
        Some(SupervisedCommand { arguments: arguments.concat(), frames_output })
    }

    fn identify_launcher(&self, name: &str, file: &Path) -> Option<(RankLauncher, LauncherSyntax)> {
        let dialect = match launcher_named(name)? {
            "srun" => return Some((RankLauncher::Srun, LauncherSyntax::SRUN)),
            "mpirun" | "mpiexec" => {
                let identify = || Ok(Some(mpi::identify(&self.environment, file)));
                recall(&self.known.mpiruns, self.key(file), identify).ok()??.dialect
            }
            _ => return None,
        };
        let syntax = match dialect {
            Dialect::Of(MpiFamily::OpenMpi) => LauncherSyntax::OPEN_MPI,
            Dialect::Of(MpiFamily::Mpich) => LauncherSyntax::HYDRA,
            _ => return None,
        };
        Some((RankLauncher::Mpirun(dialect), syntax))
    }
}

/// Whether these variables have srun withhold the environment, or copy its program to the nodes.
fn hinders_supervisor(variables: &Env) -> bool {
    let limits_export = |name| variables.get(name).is_some_and(|list| !list.starts_with("ALL"));
    ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"].into_iter().any(limits_export)
        || variables.has("SLURM_BCAST")
}
