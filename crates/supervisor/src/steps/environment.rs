//! The environment of a rank's command.

use std::ffi::OsString;
use std::process::Command;

use rankwise_jobs::{Expandable, UnsetVariable};
use rankwise_linux::process_env;
use rankwise_model::env::Env;

use crate::error::{Error, Result};
use crate::spec::{DEFAULT_VARIABLES, UNEXPANDED_PREFIX};

pub(crate) struct RankEnv {
    /// The command's whole environment.
    pub all: Env,
    /// The variables that the supervisor sets, and that a container must get too.
    pub added: Env,
    removed: Vec<String>,
}

impl RankEnv {
    pub(crate) fn inherit() -> Self {
        let mut env = Self { all: process_env(), added: Env::default(), removed: Vec::new() };
        env.add_defaults(&DEFAULT_VARIABLES);
        env
    }

    pub(crate) fn add(&mut self, name: &str, value: &str) {
        self.all.set(name, value);
        self.added.set(name, value);
    }

    /// A variable that is set keeps its value. It still counts as added, so that it reaches a container.
    pub(crate) fn add_defaults(&mut self, defaults: &[(&str, &str)]) {
        for (name, value) in defaults {
            let value = self.all.get(name).unwrap_or(value).to_owned();
            self.add(name, &value);
        }
    }

    /// Expands and adds the variables of `[env]` that refer to other variables, and returns them.
    pub(crate) fn expand_variables(&mut self, names: &[String]) -> Result<Env> {
        let mut expanded = Env::default();
        for name in names {
            let holder = format!("{UNEXPANDED_PREFIX}{name}");
            let Some(text) = self.all.get(&holder) else {
                return Err(Error::VariableNotPassedOn(holder));
            };
            expanded.set(name, self.expand(text, &format!("env.{name}"))?);
            self.removed.push(holder);
        }
        for holder in &self.removed {
            self.all.remove(holder);
        }
        for (name, value) in expanded.pairs() {
            self.add(name, value);
        }
        Ok(expanded)
    }

    pub(crate) fn expand_argument(&self, argument: OsString) -> Result<OsString> {
        match argument.to_str() {
            Some(text) => self.expand(text, "the command").map(OsString::from),
            None => Ok(argument),
        }
    }

    fn expand(&self, text: &str, key: &str) -> Result<String> {
        let expanded = Expandable::new(text).expand(&self.all);
        expanded.map_err(|UnsetVariable(name)| Error::UnsetVariable { name, key: key.to_owned() })
    }

    pub(crate) fn apply(&self, command: &mut Command) {
        command.envs(self.added.pairs());
        for name in &self.removed {
            command.env_remove(name);
        }
    }
}
