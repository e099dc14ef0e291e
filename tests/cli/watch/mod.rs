//! `rankwise watch`, on GPUs that a stand-in for NVML or a made-up sysfs provides.

pub mod amd;
mod command;
pub mod findings;
pub mod ports;
mod ranks;
mod rows;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rankwise_model::run::Run;
use rankwise_testkit::{Machine, WORKING_GPU, build_stand_in, write_sysfs};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Ran, rankwise};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    build_stand_in("nvml", &folder, "libnvidia-ml.so.1");
    folder
});

static CUDA_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    build_stand_in("gpus/lib", &LIBRARY, "gpus.so");
    LIBRARY.join("gpus.so")
});

/// A working directory that also describes the GPUs. A command can append to `gpu0` and so on.
pub struct Node(TempDir);

impl Node {
    /// Each GPU is a working one with these changes.
    pub fn with_gpus(changes: &[&str]) -> Self {
        let node = Self(tempfile::tempdir().unwrap());
        let cpus = rankwise_linux::affinity::widest().unwrap().iter().last().unwrap() + 1;
        write_sysfs(&Machine::new([1, 1, 1, cpus, 1]).topology, node.path());
        for (number, changes) in changes.iter().enumerate() {
            let text = format!("{WORKING_GPU}{}\n", changes.replace(", ", "\n"));
            fs::write(node.path().join(format!("gpu{number}")), text).unwrap();
        }
        node
    }

    /// CUDA, NVRTC and NCCL know these GPUs too. `stand-ins/gpus/node.rs` has the lines that they read.
    pub fn with_cuda_gpus(changes: &[&str]) -> Self {
        let node = Self::with_gpus(changes);
        for library in ["libcuda.so", "libnvrtc.so", "libnccl.so.2"] {
            symlink(&*CUDA_LIBRARY, node.path().join(library)).unwrap();
        }
        node
    }

    fn library_path(&self) -> String {
        format!("{}:{}", LIBRARY.display(), self.path().display())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Returns the shell code that gives a command this node's GPUs.
    pub fn exports(&self) -> String {
        let library = self.library_path();
        let node = self.path().display();
        format!("export LD_LIBRARY_PATH={library} STAND_IN_NVML={node} RANKWISE_SYSROOT={node}")
    }

    pub fn rankwise(&self, variables: &str, arguments: &str) -> Command {
        let mut command = rankwise(variables, arguments);
        command.current_dir(self.path()).env("LD_LIBRARY_PATH", self.library_path());
        command.env("STAND_IN_NVML", self.path()).env("RANKWISE_SYSROOT", self.path());
        command
    }

    /// `rankwise watch FLAGS`, and with a script, `-- sh -c SCRIPT`.
    fn watch(&self, variables: &str, flags: &str, script: &str) -> Command {
        let mut command = self.rankwise(variables, &format!("watch {flags}"));
        command.args(["--", "sh", "-c", script].iter().filter(|_| !script.is_empty()));
        command
    }

    fn summary(&self, variables: &str, script: &str) -> Ran {
        Ran::of(&mut self.watch(variables, "--json -d 0.2 --run-dir run", script))
    }

    fn record(&self) -> Run {
        rankwise_record::read(&self.path().join("run")).unwrap()
    }
}

/// Shell code that waits until the record in `run` has this many samples of GPUs.
fn until_samples(count: usize) -> String {
    format!(
        r#"until [ "$(cat run/entries/*.jsonl 2>/dev/null | grep -c '"source":{{"gpu"')" -ge {count} ]; do sleep 0.05; done"#
    )
}

fn mean(source: &Value, quantity: &str) -> Option<f64> {
    let value = &source["values"][quantity];
    value.as_f64().or(value[1].as_f64())
}
