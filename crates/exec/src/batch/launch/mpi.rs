//! Finds the launcher, or srun's plugin, that fits a program's MPI.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::launch::{Dialect, Mpirun, mpi_in_libraries};
use rankwise_jobs::scheduler::slurm;
use rankwise_model::bench::MpiFamily;
use rankwise_mpi::calls_mpi;

use crate::batch::code_version::{NamedFiles, UserCommand};
use crate::environment::Environment;

/// A longer script is not searched for its MPI program.
const LONGEST_SCRIPT: u64 = 64 << 10;

/// The MPI program that a command starts, maybe from behind `env`, `numactl` or a shell.
pub(crate) enum MpiProgram {
    OnCommandLine(PathBuf),
    /// The script may not get to it.
    InScript(PathBuf),
}

impl MpiProgram {
    /// Returns `None` also for a command that starts a launcher of its own.
    pub(crate) fn find(command: &UserCommand) -> Option<Self> {
        let named = command.files_named_by(command.arguments);
        let scripts =
            named.programs.iter().chain(&named.scripts).filter_map(|file| shell_script(file));
        let in_scripts = scripts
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

    pub(crate) fn file(&self) -> &Path {
        let (Self::OnCommandLine(file) | Self::InScript(file)) = self;
        file
    }
}

fn shell_script(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|it| it.is_file() && it.len() <= LONGEST_SCRIPT)?;
    let text = std::fs::read_to_string(file).ok()?;
    let interpreter = text.lines().next()?.strip_prefix("#!");
    let is_shell = interpreter.is_some_and(|line| line.split(' ').any(|word| word.ends_with("sh")));
    (is_shell || file.extension().is_some_and(|extension| extension == "sh")).then_some(text)
}

/// `None` for a script, or a program that loads its MPI later.
pub(crate) fn linked(environment: &Environment, program: &Path) -> Option<(MpiFamily, PathBuf)> {
    let listing = environment.printed(&["ldd", program.to_str()?]);
    mpi_in_libraries(&listing).map(|(mpi, library)| (mpi, library.into()))
}

pub(crate) fn identify(environment: &Environment, file: &Path) -> Mpirun {
    let program = file.to_string_lossy().into_owned();
    Mpirun { dialect: Dialect::of_version(&environment.printed(&[&program, "--version"])), program }
}

pub fn first_mpirun(environment: &Environment) -> Option<Mpirun> {
    let file = environment.find("mpirun").or_else(|| environment.find("mpiexec"))?;
    Some(identify(environment, &file))
}

/// `None` where there is no MPI, and the program needs none.
pub(crate) fn mpirun(environment: &Environment, program: &Path) -> Result<Option<Mpirun>, String> {
    let Some((mpi, library)) = linked(environment, program) else {
        return Ok(first_mpirun(environment));
    };
    let beside = library
        .ancestors()
        .skip(2)
        .take(2)
        .map(|prefix| prefix.join("bin/mpirun"))
        .filter(|file| file.is_file());
    let on_path = ["mpirun", "mpiexec", mpi.own_launcher()]
        .into_iter()
        .filter_map(|name| environment.find(name));
    let fitting = on_path
        .chain(beside)
        .map(|file| identify(environment, &file))
        .find(|found| found.dialect == Dialect::Of(mpi));
    let none_fits = || {
        format!(
            "{} needs {mpi}, whose mpirun is not on the path; add its module to modules",
            program.display()
        )
    };
    fitting.map(Some).ok_or_else(none_fits)
}

pub(crate) fn aprun(environment: &Environment) -> Option<Mpirun> {
    let program = environment.find("aprun")?.to_string_lossy().into_owned();
    Some(Mpirun { program, dialect: Dialect::Aprun })
}

/// Only a Cray's own launcher reaches its nodes. Where there is PALS, aprun is only an imitation.
pub(crate) fn under_pbs(
    environment: &Environment,
    program: &Path,
) -> Result<Option<Mpirun>, String> {
    let mpiexec = environment.find("mpiexec").map(|file| identify(environment, &file));
    let crays =
        mpiexec.filter(|found| found.dialect == Dialect::Pals).or_else(|| aprun(environment));
    crays.map_or_else(|| mpirun(environment, program), |found| Ok(Some(found)))
}

/// For `srun --mpi`, where neither the site nor the user has chosen.
pub(crate) fn plugin(environment: &Environment, program: &Path) -> Option<&'static str> {
    if environment.get("SLURM_MPI_TYPE").is_some() || slurm::has_default_mpi().ok()? {
        return None;
    }
    let mpi = linked(environment, program).map(|(mpi, _)| mpi).or_else(|| {
        match first_mpirun(environment)?.dialect {
            Dialect::Of(mpi) => Some(mpi),
            _ => None,
        }
    })?;
    slurm::offers(mpi).then(|| mpi.plugin())
}
