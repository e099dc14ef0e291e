//! Where the time went, as tables, as JSON and as folded stacks.

mod folded;
pub(crate) mod groups;

use std::collections::BTreeMap;

pub use folded::folded_stacks;
use itertools::Itertools;
use rankwise_analysis::format::{bytes, whole_percent};
use rankwise_analysis::{Analysis, Diagnosis, Efficiency, RankTime};
use rankwise_model::profile::{Breakdown, Category};
use serde::Serialize;

use self::groups::{RankGroup, group_ranks};
use crate::table::Table;
use crate::units::duration;

const MAX_ROWS: usize = 8;
const MAX_PLACES: usize = 5;
/// A shorter run has too few samples to be worth a table.
const MIN_SECONDS: f64 = 1.0;
/// A category or a place with a smaller share is not shown.
const MIN_SHARE: f64 = 0.005;

pub(crate) fn is_worth_showing(diagnosis: &Diagnosis) -> bool {
    diagnosis.ranks.iter().any(|rank| rank.seconds.total() >= MIN_SECONDS)
}

/// Writes the breakdown of the ranks, the efficiencies and the largest places.
pub fn profile_summary(diagnosis: &Diagnosis) -> String {
    if !is_worth_showing(diagnosis) {
        return String::new();
    }
    let mut text = breakdown_table(&group_ranks(&diagnosis.ranks, MAX_ROWS)).to_text();
    text.extend(steady_state_lines(diagnosis).into_iter().map(|line| line + "\n"));
    text + &places_table(diagnosis).truncated(MAX_PLACES).to_text()
}

/// Writes one rank's breakdown, for a rank that shares its output with others.
pub fn profile_line(rank: &RankTime) -> String {
    if rank.seconds.total() < MIN_SECONDS {
        return String::new();
    }
    format!("rank {} time: {}\n", rank.rank, share_list(&rank.seconds.shares()))
}

/// Writes `62% input, 30% gpu-wait`.
pub(crate) fn share_list(shares: &Breakdown) -> String {
    let shown = shares.largest_first().filter(|&(_, share)| share >= MIN_SHARE);
    shown.map(|(category, share)| format!("{} {category}", whole_percent(share))).join(", ")
}

fn breakdown_table(groups: &[RankGroup]) -> Table {
    let mut table = Table::of(groups)
        .text("ranks", |group| group.label())
        .number("time", |group| duration(group.mean(|rank| rank.seconds.total())));
    for &category in Category::ALL {
        if groups.iter().any(|group| group.shares[category] >= MIN_SHARE) {
            table = table.number(&category.to_string(), |it| whole_percent(it.shares[category]));
        }
    }
    table
        .number("read", |group| bytes(group.mean(|rank| rank.bytes_read as f64)))
        .number("written", |group| bytes(group.mean(|rank| rank.bytes_written as f64)))
        .build()
}

/// Makes a row for each task of the jobs that have several, but only for the first of its repeats.
pub(crate) fn task_shares_table(analysis: &Analysis) -> Table {
    let mut rows = Vec::new();
    for run in analysis.runs.iter().filter(|run| run.tasks.len() > 1) {
        let profiled = run.tasks.iter().filter(|task| task.diagnosis.steady_state.is_some());
        let first_repeats = profiled.unique_by(|task| &task.params);
        rows.extend(first_repeats.map(|task| (analysis.task_title(run, task), &task.diagnosis)));
    }
    Table::of(rows)
        .text("task", |(title, _)| title.clone())
        .text("steady state", |(_, it)| Some(share_list(&it.steady_state?.1)))
        .number("load balance", |(_, it)| Some(whole_percent(it.efficiency?.load_balance)))
        .text("largest place", |(_, it)| Some(it.places.first()?.to_string()))
        .build()
        .without_empty_columns()
}

pub(crate) fn steady_state_lines(diagnosis: &Diagnosis) -> Vec<String> {
    let steady = diagnosis.steady_state.map(|(seconds, shares)| {
        format!("Steady state, {}: {}", duration(seconds), share_list(&shares))
    });
    let efficiency = diagnosis.efficiency.map(|it| {
        let [balance, communication] =
            [it.load_balance, it.communication_efficiency].map(whole_percent);
        format!("Load balance {balance}, communication efficiency {communication}")
    });
    let step = diagnosis.main_step.iter().map(|name| format!("These times are those of {name}."));
    step.chain(steady).chain(efficiency).collect()
}

pub(crate) fn places_table(diagnosis: &Diagnosis) -> Table {
    Table::of(diagnosis.places.iter().filter(|place| place.share >= 2.0 * MIN_SHARE))
        .number("share", |place| whole_percent(place.share))
        .bars(|place| Some(place.share))
        .text("category", |place| place.category.to_string())
        .text("place", |place| place.to_string())
        .explain("the call that takes the time, and the innermost line of your code around it")
        .build()
}

/// One element of `profile` in the documents of `watch` and `report`.
#[derive(Serialize)]
pub struct RankJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<&'a str>,
    task: u32,
    rank: u32,
    seconds: f64,
    shares: BTreeMap<Category, f64>,
    bytes_read: u64,
    bytes_written: u64,
    core_wait_seconds: f64,
}

pub fn profile_json<'a>(
    diagnosis: &'a Diagnosis,
    run: Option<&'a str>,
    task: u32,
) -> impl Iterator<Item = RankJson<'a>> {
    diagnosis.ranks.iter().map(move |rank| RankJson {
        run,
        task,
        rank: rank.rank,
        seconds: (rank.seconds.total() * 1e3).round() / 1e3,
        shares: rank.seconds.shares().to_map(),
        bytes_read: rank.bytes_read,
        bytes_written: rank.bytes_written,
        core_wait_seconds: rank.core_wait_seconds,
    })
}

/// One element of `steady_states` in the document of `report`.
#[derive(Serialize)]
pub(crate) struct SteadyStateJson<'a> {
    run: &'a str,
    task: u32,
    seconds: f64,
    shares: BTreeMap<Category, f64>,
    #[serde(flatten)]
    efficiency: Option<Efficiency>,
    places: Vec<PlaceJson<'a>>,
}

#[derive(Serialize)]
struct PlaceJson<'a> {
    category: Category,
    share: f64,
    call: Option<&'a str>,
    function: Option<&'a str>,
    location: Option<String>,
}

impl<'a> SteadyStateJson<'a> {
    pub(crate) fn new(diagnosis: &'a Diagnosis, run: &'a str, task: u32) -> Option<Self> {
        let (seconds, shares) = diagnosis.steady_state?;
        let places = diagnosis.places.iter().map(|place| PlaceJson {
            category: place.category,
            share: place.share,
            call: place.call.as_ref().map(|call| &*call.function),
            function: place.frame.as_ref().map(|frame| &*frame.function),
            location: place.location(),
        });
        let efficiency = diagnosis.efficiency;
        Some(Self {
            run,
            task,
            seconds,
            shares: shares.to_map(),
            efficiency,
            places: places.collect(),
        })
    }
}
