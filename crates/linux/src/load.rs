//! How much of the whole node's CPU time and memory is in use.

use procfs::{Current, CurrentSI, KernelStats, Meminfo};

/// The time of all CPUs since the boot, in clock ticks.
#[derive(Debug, Clone, Copy, Default)]
pub struct CpuTicks {
    busy: u64,
    idle: u64,
}

impl CpuTicks {
    pub fn now() -> Option<Self> {
        let total = KernelStats::current().ok()?.total;
        let interrupts = total.irq.unwrap_or(0) + total.softirq.unwrap_or(0);
        Some(Self {
            busy: total.user + total.nice + total.system + interrupts,
            idle: total.idle + total.iowait.unwrap_or(0),
        })
    }

    pub fn busy_share_since(self, before: Self) -> Option<f64> {
        let busy = self.busy.checked_sub(before.busy)?;
        // The time spent waiting for I/O can go backwards.
        let all = busy + self.idle.saturating_sub(before.idle);
        (all > 0).then(|| busy as f64 / all as f64)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryUse {
    /// The memory in use, without the caches that the kernel would give up.
    pub used_bytes: u64,
    pub total_bytes: u64,
}

impl MemoryUse {
    pub fn now() -> Option<Self> {
        let Meminfo { mem_total, mem_available, .. } = Meminfo::current().ok()?;
        Some(Self { used_bytes: mem_total.saturating_sub(mem_available?), total_bytes: mem_total })
    }
}
