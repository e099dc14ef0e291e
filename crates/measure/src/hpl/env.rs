//! The environment that NVIDIA's `hpl.sh` sets. Its warning limits and library paths suit only one
//! machine, and are left out.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use rankwise_jobs::container::PMIX_CHOICES;
use rankwise_linux::Sysroot;
use rankwise_model::env::Env;

const SETTINGS: [(&str, &str); 17] = [
    ("MONITOR_GPU", "1"),
    ("TRSM_CUTOFF", "9000000"),
    ("TEST_LOOPS", "1"),
    ("MAX_H2D_MS", "200"),
    ("MAX_D2H_MS", "200"),
    ("OMP_PROC_BIND", "TRUE"),
    ("OMP_PLACES", "sockets"),
    ("CUDA_DEVICE_MAX_CONNECTIONS", "16"),
    ("GPU_DGEMM_SPLIT", "1.00"),
    ("MKL_DEBUG_CPU_TYPE", "5"),
    ("USE_LP_GEMM", "3"),
    ("PAD_LDA_ODD", "64"),
    ("NUM_WORK_BUF", "3"),
    ("FACT_GEMM_PRINT", "0"),
    ("FACT_GEMM", "1"),
    ("FACT_GEMM_MIN", "0"),
    ("TEST_SYSTEM_PARAMS_COUNT", "0"),
];

/// Returns the settings that the user's environment lacks.
pub(super) fn default_env(is_mixed: bool, env: &Env) -> Env {
    let mut settings = Vec::from(SETTINGS);
    settings.push(("TEST_SYSTEM_PARAMS", if is_mixed { "0" } else { "1" }));
    let is_in_container = Sysroot::from_environment().path("/.singularity.d").is_dir();
    let has_pmix =
        env.get("SLURM_MPI_TYPE").is_none_or(|kind| kind.is_empty() || kind.starts_with("pmix"));
    if is_in_container && has_pmix {
        for (name, source) in PMIX_CHOICES {
            settings.extend(env.get(source).map(|value| (name, value)));
        }
    }
    settings.into_iter().filter(|(name, _)| !env.has(name)).collect()
}

/// Returns `LD_LIBRARY_PATH` with absolute paths, since rank 0 runs in another directory.
pub(super) fn library_path(cuda_compat: bool, env: &Env) -> Option<OsString> {
    let mut folders = Vec::new();
    if cuda_compat {
        folders.push(PathBuf::from("/usr/local/cuda/compat"));
    }
    let own = env.get("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    for folder in own.into_iter().flat_map(std::env::split_paths) {
        if folder.starts_with("$ORIGIN") {
            folders.push(folder);
        } else {
            folders.extend(path::absolute(Path::new(".").join(folder)));
        }
    }
    std::env::join_paths(folders).ok().filter(|path| !path.is_empty())
}
