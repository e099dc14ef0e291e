//! What the rules may know beyond the script.

use rankwise_jobs::sbatch::Release;
use rankwise_jobs::scheduler::Limits;
use rankwise_model::hardware::Topology;

pub struct Context<'a> {
    /// The default knows nothing, as is the case away from a cluster.
    pub limits: &'a Limits,
    /// The node on which the job is to run.
    pub topology: Option<&'a Topology>,
    pub files: &'a dyn Files,
    /// The script is about to be submitted as it is, so no command line adds options to it.
    pub is_submitting: bool,
}

impl Context<'_> {
    pub fn release(&self) -> Option<Release> {
        self.limits.release
    }
}

/// The files around a script. A relative path starts at the directory from which it is submitted.
pub trait Files {
    fn exists(&self, path: &str) -> bool;

    /// Returns `None` unless the path names a readable, regular file.
    fn line_count(&self, path: &str) -> Option<usize>;
}

/// An empty file system.
pub struct NoFiles;

impl Files for NoFiles {
    fn exists(&self, _: &str) -> bool {
        false
    }

    fn line_count(&self, _: &str) -> Option<usize> {
        None
    }
}
