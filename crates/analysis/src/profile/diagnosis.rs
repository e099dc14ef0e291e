//! Applies every rule about programs to one task.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::profile::{Breakdown, Category, ThreadRole};

use super::balance::{Efficiency, useful_times};
use super::bottlenecks::{Bottleneck, bottlenecks};
use super::digest::TaskProfile;
use super::imbalance::{communication_bound, load_imbalance};
use super::phrases::{gain, subject_of};
use super::steady::{Place, SteadyRank};
use super::steps::{StepName, name_among_others, notable_other_steps};
use crate::task::TaskData;

const MAX_PLACES: usize = 8;
/// With this much start-up, a GPU that idles for half of the run says nothing about the program.
const MOSTLY_STARTUP: f64 = 0.3;

/// The wall time of one rank.
#[derive(Debug, Clone, Copy, Default)]
pub struct RankTime {
    pub rank: u32,
    pub seconds: Breakdown,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub core_wait_seconds: f64,
}

/// Where a task's time went. It is empty if the task was not profiled.
#[derive(Debug, Clone, Default)]
pub struct Diagnosis {
    pub ranks: Vec<RankTime>,
    /// The mean length of the ranks' steady states, and their mean shares of it. A run that is too
    /// short has none.
    pub steady_state: Option<(f64, Breakdown)>,
    /// The largest places, as mean shares of the steady state, or else of the whole run.
    pub places: Vec<Place>,
    pub efficiency: Option<Efficiency>,
    pub findings: Vec<Finding>,
    /// The step that all but the findings are about, if a user's batch script has run several.
    pub main_step: Option<StepName>,
    /// The sampler's findings about these GPUs are dropped, since the stacks tell more.
    superseded: HashSet<(Code, GpuName)>,
}

impl Diagnosis {
    pub fn of(data: &TaskData) -> Self {
        let mut diagnosis = Self::of_step(&data.profile, data);
        diagnosis.main_step = name_among_others(&data.profile);
        if let Some(name) = &diagnosis.main_step {
            name_step(&mut diagnosis.findings, name);
        }
        for step in notable_other_steps(&data.profile) {
            let Self { mut findings, superseded, .. } = Self::of_step(step, data);
            findings.retain(|finding| finding.code != Code::NotProfiled);
            if let Some(name) = StepName::of(step) {
                name_step(&mut findings, &name);
            }
            diagnosis.findings.extend(findings);
            diagnosis.superseded.extend(superseded);
        }
        diagnosis
    }

    fn of_step(step: &TaskProfile, data: &TaskData) -> Self {
        let ranks = step.ranks.values().filter(|rank| rank.profile.total().total() > 0.0);
        let ranks =
            ranks.map(|it| SteadyRank::new(it, data.hosts.get(&it.profile.host))).collect_vec();
        let stalled = data.findings.iter().filter(|finding| finding.code == Code::StalledGpu);
        let stalled: HashSet<_> = stalled.filter_map(gpu_named_by).collect();
        let is_stalled = |rank| gpu_of(rank).is_some_and(|gpu| stalled.contains(&gpu));
        let judged = ranks.iter().map(|it| (it, bottlenecks(it, is_stalled(it)))).collect_vec();
        let mut findings = rank_findings(&judged);
        let useful = useful_times(&ranks);
        let efficiency = useful.as_deref().map(Efficiency::of);
        if let Some((times, efficiency)) = useful.as_deref().zip(efficiency) {
            findings.splice(..0, load_imbalance(times, efficiency));
            findings.extend(communication_bound(times, efficiency));
        }
        findings.extend(restriction(&ranks));

        let steady = ranks.iter().filter(|rank| rank.can_be_judged()).collect_vec();
        Self {
            ranks: ranks.iter().map(RankTime::of).collect(),
            steady_state: mean_steady_state(&steady),
            places: largest_places(&ranks, &steady),
            efficiency,
            findings,
            main_step: None,
            superseded: judged.iter().flat_map(|(rank, found)| superseded(rank, found)).collect(),
        }
    }

    /// Returns the profiles' findings, and those of the `recorded` ones that still hold.
    pub fn merge_findings(&self, recorded: &[Finding]) -> Vec<Finding> {
        let still_holds = |finding: &&Finding| {
            gpu_named_by(finding).is_none_or(|gpu| !self.superseded.contains(&(finding.code, gpu)))
        };
        self.findings.iter().chain(recorded.iter().filter(still_holds)).cloned().collect()
    }
}

fn name_step(findings: &mut [Finding], name: &StepName) {
    for finding in findings {
        finding.message = format!("in {name}, {}", finding.message);
    }
}

impl RankTime {
    fn of(rank: &SteadyRank) -> Self {
        let profile = rank.profile();
        Self {
            rank: profile.rank,
            seconds: profile.total(),
            bytes_read: profile.bytes_read,
            bytes_written: profile.bytes_written,
            core_wait_seconds: profile.core_wait_seconds,
        }
    }
}

