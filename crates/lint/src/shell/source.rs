//! A piece of shell code: the script itself, or a string that it gives to `bash -c`.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use tree_sitter::Node;

use super::placeholder::placeholders;
use super::value::{Part, Value};

/// In a string of code, each unknown part is replaced by a character of Unicode's private use area.
/// The parser takes that for a letter, and it stands for the part inside any quotes.
const STAND_INS: RangeInclusive<char> = '\u{e000}'..='\u{f8ff}';

#[derive(Debug, Default)]
pub(super) struct Source {
    pub text: String,
    /// The end of each placeholder, by its start.
    pub placeholders: HashMap<usize, usize>,
    line_ends: Vec<usize>,
    first_line: u32,
    last_line: u32,
    unknown_parts: Vec<Part>,
}

impl Source {
    pub fn of_script(text: String) -> Self {
        Self::new(text, 1..=u32::MAX, Vec::new())
    }

    /// Takes a value for code that is written on these lines of the script.
    pub fn of_value(value: &Value, lines: RangeInclusive<u32>) -> Option<Self> {
        let mut text = String::new();
        let mut unknown_parts = Vec::new();
        let mut stand_ins = STAND_INS;
        for part in value.parts() {
            if let Part::Text(known) = part {
                text.push_str(known);
            } else {
                text.push(stand_ins.next()?);
                unknown_parts.push(part.clone());
            }
        }
        Some(Self::new(text, lines, unknown_parts))
    }

    fn new(text: String, lines: RangeInclusive<u32>, unknown_parts: Vec<Part>) -> Self {
        Self {
            placeholders: placeholders(&text).map(|range| (range.start, range.end)).collect(),
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
            first_line: *lines.start(),
            last_line: *lines.end(),
            unknown_parts,
            text,
        }
    }

    /// Returns the text in a range that the parser has given.
    pub fn get(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    /// Returns a node's range without the blanks that the grammar counts to an expansion in a string,
    /// such as the second one in `"${a} ${b}"`.
    pub fn range_of(&self, node: &Node) -> Range<usize> {
        let mut text = self.get(node.byte_range()).trim_start();
        while let Some(rest) = text.strip_prefix("\\\n") {
            text = rest.trim_start();
        }
        node.end_byte() - text.len()..node.end_byte()
    }

    /// Tells whether nothing but a line continuation separates two nodes, so that they make one word.
    pub fn are_adjacent(&self, one: &Node, next: &Node) -> bool {
        matches!(self.text.get(one.end_byte()..next.start_byte()), Some("" | "\\\n"))
    }

    /// Returns the script's line in which this byte is written.
    pub fn line_at(&self, offset: usize) -> u32 {
        let lines_before = self.line_ends.partition_point(|&end| end < offset) as u32;
        self.first_line.saturating_add(lines_before).min(self.last_line)
    }

    pub fn unknown_part(&self, stand_in: char) -> Option<&Part> {
        self.unknown_parts.get((stand_in as usize).checked_sub(*STAND_INS.start() as usize)?)
    }

    /// Returns the text in a range, with the source of each unknown part in place of its stand-in.
    pub fn excerpt(&self, range: Range<usize>) -> String {
        let text = self.get(range);
        if self.unknown_parts.is_empty() {
            return text.to_owned();
        }
        let mut excerpt = String::new();
        for character in text.chars() {
            match self.unknown_part(character) {
                Some(Part::Unknown(unknown)) => excerpt.push_str(&unknown.source),
                _ => excerpt.push(character),
            }
        }
        excerpt
    }
}
