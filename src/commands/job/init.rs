//! `rankwise init`: writes a job file to start from.

use std::path::PathBuf;

use rankwise_jobs::{STARTER, schema};

use crate::exit::{BadInput, Exit};
use crate::output;

/// The first line of the new job file points editors to this file.
const SCHEMA_FILE: &str = "job.schema.json";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise init && rankwise run job.toml
  rankwise init --schema > job.schema.json")]
pub struct Args {
    /// The file to write; job.schema.json is written beside it, for editors
    #[arg(default_value = "job.toml")]
    file: PathBuf,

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
    let text = STARTER.replace("job.toml", &name.to_string().replace(char::is_control, " "));
    if !output::write_new(&args.file, &text)? {
        return Err(BadInput(format!(
            "{name} exists already. To write another file, run: rankwise init FILE"
        ))
        .into());
    }
    output::write_new(&args.file.with_file_name(SCHEMA_FILE), &schema)?;
    output::note(format_args!("Wrote {name}. To try it, run: rankwise run {name}"));
    Ok(Exit::Success)
}
