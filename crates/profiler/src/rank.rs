//! The thread that samples one rank.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, thread};

use itertools::Itertools;
use rankwise_linux::{Process, affinity, scheduling};
use rankwise_model::profile::{Category, ThreadRole};
use rankwise_model::stacks::RankState;

use crate::capture::Access;
use crate::classify::Marker;
use crate::core_speed::CoreSpeed;
use crate::first_batch::FirstBatch;
use crate::latest::LatestSample;
use crate::lead::Lead;
use crate::member::Member;
use crate::observation::Observation;
use crate::schedule::Schedule;
use crate::session::{CommandKind, Session, Subject};
use crate::stall::{RelatedThreads, StallTracker};
use crate::tree::{ProcessTree, ThreadId};

/// One other thread is sampled at every so many ticks.
const TICKS_PER_OTHER_THREAD: u64 = 8;
/// The search for a data loader's worker that still imports looks at this many of the newest processes.
const STARTING_WORKERS: usize = 4;
const SCAN_INTERVAL: Duration = Duration::from_secs(1);
/// Scans take at most this share of a core, however many threads there are.
const SCAN_BUDGET: f64 = 0.0015;
/// A tick that is this late was held up by a suspension of the job, which is not the rank's time.
const SUSPENSION: Duration = Duration::from_secs(2);

pub(crate) struct RankSampler {
    session: Arc<Session>,
    subject: Subject,
    tree: ProcessTree,
    access: Access,
    core_speed: CoreSpeed,
    started: Instant,
    scanned_at: Instant,
    scan_cost: Duration,
    /// The last tick found no thread at work, which may be because the tree has changed.
    is_idle: bool,
    /// The process that has called `torch.multiprocessing.spawn`.
    spawner: Option<u32>,
    first_batch: FirstBatch,
    ticks: u64,
    /// The rank's time since another thread was last sampled.
    unsampled_seconds: f64,
    last_gpu_call: Option<Observation>,
    stall: StallTracker,
}

impl RankSampler {
    /// Starts a thread that samples `root` and its descendants until the rank or the session ends.
    pub(crate) fn spawn(
        session: &Arc<Session>,
        subject: Subject,
        root: Process,
    ) -> io::Result<thread::JoinHandle<()>> {
        let session = Arc::clone(session);
        thread::Builder::new().name("profiler".to_owned()).spawn(move || {
            // Each rank pays for its own samples. Otherwise one rank could be held up for all.
            if subject.is_nested()
                && let Some(cpus) = root.affinity()
            {
                let _ = affinity::set(&cpus);
            }
            // Otherwise the samples would come when the program gives up its core, and show only that.
            scheduling::wake_promptly();
            let mut schedule = Schedule::new(session.rate);
            let (first, _) = schedule.advance(None, Instant::now());
            // A very short command is over by now, and its environment is never read.
            if sleep_until(first.at, &session) {
                let label = (session.label_of)(&root);
                Self::new(session, subject, ProcessTree::new(root, label)).run(schedule);
            }
        })
    }

    fn new(session: Arc<Session>, subject: Subject, tree: ProcessTree) -> Self {
        Self {
            session,
            subject,
            tree,
            access: Access::new(),
            core_speed: CoreSpeed::default(),
            started: Instant::now(),
            scanned_at: Instant::now(),
            scan_cost: Duration::ZERO,
            is_idle: false,
            spawner: None,
            first_batch: FirstBatch::default(),
            ticks: 0,
            unsampled_seconds: 0.0,
            last_gpu_call: None,
            stall: StallTracker::default(),
        }
    }

    fn run(mut self, mut schedule: Schedule) {
        self.session.record(self.subject, |recording| recording.ended_at = None);
        self.scan(0.0, None);
        let (mut tick, _) = schedule.advance(None, Instant::now());
        let mut cpu_time = scheduling::thread_cpu_time();
        let mut seconds_since_scan = 0.0;
        while !self.tree.has_ended() && sleep_until(tick.at, &self.session) {
            let was_suspended = tick.at.elapsed() > SUSPENSION;
            let mut lead = self.find_lead();
            if lead.as_ref().is_none_or(Lead::is_idle) && self.tree.has_grown() {
                self.scan_tree();
                lead = self.find_lead();
            }
            if let Some(lead) = &mut lead {
                self.refine_wait(lead);
            }
            let covered;
            (tick, covered) = schedule.advance(Some(&tick), Instant::now());
            let seconds = if was_suspended { 0.0 } else { covered.as_secs_f64() };
            if let Some(lead) = &lead {
                self.stall.note_sample(lead, seconds);
                if !self.is_script_waiting_for_launch(lead) {
                    self.record_lead(lead, seconds);
                    self.sample_other_thread(lead, seconds);
                }
            }
            self.is_idle = lead.as_ref().is_none_or(Lead::is_idle);
            let now = scheduling::thread_cpu_time();
            schedule.note_cost(now - std::mem::replace(&mut cpu_time, now));

            seconds_since_scan += seconds;
            if self.is_scan_due() {
                let thread = lead.as_ref().map(|it| it.thread);
                self.scan(std::mem::take(&mut seconds_since_scan), thread);
                cpu_time = scheduling::thread_cpu_time();
            }
            if let Some(lead) = lead {
                self.keep_as_latest(lead);
            }
        }
        self.tree.count_bytes();
        self.record_totals();
        self.session.record(self.subject, |recording| recording.ended_at = Some(Instant::now()));
        log::debug!("{:?} had {} ticks, for {cpu_time:?} of CPU time", self.subject, self.ticks);
    }

