//! Which environment variables a record may hold.

use std::collections::BTreeMap;

use rankwise_model::env::Env;

/// Only whole names are listed, never prefixes, since `SLURM_JWT` is a token.
const ALLOWED: &[&str] = &[
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "LOADEDMODULES",
    "NVIDIA_TF32_OVERRIDE",
    "PBS_JOBID",
    "RANKWISE_SITE",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_CLUSTER_NAME",
    "SLURM_JOB_ID",
    "SLURM_JOB_PARTITION",
    "SLURM_STEP_ID",
    "ZE_AFFINITY_MASK",
];

/// Returns the variables that explain a result and hold no secret.
pub fn recordable_env(env: &Env) -> BTreeMap<String, String> {
    let pair = |&name: &&str| Some((name.to_owned(), env.get(name)?.to_owned()));
    ALLOWED.iter().filter_map(pair).collect()
}
