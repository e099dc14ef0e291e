//! Judges each GPU's PCIe link against its slot, its siblings and the user's expectations.

use std::collections::HashMap;

use itertools::Itertools;
use rankwise_model::check::{Expectations, Part, PartKind, PcieState, UntestedCheck};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_model::hardware::PcieLink;

use super::node::{NodeVerdict, PartModel, PartVerdict, all_parts, upper_median};

const RESEAT: &str = "Copies to and from the host are slower by as much. The card may need reseating, so report the node.";

pub(super) fn judge(nodes: &mut [NodeVerdict]) {
    let awake = all_parts(nodes).filter_map(|part| {
        let state = part.ras.pcie?;
        is_awake(state, state.capability).then(|| (PartModel::of(part), state.seen))
    });
    let usual_by_model: HashMap<_, _> =
        awake.into_group_map().into_iter().map(|(model, links)| (model, usual(&links))).collect();
    for NodeVerdict { parts, expected, .. } in nodes {
        for PartVerdict { part, .. } in parts {
            if part.kind == PartKind::Gpu {
                judge_gpu(part, usual_by_model.get(&PartModel::of(part)).copied(), expected);
            }
        }
    }
}

fn usual(links: &[PcieLink]) -> PcieLink {
    PcieLink {
        generation: upper_median(links.iter().map(|link| link.generation)),
        width: upper_median(links.iter().map(|link| link.width)),
    }
}

/// A link that saves power lowers its generation, so one at the required generation shows its true width.
fn is_awake(state: PcieState, required: PcieLink) -> bool {
    state.was_under_load || state.seen.generation >= required.generation
}

fn judge_gpu(part: &mut Part, usual: Option<PcieLink>, expected: &Expectations) {
    let Some(state @ PcieState { seen, capability, .. }) = part.ras.pcie else {
        if expected.pcie_generation.or(expected.pcie_width).is_some() {
            let reason = "--expect asks for a PCIe link, but the GPU does not report one";
            part.untested.get_or_insert(reason.to_owned());
        }
        return;
    };
    // An expectation replaces any other measure, for the generation and for the width alike.
    let or_expected = |link: PcieLink| PcieLink {
        generation: expected.pcie_generation.unwrap_or(link.generation),
        width: expected.pcie_width.unwrap_or(link.width),
    };
    let required = or_expected(capability);
    if !seen.is_below(required) {
        return;
    }
    if !is_awake(state, required) {
        let reason =
            format!("it was seen only at {seen}, and under no load that the driver reports");
        part.untested_checks.push(UntestedCheck::new("PCIe link", reason));
        return;
    }
    let (severity, contrast, advice) = if seen.is_below(or_expected(seen)) {
        (Severity::Error, format!("--expect asks for {}", or_expected(seen)), RESEAT)
    } else if state.is_capability_confirmed {
        (Severity::Error, format!("it should run at {required}"), RESEAT)
    } else if let Some(usual) = usual.map(or_expected).filter(|&usual| seen.is_below(usual)) {
        (Severity::Error, format!("other GPUs of this model have {usual}"), RESEAT)
    } else {
        let advice = "The host's port is hidden, as in a virtual machine, and may allow no more. If so, set \
                      pcie-generation and pcie-width in the file for --expect.";
        (Severity::Warning, format!("the card is capable of {capability}"), advice)
    };
    let message = format!("its PCIe link runs at {seen}, but {contrast}");
    part.findings.push(Finding::new(severity, Code::SlowLink, Subject::default(), message, advice));
}

#[cfg(test)]
mod tests {
    use rankwise_model::check::{NodeCheck, RasState};

    use super::*;
    use crate::acceptance::Acceptance;

    fn link(generation: u32, width: u32) -> PcieLink {
        PcieLink { generation, width }
    }

    /// A link of a generation 5 x16 card under load, whose host's port is hidden.
    fn hidden(generation: u32, width: u32) -> PcieState {
        PcieState {
            seen: link(generation, width),
            was_under_load: true,
            capability: link(5, 16),
            is_capability_confirmed: false,
        }
    }

    fn in_slot(slot: PcieLink, state: PcieState) -> PcieState {
        PcieState { capability: slot, is_capability_confirmed: true, ..state }
    }

    /// Returns what is said of the first GPU.
    fn outcome(states: &[PcieState], expected: Expectations) -> &'static str {
        let gpu = |(number, &state): (usize, _)| Part {
            name: number.to_string(),
            ras: RasState { pcie: Some(state), ..RasState::default() },
            ..Part::default()
        };
        let parts = states.iter().enumerate().map(gpu).collect();
        let acceptance = Acceptance::judge([NodeCheck { parts, expected, ..NodeCheck::default() }]);
        let part = &acceptance.nodes[0].parts[0].part;
        match part.findings.first().map(|finding| finding.severity) {
            Some(Severity::Error) => "error",
            Some(_) => "warning",
            None if part.untested_checks.is_empty() => "fine",
            None => "untested",
        }
    }

    fn unexpected(states: &[PcieState]) -> &'static str {
        outcome(states, Expectations::default())
    }

    #[test]
    fn a_link_is_held_to_its_own_slot() {
        let full = in_slot(link(5, 16), hidden(5, 16));
        assert_eq!(unexpected(&[in_slot(link(5, 16), hidden(5, 8))]), "error");
        assert_eq!(unexpected(&[in_slot(link(5, 16), hidden(4, 16))]), "error");
        assert_eq!(unexpected(&[in_slot(link(5, 8), hidden(5, 8)), full, full]), "fine");
    }

    #[test]
    fn behind_a_hidden_port_only_a_sibling_or_an_expectation_fails_a_link() {
        assert_eq!(unexpected(&[hidden(5, 8)]), "warning");
        assert_eq!(unexpected(&[hidden(4, 16), hidden(4, 16)]), "warning");
        assert_eq!(unexpected(&[hidden(5, 8), hidden(5, 16)]), "error");
        let width = |lanes| Expectations { pcie_width: Some(lanes), ..Expectations::default() };
        assert_eq!(outcome(&[hidden(5, 8)], width(16)), "error");
        assert_eq!(outcome(&[hidden(5, 8), hidden(5, 16)], width(8)), "fine");
        assert_eq!(outcome(&[hidden(4, 8)], width(8)), "warning");
    }

    #[test]
    fn an_idle_link_is_judged_only_at_its_full_generation() {
        let idle = |generation, width| {
            let state = in_slot(link(5, 16), hidden(generation, width));
            unexpected(&[PcieState { was_under_load: false, ..state }])
        };
        assert_eq!([idle(1, 16), idle(1, 8)], ["untested"; 2]);
        assert_eq!([idle(5, 16), idle(5, 8)], ["fine", "error"]);
    }
}
