//! Runs a user's batch script on this machine or in this allocation, one element of its array after
//! another. This does for the script what slurmstepd would.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::UserScript;
use rankwise_jobs::sbatch::{Options, expand_file_pattern, size_variables};
use rankwise_jobs::scheduler::OwnJob;
use rankwise_linux::{host_name, process_env, signals};
use rankwise_model::env::Env;
use rankwise_model::job::{Cause, TaskList};
use rankwise_process::signals::{SIGINT, SIGKILL, SIGTERM};
use rankwise_process::{Child, OnDrop};

use super::growing_file::{Extent, GrowingFile, is_same_file};
use super::inherited::InheritedVariables;
use super::submit::batch_shell_argv;
use crate::batch::attempt::{FinishedAttempt, KILL_DELAY};
use crate::batch::control::Control;
use crate::batch::local_scheduler::RunEvent;
use crate::error::{Error, Result, at_path};
use crate::job_run::JobRun;
use crate::login::submission::Submission;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The record is checked this often for a request from `rankwise cancel`, and for a hang.
const RECORD_POLL_INTERVAL: Duration = Duration::from_millis(500);

struct LocalScript<'a> {
    run: &'a JobRun,
    script: &'a UserScript,
    batch: u32,
    options: &'a Options,
    control: Control,
    echoes_output: bool,
}

/// Runs the tasks, and returns the signal that stopped the run, if one did.
pub(crate) fn run_here(
    mut submission: Submission,
    script: &UserScript,
    tasks: &TaskList,
    echoes_output: bool,
    on_event: &mut dyn FnMut(RunEvent),
) -> Result<Option<i32>> {
    let run = submission.run;
    let directives = script.directives(&run.script_text()?);
    let local = LocalScript {
        run,
        script,
        batch: submission.batches.start,
        options: directives.options(),
        control: Control::new(OwnJob::find(&process_env()))?,
        echoes_output,
    };
    for task in tasks.iter() {
        local.control.read_cancel_requests(&run.record, local.batch);
        if local.control.stop_cause().is_some() {
            break;
        }
        if local.control.is_cancelled(task) {
            continue;
        }
        let attempt = local.run_task(task, on_event).map_err(|error| submission.abort(error))?;
        on_event(RunEvent::Finished(attempt.into()));
    }
    let cause = local.control.stop_cause();
    submission.close(&cause.map_or("the run ended".to_owned(), |cause| cause.to_string()));
    Ok(local.control.terminating_signal())
}

/// Makes the script's batch shell stop its own process group if `rankwise run` is killed. Otherwise the
/// script would run on, where `rankwise cancel` cannot reach it.
pub(super) fn stop_group_with_parent() {
    let parent = parent_id();
    let own_group = -std::process::id().cast_signed();
    let _ = thread::Builder::new().spawn(move || {
        while parent_id() == parent {
            thread::sleep(RECORD_POLL_INTERVAL);
        }
        signals::send(own_group, SIGTERM);
        thread::sleep(KILL_DELAY);
        signals::send(own_group, SIGKILL);
    });
}

