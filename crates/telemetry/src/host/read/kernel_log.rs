//! The hardware's errors in the kernel log.
//!
//! Users can get text into that log: a crash is logged as a line that starts with the process's name,
//! and Xids quote that name too. So a message counts only if the kernel has written it, and only by
//! its start, of which more is matched than the 15 characters that a name can have.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::time::Duration;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::PciAddress;
use rustix::fs::{Mode, OFlags, SeekFrom, open, seek};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::uptime;

const FALLEN_OFF_THE_BUS: u64 = 79;
const RECOVERY_ACTION_CHANGED: u64 = 154;
/// `/dev/kmsg` returns one record at a time, and refuses a buffer that is too small for it.
const BUFFER_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Event {
    Xid {
        gpu: PciAddress,
        xid: u64,
    },
    /// An error of an NVSwitch.
    Sxid {
        switch: PciAddress,
        sxid: u64,
        is_fatal: bool,
    },
    MachineCheck {
        is_uncorrected: bool,
    },
    /// NVIDIA's driver was loaded, which resets all its devices.
    DriverLoaded,
    /// The driver no longer asks for any recovery of this GPU.
    GpuRecovered(PciAddress),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastEvent {
    pub event: Event,
    pub age: Duration,
}

/// Returns the events from the oldest to the newest, or the reason why the log cannot be read.
pub fn read(root: &Sysroot) -> Result<Vec<PastEvent>, String> {
    let Log { events, newest_record } = read_log(root).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => "this user may not read the kernel log".to_owned(),
        ErrorKind::NotFound => "there is no /dev/kmsg".to_owned(),
        _ => format!("/dev/kmsg cannot be read: {error}"),
    })?;
    // If the log's clock is ahead all the same, its newest record shows by how much at least.
    let now = log_clock(root).ok_or("/proc/uptime cannot be read")?.max(newest_record);
    let past = |(time, event)| PastEvent { event, age: now.saturating_sub(time) };
    Ok(events.into_iter().map(past).collect())
}

/// Returns the time as the log would stamp it now.
///
/// The log's clock stops in a suspension, and NTP does not steer it. The uptime differs in both, which
/// comes to minutes within months, and a container may have an uptime of its own.
fn log_clock(root: &Sysroot) -> Option<Duration> {
    if root.is_this_machine() {
        clock_gettime(ClockId::MonotonicRaw).try_into().ok()
    } else {
        uptime(root)
    }
}

#[derive(Default)]
struct Log {
    events: Vec<(Duration, Event)>,
    /// The time of the newest record of any kind.
    newest_record: Duration,
}

impl Log {
    fn add(&mut self, line: &str) {
        if let Some(Record { time, event }) = parse_record(line) {
            self.newest_record = self.newest_record.max(time);
            self.events.extend(event.map(|event| (time, event)));
        }
    }
}

