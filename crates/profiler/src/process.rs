//! What the threads of one profiled process share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::capture::Access;
use crate::classify::JAX_GPU_PLUGIN;
use crate::memory;
use crate::native::{AddressSpace, Binaries};
use crate::python::{Detection, Interpreter};

/// A program can load Python at any time, and a first look may come before the loader has run.
const FIRST_PYTHON_SEARCH: Duration = Duration::from_millis(50);
const LAST_PYTHON_SEARCH: Duration = Duration::from_secs(10);

/// The libraries with the GPU code of a deep-learning framework, by how their names start.
const GPU_FRAMEWORKS: [&str; 4] =
    ["libtorch_cuda", "libtorch_hip", JAX_GPU_PLUGIN, "libtensorflow_cc"];

/// The code of a process, from one `exec` to the next.
pub(crate) struct ProcessImage {
    pub pid: u32,
    pub space: AddressSpace,
    pub python: Option<Interpreter>,
    next_python_search: Instant,
    python_search_interval: Duration,
}

impl ProcessImage {
    pub(crate) fn new(pid: u32, binaries: Arc<Binaries>, access: &mut Access) -> Self {
        // The address is invalid, but the right to read is checked first.
        let probe = memory::read(pid, 0, 1).map(drop);
        let is_allowed = probe.as_ref().is_err_and(|it| it.raw_os_error() == Some(libc::EFAULT));
        access.note_memory_read(if is_allowed { Ok(()) } else { probe });
        Self {
            pid,
            space: AddressSpace::new(pid, binaries),
            python: None,
            next_python_search: Instant::now(),
            python_search_interval: FIRST_PYTHON_SEARCH,
        }
    }

    pub(crate) fn look_for_python(&mut self, access: &mut Access) {
        if self.python.is_some() || Instant::now() < self.next_python_search {
            return;
        }
        self.next_python_search = Instant::now() + self.python_search_interval;
        self.python_search_interval = LAST_PYTHON_SEARCH.min(2 * self.python_search_interval);
        match Interpreter::detect(self.pid, &mut self.space) {
            Detection::Found(interpreter) => self.python = Some(*interpreter),
            Detection::Unsupported(version) => access.note_unsupported_python(version),
            Detection::NotPython => {}
        }
    }

    pub(crate) fn has_gpu_framework(&self) -> bool {
        self.has_any_library(&GPU_FRAMEWORKS)
    }

    pub(crate) fn has_jax_for_gpus(&self) -> bool {
        self.has_any_library(&[JAX_GPU_PLUGIN]) && self.has_any_library(&["libcuda."])
    }

    fn has_any_library(&self, name_starts: &[&str]) -> bool {
        let mut names = self.space.paths().filter_map(|path| path.file_name()?.to_str());
        names.any(|name| name_starts.iter().any(|start| name.starts_with(start)))
    }
}
