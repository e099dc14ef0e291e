//! Small libraries that stand in for the vendors' libraries.

use std::path::Path;
use std::process::Command;

/// Builds `stand-ins/NAME.rs` as `folder/file`, for `LD_LIBRARY_PATH`.
pub fn build_stand_in(name: &str, folder: &Path, file: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("stand-ins/{name}.rs"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Copt-level=1", "-Dwarnings", "-o"]);
    let output = rustc.arg(folder.join(file)).arg(source).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The file from which the NVML stand-in simulates a healthy GPU at its power cap.
pub const WORKING_GPU: &str = include_str!("../stand-ins/working-gpu.txt");
