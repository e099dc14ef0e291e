//! How the variables of `[env]` get to the ranks.

use rankwise_jobs::Expandable;
use rankwise_model::env::Env;
use rankwise_supervisor::spec::UNEXPANDED_PREFIX;

/// `[env]` for one attempt.
pub(crate) struct JobVariables {
    /// What the launcher gets, and passes on.
    pub for_launcher: Env,
    /// The names of those that each rank expands for itself.
    pub unexpanded: Vec<String>,
    /// A rank's whole environment, as far as it is known before the launch.
    pub expected: Env,
}

impl JobVariables {
    /// `inherited` is the launcher's environment without them.
    pub(crate) fn new(env: &[(&str, Expandable)], inherited: &Env) -> Self {
        let mut variables = Self {
            for_launcher: Env::default(),
            unexpanded: Vec::new(),
            expected: inherited.clone(),
        };
        for (name, text) in env {
            if text.variable_names().next().is_some() {
                variables.for_launcher.set(&format!("{UNEXPANDED_PREFIX}{name}"), text);
                variables.unexpanded.push((*name).to_owned());
            }
            let Ok(value) = text.expand(inherited) else { continue };
            variables.expected.set(name, &value);
            // The launcher and `bind` read some too. But a rank that extends PATH needs the old value.
            if !text.variable_names().any(|other| other == *name) {
                variables.for_launcher.set(name, value);
            }
        }
        variables
    }
}
