//! `rankwise lint`: its output, its exit status, and its agreement with a real Slurm.

use std::fs::{self, File};

use itertools::Itertools;
use rankwise_model::hardware::CpuSet;
use rankwise_testkit::{Machine, dgx_a100, write_sysfs};

use crate::cluster::{Cluster, Site};
use crate::jobs::Project;

const IDLE_NODE: &str = "#!/bin/bash\n#SBATCH --nodes=2\ntouch ran\npython train.py\n";

#[test]
fn a_warning_fails_the_command_and_the_script_is_not_run() {
    let project = Project::here("");
    let ran = project.write("job.sh", IDLE_NODE).sh("rankwise lint --no-cluster job.sh");
    insta::assert_snapshot!(ran.stdout, @"warning[idle-resources] job.sh:4: without a launcher, the program runs on the first of the job's 2 nodes, and the rest stay idle. Unless it starts its own ranks, write: srun python train.py");
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(1), ""));
    assert!(!project.path("ran").exists());
}

#[test]
fn an_info_does_not_fail_the_command_and_sbatch_variables_do_not_count() {
    let project = Project::here("");
    project.write("job.sh", "#!/bin/bash\n#SBATCH --account=<project>\nsrun app\n");
    let ran = project.sh("SBATCH_MEM_PER_NODE=1 rankwise lint --no-cluster --json job.sh");
    assert_eq!((ran.code, ran.column("findings", "code")), (Some(0), vec!["placeholder".into()]));
}

#[test]
fn every_script_is_checked_even_if_one_is_missing_or_too_large() {
    let project = Project::here("");
    project.write("job.sh", IDLE_NODE).write("dos.sh", "#!/bin/bash\r\n");
    File::create(project.path("large.sh")).unwrap().set_len((4 << 20) + 1).unwrap();
    let ran = project.sh("rankwise lint --no-cluster --json missing.sh large.sh dos.sh job.sh");
    assert_eq!(
        ran.column("findings", "location"),
        ["missing.sh", "large.sh", "dos.sh:1", "job.sh:4"]
    );
    assert_eq!(
        ran.column("findings", "code"),
        ["unreadable-file", "unreadable-file", "refused-script", "idle-resources"]
    );
    assert!(ran.stdout.contains("larger than 4 MiB"));
    assert_eq!(ran.code, Some(2));
}

#[test]
fn an_arrays_list_is_found_beside_the_script_and_a_pipe_is_not_opened() {
    let project = Project::here("");
    let lookups = ["list", "pipe"].map(|file| format!("sed -n ${{SLURM_ARRAY_TASK_ID}}p {file}\n"));
    project
        .write("jobs/job.sh", &format!("#!/bin/bash\n#SBATCH --array=1-3\n{}", lookups.concat()));
    let ran = project
        .write("jobs/list", "a\nb")
        .sh("mkfifo pipe; rankwise lint --no-cluster jobs/job.sh");
    insta::assert_snapshot!(ran.stdout, @"warning[array-outruns-list] jobs/job.sh:3: list has 2 lines, so task 3 gets none. Write: #SBATCH --array=1-2");
}

#[test]
fn a_silent_controller_leaves_the_version_that_sbatch_tells() {
    let project = Project::here("");
    project.program("sbatch", "echo slurm 23.02.7").program("scontrol", "exec sleep 1000");
    project.write("job.sh", "#!/bin/bash\n#SBATCH -N1 -n2 -c4 -p gpu\nsrun app\n");
    assert_eq!(
        project.sh("rankwise lint --json job.sh").column("findings", "code"),
        ["cpus-not-inherited"]
    );
    assert_eq!(project.ok("rankwise lint --no-cluster --slurm-version 23.11 job.sh"), "");
}

#[test]
fn a_topology_shows_where_the_ranks_would_run() {
    let project = Project::here("");
    write_sysfs(&dgx_a100(), &project.path("node"));
    project.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=32\n\
         srun --gpu-bind=map_gpu:0,1,2,3,4,5,6,7 ./app\n",
    );
    project.ok("RANKWISE_SYSROOT=node rankwise topo --save node.json");
    let ran = project.sh("rankwise lint --no-cluster job.sh --topology node.json");
    insta::assert_snapshot!(ran.stdout);
    assert_eq!(ran.code, Some(1));
}

