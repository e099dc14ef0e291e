//! Parses shell code with tree-sitter, within a budget, and works around two faults of its grammar.
//!
//! tree-sitter was chosen because it does not recurse and can be interrupted, so no input overflows
//! the stack or takes exponential time. The parser gets an edited copy of the code. Each edit keeps
//! the length, so that the tree's byte ranges also fit the original.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::Duration;

use itertools::Itertools;
use rustix::time::{ClockId, clock_gettime};
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::source::Source;

/// The parser fetches its input in pieces of this size, so that looking far ahead counts as work.
const CHUNK_BYTES: usize = 128;
/// Recovering from a syntax error costs far more than a step in correct code.
const COST_OF_RECOVERY: usize = 40;
/// The grammar's ambiguity about pipelines makes each operation slower the more of them there are, which
/// no count shows. So the parser also stops at several times the CPU time that correct code needs.
const BASE_TIME: Duration = Duration::from_secs(1);
const TIME_PER_BYTE: Duration = Duration::from_micros(2);
const MAX_ATTEMPTS: usize = 4;

pub(super) struct ShellParser {
    parser: Parser,
    /// The work that is left for this script and all strings of code in it. A unit is one chunk
    /// of input, or one hundred of the parser's operations.
    budget: Cell<usize>,
    time_left: Duration,
}

impl ShellParser {
    pub fn for_script_of(bytes: usize) -> Self {
        let mut parser = Parser::new();
        let bash = tree_sitter_bash::LANGUAGE.into();
        parser.set_language(&bash).expect("the grammar is built for this release of tree-sitter");
        let time_left = BASE_TIME + TIME_PER_BYTE * bytes as u32;
        Self { parser, budget: Cell::new(10_000 + bytes / 4), time_left }
    }

    /// Returns `None` if the budget runs out.
    pub fn parse(&mut self, source: &Source) -> Option<Tree> {
        let mut code = simplified(source);
        for _ in 0..MAX_ATTEMPTS {
            let tree = self.parse_once(&code)?;
            let missed_ends = missed_command_ends(&tree, &code);
            if missed_ends.is_empty() {
                return Some(tree);
            }
            for offset in missed_ends {
                code[offset] = b';';
            }
        }
        None
    }

    fn parse_once(&mut self, code: &[u8]) -> Option<Tree> {
        let spend = |cost| {
            self.budget.set(self.budget.get().saturating_sub(cost));
            self.budget.get() > 0
        };
        let mut read = |offset: usize, _| {
            let rest = code.get(offset..).filter(|_| spend(1)).unwrap_or_default();
            &rest[..rest.len().min(CHUNK_BYTES)]
        };
        let deadline = cpu_time() + self.time_left;
        let mut progress = |state: &ParseState| {
            let cost = if state.has_error() { COST_OF_RECOVERY } else { 1 };
            if spend(cost) && cpu_time() < deadline {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let options = ParseOptions::new().progress_callback(&mut progress);
        self.parser.reset();
        let tree = self.parser.parse_with_options(&mut read, None, Some(options));
        self.time_left = deadline.saturating_sub(cpu_time());
        tree.filter(|_| spend(0))
    }
}

/// Returns this thread's CPU time, so that a busy machine changes no result.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Turns placeholders and `$name` into plain words. The grammar would take the former for
/// redirections, and it splits `$a/b$c.d` into two words. The reader expands `$name` itself.
fn simplified(source: &Source) -> Vec<u8> {
    let mut code = source.text.clone().into_bytes();
    for (&start, &end) in &source.placeholders {
        code[start..end].fill(b'_');
    }
    for (at, _) in source.text.match_indices('$') {
        if code.get(at + 1).is_some_and(|&next| next.is_ascii_alphanumeric() || next == b'_') {
            code[at] = b'_';
        }
    }
    // The grammar needs a line end after a here-document's delimiter.
    code.push(b'\n');
    code
}

/// After a pipeline of three commands, the grammar may take the next lines for more arguments.
/// Returns the offsets at which a semicolon prevents that.
fn missed_command_ends(tree: &Tree, code: &[u8]) -> Vec<usize> {
    let mut ends = Vec::new();
    visit(tree.root_node(), |node| {
        if ["command", "redirected_statement", "file_redirect"].contains(&node.kind()) {
            let parts = children(node).into_iter().filter(|child| child.kind() != "comment");
            let mut gaps =
                parts.tuple_windows().map(|(one, next)| one.end_byte()..next.start_byte());
            let ends_line = |gap: &[u8]| {
                let mut line_ends = gap.iter().positions(|&byte| byte == b'\n');
                line_ends.any(|at| !gap[..at].ends_with(b"\\"))
            };
            ends.extend(
                gaps.find(|gap| code.get(gap.clone()).is_some_and(ends_line)).map(|gap| gap.start),
            );
        }
        true
    });
    ends
}

pub(super) fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

/// Visits `root` and the nodes below it, in order. `enter` tells whether to visit a node's children.
pub(super) fn visit<'t>(root: Node<'t>, mut enter: impl FnMut(Node<'t>) -> bool) {
    let mut cursor = root.walk();
    loop {
        if enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}
