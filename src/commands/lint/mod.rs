//! `rankwise lint`: finds the mistakes in batch scripts, without running them.

mod files;
mod results;

use std::cell::LazyCell;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwise_jobs::sbatch::{Release, read_script};
use rankwise_jobs::scheduler::Limits;
use rankwise_lint::placement::placements;
use rankwise_lint::{Context, Script, lint};
use rankwise_linux::process_env;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity};

use self::files::FilesOnDisk;
use self::results::Results;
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

    /// Show and judge where srun puts the ranks on this node, from lstopo (XML) or topo --save
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,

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
    let topology = args.topology.as_deref().map(rankwise_topology::load).transpose()?;
    let limits = LazyCell::new(|| args.limits());
    let mut results = Results::default();
    for path in &args.scripts {
        let name = path.display().to_string();
        let bytes = match read_script(path) {
            Ok(bytes) => bytes,
            Err(error) => {
                results.findings.push(unreadable(name, &error));
                continue;
            }
        };
        // The result of a pre-commit hook must not depend on who commits, so no `SBATCH_*`
        // variable applies.
        let script = Script::parse(&name, &bytes, &Env::default());
        let context = Context {
            limits: &limits,
            topology: topology.as_ref(),
            files: &FilesOnDisk { other_directory: path.parent() },
            is_submitting: false,
        };
        results.findings.extend(lint(&script, &context));
        if let Some(topology) = &topology {
            let placements = placements(&script, topology, limits.release);
            if placements.is_empty() {
                output::note(format_args!(
                    "{name}: no placement is shown, because the script has no srun whose tasks per \
                     node and binding flags are known and fit this node."
                ));
            }
            results
                .placements
                .extend(placements.into_iter().map(|placement| (name.clone(), placement)));
        }
    }
    if args.json.is_set() {
        output::print_json(&results.to_json())?;
    } else {
        output::print(&results.to_text())?;
    }
    Ok(exit_for(&results.findings))
}

/// Prints the findings about a script that is about to be submitted, on standard error.
pub fn note_findings(path: &Path, bytes: &[u8], sbatch_options: &[String]) {
    let name = path.display().to_string();
    let script = Script::parse_with_command_line(&name, bytes, &process_env(), sbatch_options);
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

fn unreadable(path: String, error: &io::Error) -> Finding {
    let location = Some(path.clone());
    let message = format!("the script cannot be read: {error}");
    let advice = match error.kind() {
        io::ErrorKind::FileTooLarge => "Move its data into a file of their own.",
        _ => "Check its name and its permissions.",
    };
    let file = Entity::File { path, line: None };
    Finding::new(Severity::Error, Code::UnreadableFile, file, message, advice).at(location)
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
