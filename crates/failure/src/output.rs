//! The last lines that each rank has printed.

use std::collections::{BTreeMap, VecDeque};

use rankwise_jobs::plain_lines;
use rankwise_model::finding::Finding;
use regex::regex;

/// PyTorch prints a hundred lines as a rank dies. Ranks that cannot be told apart share one list.
const MAX_LINES_OF_RANK: usize = 400;
const MAX_SHARED_LINES: usize = 4000;
const MAX_LINE_BYTES: usize = 2000;

#[derive(Default)]
pub struct Output {
    pub(crate) by_rank: BTreeMap<Option<u32>, VecDeque<Line>>,
    line_count: usize,
}

pub(crate) struct Line {
    /// The line's position among those of all ranks.
    pub position: usize,
    pub text: String,
    /// PyTorch has put the rank before it, as it does for an exception that nothing has caught.
    pub has_rank_prefix: bool,
}

impl Output {
    /// Adds whole lines, in the order of the log. `rank` is `None` if it is not known whose they are.
    pub fn add(&mut self, rank: Option<u32>, lines: &[u8]) {
        let _ = plain_lines::read(lines, |line| {
            if !Finding::is_line(line.text) {
                let start = &line.text[..line.text.len().min(MAX_LINE_BYTES)];
                self.add_line(rank, &String::from_utf8_lossy(start));
            }
        });
    }

    fn add_line(&mut self, rank: Option<u32>, text: &str) {
        let prefixed =
            text.starts_with("[rank").then(|| regex!(r"^\[rank(\d+)\]:( ?)(.*)").captures(text));
        let (rank, text, has_rank_prefix) = match prefixed.flatten().map(|it| it.extract()) {
            Some((_, [number, space, rest])) => (number.parse().ok(), rest, !space.is_empty()),
            None => (rank, text, false),
        };
        if text.trim().is_empty() {
            return;
        }
        let lines = self.by_rank.entry(rank).or_default();
        if lines.len() == if rank.is_some() { MAX_LINES_OF_RANK } else { MAX_SHARED_LINES } {
            lines.pop_front();
        }
        self.line_count += 1;
        lines.push_back(Line { position: self.line_count, text: text.to_owned(), has_rank_prefix });
    }
}
