//! Counts the time of stacks in bounded memory.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::category::{Category, to_milliseconds};
use super::frame::{Frame, Origin, innermost_user_frame};

/// What a sampled thread was to its rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadRole {
    /// The main thread, or the thread that it waited for. These stacks add up to the wall time.
    Lead,
    /// A thread that made batches for the data loader.
    Loader,
    #[serde(other)]
    Other,
}

/// A stack whose frames are `F`: references, or positions in a [`StackTable`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Stack<F> {
    pub role: ThreadRole,
    pub category: Category,
    /// The frames, with the outermost first.
    pub frames: Vec<F>,
    /// The frame that decided the category, such as `MPI_Allreduce`.
    pub call: Option<F>,
}

impl<F> Stack<F> {
    fn map<G>(&self, mut convert: impl FnMut(&F) -> G) -> Stack<G> {
        let frames = self.frames.iter().map(&mut convert).collect();
        let call = self.call.as_ref().map(convert);
        Stack { role: self.role, category: self.category, frames, call }
    }
}

impl<'a> Stack<&'a Frame> {
    pub fn place(&self) -> Option<&'a Frame> {
        innermost_user_frame(self.frames.iter().copied())
    }

    /// Leaves out more of the stack the higher `level` is. The category is never lost.
    fn simplify(&mut self, level: Simplification) {
        let place = self.place();
        match level {
            Simplification::WithoutLibraries => {
                let origin = place.map_or(Origin::Own, |place| place.origin);
                self.frames.retain(|frame| frame.origin == origin);
                self.frames.extend(self.call.filter(|call| call.origin != origin));
            }
            Simplification::OnlyPlace => self.frames = place.into_iter().chain(self.call).collect(),
            Simplification::OnlyCategory => {
                self.frames.clear();
                self.call = None;
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Simplification {
    WithoutLibraries,
    OnlyPlace,
    OnlyCategory,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct StackTime {
    /// The seconds include those in which the thread waited for a core.
    pub seconds: f64,
    /// The time of the last sample, in seconds since the start. It tells the stacks of the start-up.
    pub last_seen: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredTable", into = "StoredTable")]
pub struct StackTable {
    frames: IndexSet<Frame>,
    stacks: IndexMap<Stack<u32>, StackTime>,
}

impl StackTable {
    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Stack<&Frame>, StackTime)> {
        let frame = |&position: &u32| &self.frames[position as usize];
        self.stacks.iter().map(move |(stack, &time)| (stack.map(frame), time))
    }

    pub fn add(&mut self, stack: &Stack<&Frame>, time: StackTime) {
        let stack = stack.map(|frame| self.position_of(frame));
        self.add_by_positions(stack, time);
    }

    pub fn add_all(&mut self, other: &Self) {
        let positions = other.frames.iter().map(|frame| self.position_of(frame)).collect_vec();
        for (stack, &time) in &other.stacks {
            self.add_by_positions(stack.map(|&position| positions[position as usize]), time);
        }
    }

    fn position_of(&mut self, frame: &Frame) -> u32 {
        let known = self.frames.get_index_of(frame);
        known.unwrap_or_else(|| self.frames.insert_full(frame.clone()).0) as u32
    }

    fn add_by_positions(&mut self, stack: Stack<u32>, time: StackTime) {
        let known = self.stacks.entry(stack).or_default();
        known.seconds += time.seconds;
        known.last_seen = known.last_seen.max(time.last_seen);
    }

    /// Merges the lightest stacks until about `limit` are left. No time is lost, and a stack loses
    /// its place only if there are too many places.
    pub fn shrink_to(&mut self, limit: usize) {
        let steps = [
            (Simplification::WithoutLibraries, limit / 2),
            (Simplification::OnlyPlace, limit / 2),
            (Simplification::OnlyCategory, limit),
        ];
        for (level, whole) in steps {
            if self.len() <= limit {
                return;
            }
            let mut smaller = Self::default();
            let heaviest_first =
                self.iter().sorted_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));
            for (position, (mut stack, time)) in heaviest_first.enumerate() {
                if position >= whole {
                    stack.simplify(level);
                }
                smaller.add(&stack, time);
            }
            *self = smaller;
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredTable {
    frames: Vec<Frame>,
    stacks: Vec<StoredStack>,
}

/// The role, the category, the seconds, the last time seen, the call and the frames.
type StoredStack = (ThreadRole, Category, f64, f64, Option<u32>, Vec<u32>);

impl From<StackTable> for StoredTable {
    fn from(table: StackTable) -> Self {
        let store = |(Stack { role, category, frames, call }, time): (_, StackTime)| {
            let [seconds, last_seen] = [time.seconds, time.last_seen].map(to_milliseconds);
            (role, category, seconds, last_seen, call, frames)
        };
        let stacks = table.stacks.into_iter().map(store).collect();
        Self { frames: table.frames.into_iter().collect(), stacks }
    }
}

impl TryFrom<StoredTable> for StackTable {
    type Error = &'static str;

    fn try_from(stored: StoredTable) -> Result<Self, Self::Error> {
        let mut table = Self::default();
        let intern = |frame| table.frames.insert_full(frame).0 as u32;
        let positions = stored.frames.into_iter().map(intern).collect_vec();
        for (role, category, seconds, last_seen, mut call, mut frames) in stored.stacks {
            for frame in frames.iter_mut().chain(&mut call) {
                *frame = *positions.get(*frame as usize).ok_or("a stack has an unknown frame")?;
            }
            let stack = Stack { role, category, frames, call };
            table.add_by_positions(stack, StackTime { seconds, last_seen });
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, line: u32, origin: Origin) -> Frame {
        Frame { function: function.to_owned(), file: "a.c".to_owned(), line: Some(line), origin }
    }

    fn stack<'a>(frames: &[&'a Frame]) -> Stack<&'a Frame> {
        let call = frames.last().copied().filter(|frame| frame.origin == Origin::Library);
        Stack { role: ThreadRole::Lead, category: Category::Mpi, frames: frames.to_vec(), call }
    }

    #[test]
    fn the_place_is_the_innermost_frame_that_is_most_the_users_own() {
        let main = frame("main", 1, Origin::Own);
        let step = frame("step", 2, Origin::Own);
        let solver = frame("solver", 3, Origin::Installed);
        let stripped = Frame::unnamed(Some(0x40), "solver".to_owned(), Origin::Installed);
        let call = frame("MPI_Wait", 4, Origin::Library);
        assert_eq!(stack(&[&main, &step, &solver, &call]).place(), Some(&step));
        assert_eq!(stack(&[&solver, &stripped, &call]).place(), Some(&solver));
        assert_eq!(stack(&[&stripped]).place().unwrap().location(), "solver+0x40");
        assert_eq!(stack(&[&call]).place(), None);
    }

    #[test]
    fn shrinking_keeps_the_time_of_every_place_and_the_heaviest_stack_whole() {
        let call = frame("MPI_Wait", 0, Origin::Library);
        let places = [1, 2, 3].map(|line| frame("step", line, Origin::Own));
        let mut table = StackTable::default();
        for line in 0..300 {
            let caller = frame("main", line, Origin::Own);
            let time = StackTime { seconds: f64::from(line), last_seen: 0.0 };
            table.add(&stack(&[&caller, &places[line as usize % 3], &call]), time);
        }
        let by_place = |table: &StackTable| {
            let times = table.iter().map(|(stack, time)| (stack.place().cloned(), time.seconds));
            times.into_grouping_map().sum()
        };
        let before = by_place(&table);
        table.shrink_to(10);
        assert_eq!((table.len(), by_place(&table)), (8, before));
        assert_eq!(table.iter().next().unwrap().0.frames[0].line, Some(299));
        assert_eq!(table.frames.len(), 9);
    }

    #[test]
    fn a_stored_stack_must_not_point_past_its_frames() {
        let stored = |frame| {
            format!(
                r#"{{"frames":[["f","a.c",1,"own"]],"stacks":[["lead","mpi",1.5,2.0,null,[{frame}]]]}}"#
            )
        };
        let table: StackTable = serde_json::from_str(&stored(0)).unwrap();
        assert_eq!(serde_json::to_string(&table).unwrap(), stored(0));
        assert!(serde_json::from_str::<StackTable>(&stored(1)).is_err());
    }
}
