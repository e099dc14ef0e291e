//! Judges the hardware's past errors.
//!
//! The log keeps an error until the next boot, and a GPU's reset often leaves no trace in it. So an
//! error fails the node only while it is recent. If it has lasting effects, the driver still reports
//! those.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rankwise_model::check::UntestedCheck;
use rankwise_model::duration_text;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::PciAddress;

use super::finding;
use crate::host::read::kernel_log::{Event, PastEvent};
use crate::xid::Xid;

/// A health check that runs every five minutes sees each error at least twice in this time.
const FAILS_FOR: Duration = Duration::from_mins(15);
const WARNS_FOR: Duration = Duration::from_hours(24);
const CONTAINED_MEMORY_ERROR: Xid = Xid(94);

pub fn untested(reason: &str) -> UntestedCheck {
    UntestedCheck::new("past Xids and machine checks", reason)
}

/// The log of a container is its host's, so only the Xids of `gpus` count.
pub fn judge(events: &[PastEvent], gpus: &BTreeSet<PciAddress>) -> Vec<Finding> {
    let mut latest = BTreeMap::new();
    for &PastEvent { event, age } in events.iter().filter(|past| past.age < WARNS_FOR) {
        match event {
            Event::DriverLoaded => latest.retain(|it, _| matches!(it, Event::MachineCheck { .. })),
            Event::GpuRecovered(recovered) => {
                latest.retain(|it, _| !matches!(it, Event::Xid { gpu, .. } if *gpu == recovered));
            }
            _ => _ = latest.insert(event, age),
        }
    }
    latest.into_iter().filter_map(|(event, age)| describe(event, age, gpus)).collect()
}

fn describe(event: Event, age: Duration, gpus: &BTreeSet<PciAddress>) -> Option<Finding> {
    let (is_fault, code, what, advice) = match event {
        Event::Xid { gpu, xid } if gpus.contains(&gpu) && !Xid(xid).is_caused_by_program() => (
            is_gpu_fault(Xid(xid)),
            Code::XidError,
            format!("for GPU {gpu} {}", Xid(xid)),
            "Look the number up in NVIDIA's Xid catalog, and reset the GPU if that says so.",
        ),
        Event::Sxid { switch, sxid, is_fatal } if !gpus.is_empty() => {
            let (kind, advice) = if is_fatal {
                ("fatal", "Reset all GPUs and NVSwitches, or reboot the node.")
            } else {
                ("non-fatal", "If these errors keep coming, report the node.")
            };
            (
                is_fatal,
                Code::XidError,
                format!("the {kind} SXid {sxid} of NVSwitch {switch}"),
                advice,
            )
        }
        Event::MachineCheck { is_uncorrected: true } => (
            true,
            Code::KernelError,
            "an uncorrected error in the host's memory".to_owned(),
            "Find the DIMM in dmesg or in the BMC's event log, and have it replaced.",
        ),
        Event::MachineCheck { is_uncorrected: false } => (
            false,
            Code::KernelError,
            "a machine check of the CPU or its memory".to_owned(),
            "Most of these are corrected. If they keep coming, look at the BMC's event log.",
        ),
        _ => return None,
    };
    let is_error = is_fault && age < FAILS_FOR;
    let message = format!("{} ago, the kernel logged {what}", duration_text(age.as_secs_f64(), 0));
    let mut advice = advice.to_owned();
    if is_error {
        let minutes = FAILS_FOR.as_secs() / 60;
        advice += &format!(" This fails the node for {minutes} minutes, or until dmesg --clear.");
    }
    Some(finding(is_error, code, message, &advice))
}

/// An Xid whose meaning is not known here may well be a program's doing. A contained memory error has
/// ended one program, and the GPU goes on.
fn is_gpu_fault(xid: Xid) -> bool {
    xid.severity() == Severity::Error && xid.meaning().is_some() && xid != CONTAINED_MEMORY_ERROR
}

#[cfg(test)]
mod tests {
    use rankwise_model::finding::Severity::*;

    use super::*;

    const OWN: PciAddress = PciAddress { domain: 0, bus: 1, device: 0, function: 0 };
    const FOREIGN: PciAddress = PciAddress { bus: 2, ..OWN };
    const LOST: Event = Event::Xid { gpu: OWN, xid: 79 };
    const UNCORRECTED: Event = Event::MachineCheck { is_uncorrected: true };

    fn severities(events: &[Event], minutes_ago: u64) -> Vec<Severity> {
        let age = Duration::from_mins(minutes_ago);
        let events: Vec<_> = events.iter().map(|&event| PastEvent { event, age }).collect();
        judge(&events, &[OWN].into()).iter().map(|finding| finding.severity).collect()
    }

    #[test]
    fn a_fault_fails_the_node_at_first_then_warns_and_then_is_forgotten() {
        for event in
            [LOST, UNCORRECTED, Event::Sxid { switch: FOREIGN, sxid: 20034, is_fatal: true }]
        {
            assert_eq!(severities(&[event, event], 5), [Error]);
            assert_eq!(severities(&[event], 60), [Warning]);
            assert_eq!(severities(&[event], 2000), []);
        }
    }

    #[test]
    fn programs_faults_and_other_gpus_do_not_count() {
        let of_programs = [8, 11, 13, 25, 31, 32, 43, 45, 68, 69];
        assert_eq!(severities(&of_programs.map(|xid| Event::Xid { gpu: OWN, xid }), 1), []);
        assert_eq!(severities(&[Event::Xid { gpu: FOREIGN, xid: 79 }], 1), []);
        let harmless = [94, 121, 160, 161, 9999].map(|xid| Event::Xid { gpu: OWN, xid });
        assert_eq!(severities(&harmless, 1), [Warning; 5]);
    }

    #[test]
    fn an_xid_for_which_the_catalog_asks_for_a_reset_fails_the_node() {
        for xid in [46, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158] {
            assert_eq!(severities(&[Event::Xid { gpu: OWN, xid }], 1), [Error], "Xid {xid}");
        }
    }

    #[test]
    fn a_recovery_clears_only_what_it_has_repaired() {
        assert_eq!(severities(&[LOST, Event::DriverLoaded], 1), []);
        assert_eq!(severities(&[LOST, Event::GpuRecovered(OWN)], 1), []);
        assert_eq!(
            severities(&[Event::DriverLoaded, LOST, Event::GpuRecovered(FOREIGN)], 1),
            [Error]
        );
        assert_eq!(severities(&[UNCORRECTED, Event::DriverLoaded], 1), [Error]);
    }
}
