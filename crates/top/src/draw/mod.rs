//! Draws the view. The same state and moment always give the same frame.

mod bars;
mod chrome;
mod columns;
mod findings;
mod gpu_columns;
mod graphs;
mod log;
mod node;
mod panels;
mod ranks;
mod run;
mod style;
mod tasks;

use std::time::Instant;

use jiff::civil::Time;
use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Color;
use ratatui::widgets::Widget;

use self::panels::Canvas;
pub use self::style::Palette;
use crate::view::{Screen, View};

/// A plain frame is cut off after this many lines.
const MAX_PLAIN_LINES: u16 = 20_000;

pub(crate) struct Moment {
    pub instant: Instant,
    pub clock: Time,
}

pub(crate) fn interactive(view: &mut View, buffer: &mut Buffer, palette: Palette, now: &Moment) {
    let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
    let [header, body, footer] = buffer.area.layout(&Layout::vertical(rows));
    let (focus, is_zoomed) = (Some(view.focus), view.is_zoomed);
    let mut canvas = Canvas { buffer, palette, now: now.instant, focus, is_zoomed };
    draw_screen(view, &mut canvas, header, body, now.clock);
    chrome::keys(view, footer.width).render(footer, buffer);
    if view.shows_help {
        chrome::draw_help(buffer, palette);
    }
    for cell in &mut buffer.content {
        make_harmless(cell);
        if palette == Palette::Monochrome {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
}

pub(crate) fn plain(view: &mut View, width: u16, now: &Moment) -> String {
    let needs = match &view.run {
        Some(run) if view.screen == Screen::Run => run::needs(run, width),
        _ => node::needs(&view.node, width),
    };
    let height = panels::full_height(&needs).min(MAX_PLAIN_LINES.into()) as u16;
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, 1 + height));
    let mut canvas = Canvas {
        buffer: &mut buffer,
        palette: Palette::Monochrome,
        now: now.instant,
        focus: None,
        is_zoomed: false,
    };
    let (header, body) = (Rect::new(0, 0, width, 1), Rect::new(0, 1, width, height));
    draw_screen(view, &mut canvas, header, body, now.clock);
    let mut text = String::new();
    for row in buffer.content.chunks_mut(width.into()) {
        let mut cells = row.iter_mut();
        while let Some(cell) = cells.next() {
            make_harmless(cell);
            text += cell.symbol();
            // A wide character covers the next cell too.
            if cell.symbol().cell_width() > 1 {
                cells.next();
            }
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

fn draw_screen(view: &mut View, canvas: &mut Canvas, header: Rect, body: Rect, clock: Time) {
    let summary = match &mut view.run {
        Some(run) if view.screen == Screen::Run => {
            run::draw(run, canvas, body);
            run::summary(run)
        }
        _ => {
            node::draw(&mut view.node, canvas, body);
            node::summary(&view.node)
        }
    };
    chrome::draw_header(summary, clock, header, canvas.buffer);
}

/// Removes what would steer the terminal, or turn the direction of its text. Names, messages and
/// logs are users' text, and all of them end up in cells.
fn make_harmless(cell: &mut Cell) {
    let is_harmful = |character: char| {
        character.is_control()
            || matches!(character, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if cell.symbol().contains(is_harmful) {
        let rest = cell.symbol().replace(is_harmful, "");
        cell.set_symbol(if rest.is_empty() { " " } else { &rest });
    }
}
