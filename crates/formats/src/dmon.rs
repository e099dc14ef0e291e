//! Writes GPU samples as rows, in the layout of `nvidia-smi dmon`.

use std::str::FromStr;

use jiff::ZonedDateTime;
use rankwise_model::ParseError;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::Sample;

/// One column of dmon's table.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Column {
    pub heading: &'static str,
    unit: &'static str,
    pub quantity: Quantity,
}

/// The headings, units and quantities that one letter of `--select` stands for.
type Group = &'static [(&'static str, &'static str, Quantity)];

/// The groups by their letters. `g` and `s` are rankwise's additions to dmon's.
const GROUPS: [(char, Group); 9] = [
    (
        'p',
        &[("pwr", "W", PowerW), ("gtemp", "C", TemperatureC), ("mtemp", "C", MemoryTemperatureC)],
    ),
    (
        'u',
        &[
            ("sm", "%", BusyPct),
            ("mem", "%", MemoryBusyPct),
            ("enc", "%", EncoderPct),
            ("dec", "%", DecoderPct),
            ("jpg", "%", JpegPct),
            ("ofa", "%", OpticalFlowPct),
        ],
    ),
    ('c', &[("mclk", "MHz", MemoryClockMhz), ("pclk", "MHz", ClockMhz)]),
    ('v', &[("pviol", "%", PowerViolationPct), ("tviol", "bool", ThermalViolation)]),
    (
        'm',
        &[
            ("fb", "MB", MemoryUsedMib),
            ("bar1", "MB", Bar1UsedMib),
            ("ccpm", "MB", ProtectedMemoryMib),
        ],
    ),
    (
        'e',
        &[
            ("sbecc", "errs", EccCorrected),
            ("dbecc", "errs", EccUncorrected),
            ("pci", "errs", PcieReplays),
        ],
    ),
    ('t', &[("rxpci", "MB/s", PcieRxMbPerS), ("txpci", "MB/s", PcieTxMbPerS)]),
    (
        'g',
        &[
            ("smact", "%", SmActivePct),
            ("tensor", "%", TensorActivePct),
            ("dram", "%", DramActivePct),
        ],
    ),
    (
        's',
        &[
            ("pcap", "bool", PowerCap),
            ("heat", "bool", ThermalSlowdown),
            ("hwslow", "bool", HardwareSlowdown),
        ],
    ),
];

fn columns_of(group: Group) -> impl Iterator<Item = Column> {
    group.iter().map(|&(heading, unit, quantity)| Column { heading, unit, quantity })
}

pub(crate) fn all_columns() -> impl Iterator<Item = Column> {
    GROUPS.into_iter().flat_map(|(_, group)| columns_of(group))
}

/// The columns that letters such as `puct` select, in the letters' order.
#[derive(Debug, Clone)]
pub struct Columns(Vec<Column>);

impl FromStr for Columns {
    type Err = ParseError;

    fn from_str(letters: &str) -> Result<Self, ParseError> {
        let error = || ParseError::new(letters, "made of the letters p, u, c, v, m, e, t, g and s");
        let mut columns = Vec::new();
        for letter in letters.to_ascii_lowercase().chars() {
            let (_, group) = GROUPS.iter().find(|(name, _)| *name == letter).ok_or_else(error)?;
            columns.extend(columns_of(group));
        }
        if columns.is_empty() { Err(error()) } else { Ok(Self(columns)) }
    }
}

impl Columns {
    /// Selects the most useful columns that fit the width of a terminal.
    pub fn everyday() -> Self {
        let headings = "pwr gtemp sm smact tensor dram mem fb pclk rxpci txpci pcap".split(' ');
        let find = |heading| all_columns().find(|column| column.heading == heading);
        Self(headings.filter_map(find).collect())
    }

    pub fn quantities(&self) -> Vec<Quantity> {
        self.0.iter().map(|column| column.quantity).collect()
    }
}

/// The timestamps that start each row, as the letters `D` and `T` select them in either order.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stamps {
    pub date: bool,
    pub time: bool,
}

impl FromStr for Stamps {
    type Err = ParseError;

    fn from_str(letters: &str) -> Result<Self, ParseError> {
        let upper = letters.to_ascii_uppercase();
        if upper.chars().any(|letter| !"DT".contains(letter)) {
            return Err(ParseError::new(letters, "D, T or DT"));
        }
        Ok(Self { date: upper.contains('D'), time: upper.contains('T') })
    }
}

pub struct Dmon {
    pub columns: Columns,
    pub stamps: Stamps,
}

impl Dmon {
    pub fn heading(&self) -> String {
        self.line('#', ["Date", "Time", "gpu"], |column| column.heading.to_owned())
            + &self.line('#', ["YYYYMMDD", "HH:MM:SS", "Idx"], |column| column.unit.to_owned())
    }

    pub fn row(&self, taken: &ZonedDateTime, gpu: &str, sample: &Sample) -> String {
        let [date, time] = ["%Y%m%d", "%H:%M:%S"].map(|format| taken.strftime(format).to_string());
        self.line(' ', [&date, &time, gpu], |column| match sample.get(&column.quantity) {
            // dmon cuts fractions off.
            Some(&value) => (value as i64).to_string(),
            None => "-".to_owned(),
        })
    }

    fn line(
        &self,
        prefix: char,
        [date, time, gpu]: [&str; 3],
        cell: impl Fn(&Column) -> String,
    ) -> String {
        let mut line = prefix.to_string();
        if self.stamps.date {
            line += &format!("{date:<12}");
        }
        if self.stamps.time {
            line += &format!("{time:<12}");
        }
        line += &format!("{gpu:>4} ");
        for column in &self.columns.0 {
            line += &format!("{:>6} ", cell(column));
        }
        line + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_follow_the_letters_and_a_missing_value_is_a_dash() {
        let dmon = Dmon { columns: "cp".parse().unwrap(), stamps: "TD".parse().unwrap() };
        let sample = Sample::from([
            (PowerW, 121.9),
            (TemperatureC, 36.0),
            (ClockMhz, 1980.0),
            (MemoryClockMhz, 0.0),
        ]);
        assert_eq!(
            dmon.heading() + &dmon.row(&"2026-03-01T09:05:00[UTC]".parse().unwrap(), "0", &sample),
            "#Date        Time         gpu   mclk   pclk    pwr  gtemp  mtemp \n\
             #YYYYMMDD    HH:MM:SS     Idx    MHz    MHz      W      C      C \n \
             20260301    09:05:00       0      0   1980    121     36      - \n"
        );
    }
}
