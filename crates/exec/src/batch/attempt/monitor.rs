//! Stays with an attempt's ranks until they have ended, or ends them.

use std::time::{Duration, Instant};

use rankwise_jobs::launcher::{LauncherKind, srun};
use rankwise_model::job::{Cause, ControlRequest};
use signal_hook::consts::{SIGKILL, SIGTERM};

use super::deadline::GRACE;
use super::lifecycle::Attempt;
use super::ranks::{Ranks, kill_processes_of, processes_of};
use super::staging_agents::StagingAgents;
use crate::batch::control::PASSED_ON;

pub(crate) const TICK: Duration = Duration::from_millis(50);

impl Attempt<'_> {
    /// With the reason, if they were stopped. `step` is srun's name for them.
    pub(crate) fn follow(
        &mut self,
        ranks: &mut Ranks,
        starter: LauncherKind,
        step: &str,
    ) -> Option<Cause> {
        let control = &self.context.control;
        let (mut passed_on, mut has_given_notice) = (control.received().len(), false);
        while !ranks.wait(TICK) {
            let received = control.received();
            let new = received[std::mem::replace(&mut passed_on, received.len())..].iter();
            new.filter(|signal| PASSED_ON.contains(signal))
                .for_each(|&signal| ranks.signal(signal));
            let why = self.why_stop(Some(ranks.started));
            if self.deadline.noticed.is_some() && !std::mem::replace(&mut has_given_notice, true) {
                self.post(ControlRequest::Notice);
            }
            // One rank's failure ends the others, unless they are saving their work.
            if why.is_some() || ranks.failure.is_some() && !has_given_notice {
                let may_save =
                    why.is_some() || self.folder.had_checkpoint_signal().unwrap_or(false);
                self.stop(ranks, starter, step, may_save);
                return why;
            }
        }
        None
    }

    /// `launched` is `None` before the ranks have started.
    pub(crate) fn why_stop(&mut self, launched: Option<Instant>) -> Option<Cause> {
        let longest_copy = self.longest_copy();
        self.deadline.check(launched, longest_copy)
    }

    pub(crate) fn time_left(&mut self, ranks: &Ranks) -> Duration {
        let longest_copy = self.longest_copy();
        self.deadline.left(ranks.started, longest_copy)
    }

    fn longest_copy(&mut self) -> Duration {
        self.keepers.as_mut().map_or(Duration::ZERO, StagingAgents::longest_copy)
    }

    /// For whoever reads the attempt's orders in the record.
    pub(crate) fn post(&self, order: ControlRequest) {
        // If they cannot be told, they are stopped all the same.
        let _ =
            self.orders.as_ref().map(|orders| orders.append(&order).and_then(|()| orders.sync()));
    }

    fn stop(&mut self, ranks: &mut Ranks, starter: LauncherKind, step: &str, may_save: bool) {
        let control = &self.context.control;
        self.keepers.iter_mut().for_each(|keepers| keepers.tell(ControlRequest::Stop));
        let (job, notice) = (
            control.job.as_ref().filter(|_| starter == LauncherKind::Srun),
            self.deadline.notice(),
        );
        let is_job_ending =
            (job.is_some() || notice.is_some()) && control.ask_whether_job_is_ending().is_some();
        // Ranks of a step that Slurm is ending have had their SIGTERM, which may have been their notice.
        let grace = if job.is_some() && is_job_ending {
            self.deadline.grace().max(notice.unwrap_or_default())
        } else {
            if let Some(notice) = notice.filter(|_| may_save) {
                // A job that is ending has no time left, but for what the scheduler allows before it kills.
                let time = if is_job_ending { notice } else { notice.min(self.time_left(ranks)) };
                self.let_save(ranks, starter, time);
            }
            self.post(ControlRequest::Stop);
            if job.is_none_or(|job| srun::stop_step(&job.id, step).is_err()) {
                ranks.signal_group(SIGTERM);
            }
            self.deadline.grace()
        };
        let is_patient = control.patience(grace);
        while !ranks.wait(TICK) && is_patient() {}
        // A script dies at once, while the program that it started still saves its work.
        while is_patient() && processes_of(self.folder.path()).next().is_some() {
            std::thread::sleep(TICK);
        }
        if starter == LauncherKind::Srun {
            ranks.signal(SIGTERM);
            ranks.wait(GRACE);
        }
        // Before the supervisors die, since they hold on to the processes with their own environment.
        kill_processes_of(self.folder.path());
        ranks.signal_group(SIGKILL);
        let killed = Instant::now();
        while !ranks.wait(TICK) && killed.elapsed() < GRACE {}
    }

    /// Gives the workers notice, unless they have had it, and waits so long for them to end.
    fn let_save(&self, ranks: &mut Ranks, starter: LauncherKind, time: Duration) {
        if time.is_zero() {
            return;
        }
        // A signal is faster than the record, but a launcher would die of it.
        if starter == LauncherKind::Direct && !self.folder.had_checkpoint_signal().unwrap_or(false)
        {
            ranks.signal(SIGTERM);
        } else {
            self.post(ControlRequest::Notice);
        }
        let is_patient = self.context.control.patience(time);
        while !ranks.wait(TICK) && is_patient() {}
    }
}
