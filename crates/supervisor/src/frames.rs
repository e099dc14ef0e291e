//! Frames in which the ranks' output passes through a launcher, so that it can be sorted again.
//!
//! A frame is one line on the launcher's standard error: a marker, the rank, the stream, whether the
//! payload ends its line, and the payload. `\x1e12o.loss=3\n` is a whole line of rank 12's stdout.

use std::io::Write;

const MARKER: u8 = 0x1e;
const ENDS_LINE: u8 = b'.';
const CONTINUES: u8 = b'+';
/// srun keeps a line whole only up to 1,024 bytes.
const LONGEST_PAYLOAD: usize = 1000;
/// The marker, ten digits, the stream, the ending and the newline are added to a payload.
pub const LONGEST_FRAME: usize = LONGEST_PAYLOAD + 14;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    fn letter(self) -> u8 {
        match self {
            Self::Stdout => b'o',
            Self::Stderr => b'e',
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame<'a> {
    pub rank: u32,
    pub stream: Stream,
    pub payload: &'a [u8],
    pub ends_line: bool,
}

impl<'a> Frame<'a> {
    /// Divides what a rank has printed into frames.
    pub fn split(rank: u32, stream: Stream, mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            if bytes.is_empty() {
                return None;
            }
            let window = &bytes[..bytes.len().min(LONGEST_PAYLOAD)];
            let newline = window.iter().position(|&byte| byte == b'\n');
            let payload = &window[..newline.unwrap_or(window.len())];
            bytes = &bytes[newline.map_or(window.len(), |at| at + 1)..];
            Some(Self { rank, stream, payload, ends_line: newline.is_some() })
        })
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.push(MARKER);
        write!(out, "{}", self.rank).expect("a vector takes all that is written");
        out.extend([self.stream.letter(), if self.ends_line { ENDS_LINE } else { CONTINUES }]);
        out.extend(self.payload);
        out.push(b'\n');
    }

    /// Finds the frame in a line. The launcher's own text may stand before it, and is returned first.
    pub fn decode(line: &'a [u8]) -> Option<(&'a [u8], Self)> {
        let (before, rest) = line.split_at(line.iter().position(|&byte| byte == MARKER)?);
        let rest = rest[1..].strip_suffix(b"\n")?;
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let [letter, ending @ (ENDS_LINE | CONTINUES), payload @ ..] = rest else { return None };
        let frame = Self {
            rank: str::from_utf8(digits).ok()?.parse().ok()?,
            stream: [Stream::Stdout, Stream::Stderr]
                .into_iter()
                .find(|it| it.letter() == *letter)?,
            payload,
            ends_line: *ending == ENDS_LINE,
        };
        Some((before, frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_unchanged_from_frames_that_srun_keeps_whole() {
        let every_byte = (0..=u8::MAX).cycle().take(5000);
        let printed: Vec<u8> = every_byte.chain([b'x'; 3000]).chain(*b"\n\n\x1e1o.tail").collect();
        let mut encoded = Vec::new();
        for frame in Frame::split(u32::MAX, Stream::Stderr, &printed) {
            frame.encode(&mut encoded);
        }
        let mut decoded: Vec<u8> = Vec::new();
        for line in encoded.split_inclusive(|&byte| byte == b'\n') {
            let (before, frame) = Frame::decode(line).unwrap();
            assert!(before.is_empty() && line.len() <= LONGEST_FRAME);
            assert_eq!((frame.rank, frame.stream), (u32::MAX, Stream::Stderr));
            decoded.extend(frame.payload.iter().chain(frame.ends_line.then_some(&b'\n')));
        }
        assert_eq!(decoded, printed);
    }

    #[test]
    fn a_launchers_own_line_is_no_frame() {
        for line in [&b"srun: error: n1\n"[..], b"\x1eo.x\n", b"\x1e1x.\n", b"\x1e1o.cut off"] {
            assert_eq!(Frame::decode(line), None);
        }
    }
}
