//! The values that a graph shows.

use std::collections::VecDeque;

/// A graph has a column for each value, and no terminal is wider than this.
const MAX_VALUES: usize = 1000;

pub(crate) struct History<T>(VecDeque<T>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> History<T> {
    pub(crate) fn add(&mut self, value: T) {
        self.0.push_front(value);
        self.0.truncate(MAX_VALUES);
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}
