//! The file of `--prometheus`, which the textfile collector of node_exporter reads.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rankwise_linux::host_name;
use rankwise_model::hardware::short_host;

use crate::output;

/// The collector reads the files with this extension, and no others.
const EXTENSION: &str = "prom";
/// This stands for the node's name, as in the names of Slurm's output files.
const NODE_PATTERN: &str = "%N";
/// The collector runs as a user of its own.
const MODE: u32 = 0o644;

#[derive(Debug, Clone)]
pub struct Textfile(PathBuf);

impl FromStr for Textfile {
    type Err = &'static str;

    /// Insists on the extension, which also protects the program in `watch --prometheus ./app`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = PathBuf::from(text.replace(NODE_PATTERN, short_host(&host_name())));
        if path.extension().is_some_and(|extension| extension == EXTENSION) {
            Ok(Self(path))
        } else {
            Err("the file's name must end in .prom, or node_exporter does not read it")
        }
    }
}

impl Textfile {
    pub fn folder(&self) -> &Path {
        self.0.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Returns the file's name without its extension.
    pub fn name(&self) -> String {
        self.0.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Replaces the file in one step, so that the collector never reads a part of it.
    pub fn replace(&self, text: &str) -> io::Result<()> {
        let writer = format!("{}-{}", host_name().replace('/', "_"), std::process::id());
        let draft = self.folder().join(format!(".rankwise-{writer}.draft"));
        // Root may write into a folder in which others have left a link under this name.
        let _ = fs::remove_file(&draft);
        let mut file = File::create_new(&draft)?;
        file.set_permissions(Permissions::from_mode(MODE))
            .and_then(|()| file.write_all(text.as_bytes()))
            .and_then(|()| {
                drop(file);
                fs::rename(&draft, &self.0)
            })
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Metrics that cannot be written must neither end a job nor drain a node, so this only warns.
    pub fn warn(&self, error: &io::Error) {
        output::note(format_args!("warning: cannot write {}: {error}", self.0.display()));
    }
}
