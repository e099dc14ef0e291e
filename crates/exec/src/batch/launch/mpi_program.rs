//! Finds the MPI program that a command starts, even from behind `env`, `numactl` or a shell.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_mpi::calls_mpi;
use rankwise_supervisor::spec::LinkedMpi;

use super::plan::LaunchPlan;
use crate::batch::code_version::{NamedFiles, UserCommand};

/// A longer script is not searched for its MPI program.
const MAX_SCRIPT_BYTES: u64 = 64 << 10;
/// With one of these in its command or its `[env]`, a job may choose another MPI than `ldd` shows.
const MAY_CHOOSE_MPI: [&str; 4] = ["LD_", "PMI", "module ", "source "];

pub(super) enum MpiProgram {
    OnCommandLine(PathBuf),
    /// A script names the program, but may never run it.
    InScript(PathBuf),
}

impl MpiProgram {
    /// Returns the first program that calls MPI, unless the command starts a launcher of its own.
    pub(super) fn find(command: &UserCommand) -> Option<Self> {
        let named = command.files_named_by(command.arguments);
        let scripts = named.programs.iter().chain(&named.scripts);
        let in_scripts = scripts
            .filter_map(|file| read_shell_script(file))
            .map(|code| command.files_named_by(&["sh".to_owned(), "-c".to_owned(), code]))
            .collect_vec();
        if in_scripts.iter().chain([&named]).any(|named| named.has_launcher) {
            return None;
        }
        let first_in =
            |named: &NamedFiles| named.programs.iter().find(|file| calls_mpi(file)).cloned();
        first_in(&named)
            .map(Self::OnCommandLine)
            .or_else(|| in_scripts.iter().find_map(first_in).map(Self::InScript))
    }

    pub(super) fn file(&self) -> &Path {
        let (Self::OnCommandLine(file) | Self::InScript(file)) = self;
        file
    }

    /// Returns the MPI that the program is certain to run with, for a check before it starts.
    pub(super) fn linked_mpi(&self, plan: &LaunchPlan, argv: &[String]) -> Option<LinkedMpi> {
        let Self::OnCommandLine(file) = self else { return None };
        let mut texts = argv.iter().chain(plan.task.job.env.keys());
        if texts.any(|text| MAY_CHOOSE_MPI.iter().any(|part| text.contains(part))) {
            return None;
        }
        let library = plan.finder.mpi_library_file(file)?;
        Some(LinkedMpi { program: file.file_name()?.to_string_lossy().into_owned(), library })
    }
}

fn read_shell_script(file: &Path) -> Option<String> {
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_SCRIPT_BYTES {
        return None;
    }
    let text = std::fs::read_to_string(file).ok()?;
    let shebang = text.lines().next()?.strip_prefix("#!").unwrap_or_default();
    let is_shell = shebang.split(' ').any(|word| word.ends_with("sh"));
    (is_shell || file.extension().is_some_and(|extension| extension == "sh")).then_some(text)
}
