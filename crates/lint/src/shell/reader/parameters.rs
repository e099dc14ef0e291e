//! `$name` and `${..}`.

use tree_sitter::Node;

use super::state::Reader;
use super::words::Quoting;
use crate::shell::arithmetic::{is_in_name, is_name};
use crate::shell::command::{Element, Provenance, ShellKind, VariableRead};
use crate::shell::value::{Input, Value};
use crate::shell::variables::Variable;
use crate::slurm_variables;

impl Reader<'_> {
    /// Expands `$name` at this offset.
    pub(super) fn read_variable(&mut self, name: &str, offset: usize) -> Value {
        let (read, variable) = self.look_up(name, offset);
        let value = self.element(&read, variable.as_ref(), 0);
        self.note_read(read);
        value
    }

    pub(super) fn parameter_expansion(&mut self, node: Node, parts: &[Node]) -> Vec<Value> {
        let source = self.source.clone();
        let range = source.range_of(&node);
        let end = node.end_byte() - "}".len();
        let inside = source.get(range.start + "${".len()..end);
        let after_sign = inside.strip_prefix(['#', '!']).unwrap_or(inside);
        let name = after_sign.split(|it| !is_in_name(it)).next().unwrap_or_default();
        let name_end = end - after_sign.len() + name.len();
        let subscript = parts.iter().find(|part| part.kind() == "subscript");
        let subscript = subscript.filter(|_| source.get(name_end..end).starts_with('['));
        let operation = subscript.map_or(name_end, Node::end_byte)..end;
        let index_range =
            subscript.map(|subscript| name_end + "[".len()..subscript.end_byte() - "]".len());
        let takes_all = index_range.clone().is_some_and(|it| matches!(source.get(it), "@" | "*"));

        let (mut read, variable) = self.look_up(name, range.start);
        let index = match index_range {
            Some(range) if !takes_all => self.arithmetic(range, parts),
            _ => Value::from("0"),
        };
        let position = index.text().and_then(|text| text.parse::<i64>().ok());
        if subscript.is_some() && !takes_all {
            let length =
                if let Some(Variable::Array(all)) = &variable { Some(all.len()) } else { None };
            read.element = position.map(|index| Element { index, length });
        }
        let value = self.element(&read, variable.as_ref(), position.unwrap_or(-1));

        let operator = source.get(operation.clone()).trim_start_matches(':').chars().next();
        let operand = self.value(operation, parts, Quoting::Assignment);
        read.has_default = matches!(operator, Some('-' | '=' | '+' | '?'));
        if matches!(operator, Some('-' | '=')) {
            let default = operand.text().and_then(|text| text.trim_start_matches(':').get(1..));
            read.default_text = default.map(str::to_owned);
        }
        self.note_read(read);

        let is_set = value.text().is_some_and(|text| !text.is_empty());
        if operator == Some('=') && !is_set && is_name(name) {
            self.assign_implicitly(name);
        }
        match (&variable, inside.chars().next(), operator) {
            (Some(Variable::Array(all)), Some('#'), None) if takes_all => {
                vec![Value::from(all.len().to_string().as_str())]
            }
            (Some(Variable::Array(all)), _, None)
                if takes_all
                    && inside == after_sign
                    && self.can_afford(all.len())
                    && self.can_afford(all.iter().map(Value::size).sum()) =>
            {
                all.to_vec()
            }
            (_, _, None) if inside == after_sign && subscript.is_none() => vec![value],
            (_, _, None | Some('-' | '=' | '?'))
                if inside == after_sign && is_set && !takes_all =>
            {
                vec![value]
            }
            _ => {
                let inputs = value.inputs().chain(index.inputs()).chain(operand.inputs());
                vec![Value::unknown(source.excerpt(range), inputs)]
            }
        }
    }

    fn look_up(&mut self, name: &str, offset: usize) -> (VariableRead, Option<Variable>) {
        let tested = match name {
            "?" => self.latest_pipeline.pop().into_iter().collect(),
            "PIPESTATUS" => std::mem::take(&mut self.latest_pipeline),
            _ => Vec::new(),
        };
        for index in tested {
            self.commands[index].scope.is_checked = true;
        }
        let (provenance, variable) = self.variables.get(name);
        let read = VariableRead {
            name: name.to_owned(),
            line: self.source.line_at(offset),
            provenance,
            has_default: false,
            default_text: None,
            element: None,
        };
        (read, variable)
    }

    /// Records a read, unless it is of an argument or of a special parameter such as `$?`.
    fn note_read(&mut self, read: VariableRead) {
        if is_name(&read.name) {
            self.current.reads.push(read);
        }
    }

    /// Returns one element of a variable. A scalar is its own element 0.
    fn element(&mut self, read: &VariableRead, variable: Option<&Variable>, index: i64) -> Value {
        let VariableRead { name, line, .. } = read;
        let known = match variable {
            Some(Variable::Scalar(value)) if index == 0 => Some(&**value),
            Some(Variable::Array(elements)) => {
                usize::try_from(index).ok().and_then(|at| elements.get(at))
            }
            _ => None,
        };
        if let Some(value) = known
            && self.can_afford(1)
            && self.can_afford(value.size())
        {
            return value.clone();
        }
        let mut input = None;
        if read.provenance == Provenance::Environment {
            let is_in_child = self.scope.shell == ShellKind::Child;
            let env = if is_in_child {
                &self.job_env.in_child_shells
            } else {
                &self.job_env.in_batch_shell
            };
            if let Some(text) = env.get(name) {
                return Value::from(text);
            }
            let tracked =
                slurm_variables::find(name).or(Input::OWN_PATH.into_iter().find(|it| it == name));
            input = tracked.filter(|_| !is_in_child).map(|name| Input { name, line: *line });
        }
        Value::unknown(format!("${{{name}}}"), input)
    }
}
