//! Rewords the errors of `toml` and `serde`, and adds the likely fix.

use itertools::Itertools;
use toml::de::Error;

use super::error::nearest;
use super::keys::schema;
use super::text_file::line_at;

/// The keys that users know from Slurm or PBS, each with its name here.
const SCHEDULER_NAMES: [(&str, &str); 9] = [
    ("ntasks", "ranks"),
    ("ntasks-per-node", "ranks-per-node"),
    ("cpus-per-task", "cores-per-rank"),
    ("gpus-per-task", "gpus-per-rank"),
    ("gpus", "gpus-per-rank"),
    ("gres", "gpus-per-node"),
    ("mem", "memory"),
    ("walltime", "time"),
    ("job-name", "name"),
];

/// Explains why `text` is not TOML.
pub(super) fn explain_syntax(error: &Error, text: &str) -> String {
    let cause = error.message().trim();
    let line_number = line_at(text, error.span().unwrap_or_default().start);
    let line = text.lines().nth(line_number - 1).unwrap_or_default();
    let fix = if line.contains('\\') && cause.contains("escape") {
        " Use 'single quotes', in which a backslash is just a backslash."
    } else if line.contains(['“', '”', '‘', '’']) {
        " Use straight quotes, as in \"text\"."
    } else {
        ""
    };
    format!("this is not valid TOML: {cause}.{fix}")
}

/// Explains why the TOML in `text` is not a job.
pub(super) fn explain_content(error: &Error, text: &str) -> String {
    let message = error.message().trim();
    let key = key_before(text, error.span().unwrap_or_default().start);
    // serde puts the offending name between backticks, and then those that it expected.
    let mut names = message.split('`').skip(1).step_by(2);
    let name = names.next().unwrap_or_default();
    if message.starts_with("unknown field") {
        format!("the key '{name}' is unknown here. {}", likely_fix(name, &names.collect_vec()))
    } else if message.starts_with("unknown variant") {
        format!("{key} cannot be '{name}'. Write one of {}.", names.join(", "))
    } else if message.starts_with("missing field") {
        format!("this table lacks the key '{name}'. Add it.")
    } else if let Some(mismatch) =
        ["invalid type: ", "invalid value: "].iter().find_map(|start| message.strip_prefix(start))
        && let Some((found, expected)) = mismatch.rsplit_once(", expected ")
    {
        explain_mismatch(key, found, expected)
    } else {
        // The message is from one of this crate's own parsers.
        message.to_owned()
    }
}

fn explain_mismatch(key: &str, found: &str, expected: &str) -> String {
    let expected = match expected {
        "a string" if key == "memory" => "a size with a unit, in quotes, such as \"32G\"",
        "a string" if ["time", "reserve", "notice"].contains(&key) => {
            "a time with a unit, in quotes, such as \"30m\""
        }
        "a string" => "a string in quotes",
        "a nonzero u32" => "a whole number of at least 1",
        "u32" | "u64" => "a whole number",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        table if table == "a map" || table.starts_with("struct ") => "a table",
        other => other,
    };
    let found = match found.split_once(' ') {
        _ if found == "sequence" => "a list".to_owned(),
        _ if found == "map" => "a table".to_owned(),
        Some(("string", _)) => format!("the {found}"),
        // This is a kind and a value, such as "integer `30`".
        _ => found.split('`').nth(1).unwrap_or(found).to_owned(),
    };
    format!("{key} must be {expected}, but it is {found}.")
}

/// Returns the key whose value starts at `byte`.
fn key_before(text: &str, byte: usize) -> &str {
    let before = text.get(..byte).and_then(|before| before.trim_end().strip_suffix('='));
    let is_in_key = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let key = before.and_then(|before| before.trim_end().rsplit(|c| !is_in_key(c)).next());
    key.filter(|key| !key.is_empty()).unwrap_or("this value")
}

fn likely_fix(key: &str, known: &[&str]) -> String {
    let plain = key.to_lowercase().replace('_', "-");
    let meant = SCHEDULER_NAMES
        .iter()
        .find(|(theirs, _)| *theirs == plain)
        .map_or(&*plain, |(_, ours)| ours);
    let schema = schema();
    let has_key = |table: &serde_json::Value| table["properties"].get(meant).is_some();
    let mut tables = ["Resources", "Stage", "Scheduler", "Container"].into_iter();
    if known.contains(&meant) {
        format!("Did you mean '{meant}'?")
    } else if has_key(&schema) {
        format!("Put '{meant}' at the top of the file, above the first [table].")
    } else if let Some(table) = tables.find(|table| has_key(&schema["definitions"][table])) {
        format!("Put '{meant}' under [{}].", table.to_lowercase())
    } else if let Some(near) = nearest(meant, known.iter().copied()) {
        format!("Did you mean '{near}'?")
    } else {
        format!("The keys here are {}.", known.join(", "))
    }
}
