//! The screen of the node on which `top` runs.

use itertools::Itertools;
use rankwise_analysis::format::whole_percent;
use rankwise_model::counted;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::bars::{memory, memory_of_total};
use super::columns::{Column, Priority, draw_table};
use super::gpu_columns::{gpu_columns, throttling};
use super::graphs::{self, Graph};
use super::panels::{Canvas, Need, Part, inner_width, inside, position_remark};
use super::style::{self, ALARM, FAINT};
use crate::feed::{GpuProcessUsage, GpuUsage, SAMPLE_INTERVAL};
use crate::view::{NodeView, Panel};

const MIB: f64 = (1 << 20) as f64;
const ENOUGH_ROWS: usize = 8;
const BAR_WIDTH: usize = 40;
const HOST_GRAPHS: usize = 1;

pub(super) fn summary(node: &NodeView) -> Line<'static> {
    let mut line = Line::from(node.host.clone().bold());
    line.extend(node.usage.driver.iter().map(|driver| format!("  driver {driver}").into()));
    line.extend(node.usage.cpu_share.map(|it| format!("  CPU {}", whole_percent(it)).into()));
    line.extend(host_memory(node).map(|figure| format!("  memory {figure}").into()));
    line
}

fn host_memory(node: &NodeView) -> Option<String> {
    let use_of_memory = node.usage.memory?;
    let [used, total] = [use_of_memory.used_bytes, use_of_memory.total_bytes];
    Some(memory_of_total(used as f64 / MIB, total as f64 / MIB))
}

pub(super) fn needs(node: &NodeView, width: u16) -> Vec<Need> {
    if node.gpus().is_empty() {
        let lines = textwrap::wrap(&why_no_gpus(node), inner_width(width)).len();
        return vec![Need::of_panel(Panel::Gpus, lines, lines), Need::of_graphs(HOST_GRAPHS)];
    }
    vec![
        Need::of_panel(Panel::Gpus, 1 + ENOUGH_ROWS, 1 + node.gpus().len()),
        Need::of_graphs(0),
        Need::of_graphs(HOST_GRAPHS),
        Need::of_panel(Panel::Processes, 1 + ENOUGH_ROWS, 1 + node.usage.processes.len()),
    ]
}

pub(super) fn draw(node: &mut NodeView, canvas: &mut Canvas, area: Rect) {
    for (part, area) in canvas.arrange(&needs(node, area.width), area) {
        match part {
            Part::Panel(Panel::Gpus) => draw_gpus(node, canvas, area),
            Part::Panel(_) => draw_processes(node, canvas, area),
            Part::Graphs(HOST_GRAPHS) => {
                graphs::draw(&host_graphs(node), SAMPLE_INTERVAL, canvas, area)
            }
            Part::Graphs(_) => {
                let means = node.history.newest_first().map(|means| means.gpu.as_ref());
                graphs::draw(&Graph::of_gpus(&means.collect_vec()), SAMPLE_INTERVAL, canvas, area);
            }
        }
    }
}

fn host_graphs(node: &NodeView) -> [Graph; 2] {
    let history = || node.history.newest_first();
    let memory = Graph::Shares {
        name: "Memory",
        figure: host_memory(node).unwrap_or_default(),
        shares: history().map(|means| means.memory_share).collect(),
        colour: style::of_memory,
    };
    [Graph::of_shares("CPU", history().map(|means| means.cpu_share), |_| Color::Cyan), memory]
}

fn why_no_gpus(node: &NodeView) -> String {
    let reason = match (&node.usage.problem, &node.usage.gpus, node.usage.inaccessible_gpus) {
        (Some(problem), ..) => {
            return format!("The GPUs cannot be read: {problem}. Check whether nvidia-smi works.");
        }
        (None, None, _) => return "Asking the GPU driver...".to_owned(),
        (None, Some(_), 0) => "This node has no GPU.".to_owned(),
        (None, Some(_), count) => {
            format!(
                "This node has {}, but none that you may open from here.",
                counted(count, "GPU")
            )
        }
    };
    format!(
        "{reason}\n\
         To see the GPUs of a job on its nodes, run: rankwise top RUN\n\
         To list your runs, run: rankwise list\n\
         To get a shell on a GPU node, run: rankwise shell"
    )
}

