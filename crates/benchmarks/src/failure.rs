//! Why a benchmark gave no rate, and what to tell the user.

use std::path::PathBuf;

use bytesize::ByteSize;
use rankwise_compute::Error;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::DeviceId;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// The output differs from the reference in this way.
    #[error("{0}")]
    Wrong(String),
    #[error("needs {} {place}, and {} is available", ByteSize(*needed), ByteSize(*available))]
    DoesNotFit { needed: u64, available: u64, place: &'static str },
    #[error("the device has no f64 arithmetic")]
    NoF64,
    #[error("{problem}")]
    Picture { path: PathBuf, problem: String, advice: &'static str },
    #[error("{problem}")]
    File { path: PathBuf, problem: String, advice: &'static str },
    #[error("{0}")]
    Indivisible(String),
    /// Every rank leaves the part out for this reason, which is no fault.
    #[error("{0}")]
    NotHere(String),
    /// All ranks know that it failed on some; on this one if there is a cause.
    #[error("it failed on another rank")]
    Agreed(Option<Box<Self>>),
    #[error(transparent)]
    Device(#[from] Error),
}

impl Failure {
    pub(crate) fn unsupported(why: &str) -> Self {
        Error::Unsupported(why.to_owned()).into()
    }

    /// `part` names what was being measured. A cause that would hit other parts too leaves it out,
    /// so that the findings are equal and the user sees one.
    pub(crate) fn finding(&self, device: DeviceId, part: &str) -> Finding {
        let here = format!("{device} {part}").trim_end().to_owned();
        let (severity, code, subject, advice) = match self {
            Self::Wrong(_) => (
                Severity::Error,
                Code::WrongResult,
                here,
                "Do not trust this device; if it happens again, tell the cluster's administrators.",
            ),
            Self::DoesNotFit { .. } | Self::Device(Error::OutOfMemory { .. }) => (
                Severity::Error,
                Code::DoesNotFit,
                here,
                "Choose a smaller size, or give the job more memory.",
            ),
            Self::Indivisible(_) => (
                Severity::Error,
                Code::DoesNotFit,
                here,
                "Choose another size, --msize or --iters-per-exchange.",
            ),
            Self::NotHere(_) | Self::Agreed(_) => {
                (Severity::Info, Code::Unsupported, here, "It is left out.")
            }
            Self::NoF64 => (
                Severity::Warning,
                Code::Unsupported,
                device.to_string(),
                "Its f64 results are left out.",
            ),
            Self::Picture { path, advice, .. } => {
                (Severity::Error, Code::BadPicture, path.display().to_string(), *advice)
            }
            Self::File { path, advice, .. } => {
                (Severity::Error, Code::UnreadableFile, path.display().to_string(), *advice)
            }
            Self::Device(Error::MissingLibrary { .. }) => (
                Severity::Warning,
                Code::MissingLibrary,
                device.to_string(),
                "What needs it is left out; load a CUDA toolkit that fits the driver (module load cuda).",
            ),
            Self::Device(Error::Unsupported(_)) => {
                (Severity::Warning, Code::Unsupported, here, "It is left out.")
            }
            Self::Device(Error::Failed { .. }) => (
                Severity::Error,
                Code::DeviceFailed,
                here,
                "See whether another process holds the device, and whether its driver logged an error.",
            ),
        };
        Finding::new(severity, code, subject, self, advice)
    }
}
