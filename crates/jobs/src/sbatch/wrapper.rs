//! The file that sbatch gets in place of a user's script.
//!
//! It has the script's directives, one command that becomes rankwise, and then the whole script. So
//! Slurm and a site's filters see all that they would have seen, and the script travels with its job:
//! it runs even if its record, or rankwise itself, cannot be reached from the node.

use memchr::memmem;
use rankwise_model::env::Env;

use super::{Directives, Refusal};
use crate::shell;

/// The user's script starts after this line.
const MARKER: &str =
    "\n# rankwise runs the rest of this file, which is the script as it was submitted.\n";

/// Returns a script that runs `argv`, followed by its own path and its arguments. A script that
/// sbatch will refuse is returned as it is, so that sbatch says why.
pub fn wrap(script: &[u8], argv: &[String], env: &Env) -> Vec<u8> {
    if !Refusal::all_in(script).is_empty() {
        return script.to_vec();
    }
    let text = String::from_utf8_lossy(script);
    let header_lines = Directives::parse(&text).first_command_line.map(|line| line as usize - 1);
    let lines = script.split_inclusive(|&byte| byte == b'\n');
    // With -p, bash leaves the file in `BASH_ENV` to the script's own shell, but it would also reset
    // exported shell options.
    let exports_options = env.has("SHELLOPTS") || env.has("BASHOPTS");
    let mut wrapper = Vec::from(if exports_options { "#!/bin/bash\n" } else { "#!/bin/bash -p\n" });
    // Each directive keeps its line, which sbatch names in its errors.
    wrapper.extend(lines.take(header_lines.unwrap_or(usize::MAX)).skip(1).flatten());

    let first_line = text.lines().next().unwrap_or_default().trim_start_matches("#!").trim();
    // Linux passes the rest of the line to the interpreter as one argument.
    let interpreter = first_line.splitn(2, [' ', '\t']).map(str::trim);
    let commands = format!(
        "\nset +p\n\
         shopt -s execfail\n\
         exec {} \"$0\" \"$@\"\n\
         exec {} <(sed '1,/^{}$/d' \"$0\") \"$@\"\n\
         exit 127{MARKER}",
        shell::join(argv),
        shell::join(interpreter),
        MARKER.trim(),
    );
    wrapper.extend(commands.as_bytes());
    wrapper.extend(script);
    wrapper
}

/// Returns the user's script in a file that [`wrap`] has made.
pub fn unwrap(wrapper: &[u8]) -> Option<&[u8]> {
    let end_of_commands = format!("\nexit 127{MARKER}");
    memmem::find(wrapper, end_of_commands.as_bytes())
        .map(|start| &wrapper[start + end_of_commands.len()..])
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_wrapper_has_the_same_directives_on_the_same_lines_and_gives_the_script_back() {
        for script in [
            &b"#!/usr/bin/env python\n# caf\xe9\n\n#SBATCH -J 'a b'\nimport os\n#SBATCH -N 2"[..],
            b"#!/bin/sh\n#SBATCH --time=5",
        ] {
            let wrapper = wrap(script, &["rankwise".to_owned()], &Env::default());
            let [own, original] = [&wrapper[..], script]
                .map(|text| Directives::parse(&String::from_utf8_lossy(text)).options().clone());
            assert_eq!(own.settings.len(), 1);
            assert_eq!(own.settings, original.settings);
            assert_eq!(unwrap(&wrapper), Some(script));
        }
        assert_eq!(wrap(b"echo\n", &[], &Env::default()), b"echo\n");
    }

    #[test]
    fn the_script_runs_on_a_node_that_cannot_reach_rankwise() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = b"#!/bin/bash -e\n#SBATCH -N 1\necho \"$LINENO $2\"\n(exit 7)\necho never";
        std::fs::write(&file, wrap(script, &["/no/such/rankwise".to_owned()], &Env::default()))
            .unwrap();
        let ran = Command::new("bash").arg(file.path()).args(["a", "b c"]).output().unwrap();
        assert_eq!((&ran.stdout[..], ran.status.code()), (&b"3 b c\n"[..], Some(7)));
    }
}
