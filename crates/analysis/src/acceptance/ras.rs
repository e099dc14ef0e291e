//! Checks what the driver reports about a GPU: worn memory, NVLinks that are down, and settings that
//! differ from the expected ones or from those of the other GPUs of its model.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{Expectations, NvLinks, Part, PartKind, RasState, Repair};
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};

use super::node::{NodeVerdict, PartModel, PartVerdict, all_parts, upper_median};

/// The number of GPUs on a board with NVSwitches.
const GPUS_OF_A_WHOLE_BOARD: u32 = 8;
/// SXM modules have at least this many NVLinks from Ampere on. Boards for older ones leave links unused.
const FEWEST_LINKS_OF_AN_SXM_MODULE: u32 = 12;
/// These models use only `LINKS_OF_AN_EXPORT_MODEL` of their chip's NVLinks.
const EXPORT_MODELS: [&str; 2] = ["A800", "H800"];
const LINKS_OF_AN_EXPORT_MODEL: u32 = 8;

/// A setting that should be the same on all GPUs of one model.
struct Setting {
    name: &'static str,
    read: fn(&RasState) -> Option<String>,
    expected: fn(&Expectations) -> Option<&str>,
}

const SETTINGS: [Setting; 3] = [
    Setting { name: "driver", read: |ras| ras.driver.clone(), expected: |it| it.driver.as_deref() },
    Setting { name: "VBIOS", read: |ras| ras.vbios.clone(), expected: |it| it.vbios.as_deref() },
    Setting {
        name: "power limit",
        read: |ras| Some(format!("{:.0} W", ras.power_limit_w?)),
        expected: |_| None,
    },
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
    for NodeVerdict { parts, expected, inventory, .. } in nodes {
        let has_whole_board = inventory.as_ref().is_some_and(|it| it.gpus >= GPUS_OF_A_WHOLE_BOARD);
        for PartVerdict { part, .. } in parts {
            if part.kind != PartKind::Gpu {
                continue;
            }
            let usual = &usual_by_model[&PartModel::of(part)];
            // MIG turns the links off, so only a driver that cannot be read leaves them in doubt.
            if expected.nvlinks > Some(0) && part.ras.driver.is_none() {
                let reason = "--expect asks for NVLinks, but NVML cannot be read";
                part.untested.get_or_insert(reason.to_owned());
            }
            part.findings.extend(worn_memory(&part.ras));
            part.findings.extend(nvlinks_down(part, usual, expected.nvlinks, has_whole_board));
            for (setting, usual) in SETTINGS.iter().zip(&usual.settings) {
                match (setting.expected)(expected) {
                    Some(version) => require_version(part, setting, version),
                    None => part.findings.extend(odd_setting(setting, &part.ras, usual.as_deref())),
                }
            }
        }
    }
}

