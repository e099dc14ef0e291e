//! Whether there is one MPI, and whether it fits its launchers.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::launcher::{InstalledMpirun, LauncherFinder, srun};
use rankwise_linux::process_env;
use rankwise_model::bench::MpiFamily;
use rankwise_model::check::{Dependency, DependencyStatus};
use rankwise_mpi::{InstalledMpi, LIBRARY_VARIABLE, sonames};

use crate::gpus::LIBRARY_PATH;
use crate::programs::{conda, folders, way_to_get};

const MODULES: [&str; 6] = ["openmpi", "cray-mpich", "mpich", "mvapich", "impi", "mpi"];
const FAMILIES: [MpiFamily; 2] = [MpiFamily::OpenMpi, MpiFamily::Mpich];

pub(super) fn probe() -> Dependency {
    let wanting = |state, seen: String, remedy: String| {
        Dependency::new("MPI", state, seen)
            .costing("benchmarks across ranks, and MPI programs", remedy)
    };
    let load_one = || way_to_get(&MODULES, &conda("openmpi"));
    let (variables, launcher) =
        (process_env(), LauncherFinder::new(ShellEnv::current()).default_mpirun());
    if let [one, other, ..] = &installations()[..] {
        let seen = format!("two are loaded at once: {} and {}", one.display(), other.display());
        let remedy = if variables.has("LOADEDMODULES") {
            format!("module purge; {}", load_one())
        } else {
            "echo $PATH $LD_LIBRARY_PATH  # and keep one".to_owned()
        };
        return wanting(DependencyStatus::Broken, seen, remedy);
    }
    let wanted = match launcher.as_ref().and_then(|mpirun| mpirun.flavor.mpi_family()) {
        Some(family) => vec![family],
        None => FAMILIES.to_vec(),
    };
    let InstalledMpi { family, name, file } = match InstalledMpi::find(&wanted, &variables) {
        Ok(installed) => installed,
        Err(error) if variables.has(LIBRARY_VARIABLE) => {
            return wanting(
                DependencyStatus::Broken,
                error.problem,
                format!("unset {LIBRARY_VARIABLE}"),
            );
        }
        Err(_) => {
            let names = wanted.iter().map(|&family| sonames(family)[0]).join(" or ");
            return match launcher {
                Some(InstalledMpirun { program, .. }) => {
                    let seen = format!("no {names} beside {program}, {LIBRARY_PATH}");
                    wanting(DependencyStatus::Broken, seen, load_one())
                }
                None => wanting(
                    DependencyStatus::Missing,
                    format!("no {names} {LIBRARY_PATH}"),
                    load_one(),
                ),
            };
        }
    };
    let library = format!("{name} in {}", file.parent().unwrap_or(&file).display());
    if let Some(InstalledMpirun { program, .. }) =
        launcher.as_ref().filter(|_| !wanted.contains(&family))
    {
        let seen = format!("{library}, but {program} belongs to {}", wanted[0]);
        let remedy = variables.has(LIBRARY_VARIABLE).then(|| format!("unset {LIBRARY_VARIABLE}"));
        return wanting(DependencyStatus::Broken, seen, remedy.unwrap_or_else(load_one));
    }
    let srun = srun::supports(family).then(|| format!("srun --mpi={}", family.plugin()));
    let launchers = launcher.map(|mpirun| mpirun.program).into_iter().chain(srun).join(" or ");
    if launchers.is_empty() {
        return wanting(
            DependencyStatus::Missing,
            format!("{library}; no mpirun on PATH"),
            load_one(),
        );
    }
    Dependency::ok("MPI", format!("{library}; start it with {launchers}"))
}

/// Where the MPIs on the search paths are installed. The system's own comes last, and so is harmless.
fn installations() -> Vec<PathBuf> {
    let libraries = FAMILIES.into_iter().flat_map(sonames).copied();
    let files = itertools::iproduct!(folders("PATH"), ["mpiexec", "mpirun"])
        .chain(itertools::iproduct!(folders("LD_LIBRARY_PATH"), libraries));
    let real = files.filter_map(|(folder, name)| folder.join(name).canonicalize().ok());
    // Cray's launcher is installed apart from its MPI.
    let of_mpi = real.filter(|file| !file.to_string_lossy().contains("pals"));
    let prefix = |file: PathBuf| {
        let is_part = |folder: &&Path| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            name == "bin" || name.starts_with("lib")
        };
        Some(file.ancestors().skip(1).take(2).find(is_part)?.parent()?.to_owned())
    };
    let prefixes = of_mpi.filter_map(prefix).filter(|prefix| prefix != Path::new("/usr"));
    // NVIDIA's SDK has a wrapper in one folder for the MPI in another.
    let kit = |prefix: &PathBuf| {
        prefix.ancestors().find(|folder| folder.ends_with("comm_libs")).unwrap_or(prefix).to_owned()
    };
    prefixes.unique_by(kit).collect()
}
