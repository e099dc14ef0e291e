//! `rankwise init`: writes a job file to start from, or the one that a batch script stands for.

use std::path::{Path, PathBuf};

use rankwise_convert::{Paths, translate};
use rankwise_jobs::sbatch::read_script;
use rankwise_jobs::{Layer, STARTER, repository_around, schema, shell};
use rankwise_lint::Script;
use rankwise_model::counted;
use rankwise_model::env::Env;

use crate::commands::lint;
use crate::exit::{BadInput, Exit};
use crate::flags::check_bind;
use crate::output;

/// The first line of the new job file points editors to this file.
const SCHEMA_FILE: &str = "job.schema.json";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise init && rankwise run job.toml
  rankwise init --from job.sh
  rankwise init --schema > job.schema.json")]
pub struct Args {
    /// The file to write; job.schema.json is written beside it, for editors
    #[arg(default_value = "job.toml")]
    file: PathBuf,

    /// Translate this batch script, and list in comments what cannot be translated
    #[arg(long, value_name = "SCRIPT", conflicts_with = "schema")]
    from: Option<PathBuf>,

    /// Only print the JSON Schema of job files
    #[arg(long)]
    schema: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let schema = format!("{:#}\n", schema());
    if args.schema {
        return output::print(&schema).map(|()| Exit::Success);
    }
    let name = args.file.display();
    match &args.from {
        Some(script) => write_translation(script, &args.file)?,
        None => {
            let shown = name.to_string().replace(char::is_control, " ");
            let mut text = STARTER.replace("job.toml", &shown);
            if repository_around(&std::path::absolute(&args.file)?).is_some() {
                text = text.replace("# snapshot = true", "snapshot = true  ");
            }
            write_new(&args.file, &text)?;
            output::note(format_args!("Wrote {name}. To try it, run: rankwise run {name}"));
        }
    }
    output::write_new(&args.file.with_file_name(SCHEMA_FILE), &schema)?;
    Ok(Exit::Success)
}

fn write_new(file: &Path, text: &str) -> anyhow::Result<()> {
    if output::write_new(file, text)? { Ok(()) } else { Err(exists_already(file).into()) }
}

fn exists_already(file: &Path) -> BadInput {
    let file = file.display();
    BadInput(format!("{file} exists already. To write another file, run: rankwise init FILE"))
}

fn write_translation(script_file: &Path, file: &Path) -> anyhow::Result<()> {
    let script_name = script_file.to_string_lossy();
    let bytes =
        read_script(script_file).map_err(|error| BadInput(format!("{script_name}: {error}.")))?;
    if let Some(line) = first_undecodable_line(&bytes) {
        let message =
            format!("{script_name}:{line}: the line is not UTF-8, which a job file must be.");
        return Err(BadInput(message).into());
    }
    lint::note_findings(script_file, &bytes, &[]);
    let script = Script::parse(&script_name, &bytes, &Env::default());
    let refuse = |reason| BadInput(format!("{script_name} is not translated, since {reason}."));
    if bytes.contains(&0) {
        return Err(refuse("it has a NUL byte").into());
    }
    if script.directives.first_command_line.is_none() {
        return Err(refuse("it has no commands").into());
    }

    let here = std::env::current_dir()?;
    let is_elsewhere = here.join(file).parent() != Some(&here);
    let shell_file = file.with_extension("env.sh");
    let paths = Paths {
        script: &script_name,
        shell_file: &shell_file.file_name().unwrap_or_default().to_string_lossy(),
        submit_directory: here.to_str().filter(|_| is_elsewhere),
    };
    let translation = translate(&script, &paths);
    if translation.shell_file.is_some() && shell_file.exists() {
        return Err(exists_already(&shell_file).into());
    }
    write_new(file, &format!("#:schema ./{SCHEMA_FILE}\n{}", translation.job_file))?;
    let mut written = file.display().to_string();
    if let Some(text) = &translation.shell_file {
        write_new(&shell_file, text)?;
        written += &format!(" and {}", shell_file.display());
    }

    if translation.runs_script {
        output::note(
            "warning: the commands could not become keys, so the job runs the script itself.",
        );
    }
    if translation.untranslated_lines > 0 {
        let lines = counted(translation.untranslated_lines, "line");
        output::note(format_args!("warning: {lines} of {script_name} could not be translated."));
    }
    let resolve = |layer| rankwise_jobs::resolve(&[layer], &check_bind).map(drop);
    if let Err(error) = Layer::read(file).and_then(resolve) {
        output::note(format_args!("warning: the job will not run as it is: {error}"));
    }
    output::note(format_args!(
        "Wrote {written}. Read the comments at the top, and then run: rankwise submit --dry-run {}",
        shell::quote(&file.to_string_lossy())
    ));
    Ok(())
}

/// Returns the number of the first line that is not UTF-8. In a comment, that does no harm.
fn first_undecodable_line(script: &[u8]) -> Option<usize> {
    let is_comment =
        |line: &[u8]| line.trim_ascii_start().starts_with(b"#") && !line.starts_with(b"#SBATCH");
    let mut lines = script.split(|&byte| byte == b'\n');
    lines.position(|line| !is_comment(line) && str::from_utf8(line).is_err()).map(|at| at + 1)
}
