//! Ranks the combinations of a sweep, each pooled over its repeats and seeds.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_jobs::Job;
use rankwise_model::bench::{Better, Role};
use rankwise_model::job::{State, TaskStatus};
use serde::Serialize;
use statrs::statistics::Statistics;

use super::comparison::MIN_VALUES;
use crate::code_versions::CodeVersions;
use crate::format::rate;
use crate::params::Params;
use crate::statistics::{standard_deviation, welch_p_value};
use crate::task::{MetricKey, MetricValue};

/// Among equal combinations, noise gives one a clear lead with at most this probability.
const SIGNIFICANCE: f64 = 0.05;

/// What a ranking needs to know of one task.
pub(super) struct Trial<'a> {
    pub index: u32,
    pub params: &'a Params,
    pub code_version: Option<u32>,
    pub state: State,
    pub values: &'a [MetricValue],
}

impl<'a> Trial<'a> {
    /// Returns the values that count, which only a task that succeeded has.
    pub(super) fn results(&self) -> &'a [MetricValue] {
        if self.state == State::Succeeded { self.values } else { &[] }
    }

    /// Returns the task's value of a metric, or its best if it has several, as HPL does.
    fn result(&self, metric: &MetricValue) -> Option<f64> {
        let values = self.results().iter().filter(|value| value.key == metric.key);
        let finite = values.filter_map(|value| value.median).filter(|value| value.is_finite());
        finite.min_by(|&a, &b| metric.better.unwrap_or(Better::Lower).best_first(a, b))
    }
}

/// One metric over the combinations of a sweep.
#[derive(Debug, Clone, Serialize)]
pub struct Ranking {
    #[serde(flatten)]
    pub key: MetricKey,
    pub better: Option<Better>,
    /// The combinations that have a value, and there is at least one. The best comes first if the
    /// metric has a direction.
    pub combinations: Vec<Combination>,
}

/// The tasks that ran the same code with the same parameters, apart from their seeds.
#[derive(Debug, Clone, Serialize)]
pub struct Combination {
    pub params: Params,
    /// The version of the code, if the job's tasks ran several.
    pub code_version: Option<u32>,
    pub mean: f64,
    /// The sample standard deviation, which takes two values.
    pub stdev: Option<f64>,
    pub values: Vec<f64>,
    /// The index of the task behind each value.
    pub tasks: Vec<u32>,
    /// The number of its tasks, with those that have no value.
    pub task_count: usize,
    /// How it stands against the best. This is `None` if the metric has no direction.
    pub standing: Option<Standing>,
    /// Its mean divided by the best one's, if both are positive.
    pub ratio: Option<f64>,
    /// The index of its first task, which gives its place in the sweep.
    #[serde(skip)]
    pub first_task: u32,
    /// The number of different seeds among the tasks that have a value. Without seeds it is 1.
    #[serde(skip)]
    pub(super) seed_count: usize,
    /// The number of its tasks that have ended without a value.
    #[serde(skip)]
    pub(super) lost_count: usize,
    /// It takes this many decimals to tell the best result from the next.
    #[serde(skip)]
    min_decimals: usize,
    /// The values that tell its noise. Repeats of one seed agree far better than seeds do, so where
    /// there are several seeds, each counts once, with its mean.
    #[serde(skip)]
    independent_values: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Best,
    /// Noise may explain why it is behind the best.
    WithinNoise,
    /// It or the best has too few values to estimate the noise, or the best has lost more of its tasks.
    Inconclusive,
    /// It is behind the best by more than the noise.
    Worse,
}

/// Whether the best combination is ahead of all others by more than the noise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Lead {
    BeyondNoise,
    WithinNoise,
    /// There are too few values to tell.
    Inconclusive,
}

