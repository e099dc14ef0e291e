//! Reads a call of srun in a user's batch script, to find where a supervisor can go.
//!
//! A mistake here would break a script that works. So a call is left alone unless its tasks are sure
//! to see the same files as the script does.

use std::path::{Path, PathBuf};

use rankwise_model::env::Env;

use crate::sbatch::{Argument, Getopt, OptionTable};

/// With these options the program is not simply executed, it runs in a container, or a script of the
/// user's gets to see its command line or the step's name.
const OPTIONS_AGAINST_WRAPPERS: [&str; 11] = [
    "bcast",
    "container",
    "container-id",
    "runtime",
    "multi-prog",
    "pty",
    "jobid",
    "no-allocate",
    "prolog",
    "epilog",
    "task-prolog",
];
/// The same as variables. A site's plugin passes the options that sbatch got on to each step.
const VARIABLES_AGAINST_WRAPPERS: [&str; 5] =
    ["SLURM_BCAST", "SLURM_CONTAINER", "PYXIS_", "SLURM_SPANK_", "_SLURM_SPANK_OPTION_"];

pub struct SrunCall {
    /// The position of the program among srun's arguments.
    pub program_position: usize,
    /// The step's name is given, so that it does not follow from the program.
    pub has_name: bool,
    /// The tasks' working directory, if an option sets it.
    pub workdir: Option<PathBuf>,
}

impl SrunCall {
    /// Returns `None` if a wrapper before the program could change what the call does.
    pub fn read(arguments: &[&str], env: &Env) -> Option<Self> {
        let is_against =
            |name: &str| VARIABLES_AGAINST_WRAPPERS.iter().any(|it| name.starts_with(it));
        // A lone colon starts another component of a heterogeneous step.
        if arguments.contains(&":") || env.names().any(is_against) {
            return None;
        }
        let workdir = env.get("SLURM_REMOTE_CWD").or(env.get("SLURM_WORKING_DIR"));
        let mut call =
            Self { program_position: 0, has_name: false, workdir: workdir.map(Into::into) };
        for (position, argument) in Getopt::new(OptionTable::Srun, arguments) {
            match argument {
                Argument::Operand => return Some(Self { program_position: position, ..call }),
                Argument::Known { name, .. } if OPTIONS_AGAINST_WRAPPERS.contains(&name) => break,
                Argument::Known { name: "job-name", .. } => call.has_name = true,
                Argument::Known { name: "chdir", value: Some(value) } => {
                    call.workdir = Some(arguments[value.word][value.offset..].into());
                }
                Argument::Known { .. } => {}
                // A site's own option may start a container, as those of pyxis do.
                Argument::Unknown { .. } | Argument::Invalid(_) => break,
            }
        }
        None
    }
}

/// Returns the file that slurmstepd executes for `program`, which is also the task's `argv[0]`.
pub fn task_program(program: &str, workdir: &Path, env: &Env) -> PathBuf {
    if program.starts_with('.') {
        return format!("{}/{program}", workdir.display()).into();
    }
    let folders = env.get("PATH").unwrap_or_default().split(':').filter(|it| !it.is_empty());
    let mut files = folders.map(|folder| PathBuf::from(format!("{folder}/{program}")));
    let is_file = |file: &PathBuf| workdir.join(file).metadata().is_ok_and(|it| !it.is_dir());
    let on_path = if program.starts_with('/') { None } else { files.find(is_file) };
    on_path.unwrap_or(program.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(line: &str, variable: &str) -> Option<String> {
        let arguments = Vec::from_iter(line.split(' '));
        let call = SrunCall::read(&arguments, &Env::from_iter([(variable, "1")]))?;
        Some(arguments[call.program_position].to_owned())
    }

    #[test]
    fn the_program_follows_all_of_slurms_own_options() {
        for line in
            ["app -n 4", "-ln 4 -K1 --export NONE --exclusive app", "--ntasks-per-n 2 -- app"]
        {
            assert_eq!(program(line, "A").as_deref(), Some("app"), "{line}");
        }
    }

    #[test]
    fn a_call_that_a_wrapper_could_break_is_left_alone() {
        for line in ["-n 4", "--multi-prog a.conf", "--container-image=x app", "-n1 a : -n2 b"] {
            assert_eq!(program(line, "A"), None, "{line}");
        }
        assert_eq!(program("app", "PYXIS_CONTAINER_IMAGE"), None);
    }

    #[test]
    fn a_program_is_found_as_slurmstepd_finds_it() {
        let env = Env::from_iter([("PATH", "/nowhere::/bin")]);
        let files =
            ["sh", "./app", "a.out", "/opt/sh"].map(|it| task_program(it, "/w".as_ref(), &env));
        assert_eq!(files.map(PathBuf::into_os_string), ["/bin/sh", "/w/./app", "a.out", "/opt/sh"]);
    }
}