#[test]
#[ignore = "needs Slurm"]
fn lint_finds_an_error_exactly_where_sbatch_refuses() {
    const DIRECTIVES: &str = r#"-N1 -t 1:30
        --part gpu -J "a b" # it's a remark
        -J a\#b -HO --nodes=-2 --array=[1-9:2]%3,0
        --signal=BR:10@5 --mem=1gb --time=0-1
        -J a b
        -J it's
        --exclusive user
        --ntask=1
        --cpus_per_task=1
        --cpu-bind=cores
        --mpi=pmix
        --exact
        -n=1
        -N1 : -N1
        --hold=yes
        --time=1h
        --mem=0.5G
        --mem=100 --mem-per-cpu=100
        --gpus=1 -c1 --cpus-per-gpu=1
        --exclusive --oversubscribe
        --array=5-1
        --array=0-1001
        --signal=USR1@5m
        -p nowhere
        -c 9999
        --gres=gpu:5
        --mem=1T"#;
    Cluster::each(|cluster| {
        let project = Project::on(cluster, "");
        for (number, directive) in DIRECTIVES.lines().enumerate() {
            project.write(
                &format!("{number}.sh"),
                &format!("#!/bin/bash\n#SBATCH {}\ntrue\n", directive.trim()),
            );
        }
        let refused = project
            .ok("for file in *.sh; do sbatch --test-only $file 2>/dev/null || echo $file; done");
        let with_errors = project
            .ok("rankwise lint *.sh | sed -n 's/^error[^ ]* \\([0-9]*.sh\\).*/\\1/p' | uniq");
        assert_eq!(with_errors, refused);
        assert!(refused.lines().count() > 20);
    });
}

/// slurmd is shown a made-up node. It cannot bind tasks to it, but it logs the masks that it tries.
#[test]
#[ignore = "needs Slurm"]
fn the_predicted_cpus_are_those_that_slurmd_binds() {
    const HOOK: &str = r#"
        sed -i 's/CPUs=.*RealMemory/Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory/' "$SLURM_CONF"
        real_daemon=$(declare -f daemon)
        eval "${real_daemon/env -i/env -i HWLOC_SYNTHETIC=\"pack:2 core:8 pu:2\"}""#;
    let site = Site { nodes: 1, has_cgroups: false, hook: HOOK, ..Site::with("SlurmdDebug=debug") };
    site.run(|cluster| {
        let project = Project::on(cluster, "");
        write_sysfs(
            &Machine::with_adjacent_siblings([2, 1, 1, 8, 2]).topology,
            &project.path("node"),
        );
        project.ok("RANKWISE_SYSROOT=node rankwise topo --save node.json");
        let steps = [
            "-n4 -c8",
            "-n4 -c4 --distribution=block:block",
            "-n3 -c10 --cpu-bind=cores",
            "-n4 -c2 --hint=nomultithread",
            "-n4 --cpu-bind=cores",
            "-n4 --cpu-bind=sockets",
            "-n2",
        ];
        let lines = steps.map(|flags| format!("srun {flags} app\n")).concat();
        project.write("job.sh", &format!("#!/bin/bash\n#SBATCH -N1 --exclusive\n{lines}"));
        project.sh("salloc -N1 --exclusive bash job.sh");

        let log = fs::read_to_string(cluster.folder.join("n1/slurmd.log")).unwrap();
        let masks = log.lines().filter(|line| line.contains("_lllp_generate_cpu_bind jobid"));
        let bound = masks.map(|line| {
            let masks = line.split_whitespace().next_back().unwrap().split(',');
            masks.map(|mask| CpuSet::from_mask(mask).unwrap().to_string()).collect_vec()
        });
        let placements = project
            .sh("rankwise lint --json job.sh --topology node.json")
            .column("placements", "ranks");
        let predicted = placements.iter().map(|ranks| {
            ranks
                .as_array()
                .unwrap()
                .iter()
                .map(|rank| rank["cpus"].as_str().unwrap().to_owned())
                .collect_vec()
        });
        assert_eq!(predicted.collect_vec(), bound.collect_vec());
        assert_eq!(placements.len(), steps.len());
    });
}
