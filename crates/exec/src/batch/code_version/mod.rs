//! Finds out which version of the user's code an attempt is about to run.
//!
//! Nothing here can fail a task: what cannot be found out is left out of the version. A sweep has
//! thousands of short tasks, so all that is slow is cached until a file's metadata changes.

mod command;
mod git;
mod hashes;
mod libraries;
mod options;
mod outputs;
mod sources;
mod stamp;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rankwise_jobs::environment::ShellEnv;
use rankwise_jobs::{Job, SnapshotPaths, TaskDirs, Text};
use rankwise_model::env::Env;
use rankwise_model::job::CodeVersion;
use rankwise_record::JobRecord;
use rankwise_staging::ScratchDir;

pub(crate) use self::command::NamedFiles;
use self::command::SearchPaths;
use self::git::{Checkout, Checkouts};
pub(crate) use self::git::{PATHS_AT_ONCE, Repository, git_command, path_of, records};
use self::hashes::FileHashes;
pub(crate) use self::hashes::{hash_of, is_elf};
pub(crate) use self::libraries::is_installation;
use self::libraries::{Libraries, is_built_in};
pub(crate) use self::outputs::PossibleOutputs;
use self::sources::is_program_text;
pub(crate) use self::sources::is_source;
use crate::job_run::snapshot_of;

/// The name of an attempt's directory on scratch starts with this.
const SCRATCH_PREFIX: &str = "rankwise-";
/// Every attempt records the names of the uncommitted files, so a longer list is left out.
const MAX_UNCOMMITTED_FILES: usize = 100;

/// The command that an attempt is about to start.
pub(crate) struct UserCommand<'a> {
    /// The user's own arguments, with their placeholders filled in.
    pub arguments: &'a [String],
    /// The program's file, or `None` if it is in a container image or not on the path.
    pub program: Option<&'a Path>,
    pub workdir: &'a Path,
    pub environment: &'a ShellEnv,
    /// The ranks' variables, as far as they are known before the launch.
    pub variables: &'a Env,
}

impl UserCommand<'_> {
    /// Returns the files that `arguments` name, when they run where this command does.
    pub(crate) fn files_named_by(&self, arguments: &[String]) -> NamedFiles {
        NamedFiles::in_env(arguments, self.workdir, self.variables)
    }
}

impl NamedFiles {
    /// Returns the files that `arguments` name, when they run in `workdir` with these variables.
    pub(crate) fn in_env(arguments: &[String], workdir: &Path, env: &Env) -> Self {
        let paths =
            SearchPaths { programs: env.get("PATH"), python_modules: env.get("PYTHONPATH") };
        Self::of(arguments, workdir, paths, env)
    }
}

/// The places of a job's files. A copy in a snapshot goes by the name of its original, so that the
/// versions of different snapshots and runs can be compared.
struct JobFiles<'a> {
    record: &'a JobRecord,
    job: &'a Job,
    snapshot: Option<SnapshotPaths>,
}

impl JobFiles<'_> {
    fn original_of(&self, file: &Path) -> PathBuf {
        let original = self.snapshot.as_ref().and_then(|snapshot| {
            // Git and the loader give paths without links.
            let real = || {
                Some(SnapshotPaths {
                    folder: snapshot.folder.canonicalize().ok()?,
                    ..snapshot.clone()
                })
            };
            snapshot.original_of(file).or_else(|| real()?.original_of(file))
        });
        original.unwrap_or_else(|| file.to_owned())
    }

    fn key_of(&self, file: &Path) -> String {
        key_of(&self.original_of(file), &self.job.here)
    }

    /// Returns the files that the run has frozen, by the paths under which git would find them.
    fn frozen(&self) -> Vec<PathBuf> {
        let copy = |file: &PathBuf| self.snapshot.as_ref()?.copy_of(file)?.canonicalize().ok();
        self.job.frozen_files.iter().map(|file| copy(file).unwrap_or(file.clone())).collect()
    }
}

/// Identifies code for all attempts of one process.
#[derive(Default)]
pub(crate) struct CodeVersions {
    checkouts: Checkouts,
    hashes: FileHashes,
    libraries: Libraries,
}

