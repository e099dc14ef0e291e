//! `rankwise doctor` on machines that are bare, broken or whole.

use rankwise_model::hardware::Vendor;
use rankwise_testkit::build_stand_in;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::jobs::Project;

/// The tests share two cores, so only a probe that never answers may be late.
const DOCTOR: &str = "rankwise doctor --json --timeout 100";

struct Dependencies(Vec<Value>);

impl Dependencies {
    #[track_caller]
    fn after(project: &Project, script: &str) -> Self {
        let mut document: Value = serde_json::from_str(&project.ok(script)).unwrap();
        Self(serde_json::from_value(document["pieces"].take()).unwrap())
    }

    /// Asserts a dependency's state, and that each of `texts` is in its details or its remedy.
    #[track_caller]
    fn assert(&self, name: &str, state: &str, texts: &[&str]) -> &Self {
        let dependency = self.0.iter().find(|dependency| dependency["name"] == name).expect(name);
        let text = format!("{} {}", dependency["seen"], dependency["remedy"]);
        assert!(
            dependency["state"] == state && texts.iter().all(|expected| text.contains(expected)),
            "{dependency:#}"
        );
        self
    }
}

#[test]
fn what_is_missing_has_an_impact_and_a_remedy_and_no_secret_shows() {
    let project = Project::here("");
    project
        .make_up_node(Vendor::Nvidia, 0)
        .write("modules/CUDA/12.4.lua", "")
        .write("modules/slurm-14.11", "")
        .write(".config/rankwise/site.toml", "env = hunter2");
    let bare = "unset MODULESHOME LMOD_VERSION LMOD_CMD LOADEDMODULES; RANKWISE_SYSROOT=node \
        PATH=$(dirname $(type -p rankwise)) MODULEPATH=$PWD/modules HF_TOKEN=hunter2";
    let dependencies = Dependencies::after(&project, &format!("{bare} {DOCTOR}"));
    for dependency in &dependencies.0 {
        let has_help = dependency["off"].is_string() && dependency["remedy"].is_string();
        assert!(has_help == (dependency["state"] != "ok"), "{dependency}");
    }
    assert!(!project.ok(&format!("{bare} {DOCTOR}")).contains("hunter2"));
    let table = project.ok(&format!("{bare} rankwise doctor --timeout 100"));
    assert!(table.lines().count() <= 24, "{table}");

    // The other rows depend on the libraries and the disks of the machine that runs the test.
    let names =
        ["scheduler", "this node", "GPUs", "modules", "containers", "profilers", "site file"];
    let mut pinned = String::new();
    let mut is_pinned = false;
    for line in table.lines() {
        if !line.starts_with(' ') {
            is_pinned = names.iter().any(|name| line["missing  ".len()..].starts_with(name));
        }
        if is_pinned {
            pinned += &format!("{line}\n");
        }
    }
    let host = format!("  {} is", rankwise_linux::host_name());
    let pinned = pinned.replace(&project.ok("echo $HOME"), "~").replace(&host, "  HOST is");
    insta::assert_snapshot!("bare_machine", pinned);
}

#[test]
fn an_mpi_with_the_standard_abi_is_refused() {
    let (project, libraries) = (Project::here(""), tempfile::tempdir().unwrap());
    build_stand_in("mpi-abi", libraries.path(), "libmpi_abi.so");
    let library = libraries.path().join("libmpi_abi.so");
    let script = format!("RANKWISE_MPI_LIBRARY={} {DOCTOR}", library.display());
    Dependencies::after(&project, &script).assert("MPI", "broken", &["standard ABI of MPI 5"]);
}

#[test]
fn a_driver_that_fails_crashes_or_hangs_costs_only_its_own_line() {
    let (project, libraries) = (Project::here(""), tempfile::tempdir().unwrap());
    build_stand_in("cuda", libraries.path(), "libcuda.so");
    for (behaviour, timeout, state, texts) in [
        ("work", 100, "missing", "supports CUDA 12.4, but lists no GPU"),
        ("fail", 100, "broken", "SYSTEM_DRIVER_MISMATCH"),
        ("crash", 100, "unknown", "SIGABRT"),
        ("hang", 5, "unknown", "did not answer within 5s"),
    ] {
        let script = format!(
            "LD_LIBRARY_PATH={} CUDA_STAND_IN={behaviour} rankwise doctor --json --timeout {timeout}",
            libraries.path().display()
        );
        Dependencies::after(&project, &script).assert("CUDA driver", state, &[texts]).assert(
            "scratch",
            "ok",
            &["free"],
        );
    }
}

