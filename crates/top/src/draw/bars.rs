//! Bars of one line, and the figures beside them.

use rankwise_analysis::format::whole_percent;
use rankwise_model::profile::{Breakdown, Category};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::style::{self, FAINT, Palette};

/// This block leaves a gap to the bar in the line above.
const FILLED: &str = "▇";
const EMPTY: &str = "▁";
const SHORTEST_BAR: usize = 3;
/// A smaller share is within the noise of the recent samples.
const SMALLEST_NAMED_SHARE: f64 = 0.025;

/// Returns a bar for `share`, and then `figure`. The bar is left out where there is no room for it.
pub(super) fn gauge(share: f64, colour: Color, figure: String, width: usize) -> Line<'static> {
    let figure = Span::from(figure);
    let length = width.saturating_sub(figure.width() + 1);
    if length < SHORTEST_BAR {
        return figure.fg(colour).into();
    }
    let filled = (share.clamp(0.0, 1.0) * length as f64).round() as usize;
    let empty = Span::styled(EMPTY.repeat(length - filled), FAINT);
    Line::from(vec![FILLED.repeat(filled).fg(colour), empty, " ".into(), figure])
}

/// Divides `length` cells among the categories. The ends are rounded, so that all cells are used.
pub(super) fn cells_of(time: &Breakdown, length: usize) -> impl Iterator<Item = (Category, usize)> {
    let mut sum = 0.0;
    let mut start = 0;
    time.shares().iter().map(move |(category, share)| {
        sum += share;
        let end = ((sum * length as f64).round() as usize).min(length);
        (category, end - std::mem::replace(&mut start, end))
    })
}

pub(super) fn time_bar(time: &Breakdown, palette: Palette, width: usize) -> Line<'static> {
    let part = |(category, count)| {
        palette.symbol_of(category, FILLED).repeat(count).fg(style::of_category(category))
    };
    cells_of(time, width).map(part).collect()
}

/// Names as many of the largest categories as fit, each in its colour.
pub(super) fn largest_categories(time: &Breakdown, width: usize) -> Line<'static> {
    let mut line = Line::default();
    for (category, share) in time.shares().largest_first() {
        let first = line.spans.is_empty();
        let figure = Span::from(format!("{:>4} ", whole_percent(share)));
        let name = match category {
            // Its grey is too faint for text.
            Category::OtherWait => Span::from(category.to_string()),
            _ => category.to_string().fg(style::of_category(category)),
        };
        if !first
            && (share < SMALLEST_NAMED_SHARE
                || line.width() + figure.width() + name.width() > width)
        {
            break;
        }
        line.extend([figure, name]);
    }
    line
}

/// Cuts a line off at `width`, and then marks that, since the start of a number is another number.
pub(super) fn clipped(line: Line<'_>, width: usize) -> Line<'_> {
    if line.width() <= width {
        return line;
    }
    let mut room = width.saturating_sub(1);
    let mut start = Line::default().style(line.style);
    for grapheme in line.styled_graphemes(Style::new()) {
        let span = Span::styled(grapheme.symbol.to_owned(), grapheme.style);
        let Some(rest) = room.checked_sub(span.width()) else { break };
        room = rest;
        start.push_span(span);
    }
    start.push_span("…");
    start
}

/// Writes a size in at most eight characters.
pub(super) fn memory(mib: f64) -> String {
    match mib {
        ..999.5 => format!("{mib:.0} MiB"),
        ..102_348.0 => format!("{:.1} GiB", mib / 1024.0),
        _ => format!("{:.0} GiB", mib / 1024.0),
    }
}

/// Writes `60.0/79.6 GiB`.
pub(super) fn memory_of_total(used_mib: f64, total_mib: f64) -> String {
    let figure = |gib: f64| format!("{gib:.*}", usize::from(gib < 99.95));
    format!("{}/{} GiB", figure(used_mib / 1024.0), figure(total_mib / 1024.0))
}

/// Writes `4:07` or `12:04:07`.
pub(super) fn clock_time(seconds: f64) -> String {
    let seconds = seconds as u64;
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}
