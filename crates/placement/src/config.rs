//! hpl.sh's `--config`, which names a machine or a shell file that sets the affinity lists.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use crate::env_changes::EnvChanges;
use crate::error::{Error, Result};
use crate::request::Request;

/// The file may go to bash as one argument, which Linux limits to 128 KiB.
const MAX_KIB: u64 = 100;

/// The variables that hpl.sh reads from the file. They need not be exported.
const HPL_VARIABLES: [&str; 7] = [
    "CPU_AFFINITY",
    "CPU_CORES_PER_RANK",
    "GPU_AFFINITY",
    "MEM_AFFINITY",
    "NET_AFFINITY",
    "UCX_AFFINITY",
    "UCX_TLS",
];

/// Prints the environment before and after sourcing the file, with an empty entry between them.
/// The file's text comes as an argument if bash could not read its encoding or its line ends.
const SCRIPT: &str = r#"
    env -0; printf '\0'
    if (($# > 0)); then source /dev/stdin <<<"$1"; else source "$0"; fi >&2
    export $RANKWISE_NAMES; env -0"#;

/// Reads a preset or a file. The presets list no NICs, because their numbers depend on the cards
/// that are fitted. The planner finds them in the PCI tree.
pub fn read_config(config: &Path) -> Result<Request> {
    let preset = |cpus, cores, mems| {
        let mut settings = EnvChanges::default();
        settings.set("CPU_AFFINITY", cpus);
        settings.set("CPU_CORES_PER_RANK", cores);
        settings.set("GPU_AFFINITY", "0:1:2:3:4:5:6:7");
        settings.set("MEM_AFFINITY", mems);
        Ok(settings)
    };
    let settings = match config.to_string_lossy().to_ascii_lowercase().as_str() {
        "dgx-a100" => {
            preset("32-47:48-63:0-15:16-31:96-111:112-127:64-79:80-95", 16, "2:3:0:1:6:7:4:5")
        }
        "dgx-h100" => {
            preset("0-13:14-27:28-41:42-55:56-69:70-83:84-97:98-111", 14, "0:0:0:0:1:1:1:1")
        }
        _ => source(config),
    };
    let request = settings.and_then(to_request);
    request.map_err(|problem| Error(format!("--config {}: {problem}", config.display())))
}

fn to_request(mut settings: EnvChanges) -> Result<Request, String> {
    if !HPL_VARIABLES.iter().any(|name| settings.0.contains_key(*name)) {
        let names = HPL_VARIABLES.join(", ");
        return Err(format!("the file sets no affinity variable. Set at least one of {names}."));
    }
    Ok(Request {
        cpus: take(&mut settings, "CPU_AFFINITY")?,
        cores_per_rank: take(&mut settings, "CPU_CORES_PER_RANK")
            .map_err(|_| "CPU_CORES_PER_RANK must be a whole number of at least 1")?
            .map(NonZeroU32::get),
        gpus: take(&mut settings, "GPU_AFFINITY")?,
        mems: take(&mut settings, "MEM_AFFINITY")?,
        nics: take(&mut settings, "NET_AFFINITY")?.or(take(&mut settings, "UCX_AFFINITY")?),
        exports: settings,
        ..Request::default()
    })
}

/// Removes a variable from `settings` and parses it. An empty value counts as unset.
fn take<T: FromStr<Err: Display>>(
    settings: &mut EnvChanges,
    name: &str,
) -> Result<Option<T>, String> {
    match settings.0.remove(name).flatten().unwrap_or_default().trim() {
        "" => Ok(None),
        value => value.parse().map(Some).map_err(|problem| format!("{name}: {problem}")),
    }
}

/// Sources the file in bash. Returns the variables that it exports or unsets, and those of
/// [`HPL_VARIABLES`] that it sets.
fn source(path: &Path) -> Result<EnvChanges, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MAX_KIB << 10) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{error}. Give dgx-a100, dgx-h100 or a shell file."))?;
    if bytes.len() as u64 > MAX_KIB << 10 {
        return Err(format!("the file is larger than the limit of {MAX_KIB} KiB"));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");

    // Without a slash, `source` would search PATH.
    let path = Path::new(".").join(path);
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", SCRIPT]).arg(&path).env("RANKWISE_NAMES", HPL_VARIABLES.join(" "));
    if text.as_bytes() != bytes || !path.is_file() {
        bash.arg(text);
    }
    for name in HPL_VARIABLES {
        bash.env_remove(name);
    }
    let output = rankwise_process::output(&mut bash)
        .map_err(|error| format!("bash, which reads the file, did not start: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);

    // bash continues after most errors, but starts each error message with the file's name.
    let prefix = format!("{}: ", path.display());
    for line in stderr.lines() {
        if let Some(error) = line.strip_prefix(&prefix).or(line.strip_prefix("/dev/stdin: ")) {
            return Err(error.to_owned());
        }
    }
    match stdout.split_once("\0\0") {
        Some((before, after)) if !after.is_empty() => Ok(difference(before, after)),
        _ => {
            let problem = "the file makes bash exit before its end. Use return instead of exit.";
            Err(format!("{problem} {}", stderr.trim()).trim_end().to_owned())
        }
    }
}

/// Compares two outputs of `env -0`.
fn difference(before: &str, after: &str) -> EnvChanges {
    let [before, after] = [before, after].map(|listing| {
        listing.split('\0').filter_map(|entry| entry.split_once('=')).collect::<BTreeMap<_, _>>()
    });
    let mut changes = EnvChanges::default();
    for &name in before.keys().chain(after.keys()) {
        let is_set_by_bash = matches!(name, "_" | "PWD" | "OLDPWD" | "SHLVL");
        if before.get(name) != after.get(name) && !is_set_by_bash {
            changes.0.insert(name.to_owned(), after.get(name).map(|&value| value.to_owned()));
        }
    }
    changes
}
