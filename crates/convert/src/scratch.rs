//! Recognizes a script that makes a directory on scratch, copies inputs into it, copies one folder
//! of results back, and removes it. That becomes `[stage]` and `output-dir`.

use rankwise_lint::Script;
use rankwise_lint::shell::{Command, Part, Value};

use crate::draft::{Draft, Obstacle};
use crate::words::Speller;

pub(crate) struct Scratch<'a> {
    /// The indices of the commands that the staging replaces.
    pub commands: Vec<usize>,
    directory: &'a Value,
    removal: &'a Command,
    inputs: Vec<(&'a Command, &'a Value)>,
    output: Option<Output<'a>>,
}

struct Output<'a> {
    copy: &'a Command,
    /// The folder's path inside the scratch directory, with its leading slash.
    folder: String,
    destination: &'a Value,
}

impl<'a> Scratch<'a> {
    /// Returns `None` if the script does anything else with its scratch directory.
    pub(crate) fn find(script: &'a Script, program: usize) -> Option<Self> {
        let commands = script.commands();
        let is_made = |path: &Value| {
            commands[..program]
                .iter()
                .any(|it| it.is("mkdir") && it.operands().any(|made| inside(made, path).is_some()))
        };
        let (removal, directory) =
            commands[program..].iter().filter(|it| it.is("rm")).find_map(|rm| {
                let [path] = Vec::from_iter(rm.operands())[..] else { return None };
                is_made(path).then_some((rm, path))
            })?;
        let mut scratch =
            Self { commands: Vec::new(), directory, removal, inputs: Vec::new(), output: None };
        let mut made_folders = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            let operands = Vec::from_iter(command.operands());
            let touches = operands.iter().any(|operand| inside(operand, directory).is_some());
            if index == program || !touches || command.only_prints() {
                continue;
            }
            let folder_of = |path| inside(path, directory);
            match (command.name()?, &operands[..]) {
                _ if !command.scope.is_unconditional() => return None,
                ("mkdir", _) if index < program => {
                    made_folders.extend(
                        operands.iter().map(|&it| folder_of(it)).collect::<Option<Vec<_>>>()?,
                    );
                }
                ("cp", [inputs @ .., target])
                    if index < program && folder_of(target)?.is_empty() =>
                {
                    scratch.inputs.extend(inputs.iter().map(|&input| (command, input)));
                }
                ("cp", &[source, destination]) if index > program && scratch.output.is_none() => {
                    let folder = folder_of(source)
                        .filter(|it| !it.is_empty() && !it.contains(['*', '$']))?;
                    scratch.output = Some(Output { copy: command, folder, destination });
                }
                _ if std::ptr::eq(command, removal) => {}
                _ => return None,
            }
            scratch.commands.push(index);
        }
        // `{output}` exists before the program starts, so the script must have made its folder too.
        made_folders.retain(|folder| !folder.is_empty());
        made_folders.iter().eq(scratch.output.as_ref().map(|it| &it.folder)).then_some(scratch)
    }

    /// Splits a value into the placeholder for the scratch directory at its start, if any, and the rest.
    pub(crate) fn replace(&self, value: &Value) -> (Option<String>, Vec<Part>) {
        let Some(mut rest) = after(value, self.directory) else {
            return (None, value.parts().to_vec());
        };
        let mut start = "{input}".to_owned();
        if let (Some(Output { folder, .. }), Some(Part::Text(text))) =
            (&self.output, rest.first_mut())
        {
            match text.strip_prefix(folder.as_str()) {
                Some(later) if is_boundary(later) => {
                    start = "{output}".to_owned();
                    *text = later.to_owned();
                }
                // A container that mounts the scratch directory must find the output's folder in it.
                _ if text.starts_with(":/") && !text[1..].contains([':', ',']) => {
                    start = format!("{{input}}{text},{{output}}{text}{folder}");
                    text.clear();
                }
                _ => {}
            }
        }
        rest.retain(|part| *part != Part::Text(String::new()));
        (Some(start), rest)
    }

    /// Returns whether the value names the scratch directory anywhere but at its start.
    pub(crate) fn is_buried_in(&self, value: &Value) -> bool {
        value.to_string().rfind(&self.directory.to_string()).is_some_and(|at| at > 0)
    }

    pub(crate) fn translate(&self, speller: &Speller, draft: &mut Draft) -> Result<(), Obstacle> {
        let needs_shell = |command| Obstacle::at(command, "its copying to scratch needs a shell");
        let parent = common_parent(self.directory).ok_or_else(|| needs_shell(self.removal))?;
        draft.set("stage.scratch", parent);
        draft.replaced(self.removal.line, "rankwise removes scratch once the output is safe.");
        for &(command, input) in &self.inputs {
            let path = speller
                .value(input)
                .and_then(|it| it.literal())
                .filter(|it| !it.contains(['*', '?']));
            draft.push("stage.inputs", path.ok_or_else(|| needs_shell(command))?);
        }
        if let Some(Output { copy, destination, .. }) = &self.output {
            let directory =
                destination.text().map(str::to_owned).or_else(|| common_parent(destination));
            let directory = directory.ok_or_else(|| needs_shell(copy))?;
            draft.set("stage.output", true);
            draft.set("output-dir", directory);
            draft.replaced(copy.line, "Each attempt's output goes to a folder of its own in output-dir, also at the time limit.");
        }
        Ok(())
    }
}

/// Returns the directory in which all jobs make this path, with `${VARIABLES}`.
fn common_parent(path: &Value) -> Option<String> {
    let text = path.to_string();
    let common = &text[..text.find("${SLURM_").or(text.find("$(")).unwrap_or(text.len())];
    let (parent, _) = common.rsplit_once('/')?;
    (!parent.is_empty() && !parent.contains(":-")).then(|| parent.to_owned())
}

/// Returns the rest of `path` after `directory`, such as `/output`, if it is inside.
fn inside(path: &Value, directory: &Value) -> Option<String> {
    let (path, directory) = (path.to_string(), directory.to_string());
    let rest =
        path.strip_prefix(directory.trim_end_matches('/')).filter(|rest| is_boundary(rest))?;
    Some(rest.trim_end_matches('/').to_owned())
}

fn is_boundary(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(['/', ':'])
}

/// Returns the parts of `value` that follow `directory`.
fn after(value: &Value, directory: &Value) -> Option<Vec<Part>> {
    inside(value, directory)?;
    let mut skipped = directory.to_string().trim_end_matches('/').len();
    let mut rest = Vec::new();
    for part in value.parts() {
        match part {
            _ if skipped == 0 => rest.push(part.clone()),
            Part::Text(text) if text.len() > skipped => {
                rest.push(Part::Text(text[std::mem::take(&mut skipped)..].to_owned()));
            }
            Part::Text(text) => skipped -= text.len(),
            Part::Unknown(unknown) => skipped = skipped.checked_sub(unknown.source.len())?,
        }
    }
    Some(rest)
}
