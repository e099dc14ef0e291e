//! The Slurm clusters that `.ci/run` starts: plain ones, and ones with cgroups and accounting.
//! A test has each of its clusters to itself, and tests on different clusters run at the same time.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, LazyLock, Mutex, PoisonError, RwLock};
use std::thread;

use crate::{RANKWISE, Ran, eventually};

/// The folders of the clusters that no test is using.
static FREE: LazyLock<Mutex<Vec<PathBuf>>> = LazyLock::new(|| {
    let clusters =
        std::env::var_os("RANKWISE_TEST_CLUSTERS").expect("RANKWISE_TEST_CLUSTERS is set");
    let folders = Path::new(&clusters).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let running: Vec<_> = folders.filter(|folder| folder.join("ready").exists()).collect();
    let with_cgroups = running.iter().filter(|folder| has_cgroups(folder)).count();
    assert!((1..running.len()).contains(&with_cgroups), "a cluster of each kind is running");
    Mutex::new(running)
});
static FREED: Condvar = Condvar::new();
/// All clusters share one `/proc`, so a test that lists every rank on a node needs them all idle.
static ALL_CLUSTERS: RwLock<()> = RwLock::new(());

pub struct Cluster {
    pub has_cgroups: bool,
    pub folder: PathBuf,
}

fn has_cgroups(folder: &Path) -> bool {
    std::fs::read_to_string(folder.join("slurm.conf")).unwrap().contains("proctrack/cgroup")
}

impl Cluster {
    /// Waits until a cluster of this kind is free.
    fn take(with_cgroups: bool) -> Self {
        let mut free = FREE.lock().unwrap();
        loop {
            if let Some(position) =
                free.iter().position(|folder| has_cgroups(folder) == with_cgroups)
            {
                return Self { has_cgroups: with_cgroups, folder: free.swap_remove(position) };
            }
            free = FREED.wait(free).unwrap();
        }
    }

    /// Runs `test` on one plain cluster, for behaviour that does not depend on cgroups or accounting.
    pub fn plain(test: impl FnOnce(&Self)) {
        Self::one(false, test);
    }

    pub fn with_cgroups(test: impl FnOnce(&Self)) {
        Self::one(true, test);
    }

    fn one(with_cgroups: bool, test: impl FnOnce(&Self)) {
        let _shared = ALL_CLUSTERS.read().unwrap_or_else(PoisonError::into_inner);
        test(&Self::take(with_cgroups));
    }

    /// Runs `test` on a cluster of each kind in turn.
    pub fn each(test: impl Fn(&Self)) {
        Self::one(false, &test);
        Self::one(true, &test);
    }

    /// Runs `test` on a cluster of each kind in turn, while no other cluster has a job.
    pub fn each_alone(test: impl Fn(&Self)) {
        let _exclusive = ALL_CLUSTERS.write().unwrap_or_else(PoisonError::into_inner);
        test(&Self::take(false));
        test(&Self::take(true));
    }

    /// Runs `test` on a cluster of each kind at once, for a test that mostly waits.
    pub fn side_by_side(test: impl Fn(&Self) + Sync) {
        thread::scope(|scope| {
            scope.spawn(|| Self::one(false, &test));
            Self::one(true, &test);
        });
    }

    /// Runs a shell script on the head node, with `rankwise` on its path.
    pub fn run(&self, script: &str) -> Ran {
        let binaries = Path::new(RANKWISE).parent().unwrap().display();
        let mut command =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/slurm-cluster"));
        command.args([
            "run",
            "timeout",
            "180",
            "bash",
            "-c",
            &format!("PATH={binaries}:$PATH\n{script}"),
        ]);
        command.env("CLUSTER_DIR", &self.folder).current_dir(&self.folder);
        Ran::of(
            command
                .envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]),
        )
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        /// Frees the cluster even if it never becomes idle, so that the other tests fail and do not hang.
        struct Release(PathBuf);
        impl Drop for Release {
            fn drop(&mut self) {
                FREE.lock().unwrap().push(std::mem::take(&mut self.0));
                FREED.notify_all();
            }
        }
        let _release = Release(self.folder.clone());
        self.run("scancel --me");
        eventually(|| self.run("squeue --noheader").stdout.is_empty().then_some(()));
    }
}
