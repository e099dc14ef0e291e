//! Finds HPL's binary.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::shell::find_on;

/// Returns the binary's absolute path. Unless it is `named`, the folders of NVIDIA's containers are
/// searched first. A name without a folder is looked for here and then on `PATH`.
pub fn find_binary(named: Option<&Path>, is_mixed: bool) -> Result<PathBuf, String> {
    let (folder, usual_name) = if is_mixed { ("hpl-ai", "xhpl_ai") } else { ("hpl", "xhpl") };
    let mut files = Vec::new();
    if named.is_none() {
        for root in [".", "/workspace"] {
            files.push(PathBuf::from(format!("{root}/{folder}-linux-{ARCH}/{usual_name}")));
        }
    }
    let name = named.unwrap_or(Path::new(usual_name));
    let is_bare = name.components().count() == 1;
    files.push(if is_bare { Path::new(".").join(name) } else { name.to_owned() });
    let mut found = files.iter().find(|file| file.is_file()).cloned();
    if found.is_none() && is_bare {
        found = name.to_str().and_then(|name| find_on(std::env::var_os("PATH"), name));
    }
    found.and_then(|file| std::path::absolute(file).ok()).ok_or_else(|| {
        format!(
            "cannot find HPL's binary at {}{}. Name it with --exec-name, or run rankwise bench linpack, which needs no binary",
            files.iter().map(|file| file.display()).join(", "),
            if is_bare { " or on PATH" } else { "" }
        )
    })
}