fn worn_memory(ras: &RasState) -> Option<Finding> {
    let reset = "Reset the GPU or reboot the node, and run rankwise check again.";
    let (message, advice) = match (ras.repair, ras.uncorrected_errors) {
        (Some(Repair::Failed), _) => (
            "a row remapping or a page retirement has failed in its memory".to_owned(),
            "Have the card replaced.",
        ),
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

/// A PCIe card has NVLinks that may have no bridge, so only a comparison can make it fail. An SXM
/// module can fail without one, since a dead NVSwitch takes links from all its siblings too.
fn nvlinks_down(
    part: &Part,
    usual: &Usual,
    expected: Option<u32>,
    has_whole_board: bool,
) -> Option<Finding> {
    let was_queried = part.ras.driver.is_some() && !part.ras.are_nvlinks_hidden;
    let NvLinks { up, total } = part.ras.nvlinks.or(was_queried.then(NvLinks::default))?;
    let is_export_model = part.model.split([' ', '-']).any(|word| EXPORT_MODELS.contains(&word));
    let is_sxm_module = (is_export_model || total >= FEWEST_LINKS_OF_AN_SXM_MODULE)
        && !takes_bridges(&part.model, total);
    let total = if is_export_model { total.min(LINKS_OF_AN_EXPORT_MODEL).max(up) } else { total };
    // A virtual machine with a part of a board may lack the links to the rest, which are a third or more.
    let may_have_part_of_a_board = !has_whole_board && 3 * up <= 2 * total;
    // A bridge joins only some of a node's cards.
    let links = total.max(usual.nvlinks_up);
    // A module with so few links has SXM in its name, whereas a PCIe card's name may lack PCIe.
    let may_be_pcie_card =
        links <= FEWEST_LINKS_OF_AN_SXM_MODULE && !is_export_model && !part.model.contains("SXM");
    let may_lack_bridge = up == 0 && (may_be_pcie_card || takes_bridges(&part.model, links));
    let (severity, contrast) = match expected {
        Some(expected) if up < expected => {
            (Severity::Error, format!(", but --expect asks for {expected}"))
        }
        None if up < usual.nvlinks_up => (
            if may_lack_bridge { Severity::Warning } else { Severity::Error },
            format!(", but other GPUs of this model have {} up", usual.nvlinks_up),
        ),
        None if 0 < up && up < total && is_sxm_module && !may_have_part_of_a_board => {
            (Severity::Error, ", although this model uses them all".to_owned())
        }
        None if up < total => (Severity::Warning, String::new()),
        _ => return None,
    };
    let message = format!("{up} of its {total} NVLinks are up{contrast}");
    let advice = "Check nvidia-smi nvlink -s and the fabric manager. On a PCIe card without an NVLink \
                  bridge, links that are down are normal.";
    Some(Finding::new(severity, Code::LinkDown, Subject::default(), message, advice))
}

/// Returns whether a model is a PCIe card. NVML has no call for that, but the name says so wherever
/// there is also an SXM module, and the other cards have at most four links.
fn takes_bridges(model: &str, nvlinks: u32) -> bool {
    let is_card = |word: &str| ["PCIE", "NVL"].iter().any(|it| word.eq_ignore_ascii_case(it));
    nvlinks <= 4 || model.split([' ', '-']).any(is_card)
}

/// An expected version also stands for those that add parts to it, as 580 does for 580.65.06.
fn require_version(part: &mut Part, setting: &Setting, expected: &str) {
    let Some(own) = (setting.read)(&part.ras) else {
        let reason =
            format!("--expect asks for a {}, but the GPU does not report one", setting.name);
        part.untested.get_or_insert(reason);
        return;
    };
    let with_dot = |version: &str| format!("{}.", version.to_lowercase());
    if !with_dot(&own).starts_with(&with_dot(expected)) {
        let subject = Entity::Setting(setting.name.to_owned());
        let message = format!("it is {own}, but --expect asks for {expected}");
        let advice = "Install that version, or change the file for --expect.";
        part.findings.push(Finding::new(
            Severity::Error,
            Code::OddOneOut,
            subject,
            message,
            advice,
        ));
    }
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

#[cfg(test)]
mod tests {
    use rankwise_model::check::{NodeCheck, NodeInventory};

    use super::*;
    use crate::acceptance::{Acceptance, Verdict};

    fn with_links(up: u32) -> RasState {
        RasState {
            driver: Some("580.65.06".to_owned()),
            nvlinks: Some(NvLinks { up, total: 12 }),
            ..RasState::default()
        }
    }

    /// Returns the verdict and the number of findings of a GPU beside two with all their links up.
    fn judged(model: &str, ras: RasState, expected: Expectations) -> (Verdict, usize) {
        let gpu = |(name, ras): (&str, _)| Part {
            name: name.to_owned(),
            model: model.to_owned(),
            ras,
            ..Part::default()
        };
        let parts = [("0", ras), ("1", with_links(12)), ("2", with_links(12))].map(gpu).into();
        let acceptance = Acceptance::judge([NodeCheck { parts, expected, ..NodeCheck::default() }]);
        let first = &acceptance.nodes[0].parts[0];
        (first.verdict, first.part.findings.len())
    }

    fn all_links() -> Expectations {
        Expectations { nvlinks: Some(12), ..Expectations::default() }
    }

    #[test]
    fn a_pcie_card_may_have_no_bridge_but_not_a_broken_one() {
        let unexpected = |model, up| judged(model, with_links(up), Expectations::default());
        for model in ["NVIDIA A100-PCIE-40GB", "NVIDIA H100 PCIe", "NVIDIA H200 NVL", "A100"] {
            assert_eq!(unexpected(model, 0), (Verdict::Pass, 1));
            assert_eq!(unexpected(model, 8), (Verdict::Fail, 1));
            assert_eq!(judged(model, with_links(0), all_links()), (Verdict::Fail, 1));
        }
        assert_eq!(unexpected("NVIDIA A100-SXM4-80GB", 0), (Verdict::Fail, 1));
    }

    #[test]
    fn links_that_all_modules_of_a_node_have_lost_fail_them() {
        use Severity::*;
        for (model, gpus, up, total, expected) in [
            ("NVIDIA H100 80GB HBM3", 8, 14, 18, Some(Error)),
            ("NVIDIA A100-SXM4-80GB", 4, 10, 12, Some(Error)),
            ("NVIDIA B200", 8, 9, 18, Some(Error)),
            ("NVIDIA H800", 8, 6, 8, Some(Error)),
            ("NVIDIA H800", 8, 8, 8, None),
            ("NVIDIA A800-SXM4-80GB", 8, 8, 12, None),
            ("NVIDIA A100-SXM4-80GB", 2, 4, 12, Some(Warning)),
            ("NVIDIA H100 80GB HBM3", 1, 0, 18, Some(Warning)),
            ("NVIDIA H100 NVL", 8, 12, 18, Some(Warning)),
            ("Tesla V100-SXM2-16GB", 8, 5, 6, Some(Warning)),
        ] {
            let ras = RasState { nvlinks: Some(NvLinks { up, total }), ..with_links(0) };
            let parts = vec![Part { model: model.to_owned(), ras, ..Part::default() }];
            let inventory = Some(NodeInventory { gpus, ..NodeInventory::default() });
            let judged =
                Acceptance::judge([NodeCheck { parts, inventory, ..NodeCheck::default() }]);
            let severity = judged.nodes[0].parts[0].part.findings.first().map(|it| it.severity);
            assert_eq!(severity, expected, "{model} with {up} of {total}");
        }
    }

    #[test]
    fn links_that_mig_hides_are_not_down() {
        let hidden = RasState { nvlinks: None, are_nvlinks_hidden: true, ..with_links(0) };
        assert_eq!(judged("A100", hidden.clone(), Expectations::default()), (Verdict::Pass, 0));
        assert_eq!(judged("A100", hidden, all_links()), (Verdict::Pass, 0));
    }

    #[test]
    fn a_version_must_be_the_expected_one_or_add_parts_to_it() {
        let verdict = |expected| judged("A100", with_links(12), expected).0;
        let driver = |version: &str| {
            verdict(Expectations { driver: Some(version.to_owned()), ..Expectations::default() })
        };
        assert_eq!(["580", "580.65.06"].map(driver), [Verdict::Pass; 2]);
        assert_eq!(["58", "580.65.06.1", "570"].map(driver), [Verdict::Fail; 3]);
        let vbios = Expectations { vbios: Some("96.00".to_owned()), ..Expectations::default() };
        assert_eq!(verdict(vbios), Verdict::NotTested);
    }
}
