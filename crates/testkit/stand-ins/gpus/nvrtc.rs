//! NVRTC, whose machine code is the source itself.

use std::ffi::{CStr, c_char};

use crate::{SUCCESS, answer, answer_text};

const ARCHITECTURES: [i32; 7] = [75, 80, 86, 89, 90, 100, 120];

calls! {
    fn nvrtcVersion(major: &mut i32, minor: &mut i32) { answer(major, 13) | answer(minor, 0) }
    fn nvrtcGetNumSupportedArchs(out: &mut i32) { answer(out, ARCHITECTURES.len() as i32) }
    fn nvrtcGetSupportedArchs(out: &mut [i32; ARCHITECTURES.len()]) { answer(out, ARCHITECTURES) }
    fn nvrtcCreateProgram(out: &mut *mut String, source: *const c_char) {
        let source = unsafe { CStr::from_ptr(source) }.to_string_lossy().into_owned();
        answer(out, Box::into_raw(Box::new(source)))
    }
    fn nvrtcDestroyProgram(program: &mut Option<Box<String>>) { answer(program, None) }
    fn nvrtcCompileProgram(program: &String) { SUCCESS }
    fn nvrtcGetCUBINSize(program: &String, out: &mut usize) { answer(out, program.len() + 1) }
    fn nvrtcGetCUBIN(program: &String, out: *mut u8) { answer_text(out, program) }
    fn nvrtcGetPTXSize(program: &String, out: &mut usize) { nvrtcGetCUBINSize(program, out) }
    fn nvrtcGetPTX(program: &String, out: *mut u8) { nvrtcGetCUBIN(program, out) }
}
