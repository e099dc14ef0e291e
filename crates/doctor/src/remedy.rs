//! The commands that get a missing dependency, and the search paths that decide between them.

use std::path::PathBuf;

use itertools::Itertools;
use rankwise_jobs::shell;
use rankwise_linux::{entries, process_env};

pub(crate) const CUDA_MODULES: [&str; 4] = ["cuda", "cudatoolkit", "cuda-toolkit", "nvhpc"];
/// The places in which the dynamic loader looks for a library, as a message names them.
pub(crate) const LIBRARY_PATH: &str = "in LD_LIBRARY_PATH or ld.so.cache";

/// Returns the folders in a variable such as `PATH`.
pub(crate) fn search_path(variable: &str) -> Vec<PathBuf> {
    let all = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&all).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

pub(crate) fn loaded_modules() -> Vec<String> {
    let all = std::env::var("LOADEDMODULES").unwrap_or_default();
    all.split(':').filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// Returns the command that loads the first of `modules` that the site offers, or else `otherwise`.
pub(crate) fn module_load(modules: &[&str], otherwise: &str) -> String {
    module_command("load", modules, otherwise)
}

/// Returns `module ACTION NAME` for the first of `modules` that is offered and not loaded. It reads
/// the folders of `MODULEPATH`, since `module avail` takes seconds on a large site.
pub(crate) fn module_command(action: &str, modules: &[&str], otherwise: &str) -> String {
    let files = search_path("MODULEPATH").into_iter().flat_map(entries).collect_vec();
    let loaded = loaded_modules();
    let mut offered = files.iter().map(|file| file.trim_end_matches(".lua")).collect_vec();
    offered.retain(|&name| !loaded.iter().any(|module| module.split('/').next() == Some(name)));
    for &wanted in modules {
        // Older sites write cuda-7.0 for cuda/7.0.
        let is_version = |c: char| c.is_ascii_digit() || ".-".contains(c);
        let matches = offered
            .iter()
            .filter(|name| name.to_lowercase().trim_end_matches(is_version) == wanted);
        if let Some(name) = matches.max_by_key(|name| name.eq_ignore_ascii_case(wanted)) {
            return shell::join(["module", action, name]);
        }
    }
    if process_env().has("LMOD_CMD") {
        // Lmod's spider also finds the modules that only appear once another one is loaded.
        return format!("module spider {}", modules[0]);
    }
    otherwise.to_owned()
}

pub(crate) fn conda_install(package: &str) -> String {
    format!("conda install -c conda-forge {package}")
}
