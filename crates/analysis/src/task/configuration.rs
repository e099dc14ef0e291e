//! The recorded facts about a task that are not measured: what it was asked to run, and with which software.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rankwise_model::job::CodeVersion;

use crate::format::first_few;
use crate::secrets::Secrets;

/// Two values are shown in full up to this length together. Longer ones are cut to what differs.
const MAX_FULL_LENGTH: usize = 100;
/// One value is cut off after this many characters.
const MAX_VALUE_LENGTH: usize = 160;

/// The resources and parameters that set the number of ranks. A job scales the first that it sweeps.
pub(crate) const RANK_COUNT_KEYS: [&str; 4] = ["ranks", "nodes", "ranks-per-node", "gpus-per-node"];

pub(super) fn sets_rank_count(name: &str) -> bool {
    RANK_COUNT_KEYS.contains(&name.replace('_', "-").as_str())
}

/// One way in which a slow rank or task differs from the others.
pub(crate) struct Difference {
    pub text: String,
    pub advice: &'static str,
}

/// A group of settings. Their differences are reported in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// The command, and a job's `setup`.
    Commands,
    Commit,
    UncommittedChanges,
    /// The hash of the program and of each script.
    Files,
    Templates,
    /// The modules that the job names.
    Modules,
    /// All modules that were loaded, by the job or before it.
    LoadedModules,
    /// The job's `[env]`.
    Env,
    Libraries,
    /// The driver's version for each model of device.
    Drivers,
    /// The power limit for each model of GPU.
    PowerLimits,
    /// The kernels or library routines behind each result of a benchmark.
    Methods,
    /// The other environment variables that a record holds.
    Environment,
    Resources,
    Parameters,
    MetricDefinitions,
    /// The keys of a job that no other topic covers.
    JobKeys,
    Attempts,
    /// The version of rankwise.
    Release,
}

/// The settings of one topic by name. A value is a list, so that a command keeps its arguments apart.
type Settings = BTreeMap<String, Vec<String>>;

/// The settings of a task by topic. A topic that is absent was not recorded, and so differs from
/// nothing. The tasks of a job share the memory of the settings that they have in common.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Configuration {
    topics: BTreeMap<Topic, Arc<Settings>>,
    /// The job's private file, which holds `[env]`, could not be read.
    pub is_incomplete: bool,
    /// The job uses `{repeat}` or `{index}`, so its repeats do not run quite the same.
    pub depends_on_repeat: bool,
}

impl Configuration {
    /// Records settings whose values are lists of words.
    pub(crate) fn set_lists<N: ToString>(
        &mut self,
        topic: Topic,
        settings: impl IntoIterator<Item = (N, Vec<String>)>,
    ) {
        let settings = settings.into_iter().map(|(name, items)| (name.to_string(), items));
        self.topics.insert(topic, Arc::new(settings.collect()));
    }

    pub(crate) fn set<N: ToString, V: ToString>(
        &mut self,
        topic: Topic,
        settings: impl IntoIterator<Item = (N, V)>,
    ) {
        let as_list = |(name, value): (N, V)| (name, vec![value.to_string()]);
        self.set_lists(topic, settings.into_iter().map(as_list));
    }

    /// Records a topic that is one setting.
    pub(crate) fn set_only(
        &mut self,
        topic: Topic,
        items: impl IntoIterator<Item = impl ToString>,
    ) {
        let items = items.into_iter().map(|word| word.to_string()).collect();
        self.set_lists(topic, [("", items)]);
    }

    /// Records the distinct values of each name, such as the drivers of a model on several nodes.
    pub(super) fn set_distinct<N: ToString, V: ToString>(
        &mut self,
        topic: Topic,
        pairs: impl IntoIterator<Item = (N, V)>,
    ) {
        let pairs = pairs.into_iter().map(|(name, value)| (name.to_string(), value.to_string()));
        self.set_lists(topic, pairs.unique().sorted().into_group_map());
    }

    pub(crate) fn set_code(&mut self, code: &CodeVersion) {
        self.set_only(Topic::Commit, code.commit.iter().map(|commit| format!("{commit:.8}")));
        // A node without git has recorded no diff, whether or not there was one.
        if let Some(files) = &code.uncommitted {
            self.set_files(Topic::UncommittedChanges, files);
        } else if code.sources.is_some() {
            self.set(Topic::UncommittedChanges, code.diff.iter().map(|hash| ("", hash)));
        }
        let present = code.files.iter().filter(|(_, hash)| *hash != CodeVersion::MISSING);
        self.set_files(Topic::Files, present);
        if !code.libraries.is_empty() {
            self.set(Topic::Libraries, &code.libraries);
        }
    }

