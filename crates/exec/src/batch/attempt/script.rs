//! Records one attempt of a user's batch script. The script runs by itself, so this only notes its
//! start, and judges its end.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Instant, SystemTime};

use jiff::Timestamp;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::scheduler::OwnJob;
use rankwise_linux::{host_name, process_env};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::HostList;
use rankwise_model::job::{
    AttemptEnd, AttemptEvent, AttemptStart, Cause, CodeVersion, Invocation, State, TaskOutcome,
};
use rankwise_process::signals::{self, SIGTERM};
use rankwise_record::{AttemptFolder, Log, Samples};
use rankwise_supervisor::script::{ScriptEnd, is_full_of_steps};

use super::final_state::{CommandEnd, Facts, final_state};
use super::reports::RankEntries;
use super::script_failure::{Explanation, FailureSearch};
use crate::batch::code_version::{CodeVersions, PossibleOutputs, UserCommand, hash_of, key_of};
use crate::batch::control::Control;
use crate::batch::launch::LaunchFacts;
use crate::error::Result;
use crate::job_run::JobRun;
use crate::metrics::MetricRecorder;

pub(crate) struct ScriptAttempt<'a> {
    pub folder: AttemptFolder,
    run: &'a JobRun,
    batch: u32,
    task: u32,
    pub metrics: MetricRecorder<'a>,
    /// The attempt is a batch job, and not a part of `rankwise run`.
    pub is_batch_job: bool,
    events: Log<AttemptEvent>,
    possible_outputs: PossibleOutputs,
    launch: LaunchFacts,
    started: Instant,
}

/// An attempt whose script has exited.
pub(crate) struct EndedScript<'a> {
    attempt: ScriptAttempt<'a>,
    facts: Facts,
    seconds: f64,
}

impl<'a> ScriptAttempt<'a> {
    pub(crate) fn begin(run: &'a JobRun, batch: u32, task: u32) -> Result<Self> {
        let JobRun { record, job } = run;
        let is_batch_job = record.batch(batch)?.is_some_and(|it| it.header.shape.is_some());
        let number = record.claim_attempt(task)?;
        let folder = record.attempt(task, number);
        let events = folder.create_events(record.mode()?)?;
        folder.create_steps_folder()?;
        let env = process_env();
        let hosts =
            env.parse::<HostList>("SLURM_JOB_NODELIST").map_or(vec![host_name()], |it| it.0);
        let at = Timestamp::now();
        events.append(&AttemptEvent::Started(AttemptStart {
            at,
            batch,
            hosts,
            from_checkpoint: Some(false),
        }))?;

        let workdir = std::env::current_dir().unwrap_or_else(|_| job.here.clone());
        let code = code_version(run, &workdir);
        let possible_outputs = PossibleOutputs::before_launch(run, Some(&code));
        let command = job.command.iter().map(|it| job.task(task).render(it, &run.dirs())).collect();
        let invocation = Invocation { command, environment: BTreeMap::new(), code: Some(code) };
        events.append(&AttemptEvent::Launched(invocation.into()))?;
        // Other hosts see that the task is running only after this.
        events.sync()?;

        let launched = SystemTime::now();
        let hosts = BTreeMap::new();
        let launch = LaunchFacts { hosts, supervises_ranks: false, workdir, env, launched };
        let started = Instant::now();
        Ok(Self {
            folder,
            run,
            batch,
            task,
            metrics: MetricRecorder::before_launch(run, task, number, Vec::new()),
            is_batch_job,
            events,
            possible_outputs,
            launch,
            started,
        })
    }

    /// Records that the script has not started.
    pub(crate) fn abort(self, reason: String) {
        let outcome = Cause::Error(reason).into();
        self.append([AttemptEvent::Ended(AttemptEnd {
            at: Timestamp::now(),
            outcome,
            seconds: None,
        })]);
    }

