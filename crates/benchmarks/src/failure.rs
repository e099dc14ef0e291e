//! Why a benchmark gave no rate, and what to tell the user.

use std::path::PathBuf;

use bytesize::ByteSize;
use rankwise_compute::Error;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::hardware::DeviceId;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// The output differs from the reference.
    #[error("{0}")]
    WrongResult(String),
    #[error("this size needs {} of memory, and only {} is available", ByteSize(*needed), ByteSize(*available))]
    DoesNotFit { needed: u64, available: u64 },
    #[error("this size needs a buffer of {}, and the device allows only {}", ByteSize(*needed), ByteSize(*allowed))]
    BufferTooLarge { needed: u64, allowed: u64 },
    #[error("the device has no f64 arithmetic")]
    NoF64,
    #[error("{problem}")]
    BadPicture { path: PathBuf, problem: String, advice: &'static str },
    #[error("{problem}")]
    BadFile { path: PathBuf, problem: String, advice: &'static str },
    #[error("{problem}")]
    NoRoom { path: PathBuf, problem: String },
    #[error("{problem}")]
    StorageFailed { path: PathBuf, problem: String },
    #[error("the graph has no edge at vertex {vertex}")]
    BadSourceVertex { vertex: u32, vertices: usize },
    /// The problem cannot be divided among the ranks.
    #[error("{0}")]
    Indivisible(String),
    /// Every rank skips this part, and nothing is at fault.
    #[error("{0}")]
    Skipped(String),
    /// NCCL is installed but does not start, which is more often its fault than a GPU's.
    #[error("{0}")]
    UnusableNccl(Error),
    /// A step failed on some rank, and all ranks know it. Only that rank has the cause.
    #[error("another rank has failed")]
    Collective(Option<Box<Self>>),
    #[error(transparent)]
    Device(#[from] Error),
}

impl Failure {
    pub(crate) fn unsupported(reason: &str) -> Self {
        Error::Unsupported(reason.to_owned()).into()
    }

    pub(crate) fn of_nccl_start(error: Error) -> Self {
        match error {
            Error::Failed { .. } => Self::UnusableNccl(error),
            other => other.into(),
        }
    }

    /// Describes the failure of one `part` of a `benchmark`. Either name may be empty.
    pub(crate) fn finding(&self, device: DeviceId, benchmark: &str, part: &str) -> Finding {
        const SKIPPED: &str = "This measurement is skipped.";
        let (severity, code, advice) = match self {
            Self::WrongResult(_) => (
                Severity::Error,
                Code::WrongResult,
                "Do not trust results from this device. Repeat the test; if it fails again, the node should be drained and repaired.",
            ),
            Self::DoesNotFit { .. }
            | Self::BufferTooLarge { .. }
            | Self::Device(Error::OutOfMemory { .. }) => (
                Severity::Error,
                Code::DoesNotFit,
                "Choose a smaller size, or give the job more memory.",
            ),
            Self::Indivisible(_) => (
                Severity::Error,
                Code::DoesNotFit,
                "Change --custom-size, --msize or --iters-per-exchange.",
            ),
            Self::Skipped(_) | Self::Collective(_) => (Severity::Info, Code::Unsupported, SKIPPED),
            Self::UnusableNccl(_) => (
                Severity::Warning,
                Code::Unsupported,
                "The measurements through NCCL are skipped. To see NCCL's own reason, run again with NCCL_DEBUG=WARN.",
            ),
            Self::NoF64 => {
                (Severity::Warning, Code::Unsupported, "Its f64 measurements are skipped.")
            }
            Self::BadPicture { advice, .. } => (Severity::Error, Code::BadPicture, *advice),
            Self::BadFile { advice, .. } => (Severity::Error, Code::UnreadableFile, *advice),
            Self::NoRoom { .. } => (
                Severity::Error,
                Code::DoesNotFit,
                "Free some space or quota, or choose another directory.",
            ),
            Self::StorageFailed { .. } => (
                Severity::Error,
                Code::StorageFailed,
                "Look for errors of the disk or the file system's client with dmesg.",
            ),
            Self::BadSourceVertex { vertices, .. } => (
                Severity::Error,
                Code::UnreadableFile,
                &*format!(
                    "Set --source-vertex to a vertex from 0 to {} that has an edge.",
                    vertices - 1
                ),
            ),
            Self::Device(Error::MissingLibrary { .. }) => (
                Severity::Warning,
                Code::MissingLibrary,
                "The measurements that need it are skipped. Load a CUDA toolkit that matches the driver: module load cuda",
            ),
            Self::Device(Error::Unsupported(_)) => (Severity::Warning, Code::Unsupported, SKIPPED),
            Self::Device(Error::Failed { .. }) => (
                Severity::Error,
                Code::DeviceFailed,
                "Look for another process on the device with nvidia-smi, and for driver errors with dmesg.",
            ),
        };
        Finding::new(severity, code, self.subject(device, benchmark, part), self, advice)
    }

    /// Names the file or the part that failed. A cause that affects every benchmark names only the
    /// device, so that its findings are equal and the user sees one.
    fn subject(&self, device: DeviceId, benchmark: &str, part: &str) -> Subject {
        let mut entities = vec![Entity::Device(device)];
        match self {
            Self::BadPicture { path, .. }
            | Self::BadFile { path, .. }
            | Self::NoRoom { path, .. }
            | Self::StorageFailed { path, .. } => {
                return Entity::File { path: path.display().to_string(), line: None }.into();
            }
            Self::NoF64 | Self::Device(Error::MissingLibrary { .. }) => {}
            _ => {
                if !benchmark.is_empty() {
                    entities.push(Entity::Benchmark(benchmark.to_owned()));
                }
                if !part.is_empty() {
                    entities.push(Entity::Metric(part.to_owned()));
                }
            }
        }
        Subject::from_iter(entities)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/devices.rs` has the failures that a CPU can be made to show.
    #[test]
    fn each_failure_says_what_happened_and_what_to_do() {
        let failures = [
            Failure::DoesNotFit { needed: 3 << 30, available: 1 << 30 },
            Failure::BufferTooLarge { needed: 512 << 20, allowed: 256 << 20 },
            Failure::NoF64,
            Failure::BadSourceVertex { vertex: 9, vertices: 4 },
            Failure::Collective(None),
        ];
        let lines =
            failures.map(|failure| failure.finding(DeviceId::Cuda(0), "bfs", "").to_string());
        insta::assert_snapshot!(lines.join("\n"));
    }
}
