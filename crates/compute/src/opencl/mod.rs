//! Any vendor's devices through OpenCL 1.2.

mod amd;
mod listing;
mod queue;

pub(crate) use listing::list;
pub use listing::opencl_platforms;
use opencl3::error_codes::ClError;
pub(crate) use queue::OpenCl;

use crate::error::During;
use crate::{Error, Result};

impl<T> During<T> for Result<T, ClError> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Error::failed(action, error))
    }
}