    /// Records hashes by the files' names, since two runs may have the same file in different directories.
    fn set_files<'a>(
        &mut self,
        topic: Topic,
        files: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        let named =
            files.into_iter().filter_map(|(path, hash)| Some((path.rsplit('/').next()?, hash)));
        self.set_distinct(topic, named);
    }

    pub(crate) fn include(&mut self, other: Self) {
        self.topics.extend(other.topics);
        self.is_incomplete |= other.is_incomplete;
        self.depends_on_repeat |= other.depends_on_repeat;
    }

    /// Returns the most common settings of each topic.
    pub(super) fn usual<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut usual = Self::default();
        let mut counts = BTreeMap::<Topic, IndexMap<&Arc<Settings>, usize>>::new();
        for one in all {
            usual.is_incomplete |= one.is_incomplete;
            for (&topic, settings) in &one.topics {
                let counts = counts.entry(topic).or_default();
                // Shared settings are not hashed again: a job's templates can be large.
                match counts.first_mut() {
                    Some((first, count)) if Arc::ptr_eq(first, settings) => *count += 1,
                    _ => *counts.entry(settings).or_default() += 1,
                }
            }
        }
        for (topic, counts) in counts {
            let most_common = counts.into_iter().max_by_key(|&(_, count)| count);
            usual.topics.extend(most_common.map(|(settings, _)| (topic, Arc::clone(settings))));
        }
        usual
    }

    /// Lists how this differs from `usual`, but for the settings that are `expected` to differ.
    pub(super) fn differences(
        &self,
        usual: &Self,
        expected: impl Fn(Topic, &str) -> bool,
    ) -> Vec<Difference> {
        let of_topic = |(&topic, own): (&Topic, &Arc<Settings>)| {
            let usual = usual.topics.get(&topic)?;
            let changes = own
                .keys()
                .merge(usual.keys())
                .dedup()
                .map(|name| Change { name, own: own.get(name), usual: usual.get(name) })
                .filter(|change| topic.is_difference(change) && !expected(topic, change.name))
                .collect_vec();
            (!changes.is_empty())
                .then(|| Difference { text: topic.describe(&changes), advice: topic.advice() })
        };
        self.topics.iter().filter_map(of_topic).collect()
    }
}

struct Change<'a> {
    name: &'a str,
    own: Option<&'a Vec<String>>,
    usual: Option<&'a Vec<String>>,
}

impl Topic {
    fn is_difference(self, Change { own, usual, .. }: &Change) -> bool {
        // Their names are models, benchmarks and metrics. One that a side lacks has not changed.
        let needs_both_sides = matches!(
            self,
            Self::Drivers | Self::PowerLimits | Self::Methods | Self::MetricDefinitions
        );
        own != usual && (!needs_both_sides || own.is_some() && usual.is_some())
    }

    /// Describes the changes. The values of variables and the text of templates may be secrets, and are never shown.
    fn describe(self, changes: &[Change]) -> String {
        let names = || first_few(changes.iter().map(|change| change.name));
        let each = |label: &dyn Fn(&str) -> String| {
            first_few(changes.iter().map(|one| format!("{} ({})", label(one.name), one.values())))
        };
        match self {
            Self::Commands => each(&|name| format!("the {name}")),
            Self::Commit => each(&|_| "the commit".to_owned()),
            // A record that does not list the files has only the hash of the diff, under no name.
            Self::UncommittedChanges if changes.iter().any(|change| change.name.is_empty()) => {
                "the uncommitted changes".to_owned()
            }
            Self::UncommittedChanges => format!("the uncommitted changes to {}", names()),
            Self::Files => format!("the code in {}", names()),
            Self::Templates => format!("the template {}", names()),
            Self::Modules => each(&|_| "the job's modules".to_owned()),
            Self::LoadedModules => each(&|_| "the modules in LOADEDMODULES".to_owned()),
            Self::Env => format!("{} in [env]", names()),
            Self::Libraries => each(&|soname| format!("the library {soname}")),
            Self::Drivers => each(&|model| format!("the driver of {model}")),
            Self::PowerLimits => each(&|model| format!("the power limit of {model}")),
            Self::Methods => each(&|result| format!("the method of {result}")),
            Self::Environment => format!("{} in the environment", names()),
            Self::Resources => each(&|name| format!("the resource {name}")),
            Self::Parameters => each(&|_| "the parameter".to_owned()),
            Self::MetricDefinitions => format!("the definition of the metric {}", names()),
            Self::JobKeys => each(&|key| format!("the job's {key}")),
            Self::Attempts => each(&|_| "the number of attempts".to_owned()),
            Self::Release => each(&|_| "the version of rankwise".to_owned()),
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Commit => "Run git diff on the two commits to see which files differ.",
            Self::UncommittedChanges | Self::Files => "Compare the two versions of the code.",
            Self::Drivers | Self::PowerLimits => {
                "Compare the output of nvidia-smi -q on a slow and a fast node."
            }
            Self::Parameters => {
                "Check that this parameter gives each rank the work that you meant."
            }
            Self::Attempts => {
                "Compare only tasks with one attempt, because a restart repeats unsaved work."
            }
            _ => "Undo one difference at a time to see which of them matters.",
        }
    }
}

