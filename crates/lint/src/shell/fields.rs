//! Collects the pieces of one written word, and splits them into the words that a command gets.

use super::command::Word;
use super::value::{Part, Value};

pub(super) struct Fields {
    line: u32,
    finished: Vec<Word>,
    /// `""` makes an empty word, whereas an empty variable outside quotes makes none.
    current: Option<Word>,
}

impl Fields {
    pub fn on_line(line: u32) -> Self {
        Self { line, finished: Vec::new(), current: None }
    }

    pub fn current(&mut self) -> &mut Word {
        self.current.get_or_insert(Word {
            value: Value::default(),
            line: self.line,
            is_single: true,
        })
    }

    pub fn end_word(&mut self) {
        self.finished.extend(self.current.take());
    }

    pub fn push_text(&mut self, text: &str, is_quoted: bool) {
        let word = self.current();
        word.value.push_text(text);
        word.is_single &= is_quoted || !text.contains(['*', '?', '[', '{']);
    }

    /// Adds the result of an expansion, which blanks split unless it is quoted.
    pub fn push_part(&mut self, part: &Part, is_quoted: bool) {
        match part {
            Part::Text(text) if !is_quoted => {
                for (index, piece) in text.split([' ', '\t', '\n']).enumerate() {
                    if index > 0 {
                        self.end_word();
                    }
                    if !piece.is_empty() {
                        self.push_text(piece, false);
                    }
                }
            }
            _ => {
                let word = self.current();
                word.value.push(part);
                word.is_single &= is_quoted;
            }
        }
    }

    pub fn into_words(mut self) -> Vec<Word> {
        self.end_word();
        self.finished
    }
}
