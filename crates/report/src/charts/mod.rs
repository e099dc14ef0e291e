//! Chooses the figures that show a report's results.

mod baseline;
mod curves;
mod scaling;
mod sweep;
pub(crate) mod timelines;

use rankwise_analysis::{Analysis, Params};

use crate::figure::Figure;
use crate::results::code_label;

const MAX_FIGURES: usize = 48;

/// The figures of a report's results.
#[derive(Default)]
pub(crate) struct Charts {
    /// The figures of the metric by which the runs are judged.
    pub main: Vec<Figure>,
    pub others: Vec<Figure>,
}

/// The figures of one metric.
struct MetricFigures {
    metric: String,
    figures: Vec<Figure>,
}

impl Charts {
    pub(crate) fn of(analysis: &Analysis) -> Self {
        let mut by_metric = scaling::figures(analysis);
        by_metric.extend(sweep::figures(analysis));
        let mut charts = Self::default();
        // The figures of a study have the baseline in them.
        if by_metric.is_empty() {
            charts.main.extend(baseline::figure(analysis));
        }
        let main_metric = by_metric.first().map(|first| first.metric.clone());
        for MetricFigures { metric, figures } in
            by_metric.into_iter().chain(curves::figures(analysis))
        {
            if main_metric.as_ref().is_none_or(|main| *main == metric) {
                charts.main.extend(figures);
            } else {
                charts.others.extend(figures);
            }
        }
        charts.main.truncate(MAX_FIGURES);
        charts.others.truncate(MAX_FIGURES - charts.main.len());
        charts
    }
}

/// Names a line or a point by its parameters, and by its code if that has changed.
fn label(params: &Params, code_version: Option<u32>) -> String {
    let code = code_version.map(|version| format!("code {}", code_label(version)));
    format!("{params} {}", code.unwrap_or_default()).trim().to_owned()
}

/// Adds the run's name to the title of a figure that shows only one of several runs.
fn title_in_run(title: String, run: &str, analysis: &Analysis) -> String {
    if analysis.runs.len() > 1 { format!("{title}, {run}") } else { title }
}
