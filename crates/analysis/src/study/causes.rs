//! Says what differed between something slow and the launches that it is compared with.

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::bench::median;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::telemetry::Quantity;

use super::factors::{Factor, Factors, Level};
use super::scaling::is_count;
use super::{MetricKey, TaskSummary, Topic};
use crate::format::{counted, first_few, rate};

/// Another metric differs if it is this share away from its usual median, and outside its range.
const METRIC_CHANGE: f64 = 0.02;

pub(super) struct Difference {
    pub words: String,
    pub advice: &'static str,
}

/// What the trials that serve as the reference had in common.
pub(super) struct Reference<'a> {
    factors: Factors,
    metrics: IndexMap<&'a MetricKey, UsualValue>,
}

struct UsualValue {
    low: f64,
    median: f64,
    high: f64,
}

impl<'a> Reference<'a> {
    pub(super) fn of(tasks: impl IntoIterator<Item = &'a TaskSummary>) -> Self {
        let tasks = tasks.into_iter().collect_vec();
        let mut values = IndexMap::<_, Vec<_>>::new();
        for (key, value) in tasks.iter().flat_map(|trial| users_metrics(trial)) {
            values.entry(key).or_default().push(value);
        }
        let metrics = values.into_iter().filter_map(|(key, values)| {
            let (low, high) = values.iter().copied().minmax().into_option()?;
            Some((key, UsualValue { low, median: median(values)?, high }))
        });
        Self {
            factors: Factors::usual(tasks.iter().map(|trial| &trial.factors)),
            metrics: metrics.collect(),
        }
    }

    /// Compares a trial whose result `worst` raises the finding `code`.
    pub(super) fn compare(
        &self,
        code: Code,
        trial: &TaskSummary,
        worst: &MetricKey,
    ) -> Differences {
        let mut differences = Differences::between(code, &trial.factors, &self.factors);
        differences.found.extend(self.other_metrics(trial, worst));
        differences
    }

    /// Names the metrics that have moved, those that moved most first.
    fn other_metrics(&self, trial: &TaskSummary, worst: &MetricKey) -> Option<Difference> {
        let others = users_metrics(trial).filter(|&(key, _)| key != worst);
        let moved = others.filter_map(|(key, value)| {
            let usual = self.metrics.get(key)?;
            let change = ((value - usual.median) / usual.median).abs();
            let has_moved = change > METRIC_CHANGE && !(usual.low..=usual.high).contains(&value);
            let words = format!("{key} ({} against {})", key.amount(value), rate(usual.median));
            has_moved.then_some((change, words))
        });
        let moved =
            moved.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, words)| words).collect_vec();
        let noun = if moved.len() == 1 { "metric" } else { "metrics" };
        (!moved.is_empty()).then(|| Difference {
            words: format!("the {noun} {}", first_few(&moved)),
            advice: "Check whether that metric shows the cause, or only follows from it.",
        })
    }
}

fn users_metrics(trial: &TaskSummary) -> impl Iterator<Item = (&MetricKey, f64)> {
    let values = trial.values.iter().filter(|value| value.key.is_users_metric());
    values.filter_map(|value| Some((&value.key, value.median?)))
}

/// All that differed, with the likeliest cause first.
pub(super) struct Differences {
    code: Code,
    found: Vec<Difference>,
    /// What differs by design, and so is not in `found`.
    expected: Option<&'static str>,
    is_env_unknown: bool,
}

impl Differences {
    pub(super) fn between(code: Code, slow: &Factors, usual: &Factors) -> Self {
        let is_scaling = code == Code::PoorScaling;
        let levels = |are_effects: bool| {
            let levels = slow.levels.iter();
            let wanted = levels.filter(move |(factor, _)| factor.may_be_effect() == are_effects);
            wanted.filter_map(|(&factor, level)| of_level(factor, level, usual))
        };
        let configuration = slow.configuration.differences(&usual.configuration, |topic, name| {
            is_scaling && matches!(topic, Topic::Resources | Topic::Parameters) && is_count(name)
        });
        let found = other_model(slow, usual)
            .into_iter()
            .chain(levels(false))
            .chain(configuration)
            .chain(levels(true))
            .chain(if is_scaling { None } else { other_hosts(slow, usual) });
        let expected = match code {
            Code::PoorScaling => Some("the number of ranks"),
            Code::SlowRepeat if slow.configuration.depends_on_repeat => {
                Some("the number that the job passes to each repeat")
            }
            _ => None,
        };
        // The tasks of one run share their `[env]`, so it matters only against a baseline.
        let is_env_unknown = code == Code::Regression
            && (slow.configuration.is_incomplete || usual.configuration.is_incomplete);
        Self { code, found: found.collect(), expected, is_env_unknown }
    }

