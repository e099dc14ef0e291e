//! Sorts the tasks of one job by the version of the user's code that they ran.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::ranges;
use rankwise_model::job::{CodeDifference, CodeVersion, JobEdits, TaskStatus, own_outputs};

use crate::format::first_few;

/// The finding describes this many versions, and counts the rest.
const DESCRIBED_VERSIONS: usize = 5;

/// The facts that tell one version from another. Tasks that agree in it pass [`CodeVersion::is_same_code`],
/// which is too slow to ask of every pair.
#[derive(PartialEq, Eq, Hash)]
struct Version<'a> {
    /// The index of its git checkout in [`Checkouts`].
    checkout: usize,
    /// The files that differ from the first content seen at their paths. A sweep over programs
    /// names other paths in each task, and is still one version.
    changed_files: Vec<CodeDifference<'a>>,
    job_edits: Option<&'a JobEdits>,
    /// Earlier attempts of the task ran other code, and may have contributed to its results.
    is_mixed: bool,
}

/// The versions that a job's tasks ran, numbered from 1 in the order in which they first ran.
pub struct CodeVersions<'a> {
    tasks_by_version: IndexMap<Version<'a>, Vec<u32>>,
    number_by_task: HashMap<u32, u32>,
    checkouts: Checkouts<'a>,
}

impl<'a> CodeVersions<'a> {
    pub fn of(tasks: &'a [TaskStatus]) -> Self {
        let identified = tasks.iter().filter_map(|task| {
            let latest = task.latest.as_deref()?;
            Some((task.index, latest, latest.code.as_ref()?))
        });
        let outputs =
            own_outputs(tasks.iter().filter_map(|task| {
                Some((task.latest.as_ref()?.code.as_deref()?, task.outcome.state))
            }));
        let mut checkouts = Checkouts { outputs, ..Checkouts::default() };
        let mut first_hashes = HashMap::new();
        let mut tasks_by_version = IndexMap::<_, Vec<_>>::new();
        for (index, latest, code) in identified.sorted_by_key(|(_, latest, _)| latest.started) {
            let version = Version {
                checkout: checkouts.index_of(code),
                changed_files: changed_files(code, &checkouts.outputs, &mut first_hashes),
                job_edits: latest.job_edits.as_ref(),
                is_mixed: latest.findings.iter().any(|finding| finding.code == Code::CodeChanged),
            };
            tasks_by_version.entry(version).or_default().push(index);
        }
        let number_by_task = (1..)
            .zip(tasks_by_version.values())
            .flat_map(|(number, tasks)| tasks.iter().map(move |&task| (task, number)))
            .collect();
        Self { tasks_by_version, number_by_task, checkouts }
    }

    /// Returns a task's `code` without the files that have turned out to be the job's own output.
    pub fn without_outputs(&self, code: &CodeVersion) -> CodeVersion {
        let mut code = code.clone();
        for files in code.uncommitted.iter_mut().chain([&mut code.files]) {
            files.retain(|path, _| !self.checkouts.outputs.contains(path.as_str()));
        }
        code
    }

    fn has_changed(&self) -> bool {
        self.tasks_by_version.len() > 1
    }

    /// Returns `None` if the code never changed, or if the task's code was not recorded.
    pub fn number_of(&self, task: u32) -> Option<u32> {
        if self.has_changed() { self.number_by_task.get(&task).copied() } else { None }
    }

    /// Reports which tasks ran other code than the first tasks did, and what differed.
    pub fn finding(&self) -> Option<Finding> {
        if !self.has_changed() {
            return None;
        }
        let described = (1..).zip(&self.tasks_by_version).take(DESCRIBED_VERSIONS);
        let clauses = described.map(|(number, (version, tasks))| {
            let noun = if tasks.len() == 1 { "task" } else { "tasks" };
            let details = self.describe(version);
            format!("{noun} {} ran version {number}{details}", ranges(tasks.iter().copied()))
        });
        let message = format!(
            "its tasks ran {} versions of the code: {}{}",
            self.tasks_by_version.len(),
            clauses.format("; "),
            if self.tasks_by_version.len() > DESCRIBED_VERSIONS { "; and so on" } else { "" }
        );
        let advice = "The report keeps the results of each version apart. \
                      To compare all tasks, run the job again and leave the code as it is.";
        Some(Finding::new(Severity::Warning, Code::CodeChanged, Entity::ThisJob, message, advice))
    }

