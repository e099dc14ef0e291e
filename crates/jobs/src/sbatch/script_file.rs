//! A batch script's file, and the checks that sbatch makes before it reads any directive.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memchr::{memchr, memchr_iter, memmem};

/// The default of Slurm's `max_script_size`.
pub const MAX_SCRIPT_BYTES: u64 = 4 << 20;

/// Reads a script's bytes unchanged, since sbatch knows no encodings.
pub fn read_script(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // A pipe or a device has no size to look at beforehand.
    File::open(path)?.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SCRIPT_BYTES {
        let limit = MAX_SCRIPT_BYTES >> 20;
        let message = format!("it is larger than {limit} MiB, Slurm's limit for a batch script");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// A reason for which sbatch refuses a file, whatever its directives say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Empty,
    /// The first two bytes are not `#!`.
    NoInterpreter,
    NulByte {
        line: u32,
    },
    DosLineEnd {
        line: u32,
    },
}

impl Refusal {
    /// Returns every reason that applies. sbatch reports only the first.
    pub fn all_in(script: &[u8]) -> Vec<Self> {
        if script.iter().all(u8::is_ascii_whitespace) {
            return vec![Self::Empty];
        }
        let line_at = |offset| 1 + memchr_iter(b'\n', &script[..offset]).count() as u32;
        let no_interpreter = (!script.starts_with(b"#!")).then_some(Self::NoInterpreter);
        let nul_byte = memchr(0, script).map(|at| Self::NulByte { line: line_at(at) });
        let dos = memmem::find(script, b"\r\n").map(|at| Self::DosLineEnd { line: line_at(at) });
        [no_interpreter, nul_byte, dos].into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_for_a_refusal_is_found() {
        assert_eq!(Refusal::all_in(b"#!/bin/sh\necho \xe9 \r \n"), []);
        assert_eq!(Refusal::all_in(b" \n\t"), [Refusal::Empty]);
        assert_eq!(
            Refusal::all_in(b"\xef\xbb\xbf#!/bin/sh\ntrue\r\n\0"),
            [Refusal::NoInterpreter, Refusal::NulByte { line: 3 }, Refusal::DosLineEnd { line: 2 }]
        );
    }

    #[test]
    fn a_file_without_end_is_refused() {
        let error = read_script(Path::new("/dev/zero")).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
    }
}
