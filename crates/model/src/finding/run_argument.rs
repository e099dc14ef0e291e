//! Makes the commands in a finding's advice name their run.

use std::fmt;

use super::Finding;

const PROGRAM: &str = "rankwise ";

/// The subcommands that take the latest run if none is named.
const COMMANDS_WITH_RUN: [&str; 7] =
    ["status", "logs", "stacks", "top", "report", "cancel", "resume"];

/// What the user can paste into a shell to name exactly one run.
///
/// It depends on the reader's working directory, and a run can be moved. So advice is worded and
/// recorded without it, and gets it when it is shown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunArgument(String);

impl RunArgument {
    pub fn new(shell_word: String) -> Self {
        Self(shell_word)
    }

    /// Adds the run to each command in `advice` that would otherwise take the latest run.
    pub fn add_to(&self, advice: &str) -> String {
        let mut parts = advice.split(PROGRAM);
        let mut named = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(part.len());
            let (command, rest) = part.split_at(end);
            let has_argument =
                [" --help", " RUN", " /", " '/"].iter().any(|word| rest.starts_with(word));
            named += &if COMMANDS_WITH_RUN.contains(&command) && !has_argument {
                // A full stop that touched the name would be pasted with it.
                let rest = if rest == "." { "" } else { rest };
                format!("{PROGRAM}{command} {self}{rest}")
            } else {
                format!("{PROGRAM}{part}")
            };
        }
        named
    }
}

impl fmt::Display for RunArgument {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Finding {
    /// Makes the commands in the advice name `run`.
    #[must_use]
    pub fn naming(self, run: &RunArgument) -> Self {
        Self { advice: run.add_to(&self.advice), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_would_take_the_latest_run_get_the_argument() {
        let run = RunArgument::new("'my run'".to_owned());
        for (advice, expected) in [
            ("Run: rankwise logs --task 1", "Run: rankwise logs 'my run' --task 1"),
            ("Then run rankwise resume.", "Then run rankwise resume 'my run'"),
            (
                "rankwise top or rankwise stacks",
                "rankwise top 'my run' or rankwise stacks 'my run'",
            ),
        ] {
            assert_eq!(run.add_to(advice), expected);
        }
        for advice in
            ["Run rankwise topo.", "See rankwise report --help.", "rankwise report RUN..."]
        {
            assert_eq!(run.add_to(advice), advice);
        }
    }
}
