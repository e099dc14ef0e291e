//! Which rows of a list are on the screen.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

impl Motion {
    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
            Self::PageUp => Self::PageDown,
            Self::PageDown => Self::PageUp,
            Self::First => Self::Last,
            Self::Last => Self::First,
        }
    }
}

/// The length and the page are those of the last frame.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Scroll {
    offset: usize,
    length: usize,
    page: usize,
}

impl Scroll {
    /// Returns where `motion` leads from `position`, in a list whose last position is `last`.
    pub(crate) fn moved(&self, position: usize, motion: Motion, last: usize) -> usize {
        let moved = match motion {
            Motion::Up => position.saturating_sub(1),
            Motion::Down => position + 1,
            Motion::PageUp => position.saturating_sub(self.page),
            Motion::PageDown => position + self.page,
            Motion::First => 0,
            Motion::Last => last,
        };
        moved.min(last)
    }

    pub(crate) fn scroll(&mut self, motion: Motion) {
        self.offset = self.moved(self.offset, motion, self.length.saturating_sub(self.page));
    }

    /// Returns the rows to draw of a list with `length` rows, in `page` lines.
    pub(crate) fn window(&mut self, length: usize, page: usize) -> Range<usize> {
        *self = Self { offset: self.offset.min(length.saturating_sub(page)), length, page };
        self.offset..length.min(self.offset + page)
    }

    /// Does the same, after scrolling as little as shows the row at `position`.
    pub(crate) fn window_around(
        &mut self,
        position: usize,
        length: usize,
        page: usize,
    ) -> Range<usize> {
        self.offset = self.offset.max((position + 1).saturating_sub(page)).min(position);
        self.window(length, page)
    }
}
