//! Modules, and the programs that they put on the path.

use std::path::PathBuf;

use itertools::Itertools;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::launcher::srun;
use rankwise_jobs::{shell, tool};
use rankwise_linux::{entries, process_env};
use rankwise_model::check::{Dependency, DependencyStatus};
use rankwise_model::job::Tool;

use crate::{Diagnosis, Site};

pub(super) const CUDA_MODULES: [&str; 4] = ["cuda", "cudatoolkit", "cuda-toolkit", "nvhpc"];

/// The folders in a variable such as `PATH`.
pub(super) fn folders(variable: &str) -> Vec<PathBuf> {
    let all = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&all).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// The line that loads the first of these modules that is yet to load, or else `otherwise`.
///
/// It reads the folders, since `module avail` takes seconds on a large site.
pub(super) fn way_to_get(modules: &[&str], otherwise: &str) -> String {
    let offered = folders("MODULEPATH").into_iter().flat_map(entries).collect_vec();
    let names = || offered.iter().map(|entry| entry.trim_end_matches(".lua"));
    let is_loaded =
        |name: &str| loaded().iter().any(|module| module.split('/').next() == Some(name));
    let named = |wanted: &&str| {
        // Older sites write cuda-7.0 for cuda/7.0.
        let is_it = |name: &&str| {
            name.to_lowercase().trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c))
                == *wanted
        };
        names()
            .filter(is_it)
            .filter(|name| !is_loaded(name))
            .max_by_key(|name| name.eq_ignore_ascii_case(wanted))
    };
    match modules.iter().find_map(named) {
        Some(name) => shell::join(["module", "load", name]),
        // It also finds those that another module must come before.
        None if process_env().has("LMOD_CMD") => format!("module spider {}", modules[0]),
        None => otherwise.to_owned(),
    }
}

fn loaded() -> Vec<String> {
    let all = std::env::var("LOADEDMODULES").unwrap_or_default();
    all.split(':').filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

pub(super) fn conda(packages: &str) -> String {
    format!("conda install -c conda-forge {packages}")
}

/// The first line that a program prints of itself.
pub(super) fn version_of(environment: &ShellEnv, program: &str) -> Option<String> {
    let printed = environment.output_of(&[environment.find(program)?.to_str()?, "--version"]);
    Some(printed.lines().next().unwrap_or(program).trim().to_owned())
}

pub(super) fn modules() -> Diagnosis {
    const NAME: &str = "modules";
    let variables = process_env();
    let modules = loaded();
    let listed = if modules.is_empty() { "none".to_owned() } else { modules.join(" ") };
    let piece = match (variables.get("LMOD_VERSION"), variables.has("MODULESHOME")) {
        (Some(version), _) => Dependency::ok(NAME, format!("Lmod {version}; loaded: {listed}")),
        (None, true) => Dependency::ok(NAME, format!("Environment Modules; loaded: {listed}")),
        (None, false) => Dependency::new(NAME, DependencyStatus::Missing, "MODULESHOME is not set")
            .costing("a job's modules, unless /etc/profile.d has them", "source /etc/profile"),
    };
    Diagnosis { pieces: vec![piece], site: Site { modules, ..Site::default() } }
}

pub(super) fn containers() -> Dependency {
    const NAME: &str = "containers";
    const RUNTIMES: [&str; 2] = ["apptainer", "singularity"];
    let environment = ShellEnv::current();
    let runtime = RUNTIMES.iter().find_map(|program| version_of(&environment, program));
    let found = runtime.into_iter().chain(srun::has_pyxis().then(|| "pyxis".to_owned())).join(", ");
    if !found.is_empty() {
        return Dependency::ok(NAME, found);
    }
    Dependency::new(
        NAME,
        DependencyStatus::Missing,
        "no apptainer or singularity on PATH, and no pyxis in srun",
    )
    .costing("a job's [container]", way_to_get(&RUNTIMES, &conda("apptainer")))
}

pub(super) fn profilers() -> Dependency {
    const NAME: &str = "profilers";
    let environment = ShellEnv::current();
    let tools = [Tool::Memcheck, Tool::Racecheck, Tool::Nsys, Tool::Ncu];
    let (found, absent): (Vec<_>, Vec<_>) =
        tools.into_iter().partition(|&tool| environment.find(tool::program(tool)).is_some());
    let programs = |tools: &[Tool]| tools.iter().copied().map(tool::program).dedup().join(", ");
    if absent.is_empty() {
        return Dependency::ok(NAME, programs(&found));
    }
    let seen = [programs(&found), format!("no {} on PATH", programs(&absent))];
    Dependency::new(
        NAME,
        DependencyStatus::Missing,
        seen.iter().filter(|part| !part.is_empty()).join("; "),
    )
    .costing(
        format!("--tool {}", absent.iter().join(", ")),
        way_to_get(&CUDA_MODULES, &conda("cuda-tools")),
    )
}
