//! The name under which a run is listed and found.

use std::path::Path;

use rankwise_jobs::name_of_command;
use rankwise_model::run::Header;
use rankwise_record::JobRecord;
use serde::Deserialize;

/// Returns the name of the run in `directory`, unless its record cannot be read.
pub fn name_of_run(directory: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct NamedJob {
        name: String,
    }

    if JobRecord::is_in(directory) {
        JobRecord::open(directory).ok()?.job().ok().map(|NamedJob { name }| name)
    } else {
        Some(name_of_launch(&rankwise_record::header(directory).ok()?))
    }
}

/// A run that is no job is named after the command that it wraps, or else after its subcommand.
pub(crate) fn name_of_launch(header: &Header) -> String {
    let arguments = header.command.iter().skip(1).map(String::as_str);
    name_of_command(&Vec::from_iter(["rankwise"].into_iter().chain(arguments))).unwrap_or_default()
}
