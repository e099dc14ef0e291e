//! One attempt at a task: stage, launch, stop if need be, save, and say truly how it went.
//!
//! It has succeeded only if the command exited 0 unasked, and its log and all its output are safe.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rankwise_jobs::launcher::{LauncherKind, LauncherSetting};
use rankwise_jobs::{Signal, Task};
use rankwise_linux::affinity;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::{
    AttemptEnd, AttemptEvent, AttemptStart, Cause, ControlRequest, Scratch, State, TaskOutcome,
    ToolResult, ToolVerdict,
};
use rankwise_process::own_program;
use rankwise_record::{AttemptFolder, JobRecord, Log};

use super::deadline::Deadline;
use super::exclusion::wait_for_earlier_attempts;
use super::fingerprint::Fingerprint;
use super::metrics::Metrics;
use super::monitor::TICK;
use super::ranks::{Ranks, kill_processes_of};
use super::results::{self, Extent};
use super::staging_agents::StagingAgents;
use crate::batch::backend::AssignedResources;
use crate::batch::code_version::PossibleOutputs;
use crate::batch::context::{Context, PendingTask};
use crate::batch::launch::{LaunchPlan, RankCommands};
use crate::batch::output::{Delivery, Echo, LogWriter};
use crate::error::{Error, Result, about};
use crate::job_run::JobRun;
use crate::node::staging_agent::Channel;
use crate::status::history;

const OWNER_ONLY: u32 = 0o600;

#[derive(Debug, Clone)]
pub struct Finished {
    pub index: u32,
    pub folder: AttemptFolder,
    pub outcome: TaskOutcome,
    pub kept_scratch: Vec<Scratch>,
    /// Whether the task gets another attempt.
    pub is_continued: bool,
    /// Why the command's output, which is in its log, was not all passed on.
    pub echo_failure: Option<String>,
}

pub(crate) struct Attempt<'a> {
    pub context: &'a Context<'a>,
    task: &'a Task<'a>,
    place: &'a AssignedResources,
    is_last: bool,
    number: u32,
    pub folder: AttemptFolder,
    events: Log<AttemptEvent>,
    pub deadline: Deadline<'a>,
    pub keepers: Option<StagingAgents>,
    pub orders: Option<Log<ControlRequest>>,
    /// The attempts just before this one, whose work it goes on from.
    continued: Vec<rankwise_model::job::Attempt>,
    /// `{checkpoint}` as this attempt has found it.
    checkpoint: Fingerprint,
    metrics: Metrics<'a>,
    /// The length of the log when the command started.
    preamble_bytes: u64,
    seconds: Option<f64>,
    echo_failure: Option<String>,
    tool_result: Option<ToolResult>,
    findings: Vec<Finding>,
}

/// An error means that the record cannot be written.
pub(crate) fn attempt(
    context: &Context,
    assignment: PendingTask,
    place: &AssignedResources,
) -> Result<Finished> {
    let (JobRun { record, job }, index) = (context.run, assignment.index);
    let mode = record.mode()?;
    let number = record.claim_attempt(index)?;
    let folder = record.attempt(index, number);
    let events = folder.create_events(mode)?;
    let mut earlier = record.attempts(index, number - 1)?;
    let exclusion = wait_for_earlier_attempts(context, index, &earlier);
    let checkpoint = Fingerprint::of(&record.checkpoint(index));
    let from_checkpoint = number > 1 && history::resumes(job, !checkpoint.is_empty());
    let first_continued =
        if from_checkpoint { history::last_fresh_start(job, &earlier) } else { earlier.len() };
    events.append(&AttemptEvent::Started(AttemptStart {
        at: Timestamp::now(),
        batch: context.batch,
        hosts: place.hosts.clone(),
        from_checkpoint: Some(from_checkpoint),
    }))?;
    let task = &job.task(index);
    let mut attempt = Attempt {
        context,
        task,
        place,
        is_last: assignment.used_attempts + 1 >= job.attempts(),
        number,
        folder,
        events,
        deadline: Deadline::new(job, &context.control, assignment.limit),
        keepers: None,
        orders: None,
        continued: earlier.split_off(first_continued),
        checkpoint,
        metrics: Metrics::before_launch(context.run, task, number),
        preamble_bytes: 0,
        seconds: None,
        echo_failure: None,
        tool_result: None,
        findings: Vec::new(),
    };
    let outcome = exclusion.and_then(|()| attempt.run()).unwrap_or_else(|error| {
        context.control.stopped().map(Into::into).unwrap_or(Cause::Error(error.to_string()).into())
    });
    Ok(attempt.conclude(outcome))
}

