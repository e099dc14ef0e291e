//! Checks what the driver reports about a GPU: worn memory, NVLinks that are down, and settings that
//! differ from those of the other GPUs of its model.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{NvLinks, PartKind, RasState, Repair};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};

use super::node::{NodeVerdict, PartModel, PartVerdict, all_parts, upper_median};

/// A setting that should be the same on all GPUs of one model.
struct Setting {
    name: &'static str,
    read: fn(&RasState) -> Option<String>,
}

const SETTINGS: [Setting; 3] = [
    Setting { name: "driver", read: |ras| ras.driver.clone() },
    Setting { name: "VBIOS", read: |ras| ras.vbios.clone() },
    Setting { name: "power limit", read: |ras| Some(format!("{:.0} W", ras.power_limit_w?)) },
];

/// The settings and the number of NVLinks that most GPUs of one model have.
struct Usual {
    settings: [Option<String>; SETTINGS.len()],
    nvlinks_up: u32,
}

impl Usual {
    fn of(states: &[&RasState]) -> Self {
        let most_common = |setting: Setting| {
            let counts = states.iter().filter_map(|ras| (setting.read)(ras)).counts();
            counts.into_iter().map(|(value, count)| (count, value)).max().map(|(_, value)| value)
        };
        let nvlinks_up = states.iter().filter_map(|ras| ras.nvlinks).map(|links| links.up);
        Self { settings: SETTINGS.map(most_common), nvlinks_up: upper_median(nvlinks_up) }
    }
}

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let by_model = all_parts(nodes).map(|part| (PartModel::of(part), &part.ras)).into_group_map();
    let usual_by_model: HashMap<_, _> =
        by_model.into_iter().map(|(model, states)| (model, Usual::of(&states))).collect();
    for NodeVerdict { parts, expected, .. } in nodes {
        for PartVerdict { part, .. } in parts {
            let usual = &usual_by_model[&PartModel::of(part)];
            if part.kind == PartKind::Gpu && expected.nvlinks > Some(0) && part.ras.driver.is_none()
            {
                let reason = "--expect asks for NVLinks, but NVML cannot be read";
                part.untested.get_or_insert(reason.to_owned());
            }
            part.findings.extend(worn_memory(&part.ras));
            part.findings.extend(nvlinks_down(&part.ras, usual, expected.nvlinks));
            for (setting, usual) in SETTINGS.iter().zip(&usual.settings) {
                part.findings.extend(odd_setting(setting, &part.ras, usual.as_deref()));
            }
        }
    }
}

fn worn_memory(ras: &RasState) -> Option<Finding> {
    let reset = "Reset the GPU or reboot the node, and run rankwise check again.";
    let (message, advice) = match (ras.repair, ras.uncorrected_errors) {
        (Some(Repair::Failed), _) => {
            ("a bad row of its memory could not be remapped".to_owned(), "Have the card replaced.")
        }
        (Some(Repair::Pending), _) => {
            ("a row remapping or a page retirement is pending in its memory".to_owned(), reset)
        }
        (_, Some(count @ 1..)) => {
            let errors = counted(count as usize, "uncorrected ECC error");
            (format!("it has had {errors} since the driver was loaded"), reset)
        }
        _ => return None,
    };
    Some(Finding::new(Severity::Error, Code::WornMemory, Subject::default(), message, advice))
}

/// A PCIe card has NVLinks that may have no bridge, so only a comparison can make it fail.
fn nvlinks_down(ras: &RasState, usual: &Usual, expected: Option<u32>) -> Option<Finding> {
    let was_queried = ras.driver.is_some();
    let NvLinks { up, total } = ras.nvlinks.or(was_queried.then(NvLinks::default))?;
    let (severity, contrast) = match expected {
        Some(expected) if up < expected => {
            (Severity::Error, format!(", but --expect asks for {expected}"))
        }
        None if up < usual.nvlinks_up => (
            Severity::Error,
            format!(", but other GPUs of this model have {} up", usual.nvlinks_up),
        ),
        None if up < total => (Severity::Warning, String::new()),
        _ => return None,
    };
    let message = format!("{up} of its {total} NVLinks are up{contrast}");
    let advice = "Check nvidia-smi nvlink -s and the fabric manager. On a PCIe card without an NVLink \
                  bridge, links that are down are normal.";
    Some(Finding::new(severity, Code::LinkDown, Subject::default(), message, advice))
}

fn odd_setting(setting: &Setting, ras: &RasState, usual: Option<&str>) -> Option<Finding> {
    let (own, usual) = (setting.read)(ras).zip(usual)?;
    (own != usual).then(|| {
        let subject = Entity::Setting(setting.name.to_owned());
        let message = format!("it is {own}, but most GPUs of this model have {usual}");
        let advice = "Make it the same on all nodes, or their results will differ.";
        Finding::new(Severity::Warning, Code::OddOneOut, subject, message, advice)
    })
}
