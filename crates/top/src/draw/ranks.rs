//! The panel of the chosen task's ranks.

use std::time::Instant;

use rankwise_analysis::format::whole_percent;
use rankwise_model::counted;
use rankwise_model::hardware::short_host;
use rankwise_model::job::State;
use rankwise_model::live::UNASKED_INTERVAL;
use rankwise_model::profile::Breakdown;
use rankwise_stacks::rounded_duration;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use super::bars::{largest_categories, memory, time_bar};
use super::columns::{Column, Priority, draw_table};
use super::gpu_columns::{gpu_columns, throttling};
use super::panels::{Canvas, Need, age_remark, inner_width, inside, position_remark};
use super::style::{ALARM, FAINT, Palette, WARNING};
use crate::feed::{Pace, Presence};
use crate::view::{Panel, RankOrder, RankRow, RunView, TaskView};

const ENOUGH_ROWS: usize = 8;
const BAR_WIDTH: usize = 12;

pub(super) fn need(run: &RunView, width: u16) -> Need {
    match run.task.rows().len() {
        0 => {
            let lines = textwrap::wrap(&why_no_ranks(run), inner_width(width)).len();
            Need::of_panel(Panel::Ranks, lines, lines)
        }
        rows => {
            let heading = heading_lines(&run.task);
            Need::of_panel(Panel::Ranks, heading + ENOUGH_ROWS, heading + rows)
        }
    }
}

/// Below the titles, several rows have one with their means.
fn heading_lines(task: &TaskView) -> usize {
    if task.rows().len() > 1 { 2 } else { 1 }
}

pub(super) fn draw(run: &mut RunView, canvas: &mut Canvas, area: Rect) {
    let name = run.chosen().map_or("Task".to_owned(), |task| format!("Task {}", task.index));
    let length = run.task.rows().len();
    if length == 0 {
        canvas.frame(area, Panel::Ranks, &name, String::new(), Vec::new());
        return canvas.message(area, &why_no_ranks(run), Style::new());
    }
    let task = &mut run.task;
    let page = usize::from(inside(area).height).saturating_sub(heading_lines(task));
    let window = task.ranks_scroll.window(length, page);
    let mut remarks = Vec::from_iter(position_remark(&window, length));
    remarks.extend(freshness(task, canvas.now));
    canvas.frame(area, Panel::Ranks, &name, details(task), remarks);

    let means = (length > 1).then(|| (task.means.row(), Style::new().bold()));
    let rows = task.rows().skip(window.start).take(window.len()).map(|row| match row.presence() {
        Presence::Reporting => (row, Style::new()),
        Presence::Silent => (row, Style::new().fg(Color::Red)),
        Presence::Exited => (row, FAINT),
    });
    let rows = Vec::from_iter(means.into_iter().chain(rows));
    let columns = columns(canvas.palette, canvas.now, &period(task));
    draw_table(&columns, &rows, inside(area), canvas.buffer);
}

/// Says what time the breakdowns cover, in steps that keep the title still.
fn period(task: &TaskView) -> String {
    if task.nodes.as_ref().is_some_and(|nodes| nodes.pace == Pace::WholeRun) {
        return "time".to_owned();
    }
    match &task.means.rank {
        Some(mean) => format!("last {} s", (mean.time.total() / 5.0).round().max(1.0) * 5.0),
        None => "time".to_owned(),
    }
}

fn why_no_ranks(run: &RunView) -> String {
    let Some(task) = run.chosen() else { return String::new() };
    let is_watched = run.run.job().is_none_or(|run| run.job.watch);
    let cause = task.outcome.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    match task.outcome.state {
        State::Pending => format!("The task is pending{}.", cause.trim_end_matches('.')),
        _ if !is_watched => "The job has watch = false, so its ranks are not sampled.".to_owned(),
        _ if task.latest.is_some() && run.task.nodes.is_none() => "Reading...".to_owned(),
        State::Running => "No rank has reported yet.".to_owned(),
        _ => "No rank was sampled.".to_owned(),
    }
}