#[test]
fn gpus_are_counted_and_two_mpis_at_once_are_named() {
    let project = Project::here("");
    project
        .make_up_node(Vendor::Amd, 2)
        .write("one/bin/mpiexec", "")
        .write("two/lib/libmpi.so.12", "");
    let env = "RANKWISE_SYSROOT=node PATH=$PWD/one/bin:$PATH LD_LIBRARY_PATH=$PWD/two/lib";
    Dependencies::after(&project, &format!("{env} {DOCTOR}"))
        .assert("GPUs", "ok", &["2 x "])
        .assert("MPI", "broken", &["two MPIs are loaded at once", "/one and ", "/two"]);
}

#[test]
fn the_site_file_has_the_loaded_modules_and_a_partition_with_gpus_and_replaces_nothing() {
    let project = Project::here("");
    let node = "NodeName=g1 Sockets=1 CoresPerSocket=8 CPUTot=8 State=MIXED Gres=gpu:4 GresUsed=gpu:3 Partitions=v100";
    project
        .write("config", "ClusterName = x")
        .write(
            "partition",
            "PartitionName=cpu Default=YES State=UP\n\nPartitionName=v100 State=UP\n",
        )
        .write("node", node)
        .program("sbatch", "")
        .program("scontrol", r#"cat "${!#}""#);
    let script = format!("MODULESHOME=/ LOADEDMODULES='gcc/13:it\"s' {DOCTOR} --write-site");
    Dependencies::after(&project, &script)
        .assert("this node", "ok", &["login node"])
        .assert("idle GPUs", "ok", &["1 of 4 in v100"])
        .assert("site file", "ok", &[]);
    let draft = || project.ok("grep -v '^#' .config/rankwise/site.toml");
    let expected = "modules = [\"gcc/13\", 'it\"s']\nresources.partition = \"v100\"";
    assert_eq!(draft(), expected);
    assert_eq!(project.sh("rankwise doctor --write-site").code, Some(2));
    assert_eq!(draft(), expected);

    project.write("other.toml", "stage.scratch = '/none/$USER'");
    Dependencies::after(&project, &format!("{DOCTOR} --site other.toml")).assert(
        "scratch",
        "broken",
        &["/none/$USER"],
    );
}

#[test]
#[ignore = "needs Slurm, MPI, PoCL, Apptainer and NVRTC 13"]
fn a_real_cluster_is_seen_from_its_login_node_and_from_a_job() {
    let libraries = tempfile::tempdir().unwrap();
    build_stand_in("cuda", libraries.path(), "libcuda.so");
    Cluster::plain(|cluster| {
        // An ordinary user may not reach the checkout, in which NVRTC is installed.
        let project = Project::of_root_on(cluster, "");
        Dependencies::after(&project, DOCTOR)
            .assert("this node", "ok", &["head is a login node"])
            .assert("idle GPUs", "ok", &[" of 16 in gpu"])
            .assert("CUDA compiler", "ok", &["NVRTC 13.0 in /"])
            .assert("OpenCL", "ok", &["Portable Computing Language (1)"])
            .assert("MPI", "ok", &["Open MPI v4", "srun --mpi=pmix"])
            .assert("containers", "ok", &["apptainer"]);
        let unfit = format!(
            "RANKWISE_MPI_LIBRARY=libmpich.so.12 LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH",
            libraries.path().display()
        );
        Dependencies::after(&project, &format!("{unfit} srun -N 1 -n 2 --gpus 1 {DOCTOR}"))
            .assert("this node", "ok", &["a compute node, in job"])
            .assert("idle GPUs", "ok", &[" of 16 in gpu"])
            .assert("CUDA compiler", "broken", &["13.0 is too new for the driver's CUDA 12.4"])
            .assert("MPI", "broken", &["MPICH", "belongs to Open MPI"]);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn under_a_launcher_each_node_has_one_block_and_only_the_first_asks_the_scheduler() {
    Cluster::side_by_side(|cluster| {
        let text = Project::on(cluster, "")
            .ok("srun -N 4 -n 8 --gpus-per-node 1 rankwise doctor --timeout 100");
        let blocks: Vec<_> =
            text.split("== ").skip(1).map(|it| it.split_once(" ==\n").unwrap()).collect();
        assert_eq!(blocks.len(), 4, "{text}");
        for (host, block) in blocks {
            assert!(block.contains(&format!("{host} is a compute node")), "{text}");
            assert!(block.contains("Slurm has given this job GPUs here"), "{text}");
            assert_eq!(block.matches("  site file  ").count(), 1, "{text}");
            assert_eq!(block.contains("KillWait=5"), host == "n1", "{text}");
        }
    });
}
