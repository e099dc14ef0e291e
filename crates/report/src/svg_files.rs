//! A report's figures as files of their own, for a paper or a proposal.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use rankwise_analysis::{Analysis, TaskData};

use crate::charts::{Charts, timelines};
use crate::figure::{Figure, document};
use crate::notable::notable_tasks;
use crate::provenance::statement;

const MAX_STATEMENTS: usize = 4;
const MAX_NAME_CHARS: usize = 80;

pub struct SvgFile {
    /// It has only letters, digits, `-` and `_` before its extension, whatever a metric is called.
    pub name: String,
    pub content: String,
}

/// Draws the figures. `read_task` reads a task's folder again, if the analysis has not kept its data.
pub fn svg_files(analysis: &Analysis, read_task: impl Fn(&Path) -> TaskData) -> Vec<SvgFile> {
    let Charts { main: mut figures, others } = Charts::of(analysis);
    figures.extend(others);
    for task in notable_tasks(analysis, read_task) {
        let prefix = task.index.map_or(String::new(), |index| format!("task {index} "));
        let over_time = [timelines::of_processes(&task.data), timelines::of_gpus(&task.data)];
        figures.extend(over_time.into_iter().flatten().map(|figure| Figure {
            name: format!("{prefix}{}", figure.name),
            title: [&figure.title, &task.title].into_iter().filter(|it| !it.is_empty()).join(", "),
            ..figure
        }));
    }
    let statements =
        analysis.runs.iter().take(MAX_STATEMENTS).map(|run| statement(run, &analysis.masker));
    let baseline =
        analysis.baseline.as_ref().map(|baseline| format!("Baseline: {}.", baseline.name));
    let statements = statements.chain(baseline).collect_vec();
    let mut taken = HashSet::new();
    let files = figures.iter().map(|figure| SvgFile {
        name: unique_name(&analysis.masked(&figure.name), &mut taken),
        content: document(figure, &statements, &analysis.masker),
    });
    files.collect()
}

/// Makes a file's name from `words`. It is in lower case, since some file systems ignore case.
fn unique_name(words: &str, taken: &mut HashSet<String>) -> String {
    let parts = words.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut stem = parts.filter(|part| !part.is_empty()).join("-").to_lowercase();
    stem.truncate(MAX_NAME_CHARS);
    let numbered = (2..).map(|number| format!("{stem}-{number}.svg"));
    let mut names = [format!("{stem}.svg")].into_iter().chain(numbered);
    names.find(|name| taken.insert(name.clone())).expect("there is no last number")
}
