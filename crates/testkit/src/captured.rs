//! Real machines that others have captured. They are not part of this repository.

use std::fs;
use std::path::PathBuf;

/// Returns the sorted files in one folder of `RANKWISE_TEST_DATA`. Panics if there are none.
pub fn captured(folder: &str) -> Vec<PathBuf> {
    let data =
        std::env::var_os("RANKWISE_TEST_DATA").expect("RANKWISE_TEST_DATA names the captures");
    let listing = fs::read_dir(PathBuf::from(data).join(folder)).unwrap();
    let mut files: Vec<_> = listing.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert!(!files.is_empty(), "{folder} is empty");
    files
}

pub fn captured_file(folder: &str, name: &str) -> PathBuf {
    captured(folder).into_iter().find(|file| file.ends_with(name)).expect(name)
}
