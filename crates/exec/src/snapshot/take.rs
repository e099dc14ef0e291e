//! Takes a snapshot.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_jobs::{Job, SnapshotPaths};
use rankwise_model::counted;
use rankwise_record::JobRecord;

use super::inventory::Inventory;
use super::plan::{Entry, Plan, own_file, plan};
use super::references::References;
use super::{carry_over, git, manifest};
use crate::batch::code_version::is_installation;
use crate::error::{Result, at_path};
use crate::job_run::JobRun;

/// A warning names at most this many files.
const MAX_NAMED_FILES: usize = 3;

/// Gives a job with `snapshot = true` a new snapshot in `record`, and does nothing for another job.
///
/// Call this on a freshly resolved job before storing it, since the snapshot's number is a part of
/// the job. [`Submission::set_up`](crate::Submission::set_up) then runs the job's `setup` again and
/// takes the snapshot. Tasks that run with an earlier stored job keep that job's snapshot.
/// [`JobRun::create`] calls this for a new run.
pub fn reserve_snapshot(record: &JobRecord, job: &mut Job) -> Result<()> {
    if let Some(snapshot) = &mut job.snapshot {
        snapshot.number = record.reserve_code_folder()?;
    }
    Ok(())
}

/// Returns whether the job's snapshot has been reserved, and is yet to be taken.
pub(crate) fn is_due(run: &JobRun) -> bool {
    run.job.snapshot.as_ref().is_some_and(|it| run.record.code_folder(it.number).is_reserved())
}

/// Takes the job's snapshot if it is due, and returns sentences about it for the user.
pub(crate) fn take(run: &JobRun) -> Result<Vec<String>> {
    let Some(snapshot) = &run.job.snapshot else { return Ok(Vec::new()) };
    let code = run.record.code_folder(snapshot.number);
    let paths = snapshot.in_folder(code.path.clone());
    let here = paths.place_of(&run.job.here);
    if !code.is_reserved() {
        super::attempt::check_exists(&paths)?;
        let note = "The tasks run in the run's snapshot. To run your present code, add --update.";
        return Ok(vec![note.to_owned()]);
    }
    let inventory = Inventory::of(&paths.project, &run.job.here)?;
    let plan = plan(&paths, &run.job.here, &run.record, &inventory, &References::of(run, None))?;

    let draft = snapshot.in_folder(code.draft());
    // An earlier try may have been interrupted.
    let emptied = fs::remove_dir_all(&draft.folder).and_then(|()| fs::create_dir(&draft.folder));
    emptied.map_err(at_path(&draft.folder))?;
    for (original, &entry) in &plan {
        create(original, entry, &plan, &draft).map_err(at_path(original))?;
    }
    let linked = inventory.tracked.iter().filter(|file| is_linked(file, &plan, &paths.project));
    let linked = linked.filter_map(|file| file.strip_prefix(&paths.project).ok()).collect_vec();
    if paths.project.join(".git").exists() {
        git::make_working_tree(&paths.project, &draft.place_of(&paths.project), &linked)?;
    }
    let left_behind = carry_over::written_files(&run.record.code_folders(), &draft);
    manifest::write(&draft.folder, &code.manifest())?;
    fs::rename(&draft.folder, &code.path).map_err(at_path(&code.path))?;

    let copies = plan.values().filter(|entry| matches!(entry, Entry::Copy { .. }));
    let note = format!(
        "The tasks run in a snapshot of {} ({} kB): {}",
        counted(copies.count(), "file"),
        plan.values().map(Entry::bytes).sum::<u64>().div_ceil(1000),
        here.display()
    );
    Ok([note]
        .into_iter()
        .chain(warning_of_live_code(run, &paths))
        .chain(warning_of_files(&left_behind))
        .collect())
}

fn create(original: &Path, entry: Entry, plan: &Plan, draft: &SnapshotPaths) -> io::Result<()> {
    let place = draft.place_of(original);
    match entry {
        Entry::Folder => fs::create_dir(place),
        Entry::Link => symlink(link_target(original, plan, draft), place),
        Entry::Copy { .. } => match copy(original, &place) {
            // The link gives a task the same error that the original would.
            Err(_) if File::open(original).is_err() => symlink(original, place),
            result => result,
        },
    }
}

/// The copy keeps the original's time, by which `make` and Python tell what is up to date.
fn copy(original: &Path, place: &Path) -> io::Result<()> {
    let modified = original.metadata()?.modified()?;
    fs::copy(original, place)?;
    File::open(place)?.set_modified(modified)
}

/// One of the user's own links that leads to code must lead to the copy of that code.
fn link_target(original: &Path, plan: &Plan, paths: &SnapshotPaths) -> PathBuf {
    let is_copied = |real: &PathBuf| plan.get(real).is_some_and(|&entry| entry != Entry::Link);
    let real = original.is_symlink().then(|| original.canonicalize().ok()).flatten();
    let Some(real) = real.filter(is_copied) else { return original.to_owned() };
    let levels = original.ancestors().skip(1).take_while(|&folder| folder != paths.top);
    let way_up: PathBuf = levels.map(|_| "..").collect();
    way_up.join(real.strip_prefix(&paths.top).unwrap_or(&real))
}

/// Returns whether the snapshot reaches a file of the project's own repository through a link.
fn is_linked(file: &Path, plan: &Plan, project: &Path) -> bool {
    let folders = || file.ancestors().skip(1).take_while(|&folder| folder != project);
    file.ancestors().any(|path| plan.get(path) == Some(&Entry::Link))
        && !folders().any(|folder| folder.join(".git").exists())
}

/// Warns of the code that the command names, but that it will not take from the snapshot.
fn warning_of_live_code(run: &JobRun, paths: &SnapshotPaths) -> Option<String> {
    let References { programs, scripts, .. } = References::of(run, Some(paths));
    let programs = programs.into_iter().filter(|file| own_file(paths, file).is_some());
    let live = programs.chain(scripts).filter(|file| !paths.holds(file));
    let live = live.filter_map(|file| file.canonicalize().ok());
    let live = live.filter(|file| !file.ancestors().any(is_installation)).unique().collect_vec();
    let fix = if live.first()?.starts_with(&paths.project) {
        "Write a path that is relative or starts with {here}, and keep code apart from large data."
    } else {
        "A snapshot holds only the files of the job's own repository or directory."
    };
    Some(format!(
        "warning: the command uses {} from outside the snapshot, so a later edit will reach the \
         tasks that have not started. {fix}",
        live.iter().take(MAX_NAMED_FILES).map(|file| file.display()).join(", ")
    ))
}

fn warning_of_files(left_behind: &[PathBuf]) -> Option<String> {
    left_behind.first()?;
    Some(format!(
        "warning: the tasks now find your own files in place of some that they wrote into an earlier snapshot: {}{}",
        left_behind.iter().take(MAX_NAMED_FILES).map(|file| file.display()).join(", "),
        if left_behind.len() > MAX_NAMED_FILES { " and more" } else { "" }
    ))
}
