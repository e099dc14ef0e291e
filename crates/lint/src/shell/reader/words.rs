//! Words: their quotes, their backslashes, and the expansions in them.
//!
//! A word is read from the source and not from its nodes, which leave out some of a string's
//! characters. The tree tells where a nested construct such as `$(..)` ends.

use std::ops::Range;

use tree_sitter::Node;

use super::state::Reader;
use crate::shell::arithmetic::{self, is_in_name, is_name};
use crate::shell::command::{Scope, Word};
use crate::shell::fields::Fields;
use crate::shell::syntax_tree::{children, visit};
use crate::shell::value::Value;
use crate::shell::variables::Block;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    /// Blanks in the result of an expansion split the word.
    Words,
    /// Quotes work, but nothing is split.
    Assignment,
    /// Quotes are ordinary characters.
    HereDocument,
}

impl Reader<'_> {
    /// Expands nodes into words. Nodes with nothing between them are parts of one word.
    pub(super) fn words(&mut self, nodes: &[Node], quoting: Quoting) -> Vec<Word> {
        let source = self.source.clone();
        let expand = |parts: &[Node]| {
            let range = parts[0].start_byte()..parts[parts.len() - 1].end_byte();
            self.expand(range, parts, quoting)
        };
        nodes.chunk_by(|one, next| source.are_adjacent(one, next)).flat_map(expand).collect()
    }

    pub(super) fn add_words(&mut self, nodes: &[Node], quoting: Quoting) {
        let words = self.words(nodes, quoting);
        self.current.words.extend(words);
    }

    pub(super) fn add_word(&mut self, value: Value) {
        self.current.words.push(Word { value, line: self.current.line, is_single: true });
    }

    /// Expands a range into one value. `nodes` cover the range.
    pub(super) fn value(&mut self, range: Range<usize>, nodes: &[Node], quoting: Quoting) -> Value {
        Value::joined(self.expand(range, nodes, quoting).iter().map(|word| &word.value))
    }

    fn expand(&mut self, range: Range<usize>, nodes: &[Node], quoting: Quoting) -> Vec<Word> {
        let source = self.source.clone();
        let constructs = nested_constructs(nodes);
        let starts: Vec<usize> = constructs.iter().map(|it| source.range_of(it).start).collect();
        let mut fields = Fields::on_line(source.line_at(range.start));
        let mut open_quote = None;
        let mut at = range.start;
        while let Some(character) = source.get(at..range.end).chars().next() {
            let after = source.get(at + character.len_utf8()..range.end);
            let is_literal = open_quote == Some('\'');
            let is_bare = open_quote.is_none() && quoting != Quoting::HereDocument;
            let is_quoted = open_quote.is_some() || quoting != Quoting::Words;
            let construct = starts.binary_search(&at).ok();
            let mut end = at + character.len_utf8();
            let mut results = None;
            match (character, after.chars().next()) {
                _ if let Some(part) = source.unknown_part(character) => {
                    fields.push_part(part, is_quoted)
                }
                ('<', _) if let Some(&placeholder_end) = source.placeholders.get(&at) => {
                    end = placeholder_end;
                    results = Some(vec![Value::unknown(source.get(at..end), [])]);
                }
                _ if let Some(index) = construct => {
                    end = constructs[index].end_byte().max(end);
                    results = Some(self.construct(constructs[index]));
                }
                _ if open_quote == Some(character) => open_quote = None,
                _ if is_literal => fields.push_text(source.get(at..end), true),
                ('\'' | '"', _) if is_bare => {
                    open_quote = Some(character);
                    fields.current();
                }
                ('\\', Some('\n')) => end += 1,
                ('\\', Some(next))
                    if is_bare || "$`\\".contains(next) || open_quote == Some(next) =>
                {
                    fields.push_text(source.get(end..end + next.len_utf8()), true);
                    end += next.len_utf8();
                }
                ('$', Some(next)) if is_in_name(next) || "?!$#@*-".contains(next) => {
                    let name = after.split(|it| !is_in_name(it)).next().filter(|it| is_name(it));
                    let name = name.unwrap_or(&after[..1]);
                    end += name.len();
                    results = Some(vec![self.read_variable(name, at)]);
                }
                ('~', None | Some('/')) if is_bare && at == range.start => {
                    results = Some(vec![Value::unknown("${HOME}", [])]);
                }
                _ => fields.push_text(source.get(at..end), is_quoted),
            }
            for (index, value) in results.into_iter().flatten().enumerate() {
                if index > 0 {
                    fields.end_word();
                }
                for part in value.parts() {
                    fields.push_part(part, is_quoted);
                }
            }
            at = end;
        }
        fields.into_words()
    }

    /// Returns the results of a nested construct. Only `${array[@]}` has several.
    fn construct(&mut self, node: Node) -> Vec<Value> {
        let parts = children(node);
        let results = self.nested(node.start_byte(), |it| match (node.kind(), &parts[..]) {
            ("expansion", _) => it.parameter_expansion(node, &parts),
            ("arithmetic_expansion", [open, .., close]) => {
                vec![it.arithmetic(open.end_byte()..close.start_byte(), &parts)]
            }
            _ => vec![it.substitution(node, &parts)],
        });
        results.unwrap_or_else(|| vec![Value::unknown("$(..)", [])])
    }

    fn substitution(&mut self, node: Node, parts: &[Node]) -> Value {
        let first = self.commands.len();
        let enter = |scope: &mut Scope| {
            scope.is_in_substitution = true;
            scope.is_piped = false;
        };
        self.in_block(Block::Optional, enter, |it| it.sequence(parts));
        let words = self.commands[first..].iter().flat_map(|command| &command.words);
        let inputs = words.flat_map(|word| word.value.inputs());
        Value::unknown(self.source.excerpt(self.source.range_of(&node)), inputs)
    }

    pub(super) fn arithmetic(&mut self, range: Range<usize>, nodes: &[Node]) -> Value {
        let expanded = self.value(range.clone(), nodes, Quoting::Assignment);
        let source = format!("$(({}))", self.source.excerpt(range.clone()));
        let text = expanded.known_text();
        let assigns = ["=", "++", "--"].iter().any(|operator| text.contains(operator));
        let mut inputs: Vec<_> = expanded.inputs().collect();
        let mut is_known = expanded.text().is_some();
        let mut numbers = String::new();
        for token in arithmetic::tokens(&text) {
            if !is_name(token) {
                numbers += token;
            } else if assigns {
                inputs.extend(self.scalar(token).inputs());
                self.assign_implicitly(token);
                is_known = false;
            } else {
                let value = self.read_variable(token, range.start);
                inputs.extend(value.inputs());
                is_known &= value.text().is_some();
                numbers += &format!("({})", value.text().unwrap_or_default());
            }
            numbers.push(' ');
        }
        match arithmetic::evaluate(&numbers) {
            Some(result) if is_known => Value::from(result.to_string().as_str()),
            _ => Value::unknown(source, inputs),
        }
    }
}

/// Returns the outermost constructs in which quotes start anew, in order.
fn nested_constructs<'t>(nodes: &[Node<'t>]) -> Vec<Node<'t>> {
    const KINDS: [&str; 5] = [
        "expansion",
        "arithmetic_expansion",
        "command_substitution",
        "process_substitution",
        "ansi_c_string",
    ];
    let mut constructs = Vec::new();
    for &root in nodes {
        visit(root, |node| {
            let is_construct = KINDS.contains(&node.kind());
            constructs.extend(is_construct.then_some(node));
            !is_construct
        });
    }
    constructs
}
