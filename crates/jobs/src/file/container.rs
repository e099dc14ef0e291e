//! Resolves a job's `[container]`.

use itertools::Itertools;

use super::error::Result;
use super::layer::Key;
use super::required_files::RequiredFiles;
use super::resolver::Resolver;
use super::scope::Scope;
use crate::container::{Bind, Container, Runtime, check_mountable};
use crate::{Text, shell};

impl<'a> Resolver<'a> {
    /// Returns `None` without an image, so that a site file can set the other keys for the jobs
    /// that have one.
    pub(super) fn container(
        &self,
        has_command: bool,
        required: &mut RequiredFiles<'a>,
    ) -> Result<Option<Container>> {
        let Some((key, name)) = self.layers.last("container.image", |keys| &keys.container.image)
        else {
            return Ok(None);
        };
        let runtime =
            self.layers.value(|keys| &keys.container.runtime).or(Runtime::for_image(name));
        let image = if Container::is_local(runtime, name) {
            let path = self.path(&key, name, Scope::Attempt)?;
            required.image = Some((key.clone(), path.clone()));
            path
        } else {
            self.text(&key, name, Scope::Attempt)?
        };
        let runscript =
            self.layers.value(|keys| &keys.container.runscript) == Some(true) || !has_command;
        if runscript && runtime == Some(Runtime::Pyxis) {
            return Err(key.error(
                "pyxis does not run an image's runscript. Set command, without runscript.",
            ));
        }
        if runscript && let Some((key, tool)) = self.layers.last("tool", |keys| &keys.tool) {
            return Err(key.error(format!(
                "{tool} cannot wrap an image's runscript. Set command, without runscript."
            )));
        }
        let mut binds = Vec::new();
        for (key, written) in self.layers.joined("container.binds", |keys| &keys.container.binds) {
            let bind = self.bind_mount(&key, written, runtime)?;
            required.binds.push((key, bind.outside.clone()));
            binds.push(bind);
        }
        Ok(Some(Container {
            image,
            runtime,
            binds,
            options: self.options("container.options", |keys| &keys.container.options)?,
            runscript,
        }))
    }

    /// Parses a bind mount. It is split before it is rendered, so a colon in a placeholder's value
    /// stays a part of the path.
    fn bind_mount(&self, key: &Key, written: &str, runtime: Option<Runtime>) -> Result<Bind<Text>> {
        let (outside, inside, mode) = match written.splitn(4, ':').collect_vec()[..] {
            [outside] => (outside, None, "rw"),
            [outside, mode @ ("ro" | "rw")] => (outside, None, mode),
            [outside, inside] => (outside, Some(inside), "rw"),
            [outside, inside, mode @ ("ro" | "rw")] => (outside, Some(inside), mode),
            _ => ("", None, ""),
        };
        if outside.is_empty() || inside.is_some_and(|inside| !inside.starts_with(['/', '{'])) {
            let written = shell::quote(written);
            return Err(key.error(format!(
                "{written} is not a bind mount. Write it like \"/data\" or \"data:/data:ro\", \
                 with an absolute path inside the image."
            )));
        }
        if runtime == Some(Runtime::Pyxis) {
            for path in [outside].into_iter().chain(inside) {
                check_mountable(path).map_err(|why| key.error(why))?;
            }
        }
        Ok(Bind {
            outside: self.path(key, outside, Scope::Attempt)?,
            inside: inside.map(|path| self.text(key, path, Scope::Attempt)).transpose()?,
            is_read_only: mode == "ro",
        })
    }
}