    /// Makes a finding of what was `seen` and what differed, with the advice for the first of that.
    pub(super) fn finding(self, severity: Severity, subject: String, seen: &str) -> Finding {
        let list = self.found.iter().map(|difference| &difference.words).join("; ");
        let mut explanation = match self.expected {
            _ if !list.is_empty() => format!("What differed: {list}"),
            _ if self.is_env_unknown => "No difference was found".to_owned(),
            Some(expected) => format!("Nothing that was recorded differed, apart from {expected}"),
            None => "Nothing that was recorded differed".to_owned(),
        };
        if self.is_env_unknown {
            explanation +=
                ". [env] was not compared, because a run's private env.json cannot be read";
        }
        let advice = match (self.found.first(), self.code) {
            (Some(first), _) => first.advice,
            (None, Code::PoorScaling) => {
                "Look at the program's serial part and its communication; --tool nsys shows both."
            }
            (None, Code::Regression) => {
                "Look at what is not recorded, such as the program's data and the load on the machine."
            }
            (None, _) => "Run it again to see whether it stays slow.",
        };
        Finding::new(severity, self.code, subject, format!("{seen}. {explanation}"), advice)
    }
}

fn other_model(slow: &Factors, usual: &Factors) -> Option<Difference> {
    let model = slow.models.difference(&usual.models).next()?;
    (!usual.models.is_empty()).then(|| Difference {
        words: format!("other hardware, {model}"),
        advice: "Ask for one kind of node with constraint or gpu-type.",
    })
}

fn other_hosts(slow: &Factors, usual: &Factors) -> Option<Difference> {
    let hosts = slow.hosts.difference(&usual.hosts).collect_vec();
    (!hosts.is_empty() && slow.hosts.len() <= usual.hosts.len()).then(|| Difference {
        words: format!("it alone ran on {}", first_few(hosts)),
        advice: "rankwise bench on those nodes shows whether they are slow.",
    })
}

fn of_level(factor: Factor, level: &Level, usual: &Factors) -> Option<Difference> {
    let (words, advice) = difference(factor, level.value, usual.value(factor)?)?;
    let words = match &level.who {
        Some(who) => format!("{words} ({who})"),
        None => words,
    };
    Some(Difference { words, advice })
}

/// `None` unless it is enough to matter.
fn difference(factor: Factor, own: f64, usual: f64) -> Option<(String, &'static str)> {
    let shares =
        |what: &str| format!("{:.0}% of {what} against {:.0}%", 100.0 * own, 100.0 * usual);
    let (matters, words, advice) = match factor {
        Factor::Throttled(cause) => {
            let (_, words) = Quantity::THROTTLE_CAUSES.iter().find(|(known, _)| *known == cause)?;
            // A healthy card under load comes and goes at its power cap.
            let enough = if cause == Quantity::PowerCap { 0.3 } else { 0.05 };
            let advice = "Tell the site about that GPU, and leave its node out meanwhile.";
            (
                own - usual > enough,
                format!("throttled by {words} for {}", shares("the time")),
                advice,
            )
        }
        Factor::Lanes => (
            own < usual,
            format!("a narrow PCIe link, x{own} against x{usual}"),
            "Ask the site to reseat that card.",
        ),
        Factor::SharedCores => (
            own > usual,
            "shared cores".to_owned(),
            "Give each rank cores of its own: bind them, or start fewer on a node.",
        ),
        Factor::CoreWait => {
            let advice = "Something else ran on its cores; rankwise where and top show what.";
            (own - usual > 0.1, format!("it waited for a core for {}", shares("the time")), advice)
        }
        Factor::SharedGpu => {
            (own > usual, "a shared GPU".to_owned(), "Give each rank a GPU of its own.")
        }
        Factor::RemoteCores => (
            own > usual,
            "cores remote from the GPU".to_owned(),
            "rankwise bind puts each rank beside its GPU.",
        ),
        Factor::RemoteMemory => (
            own > usual,
            "memory remote from the cores".to_owned(),
            "rankwise bind keeps each rank's memory beside its cores.",
        ),
        Factor::Cores => (
            own < 0.9 * usual,
            format!("fewer cores, {own} against {usual}"),
            "Set cores-per-rank.",
        ),
        Factor::Warned(code) => (own > usual, format!("the finding {code}"), "See that finding."),
        Factor::Communication => {
            let advice = "Give each rank more cells, or try --iters-per-exchange; bench network measures the links.";
            (own - usual > 0.1, format!("communication takes {}", shares("a step")), advice)
        }
        Factor::ClockMhz => (
            own < 0.93 * usual,
            format!("a lower GPU clock, {own:.0} against {usual:.0} MHz"),
            "Compare nvidia-smi -q -d CLOCK,POWER on both.",
        ),
        Factor::BusyCores => {
            let advice =
                "It waited for files, for other ranks, or for a core that something else had.";
            (
                own < 0.75 * usual && usual - own > 0.25,
                format!("less processor time, {own:.1} cores busy against {usual:.1}"),
                advice,
            )
        }
        Factor::GpuBusyPct => {
            let advice = "The GPU waited for the CPU, for files or for other ranks; --tool nsys shows which.";
            (
                usual - own > 15.0,
                format!("a GPU busy for {own:.0}% of the time against {usual:.0}%"),
                advice,
            )
        }
        Factor::Nodes => (
            own != usual && usual > 0.0,
            format!("{} against {usual}", counted(own as usize, "node")),
            "rankwise bench network measures the links between them.",
        ),
    };
    matters.then_some((words, advice))
}
