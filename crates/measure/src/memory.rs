//! How much of the host's memory a job may take.

use rankwise_linux::process_env;

/// Returns the bytes that are available now, within the cgroup's limit, and within Slurm's limit,
/// which not every site enforces with a cgroup.
pub fn host_memory() -> Result<u64, rankwise_compute::Error> {
    let env = process_env();
    let number = |name| env.parse::<u64>(name).filter(|&number| number > 0);
    let per_cpu = || number("SLURM_MEM_PER_CPU")?.checked_mul(number("SLURM_CPUS_ON_NODE")?);
    let granted = number("SLURM_MEM_PER_NODE")
        .or_else(per_cpu)
        .map_or(u64::MAX, |mib| mib.saturating_mul(1 << 20));
    Ok(rankwise_compute::available_memory()?.min(granted))
}
