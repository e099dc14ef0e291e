//! The bash scripts that load a job's `source` files and modules.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::shell::{join, quote};

/// Defines `module`, which is a shell function that a job's shell may not have inherited.
const FIND_MODULE: &str = r#"for init in "${MODULESHOME-}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod,z00-lmod}.sh /usr/share/lmod/lmod/init/bash; do
  if type module &>/dev/null; then break; elif [[ -r $init ]]; then source "$init"; fi
done
unset init
"#;

/// Reports each failed command as a line `\036STATUS LINE FILE`, which `Transcript` reads.
///
/// The handler writes to standard error, so a probe such as `nvcc -V 2>/dev/null || ...` is not
/// reported. The trap sees only failures that the file does not handle. It leaves out those inside
/// other files' functions, such as conda's, which fail as a whole if it matters.
const REPORT_FAILURES: &str = r#"exec 97>&2
command_not_found_handle() {
  printf '%s: line %d: %s: command not found\n' "${BASH_SOURCE[1]-}" "${BASH_LINENO[0]}" "$1" >&2
  printf '\036%d %d %s\n' 127 "${BASH_LINENO[0]}" "${BASH_SOURCE[1]-}" >&2
  return 127
}
rankwise_failed() {
  local status=$1 sources_one_file='^(source|\.) +[^ ]+$'
  [[ ${FUNCNAME[1]-} = source || ${BASH_SOURCE[1]-} = "$rankwise_file" ]] || return 0
  [[ $3 =~ $sources_one_file && ! -e $2 ]] && status=127
  printf '\036%d %d %s\n' "$status" "${BASH_LINENO[0]}" "${BASH_SOURCE[1]}" >&97
}
"#;
const TRAP_FAILURES: &str = r#"set -E; trap 'rankwise_failed $? "$_" "$BASH_COMMAND"' ERR"#;

fn source_step(file: &Path) -> String {
    join(["source", &file.to_string_lossy()])
}

fn module_step(module: &str) -> String {
    join(["module", "load", module])
}

/// Returns the script that loads the files and modules, and then replaces itself with `argv`. It stops
/// at the first step that fails, and reports that as a line `\036step STATUS COMMAND`.
pub(super) fn load_script(source: &[PathBuf], modules: &[String], argv: &[&str]) -> String {
    let stop = |step: &str, status: &str| {
        let step = quote(&step.replace('\n', " ")).into_owned();
        format!(r"{{ printf '\036step %d %s\n' {status} {step} >&2; exit 1; }}")
    };
    let mut script = format!("{FIND_MODULE}{REPORT_FAILURES}");
    for file in source {
        // Inside `source FILE || ...`, bash would run no trap.
        let step = source_step(file);
        script += &format!(
            "rankwise_file={}; {TRAP_FAILURES}\n{step}\nrankwise_status=$?; set +eE; trap - ERR\n\
             ((rankwise_status == 0)) || {}\n",
            quote(&file.to_string_lossy()),
            stop(&step, "\"$rankwise_status\"")
        );
    }
    script +=
        "unset -f command_not_found_handle rankwise_failed; unset rankwise_file rankwise_status\n";
    for step in modules.iter().map(|module| module_step(module)) {
        script += &format!("{step} || {}\n", stop(&step, "\"$?\""));
    }
    script + &format!("exec {}\n", join(argv))
}

/// Returns the script of `rankwise shell`. It loads the files and modules in `directory`, and then
/// replaces itself with `argv`, or with the user's shell if `argv` is empty.
///
/// `env` pairs each variable to set with another variable that holds its value as shell code, since
/// all users can read a command line.
pub fn session_script(
    directory: &Path,
    source: &[PathBuf],
    modules: &[String],
    env: &[(&str, String)],
    argv: &[String],
) -> String {
    // An interactive shell is worth having even if a module is missing.
    let on_failure = if argv.is_empty() { ":" } else { "exit 1" };
    let mut setup = format!("cd {}\n{FIND_MODULE}", quote(&directory.to_string_lossy()));
    let source_steps = source.iter().map(|file| source_step(file));
    for step in source_steps.chain(modules.iter().map(|module| module_step(module))) {
        let report = format!("echo {} \"failed with status $?\" >&2", quote(&step));
        setup += &format!("{step} || {{ {report}; {on_failure}; }}\n");
    }
    if !env.is_empty() {
        // One `export` expands all values before it changes a variable.
        let settings = env.iter().map(|(name, holder)| format!("{name}=${holder}")).join(" ");
        let holders = env.iter().map(|(_, holder)| holder).join(" ");
        setup += &format!("eval \"export {settings}\" || {on_failure}\nunset {holders}\n");
    }
    if !argv.is_empty() {
        return format!("{{\n{setup}}} >&2\nexec {}\n", join(argv));
    }
    // bash loads the modules after ~/.bashrc, which may purge them.
    let rcfile = quote(&format!("[ ! -r ~/.bashrc ] || source ~/.bashrc\n{setup}")).into_owned();
    format!(
        "if [[ ${{SHELL:-bash}} = *bash && -t 0 ]]; then exec bash --rcfile <(printf %s {rcfile}); fi\n\
         {setup}exec \"${{SHELL:-bash}}\"\n"
    )
}
