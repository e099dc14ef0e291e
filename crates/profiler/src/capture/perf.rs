//! Takes one sample of a running thread through a perf event.
//!
//! The event is armed for each sample and disables itself after it, so the profiler chooses the moment.
//!
//! A *prompt* sample is waited for. The profiler can then read the thread's Python frames within
//! microseconds of its registers, and notices a thread that stays in the kernel.
//!
//! A *deferred* sample is armed at one tick and collected at the next. That wakes the profiler only
//! once. It also avoids the ticks, at which the other ranks are paused by their own profilers. At a
//! tick, a rank that communicates every few microseconds is nearly always waiting for a paused rank.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, SampleFlag, Sampler};
use rankwise_linux::affinity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::deferral::Deferral;
use super::snapshot::{STACK_BYTES, Snapshot};
use crate::arch::{PERF_REGISTERS, Registers};
use crate::schedule::scramble;

/// The sample comes when the thread has run for this long. Arming the event interrupts the thread,
/// and a GPU finishes its work meanwhile. After a fixed delay, a short loop would therefore always
/// be met at the same place, so the delay varies.
const PROMPT_DELAYS_US: Range<u64> = 40..140;
const DEFERRED_DELAYS_US: Range<u64> = 2000..4000;
/// Spinning until this long after the delay costs little more than sleeping and being woken.
const SPIN_TIME: Duration = Duration::from_micros(80);
/// A thread that has run until this long after the delay without a sample is inside the kernel.
const KERNEL_STAY: Duration = Duration::from_micros(110);
const LONGEST_POLL: Duration = Duration::from_millis(4);
/// A thread that gets no core for this long costs its sample.
const TIMEOUT: Duration = Duration::from_secs(1);
/// `PERF_EVENT_IOC_REFRESH`, which enables an event for a number of samples.
const REFRESH: libc::Ioctl = 0x2402;
/// `PERF_EVENT_IOC_PERIOD`.
const SET_PERIOD: libc::Ioctl = 0x4008_2404;

pub(crate) enum PerfOutcome<T> {
    Sampled(Snapshot, T),
    /// The thread stays in the kernel, where this event may not sample it.
    InKernel,
    /// The thread has blocked, exited, or not got a core.
    NotRunning,
}

pub(crate) struct PerfEvent {
    pid: u32,
    sampler: Sampler,
    sees_kernel: bool,
    /// The event was disabled before its one sample came, and the kernel still counts on that sample.
    is_sample_owed: bool,
    /// The delay of the deferred sample that is armed.
    deferred_delay: Option<Duration>,
    deferral: Deferral,
    last_cpu: Option<u32>,
    /// The delays follow from this, and differ between threads.
    random_state: u64,
}

/// Linux 6.16 and 6.17 can freeze the whole node when a timer's event disables itself. Distributions
/// do not show in their release whether they have the fix, so these series get no events at all.
pub(super) fn can_freeze_node(kernel_release: &str) -> bool {
    ["6.16.", "6.17."].iter().any(|series| kernel_release.starts_with(series))
}

pub(super) fn enable_for_one_sample(event: &impl AsRawFd) -> io::Result<()> {
    // SAFETY: the request takes a number, and touches no memory.
    check(unsafe { libc::ioctl(event.as_raw_fd(), REFRESH, 1) })
}

