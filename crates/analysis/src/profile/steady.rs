//! A rank's steady state: its time without the start-up and the end.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::profile::{Breakdown, Category, Frame, Profile, ThreadRole};

use super::digest::{PlaceTime, RankProfile};
use super::gpu_use::RankGpu;
use crate::task::HostData;

/// A part of the time with more start-up than this does not belong to the steady state.
const MAX_STARTUP_SHARE: f64 = 0.2;
/// The time after the GPU's last work is the program's end, unless it exceeds both of these.
const MAX_END_SECONDS: f64 = 5.0;
const MAX_END_SHARE: f64 = 0.25;
/// A steady state that is shorter, or has fewer samples, is not judged.
const MIN_SECONDS: f64 = 4.0;
const MIN_SAMPLES: f64 = 50.0;
/// Places are averaged over at most this many ranks.
const MAX_AVERAGED_RANKS: usize = 64;

/// A place in the user's code, and the share of the time that was spent there.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    /// The category that has most of the place's time.
    pub category: Category,
    /// The frame is missing if the stacks have none of the user's.
    pub frame: Option<Arc<Frame>>,
    /// The call that has most of the place's time, such as `MPI_Allreduce`.
    pub call: Option<Arc<Frame>>,
    pub share: f64,
}

impl Place {
    pub fn location(&self) -> Option<String> {
        self.frame.as_deref().map(Frame::location)
    }

    /// Adds up the places that have the same frame and, if `by_category`, the same category.
    /// Returns the largest first.
    pub(super) fn merge(places: impl IntoIterator<Item = Self>, by_category: bool) -> Vec<Self> {
        let by_size = |a: &Self, b: &Self| b.share.total_cmp(&a.share);
        let mut merged = IndexMap::<_, Self>::new();
        for place in places.into_iter().sorted_by(by_size) {
            let key = (place.frame.clone(), by_category.then_some(place.category));
            merged.entry(key).and_modify(|known| known.share += place.share).or_insert(place);
        }
        merged.into_values().sorted_by(by_size).collect()
    }
}

/// Writes `MPI_Allreduce, from solve (solver.f90:212)`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.call, &self.frame) {
            (Some(call), Some(frame)) => write!(f, "{}, from {frame}", call_name(call)),
            (Some(call), None) => f.write_str(&call_name(call)),
            (None, Some(frame)) => frame.fmt(f),
            (None, None) => f.write_str("an unknown place"),
        }
    }
}

/// Puts its module before a Python function, since `save` alone says little. A function without a
/// symbol goes by the name of its library.
fn call_name(call: &Frame) -> String {
    let Frame { function, file, .. } = call;
    match file.strip_suffix(".py") {
        Some(path) if !function.contains('.') => {
            format!("{}.{function}", path.trim_end_matches("/__init__").replace('/', "."))
        }
        _ if call.is_named() => function.clone(),
        _ => file.clone(),
    }
}

pub(super) struct SteadyRank<'a> {
    pub digest: &'a RankProfile,
    /// The seconds from the rank's start to that of its steady state.
    pub start: f64,
    pub seconds: f64,
    pub shares: Breakdown,
    pub gpu: Option<RankGpu<'a>>,
    /// The GPU's utilization from 0 to 1.
    pub gpu_busy: Option<f64>,
}

