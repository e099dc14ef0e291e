//! Cuts a job file into excerpts that are each a small TOML document.
//!
//! The `toml` crate needs about 50 bytes for each token and 100 more for each value, which is a
//! hundred times the size of a list such as `[1,2,3]`. It is therefore given one excerpt at a time,
//! without comments and blank lines. Only a sweep's lists and the cases can be long. Their first
//! items stay in the outline, with the rest of the file, and the later ones go into continuations.
//!
//! Syntax is not checked here: a mistake ends up in an excerpt, where `toml` finds it.

use std::collections::HashMap;
use std::iter::Peekable;

use itertools::Itertools;
use toml_parser::Source;
use toml_parser::lexer::{Lexer, Token, TokenKind};

use crate::sweep::{MAX_TASKS, too_many_tasks};

/// The most keys, values and punctuation marks in an excerpt.
const MAX_TOKENS: usize = 50_000;
/// A long list goes on in a new continuation once an excerpt has this many tokens.
const TOKENS_PER_EXCERPT: usize = 2_000;
/// The key under which a continuation has the values of an axis, whatever the axis is called.
pub(super) const CONTINUED_AXIS: &str = "more";

/// A list that may have an item for each task.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum LongList {
    Axis(String),
    Cases,
}

/// A TOML document that is made of pieces of a file.
#[derive(Debug, Default)]
pub(super) struct Excerpt {
    pub text: String,
    tokens: usize,
    /// The pieces of the file that `text` is made of.
    pieces: Vec<Piece>,
}

#[derive(Debug)]
struct Piece {
    excerpt_start: usize,
    file_start: usize,
}

pub(super) struct Excerpts {
    pub outline: Excerpt,
    pub continuations: HashMap<LongList, Vec<Excerpt>>,
}

/// The reason why a file cannot be cut, and the byte at which that shows.
pub(super) struct CutError {
    pub at: usize,
    pub message: String,
}

impl Excerpt {
    /// Returns the byte of the file from which a byte of the excerpt comes.
    pub(super) fn origin(&self, byte: usize) -> usize {
        let count = self.pieces.partition_point(|piece| piece.excerpt_start <= byte);
        self.pieces[..count]
            .last()
            .map_or(byte, |piece| piece.file_start + (byte - piece.excerpt_start))
    }

    fn push(&mut self, token: Token, file: &str) -> Result<(), CutError> {
        let start = token.span().start();
        let text = &file[start..token.span().end()];
        let is_blank = token.kind() == TokenKind::Whitespace || text == "\n";
        if token.kind() == TokenKind::Comment || is_blank && self.text.ends_with('\n') {
            return Ok(());
        }
        self.tokens += usize::from(!is_blank);
        if self.tokens > MAX_TOKENS {
            let message = format!(
                "a job file can have at most {MAX_TOKENS} keys, values and punctuation marks \
                 outside its sweep lists and cases, and as many in one case. Move long data into a \
                 file that the command reads."
            );
            return Err(CutError { at: start, message });
        }
        if self.origin(self.text.len()) != start {
            self.pieces.push(Piece { excerpt_start: self.text.len(), file_start: start });
        }
        self.text.push_str(text);
        Ok(())
    }
}

pub(super) fn cut(file: &str) -> Result<Excerpts, CutError> {
    let mut cutter = Cutter {
        file,
        tokens: Source::new(file).lex().peekable(),
        outline: Excerpt::default(),
        continuations: HashMap::new(),
        rows: Vec::new(),
        row_count: 0,
    };
    let mut table = Vec::new();
    while cutter.tokens.peek().is_some() {
        cutter.table_body(table)?;
        table = cutter.header()?;
    }
    let Cutter { outline, mut continuations, rows, .. } = cutter;
    continuations.entry(LongList::Cases).or_default().extend(rows);
    Ok(Excerpts { outline, continuations })
}

struct Cutter<'a> {
    file: &'a str,
    tokens: Peekable<Lexer<'a>>,
    outline: Excerpt,
    continuations: HashMap<LongList, Vec<Excerpt>>,
    /// The continuations of `[[cases]]`, between whose rows other tables may stand.
    rows: Vec<Excerpt>,
    row_count: u32,
}

