//! Judges one GPU's samples as they come. Nothing here does I/O.
//!
//! A rule is a test of one moment and a patience: how long it must hold before it is a finding.

mod events;
mod hardware;
mod limits;
mod patience;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::BTreeSet;

pub use limits::Limits;
use patience::{Patience, Tally};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::telemetry::{Conditions, GpuFacts, Quantity, Sample};

/// One sample, and what else was seen with it.
#[derive(Debug, Clone, Default)]
pub struct Moment {
    /// Since the one before.
    pub seconds: f64,
    /// It may include the CPU load of the processes that use the GPU.
    pub sample: Sample,
    /// Whether any process has a context on it.
    pub has_process: bool,
    pub xids: Vec<u64>,
    /// Other users' processes on it.
    pub strangers: Vec<u32>,
    /// Another rank samples it, and this one notes only whether it is used.
    pub is_glance: bool,
}

/// What a rule looks at.
struct Scene<'a> {
    moment: &'a Moment,
    first: &'a Sample,
    facts: &'a GpuFacts,
    limits: &'a Limits,
}

impl Scene<'_> {
    fn now(&self, quantity: Quantity) -> Option<f64> {
        self.moment.sample.get(&quantity).copied()
    }

    fn growth(&self, quantity: Quantity) -> Option<f64> {
        Some(self.now(quantity)? - self.first.get(&quantity)?)
    }

    /// `Some` only while it is known to work, for the rules that an idle GPU is excused from.
    fn under_load(&self) -> Option<()> {
        (self.now(Quantity::BusyPct)? >= 50.0).then_some(())
    }
}

enum Test {
    Fine,
    /// What was seen.
    Fault(String),
}

impl Test {
    fn of(is_fault: bool, seen: impl FnOnce() -> String) -> Option<Self> {
        Some(if is_fault { Self::Fault(seen()) } else { Self::Fine })
    }
}

struct Rule {
    code: Code,
    severity: Severity,
    /// `None` for a moment that says nothing either way.
    test: fn(&Scene) -> Option<Test>,
    patience: Patience,
    advice: &'static str,
}

pub struct Health {
    subject: String,
    facts: GpuFacts,
    limits: Limits,
    first: Sample,
    /// The rules that have not spoken yet.
    open: Vec<(&'static Rule, Tally)>,
    raised: Vec<Code>,
    xids: BTreeSet<u64>,
}

impl Health {
    pub fn new(subject: String, facts: GpuFacts, limits: Limits) -> Self {
        let rules = usage::RULES.iter().chain(hardware::RULES).chain(events::RULES);
        let open = rules.map(|rule| (rule, Tally::default())).collect();
        Self {
            subject,
            facts,
            limits,
            first: Sample::new(),
            open,
            raised: Vec::new(),
            xids: BTreeSet::new(),
        }
    }

    /// Drops the rules on how well a program uses the GPU.
    pub fn keep_to_hardware(&mut self) {
        self.open.retain(|(rule, _)| usage::RULES.iter().all(|usage| usage.code != rule.code));
    }

    /// The findings that cannot wait for the end.
    pub fn observe(&mut self, moment: &Moment) -> Vec<Finding> {
        for (&quantity, &value) in &moment.sample {
            self.first.entry(quantity).or_insert(value);
        }
        let scene = Scene { moment, first: &self.first, facts: &self.facts, limits: &self.limits };
        let rules = self.open.iter_mut();
        for (rule, tally) in
            rules.filter(|(rule, _)| !moment.is_glance || rule.code == Code::IdleGpu)
        {
            if let Some(test) = (rule.test)(&scene) {
                tally.count(moment.seconds, test);
            }
        }
        let mut findings = self.raise(Patience::is_exhausted);
        let new_xids =
            moment.xids.iter().filter(|&&xid| !moment.is_glance && self.xids.insert(xid));
        findings.extend(new_xids.map(|&xid| events::xid_finding(&self.subject, xid)));
        findings
    }

    pub fn conclude(&mut self) -> Vec<Finding> {
        self.raise(Patience::is_met_in_the_end)
    }

    /// The slowdowns that make a benchmark's result the fault's, not the GPU's.
    pub fn of_benchmark(subject: &str, conditions: &Conditions) -> Vec<Finding> {
        let mut health = Self::new(subject.to_owned(), GpuFacts::default(), Limits::default());
        let is_lasting = |share: f64| share * conditions.samples as f64 > 1.5;
        let sample = conditions
            .throttled
            .iter()
            .map(|(&cause, &share)| (cause, f64::from(is_lasting(share))));
        let moment =
            Moment { seconds: conditions.seconds, sample: sample.collect(), ..Moment::default() };
        [health.observe(&moment), health.observe(&moment)].concat()
    }

    fn raise(&mut self, is_due: fn(Patience, &Tally) -> bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (rule, tally) in self.open.extract_if(.., |(rule, tally)| is_due(rule.patience, tally))
        {
            // A starved GPU is idle for a known reason.
            let is_explained = rule.code == Code::IdleGpu
                && self.raised.iter().any(|c| matches!(c, Code::IdleGpu | Code::StarvedGpu));
            if !is_explained {
                self.raised.push(rule.code);
                let message = rule.patience.message(&tally);
                findings.push(Finding::new(
                    rule.severity,
                    rule.code,
                    &self.subject,
                    message,
                    rule.advice,
                ));
            }
        }
        findings
    }
}
