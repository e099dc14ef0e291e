//! The format's version, and the names at the top of a run directory.

/// The format that this release writes. It reads that and every earlier one.
pub const FORMAT: u32 = 1;
/// The folder that holds the runs for which no `--run-dir` is given.
pub const DEFAULT_FOLDER: &str = "rankwise-runs";

pub(crate) const HEADER_FILE: &str = "run.json";
pub(crate) const ENTRIES_FOLDER: &str = "entries";
pub(crate) const SAMPLES_EXTENSION: &str = "samples.jsonl";
pub(crate) const SNAPSHOT_EXTENSION: &str = "profile";
pub(crate) const STACKS_FOLDER: &str = "stacks";
pub(crate) const LIVE_FOLDER: &str = "live";
pub(crate) const HANGS_FILE: &str = "hangs.json";

pub(crate) const JOB_FILE: &str = "job.json";
pub(crate) const ENV_FILE: &str = "env.json";
pub(crate) const SETUP_LOG: &str = "setup.log";
pub(crate) const BATCHES_FOLDER: &str = "batches";
pub(crate) const TASKS_FOLDER: &str = "tasks";
pub(crate) const CHECKPOINTS_FOLDER: &str = "checkpoints";
pub(crate) const LATEST_OUTPUT_FOLDER: &str = "latest-output";
pub(crate) const SCRIPT_FILE: &str = "batch-script";
pub(crate) const SCRIPT_ENV_FILE: &str = "script-env.json";
pub(crate) const CODE_FOLDER: &str = "code";
pub(crate) const DIFFS_FOLDER: &str = "diffs";
/// A directory that has one of these names is not free for a new run, since they may be the user's.
pub(crate) const RESERVED_NAMES: [&str; 14] = [
    JOB_FILE,
    SCRIPT_FILE,
    SCRIPT_ENV_FILE,
    ENV_FILE,
    SETUP_LOG,
    BATCHES_FOLDER,
    TASKS_FOLDER,
    CHECKPOINTS_FOLDER,
    LATEST_OUTPUT_FOLDER,
    CODE_FOLDER,
    DIFFS_FOLDER,
    STACKS_FOLDER,
    LIVE_FOLDER,
    HANGS_FILE,
];

/// Returns the names at the top of a run directory that are the record's, with the header last.
pub(crate) fn parts_of_record() -> impl Iterator<Item = &'static str> {
    RESERVED_NAMES.into_iter().chain([ENTRIES_FOLDER, HEADER_FILE])
}

pub(crate) fn is_part_of_record(name: &str) -> bool {
    parts_of_record().any(|part| part == name)
}
