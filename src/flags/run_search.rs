//! Turns what the user calls a run into its directory, and back.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_exec::{name_of_run, runs_called};
use rankwise_jobs::scheduler::JobId;
use rankwise_jobs::shell;
use rankwise_model::finding::RunArgument;
use rankwise_record::{RunFilter, SearchPath, exact_name, find_run, is_run, runs_in};

use crate::exit::BadInput;
use crate::output;

/// An error lists this many names, those of the latest runs.
const MAX_LISTED_NAMES: usize = 5;

/// The run that a command works on.
pub struct Choice {
    pub directory: PathBuf,
    pub basis: Basis,
}

/// Why a run was chosen.
pub enum Basis {
    Directory,
    /// No run was named, and this is the latest in that folder.
    LatestIn(PathBuf),
    /// It is the latest of these runs, which have the name or the job id that was given.
    LatestOf(Vec<PathBuf>),
}

/// Returns the directory of the run that `name` stands for, or without a name, of the latest run.
pub fn choose_run(
    name: Option<&Path>,
    run_dir: Option<&Path>,
    is_wanted: RunFilter,
) -> anyhow::Result<Option<PathBuf>> {
    Ok(choose(name, run_dir, is_wanted)?.map(|choice| choice.directory))
}

/// Takes `name` as a directory, or else as a run's name, or else as a job id.
pub fn choose(
    name: Option<&Path>,
    run_dir: Option<&Path>,
    is_wanted: RunFilter,
) -> anyhow::Result<Option<Choice>> {
    let search = SearchPath::new(run_dir);
    let Some(name) = name else {
        let basis = Basis::LatestIn(search.default.clone());
        return Ok(run_at(&search.default, is_wanted)?.map(|directory| Choice { directory, basis }));
    };
    for path in paths_for(name, run_dir, &search) {
        if let Some(directory) = run_at(&path, is_wanted)? {
            return Ok(Some(Choice { directory, basis: Basis::Directory }));
        }
    }
    for folder in &search.folders {
        let runs = runs_called(&name.to_string_lossy(), folder, is_wanted)?;
        if let Some(directory) = runs.first().cloned() {
            return Ok(Some(Choice { directory, basis: Basis::LatestOf(runs) }));
        }
    }
    Ok(None)
}

/// Returns every run that `name` could mean, for a command that must not take just the latest.
pub fn all_runs_called(name: &Path, run_dir: Option<&Path>) -> anyhow::Result<Vec<PathBuf>> {
    let search = SearchPath::new(run_dir);
    for path in paths_for(name, run_dir, &search) {
        let mut runs = runs_in(&path, is_run)?;
        if runs.is_empty() {
            runs.extend(find_run(&path, is_run)?.map(|found| found.directory));
        }
        if !runs.is_empty() {
            if let Some(other) = namesakes_of_directory(name, run_dir, &runs)?.first() {
                return Err(ambiguous(name, other).into());
            }
            return Ok(runs);
        }
    }
    let label = name.to_string_lossy();
    match choose(Some(name), run_dir, is_run)?.map(|choice| choice.basis) {
        Some(_) if JobId::parse(&label).is_some_and(|id| id.array_index.is_some()) => {
            Err(BadInput(format!("{label} is only one task. Name its whole run.")).into())
        }
        Some(Basis::LatestOf(runs)) => Ok(runs),
        _ => Err(not_found(Some(name), run_dir, "run").into()),
    }
}

/// Returns the other runs that are called `name`, which has been taken as the directory of the `found` ones.
pub(super) fn namesakes_of_directory(
    name: &Path,
    run_dir: Option<&Path>,
    found: &[PathBuf],
) -> anyhow::Result<Vec<PathBuf>> {
    let folder = SearchPath::new(run_dir).nearest_folder().to_owned();
    let mut namesakes = runs_called(&name.to_string_lossy(), &folder, is_run)?;
    namesakes
        .retain(|run| !found.iter().any(|it| it.canonicalize().ok() == run.canonicalize().ok()));
    Ok(namesakes)
}

