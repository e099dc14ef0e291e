//! Reads and writes `HPL.dat`.
//!
//! HPL finds values by their line's number, and takes whatever it finds there. A file is refused
//! here wherever HPL would stop, or would run something other than what is written.

use std::fmt;
use std::io::Read;
use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::error::Error;
use crate::reader::{number, unexpected};

const MAX_VALUES: u64 = 20;
/// HPL reads the rest of a longer line as the next line.
const MAX_LINE_BYTES: usize = 252;
const MAX_FILE_BYTES: u64 = 1 << 20;
const INT_MAX: u64 = i32::MAX as u64;
/// Fortran's unit numbers, by which line 4 chooses the output. Any other number means a file.
const STDOUT: u64 = 6;
const STDERR: u64 = 7;

/// The lists on lines 14 to 25, each with its valid range and the value that rankwise writes.
const VARIANTS: [(&str, RangeInclusive<u64>, u64); 6] = [
    ("PFACT", 0..=2, 2),
    ("NBMIN", 1..=INT_MAX, 4),
    ("NDIV", 2..=INT_MAX, 2),
    ("RFACT", 0..=2, 1),
    // Vendors' builds have more than netlib's six.
    ("BCAST", 0..=INT_MAX, 1),
    ("DEPTH", 0..=INT_MAX, 1),
];
/// The single values on lines 26 to 31, in the form of [`VARIANTS`].
const SWITCHES: [(&str, RangeInclusive<u64>, u64); 6] = [
    ("SWAP", 0..=INT_MAX, 1),
    ("the swapping threshold", 0..=INT_MAX, 64),
    ("the form of L1", 0..=1, 0),
    ("the form of U", 0..=1, 0),
    ("the equilibration", 0..=1, 0),
    ("the alignment", 0..=INT_MAX, 8),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct Grid {
    pub p: u64,
    pub q: u64,
}

impl Grid {
    pub fn ranks(self) -> u64 {
        self.p * self.q
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} x {}", self.p, self.q)
    }
}

/// The settings of an `HPL.dat` that matter outside HPL.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Dat {
    /// The file that HPL writes to, or `None` for stdout or stderr.
    pub output_file: Option<String>,
    #[serde(skip)]
    pub prints_on_stderr: bool,
    pub ns: Vec<u64>,
    pub nbs: Vec<u64>,
    pub is_column_major: bool,
    pub grids: Vec<Grid>,
    /// The largest residual that passes. HPL skips its check unless this is above 0.
    pub threshold: f64,
}

impl Dat {
    /// The numbers of the lines that list the Ns and the Ps.
    pub const N_LINE: usize = 6;
    pub const P_LINE: usize = 11;

    pub fn of_one_run(n: u64, nb: u64, grid: Grid, is_column_major: bool) -> Self {
        Self {
            output_file: None,
            prints_on_stderr: false,
            ns: vec![n],
            nbs: vec![nb],
            is_column_major,
            grids: vec![grid],
            threshold: 16.0,
        }
    }

    /// Parses a file, and also returns its bytes so that HPL can be given an exact copy.
    pub fn read(file: impl Read) -> Result<(Self, Vec<u8>), Error> {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let mut lines = Lines { rest: bytes.split_inclusive(|&byte| byte == b'\n'), number: 0 };
        let dat = lines.dat().map_err(|problem| Error::Line(lines.number, problem))?;
        Ok((dat, bytes))
    }

    /// Lists N, NB and the grid of each run. Variants do not count, since some builds ignore them.
    pub fn runs(&self) -> impl Iterator<Item = (u64, u64, Grid)> {
        itertools::iproduct!(&self.ns, &self.nbs, &self.grids).map(|(&n, &nb, &grid)| (n, nb, grid))
    }
}

