//! A simple command: its assignments, its words and its redirections.

use std::mem;
use std::ops::Range;
use std::rc::Rc;

use tree_sitter::Node;

use super::state::{Reader, unknown_variable};
use super::words::Quoting;
use crate::shell::arithmetic::is_name;
use crate::shell::command::{AssignmentKind, Command, Redirection, RedirectionKind, Scope};
use crate::shell::syntax_tree::children;
use crate::shell::value::Value;
use crate::shell::variables::{Block, Variable};

/// The nodes of a simple command, sorted by what they are.
#[derive(Default)]
struct Parts<'t> {
    /// Each assignment, followed by the pieces of its value that the grammar takes for further words.
    assignments: Vec<Vec<Node<'t>>>,
    words: Vec<Node<'t>>,
    redirections: Vec<RedirectionParts<'t>>,
    /// The grammar puts the statements that follow `<<EOF` on its line inside the redirection.
    followers: Vec<Node<'t>>,
    end: usize,
}

struct RedirectionParts<'t> {
    kind: RedirectionKind,
    descriptor: Option<Node<'t>>,
    target: Option<Node<'t>>,
    /// The delimiter of a here-document.
    delimiter: Option<Node<'t>>,
}

impl<'t> Parts<'t> {
    fn add(&mut self, node: Node<'t>) {
        match node.kind() {
            "comment" => return,
            "variable_assignment" => self.assignments.push(vec![node]),
            "subshell" | "pipeline" => self.followers.push(node),
            "file_redirect" | "herestring_redirect" => self.add_redirection(node),
            "heredoc_redirect" => return self.add_here_document(node),
            _ => self.words.push(node),
        }
        self.end = self.end.max(node.end_byte());
    }

    fn add_redirection(&mut self, node: Node<'t>) {
        let parts = children(node);
        let mut after_descriptor = parts.into_iter().skip_while(Node::is_named);
        let kind = match after_descriptor.next().map(|operator| operator.kind()) {
            Some("<") => RedirectionKind::Input,
            Some(">" | ">|") => RedirectionKind::Output,
            Some(">>") => RedirectionKind::Append,
            Some("&>") => RedirectionKind::OutputAndError { appends: false },
            Some("&>>") => RedirectionKind::OutputAndError { appends: true },
            Some("<<<") => RedirectionKind::HereDocument,
            _ => RedirectionKind::Duplicate,
        };
        let descriptor = node.child_by_field_name("descriptor");
        let target = after_descriptor.next();
        self.redirections.push(RedirectionParts { kind, descriptor, target, delimiter: None });
        // The grammar takes the arguments after a redirection for more targets.
        self.words.extend(after_descriptor);
    }

    fn add_here_document(&mut self, node: Node<'t>) {
        let (mut delimiter, mut target) = (None, None);
        let right = node.child_by_field_name("right");
        for part in children(node).into_iter().filter(Node::is_named) {
            match part.kind() {
                "heredoc_start" => delimiter = Some(part),
                "heredoc_body" => target = Some(part),
                "heredoc_end" | "file_descriptor" => {}
                _ if Some(part) == right => self.followers.push(part),
                _ => self.add(part),
            }
        }
        self.end = self.end.max(delimiter.unwrap_or(node).end_byte());
        let kind = RedirectionKind::HereDocument;
        self.redirections.push(RedirectionParts { kind, descriptor: None, target, delimiter });
    }
}

