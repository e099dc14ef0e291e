//! Tables that show as many of their columns as the terminal has room for.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Alignment, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, Widget};

use super::bars::clipped;

/// From this width on, columns are two spaces apart.
const WIDE_TABLE: u16 = 110;
/// The elastic columns get this much room before any column of a low priority is shown.
const ROOM_BEFORE_LOW_PRIORITY: usize = 40;

/// The order in which columns are given room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Essential,
    High,
    Medium,
    Low,
}

/// Returns a row's cell for a width, or `None` if the row has no value.
type CellOf<'a, R> = Box<dyn Fn(&R, usize) -> Option<Line<'static>> + 'a>;

/// A column is left out if no row on the screen has a value in it.
pub(super) struct Column<'a, R> {
    title: String,
    priority: Priority,
    alignment: Alignment,
    /// The least and the most. Without them, the column is as wide as its content.
    widths: Option<(usize, usize)>,
    cell: CellOf<'a, R>,
}

impl<'a, R> Column<'a, R> {
    pub(super) fn text<T: Into<Line<'static>>>(
        title: &str,
        priority: Priority,
        cell: impl Fn(&R) -> Option<T> + 'a,
    ) -> Self {
        let cell = Box::new(move |row: &R, _| cell(row).map(Into::into));
        Self { title: title.to_owned(), priority, alignment: Alignment::Left, widths: None, cell }
    }

    pub(super) fn number<T: Into<Line<'static>>>(
        title: &str,
        priority: Priority,
        cell: impl Fn(&R) -> Option<T> + 'a,
    ) -> Self {
        Self { alignment: Alignment::Right, ..Self::text(title, priority, cell) }
    }

    /// A column whose cells are drawn to the width that it gets, between the two `widths`.
    pub(super) fn elastic(
        title: &str,
        priority: Priority,
        widths: (usize, usize),
        cell: impl Fn(&R, usize) -> Option<Line<'static>> + 'a,
    ) -> Self {
        let (title, widths) = (title.to_owned(), Some(widths));
        Self { title, priority, alignment: Alignment::Left, widths, cell: Box::new(cell) }
    }

    /// A column of text that is cut off where it does not fit.
    pub(super) fn prose<T: Into<Line<'static>>>(
        title: &str,
        priority: Priority,
        widths: (usize, usize),
        cell: impl Fn(&R) -> Option<T> + 'a,
    ) -> Self {
        Self { widths: Some(widths), ..Self::text(title, priority, cell) }
    }

    /// Returns the least and the most width, or `None` if the column is empty.
    fn measure(&self, rows: &[(R, Style)]) -> Option<(usize, usize)> {
        let least = self.widths.map_or(0, |(least, _)| least);
        let cells = rows.iter().filter_map(|(row, _)| (self.cell)(row, least));
        let content = cells.map(|cell| cell.width()).max()?.max(Line::raw(&self.title).width());
        Some(self.widths.unwrap_or((content, content)))
    }
}

/// Draws a line of titles, and then each row in its style.
pub(super) fn draw_table<R>(
    columns: &[Column<R>],
    rows: &[(R, Style)],
    area: Rect,
    buffer: &mut Buffer,
) {
    let gap = if area.width >= WIDE_TABLE { 2 } else { 1 };
    let shown = fit(columns, rows, area.width.into(), gap.into());
    let titles =
        shown.iter().map(|(column, _)| Line::raw(&column.title).alignment(column.alignment));
    let rows = rows.iter().map(|(row, style)| {
        let cells = shown.iter().map(|&(column, width)| {
            let mut cell = clipped((column.cell)(row, width).unwrap_or_default(), width);
            // A row's own colour, as of a silent rank, takes the place of its cells' colours.
            if style.fg.is_some() {
                cell.style.fg = None;
                cell.spans.iter_mut().for_each(|span| span.style.fg = None);
            }
            cell.alignment(column.alignment)
        });
        Row::new(cells).style(*style)
    });
    Table::new(rows, shown.iter().map(|&(_, width)| width as u16))
        .header(Row::new(titles).bold())
        .column_spacing(gap)
        .render(area, buffer);
}

/// Chooses the columns by their priority, and shares out the rest of the room among the elastic ones.
fn fit<'c, 'a, R>(
    columns: &'c [Column<'a, R>],
    rows: &[(R, Style)],
    width: usize,
    gap: usize,
) -> Vec<(&'c Column<'a, R>, usize)> {
    let mut room = width + gap;
    let mut chosen = Vec::new();
    for (position, column) in columns.iter().enumerate().sorted_by_key(|(_, it)| it.priority) {
        if let Some((least, most)) = column.measure(rows)
            && let Some(rest) = room.checked_sub(least + gap)
            && (column.priority < Priority::Low || rest >= ROOM_BEFORE_LOW_PRIORITY)
        {
            room = rest;
            chosen.push((position, least, most));
        }
    }
    // A column without a limit takes what the others leave.
    for is_unlimited in [false, true] {
        let can_grow = |&(_, width, most): &(usize, usize, usize)| {
            width < most && is_unlimited == (most == usize::MAX)
        };
        while room > 0 && chosen.iter().any(can_grow) {
            for (_, width, _) in chosen.iter_mut().filter(|it| can_grow(it)).take(room) {
                *width += 1;
                room -= 1;
            }
        }
    }
    chosen.into_iter().sorted().map(|(position, width, _)| (&columns[position], width)).collect()
}
