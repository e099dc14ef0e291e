//! The variables that NVIDIA's `hpl.sh` sets. Its warning limits and library paths are one machine's,
//! and are left out.

use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};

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

/// Those that the user has not set.
pub(super) fn defaults(is_mixed: bool, variables: &Env) -> Env {
    let is_in_image = Sysroot::from_environment().path("/.singularity.d").is_dir();
    let has_pmix = variables
        .get("SLURM_MPI_TYPE")
        .is_none_or(|kind| kind.is_empty() || kind.starts_with("pmix"));
    let of_pmix = PMIX_CHOICES.into_iter().filter(|_| is_in_image && has_pmix);
    let of_pmix = of_pmix.filter_map(|(name, source)| Some((name, variables.get(source)?)));
    let all = SETTINGS
        .into_iter()
        .chain([("TEST_SYSTEM_PARAMS", if is_mixed { "0" } else { "1" })])
        .chain(of_pmix);
    all.filter(|(name, _)| !variables.has(name)).collect()
}

/// In absolute paths, since rank 0 runs elsewhere.
pub(super) fn library_path(cuda_compat: bool, variables: &Env) -> Option<(&'static str, OsString)> {
    const NAME: &str = "LD_LIBRARY_PATH";
    let own =
        variables.get(NAME).filter(|all| !all.is_empty()).into_iter().flat_map(env::split_paths);
    let absolute = |folder: PathBuf| {
        if folder.starts_with("$ORIGIN") {
            Some(folder)
        } else {
            path::absolute(PathBuf::from(".").join(folder)).ok()
        }
    };
    let all = cuda_compat
        .then(|| "/usr/local/cuda/compat".into())
        .into_iter()
        .chain(own.filter_map(absolute));
    Some((NAME, env::join_paths(all).ok().filter(|all| !all.is_empty())?))
}
