//! Decides which links between GPUs are bad, and which of their ends is at fault.
//!
//! Pairs differ by design, so a pair is compared only with those that are connected in the same way.

use itertools::Itertools;
use rankwise_compute::PeerRoute;
use rankwise_model::check::Stage;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::Attachment;

/// A pair over NVLink is slow below this share of the fastest pair that is connected like it.
const NVLINK_SHARE: f64 = 0.75;
/// The share for other routes, on which a healthy pair can have half the lanes or links of another.
const GROSS_SHARE: f64 = 0.4;
/// Devices behind one PCIe switch share a root complex, a root port and the switch's upstream port.
const BRIDGES_TO_SWITCH: usize = 3;

/// A GPU, as the end of its links.
pub(super) struct End {
    pub name: String,
    pub model: String,
    pub at: Option<Attachment>,
    /// The peak of its PCIe link.
    pub pcie_gb_per_s: Option<f64>,
}

pub(super) struct Link {
    pub ends: [usize; 2],
    pub outcome: Outcome,
}

pub(super) enum Outcome {
    /// The rate is that of the slower direction.
    Copied {
        route: PeerRoute,
        gb_per_s: f64,
    },
    Failed(Finding),
}

/// Pairs of one design should be equally fast.
#[derive(PartialEq)]
enum Design<'a> {
    NvLink {
        model: &'a str,
    },
    PcieSwitch {
        peak_gb_per_s: f64,
    },
    /// The rate also depends on what cannot be seen, such as a virtual machine's real slots.
    Uncertain(PeerRoute),
}

enum Fault<'a> {
    Failed(&'a Finding),
    Slow { route: PeerRoute, gb_per_s: f64, fastest: f64, may_be_by_design: bool },
}

pub(super) struct Links {
    ends: Vec<End>,
    links: Vec<Link>,
}

impl Link {
    fn partner_of(&self, gpu: usize) -> usize {
        if self.ends[0] == gpu { self.ends[1] } else { self.ends[0] }
    }

    fn copy(&self) -> Option<(PeerRoute, f64)> {
        match self.outcome {
            Outcome::Copied { route, gb_per_s } => Some((route, gb_per_s)),
            Outcome::Failed(_) => None,
        }
    }
}

impl Links {
    pub(super) fn new(ends: Vec<End>, links: Vec<Link>) -> Self {
        Self { ends, links }
    }

    /// Returns a GPU's best route and its best rate on it, unless all partners there are at fault.
    pub(super) fn best(&self, gpu: usize) -> Option<(PeerRoute, f64)> {
        let best_route = self.of(gpu).filter_map(Link::copy).map(|(route, _)| route).max()?;
        let own = self.of(gpu).filter(|link| self.fault(link).is_none() || self.blames(link, gpu));
        let on_route = own.filter_map(Link::copy).filter(|&(route, _)| route == best_route);
        on_route.max_by(|one, other| one.1.total_cmp(&other.1))
    }

    pub(super) fn has_failed_link(&self, gpu: usize) -> bool {
        self.of(gpu).any(|link| link.copy().is_none())
    }

    /// Returns one finding for each kind of fault that is held against a GPU.
    pub(super) fn findings(&self, gpu: usize) -> Vec<Finding> {
        let mut faults = Vec::new();
        for link in self.of(gpu).filter(|link| self.blames(link, gpu)) {
            let Some(fault) = self.fault(link) else { continue };
            let kind = match fault {
                Fault::Failed(failure) => (Severity::Error, failure.code),
                Fault::Slow { may_be_by_design: false, .. } => (Severity::Error, Code::SlowLink),
                Fault::Slow { .. } if self.is_alone_at_fault(gpu) => {
                    (Severity::Warning, Code::SlowLink)
                }
                Fault::Slow { .. } => continue,
            };
            faults.push((kind, link.partner_of(gpu), fault));
        }
        // The warning would suggest a harmless cause for a GPU that is known to be at fault.
        if faults.iter().any(|((severity, _), ..)| *severity == Severity::Error) {
            faults.retain(|((severity, _), ..)| *severity == Severity::Error);
        }
        let mut findings = Vec::new();
        for (kind @ (severity, code), partner, fault) in faults.iter().unique_by(|fault| fault.0) {
            let name = &self.ends[*partner].name;
            let partners = match faults.iter().filter(|other| other.0 == *kind).count() {
                1 => name.clone(),
                count => format!("{count} GPUs, such as {name},"),
            };
            let advice = if *severity == Severity::Warning {
                "Its slot may explain that. Compare the paths in nvidia-smi topo -m."
            } else if self.bad_links(gpu) > self.bad_links(*partner) {
                "Its partners work with each other. Reset or reseat this GPU, and look at its links with nvidia-smi nvlink -e."
            } else {
                "The fault is in either GPU or between them. Check their bridge or switch, and that ACS and the IOMMU let them reach each other."
            };
            let subject = Entity::Benchmark(Stage::Peer.to_string());
            findings.push(Finding::new(
                *severity,
                *code,
                subject,
                fault.describe(&partners),
                advice,
            ));
        }
        findings
    }

