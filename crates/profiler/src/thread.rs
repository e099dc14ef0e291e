//! Observes one thread, in the way that suits its state and that the system allows.

use std::time::{Duration, Instant};

use crate::capture::{
    Access, Descriptor, PerfEvent, PerfOutcome, SchedulerTimes, Snapshot, Stopper, ThreadFiles,
    ThreadState, Wait,
};
use crate::classify::{Activity, Marker};
use crate::native::{NativeStack, unwind};
use crate::observation::Observation;
use crate::process::ProcessImage;
use crate::python::{PythonThread, RawFrame};

/// The share of the time in which a thread waits for a core is averaged over about this long.
const CORE_WAIT_WINDOW: Duration = Duration::from_millis(200);

/// A blocked thread is read again after this time, since its first stack may have lacked frames.
const BLOCKED_STACK_LIFETIME: Duration = Duration::from_secs(2);
const ATTEMPTS: usize = 3;

/// What the thread's process allows, and what it has done of late.
#[derive(Clone, Copy)]
pub(crate) struct ProcessFacts {
    pub may_be_stopped: bool,
    /// The bytes that it reads and writes in a second.
    pub io_rate: f64,
}

impl ProcessFacts {
    /// Formatting makes some 20 MB of text a second, so a tenth of the time makes far more than this.
    const FORMATS_FOR_FILES: f64 = 1e5;
    /// At this rate, a stay in the kernel is most likely a read or a write.
    const STAYS_IN_KERNEL_FOR_FILES: f64 = 1e7;
}

pub(crate) struct SampledThread {
    tid: u32,
    files: ThreadFiles,
    /// The event is opened when the thread is first seen running, and is `Some(None)` if refused.
    perf: Option<Option<PerfEvent>>,
    stopper: Stopper,
    python: PythonThread,
    blocked: Option<BlockedStack>,
    window_start: SchedulerTimes,
    /// The share of its runnable time in which the thread has lately had no core.
    pub core_wait_share: f64,
    pub observed_at: Instant,
}

/// The last observation of a thread that was blocked. It holds until the thread gets a core.
struct BlockedStack {
    observation: Observation,
    times: SchedulerTimes,
    read_at: Instant,
}

/// The raw copies of one sample.
#[derive(Default)]
struct Capture {
    snapshot: Option<Snapshot>,
    python: Vec<RawFrame>,
    wait: Option<Wait>,
    is_in_kernel: bool,
}

impl SampledThread {
    pub(crate) fn new(pid: u32, tid: u32) -> Self {
        let files = ThreadFiles::open(pid, tid);
        Self {
            tid,
            window_start: files.times().unwrap_or_default(),
            files,
            perf: None,
            stopper: Stopper::default(),
            python: PythonThread::default(),
            blocked: None,
            core_wait_share: 0.0,
            observed_at: Instant::now(),
        }
    }

    /// Returns `None` if the thread has exited, or has eluded the sample.
    pub(crate) fn observe(
        &mut self,
        image: &mut ProcessImage,
        facts: ProcessFacts,
        access: &mut Access,
    ) -> Option<Observation> {
        self.observed_at = Instant::now();
        let mut times = self.files.times();
        if let Some(blocked) = &self.blocked
            && times == Some(blocked.times)
            && blocked.read_at.elapsed() < BLOCKED_STACK_LIFETIME
        {
            return Some(blocked.observation.clone());
        }
        if let Some(times) = times {
            self.update_core_wait(times);
        }
        image.space.update_if_old();
        image.look_for_python(access);
        if let Some(python) = &image.python {
            python.locate(self.tid, &mut self.python);
        }
        // A thread can block before its sample comes, or wake up while it is read.
        let mut capture = (0..ATTEMPTS).find_map(|attempt| {
            if attempt > 0 {
                times = self.files.times();
            }
            self.capture(times, image, facts, access)
        })?;
        let native = capture.snapshot.as_mut().map(|it| unwind(&mut image.space, it));
        let native = native.unwrap_or_default();
        if let Some(Some(event)) = &mut self.perf
            && capture.wait.is_none()
            && !self.python.runs_python()
        {
            event.defer_next_sample_if_possible(native.is_deep);
        }
        let observation = capture.interpret(native, image, facts);
        self.blocked = observation.wait().and(times).map(|times| BlockedStack {
            observation: observation.clone(),
            times,
            read_at: self.observed_at,
        });
        Some(observation)
    }

