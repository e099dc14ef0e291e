//! The panel of the tasks.

use rankwise_analysis::format::rate;
use rankwise_exec::JobRun;
use rankwise_model::hardware::HostList;
use rankwise_model::job::TaskStatus;
use rankwise_model::shortened;
use rankwise_report::task_note;
use rankwise_stacks::rounded_duration;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Span;

use super::bars::clock_time;
use super::columns::{Column, Priority, draw_table};
use super::panels::{Canvas, Need, age_remark, inside, position_remark};
use super::style::{self, ALARM, FAINT};
use crate::view::{Panel, RunView, TaskOrder, is_hung};

const ENOUGH_TASKS: usize = 4;
/// More tasks are shown only when the panel is zoomed, since the other panels need the room.
const MOST_TASKS: usize = 24;
const LONGEST_METRIC: usize = 8;
const LONGEST_VALUE: usize = 24;

pub(super) fn need(run: &RunView) -> Need {
    Need::of_panel(Panel::Tasks, 1 + ENOUGH_TASKS, 1 + MOST_TASKS.min(run.run.task_count()))
}

pub(super) fn draw(run: &mut RunView, canvas: &mut Canvas, area: Rect) {
    let page = inside(area).height.saturating_sub(1).into();
    let position = run.chosen_position();
    let window = run.scroll.window_around(position, run.sorted.len(), page);
    let age = run.tasks.as_ref().map(|it| canvas.now.saturating_duration_since(it.read_at));
    let is_going = run.statuses().iter().any(|task| !task.outcome.state.is_final());
    let remarks = position_remark(&window, run.sorted.len()).into_iter();
    let remarks = remarks.chain(age.filter(|_| is_going).map(age_remark)).collect();
    let order = match run.order {
        TaskOrder::Index => String::new(),
        TaskOrder::State => "by state".to_owned(),
        TaskOrder::Metric(position) => {
            format!("by {}", run.metric_at(position).unwrap_or_default().0)
        }
    };
    canvas.frame(area, Panel::Tasks, "Tasks", order, remarks);
    let Some(age) = age else {
        return canvas.message(area, "Reading the record, and asking the scheduler...", FAINT);
    };

    let marks_choice = run.sorted.len() > 1 && canvas.focus.is_some();
    let rows = window.map(|at| {
        let is_marked = marks_choice && at == position;
        let style = if is_marked { Style::new().fg(Color::Cyan).reversed() } else { Style::new() };
        (&run.statuses()[run.sorted[at]], style)
    });
    let rows = Vec::from_iter(rows);
    draw_table(&columns(run, age.as_secs_f64()), &rows, inside(area), canvas.buffer);
}

/// The times are advanced by the `age` of the states, so that they run on between two readings.
fn columns<'a>(run: &'a RunView, age: f64) -> Vec<Column<'a, &'a TaskStatus>> {
    use Priority::*;
    let state = |task: &&TaskStatus| match task.outcome.state {
        _ if is_hung(task) => Some(Span::styled("hung", ALARM)),
        state => Some(Span::styled(state.to_string(), style::of_state(state))),
    };
    let time = move |task: &&TaskStatus| {
        let elapsed = task.progress().map(|progress| progress.elapsed_seconds + age);
        Some(clock_time(elapsed.or(task.latest.as_ref()?.seconds)?))
    };
    let last_output = |task: &&TaskStatus| {
        Some(format!("{} ago", rounded_duration(task.progress()?.output_age_seconds?)))
    };
    let nodes = |task: &&TaskStatus| {
        let hosts = Some(&task.latest.as_ref()?.hosts).filter(|hosts| !hosts.is_empty())?;
        Some(shortened(&HostList::from_iter(hosts).to_string(), LONGEST_VALUE))
    };
    let attempt = |task: &&TaskStatus| (task.attempts > 1).then(|| task.attempts.to_string());

    let mut columns =
        vec![Column::number("task", Essential, |task: &&TaskStatus| Some(task.index.to_string()))];
    columns.extend(run.run.job().into_iter().flat_map(parameter_columns));
    columns.push(Column::text("state", Essential, state));
    columns.push(Column::number("time", Essential, time));
    for (position, (name, _)) in (0..).map_while(|at| run.metric_at(at)).enumerate() {
        let is_first = position == 0 || run.order == TaskOrder::Metric(position);
        let value = move |task: &&TaskStatus| Some(metric_text(task.metric(name)?).bold());
        columns.push(Column::number(name, if is_first { Essential } else { High }, value));
    }
    columns.extend([
        Column::number("attempt", Low, attempt),
        Column::number("last output", Low, last_output),
        Column::text("job", Low, |task: &&TaskStatus| task.job.clone()),
        Column::text("nodes", Low, nodes),
        Column::prose("note", Medium, (20, usize::MAX), |task: &&TaskStatus| task_note(task)),
    ]);
    columns
}

fn parameter_columns<'a>(JobRun { job, .. }: &'a JobRun) -> Vec<Column<'a, &'a TaskStatus>> {
    let column = |name: &'a str| {
        Column::text(name, Priority::High, move |status: &&TaskStatus| {
            let task = job.task(status.index);
            let (_, value) = task.params.iter().find(|(own, _)| *own == name)?;
            Some(shortened(&value.to_string(), LONGEST_VALUE))
        })
    };
    let repeat = |status: &&TaskStatus| {
        (job.repeats() > 1).then(|| job.task(status.index).repeat.to_string())
    };
    let repeat = Column::number("repeat", Priority::Medium, repeat);
    job.parameter_names().map(column).chain([repeat]).collect()
}

/// Keeps the digits that the program has printed, unless they are many. A count keeps all.
fn metric_text(value: f64) -> String {
    let exact = value.to_string();
    let is_count = value.fract() == 0.0 && value.abs() < 1e15;
    if is_count || exact.len() <= LONGEST_METRIC { exact } else { rate(value) }
}
