//! The best task of a sweep, and the table of its combinations.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use rankwise_analysis::format::rate;
use rankwise_analysis::{Combination, Params, Standing, Sweep};

use crate::results::code_label;
use crate::table::Table;

/// Names the best task, and where its files are.
pub(crate) fn best_task_facts(sweep: &Sweep) -> Vec<[String; 2]> {
    let Some(best) = &sweep.best else { return Vec::new() };
    let task = &best.task;
    let seeds = task.params.only(&sweep.seeds);
    let mut result = task.index.to_string();
    if !seeds.0.is_empty() {
        result += &format!(" ({seeds})");
    }
    if best.count > 1 {
        result += &format!(", with {} {}", best.key, best.key.amount(task.value));
    }
    let paths = [("Output", &task.output), ("Checkpoint", &task.checkpoint)].into_iter();
    let paths = paths
        .filter_map(|(name, path)| Some([name.into(), within_run(path.as_ref()?, &sweep.run)]));
    [["Best task".to_owned(), result]].into_iter().chain(paths).collect()
}

/// Writes a path from the run's name on, which is shorter and keeps a home directory off the page.
fn within_run(path: &Path, run: &str) -> String {
    let directory = path.ancestors().find(|ancestor| ancestor.ends_with(run));
    match directory.and_then(|directory| path.strip_prefix(directory).ok()) {
        Some(inside) => Path::new(run).join(inside).display().to_string(),
        None => path.display().to_string(),
    }
}

/// Makes a row for each combination, in the order of the first metric, and a column for each metric.
/// `show` may mask the parameters.
pub(crate) fn combinations_table(sweep: &Sweep, show: impl Fn(&Params) -> Params) -> Table {
    let first = &sweep.rankings[0];
    let has_best = sweep.best.is_some();
    let rows = first.combinations.iter().map(|it| (show(&it.params), it)).collect_vec();
    let mut table = Table::of(&rows);
    for name in rows.iter().flat_map(|(params, _)| params.names()).unique() {
        table = table.text(name, |(params, _)| params.get(name).map(str::to_owned));
    }
    table = table
        .text("code", |(_, it)| it.code_version.map(code_label))
        .number(&first.key.with_unit(), |(_, it)| it.mean_and_stdev());
    if first.combinations.iter().any(|it| it.stdev.is_some()) {
        table = table.explain("the mean ± one standard deviation, over the seeds and repeats");
    }
    let is_pooled = first.combinations.iter().any(|it| it.task_count > 1);
    let is_tested = has_best
        && first.combinations[1..].iter().any(|it| it.standing != Some(Standing::Inconclusive));
    table = table
        .number("tasks", |(_, it)| is_pooled.then(|| task_count(it)))
        .number("ratio", |(_, it)| has_best.then_some(rate(it.ratio?)))
        .explain("the result divided by the best one")
        .text("standing", |(_, it)| is_tested.then_some(it.standing?.to_string()))
        .explain(
            "worse if the best is ahead by more than the noise, within-noise if it is not, and \
             inconclusive if there are too few values to tell",
        );
    for ranking in &sweep.rankings[1..] {
        let results = ranking.combinations.iter().map(|it| ((&it.params, it.code_version), it));
        let results: HashMap<_, _> = results.collect();
        table = table.number(&ranking.key.with_unit(), |(_, it)| {
            Some(results.get(&(&it.params, it.code_version))?.mean_and_stdev())
        });
    }
    table.build().without_empty_columns()
}

/// Writes "3", or "2 of 3" if a task has no value.
fn task_count(combination: &Combination) -> String {
    [combination.values.len(), combination.task_count].into_iter().dedup().join(" of ")
}
