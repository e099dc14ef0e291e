//! Adds samples to a rank's profile, whose size does not grow with the length of the run.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rankwise_linux::host_name;
use rankwise_model::live::RankActivity;
use rankwise_model::profile::{Breakdown, Category, Profile, StackTime, ThreadRole};
use rankwise_model::stacks::{RankStack, RankState, StackGroup};

use crate::classify::Marker;
use crate::latest::LatestSample;
use crate::observation::Observation;
use crate::recent::RecentTime;

const FIRST_PART_SECONDS: f64 = 0.5;
const MAX_PARTS: usize = 64;
const MAX_STACKS_IN_MEMORY: usize = 2000;
const MAX_STORED_STACKS: usize = 200;
const MAX_PIDS: usize = 32;

pub(crate) struct Recording {
    pub profile: Profile,
    started: Instant,
    recent: RecentTime,
    /// Where a sample in the largest recent category has found the rank, and in which second.
    typical_place: Option<(u64, Option<String>)>,
    pub latest: Option<LatestSample>,
    /// The rank's processes at the last scan.
    pub pids: BTreeSet<u32>,
    /// The rank has started a launcher, or another rankwise, whose processes are not sampled here.
    pub is_launching: bool,
    pub ended_at: Option<Instant>,
    program_votes: u64,
}

impl Recording {
    pub(crate) fn new(rank: u32) -> Self {
        let profile = Profile {
            host: host_name(),
            rank,
            started: Timestamp::now(),
            part_seconds: FIRST_PART_SECONDS,
            ..Profile::default()
        };
        Self {
            profile,
            started: Instant::now(),
            recent: RecentTime::default(),
            typical_place: None,
            latest: None,
            pids: BTreeSet::new(),
            is_launching: false,
            ended_at: None,
            program_votes: 0,
        }
    }

    /// Adds the sample that stands for the last `seconds` of the rank's wall time.
    pub(crate) fn add_lead(&mut self, pid: u32, lead: &Observation, seconds: f64, core_wait: f64) {
        let now = self.started.elapsed().as_secs_f64();
        self.profile.samples += 1;
        self.profile.core_wait_seconds += seconds * core_wait;
        // A thread that spins for other ranks or for the GPU loses nothing by having no core.
        let lost = if lead.category.is_wait() { 0.0 } else { core_wait };
        let shares = [(lead.category, 1.0 - lost), (Category::CoreWait, lost)];
        self.add_to_timeline(now, seconds, shares);
        self.recent.add(now as u64, &Breakdown::from_iter(shares).scaled(seconds));
        self.note_typical_place(lead, now as u64);
        self.add_stack(ThreadRole::Lead, lead, seconds);
        if let Some(loader) = lead.inside_loader() {
            self.add_stack(ThreadRole::Loader, &loader, seconds);
        }
        let is_on_gpu = Category::GPU.contains(&lead.category);
        if self.profile.pids.len() < MAX_PIDS / 2 || is_on_gpu && self.profile.pids.len() < MAX_PIDS
        {
            self.profile.pids.insert(pid);
        }
    }

    /// The latest sample alone may have met the rank where it hardly ever is.
    fn note_typical_place(&mut self, lead: &Observation, second: u64) {
        let is_due = self.typical_place.as_ref().is_none_or(|&(noted, _)| noted < second);
        if is_due && lead.has_stack() && self.recent.is_largest(lead.category, second) {
            self.typical_place = Some((second, lead.thread_stack().position()));
        }
    }

    pub(crate) fn add_stack(&mut self, role: ThreadRole, observation: &Observation, seconds: f64) {
        self.note_libraries(observation);
        let time = StackTime { seconds, last_seen: self.started.elapsed().as_secs_f64() };
        self.profile.stacks.add(&observation.stack(role), time);
        if self.profile.stacks.len() > MAX_STACKS_IN_MEMORY {
            self.profile.stacks.shrink_to(MAX_STACKS_IN_MEMORY / 2);
        }
    }

