//! Another tool's file as trials.

use std::fs::File;
use std::path::Path;

use rankwise_analysis::{MetricKey, MetricValue, RunData, TaskData, TaskSummary};
use rankwise_formats::{Caveat, Error, Figure, Item, missing_result, wrong_result};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::run::Entry;

/// A rank and thread that come again begin another launch.
pub(super) fn read(path: &Path, run_data: &mut RunData) -> Result<(), Error> {
    let mut launches = Vec::new();
    let mut latest = TaskData::default();
    let mut values = Vec::new();
    let mut caveats = Caveats::default();
    let damage = rankwise_formats::read(File::open(path)?, |item| match item {
        Item::Figure(Figure { name, size, unit, better, median, passes }) => {
            values.push(MetricValue {
                key: MetricKey { metric: name, unit, ..MetricKey::default() },
                size,
                better,
                median,
                parts: passes,
                ..MetricValue::default()
            });
        }
        Item::Samples(window) => latest.add(Entry::Samples(window)),
        Item::Caveat(caveat) => caveats.add(caveat),
        Item::WrongResult(line) => run_data.findings.push(wrong_result(&run_data.name, &line)),
        Item::Hpl(result) => latest.add(Entry::Hpl(result)),
        Item::Complaint(why) => run_data.findings.push(missing_result(&run_data.name, why)),
        Item::Thread(thread) if latest.add_thread(&thread) => {}
        Item::Thread(thread) => {
            launches.push(std::mem::take(&mut latest));
            latest.add_thread(&thread);
        }
    })?;
    for (number, mut data) in (1..).zip(launches.into_iter().chain([latest])) {
        data.settle();
        data.judge_foreign();
        let mut trial = TaskSummary::new(data);
        trial.launch = Some(number);
        trial.values.append(&mut values);
        run_data.tasks.push(trial);
    }
    if let Some((first, count)) = damage {
        // Such a line is not always lost: one that is cut off may lose only its last value.
        let message = match count {
            1 => first.to_string(),
            _ => format!("{count} of its lines are damaged; for example, {first}"),
        };
        run_data.findings.push(Finding::new(
            Severity::Warning,
            Code::DamagedRecord,
            &run_data.name,
            message,
            "The rest is in the report.",
        ));
    }
    run_data.findings.extend(caveats.findings(&run_data.name));
    Ok(())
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

    fn findings(self, file: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut remark = |code, message: &str, advice: &str| {
            findings.push(Finding::new(Severity::Info, code, file, message, advice));
        };
        if let Some(first) = self.first_impossible_value {
            let message = match self.impossible_values {
                1 => format!("one impossible value is left out: {first}"),
                count => format!("{count} impossible values are left out; the first is {first}"),
            };
            remark(Code::DamagedRecord, &message, "The rows' other values are in the report.");
        }
        if self.lacks_times {
            remark(
                Code::NotSampled,
                "it has no times, so each row counts as a second",
                "nvidia-smi adds them with dmon -o DT, or with timestamp in --query-gpu.",
            );
        }
        if self.lacks_gpu_column {
            remark(
                Code::NotSampled,
                "no column tells its GPUs apart, so all rows count as one GPU's",
                "Add index to --query-gpu.",
            );
        }
        findings
    }
}
