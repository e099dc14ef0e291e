//! Resolves a job's `templates`, which are read at once and frozen into the job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::error::{JobError, Result};
use super::keys::Either;
use super::layer::Key;
use super::resolver::Resolver;
use super::scope::Scope;
use super::text_file::{line_at, read_text};
use crate::Text;

#[derive(Default)]
pub(super) struct Templates {
    /// The content of each template, by its name in `{input}`.
    pub texts: BTreeMap<String, Text>,
    pub files: Vec<PathBuf>,
}

impl Resolver<'_> {
    pub(super) fn templates(&self) -> Result<Templates> {
        let mut templates = Templates::default();
        match self.layers.last("templates", |keys| &keys.templates) {
            Some((key, Either::Short(paths))) => {
                for (at, path) in paths.items().iter().enumerate() {
                    let name = path.rsplit('/').next().unwrap_or(path);
                    self.add_template(&mut templates, &key.child(at), name, path)?;
                }
            }
            Some((key, Either::Long(table))) => {
                for (name, path) in table {
                    self.add_template(&mut templates, &key.child(name), name, path)?;
                }
            }
            None => {}
        }
        Ok(templates)
    }

    fn add_template(&self, to: &mut Templates, key: &Key, name: &str, path: &str) -> Result<()> {
        let path = key.path_to(path);
        let text = read_text(&path).map(Text::new).map_err(|error| {
            key.error(format!("the template {} cannot be read: {error}.", path.display()))
        })?;
        if let Err(error) = Scope::Attempt.check(&text, &self.sweep) {
            let line = line_at(text.as_str(), error.at);
            return Err(JobError::new(format!("{}:{line}", path.display()), error.message));
        }
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(key.error(format!(
                "{name:?} cannot be a template's name. Write a file name without a directory."
            )));
        }
        if to.texts.insert(name.to_owned(), text).is_some() {
            return Err(key.error(format!(
                "two templates would both be {{input}}/{name}. Rename one with a table, as in \
                 templates = {{ \"new-name\" = \"path\" }}."
            )));
        }
        to.files.push(path);
        Ok(())
    }
}
