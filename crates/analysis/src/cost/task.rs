//! The cost of one task, attempt by attempt.

use jiff::Timestamp;
use rankwise_model::finding::Code;
use rankwise_model::job::{Attempt, Footprint, Grant, State};

use crate::params::Params;
use crate::usage::Usage;

#[derive(Debug, Clone)]
pub struct TaskCost {
    pub(crate) params: Params,
    pub(crate) state: State,
    pub(crate) request: Request,
    pub(crate) attempts: Vec<AttemptCost>,
}

/// What a job asks for, as far as advice and records without a [`Grant`] need it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Request {
    pub ranks: u32,
    pub cores_per_rank: Option<u32>,
    pub gpus_per_rank: Option<u32>,
    pub gpus_per_node: Option<u32>,
    pub limit_s: Option<u64>,
    pub memory_mib: Option<u64>,
    /// The time before the limit at which the program is told to stop.
    pub margin_s: u64,
    pub is_exclusive: bool,
    /// Its scratch directory may be in memory, which no process's size would show.
    pub has_scratch: bool,
    pub is_script: bool,
    /// Whether an attempt goes on from the one before, for a record that does not say.
    pub resumes: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct AttemptCost {
    pub footprint: Footprint,
    pub seconds: f64,
    pub limit_s: Option<u64>,
    pub memory_mib: Option<u64>,
    /// The part of `seconds` whose work a later attempt had to do again.
    pub lost_seconds: f64,
    /// The record lacks the attempt's end or its allocation, so it may have cost more.
    pub is_lower_bound: bool,
    pub usage: Usage,
}

/// An attempt as it was read.
pub(crate) struct AttemptFacts {
    pub attempt: Attempt,
    /// How long it wrote to the record. This stands in for an end that is missing.
    pub active_seconds: f64,
    pub usage: Usage,
}

impl TaskCost {
    pub(crate) fn new(
        params: Params,
        state: State,
        request: Request,
        facts: &[AttemptFacts],
        now: Timestamp,
    ) -> Self {
        let mut attempts = Vec::new();
        for (position, current) in facts.iter().enumerate() {
            let later = &facts[position + 1..];
            let running_until = (state == State::Running && later.is_empty()).then_some(now);
            attempts.extend(AttemptCost::new(&request, current, later, running_until));
        }
        Self { params, state, request, attempts }
    }

    /// Returns how long the longest attempt has held its nodes.
    pub fn longest_seconds(&self) -> f64 {
        self.attempts.iter().map(|attempt| attempt.seconds).fold(0.0, f64::max)
    }
}

impl AttemptCost {
    /// Returns `None` for an attempt that was killed before its first line.
    fn new(
        request: &Request,
        AttemptFacts { attempt, active_seconds, usage }: &AttemptFacts,
        later: &[AttemptFacts],
        running_until: Option<Timestamp>,
    ) -> Option<Self> {
        let start = attempt.start.as_ref()?;
        let grant =
            attempt.grant.unwrap_or_else(|| request.least_grant(start.hosts.len(), start.at));
        let since = grant.since.min(start.at);
        let until = |moment: Timestamp| moment.duration_since(since).as_secs_f64().max(0.0);

        // The output is still being copied back between the command's exit and the attempt's end.
        let end = attempt.end.as_ref().map(|end| end.at).or(running_until);
        let exit = attempt.exit.as_ref().map_or(0.0, |exit| until(exit.at));
        let seconds = end.map_or(exit.max(until(start.at) + active_seconds), until);

        let later = later.iter().map(|facts| &facts.attempt).filter(|it| it.start.is_some());
        let saved = later.clone().next().map(|next| next.checkpoint_saved);
        let is_discarded =
            later.flat_map(|it| &it.start).any(|it| !it.from_checkpoint.unwrap_or(request.resumes));
        let saved_nothing = attempt.findings.iter().any(|it| it.code == Code::NoCheckpoint);
        let lost_seconds = match saved {
            None => 0.0,
            Some(_) if is_discarded || saved_nothing => seconds,
            Some(saved) => saved.map_or(0.0, |saved| (seconds - until(saved)).max(0.0)),
        };
        Some(Self {
            footprint: grant.footprint,
            seconds,
            limit_s: grant.limit_s.or(request.limit_s),
            memory_mib: grant.memory_mib.or(request.memory_mib),
            lost_seconds,
            is_lower_bound: end.is_none() || attempt.grant.is_none(),
            usage: *usage,
        })
    }
}

impl Request {
    /// Returns what a task on so many nodes must have had at least.
    fn least_grant(&self, nodes: usize, since: Timestamp) -> Grant {
        let nodes = nodes.max(1) as u32;
        let for_ranks = |each: u32| u64::from(self.ranks.max(nodes)) * u64::from(each);
        let by_node = self.gpus_per_node.map(|each| u64::from(nodes) * u64::from(each));
        let footprint = Footprint {
            nodes,
            cores: for_ranks(self.cores_per_rank.unwrap_or(1)),
            gpus: by_node.or(self.gpus_per_rank.map(for_ranks)).unwrap_or(0) as f64,
        };
        Grant { footprint, since, limit_s: None, memory_mib: None }
    }
}
