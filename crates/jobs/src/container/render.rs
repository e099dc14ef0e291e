//! Fills in a container's placeholders for one attempt.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Bind, Container};
use crate::{Task, TaskDirs};

impl Container {
    /// Renders the container. The `needed` directories are mounted too, each at its own path.
    pub fn of_attempt(
        &self,
        task: &Task,
        dirs: &TaskDirs,
        needed: &[PathBuf],
    ) -> Container<String> {
        let path = |text| task.path(text, dirs).display().to_string();
        let own = needed.iter().map(|path| Bind::same(path));
        let users = self.binds.iter().map(|bind| Bind {
            outside: path(&bind.outside),
            inside: bind.inside.as_ref().map(|text| task.render(text, dirs)),
            is_read_only: bind.is_read_only,
        });
        // The runtime would complain of a second mount in one place, and the user's must win.
        let mut binds: Vec<_> = own.chain(users).rev().collect();
        let mut targets = HashSet::new();
        binds.retain(|bind| targets.insert(bind.target().to_owned()));
        binds.sort_by_key(|bind| bind.target().len());
        let name = task.render(&self.image, dirs);
        Container {
            image: if Self::is_local(self.runtime, &name) { path(&self.image) } else { name },
            runtime: self.runtime,
            binds,
            options: self.options.clone(),
            runscript: self.runscript,
        }
    }
}
