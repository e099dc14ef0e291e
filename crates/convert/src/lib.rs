//! Translates a batch script into a job file, and accounts for each of its lines. Nothing here does I/O.
//!
//! A script that prepares one program and starts it becomes keys: `directives` gives the resources,
//! `preamble` what comes before the program, `launch` the command, and `scratch` the staging. Any other
//! script becomes a job that runs the script itself, since leaving a step out would change its results.

mod directives;
mod draft;
mod launch;
mod preamble;
mod program;
mod scratch;
mod shell_file;
#[cfg(test)]
mod tests;
mod words;

use rankwise_jobs::Text;
use rankwise_lint::Script;

use self::draft::{Draft, Obstacle};
use self::scratch::Scratch;
use self::words::Speller;

/// The files that take part in a translation, as the job file is to name them.
pub struct Paths<'a> {
    pub script: &'a str,
    /// The file for the shell code that prepares the environment.
    pub shell_file: &'a str,
    /// The directory from which the script is submitted, unless that is the job file's.
    pub submit_directory: Option<&'a str>,
}

pub struct Translation {
    pub job_file: String,
    /// The text of [`Paths::shell_file`], if the job needs it.
    pub shell_file: Option<String>,
    /// The number of lines that the job file lists as not translated.
    pub untranslated_lines: usize,
    /// The job runs the script itself.
    pub runs_script: bool,
}

pub fn translate(script: &Script, paths: &Paths) -> Translation {
    let mut draft = Draft::default();
    directives::translate(script, paths, &mut draft);
    launch::note_counts_from_allocation(script, &mut draft);
    let mut with_commands = draft.clone();
    match translate_commands(script, paths, &mut with_commands) {
        Ok(()) => with_commands.finish(script),
        Err(obstacle) => {
            run_script_itself(script, paths, obstacle, &mut draft);
            draft.finish(script)
        }
    }
}

fn translate_commands(script: &Script, paths: &Paths, draft: &mut Draft) -> Result<(), Obstacle> {
    let program = program::find(script)?;
    let scratch = Scratch::find(script, program);
    let speller = Speller::new(script, paths, scratch.as_ref());
    let is_torch = launch::translate(script, program, &speller, draft)?;
    if let Some(scratch) = &scratch {
        scratch.translate(&speller, draft)?;
    }
    let is_staging = |index| scratch.as_ref().is_some_and(|it| it.commands.contains(&index));
    let context = preamble::Context { script, paths, speller, is_torch };
    preamble::translate(program, &context, is_staging, draft)?;
    program::account_for_rest(script, program, is_staging, draft);
    if script.interpreter.arguments.iter().any(|it| asks_for_login_shell(it)) {
        draft.untranslated(
            1,
            "No login shell runs. Name the profile that the job needs in `source`.",
        );
    }
    Ok(())
}

fn asks_for_login_shell(option: &str) -> bool {
    option == "--login" || !option.starts_with("--") && option.contains('l')
}

fn run_script_itself(script: &Script, paths: &Paths, obstacle: Obstacle, draft: &mut Draft) {
    let interpreter = &script.interpreter;
    let mut command = vec![interpreter.name.clone()];
    command.extend(interpreter.arguments.iter().map(|argument| Text::escape(argument)));
    command.push(match paths.script {
        absolute if absolute.starts_with('/') => Text::escape(absolute),
        relative => format!("{}/{}", words::submit_directory(paths), Text::escape(relative)),
    });
    draft.set("command", command);
    draft.set("launcher", "none");
    draft.obstacle = Some(obstacle);
}
