//! What the attempts of one process have in common, and is slow to find out.

use std::sync::{Arc, OnceLock};

use rankwise_jobs::Cache;
use rankwise_jobs::environment::LoadError;
use rankwise_jobs::launcher::LauncherFinder;

use crate::batch::code_version::CodeVersions;

#[derive(Default)]
pub(crate) struct LaunchCache {
    /// The environment and the launchers that each list of modules provides.
    pub(super) by_modules: Cache<Vec<String>, Result<Arc<LauncherFinder>, LoadError>>,
    pub(super) code_versions: CodeVersions,
    pub(super) scheduler_signals_all_processes: OnceLock<bool>,
}