    /// Returns whether the time belongs to the ranks of a launch, which have their own profiles.
    fn is_script_waiting_for_launch(&self, lead: &Lead) -> bool {
        let has_ranks = || self.tree.has_other_ranks() && self.session.is_command_a_launcher();
        self.session.kind == CommandKind::Script
            && !self.subject.is_nested()
            && (has_ranks() || lead.is_idle() && self.tree.has_launcher())
    }

    fn find_lead(&mut self) -> Option<Lead> {
        Lead::choose(self.tree.candidates().into_iter().filter_map(|thread| {
            let (observation, core_wait) =
                self.tree.observe(thread, &self.session, &mut self.access)?;
            if observation.has(Marker::Spawner) {
                self.spawner = Some(thread.pid);
            }
            Some(Lead { thread, observation, core_wait })
        }))
    }

    /// Changes the category of a wait whose cause shows only in another thread or process.
    fn refine_wait(&mut self, lead: &mut Lead) {
        // Only the first workers are start-up, since new ones for each epoch are a lasting cost.
        if self.first_batch.is_awaited_by(lead) && self.has_starting_worker() {
            lead.observation.category = Category::Startup;
        }
        if lead.sleeps_in_jax_launch() && self.has_copying_thread(lead.thread.pid) {
            lead.observation.category = Category::GpuCopy;
        }
    }

    /// A data loader's worker that is not forked from the rank first imports the whole program.
    fn has_starting_worker(&mut self) -> bool {
        if self.tree.has_grown() {
            self.scan_tree();
        }
        let pids = self.tree.members.iter().rev().map(|member| member.process.pid);
        let newest = pids.take(STARTING_WORKERS).collect_vec();
        newest.into_iter().any(|pid| {
            self.tree
                .observe(ThreadId { pid, tid: pid }, &self.session, &mut self.access)
                .is_some_and(|(worker, _)| worker.category == Category::Startup)
        })
    }

    /// JAX spreads its copies over a pool of threads, so the copying thread is seldom among the busiest.
    fn has_copying_thread(&mut self, pid: u32) -> bool {
        self.tree.running_threads(pid).into_iter().any(|thread| {
            self.tree
                .observe(thread, &self.session, &mut self.access)
                .is_some_and(|(worker, _)| worker.category == Category::GpuCopy)
        })
    }

