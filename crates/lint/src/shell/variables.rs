//! The shell's variables at one point of the script.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::command::Provenance;
use super::value::Value;

#[derive(Debug, Clone)]
pub(super) enum Variable {
    Scalar(Rc<Value>),
    Array(Rc<[Value]>),
    /// The value depends on the path that the script takes, or on something that it reads.
    Uncertain,
}

/// A stretch of code whose assignments do not simply carry on after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Block {
    /// It may or may not run: a branch, a loop's body or a subshell. The values inside a loop are
    /// those of its first pass.
    Optional,
    /// It runs at some later time, and any number of times: a function or a trap.
    Deferred,
    /// It runs in another shell, which sees only exported variables.
    ChildShell,
}

#[derive(Debug, Default)]
pub(super) struct Variables {
    global: HashMap<String, Variable>,
    blocks: Vec<(Block, HashMap<String, Variable>)>,
    exported: HashSet<String>,
    /// A function sets these, so that any call may change them.
    volatile: HashSet<String>,
    /// `set -a` has been seen.
    pub exports_all: bool,
}

impl Variables {
    /// Returns no variable unless the provenance is the script.
    pub fn get(&self, name: &str) -> (Provenance, Option<Variable>) {
        let (mut is_deferred, mut is_in_child) = (false, false);
        let mut found = None;
        for (block, variables) in self.blocks.iter().rev() {
            found = variables.get(name);
            if found.is_some() {
                break;
            }
            is_deferred |= *block == Block::Deferred;
            is_in_child |= *block == Block::ChildShell;
        }
        match found.or_else(|| self.global.get(name)) {
            None => (Provenance::Environment, None),
            Some(_) if is_in_child && !self.is_exported(name) => (Provenance::NotExported, None),
            Some(_) if is_deferred || self.volatile.contains(name) => {
                (Provenance::Script, Some(Variable::Uncertain))
            }
            Some(variable) => (Provenance::Script, Some(variable.clone())),
        }
    }

    pub fn set(&mut self, name: &str, variable: Variable) {
        if self.exports_all {
            self.export(name);
        }
        let innermost = self.blocks.last_mut().map_or(&mut self.global, |(_, variables)| variables);
        innermost.insert(name.to_owned(), variable);
    }

    pub fn export(&mut self, name: &str) {
        self.exported.insert(name.to_owned());
    }

    pub fn is_exported(&self, name: &str) -> bool {
        self.exported.contains(name)
    }

    pub fn enter(&mut self, block: Block) {
        self.blocks.push((block, HashMap::new()));
    }

    pub fn leave(&mut self) {
        let Some((block, variables)) = self.blocks.pop() else { return };
        if block == Block::ChildShell {
            return;
        }
        for name in variables.into_keys() {
            self.set(&name, Variable::Uncertain);
            if block == Block::Deferred {
                self.volatile.insert(name);
            }
        }
    }
}
