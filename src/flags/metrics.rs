//! The flags that add metrics to a job, or say how to judge them.

use std::str::FromStr;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_exec::JobRun;
use rankwise_jobs::Metric;
use rankwise_model::bench::{Better, WeakScaling};
use strum::VariantNames;

use crate::exit::BadInput;

const HEADING: &str = "Metrics";

#[derive(clap::Args)]
pub struct MetricFlags {
    /// A number to take from the output, as 'loss=loss: (\S+)', loss=json:val.loss or
    /// 'ppl=formula:exp(loss)'; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", value_parser = metric, help_heading = HEADING)]
    metric: Vec<(String, Metric)>,

    /// The direction in which a metric is better, as loss=lower; a report judges it only then; may
    /// be repeated
    #[arg(long, value_name = "NAME=higher|lower", value_parser = metric_setting::<Better>, help_heading = HEADING)]
    better: Vec<(String, Better)>,

    /// How a rate changes under perfect weak scaling: GFLOP/s is linear, and timesteps/s is flat
    #[arg(long, value_name = "NAME=linear|flat", value_parser = metric_setting::<WeakScaling>, help_heading = HEADING)]
    weak_scaling: Vec<(String, WeakScaling)>,
}

/// `--metric` for a command that reads a run.
#[derive(clap::Args)]
pub struct MetricCorrections {
    /// Take a metric from the logs again, or a new one, as 'loss=loss: (\S+)', loss=json:val.loss or
    /// 'ppl=formula:exp(loss)'; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", value_parser = metric)]
    metric: Vec<(String, Metric)>,
}

impl MetricCorrections {
    /// Changes the job's metrics for this process only, and returns them as they were.
    pub fn apply(&self, run: &mut JobRun) -> Result<IndexMap<String, Metric>, BadInput> {
        let recorded = run.job.metrics.clone();
        for (name, correction) in self.metric.iter().cloned() {
            let earlier = recorded.get(&name).cloned().unwrap_or_default();
            run.job.metrics.insert(name, earlier.corrected_by(correction));
        }
        if !self.metric.is_empty() {
            run.job
                .check_metrics()
                .map_err(|(name, why)| BadInput(format!("--metric {name}: {why}")))?;
        }
        Ok(recorded)
    }
}

fn metric(text: &str) -> Result<(String, Metric), String> {
    let (name, pattern) =
        text.split_once('=').ok_or(r"write a name and a pattern, as in 'loss=loss: (\S+)'.")?;
    Ok((name.to_owned(), pattern.parse()?))
}

/// Parses `NAME=CHOICE`.
pub fn metric_setting<T: FromStr + VariantNames>(text: &str) -> Result<(String, T), String> {
    let setting = text.split_once('=');
    let parsed = setting.and_then(|(name, choice)| Some((name.to_owned(), choice.parse().ok()?)));
    parsed.ok_or_else(|| {
        format!("write {}", T::VARIANTS.iter().map(|choice| format!("NAME={choice}")).join(" or "))
    })
}

impl MetricFlags {
    pub(super) fn new_metrics(&self) -> IndexMap<String, Metric> {
        self.metric.iter().cloned().collect()
    }

    pub(super) fn has_settings(&self) -> bool {
        !self.better.is_empty() || !self.weak_scaling.is_empty()
    }

    /// Applies `--better` and `--weak-scaling` to all of a job's metrics.
    pub(super) fn apply(&self, metrics: &mut IndexMap<String, Metric>) -> Result<(), BadInput> {
        for (name, better) in &self.better {
            find(metrics, "--better", name)?.better = Some(*better);
        }
        for (name, kind) in &self.weak_scaling {
            let metric = find(metrics, "--weak-scaling", name)?;
            if metric.better == Some(Better::Lower) {
                return Err(BadInput(format!(
                    "--weak-scaling is for rates, but {name} is better when it is lower. Remove \
                     the flag."
                )));
            }
            metric.better = Some(Better::Higher);
            metric.weak_scaling = Some(*kind);
        }
        Ok(())
    }
}

fn find<'a>(
    metrics: &'a mut IndexMap<String, Metric>,
    flag: &str,
    name: &str,
) -> Result<&'a mut Metric, BadInput> {
    let hint = if metrics.is_empty() {
        format!("Add it with --metric '{name}=PATTERN'.")
    } else {
        format!("Its metrics are {}.", metrics.keys().join(", "))
    };
    metrics
        .get_mut(name)
        .ok_or_else(|| BadInput(format!("{flag}: the job has no metric named {name}. {hint}")))
}
