//! The kinds of error that have a remedy, by the words in which libraries and runtimes report them.

use std::sync::LazyLock;

use rankwise_model::job::FailureKind::{self, *};
use regex::RegexSet;

/// The first match counts.
const KINDS: &[(FailureKind, &str)] = &[
    (GpuOutOfMemory, r"(?i)(cuda|hip|gpu).*out.of.memory|\.OutOfMemoryError"),
    (GpuOutOfMemory, r"cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED: Out of memory|_ALLOC_FAILED"),
    (HostOutOfMemory, r"MemoryError\b|bad_alloc|(?i)can(no|')t allocate memory|out of memory"),
    (HostOutOfMemory, r"Allocation would exceed memory limit|insufficient virtual memory"),
    (PeerTimeout, r"collective operation timeout|Timed out waiting \d+ms for|DistStoreError"),
    (LostPeer, r"Connection (closed|reset) by (remote )?peer|[Bb]roken pipe|DistNetworkError"),
    (LostPeer, r"remote process exited|ncclRemoteError|peer process has unexpectedly disconnected"),
    (
        LostPeer,
        r"failed to TCP connect to a peer|Endpoint timeout|(?i)process failed|socket closed",
    ),
    (GpuError, r"(CUDA|HIP) error|cudaError|CUDA_ERROR_|illegal memory access|device-side assert"),
    (DiskFull, r"No space left on device|Disk quota exceeded"),
    (MissingModule, r"^ModuleNotFoundError"),
    (MissingLibrary, r"cannot open shared object file|undefined symbol|version `\S+' not found"),
    (MissingProgram, r"command not found|^\S*sh: \d+: \S+: not found|: can't open file '"),
    (MissingProgram, r"^\S+: line \d+: \S+: No such file or directory"),
];

pub(crate) fn kind_of(message: &str) -> Option<FailureKind> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(KINDS.iter().map(|(_, pattern)| pattern)).expect("the patterns are valid")
    });
    PATTERNS.matches(message).iter().next().map(|position| KINDS[position].0)
}
