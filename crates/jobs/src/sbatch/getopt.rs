//! Reads options as glibc's `getopt_long` does for Slurm's commands.
//!
//! clap and its kin cannot stand in, since the corner cases matter here: an option swallows the next
//! word even if that is another option, and a long name may be cut to any unique prefix.

use super::option_table::{Arity, Entry, OptionTable};

/// Where an option's value lies: in this word, from this byte on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ValuePosition {
    pub word: usize,
    pub offset: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Argument<'a> {
    /// One of Slurm's options, under its long name.
    Known {
        name: &'static str,
        value: Option<ValuePosition>,
    },
    /// A long option that Slurm lacks, and that a site may have added with a SPANK plugin. Only a
    /// value after `=` is given, since nobody here knows whether the option takes the next word.
    Unknown {
        name: &'a str,
        value: Option<ValuePosition>,
    },
    Invalid(OptionError),
    /// A word that is no option. Slurm's commands read no options after it.
    Operand,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OptionError {
    UnknownLetter(char),
    /// The name is a prefix of several options.
    Ambiguous {
        name: String,
        candidates: Vec<&'static str>,
    },
    MissingValue(&'static str),
    UnexpectedValue(&'static str),
}

/// Yields each argument together with the index of the word in which it starts.
#[derive(Debug)]
pub struct Getopt<'a> {
    table: OptionTable,
    words: &'a [&'a str],
    word: usize,
    /// The next letter in a word of several short options, or 0 at the start of a word.
    letter: usize,
    has_passed_double_dash: bool,
}

impl<'a> Getopt<'a> {
    pub fn new(table: OptionTable, words: &'a [&'a str]) -> Self {
        Self { table, words, word: 0, letter: 0, has_passed_double_dash: false }
    }

    /// Takes the next word as the value of the unknown option before it.
    pub fn take_value(&mut self) -> Option<ValuePosition> {
        let word = self.word;
        self.words.get(word)?;
        self.word += 1;
        Some(ValuePosition { word, offset: 0 })
    }

    fn long_option(&mut self, text: &'a str) -> Argument<'a> {
        let name = text.split('=').next().unwrap_or(text);
        let offset = "--".len() + name.len() + "=".len();
        let value = (name != text).then_some(ValuePosition { word: self.word, offset });
        self.word += 1;
        let entries = self.table.entries().iter();
        let matches: Vec<&Entry> = entries.filter(|entry| entry.long.starts_with(name)).collect();
        match (matches.iter().find(|entry| entry.long == name), &matches[..]) {
            (Some(entry), _) | (None, [entry]) => self.with_value(**entry, value),
            (None, []) => Argument::Unknown { name, value },
            (None, _) => Argument::Invalid(OptionError::Ambiguous {
                name: name.to_owned(),
                candidates: matches.iter().map(|entry| entry.long).collect(),
            }),
        }
    }

    fn short_option(&mut self, text: &str) -> Option<Argument<'a>> {
        let start = self.letter.max("-".len());
        let letter = text[start..].chars().next()?;
        let offset = start + letter.len_utf8();
        let rest = (offset < text.len()).then_some(ValuePosition { word: self.word, offset });
        let entry = self.table.entries().iter().find(|entry| entry.short == Some(letter));
        if let Some(&entry @ Entry { arity: Arity::Flag, .. }) = entry
            && rest.is_some()
        {
            self.letter = offset;
            return Some(self.with_value(entry, None));
        }
        self.word += 1;
        self.letter = 0;
        Some(match entry {
            Some(&entry) => self.with_value(entry, rest),
            None => Argument::Invalid(OptionError::UnknownLetter(letter)),
        })
    }

    fn with_value(&mut self, entry: Entry, joined: Option<ValuePosition>) -> Argument<'a> {
        let name = entry.canonical_name();
        match (entry.arity, joined) {
            (Arity::Flag, Some(_)) => Argument::Invalid(OptionError::UnexpectedValue(name)),
            (Arity::Required, None) => match self.take_value() {
                None => Argument::Invalid(OptionError::MissingValue(name)),
                value => Argument::Known { name, value },
            },
            (_, value) => Argument::Known { name, value },
        }
    }
}

impl<'a> Iterator for Getopt<'a> {
    type Item = (usize, Argument<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        if !self.has_passed_double_dash && *self.words.get(self.word)? == "--" {
            self.has_passed_double_dash = true;
            self.word += 1;
        }
        let index = self.word;
        let text = *self.words.get(index)?;
        let argument = if self.has_passed_double_dash || text == "-" || !text.starts_with('-') {
            self.word += 1;
            Argument::Operand
        } else if let Some(long) = text.strip_prefix("--") {
            self.long_option(long)
        } else {
            self.short_option(text)?
        };
        Some((index, argument))
    }
}