impl Ranking {
    /// Ranks a job's combinations by its deciding metric, from the tasks' states alone.
    ///
    /// Returns `None` if no metric decides or no task has a value of it yet, and for a scaling study or
    /// a test of each node, which have verdicts of their own.
    pub fn of_job(job: &Job, tasks: &[TaskStatus]) -> Option<Self> {
        if job.scaling.is_some() || job.names_nodes() {
            return None;
        }
        // The results of rankwise's benchmarks are in the entries, and their wall time means nothing.
        let program = job.program().and_then(|program| program.as_str().rsplit('/').next());
        let is_benchmark = program == Some("rankwise");
        let facts = tasks.iter().map(|task| {
            let mut values = Vec::new();
            if let Some(attempt) = &task.latest {
                values.extend(MetricValue::of_metrics(job, &attempt.metrics));
                if !is_benchmark {
                    values.extend(attempt.seconds.map(MetricValue::wall_time));
                }
            }
            (Params::of_task(&job.task(task.index)), values)
        });
        let facts = facts.collect_vec();
        let code_versions = CodeVersions::of(tasks);
        let trials = tasks.iter().zip(&facts).map(|(task, (params, values))| Trial {
            index: task.index,
            params,
            code_version: code_versions.number_of(task.index),
            state: task.outcome.state,
            values,
        });
        let trials = trials.collect_vec();
        Self::new(&trials, deciding_metric(&trials, first_directed_metric(job))?)
    }

    /// Ranks the combinations by the metric of which `metric` is a value.
    pub(super) fn new(trials: &[Trial], metric: &MetricValue) -> Option<Self> {
        let mut pools = IndexMap::<_, Vec<_>>::new();
        for trial in trials {
            let combination = (trial.params.without_seeds(), trial.code_version);
            pools.entry(combination).or_default().push(trial);
        }
        let combinations = pools.into_iter().filter_map(|((params, code_version), pool)| {
            Combination::new(params, code_version, &pool, metric)
        });
        let mut combinations = combinations.collect_vec();
        if combinations.is_empty() {
            return None;
        }
        if let Some(better) = metric.better {
            combinations.sort_by(|a, b| better.best_first(a.mean, b.mean));
            set_standings(&mut combinations, better, metric.key.jitter());
            let best = combinations[0].mean;
            let min_decimals =
                combinations.get(1).map_or(0, |next| decimals_to_tell_apart(best, next.mean));
            for it in &mut combinations {
                it.min_decimals = min_decimals;
                it.ratio = (best.min(it.mean) > 0.0).then(|| it.mean / best);
            }
        }
        Some(Self { key: metric.key.clone(), better: metric.better, combinations })
    }

    /// Returns the best combination, unless there is no other to compare it with.
    pub fn best(&self) -> Option<&Combination> {
        self.better?;
        self.has_rivals().then(|| &self.combinations[0])
    }

    /// Checks that the combinations differ in their parameters, and not only in their code.
    pub fn has_rivals(&self) -> bool {
        !self.combinations.iter().map(|it| &it.params).all_equal()
    }

    pub fn lead(&self) -> Lead {
        let mut rivals = self.combinations.iter().skip(1).filter_map(|rival| rival.standing);
        match rivals.find(|&standing| standing != Standing::Worse) {
            None => Lead::BeyondNoise,
            Some(Standing::WithinNoise) => Lead::WithinNoise,
            Some(_) => Lead::Inconclusive,
        }
    }
}

impl Combination {
    /// Returns `None` if no task in `pool` has a value of the metric.
    fn new(
        params: Params,
        code_version: Option<u32>,
        pool: &[&Trial],
        metric: &MetricValue,
    ) -> Option<Self> {
        let mut tasks = Vec::new();
        let mut values = Vec::new();
        let mut by_seed = IndexMap::<_, Vec<_>>::new();
        for trial in pool {
            let Some(value) = trial.result(metric) else { continue };
            tasks.push(trial.index);
            values.push(value);
            by_seed.entry(trial.params).or_default().push(value);
        }
        if values.is_empty() {
            return None;
        }
        let independent_values = if pool.iter().map(|trial| trial.params).all_equal() {
            values.clone()
        } else {
            by_seed.values().map(Statistics::mean).collect()
        };
        let ended = pool.iter().filter(|trial| trial.state.is_final()).count();
        Some(Self {
            params,
            code_version,
            mean: values.iter().mean(),
            stdev: standard_deviation(&values),
            lost_count: ended.saturating_sub(values.len()),
            min_decimals: 0,
            values,
            tasks,
            task_count: pool.len(),
            standing: None,
            ratio: None,
            first_task: pool[0].index,
            seed_count: by_seed.len(),
            independent_values,
        })
    }

    /// Names it by its parameters, and by its code if that has changed.
    pub fn name(&self) -> String {
        self.params.subject_of_results(self.code_version).to_string()
    }