    fn of(&self, gpu: usize) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(move |link| link.ends.contains(&gpu))
    }

    /// Counts a GPU's bad links. Those that may be slow by design count only if all points to this GPU.
    fn bad_links(&self, gpu: usize) -> usize {
        let is_alone = self.is_alone_at_fault(gpu);
        let faults = self.of(gpu).filter_map(|link| self.fault(link));
        faults
            .filter(|it| is_alone || !matches!(it, Fault::Slow { may_be_by_design: true, .. }))
            .count()
    }

    /// A bad link is the fault of the end that has more bad links, and of both if neither has.
    fn blames(&self, link: &Link, gpu: usize) -> bool {
        self.bad_links(gpu) >= self.bad_links(link.partner_of(gpu))
    }

    /// Returns whether all links of a GPU are bad, and no other link is.
    fn is_alone_at_fault(&self, gpu: usize) -> bool {
        self.links.iter().all(|link| self.fault(link).is_some() == link.ends.contains(&gpu))
    }

    fn fault<'a>(&self, link: &'a Link) -> Option<Fault<'a>> {
        let (route, gb_per_s) = match link.outcome {
            Outcome::Failed(ref failure) => return Some(Fault::Failed(failure)),
            Outcome::Copied { route, gb_per_s } => (route, gb_per_s),
        };
        let design = self.design(link)?;
        let alike = self.links.iter().filter(|other| self.design(other).as_ref() == Some(&design));
        let fastest = alike.filter_map(Link::copy).map(|(_, rate)| rate).fold(0.0, f64::max);
        let least = match design {
            Design::NvLink { .. } => NVLINK_SHARE * fastest,
            Design::PcieSwitch { peak_gb_per_s } => GROSS_SHARE * fastest.min(peak_gb_per_s),
            Design::Uncertain(_) => GROSS_SHARE * fastest,
        };
        let may_be_by_design = matches!(design, Design::Uncertain(_));
        (gb_per_s < least).then_some(Fault::Slow { route, gb_per_s, fastest, may_be_by_design })
    }

    fn design(&self, link: &Link) -> Option<Design<'_>> {
        let [one, other] = link.ends.map(|end| &self.ends[end]);
        let share_switch = (one.at.as_ref().zip(other.at.as_ref()))
            .is_some_and(|(one, other)| one.bridges_shared_with(other) >= BRIDGES_TO_SWITCH);
        Some(match (link.copy()?.0, one.pcie_gb_per_s.zip(other.pcie_gb_per_s)) {
            (PeerRoute::NvLink, _) => Design::NvLink { model: &one.model },
            (PeerRoute::Pcie, Some((one, other))) if share_switch => {
                Design::PcieSwitch { peak_gb_per_s: one.min(other) }
            }
            (route, _) => Design::Uncertain(route),
        })
    }
}

