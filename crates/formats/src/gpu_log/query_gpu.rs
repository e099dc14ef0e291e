//! The layout of `nvidia-smi --query-gpu=... --format=csv`, with or without `nounits`.

use itertools::Itertools;
use rankwise_model::telemetry::Quantity::*;

use super::column::{Column, Field, is_missing, without_unit};
use super::layout::Layout;
use crate::spreadsheet::{Delimiter, Notation};

const HEADINGS: [(&str, Field); 35] = [
    ("timestamp", Field::DateAndTime),
    ("index", Field::Gpu),
    ("pci.bus_id", Field::Gpu),
    ("uuid", Field::Gpu),
    ("serial", Field::Gpu),
    ("pci.bus", Field::Gpu),
    ("utilization.gpu", Field::number(BusyPct)),
    ("utilization.memory", Field::number(MemoryBusyPct)),
    ("utilization.encoder", Field::number(EncoderPct)),
    ("utilization.decoder", Field::number(DecoderPct)),
    ("utilization.jpeg", Field::number(JpegPct)),
    ("utilization.ofa", Field::number(OpticalFlowPct)),
    ("memory.used", Field::number(MemoryUsedMib)),
    ("temperature.gpu", Field::number(TemperatureC)),
    ("temperature.memory", Field::number(MemoryTemperatureC)),
    ("power.draw", Field::number(PowerW)),
    ("power.draw.average", Field::number(PowerW)),
    ("power.draw.instant", Field::number(PowerW)),
    ("clocks.current.sm", Field::number(ClockMhz)),
    ("clocks.sm", Field::number(ClockMhz)),
    ("clocks.current.graphics", Field::number(ClockMhz)),
    ("clocks.gr", Field::number(ClockMhz)),
    ("clocks.current.memory", Field::number(MemoryClockMhz)),
    ("clocks.mem", Field::number(MemoryClockMhz)),
    ("pcie.link.gen.gpucurrent", Field::number(LinkGeneration)),
    ("pcie.link.gen.current", Field::number(LinkGeneration)),
    ("pcie.link.width.current", Field::number(LinkWidth)),
    ("ecc.errors.corrected.volatile.total", Field::number(EccCorrected)),
    ("ecc.errors.uncorrected.volatile.total", Field::number(EccUncorrected)),
    ("clocks_event_reasons.sw_power_cap", Field::Flag(PowerCap)),
    ("clocks_event_reasons.sw_thermal_slowdown", Field::Flag(ThermalSlowdown)),
    ("clocks_event_reasons.hw_thermal_slowdown", Field::Flag(ThermalSlowdown)),
    ("clocks_event_reasons.hw_slowdown", Field::Flag(HardwareSlowdown)),
    ("clocks_event_reasons.hw_power_brake_slowdown", Field::Flag(PowerBrake)),
    ("clocks_event_reasons.applications_clocks_setting", Field::Flag(ClockSetting)),
];

struct QueryGpu {
    delimiter: Delimiter,
    columns: Vec<Column>,
}

pub(super) fn layout(line: &str) -> Option<Box<dyn Layout>> {
    // Most lines are rows, and this tells them from headings quickly.
    if !line.split('.').skip(1).any(|rest| rest.starts_with(char::is_alphabetic)) {
        return None;
    }
    let delimiter = Delimiter::detect(line);
    let names = delimiter.cells(line).iter().map(|heading| field_name(heading)).collect_vec();
    let columns = names.iter().map(|name| Column::new(name, HEADINGS)).collect_vec();
    // A script that echoes its nvidia-smi command prints the same names.
    let is_query_gpu =
        columns.iter().any(|column| column.field.is_value()) && !line.contains("--query-gpu");
    is_query_gpu.then(|| Box::new(QueryGpu { delimiter, columns }) as _)
}

/// Turns `power.draw [W]` into `power.draw`, and an older driver's name into today's.
fn field_name(heading: &str) -> String {
    let name = heading.split_once('[').map_or(heading, |(name, _unit)| name);
    name.trim().replace("clocks_throttle_reasons", "clocks_event_reasons")
}

impl Layout for QueryGpu {
    fn name(&self) -> &'static str {
        "an nvidia-smi --query-gpu log"
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// A line is a row if its first time or value looks like one.
    fn cells(&self, line: &str) -> Option<Vec<String>> {
        let cells = self.delimiter.cells(line);
        // A program's own table has blanks between its numbers. A time or a value has at most one.
        if cells.len() == 1 && line.split_whitespace().count() > 2 {
            return None;
        }
        let (_, first) = self.columns.iter().zip(&cells).find(|(column, cell)| {
            (column.field == Field::DateAndTime || column.field.is_value()) && !is_missing(cell)
        })?;
        let is_row = first.starts_with(|c: char| c.is_ascii_digit()) || first.ends_with("Active");
        is_row.then_some(cells)
    }

    fn notation(&self, cells: &[String]) -> Notation {
        let values = self.columns.iter().zip(cells).filter(|(column, _)| column.field.is_value());
        Notation::detect(self.delimiter, values.map(|(_, cell)| without_unit(cell)))
    }
}
