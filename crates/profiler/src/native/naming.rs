//! Chooses the frames of a native stack that mean something to the user.

use std::sync::Arc;

use rankwise_model::profile::{Category, Origin};

use super::binary::{Binary, CodeAddress};
use crate::classify::{JAX_GPU_PLUGIN, MarkedFrame, Marker};

type Code = (Arc<Binary>, Arc<CodeAddress>);

/// Keeps all of the user's frames. Of a library it keeps the function that was called, and those
/// that mark a category. The rest would only make equal stacks look different. Both lists have the
/// outermost frame first.
pub(super) fn name(stack: &[Code]) -> Vec<MarkedFrame> {
    let mut frames = Vec::<MarkedFrame>::new();
    let mut entered = Vec::<&Arc<Binary>>::new();
    let mut last_marker = None;
    for (position, (binary, code)) in stack.iter().enumerate() {
        let inner = &stack[position..];
        let marker = if entered.is_empty() && is_fortran_array_transfer(inner) {
            Some(Marker::Formatting)
        } else if is_jax_staging_copy(inner) {
            Some(Marker::Call(Category::GpuCopy))
        } else {
            code.marker
        };
        let has_new_marker = marker.is_some() && marker != last_marker;
        last_marker = marker.or(last_marker);
        if binary.origin != Origin::Library {
            entered.clear();
        } else if code.has_symbol() && !entered.iter().any(|known| Arc::ptr_eq(known, binary)) {
            entered.push(binary);
        } else if !has_new_marker {
            continue;
        }
        // An unnamed frame is only there for its library's marker, which this frame carries on.
        frames.pop_if(|MarkedFrame { frame, .. }| {
            marker.is_some()
                && frame.origin == Origin::Library
                && !frame.is_named()
                && frame.file == binary.name
        });
        frames.extend(marked_frames(binary, code, marker));
        if matches!(marker, Some(Marker::Call(_))) {
            break;
        }
    }
    // A stack without frames looks as if it could not be read, so a thread of a library that hides
    // its symbols keeps one unnamed frame. The outermost frames of every thread are glibc's.
    if frames.is_empty()
        && let Some((binary, code)) = stack.iter().rfind(|(binary, _)| !binary.is_glibc())
    {
        frames.extend(marked_frames(binary, code, None));
    }
    frames
}

fn marked_frames(
    binary: &Binary,
    code: &CodeAddress,
    marker: Option<Marker>,
) -> impl Iterator<Item = MarkedFrame> {
    let outermost_first = binary.frames(code).iter().rev();
    outermost_first.map(move |frame| MarkedFrame { frame: Arc::clone(frame), marker })
}

/// gfortran reads and writes a whole array through a tail call, which leaves no named frame. So
/// does `matmul`, but that calls nothing further.
fn is_fortran_array_transfer(inner: &[Code]) -> bool {
    let is_unnamed_runtime =
        |(binary, code): &Code| binary.name.starts_with("libgfortran") && !code.has_symbol();
    inner.first_chunk::<2>().is_some_and(|frames| frames.iter().all(is_unnamed_runtime))
}

/// JAX stages a host array in a pinned buffer before the transfer. The plugin has no symbols, so
/// only its call of `memcpy` distinguishes the copy from a launch. An unnamed function of glibc is
/// taken for `memcpy`, since glibc does not export the CPU-specific variants of that function.
fn is_jax_staging_copy(inner: &[Code]) -> bool {
    let [(caller, _), (callee, code)] = inner else { return false };
    caller.name.starts_with(JAX_GPU_PLUGIN) && callee.is_glibc() && !code.has_symbol()
}
