//! Samples as rows, in the layout of `nvidia-smi dmon`.

use std::fmt::Write;
use std::str::FromStr;

use jiff::ZonedDateTime;
use rankwise_model::ParseError;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::Sample;

type Column = (&'static str, &'static str, Quantity);

/// dmon's groups, and `g` and `s`, which it lacks.
const GROUPS: [(char, &[Column]); 9] = [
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

/// Every column's heading, unit and quantity.
pub(crate) fn columns() -> impl Iterator<Item = &'static Column> {
    GROUPS.iter().flat_map(|group| group.1)
}

/// From letters such as `puct`, in their order.
#[derive(Debug, Clone)]
pub struct Columns(Vec<Column>);

impl FromStr for Columns {
    type Err = ParseError;

    fn from_str(letters: &str) -> Result<Self, ParseError> {
        let group =
            |letter: char| GROUPS.iter().find(|group| group.0 == letter.to_ascii_lowercase());
        let groups: Option<Vec<_>> = letters.chars().map(group).collect();
        let groups = groups.filter(|groups| !groups.is_empty());
        let groups = groups
            .ok_or(ParseError::new(letters, "made of the letters p, u, c, v, m, e, t, g and s"))?;
        Ok(Self(groups.iter().flat_map(|group| group.1).copied().collect()))
    }
}

impl Columns {
    /// What tells most in a terminal's width.
    pub fn everyday() -> Self {
        let names = [
            "pwr", "gtemp", "sm", "smact", "tensor", "dram", "mem", "fb", "pclk", "rxpci", "txpci",
            "pcap",
        ];
        Self(
            names
                .iter()
                .filter_map(|&name| columns().find(|column| column.0 == name))
                .copied()
                .collect(),
        )
    }

    pub fn quantities(&self) -> Vec<Quantity> {
        self.0.iter().map(|column| column.2).collect()
    }
}

/// From `D` and `T`, in any order; the date always comes first.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stamps {
    pub date: bool,
    pub time: bool,
}

impl FromStr for Stamps {
    type Err = ParseError;

    fn from_str(letters: &str) -> Result<Self, ParseError> {
        let upper = letters.to_ascii_uppercase();
        let stamps = Self { date: upper.contains('D'), time: upper.contains('T') };
        upper
            .chars()
            .all(|letter| "DT".contains(letter))
            .then_some(stamps)
            .ok_or(ParseError::new(letters, "D, T or DT"))
    }
}

pub struct Dmon {
    pub columns: Columns,
    pub stamps: Stamps,
}

impl Dmon {
    pub fn heading(&self) -> String {
        self.line('#', ["Date", "Time", "gpu"], |column| column.0.to_owned())
            + &self.line('#', ["YYYYMMDD", "HH:MM:SS", "Idx"], |column| column.1.to_owned())
    }

    pub fn row(&self, taken: &ZonedDateTime, gpu: &str, sample: &Sample) -> String {
        let [date, time] = ["%Y%m%d", "%H:%M:%S"].map(|format| taken.strftime(format).to_string());
        // dmon cuts fractions off.
        let cell = |column: &Column| {
            sample.get(&column.2).map_or("-".to_owned(), |&value| (value as i64).to_string())
        };
        self.line(' ', [&date, &time, gpu], cell)
    }

    fn line(
        &self,
        mark: char,
        [date, time, gpu]: [&str; 3],
        cell: impl Fn(&Column) -> String,
    ) -> String {
        let mut line = mark.to_string();
        for (_, stamp) in
            [(self.stamps.date, date), (self.stamps.time, time)].iter().filter(|stamp| stamp.0)
        {
            let _ = write!(line, "{stamp:<12}");
        }
        let _ = write!(line, "{gpu:>4} ");
        self.columns.0.iter().for_each(|column| line += &format!("{:>6} ", cell(column)));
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
