//! What is around the panels: the first line, the line of keys, and the help.

use jiff::civil::Time;
use rankwise_model::profile::Category;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Clear, Widget};

use super::panels::{inside, titled_block};
use super::style::{self, ACCENT, Palette};
use crate::view::{Panel, Screen, View};

const HELP_WIDTH: u16 = 74;
const HELP: [(&str, &str); 9] = [
    ("↑ ↓  j k", "choose a task, or scroll; also PgUp, PgDn, Home and End"),
    ("← →", "choose the previous or the next task, from any panel"),
    ("Tab", "go to the next panel"),
    ("Enter", "let the panel fill the screen; Esc goes back"),
    ("s", "sort the tasks by state or by a metric, and the ranks"),
    ("", "with those first that may hold up the others"),
    ("n", "switch between the run and this node"),
    ("?", "show this help; any key closes it"),
    ("q", "quit"),
];

/// The parts of the `summary` that do not fit are left out whole.
pub(super) fn draw_header(mut summary: Line, clock: Time, area: Rect, buffer: &mut Buffer) {
    let clock = clock.strftime(" %H:%M:%S").to_string();
    let name = Span::styled(" rankwise top ", ACCENT);
    let widths = [name.width() + 1, clock.len()].map(|width| Constraint::Length(width as u16));
    let layout = Layout::horizontal([widths[0], Constraint::Fill(1), widths[1]]);
    let [left, middle, right] = area.layout(&layout);
    name.render(left, buffer);
    while summary.spans.len() > 1 && summary.width() > middle.width.into() {
        summary.spans.pop();
    }
    summary.render(middle, buffer);
    Line::from(clock).render(right, buffer);
}

/// Returns the keys that have an effect now, as far as they fit.
pub(super) fn keys(view: &View, width: u16) -> Line<'static> {
    let is_run = view.screen == Screen::Run;
    let has_tasks = is_run && view.run.as_ref().is_some_and(|run| run.run.task_count() > 1);
    let keys = [
        (true, "q", "quit"),
        (true, "?", "help"),
        (true, "↑↓", if view.focus == Panel::Tasks { "task" } else { "scroll" }),
        (has_tasks && view.focus != Panel::Tasks, "←→", "task"),
        (true, "Tab", "panel"),
        (true, "Enter", if view.is_zoomed { "back" } else { "zoom" }),
        (matches!(view.focus, Panel::Tasks | Panel::Ranks), "s", "sort"),
        (view.run.is_some(), "n", if is_run { "node" } else { "run" }),
    ];
    let mut line = Line::default();
    for (_, key, effect) in keys.into_iter().filter(|&(applies, ..)| applies) {
        let hint =
            Line::from(vec![Span::styled(format!(" {key}"), ACCENT), format!(" {effect} ").into()]);
        if line.width() + hint.width() <= width.into() {
            line.extend(hint);
        }
    }
    line
}

pub(super) fn draw_help(buffer: &mut Buffer, palette: Palette) {
    let key_line = |(keys, effect): (&str, &'static str)| {
        Line::from(vec![Span::styled(format!("{keys:11}"), ACCENT), effect.into()])
    };
    let mut text = Text::from_iter(HELP.map(key_line));
    text.extend([Line::default(), Line::from("Where a rank's time goes".bold())]);
    for categories in Category::ALL.chunks(4) {
        let entry = |&category: &Category| {
            let symbol = palette.symbol_of(category, "▇").repeat(2);
            [symbol.fg(style::of_category(category)), format!(" {category:14}").into()]
        };
        text.push_line(Line::from_iter(categories.iter().flat_map(entry)));
    }
    text.extend(["", "CPU is 100% for each busy core. A silent node has stopped answering."]);

    let height = Constraint::Length(text.height() as u16 + 2);
    let area = buffer.area.centered(Constraint::Length(HELP_WIDTH), height);
    Clear.render(area, buffer);
    titled_block(Line::from(Span::styled(" Help ", ACCENT)))
        .border_style(ACCENT)
        .render(area, buffer);
    text.render(inside(area), buffer);
}
