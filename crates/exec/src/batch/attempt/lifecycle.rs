//! Runs one attempt: stages the inputs, launches the ranks, copies the output back, and records the
//! outcome. Each step adds to the [`Facts`], and only [`final_state`] judges them.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rankwise_jobs::Task;
use rankwise_jobs::launcher::{LauncherKind, LauncherSetting};
use rankwise_linux::affinity;
use rankwise_model::finding::Finding;
use rankwise_model::hardware::HostList;
use rankwise_model::job::{
    AttemptEnd, AttemptEvent, AttemptStart, Cause, Failure, FailureKind, Scratch, State,
    TaskOutcome,
};
use rankwise_process::own_program;
use rankwise_record::{AttemptFolder, JobRecord, Log};

use super::checkpoint::Checkpoint;
use super::exclusion::wait_for_earlier_attempts;
use super::final_state::{CommandEnd, Facts, final_state, interruption};
use super::hang_timeout::hangs_again;
use super::monitor::Monitor;
use super::preflight::Preflight;
use super::ranks::{POLL_INTERVAL, Ranks};
use super::reports::{RankEntries, read_tool_reports};
use super::staging_agents::StagingAgents;
use super::terminal;
use super::{failure, files};
use crate::batch::backend::AssignedResources;
use crate::batch::code_version::PossibleOutputs;
use crate::batch::context::{Context, PendingTask};
use crate::batch::grant;
use crate::batch::launch::{LaunchFacts, LaunchPlan, RankCommands};
use crate::batch::output::{Echo, LogWriter};
use crate::error::{Error, Result};
use crate::job_run::JobRun;
use crate::metrics::MetricRecorder;
use crate::node::processes::kill_processes;
use crate::node::protocol::RequestChannel;
use crate::status::history;
use crate::subcommands::STAGING_AGENT_COMMAND;

#[derive(Debug, Clone)]
pub struct FinishedAttempt {
    pub task: u32,
    pub folder: AttemptFolder,
    pub outcome: TaskOutcome,
    pub failure: Option<Failure>,
    pub kept_scratch: Vec<Scratch>,
    /// Whether the task gets another attempt.
    pub is_continued: bool,
    /// The error that kept a part of the log from reaching this process's own streams.
    pub echo_error: Option<String>,
}

impl FinishedAttempt {
    /// Returns the nodes that have failed the preflight check, if that has ended the attempt.
    pub(crate) fn failed_nodes(&self) -> Option<&HostList> {
        match &self.outcome.cause {
            Some(Cause::FailedPreflight(nodes)) => Some(nodes),
            _ => None,
        }
    }
}

struct Attempt<'a> {
    context: &'a Context<'a>,
    task: &'a Task<'a>,
    resources: &'a AssignedResources,
    number: u32,
    is_last: bool,
    /// The last attempt that has run the command has hung.
    follows_hang: bool,
    /// The findings about the nodes from which the task has just been moved.
    earlier_preflights: Vec<Finding>,
    is_hung: bool,
    failure: Option<Failure>,
    folder: AttemptFolder,
    events: Log<AttemptEvent>,
    monitor: Monitor<'a>,
    checkpoint: Checkpoint,
    metrics: MetricRecorder<'a>,
    seconds: Option<f64>,
    echo_error: Option<String>,
    findings: Vec<Finding>,
}