impl Change<'_> {
    /// Returns, for example, `sleep 1 against sleep 0.3`.
    fn values(&self) -> String {
        let [own, usual] = [self.own, self.usual].map(|items| {
            // Masked first, because shortening can part a secret from its name.
            Secrets::default().mask_command(items.map_or(&[], Vec::as_slice)).join(" ")
        });
        if own == usual {
            return "in a masked value".to_owned();
        }
        let [own, usual] = if own.len() + usual.len() > MAX_FULL_LENGTH {
            excerpts(&own, &usual)
        } else {
            [own, usual]
        };
        let [own, usual] =
            [own, usual].map(|text| match text.char_indices().nth(MAX_VALUE_LENGTH) {
                _ if text.is_empty() => "none".to_owned(),
                Some((end, _)) => format!("{} ...", &text[..end]),
                None => text,
            });
        format!("{own} against {usual}")
    }
}

/// Leaves out the words with which both texts start and end, but for one on each side as context.
fn excerpts(one: &str, other: &str) -> [String; 2] {
    let [one, other] = [one, other].map(|text| text.split_whitespace().collect_vec());
    let start = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let ends = one[start..].iter().rev().zip(other[start..].iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    let [start, end] = [start, end].map(|common| common.saturating_sub(1));
    let dots = |left_out: usize| (left_out > 0).then_some("...");
    [one, other].map(|items| {
        let kept = items[start..items.len() - end].iter().copied();
        dots(start).into_iter().chain(kept).chain(dots(end)).join(" ")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(own: &Configuration, usual: &Configuration) -> Vec<String> {
        own.differences(usual, |_, _| false).into_iter().map(|found| found.text).collect()
    }

    fn with_command(command: &str) -> Configuration {
        let mut configuration = Configuration::default();
        let items = command.split(' ').map(str::to_owned).collect();
        configuration.set_lists(Topic::Commands, [("command", items)]);
        configuration
    }

    #[test]
    fn a_long_command_is_shown_where_it_differs_and_without_its_secrets() {
        let long = |n| {
            with_command(&format!(
                "lmp -in in.lj -screen none -log log.lammps -var n {n} -sf gpu -pk gpu 1"
            ))
        };
        assert_eq!(
            described(&long(40), &long(20)),
            ["the command (... n 40 -sf ... against ... n 20 -sf ...)"]
        );
        assert_eq!(
            described(&with_command("app --token a"), &with_command("app --token b")),
            ["the command (in a masked value)"]
        );
    }

    #[test]
    fn code_and_libraries_are_compared_only_where_both_sides_recorded_them() {
        let with_code = |commit: &str, path: &str, hash: &str, mpi: &str| {
            let mut configuration = Configuration::default();
            configuration.set_code(&CodeVersion {
                commit: Some(commit.to_owned()),
                files: [(path.to_owned(), hash.to_owned())].into(),
                libraries: [("libmpi.so.40".to_owned(), mpi.to_owned())].into(),
                ..CodeVersion::default()
            });
            configuration
        };
        let old = with_code("c1", "/old/app", "1", "40.30");
        assert_eq!(
            described(&with_code("c2", "/new/app", "2", "40.40"), &old),
            [
                "the commit (c2 against c1)",
                "the code in app",
                "the library libmpi.so.40 (40.40 against 40.30)"
            ]
        );
        assert!(described(&with_code("c1", "/new/app", "1", "40.30"), &old).is_empty());
        assert!(described(&old, &Configuration::default()).is_empty());
    }

    #[test]
    fn the_usual_configuration_is_the_most_common_one() {
        let all = ["a", "b", "b", "c"].map(with_command);
        assert_eq!(Configuration::usual(&all), with_command("b"));
    }
}
