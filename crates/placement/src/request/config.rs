//! hpl.sh's `--config`: the name of a machine, or a shell file that sets its variables.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;

use super::Request;
use crate::{EnvChanges, Error, Result};

type Settings = BTreeMap<String, Option<String>>;

/// The file goes to bash as one argument, which Linux limits to 128 KiB.
const MOST_KIB: u64 = 100;

const NAMES: [&str; 7] = [
    "CPU_AFFINITY",
    "CPU_CORES_PER_RANK",
    "GPU_AFFINITY",
    "MEM_AFFINITY",
    "NET_AFFINITY",
    "UCX_AFFINITY",
    "UCX_TLS",
];

/// Prints the environment before and after the file, with an empty entry between them. The text
/// comes as an argument if the file's own line ends would trouble bash.
const EVALUATE: &str = r#"
    env -0; printf '\0'
    if (($# > 0)); then source /dev/stdin <<<"$1"; else source "$0"; fi >&2
    export $RANKWISE_NAMES; env -0"#;

/// The request that a preset or a file makes. The presets name no NICs, whose numbers vary with
/// the cards that are fitted; the PCI tree finds them.
pub fn read_config(config: &Path) -> Result<Request> {
    let preset = |cpus, cores, mems| {
        let values = [cpus, cores, "0:1:2:3:4:5:6:7", mems];
        Ok(NAMES
            .iter()
            .zip(values)
            .map(|(name, value)| (name.to_string(), Some(value.to_owned())))
            .collect())
    };
    let settings = match config.to_string_lossy().to_ascii_lowercase().as_str() {
        "dgx-a100" => {
            preset("32-47:48-63:0-15:16-31:96-111:112-127:64-79:80-95", "16", "2:3:0:1:6:7:4:5")
        }
        "dgx-h100" => {
            preset("0-13:14-27:28-41:42-55:56-69:70-83:84-97:98-111", "14", "0:0:0:0:1:1:1:1")
        }
        _ => evaluate(config),
    };
    settings.and_then(request).map_err(|why| Error(format!("--config {}: {why}", config.display())))
}

fn request(mut settings: Settings) -> std::result::Result<Request, String> {
    fn take<T: FromStr<Err: ToString>>(
        from: &mut Settings,
        name: &str,
    ) -> std::result::Result<Option<T>, String> {
        let value = from.remove(name).flatten().filter(|value| !value.trim().is_empty());
        value
            .map(|value| {
                value.trim().parse().map_err(|why: T::Err| format!("{name}: {}", why.to_string()))
            })
            .transpose()
    }
    if !NAMES.iter().any(|name| settings.contains_key(*name)) {
        return Err(format!("it sets none of {}", NAMES.join(", ")));
    }
    let from = &mut settings;
    Ok(Request {
        cpus: take(from, "CPU_AFFINITY")?,
        cores_per_rank: take(from, "CPU_CORES_PER_RANK")?.map(std::num::NonZeroU32::get),
        gpus: take(from, "GPU_AFFINITY")?,
        mems: take(from, "MEM_AFFINITY")?,
        nics: take(from, "NET_AFFINITY")?.or(take(from, "UCX_AFFINITY")?),
        exports: EnvChanges(settings),
        ..Request::default()
    })
}

/// The variables that the file exports or unsets, and those of [`NAMES`] that it sets.
fn evaluate(path: &Path) -> std::result::Result<Settings, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MOST_KIB << 10) + 1).read_to_end(&mut bytes))
        .map_err(|problem| format!("{problem}; give dgx-a100, dgx-h100 or a shell file"))?;
    if bytes.len() as u64 > MOST_KIB << 10 {
        return Err(format!("a configuration may take up to {MOST_KIB} KiB"));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");

    // Without a slash, `source` would search the path.
    let path = Path::new(".").join(path);
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", EVALUATE])
        .arg(&path)
        .args((text.as_bytes() != bytes || !path.is_file()).then_some(text));
    bash.env("RANKWISE_NAMES", NAMES.join(" ")).stdin(Stdio::null());
    for name in NAMES {
        bash.env_remove(name);
    }
    let output = bash.output().map_err(|problem| format!("cannot run it with bash: {problem}"))?;
    let [printed, complaints] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // bash goes on after most errors, but starts each report with the file's name.
    let prefixes = [format!("{}: ", path.display()), "/dev/stdin: ".to_owned()];
    if let Some(error) =
        complaints.lines().find_map(|line| prefixes.iter().find_map(|name| line.strip_prefix(name)))
    {
        return Err(error.to_owned());
    }
    let halves = printed.split_once("\0\0").filter(|(_, after)| !after.is_empty());
    let (before, after) =
        halves.ok_or(format!("it exits before its end. {}", complaints.trim()))?;
    let [before, after] = [before, after].map(|half| {
        half.split('\0').filter_map(|entry| entry.split_once('=')).collect::<BTreeMap<_, _>>()
    });
    let is_shells_own = |name: &str| matches!(name, "_" | "PWD" | "OLDPWD" | "SHLVL");
    let changed = before
        .keys()
        .chain(after.keys())
        .filter(|&name| before.get(name) != after.get(name) && !is_shells_own(name));
    Ok(changed
        .map(|&name| (name.to_owned(), after.get(name).map(|&value| value.to_owned())))
        .collect())
}
