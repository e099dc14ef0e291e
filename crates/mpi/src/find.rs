//! Finds the MPI that fits the launcher. The wrong one silently makes every process rank 0 of 1.

use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use serde::{Deserialize, Serialize};

use crate::{Error, Pmi, World, abi};

pub const LIBRARY_VARIABLE: &str = "RANKWISE_MPI_LIBRARY";

/// The rank and the size that the launcher has given this process, which MPI must confirm.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExpectedRank {
    pub launcher: StartedBy,
    pub rank: u32,
    pub size: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StartedBy {
    Mpirun(MpiFamily),
    Srun,
    /// A launcher that can serve either family of MPI, or neither.
    Other,
}

/// Loads the MPI that fits the launcher, and calls `MPI_Init`. A process can do that once.
pub fn init(expected: &ExpectedRank, env: &Env) -> Result<World, Error> {
    let library = load(families_for(expected.launcher, env)?, env)?;
    let family = abi::family_of(library);
    let world = abi::start(library, env).map_err(not_an_mpi)?;
    let World { rank, size, library: name, .. } = &world;
    log::debug!("{name} has started as rank {rank} of {size}; expected {expected:?}");
    if *rank == expected.rank && expected.size.is_none_or(|expected| expected == *size) {
        return Ok(world);
    }
    let of_size = expected.size.map(|size| format!(" of {size}")).unwrap_or_default();
    let problem = format!(
        "the launcher started this process as rank {}{of_size}, but {name} makes it rank {rank} of {size}",
        expected.rank
    );
    let advice = match expected.launcher {
        StartedBy::Srun => {
            format!(
                "Run srun with --mpi={}, or load the MPI that fits its --mpi option.",
                family.plugin()
            )
        }
        StartedBy::Mpirun(own) if own != family => {
            format!("Load the module of the launcher's own {own}, or use the mpirun of {family}.")
        }
        _ => "Load the module of the MPI that the launcher belongs to, and no other.".to_owned(),
    };
    Err(Error { problem, advice })
}

/// Fails if no MPI can work under the launcher. All ranks come to the same answer, and load nothing.
pub fn check_launcher(launcher: StartedBy, env: &Env) -> Result<(), Error> {
    families_for(launcher, env).map(drop)
}

/// Returns the families of MPI that can work under the launcher, the most likely one first.
fn families_for(launcher: StartedBy, env: &Env) -> Result<&'static [MpiFamily], Error> {
    use MpiFamily::{Mpich, OpenMpi};
    let pmi = Pmi::offered(env);
    match launcher {
        StartedBy::Mpirun(OpenMpi) => Ok(&[OpenMpi]),
        StartedBy::Mpirun(Mpich) => Ok(&[Mpich]),
        _ if pmi == Some(Pmi::Pmix) => Ok(&[OpenMpi, Mpich]),
        _ if pmi.is_some() || named_library(env).is_some() => Ok(&[Mpich, OpenMpi]),
        StartedBy::Srun => Err(Error {
            problem: "srun started the ranks without MPI support".to_owned(),
            advice: "Run srun with --mpi=pmix for Open MPI, or --mpi=pmi2 for MPICH, Intel MPI and MVAPICH.".to_owned(),
        }),
        StartedBy::Other => Err(Error {
            problem: "the ranks were not started by an MPI launcher".to_owned(),
            advice: "Load an MPI module, and start the ranks with its mpirun.".to_owned(),
        }),
    }
}

/// The library that [`init`] would load, described without initializing it.
pub struct InstalledMpi {
    pub family: MpiFamily,
    pub name: String,
    pub file: PathBuf,
}

impl InstalledMpi {
    pub fn find(families: &[MpiFamily], env: &Env) -> Result<Self, Error> {
        let library = load(families, env)?;
        let (name, file) = abi::identity(library).map_err(not_an_mpi)?;
        Ok(Self { family: abi::family_of(library), name, file })
    }
}

fn not_an_mpi(error: libloading::Error) -> Error {
    Error {
        problem: format!("the loaded library is not an MPI library: {error}"),
        advice: format!("Set {LIBRARY_VARIABLE} to the path of libmpi.so."),
    }
}

fn named_library(env: &Env) -> Option<&str> {
    env.get(LIBRARY_VARIABLE).filter(|name| !name.is_empty())
}

fn load(families: &[MpiFamily], env: &Env) -> Result<&'static Library, Error> {
    if env.get("MPICH_GPU_SUPPORT_ENABLED") == Some("1") {
        // Cray's compilers would have linked one of these, and its MPI aborts without one.
        let _ = open(Path::new("libmpi_gtl_cuda.so.0"))
            .or_else(|_| open(Path::new("libmpi_gtl_hsa.so.0")));
    }
    if let Some(name) = named_library(env) {
        let library = open(Path::new(name)).map_err(|reason| Error {
            problem: format!("the library in {LIBRARY_VARIABLE} cannot be loaded: {reason}"),
            advice: "Set the variable to the path of libmpi.so, or unset it.".to_owned(),
        })?;
        if abi::has_standard_abi(library) {
            return Err(Error {
                problem: format!(
                    "the library in {LIBRARY_VARIABLE} has the standard ABI of MPI 5, which rankwise cannot call"
                ),
                advice: "Set the variable to the libmpi.so of the same installation.".to_owned(),
            });
        }
        return Ok(library);
    }
    for file in candidates(families, env) {
        match open(&file) {
            Ok(library) => return Ok(library),
            Err(reason) => log::debug!("cannot load {}: {reason}", file.display()),
        }
    }
    let family = families[0];
    Err(Error {
        problem: format!(
            "the launcher needs {family}, but {} cannot be loaded",
            sonames(family)[0]
        ),
        advice: format!(
            "Load the module of {family}, or set {LIBRARY_VARIABLE} to the library's path."
        ),
    })
}

/// Loads a library for good. Its symbols are global, since Open MPI's components need them.
fn open(file: &Path) -> Result<&'static Library, String> {
    // SAFETY: loading an MPI runs only its own initialisers.
    let library = unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_GLOBAL) };
    let cause = |error: libloading::Error| {
        std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
    };
    Ok(Box::leak(library.map_err(cause)?.into()))
}

pub fn sonames(family: MpiFamily) -> &'static [&'static str] {
    match family {
        MpiFamily::OpenMpi => &["libmpi.so.40"],
        MpiFamily::Mpich => &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"],
    }
}

/// Returns the files to try. Those beside the first `mpiexec` come first, since a module may set
/// only `PATH`. The bare sonames follow, for the dynamic loader to find.
fn candidates(families: &[MpiFamily], env: &Env) -> Vec<PathBuf> {
    let on_path = std::env::split_paths(env.get("PATH").unwrap_or_default())
        .map(|folder| folder.join("mpiexec"));
    let launcher = on_path.filter_map(|file| file.canonicalize().ok()).take(1);
    let prefixes = launcher.filter_map(|file| Some(file.parent()?.parent()?.to_owned()));
    let prefixes = env.get("CRAY_MPICH_DIR").map(PathBuf::from).into_iter().chain(prefixes);
    let folders: Vec<_> = prefixes
        .flat_map(|prefix| {
            ["lib-abi-mpich", "lib", "lib64", "lib/release"].map(|folder| prefix.join(folder))
        })
        .collect();
    let names = || families.iter().flat_map(|&family| sonames(family));
    let of_module = names().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    of_module.filter(|file| file.is_file()).chain(names().map(PathBuf::from)).collect()
}
