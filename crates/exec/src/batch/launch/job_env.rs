//! How the variables of a job file's `[env]` get to the ranks.

use rankwise_jobs::Expandable;
use rankwise_model::env::Env;
use rankwise_supervisor::spec::UNEXPANDED_PREFIX;

/// The `[env]` of one attempt.
pub(super) struct JobEnv {
    /// The variables that the launcher gets, and passes on.
    pub for_launcher: Env,
    /// The names of the variables that each rank expands for itself.
    pub unexpanded: Vec<String>,
    /// A rank's whole environment, as far as it is known before the launch.
    pub expected: Env,
}

impl JobEnv {
    /// `inherited` is the launcher's environment without these `variables`.
    pub(super) fn new(variables: &[(&str, Expandable)], inherited: &Env) -> Self {
        let mut for_launcher = Env::default();
        let mut unexpanded = Vec::new();
        let mut expected = inherited.clone();
        for (name, text) in variables {
            if text.variable_names().next().is_some() {
                for_launcher.set(&format!("{UNEXPANDED_PREFIX}{name}"), text);
                unexpanded.push((*name).to_owned());
            }
            let Ok(value) = text.expand(inherited) else { continue };
            expected.set(name, &value);
            // The launcher and the binding read some too. But a rank that extends PATH needs the old one.
            if !text.variable_names().any(|other| other == *name) {
                for_launcher.set(name, value);
            }
        }
        Self { for_launcher, unexpanded, expected }
    }
}