    /// Finds out why the script has ended. A script's own exit status counts, as it does for Slurm,
    /// unless its job is being ended.
    pub(crate) fn note_end(self, end: ScriptEnd) -> EndedScript<'a> {
        let ScriptEnd { termination, was_told_to_stop } = end;
        let seconds = self.started.elapsed().as_secs_f64();
        let mut facts = Facts { may_have_steps: true, ..Facts::default() };
        if !termination.is_clean() {
            let (exit_code, signal) = (termination.status, termination.signal);
            facts.command = CommandEnd::Failed { exit_code, signal };
        }
        let interrupted = Cause::Interrupted(signals::name(SIGTERM));
        if was_told_to_stop {
            // This process may be killed before it can record the final outcome.
            let outcome = final_state(&Facts { stop: Some(interrupted.clone()), ..facts.clone() });
            self.append([AttemptEvent::Exited(attempt_end(outcome, seconds))]);
        }
        let control = Control::new(OwnJob::find(&self.launch.env));
        facts.job_end = control.ok().and_then(|control| control.query_job_end());
        let is_stopped = was_told_to_stop || facts.job_end.is_some();
        if is_stopped && self.run.record.is_task_cancelled(self.batch, self.task) {
            facts.stop = Some(Cause::CancelCommand);
        } else if was_told_to_stop && !self.is_batch_job && facts.job_end.is_none() {
            facts.stop = Some(interrupted);
        }
        EndedScript { attempt: self, facts, seconds }
    }

    /// The script has run, so an event that cannot be written costs only itself.
    fn append(&self, events: impl IntoIterator<Item = AttemptEvent>) {
        let appended = events.into_iter().try_for_each(|event| self.events.append(&event));
        if let Err(error) = appended.and_then(|()| self.events.sync()) {
            log::debug!("the attempt's events are incomplete: {error}");
        }
    }
}

impl EndedScript<'_> {
    /// Records the findings and the outcome. The log must be complete by now. `running_copy` is the
    /// file from which the script has run.
    pub(crate) fn finish(self, running_copy: &Path) {
        let Self { mut attempt, facts, seconds } = self;
        let outcome = final_state(&facts);
        let entries = RankEntries::read(&attempt.folder);
        let mut events = Vec::from_iter(entries.findings.into_iter().map(AttemptEvent::Finding));
        if is_full_of_steps(&attempt.folder).unwrap_or(false) {
            events.push(AttemptEvent::Finding(unwatched_steps()));
        }
        let script = attempt.run.job.script.as_ref().map_or(running_copy, |it| &it.file);
        let search = FailureSearch {
            folder: &attempt.folder,
            launch: &attempt.launch,
            last_exit: entries.last_exit.as_ref(),
            script,
            running_copy,
        };

        if outcome.state != State::Succeeded {
            attempt.metrics.record_latest(Some(seconds));
        }
        match outcome.state {
            State::Succeeded => {
                events.extend(attempt.metrics.final_values(Some(seconds)));
                events.extend(search.failed_step().map(AttemptEvent::Finding));
            }
            State::Failed => {
                let Explanation { failure, failed_step } = search.explain(outcome.exit_code);
                events.extend(failed_step.map(AttemptEvent::Finding));
                if let Some(Err(error)) = failure.map(|it| attempt.folder.write_failure(&it)) {
                    log::debug!("the failure was not recorded: {error}");
                }
            }
            _ if attempt.folder.hangs_of_all_steps().iter().any(|hang| !hang.has_resumed) => {
                events.push(AttemptEvent::Hung);
            }
            _ => {}
        }
        // The steps that the script has left running still write, until Slurm kills them.
        if attempt.folder.entries().read(Samples::None, drop).is_ok_and(|unended| unended == 0) {
            let _ = attempt.folder.entries().merge_files();
        }
        attempt.folder.stacks().remove_answers();
        attempt.folder.live().remove();
        attempt.folder.remove_step_folders();

        let rewritten = attempt.possible_outputs.rewritten();
        events.extend((!rewritten.is_empty()).then_some(AttemptEvent::Rewritten(rewritten)));
        let has_succeeded = outcome.state == State::Succeeded;
        events.push(AttemptEvent::Ended(attempt_end(outcome, seconds)));
        attempt.append(events);
        if has_succeeded {
            attempt.run.release_waiting_runs();
        }
    }
}

fn attempt_end(outcome: TaskOutcome, seconds: f64) -> AttemptEnd {
    AttemptEnd { at: Timestamp::now(), outcome, seconds: Some(seconds) }
}

/// Identifies the script, and the checkout that it runs in. Which programs it starts is not known.
fn code_version(run: &JobRun, workdir: &Path) -> CodeVersion {
    let command = UserCommand {
        arguments: &[],
        program: None,
        workdir,
        environment: &ShellEnv::current(),
        variables: &process_env(),
    };
    let mut version = CodeVersions::default().identify(&run.record, &run.job, &command);
    if let Some((script, text)) = run.job.script.as_ref().zip(run.script_text().ok()) {
        version.files.insert(key_of(&script.file, &run.job.here), hash_of(&text));
    }
    version
}

fn unwatched_steps() -> Finding {
    let message = "the script has reached the limit of job steps that are watched, so any later \
                   steps ran unwatched";
    let advice = "To have all of them watched, divide the steps among the elements of an array.";
    Finding::new(Severity::Info, Code::NotProfiled, Entity::ThisJob, message, advice)
}
