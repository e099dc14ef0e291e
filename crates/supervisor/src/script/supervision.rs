//! Samples and profiles one part of a batch script, as its parent or from outside.

use std::io;
use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use rankwise_jobs::SampleInterval;
use rankwise_linux::oom::OomCounter;
use rankwise_linux::{Process, host_name, scheduling};
use rankwise_model::job::RankExit;
use rankwise_model::run::{Entry, Termination};
use rankwise_placement::{LaunchContext, RankIdentity};
use rankwise_process::channel::Received;
use rankwise_process::signals::{self, SignalQueue, TERMINATING};
use rankwise_process::{SUPERVISOR_NAME, SignalForwarder, set_process_name};
use rankwise_record::{Location, Recorder};
use rankwise_telemetry::Limits;

use super::{ScriptPart, ScriptSpec};
use crate::protocol::{SamplerMessage, SamplerSettings};
use crate::steps::profiling::{ProfileSettings, save_stacks_and_forward};
use crate::steps::sampling::{Isolation, Sampling};

/// A process that is not a child is looked at this often, to see whether it has exited.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The parent of a batch script, or of a task of one of its job steps.
pub struct ScriptSupervisor {
    forwarder: SignalForwarder,
    is_batch_shell: bool,
}

/// How a supervised part of a script has ended.
#[derive(Debug, Clone, Copy)]
pub struct ScriptEnd {
    pub termination: Termination,
    pub was_told_to_stop: bool,
}

impl ScriptSupervisor {
    pub fn start_script(command: Command) -> io::Result<Self> {
        Ok(Self { is_batch_shell: true, ..Self::start_task(command)? })
    }

    pub fn start_task(command: Command) -> io::Result<Self> {
        set_process_name(SUPERVISOR_NAME);
        Ok(Self { forwarder: SignalForwarder::start(command)?, is_batch_shell: false })
    }

    pub fn command_pid(&self) -> u32 {
        self.forwarder.command_pid()
    }

    /// Forwards signals until the command has exited, and watches it as this part of a script, if any.
    pub fn wait(self, watched: Option<(&ScriptSpec, ScriptPart)>) -> io::Result<ScriptEnd> {
        let Self { mut forwarder, is_batch_shell } = self;
        let oom_counter = OomCounter::start();
        let plan = watched.and_then(|(spec, part)| SamplingPlan::new(spec, part));
        let rank = plan.as_ref().map(|plan| plan.rank);
        let sampling = plan.and_then(|SamplingPlan { settings, profile, .. }| {
            Sampling::of_command(&mut forwarder, Isolation::Process, settings, profile, ignore).ok()
        });
        if sampling.is_none() {
            forwarder.start_sentinel();
        }
        let profiling = sampling.as_ref().and_then(|sampling| sampling.profiling.as_deref());
        scheduling::wake_promptly();
        let termination = forwarder.wait(|forwarder, signal| {
            let forward = |forwarder: &mut _| save_stacks_and_forward(forwarder, profiling, signal);
            // Slurm ends the steps at the same moment, and forwarding takes longer than their end. The
            // shell must not go on to its next line in between.
            if is_batch_shell && TERMINATING.contains(&signal) {
                forwarder.with_command_stopped(forward);
            } else {
                forward(forwarder);
            }
        })?;
        let was_told_to_stop = forwarder.has_had_terminating_signal();

        // This comes first, since srun may kill the supervisor once any task has failed.
        if let (Some((spec, ScriptPart::Task(step))), Some(rank)) = (watched, rank)
            && !termination.is_clean()
            && !was_told_to_stop
        {
            let saw_oom_kill = oom_counter.is_some_and(|counter| counter.has_new_kill());
            let exit = RankExit {
                rank,
                host: host_name(),
                termination,
                saw_oom_kill,
                start_error: None,
                step: Some(step),
            };
            record_exit(spec, exit);
        }
        if let Some(sampling) = sampling {
            sampling.finish(termination, || forwarder.has_new_terminating_signal());
        }
        forwarder.reap()?;
        Ok(ScriptEnd { termination, was_told_to_stop })
    }
}

/// Watches a task that runs without a supervisor, until it has exited. This process must have the
/// task's variables of Slurm. It does not learn the task's exit status.
pub fn observe(task: &Process, spec: &ScriptSpec, part: ScriptPart) -> io::Result<()> {
    set_process_name(SUPERVISOR_NAME);
    let signals = SignalQueue::catch(&signals::forwarded())?;
    let Some(SamplingPlan { settings, profile, .. }) = SamplingPlan::new(spec, part) else {
        return Ok(());
    };
    let sampling = Sampling::of_other_process(task.pid, settings, profile, ignore)?;
    let is_running = |now: Process| now.started == task.started && !now.has_ended;
    while Process::with_id(task.pid).is_some_and(is_running) {
        if let Received::Message(signal) = signals.receive(EXIT_POLL_INTERVAL)
            && TERMINATING.contains(&signal)
            && let Some(profiling) = &sampling.profiling
        {
            profiling.save_stacks();
        }
    }
    sampling.finish(Termination { at: Timestamp::now(), status: None, signal: None }, || false);
    Ok(())
}

struct SamplingPlan {
    rank: u32,
    settings: SamplerSettings,
    profile: Option<ProfileSettings>,
}

impl SamplingPlan {
    /// A variable of rankwise that makes no sense costs only what it configures.
    fn new(spec: &ScriptSpec, part: ScriptPart) -> Option<Self> {
        let context = LaunchContext::own().ok()?;
        let identity = RankIdentity::detect_or_alone(&context).ok()?;
        let settings = SamplerSettings {
            interval: SampleInterval::default().between_readings(),
            limits: Limits::from_env(&context.env).unwrap_or_default(),
            script: Some((spec.clone(), part)),
            ..SamplerSettings::default()
        };
        let profile = ProfileSettings::new(&identity, &context.env, |_, _| {}).ok();
        let profile = profile.filter(|_| spec.is_profiled);
        let profile = profile.map(|it| ProfileSettings { kind: part.command_kind(), ..it });
        Some(Self { rank: identity.rank, settings, profile })
    }
}

/// The sampler has recorded its findings, and the script's output must not get them.
fn ignore(_: SamplerMessage) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

fn record_exit(spec: &ScriptSpec, exit: RankExit) {
    let termination = exit.termination;
    let location = Location::Attempt(spec.attempt.clone());
    let mut recorder = Recorder::begin(&location, Vec::new(), None, &|_| {});
    recorder.add(Entry::Exit(exit));
    recorder.end(Some(termination));
}
