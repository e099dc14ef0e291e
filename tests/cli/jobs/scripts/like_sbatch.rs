//! A script gives the same files, variables and exit status under `rankwise submit` as under sbatch.

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::assert_has_lines;

/// `outcome SUBMITTER` submits `job.sh`, waits for it, and prints its exit status and its files, without
/// the numbers that differ between any two jobs. Slurm's backfill turns an unlimited time into a year,
/// and srun reports a delay whenever the controller has not yet seen the end of the step before.
const OUTCOME: &str = r#"
outcome() {
    rm -rf out; mkdir out
    job=$("$@" job.sh 'a  b' '' -- --json '$HOME' 2>messages | grep -Eo '[0-9]+$') || cat messages >&2
    await '[ -z "$(squeue -h -j $job)" ]'
    scontrol show job $job | grep -Eo '\b(JobName|JobState|ExitCode|NumNodes|NumTasks|TimeLimit)=\S*' | sort |
        sed s/365-00:00:00/UNLIMITED/
    grep -r '' out | grep -Ev 'srun: .*[Ss]tep (creat|completed in)' | sort -s -t: -k1,1 | sed -E "
        s/$(seq -s '|' $job $((job + 5)))/JOB/g
        s/((_PID|_PORT|_TIME)=)[0-9]+/\1N/; s/20..-..-..T[0-9:.]*/TIME/; s|:PATH=/proc/[0-9]+/fd/[0-9]+:|:PATH=|"
}"#;

/// Returns what the project's script gives under sbatch, after checking that rankwise gives the same.
#[track_caller]
fn same_outcome(project: &Project, environment: &str) -> String {
    let outcome = |submitter| project.ok(&format!("{OUTCOME}\n{environment}\noutcome {submitter}"));
    let expected = outcome("sbatch");
    let actual = outcome("rankwise submit");
    let difference = expected.lines().zip(actual.lines()).find(|(expected, it)| expected != it);
    assert_eq!((difference, actual.len()), (None, expected.len()), "{expected}\n\n{actual}");
    expected
}

#[test]
#[ignore = "needs Slurm"]
fn the_script_and_its_tasks_get_the_same_arguments_variables_limits_and_signals() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.write("start.sh", "echo 'BASH_ENV is read' >&2").write("stdin.txt", "typed\n");
        project.program("describe", "env | sort; ulimit -a; umask; ls /proc/$$/fd");
        project.batch_script(
            "-N 2 --ntasks-per-node=2 -t 7 -o out/%x-%j -e out/errors --chdir=bin/.. -i stdin.txt",
            r#"printf '[%s]' "$0" "$@" $LINENO; cksum <"$0"; cat; exported_function
            describe; grep -E 'Sig(Blk|Ign)' /proc/self/status
            scontrol show job $SLURM_JOB_ID | grep Command=
            srun -o out/task-%s-%t describe
            srun -ln1 -N1 grep -E 'Sig(Blk|Ign)|Cpus_allowed:' /proc/self/status
            srun -N1 -n1 --export=NONE -J named /usr/bin/env | sort
            srun -N1 -n1 missing-program 2>/dev/null; echo $?
            srun -N1 -n1 sh -c 'kill -SEGV $$' 2>/dev/null; echo $?
            missing-command
            exit 7"#,
        );
        let environment = "exported_function() { echo function; }; export -f exported_function
            export BASH_ENV=start.sh; umask 027";
        let outcome = same_outcome(&project, environment);
        assert_has_lines(&outcome, &["ExitCode=7:0", "[a  b][][--][--json][$HOME][4]", "typed"]);
        assert_has_lines(&outcome, &["task-0-3:SLURM_PROCID=3", "line 12: missing-command"]);
        assert_eq!(project.task().0["exit_code"], 7);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn arrays_background_steps_and_nested_quotes_are_the_same() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.batch_script(
            "--array=1-7:3%2 -n 2 -N 1 -o out/%A_%a -J 'two words'",
            r#"env | grep SLURM_ARRAY | sort
            for step in 0 1; do
                srun --exact -n1 --mem=10 bash -c "echo \"$step '\$SLURM_ARRAY_TASK_ID' \\\$x\"; exit $step" \
                    >out/step-$SLURM_ARRAY_TASK_ID-$step 2>/dev/null &
                pids+=($!)
            done
            for pid in ${pids[@]}; do wait $pid; echo $?; done
            srun -n1 printf '[%s]' '' ' ' '"' :: "$(printf '\377')" | od -c
            sleep 100 &
            exit $((SLURM_ARRAY_TASK_ID == 4))"#,
        );
        let outcome = same_outcome(&project, "");
        assert_has_lines(&outcome, &["out/step-7-1:1 '7' $x", "_4:SLURM_ARRAY_TASK_STEP=3"]);
        project.assert_states("succeeded failed succeeded");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn each_signal_reaches_the_traps_of_the_script_and_of_its_tasks_once() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.program(
            "app",
            "trap 'echo task USR1' USR1; trap 'echo task USR2; exit 5' USR2
            touch out/ready; while :; do sleep 0.1 & wait; done 2>/dev/null",
        );
        project.batch_script(
            "-o out/log",
            r#"exec 3>&1; trap 'echo script USR1 >&3; kill -USR1 $step' USR1
            trap 'echo script EXIT' EXIT
            srun app 2>/dev/null & step=$!
            await test -e out/ready
            scancel --batch --signal=USR1 $SLURM_JOB_ID
            await grep 'task\ USR1' out/log
            sleep 0.5; kill -USR2 $step; wait $step; echo "step: $?"
            trap 'echo script TERM; sleep 0.5; exit 3' TERM
            scancel $SLURM_JOB_ID & while :; do sleep 0.1 & wait $!; done 2>/dev/null"#,
        );
        let outcome = same_outcome(&project, "");
        for line in
            ["script USR1", "task USR1", "task USR2", "step: 5", "script TERM", "script EXIT"]
        {
            assert_eq!(outcome.matches(line).count(), 1, "{line} in {outcome}");
        }
        assert_eq!(project.task().text("reason"), "the Slurm job was cancelled");
    });
}