pub(super) fn ambiguous(name: &Path, other: &Path) -> BadInput {
    let name = name.display();
    BadInput(format!(
        "{name} is both a directory and the name of another run. Write ./{name} or {}.",
        run_argument(other)
    ))
}

/// Returns the paths that `name` may stand for, in the order in which they are tried.
pub fn paths_for(name: &Path, run_dir: Option<&Path>, search: &SearchPath) -> Vec<PathBuf> {
    let mut paths = search.folders.iter().map(|folder| folder.join(name)).collect_vec();
    paths.insert(if run_dir.is_some() { paths.len() } else { 0 }, name.to_owned());
    paths
}

fn run_at(path: &Path, is_wanted: RunFilter) -> anyhow::Result<Option<PathBuf>> {
    let Some(found) = find_run(path, is_wanted)? else { return Ok(None) };
    if let Some(first) = found.first {
        output::note(format_args!(
            "{} holds several runs. This is the latest, {}. To use the first run, pass {} as the \
             argument.",
            path.display(),
            found.directory.display(),
            first.display()
        ));
    }
    Ok(Some(found.directory))
}

/// Says why no run was found, and what there is. `kind` is "job" or "run".
pub fn not_found(name: Option<&Path>, run_dir: Option<&Path>, kind: &str) -> BadInput {
    let search = SearchPath::new(run_dir);
    let advice = "If you recorded it with --run-dir, pass that directory.";
    let Some(name) = name else {
        return BadInput(format!("{} holds no {kind}. {advice}", search.default.display()));
    };
    if let Ok(Some(other)) = choose_run(Some(name), run_dir, is_run) {
        return BadInput(format!(
            "{} holds no job, but a run of watch, bench, hpl or check. To see it, run: rankwise \
             report {}",
            name.display(),
            run_argument(&other)
        ));
    }
    let label = name.to_string_lossy();
    if label.contains('/') || name.is_dir() {
        return BadInput(format!("{label} holds no {kind}. To see the runs, run: rankwise list"));
    }
    let folder = search.nearest_folder();
    let what = if JobId::parse(&label).is_some() { "with the job id" } else { "named" };
    let problem = format!("{} holds no {kind} {what} {label:?}.", folder.display());
    let runs = runs_in(folder, is_run).unwrap_or_default();
    let names = runs.iter().filter_map(|run| name_of_run(run)).unique().collect_vec();
    if names.is_empty() {
        return BadInput(format!("{problem} {advice}"));
    }
    let hint = match rankwise_jobs::nearest(&label, names.iter().map(String::as_str)) {
        Some(name) => format!("Did you mean {name:?}?"),
        None => format!("The latest are {:?}.", names.iter().take(MAX_LISTED_NAMES).format(", ")),
    };
    let flag = run_dir.map(|it| format!(" --run-dir {}", shell::quote(&it.to_string_lossy())));
    BadInput(format!("{problem} {hint} To see all, run: rankwise list{}", flag.unwrap_or_default()))
}

/// Returns what the user can type here to name exactly the run in `directory`, also after later runs.
pub fn run_argument(directory: &Path) -> RunArgument {
    RunNamer::new().argument(directory)
}

/// Names runs in the shortest way that holds in the working directory.
pub struct RunNamer {
    here: PathBuf,
    folder: PathBuf,
}

impl RunNamer {
    pub fn new() -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        Self { folder: here.join(SearchPath::new(None).nearest_folder()), here }
    }

    pub fn argument(&self, directory: &Path) -> RunArgument {
        let path = self.here.join(exact_name(directory));
        let below = |top| path.strip_prefix(top).ok().filter(|it| !it.as_os_str().is_empty());
        // A path in the working directory would be taken before one in the folder of runs.
        let in_folder = below(&self.folder).filter(|name| !name.exists());
        let text = in_folder.or(below(&self.here)).unwrap_or(&path).to_string_lossy();
        let text = if text.starts_with('-') { path.to_string_lossy() } else { text };
        RunArgument::new(shell::quote(&text).into_owned())
    }
}