impl CodeVersions {
    pub(crate) fn identify(
        &self,
        record: &JobRecord,
        job: &Job,
        command: &UserCommand,
    ) -> CodeVersion {
        let job_files = JobFiles { record, job, snapshot: snapshot_of(record, job) };
        let named = named_files(&job_files, command);
        let mut version = CodeVersion::default();

        let mut files = named.programs.iter().chain(&named.scripts).cloned().collect::<Vec<_>>();
        files.extend(named.settings.iter().cloned());
        files.extend(image_file(job));
        // The host's loader knows nothing of the libraries in an image.
        if job.container.is_none() {
            for program in &named.programs {
                for library in self.libraries.of(program, command.environment, command.variables) {
                    if is_built_in(&job_files.original_of(&library.file), &job.here) {
                        files.push(library.file);
                    }
                    version.libraries.insert(library.soname, library.version);
                }
            }
        }
        version.files = self.hash_files(&job_files, &files);
        add_settings(&mut version, &job_files, &named);

        if let Some(repository) = find_repository(&job_files, command.workdir, &named) {
            let checkout = self.checkouts.of(&repository, &job_files.frozen(), command.environment);
            add_uncommitted(&mut version, &job_files, &checkout, &named);
            version.commit = checkout.commit.clone();
            version.sources = checkout.sources.clone();
            if let Some(diff) = &checkout.diff {
                // The hash identifies the code also where the diff cannot be stored.
                if let Err(error) = record.store_diff(&diff.hash, &diff.text) {
                    log::debug!("the diff cannot be stored: {error}");
                }
                version.diff = Some(diff.hash.clone());
            }
        }
        version
    }

    /// Hashes the files, under keys that are the same for all attempts wherever their scratch is.
    fn hash_files(&self, job_files: &JobFiles, files: &[PathBuf]) -> BTreeMap<String, String> {
        let entry = |file: &PathBuf| match Origin::of(file, job_files) {
            Origin::User => Some((job_files.key_of(file), self.hashes.of(file)?)),
            Origin::StagedInput(name) => {
                Some((format!("{{input}}/{}", name.display()), self.hashes.of(file)?))
            }
            Origin::Template(name, text) => {
                Some((format!("{{input}}/{name}"), hash_of(text.as_str().as_bytes())))
            }
            Origin::Task => None,
        };
        files.iter().filter_map(entry).collect()
    }
}

/// Returns the name that one of the user's files has in a [`CodeVersion`].
pub(crate) fn key_of(file: &Path, job_folder: &Path) -> String {
    file.strip_prefix(job_folder).unwrap_or(file).display().to_string()
}

/// Records which of the settings that the command names are missing, and which it may write itself.
fn add_settings(version: &mut CodeVersion, job_files: &JobFiles, named: &NamedFiles) {
    for file in &named.settings {
        if !matches!(Origin::of(file, job_files), Origin::User) {
            continue;
        }
        let key = job_files.key_of(file);
        // A task that ran without the file did not run the same as one that had it.
        if !file.exists() {
            version.files.insert(key.clone(), CodeVersion::MISSING.to_owned());
        }
        if !named.first_inputs.contains(file) {
            version.possible_outputs.insert(key);
        }
    }
}

/// Records the files that have uncommitted changes, and which of them the command may write itself.
fn add_uncommitted(
    version: &mut CodeVersion,
    job_files: &JobFiles,
    checkout: &Checkout,
    named: &NamedFiles,
) {
    if checkout.sources.is_none() || checkout.uncommitted.len() > MAX_UNCOMMITTED_FILES {
        return;
    }
    // Git's paths have no links in them.
    let resolved = |file: &PathBuf| file.canonicalize().unwrap_or_else(|_| file.clone());
    let is_among =
        |files: &[PathBuf], file: &PathBuf| files.iter().any(|other| resolved(other) == *file);
    let job_folder = resolved(&job_files.job.here);
    let mut uncommitted = BTreeMap::new();
    for (file, hash) in &checkout.uncommitted {
        let key = key_of(&job_files.original_of(file), &job_folder);
        // A source file without an extension is an executable script.
        let is_settings = !is_program_text(file) && file.extension().is_some();
        if is_among(&named.outputs, file) || is_settings && !is_among(&named.first_inputs, file) {
            version.possible_outputs.insert(key.clone());
        }
        uncommitted.insert(key, hash.clone());
    }
    version.uncommitted = Some(uncommitted);
}

