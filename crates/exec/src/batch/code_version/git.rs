//! Finds out what is checked out in a git repository.
//!
//! Only git's plumbing is run. `git status` and `git diff` refresh the index, and for that they take
//! the lock on which the user's own `git commit` would then fail.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::repository_around;
use rankwise_model::job::CodeVersion;
use rankwise_process::output_within;

use super::hashes::hash_of;
use super::sources::is_source;
use super::stamp::Stamp;

/// All calls of git for one attempt together may take this long.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A checkout that changes while it is being read is read again, up to this often in all.
const MAX_READS: usize = 3;
/// Keeps a command line well below the kernel's limit.
pub(crate) const PATHS_AT_ONCE: usize = 1000;
/// These would point git at another repository, as they do inside a hook.
const REDIRECTING_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

pub(crate) struct Repository {
    root: PathBuf,
    /// The directory with `HEAD` and the index.
    pub git_dir: PathBuf,
    /// The directory with the branches. It differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// Finds the repository that holds `folder`.
    pub(crate) fn around(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        let root = repository_around(&folder)?;
        let dot_git = root.join(".git");
        let git_dir = match read_line(&dot_git) {
            Some(link) => root.join(link.strip_prefix("gitdir: ")?),
            None => dot_git,
        };
        let common_dir = git_dir.join(read_line(&git_dir.join("commondir")).unwrap_or_default());
        Some(Self { root: root.to_owned(), git_dir, common_dir })
    }

    /// Returns the branch that is checked out, as `refs/heads/main`.
    fn branch(&self) -> Option<String> {
        Some(read_line(&self.git_dir.join("HEAD"))?.strip_prefix("ref: ")?.to_owned())
    }

    /// Returns the files of which one changes whenever the commit or the list of tracked files
    /// does.
    fn state_files(&self) -> Vec<PathBuf> {
        let own = ["HEAD", "index"].map(|name| self.git_dir.join(name));
        let shared = ["packed-refs".to_owned(), "reftable/tables.list".to_owned()];
        let shared = shared.into_iter().chain(self.branch()).map(|name| self.common_dir.join(name));
        own.into_iter().chain(shared).collect()
    }

    /// Reads the commit from the repository's files, since many compute nodes have no git.
    fn commit_without_git(&self) -> Option<String> {
        let commit = match self.branch() {
            None => read_line(&self.git_dir.join("HEAD")),
            Some(branch) => read_line(&self.common_dir.join(&branch)).or_else(|| {
                let packed = fs::read_to_string(self.common_dir.join("packed-refs")).ok()?;
                let mut refs = packed.lines().filter_map(|line| line.split_once(' '));
                refs.find(|(_, name)| *name == branch).map(|(commit, _)| commit.to_owned())
            }),
        };
        commit.filter(|commit| !commit.is_empty() && commit.bytes().all(|c| c.is_ascii_hexdigit()))
    }
}

fn read_line(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim_end().to_owned())
}

pub(super) struct Checkout {
    pub commit: Option<String>,
    /// One hash of the content of all tracked source files; `None` if git gave no answer.
    pub sources: Option<String>,
    pub diff: Option<Diff>,
    /// Git's hash of each file in the diff, by its absolute path.
    pub uncommitted: BTreeMap<PathBuf, String>,
}

/// The uncommitted changes to source files.
pub(super) struct Diff {
    pub hash: String,
    pub text: Vec<u8>,
}

/// The latest reading of each repository, by its root.
#[derive(Default)]
pub(super) struct Checkouts(Mutex<HashMap<PathBuf, Reading>>);

impl Checkouts {
    /// Returns the repository's checkout. The `ignored` files do not count as sources, and must be
    /// the same in every call.
    pub(super) fn of(
        &self,
        repository: &Repository,
        ignored: &[PathBuf],
        environment: &ShellEnv,
    ) -> Arc<Checkout> {
        let mut readings = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reading) = readings.get(&repository.root)
            && reading.is_settled
            && reading.stamps.are_current()
        {
            return Arc::clone(&reading.checkout);
        }
        let git = Git { repository, ignored, environment, deadline: Instant::now() + TIMEOUT };
        let mut reading = Reading::take(&git);
        for _ in 1..MAX_READS {
            if reading.stamps.are_current() {
                break;
            }
            reading = Reading::take(&git);
        }
        let checkout = Arc::clone(&reading.checkout);
        readings.insert(repository.root.clone(), reading);
        checkout
    }
}

struct Reading {
    checkout: Arc<Checkout>,
    stamps: Stamps,
    /// Every later edit is sure to show in the stamps.
    is_settled: bool,
}

impl Reading {
    /// Reads the checkout. Each file is stamped before git reads it, so that an edit in between is
    /// noticed.
    fn take(git: &Git) -> Self {
        let start = Timestamp::now();
        let mut stamps = Stamps::default();
        stamps.add(git.repository.state_files());
        let checkout = git.checkout(&mut stamps).unwrap_or_else(|| Checkout {
            commit: git.repository.commit_without_git(),
            sources: None,
            diff: None,
            uncommitted: BTreeMap::new(),
        });
        let is_settled = stamps.are_settled_at(start);
        Self { checkout: Arc::new(checkout), stamps, is_settled }
    }
}

/// The files on which a checkout depends. One that does not exist has no stamp.
#[derive(Default)]
struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

impl Stamps {
    fn add(&mut self, files: impl IntoIterator<Item = PathBuf>) {
        for file in files {
            let stamp = Stamp::of(&file);
            self.0.push((file, stamp));
        }
    }

