//! Reads another tool's file.

use std::fs::File;
use std::mem;
use std::path::Path;

use rankwise_formats::{Caveat, Error, Figure, Item, missing_result, wrong_result};
use rankwise_model::binding::ObservedBinding;
use rankwise_model::finding::{Code, Entity, Finding, Severity};

use super::foreign_rules;
use crate::study::RunData;
use crate::task::{MetricKey, MetricValue, TaskData, TaskSummary};

/// Adds a task to `run` for each launch in the file.
pub(super) fn read(path: &Path, run: &mut RunData) -> Result<(), Error> {
    let file = Entity::Run(run.name.clone());
    let mut launches = Vec::new();
    let mut latest = TaskData::default();
    let mut values = Vec::new();
    let mut caveats = Caveats::default();
    let damage = rankwise_formats::read(File::open(path)?, |item| match item {
        Item::Figure(Figure { name, size, unit, better, median, passes }) => {
            let key = MetricKey { metric: name, unit, ..MetricKey::default() };
            values.push(MetricValue {
                key,
                size,
                better,
                median,
                parts: passes,
                ..MetricValue::default()
            });
        }
        Item::Samples(window) => latest.add_samples(&window),
        Item::Caveat(caveat) => caveats.add(caveat),
        Item::WrongResult(line) => run.findings.push(wrong_result(file.clone(), &line)),
        Item::Hpl(result) => latest.hpl.push(result),
        Item::SkipReason(reason) => run.findings.push(missing_result(file.clone(), reason)),
        Item::Thread(thread) => {
            // A thread that appears again begins the next launch.
            if has_thread(&latest, &thread) {
                launches.push(mem::take(&mut latest));
            }
            add_thread(&mut latest, thread);
        }
    })?;
    launches.push(latest);
    for (number, mut data) in (1..).zip(launches) {
        data.finish();
        data.findings = foreign_rules::judge(&data);
        let mut task = TaskSummary { launch: Some(number), ..TaskSummary::new(data) };
        task.values.append(&mut values);
        run.tasks.push(task);
    }
    if let Some((first, count)) = damage {
        // Such a line is not always lost: one that is cut off may lose only its last value.
        let message = match count {
            1 => first.to_string(),
            _ => format!("{count} of its lines are damaged; for example, {first}"),
        };
        let advice = "The report has the rest of the file.";
        run.findings.push(Finding::new(
            Severity::Warning,
            Code::DamagedRecord,
            file.clone(),
            message,
            advice,
        ));
    }
    run.findings.extend(caveats.findings(&file));
    Ok(())
}

fn has_thread(data: &TaskData, line: &ObservedBinding) -> bool {
    let rank = data.hosts.get(&line.host).and_then(|host| host.ranks.get(&line.rank));
    let mut known = rank.iter().flat_map(|rank| &rank.threads);
    known.any(|known| line.threads.iter().any(|new| new.thread == known.thread))
}

fn add_thread(data: &mut TaskData, line: ObservedBinding) {
    let ranks = &mut data.host(&line.host).ranks;
    if let Some(rank) = ranks.get_mut(&line.rank) {
        rank.binding.cpus |= &line.binding.cpus;
        rank.threads.extend(line.threads);
    } else {
        ranks.insert(line.rank, line);
    }
}

/// The caveats about a log of GPU samples, summed up so that each kind gives one finding.
#[derive(Default)]
struct Caveats {
    lacks_times: bool,
    lacks_gpu_column: bool,
    first_impossible_value: Option<String>,
    impossible_values: usize,
}

impl Caveats {
    fn add(&mut self, caveat: Caveat) {
        match caveat {
            Caveat::NoTimes => self.lacks_times = true,
            Caveat::NoGpuColumn => self.lacks_gpu_column = true,
            Caveat::ImpossibleValue(value) => {
                self.first_impossible_value.get_or_insert(value);
                self.impossible_values += 1;
            }
        }
    }

    fn findings(self, file: &Entity) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut remark = |code, message: &str, advice: &str| {
            findings.push(Finding::new(Severity::Info, code, file.clone(), message, advice));
        };
        if let Some(first) = self.first_impossible_value {
            let message = match self.impossible_values {
                1 => format!("one impossible value is left out: {first}"),
                count => format!("{count} impossible values are left out; the first is {first}"),
            };
            remark(Code::DamagedRecord, &message, "The report has the other values of those rows.");
        }
        if self.lacks_times {
            remark(
                Code::NotSampled,
                "the log has no timestamps, so each row counts as one second",
                "Run nvidia-smi dmon with -o DT, or add timestamp to --query-gpu.",
            );
        }
        if self.lacks_gpu_column {
            remark(
                Code::NotSampled,
                "no column tells the GPUs apart, so all rows count as one GPU's",
                "Add index to --query-gpu.",
            );
        }
        findings
    }
}
