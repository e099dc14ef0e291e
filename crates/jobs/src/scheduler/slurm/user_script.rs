//! Submits a user's own batch script with sbatch.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use rankwise_model::job::{QueuedJob, TaskList};
use rankwise_process::{Child, OnDrop};

use super::options::{argument, overriding_script};
use super::scontrol::Config;
use super::{parse_job_id, queue};
use crate::scheduler::client::cannot_run;
use crate::scheduler::{Directive, Result};
use crate::{Job, UserScript};

/// The call of sbatch for some tasks of a user's script.
pub struct ScriptRequest<'a> {
    pub job: &'a Job,
    pub script: &'a UserScript,
    pub text: &'a [u8],
    pub tasks: &'a TaskList,
}

/// An sbatch that may still run. With `#SBATCH --wait`, it does so until the job has ended.
pub struct RunningSbatch {
    /// This is `None` if sbatch has refused the script, or has only tested it.
    pub job: Option<QueuedJob>,
    process: Child,
    rest_of_output: BufReader<io::PipeReader>,
}

impl ScriptRequest<'_> {
    /// Returns the options for sbatch. They have only what the user has asked rankwise to change.
    pub fn options(&self) -> Vec<String> {
        let Self { job, script, text, tasks } = *self;
        let is_whole = tasks.len() == job.task_count() as usize;
        // A resume may run in another environment, which lacks `SBATCH_ARRAY_INX`.
        let array = if is_whole { script.array.clone() } else { Some(job.array_of(tasks.iter())) };
        let mut options =
            Directive::list([("--array", array), ("--job-name", script.name.clone())]);
        options.extend(overriding_script(job, script.directives(text).options()));
        options.extend(job.is_held().then(|| Directive::flag("--hold")));
        // The last of two options counts, and those of a resume must win.
        let given = script.sbatch_options.iter().filter(|it| !it.starts_with("--array="));
        given.cloned().chain(options.iter().map(argument)).collect()
    }

    /// Returns sbatch's whole command line for `file`, which is the script or its wrapper.
    pub fn argv(&self, file: &Path) -> Vec<String> {
        let mut argv = vec!["sbatch".to_owned(), "--parsable".to_owned()];
        argv.extend(self.options());
        argv.push(file.display().to_string());
        argv.extend(self.script.arguments.iter().cloned());
        argv
    }

    /// Starts sbatch on `file`, and returns once it has printed the job's id or has exited. Its
    /// messages go to this process's standard error, and it gets `added_env` beside this environment.
    pub fn submit(&self, file: &Path, added_env: Vec<(&str, &str)>) -> Result<RunningSbatch> {
        let argv = self.argv(file);
        let mut sbatch = Command::new(&argv[0]);
        sbatch.args(&argv[1..]).current_dir(&self.job.here).env_remove("SBATCH_ARRAY_INX");
        sbatch.envs(added_env);
        let start = |sbatch: &mut Command| {
            let (reader, writer) = io::pipe()?;
            let process = Child::spawn(sbatch.stdout(writer), OnDrop::LeaveRunning);
            // This closes our copy of the pipe's writing end.
            sbatch.stdout(Stdio::null());
            Ok((process?, BufReader::new(reader)))
        };
        let (process, mut output) = start(&mut sbatch).map_err(|it| cannot_run(&sbatch, &it))?;
        let mut lines = (&mut output).split(b'\n').map_while(io::Result::ok);
        let job = lines.find_map(|line| parse_job_id(&String::from_utf8_lossy(&line)));
        let job = job.map(|job| QueuedJob { is_array: self.script.array.is_some(), ..job });
        Ok(RunningSbatch { job, process, rest_of_output: output })
    }
}

impl RunningSbatch {
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        io::copy(&mut self.rest_of_output, &mut io::sink())?;
        self.process.wait()
    }
}

/// Adds the cluster and the owner, by which later commands find the job. This asks the controller.
pub fn with_cluster_and_owner(job: QueuedJob) -> QueuedJob {
    let local_cluster = || Config::local().ok()?.cluster_name();
    let cluster = job.cluster.clone().or_else(local_cluster);
    QueuedJob { user_id: queue::owner(&job), cluster, ..job }
}