fn draw_gpus(node: &mut NodeView, canvas: &mut Canvas, area: Rect) {
    let length = node.gpus().len();
    if length == 0 {
        canvas.frame(area, Panel::Gpus, "GPUs", String::new(), Vec::new());
        return canvas.message(area, &why_no_gpus(node), Style::new());
    }
    let window = node.gpus_scroll.window(length, inside(area).height.saturating_sub(1).into());
    let mut remarks = Vec::from_iter(position_remark(&window, length));
    remarks.extend(node.usage.problem.clone().map(|problem| Span::styled(problem, ALARM)));
    // Where all GPUs are alike, the bars get the room of their names.
    let shared_model = node.gpus().iter().map(|gpu| &gpu.reading.model).all_equal_value().ok();
    let details = match shared_model {
        Some(Some(model)) => format!("{length} x {model}"),
        _ => length.to_string(),
    };
    canvas.frame(area, Panel::Gpus, "GPUs", details, remarks);

    let model = |gpu: &&GpuUsage| gpu.reading.model.clone().filter(|_| shared_model.is_none());
    let note = |gpu: &&GpuUsage| gpu.problem.clone().map(Span::from).or(throttling(&gpu.reading));
    let mut columns = vec![
        Column::number("GPU", Priority::Essential, |it: &&GpuUsage| {
            Some(it.reading.number.clone())
        }),
        Column::text("model", Priority::High, model),
    ];
    columns.extend(gpu_columns(|gpu: &&GpuUsage| Some(&gpu.reading), BAR_WIDTH, true));
    columns.push(Column::prose("note", Priority::Essential, (20, 60), note));
    let style = |gpu: &GpuUsage| gpu.problem.as_ref().map_or(Style::new(), |_| Color::Red.into());
    let rows = node.gpus()[window].iter().map(|gpu| (gpu, style(gpu))).collect_vec();
    draw_table(&columns, &rows, inside(area), canvas.buffer);
}

fn draw_processes(node: &mut NodeView, canvas: &mut Canvas, area: Rect) {
    use Priority::*;
    let processes = &node.usage.processes;
    let page = inside(area).height.saturating_sub(1).into();
    let window = node.processes_scroll.window(processes.len(), page);
    let remarks = Vec::from_iter(position_remark(&window, processes.len()));
    canvas.frame(area, Panel::Processes, "Processes", String::new(), remarks);
    if processes.is_empty() {
        return canvas.message(area, "The driver names no process on these GPUs.", FAINT);
    }
    type Row<'a> = &'a GpuProcessUsage;
    let user =
        |it: &Row| it.user.clone().map(|name| if it.is_own { name.green() } else { name.into() });
    let command = |it: &Row| match it.command.clone() {
        Some(command) => Some(command.into()),
        None => Some(Span::styled("not visible from here", FAINT)),
    };
    let columns = [
        Column::number("GPU", Essential, |it: &Row| Some(it.gpu.clone())),
        Column::number("pid", Essential, |it: &Row| Some(it.pid.to_string())),
        Column::text("user", High, user),
        Column::number("GPU mem", Essential, |it: &Row| it.gpu_memory_mib.map(memory)),
        Column::number("CPU", High, |it: &Row| {
            Some(format!("{:>4}", whole_percent(it.cpu_cores?)))
        }),
        Column::number("memory", Medium, |it: &Row| Some(memory(it.resident_bytes? as f64 / MIB))),
        Column::prose("command", Essential, (20, usize::MAX), command),
    ];
    let rows = processes[window].iter().map(|process| (process, Style::new())).collect_vec();
    draw_table(&columns, &rows, inside(area), canvas.buffer);
}
