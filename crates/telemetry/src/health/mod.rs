//! Judges one GPU's samples as they come. Nothing here does I/O.
//!
//! A rule has a test of one observation, and a persistence: how long the fault must last to be reported.

mod events;
mod hardware;
mod limits;
mod persistence;
mod rule;
#[cfg(test)]
mod tests;
mod time_series;
mod usage;

use std::collections::BTreeSet;

pub use limits::Limits;
use persistence::{History, MIN_SAMPLES, Persistence};
use rankwise_model::finding::{Code, Finding, Subject};
use rankwise_model::telemetry::{Conditions, GpuFacts, Quantity, Sample};
pub use rule::Observation;
pub(crate) use rule::is_under_load;
use rule::{Rule, RuleInput};

use crate::xid::Xid;

pub struct Health {
    subject: Subject,
    facts: GpuFacts,
    limits: Limits,
    first: Sample,
    /// The rules that have not been reported yet.
    open: Vec<(&'static Rule, History)>,
    raised: Vec<Code>,
    xids: BTreeSet<u64>,
}

impl Health {
    pub fn new(subject: Subject, facts: GpuFacts, limits: Limits) -> Self {
        let rules = usage::RULES.iter().chain(hardware::RULES).chain(events::RULES);
        let open = rules.map(|rule| (rule, History::default())).collect();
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
    pub fn judge_only_hardware(&mut self) {
        self.open.retain(|(rule, _)| usage::RULES.iter().all(|usage| usage.code != rule.code));
    }

    /// Returns the rules by which `check` accepts a GPU. Its link is judged later, with its siblings'.
    pub(crate) fn for_acceptance(facts: GpuFacts, limits: Limits, is_loaded: bool) -> Self {
        let mut health = Self::new(Subject::default(), facts, limits);
        health.judge_only_hardware();
        // Without the user's own limit, the warning would only repeat the error.
        let warns_of_heat = limits.temperature_c.is_some();
        health.open.retain(|(rule, _)| match rule.code {
            Code::SlowLink => false,
            Code::HotGpu => warns_of_heat,
            _ => true,
        });
        health.open.push((&hardware::CRITICAL_TEMPERATURE, History::default()));
        if !is_loaded {
            health.open.push((&hardware::HARDWARE_THERMAL_SLOWDOWN, History::default()));
        }
        health
    }

    /// Returns whether the last observation had a fault that a few more would confirm or clear.
    pub(crate) fn is_undecided(&self) -> bool {
        self.open.iter().any(|(rule, history)| rule.persistence.is_undecided(history))
    }

    /// Judges one observation, and returns the findings that cannot wait for the end.
    pub fn observe(&mut self, observation: &Observation) -> Vec<Finding> {
        for (&quantity, &value) in &observation.sample {
            self.first.entry(quantity).or_insert(value);
        }
        let input =
            RuleInput { observation, first: &self.first, facts: &self.facts, limits: &self.limits };
        let rules = self.open.iter_mut();
        for (rule, history) in
            rules.filter(|(rule, _)| !observation.is_usage_only || rule.code == Code::IdleGpu)
        {
            if let Some(test) = (rule.test)(&input) {
                history.count(observation.seconds, test);
            }
        }
        let mut findings = self.raise(Persistence::is_met);
        let new_xids = observation
            .xids
            .iter()
            .filter(|&&xid| !observation.is_usage_only && self.xids.insert(xid));
        findings.extend(new_xids.map(|&xid| Xid(xid).finding(self.subject.clone())));
        findings
    }

    /// Returns the findings that only the whole run can show.
    pub fn conclude(&mut self) -> Vec<Finding> {
        self.raise(Persistence::is_met_at_end)
    }

    /// Returns the slowdowns because of which a benchmark's result does not show what the GPU can do.
    pub fn of_benchmark(subject: &Subject, conditions: &Conditions) -> Vec<Finding> {
        let mut health = Self::new(subject.clone(), GpuFacts::default(), Limits::default());
        let is_lasting = |cause, share: f64| {
            // The hardware's flag flickers whenever the clocks change, and a long test sums that up.
            let min_share = if cause == Quantity::HardwareSlowdown { 0.25 } else { 0.0 };
            share >= min_share && share * conditions.samples as f64 > 1.5
        };
        let sample = conditions
            .throttled
            .iter()
            .map(|(&cause, &share)| (cause, f64::from(is_lasting(cause, share))));
        let observation = Observation {
            // A slowdown spoils a result however short the benchmark is.
            seconds: conditions.seconds.max(1.0),
            sample: sample.collect(),
            ..Observation::default()
        };
        (0..MIN_SAMPLES).flat_map(|_| health.observe(&observation)).collect()
    }

    fn raise(&mut self, is_due: fn(Persistence, &History) -> bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (rule, history) in
            self.open.extract_if(.., |(rule, history)| is_due(rule.persistence, history))
        {
            // A starved GPU is idle for a known reason.
            let is_explained = rule.code == Code::IdleGpu
                && self.raised.iter().any(|c| matches!(c, Code::IdleGpu | Code::StarvedGpu));
            if !is_explained {
                self.raised.push(rule.code);
                let message = rule.persistence.message(&history);
                findings.push(Finding::new(
                    rule.severity,
                    rule.code,
                    self.subject.clone(),
                    message,
                    rule.advice,
                ));
            }
        }
        findings
    }
}
