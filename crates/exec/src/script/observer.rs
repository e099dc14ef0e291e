//! Watches the job steps that have no supervisors, because the script has called srun by its path,
//! has replaced its `PATH`, or has given srun an option such as a container's.
//!
//! A step of rankwise's own then runs an observer on each node, which starts a process for each such
//! task. That process is no ancestor of the task, so where `ptrace_scope` is 1 it may read less.

use std::collections::HashSet;
use std::io::{self, PipeWriter};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rankwise_jobs::launcher::srun::beside_script;
use rankwise_linux::{Process, affinity, process_env};
use rankwise_model::env::Env;
use rankwise_process::channel::wait_readable;
use rankwise_process::signals::{self, SignalQueue, TERMINATING};
use rankwise_process::{Child, HELPER_NAME, OnDrop, helper_command, own_program, set_process_name};
use rankwise_supervisor::script::{ScriptPart, ScriptSpec, observe};

use super::step_task::starts_own_step;
use crate::subcommands::OBSERVER_COMMAND;

/// Searches for processes come at most this often, and take at most this share of a core.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const SEARCH_BUDGET: f64 = 0.002;
/// The end of the script waits this long for the last profiles.
const FINISH_TIMEOUT: Duration = Duration::from_secs(3);

/// Looks for an srun without supervisors among the script's processes, and then starts the observers.
pub(super) struct ObserverStarter {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Option<ObserverStep>>,
}

struct ObserverStep {
    srun: Child,
    /// The observers exit when their standard input is closed.
    input: PipeWriter,
}

impl ObserverStarter {
    pub(super) fn start(script_pid: u32, spec: ScriptSpec) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut earlier = HashSet::new();
            let mut pause = SEARCH_INTERVAL;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let start = Instant::now();
                let found = unsupervised_sruns(script_pid);
                // The observers' step shifts the ids of later steps, which a short step is not worth.
                if !found.is_disjoint(&earlier) && spec.takes_more_steps() {
                    return ObserverStep::start(&spec);
                }
                earlier = found;
                pause = pause_after(start);
            }
            None
        })?;
        Ok(Self { stop, thread })
    }

    pub(super) fn finish(self) {
        drop(self.stop);
        if let Ok(Some(ObserverStep { mut srun, input })) = self.thread.join() {
            drop(input);
            let _ = srun.wait_timeout(FINISH_TIMEOUT);
        }
    }
}

impl ObserverStep {
    fn start(spec: &ScriptSpec) -> Option<Self> {
        let argv = [own_program(), OBSERVER_COMMAND, &serde_json::to_string(spec).ok()?];
        let mut srun = beside_script(&process_env(), &argv.map(str::to_owned))?;
        let (reader, input) = io::pipe().ok()?;
        Some(Self { srun: Child::spawn(srun.stdin(reader), OnDrop::Kill).ok()?, input })
    }
}

fn pause_after(search_start: Instant) -> Duration {
    search_start.elapsed().div_f64(SEARCH_BUDGET).clamp(SEARCH_INTERVAL, 10 * SEARCH_INTERVAL)
}

fn unsupervised_sruns(script_pid: u32) -> HashSet<u32> {
    let script = Process::with_id(script_pid);
    // A script that ends with `exec srun` becomes that srun.
    let all = script.iter().flat_map(Process::descendants).chain(script.clone());
    let sruns = all.filter(|process| process.name == "srun" && !process.has_ended);
    sruns.filter(|srun| !starts_own_step(&srun.arguments())).map(|srun| srun.pid).collect()
}

/// Observes this node's tasks of the job until standard input is closed.
pub fn run_observer(spec_text: &str) -> io::Result<()> {
    set_process_name(HELPER_NAME);
    let spec: ScriptSpec = serde_json::from_str(spec_text)?;
    // The job's `--signal` goes to all its steps.
    let signals = SignalQueue::catch(&signals::forwarded())?;
    let own_env = process_env();
    let mut known = HashSet::new();
    let mut children: Vec<Child> = Vec::new();
    loop {
        let start = Instant::now();
        let mut tasks = unsupervised_tasks(&own_env);
        tasks.retain(|(task, _)| known.insert((task.pid, task.started)));
        if !tasks.is_empty() && spec.takes_more_steps() {
            let commands = tasks.iter().map(|(task, env)| task_observer(spec_text, task, env));
            children.extend(commands.flat_map(|mut it| Child::spawn(&mut it, OnDrop::Kill)));
        }
        children.retain(|child| matches!(child.peek_status(), Ok(None)));

        let pause = pause_after(start);
        let start = Instant::now();
        while start.elapsed() < pause {
            for signal in signals.pending().into_iter().filter(|it| TERMINATING.contains(it)) {
                for child in &children {
                    child.signal(signal);
                }
            }
            if wait_readable(&io::stdin(), Duration::from_millis(100)) {
                let start = Instant::now();
                for child in &mut children {
                    child.wait_timeout((FINISH_TIMEOUT / 2).saturating_sub(start.elapsed()))?;
                }
                return Ok(());
            }
        }
    }
}

/// Returns the tasks of this job on this node that do not belong to rankwise, with their environments.
fn unsupervised_tasks(own_env: &Env) -> Vec<(Process, Env)> {
    let is_task = |process: &Process| {
        Process::with_id(process.parent).is_some_and(|parent| parent.name == "slurmstepd")
            && process
                .program_file()
                .read_link()
                .is_ok_and(|file| file.as_os_str() != own_program())
    };
    let tasks = Process::all_of_this_user().into_iter().filter(is_task);
    let with_env = tasks.filter_map(|task| task.env().map(|env| (task, env)));
    let is_here = |(task, env): &(Process, Env)| {
        ["SLURM_JOB_ID", "SLURMD_NODENAME"].iter().all(|name| env.get(name) == own_env.get(name))
            && ScriptPart::of_task(&task.name, env).is_some()
    };
    with_env.filter(is_here).collect()
}

/// Prepares the process that watches one task. With the task's variables of Slurm, it is the same rank.
fn task_observer(spec: &str, task: &Process, task_env: &Env) -> Command {
    let mut command = helper_command(OBSERVER_COMMAND);
    command.args([spec, &task.pid.to_string()]).stdin(std::process::Stdio::null());
    command.envs(task_env.pairs().filter(|(name, _)| name.starts_with("SLURM_")));
    command
}

/// Watches the task with this process id, for an observer.
pub fn observe_task(spec: &str, pid: u32) -> io::Result<()> {
    let Some(task) = Process::with_id(pid) else { return Ok(()) };
    let Some(part) = ScriptPart::of_task(&task.name, &process_env()) else { return Ok(()) };
    // Each rank pays for its own samples. Otherwise one rank could be held up for all.
    if let Some(cpus) = task.affinity() {
        let _ = affinity::set(&cpus);
    }
    observe(&task, &serde_json::from_str(spec)?, part)
}
