//! Decides what a thread was doing. Nothing here does I/O.
//!
//! MPI and CUDA spin while they wait, so a thread's state says little. The outermost frame of a
//! known interface decides, and the state only counts where there is none.

mod marker;
mod native_markers;
mod origin;
mod python_markers;

pub(crate) use marker::{MarkedFrame, Marker};
pub(crate) use native_markers::{JAX_GPU_PLUGIN, mpi_call, native_marker};
pub use origin::origin_of_python_file;
pub(crate) use origin::{
    file_name, is_launcher, is_library_code, is_openmp_runtime, origin_of_binary,
    starts_remote_processes,
};
pub(crate) use python_markers::python_marker;
use rankwise_model::profile::{Category, Origin};

use crate::capture::Wait;

/// What is known of a thread besides its frames.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Activity {
    /// A thread that runs waits for nothing.
    pub wait: Option<Wait>,
    /// The thread runs in the kernel to read or write a file.
    pub transfers_file: bool,
    /// The process reads or writes enough that its formatting is for files.
    pub moves_much_data: bool,
}

/// Returns the category of a stack, and the position of the frame that has decided it.
pub(crate) fn categorize(frames: &[MarkedFrame], activity: Activity) -> (Category, Option<usize>) {
    let mut hint = None;
    for (position, MarkedFrame { marker, .. }) in frames.iter().enumerate() {
        let is_own_code_inside =
            || frames[position..].iter().any(|it| it.frame.origin == Origin::Own);
        let category = match marker {
            // `fgets` on a pipe waits for another program, not for a file.
            Some(Marker::Call(Category::FileIo))
                if matches!(activity.wait, Some(Wait::Data | Wait::Stdin)) =>
            {
                Category::OtherWait
            }
            Some(Marker::Call(category) | Marker::Region(category)) => *category,
            Some(Marker::Import) if !is_own_code_inside() => Category::Startup,
            Some(Marker::Formatting) if activity.moves_much_data => Category::FileIo,
            Some(Marker::Transfer) if activity.transfers_file => Category::FileIo,
            Some(Marker::Nccl) => Category::Collective,
            Some(Marker::Hint(category)) => {
                hint.get_or_insert((*category, Some(position)));
                continue;
            }
            _ => continue,
        };
        return (category, Some(position));
    }
    let category = match activity.wait {
        Some(Wait::Storage | Wait::Output) => Category::FileIo,
        Some(_) => Category::OtherWait,
        None if activity.transfers_file => Category::FileIo,
        None => Category::Compute,
    };
    let call = activity.wait.and(library_call(frames));
    hint.unwrap_or((category, call))
}

/// Returns the position of the library's function that the user's innermost frame has called.
fn library_call(frames: &[MarkedFrame]) -> Option<usize> {
    let caller = frames.iter().rposition(|it| it.frame.origin != Origin::Library);
    let call = caller.map_or(0, |caller| caller + 1);
    (call < frames.len()).then_some(call)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rankwise_model::profile::Category::*;
    use rankwise_model::profile::Frame;

    use super::*;

    /// Each word is `file:function`, where the file is Python's or a binary.
    fn categorize_words(stack: &str, activity: Activity) -> (Category, String) {
        let frame = |word: &str| {
            let (path, function) = word.split_once(':').unwrap();
            let path = path
                .replace("SITE", "/v/site-packages")
                .replace("IMPORT", "<frozen importlib._bootstrap>");
            let (origin, file, marker) = if path.ends_with(".py") || path.starts_with('<') {
                let (origin, file) = origin_of_python_file(&path);
                (origin, file, python_marker(file, function))
            } else {
                (origin_of_binary(&path, true), &*path, native_marker(&path, &[function]))
            };
            let frame = Frame { function: function.into(), file: file.into(), line: None, origin };
            MarkedFrame { frame: Arc::new(frame), marker }
        };
        let frames = Vec::from_iter(stack.split_whitespace().map(frame));
        let (category, call) = categorize(&frames, activity);
        (category, call.map(|call| frames[call].frame.function.clone()).unwrap_or_default())
    }

    #[test]
    fn the_outermost_known_interface_decides_and_the_state_counts_without_one() {
        let running = Activity::default();
        let writing = Activity { moves_much_data: true, ..running };
        let waiting = |wait| Activity { wait: Some(wait), ..running };
        let cases = [
            ("app:main libmpi.so:MPI_Send libc.so:fwrite", running, Mpi, "MPI_Send"),
            ("app:main libm.so:sin", running, Compute, ""),
            ("app:main libc.so:usleep", waiting(Wait::Other), OtherWait, "usleep"),
            ("app:main libc.so:fgets", waiting(Wait::Data), OtherWait, "fgets"),
            ("app:main", waiting(Wait::Storage), FileIo, ""),
            ("app:main libc.so:snprintf", running, Compute, ""),
            ("app:main libc.so:snprintf", writing, FileIo, "snprintf"),
            ("app:main libc.so:write", writing, Compute, ""),
            ("a.py:f libtorch_cuda.so:add libcuda.so.1:0x10", running, GpuLaunch, "add"),
            (
                "a.py:f libtorch_cuda.so:add libcudart.so:cudaMalloc",
                running,
                GpuAlloc,
                "cudaMalloc",
            ),
            ("a.py:f SITE/torch/serialization.py:save app:cudaMemcpy", running, FileIo, "save"),
            ("a.py:f IMPORT:load SITE/torch/a.py:<module>", running, Startup, "load"),
            ("a.py:f IMPORT:load train.py:<module>", running, Compute, ""),
            (
                "a.py:f SITE/torch/utils/data/dataloader.py:It.__next__ a.py:g",
                running,
                Input,
                "It.__next__",
            ),
        ];
        for (stack, activity, category, call) in cases {
            assert_eq!(categorize_words(stack, activity), (category, call.to_owned()), "{stack}");
        }
    }
}
