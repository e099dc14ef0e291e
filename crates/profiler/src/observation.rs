//! What one thread was doing at one moment.

use std::sync::Arc;

use rankwise_model::profile::{Category, Frame, Origin, Stack, ThreadRole};
use rankwise_model::stacks::ThreadStack;

use crate::capture::Wait;
use crate::classify::{Activity, MarkedFrame, Marker, categorize, is_openmp_runtime};

/// A deeper stack keeps its outermost and its innermost frames.
const OUTER_FRAMES: usize = 16;
const INNER_FRAMES: usize = 64;

#[derive(Debug, Clone)]
pub(crate) struct Observation {
    pub category: Category,
    /// The frames, with the outermost first.
    frames: Vec<MarkedFrame>,
    /// The frames inside the call. A profile leaves them out, so that equal calls have equal stacks.
    inside_call: Vec<MarkedFrame>,
    call: Option<Arc<Frame>>,
    activity: Activity,
    pub is_loader_worker: bool,
    /// See [`NativeStack`](crate::native::NativeStack).
    pub call_fingerprint: Option<u64>,
    pub return_address: Option<u64>,
    /// The thread waits for a result that comes from a GPU, unless another thread computes it.
    pub may_wait_for_gpu: bool,
}

impl Observation {
    pub(crate) fn new(mut frames: Vec<MarkedFrame>, activity: Activity) -> Self {
        let worker_loop = frames.iter().position(|it| it.marker == Some(Marker::LoaderWorker));
        let worker_start = frames.iter().rposition(|it| it.marker == Some(Marker::WorkerStart));
        frames.drain(..worker_loop.or(worker_start).unwrap_or(0));
        disown_kernel_stubs(&mut frames);
        let (category, call) = categorize(&frames, activity);
        let mut inside_call = Vec::new();
        if let Some(call) = call
            && !matches!(frames[call].marker, None | Some(Marker::Region(_)))
        {
            inside_call = frames.split_off(call + 1);
        }
        let call = call.or_else(|| packaged_transform(&frames));
        let call = call.map(|call| Arc::clone(&frames[call].frame));
        if frames.len() > OUTER_FRAMES + INNER_FRAMES {
            frames.drain(OUTER_FRAMES..frames.len() - INNER_FRAMES);
        }
        Self {
            category,
            frames,
            inside_call,
            call,
            activity,
            is_loader_worker: worker_loop.is_some(),
            call_fingerprint: None,
            return_address: None,
            may_wait_for_gpu: false,
        }
    }

    /// Returns `None` if the thread ran.
    pub(crate) fn wait(&self) -> Option<Wait> {
        self.activity.wait
    }

    pub(crate) fn has_user_code(&self) -> bool {
        self.frames.iter().any(|it| it.frame.origin != Origin::Library)
    }

    /// Unlike [`Self::has_user_code`], this does not count a packaged application.
    pub(crate) fn has_own_code(&self) -> bool {
        self.frames.iter().any(|it| it.frame.origin == Origin::Own)
    }

    pub(crate) fn has_python_frames(&self) -> bool {
        self.frames.iter().any(|it| it.frame.is_python())
    }

    pub(crate) fn has_stack(&self) -> bool {
        !self.frames.is_empty()
    }

    pub(crate) fn has(&self, marker: Marker) -> bool {
        self.frames.iter().any(|frame| frame.marker == Some(marker))
    }

    /// Returns the name of the function that has decided the category, without its class or module.
    pub(crate) fn call_name(&self) -> Option<&str> {
        self.call.as_ref()?.function.rsplit('.').next()
    }

    pub(crate) fn fetches_batch(&self) -> bool {
        fetches_batch(&self.frames)
    }

    /// Returns whether the thread is in a call that can wait for a GPU, and not merely in the host
    /// code of a framework.
    pub(crate) fn is_in_gpu_driver(&self) -> bool {
        let mut markers = self.frames.iter().chain(&self.inside_call).filter_map(|it| it.marker);
        self.may_wait_for_gpu
            || markers.any(|marker| {
                marker.is_gpu()
                    && marker != Marker::Hint(Category::GpuLaunch)
                    && marker != Marker::JaxRuntime
            })
    }

    /// Returns whether the thread uses its core only to wait for ranks, threads or a GPU.
    pub(crate) fn is_spinning(&self) -> bool {
        let mut outside_libc = self.frames.iter().filter(|it| !is_libc(it));
        Category::COMMUNICATION.contains(&self.category)
            || self.is_in_gpu_driver()
            || outside_libc.next_back().is_some_and(|it| is_openmp_runtime(&it.frame.file))
    }