/// Each reader of `/dev/kmsg` has a position of its own, so nothing is taken from the log.
fn read_log(root: &Sysroot) -> io::Result<Log> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(open(root.path("/dev/kmsg"), flags, Mode::empty())?);
    // This skips what an administrator has dismissed with `dmesg --clear`.
    let _ = seek(&file, SeekFrom::Data(0));
    let mut log = Log::default();
    for record in BufReader::with_capacity(BUFFER_BYTES, file).split(b'\n') {
        match record {
            Ok(record) => log.add(&String::from_utf8_lossy(&record)),
            // Newer records have overwritten the next one.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    Ok(log)
}

struct Record {
    time: Duration,
    event: Option<Event>,
}

/// Parses `priority,sequence,microseconds,flags;message`.
fn parse_record(record: &str) -> Option<Record> {
    let (header, message) = record.split_once(';')?;
    let mut fields = header.split(',');
    // The facility is 0 for the kernel, and never for a program that writes to the log.
    let facility = fields.next()?.parse::<u32>().ok()? >> 3;
    let time = Duration::from_micros(fields.nth(1)?.parse().ok()?);
    let event = nvidia(message).or_else(|| nvswitch(message)).or_else(|| machine_check(message));
    (facility == 0).then_some(Record { time, event })
}

fn nvidia(message: &str) -> Option<Event> {
    let message = message.strip_prefix("NVRM: ")?;
    if message.starts_with("loading NVIDIA ") {
        return Some(Event::DriverLoaded);
    }
    if let Some(rest) = message.strip_prefix("Xid (") {
        let (place, rest) = rest.split_once("): ")?;
        // The address has no function, and a MIG instance may follow it.
        let address = place.trim_start_matches("PCI:").split([' ', '.']).next()?;
        let gpu = format!("{address}.0").parse().ok()?;
        return Some(match rest.split(',').next()?.parse().ok()? {
            RECOVERY_ACTION_CHANGED if rest.ends_with("to 0x0 (None)") => Event::GpuRecovered(gpu),
            xid => Event::Xid { gpu, xid },
        });
    }
    let starts = ["GPU at ", "GPU ", "The NVIDIA GPU "];
    let rest = starts.iter().find_map(|start| message.strip_prefix(start))?;
    let gpu = rest.split([' ', '\\']).next()?.trim_end_matches(':').parse().ok()?;
    rest.contains("fallen off the bus").then_some(Event::Xid { gpu, xid: FALLEN_OFF_THE_BUS })
}

/// Parses `nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, ...`, but not the lines of
/// details that follow it.
fn nvswitch(message: &str) -> Option<Event> {
    let rest = after_number(message.strip_prefix("nvidia-nvswitch")?)?;
    let (address, rest) = rest.strip_prefix(": SXid (PCI:")?.split_once("): ")?;
    let mut fields = rest.split(", ");
    let sxid = fields.next()?.parse().ok()?;
    let is_fatal = match fields.next()? {
        "Fatal" => true,
        "Non-fatal" => false,
        _ => return None,
    };
    Some(Event::Sxid { switch: address.parse().ok()?, sxid, is_fatal })
}

fn machine_check(message: &str) -> Option<Event> {
    let is_uncorrected = if message.starts_with("mce: Uncorrected hardware memory error") {
        true
    } else if message.starts_with("mce: [Hardware Error]: Machine check events logged") {
        false
    } else {
        // A memory controller reports `EDAC MC0: 1 UE memory read error on ...`.
        let count = after_number(message.strip_prefix("EDAC MC")?)?.strip_prefix(": ")?;
        let (kind, description) = after_number(count)?.strip_prefix(' ')?.split_once(' ')?;
        if !["CE", "UE"].contains(&kind) || !description.starts_with(char::is_alphabetic) {
            return None;
        }
        kind == "UE"
    };
    Some(Event::MachineCheck { is_uncorrected })
}

fn after_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    (rest.len() < text.len()).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::super::MadeUpHost;
    use super::*;

    fn event(message: &str) -> Option<Event> {
        parse_record(&format!("4,900,5000000,-;{message}"))?.event
    }

    #[test]
    fn the_drivers_and_the_kernels_messages_are_recognized() {
        let gpu = "0000:9a:00.0".parse().unwrap();
        let xid = |xid| Event::Xid { gpu, xid };
        let sxid = |sxid, is_fatal| Event::Sxid { switch: gpu, sxid, is_fatal };
        let machine_check = |is_uncorrected| Event::MachineCheck { is_uncorrected };
        for (message, expected) in [
            ("NVRM: Xid (PCI:0000:9a:00): 48, pid=7, name=a, An uncorrectable error", xid(48)),
            ("NVRM: Xid (PCI:0000:9a:00 GPU-I:05): 94, pid=7, Contained: SM", xid(94)),
            ("NVRM: Xid (0000:9a:00): 62, 0000(0000)", xid(62)),
            ("NVRM: GPU 0000:9a:00.0: GPU has fallen off the bus.", xid(79)),
            ("NVRM: GPU at 0000:9a:00.0 has fallen off the bus.", xid(79)),
            (
                r"NVRM: The NVIDIA GPU 0000:9a:00.0\x0aNVRM: has\x0aNVRM: fallen off the bus",
                xid(79),
            ),
            ("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.127.05", Event::DriverLoaded),
            (
                "NVRM: Xid (PCI:0000:9a:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
                Event::GpuRecovered(gpu),
            ),
            ("nvidia-nvswitch1: SXid (PCI:0000:9a:00.0): 24007, Fatal, Link 30", sxid(24007, true)),
            (
                "nvidia-nvswitch1: SXid (PCI:0000:9a:00.0): 20009, Non-fatal, Link",
                sxid(20009, false),
            ),
            (
                "mce: Uncorrected hardware memory error in user-access at 3710b34",
                machine_check(true),
            ),
            ("mce: [Hardware Error]: Machine check events logged", machine_check(false)),
            ("EDAC MC0: 1 UE memory read error on DIMM_A1 (page:0x2f1a3)", machine_check(true)),
            ("EDAC MC11: 32 CE on mc#1csrow#0channel#2 (page:0x0)", machine_check(false)),
        ] {
            assert_eq!(event(message), Some(expected), "{message}");
        }
    }

    #[test]
    fn text_that_a_user_has_chosen_is_no_event() {
        let fault = "NVRM: Xid (PCI:0000:9a:00): 79, GPU has fallen off the bus";
        assert!(parse_record(&format!("12,900,5000000,-;{fault}")).is_none());
        assert_eq!(event(&format!("tmpfs: Unknown parameter '\\x0a{fault}'")), None);
        for name in ["NVRM: Xid (PCI:", "NVRM: loading N", "EDAC MC0: 1 UE ", "nvidia-nvswitch"] {
            assert_eq!(event(&format!("{name}[77]: segfault at 0 in {fault}")), None);
            assert_eq!(event(&format!("{name} invoked oom-killer: order=0")), None);
        }
        let quoted = event("NVRM: Xid (PCI:0000:9a:00): 13, pid=7, name=): 79, fallen off the bus");
        assert!(matches!(quoted, Some(Event::Xid { xid: 13, .. })));
    }

    #[test]
    fn an_event_has_its_age_and_a_missing_log_its_reason() {
        let host = MadeUpHost::new();
        assert_eq!(read(&host.root()).unwrap_err(), "there is no /dev/kmsg");
        host.put("proc/uptime", "65.00 99.00");
        host.put("dev/kmsg", "4,1,5000000,-;NVRM: loading NVIDIA UNIX\n SUBSYSTEM=pci");
        let loaded = PastEvent { event: Event::DriverLoaded, age: Duration::from_secs(60) };
        assert_eq!(read(&host.root()), Ok(vec![loaded]));
    }

    #[test]
    fn an_event_ages_although_the_logs_clock_is_ahead() {
        let host = MadeUpHost::new();
        host.put("proc/uptime", "1.00 1.00");
        host.put("dev/kmsg", "4,1,5000000,-;NVRM: loading NVIDIA UNIX\n6,2,65000000,-;eth0: up");
        assert_eq!(read(&host.root()).unwrap()[0].age, Duration::from_secs(60));
    }
}