    /// Describes how a version differs from the first, as the end of a sentence.
    fn describe(&self, version: &Version) -> String {
        let mut differences = self.checkouts.changes_since_first(version.checkout);
        let has_other_content = |edited: &str| {
            let mut files = version.changed_files.iter();
            files.any(|file| matches!(file, CodeDifference::File { path, .. } if *path == edited))
        };
        differences
            .retain(|it| !matches!(it, CodeDifference::Edit { path } if has_other_content(path)));
        differences.extend(&version.changed_files);
        let mut differences = differences.iter().map(ToString::to_string).collect_vec();
        let first_edits = self.tasks_by_version.first().and_then(|(first, _)| first.job_edits);
        if let Some(edits) = version.job_edits.filter(|&edits| Some(edits) != first_edits) {
            differences.extend(edits.keys.iter().map(|key| format!("the job's {key}")));
        }
        let mut text = String::new();
        if version.is_mixed {
            text += " after attempts with other code";
        }
        if !differences.is_empty() {
            text += &format!(", which differs in {}", first_few(differences));
        }
        text
    }
}

/// Returns the files whose hashes differ from those in `first_hashes`, to which new paths are added.
fn changed_files<'a>(
    code: &'a CodeVersion,
    outputs: &BTreeSet<&str>,
    first_hashes: &mut HashMap<&'a str, &'a str>,
) -> Vec<CodeDifference<'a>> {
    let inputs = code.files.iter().filter(|(path, _)| !outputs.contains(path.as_str()));
    let changed = inputs.filter_map(|(path, hash)| {
        let first = *first_hashes.entry(path).or_insert(hash);
        (first != hash).then_some(CodeDifference::File { path, this: hash, other: first })
    });
    changed.filter(CodeDifference::changes_code).collect()
}

/// The distinct states of the git checkout, in the order in which they were seen.
#[derive(Default)]
struct Checkouts<'a> {
    /// The files that the job's tasks write themselves, which do not tell states apart.
    outputs: BTreeSet<&'a str>,
    /// The latest of the most detailed versions of each state.
    examples: Vec<&'a CodeVersion>,
    /// The latest state that had each commit, and each hash of the sources.
    index_by_hash: HashMap<&'a str, usize>,
}

impl<'a> Checkouts<'a> {
    /// Returns the index of the state that `code` was in, which is added if it is new.
    fn index_of(&mut self, code: &'a CodeVersion) -> usize {
        let hashes = || [&code.sources, &code.commit].into_iter().flatten().map(String::as_str);
        // The first state is the candidate for a task that recorded nothing of git.
        let mut candidates =
            hashes().filter_map(|hash| self.index_by_hash.get(hash).copied()).chain([0]);
        let known = candidates.find(|&index| {
            self.examples.get(index).is_some_and(|known| self.differences(code, known).is_empty())
        });
        let index = known.unwrap_or(self.examples.len());
        if known.is_none() {
            self.examples.push(code);
        }
        let detail = |code: &CodeVersion| (code.commit.is_some(), code.sources.is_some());
        if detail(code) >= detail(self.examples[index]) {
            self.examples[index] = code;
        }
        self.index_by_hash.extend(hashes().map(|hash| (hash, index)));
        index
    }

