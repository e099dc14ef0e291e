//! An input that is not where the script says, although the directory above it is.

use itertools::Itertools;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::wording::excerpt;

const EXTENSIONS: [&str; 5] = [".py", ".toml", ".yaml", ".yml", ".sif"];
const MAX_PATHS: usize = 100;

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    let commands = &script.commands()[..script.commands_in_submit_directory()];
    let may_create_files = |name: &str| {
        ["cp", "mv", "ln", "git", "tar", "unzip", "rsync", "wget", "curl", "cat", "sed", "tee"]
            .contains(&name)
    };
    let first_work = script
        .work()
        .find(|(_, it)| !it.scope.is_in_substitution && it.words.len() > 1)
        .map_or(0, |(index, _)| index + 1);
    let unchanged =
        commands.iter().take(first_work).take_while(|it| !it.name().is_some_and(may_create_files));
    let paths = unchanged.flat_map(|command| {
        let defaults = command
            .reads
            .iter()
            .filter_map(|read| Some((read.default_text.as_deref()?, read.line)));
        let words = command
            .words
            .iter()
            .filter(|it| it.is_single)
            .filter_map(|word| Some((word.text()?, word.line)));
        defaults.chain(words)
    });
    let inputs =
        paths.filter(|(path, _)| EXTENSIONS.iter().any(|extension| path.ends_with(extension)));
    for (path, line) in inputs.unique_by(|&(path, _)| path).take(MAX_PATHS) {
        // If the first directory is missing too, the script is to be submitted from somewhere else.
        let first_directory = path.trim_start_matches("./").split_once('/').map(|(first, _)| first);
        if first_directory.is_some_and(|it| !["", ".."].contains(&it) && context.files.exists(it))
            && !context.files.exists(path)
        {
            let message = format!(
                "{} does not exist, so the job fails once it has waited in the queue",
                excerpt(path)
            );
            report.info(
                Code::MissingFile,
                line,
                message,
                "Correct the path, unless the job creates this file.",
            );
        }
    }
}