impl Reader<'_> {
    /// Records the command that `fill` describes in `self.current`, and returns its index.
    pub(super) fn command(&mut self, range: Range<usize>, fill: impl FnOnce(&mut Self)) -> usize {
        let mut scope = self.scope.clone();
        let loses_status = scope.is_in_background || scope.is_piped && !self.has_pipefail;
        scope.is_checked = (scope.is_checked || self.exits_on_error) && !loses_status;
        let command = Command {
            line: self.source.line_at(range.start),
            last_line: self.source.line_at(range.end.saturating_sub(1)),
            source: self.source.excerpt(range),
            scope,
            ..Command::default()
        };
        let outer = mem::replace(&mut self.current, command);
        fill(self);
        self.commands.push(mem::replace(&mut self.current, outer));

        let index = self.commands.len() - 1;
        if !self.latest_pipeline.last().is_some_and(|&last| self.commands[last].scope.is_piped) {
            self.latest_pipeline.clear();
        }
        self.latest_pipeline.push(index);
        index
    }

    pub(super) fn simple_command(&mut self, nodes: &[Node]) {
        let Some(first) = nodes.first() else { return };
        let mut parts = Parts::default();
        for &node in nodes {
            if let Some(pieces) = parts.assignments.last_mut()
                && pieces.last().is_some_and(|last| self.source.are_adjacent(last, &node))
                && !node.kind().ends_with("_redirect")
            {
                pieces.push(node);
                parts.end = node.end_byte();
            } else {
                parts.add(node);
            }
        }
        // `export`, `local` and their kin are keywords to the grammar.
        let is_declaration = !first.is_named();
        let is_prefix = !is_declaration && !parts.words.is_empty();
        let index = self.command(first.start_byte()..parts.end, |it| {
            it.add_words(&parts.words, Quoting::Words);
            for assignment in &parts.assignments {
                it.assignment(assignment, is_prefix);
            }
            for redirection in &parts.redirections {
                it.redirection(redirection);
            }
            it.apply_builtin();
        });
        self.read_inner_code(index);
        let conditional = |scope: &mut Scope| scope.is_conditional = true;
        self.in_block(Block::Optional, conditional, |it| it.sequence(&parts.followers));
    }

    fn assignment(&mut self, pieces: &[Node], is_prefix: bool) {
        let [node, rest @ ..] = pieces else { return };
        let end = rest.last().unwrap_or(node).end_byte();
        let parts = [&children(*node), rest].concat();
        let [target, operator, values @ ..] = &parts[..] else { return };
        let name = self.source.excerpt(target.byte_range());
        let (value, mut variable) = match values {
            [array] if array.kind() == "array" => self.array(*array),
            _ => {
                let mut value = match operator.kind() {
                    "+=" => self.read_variable(&name, node.start_byte()),
                    _ => Value::default(),
                };
                value.append(&self.value(operator.end_byte()..end, values, Quoting::Assignment));
                (value.clone(), Variable::Scalar(value.into()))
            }
        };
        if operator.kind() == "+=" && matches!(variable, Variable::Array(_)) {
            variable = Variable::Uncertain;
        }
        if let Some((array, _)) = name.split_once('[') {
            self.assign_implicitly(array);
        } else if is_prefix {
            self.note_assignment(&name, value, AssignmentKind::Prefix);
        } else if is_name(&name) {
            self.variables.set(&name, variable);
            self.note_assignment(&name, value, AssignmentKind::Plain);
        }
    }

    fn array(&mut self, node: Node) -> (Value, Variable) {
        let mut elements = children(node);
        elements.retain(|element| element.is_named() && element.kind() != "comment");
        let words = self.words(&elements, Quoting::Words);
        let values: Rc<[Value]> = words.iter().map(|word| word.value.clone()).collect();
        let joined = Value::joined(&*values);
        let is_associative = self.current.arguments().iter().any(|word| word.text() == Some("-A"));
        if words.iter().all(|word| word.is_single) && !is_associative {
            (joined, Variable::Array(values))
        } else {
            (joined, Variable::Uncertain)
        }
    }

    fn redirection(&mut self, parts: &RedirectionParts) {
        let source = self.source.clone();
        let text = |node: Node| source.get(node.byte_range());
        let target = match (parts.target, parts.delimiter) {
            (None, _) => Value::default(),
            (Some(file), None) => self.value(file.byte_range(), &[file], Quoting::Assignment),
            (Some(body), Some(delimiter)) if text(delimiter).contains(['\'', '"', '\\']) => {
                Value::from(text(body))
            }
            (Some(body), Some(_)) => self.value(body.byte_range(), &[body], Quoting::HereDocument),
        };
        let descriptor = parts.descriptor.and_then(|descriptor| text(descriptor).parse().ok());
        self.current.redirections.push(Redirection { kind: parts.kind, descriptor, target });
    }

    /// Returns a variable's value as `export NAME` passes it on.
    pub(super) fn scalar(&mut self, name: &str) -> Value {
        match self.variables.get(name) {
            (_, Some(Variable::Scalar(value))) if self.can_afford(value.size()) => (*value).clone(),
            _ => unknown_variable(name),
        }
    }
}