impl<'a> Attempt<'a> {
    fn run(&mut self) -> Result<TaskOutcome> {
        let (run, task) = (self.context.run, self.task);
        let log = self.make_files()?;
        // The children inherit this thread's mask.
        self.place.cpus.as_ref().map(affinity::set).transpose()?;
        let launch = self.prepare_launch(&log)?;
        if run.job.stage.is_some() {
            self.start_keepers(&launch, &log)?;
        }
        let mut scratch: Option<PathBuf> = None;
        loop {
            if let Some(why) = self.why_stop(None) {
                return Ok(why.into());
            }
            match self.keepers.as_mut().filter(|_| scratch.is_none()) {
                Some(keepers) => scratch = keepers.ready(TICK)?,
                None => break,
            }
        }
        let places = run.places_of(task.index, self.number, scratch.as_deref());
        run.write_templates(task.index, &places, &self.folder.input())?;
        let RankCommands { launcher: starter, commands, invocation, tells_ranks_apart } =
            RankCommands::new(&launch, &places, self.folder.path())?;
        self.preamble_bytes = log.metadata()?.len();
        if self.preamble_bytes > 0 {
            self.events.append(&AttemptEvent::Preamble(self.preamble_bytes))?;
        }
        let possible_outputs = PossibleOutputs::before_launch(&run.job, invocation.code.as_ref());
        self.events.append(&AttemptEvent::Launched(invocation.into()))?;
        if self.context.control.job.is_some() {
            // Other hosts see it running only now.
            self.events.sync()?;
        }

        let spans = tells_ranks_apart.then(|| self.folder.create_log_spans()).transpose()?;
        let echo = match (self.context.echoes_output, tells_ranks_apart) {
            (false, _) => Echo::Never,
            (true, false) => Echo::AtOnce,
            (true, true) => Echo::Lines,
        };
        let mut ranks = Ranks::start(commands, LogWriter::new(log.try_clone()?, spans), echo)?;
        let stopped = self.follow(&mut ranks, starter, &launch.name);
        self.seconds = Some(ranks.seconds());
        let failure = ranks.failure.map(|status| (status.code(), status.signal()));
        // After a notice, the task needs the rest of its time to be queued again.
        let is_near_limit = self.deadline.noticed.is_some();
        let time = if is_near_limit { self.time_left(&ranks) } else { Duration::MAX };
        let is_patient = self.context.control.patience(time);
        let gives_up =
            || stopped.is_some() || self.context.control.stopped().is_some() || !is_patient();
        if failure.is_some() {
            kill_processes_of(self.folder.path());
        }
        let Delivery { logged, echo_failure } = ranks.finish(gives_up);
        self.echo_failure = echo_failure;
        let logged = logged.and_then(|unfinished| log.sync_data().map(|()| unfinished));
        if let Ok(Some(start)) = logged {
            self.events.append(&AttemptEvent::Unfinished(start))?;
        }
        let rewritten = possible_outputs.rewritten();
        if !rewritten.is_empty() {
            self.events.append(&AttemptEvent::Rewritten(rewritten))?;
        }

        let seen = results::seen_by_ranks(&self.folder);
        let of_rank = seen.first_failure.filter(|_| starter != LauncherKind::Direct);
        let outcome =
            verdict_of(failure.map(|own| of_rank.map_or(own, |end| (end.status, end.signal))));
        self.findings.extend(seen.findings);
        let told = match stopped.or_else(|| self.why_told(starter)) {
            // A launcher also signals the others when one rank has failed.
            None if outcome.state == State::Succeeded => self.signal_from_outside()?,
            told => told,
        };
        self.check_checkpoint(told.as_ref());
        if let Some(why) = told {
            // A later attempt, which may not meet the errors again, must not make up for them.
            let errors = self.inspect(&why.clone().into(), Extent::CutShort);
            return Ok(outcome.with_cause(errors.map_or(why, Cause::Error)));
        }
        // Only now is it certain that no rank still writes.
        drop(self.folder.entries().merge_files());
        let unlogged = logged.err().map(|error| format!("its log is not whole: {error}"));
        let mut flaw = self.inspect(&outcome, Extent::Whole).or(seen.fault);
        if outcome.state == State::Succeeded {
            flaw = flaw.or(unlogged);
        }
        Ok(flaw.map_or(outcome.clone(), |why| outcome.with_cause(Cause::Error(why))))
    }