    fn are_current(&self) -> bool {
        self.0.iter().all(|(file, stamp)| Stamp::of(file) == *stamp)
    }

    fn are_settled_at(&self, time: Timestamp) -> bool {
        self.0.iter().filter_map(|(_, stamp)| *stamp).all(|stamp| stamp.is_settled_at(time))
    }
}

struct Git<'a> {
    repository: &'a Repository,
    ignored: &'a [PathBuf],
    environment: &'a ShellEnv,
    deadline: Instant,
}

impl Git<'_> {
    /// Returns `None` if git is missing, refuses the repository or is too slow, or if there is no
    /// commit.
    fn checkout(&self, stamps: &mut Stamps) -> Option<Checkout> {
        let root = &self.repository.root;
        let commit = self.lines(&["rev-parse", "--verify", "HEAD"], &[])?.pop()?;
        let mut blobs = self.indexed_sources()?;
        let is_ignored = |path: &Path| self.ignored.contains(&root.join(path));
        blobs.retain(|path, _| !is_ignored(path));
        stamps.add(blobs.keys().map(|path| root.join(path)));

        // Plumbing also lists files that were only touched. Hashing them shows that they are equal.
        let names = ["diff-index", "--name-only", "--ignore-submodules", "-z", &commit, "--"];
        let names = self.run(&names, &[])?;
        let touched = records(&names)
            .map(path_of)
            .filter(|path| blobs.contains_key(*path) || is_source(path, false) && !is_ignored(path))
            .collect_vec();
        let mut text = Vec::new();
        let mut uncommitted = BTreeMap::new();
        for paths in touched.chunks(PATHS_AT_ONCE) {
            let (present, deleted): (Vec<&Path>, Vec<&Path>) =
                paths.iter().partition(|path| root.join(path).is_file());
            let hashes = self.lines(&["hash-object", "--"], &present)?;
            for (path, hash) in present.into_iter().zip(hashes) {
                blobs.entry(path.to_owned()).and_modify(|blob| *blob = hash);
            }
            for path in deleted {
                blobs.remove(path);
            }
            let committed = self.run(&["ls-tree", "-z", &commit, "--"], paths)?;
            let committed: HashMap<_, _> = records(&committed).filter_map(tree_entry).collect();
            for path in paths {
                let blob = blobs.get(*path).map(String::as_str);
                if blob != committed.get(path).copied() {
                    let hash = blob.unwrap_or(CodeVersion::MISSING);
                    uncommitted.insert(root.join(path), hash.to_owned());
                }
            }
            text.extend(
                self.run(&["diff-index", "--patch", "--full-index", &commit, "--"], paths)?,
            );
        }

        let listing = blobs.iter().map(|(path, blob)| format!("{blob} {}\n", path.display()));
        Some(Checkout {
            commit: Some(commit),
            sources: Some(hash_of(listing.collect::<String>().as_bytes())),
            diff: (!text.is_empty()).then(|| Diff { hash: hash_of(&text), text }),
            uncommitted,
        })
    }

    /// Returns git's hash of each source file in the index, by its path.
    fn indexed_sources(&self) -> Option<BTreeMap<PathBuf, String>> {
        let listing = self.run(&["ls-files", "--stage", "-z"], &[])?;
        // A record is "MODE HASH STAGE\tPATH". Links and submodules have other modes.
        let source = |record: &[u8]| {
            let (fields, path) = record.splitn(2, |&byte| byte == b'\t').next_tuple()?;
            let (mode, hash) = str::from_utf8(fields).ok()?.split(' ').next_tuple()?;
            let is_code = mode.starts_with("100") && is_source(path_of(path), mode == "100755");
            is_code.then(|| (path_of(path).to_owned(), hash.to_owned()))
        };
        Some(records(&listing).filter_map(source).collect())
    }

    fn lines(&self, arguments: &[&str], paths: &[&Path]) -> Option<Vec<String>> {
        let output = self.run(arguments, paths)?;
        Some(String::from_utf8_lossy(&output).lines().map(str::to_owned).collect())
    }

    fn run(&self, arguments: &[&str], paths: &[&Path]) -> Option<Vec<u8>> {
        let mut git = git_command(self.environment, &self.repository.root);
        git.args(arguments).args(paths);
        let output =
            output_within(&mut git, self.deadline.checked_duration_since(Instant::now())?).ok()?;
        if !output.status.success() {
            log::debug!("git failed: {}", String::from_utf8_lossy(&output.stderr));
            return None;
        }
        Some(output.stdout)
    }
}

/// Prepares a call of git in the repository at `root`, to which the caller adds the arguments.
pub(crate) fn git_command(environment: &ShellEnv, root: &Path) -> Command {
    // A file system monitor would be left running as a daemon.
    let mut git = environment.command(&["git", "-c", "core.fsmonitor=", "--literal-pathspecs"]);
    git.current_dir(root);
    // A partial clone would otherwise download the objects that it lacks.
    git.env("GIT_NO_LAZY_FETCH", "1");
    for name in REDIRECTING_VARIABLES {
        git.env_remove(name);
    }
    git
}

/// Splits the output of a command that was given `-z`.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Returns the path and the hash in a record of `ls-tree`, which is "MODE TYPE HASH\tPATH".
fn tree_entry(record: &[u8]) -> Option<(&Path, &str)> {
    let (fields, path) = record.splitn(2, |&byte| byte == b'\t').next_tuple()?;
    Some((path_of(path), str::from_utf8(fields).ok()?.rsplit(' ').next()?))
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
