//! How much of the host's memory a job may take.

use rankwise_jobs::scheduler::granted_memory;
use rankwise_linux::process_env;

/// Returns the bytes that are available now, within the cgroup's limit, and within the job's limit,
/// which not every site enforces with a cgroup.
pub fn host_memory() -> Result<u64, rankwise_compute::Error> {
    let granted = granted_memory(&process_env()).unwrap_or(u64::MAX);
    Ok(rankwise_compute::available_memory()?.min(granted))
}
