//! Caches of compiled kernels in the home directory, where all ranks compete for their locks.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;

const CACHES: [&str; 6] = [
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MIOPEN_USER_DB_PATH",
    "MIOPEN_CUSTOM_CACHE_DIR",
];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    for name in CACHES {
        let Some((command, assignment)) = script.assignments_to(name).next_back() else { continue };
        if assignment.value.is_in_home() {
            let message = format!(
                "{name} lies in your home directory, where ranks that compile at once slow each \
                 other down or corrupt it"
            );
            let advice = format!(
                "Put it on the node: export {name}=/tmp/$USER/$SLURM_JOB_ID/{}",
                name.to_lowercase()
            );
            report.info(Code::CacheInHome, command.line, message, advice);
        }
    }
}
