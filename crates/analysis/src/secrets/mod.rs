//! Masks tokens and passwords in what is made for sharing.
//!
//! Secrets are recognised in a run's commands, where their names announce them. From then on their
//! values are known, and are masked wherever else they appear, such as in a task's error message.

mod names;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use itertools::Itertools;
use names::Secrecy;
use scan::{MASK, Scanner, Secret};

use crate::params::Params;

/// The values and parameters that are known to be secret in a run.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// The parameters that fill a secret argument, as `k` does in `--token {k}`.
    parameters: BTreeMap<String, Secrecy>,
}

impl Secrets {
    /// Learns the secrets of a command. In a job's command, they may be placeholders.
    pub fn learn(&mut self, arguments: &[String]) {
        let found = self.find_in_arguments(arguments).collect_vec();
        for (argument, ranges) in found {
            self.remember(argument, ranges);
        }
    }

    /// Learns the secrets of a text, such as a template.
    pub fn learn_text(&mut self, text: &str) {
        let ranges = self.scanner().in_text(text);
        self.remember(text, ranges);
    }

    fn remember(&mut self, text: &str, found: Vec<Secret>) {
        for Secret { range, secrecy } in found {
            let secret = text[range].trim_matches(['"', '\'']);
            let placeholders = secret.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
            for (name, _) in placeholders {
                self.raise(name, secrecy);
            }
            self.values.insert(secret.to_owned());
        }
    }

    /// Makes a parameter at least as secret as one of the arguments that it fills.
    fn raise(&mut self, parameter: &str, secrecy: Secrecy) {
        let known = self.parameters.entry(parameter.to_owned()).or_insert(secrecy);
        *known = secrecy.max(*known);
    }

    /// Learns the values of a task's secret parameters.
    pub(crate) fn learn_params(&mut self, params: &Params) {
        for (name, value) in &params.0 {
            if self.secrecy(name).hides(value) {
                self.values.insert(value.clone());
            }
        }
    }

    pub(crate) fn include(&mut self, other: &Self) {
        self.values.extend(other.values.iter().cloned());
        for (name, &secrecy) in &other.parameters {
            self.raise(name, secrecy);
        }
    }

    /// Returns the arguments with each secret masked.
    pub fn mask_command(&self, arguments: &[String]) -> Vec<String> {
        self.find_in_arguments(arguments)
            .map(|(argument, ranges)| {
                masked(argument, ranges.into_iter().map(|secret| secret.range))
            })
            .collect()
    }

    fn find_in_arguments<'a>(
        &self,
        arguments: &'a [String],
    ) -> impl Iterator<Item = (&'a str, Vec<Secret>)> {
        arguments.iter().enumerate().map(|(position, argument)| {
            (argument.as_str(), self.scanner().in_argument(&arguments[..position], argument))
        })
    }

    fn scanner(&self) -> Scanner<impl Fn(&str) -> Secrecy> {
        Scanner(|name: &str| self.secrecy(name))
    }

    fn secrecy(&self, name: &str) -> Secrecy {
        // The option of a sweep may be written without a space, as in `-sk=1,2`.
        let parameter = name.strip_prefix("-s").unwrap_or(name);
        let of_use = self.parameters.get(parameter).copied().unwrap_or(Secrecy::Public);
        of_use.max(names::secrecy(name))
    }
}

/// Masks the secrets of a report's runs in any text.
pub struct Masker {
    secrets: Secrets,
    known_values: AhoCorasick,
}

impl Masker {
    pub fn new(secrets: Secrets) -> Self {
        let values = secrets.values.iter().filter(|value| is_unmistakable(value));
        let known_values = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(values)
            .expect("a job's text is far below the automaton's limit of 2 GiB");
        Self { secrets, known_values }
    }

    pub fn text(&self, text: &str) -> String {
        let known = self.known_values.find_iter(text).map(|found| found.range());
        let text = masked(text, known);
        masked(&text, self.secrets.scanner().in_text(&text).into_iter().map(|secret| secret.range))
    }

    pub fn params(&self, params: &Params) -> Params {
        let parameter = |(name, value): &(String, String)| {
            let shown = if self.secrets.secrecy(name).hides(value) {
                MASK.into()
            } else {
                self.text(value)
            };
            (name.clone(), shown)
        };
        Params(params.0.iter().map(parameter).collect())
    }
}

/// Checks that a secret can be masked wherever it appears. A short one such as `12` also occurs in
/// results, so it is masked only after its name.
fn is_unmistakable(secret: &str) -> bool {
    let is_plain = secret.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    secret.len() >= if is_plain { 8 } else { 4 }
}