fn check(ioctl_result: libc::c_int) -> io::Result<()> {
    if ioctl_result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl PerfEvent {
    /// `sees_kernel` needs a `perf_event_paranoid` of 1 or less. Only the user's registers are read.
    pub(crate) fn open(pid: u32, tid: u32, sees_kernel: bool) -> io::Result<Self> {
        let counter = Builder::new(Software::TASK_CLOCK)
            .observe_pid(tid.cast_signed())
            .exclude_kernel(!sees_kernel)
            .sample_period(1000 * PROMPT_DELAYS_US.start)
            .sample(SampleFlag::CPU | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
            .sample_regs_user(PERF_REGISTERS)
            .sample_stack_user(STACK_BYTES as u32)
            .wakeup_events(1)
            .build()?;
        Ok(Self {
            pid,
            sampler: counter.sampled(STACK_BYTES)?,
            sees_kernel,
            is_sample_owed: false,
            deferred_delay: None,
            deferral: Deferral::default(),
            last_cpu: None,
            random_state: tid.into(),
        })
    }

    /// Returns the delay until the sample.
    fn arm(&mut self, delays_us: Range<u64>) -> io::Result<Duration> {
        self.random_state = scramble(self.random_state);
        let delay_us = delays_us.start + self.random_state % (delays_us.end - delays_us.start);
        let period_ns = 1000 * delay_us;
        // SAFETY: the request reads one `u64`.
        check(unsafe { libc::ioctl(self.sampler.as_raw_fd(), SET_PERIOD, &raw const period_ns) })?;
        if !self.sees_kernel {
            self.sampler.reset()?;
        }
        if self.is_sample_owed {
            self.sampler.enable()?;
        } else {
            enable_for_one_sample(&self.sampler)?;
            self.is_sample_owed = true;
        }
        Ok(Duration::from_micros(delay_us))
    }

    /// Returns the deferred sample if there is one, and otherwise takes a prompt one.
    pub(crate) fn sample<T>(
        &mut self,
        mut read: impl FnMut() -> T,
        is_running: impl Fn() -> bool,
    ) -> io::Result<PerfOutcome<T>> {
        match self.collect_deferred()? {
            Some(snapshot) => Ok(PerfOutcome::Sampled(snapshot, read())),
            None => self.sample_promptly(read, is_running),
        }
    }

    /// Arms the sample that the next call of [`Self::sample`] returns.
    pub(crate) fn defer_next_sample_if_possible(&mut self, was_stack_deep: bool) {
        if self.deferral.is_allowed(was_stack_deep) {
            self.deferred_delay = self.arm(DEFERRED_DELAYS_US).ok();
        }
    }

    fn collect_deferred(&mut self) -> io::Result<Option<Snapshot>> {
        let Some(delay) = self.deferred_delay.take() else { return Ok(None) };
        let snapshot = match self.take_snapshot() {
            None => self.disarm()?,
            snapshot => snapshot,
        };
        if !self.sees_kernel {
            // A timer that finds the thread in the kernel takes no sample, and runs once more.
            let met_kernel = self.time_since_arming()? >= 2 * delay;
            self.deferral.note_sample(met_kernel);
        }
        Ok(snapshot)
    }

    /// Returns the thread's CPU time while the event was armed. Arming resets this count only for an
    /// event that does not see the kernel.
    fn time_since_arming(&mut self) -> io::Result<Duration> {
        self.sampler.read().map(Duration::from_nanos)
    }

    /// Returns the sample if it has come at the last moment.
    fn disarm(&mut self) -> io::Result<Option<Snapshot>> {
        self.sampler.disable()?;
        Ok(self.take_snapshot())
    }

    /// Takes a sample, and returns it with a value that `read` has returned at that moment.
    ///
    /// On another core than the thread's, this reads over and over until the sample is there. On the
    /// same core it sleeps, and the sample wakes it before the thread can run on.
    fn sample_promptly<T>(
        &mut self,
        mut read: impl FnMut() -> T,
        is_running: impl Fn() -> bool,
    ) -> io::Result<PerfOutcome<T>> {
        let delay = self.arm(PROMPT_DELAYS_US)?;
        let start = Instant::now();
        while self.last_cpu != Some(affinity::current_cpu()) && start.elapsed() < delay + SPIN_TIME
        {
            let value = read();
            if let Some(snapshot) = self.take_snapshot() {
                return Ok(PerfOutcome::Sampled(snapshot, value));
            }
        }
        let mut wait = if self.sees_kernel { LONGEST_POLL } else { delay + KERNEL_STAY };
        let without_sample = loop {
            self.wait_for_sample(wait)?;
            if let Some(snapshot) = self.take_snapshot() {
                return Ok(PerfOutcome::Sampled(snapshot, read()));
            }
            if !self.is_sample_owed || !is_running() || start.elapsed() > TIMEOUT {
                break PerfOutcome::NotRunning;
            }
            if !self.sees_kernel && self.time_since_arming()? >= delay + KERNEL_STAY {
                break PerfOutcome::InKernel;
            }
            wait = LONGEST_POLL.min(2 * wait);
        };
        // The event's timer would slow a thread that stays in the kernel.
        Ok(self.disarm()?.map_or(without_sample, |snapshot| PerfOutcome::Sampled(snapshot, read())))
    }

    fn wait_for_sample(&self, timeout: Duration) -> io::Result<()> {
        // SAFETY: the sampler keeps the descriptor open.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.sampler.as_raw_fd()) };
        let timeout = Timespec::try_from(timeout).ok();
        retry_on_intr(|| poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], timeout.as_ref()))?;
        Ok(())
    }

    fn take_snapshot(&mut self) -> Option<Snapshot> {
        while let Some(record) = self.sampler.next_record() {
            if let Ok(Record::Sample(sample)) = record.parse_record() {
                self.is_sample_owed = false;
                self.last_cpu = sample.cpu();
                let (registers, argument) = Registers::of_perf_sample(&sample.regs_user()?.regs)?;
                return Some(Snapshot::new(
                    self.pid,
                    registers,
                    argument,
                    sample.stack_user()?.to_vec(),
                ));
            }
        }
        None
    }
}
