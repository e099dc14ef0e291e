//! `rankwise init --from`. The translations themselves are tested in their own crate.

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::assert_has_lines;

#[test]
fn a_job_file_in_another_directory_runs_what_its_script_would_and_replaces_no_file() {
    let project = Project::here("");
    project.program(
        "app",
        r#"printf '[%s]' "$@" "$GREETING" "$(cat)" $SLURM_ARRAY_TASK_ID >>results"#,
    );
    project.write("in.3", "three").write("jobs/.keep", "").write(
        "job.sh",
        r#"#!/bin/bash
#SBATCH --array=3
export GREETING=$(echo hello)
app '{x} $y' "it's" <in.$SLURM_ARRAY_TASK_ID
cp results elsewhere
"#,
    );
    let written = project.sh("rankwise init jobs/a.toml --from job.sh");
    assert_has_lines(
        &written.stderr,
        &["jobs/a.toml and jobs/a.env.sh", "1 line of job.sh could not"],
    );
    assert_has_lines(&project.read("jobs/a.toml"), &["#   line 5: cp results elsewhere"]);
    project.ok("rankwise run jobs/a.toml");
    assert_eq!(project.read("results"), "[{x} $y][it's][hello][three][3]");
    assert_eq!(project.sh("rankwise init --from job.sh").code, Some(2));
    for unreadable in ["", "#!/bin/sh\rapp\r", "#!/bin/sh\napp\0"] {
        let ran = project.write("bad.sh", unreadable).sh("rankwise init new.toml --from bad.sh");
        assert_has_lines(&ran.stderr, &["bad.sh is not translated"]);
    }
}

#[test]
#[ignore = "needs Slurm"]
fn on_slurm_the_job_file_gives_the_results_of_its_script() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.program(
            "app",
            "echo $1 $SLURM_ARRAY_TASK_ID $SLURM_PROCID $SLURM_JOB_NUM_NODES $OMP_NUM_THREADS >>results",
        );
        for body in ["srun app in.$SLURM_ARRAY_TASK_ID", "for size in 1 2; do srun app $size; done"]
        {
            let directives = "#SBATCH -N 2 --ntasks-per-node=2 -c 1 --array=5,7";
            let threads = "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK";
            project.write("job.sh", &format!("#!/bin/bash\n{directives}\n{threads}\n{body}\n"));
            let results = |submit| {
                project.ok(&format!("{{ {submit}; }} >/dev/null; sort results; rm results"))
            };
            let expected = results("sbatch job.sh; await '[ -z \"$(squeue -h)\" ]'");
            assert!(expected.lines().count() >= 8, "{expected}");
            let translate = "rm job.toml; rankwise init --from job.sh; rankwise submit job.toml; rankwise status --wait";
            assert_eq!(results(translate), expected);
        }
    });
}
