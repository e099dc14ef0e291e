//! Reads the CSV of `nsys stats` and `ncu --import`, whose tables stand between other lines.

use std::io::{self, BufRead};

use rankwise_model::job::GpuTime;

use super::result::{RankResult, sum_by_name};

/// The columns of one table.
#[derive(Clone, Copy)]
struct Columns {
    name: usize,
    time: usize,
    /// The column with the number of calls. ncu has none, but a row for each launch.
    calls: Option<usize>,
    /// The unit of the times in seconds. ncu gives it in a row of its own.
    unit: Option<f64>,
}

impl Columns {
    fn of(heading: &csv::ByteRecord) -> Option<Self> {
        let find = |starts: &[&str]| {
            heading
                .iter()
                .position(|cell| starts.iter().any(|start| cell.starts_with(start.as_bytes())))
        };
        let time = find(&["Total Time", "gpu__time_duration.sum"])?;
        let title = String::from_utf8_lossy(&heading[time]);
        Some(Self {
            name: find(&["Name", "Operation", "Kernel Name"])?,
            time,
            calls: find(&["Instances", "Count", "Operations"]),
            unit: title.split(['(', ')']).nth(1).and_then(seconds_in),
        })
    }
}

fn seconds_in(unit: &str) -> Option<f64> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("μs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    units.into_iter().find(|(name, _)| unit.starts_with(name)).map(|(_, seconds)| seconds)
}

pub(super) fn read(text: impl BufRead) -> io::Result<RankResult> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text);
    let mut columns: Option<Columns> = None;
    let mut reason = "it wrote no profile (see the task's log)";
    let time_in = |row: csv::ByteRecord| {
        let cell = |column| row.get(column).map(String::from_utf8_lossy);
        if let Some(heading) = Columns::of(&row) {
            columns = Some(heading);
            return None;
        }
        let first = cell(0)?;
        if first.starts_with("SKIPPED") {
            reason = "it saw no GPU kernel and no memory copy";
        }
        let columns = columns.as_mut()?;
        let time = cell(columns.time)?;
        columns.unit = columns.unit.or_else(|| seconds_in(&time));
        let number = |text: &str| text.replace(',', "").parse::<f64>().ok();
        Some(GpuTime {
            name: cell(columns.name)?.into_owned(),
            seconds: number(&time).filter(|time| time.is_finite())? * columns.unit?,
            calls: columns.calls.map_or(Some(1.0), |column| number(&cell(column)?))? as u64,
        })
    };
    let times: Vec<_> = itertools::process_results(reader.byte_records(), |rows| {
        sum_by_name(rows.filter_map(time_in)).collect()
    })?;
    Ok(if times.is_empty() {
        RankResult::Inconclusive(reason.to_owned())
    } else {
        RankResult::Times(times)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(text: &str) -> Vec<(String, u64, u64)> {
        let RankResult::Times(times) = read(text.as_bytes()).unwrap() else { return Vec::new() };
        times.into_iter().map(|t| (t.name, t.calls, (t.seconds * 1e9).round() as u64)).collect()
    }

    #[test]
    fn the_two_tables_of_nsys_are_read_by_their_headings() {
        let text = "Processing [a.sqlite] with [kern_sum.py]... \n\
                    Time (%),Total Time (ns),Instances,Avg (ns),Name\n100.0,900,3,300.0,\"add<1, 2>(int)\"\n\n\
                    Time (%),Total Time (ns),Count,Avg (ns),Operation\n100.0,5000,2,2500.0,[CUDA memset]\n";
        assert_eq!(
            times(text),
            [("[CUDA memset]".into(), 2, 5000), ("add<1, 2>(int)".into(), 3, 900)]
        );
        assert_eq!(times("SKIPPED: a.sqlite does not contain CUDA kernel data.\n"), []);
    }

    #[test]
    fn the_launches_of_ncu_are_summed_in_the_unit_that_it_names() {
        let text = "\"ID\",\"Process Name\",\"Kernel Name\",\"gpu__time_duration.sum\"\n\"\",\"\",\"\",\"usecond\"\n\
                    \"0\",\"a\",\"add\",\"1,200.5\"\n\"1\",\"a\",\"add\",\"2\"\n\"2\",\"a\",\"sub\",\"n/a\"\n";
        assert_eq!(times(text), [("add".into(), 2, 1_202_500)]);
    }
}