    fn update_core_wait(&mut self, now: SchedulerTimes) {
        let running = now.running_ns.saturating_sub(self.window_start.running_ns);
        let waiting = now.waiting_for_core_ns.saturating_sub(self.window_start.waiting_for_core_ns);
        if Duration::from_nanos(running + waiting) >= CORE_WAIT_WINDOW {
            self.core_wait_share = waiting as f64 / (running + waiting) as f64;
            self.window_start = now;
        }
    }

    fn capture(
        &mut self,
        before: Option<SchedulerTimes>,
        image: &ProcessImage,
        facts: ProcessFacts,
        access: &mut Access,
    ) -> Option<Capture> {
        let ThreadState::Blocked(wait, registers) = self.files.state()? else {
            let capture = self.capture_running(image, facts, access)?;
            access.note_running_sample(capture.snapshot.is_some());
            return Some(capture);
        };
        let snapshot = registers.and_then(|it| Snapshot::take(image.pid, it, 0).ok());
        let python = copy_python_frames(image, &mut self.python);
        let timeslices = |times: SchedulerTimes| times.timeslices;
        let has_slept_on = self.files.times().map(timeslices) == before.map(timeslices);
        has_slept_on.then_some(Capture { snapshot, python, wait: Some(wait), is_in_kernel: false })
    }

    fn capture_running(
        &mut self,
        image: &ProcessImage,
        facts: ProcessFacts,
        access: &mut Access,
    ) -> Option<Capture> {
        let mut copy_python = || copy_python_frames(image, &mut self.python);
        let with_stack =
            |snapshot, python| Capture { snapshot: Some(snapshot), python, ..Capture::default() };
        let is_running = || matches!(self.files.state(), Some(ThreadState::Running));
        let perf = self.perf.get_or_insert_with(|| access.open_perf_event(image.pid, self.tid));
        let is_in_kernel =
            match perf.as_mut().map(|event| event.sample(&mut copy_python, is_running)) {
                Some(Ok(PerfOutcome::Sampled(snapshot, python))) => {
                    return Some(with_stack(snapshot, python));
                }
                Some(Ok(PerfOutcome::NotRunning)) => return None,
                Some(Ok(PerfOutcome::InKernel)) => true,
                Some(Err(_)) | None => false,
            };
        if facts.may_be_stopped && access.can_stop_threads() && self.stopper.takes_next_sample() {
            let stopped = self.stopper.capture(image.pid, self.tid, &mut copy_python);
            if let Some((snapshot, python)) = access.note_stop(stopped) {
                return Some(with_stack(snapshot, python));
            }
        }
        Some(Capture { python: copy_python(), is_in_kernel, ..Capture::default() })
    }
}

fn copy_python_frames(image: &ProcessImage, thread: &mut PythonThread) -> Vec<RawFrame> {
    image.python.as_ref().map(|python| python.copy_frames(thread)).unwrap_or_default()
}

impl Capture {
    /// Names and classifies the frames. The thread is no longer held up.
    fn interpret(
        self,
        native: NativeStack,
        image: &mut ProcessImage,
        facts: ProcessFacts,
    ) -> Observation {
        let mut frames = image.python.as_mut().map(|it| it.name(&self.python)).unwrap_or_default();
        let NativeStack { frames: mut native, call_fingerprint, return_address, .. } = native;
        if !frames.is_empty() {
            // The interpreter's own functions only repeat what its frames say.
            native.retain(|it| it.marker.is_some() || !is_interpreter(&it.frame.file));
        }
        frames.extend(native);

        let is_in_transfer = frames.last().is_some_and(|it| it.marker == Some(Marker::Transfer));
        let transfers_file = match &self.snapshot {
            Some(Snapshot { first_argument, .. }) if is_in_transfer && self.wait.is_none() => {
                [1, 2].contains(first_argument)
                    || Descriptor::new(image.pid, *first_argument).is_file()
            }
            _ => self.is_in_kernel && facts.io_rate > ProcessFacts::STAYS_IN_KERNEL_FOR_FILES,
        };
        let moves_much_data = facts.io_rate > ProcessFacts::FORMATS_FOR_FILES;
        let mut observation =
            Observation::new(frames, Activity { wait: self.wait, transfers_file, moves_much_data });
        observation.call_fingerprint = call_fingerprint;
        observation.return_address = return_address;
        observation.may_wait_for_gpu = self.wait == Some(Wait::Futex)
            && observation.has(Marker::JaxRuntime)
            && observation.has_user_code()
            && image.has_jax_for_gpus();
        observation
    }
}

fn is_interpreter(binary: &str) -> bool {
    binary.starts_with("python") || binary.starts_with("libpython")
}
