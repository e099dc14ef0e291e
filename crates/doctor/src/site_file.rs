//! Checks the site file: its syntax, the names that it gives to the scheduler, and its modules.

use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::keys::JobFile;
use rankwise_jobs::scheduler::{self, NameKind, NameVerdict};
use rankwise_jobs::shell::is_on_path;
use rankwise_jobs::{Job, Layer, TaskDirs};

use crate::dependency::{Dependency, Diagnosis, Status};

const MAX_CHOICES: usize = 12;

pub(crate) fn read(file: Option<&Path>) -> Option<Layer> {
    Layer::read(file?).ok()
}

/// Returns a job that has nothing but the site file's keys.
fn plain_job(file: Option<&Path>) -> Option<Job> {
    let flags = Layer::of_flags(JobFile::with_command("true"), std::env::current_dir().ok()?);
    let job = rankwise_jobs::resolve(&[read(file)?, flags], &|_| Ok(())).ok()?.job;
    Some(job)
}

pub fn check_site_file(file: Option<&Path>) -> Dependency {
    const NAME: &str = "site file";
    let missing = |details: &str| {
        Dependency::new(NAME, Status::Missing, details).with_advice(
            "jobs have no default partition, account or modules",
            "rankwise doctor --write-site",
        )
    };
    match file {
        None => missing("HOME is not set"),
        Some(file) if !file.exists() => missing(&format!("{} does not exist", file.display())),
        Some(file) if Layer::read(file).is_ok() => Dependency::ok(NAME, file.display()),
        // The parser's message would quote the file, which may hold a secret.
        Some(file) => {
            Dependency::new(NAME, Status::Broken, format!("{} has an error", file.display()))
                .with_advice(
                    "run, submit and shell refuse to start",
                    "rankwise run -- true  # shows the error",
                )
        }
    }
}

/// Asks the scheduler about the partition, the account and the QOS.
pub(crate) fn names(file: Option<&Path>) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    let Some(job) = plain_job(file) else { return diagnosis };
    let scheduler = scheduler::choose(job.scheduler);
    if !is_on_path(scheduler.info().submit_program) {
        return diagnosis;
    }
    for kind in NameKind::ALL {
        let Some(name) = kind.of(&job.task(0).resources()) else { continue };
        let edit = format!("$EDITOR {}", file.unwrap_or(Path::new("")).display());
        let line = |status, details| Dependency::new(&kind.to_string(), status, details);
        diagnosis.dependencies.push(match scheduler.check_name(&job, kind) {
            NameVerdict::Accepted => line(Status::Ok, name),
            NameVerdict::Refused { reason, choices } => {
                line(Status::Broken, format!("{name}: {reason}{}", describe_choices(&choices)))
                    .with_advice(format!("jobs that name no other {kind} are refused"), edit)
            }
            NameVerdict::NotTested(reason) => {
                line(Status::Unknown, format!("{name} was not tested: {reason}"))
                    .with_advice("a job may still be refused for it", "rankwise submit -- true")
            }
        });
    }
    diagnosis
}

fn describe_choices(choices: &[String]) -> String {
    if choices.is_empty() {
        return String::new();
    }
    let more = if choices.len() > MAX_CHOICES { ", ..." } else { "" };
    format!("; you can choose {}{more}", choices.iter().take(MAX_CHOICES).join(", "))
}

/// Loads the files of `source` and the modules in a shell of their own, as a task would.
pub(crate) fn modules(file: Option<&Path>) -> Diagnosis {
    const NAME: &str = "site's modules";
    let Some(job) = plain_job(file) else { return Diagnosis::default() };
    let dirs = TaskDirs::default();
    let modules = job.modules.iter().filter_map(|it| job.render_for_all(it, &dirs)).collect_vec();
    if modules.is_empty() {
        return Diagnosis::default();
    }
    Diagnosis::of([match ShellEnv::load(&job, &TaskDirs::default(), &modules, &|| false) {
        Ok(_) => Dependency::ok(NAME, modules.join(" ")),
        Err(error) => Dependency::new(NAME, Status::Broken, error.reason)
            .with_advice("every task fails before its command starts", "module avail"),
    }])
}
