//! Finds the directories from which Python imports the packages that `pip install -e` has installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// An entry of the table in which setuptools maps each package to its path.
static MAPPED_PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"'(\w+)': '(/[^']+)'").expect("the pattern is valid"));

/// Returns the directories for all versions of Python under an installation's `prefix`.
pub(super) fn import_roots(prefix: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for python in entries_of(&prefix.join("lib")).filter(|it| name_of(it).starts_with("python")) {
        for file in entries_of(&python.join("site-packages")) {
            let name = name_of(&file);
            let read = || fs::read_to_string(&file).unwrap_or_default();
            if name.ends_with(".pth") {
                roots.extend(read().lines().map(PathBuf::from).filter(|path| path.is_absolute()));
            } else if name.starts_with("__editable__") && name.ends_with("finder.py") {
                roots.extend(roots_in_finder(&read()));
            }
        }
    }
    roots.sort();
    roots
}

fn roots_in_finder(code: &str) -> Vec<PathBuf> {
    let root = |entry: regex::Captures| {
        let package = Path::new(&entry[2]);
        package.parent().filter(|_| package.ends_with(&entry[1])).map(Path::to_owned)
    };
    MAPPED_PACKAGE.captures_iter(code).filter_map(root).collect()
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
