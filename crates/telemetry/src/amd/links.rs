//! Judges what `gpu_metrics` says about a GPU's PCIe and XGMI links. Nothing here does I/O.

use rankwise_model::finding::{Code, Severity};
use rankwise_model::hardware::PcieLink;

use super::gpu_metrics::{Field, GpuMetrics};
use crate::error_counters::{ErrorCounter, ErrorKind};
use crate::sensor::Diagnosis;

/// The states of an XGMI link. One that the board does not connect has neither.
const INACTIVE: u64 = 0;
const ACTIVE: u64 = 1;

/// The counters that only help to explain the replays. A link also goes through recovery whenever it
/// changes its speed.
const RECORDED: [(Field, &str); 4] = [
    (Field::PcieReplayRollovers, "pcie_replay_rollovers"),
    (Field::PcieRecoveries, "pcie_l0_to_recovery"),
    (Field::PcieNaksSent, "pcie_naks_sent"),
    (Field::PcieNaksReceived, "pcie_naks_received"),
];

/// Returns the counters of a PCIe link that has this `capability`. Cards before MI300 count only
/// their replays, in a file of their own.
pub(super) fn pcie_counters(
    metrics: &GpuMetrics,
    capability: Option<PcieLink>,
    read_replay_file: impl FnOnce() -> Option<u64>,
) -> Vec<ErrorCounter> {
    let counter = |name: &str, kind, count| ErrorCounter { name: name.to_owned(), kind, count };
    let replays = metrics.get(Field::PcieReplays).or_else(read_replay_file);
    let replays = replays.map(|it| counter("pcie_replays", ErrorKind::pcie_replay(capability), it));
    let recorded = |&(field, name)| Some(counter(name, ErrorKind::Recorded, metrics.get(field)?));
    replays.into_iter().chain(RECORDED.iter().filter_map(recorded)).collect()
}

/// Judges the XGMI links of a GPU whose hive has `peers` other GPUs.
///
/// A board may leave links unused. So only a GPU that cannot reach each peer directly fails.
pub(super) fn judge_xgmi(metrics: &GpuMetrics, peers: usize, diagnosis: &mut Diagnosis) {
    let count =
        |state| metrics.all(Field::XgmiLinkStatus).iter().filter(|&&it| it == state).count();
    let (up, down) = (count(ACTIVE), count(INACTIVE));
    if peers > 0 && up + down == 0 {
        diagnosis.add_untested("XGMI links", "the driver does not report their state for this GPU");
    } else if peers > 0 && down > 0 {
        let severity = if up < peers { Severity::Error } else { Severity::Warning };
        let message =
            format!("{up} of its {} XGMI links are up, in a hive of {} GPUs", up + down, peers + 1);
        let advice =
            "Check amd-smi xgmi. If the link stays down after a reboot, have the board serviced.";
        diagnosis.add_finding(severity, Code::LinkDown, message, advice);
    }
}
