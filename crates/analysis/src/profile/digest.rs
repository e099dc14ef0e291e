//! Reduces profiles to what is judged and shown, so that thousands of ranks fit in memory.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::profile::{
    Breakdown, Category, Frame, Profile, StackTable, StackTime, Step, ThreadRole,
};

/// A rank keeps this many places for each role and category. Computing spreads over more lines.
const PLACES_PER_CATEGORY: usize = 8;
const COMPUTE_PLACES: usize = 32;
const MAX_MERGED_STACKS: usize = 20_000;
const WEIGHT_OF_WAITS: f64 = 0.1;

/// The profiles of a task's ranks. Of a user's batch script, these are the ranks of its main step.
#[derive(Debug, Clone, Default)]
pub struct TaskProfile {
    pub ranks: BTreeMap<u32, RankProfile>,
    /// The stacks of all ranks together.
    pub stacks: StackTable,
    frames: HashSet<Arc<Frame>>,
    /// The script's other steps. Until [`Self::choose_main_step`], the main one is among them.
    pub(super) other_steps: BTreeMap<Step, TaskProfile>,
}

/// A rank's profile, with its largest places instead of its stacks.
#[derive(Debug, Clone)]
pub struct RankProfile {
    pub profile: Profile,
    pub(super) places: Vec<PlaceTime>,
    /// The seconds of all lead stacks. They include the waits for a core, unlike the profile's parts.
    pub(super) stack_seconds: Breakdown,
    pub(super) loader_seconds: Breakdown,
}

/// The time of all stacks that have one place in the user's code and one call there.
#[derive(Debug, Clone)]
pub(super) struct PlaceTime {
    pub role: ThreadRole,
    pub category: Category,
    pub frame: Option<Arc<Frame>>,
    pub call: Option<Arc<Frame>>,
    pub time: StackTime,
}

fn work(profile: &Profile) -> f64 {
    let total = profile.total();
    total.total() - total[Category::OtherWait]
}

impl TaskProfile {
    pub(crate) fn add(&mut self, profile: Profile) {
        match profile.step {
            Some(step) => self.other_steps.entry(step).or_default().add_rank(profile),
            None => self.add_rank(profile),
        }
    }

    /// Takes the step whose ranks have worked longest for the task's own, and returns whether the
    /// task has steps.
    pub(crate) fn choose_main_step(&mut self) -> bool {
        let by_size = |a: &(_, &Self), b: &(_, &Self)| a.1.size().total_cmp(&b.1.size());
        let largest = self.other_steps.iter().max_by(by_size).map(|(&step, _)| step);
        let Some(main) = largest.and_then(|step| self.other_steps.remove(&step)) else {
            return false;
        };
        *self = Self { other_steps: std::mem::take(&mut self.other_steps), ..main };
        true
    }

    /// Returns the seconds of work of all ranks together. Sleeps and other waits count for little.
    fn size(&self) -> f64 {
        let size = |profile: &Profile| work(profile) + WEIGHT_OF_WAITS * profile.total().total();
        self.ranks.values().map(|rank| size(&rank.profile)).sum()
    }

    /// Returns the wall time of the rank that has run longest.
    pub(crate) fn seconds(&self) -> f64 {
        self.ranks.values().map(|rank| rank.profile.total().total()).fold(0.0, f64::max)
    }

    /// A rank has two profiles if its script has run `rankwise watch`. The one with more work counts.
    fn add_rank(&mut self, mut profile: Profile) {
        let stacks = std::mem::take(&mut profile.stacks);
        let known = self.ranks.get(&profile.rank).map(|known| &known.profile);
        if known.is_some_and(|known| work(known) > work(&profile)) {
            return;
        }
        self.stacks.add_all(&stacks);
        if self.stacks.len() > MAX_MERGED_STACKS {
            self.stacks.shrink_to(MAX_MERGED_STACKS / 2);
        }
        let seconds_of = |role| {
            let in_role = stacks.iter().filter(|(stack, _)| stack.role == role);
            in_role.map(|(stack, time)| (stack.category, time.seconds)).collect()
        };
        let digest = RankProfile {
            stack_seconds: seconds_of(ThreadRole::Lead),
            loader_seconds: seconds_of(ThreadRole::Loader),
            places: self.largest_places(&stacks),
            profile,
        };
        self.ranks.insert(digest.profile.rank, digest);
    }

    fn largest_places(&mut self, stacks: &StackTable) -> Vec<PlaceTime> {
        let mut times = IndexMap::<_, StackTime>::new();
        for (stack, time) in stacks.iter().filter(|(stack, _)| stack.role != ThreadRole::Other) {
            let call = stack.call.filter(|call| call.is_named());
            let known = times.entry((stack.role, stack.category, stack.place(), call)).or_default();
            known.seconds += time.seconds;
            known.last_seen = known.last_seen.max(time.last_seen);
        }
        let mut counts = BTreeMap::new();
        let mut places = Vec::new();
        for ((role, category, frame, call), time) in
            times.into_iter().sorted_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds))
        {
            let count = counts.entry((role, category)).or_insert(0);
            *count += 1;
            let limit =
                if category == Category::Compute { COMPUTE_PLACES } else { PLACES_PER_CATEGORY };
            if *count <= limit {
                let [frame, call] = [frame, call].map(|frame| frame.map(|it| self.shared(it)));
                places.push(PlaceTime { role, category, frame, call, time });
            }
        }
        places
    }

    /// Ranks have mostly the same frames, so each is kept once.
    fn shared(&mut self, frame: &Frame) -> Arc<Frame> {
        self.frames.get(frame).cloned().unwrap_or_else(|| {
            let frame = Arc::new(frame.clone());
            self.frames.insert(Arc::clone(&frame));
            frame
        })
    }
}
