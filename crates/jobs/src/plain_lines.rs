//! Splits a program's output into the lines that a terminal would show, without escape sequences.

use std::io::{self, BufRead};
use std::ops::Range;

use anstyle_parse::{Params, Parser, Perform};

/// A longer line comes in parts, so that a file without line ends does not fill the memory.
const MAX_PART_BYTES: usize = 1 << 20;
/// A part also holds this much of the line on either side, so that no word is cut.
const CONTEXT: usize = 64 << 10;
const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;

/// A line, or a part of a very long one.
pub struct Line<'a> {
    pub text: &'a [u8],
    /// Parts overlap. Each byte of the line is in this range for exactly one of them.
    pub own: Range<usize>,
}

/// Calls `each` for every line that is not empty. A line ends at `\n`, and wherever a progress bar
/// goes back to draw itself again: at `\r`, or where an escape sequence moves the cursor.
pub fn read(mut output: impl BufRead, each: impl FnMut(Line)) -> io::Result<()> {
    let mut lines = Lines { text: Vec::new(), own_start: 0, each };
    // The parser is slow, so it sees only the rest of a line that has an escape. It is dropped with
    // the line, since a sequence that was cut off must not swallow the lines after it.
    let mut parser: Option<Parser> = None;
    loop {
        let block = match output.fill_buf() {
            Ok([]) => break,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            block => block?,
        };
        let mut start = 0;
        for end in memchr::memchr3_iter(b'\n', b'\r', ESCAPE, block).chain([block.len()]) {
            match &mut parser {
                None => lines.push(&block[start..end]),
                Some(parser) => lines.parse(parser, &block[start..end]),
            }
            match block.get(end) {
                Some(&ESCAPE) => lines.parse(parser.get_or_insert_default(), &[ESCAPE]),
                Some(_) => {
                    parser = None;
                    lines.end_line();
                }
                None => {}
            }
            start = end + 1;
        }
        let length = block.len();
        output.consume(length);
    }
    lines.end_line();
    Ok(())
}

struct Lines<F> {
    /// The part of the current line that has been read and is still needed.
    text: Vec<u8>,
    /// The bytes of `text` before this offset belonged to an earlier part.
    own_start: usize,
    each: F,
}

impl<F: FnMut(Line)> Lines<F> {
    fn push(&mut self, plain: &[u8]) {
        self.text.extend_from_slice(plain);
        if self.text.len() >= MAX_PART_BYTES {
            let own_end = self.text.len() - CONTEXT;
            (self.each)(Line { text: &self.text, own: self.own_start..own_end });
            self.text.drain(..own_end - CONTEXT);
            self.own_start = CONTEXT;
        }
    }

    fn parse(&mut self, parser: &mut Parser, raw: &[u8]) {
        for &byte in raw {
            parser.advance(self, byte);
        }
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() {
            (self.each)(Line { text: &self.text, own: self.own_start..usize::MAX });
        }
        self.text.clear();
        self.own_start = 0;
    }
}

impl<F: FnMut(Line)> Perform for Lines<F> {
    fn print(&mut self, character: char) {
        self.push(character.encode_utf8(&mut [0; 4]).as_bytes());
    }

    fn execute(&mut self, control: u8) {
        match control {
            BACKSPACE => self.end_line(),
            _ if control.is_ascii_whitespace() => self.push(&[control]),
            _ => {}
        }
    }

    /// Handles a move of the cursor, across which two digits would otherwise become one number.
    fn csi_dispatch(&mut self, _: &Params, _: &[u8], _: bool, action: u8) {
        match action {
            b'C' => self.push(b" "),
            b'A'..=b'H' | b'd' | b'f' | b'u' => self.end_line(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    #[test]
    fn lines_are_the_same_wherever_the_blocks_end() {
        let output = "\x1b[1;32mä\x1b[0m\t1\r\n\x1b]8;;http://x\x1b\\b\x1b]8;;\x07 2\x1b[2K\x1b[1G3\r\
                      \x1b]0;cut off\nc\x1b(B\x1b[3C4";
        for block in 1..=output.len() {
            let mut lines = Vec::new();
            read(BufReader::with_capacity(block, output.as_bytes()), |line| {
                lines.push(String::from_utf8_lossy(line.text).into_owned());
            })
            .unwrap();
            assert_eq!(lines, ["ä\t1", "b 2", "3", "c 4"], "blocks of {block}");
        }
    }

    #[test]
    fn the_parts_of_a_long_line_cover_it_once() {
        let output: Vec<u8> = (b'a'..=b'w').cycle().take(3 * MAX_PART_BYTES).collect();
        let mut joined = Vec::new();
        read(BufReader::new(&output[..]), |Line { text, own }| {
            assert!(text.len() < 2 * MAX_PART_BYTES);
            joined.extend_from_slice(&text[own.start..own.end.min(text.len())]);
        })
        .unwrap();
        assert!(joined == output);
    }
}
