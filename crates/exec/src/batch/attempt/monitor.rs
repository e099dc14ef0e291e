//! Waits for an attempt's ranks, and signals or stops them when that is due.

use std::thread;
use std::time::{Duration, Instant};

use rankwise_jobs::Job;
use rankwise_jobs::launcher::{LauncherKind, srun};
use rankwise_model::job::{Cause, ControlRequest};
use rankwise_process::signals::{SIGKILL, SIGTERM};
use rankwise_record::{AttemptFolder, Log};

use super::deadline::{Action, Deadline, KILL_DELAY};
use super::hang_timeout::HangTimeout;
use super::ranks::{POLL_INTERVAL, Ranks};
use super::staging_agents::StagingAgents;
use crate::batch::context::Context;
use crate::batch::control::{Control, GracePeriod};
use crate::node::processes::{has_processes, kill_processes};

pub(super) struct Monitor<'a> {
    job: &'a Job,
    control: &'a Control,
    task: u32,
    folder: AttemptFolder,
    pub deadline: Deadline,
    hang_timeout: Option<HangTimeout>,
    pub agents: Option<StagingAgents<'a>>,
    /// The file that ranks poll for requests, since launchers forward signals and standard input
    /// differently. Staging agents under `mpirun` poll it too.
    pub requests: Option<Log<ControlRequest>>,
}

impl<'a> Monitor<'a> {
    pub(super) fn new(
        context: &'a Context,
        task: u32,
        folder: AttemptFolder,
        limit: Option<Duration>,
    ) -> Self {
        let job = &context.run.job;
        let deadline = Deadline::new(job, limit);
        let hang_timeout =
            job.hang_timeout.map(|it| HangTimeout::new(it.duration(), folder.stacks()));
        Self {
            job,
            control: &context.control,
            task,
            folder,
            deadline,
            hang_timeout,
            agents: None,
            requests: None,
        }
    }

    /// Returns why the attempt must stop now, if it must.
    pub(super) fn stop_cause(&mut self) -> Option<Cause> {
        let control = self.control;
        self.poll_agents();
        if self.job.ends_early()
            && self.deadline.reserve.is_none()
            && let Some(time_left) = control.allocation_time_left(Duration::ZERO)
        {
            self.deadline.end_before_allocation(self.job, time_left);
        }
        match self.deadline.check(Instant::now(), &|left| control.allocation_time_left(left)) {
            Some(Action::StopTask(cause)) => return Some(cause),
            Some(Action::StopAllTasks(cause)) => _ = control.stop(cause),
            Some(Action::StartNoMoreTasks(cause)) => control.drain(cause),
            None => {}
        }
        control.stop_cause_of(self.task).or_else(|| self.hang_timeout.as_mut()?.check())
    }

    /// Returns the time until the ranks must be stopped.
    pub(super) fn time_left(&mut self) -> Duration {
        self.poll_agents();
        self.deadline.time_left(Instant::now(), &|left| self.control.allocation_time_left(left))
    }

    fn poll_agents(&mut self) {
        if let Some(agents) = &mut self.agents {
            agents.poll();
            self.deadline.longest_copy = agents.longest_copy;
        }
    }

    /// Waits until the ranks have ended, and returns the cause if they had to be stopped. `step` is
    /// the name of their job step.
    pub(super) fn wait(
        &mut self,
        ranks: &mut Ranks,
        launcher: LauncherKind,
        step: &str,
    ) -> Option<Cause> {
        self.deadline.launched = Some(ranks.launched);
        let mut forwarded = self.control.signals_to_forward().len();
        let mut has_given_notice = false;
        while !ranks.wait(POLL_INTERVAL) {
            for &signal in &self.control.signals_to_forward()[forwarded..] {
                ranks.signal(signal);
                forwarded += 1;
            }
            let cause = self.stop_cause();
            if self.deadline.notice_cause.is_some() && !has_given_notice {
                self.write_request(ControlRequest::Notice);
                has_given_notice = true;
            }
            // One rank's failure ends the others, unless they are saving their work.
            if cause.is_some() || ranks.first_failure.is_some() && !has_given_notice {
                log::debug!("stopping {step}: {cause:?}, first failure {:?}", ranks.first_failure);
                let may_save = match cause {
                    // Ranks that hang cannot save, and would only keep their nodes for longer.
                    Some(Cause::HangTimeout(_)) => false,
                    Some(_) => true,
                    None => self.had_checkpoint_signal(),
                };
                let kill_delay = self.terminate(ranks, launcher, step, may_save);
                self.kill_after(ranks, launcher, kill_delay);
                return cause;
            }
        }
        None
    }

