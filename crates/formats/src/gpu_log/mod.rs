//! Logs of GPU samples: `nvidia-smi dmon`, `nvidia-smi --query-gpu` and `dcgmi dmon`.
//!
//! Each is a table with a row for each GPU and moment. A [`Layout`] knows how one tool spells its
//! headings and rows, and everything else is the same for all three.

mod column;
mod dcgm;
mod dmon;
mod layout;
mod query_gpu;
#[cfg(test)]
mod tests;
mod time;
mod timeline;

use std::collections::BTreeMap;

use column::{Field, Row};
use layout::Layout;
use rankwise_model::telemetry::{Source, Window};
use timeline::Timeline;

use crate::item::{Caveat, Item};
use crate::reader::Reader;

fn detect_layout(line: &str) -> Option<Box<dyn Layout>> {
    dmon::layout(line).or_else(|| dcgm::layout(line)).or_else(|| query_gpu::layout(line))
}

#[derive(Default)]
pub(crate) struct Log {
    /// The nodes by the label that `srun -l` or `pdsh` puts before each line, which may be empty.
    nodes: BTreeMap<String, Node>,
}

/// One node's part of the log.
struct Node {
    host: String,
    layout: Box<dyn Layout>,
    gpus: BTreeMap<String, Gpu>,
}

#[derive(Default)]
struct Gpu {
    timeline: Timeline,
    /// The [`last_cell_width`] of its latest row.
    last_cell_width: usize,
}

impl Reader for Log {
    fn detected_format(&self) -> Option<&'static str> {
        self.nodes.values().next().map(|node| node.layout.name())
    }

    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.read_line(line, true, emit)
    }

    fn read_unterminated(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.read_line(line, false, emit)
    }

    fn finish(&mut self, emit: &mut dyn FnMut(Item)) {
        for node in self.nodes.values_mut() {
            for (name, gpu) in &mut node.gpus {
                emit_batch(&node.host, name, gpu.timeline.finish(), emit);
            }
        }
    }
}

impl Log {
    fn read_line(
        &mut self,
        line: &str,
        is_terminated: bool,
        emit: &mut dyn FnMut(Item),
    ) -> Result<(), String> {
        let (label, line) = split_label(line);
        match (detect_layout(line), self.nodes.get_mut(label)) {
            (Some(layout), Some(node)) => node.restart(layout, emit),
            (Some(layout), None) => {
                self.nodes.insert(label.to_owned(), Node::new(label, layout));
            }
            (None, Some(node)) => node.read_row(line, is_terminated, emit)?,
            (None, None) => {}
        }
        Ok(())
    }
}

impl Node {
    fn new(label: &str, layout: Box<dyn Layout>) -> Self {
        let is_task_number = label.parse::<u32>().is_ok();
        let host = if is_task_number { format!("task{label}") } else { label.to_owned() };
        Self { host, layout, gpus: BTreeMap::new() }
    }

    /// Switches to a new header. It may begin another recording, which can have another interval.
    fn restart(&mut self, layout: Box<dyn Layout>, emit: &mut dyn FnMut(Item)) {
        self.layout = layout;
        for (name, gpu) in &mut self.gpus {
            emit_batch(&self.host, name, gpu.timeline.end_batch(), emit);
        }
    }

    fn read_row(
        &mut self,
        line: &str,
        is_terminated: bool,
        emit: &mut dyn FnMut(Item),
    ) -> Result<(), String> {
        let Some(cells) = self.layout.cells(line) else { return Ok(()) };
        let row = Row::new(self.layout.columns(), &cells)?;
        let name = row.cell(Field::Gpu);
        if name.is_none() {
            emit(Item::Caveat(Caveat::NoGpuColumn));
        }
        let name = name.unwrap_or("all");
        let gpu = self.gpus.entry(name.to_owned()).or_default();

        // A killed writer stops in the middle of a line, and 1980 becomes 19.
        let width = last_cell_width(line);
        let is_cut_off = !is_terminated
            && line.ends_with(|c: char| c.is_ascii_digit() || c == '.')
            && width < gpu.last_cell_width;
        gpu.last_cell_width = width;
        let row = if is_cut_off { row.without_last_cell() } else { row };

        let time = row.time(gpu.timeline.latest())?;
        if time.is_none() {
            emit(Item::Caveat(Caveat::NoTimes));
        }
        let sample = row.sample(self.layout.notation(&cells), emit)?;
        emit_batch(&self.host, name, gpu.timeline.add(time, sample), emit);
        if is_cut_off {
            return Err("seems to be cut off, so its last value is left out".to_owned());
        }
        Ok(())
    }
}

/// Splits `node7: text` into the label and the text. The label is empty if the line has none.
fn split_label(line: &str) -> (&str, &str) {
    let labelled = line.trim_start().split_once(": ");
    labelled.filter(|(label, _)| !label.contains(char::is_whitespace)).unwrap_or(("", line))
}

/// Measures a row's last number with the spaces before it. In an aligned log, this is constant.
fn last_cell_width(line: &str) -> usize {
    let line = line.trim_end().trim_end_matches(|c: char| c.is_alphabetic() || " %".contains(c));
    let before = line.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end();
    line.len() - before.len()
}

fn emit_batch(host: &str, gpu: &str, batch: timeline::Batch, emit: &mut dyn FnMut(Item)) {
    for (until, sample) in batch.rows {
        emit(Item::Samples(Window {
            host: host.to_owned(),
            source: Source::Gpu(gpu.to_owned()),
            until,
            seconds: batch.seconds_per_row,
            samples: 1,
            values: sample.into_iter().map(|(quantity, value)| (quantity, value.into())).collect(),
        }));
    }
}
