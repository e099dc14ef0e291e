//! Checks and computes the metrics that have a formula.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::Curve;

use super::definition::{Metric, Source};
use super::formula::Formula;
use super::series::Reading;
use crate::{Job, Task};

/// A formula can use these beside metrics and parameters.
const BUILT_IN_NAMES: [&str; 2] = ["seconds", "ranks"];

/// The readings of a task's metrics, by their names.
pub type Readings = IndexMap<String, Reading>;

impl Job {
    /// Returns the name of the first metric that cannot be taken, and a sentence that says why.
    pub fn check_metrics(&self) -> Result<(), (&str, String)> {
        for (position, (name, metric)) in self.metrics.iter().enumerate() {
            let refuse = |problem| Err((name.as_str(), problem));
            let formula = match metric.source() {
                Ok(Source::Formula(formula)) => formula,
                Ok(_) => continue,
                Err(problem) => return refuse(format!("{problem}.")),
            };
            // Formulas are computed last and in their order, so none can depend on itself.
            let metrics = self.metrics.iter().enumerate();
            let earlier = metrics.filter(|(at, (_, other))| *at < position || !other.is_computed());
            let known = earlier
                .map(|(_, (name, _))| name.as_str())
                .chain(self.parameter_names())
                .chain(BUILT_IN_NAMES)
                .unique()
                .collect_vec();
            if let Some(unknown) =
                formula.names().iter().find(|used| !known.contains(&used.as_str()))
            {
                let spelled = |name: &&str| {
                    if name.contains(['-', '.', ' ', '/']) {
                        format!("{{{name}}}")
                    } else {
                        (*name).to_owned()
                    }
                };
                return refuse(format!(
                    "the formula uses {unknown}, which has no value here. It can use {}.",
                    known.iter().map(spelled).join(", ")
                ));
            }
        }
        Ok(())
    }
}

impl Task<'_> {
    /// Adds the computed ones of `metrics` to the `readings` of the others. `seconds` is the task's time.
    pub fn compute_metrics(
        &self,
        metrics: &IndexMap<String, Metric>,
        readings: &mut Readings,
        seconds: Option<f64>,
    ) {
        for (name, metric) in metrics {
            if let Ok(Source::Formula(formula)) = metric.source() {
                let value = self.evaluate(formula, readings, seconds);
                let curve = self.curve_of(formula, readings);
                readings.insert(name.clone(), Reading { value, has_diverged: false, curve });
            }
        }
    }

    fn evaluate(
        &self,
        formula: &Formula,
        readings: &Readings,
        seconds: Option<f64>,
    ) -> Result<f64, String> {
        let operand = |name: &String| {
            let value = match readings.get(name) {
                Some(reading) => reading.value.as_ref().ok().copied(),
                None => self.constant(name).or(seconds.filter(|_| name == "seconds")),
            };
            value.ok_or_else(|| format!("its formula needs a number for {name}"))
        };
        let value =
            formula.evaluate(&formula.names().iter().map(operand).collect::<Result<Vec<_>, _>>()?);
        if value.is_finite() { Ok(value) } else { Err(format!("its formula gives {value}")) }
    }

    /// Returns the number for a name that is no metric, and that stays the same while the task runs.
    fn constant(&self, name: &str) -> Option<f64> {
        match self.params.iter().find(|(own, _)| *own == name) {
            Some((_, value)) => value.as_str().parse().ok(),
            None => (name == "ranks").then(|| self.resources().rank_count().into()),
        }
    }

    /// Computes the formula at each point, if the metrics in it were printed together.
    fn curve_of(&self, formula: &Formula, readings: &Readings) -> Option<Curve> {
        let curves = formula.names().iter().filter_map(|name| readings.get(name));
        let curves: Vec<_> = curves.map(|reading| reading.curve.as_ref()).collect::<Option<_>>()?;
        let steps = |curve: &&Curve| curve.points.iter().map(|&(x, _)| x).collect_vec();
        let steps = curves.iter().map(steps).all_equal_value().ok()?;
        let mut points = Vec::new();
        for (position, x) in steps.into_iter().enumerate() {
            let operand = |name: &String| match readings.get(name) {
                Some(reading) => Some(reading.curve.as_ref()?.points[position].1),
                None => self.constant(name),
            };
            let value =
                formula.evaluate(&formula.names().iter().map(operand).collect::<Option<Vec<_>>>()?);
            points.extend(value.is_finite().then_some((x, value)));
        }
        (points.len() > 1).then(|| Curve { axis: curves[0].axis.clone(), points })
    }
}
