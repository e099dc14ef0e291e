//! The order in which `status --sort` lists tasks.

use std::cmp::Ordering;

use itertools::Itertools;
use rankwise_analysis::MetricValue;
use rankwise_jobs::Job;
use rankwise_model::bench::Better;
use rankwise_model::job::TaskStatus;

use crate::exit::BadInput;

pub struct TaskOrder<'a> {
    column: Column<'a>,
    is_descending: bool,
}

enum Column<'a> {
    Metric(&'a str),
    Parameter(&'a str),
    Time,
    State,
}

/// Numbers come before texts.
#[derive(PartialEq, PartialOrd)]
enum Key {
    Number(f64),
    Text(String),
}

impl<'a> TaskOrder<'a> {
    pub fn new(text: &'a str, job: &Job) -> Result<Self, BadInput> {
        let name = text.strip_prefix('-').unwrap_or(text);
        let metric = job.metrics.get(name);
        let column = match name {
            _ if metric.is_some() => Column::Metric(name),
            _ if job.parameter_names().contains(&name) => Column::Parameter(name),
            "time" => Column::Time,
            "state" => Column::State,
            _ => {
                let metrics = job.metrics.keys().map(String::as_str);
                let known =
                    metrics.chain(job.parameter_names()).chain(["time", "state"]).join(", ");
                return Err(BadInput(format!(
                    "the tasks cannot be sorted by {name}. Choose one of {known}."
                )));
            }
        };
        let is_higher_better = metric.and_then(MetricValue::direction_of) == Some(Better::Higher);
        Ok(Self { column, is_descending: is_higher_better != text.starts_with('-') })
    }

    /// Puts the tasks that have no value last, in either direction.
    pub fn sort(&self, job: &Job, tasks: &mut Vec<TaskStatus>) {
        let mut keyed = tasks.drain(..).map(|task| (self.key(job, &task), task)).collect_vec();
        keyed.sort_by(|(a, _), (b, _)| match (a, b) {
            (Some(a), Some(b)) => {
                let ordering = a.partial_cmp(b).unwrap_or(Ordering::Equal);
                if self.is_descending { ordering.reverse() } else { ordering }
            }
            _ => a.is_none().cmp(&b.is_none()),
        });
        tasks.extend(keyed.into_iter().map(|(_, task)| task));
    }

    fn key(&self, job: &Job, task: &TaskStatus) -> Option<Key> {
        let number = |value: f64| (!value.is_nan()).then_some(Key::Number(value));
        match self.column {
            Column::Metric(name) => number(task.metric(name)?),
            Column::Time => number(task.seconds_so_far()?),
            Column::State => number(f64::from(task.outcome.state as u8)),
            Column::Parameter(name) => {
                let (_, value) =
                    job.task(task.index).params.into_iter().find(|(own, _)| *own == name)?;
                value.as_str().parse().ok().and_then(number).or(Some(Key::Text(value.to_string())))
            }
        }
    }
}
