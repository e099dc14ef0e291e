//! The comments that turn rules off: `# rankwise: ignore CODE, CODE` and `# rankwise: ignore-file CODE`.

use std::collections::HashSet;

use rankwise_model::finding::Code;
use strum::VariantNames;

use crate::script::Script;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Extent {
    File,
    /// The command or the directive that starts on this line.
    Statement(u32),
}

pub(crate) struct Suppressions {
    /// A comment without a code turns all rules off.
    turned_off: HashSet<(Extent, Option<Code>)>,
    /// For each line, the first line of the command to which it belongs.
    statement_starts: Vec<u32>,
}

impl Suppressions {
    pub fn of(script: &Script) -> Self {
        let mut suppressions =
            Self { turned_off: HashSet::new(), statement_starts: statement_starts(script) };
        // A comment on a line of its own waits for the next line that is not blank.
        let mut waiting = Vec::new();
        for (number, line) in
            (1..).zip(script.text.lines()).filter(|(_, line)| !line.trim().is_empty())
        {
            match Comment::in_line(line) {
                Some(comment) if comment.is_for_file => {
                    suppressions
                        .turned_off
                        .extend(comment.codes.into_iter().map(|code| (Extent::File, code)));
                }
                Some(comment) => {
                    waiting.extend(comment.codes);
                    if comment.stands_alone {
                        continue;
                    }
                }
                None => {}
            }
            let statement = suppressions.statement_at(number);
            suppressions.turned_off.extend(waiting.drain(..).map(|code| (statement, code)));
        }
        suppressions
    }

    pub fn covers(&self, line: u32, code: Code) -> bool {
        let mut keys =
            itertools::iproduct!([Extent::File, self.statement_at(line)], [None, Some(code)]);
        keys.any(|key| self.turned_off.contains(&key))
    }

    fn statement_at(&self, line: u32) -> Extent {
        Extent::Statement(self.statement_starts.get(line as usize).copied().unwrap_or(line))
    }
}

fn statement_starts(script: &Script) -> Vec<u32> {
    let mut starts: Vec<u32> = (0..=script.text.lines().count() as u32).collect();
    for command in script.commands().iter().filter(|command| command.last_line > command.line) {
        let lines = starts.get_mut(command.line as usize..=command.last_line as usize);
        for start in lines.unwrap_or_default() {
            *start = command.line.min(*start);
        }
    }
    starts
}

struct Comment {
    codes: Vec<Option<Code>>,
    is_for_file: bool,
    stands_alone: bool,
}

impl Comment {
    fn in_line(line: &str) -> Option<Self> {
        let (before, after) = line.split_once("rankwise:")?;
        let before = before.trim_end().strip_suffix('#')?;
        let mut words =
            after.split([' ', '\t', ',', '=', '[', ']']).filter(|word| !word.is_empty()).peekable();
        let is_for_file = match words.next()? {
            "ignore" => false,
            "ignore-file" => true,
            _ => return None,
        };
        // The words after the codes are free text. A misspelt code turns nothing off.
        let codes = if words.peek().is_none() {
            vec![None]
        } else {
            words
                .take_while(|word| Code::VARIANTS.contains(word))
                .map(|word| word.parse().ok())
                .collect()
        };
        Some(Self { codes, is_for_file, stands_alone: before.trim().is_empty() })
    }
}