    fn changes_since_first(&self, index: usize) -> Vec<CodeDifference<'a>> {
        self.differences(self.examples[index], self.examples[0])
    }

    fn differences(&self, one: &'a CodeVersion, other: &'a CodeVersion) -> Vec<CodeDifference<'a>> {
        use CodeDifference::{Commit, Diff, Edit};
        let mut differences = one.differences_apart_from(&self.outputs, other);
        differences.retain(|it| matches!(it, Commit { .. } | Diff { .. } | Edit { .. }));
        differences
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rankwise_model::job::{AttemptSummary, State};

    use super::*;

    fn code(commit: &str, path: &str, hash: &str) -> Option<CodeVersion> {
        Some(CodeVersion {
            commit: Some(commit.to_owned()),
            files: [(path.to_owned(), hash.to_owned())].into(),
            ..CodeVersion::default()
        })
    }

    fn tasks(codes: impl IntoIterator<Item = Option<CodeVersion>>) -> Vec<TaskStatus> {
        let task = |(index, code): (u32, Option<CodeVersion>)| {
            let started = Timestamp::from_second(index.into()).ok();
            TaskStatus {
                index,
                outcome: State::Succeeded.into(),
                attempts: 1,
                job: None,
                latest: Some(
                    AttemptSummary {
                        code: code.map(Into::into),
                        started,
                        ..AttemptSummary::default()
                    }
                    .into(),
                ),
                kept_scratch: Vec::new(),
            }
        };
        (0..).zip(codes).map(task).collect()
    }

    #[test]
    fn other_programs_other_libraries_and_unknown_code_are_no_change() {
        let mut with_library = code("c1", "./a", "1");
        with_library.as_mut().unwrap().libraries.insert("libmpi.so.40".into(), "4.1".into());
        let tasks = tasks([code("c1", "./a", "1"), code("c1", "./b", "2"), with_library, None]);
        let versions = CodeVersions::of(&tasks);
        assert_eq!((versions.finding(), versions.number_of(1)), (None, None));
    }

    #[test]
    fn the_finding_says_which_tasks_differ_and_in_what() {
        let tasks = tasks([
            code("c1", "./a", "1"),
            code("c1", "./b", "2"),
            code("c1", "./a", "3"),
            code("c1", "./b", "2"),
            code("c2", "./b", "2"),
            None,
        ]);
        let versions = CodeVersions::of(&tasks);
        let numbers = [0, 1, 2, 3, 4, 5].map(|task| versions.number_of(task));
        assert_eq!(numbers, [Some(1), Some(1), Some(2), Some(1), Some(3), None]);
        assert_eq!(
            versions.finding().unwrap().message,
            "its tasks ran 3 versions of the code: tasks 0-1,3 ran version 1; \
             task 2 ran version 2, which differs in the content of ./a (3 against 1); \
             task 4 ran version 3, which differs in the git commit (c2 against c1)"
        );
    }

    #[test]
    fn an_edit_is_a_new_version_but_committing_it_and_a_node_without_git_are_not() {
        let checkout = |commit: &str, diff: Option<&str>, sources: Option<&str>| {
            Some(CodeVersion {
                commit: Some(commit.to_owned()),
                diff: diff.map(str::to_owned),
                sources: sources.map(str::to_owned),
                files: [("/usr/bin/python3".to_owned(), format!("{sources:?}"))].into(),
                ..CodeVersion::default()
            })
        };
        let tasks = tasks([
            checkout("c1", None, None),
            checkout("c1", None, Some("original")),
            checkout("c1", Some("d1"), Some("edited")),
            checkout("c2", None, Some("edited")),
            checkout("c2", None, None),
        ]);
        let versions = CodeVersions::of(&tasks);
        assert_eq!([0, 1, 2, 3, 4].map(|task| versions.number_of(task).unwrap()), [1, 1, 2, 2, 2]);
    }

    #[test]
    fn a_resumed_task_has_the_later_version_whatever_its_index() {
        let mut tasks = tasks([code("new", "./a", "1"), code("old", "./a", "1")]);
        tasks[0].latest.as_mut().unwrap().started = Timestamp::from_second(60).ok();
        let versions = CodeVersions::of(&tasks);
        assert_eq!([0, 1].map(|task| versions.number_of(task)), [Some(2), Some(1)]);
    }

    #[test]
    fn a_task_whose_attempts_ran_different_code_is_pooled_with_neither_version() {
        let mut tasks = tasks(["old", "new", "new"].map(|commit| code(commit, "./a", "1")));
        let between_attempts =
            Finding::new(Severity::Warning, Code::CodeChanged, Entity::ThisJob, "", "");
        tasks[1].latest.as_mut().unwrap().findings.push(between_attempts);
        let versions = CodeVersions::of(&tasks);
        assert_eq!([0, 1, 2].map(|task| versions.number_of(task)), [Some(1), Some(2), Some(3)]);
    }
}
