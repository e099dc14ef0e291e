//! The flags for the site file and for environment modules.

use std::path::{Path, PathBuf};

use rankwise_jobs::Layer;
use rankwise_jobs::keys::{Either, JobFile};

#[derive(clap::Args)]
pub struct SiteFlags {
    /// A file with the cluster's defaults for job-file keys [default: $RANKWISE_SITE, or
    /// ~/.config/rankwise/site.toml if it exists]
    #[arg(long, value_name = "FILE")]
    pub(super) site: Option<PathBuf>,

    /// Load this environment module; may be repeated
    #[arg(short, long, value_name = "NAME")]
    module: Vec<String>,
}

impl SiteFlags {
    /// Returns each flag, and whether it was given.
    pub(super) fn given(&self) -> [(&'static str, bool); 2] {
        [("--site", self.site.is_some()), ("--module", !self.module.is_empty())]
    }

    /// Returns the layers of the site file, the job file and the flags.
    pub fn layers(&self, job: Option<&Path>, flags: JobFile) -> anyhow::Result<Vec<Layer>> {
        let mut site = self.site.clone();
        if site.is_none() {
            // A file that the variable names must exist.
            let is_named = path_from_env("RANKWISE_SITE").is_some();
            site = site_file().filter(|file| is_named || file.exists());
        }
        let mut layers = Vec::new();
        for file in site.as_deref().into_iter().chain(job) {
            layers.push(Layer::read(file)?);
        }
        let flags = JobFile { modules: Some(Either::Long(self.module.clone())), ..flags };
        layers.push(Layer::of_flags(flags, std::env::current_dir()?));
        Ok(layers)
    }
}

/// Returns the path of the site file when no flag names one. The file need not exist.
pub fn site_file() -> Option<PathBuf> {
    let configs = || {
        path_from_env("XDG_CONFIG_HOME").or_else(|| Some(path_from_env("HOME")?.join(".config")))
    };
    path_from_env("RANKWISE_SITE").or_else(|| Some(configs()?.join("rankwise/site.toml")))
}

fn path_from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
