//! Tells the sampler of a batch script which GPUs the script's job steps are sampling.

use std::collections::HashMap;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use rankwise_linux::Rendezvous;

use super::selection::NumberedGpu;
use crate::script::{ScriptPart, ScriptSpec};

pub(super) struct StepPresence {
    attempt: PathBuf,
    part: ScriptPart,
    /// A step's sampler holds a lock for each of its GPUs, unless another step's holds it.
    locks: HashMap<String, UnixListener>,
}

impl StepPresence {
    pub(super) fn new(spec: &ScriptSpec, part: ScriptPart) -> Self {
        Self { attempt: spec.attempt.clone(), part, locks: HashMap::new() }
    }

    /// Returns whether this is the script's sampler, and a step's is at work on `gpu`. A step's
    /// sampler shows by this call that it is.
    pub(super) fn must_cede(&mut self, gpu: &NumberedGpu) -> bool {
        let identity = gpu.gpu.named(&gpu.number).identity();
        if self.locks.contains_key(&identity) {
            return false;
        }
        let lock = Rendezvous::named((&self.attempt, "step", &identity)).try_listen();
        match (self.part, lock) {
            (ScriptPart::Script, lock) => matches!(lock, Ok(None)),
            (_, lock) => {
                self.locks.extend(lock.ok().flatten().map(|lock| (identity, lock)));
                false
            }
        }
    }
}