/// The origin of a file that the command names.
enum Origin<'a> {
    User,
    /// A copy of an input that all tasks have, by its path under `{input}`.
    StagedInput(&'a Path),
    /// A template. Its frozen text is the code, since each task has its own rendering.
    Template(&'a str, &'a Text),
    /// An output, a checkpoint, or an input that is meant to differ from task to task.
    Task,
}

impl<'a> Origin<'a> {
    fn of(file: &'a Path, job_files: &JobFiles<'a>) -> Self {
        let JobFiles { record, job, .. } = *job_files;
        if job_files.original_of(file) != file {
            return Self::User;
        }
        let is_scratch = |folder: &Path| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            job.stage.is_some() && name.starts_with(SCRATCH_PREFIX)
        };
        for folder in file.ancestors().filter(|folder| record.owns(folder) || is_scratch(folder)) {
            if let Ok(name) = file.strip_prefix(ScratchDir::input_in(folder)) {
                return Self::of_input(name, job);
            }
            if file.starts_with(ScratchDir::output_in(folder)) {
                return Self::Task;
            }
        }
        let outputs = job.outputs_of_run(record.directory());
        let is_output = outputs.is_some_and(|folder| file.starts_with(folder));
        if is_output || record.owns(file) { Self::Task } else { Self::User }
    }

    fn of_input(name: &'a Path, job: &'a Job) -> Self {
        if let Some((name, text)) = name.to_str().and_then(|name| job.templates.get_key_value(name))
        {
            return Self::Template(name, text);
        }
        let inputs = job.stage.iter().flat_map(|stage| &stage.inputs);
        let is_common = inputs
            .filter_map(|input| job.render_for_all(input, &TaskDirs::default()))
            .any(|input| Path::new(&input).file_name().is_some_and(|own| name.starts_with(own)));
        if is_common { Self::StagedInput(name) } else { Self::Task }
    }
}

fn named_files(job_files: &JobFiles, command: &UserCommand) -> NamedFiles {
    let job = job_files.job;
    let in_container = job.container.is_some();
    let mut named = command.files_named_by(command.arguments);
    if named.programs.is_empty() {
        named.programs.extend(command.program.map(Path::to_owned));
    }
    if in_container {
        // Other paths may be the image's, and name a different file on the host.
        let is_shared = |file: &PathBuf| {
            job_files.original_of(file).starts_with(&job.here) || file.starts_with(command.workdir)
        };
        named.programs.retain(is_shared);
        named.scripts.retain(is_shared);
        named.settings.retain(is_shared);
    }
    named
}

/// Returns the image's path, in case it is a file. An image in a registry is known only by its
/// name.
fn image_file(job: &Job) -> Option<PathBuf> {
    let image = job.render_for_all(&job.container.as_ref()?.image, &TaskDirs::default())?;
    Some(job.here.join(image))
}

/// Finds the repository of the working directory, or else of the job file, a script or an input
/// deck.
fn find_repository(job_files: &JobFiles, workdir: &Path, named: &NamedFiles) -> Option<Repository> {
    if let Some(snapshot) = &job_files.snapshot {
        // A repository further up is not the snapshot's, but merely holds the record.
        let root = snapshot.place_of(&snapshot.project);
        return Repository::around(&root).filter(|_| root.join(".git").exists());
    }
    let job = job_files.job;
    // A directory that is made for each task holds results, not code.
    let workdir = (!job.makes_workdir()).then_some(workdir);
    let scripts = named.scripts.iter().chain(named.settings.iter().filter(|file| file.exists()));
    let script_folders = scripts.filter_map(|script| script.parent());
    workdir.into_iter().chain([&*job.here]).chain(script_folders).find_map(Repository::around)
}