    fn record_lead(&mut self, lead: &Lead, seconds: f64) {
        let Lead { thread, observation, core_wait } = lead;
        self.ticks += 1;
        let program = self.tree.name_of(thread.pid).filter(|_| !lead.is_idle());
        self.session.record(self.subject, |recording| {
            recording.add_lead(thread.pid, observation, seconds, *core_wait);
            recording.note_program(program);
        });
        if Category::GPU.contains(&observation.category)
            && !self
                .last_gpu_call
                .as_ref()
                .is_some_and(|last| last.may_be_same_call_as(observation))
        {
            self.last_gpu_call = Some(observation.clone());
            self.session.finished_gpu_calls.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn keep_as_latest(&self, Lead { thread, observation, .. }: Lead) {
        let (observation, related) = match self.stall.stacks() {
            Some((waiting, related)) => (waiting.clone(), related.clone()),
            None if observation.has_stack() => (observation, RelatedThreads::default()),
            // A thread in the kernel, or one that is exiting, is still where it last was.
            None => return self.refresh_latest(),
        };
        let state = self.stall.state();
        let taken_at = Instant::now();
        let latest =
            LatestSample { thread, observation, related, state, taken_at, held_up_since: None };
        self.session.record(self.subject, |recording| recording.latest = Some(latest));
    }

    fn refresh_latest(&self) {
        self.session.record(self.subject, |recording| {
            if let Some(latest) = &mut recording.latest {
                latest.state = RankState::Running;
                latest.taken_at = Instant::now();
            }
        });
    }

    /// Samples the other active threads in turn. A data loader that the rank waits for gets more turns.
    fn sample_other_thread(&mut self, lead: &Lead, seconds: f64) {
        self.unsampled_seconds += seconds;
        let waits_for_input = lead.observation.category == Category::Input;
        if !self.ticks.is_multiple_of(if waits_for_input { 2 } else { TICKS_PER_OTHER_THREAD }) {
            return;
        }
        let seconds = std::mem::take(&mut self.unsampled_seconds);
        self.sample_one_of(|member| &member.active_threads, Some(lead.thread), seconds);
    }

    /// Samples one of these threads, which stands for all of them over `seconds`.
    fn sample_one_of(
        &mut self,
        threads_of: fn(&Member) -> &Vec<u32>,
        lead: Option<ThreadId>,
        seconds: f64,
    ) {
        let mut threads = Vec::new();
        for member in &self.tree.members {
            let pid = member.process.pid;
            threads.extend(threads_of(member).iter().map(|&tid| ThreadId { pid, tid }));
        }
        threads.retain(|&thread| Some(thread) != lead);
        let turn = crate::schedule::scramble(self.ticks) as usize;
        let Some(&thread) = turn.checked_rem(threads.len()).map(|at| &threads[at]) else { return };
        let Some((observation, _)) = self.tree.observe(thread, &self.session, &mut self.access)
        else {
            return;
        };
        let role =
            if observation.is_loader_worker { ThreadRole::Loader } else { ThreadRole::Other };
        // Every library has threads that sleep all day.
        let is_of_interest = observation.has_user_code() || observation.wait().is_none();
        self.session.record(self.subject, |recording| {
            recording.note_libraries(&observation);
            if is_of_interest && observation.has_stack() {
                recording.add_stack(role, &observation, seconds * threads.len() as f64);
            }
        });
    }

    fn is_scan_due(&self) -> bool {
        // A tree changes most while it starts.
        let wanted = if self.is_idle { SCAN_INTERVAL / 10 } else { SCAN_INTERVAL };
        let wanted = wanted.min(self.started.elapsed() / 4);
        self.scanned_at.elapsed() >= wanted.max(self.scan_cost.div_f64(SCAN_BUDGET))
    }

    /// Does all that is needed only about once a second. `seconds` is the time since the last scan.
    fn scan(&mut self, seconds: f64, lead: Option<ThreadId>) {
        let cpu_time = scheduling::thread_cpu_time();
        self.scan_tree();
        // One scan that meets many new processes must not delay the next by long.
        let cost = scheduling::thread_cpu_time() - cpu_time;
        self.scan_cost = cost.min(2 * self.scan_cost + Duration::from_micros(50));
        self.scanned_at = Instant::now();
        if seconds > 0.0 {
            self.sample_one_of(|member| &member.idle_threads, lead, seconds);
        }
        self.stall.check(&mut self.tree, &self.session, &mut self.access);
        self.core_speed.probe();
        self.session.binaries.drop_old_source_lines();
        self.record_totals();
    }

    fn scan_tree(&mut self) {
        let new_ranks = self.tree.scan(&self.session, self.spawner);
        for (root, label) in new_ranks.into_iter().sorted_by_key(|(_, label)| label.rank) {
            log::debug!("process {} is rank {}", root.pid, label.rank);
            let _ = Self::spawn(&self.session, self.session.add_nested_rank(&label), root);
        }
    }

    fn record_totals(&self) {
        let workers = self.tree.members.iter().filter(|member| member.is_loader_worker).count();
        let uses_gpu_framework = self.tree.has_gpu_framework();
        let restriction = self.access.restriction();
        self.session.record(self.subject, |recording| {
            recording.pids = self.tree.members.iter().map(|member| member.process.pid).collect();
            recording.is_launching = self.tree.has_launcher();
            let profile = &mut recording.profile;
            profile.bytes_read = profile.bytes_read.max(self.tree.bytes_read);
            profile.bytes_written = profile.bytes_written.max(self.tree.bytes_written);
            profile.loader_workers = profile.loader_workers.max(workers as u32);
            profile.uses_gpu_framework |= uses_gpu_framework;
            profile.core_speed = self.core_speed.estimate();
            profile.restriction = restriction;
        });
    }
}

/// Returns whether the session still goes on.
fn sleep_until(moment: Instant, session: &Session) -> bool {
    while !session.is_over()
        && let Some(time_left) = moment.checked_duration_since(Instant::now())
    {
        thread::park_timeout(time_left);
    }
    !session.is_over()
}
