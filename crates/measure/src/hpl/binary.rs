//! Where HPL's binary is.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::shell::find_on;

/// Without a name: where NVIDIA's containers have it, then here, then on the path.
pub fn find_binary(named: Option<&Path>, is_mixed: bool) -> Result<PathBuf, String> {
    let (folder, name) = if is_mixed { ("hpl-ai", "xhpl_ai") } else { ("hpl", "xhpl") };
    let usual = [".", "/workspace"]
        .map(|root| PathBuf::from(format!("{root}/{folder}-linux-{ARCH}/{name}")));
    let name = named.unwrap_or(Path::new(name));
    let is_bare = name.components().count() == 1;
    let files = usual
        .into_iter()
        .filter(|_| named.is_none())
        .chain([if is_bare { Path::new(".").join(name) } else { name.to_owned() }])
        .collect_vec();
    let on_path = || find_on(std::env::var_os("PATH"), name.to_str().filter(|_| is_bare)?);
    let found = files.iter().find(|file| file.is_file()).cloned().or_else(on_path);
    found.and_then(|file| std::path::absolute(file).ok()).ok_or_else(|| {
        let (files, path) = (files.iter().map(|file| file.display()).join(", "), if is_bare { " and the PATH" } else { "" });
        format!("HPL's binary is not in {files}{path}; name it with --exec-name, or use rankwise bench linpack, which needs none")
    })
}
