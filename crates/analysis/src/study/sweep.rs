//! What a sweep shows: each metric over the combinations, and which combination is best.

use std::path::PathBuf;

use itertools::Itertools;
use rankwise_model::bench::Better;
use rankwise_model::check::NODE_NAME;
use rankwise_model::counted;
use rankwise_model::finding::Finding;
use serde::Serialize;

use super::best::{Combination, Lead, Ranking, Standing, Trial, deciding_metric};
use super::comparison::MIN_VALUES;
use super::run::RunData;
use super::unjudged::missing_direction;
use crate::format::rate;
use crate::params::Params;
use crate::task::MetricKey;

/// A benchmark has hundreds of results. The rows have all of them.
const MAX_METRICS: usize = 8;

/// The results of a job whose tasks differ in their parameters.
#[derive(Debug, Serialize)]
pub struct Sweep {
    pub run: String,
    /// The names of the parameters that are pooled as seeds.
    pub seeds: Vec<String>,
    /// One ranking for each metric. The first is the one that decides, if any does.
    #[serde(rename = "metrics")]
    pub rankings: Vec<Ranking>,
    pub best: Option<Best>,
    #[serde(skip)]
    is_running: bool,
}

/// The best combination of a sweep.
#[derive(Debug, Serialize)]
pub struct Best {
    pub run: String,
    pub params: Params,
    pub code_version: Option<u32>,
    #[serde(flatten)]
    pub key: MetricKey,
    pub better: Better,
    /// The mean over its repeats and seeds.
    pub value: f64,
    pub stdev: Option<f64>,
    /// The number of values behind the mean.
    pub count: usize,
    pub lead: Lead,
    pub task: BestTask,
}

/// The task that has the best value within the best combination.
#[derive(Debug, Serialize)]
pub struct BestTask {
    pub index: u32,
    pub params: Params,
    pub value: f64,
    pub output: Option<PathBuf>,
    pub checkpoint: Option<PathBuf>,
}

impl Sweep {
    /// Returns `None` for a run that is no sweep or has no result yet. A scaling study and a test
    /// of each node have verdicts of their own.
    pub(super) fn of(run: &RunData) -> Option<Self> {
        let trials = run.tasks.iter().filter_map(|task| {
            Some(Trial {
                index: task.index?,
                params: &task.params,
                code_version: task.code_version,
                state: task.outcome.state,
                values: &task.values,
            })
        });
        let trials = trials.collect_vec();
        let params = || trials.iter().map(|trial| trial.params);
        let names_nodes = params().any(|params| params.get(NODE_NAME).is_some());
        if run.scaling.is_some() || names_nodes || params().all_equal() {
            return None;
        }
        let deciding = deciding_metric(&trials, run.deciding_metric.as_deref());
        let metrics = deciding.into_iter().chain(trials.iter().flat_map(Trial::results));
        let metrics = metrics.unique_by(|value| &value.key).take(MAX_METRICS);
        let rankings = metrics.filter_map(|metric| Ranking::new(&trials, metric)).collect_vec();
        let first = rankings.first()?;
        let is_decided = deciding.is_some_and(|metric| metric.key == first.key);
        Some(Self {
            run: run.name.clone(),
            seeds: params().flat_map(Params::seed_names).unique().map(str::to_owned).collect(),
            best: if is_decided { Best::of(run, first) } else { None },
            rankings,
            is_running: trials.iter().any(|trial| !trial.state.is_final()),
        })
    }

    /// Asks for a direction if that is all that the sweep lacks to have a best combination.
    pub(super) fn unjudged(&self) -> Option<Finding> {
        if self.best.is_some() {
            return None;
        }
        let undirected = self.rankings.iter().filter(|it| it.better.is_none() && it.has_rivals());
        let names = undirected.map(|ranking| ranking.key.metric.as_str()).collect_vec();
        missing_direction(&names, "cannot tell which combination is best", false)
    }

    /// Names the best combination with its result.
    pub fn headline(&self) -> Option<String> {
        let Best { key, .. } = self.best.as_ref()?;
        let best = &self.rankings[0].combinations[0];
        let title = if key.is_wall_time() { "Fastest" } else { "Best" };
        let so_far = if self.is_running { " so far" } else { "" };
        let has_task_per_seed = best.seed_count == best.values.len();
        let noun = if has_task_per_seed { "seed" } else { "task" };
        let basis = match best.values.len() {
            count if count < best.task_count => {
                format!(" (from {count} of its {} tasks)", best.task_count)
            }
            1 => String::new(),
            count => format!(" (mean ± standard deviation of {})", counted(count, noun)),
        };
        Some(format!("{title}{so_far}: {}, with {key} {}{basis}.", best.name(), result(key, best)))
    }

    /// Says who comes next, and whether the best combination's lead is beyond the noise.
    pub fn lead_sentences(&self) -> Option<String> {
        let Best { key, lead, .. } = self.best.as_ref()?;
        let ranking = &self.rankings[0];
        let best = &ranking.combinations[0];
        let next = &ranking.combinations[1];
        let ratio = match next.ratio {
            _ if next.mean == best.mean => " (the same)".to_owned(),
            Some(ratio) => format!(" ({} times as much)", rate(ratio)),
            None => String::new(),
        };
        let judgement = match lead {
            Lead::BeyondNoise => "The lead is beyond the noise.".to_owned(),
            Lead::WithinNoise => {
                let rivals = ranking.combinations[1..].iter();
                let count = rivals.filter(|it| it.standing != Some(Standing::Worse)).count();
                let rivals = counted(count, "other combination");
                format!("The lead is within the noise: {rivals} may be as good.")
            }
            Lead::Inconclusive if best.lost_count > next.lost_count => format!(
                "The lead is uncertain, since {} of the best combination ended without a value.",
                counted(best.lost_count, "task")
            ),
            Lead::Inconclusive => format!(
                "There are too few values to tell the lead from noise: that takes {MIN_VALUES} \
                 seeds or repeats of each combination."
            ),
        };
        Some(format!("Next is {}, with {}{ratio}. {judgement}", next.name(), result(key, next)))
    }
}

fn result(key: &MetricKey, combination: &Combination) -> String {
    format!("{} {}", combination.mean_and_stdev(), key.unit).trim_end().to_owned()
}

impl Best {
    fn of(run: &RunData, ranking: &Ranking) -> Option<Self> {
        let best = ranking.best()?;
        let better = ranking.better?;
        let (index, value) = best.best_task(better);
        let task = run.tasks.iter().find(|task| task.index == Some(index))?;
        Some(Self {
            run: run.name.clone(),
            params: best.params.clone(),
            code_version: best.code_version,
            key: ranking.key.clone(),
            better,
            value: best.mean,
            stdev: best.stdev,
            count: best.values.len(),
            lead: ranking.lead(),
            task: BestTask {
                index,
                params: task.params.clone(),
                value,
                output: task.output.clone(),
                checkpoint: task.checkpoint.clone(),
            },
        })
    }
}
