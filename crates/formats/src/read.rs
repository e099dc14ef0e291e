//! Reads a file of unknown format, by giving each line to every reader.
//!
//! The content decides the format, not the file's name. Other text may surround it, as in a job's
//! log.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::Error;
use crate::item::Item;
use crate::reader::Reader;
use crate::{gpu_log, hello_jobstep, hpcg, hpl, shoc};

/// None of the formats has lines this long.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Emits all that can be read. If lines are damaged, it returns the first one's error and their count.
pub fn read(file: impl Read, mut emit: impl FnMut(Item)) -> Result<Option<(Error, usize)>, Error> {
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
    let mut line = Vec::new();
    let mut has_items = false;
    let mut first_error = None;
    let mut damaged_lines = 0;
    for number in 1.. {
        line.clear();
        if (&mut text).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let has_header = || readers.iter().any(|reader| reader.detected_format().is_some());
        if line.len() as u64 == MAX_LINE_BYTES && !has_items && !has_header() {
            return Err(Error::Unknown);
        }
        let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
        let mut emit = |item| {
            // A caveat about a row that turns out to be damaged does not make the file readable.
            has_items |= !matches!(item, Item::Caveat(_));
            emit(item);
        };
        for segment in plain.split_inclusive(['\r', '\n']) {
            for reader in &mut readers {
                let outcome = match segment.strip_suffix(['\r', '\n']) {
                    Some(line) => reader.read(line, &mut emit),
                    None => reader.read_unterminated(segment, &mut emit),
                };
                if let Err(problem) = outcome {
                    first_error.get_or_insert(Error::Line(number, problem));
                    damaged_lines += 1;
                }
            }
        }
    }
    for reader in &mut readers {
        reader.finish(&mut |item| {
            has_items = true;
            emit(item);
        });
    }
    if has_items {
        return Ok(first_error.map(|error| (error, damaged_lines)));
    }
    let empty = readers.iter().find_map(|reader| reader.detected_format()).map(Error::Empty);
    Err(first_error.or(empty).unwrap_or(Error::Unknown))
}

/// Returns the items in `text`, and the message of the first error.
#[cfg(test)]
pub(crate) fn items(text: &str) -> (Vec<Item>, Option<String>) {
    let mut items = Vec::new();
    let error = match read(text.as_bytes(), |item| items.push(item)) {
        Ok(damage) => damage.map(|(first, _)| first),
        Err(error) => Some(error),
    };
    (items, error.map(|error| error.to_string()))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn each_error_says_what_is_wrong_with_the_file() {
        const SHOC: &str = "test atts units median mean stddev min max\n";
        const HPL: &str = "T/V N NB P Q Time Gflops\n";
        let files = [
            "hello\n",
            "# gpu pwr sm\n",
            "#Entity POWER\n",
            "index, power.draw [W]\n",
            SHOC,
            "maxspflops,maxdpflops\n",
            HPL,
            "HPCG-Benchmark\n",
            "# gpu pwr sm\n0 100\n",
            "# gpu pwr sm\n0 100 high\n",
            "#Time gpu sm\n25:61:00 0 50\n",
            "# gpu  pclk\n    0  1980\n    0  19",
            "maxspflops;maxdpflops\n33.411;7\n",
            &format!("{SHOC}Scan 8MB GB/s 1 1\n"),
            &format!("{HPL}WR11C2R4 100 8 1\n"),
            &format!("{HPL}WR11C2R4 1e3 8 1 2 0.01 4.2\n"),
            &format!("{HPL}HPL_AI WR01L8R2 9000 288 4 2 2.35 6.0e+05\n"),
            "||Ax-b||_oo = 2.5e-03 ...... PAS\n",
            "MPI x - OMP 000 - HWT 001 - Node n1\n",
            "MPI 000 - OMP 000 - HWT 001\n",
        ];
        let cases = files.map(|file| format!("{file:?}\n    {}", items(file).1.unwrap()));
        insta::assert_snapshot!(cases.iter().join("\n"));
    }
}