/// Runs the task's next attempt. This fails only if the attempt cannot be recorded at all.
pub(crate) fn run_attempt(
    context: &Context,
    pending: PendingTask,
    resources: &AssignedResources,
) -> Result<FinishedAttempt> {
    let JobRun { record, job } = context.run;
    let task = &job.task(pending.index);
    let mode = record.mode()?;
    let number = record.claim_attempt(task.index)?;
    let folder = record.attempt(task.index, number);
    let events = folder.create_events(mode)?;
    let mut earlier = record.attempts(task.index, number - 1)?;
    let exclusion = wait_for_earlier_attempts(context, task.index, &earlier);
    // A task that is run again after its success would otherwise find its work done.
    let is_rerun = earlier.last().is_some_and(|it| it.has_succeeded());
    if is_rerun {
        record.set_checkpoint_aside(task.index, number - 1)?;
    }
    let checkpoint = Checkpoint::before_launch(record.checkpoint(task.index));
    let from_checkpoint = number > 1 && !is_rerun && job.resumes(checkpoint.has_files());
    let first_resumed =
        if from_checkpoint { history::last_fresh_start(job, &earlier) } else { earlier.len() };
    log::debug!("attempt {number} of task {} starts on {:?}", task.index, resources.hosts);
    events.append(&AttemptEvent::Started(AttemptStart {
        at: Timestamp::now(),
        batch: context.batch,
        hosts: resources.hosts.clone(),
        from_checkpoint: Some(from_checkpoint),
    }))?;
    let grant = if context.is_batch_job {
        grant::of_own_job(context.backend.allocation())
    } else {
        Some(grant::of_own_choice(resources.footprint, pending.limit))
    };
    let resumed = checkpoint.saved().filter(|_| from_checkpoint).map(AttemptEvent::Resumed);
    for event in grant.map(AttemptEvent::Granted).into_iter().chain(resumed) {
        events.append(&event)?;
    }
    let last_launched = earlier.iter().rfind(|attempt| attempt.invocation.is_some());
    let mut attempt = Attempt {
        context,
        task,
        resources,
        number,
        is_last: pending.used_attempts + 1 >= job.attempts(),
        follows_hang: pending.used_attempts > 0 && last_launched.is_some_and(|it| it.was_hung),
        earlier_preflights: history::failed_preflights(
            earlier.iter().rev().take_while(|it| it.invocation.is_none()),
        )
        .collect(),
        is_hung: false,
        failure: None,
        monitor: Monitor::new(context, task.index, folder.clone(), pending.limit),
        folder,
        events,
        checkpoint,
        metrics: MetricRecorder::before_launch(
            context.run,
            task.index,
            number,
            earlier.split_off(first_resumed),
        ),
        seconds: None,
        echo_error: None,
        findings: Vec::new(),
    };
    let facts = exclusion.and_then(|()| attempt.run()).unwrap_or_else(|error| {
        // An error after a request to stop is most likely its effect.
        aborted(context.control.stop_cause().unwrap_or(Cause::Error(error.to_string())))
    });
    Ok(attempt.finish(facts))
}

fn aborted(cause: Cause) -> Facts {
    Facts { command: CommandEnd::Aborted(cause), ..Facts::default() }
}

impl<'a> Attempt<'a> {
    /// Prepares and runs the command, and returns the facts that are known once it has ended.
    fn run(&mut self) -> Result<Facts> {
        let run = self.context.run;
        files::create_folders(run, self.task.index, &self.folder)?;
        if let Err(error) = run.record.link_latest_output(self.task.index, self.number) {
            // Some file systems have no links.
            log::debug!("no path names the latest output: {error}");
        }
        if run.job.checkpoint_signal.is_some() {
            self.monitor.requests = Some(self.folder.create_control_requests()?);
        }
        let log = files::create_log(run, &self.folder)?;
        if let Some(cpus) = &self.resources.cpus {
            // The children inherit this thread's mask.
            affinity::set(cpus)?;
        }
        let plan = self.plan_launch(&log)?;
        if run.job.preflight
            && let Some(cause) = self.check_nodes(&plan, &log)
        {
            self.end_preamble(&log)?;
            return Ok(aborted(cause));
        }
        if run.job.stage.is_some() {
            self.start_staging_agents(&plan, &log)?;
        }
        let mut scratch = None;
        loop {
            if let Some(cause) = self.monitor.stop_cause() {
                return Ok(aborted(cause));
            }
            match &mut self.monitor.agents {
                Some(agents) if scratch.is_none() => scratch = agents.wait_ready(POLL_INTERVAL)?,
                _ => return self.run_ranks(&plan, scratch.as_deref(), &log),
            }
        }
    }

