//! Other tools' files. Each is told by its content, and may have other text around it.

mod dmon;
mod gpu_log;
mod hello_jobstep;
mod hpcg;
mod hpl;
mod shoc;
mod spreadsheet;

use std::io::{self, BufRead, BufReader, Read};

pub use dmon::{Columns, Dmon, Stamps};
use encoding_rs_io::DecodeReaderBytesBuilder;
pub use hpl::{Dat, Grid};
use rankwise_model::bench::{Better, HplResult};
use rankwise_model::binding::ObservedBinding;
use rankwise_model::telemetry::Window;
pub use shoc::{shoc_summary, shoc_table, shoc_table_of_ranks};

/// A longer line is of none of these formats.
const LONGEST_LINE: u64 = 1 << 20;

/// One thing that a file holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    Figure(Figure),
    Hpl(HplResult),
    /// Why a benchmark says that it has left something out.
    Complaint(String),
    Samples(Window),
    /// It comes once for each row or value that it concerns.
    Caveat(Caveat),
    /// A line in which a benchmark says that its check has failed.
    WrongResult(String),
    /// One thread of a rank.
    Thread(ObservedBinding),
}

/// What the reader of a summary should know about the log of GPU samples behind it.
#[derive(Debug, Clone, PartialEq)]
pub enum Caveat {
    /// The log has no times, so each row counts as a second.
    NoTimes,
    /// No column tells GPUs apart, so all rows count as one GPU's.
    NoGpuColumn,
    /// A value that no GPU can have was left out. This is its heading and its cell.
    ImpossibleValue(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Figure {
    pub name: String,
    pub size: Option<String>,
    pub unit: String,
    pub better: Option<Better>,
    /// `None` where the benchmark failed.
    pub median: Option<f64>,
    /// Where the file has them.
    pub passes: Vec<f64>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "it holds no dmon log, nvidia-smi --query-gpu CSV with its header, SHOC table, SHOC \
         results.csv, or output of HPL, HPCG or hello_jobstep"
    )]
    Unknown,
    #[error("it has the headings of {0}, and no values")]
    Empty(&'static str),
    #[error("line {0} {1}")]
    Line(usize, String),
}

/// Reads a format line by line. An error is about a line that is its own, and damaged.
trait Reader {
    fn read(&mut self, line: &str, each: &mut dyn FnMut(Item)) -> Result<(), String>;

    /// Reads a last line that has no newline, and so may have been cut off.
    fn read_unterminated(&mut self, line: &str, each: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.read(line, each)
    }

    /// Hands on what it has held back.
    fn finish(&mut self, _each: &mut dyn FnMut(Item)) {}

    /// The format's name, once its headings have been seen.
    fn announced(&self) -> Option<&'static str> {
        None
    }
}

/// Hands on all that can be read. It returns the first line that could not be, and how many there were.
pub fn read(file: impl Read, mut each: impl FnMut(Item)) -> Result<Option<(Error, usize)>, Error> {
    let mut text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
    let mut readers: [&mut dyn Reader; _] = [
        &mut gpu_log::Log::default(),
        &mut shoc::Table::default(),
        &mut shoc::Summary::default(),
        &mut hello_jobstep::Lines,
        &mut hpl::Log::default(),
        &mut hpl::Summary::default(),
        &mut hpcg::Report::default(),
    ];
    let (mut line, mut is_known, mut damage) = (Vec::new(), false, None::<(Error, usize)>);
    for number in 1.. {
        line.clear();
        if (&mut text).take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let is_announced = || readers.iter().any(|reader| reader.announced().is_some());
        if line.len() as u64 == LONGEST_LINE && !is_known && !is_announced() {
            return Err(Error::Unknown);
        }
        let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
        let mut found = |item| {
            // A caveat about a row that turns out to be damaged does not make the file readable.
            is_known |= !matches!(item, Item::Caveat(_));
            each(item);
        };
        for piece in plain.split_inclusive(['\r', '\n']) {
            for reader in &mut readers {
                let outcome = match piece.strip_suffix(['\r', '\n']) {
                    Some(line) => reader.read(line, &mut found),
                    None => reader.read_unterminated(piece, &mut found),
                };
                if let Err(why) = outcome {
                    damage.get_or_insert((Error::Line(number, why), 0)).1 += 1;
                }
            }
        }
    }
    for reader in &mut readers {
        reader.finish(&mut |item| {
            is_known = true;
            each(item);
        });
    }
    let empty = readers.iter().find_map(|reader| reader.announced()).map(Error::Empty);
    if is_known {
        Ok(damage)
    } else {
        Err(damage.map(|(error, _)| error).or(empty).unwrap_or(Error::Unknown))
    }
}

/// Says of a row that it has too few or too many values.
fn wrong_width(values: usize, columns: usize) -> String {
    let ending = |count| if count == 1 { "" } else { "s" };
    format!("has {values} value{} for {columns} column{}", ending(values), ending(columns))
}

fn number(cell: &str) -> Result<f64, String> {
    cell.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("has {cell:?} for a number"))
}

#[cfg(test)]
fn items(text: &str) -> (Vec<Item>, Option<String>) {
    let mut items = Vec::new();
    let problem =
        read(text.as_bytes(), |item| items.push(item)).map_or_else(Some, |damage| Some(damage?.0));
    (items, problem.map(|problem| problem.to_string()))
}
