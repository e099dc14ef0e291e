//! `rankwise bench` as a user runs it.

mod input;
mod picture;
mod ranks;
mod results;
mod shoc;
mod signals;
mod storage;

use std::path::Path;
use std::process::Command;

use crate::{RANKWISE, Ran};

/// Sizes that take no time.
const SMALL: &str = "--quick --elements 5003 --customSize 70,90";

/// `rankwise bench ARGUMENTS` in `folder`, on a machine that shows it no GPU.
fn bench(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(RANKWISE);
    command.arg("bench").args(arguments.split_whitespace()).current_dir(folder);
    command
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("OCL_ICD_VENDORS", "/dev/null/")
        .env_remove("OCL_ICD_FILENAMES");
    command
}

impl Ran {
    fn in_folder(folder: &Path, arguments: &str) -> Self {
        Self::of(&mut bench(folder, arguments))
    }

    fn with(arguments: &str) -> Self {
        Self::in_folder(tempfile::tempdir().unwrap().path(), arguments)
    }
}