impl Cutter<'_> {
    /// Returns the excerpt that takes the text of the table with this name.
    fn excerpt_for(&mut self, table: &[String]) -> &mut Excerpt {
        match self.rows.last_mut() {
            Some(continuation) if table == ["cases"] => continuation,
            _ => &mut self.outline,
        }
    }

    /// Takes a line such as `[a.b]` or `[[cases]]`, and returns the table's name.
    fn header(&mut self) -> Result<Vec<String>, CutError> {
        let line = self.tokens.peeking_take_while(|token| token.kind() != TokenKind::Newline);
        let line = line.take(MAX_TOKENS).collect_vec();
        let table = line.iter().filter_map(|&token| key_name(token, self.file)).collect_vec();
        if table == ["cases"] {
            check_length(self.row_count, line[0])?;
            if self.row_count > 0 && self.excerpt_for(&table).tokens >= TOKENS_PER_EXCERPT {
                self.rows.push(Excerpt::default());
            }
            self.row_count += 1;
        }
        let file = self.file;
        for token in line {
            self.excerpt_for(&table).push(token, file)?;
        }
        Ok(table)
    }

    /// Takes everything up to the next header.
    fn table_body(&mut self, table: Vec<String>) -> Result<(), CutError> {
        let file = self.file;
        // The full name of the present key, and its length where each open bracket was met.
        let mut path = table.clone();
        let mut open = Vec::new();
        let mut previous = TokenKind::Newline;
        while let Some(token) = self.tokens.next_if(|token| {
            let starts_line = previous == TokenKind::Newline && open.is_empty();
            !(starts_line && token.kind() == TokenKind::LeftSquareBracket)
        }) {
            self.excerpt_for(&table).push(token, file)?;
            match token.kind() {
                TokenKind::Whitespace => continue,
                TokenKind::LeftSquareBracket if let Some(list) = LongList::at(&path) => {
                    self.long_list(list, token)?;
                }
                TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => open.push(path.len()),
                TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                    open.pop();
                }
                TokenKind::Comma | TokenKind::Newline => {
                    path.truncate(open.last().copied().unwrap_or(table.len()));
                }
                _ => path.extend(key_name(token, file)),
            }
            previous = token.kind();
        }
        Ok(())
    }

    /// Takes a list's items and its closing bracket.
    fn long_list(&mut self, list: LongList, opening: Token) -> Result<(), CutError> {
        let mut continuations = Vec::new();
        let mut depth = 1;
        let mut length = 0;
        for token in self.tokens.by_ref() {
            let excerpt = continuations.last_mut().unwrap_or(&mut self.outline);
            excerpt.push(token, self.file)?;
            match token.kind() {
                TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
                TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => depth -= 1,
                TokenKind::Comma if depth == 1 => {
                    check_length(length, opening)?;
                    length += 1;
                    if excerpt.tokens >= TOKENS_PER_EXCERPT {
                        excerpt.text.push(']');
                        continuations.push(list.continuation(token));
                    }
                }
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
        // A list that was cut looks closed in the outline, so `toml` would not see the mistake there.
        if depth > 0 && !continuations.is_empty() {
            let message = "this list is not closed. Add ] after its last item.".to_owned();
            return Err(CutError { at: opening.span().start(), message });
        }
        self.continuations.insert(list, continuations);
        Ok(())
    }
}

impl LongList {
    fn at(path: &[String]) -> Option<Self> {
        match path {
            [table, name @ ..] if table == "sweep" && !name.is_empty() => {
                Some(Self::Axis(name.join(".")))
            }
            [key] if key == "cases" => Some(Self::Cases),
            _ => None,
        }
    }

    /// Starts an excerpt for the items after this comma.
    fn continuation(&self, comma: Token) -> Excerpt {
        let text = match self {
            Self::Axis(_) => format!("sweep.{CONTINUED_AXIS} = ["),
            Self::Cases => "cases = [".to_owned(),
        };
        let piece = Piece { excerpt_start: 0, file_start: comma.span().start() };
        Excerpt { text, tokens: 0, pieces: vec![piece] }
    }
}

/// Refuses one more item for a list that already has an item for every task that a job can have.
fn check_length(length: u32, at: Token) -> Result<(), CutError> {
    if length < MAX_TASKS {
        return Ok(());
    }
    Err(CutError {
        at: at.span().start(),
        message: too_many_tasks(format_args!("over {MAX_TASKS}")),
    })
}

/// Returns what the token would mean as a part of a key, if it can be one.
fn key_name(token: Token, file: &str) -> Option<String> {
    if !matches!(token.kind(), TokenKind::Atom | TokenKind::BasicString | TokenKind::LiteralString)
    {
        return None;
    }
    let mut name = String::new();
    Source::new(file).get(token)?.decode_key(&mut name, &mut ());
    Some(name)
}
