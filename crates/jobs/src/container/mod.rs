//! Ranks that run inside an image.

mod apptainer;
mod pyxis;
mod render;

use std::path::Path;

pub use apptainer::{GpuSupport, PMIX_CHOICES};
pub use pyxis::check_mountable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

/// This variable holds the job's `PATH` outside the image, where that path would hide the runtime.
pub const INNER_PATH: &str = "RANKWISE_INNER_PATH";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Runtime {
    Apptainer,
    Singularity,
    /// Slurm's plugin for enroot.
    Pyxis,
}

/// A job's container. `T` is [`Text`] in the job, and `String` once an attempt has rendered it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Container<T = Text> {
    pub image: T,
    /// The runtime, or `None` for Apptainer or Singularity, whichever the node has.
    pub runtime: Option<Runtime>,
    pub binds: Vec<Bind<T>>,
    pub options: Vec<String>,
    /// If this is set, the command is passed as arguments to the image's runscript.
    pub runscript: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bind<T> {
    pub outside: T,
    /// The path in the container, or `None` if it is the same as outside.
    pub inside: Option<T>,
    pub is_read_only: bool,
}

impl Container {
    pub fn is_pyxis(&self) -> bool {
        self.runtime == Some(Runtime::Pyxis)
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        let binds =
            self.binds.iter().flat_map(|bind| [&bind.outside].into_iter().chain(&bind.inside));
        binds.chain([&self.image])
    }

    /// Returns whether an image of this name is a file or a directory, and not in a registry.
    pub(crate) fn is_local(runtime: Option<Runtime>, image: &str) -> bool {
        let is_path = image.starts_with(['/', '.', '~', '{']) || is_squashfs(image);
        !image.contains("://") && (is_path || runtime != Some(Runtime::Pyxis))
    }
}

impl Runtime {
    pub(crate) fn for_image(image: &str) -> Option<Self> {
        is_squashfs(image).then_some(Self::Pyxis)
    }
}

impl Bind<String> {
    fn same(path: &Path) -> Self {
        Self { outside: path.display().to_string(), inside: None, is_read_only: false }
    }

    fn target(&self) -> &str {
        self.inside.as_ref().unwrap_or(&self.outside)
    }

    /// Returns the form that all runtimes take, for paths without a comma or a colon.
    fn short(&self) -> String {
        format!("{}:{}{}", self.outside, self.target(), if self.is_read_only { ":ro" } else { "" })
    }
}

fn is_squashfs(image: &str) -> bool {
    image.ends_with(".sqsh") || image.ends_with(".squashfs")
}
