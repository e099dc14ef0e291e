//! The panel of the end of the chosen task's log.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use super::bars::clipped;
use super::panels::{Canvas, Need, inner_width, inside};
use super::style::{FAINT, WARNING};
use crate::view::{Panel, TaskView};

const ENOUGH_LINES: usize = 3;
/// The log also gets all lines that the other panels leave.
const WANTED_LINES: usize = 10;

pub(super) fn need(task: &TaskView) -> Need {
    let lines = task.log.iter().flatten().map(Vec::len).sum::<usize>();
    Need::of_panel(Panel::Log, ENOUGH_LINES, lines.clamp(1, WANTED_LINES))
}

pub(super) fn draw(task: &mut TaskView, canvas: &mut Canvas, area: Rect) {
    let lines: &[String] =
        task.log.as_ref().and_then(|log| log.as_deref().ok()).unwrap_or_default();
    let from_end = task.log_scroll.window(lines.len(), inside(area).height.into());
    let hidden = (from_end.start > 0).then(|| format!("{} more below", from_end.start));
    let remarks = Vec::from_iter(hidden.map(|text| Span::styled(text, WARNING)));
    canvas.frame(area, Panel::Log, "Log", String::new(), remarks);
    match &task.log {
        Some(Err(cause)) => canvas.message(area, cause, FAINT),
        _ if lines.is_empty() => canvas.message(area, "No output.", FAINT),
        _ => {
            let shown = &lines[lines.len() - from_end.end..lines.len() - from_end.start];
            Text::from_iter(
                shown.iter().map(|line| clipped(Line::raw(line), inner_width(area.width))),
            )
            .render(inside(area), canvas.buffer);
        }
    }
}