fn details(task: &TaskView) -> String {
    let nodes = task.node_states();
    let ranks: usize = nodes.iter().map(|node| node.reading.ranks.len()).sum();
    let order = match task.order {
        RankOrder::Number => "",
        RankOrder::LeastCommunication => ", least communication first",
        RankOrder::LeastGpuUtilization => ", least utilization first",
        RankOrder::MostGpuMemory => ", most GPU memory first",
    };
    format!("{} on {}{order}", counted(ranks, "rank"), counted(nodes.len(), "node"))
}

/// Gives the age of the oldest reading, and counts the nodes that are left out of it for their silence.
fn freshness(task: &TaskView, now: Instant) -> Vec<Span<'static>> {
    let Some(nodes) = &task.nodes else { return Vec::new() };
    let with = |presence| nodes.states.iter().filter(move |node| node.presence == presence);
    let mut remarks = Vec::new();
    match nodes.pace {
        Pace::WholeRun => return vec!["means of the run, peak memory".into()],
        Pace::Unasked => {
            let remark = format!("read-only: every {} s", UNASKED_INTERVAL.as_secs());
            remarks.push(Span::styled(remark, WARNING));
        }
        Pace::Asked => {}
    }
    if let silent @ 1.. = with(Presence::Silent).count() {
        remarks.push(Span::styled(format!("{} silent", counted(silent, "node")), ALARM));
    }
    remarks.extend(with(Presence::Reporting).map(|node| node.age_at(now)).max().map(age_remark));
    remarks
}

fn columns<'a>(palette: Palette, now: Instant, period: &str) -> Vec<Column<'a, RankRow<'a>>> {
    use Priority::*;
    let rank = |row: &RankRow| match (row.node, row.rank) {
        (None, _) => Some("mean".to_owned()),
        (_, rank) => Some(rank.map_or("-".to_owned(), |rank| rank.rank.to_string())),
    };
    let node = |row: &RankRow| Some(short_host(&row.node?.host).to_owned());
    let gpu = |row: &RankRow| row.node.and(row.gpu).map(|gpu| gpu.number.clone());
    let note = move |row: &RankRow| match row.presence() {
        Presence::Silent if row.node?.presence == Presence::Silent => {
            Some(format!("silent {}", rounded_duration(row.node?.age_at(now).as_secs_f64())).into())
        }
        Presence::Silent => Some("silent".into()),
        Presence::Exited => Some("exited".into()),
        Presence::Reporting => throttling(row.gpu?),
    };
    let cpu = |row: &RankRow| Some(format!("{:>4}", whole_percent(row.rank?.cpu_cores?)));
    let resident = |row: &RankRow| Some(format!("{:>8}", memory(row.rank?.resident_mib?)));

    let mut columns = vec![
        Column::number("step", High, |row: &RankRow| Some(row.rank?.step?.to_string())),
        Column::number("rank", Essential, rank),
        Column::text("node", Essential, node),
        Column::number("GPU", High, gpu),
        Column::text("", Essential, note),
    ];
    columns.extend(gpu_columns(|row: &RankRow| row.gpu, BAR_WIDTH, false));
    columns.extend([
        Column::number("CPU", Essential, cpu),
        Column::number("memory", Low, resident),
        Column::elastic(period, High, (9, 2 * BAR_WIDTH), move |row, width| {
            Some(time_bar(time_of(row)?, palette, width))
        }),
        Column::elastic("", Essential, (15, 32), |row, width| {
            Some(largest_categories(time_of(row)?, width))
        }),
        Column::prose("place", Medium, (24, usize::MAX), |row: &RankRow| row.rank?.place.clone()),
    ]);
    columns
}

fn time_of<'a>(row: &RankRow<'a>) -> Option<&'a Breakdown> {
    Some(&row.rank?.time).filter(|time| time.total() > 0.0)
}
