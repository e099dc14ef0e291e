//! Finds the MPI that fits the launcher. One that does not makes every process rank 0 of 1, silently.

use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use serde::{Deserialize, Serialize};

use crate::{Error, Pmi, World, abi};

pub const LIBRARY_VARIABLE: &str = "RANKWISE_MPI_LIBRARY";

/// What the launcher says of this process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExpectedRank {
    pub started: StartedBy,
    pub rank: u32,
    pub size: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StartedBy {
    Mpirun(MpiFamily),
    Srun,
    /// By a launcher that can serve either family, or none.
    Other,
}

pub fn init(expected: &ExpectedRank, variables: &Env) -> Result<World, Error> {
    let offered = Pmi::offered(variables);
    let families: &[_] = match expected.started {
        StartedBy::Mpirun(MpiFamily::OpenMpi) => &[MpiFamily::OpenMpi],
        StartedBy::Mpirun(MpiFamily::Mpich) => &[MpiFamily::Mpich],
        _ if offered == Some(Pmi::Pmix) => &[MpiFamily::OpenMpi, MpiFamily::Mpich],
        _ if offered.is_some() || named(variables).is_some() => {
            &[MpiFamily::Mpich, MpiFamily::OpenMpi]
        }
        StartedBy::Srun => {
            let advice = "Give srun --mpi=pmix for Open MPI, or --mpi=pmi2 for MPICH, Intel MPI and MVAPICH.";
            return Err(refuse(
                "srun has started the ranks without MPI".to_owned(),
                advice.to_owned(),
            ));
        }
        StartedBy::Other => {
            let advice = "Load an MPI module, and start them with its mpirun.";
            return Err(refuse(
                "the ranks were not started by an MPI's launcher".to_owned(),
                advice.to_owned(),
            ));
        }
    };

    let library = load(families, variables)?;
    let family = abi::family_of(library);
    let world = abi::start(library, variables).map_err(no_mpi)?;
    if world.rank == expected.rank && expected.size.is_none_or(|size| size == world.size) {
        return Ok(world);
    }
    let of = expected.size.map(|size| format!(" of {size}")).unwrap_or_default();
    let advice = match expected.started {
        StartedBy::Srun => {
            format!("Give srun --mpi={}, or load the MPI that fits its --mpi.", family.plugin())
        }
        StartedBy::Mpirun(own) if own != family => {
            format!("Load the module of the launcher's own {own}, or use the mpirun of {family}.")
        }
        _ => "Load the module of the MPI that the launcher belongs to, and no other.".to_owned(),
    };
    let World { rank, size, library, .. } = &world;
    Err(refuse(
        format!(
            "to the launcher this is rank {}{of}, and to {library} rank {rank} of {size}",
            expected.rank
        ),
        advice,
    ))
}

/// The library that [`join`] would load, without starting it.
pub struct InstalledMpi {
    pub family: MpiFamily,
    pub name: String,
    pub file: PathBuf,
}

impl InstalledMpi {
    pub fn find(families: &[MpiFamily], variables: &Env) -> Result<Self, Error> {
        let library = load(families, variables)?;
        let (name, file) = abi::identity(library).map_err(no_mpi)?;
        Ok(Self { family: abi::family_of(library), name, file })
    }
}

fn refuse(problem: String, advice: String) -> Error {
    Error { problem, advice }
}

fn no_mpi(error: libloading::Error) -> Error {
    refuse(
        format!("the library is no MPI: {error}"),
        format!("Name libmpi.so in {LIBRARY_VARIABLE}."),
    )
}

fn named(variables: &Env) -> Option<&str> {
    variables.get(LIBRARY_VARIABLE).filter(|name| !name.is_empty())
}

fn load(families: &[MpiFamily], variables: &Env) -> Result<&'static Library, Error> {
    if variables.get("MPICH_GPU_SUPPORT_ENABLED") == Some("1") {
        // Cray's compilers would have linked one of these, and its MPI aborts without.
        ["libmpi_gtl_cuda.so.0", "libmpi_gtl_hsa.so.0"]
            .iter()
            .find_map(|name| open(Path::new(name)).ok());
    }
    match named(variables) {
        Some(name) => open(Path::new(name)).map_err(|why| {
            refuse(
                format!("{LIBRARY_VARIABLE} cannot be loaded: {why}"),
                "Name the MPI's libmpi.so, or unset it.".to_owned(),
            )
        }),
        None => candidates(families, variables).iter().find_map(|file| open(file).ok()).ok_or_else(
            || {
                let wanted = families[0];
                refuse(
                    format!(
                        "the launcher needs {wanted}, whose {} cannot be loaded",
                        sonames(wanted)[0]
                    ),
                    format!("Load its module, or name the library in {LIBRARY_VARIABLE}."),
                )
            },
        ),
    }
}

/// Open MPI's components need its symbols to be global. It is never unloaded.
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

/// First those of a module, which may have put only its mpirun on a path. Then the loader's.
fn candidates(families: &[MpiFamily], variables: &Env) -> Vec<PathBuf> {
    let on_path = std::env::split_paths(variables.get("PATH").unwrap_or_default())
        .map(|folder| folder.join("mpiexec"));
    let launcher = on_path.filter_map(|file| file.canonicalize().ok()).take(1);
    let prefixes = launcher.filter_map(|file| Some(file.parent()?.parent()?.to_owned()));
    let prefixes = variables.get("CRAY_MPICH_DIR").map(PathBuf::from).into_iter().chain(prefixes);
    let folders: Vec<_> = prefixes
        .flat_map(|prefix| {
            ["lib-abi-mpich", "lib", "lib64", "lib/release"].map(|folder| prefix.join(folder))
        })
        .collect();
    let names = || families.iter().flat_map(|&family| sonames(family));
    let of_module = names().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    of_module.filter(|file| file.is_file()).chain(names().map(PathBuf::from)).collect()
}
