//! CUDA's driver, NVRTC and NCCL in one library, for the GPUs of the NVML stand-in.
//!
//! A GPU's memory is the host's, and its clock is virtual: an operation takes exactly the time that
//! the GPU's description implies. `node.rs` lists the lines of that description.
#![allow(non_snake_case)]

/// Defines functions of a C interface that return a status.
macro_rules! calls {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_variables)]
        extern "C" fn $name($($argument: $kind),*) -> i32 $body
    )*};
}

mod clock;
mod driver;
mod kernels;
mod nccl;
mod node;
mod nvrtc;

const SUCCESS: i32 = 0;

fn answer<T>(out: &mut T, value: T) -> i32 {
    *out = value;
    SUCCESS
}

fn answer_text(out: *mut u8, text: &str) -> i32 {
    unsafe { out.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    SUCCESS
}

fn array<T>(address: usize, len: usize) -> &'static mut [T] {
    unsafe { std::slice::from_raw_parts_mut(address as *mut T, len) }
}
