//! The version of the user's code that an attempt ran, and how two versions differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::outcome::State;

/// The version of the code that an attempt ran. Two values that are not `==` can still be the same
/// code, so compare them with [`Self::differences`] or [`Self::is_same_code`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeVersion {
    /// The git commit that was checked out; `None` outside a repository.
    pub commit: Option<String>,
    /// The hash of the uncommitted diff; `None` if there was no such change.
    pub diff: Option<String>,
    /// Git's hash of each source file that has uncommitted changes, by its path as in `files`.
    /// It is `None` if git could not be run, or if too many files have changed to list them.
    pub uncommitted: Option<BTreeMap<String, String>>,
    /// One hash of all tracked source files as they were on disk, whether committed or not.
    /// It is `None` if git could not be run.
    pub sources: Option<String>,
    /// The hash of the program, of each script that the command names and of the container image,
    /// by path.
    pub files: BTreeMap<String, String>,
    /// The version of each shared library that the program is linked to, by its soname.
    pub libraries: BTreeMap<String, String>,
    /// The settings files and input decks in `files` and `uncommitted` that the command may write
    /// itself. Their names do not tell, so [`own_outputs`] decides it from what the attempts did.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub possible_outputs: BTreeSet<String>,
    /// The files among `possible_outputs` that were written while the attempt ran.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rewritten: BTreeSet<String>,
}

/// One way in which a version (`this`) differs from another (`other`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CodeDifference<'a> {
    Commit {
        this: &'a str,
        other: &'a str,
    },
    Diff {
        this: Option<&'a str>,
        other: Option<&'a str>,
    },
    /// One of the files in which two uncommitted diffs differ. It stands in for `Diff`.
    Edit {
        path: &'a str,
    },
    File {
        path: &'a str,
        this: &'a str,
        other: &'a str,
    },
    Library {
        soname: &'a str,
        this: &'a str,
        other: &'a str,
    },
}

impl CodeVersion {
    /// Stands in place of the hash of a file that does not exist.
    pub const MISSING: &str = "missing";

    /// Lists what is known to differ. What only one of the versions has recorded is no difference.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<CodeDifference<'a>> {
        let outputs = own_outputs([self, other].map(|code| (code, State::Succeeded)));
        self.differences_apart_from(&outputs, other)
    }

    /// Lists the differences except for those in `outputs`, the files that the attempts write.
    pub fn differences_apart_from<'a>(
        &'a self,
        outputs: &BTreeSet<&str>,
        other: &'a Self,
    ) -> Vec<CodeDifference<'a>> {
        let files = changed_values(&self.files, &other.files)
            .filter(|(path, ..)| !outputs.contains(path))
            .map(|(path, this, other)| CodeDifference::File { path, this, other });
        let libraries = changed_values(&self.libraries, &other.libraries)
            .map(|(soname, this, other)| CodeDifference::Library { soname, this, other });
        self.git_differences(outputs, other).into_iter().chain(files).chain(libraries).collect()
    }

    /// Returns whether results of the two versions may be pooled.
    pub fn is_same_code(&self, other: &Self) -> bool {
        !self.differences(other).iter().any(CodeDifference::changes_code)
    }

    fn git_differences<'a>(
        &'a self,
        outputs: &BTreeSet<&str>,
        other: &'a Self,
    ) -> Vec<CodeDifference<'a>> {
        let mut differences = Vec::new();
        let (Some(this_commit), Some(other_commit)) = (&self.commit, &other.commit) else {
            return differences;
        };
        // A new commit may only record edits that were already there, or only touch results.
        if self.sources.is_some() && self.sources == other.sources {
            return differences;
        }
        if this_commit != other_commit {
            differences.push(CodeDifference::Commit { this: this_commit, other: other_commit });
        }
        if let (Some(these), Some(others)) = (&self.uncommitted, &other.uncommitted) {
            let paths: BTreeSet<&str> =
                these.keys().chain(others.keys()).map(String::as_str).collect();
            for path in paths {
                if these.get(path) != others.get(path) && !outputs.contains(path) {
                    differences.push(CodeDifference::Edit { path });
                }
            }
            return differences;
        }
        // A node without git has recorded no diff, whether or not there was one.
        let are_diffs_comparable = self.sources.is_some() == other.sources.is_some();
        if are_diffs_comparable && self.diff != other.diff {
            differences.push(CodeDifference::Diff {
                this: self.diff.as_deref(),
                other: other.diff.as_deref(),
            });
        }
        differences
    }
}

/// Returns the files that differ between attempts only because the attempts write them.
///
/// A program writes its output each time it runs, whereas a user's edit is followed by an attempt
/// during which the file stays as it is. Each version comes with the state of its attempt,
/// since only one that has succeeded is sure to have written its output.
pub fn own_outputs<'a>(
    attempts: impl IntoIterator<Item = (&'a CodeVersion, State)>,
) -> BTreeSet<&'a str> {
    #[derive(Default)]
    struct FileHistory<'a> {
        attempts: usize,
        hashes: BTreeSet<[Option<&'a String>; 2]>,
        /// An attempt has written it, or is still running and may yet do so.
        has_writer: bool,
        was_left_alone: bool,
    }

    let mut all_attempts = 0;
    let mut histories = BTreeMap::<&str, FileHistory>::new();
    for (code, state) in attempts {
        all_attempts += 1;
        for path in &code.possible_outputs {
            let history = histories.entry(path).or_default();
            let uncommitted = code.uncommitted.as_ref().and_then(|files| files.get(path));
            let is_rewritten = code.rewritten.contains(path);
            history.attempts += 1;
            history.hashes.insert([code.files.get(path), uncommitted]);
            history.has_writer |= is_rewritten || state == State::Running;
            history.was_left_alone |= state == State::Succeeded && !is_rewritten;
        }
    }
    histories.retain(|_, history| {
        // One edit by the user also falls into all attempts if those run side by side.
        let differs = history.hashes.len() > 1 || history.attempts < all_attempts;
        differs && history.has_writer && !history.was_left_alone
    });
    histories.into_keys().collect()
}