/// The host and the name of a GPU.
type GpuName = (String, String);

fn gpu_named_by(finding: &Finding) -> Option<GpuName> {
    match finding.subject.entities() {
        [Entity::Host(host), Entity::Gpu { name, .. }] => Some((host.clone(), name.clone())),
        _ => None,
    }
}

fn gpu_of(rank: &SteadyRank) -> Option<GpuName> {
    let summary = rank.gpu.as_ref()?.summary;
    Some((summary.host.clone(), summary.gpu.name.clone()))
}

/// Returns the sampler's findings that the profile of this rank replaces.
fn superseded(rank: &SteadyRank, found: &[Bottleneck]) -> Vec<(Code, GpuName)> {
    let mut codes = Vec::new();
    if rank.can_be_judged() || rank.profile().total().shares()[Category::Startup] >= MOSTLY_STARTUP
    {
        codes.push(Code::StarvedGpu);
    }
    if found.iter().any(|it| it.code == Code::StarvedGpu) {
        codes.push(Code::IdleGpu);
    }
    codes.into_iter().cartesian_product(gpu_of(rank)).collect()
}

/// Returns one finding for each cause, about all ranks that have it.
fn rank_findings(judged: &[(&SteadyRank, Vec<Bottleneck>)]) -> Vec<Finding> {
    let mut by_code = IndexMap::<_, Vec<_>>::new();
    for (rank, found) in judged {
        for bottleneck in found {
            by_code.entry(bottleneck.code).or_default().push((*rank, bottleneck));
        }
    }
    let findings = by_code.values().filter_map(|group| {
        let (worst, Bottleneck { code, lost, place, message, advice }) =
            group.iter().max_by(|(_, a), (_, b)| a.lost.total_cmp(&b.lost))?;
        let affected = group.iter().map(|&(rank, _)| rank).collect_vec();
        let on_worst = if group.len() > 1 {
            format!("on rank {}, the worst of them, ", worst.rank())
        } else {
            String::new()
        };
        let message = format!("{on_worst}{message}. {}", gain(*lost));
        let finding =
            Finding::new(Severity::Warning, *code, subject_of(&affected), message, advice);
        Some((*lost, finding.at(place.as_ref().and_then(Place::location))))
    });
    findings.sorted_by(|(a, _), (b, _)| b.total_cmp(a)).map(|(_, finding)| finding).collect()
}

/// Says once for the whole task what the profiler could not read.
fn restriction(ranks: &[SteadyRank]) -> Option<Finding> {
    let restriction = ranks.iter().find_map(|rank| rank.profile().restriction.as_ref())?;
    let missing = [
        (restriction.lacks_running_stacks, "native stacks of running threads"),
        (restriction.lacks_blocked_stacks, "native stacks of blocked threads"),
        (restriction.lacks_python_stacks, "Python stacks"),
    ];
    let missing =
        missing.iter().filter(|(is_missing, _)| *is_missing).map(|(_, what)| what).join(" and no ");
    let mut message = format!("the profile has no {missing}, because {}", restriction.cause);
    if restriction.lacks_running_stacks {
        message += ". Time in MPI and CUDA calls therefore counts as compute";
    }
    let advice = if restriction.lacks_running_stacks || restriction.lacks_blocked_stacks {
        "For whole stacks, ask the site for kernel.perf_event_paranoid=2 and \
         kernel.yama.ptrace_scope=1, or allow these calls in the container."
    } else {
        "rankwise reads the stacks of Python 3.8 to 3.15."
    };
    Some(Finding::new(Severity::Info, Code::NotProfiled, Entity::ThisRun, message, advice))
}

fn mean_steady_state(ranks: &[&SteadyRank]) -> Option<(f64, Breakdown)> {
    let seconds = ranks.iter().map(|rank| rank.seconds).sum::<f64>() / ranks.len() as f64;
    let shares: Breakdown = ranks.iter().map(|rank| &rank.shares).sum();
    (!ranks.is_empty()).then(|| (seconds, shares.shares()))
}

fn largest_places(all: &[SteadyRank], steady: &[&SteadyRank]) -> Vec<Place> {
    let mut places = if steady.is_empty() {
        let seconds = all.iter().map(|rank| rank.profile().total().total()).sum();
        Place::merge(
            all.iter().flat_map(|it| it.digest.all_places(ThreadRole::Lead, seconds)),
            true,
        )
    } else {
        let of_rank = |rank: &&SteadyRank| {
            Category::ALL.iter().flat_map(|&it| rank.places_in(it)).collect_vec()
        };
        let as_mean = |place: Place| Place { share: place.share / steady.len() as f64, ..place };
        Place::merge(steady.iter().flat_map(of_rank).map(as_mean), true)
    };
    places.retain(|place| place.frame.is_some() || place.call.is_some());
    places.truncate(MAX_PLACES);
    places
}