    /// Creates the attempt's folders and opens its log.
    fn make_files(&mut self) -> Result<File> {
        let (JobRun { record, job }, folder) = (self.context.run, &self.folder);
        let needs_input = !job.templates.is_empty() || job.stage.is_none() && job.mentions("input");
        let folders = [
            (folder.output(), true),
            (folder.input(), needs_input),
            (record.checkpoint(self.task.index), job.mentions("checkpoint")),
        ];
        for (path, _) in folders.iter().filter(|(_, is_needed)| *is_needed) {
            fs::create_dir_all(path).map_err(about(path))?;
        }
        if job.tool.is_some() {
            // A profile holds the command's whole environment.
            DirBuilder::new()
                .mode(0o700)
                .create(folder.reports())
                .map_err(about(&folder.reports()))?;
        }
        self.orders =
            job.checkpoint_signal.map(|_| folder.create_control_requests()).transpose()?;
        // A `set -x` would print the job's variables, and a file in `source` may read a private one.
        let may_have_secrets = !job.env.is_empty() || !job.source.is_empty();
        let mode = if may_have_secrets { OWNER_ONLY } else { record.mode()? };
        let log = File::options().create_new(true).append(true).mode(mode).open(folder.log());
        log.map_err(about(&folder.log()))
    }

    fn prepare_launch(&mut self, mut log: &File) -> Result<LaunchPlan<'a>> {
        let unique = RandomState::new().hash_one(()) >> 16;
        let name = format!("rankwise-{}.{}-{unique:012x}", self.task.index, self.number);
        let context = self.context;
        let mut show = |said: &[u8]| {
            let _ = log.write_all(said);
            if context.echoes_output {
                let _ = std::io::stderr().write_all(said);
            }
        };
        let launch = LaunchPlan::new(context, self.task, self.place, name).map_err(|failure| {
            show(&failure.shell_output);
            Error::Failed(failure.reason)
        })?;
        show(&launch.shell_env().messages());
        self.findings.extend(launch.shell_env().failure_finding());
        Ok(launch)
    }

    fn start_keepers(&mut self, launch: &LaunchPlan, log: &File) -> Result<()> {
        let mut channel = Channel::Input;
        let command = launch.on_each_node(|starter| {
            if matches!(starter, LauncherKind::Mpirun(_)) {
                channel = Channel::Record;
            }
            let run = self.context.run.record.directory().display();
            let words: [&dyn ToString; _] = [
                &own_program(),
                &crate::subcommands::STAGING_AGENT_COMMAND,
                &run,
                &self.task.index,
                &self.number,
                &launch.name,
                &channel,
            ];
            words.map(ToString::to_string).into()
        })?;
        if channel == Channel::Record && self.orders.is_none() {
            self.orders = Some(self.folder.create_control_requests()?);
        }
        self.keepers = Some(StagingAgents::start(command, self.place.hosts.len(), channel, log)?);
        Ok(())
    }

    /// Why ranks that have ended by themselves were asked to, by a notice or by the scheduler.
    fn why_told(&self, starter: LauncherKind) -> Option<Cause> {
        let Context { control, backend, is_batch_job, run, .. } = self.context;
        let has_steps =
            starter != LauncherKind::Direct || run.job.launcher == LauncherSetting::None;
        let of_scheduler = || {
            let may_know = *is_batch_job || backend.allocation().is_some();
            let why = may_know.then(|| control.ask_whether_job_is_ending())??;
            // During the grace time, only steps have heard of a preemption.
            (has_steps || why != Cause::Preempted).then_some(why)
        };
        control
            .signal()
            .and(control.stopped())
            .or_else(|| self.deadline.noticed.clone())
            .or_else(of_scheduler)
    }

    /// Workers cannot tell who sent their signal, and exit 0 when they have saved their work.
    fn signal_from_outside(&self) -> Result<Option<Cause>> {
        let Some(notice) = self.context.run.job.checkpoint_signal else { return Ok(None) };
        Ok(self
            .folder
            .had_checkpoint_signal()?
            .then(|| Cause::ExternalSignal(notice.signal.to_string())))
    }

    /// Reports an attempt that had to save its work, and has saved nothing. `told` says why it ended.
    fn check_checkpoint(&mut self, told: Option<&Cause>) {
        let JobRun { record, job } = self.context.run;
        let had_signal =
            job.checkpoint_signal.is_some() && self.folder.had_checkpoint_signal().unwrap_or(false);
        let had_to_save = had_signal || told.is_some_and(Cause::deserves_another_attempt);
        if !had_to_save
            || !job.mentions("checkpoint")
            || Fingerprint::of(&record.checkpoint(self.task.index)) != self.checkpoint
        {
            return;
        }
        let signal = match job.checkpoint_signal {
            Some(notice) if had_signal => notice.signal,
            _ => Signal::Term,
        };
        let subject = format!("attempt {}", self.number);
        let message = format!(
            "it was stopped with {signal} and wrote nothing to {{checkpoint}}, so its work is lost"
        );
        let advice = format!(
            "Let the program save when it gets {signal}, or give it more time with the key notice."
        );
        self.findings.push(Finding::new(
            Severity::Warning,
            Code::NoCheckpoint,
            subject,
            message,
            advice,
        ));
    }

    /// Reads the tool's reports, and returns the reason if they fail the task. Where the tool has no
    /// errors to name, the command's own failure is the better reason.
    fn inspect(&mut self, outcome: &TaskOutcome, extent: Extent) -> Option<String> {
        let job = &self.context.run.job;
        let ranks =
            if job.launcher == LauncherSetting::None { 1 } else { self.place.request.shape.ranks };
        let tool_result =
            self.tool_result.insert(results::inspect(job.tool?, ranks, &self.folder, extent));
        let fails = match tool_result.verdict {
            ToolVerdict::Errors => true,
            ToolVerdict::Inconclusive => outcome.state == State::Succeeded,
            ToolVerdict::Clean | ToolVerdict::Profiled => false,
        };
        fails.then(|| tool_result.summary.clone())
    }

    /// Whether the task gets another attempt, which needs room for one.
    fn is_continued(&self, outcome: &TaskOutcome) -> bool {
        let Context { run, control, batch, is_batch_job, .. } = self.context;
        outcome.cause.as_ref().is_some_and(Cause::deserves_another_attempt)
            && !self.is_last
            && (*is_batch_job || control.closed().is_none())
            && !run.record.is_cancelled(*batch)
    }

    fn conclude(mut self, mut outcome: TaskOutcome) -> Finished {
        let Context { run, control, batch, .. } = self.context;
        let exit = |outcome: &TaskOutcome| AttemptEnd {
            at: Timestamp::now(),
            outcome: outcome.clone(),
            seconds: self.seconds,
        };
        let has_succeeded = outcome.state == State::Succeeded;
        self.post(ControlRequest::Finish { has_succeeded });
        self.keepers
            .iter_mut()
            .for_each(|keepers| keepers.tell(ControlRequest::Finish { has_succeeded }));
        let was_signalled = outcome.state == State::Cancelled && control.signal().is_some();
        if self.keepers.is_some() || was_signalled {
            // In case that there is no time for more.
            let _ = self
                .events
                .append(&AttemptEvent::Exited(exit(&outcome)))
                .and_then(|()| self.events.sync());
        }
        if was_signalled && run.record.is_cancelled(*batch) {
            outcome = outcome.with_cause(control.stop(Cause::CancelCommand));
        } else if let Some(why) =
            was_signalled.then(|| control.ask_whether_job_is_ending()).flatten()
        {
            outcome = outcome.with_cause(why);
        }

        let (unsaved, clashes) = self.keepers.take().map(StagingAgents::finish).unwrap_or_default();
        if unsaved.is_none()
            && (self.orders.is_some() || run.job.launcher == LauncherSetting::Torch)
        {
            self.folder.remove_control_files();
        }
        let kept_scratch = run
            .job
            .stage
            .as_ref()
            .and_then(|_| self.folder.leftover_scratch().ok())
            .unwrap_or_default();
        match unsaved {
            Some(why) if has_succeeded => {
                outcome = outcome.with_cause(Cause::OutputNotCopied(why));
            }
            Some(_) => {}
            None if run.job.stage.is_some() => self.folder.remove_scratch_records(),
            None => {}
        }

        if outcome.state == State::Succeeded
            && !(self.folder.is_in_place() && JobRecord::is_in(run.record.directory()))
        {
            outcome = outcome.with_cause(Cause::RecordRemoved);
        }
        let mut lines = if outcome.state == State::Succeeded {
            self.metrics.take(&self.continued, self.preamble_bytes)
        } else {
            Vec::new()
        };
        lines.extend(self.findings.drain(..).chain(clashes).map(AttemptEvent::Finding));
        lines.extend(self.tool_result.take().map(AttemptEvent::ToolResult));
        // Nobody may see a success without its metrics; a failure's line must fit on a full disk.
        let is_continued = self.is_continued(&outcome);
        let end = is_continued
            .then_some(AttemptEvent::Continued)
            .into_iter()
            .chain([AttemptEvent::Ended(exit(&outcome))]);
        let place = if outcome.state == State::Succeeded { lines.len() } else { 0 };
        lines.splice(place..place, end);
        let recorded = lines
            .iter()
            .try_for_each(|line| self.events.append(line))
            .and_then(|()| self.events.sync());
        if let Some(error) = recorded.err().filter(|_| outcome.state == State::Succeeded) {
            outcome = outcome.with_cause(Cause::EndNotRecorded(error.to_string()));
        }
        Finished {
            index: self.task.index,
            folder: self.folder,
            outcome,
            kept_scratch,
            is_continued,
            echo_failure: self.echo_failure,
        }
    }
}

/// `failure` has the exit code or the signal.
fn verdict_of(failure: Option<(Option<i32>, Option<i32>)>) -> TaskOutcome {
    let Some((exit_code, signal)) = failure else {
        return TaskOutcome { exit_code: Some(0), ..State::Succeeded.into() };
    };
    let cause = match signal {
        Some(signal) => Cause::KilledBy(rankwise_process::signals::name(signal)),
        None => Cause::ExitStatus(exit_code.unwrap_or(1)),
    };
    TaskOutcome { exit_code, signal, ..cause.into() }
}