struct Lines<I> {
    rest: I,
    number: usize,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Lines<I> {
    fn dat(&mut self) -> Result<Dat, String> {
        self.next("a title")?;
        self.next("a second title")?;
        let file = self.first_token("the output file's name")?;
        let device = self.one("the output device", &(0..=INT_MAX))?;
        let ns = self.list("N", &(1..=INT_MAX))?;
        let nbs = self.list("NB", &(1..=INT_MAX))?;
        let is_column_major = self.one("PMAP", &(0..=1))? == 1;
        let grid_count = self.one("the number of grids", &(1..=MAX_VALUES))?;
        let ps = self.values("P", grid_count, &(1..=INT_MAX))?;
        let qs = self.values("Q", grid_count, &(1..=INT_MAX))?;
        let threshold = self.first_token("the threshold")?;
        let threshold = number(&threshold).map_err(|_| unexpected(&threshold, "the threshold"))?;
        for (name, range, _) in &VARIANTS {
            self.list(name, range)?;
        }
        for (name, range, _) in &SWITCHES {
            self.one(name, range)?;
        }
        Ok(Dat {
            output_file: if matches!(device, STDOUT | STDERR) { None } else { Some(file) },
            prints_on_stderr: device == STDERR,
            ns,
            nbs,
            is_column_major,
            grids: ps.into_iter().zip(qs).map(|(p, q)| Grid { p, q }).collect(),
            threshold,
        })
    }

    fn next(&mut self, expected: &str) -> Result<String, String> {
        self.number += 1;
        let Some(line) = self.rest.next() else {
            return Err(format!("is missing; HPL expects {expected} there, and 31 lines in all"));
        };
        if line.contains(&0) {
            Err("is not plain text; save the file as UTF-8 or ASCII".to_owned())
        } else if line.trim_ascii_end().contains(&b'\r') {
            Err("has CR line endings, which HPL ignores; save the file with LF or CRLF".to_owned())
        } else if line.strip_suffix(b"\n").unwrap_or(line).len() > MAX_LINE_BYTES {
            Err(format!("is longer than {MAX_LINE_BYTES} characters, so HPL reads it as two lines"))
        } else {
            Ok(String::from_utf8_lossy(line).into_owned())
        }
    }

    fn non_empty(&mut self, expected: &str) -> Result<String, String> {
        let line = self.next(expected)?;
        if line.trim().is_empty() {
            return Err(format!(
                "is empty; HPL counts empty lines too, and expects {expected} there"
            ));
        }
        Ok(line)
    }

    fn first_token(&mut self, expected: &str) -> Result<String, String> {
        Ok(self.non_empty(expected)?.split_whitespace().next().unwrap_or_default().to_owned())
    }

    fn one(&mut self, name: &str, range: &RangeInclusive<u64>) -> Result<u64, String> {
        Ok(self.values(name, 1, range)?[0])
    }

    /// Reads a line with a count, and then a line with at least that many values.
    fn list(&mut self, name: &str, range: &RangeInclusive<u64>) -> Result<Vec<u64>, String> {
        let count = self.one(&format!("the number of {name}s"), &(1..=MAX_VALUES))?;
        self.values(name, count, range)
    }

    fn values(
        &mut self,
        name: &str,
        count: u64,
        range: &RangeInclusive<u64>,
    ) -> Result<Vec<u64>, String> {
        let line = self.non_empty(name)?;
        let mut tokens = line.split_ascii_whitespace();
        let mut hpl_offset = 0;
        let mut values = Vec::new();
        for position in 1..=count {
            let token = tokens.next().unwrap_or_default();
            let Some(value) = whole_number(token) else {
                return Err(match (position, self.number) {
                    (1, 4) => unexpected(token, name) + "; HPL expects exactly two title lines",
                    (1, _) => format!("has {token:?} for {name}, which must be a whole number"),
                    _ => unexpected(token, &format!("value {position} of {count} for {name}")),
                });
            };
            // HPL advances by each value's length and one space, however many spaces there are.
            let rest = line.get(hpl_offset..).unwrap_or_default();
            let read_by_hpl = rest.split_ascii_whitespace().next().unwrap_or_default();
            hpl_offset += read_by_hpl.len() + 1;
            if read_by_hpl != token {
                return Err(format!(
                    "has {token} for {name}, but HPL would read {read_by_hpl}; put exactly one \
                     space between values, and none before the first"
                ));
            }
            if !range.contains(&value) {
                let (min, max) = range.clone().into_inner();
                return Err(format!("has {value} for {name}, which must be from {min} to {max}"));
            }
            values.push(value);
        }
        Ok(values)
    }
}

/// Parses an integer. A comment, a comma or a no-break space may follow it at once, since HPL stops
/// at those. `1e5` and `100,000` are refused, because HPL would drop digits.
fn whole_number(token: &str) -> Option<u64> {
    let ends_there =
        |(_, rest): &(&str, &str)| !rest.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let token = token.split_once('\u{a0}').filter(ends_there).map_or(token, |(number, _)| number);
    let token = token.split(['#', '!']).next()?.trim_end_matches([',', ';']);
    let fraction = token
        .split_once('.')
        .filter(|(_, zeros)| zeros.len() < 3 && zeros.bytes().all(|digit| digit == b'0'));
    fraction.map_or(token, |(whole, _)| whole).parse().ok()
}

impl fmt::Display for Dat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "HPLinpack benchmark input file\nWritten by rankwise hpl dat")?;
        let mut line = |values: String, name: &str| writeln!(f, "{values:<12} {name}");
        line(self.output_file.clone().unwrap_or("HPL.out".to_owned()), "the output file")?;
        let device =
            if self.output_file.is_some() { 8 } else { STDOUT + u64::from(self.prints_on_stderr) };
        line(device.to_string(), "the output device: 6 is stdout, 7 stderr, any other that file")?;
        for (name, values) in [("N", &self.ns), ("NB", &self.nbs)] {
            line(values.len().to_string(), &format!("the number of {name}s"))?;
            line(values.iter().join(" "), name)?;
        }
        line(
            u8::from(self.is_column_major).to_string(),
            "PMAP: 0 maps ranks by rows, 1 by columns",
        )?;
        line(self.grids.len().to_string(), "the number of grids")?;
        line(self.grids.iter().map(|grid| grid.p).join(" "), "P")?;
        line(self.grids.iter().map(|grid| grid.q).join(" "), "Q")?;
        line(format!("{:?}", self.threshold), "the threshold of the residual")?;
        for (name, _, value) in VARIANTS {
            line("1".to_owned(), &format!("the number of {name}s"))?;
            line(value.to_string(), name)?;
        }
        for (name, _, value) in SWITCHES {
            line(value.to_string(), name)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual() -> Dat {
        Dat::of_one_run(92160, 1024, Grid { p: 4, q: 2 }, true)
    }

    fn read(text: &str) -> Result<Dat, String> {
        Dat::read(text.as_bytes()).map(|(dat, _)| dat).map_err(|error| error.to_string())
    }

    /// Reads the usual file with these lines replaced.
    fn with(changes: &[(usize, &str)]) -> Result<Dat, String> {
        let text = usual().to_string();
        let mut lines = text.lines().collect_vec();
        for &(number, line) in changes {
            lines[number - 1] = line;
        }
        read(&lines.join("\n"))
    }

    #[test]
    fn what_is_written_is_read_however_it_was_saved() {
        let text = usual().to_string();
        assert_eq!(text.lines().count(), 31);
        for saved in
            [text.replace('\n', "\r\n"), text.replace(' ', "\t"), format!("\u{feff}{text}\n\nmore")]
        {
            assert_eq!(read(&saved), Ok(usual()));
        }
    }

    #[test]
    fn a_list_ends_at_its_count() {
        assert_eq!(with(&[(5, "2# sizes"), (6, "100, 200, 300 Ns")]).unwrap().ns, [100, 200]);
    }

    #[test]
    fn what_hpl_would_misread_is_refused_by_its_line() {
        let long = "x".repeat(253);
        let cases = [
            &[(6, "1e5")][..],
            &[(6, "100,000")],
            &[(6, "100.000")],
            &[(5, "2")],
            &[(5, "3"), (6, "1000   2000   3000")],
            &[(5, "21")],
            &[(8, "0")],
            &[(19, "1")],
            &[(13, "nan")],
            &[(2, &long)],
            &[(7, "")],
            &[(1, "title\nabove")],
            &[(1, "title\rbelow")],
            &[(1, "H\0P\0L\0")],
            &[(31, "")],
        ];
        insta::assert_snapshot!(cases.map(|changes| with(changes).unwrap_err()).join("\n"));
    }
}
