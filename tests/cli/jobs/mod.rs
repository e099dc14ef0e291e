//! `run`, `submit`, `status`, `cancel`, `resume`, `init` and `shell`.

mod attempts;
mod background;
mod chains;
mod clean;
mod code_version;
mod containers;
mod cost;
mod endings;
mod examples;
mod guard;
mod here;
mod input;
mod large_files;
mod list;
mod metrics;
mod notice;
mod output_dir;
mod pbs;
mod preflight;
mod revisions;
mod scheduler;
mod scripts;
mod secrets;
mod shell;
mod singletons;
mod sites;
mod slurm;
mod slurm_endings;
mod slurm_ranks;
mod snapshot;
mod staging;
mod steering;
mod stored;
mod streams;
mod sweeps;
mod tools;
mod torch;
mod variables;
mod which_run;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rankwise_jobs::shell::quote;
use rankwise_model::hardware::Vendor;
use rankwise_testkit::{Machine, write_sysfs};
use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::{Cluster, USER_ID};
use crate::{RANKWISE, Ran};

/// `await TEST...` waits until that holds.
const PRELUDE: &str = r#"await() { for _ in $(seq 800); do eval "$*" &>/dev/null && return; sleep 0.05; done; echo "never: $*" >&2; exit 99; }"#;

/// Nothing may depend on a directory having a plain name.
const ODD_NAME: &str = "my 'work' #1 100%j $(x) {y}";

/// A user's directory, on this machine or on a cluster. Its `bin` is on the path.
pub struct Project<'a> {
    root: TempDir,
    /// The name of the user's directory in `root`.
    name: &'static str,
    cluster: Option<&'a Cluster>,
    /// Scripts run as the cluster's ordinary user, and not as the one who runs the tests.
    is_ordinary_users: bool,
}

impl<'a> Project<'a> {
    /// `SCRATCH` in the job file stands for a directory on scratch.
    pub fn here(job: &str) -> Self {
        Self::new(None, job)
    }

    /// Returns the project of an ordinary user on a cluster.
    pub fn on(cluster: &'a Cluster, job: &str) -> Self {
        Self { is_ordinary_users: true, ..Self::of_root_on(cluster, job) }
    }

    pub fn of_root_on(cluster: &'a Cluster, job: &str) -> Self {
        Self::new(Some(cluster), job)
    }

    fn new(cluster: Option<&'a Cluster>, job: &str) -> Self {
        let project = Self {
            root: tempfile::tempdir().unwrap(),
            name: ODD_NAME,
            cluster,
            is_ordinary_users: false,
        };
        fs::create_dir(project.path("")).unwrap();
        project.write("job.toml", job);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(self.name).join(name)
    }

    fn scratch(&self) -> PathBuf {
        let name = format!("{} fast", self.root.path().file_name().unwrap().display());
        self.cluster
            .map_or(self.root.path().to_owned(), |cluster| cluster.folder.join("scratch"))
            .join(name)
    }

    /// How a path on a node's own disk is reached from here.
    fn on_node(&self, host: &str, path: &Path) -> PathBuf {
        let Some(Cluster { folder, .. }) = self.cluster else { return path.to_owned() };
        folder.join(host).join(path.strip_prefix(folder).unwrap())
    }

