//! Graphs of the time since `top` began to look, with the newest value on the right.

use std::time::Duration;

use rankwise_analysis::format::whole_percent;
use rankwise_model::live::GpuReading;
use rankwise_model::profile::Breakdown;
use rankwise_stacks::rounded_duration;
use ratatui::layout::{Constraint, Layout, Margin, Rect, Spacing};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{RenderDirection, Sparkline, SparklineBar, Widget};

use super::bars::{cells_of, largest_categories, memory_of_total};
use super::panels::{Canvas, titled_block};
use super::style::{self, ACCENT};

const NARROWEST_GRAPH: u16 = 36;
/// A sparkline takes whole numbers.
const FULL_SCALE: f64 = 1000.0;

/// The values are in the order from the newest to the oldest.
pub(super) enum Graph {
    Shares {
        name: &'static str,
        figure: String,
        shares: Vec<Option<f64>>,
        colour: fn(f64) -> Color,
    },
    Time(Vec<Breakdown>),
}

impl Graph {
    /// Returns a graph whose title has its newest share.
    pub(super) fn of_shares(
        name: &'static str,
        shares: impl Iterator<Item = Option<f64>>,
        colour: fn(f64) -> Color,
    ) -> Self {
        let shares = Vec::from_iter(shares);
        let figure = shares.first().copied().flatten().map(whole_percent).unwrap_or_default();
        Self::Shares { name, figure, shares, colour }
    }

    /// Returns the graphs of the utilization and the memory of GPUs.
    pub(super) fn of_gpus(means: &[Option<&GpuReading>]) -> [Self; 2] {
        let busy = means.iter().map(|&gpu| Some(gpu?.busy_pct? / 100.0));
        let used = means.first().and_then(|&gpu| gpu?.memory_used_mib.zip(gpu?.memory_mib));
        let figure = used.map(|(used, total)| memory_of_total(used, total));
        let memory = Self::Shares {
            name: "GPU memory",
            figure: figure.unwrap_or_default(),
            shares: means.iter().map(|&gpu| gpu?.memory_share()).collect(),
            colour: style::of_memory,
        };
        [Self::of_shares("GPU utilization", busy, style::of_utilization), memory]
    }
}

/// Draws as many of the graphs side by side as have room, the first ones first. Their values are
/// an `interval` apart.
pub(super) fn draw(graphs: &[Graph], interval: Duration, canvas: &mut Canvas, area: Rect) {
    let count = graphs.len().min((area.width / NARROWEST_GRAPH).max(1).into());
    let layout = Layout::horizontal(vec![Constraint::Fill(1); count]).spacing(Spacing::Overlap(1));
    for (graph, &area) in graphs.iter().zip(layout.split(area).iter()) {
        let inside = area.inner(Margin::new(1, 1));
        let mut title = Line::default();
        match graph {
            Graph::Shares { name, figure, shares, colour } => {
                title.extend([Span::styled(format!(" {name} "), ACCENT), figure.into()]);
                draw_shares(shares, *colour, canvas, inside);
            }
            Graph::Time(times) => {
                title.push_span(Span::styled(" Time", ACCENT));
                let room = usize::from(inside.width).saturating_sub(title.width() + 2);
                title.push_span(" ");
                title.extend(largest_categories(&times.first().copied().unwrap_or_default(), room));
                draw_times(times, canvas, inside);
            }
        }
        title.push_span(" ");
        let span =
            format!(" {} ", rounded_duration(interval.as_secs_f64() * f64::from(inside.width)));
        let has_room = title.width() + span.len() < inside.width.into();
        let span = Line::from(if has_room { span } else { String::new() }).right_aligned();
        titled_block(title).title(span).render(area, canvas.buffer);
    }
}

fn draw_shares(shares: &[Option<f64>], colour: fn(f64) -> Color, canvas: &mut Canvas, area: Rect) {
    // The lowest step stands for 0 too, which tells it from a time without values.
    let lowest = FULL_SCALE / f64::from(8 * area.height.max(1));
    let bar = |share: &Option<f64>| {
        let height = share.map(|share| (share * FULL_SCALE).max(lowest).ceil() as u64);
        SparklineBar::from(height).style(share.map(|share| Style::from(colour(share))))
    };
    Sparkline::default()
        .data(shares.iter().take(area.width.into()).map(bar))
        .max(FULL_SCALE as u64)
        .direction(RenderDirection::RightToLeft)
        .render(area, canvas.buffer);
}

/// Stacks the categories in each column, from the bottom up.
fn draw_times(times: &[Breakdown], canvas: &mut Canvas, area: Rect) {
    for (time, x) in times.iter().zip((area.left()..area.right()).rev()) {
        // A cell shows two categories: one in its lower half, and the other as its background.
        let halves = cells_of(time, 2 * usize::from(area.height));
        let halves = Vec::from_iter(halves.flat_map(|(it, count)| std::iter::repeat_n(it, count)));
        for (&[lower, upper], y) in
            halves.as_chunks().0.iter().zip((area.top()..area.bottom()).rev())
        {
            canvas.buffer[(x, y)]
                .set_symbol(canvas.palette.symbol_of(lower, "▄"))
                .set_fg(style::of_category(lower))
                .set_bg(style::of_category(upper));
        }
    }
}
