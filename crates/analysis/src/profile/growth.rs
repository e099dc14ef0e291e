//! Says which category and which function have grown in a slow task.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::profile::{Breakdown, Category, Frame, ThreadRole};

use super::digest::TaskProfile;
use crate::format::duration;
use crate::task::configuration::Difference;

/// A task keeps this many functions for the comparison.
const MAX_FUNCTIONS: usize = 24;
/// A category has grown if it has gained this share of the task's time, and this many samples.
const NOTABLE_GROWTH: f64 = 0.05;
const NOTABLE_SAMPLES: f64 = 10.0;

/// The mean seconds of a task's ranks. Functions are compared without their lines, which any edit moves.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TimeSpent {
    categories: Breakdown,
    functions: BTreeMap<(Category, Frame), f64>,
    samples: f64,
}

impl TimeSpent {
    pub(crate) fn of(profile: &TaskProfile) -> Option<Self> {
        let ranks = profile.ranks.values();
        let count = ranks.len() as f64;
        let places = ranks.clone().flat_map(|rank| rank.all_places(ThreadRole::Lead, count));
        let by_line = places
            .filter_map(|it| Some(((it.category, it.frame?), it.share)))
            .into_grouping_map()
            .sum();
        let by_function = by_line
            .into_iter()
            .map(|((category, frame), seconds)| ((category, frame.without_line()), seconds));
        let functions =
            by_function.into_grouping_map().sum().into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1));
        let categories: Breakdown =
            ranks.clone().flat_map(|rank| rank.profile.total().iter()).collect();
        (categories.total() > 0.0).then(|| Self {
            categories: categories.scaled(1.0 / count),
            functions: functions.take(MAX_FUNCTIONS).collect(),
            samples: ranks.map(|rank| rank.profile.samples as f64).sum(),
        })
    }

    pub(crate) fn mean(tasks: &[&Self]) -> Option<Self> {
        let weight = 1.0 / tasks.len() as f64;
        let functions = tasks.iter().flat_map(|task| &task.functions);
        let functions = functions.map(|(function, seconds)| (function.clone(), seconds * weight));
        (!tasks.is_empty()).then(|| Self {
            categories: tasks.iter().map(|task| &task.categories).sum::<Breakdown>().scaled(weight),
            functions: functions.into_grouping_map().sum().into_iter().collect(),
            samples: tasks.iter().map(|task| task.samples).sum(),
        })
    }

    /// Compares seconds if this task ran longer with the same ranks. Otherwise it compares shares,
    /// since the work of each rank has changed, or the program runs for a fixed time.
    pub(crate) fn growth(&self, usual: &Self, has_other_rank_count: bool) -> Option<Difference> {
        let [own_total, usual_total] = [self, usual].map(|time| time.categories.total());
        let by_seconds = !has_other_rank_count && own_total > (1.0 + NOTABLE_GROWTH) * usual_total;
        let scale = if by_seconds { 1.0 } else { own_total / usual_total };
        let largest = |a: &f64, b: &f64| a.total_cmp(b);
        let gained = |category| self.categories[category] - scale * usual.categories[category];
        let category =
            Category::ALL.iter().copied().max_by(|&a, &b| largest(&gained(a), &gained(b)))?;
        if gained(category) / own_total < NOTABLE_GROWTH.max(NOTABLE_SAMPLES / self.samples) {
            return None;
        }

        let amount = |seconds: f64, total: f64| {
            if by_seconds {
                duration(seconds)
            } else {
                crate::format::whole_percent(seconds / total)
            }
        };
        let own = amount(self.categories[category], own_total);
        let before = amount(usual.categories[category], usual_total);
        let of_time = if by_seconds { "" } else { " of the time" };
        let mut text = format!("{category} grew from {before} to {own}{of_time}");
        let functions = self.functions.iter().filter(|((of, _), _)| *of == category);
        let gains = functions.map(|(key, seconds)| {
            (&key.1, seconds - scale * usual.functions.get(key).unwrap_or(&0.0))
        });
        if let Some((function, _)) = gains.max_by(|a, b| largest(&a.1, &b.1)) {
            text += &format!(", most of all in {function}");
        }
        Some(Difference { text, advice: advice(category) })
    }
}

fn advice(category: Category) -> &'static str {
    match category {
        Category::Mpi | Category::Collective => {
            "Give each rank more work between two messages, and balance it. Run rankwise bench network to measure the links."
        }
        Category::FileIo | Category::Input | Category::Startup => {
            "Check the load on the file system, or use node-local scratch, as [stage] in a job file does."
        }
        Category::CoreWait => {
            "Another process or rank used its cores. Run rankwise where to check the ranks' binding."
        }
        _ => "To compare the tasks' flame graphs, run: rankwise report --html report.html",
    }
}
