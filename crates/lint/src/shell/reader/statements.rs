//! Lists, pipelines and compound commands, which decide the scope of the commands in them.

use std::rc::Rc;

use tree_sitter::{Node, Tree};

use super::state::Reader;
use super::words::Quoting;
use crate::shell::command::Scope;
use crate::shell::syntax_tree::children;
use crate::shell::variables::Block;

impl Reader<'_> {
    /// Reads the statements before the first syntax error, since the tree after it is guesswork.
    pub(super) fn program(&mut self, tree: &Tree) {
        let root = tree.root_node();
        let nodes = children(root);
        // Under an erroneous root, the statements are followed by the loose tokens of the broken one.
        let is_loose = |node: &Node| {
            !node.is_named() && !matches!(node.kind(), ";" | "&") || node.kind() == "command_name"
        };
        let first_bad =
            nodes.iter().position(|node| node.has_error() || root.is_error() && is_loose(node));
        let error = first_bad.or(root.has_error().then_some(nodes.len().saturating_sub(1)));
        self.sequence(&nodes[..error.unwrap_or(nodes.len())]);
        if let Some(error) = error {
            self.give_up_at(nodes.get(error).map_or(0, Node::start_byte));
        }
    }

    /// Reads the statements among `nodes`, and skips keywords and separators.
    pub(super) fn sequence(&mut self, nodes: &[Node]) {
        for (index, &node) in nodes.iter().enumerate() {
            if nodes.get(index + 1).is_some_and(|next| next.kind() == "&") {
                let in_background = |scope: &mut Scope| scope.is_in_background = true;
                self.in_block(Block::Optional, in_background, |it| it.statement(node, &[]));
            } else if node.is_named() {
                self.statement(node, &[]);
            }
        }
    }

    /// The grammar hangs trailing `redirections` on a whole list or pipeline, although they belong
    /// to its last command.
    pub(super) fn statement<'t>(&mut self, node: Node<'t>, redirections: &[Node<'t>]) {
        self.nested(node.start_byte(), |it| {
            let parts = children(node);
            match node.kind() {
                "command" | "declaration_command" | "unset_command" | "variable_assignments" => {
                    it.simple_command(&[&parts, redirections].concat());
                }
                "variable_assignment" | "file_redirect" => {
                    it.simple_command(&[&[node], redirections].concat());
                }
                "redirected_statement" => match node.child_by_field_name("body") {
                    Some(body) => it.statement(body, &[&parts[1..], redirections].concat()),
                    None => it.simple_command(&[&parts, redirections].concat()),
                },
                "list" => it.list(node, redirections),
                "pipeline" => it.pipeline(&parts, redirections),
                "negated_command" => it.in_scope(checked, |it| it.pipeline(&parts, redirections)),
                _ => {
                    it.compound_command(node, &parts);
                    it.simple_command(redirections);
                }
            }
        });
    }

    /// Reads `a && b || c`, which the grammar nests to the left.
    fn list<'t>(&mut self, mut node: Node<'t>, redirections: &[Node<'t>]) {
        let mut later = Vec::new();
        while node.kind() == "list" {
            let parts = children(node);
            let [first, .., last] = parts[..] else { return };
            later.push(last);
            node = first;
        }
        self.in_scope(checked, |it| it.statement(node, &[]));
        self.in_block(Block::Optional, conditional, |it| {
            for &middle in later[1..].iter().rev() {
                it.in_scope(checked, |it| it.statement(middle, &[]));
            }
            it.statement(later[0], redirections);
        });
    }

    fn pipeline<'t>(&mut self, parts: &[Node<'t>], redirections: &[Node<'t>]) {
        let mut stages = parts.iter().filter(|part| part.is_named() && part.kind() != "comment");
        let last = stages.next_back();
        for &stage in stages {
            self.in_block(Block::Optional, piped, |it| it.statement(stage, &[]));
        }
        if let Some(&last) = last {
            self.statement(last, redirections);
        }
    }

    fn compound_command(&mut self, node: Node, parts: &[Node]) {
        let position = |kind| parts.iter().position(|part| part.kind() == kind);
        match (node.kind(), parts) {
            ("compound_statement", [open, ..]) if open.kind() == "((" => {
                self.arithmetic_head(parts)
            }
            ("compound_statement" | "do_group", _) => self.sequence(parts),
            ("subshell", _) => self.in_block(Block::Optional, |_| {}, |it| it.sequence(parts)),
            ("test_command", [open, ..]) if open.kind() == "((" => self.arithmetic_head(parts),
            ("test_command", [open, rest @ ..]) => self.head(*open, rest, Quoting::Assignment),
            ("if_statement" | "elif_clause", _) => {
                let (condition, rest) = parts.split_at(position("then").unwrap_or_default());
                let is_other_branch = |part: &Node| part.kind().ends_with("_clause");
                self.in_scope(checked, |it| it.sequence(condition));
                for branch in rest.chunk_by(|_, next| !is_other_branch(next)) {
                    self.in_block(Block::Optional, conditional, |it| it.sequence(branch));
                }
            }
            ("else_clause", _) => self.sequence(parts),
            ("case_statement", [keyword, value, items @ ..]) => {
                self.head(*keyword, &[*value], Quoting::Assignment);
                self.sequence(items);
            }
            ("case_item", _) => {
                let body = &parts[position(")").unwrap_or_default()..];
                self.in_block(Block::Optional, conditional, |it| it.sequence(body));
            }
            ("for_statement", [keyword, variable, rest @ .., body]) => {
                let values: Vec<Node> = rest.iter().copied().filter(Node::is_named).collect();
                self.command(keyword.start_byte()..body.start_byte(), |it| {
                    it.add_words(&[*keyword], Quoting::Words);
                    it.add_words(&values, Quoting::Words);
                    it.assign_implicitly(&it.source.excerpt(variable.byte_range()));
                });
                self.in_block(Block::Optional, in_loop, |it| it.statement(*body, &[]));
            }
            ("c_style_for_statement", [_, head @ .., body]) => {
                self.arithmetic_head(head);
                self.in_block(Block::Optional, in_loop, |it| it.statement(*body, &[]));
            }
            ("while_statement", [condition @ .., body]) => {
                self.in_block(Block::Optional, in_loop, |it| {
                    it.in_scope(checked, |it| it.sequence(condition));
                    it.statement(*body, &[]);
                });
            }
            ("function_definition", _) => {
                let name = node.child_by_field_name("name").map(|name| name.byte_range());
                let name: Rc<str> = self.source.excerpt(name.unwrap_or_default()).into();
                if let Some(body) = node.child_by_field_name("body") {
                    let in_function = |scope: &mut Scope| scope.function = Some(name);
                    self.in_block(Block::Deferred, in_function, |it| it.statement(body, &[]));
                }
            }
            _ => {}
        }
    }

    /// Records a keyword and the words after it as a command.
    fn head(&mut self, keyword: Node, rest: &[Node], quoting: Quoting) {
        let end = rest.last().unwrap_or(&keyword).end_byte();
        self.command(keyword.start_byte()..end, |it| {
            it.add_words(&[keyword], quoting);
            it.add_words(rest, quoting);
        });
    }

    /// Records `((..))` as a command.
    fn arithmetic_head(&mut self, parts: &[Node]) {
        let [open, .., last] = parts else { return };
        self.command(open.start_byte()..last.end_byte(), |it| {
            it.add_words(&[*open], Quoting::Assignment);
            let value = it.arithmetic(open.start_byte()..last.end_byte(), parts);
            it.add_word(value);
        });
    }
}

fn checked(scope: &mut Scope) {
    scope.is_checked = true;
}

fn conditional(scope: &mut Scope) {
    scope.is_conditional = true;
}

fn in_loop(scope: &mut Scope) {
    scope.is_in_loop = true;
}

fn piped(scope: &mut Scope) {
    scope.is_piped = true;
}