    fn user_frames(&self) -> impl DoubleEndedIterator<Item = &Frame> {
        self.frames.iter().map(|it| &*it.frame).filter(|frame| frame.origin != Origin::Library)
    }

    pub(crate) fn is_at_same_line_as(&self, other: &Self) -> bool {
        self.user_frames().eq(other.user_frames())
    }

    pub(crate) fn is_in_same_function_as(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.user_frames().map(|frame| &frame.function));
        own.eq(others)
    }

    /// A stack that could not be unwound to its end starts somewhere else than a whole one.
    pub(crate) fn has_same_start_as(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.frames.first().map(|it| &it.frame.function));
        own == others
    }

    /// Returns false if the two samples are known to be of different calls.
    pub(crate) fn may_be_same_call_as(&self, other: &Self) -> bool {
        self.is_at_same_line_as(other)
            && self.category == other.category
            && self.call_fingerprint == other.call_fingerprint
    }

    /// Returns all frames, for a user who wants to see where the thread is.
    pub(crate) fn thread_stack(&self) -> ThreadStack {
        let frames = self.frames.iter().chain(&self.inside_call);
        // Python's built-in functions have no frames, and the user has never heard of libc's.
        let is_python_sleep = self.wait() == Some(Wait::Sleep)
            && frames.clone().rfind(|it| !is_libc(it)).is_some_and(|it| it.frame.is_python());
        let call = match &self.call {
            Some(call) if is_python_sleep && !call.is_python() => Some("time.sleep"),
            _ if is_python_sleep && self.category == Category::Input => Some("time.sleep"),
            call => call.as_ref().filter(|it| it.is_named()).map(|it| it.function.as_str()),
        };
        ThreadStack {
            frames: frames.map(|it| Frame::clone(&it.frame)).collect(),
            call: call.map(str::to_owned),
        }
    }

    /// Puts the stack of a library's thread under that of the thread that waits for it, as for
    /// PyTorch's backward pass.
    pub(crate) fn on_behalf_of(mut self, waiter: &Self) -> Self {
        let outer = waiter.frames.iter().take_while(|it| !is_libc(it));
        self.frames.splice(..0, outer.cloned());
        self
    }

    /// Returns what the data loader did, if it works inside this thread and not in workers.
    pub(crate) fn inside_loader(&self) -> Option<Self> {
        let loader = Some(Marker::Region(Category::Input));
        let inside = &self.frames[self.frames.iter().rposition(|it| it.marker == loader)? + 1..];
        fetches_batch(inside).then(|| Self::new(inside.to_vec(), self.activity))
    }

    pub(crate) fn stack(&self, role: ThreadRole) -> Stack<&Frame> {
        let frames = self.frames.iter().map(|it| &*it.frame).collect();
        Stack { role, category: self.category, frames, call: self.call.as_deref() }
    }
}

fn is_libc(frame: &MarkedFrame) -> bool {
    frame.frame.file.starts_with("libc.")
}

fn fetches_batch(frames: &[MarkedFrame]) -> bool {
    frames.iter().any(|it| it.frame.file.ends_with("/fetch.py"))
}

/// Returns the position of the innermost Python function of a data loader that runs none of the
/// user's code, as with torchvision's datasets and transforms. Such a loader has no other place.
fn packaged_transform(frames: &[MarkedFrame]) -> Option<usize> {
    if !fetches_batch(frames) || frames.iter().any(|it| it.frame.origin != Origin::Library) {
        return None;
    }
    frames.iter().rposition(|it| it.frame.is_python())
}

/// For each kernel, nvcc writes a host function of the same name, which calls a `__device_stub_`.
/// The user wants the line of the launch, not that of the kernel's definition.
fn disown_kernel_stubs(frames: &mut [MarkedFrame]) {
    for position in 1..frames.len() {
        let [host_function, stub] = [position - 1, position].map(|at| &frames[at].frame);
        let name = host_function.function.rsplit("::").next().unwrap_or_default();
        if stub.function.starts_with("__device_stub_") && stub.function.contains(name) {
            let frame = Frame { origin: Origin::Library, ..host_function.without_line() };
            frames[position - 1].frame = Arc::new(frame);
        }
    }
}
