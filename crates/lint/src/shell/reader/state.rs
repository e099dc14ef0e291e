//! What the reader has found so far, and what it knows of the shell at the current point.

use std::rc::Rc;

use crate::shell::command::{Assignment, AssignmentKind, Command, Scope};
use crate::shell::source::Source;
use crate::shell::syntax_tree::ShellParser;
use crate::shell::value::Value;
use crate::shell::variables::{Block, Variable, Variables};
use crate::slurm_variables::JobEnv;

/// The reader recurses, so it gives up on code that is nested more deeply than this.
const MAX_DEPTH: u32 = 64;

pub(super) struct Reader<'a> {
    pub parser: ShellParser,
    pub source: Rc<Source>,
    pub job_env: &'a JobEnv,
    pub variables: Variables,
    pub scope: Scope,
    /// `set -e` is in force.
    pub exits_on_error: bool,
    pub has_pipefail: bool,
    pub commands: Vec<Command>,
    /// The command whose words are being expanded.
    pub current: Command,
    /// The commands of the latest pipeline, whose status `$?` or `PIPESTATUS` would give.
    pub latest_pipeline: Vec<usize>,
    pub unread_line: Option<u32>,
    /// The bytes that variables may still expand to. Forty lines of `A=$A$A` would fill any memory.
    expansion_budget: usize,
    depth: u32,
}

impl<'a> Reader<'a> {
    pub fn new(source: Source, job_env: &'a JobEnv) -> Self {
        Self {
            parser: ShellParser::for_script_of(source.text.len()),
            expansion_budget: (1 << 18) + source.text.len(),
            source: source.into(),
            job_env,
            variables: Variables::default(),
            scope: Scope::default(),
            exits_on_error: false,
            has_pipefail: false,
            commands: Vec::new(),
            current: Command::default(),
            latest_pipeline: Vec::new(),
            unread_line: None,
            depth: 0,
        }
    }

    pub fn give_up_at(&mut self, offset: usize) {
        self.unread_line.get_or_insert(self.source.line_at(offset));
    }

    /// Reads the construct at `offset`, unless it is nested too deeply.
    pub fn nested<T>(&mut self, offset: usize, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH {
            self.give_up_at(offset);
            return None;
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        Some(result)
    }

    pub fn can_afford(&mut self, bytes: usize) -> bool {
        self.expansion_budget = self.expansion_budget.saturating_sub(bytes);
        self.expansion_budget > 0
    }

    pub fn in_scope(&mut self, change: impl FnOnce(&mut Scope), read: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        change(&mut self.scope);
        read(self);
        self.scope = outer;
    }

    pub fn in_block(
        &mut self,
        block: Block,
        change: impl FnOnce(&mut Scope),
        read: impl FnOnce(&mut Self),
    ) {
        self.variables.enter(block);
        self.in_scope(change, read);
        self.variables.leave();
    }

    /// Notes that the current command sets a variable to something unknown.
    pub fn assign_implicitly(&mut self, name: &str) {
        self.variables.set(name, Variable::Uncertain);
        self.note_assignment(name, unknown_variable(name), AssignmentKind::Implicit);
    }

    pub fn note_assignment(&mut self, name: &str, value: Value, kind: AssignmentKind) {
        self.current.assignments.push(Assignment {
            name: name.to_owned(),
            value,
            kind,
            is_exported: kind == AssignmentKind::Prefix || self.variables.is_exported(name),
        });
    }
}

pub(super) fn unknown_variable(name: &str) -> Value {
    Value::unknown(format!("${{{name}}}"), [])
}
