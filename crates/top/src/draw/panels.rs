//! Stacks a screen's panels in one frame, and shares out the lines among them.

use std::ops::Range;
use std::time::{Duration, Instant};

use rankwise_stacks::rounded_duration;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::symbols::merge::MergeStrategy;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::style::{ACCENT, FAINT, Palette, WARNING};
use crate::view::Panel;

/// A panel's border and padding take this many columns.
const FRAME_WIDTH: u16 = 4;
const SMALLEST_GRAPH: usize = 3;
const LARGEST_GRAPH: usize = 8;
/// Older data is marked.
const FRESH: Duration = Duration::from_secs(10);

pub(super) struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub palette: Palette,
    pub now: Instant,
    /// A plain frame has no focus.
    pub focus: Option<Panel>,
    pub is_zoomed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Panel(Panel),
    /// The row of graphs with this number. It is shown only if all panels have enough lines.
    Graphs(usize),
}

/// The lines that a part needs inside its borders.
#[derive(Debug, Clone, Copy)]
pub(super) struct Need {
    part: Part,
    enough: usize,
    all: usize,
}

impl Need {
    pub(super) fn of_panel(panel: Panel, enough: usize, all: usize) -> Self {
        Self { part: Part::Panel(panel), enough: enough.min(all), all }
    }

    pub(super) fn of_graphs(row: usize) -> Self {
        Self { part: Part::Graphs(row), enough: 0, all: LARGEST_GRAPH }
    }

    fn is_panel(&self) -> bool {
        matches!(self.part, Part::Panel(_))
    }
}

/// Returns the height at which all panels are whole, without any graphs.
pub(super) fn full_height(needs: &[Need]) -> usize {
    1 + needs.iter().filter(|need| need.is_panel()).map(|need| 1 + need.all).sum::<usize>()
}

pub(super) fn inner_width(width: u16) -> usize {
    width.saturating_sub(FRAME_WIDTH).max(1).into()
}

/// Returns the lines of each part, which are 0 for one that is left out. Each part that is shown
/// also takes a line for its upper border, out of `room`.
fn share_lines(needs: &[Need], mut room: usize, has_graphs: bool) -> Vec<usize> {
    let mut lines = vec![0; needs.len()];
    let open = |lines: &mut [usize], is_due: fn(&Need) -> bool, least: usize, room: &mut usize| {
        for (lines, _) in lines.iter_mut().zip(needs).filter(|(_, need)| is_due(need)) {
            if *room > least {
                *lines = least;
                *room -= least + 1;
            }
        }
    };
    let grow = |lines: &mut [usize], limit: fn(&Need) -> usize, room: &mut usize| loop {
        let before = *room;
        for (lines, need) in lines.iter_mut().zip(needs) {
            if *room > 0 && (1..limit(need)).contains(lines) {
                *lines += 1;
                *room -= 1;
            }
        }
        if *room == before {
            break;
        }
    };
    open(&mut lines, Need::is_panel, 1, &mut room);
    grow(&mut lines, |need| need.enough, &mut room);
    if has_graphs {
        open(&mut lines, |need| !need.is_panel(), SMALLEST_GRAPH, &mut room);
    }
    grow(&mut lines, |need| need.all, &mut room);
    if let Some(last) = lines.iter_mut().rfind(|lines| **lines > 0) {
        *last += room;
    }
    lines
}

impl Canvas<'_> {
    /// Returns the parts that are shown, each with its area. Neighbours share a border.
    pub(super) fn arrange(&self, needs: &[Need], area: Rect) -> Vec<(Part, Rect)> {
        if let Some(focus) = self.focus.filter(|_| self.is_zoomed) {
            return vec![(Part::Panel(focus), area)];
        }
        let lines = share_lines(needs, area.height.saturating_sub(1).into(), self.focus.is_some());
        let mut y = area.y;
        let shown = needs.iter().zip(lines).filter(|&(_, lines)| lines > 0);
        let place = |(need, lines): (&Need, usize)| {
            let part = Rect { y, height: lines as u16 + 2, ..area };
            y += part.height - 1;
            (need.part, part)
        };
        shown.map(place).collect()
    }

    /// Draws a panel's border, with its `name` and `details` on the left and `remarks` on the right.
    pub(super) fn frame(
        &mut self,
        area: Rect,
        panel: Panel,
        name: &str,
        details: String,
        remarks: Vec<Span<'static>>,
    ) {
        let style = if self.focus == Some(panel) { ACCENT.reversed() } else { ACCENT };
        let mut title = Line::from(Span::styled(format!(" {name} "), style));
        if !details.is_empty() {
            title.push_span(format!(" {details} "));
        }
        let remarks = remarks.into_iter().flat_map(|remark| [" ".into(), remark, " ".into()]);
        let remarks = Line::from_iter(remarks).right_aligned().fg(Color::Reset);
        titled_block(title).title(remarks).render(area, self.buffer);
    }

    /// Fills a panel with a message in place of its table.
    pub(super) fn message(&mut self, area: Rect, message: &str, style: Style) {
        let lines = textwrap::wrap(message, inner_width(area.width));
        for (line, row) in lines.into_iter().zip(inside(area).rows()) {
            Line::styled(line, style).render(row, self.buffer);
        }
    }
}

pub(super) fn titled_block(title: Line<'_>) -> Block<'_> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(FAINT)
        .merge_borders(MergeStrategy::Fuzzy)
        .title(title.fg(Color::Reset))
}

/// Returns the area for a panel's content.
pub(super) fn inside(area: Rect) -> Rect {
    Block::bordered().padding(Padding::horizontal(1)).inner(area)
}

/// Says which rows are on the screen, unless all are.
pub(super) fn position_remark(window: &Range<usize>, length: usize) -> Option<Span<'static>> {
    let text = format!("{}-{} of {length}", window.start + 1, window.end);
    (!window.is_empty() && window.len() < length).then(|| text.into())
}

pub(super) fn age_remark(age: Duration) -> Span<'static> {
    let text = format!("{} old", rounded_duration(age.as_secs_f64()));
    Span::styled(text, if age > FRESH { WARNING.bold() } else { Style::new() })
}
