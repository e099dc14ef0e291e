//! Reads SHOC's tables and its `results.csv`.

use itertools::Itertools;
use rankwise_model::bench::Better;

use super::rows::HEADINGS;
use crate::item::{Figure, Item};
use crate::reader::{Reader, number, wrong_width};
use crate::spreadsheet::{Delimiter, Notation};

/// The rows that SHOC prints under MPI besides `(median)`, which is the one that is kept.
const OTHER_STATISTICS: [&str; 4] = ["(max)", "(mean)", "(min)", "(stddev)"];

#[derive(Default)]
pub(crate) struct Table {
    /// The number of columns, once the header has been seen.
    columns: Option<usize>,
    /// A line that reports a failed check. It counts as SHOC's only if a table follows it.
    failure: Option<String>,
}

impl Reader for Table {
    fn detected_format(&self) -> Option<&'static str> {
        self.columns.is_some().then_some("a SHOC table")
    }

    /// No cell has a space inside, so tabs that have become spaces do no harm.
    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        let cells: Vec<_> = line.split_whitespace().collect();
        if cells.len() >= HEADINGS.len()
            && cells.iter().zip(HEADINGS).all(|(cell, name)| cell.eq_ignore_ascii_case(name))
        {
            self.columns = Some(cells.len());
            if let Some(line) = self.failure.take() {
                emit(Item::WrongResult(line));
            }
            return Ok(());
        } else if reports_failure(&cells) {
            self.failure.get_or_insert(cells.join(" "));
        }
        let is_value = |cell: &str| cell == "N/A" || cell.starts_with(|c: char| c.is_ascii_digit());
        let (Some(columns), [name, size, unit, median, rest @ ..]) = (self.columns, &cells[..])
        else {
            return Ok(());
        };
        if !is_value(median) || !rest.iter().all(|cell| is_value(cell)) {
            return Ok(());
        } else if cells.len() < HEADINGS.len().min(columns) {
            return Err(wrong_width(cells.len(), columns));
        }
        let name = name.replace("(*)", "");
        if OTHER_STATISTICS.iter().any(|statistic| name.ends_with(statistic)) {
            return Ok(());
        }
        let value = |cell: &str| (cell != "N/A").then(|| number(cell));
        emit(Item::Figure(Figure {
            name: name.trim_end_matches("(median)").to_owned(),
            size: Some((*size).to_owned()),
            unit: (*unit).to_owned(),
            better: better(unit),
            median: value(median).transpose()?,
            passes: cells[HEADINGS.len()..]
                .iter()
                .filter_map(|cell| value(cell))
                .collect::<Result<_, _>>()?,
        }));
        Ok(())
    }
}

fn reports_failure(tokens: &[&str]) -> bool {
    match tokens {
        [.., count, "validation", "errors"] => *count != "0",
        ["Test", outcome, ..] | [outcome] => {
            outcome.trim_end_matches(['!', '.']).eq_ignore_ascii_case("failed")
        }
        _ => false,
    }
}

fn better(unit: &str) -> Option<Better> {
    let unit = unit.to_lowercase();
    if ["s", "ms", "sec", "microseconds"].contains(&&*unit) {
        Some(Better::Lower)
    } else {
        (unit.contains("/s") || unit.contains("flop")).then_some(Better::Higher)
    }
}

/// Reads `results.csv`, which has a line of names and then lines of values.
#[derive(Default)]
pub(crate) struct Summary {
    names: Vec<String>,
    delimiter: Delimiter,
}

