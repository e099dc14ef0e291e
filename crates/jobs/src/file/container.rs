//! A job's `[container]`.

use itertools::Itertools;

use super::JobError;
use super::layer::Key;
use super::needs::Needs;
use super::parameters::Scope;
use super::resolve::Resolver;
use crate::container::{Bind, Container, Runtime, check_mountable};
use crate::{Text, shell};

impl<'a> Resolver<'a> {
    /// `None` without an image, so that a site file can give the rest for the jobs that have one.
    pub(super) fn container(
        &self,
        has_command: bool,
        needs: &mut Needs<'a>,
    ) -> Result<Option<Container>, JobError> {
        let Some((key, name)) = self.layers.last("container.image", |keys| &keys.container.image)
        else {
            return Ok(None);
        };
        let runtime =
            self.layers.value(|keys| &keys.container.runtime).or(Runtime::for_image(name));
        let image = if Container::is_local(runtime, name) {
            let path = self.path(&key, name, Scope::Attempt)?;
            needs.image = Some((key.clone(), path.clone()));
            path
        } else {
            self.text(&key, name, Scope::Attempt)?
        };
        let runscript =
            self.layers.value(|keys| &keys.container.runscript) == Some(true) || !has_command;
        if runscript && runtime == Some(Runtime::Pyxis) {
            return Err(key.problem("pyxis does not run an image's own command; give a command"));
        } else if runscript && let Some((key, tool)) = self.layers.last("tool", |keys| &keys.tool) {
            return Err(key.problem(format!(
                "{tool} cannot get between an image and its runscript; give a command"
            )));
        }
        let binds = self.layers.joined("container.binds", |keys| &keys.container.binds);
        let binds = binds.map(|(key, written)| {
            let bind = self.bind_mount(&key, written, runtime)?;
            needs.binds.push((key, bind.outside.clone()));
            Ok(bind)
        });
        Ok(Some(Container {
            image,
            runtime,
            binds: binds.try_collect()?,
            options: self.options("container.options", |keys| &keys.container.options)?,
            runscript,
        }))
    }

    /// It is split before it is rendered, so a value's colon stays part of its path.
    fn bind_mount(
        &self,
        key: &Key,
        written: &str,
        runtime: Option<Runtime>,
    ) -> Result<Bind<Text>, JobError> {
        let (outside, inside, mode) = match written.splitn(4, ':').collect_vec()[..] {
            [outside] => (outside, None, "rw"),
            [outside, mode @ ("ro" | "rw")] => (outside, None, mode),
            [outside, inside] => (outside, Some(inside), "rw"),
            [outside, inside, mode @ ("ro" | "rw")] => (outside, Some(inside), mode),
            _ => ("", None, ""),
        };
        if outside.is_empty() || inside.is_some_and(|inside| !inside.starts_with(['/', '{'])) {
            let written = shell::quote(written);
            return Err(key.problem(format!(
                "{written} is not one bind such as \"/data\" or \"data:/data:ro\""
            )));
        } else if runtime == Some(Runtime::Pyxis) {
            [outside]
                .into_iter()
                .chain(inside)
                .try_for_each(check_mountable)
                .map_err(|why| key.problem(why))?;
        }
        Ok(Bind {
            outside: self.path(key, outside, Scope::Attempt)?,
            inside: inside.map(|path| self.text(key, path, Scope::Attempt)).transpose()?,
            is_read_only: mode == "ro",
        })
    }
}
