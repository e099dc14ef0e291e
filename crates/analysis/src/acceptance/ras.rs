//! What a GPU's driver says of it: worn memory, NVLinks that are down, a set-up unlike the others'.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{Part, PartKind, RasState, Repair};
use rankwise_model::finding::{Code, Finding, Severity};

use super::{NodeVerdict, likeness, middle};

type Setting = (&'static str, fn(&RasState) -> Option<String>);

const SETTINGS: [Setting; 3] = [
    ("driver", |service| service.driver.clone()),
    ("VBIOS", |service| service.vbios.clone()),
    ("power limit", |service| service.power_limit_w.map(|watts| format!("{watts:.0} W"))),
];

/// What like GPUs mostly have.
struct Custom {
    settings: [Option<String>; 3],
    nvlinks: u32,
}

impl Custom {
    fn of(services: &[&RasState]) -> Self {
        let commonest = |(_, read): Setting| {
            let counts = services.iter().filter_map(|service| read(service)).counts();
            counts.into_iter().map(|(value, count)| (count, value)).max().map(|(_, value)| value)
        };
        let up = services.iter().filter_map(|service| Some(service.nvlinks?.0)).collect_vec();
        Self { settings: SETTINGS.map(commonest), nvlinks: middle(&up) }
    }
}

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let parts = nodes
        .iter()
        .flat_map(|node| &node.parts)
        .map(|own| (likeness(&own.part), &own.part.service));
    let customs: HashMap<_, _> = parts
        .into_group_map()
        .into_iter()
        .map(|(kind, services)| (kind, Custom::of(&services)))
        .collect();
    for NodeVerdict { parts, expected, .. } in nodes {
        for part in parts.iter_mut().map(|own| &mut own.part) {
            let custom = &customs[&likeness(part)];
            if part.kind == PartKind::Gpu
                && expected.nvlinks > Some(0)
                && part.service.driver.is_none()
            {
                part.untested.get_or_insert(
                    "NVLinks are expected, and NVML does not tell of them".to_owned(),
                );
            }
            let found = [wear(&part.service), nvlinks(part, custom, expected.nvlinks)];
            let odd = SETTINGS.iter().zip(&custom.settings).filter_map(|((name, read), usual)| {
                let (own, usual) =
                    read(&part.service).zip(usual.as_ref()).filter(|(own, usual)| own != *usual)?;
                let advice = "Nodes that differ give results that differ; bring it into line.";
                Some(Finding::new(
                    Severity::Warning,
                    Code::OddOneOut,
                    *name,
                    format!("it is {own}, and others of its like have {usual}"),
                    advice,
                ))
            });
            let found = found.into_iter().flatten().chain(odd).collect_vec();
            part.findings.extend(found);
        }
    }
}

fn wear(service: &RasState) -> Option<Finding> {
    let reset = "Reset the GPU, or reboot the node, and check again.";
    let (message, advice) = match (service.repair, service.uncorrected_errors) {
        (Some(Repair::Failed), _) => {
            ("a bad row of its memory could not be remapped".to_owned(), "Have the card replaced.")
        }
        (Some(Repair::Pending), _) => {
            ("a bad part of its memory is still to be replaced".to_owned(), reset)
        }
        (_, Some(count @ 1..)) => (
            format!("it has had {count} uncorrected memory errors since the driver was loaded"),
            reset,
        ),
        _ => return None,
    };
    Some(Finding::new(Severity::Error, Code::WornMemory, "", message, advice))
}

/// A card for a PCIe slot has links that no bridge may be on, so only a comparison can fail it.
fn nvlinks(part: &Part, custom: &Custom, expected: Option<u32>) -> Option<Finding> {
    let was_asked = part.service.driver.is_some();
    let (up, all) = part.service.nvlinks.or(was_asked.then_some((0, 0)))?;
    let (severity, more) = match expected {
        Some(due) if up < due => (Severity::Error, format!(", and {due} are expected")),
        None if up < custom.nvlinks => {
            (Severity::Error, format!(", and its like have {}", custom.nvlinks))
        }
        None if up < all => (Severity::Warning, String::new()),
        _ => return None,
    };
    let advice = "Unless the card has no bridge for them, look at nvidia-smi nvlink -s and the fabric manager.";
    Some(Finding::new(
        severity,
        Code::LinkDown,
        "",
        format!("{up} of its {all} NVLinks are up{more}"),
        advice,
    ))
}