impl Reader for Summary {
    fn detected_format(&self) -> Option<&'static str> {
        (!self.names.is_empty()).then_some("SHOC's results.csv")
    }

    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        let lower = line.to_lowercase();
        if lower.contains("maxspflops") && lower.contains("maxdpflops") {
            self.delimiter = Delimiter::detect(line);
            self.names = self.delimiter.cells(&lower);
            return Ok(());
        } else if self.names.is_empty() {
            return Ok(());
        }
        let cells = self.delimiter.cells(line);
        if cells.iter().all(String::is_empty) {
            return Ok(());
        } else if cells.len() + 1 < self.names.len() {
            return Err(wrong_width(cells.len(), self.names.len()));
        }
        let notation = Notation::detect(self.delimiter, cells.iter().map(String::as_str));
        let figure = |(name, cell): (&String, &String)| {
            let has_failed = ["NoResult", "BenchmarkError"].contains(&&**cell);
            let median = (!has_failed).then(|| notation.number(cell)).transpose()?;
            let unit = unit_of(name);
            Ok(Figure {
                name: name.clone(),
                size: None,
                unit: unit.to_owned(),
                better: better(unit),
                median,
                passes: Vec::new(),
            })
        };
        let given = self
            .names
            .iter()
            .zip(&cells)
            .filter(|(name, cell)| !name.is_empty() && !cell.is_empty());
        let (figures, problems): (Vec<_>, Vec<String>) = given.map(figure).partition_result();
        for figure in figures {
            emit(Item::Figure(figure));
        }
        problems.into_iter().next().map_or(Ok(()), Err)
    }
}

/// Returns the unit of the row that the driver takes `column` from, since the file has no units.
fn unit_of(column: &str) -> &'static str {
    const UNITS: [(&[&str], &str); 8] = [
        (&["flops", "fft", "gemm", "spmv", "stencil", "s3d"], "GFLOPS"),
        (&["teps"], "Edges/s"),
        (&["bw", "bspeed", "reduction", "scan", "sort", "bfs"], "GB/s"),
        (&["ocl_kernel"], "sec"),
        (&["ocl_queue"], "ms"),
        (&["md5hash"], "GHash/s"),
        (&["nn_learning"], "training_sets/s"),
        (&["qtc"], "s"),
    ];
    UNITS
        .iter()
        .find(|(parts, _)| parts.iter().any(|part| column.contains(part)))
        .map_or("", |&(_, unit)| unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(text: &str) -> Vec<String> {
        let shown = |item| match item {
            Item::Figure(Figure { name, unit, median, passes, .. }) => {
                format!("{name} {median:?} {unit} {passes:?}")
            }
            other => panic!("{other:?}"),
        };
        let (items, problem) = crate::read::items(text);
        items.into_iter().map(shown).chain(problem).collect()
    }

    #[test]
    fn a_table_gives_medians_and_passes() {
        let table = "Running\ntest\tatts\tunits\tmedian\tmean\tstddev\tmin\tmax\ttrial0\ttrial1\t\n\
                     A(*)\t   1kB\tms\t2\t2\t0\t2\t2\t2\tN/A\t\nB(max)\tx\tGB/s\t9\t9\t0\t9\t9\t\nB(median)\tx\tGB/s\t7\t8\t0\t6\t9\t\n\
                     \nNote: Any results marked with (*) had missing values.\nC\tx\ts\t1\t1";
        assert_eq!(
            figures(table),
            [
                "A Some(2.0) ms [2.0]",
                "B Some(7.0) GB/s []",
                "line 8 has 5 values, but the header has 10 columns"
            ]
        );
    }

    #[test]
    fn colours_and_carriage_returns_change_nothing() {
        assert_eq!(
            figures("\x1b[1mmaxspflops\x1b[0m,maxdpflops\r1,2\0\r"),
            figures("maxspflops,maxdpflops\n1,2")
        );
    }

    #[test]
    fn a_summary_has_units_gaps_and_failures() {
        let found = figures("maxspflops,maxdpflops,md_sp_bw,bfs_teps\n1.5,,BenchmarkError,7e8\n");
        assert_eq!(
            found,
            [
                "maxspflops Some(1.5) GFLOPS []",
                "md_sp_bw None GB/s []",
                "bfs_teps Some(700000000.0) Edges/s []"
            ]
        );
    }

    #[test]
    fn a_summary_from_a_european_spreadsheet_keeps_its_values() {
        assert_eq!(
            figures("maxspflops;maxdpflops\n33.411;1,5\n"),
            ["maxspflops Some(33411.0) GFLOPS []", "maxdpflops Some(1.5) GFLOPS []"]
        );
    }
}
