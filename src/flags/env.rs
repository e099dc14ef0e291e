//! The flag that sets a variable of a job's `[env]`.

use indexmap::IndexMap;
use rankwise_jobs::keys::Scalar;
use rankwise_jobs::{Expandable, Text, Value};
use rankwise_process::own_argv;

const FLAG: &str = "--env";

#[derive(clap::Args)]
pub struct EnvFlags {
    /// Set a variable for the command; NAME alone keeps its present value; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, Text)>,
}

/// A value on the command line may have placeholders, but an inherited one is literal.
fn variable(text: &str) -> Result<(String, Text), String> {
    if let Some((name, value)) = text.split_once('=') {
        return Ok((name.to_owned(), Text::new(value)));
    }
    match std::env::var(text) {
        Ok(value) => Ok((text.to_owned(), Text::new(Text::escape(&value)))),
        Err(_) => Err(format!("{text} is not set. Write {text}=VALUE")),
    }
}

impl EnvFlags {
    pub fn variables(&self) -> &[(String, Text)] {
        &self.env
    }

    /// Returns the variables as keys of `[env]`. The shell has expanded the values, so a dollar sign
    /// that is left stays one.
    pub fn keys(&self) -> IndexMap<String, Scalar> {
        let literal = |text: &Text| Value::Text(Expandable::literal(text.as_str()).to_string());
        self.env.iter().map(|(name, text)| (name.clone(), Scalar::Value(literal(text)))).collect()
    }
}

/// Returns this process's arguments for a run's header. Others can read that, so it gets no value of
/// a variable.
pub fn recordable_argv() -> Vec<String> {
    without_env_values(own_argv())
}

/// Makes recorded arguments valid again, even if their variables are not set here.
pub fn with_empty_env_values(argv: Vec<String>) -> Vec<String> {
    replace_env_values(argv, "=")
}

fn without_env_values(argv: Vec<String>) -> Vec<String> {
    replace_env_values(argv, "")
}

/// Puts `replacement` after the name of each variable, in place of its `=VALUE`.
fn replace_env_values(mut argv: Vec<String>, replacement: &str) -> Vec<String> {
    let mut follows_flag = false;
    for argument in argv.iter_mut().take_while(|argument| *argument != "--") {
        let joined = argument.strip_prefix(FLAG).and_then(|rest| rest.strip_prefix('='));
        let variable = if follows_flag { Some(argument.as_str()) } else { joined };
        let value = variable.and_then(|variable| variable.split_once('='));
        let value_length = value.map_or(0, |(_, value)| value.len() + "=".len());
        let is_variable = variable.is_some();
        follows_flag = argument == FLAG;
        if is_variable {
            argument.replace_range(argument.len() - value_length.., replacement);
        }
    }
    argv
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_keeps_only_the_names_of_variables() {
        let argv = "submit --env A=1=2 --env=B=2 --env C -s lr=1 -- app --env D=4";
        let recorded = without_env_values(argv.split(' ').map(str::to_owned).collect());
        assert_eq!(recorded.join(" "), "submit --env A --env=B --env C -s lr=1 -- app --env D=4");
    }
}
