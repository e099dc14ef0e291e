//! `rankwise doctor` on machines that are bare, broken or whole.

use rankwise_model::hardware::Vendor;
use rankwise_testkit::build_stand_in;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::jobs::Project;

/// The tests share two cores, so only a probe that never answers may be late.
const DOCTOR: &str = "rankwise doctor --json --timeout 100";

struct Pieces(Vec<Value>);

impl Pieces {
    #[track_caller]
    fn after(project: &Project, script: &str) -> Self {
        let mut document: Value = serde_json::from_str(&project.ok(script)).unwrap();
        Self(serde_json::from_value(document["pieces"].take()).unwrap())
    }

    /// Each of `words` is in what was seen, or in the remedy.
    #[track_caller]
    fn assert(&self, name: &str, state: &str, words: &[&str]) -> &Self {
        let piece = self.0.iter().find(|piece| piece["name"] == name).expect(name);
        let text = format!("{} {}", piece["seen"], piece["remedy"]);
        assert!(
            piece["state"] == state && words.iter().all(|word| text.contains(word)),
            "{piece:#}"
        );
        self
    }
}

#[test]
fn what_is_missing_has_a_place_a_cost_and_a_line_to_type_and_no_secret_shows() {
    let project = Project::here("");
    project
        .write("modules/CUDA/12.4.lua", "")
        .write("modules/slurm-14.11", "")
        .write(".config/rankwise/site.toml", "env = hunter2");
    let bare = "PATH=$(dirname $(type -p rankwise)) MODULEPATH=$PWD/modules HF_TOKEN=hunter2";
    let pieces = Pieces::after(&project, &format!("{bare} {DOCTOR}"));
    pieces
        .assert("scheduler", "missing", &["no sbatch or qsub on PATH", "module load slurm-14.11"])
        .assert("this node", "ok", &["in no cluster"])
        .assert("profilers", "missing", &["nsys", "module load CUDA"])
        .assert("site file", "broken", &["site.toml"]);
    for piece in &pieces.0 {
        let has_help = piece["off"].is_string() && piece["remedy"].is_string();
        assert!(has_help == (piece["state"] != "ok"), "{piece}");
    }
    assert!(!project.ok(&format!("{bare} {DOCTOR}")).contains("hunter2"));
    assert!(project.ok(&format!("{bare} rankwise doctor --timeout 100")).lines().count() <= 24);
}

#[test]
fn a_driver_that_fails_crashes_or_hangs_costs_only_its_own_line() {
    let (project, libraries) = (Project::here(""), tempfile::tempdir().unwrap());
    build_stand_in("cuda", libraries.path(), "libcuda.so");
    for (behaviour, timeout, state, words) in [
        ("work", 100, "missing", "runs CUDA 12.4, and shows no GPU"),
        ("fail", 100, "broken", "SYSTEM_DRIVER_MISMATCH"),
        ("crash", 100, "unknown", "SIGABRT"),
        ("hang", 5, "unknown", "no answer within 5s"),
    ] {
        let script = format!(
            "LD_LIBRARY_PATH={} CUDA_STAND_IN={behaviour} rankwise doctor --json --timeout {timeout}",
            libraries.path().display()
        );
        Pieces::after(&project, &script).assert("CUDA driver", state, &[words]).assert(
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
    let variables = "RANKWISE_SYSROOT=node PATH=$PWD/one/bin:$PATH LD_LIBRARY_PATH=$PWD/two/lib";
    Pieces::after(&project, &format!("{variables} {DOCTOR}"))
        .assert("GPUs", "ok", &["2 x "])
        .assert("MPI", "broken", &["two are loaded at once", "/one and ", "/two"]);
}

#[test]
fn the_site_file_has_the_loaded_modules_and_a_partition_with_gpus_and_replaces_nothing() {
    let project = Project::here("");
    let nodes = "cpu*|up|idle|(null)|gpu:0|c1\nv100|up|mixed|gpu:4|gpu:3|g1";
    project
        .program("sbatch", "")
        .program("scontrol", "echo ClusterName = x")
        .program("sinfo", &format!("[[ $* != *GresUsed* ]] || echo '{nodes}'"));
    let script = format!("MODULESHOME=/ LOADEDMODULES='gcc/13:it\"s' {DOCTOR} --write-site");
    Pieces::after(&project, &script)
        .assert("this node", "ok", &["login node"])
        .assert("idle GPUs", "ok", &["1 of 4 in v100"])
        .assert("site file", "ok", &[]);
    let draft = || project.ok("grep -v '^#' .config/rankwise/site.toml");
    let expected = "modules = [\"gcc/13\", 'it\"s']\nresources.partition = \"v100\"";
    assert_eq!(draft(), expected);
    assert_eq!(project.sh("rankwise doctor --write-site").code, Some(2));
    assert_eq!(draft(), expected);

    project.write("other.toml", "stage.scratch = '/none/$USER'");
    Pieces::after(&project, &format!("{DOCTOR} --site other.toml")).assert(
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
    Cluster::each(|cluster| {
        let project = Project::on(cluster, "");
        Pieces::after(&project, DOCTOR)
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
        Pieces::after(&project, &format!("{unfit} srun -N 1 -n 2 --gpus 1 {DOCTOR}"))
            .assert("this node", "ok", &["a compute node, in job"])
            .assert("idle GPUs", "ok", &[" of 16 in gpu"])
            .assert("CUDA compiler", "broken", &["13.0 is too new for the driver's CUDA 12.4"])
            .assert("MPI", "broken", &["MPICH", "belongs to Open MPI"]);
    });
}