    /// The tasks' directories on all nodes.
    fn scratch_in_use(&self) -> Vec<PathBuf> {
        let hosts: &[&str] = if self.cluster.is_some() { &["n1", "n2", "n3", "n4"] } else { &[""] };
        let roots =
            hosts.iter().filter_map(|host| self.on_node(host, &self.scratch()).read_dir().ok());
        roots.flatten().map(|entry| entry.unwrap().path()).collect()
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("SCRATCH", self.scratch().to_str().unwrap())).unwrap();
        self
    }

    /// A bash script on the path.
    pub fn program(&self, name: &str, text: &str) -> &Self {
        let name = format!("bin/{name}");
        self.write(&name, &format!("#!/bin/bash\n{PRELUDE}\n{text}\n"));
        fs::set_permissions(self.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// One of `stand-ins/`, on the path under that name.
    fn stand_in(&self, file: &str, name: &str) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/jobs/stand-ins");
        fs::create_dir_all(self.path("bin")).unwrap();
        fs::copy(folder.join(file), self.path("bin").join(name)).unwrap();
    }

    /// Builds the example `allreduce.c` as the programs `openmpi` and `mpich`.
    fn build_mpi_programs(&self) -> &Self {
        self.write("allreduce.c", include_str!("../../../examples/mpi/allreduce.c"));
        self.ok("for mpi in openmpi mpich; do mpicc.$mpi allreduce.c -o $mpi; done");
        self
    }

    /// In `node`, a sysroot with this machine's CPUs and so many GPUs.
    pub fn make_up_node(&self, vendor: Vendor, gpus: u8) -> &Self {
        let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
        let machine =
            Machine::new([1, 1, 1, cpus, 1]).gpus(vendor, 0, 1, &Vec::from_iter(2..2 + gpus));
        write_sysfs(&machine.topology, &self.path("node"));
        self
    }

    fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path("").join(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    fn with_prelude(&self, script: &str) -> String {
        let folder = self.path("");
        let folder = quote(folder.to_str().unwrap());
        format!("{PRELUDE}\ncd {folder}; export HOME=$PWD PATH=$PWD/bin:$PATH\n{script}")
    }

    /// Runs a script as the cluster's administrator.
    #[track_caller]
    fn as_root(&self, script: &str) -> &Self {
        let ran = self.cluster.unwrap().run(&self.with_prelude(script));
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        self
    }

    pub fn sh(&self, script: &str) -> Ran {
        let script = self.with_prelude(script);
        match self.cluster {
            Some(cluster) if self.is_ordinary_users => {
                // A running job may remove a file meanwhile, so the status says nothing.
                Ran::of(
                    Command::new("chown")
                        .args(["-Rh", &format!("{USER_ID}:nogroup")])
                        .arg(self.root.path()),
                );
                cluster.run_as_user(&script)
            }
            Some(cluster) => cluster.run(&script),
            None => {
                let path = format!(
                    "{}:/usr/local/bin:/usr/bin:/bin",
                    Path::new(RANKWISE).parent().unwrap().display()
                );
                Ran::of(
                    Command::new("timeout")
                        .args(["180", "bash", "-c", &script])
                        .env_clear()
                        .env("PATH", path),
                )
            }
        }
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.sh(script);
        assert_eq!(
            ran.code,
            Some(0),
            "{ran:#?}\n{}",
            self.sh("rankwise status; rankwise status --log").stdout
        );
        ran.stdout.trim_end().to_owned()
    }

    /// Of the latest run.
    fn tasks(&self) -> Vec<Task> {
        self.sh("rankwise status --json").json()["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .cloned()
            .map(Task)
            .collect()
    }

    pub fn task(&self) -> Task {
        self.tasks().remove(0)
    }

    #[track_caller]
    fn assert_states(&self, expected: &str) {
        let tasks = self.tasks();
        let states: Vec<_> = tasks.iter().map(|task| task.text("state")).collect();
        assert_eq!(
            states.join(" "),
            expected,
            "{}",
            self.sh("rankwise status; rankwise status --log").stdout
        );
    }

    /// Slurm's word for a task, once it has left the queue.
    fn slurms_state(&self, task: &Task) -> String {
        let job = task.text("job");
        self.ok(&format!(
            "await '[ -z \"$(squeue -h -r -j {job})\" ]'; squeue -h -r -t all -j {job} -o %T"
        ))
    }
}

#[derive(Debug)]
pub struct Task(Value);

impl Task {
    fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_else(|| panic!("no {field} in {:#}", self.0))
    }

    fn output(&self, name: &str) -> PathBuf {
        Path::new(self.text("output")).join(name)
    }

    fn files(&self) -> Vec<String> {
        let names = self.output("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.text("log")).unwrap()
    }

    pub fn sorted_log(&self) -> Vec<String> {
        let log = self.log();
        let mut lines: Vec<_> =
            log.lines().filter(|line| !line.starts_with("warning[")).map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// Each with its host.
    fn kept(&self) -> Vec<(&str, &Path)> {
        let all = self.0["kept_scratch"].as_array().unwrap().iter();
        all.map(|kept| (kept["host"].as_str().unwrap(), Path::new(kept["path"].as_str().unwrap())))
            .collect()
    }
}