/// Replaces each range with the mask. The ranges must be in order and must not overlap.
fn masked(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> String {
    let mut result = String::new();
    let mut position = 0;
    for range in ranges {
        result += &text[position..range.start];
        result += MASK;
        position = range.end;
    }
    result + &text[position..]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits a command at each `|`.
    fn arguments(command: &str) -> Vec<String> {
        command.split('|').map(str::to_owned).collect()
    }

    fn mask(command: &str) -> String {
        Secrets::default().mask_command(&arguments(command)).join("|")
    }

    #[test]
    fn a_secret_argument_is_masked_to_its_end() {
        for (command, shown) in [
            ("app|--token|a b;c|--lr|3", "app|--token|***|--lr|3"),
            ("app|--api-key=a b'c|x", "app|--api-key=***|x"),
            ("env|HF_TOKEN=a&b|app", "env|HF_TOKEN=***|app"),
            ("app|--use-token|--lr|3", "app|--use-token|--lr|3"),
            (
                "lmp|-var|token|a b|-v|api_key|x|-var|n|3",
                "lmp|-var|token|***|-v|api_key|***|-var|n|3",
            ),
            (
                "mpiexec|-genv|HF_TOKEN|x|app|--set|db.password|y",
                "mpiexec|-genv|HF_TOKEN|***|app|--set|db.password|***",
            ),
            ("app|--set=db.password=é1", "app|--set=db.password=***"),
            ("curl|-u|me:pw|-H|Authorization: Bearer x", "curl|-u|***|-H|Authorization: ***"),
            ("wandb|login|0123456789abcdef0123|-v", "wandb|login|***|-v"),
            ("app|eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl", "app|***"),
            ("git|clone|https://me:p@ss@host/a@b", "git|clone|https://***@host/a@b"),
            ("curl|https://host/a?token=x&page=2", "curl|https://host/a?token=***&page=2"),
        ] {
            assert_eq!(mask(command), shown);
        }
    }

    #[test]
    fn a_secret_in_a_script_is_masked_as_far_as_the_shell_reads_it() {
        for (script, shown) in [
            ("HF_TOKEN=x app --password 'a b' --n 2", "HF_TOKEN=*** app --password *** --n 2"),
            (r#"app --token="a \" b"c; ls"#, "app --token=***; ls"),
            ("app --token \\\n x y", "app --token \\\n *** y"),
            (r#"ssh n1 "app --token \"a b\" -v""#, r#"ssh n1 "app --token *** -v""#),
            (
                r#"app --config '{"api_key": "x", "n": 2}'"#,
                r#"app --config '{"api_key": *** "n": 2}'"#,
            ),
            ("wandb login 0123456789abcdef0123; app", "wandb login ***; app"),
            (
                "lmp -var n 3 -var token x -v 'secret' 'a b'",
                "lmp -var n 3 -var token *** -v 'secret' ***",
            ),
            ("app --token 'unclosed", "app --token ***"),
        ] {
            assert_eq!(mask(&format!("bash|-c|{script}")), format!("bash|-c|{shown}"));
        }
    }

    #[test]
    fn other_arguments_stay_readable() {
        let command = "python|-u|t.py|--max-tokens|512|--tokenizer|gpt2|--url=http://host:80/a\
                       |docker://ubuntu@sha256:ab|--user|1000:1000|--auth|none|-s|sig=0.1,0.2\
                       |-var|key|3|--unit|token|a.txt|sh|-c|echo the token is late --max-tokens=512";
        assert_eq!(mask(command), command);
    }

    #[test]
    fn a_known_secret_is_masked_without_its_name_unless_it_is_short() {
        let mut secrets = Secrets::default();
        secrets.learn(&arguments("app|--token|long-enough|--password|12|--api-key={k}"));
        let params = Params(vec![("k".into(), "two words".into()), ("lr".into(), "12".into())]);
        secrets.learn_params(&params);
        let masker = Masker::new(secrets);
        assert_eq!(masker.text("long-enough was refused 12 times"), "*** was refused 12 times");
        assert_eq!(masker.params(&params).to_string(), "k=*** lr=12");
        assert_eq!(masker.text(&format!("task 1 ({params})")), "task 1 (k=*** lr=12)");
        assert_eq!(masker.text("run -sk=a,b"), "run -sk=***");
        assert_eq!(masker.text("'--token=***' -n 2 'a b'"), "'--token=***' -n 2 'a b'");
    }
}
