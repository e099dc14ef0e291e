//! The layout of `dcgmi dmon`. Its headings are the short names that `dcgmi dmon --list` shows.

use std::iter::once;

use itertools::Itertools;
use rankwise_model::telemetry::Quantity::*;

use super::column::{Column, Field, is_missing};
use super::layout::Layout;

const HEADINGS: [(&str, Field); 24] = [
    ("Entity", Field::Gpu),
    ("POWER", Field::number(PowerW)),
    ("POWINST", Field::number(PowerW)),
    ("TMPTR", Field::number(TemperatureC)),
    ("MMTMP", Field::number(MemoryTemperatureC)),
    ("GPUTL", Field::number(BusyPct)),
    ("MCUTL", Field::number(MemoryBusyPct)),
    ("ECUTL", Field::number(EncoderPct)),
    ("DCUTL", Field::number(DecoderPct)),
    ("SMCLK", Field::number(ClockMhz)),
    ("MMCLK", Field::number(MemoryClockMhz)),
    ("FBUSD", Field::number(MemoryUsedMib)),
    ("B1USE", Field::number(Bar1UsedMib)),
    ("PCILG", Field::number(LinkGeneration)),
    ("PCILW", Field::number(LinkWidth)),
    ("RPCTR", Field::number(PcieReplays)),
    ("ESVTL", Field::number(EccCorrected)),
    ("EDVTL", Field::number(EccUncorrected)),
    // The profiling fields are ratios, and bytes per second.
    ("GRACT", Field::Number(BusyPct, 100.0)),
    ("SMACT", Field::Number(SmActivePct, 100.0)),
    ("TENSO", Field::Number(TensorActivePct, 100.0)),
    ("DRAMA", Field::Number(DramActivePct, 100.0)),
    ("PCIRX", Field::Number(PcieRxMbPerS, 1e-6)),
    ("PCITX", Field::Number(PcieTxMbPerS, 1e-6)),
];

struct Dcgm(Vec<Column>);

pub(super) fn layout(line: &str) -> Option<Box<dyn Layout>> {
    let headings = line.trim_start().strip_prefix('#')?.split_whitespace();
    let columns = headings.map(|heading| Column::new(heading, HEADINGS)).collect_vec();
    let is_dcgm = columns.first()?.field == Field::Gpu
        && columns.iter().any(|column| column.field.is_value());
    is_dcgm.then(|| Box::new(Dcgm(columns)) as _)
}

impl Layout for Dcgm {
    fn name(&self) -> &'static str {
        "a dcgmi dmon log"
    }

    fn columns(&self) -> &[Column] {
        &self.0
    }

    /// A row starts with its entity's kind and ID. The rows of switches and CPUs are skipped.
    fn cells(&self, line: &str) -> Option<Vec<String>> {
        let mut tokens = line.split_whitespace();
        let (kind, id) = tokens.next_tuple()?;
        let id: u32 = id.parse().ok()?;
        let gpu = match kind {
            "GPU" => id.to_string(),
            "GPU-I" | "GPU_I" => format!("instance {id}"),
            "GPU-CI" | "GPU_CI" => format!("compute instance {id}"),
            _ => return None,
        };
        // A program may print a sentence such as "GPU 0 is ready".
        let is_text = |cell: &str| cell.starts_with(char::is_alphabetic) && !is_missing(cell);
        let mut values = self.0.iter().skip(1).zip(tokens.clone());
        if values.any(|(column, cell)| column.field.is_value() && is_text(cell)) {
            return None;
        }
        Some(once(gpu).chain(tokens.map(str::to_owned)).collect())
    }
}
