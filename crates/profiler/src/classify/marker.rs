//! What a single frame says about the stack that it is on.

use std::sync::Arc;

use rankwise_model::profile::{Category, Frame};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Marker {
    /// A call of a known interface. The frames inside it are its business, and are left out.
    Call(Category),
    /// Everything inside belongs to the category, but may include the user's code.
    Region(Category),
    /// The category holds unless a frame further in knows better.
    Hint(Category),
    /// NCCL's or RCCL's own code, which is also a hint of a collective.
    Nccl,
    /// JAX's runtime. Its caller sleeps on a lock, whether a GPU or other threads do the work.
    JaxRuntime,
    /// Python imports a module. That is start-up, unless the module is the user's program.
    Import,
    /// Text is formatted or parsed. That is file I/O in a process that moves much data.
    Formatting,
    /// `read` or `write`, whose descriptor decides.
    Transfer,
    /// The loop of a data loader's worker. The frames outside it were inherited by `fork`.
    LoaderWorker,
    /// The start of a process of `multiprocessing`, outside which `fork` has left its parent's frames.
    WorkerStart,
    /// `torch.multiprocessing.spawn` waits for the ranks that it has started.
    Spawner,
    /// A caller waits for a pool of threads or processes that do its work.
    PoolWait,
    /// Python's debugger has stopped the program.
    Debugger,
    /// Nothing further out is of interest: this is libc's start, or Python's interpreter loop.
    Outermost,
}

impl Marker {
    /// Returns whether the frame is a library's, which does one thing for its caller and returns.
    pub(crate) fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::Hint(_) | Self::Nccl | Self::JaxRuntime)
    }

    pub(crate) fn is_gpu(self) -> bool {
        match self {
            Self::Call(category) | Self::Hint(category) => Category::GPU.contains(&category),
            _ => self == Self::JaxRuntime,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct MarkedFrame {
    pub frame: Arc<Frame>,
    pub marker: Option<Marker>,
}
