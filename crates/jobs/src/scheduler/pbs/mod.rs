//! OpenPBS and PBS Professional.

mod listing;
mod nodes;
mod options;
mod queue;

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rankwise_model::env::Env;
use rankwise_model::job::{QueuedJob, SchedulerKind};

use super::{
    Allocation, Array, Cluster, Directive, Error, JobState, NamedNode, Queue, Result, Scheduler,
    Script, Signal, Vacancy, answer, is_of_own_place, output,
};
use crate::Job;

/// They say how to reach PBS, not what a job has.
const OF_USER: [&str; 5] = ["PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC", "PBS_HOME"];
/// The release of OpenPBS that ignores `-V`.
const EXPORTS_NOTHING: &str = "23.06.06";

pub(super) struct Pbs;

impl Scheduler for Pbs {
    fn kind(&self) -> SchedulerKind {
        SchedulerKind::Pbs
    }

    fn submitter(&self) -> &'static str {
        "qsub"
    }

    fn own_job<'a>(&self, variables: &'a Env) -> Option<&'a str> {
        variables.get("PBS_JOBID").filter(|id| is_id(id))
    }

    fn cluster(&self) -> Result<Cluster> {
        nodes::cluster()
    }

    fn nodes(&self) -> Result<HashMap<String, NamedNode>> {
        Ok(nodes::named())
    }

    fn vacancies(&self) -> Result<Vec<Vacancy>> {
        Ok(nodes::vacancies())
    }

    fn overview(&self) -> &'static str {
        "pbsnodes -aSj"
    }

    fn allocation(&self, job: &str) -> Result<Allocation> {
        nodes::allocation(job)
    }

    fn listed_nodes(&self, variables: &Env) -> Option<Vec<String>> {
        nodes::in_file(variables.get("PBS_NODEFILE")?)
    }

    fn key_for(&self, option: &Directive) -> Option<&'static str> {
        options::key_for(option)
    }

    fn text(&self, script: &Script) -> String {
        script.text(options::of_script(script).iter().map(options::line), "PBS_ARRAY_INDEX")
    }

    fn try_out(&self, script: &Script, _: &Env) -> Result<()> {
        options::check_launch(script.job)?;
        options::check(&script.array.resources)
    }

    fn submit(
        &self,
        script: &Script,
        file: &Path,
        cluster: &Cluster,
        variables: &Env,
    ) -> Result<QueuedJob> {
        let said = answer(self.qsub(script.job, &[], variables).arg(file))?;
        let id = said.lines().map(str::trim).rfind(|line| is_id(line)).ok_or_else(|| {
            Error::Refused(format!("qsub gave no job id, but said {:?}", said.trim()))
        })?;
        Ok(QueuedJob {
            scheduler: self.kind(),
            id: id.to_owned(),
            is_array: script.is_array(),
            cluster: cluster.name.clone(),
            is_remote: false,
        })
    }

    fn interactive(
        &self,
        job: &Job,
        array: &Array,
        words: &[String],
        has_terminal: bool,
        variables: &Env,
    ) -> Result<Command> {
        options::check(&array.resources)?;
        if !has_terminal {
            return Err(Error::Refused("PBS gives a shell only to a terminal".to_owned()));
        }
        let mut qsub = self.qsub(job, &options::of_shell(job, array), variables);
        qsub.arg("--").args(words).stdin(Stdio::inherit());
        Ok(qsub)
    }

    fn ask(&self, wanted: &[(&QueuedJob, u32)], queue: &mut Queue) -> Result<()> {
        queue::ask(wanted, queue)
    }

    fn fate_of(&self, job: &str) -> Result<Option<JobState>> {
        queue::fate_of(job)
    }

    fn time_left(&self, job: &str) -> Result<Option<Duration>> {
        queue::time_left(job)
    }

    fn signal(&self, jobs: &[&QueuedJob], signal: Signal) -> Result<()> {
        queue::signal(jobs, signal)
    }

    fn cancel_own_job(&self, variables: &Env) -> Result<()> {
        queue::delete(self.own_job(variables).as_slice())
    }

    /// qrerun is for operators.
    fn requeue_own_job(&self, _: &Env) -> Option<Result<()>> {
        None
    }
}

impl Pbs {
    fn qsub(&self, job: &Job, options: &[Directive], variables: &Env) -> Command {
        let mut qsub = command("qsub");
        qsub.args(options.iter().flat_map(options::arguments));
        let is_inside = self.own_job(variables).is_some();
        let is_of_job = |name: &str| name.starts_with("PBS_") && !OF_USER.contains(&name);
        let meddles = |name: &&str| {
            *name == "PBS_DPREFIX" || is_inside && (is_of_job(name) || is_of_own_place(name))
        };
        for name in variables.names().filter(meddles) {
            qsub.env_remove(name);
        }
        if version().is_ok_and(|version| version.as_deref() == Some(EXPORTS_NOTHING)) {
            let names = variables.names().filter(|name| !meddles(name) && !is_of_job(name));
            qsub.args(options::arguments(&options::exporting(job, names)));
        }
        qsub
    }
}

/// `None` where qstat is another scheduler's.
fn version() -> Result<Option<String>> {
    let said = output(command("qstat").arg("--version"))?;
    let said = String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).into_owned();
    let rest = said.lines().find_map(|line| line.split_once("pbs_version"));
    Ok(rest.map(|(_, version)| version.trim_matches([' ', '=']).to_owned()))
}

/// Such as `123.server` or `123[].server`.
fn is_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(char::is_whitespace)
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    command
}