impl LocalScript<'_> {
    fn run_task(&self, task: u32, on_event: &mut dyn FnMut(RunEvent)) -> Result<FinishedAttempt> {
        let record = &self.run.record;
        let added_env = self.variables(task);
        let mut env = process_env();
        for (name, value) in added_env.pairs() {
            env.set(name, value);
        }
        let workdir = self.run.job.here.join(self.options.value("chdir").unwrap_or_default());
        let file_of = |option| {
            let pattern = self.options.value(option).filter(|it| !it.eq_ignore_ascii_case("none"));
            Some(workdir.join(expand_file_pattern(pattern?, &env, &host_name())))
        };
        let (stdout, stderr) = self.open_outputs(file_of("output"), file_of("error"))?;
        let mut echo =
            if self.echoes_output { Echo::of(&stdout, &stderr) } else { Echo::default() };
        let stdin = match file_of("input") {
            Some(path) => File::open(&path).map_err(at_path(&path))?.into(),
            None => Stdio::null(),
        };

        let argv = batch_shell_argv(record.directory(), self.batch);
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).arg(record.user_script()).args(&self.script.arguments);
        command.envs(InheritedVariables::of(self.run)?.missing());
        command.envs(added_env.pairs()).current_dir(&workdir);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let number = record.attempt_folders(task).count() as u32 + 1;
        let folder = record.attempt(task, number);
        // Slurm too kills what a script leaves behind.
        let mut shell = Child::spawn(&mut command, OnDrop::KillGroup).map_err(at_path(&workdir))?;

        let mut forwarded = self.control.signals_to_forward().len();
        let mut stopped_at: Option<Instant> = None;
        let mut record_polled_at = Instant::now();
        let mut has_shown_hang = false;
        while shell.wait_timeout(POLL_INTERVAL)?.is_none() {
            echo.copy_new();
            for signal in self.control.signals_to_forward().into_iter().skip(forwarded) {
                shell.signal(signal);
                forwarded += 1;
            }
            if record_polled_at.elapsed() >= RECORD_POLL_INTERVAL {
                record_polled_at = Instant::now();
                self.control.read_cancel_requests(record, self.batch);
                let hang = folder.hangs_of_all_steps().pop().filter(|hang| !hang.has_resumed);
                let was_shown = std::mem::replace(&mut has_shown_hang, hang.is_some());
                if let Some(hang) = hang.filter(|_| !was_shown) {
                    on_event(RunEvent::Hung(hang.into()));
                }
            }
            match stopped_at {
                None if self.control.stop_cause_of(task).is_some() => {
                    on_event(RunEvent::Stopping);
                    shell.signal_group(SIGTERM);
                    stopped_at = Some(Instant::now());
                }
                Some(at) if at.elapsed() > KILL_DELAY || self.control.count_of(SIGINT) > 1 => break,
                _ => {}
            }
        }
        drop(shell);
        echo.copy_new();

        let attempt = folder.read()?;
        let recorded = attempt.end.or(attempt.exit).map(|end| end.outcome);
        let unrecorded = || self.control.stop_cause_of(task).unwrap_or(Cause::RankwiseDied).into();
        Ok(FinishedAttempt {
            task,
            outcome: recorded.unwrap_or_else(unrecorded),
            failure: folder.failure(),
            folder,
            kept_scratch: Vec::new(),
            is_continued: false,
            echo_error: echo.error,
        })
    }

    /// Returns the variables that sbatch would have set for this script, and that the allocation lacks.
    fn variables(&self, task: u32) -> Env {
        let job = &self.run.job;
        let allocation = process_env();
        let mut env = size_variables(self.options, &allocation);
        env.set("SLURM_SUBMIT_DIR", job.here.display());
        env.set("SLURM_JOB_NAME", &job.name);
        if let Some(index) = job.array_index(task) {
            env.set("SLURM_ARRAY_TASK_ID", index);
            env.set("SLURM_ARRAY_JOB_ID", allocation.get("SLURM_JOB_ID").unwrap_or("0"));
        }
        env
    }

    /// Opens the files that the script names. Without a name, the output is only in the record, since
    /// the default name would be the same for each run in one allocation.
    fn open_outputs(
        &self,
        output: Option<PathBuf>,
        error: Option<PathBuf>,
    ) -> Result<(File, File)> {
        let appends = self.options.value("open-mode").is_some_and(|it| it.starts_with(['a', 'A']));
        let open = |path: &Option<PathBuf>| match path {
            Some(path) => open_output(path, appends).map_err(at_path(path)),
            None => Ok(tempfile::tempfile_in(self.run.record.directory())?),
        };
        let stdout = open(&output)?;
        let shares_terminal = || is_same_file(io::stdout(), io::stderr());
        let is_merged = match (&output, &error) {
            (None, None) => !self.echoes_output || shares_terminal(),
            _ => error.is_none() || error == output,
        };
        let stderr = if is_merged { stdout.try_clone().map_err(Error::from) } else { open(&error) };
        Ok((stdout, stderr?))
    }
}

fn open_output(path: &Path, appends: bool) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().append(true).create(true).open(path)?;
    // The batch job that runs this command may have the same output file.
    if !appends && file.metadata()?.is_file() && !is_own_stream(&file) {
        file.set_len(0)?;
    }
    Ok(file)
}

fn is_own_stream(file: &File) -> bool {
    is_same_file(file, io::stdout()) || is_same_file(file, io::stderr())
}

/// Repeats the script's output on this process's own streams.
#[derive(Default)]
struct Echo {
    streams: Vec<(GrowingFile, Box<dyn Write>)>,
    error: Option<String>,
}

impl Echo {
    fn of(stdout: &File, stderr: &File) -> Self {
        let mut files: Vec<(_, Box<dyn Write>)> = vec![(stdout, Box::new(io::stdout()))];
        if !is_same_file(stdout, stderr) {
            files.push((stderr, Box::new(io::stderr())));
        }
        files.retain(|(file, _)| !is_own_stream(file));
        let streams =
            files.into_iter().filter_map(|(it, out)| Some((GrowingFile::behind(it)?, out)));
        Self { streams: streams.collect(), error: None }
    }

    /// A stream that fails is given up. It is no error if its reader, such as `head`, has left.
    fn copy_new(&mut self) {
        self.streams.retain_mut(|(file, out)| {
            let copied = file.copy_new(out, Extent::All, u64::MAX).and_then(|_| out.flush());
            if let Err(error) = &copied
                && error.kind() != io::ErrorKind::BrokenPipe
            {
                self.error = Some(format!("the output cannot be written: {error}"));
            }
            copied.is_ok()
        });
    }
}
