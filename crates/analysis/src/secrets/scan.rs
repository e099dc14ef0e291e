//! Finds the secrets in a command's arguments, and in text that quotes a command.

use std::ops::Range;

use itertools::Itertools;
use regex::{Regex, regex};

use super::names::Secrecy;

pub(super) const MASK: &str = "***";

/// A name, and what may separate it from its value: `--token x`, `TOKEN=x`, `"token": "x"`.
fn name_regex() -> &'static Regex {
    regex!(r#"([A-Za-z_-][A-Za-z0-9_.-]*)(?:\\?["'])?([ \t]*[=:][ \t]*|(?:\s|\\\n)+|,\s*)"#)
}

/// One word of a shell script, with its quotes, and with the scheme of an HTTP header before it.
fn value_regex() -> &'static Regex {
    regex!(
        r#"(?x)^ (?:(?:Bearer|Basic|[Tt]oken)\ +)?
           (?: '[^']*' | \\"[^"]*" | "(?:\\.|[^"\\])*" | \\. | ^["'] | [^\s'";&|)] )+"#
    )
}

/// Secrets that need no name. Each alternative has one group, which is the secret.
fn unnamed_regex() -> &'static Regex {
    regex!(
        r"(?x) ://([^/\s]+)@    # the credentials in a URL
        | (?-u:\b) ((?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-) [A-Za-z0-9_-]{30,})
        | (?-u:\b) (eyJ[A-Za-z0-9_-]{10,} \. [A-Za-z0-9_.-]{20,})    # a JSON Web Token
        | (?-u:\b) login \ + ([A-Za-z0-9_-]{20,})    # as in `wandb login KEY`"
    )
}

/// The start of a digest. In `docker://ubuntu@sha256:...`, the name of an image stands where a URL has its credentials.
const IMAGE_DIGEST: &str = "@sha256:";

/// These options take a variable's name and its value as two words, as in LAMMPS's `-var NAME VALUE`,
/// `mpiexec -genv NAME VALUE` and csh's `setenv NAME VALUE`.
const VARIABLE_SETTERS: [&str; 15] = [
    "-v", "-var", "--var", "-set", "--set", "-env", "--env", "-genv", "--genv", "--setenv",
    "setenv", "--define", "--arg", "--param", "-p",
];

/// A value that is to be masked, and what its name says of it.
pub(super) struct Secret {
    pub range: Range<usize>,
    pub secrecy: Secrecy,
}

/// Finds secrets with a function that gives the secrecy of an option, a variable or a parameter by name.
pub(super) struct Scanner<F>(pub F);

impl<F: Fn(&str) -> Secrecy> Scanner<F> {
    /// Returns the secrets in a script or a sentence, in order and without overlap.
    pub(super) fn in_text(&self, text: &str) -> Vec<Secret> {
        let mut secrets = unnamed_regex()
            .captures_iter(text)
            .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
            .filter(|range| !text[range.end..].starts_with(IMAGE_DIGEST))
            .map(|range| Secret { range, secrecy: Secrecy::Secret })
            .collect_vec();
        let mut position = 0;
        let mut follows_setter = false;
        while let Some(found) = name_regex().captures_at(text, position) {
            let skipped = &text[position..found.get_match().start()];
            let is_variable = follows_setter && skipped.trim_matches(['"', '\'', '\\']).is_empty();
            follows_setter = VARIABLE_SETTERS.contains(&&found[1]);
            position = found.get_match().end();
            let is_assigned = is_variable || found[2].contains(['=', ':']);
            if let Some(length) = self.secret_after(&found[1], is_assigned, &text[position..]) {
                secrets.push(self.value_of(&found[1], position..position + length));
                position += length;
            }
        }
        let in_order = secrets.into_iter().sorted_by_key(|secret| secret.range.start);
        in_order
            .coalesce(|one, next| {
                if next.range.start <= one.range.end {
                    let range = one.range.start..one.range.end.max(next.range.end);
                    Ok(Secret { range, secrecy: one.secrecy.max(next.secrecy) })
                } else {
                    Err((one, next))
                }
            })
            .collect()
    }

    fn value_of(&self, name: &str, range: Range<usize>) -> Secret {
        // The value of `-u` or `login` is a secret by its form, whatever the name says.
        let secrecy = match (self.0)(name) {
            Secrecy::Public => Secrecy::Secret,
            of_name => of_name,
        };
        Secret { range, secrecy }
    }

    /// Returns the length of the secret at the start of `rest`, if `name` announces one.
    /// `is_assigned` says that `rest` starts with the value of `name`, even if that is no option.
    fn secret_after(&self, name: &str, is_assigned: bool, rest: &str) -> Option<usize> {
        // In `'--token=***' 'next'`, the quote after the mask ends the word and opens nothing.
        if rest.strip_prefix(MASK).is_some_and(|after| after.starts_with('\'')) {
            return None;
        }
        let value = || Some(value_regex().find(rest)?.as_str());
        let secret = if is_assigned && (self.0)(name) != Secrecy::Public {
            value().filter(|value| (self.0)(name).hides(value))?
        } else if name.starts_with('-') {
            value().filter(|value| self.is_secret_of_option(name, value))?
        } else {
            return None;
        };
        Some(secret.len())
    }

    /// Returns the secrets in one argument, which follows the `earlier` ones.
    pub(super) fn in_argument(&self, earlier: &[String], argument: &str) -> Vec<Secret> {
        let previous = earlier.last().map_or("", String::as_str);
        // No shell splits an argument, so a secret reaches to its end, whatever characters it has.
        let to_the_end = |name, start| vec![self.value_of(name, start..argument.len())];
        let is_name = |word: &str| !word.contains(|c: char| c.is_whitespace() || "=?".contains(c));
        let is_option = previous.starts_with('-') && is_name(previous);
        let is_login_key =
            previous == "login" && unnamed_regex().is_match(&format!("login {argument}"));
        let is_variable = is_name(previous)
            && matches!(earlier, [.., setter, _] if VARIABLE_SETTERS.contains(&setter.as_str()));
        if is_login_key
            || (is_option || is_variable) && self.is_secret_of_option(previous, argument)
        {
            return to_the_end(previous, 0);
        }
        let is_script = is_option && !previous.starts_with("--") && previous.ends_with('c');
        match argument.split_once('=') {
            Some((name, value)) if !is_script && is_name(name) && (self.0)(name).hides(value) => {
                to_the_end(name, name.len() + 1)
            }
            _ => self.in_text(argument),
        }
    }

    /// Checks that `word`, which follows `option`, is a secret value of it and not the next option.
    fn is_secret_of_option(&self, option: &str, word: &str) -> bool {
        match option {
            // As in `curl -u name:password`.
            "-u" | "--user" => word.contains(':') && Secrecy::Ambiguous.hides(word),
            _ => (self.0)(option).hides(word) && !word.starts_with("--"),
        }
    }
}
