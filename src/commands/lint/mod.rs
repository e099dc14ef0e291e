//! `rankwise lint`: finds the mistakes in batch scripts, without running them.

mod files;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwise_jobs::sbatch::{Release, read_script};
use rankwise_jobs::scheduler::Limits;
use rankwise_lint::{Context, Script, lint};
use rankwise_linux::process_env;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use serde_json::json;

use self::files::FilesOnDisk;
use crate::exit::Exit;
use crate::flags::JsonFlag;
use crate::output;

/// A commit or a submission is not held up for longer by a controller that does not answer.
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise lint job.sh
  rankwise lint --no-cluster --slurm-version 24.11 jobs/*.sh
  rankwise lint job.sh --topology node.xml

To turn a rule off for a line, end the line with: # rankwise: ignore CODE")]
pub struct Args {
    /// The batch scripts to check
    #[arg(required = true, value_name = "SCRIPT")]
    scripts: Vec<PathBuf>,

    /// Do not ask this machine's Slurm for its version, partitions and limits
    #[arg(long)]
    no_cluster: bool,

    /// Check for this release of Slurm, such as 24.11 [default: this cluster's]
    #[arg(long, value_name = "VERSION")]
    slurm_version: Option<Release>,

    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut limits = None;
    let mut findings = Vec::new();
    for path in &args.scripts {
        let name = path.display().to_string();
        match read_script(path) {
            Ok(bytes) => {
                // The result of a pre-commit hook must not depend on who commits, so no
                // `SBATCH_*` variable applies.
                let script = Script::parse(&name, &bytes, &Env::default());
                let context = Context {
                    limits: limits.get_or_insert_with(|| args.limits()),
                    topology: None,
                    files: &FilesOnDisk { other_directory: path.parent() },
                    is_submitting: false,
                };
                findings.extend(lint(&script, &context));
            }
            Err(error) => findings.push(unreadable(name, &error)),
        }
    }
    if args.json.is_set() {
        output::print_json(&json!({"findings": findings}))?;
    } else {
        output::print(&findings.iter().map(|finding| format!("{finding}\n")).collect::<String>())?;
    }
    Ok(exit_for(&findings))
}

/// Prints the findings about a script that is about to be submitted, on standard error.
#[expect(dead_code, reason = "`submit` does not call it yet")]
pub fn note_findings(path: &Path, bytes: &[u8]) {
    let script = Script::parse(&path.display().to_string(), bytes, &process_env());
    let context = Context {
        limits: &Limits::read(CLUSTER_TIMEOUT),
        topology: None,
        files: &FilesOnDisk { other_directory: None },
        is_submitting: true,
    };
    for finding in lint(&script, &context) {
        output::note(finding);
    }
}

impl Args {
    fn limits(&self) -> Limits {
        let limits =
            if self.no_cluster { Limits::default() } else { Limits::read(CLUSTER_TIMEOUT) };
        Limits { release: self.slurm_version.or(limits.release), ..limits }
    }
}

fn unreadable(path: String, error: &std::io::Error) -> Finding {
    let location = Some(path.clone());
    let message = format!("the script cannot be read: {error}");
    let file = Entity::File { path, line: None };
    Finding::new(Severity::Error, Code::UnreadableFile, file, message, "Check the file's name.")
        .at(location)
}

fn exit_for(findings: &[Finding]) -> Exit {
    if findings.iter().any(|finding| finding.code == Code::UnreadableFile) {
        Exit::BadInput
    } else if findings.iter().any(|finding| finding.severity >= Severity::Warning) {
        Exit::Failure
    } else {
        Exit::Success
    }
}
