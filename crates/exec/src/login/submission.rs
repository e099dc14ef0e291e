//! The batches that one `run`, `submit` or `resume` takes on, and the job's `setup`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::shell;
use rankwise_model::env::Env;
use rankwise_model::job::{BatchEvent, BatchHeader, TaskList, TaskShape};
use rankwise_supervisor::spec::DEFAULT_VARIABLES;

use crate::batch::attempt::ranks::wait_unless;
use crate::batch::output::{Echo, LogWriter, Pumps, Stream, Writer};
use crate::error::{Error, Result, about};
use crate::job_run::JobRun;
use crate::status::owner::{self, Heartbeat};

/// While it exists, other hosts can see that its tasks are in hand.
pub struct Submission<'a> {
    pub(crate) run: &'a JobRun,
    /// Those that no scheduler has taken over.
    pub(crate) batches: std::ops::Range<u32>,
    heartbeat: Option<Heartbeat>,
}

#[derive(Default)]
pub(crate) struct Share {
    pub tasks: TaskList,
    pub shape: Option<TaskShape>,
    pub limit_s: Option<u64>,
    pub used_attempts: u32,
}

impl<'a> Submission<'a> {
    /// `first` is the number after the last batch that the caller knows of. So of two that resume at
    /// the same time only one gets the tasks.
    pub(crate) fn open(
        run: &'a JobRun,
        first: u32,
        shares: impl IntoIterator<Item = Share>,
    ) -> Result<Self> {
        let mut round = Self { run, batches: first..first, heartbeat: None };
        let owner = owner::own();
        for Share { tasks, shape, limit_s, used_attempts } in shares {
            let overrides = run.job.overrides().clone();
            let header = BatchHeader {
                at: Timestamp::now(),
                tasks,
                owner: owner.clone(),
                shape,
                limit_s,
                used_attempts,
                overrides,
            };
            match run.record.open_batch(round.batches.end, header) {
                Ok(()) => round.batches.end += 1,
                Err(error) if error.is_taken() => return Err(round.give_up(Error::Taken)),
                Err(error) => return Err(round.give_up(error.into())),
            }
        }
        round.heartbeat =
            Some(Heartbeat::start(&run.record, round.batches.clone(), owner::HEARTBEAT)?);
        Ok(round)
    }

    pub(crate) fn close(&mut self, reason: &str) {
        while !self.batches.is_empty() {
            self.close_next(reason);
        }
    }

    pub(crate) fn close_next(&mut self, reason: &str) {
        if let Some(batch) = self.batches.next() {
            // Without this line, the tasks are lost when this process ends, which is true too.
            let _ =
                self.run.record.append_batch_event(batch, &BatchEvent::Closed(reason.to_owned()));
        }
    }

    /// Records why the tasks were not started.
    pub fn give_up<E: std::fmt::Display>(&mut self, error: E) -> E {
        self.close(&error.to_string());
        error
    }

    /// Runs the job's `setup` here, unless it has succeeded before. What it prints goes to standard
    /// error and to the record.
    pub fn set_up(&mut self) -> Result<()> {
        self.try_set_up().map_err(|error| self.give_up(error))
    }

    fn try_set_up(&self) -> Result<()> {
        let JobRun { record, job } = self.run;
        let was_done =
            |batch| record.batch(batch).is_ok_and(|batch| batch.is_some_and(|b| b.is_set_up));
        if job.setup.is_empty() || (0..self.batches.start).any(was_done) {
            return Ok(());
        }
        // It gets what is the same for all tasks.
        let places = self.run.places();
        let common = |text| job.render_for_all(text, &places);
        let modules: Vec<_> = job.modules.iter().filter_map(common).collect();
        let is_cancelled = || record.is_cancelled(self.batches.start);
        let environment = ShellEnv::load(job, &modules, &is_cancelled).map_err(|failure| {
            let _ = std::io::stderr().write_all(&failure.shell_output);
            Error::Failed(failure.reason)
        })?;
        let _ = std::io::stderr().write_all(&environment.messages());
        let inherited = environment.to_env();
        let mut variables: Env = DEFAULT_VARIABLES.into_iter().chain(inherited.pairs()).collect();
        for (name, text) in job.env_for_all(&places) {
            // One that refers to a rank's own variables has no value here.
            if let Ok(value) = text.expand(&inherited) {
                variables.set(name, value);
            }
        }
        let words = job.setup_argv(&places).into_iter().map(|word| word.expand(&variables));
        let words: Vec<_> = words.try_collect().map_err(|unset| {
            Error::Failed(format!("setup refers to the variable {}, which is not set", unset.0))
        })?;
        let mut command = environment.command(&words);
        command.envs(variables.pairs().filter(|&(name, value)| inherited.get(name) != Some(value)));
        let workdir = common(&job.workdir).map(|dir| job.here.join(dir)).filter(|dir| dir.is_dir());

        let path = record.setup_log();
        // It has the job's variables, and a `set -x` or a verbose make would print them.
        let log = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&path)
            .map_err(about(&path))?;
        let pumps = Pumps::new(LogWriter::new(log, None), Echo::AtOnce)?;
        let pipe = pumps.add(Writer::Rank(0), Stream::Stderr)?;
        command.current_dir(workdir.as_ref().unwrap_or(&job.here)).stdin(Stdio::null());
        let child = command.stdout(pipe.try_clone()?).stderr(pipe).spawn();
        let status = child.and_then(|child| wait_unless(child, &is_cancelled));
        drop(pumps.finish(is_cancelled));
        match status {
            Ok(status) if status.success() => {
                Ok(record.append_batch_event(self.batches.start, &BatchEvent::SetUp)?)
            }
            // The record gets this sentence, and the expanded words may hold a token.
            Ok(status) => Err(Error::Failed(format!(
                "the setup, {}, failed with {status}",
                shell::join(job.setup.iter().filter_map(common))
            ))),
            Err(error) => {
                Err(Error::Failed(format!("the setup cannot run '{}': {error}", job.setup[0])))
            }
        }
    }
}