#[test]
#[ignore = "needs Slurm and Python"]
fn other_interpreters_a_job_without_variables_and_a_job_that_submits_itself_are_the_same() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.write(
            "job.sh",
            "#!/usr/bin/python3 -O\n#SBATCH -o out/log\nimport sys\nprint(sys.argv, __debug__)\n",
        );
        assert_has_lines(&same_outcome(&project, ""), &["'$HOME'] False"]);

        project.write(
            "job.sh",
            r#"#!/bin/sh
#SBATCH --export=PATH,SLURM_CONF -o out/log-%x
echo "[$SECRET] $#"; srun /usr/bin/env | grep -c SECRET
if [ $# -gt 0 ]; then sbatch -Q -W -J again "$0"; else echo "$PATH"; fi
"#,
        );
        let outcome = same_outcome(&project, "export SECRET=1");
        assert_has_lines(&outcome, &["log-job.sh:[] 5", "log-again:[] 0"]);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_script_runs_whole_although_its_record_is_removed_before_or_while_it_runs() {
    Cluster::plain(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.batch_script("--hold -o log", "srun echo one; rm -rf rankwise-runs; srun echo two");
        for removal in ["rm -r rankwise-runs", ":"] {
            let log = project.ok(&format!(
                "job=$(rankwise submit job.sh | grep -Eo '[0-9]+$'); {removal}; scontrol release $job
                await '[ -z \"$(squeue -h -j $job)\" ]'; squeue -h -t all -j $job -o %T; cat log; ls -d rank*; :"
            ));
            assert_eq!(log, "COMPLETED\none\ntwo");
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_cancelled_script_does_not_go_on_to_its_next_line_and_can_find_slurms_folder() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        // The step has no supervisor, and so ends at once.
        project.batch_script(
            "-o /dev/null",
            r#"dirname $(which srun) >out/folder
            srun sh -c 'scancel $SLURM_JOB_ID; exec sleep 60'
            sleep 0.02; echo >out/went-on"#,
        );
        let outcome = same_outcome(&project, "");
        assert!(outcome.contains("out/folder:/") && !outcome.contains("went-on"), "{outcome}");
    });
}
