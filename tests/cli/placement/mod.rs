//! `topo`, `plan`, `bind` and `where`, on this machine and on synthetic ones.

mod bind;
mod launchers;
mod observe;
mod plan;

use std::process::{Command, Stdio};

use rankwise_linux::{Sysroot, affinity, host_name};
use rankwise_model::hardware::{CpuSet, Topology};
use serde_json::Value;
use tempfile::TempDir;

use crate::Ran;

/// Writes a synthetic machine, and returns it with the variable that points to it.
fn sysroot(topology: &Topology) -> (TempDir, String) {
    let root = tempfile::tempdir().unwrap();
    rankwise_testkit::write_sysfs(topology, root.path());
    let variable = format!("RANKWISE_SYSROOT={}", root.path().display());
    (root, variable)
}

/// Returns the cores that the tests may use.
pub fn own_cores() -> Vec<CpuSet> {
    rankwise_topology::read(&Sysroot::at("/")).unwrap().cores_in(&affinity::own().unwrap())
}

/// Returns Open MPI's variables, with a launch of its own for each test.
pub fn open_mpi(rank: usize, ranks: usize) -> String {
    let test = std::thread::current().id();
    let launch = format!("PMIX_NAMESPACE={}-{test:?}", std::process::id());
    format!(
        "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_LOCAL_RANK={rank} OMPI_COMM_WORLD_LOCAL_SIZE={ranks} {launch}"
    )
}

/// Starts the command from a thread that has this affinity.
pub fn with_mask<T: Send>(mask: &CpuSet, start: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        scope.spawn(|| affinity::set(mask).map(|()| start())).join().unwrap().unwrap()
    })
}

/// Runs all at once, and joins what they printed. The code is the highest.
pub fn together(commands: impl IntoIterator<Item = Command>) -> Ran {
    let start = |mut command: Command| {
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let children: Vec<_> = commands.into_iter().map(start).collect();
    let each = children.into_iter().map(|child| Ran::from(child.wait_with_output().unwrap()));
    each.reduce(|a, b| Ran {
        code: a.code.max(b.code),
        stdout: a.stdout + &b.stdout,
        stderr: a.stderr + &b.stderr,
    })
    .unwrap()
}

/// Returns the lines of standard error that have this code, with the host name written as `HOST`.
fn finding(ran: &Ran, code: &str) -> String {
    let lines = ran.stderr.lines().filter(|line| line.contains(&format!("[{code}]")));
    lines.collect::<Vec<_>>().join("\n").replace(&format!("] {} ", host_name()), "] HOST ")
}

/// What `where --json` printed, of all nodes.
#[derive(Debug)]
struct WhereOutput {
    ranks: Vec<Value>,
    /// The codes of the warnings and errors.
    codes: Vec<String>,
}

impl From<&Ran> for WhereOutput {
    fn from(ran: &Ran) -> Self {
        let parse =
            |line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("{ran:?}"));
        let nodes: Vec<_> = ran.stdout.lines().map(parse).collect();
        assert!(!nodes.is_empty(), "{ran:?}");
        let all = |list| {
            nodes.iter().flat_map(move |node: &Value| node[list].as_array().unwrap().clone())
        };
        let mut ranks: Vec<_> = all("ranks").collect();
        ranks.sort_by_key(|rank| rank["rank"].as_u64());
        let findings = all("findings").filter(|finding| finding["severity"] != "info");
        Self {
            ranks,
            codes: findings.map(|finding| finding["code"].as_str().unwrap().to_owned()).collect(),
        }
    }
}

impl WhereOutput {
    fn cpus(&self) -> Vec<CpuSet> {
        self.ranks.iter().map(|rank| rank["cpus"].as_str().unwrap().parse().unwrap()).collect()
    }

    /// Returns each rank's GPUs, as `0,1 2,3`.
    fn gpus(&self) -> String {
        let of = |rank: &Value| rank["gpus"].to_string().replace(['[', ']', '"'], "");
        self.ranks.iter().map(of).collect::<Vec<_>>().join(" ")
    }
}