    /// Finds the program that has most samples, by Boyer and Moore's majority vote.
    pub(crate) fn note_program(&mut self, name: Option<&str>) {
        let Some(name) = name else { return };
        if self.profile.program.as_deref() == Some(name) {
            self.program_votes += 1;
        } else if let Some(fewer) = self.program_votes.checked_sub(1) {
            self.program_votes = fewer;
        } else {
            self.profile.program = Some(name.to_owned());
        }
    }

    pub(crate) fn note_libraries(&mut self, observation: &Observation) {
        self.profile.uses_nccl |= observation.has(Marker::Nccl);
    }

    /// Spreads the `seconds` up to `end` over their parts, in these shares.
    fn add_to_timeline(&mut self, end: f64, seconds: f64, shares: [(Category, f64); 2]) {
        let Profile { parts, part_seconds, .. } = &mut self.profile;
        let end = end.max(seconds);
        while end >= *part_seconds * MAX_PARTS as f64 {
            *parts = parts.chunks(2).map(|pair| pair.iter().sum()).collect();
            *part_seconds *= 2.0;
        }
        let start = end - seconds;
        let last = (end / *part_seconds) as usize;
        parts.resize(parts.len().max(last + 1), Default::default());
        let first = (start / *part_seconds) as usize;
        for (position, part) in (first..).zip(&mut parts[first..=last]) {
            let part_start = position as f64 * *part_seconds;
            let overlap = end.min(part_start + *part_seconds) - start.max(part_start);
            for (category, share) in shares {
                part[category] += share * overlap.max(0.0);
            }
        }
    }

    pub(crate) fn state(&mut self, exit_grace: Duration) -> RankState {
        match &mut self.latest {
            _ if self.ended_at.is_some_and(|at| at.elapsed() >= exit_grace) => RankState::Exited,
            _ if self.is_launching => RankState::Launching,
            Some(latest) => latest.state_now(),
            None => RankState::Running,
        }
    }

    pub(crate) fn stack(&mut self, exit_grace: Duration) -> RankStack {
        let state = self.state(exit_grace);
        let mut group = StackGroup::of_rank(self.profile.rank, &self.profile.host, state);
        if let Some(latest) = self.latest.as_ref().filter(|_| group.has_answered()) {
            group.threads = latest.threads();
        }
        let has_used_gpu = self.profile.total().sum_of(&Category::GPU) > 0.0;
        RankStack { group, pids: self.pids.clone(), has_used_gpu }
    }

    /// Returns what the rank has done lately, unless it has exited or only waits for its launcher.
    pub(crate) fn activity(&self) -> Option<RankActivity> {
        if self.ended_at.is_some() || self.is_launching {
            return None;
        }
        Some(RankActivity {
            rank: self.profile.rank,
            pids: self.pids.clone(),
            time: self.recent.until(self.started.elapsed().as_secs()),
            place: self.typical_place.clone().and_then(|(_, place)| place),
        })
    }

    /// Returns the profile as it is stored.
    pub(crate) fn snapshot(&self) -> Profile {
        let mut profile = self.profile.clone();
        profile.stacks.shrink_to(MAX_STORED_STACKS);
        profile.core_wait_seconds = (profile.core_wait_seconds * 1e3).round() / 1e3;
        profile
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_days_fit_the_timeline_and_keep_the_place_of_a_checkpoint() {
        let mut recording = Recording::new(0);
        for minute in 1..=2880 {
            let category = if minute == 1441 { Category::FileIo } else { Category::Compute };
            let shares = [(category, 0.75), (Category::CoreWait, 0.25)];
            recording.add_to_timeline(60.0 * f64::from(minute), 60.0, shares);
        }
        let Profile { parts, part_seconds, .. } = &recording.profile;
        let checkpoint = parts.iter().position(|part| part[Category::FileIo] > 0.0);
        assert_eq!((parts.len(), *part_seconds, checkpoint), (43, 4096.0, Some(21)));
        let total = recording.profile.total();
        assert_eq!((total.total(), total[Category::CoreWait]), (172_800.0, 43_200.0));
    }
}