    /// Tells the supervisors and the staging agents that no rank is left on any node.
    pub(super) fn announce_end(&mut self, has_succeeded: bool) {
        self.write_request(ControlRequest::Finish { has_succeeded });
        if let Some(agents) = &mut self.agents {
            agents.finish_copying(has_succeeded);
        }
    }

    fn write_request(&self, request: ControlRequest) {
        if let Some(requests) = &self.requests {
            // Ranks that cannot be asked are stopped all the same.
            let written = requests.append(&request).and_then(|()| requests.sync());
            log::debug!("requested {request:?}: {written:?}");
        }
    }

    fn had_checkpoint_signal(&self) -> bool {
        self.folder.had_checkpoint_signal().unwrap_or(false)
    }

    /// Sends SIGTERM, after the checkpoint signal if the ranks `may_save`. Returns the time that
    /// they get before SIGKILL.
    fn terminate(
        &mut self,
        ranks: &mut Ranks,
        launcher: LauncherKind,
        step: &str,
        may_save: bool,
    ) -> Duration {
        if let Some(agents) = &self.agents {
            agents.hurry();
        }
        let notice = self.deadline.notice;
        let step_job =
            if launcher == LauncherKind::Srun { self.control.job.as_ref() } else { None };
        let is_job_ending =
            (step_job.is_some() || notice.is_some()) && self.control.query_job_end().is_some();
        if step_job.is_some() && is_job_ending {
            // Slurm has sent SIGTERM to the step already, which may be its checkpoint signal.
            return self.deadline.kill_delay().max(notice.unwrap_or_default());
        }
        if may_save && let Some(notice) = notice {
            // A job that is ending has only the time that the scheduler allows before it kills.
            let time = if is_job_ending { notice } else { notice.min(self.time_left()) };
            self.let_ranks_save(ranks, launcher, time);
        }
        self.write_request(ControlRequest::Stop);
        if step_job.is_none_or(|job| srun::stop_step(&job.id, step).is_err()) {
            ranks.signal_group(SIGTERM);
        }
        self.deadline.kill_delay()
    }

    /// Sends the checkpoint signal, unless the ranks have had it, and gives them `time` to exit.
    fn let_ranks_save(&self, ranks: &mut Ranks, launcher: LauncherKind, time: Duration) {
        if time.is_zero() {
            return;
        }
        // A signal is faster than a request in the record, but a launcher would die of it.
        if launcher == LauncherKind::Direct && !self.had_checkpoint_signal() {
            ranks.signal(SIGTERM);
        } else {
            self.write_request(ControlRequest::Notice);
        }
        wait_for_exit(ranks, &self.control.start_grace_period(time));
    }

    fn kill_after(&self, ranks: &mut Ranks, launcher: LauncherKind, delay: Duration) {
        let grace_period = self.control.start_grace_period(delay);
        wait_for_exit(ranks, &grace_period);
        // A script dies at once, while the program that it started may still be saving its work.
        while !grace_period.is_over() && has_processes(&self.folder) {
            thread::sleep(POLL_INTERVAL);
        }
        if launcher == LauncherKind::Srun {
            ranks.signal(SIGTERM);
            ranks.wait(KILL_DELAY);
        }
        // This comes first, since a process that has cleared its environment can be found only as
        // a descendant of its supervisor.
        kill_processes(&self.folder);
        ranks.signal_group(SIGKILL);
        let killed = Instant::now();
        while !ranks.wait(POLL_INTERVAL) && killed.elapsed() < KILL_DELAY {}
    }
}

fn wait_for_exit(ranks: &mut Ranks, grace_period: &GracePeriod) {
    while !ranks.wait(POLL_INTERVAL) && !grace_period.is_over() {}
}
