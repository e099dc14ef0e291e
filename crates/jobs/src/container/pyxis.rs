//! pyxis, with which srun starts its tasks inside an enroot container. The supervisor of each rank
//! therefore runs in the container too.

use std::path::Path;

use itertools::Itertools;

use super::{Bind, Container};

/// Refuses a path that pyxis would misread. It splits its list of mounts at commas and colons, and
/// hands the paths to a shell.
pub fn check_mountable(path: &str) -> Result<(), String> {
    match path.chars().find(|&c| c.is_whitespace() || ",:$`\"\\".contains(c)) {
        Some(c) => Err(format!(
            "pyxis cannot mount {path}, because the path contains {c:?}. Use a path without that \
             character."
        )),
        None => Ok(()),
    }
}

impl Container<String> {
    /// Returns the options for srun. The variables named in `forwarded` win over the image's.
    pub fn srun_options(
        &self,
        workdir: &Path,
        forwarded: &[String],
    ) -> Result<Vec<String>, String> {
        for bind in &self.binds {
            check_mountable(&bind.outside)?;
            check_mountable(bind.target())?;
        }
        let visible = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
        let mut names = visible.into_iter().chain(forwarded.iter().map(String::as_str)).unique();
        let own = [
            format!("--container-image={}", self.image),
            format!("--container-mounts={}", self.binds.iter().map(Bind::short).join(",")),
            format!("--container-workdir={}", workdir.display()),
            format!("--container-env={}", names.join(",")),
        ];
        Ok([&own[..], &self.options].concat())
    }
}
