//! The screen of a run.

use itertools::Itertools;
use rankwise_analysis::format::whole_percent;
use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

use super::graphs::{self, Graph};
use super::panels::{Canvas, Need, Part};
use super::style::{self, ALARM};
use super::{findings, log, ranks, tasks};
use crate::view::{Panel, RunView, TaskView, is_hung};

/// Returns the run's name, and how many of its tasks are in each state.
pub(super) fn summary(run: &RunView) -> Line<'static> {
    let mut line = Line::from(rankwise_model::shortened(run.run.name(), 40).bold());
    let hung = run.statuses().iter().filter(|task| is_hung(task)).count();
    if hung > 0 {
        line.push_span(Span::styled(format!("  {hung} hung"), ALARM));
    }
    let others = run.statuses().iter().filter(|task| !is_hung(task));
    for (state, count) in others.counts_by(|task| task.outcome.state).into_iter().sorted() {
        line.push_span(Span::styled(format!("  {count} {state}"), style::of_state(state)));
    }
    let directory = run.run.directory().file_name().unwrap_or_default();
    line.push_span(format!("  {}", directory.display()));
    line
}

pub(super) fn needs(run: &RunView, width: u16) -> Vec<Need> {
    let mut needs = vec![tasks::need(run), ranks::need(run, width)];
    if run.task.history.newest_first().next().is_some() {
        needs.push(Need::of_graphs(0));
    }
    needs.push(findings::need(run, width));
    needs.extend(run.run.job().map(|_| log::need(&run.task)));
    needs
}

pub(super) fn draw(run: &mut RunView, canvas: &mut Canvas, area: Rect) {
    for (part, area) in canvas.arrange(&needs(run, area.width), area) {
        match part {
            Part::Panel(Panel::Tasks) => tasks::draw(run, canvas, area),
            Part::Panel(Panel::Ranks) => ranks::draw(run, canvas, area),
            Part::Panel(Panel::Findings) => findings::draw(run, canvas, area),
            Part::Panel(_) => log::draw(&mut run.task, canvas, area),
            Part::Graphs(_) => {
                let interval = run.task.nodes.as_ref().map(|nodes| nodes.interval);
                graphs::draw(&graphs_of(&run.task), interval.unwrap_or_default(), canvas, area);
            }
        }
    }
}

/// Returns the graphs of the means over the task's ranks, with the most telling first.
fn graphs_of(task: &TaskView) -> Vec<Graph> {
    let history = || task.history.newest_first();
    let ranks = history().map(|means| means.rank.as_ref());
    let (times, cores): (Vec<_>, Vec<_>) =
        ranks.map(|rank| rank.map(|it| (it.time, it.cpu_cores)).unwrap_or_default()).unzip();
    let gpus = history().map(|means| means.gpu.as_ref()).collect_vec();

    let scale = cores.iter().flatten().fold(1.0, |peak: f64, cores| peak.max((cores - 0.1).ceil()));
    let figure = cores.first().copied().flatten().map(whole_percent).unwrap_or_default();
    let of_scale =
        if scale > 1.0 { format!(" of {}", whole_percent(scale)) } else { String::new() };
    let mut graphs = vec![Graph::Shares {
        name: "CPU",
        figure: figure + &of_scale,
        shares: cores.iter().map(|cores| cores.map(|cores| cores / scale)).collect(),
        colour: |_| Color::Cyan,
    }];
    if gpus.iter().any(Option::is_some) {
        graphs.splice(..0, Graph::of_gpus(&gpus));
    }
    if times.iter().any(|time| time.total() > 0.0) {
        graphs.insert(1, Graph::Time(times));
    }
    graphs
}