    /// Writes its result as "0.3120 ± 0.0041", with as many decimals in both numbers.
    pub fn mean_and_stdev(&self) -> String {
        let mut mean = rate(self.mean);
        if !mean.contains('e') && decimals_in(&mean) < self.min_decimals {
            mean = format!("{:.*}", self.min_decimals, self.mean);
        }
        let Some(stdev) = self.stdev else { return mean };
        let decimals = decimals_in(&mean);
        let rounds_to_zero = stdev > 0.0 && stdev < 0.5 * 0.1_f64.powi(decimals as i32);
        if mean.contains('e') || rounds_to_zero {
            format!("{mean} ± {stdev:.1e}")
        } else {
            format!("{mean} ± {stdev:.decimals$}")
        }
    }

    /// Returns the index and the value of its best task.
    pub fn best_task(&self, better: Better) -> (u32, f64) {
        let results = self.tasks.iter().copied().zip(self.values.iter().copied());
        results.min_by(|a, b| better.best_first(a.1, b.1)).expect("a combination has a value")
    }
}

fn decimals_in(number: &str) -> usize {
    number.split_once('.').map_or(0, |(_, decimals)| decimals.len())
}

fn decimals_to_tell_apart(a: f64, b: f64) -> usize {
    const MAX_DECIMALS: usize = 9;
    (0..=MAX_DECIMALS)
        .find(|&decimals| format!("{a:.decimals$}") != format!("{b:.decimals$}"))
        .unwrap_or(0)
}

/// Returns the name of the job's first metric that has a direction.
pub(crate) fn first_directed_metric(job: &Job) -> Option<&str> {
    let mut metrics = job.metrics.iter();
    metrics.find(|(_, it)| MetricValue::direction_of(it).is_some()).map(|(name, _)| name.as_str())
}

/// Returns a value of the metric that decides which combination is best: the one that is `named`,
/// else a benchmark's first result, else the wall time.
pub(super) fn deciding_metric<'a>(
    trials: &[Trial<'a>],
    named: Option<&str>,
) -> Option<&'a MetricValue> {
    let results = || trials.iter().flat_map(Trial::results);
    if let Some(name) = named {
        return results().find(|it| it.key.benchmark.is_none() && it.key.metric == name);
    }
    let is_part_of_step = |it: &MetricValue| matches!(it.role, Role::Computation | Role::Exchange);
    if let Some(result) = results().find(|it| it.key.benchmark.is_some() && !is_part_of_step(it)) {
        return Some(result);
    }
    // A metric that differs between tasks is what the sweep is about, even if it has no direction.
    // The fastest task must not pass for the best then.
    let by_metric = results().filter(|it| it.key.is_user_metric()).into_group_map_by(|it| &it.key);
    if by_metric.values().any(|values| !values.iter().map(|it| it.median).all_equal()) {
        return None;
    }
    results().find(|it| it.key.is_wall_time())
}

/// Tests the first of the sorted `combinations` against each of the others.
///
/// The best was picked from the same values that test it, so the test is two-sided. The best must
/// pass it against every rival, and therefore more rivals do not make a false lead more likely.
fn set_standings(combinations: &mut [Combination], better: Better, jitter: f64) {
    let [best, rivals @ ..] = combinations else { return };
    best.standing = Some(Standing::Best);
    let mut first_worse_mean = None;
    for rival in rivals {
        // A rival that diverged scatters so widely that no test of means can reject it. It is worse
        // anyway if even its best value is behind a combination that is.
        let (_, its_best) = rival.best_task(better);
        let is_outclassed =
            first_worse_mean.is_some_and(|mean| better.best_first(mean, its_best).is_le());
        let standing = if is_outclassed {
            Standing::Worse
        } else if best.independent_values.len().min(rival.independent_values.len()) < MIN_VALUES
            // The tasks that have diverged or failed would probably have been its worst.
            || best.lost_count > rival.lost_count
        {
            Standing::Inconclusive
        } else if (rival.mean - best.mean).abs() > jitter
            // With uneven repeats, the seeds' means can have another order than the tasks' do.
            && better.best_first(best.independent_values.iter().mean(), rival.independent_values.iter().mean()).is_lt()
            && welch_p_value(&best.independent_values, &rival.independent_values) < SIGNIFICANCE
        {
            Standing::Worse
        } else {
            Standing::WithinNoise
        };
        if standing == Standing::Worse {
            first_worse_mean.get_or_insert(rival.mean);
        }
        rival.standing = Some(standing);
    }
}

#[cfg(test)]
mod tests;