impl Fault<'_> {
    fn describe(&self, partners: &str) -> String {
        match self {
            Self::Failed(failure) => {
                format!("copies with {partners} went wrong: {}", failure.message)
            }
            Self::Slow { route, gb_per_s, fastest, .. } => format!(
                "copies {route} with {partners} reach only {gb_per_s:.1} GB/s, and those of other pairs {fastest:.1} GB/s"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use PeerRoute::{Host, NvLink, NvLinkMesh, Pcie};
    use rankwise_model::finding::Subject;

    use super::*;

    /// A pair's route and rate. A rate of 0 stands for wrong data.
    type Copy = (PeerRoute, f64);

    /// Builds a node in which GPUs 0 and 1 share a PCIe switch, as do 2 and 3, and so on.
    fn node(gpus: usize, copy: impl Fn([usize; 2]) -> Copy) -> Links {
        let end = |gpu: usize| End {
            name: gpu.to_string(),
            model: "H100".to_owned(),
            at: Some(Attachment {
                pci: format!("0000:{gpu:02x}:00.0").parse().unwrap(),
                cpus: Default::default(),
                bridges: [0, gpu / 2, gpu / 2, gpu].map(|bridge| bridge.to_string()).into(),
            }),
            pcie_gb_per_s: Some(31.5),
        };
        let wrong = Finding::new(Severity::Error, Code::WrongResult, Subject::default(), "", "");
        let link = |ends| match copy(ends) {
            (_, 0.0) => Link { ends, outcome: Outcome::Failed(wrong.clone()) },
            (route, gb_per_s) => Link { ends, outcome: Outcome::Copied { route, gb_per_s } },
        };
        Links::new((0..gpus).map(end).collect(), (0..gpus).array_combinations().map(link).collect())
    }

    /// Returns a letter for each GPU: `E` for an error, `w` for a warning, and `.` for neither.
    fn verdicts(gpus: usize, copy: impl Fn([usize; 2]) -> Copy) -> String {
        let links = node(gpus, copy);
        let letter = |gpu| match links.findings(gpu).first().map(|finding| finding.severity) {
            Some(Severity::Error) => 'E',
            Some(_) => 'w',
            None => '.',
        };
        (0..gpus).map(letter).collect()
    }

    fn switched(_: [usize; 2]) -> Copy {
        (NvLink, 370.0)
    }

    fn bridged([one, other]: [usize; 2]) -> Copy {
        if one / 2 == other / 2 { (NvLink, 270.0) } else { (Pcie, 24.0) }
    }

    fn two_sockets([one, other]: [usize; 2]) -> Copy {
        match (one / 2 == other / 2, one / 4 == other / 4) {
            (true, _) => (Pcie, 26.0),
            (_, true) => (Pcie, 19.0),
            _ => (Pcie, 2.0),
        }
    }

    fn cube_mesh([one, other]: [usize; 2]) -> Copy {
        match one ^ other {
            1 | 2 => (NvLinkMesh, 24.0),
            3 | 4 => (NvLinkMesh, 48.0),
            _ => (Host, 9.0),
        }
    }

    /// Scales the rates of the pairs for which `is_hit` holds.
    fn with_fault(
        healthy: fn([usize; 2]) -> Copy,
        factor: f64,
        is_hit: impl Fn([usize; 2]) -> bool,
    ) -> impl Fn([usize; 2]) -> Copy {
        move |ends| (healthy(ends).0, healthy(ends).1 * if is_hit(ends) { factor } else { 1.0 })
    }

    #[test]
    fn pairs_that_differ_by_design_fail_no_gpu() {
        let no_peer_access = |[one, _]: [usize; 2]| (Host, 10.0 + one as f64);
        for design in [switched, bridged, two_sockets, cube_mesh, no_peer_access] {
            for gpus in 2..=8 {
                assert!(!verdicts(gpus, design).contains('E'), "{gpus} GPUs");
            }
            assert_eq!(verdicts(8, design), "........");
        }
    }

    #[test]
    fn a_bad_gpu_fails_without_its_partners() {
        for design in [switched, bridged, two_sockets] {
            for factor in [0.0, 0.05] {
                let copy = with_fault(design, factor, |ends| ends.contains(&2));
                assert_eq!(verdicts(4, copy), "..E.");
            }
        }
        assert_eq!(verdicts(3, with_fault(switched, 0.7, |ends| ends[0] == 0)), "E..");
        assert_eq!(verdicts(4, with_fault(switched, 0.0, |ends| ends[1] >= 2)), "..EE");
        assert_eq!(verdicts(5, with_fault(two_sockets, 0.0, |ends| ends[0] == 0)), "E....");
        let now_and_then = |ends: [usize; 2]| matches!(ends, [1, 5] | [5, 7]);
        assert_eq!(verdicts(8, with_fault(switched, 0.0, now_and_then)), ".....E..");
    }

    #[test]
    fn a_bad_link_fails_both_of_its_ends() {
        for design in [switched, bridged, two_sockets] {
            assert_eq!(verdicts(4, with_fault(design, 0.3, |ends| ends == [2, 3])), "..EE");
        }
        assert_eq!(verdicts(2, with_fault(switched, 0.0, |_| true)), "EE");
    }

    #[test]
    fn a_gpu_that_is_slow_on_a_route_of_unknown_design_gets_a_warning() {
        assert_eq!(verdicts(4, with_fault(|_| (Host, 12.0), 0.1, |ends| ends[0] == 0)), "w...");
    }

    #[test]
    fn a_gpu_is_not_rated_by_a_partner_that_is_at_fault() {
        let links = node(4, with_fault(bridged, 0.1, |ends| ends[0] == 0));
        let best = [0, 1, 2].map(|gpu| links.best(gpu));
        assert_eq!(best, [Some((NvLink, 27.0)), None, Some((NvLink, 270.0))]);
    }
}