    /// Loads the job's modules and `source` files, and logs what they print.
    fn plan_launch(&mut self, log: &File) -> Result<LaunchPlan<'a>> {
        let unique = RandomState::new().hash_one(()) >> 16;
        let name = format!("rankwise-{}.{}-{unique:012x}", self.task.index, self.number);
        let plan =
            LaunchPlan::new(self.context, self.task, self.resources, name).map_err(|failure| {
                self.print(log, &failure.shell_output);
                Error::Failed(failure.reason)
            })?;
        self.print(log, &plan.shell_env().messages());
        self.findings.extend(plan.shell_env().failure_finding());
        Ok(plan)
    }

    /// Writes what comes before the command's own output.
    fn print(&self, mut log: &File, output: &[u8]) {
        let _ = log.write_all(output);
        if self.context.echoes_output {
            let _ = std::io::stderr().write_all(output);
        }
    }

    /// Marks the log so far as not the command's, so that no metric is taken from it.
    fn end_preamble(&mut self, log: &File) -> Result<()> {
        let preamble_bytes = log.metadata()?.len();
        self.metrics.log_extent().preamble_bytes = preamble_bytes;
        if preamble_bytes > 0 {
            self.events.append(&AttemptEvent::Preamble(preamble_bytes))?;
        }
        Ok(())
    }

    /// Runs the preflight check, and returns why the command must not start, if it must not.
    fn check_nodes(&mut self, plan: &LaunchPlan, log: &File) -> Option<Cause> {
        let mut stop = None;
        let preflight = Preflight::run(plan, self.resources, log, || {
            stop = self.monitor.stop_cause();
            stop.is_some()
        });
        // A check that was stopped says nothing about its node.
        if let Some(cause) = stop.or_else(|| self.monitor.stop_cause()) {
            return Some(cause);
        }
        let findings = preflight.findings();
        for finding in self.earlier_preflights.iter().chain(&findings) {
            self.print(log, format!("{finding}\n").as_bytes());
        }
        self.findings.extend(findings);
        preflight.failed_nodes().map(Cause::FailedPreflight)
    }

    fn start_staging_agents(&mut self, plan: &LaunchPlan, log: &File) -> Result<()> {
        let mut channel = RequestChannel::Stdin;
        let command = plan.on_each_node(|launcher| {
            if matches!(launcher, LauncherKind::Mpirun(_)) {
                channel = RequestChannel::Record;
            }
            vec![
                own_program().to_owned(),
                STAGING_AGENT_COMMAND.to_owned(),
                self.context.run.record.directory().display().to_string(),
                self.task.index.to_string(),
                self.number.to_string(),
                plan.name.clone(),
                channel.to_string(),
            ]
        })?;
        if channel == RequestChannel::Record && self.monitor.requests.is_none() {
            self.monitor.requests = Some(self.folder.create_control_requests()?);
        }
        let nodes = self.resources.hosts.len();
        let control = &self.context.control;
        self.monitor.agents = Some(StagingAgents::start(command, nodes, channel, log, control)?);
        Ok(())
    }

    fn run_ranks(
        &mut self,
        plan: &LaunchPlan,
        scratch: Option<&Path>,
        log: &File,
    ) -> Result<Facts> {
        let Context { run, control, echoes_output, .. } = self.context;
        let dirs = run.attempt_places(self.task.index, self.number, scratch);
        run.write_templates(self.task.index, &dirs, &self.folder.input())?;
        let RankCommands { launcher, commands, invocation, tells_ranks_apart, facts: launch } =
            RankCommands::new(plan, &dirs, self.folder.path())?;
        self.end_preamble(log)?;
        let possible_outputs = PossibleOutputs::before_launch(run, invocation.code.as_ref());
        self.events.append(&AttemptEvent::Launched(invocation.into()))?;
        if control.job.is_some() {
            // Other hosts see that the task is running only after this.
            self.events.sync()?;
        }

        let spans = tells_ranks_apart.then(|| self.folder.create_log_spans()).transpose()?;
        let echo = match (echoes_output, tells_ranks_apart) {
            (false, _) => Echo::Never,
            (true, false) => Echo::Bytes,
            (true, true) if terminal::is_interactive() => Echo::LinesAndPrompts,
            (true, true) => Echo::Lines,
        };
        let mut ranks =
            Ranks::start(commands, LogWriter::new(log.try_clone()?, spans), echo, launcher)?;
        let stop =
            self.metrics.follow_during(|| self.monitor.wait(&mut ranks, launcher, &plan.name));
        let mut facts = Facts { stop, ..Facts::default() };
        self.collect_ranks(ranks, log, &mut facts)?;
        let rewritten = possible_outputs.rewritten();
        if !rewritten.is_empty() {
            self.events.append(&AttemptEvent::Rewritten(rewritten))?;
        }
        self.read_rank_entries(launcher, &mut facts);
        self.find_interruption(launcher, &mut facts)?;
        self.explain_end(&mut facts, &launch);
        self.check_results(&mut facts);
        Ok(facts)
    }

    /// Takes the exit status and the rest of the output from ranks that have ended.
    fn collect_ranks(&mut self, ranks: Ranks, log: &File, facts: &mut Facts) -> Result<()> {
        let control = &self.context.control;
        self.seconds = Some(ranks.seconds());
        facts.notice = self.monitor.deadline.notice_cause.clone();
        // After a checkpoint signal, a slow reader must not use up the time for requeueing.
        let timeout = if facts.notice.is_some() { self.monitor.time_left() } else { Duration::MAX };
        let grace_period = control.start_grace_period(timeout);
        if let Some(status) = ranks.first_failure {
            facts.command =
                CommandEnd::Failed { exit_code: status.code(), signal: status.signal() };
            kill_processes(&self.folder);
        }
        let output = ranks.finish(|| {
            facts.stop.is_some() || control.stop_cause().is_some() || grace_period.is_over()
        });
        self.echo_error = output.echo_error;
        match output.unfinished_lines_from.and_then(|start| log.sync_data().map(|()| start)) {
            Ok(Some(start)) => {
                self.metrics.log_extent().unfinished_lines_from = Some(start);
                self.events.append(&AttemptEvent::Unfinished(start))?;
            }
            Ok(None) => {}
            Err(error) => facts.log_error = Some(error.to_string()),
        }
        Ok(())
    }

    fn read_rank_entries(&mut self, launcher: LauncherKind, facts: &mut Facts) {
        let entries = RankEntries::read(&self.folder);
        // A launcher exits with the highest status, which is often that of a rank that it killed.
        if launcher != LauncherKind::Direct
            && matches!(facts.command, CommandEnd::Failed { .. })
            && let Some(first) = entries.first_failure
        {
            facts.command = CommandEnd::Failed { exit_code: first.status, signal: first.signal };
        }
        // The mpirun of MPICH 4.2 sometimes exits 0 although a rank has crashed.
        if matches!(facts.command, CommandEnd::ExitedZero) && entries.crash_signal.is_some() {
            facts.command = CommandEnd::Failed { exit_code: None, signal: entries.crash_signal };
        }
        facts.rank_error = entries.error;
        self.findings.extend(entries.findings);
    }

    /// Finds out whether ranks that have exited by themselves were asked to.
    fn find_interruption(&self, launcher: LauncherKind, facts: &mut Facts) -> Result<()> {
        let Context { run, control, backend, is_batch_job, .. } = self.context;
        facts.may_have_steps =
            launcher != LauncherKind::Direct || run.job.launcher == LauncherSetting::None;
        if facts.stop.is_none() && control.terminating_signal().is_some() {
            facts.stop = control.stop_cause();
        }
        if interruption(facts).is_none() && (*is_batch_job || backend.allocation().is_some()) {
            facts.job_end = control.query_job_end();
        }
        if interruption(facts).is_none()
            && matches!(facts.command, CommandEnd::ExitedZero)
            && let Some(checkpoint) = run.job.checkpoint_signal
            && self.folder.had_checkpoint_signal()?
        {
            facts.checkpoint_signal = Some(checkpoint.signal.to_string());
        }
        Ok(())
    }

    /// Records the hang in which the ranks were stopped, or the first real error if they have failed.
    fn explain_end(&mut self, facts: &mut Facts, launch: &LaunchFacts) {
        let stacks = self.folder.stacks();
        stacks.remove_answers();
        let Some(cause) = final_state(facts).cause else { return };
        let hang = stacks.open_hang();
        if matches!(cause, Cause::ExitStatus(_) | Cause::KilledBy(_) | Cause::OutOfMemory) {
            let failure =
                failure::find(&self.folder, self.metrics.log_extent().preamble_bytes, launch);
            // PyTorch's own timeout, of 10 minutes for NCCL, must not cost the task its next attempt.
            let has_given_up =
                failure.as_ref().is_some_and(|it| it.kind == FailureKind::PeerTimeout);
            match &hang {
                Some(hang) if has_given_up && self.context.run.job.hang_timeout.is_some() => {
                    facts.stop = Some(Cause::HangTimeout(Duration::from_secs(hang.seconds as u64)));
                }
                _ => return self.record_failure(failure),
            }
        }
        if hang.is_some() {
            self.is_hung = true;
            let _ = self.events.append(&AttemptEvent::Hung);
        }
    }

    fn record_failure(&mut self, failure: Option<Failure>) {
        if let Some(Err(error)) = failure.as_ref().map(|it| self.folder.write_failure(it)) {
            log::debug!("the failure was not recorded: {error}");
        }
        self.failure = failure;
    }

    /// Looks at the checkpoint and at the tool's reports.
    fn check_results(&mut self, facts: &mut Facts) {
        let job = &self.context.run.job;
        let folder = &self.folder;
        let cause = interruption(facts);
        if !self.is_hung {
            self.findings.extend(self.checkpoint.check_saved(
                job,
                self.number,
                folder,
                cause.as_ref(),
            ));
        }
        if cause.is_none() {
            // Only now is it certain that no rank still writes.
            let _ = folder.entries().merge_files();
        }
        let ranks = if job.launcher == LauncherSetting::None {
            1
        } else {
            self.resources.request.shape.ranks
        };
        facts.tool_result =
            job.tool.map(|tool| read_tool_reports(tool, ranks, folder, cause.is_some()));
    }

    /// Copies the output back, and records the outcome.
    fn finish(mut self, mut facts: Facts) -> FinishedAttempt {
        let Context { run, control, batch, .. } = self.context;
        let provisional = final_state(&facts);
        let was_signalled =
            provisional.state == State::Cancelled && control.terminating_signal().is_some();
        self.monitor.announce_end(provisional.state == State::Succeeded);
        if self.monitor.agents.is_some() || was_signalled {
            // This process may be killed before it can record the final outcome.
            let exited = AttemptEvent::Exited(self.end(provisional));
            let _ = self.events.append(&exited).and_then(|()| self.events.sync());
        }
        if was_signalled {
            facts.signal_origin = if run.record.is_task_cancelled(*batch, self.task.index) {
                Some(control.stop(Cause::CancelCommand))
            } else {
                control.query_job_end()
            };
        }
        let kept_scratch = self.finish_staging(&mut facts);
        facts.is_record_removed =
            !self.folder.is_in_place() || !JobRecord::is_in(run.record.directory());
        let mut is_continued = self.is_continued(&final_state(&facts));
        if is_continued && self.is_hung && self.follows_hang && !self.checkpoint.has_changed() {
            is_continued = false;
            self.findings.push(hangs_again());
        }
        facts.record_error = self.record_end(&facts, is_continued).err().map(|it| it.to_string());
        log::debug!("attempt {} of task {} has ended: {facts:?}", self.number, self.task.index);
        let outcome = final_state(&facts);
        if outcome.state == State::Succeeded {
            run.release_waiting_runs();
        }
        FinishedAttempt {
            task: self.task.index,
            folder: self.folder,
            outcome,
            failure: self.failure,
            kept_scratch,
            is_continued,
            echo_error: self.echo_error,
        }
    }

    /// Waits for the last copy, and returns the scratch directories that were kept.
    fn finish_staging(&mut self, facts: &mut Facts) -> Vec<Scratch> {
        let job = &self.context.run.job;
        if let Some(agents) = self.monitor.agents.take() {
            let copy = agents.wait_for_copies();
            facts.copy_error = copy.error;
            if copy.has_lost_agent {
                facts.job_end_during_copy = self.context.control.query_job_end();
            }
            self.findings.extend(copy.findings);
        }
        let is_copied = facts.copy_error.is_none();
        if is_copied && (self.monitor.requests.is_some() || job.launcher == LauncherSetting::Torch)
        {
            self.folder.remove_control_files();
        }
        if job.stage.is_none() {
            return Vec::new();
        }
        let kept_scratch = self.folder.leftover_scratch().unwrap_or_default();
        if is_copied {
            self.folder.remove_scratch_records();
        }
        kept_scratch
    }

    fn is_continued(&self, outcome: &TaskOutcome) -> bool {
        let Context { run, control, batch, is_batch_job, .. } = self.context;
        let is_due = match &outcome.cause {
            // Only a scheduler has other nodes to give, and that uses up none of the attempts.
            Some(Cause::FailedPreflight(_)) => *is_batch_job,
            Some(cause) => cause.deserves_another_attempt() && !self.is_last,
            None => false,
        };
        is_due
            && (*is_batch_job || control.drain_cause().is_none())
            && !run.record.is_task_cancelled(*batch, self.task.index)
    }

    fn record_end(&mut self, facts: &Facts, is_continued: bool) -> Result<()> {
        let outcome = final_state(facts);
        let has_succeeded = outcome.state == State::Succeeded;
        let mut results = Vec::new();
        if has_succeeded {
            results = self.metrics.final_values(self.seconds);
        } else {
            self.metrics.record_latest(self.seconds);
        }
        results.extend(self.findings.drain(..).map(AttemptEvent::Finding));
        results.extend(facts.tool_result.clone().map(AttemptEvent::ToolResult));
        let mut end = Vec::from_iter(is_continued.then_some(AttemptEvent::Continued));
        end.push(AttemptEvent::Ended(self.end(outcome)));
        // Nobody may see a success without its metrics, and a failure must fit on a full disk.
        let parts = if has_succeeded { [results, end] } else { [end, results] };
        for event in parts.iter().flatten() {
            self.events.append(event)?;
        }
        Ok(self.events.sync()?)
    }

    fn end(&self, outcome: TaskOutcome) -> AttemptEnd {
        AttemptEnd { at: Timestamp::now(), outcome, seconds: self.seconds }
    }
}