impl<'a> SteadyRank<'a> {
    pub(super) fn new(digest: &'a RankProfile, host: Option<&'a HostData>) -> Self {
        let profile = &digest.profile;
        let gpu = host.and_then(|host| RankGpu::of(profile, host));
        let length = profile.parts.len() as f64 * profile.part_seconds;
        let mut window = gpu.as_ref().and_then(RankGpu::working_time).unwrap_or(0.0..length);
        if length - window.end > MAX_END_SECONDS.max(MAX_END_SHARE * (length - window.start)) {
            window.end = length;
        }
        let middle = |part: usize| (part as f64 + 0.5) * profile.part_seconds;
        let is_steady = |&(position, part): &(usize, &Breakdown)| {
            // A batch script has no samples while it waits for a launch.
            part.total() > 0.0
                && window.contains(&middle(position))
                && part.shares()[Category::Startup] <= MAX_STARTUP_SHARE
        };
        let parts = profile.parts.iter().enumerate().filter(is_steady).collect_vec();
        let mut seconds: Breakdown = parts.iter().map(|&(_, part)| part).sum();
        seconds[Category::Startup] = 0.0;
        Self {
            digest,
            start: parts.first().map_or(length, |&(at, _)| at as f64 * profile.part_seconds),
            seconds: seconds.total(),
            shares: seconds.shares(),
            gpu_busy: gpu.as_ref().and_then(|gpu| gpu.busy_at(parts.iter().map(|it| middle(it.0)))),
            gpu,
        }
    }

    pub(super) fn profile(&self) -> &'a Profile {
        &self.digest.profile
    }

    pub(super) fn rank(&self) -> u32 {
        self.profile().rank
    }

    pub(super) fn samples(&self) -> f64 {
        self.profile().samples as f64 * self.seconds / self.profile().total().total()
    }

    pub(super) fn can_be_judged(&self) -> bool {
        self.seconds >= MIN_SECONDS && self.samples() >= MIN_SAMPLES
    }

    /// Returns the share of the whole run in which the rank could have run but had no core.
    pub(super) fn core_wait(&self) -> f64 {
        self.profile().core_wait_seconds / self.profile().total().total()
    }

    /// Returns the places of these categories, with the largest first.
    pub(super) fn places(&self, categories: &[Category]) -> Vec<Place> {
        Place::merge(categories.iter().flat_map(|&category| self.places_in(category)), false)
    }

    pub(super) fn top_place(&self, categories: &[Category]) -> Option<Place> {
        self.places(categories).into_iter().next()
    }

    /// Divides a category's share among its places. Those of the start-up are left out.
    pub(super) fn places_in(&self, category: Category) -> Vec<Place> {
        let in_category = self
            .digest
            .places
            .iter()
            .filter(|it| it.role == ThreadRole::Lead && it.category == category);
        let (steady, early): (Vec<_>, Vec<_>) =
            in_category.partition(|it| it.time.last_seen > self.start);
        let seconds = self.digest.stack_seconds[category]
            - early.iter().map(|it| it.time.seconds).sum::<f64>();
        let places = steady.into_iter().map(|it| it.as_share_of(seconds / self.shares[category]));
        places.filter(|place| place.share > 0.0).collect()
    }

    /// Returns the places that the steady state does not have, with the largest first.
    pub(super) fn startup_places(&self) -> Vec<Place> {
        let leads = self.digest.places.iter().filter(|it| it.role == ThreadRole::Lead);
        let early =
            leads.filter(|it| it.category == Category::Startup || it.time.last_seen <= self.start);
        let seconds = self.profile().total().total();
        Place::merge(early.map(|it| it.as_share_of(seconds)), false)
    }
}

/// Returns the places of these categories, with their mean shares over `ranks`.
pub(super) fn mean_places(ranks: &[&SteadyRank], categories: &[Category]) -> Vec<Place> {
    let some = ranks.iter().step_by(ranks.len().div_ceil(MAX_AVERAGED_RANKS).max(1));
    let count = some.len() as f64;
    let places = some.flat_map(|rank| rank.places(categories));
    Place::merge(places.map(|place| Place { share: place.share / count, ..place }), false)
}

impl RankProfile {
    /// Returns the places of the threads with this role, as shares of `seconds`, over the whole run.
    pub(super) fn all_places(&self, role: ThreadRole, seconds: f64) -> impl Iterator<Item = Place> {
        self.places.iter().filter(move |it| it.role == role).map(move |it| it.as_share_of(seconds))
    }
}

impl PlaceTime {
    fn as_share_of(&self, seconds: f64) -> Place {
        let Self { category, frame, call, time, .. } = self.clone();
        Place { category, frame, call, share: time.seconds / seconds }
    }
}