/// Returns the keys that both maps have with different values, each with the two values.
fn changed_values<'a>(
    these: &'a BTreeMap<String, String>,
    others: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
    these.iter().filter_map(|(key, this)| {
        let other = others.get(key)?;
        (this != other).then_some((key.as_str(), this.as_str(), other.as_str()))
    })
}

impl CodeDifference<'_> {
    /// Returns whether the user's own code differs. Installed libraries and the operating system's
    /// programs also differ between the nodes of one healthy cluster.
    pub fn changes_code(&self) -> bool {
        match self {
            Self::Commit { .. } | Self::Diff { .. } | Self::Edit { .. } => true,
            Self::File { path, .. } => !path.starts_with("/usr/bin/") && !path.starts_with("/bin/"),
            Self::Library { .. } => false,
        }
    }
}

/// Prints a phrase such as "the git commit (3f2a9c1d against 81b0e4aa)".
impl fmt::Display for CodeDifference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Commit { this, other } => {
                write!(f, "the git commit ({this:.8} against {other:.8})")
            }
            Self::Diff { this, other } => {
                let [this, other] = [this, other].map(|hash| hash.unwrap_or("none"));
                write!(f, "the uncommitted diff ({this:.8} against {other:.8})")
            }
            Self::Edit { path } => write!(f, "the uncommitted changes to {path}"),
            Self::File { path, this, other } => {
                write!(f, "the content of {path} ({this:.8} against {other:.8})")
            }
            Self::Library { soname, this, other } => {
                write!(f, "the library {soname} ({this} against {other})")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkout(commit: &str, diff: Option<&str>, sources: Option<&str>) -> CodeVersion {
        CodeVersion {
            commit: Some(commit.to_owned()),
            diff: diff.map(str::to_owned),
            sources: sources.map(str::to_owned),
            ..CodeVersion::default()
        }
    }

    fn described(this: &CodeVersion, other: &CodeVersion) -> Vec<String> {
        this.differences(other).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn an_edit_is_a_difference_and_committing_it_is_none() {
        let original = checkout("0123456789", None, Some("v1"));
        let edited = checkout("0123456789", Some("d1"), Some("v2"));
        let committed = checkout("abcdef0123", None, Some("v2"));
        assert_eq!(described(&edited, &original), ["the uncommitted diff (d1 against none)"]);
        assert_eq!(
            described(&committed, &original),
            ["the git commit (abcdef01 against 01234567)"]
        );
        assert_eq!(committed.differences(&edited), []);
    }

    #[test]
    fn a_node_without_git_differs_only_by_its_commit() {
        let with_git = checkout("c1", Some("d1"), Some("v1"));
        assert!(checkout("c1", None, None).is_same_code(&with_git));
        assert!(!checkout("c2", None, None).is_same_code(&with_git));
        assert!(CodeVersion::default().is_same_code(&with_git));
    }

    #[test]
    fn installed_software_is_listed_but_is_not_the_users_code() {
        let node = |version: &str| CodeVersion {
            files: [("/usr/bin/python3".to_owned(), version.to_owned())].into(),
            libraries: [("libc.so.6".to_owned(), version.to_owned())].into(),
            ..CodeVersion::default()
        };
        let (mut old, mut new) = (node("1"), node("2"));
        assert_eq!(new.differences(&old).len(), 2);
        new.files.insert("train.py".to_owned(), "b".to_owned());
        assert!(new.is_same_code(&old));
        old.files.insert("train.py".to_owned(), "a".to_owned());
        assert!(!new.is_same_code(&old));
    }

    #[test]
    fn a_file_is_an_output_only_if_every_successful_attempt_wrote_it() {
        use State::{Failed, Running, Succeeded};
        let is_output = |attempts: &[(&str, bool, State)]| {
            let version = |&(hash, is_rewritten, _): &(&str, bool, State)| CodeVersion {
                files: [("in.run".to_owned(), hash.to_owned())].into(),
                possible_outputs: ["in.run".to_owned()].into(),
                rewritten: is_rewritten.then(|| "in.run".to_owned()).into_iter().collect(),
                ..CodeVersion::default()
            };
            let versions: Vec<_> = attempts.iter().map(version).collect();
            let states = attempts.iter().map(|&(.., state)| state);
            own_outputs(versions.iter().zip(states)).contains("in.run")
        };
        assert!(is_output(&[("a", true, Succeeded), ("b", true, Succeeded), ("c", false, Failed)]));
        assert!(is_output(&[("a", false, Running), ("b", false, Running)]));
        // These are edits by the user: one between two tasks, and one while both ran.
        assert!(!is_output(&[("a", true, Succeeded), ("b", false, Succeeded)]));
        assert!(!is_output(&[("a", true, Succeeded), ("a", true, Succeeded)]));
    }
}
