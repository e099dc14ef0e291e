//! Notices an attempt that was interrupted and has saved nothing to `{checkpoint}`.

use std::path::PathBuf;

use jiff::Timestamp;
use rankwise_jobs::{Job, Signal};
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::job::Cause;
use rankwise_record::AttemptFolder;

use crate::fingerprint::Fingerprint;

/// A task's `{checkpoint}` folder as an attempt has found it.
pub(super) struct Checkpoint {
    path: PathBuf,
    before: Fingerprint,
}

impl Checkpoint {
    pub(super) fn before_launch(path: PathBuf) -> Self {
        Self { before: Fingerprint::of(&path), path }
    }

    pub(super) fn has_files(&self) -> bool {
        !self.before.is_empty()
    }

    /// Returns when an earlier attempt last wrote to it.
    pub(super) fn saved(&self) -> Option<Timestamp> {
        self.before.changed
    }

    pub(super) fn has_changed(&self) -> bool {
        Fingerprint::of(&self.path) != self.before
    }

    /// Returns a finding if the attempt had to save its work and has written nothing.
    pub(super) fn check_saved(
        &self,
        job: &Job,
        attempt: u32,
        folder: &AttemptFolder,
        interruption: Option<&Cause>,
    ) -> Option<Finding> {
        let signal = match job.checkpoint_signal {
            Some(checkpoint) if folder.had_checkpoint_signal().unwrap_or(false) => {
                checkpoint.signal
            }
            _ if interruption.is_some_and(Cause::deserves_another_attempt) => Signal::Term,
            _ => return None,
        };
        if !job.mentions("checkpoint") || self.has_changed() {
            return None;
        }
        let message = format!(
            "the program was stopped with {signal} and wrote nothing to {{checkpoint}}, so the \
             work of this attempt is lost"
        );
        let advice = format!(
            "Make the program save its state on {signal}, or give it more time with the job \
             file's key notice."
        );
        let subject = Entity::Attempt(attempt);
        Some(Finding::new(Severity::Warning, Code::NoCheckpoint, subject, message, advice))
    }
}
