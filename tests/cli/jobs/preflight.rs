//! A job that checks its nodes before its command.

use rankwise_model::hardware::Vendor;
use serde_json::Value;

use super::{Project, Task};
use crate::cluster::Cluster;

const JOB: &str = "command = ['sh', '-c', 'echo ran on $(hostname)']\npreflight = true";

/// Returns a command that plants a fault on this node, or on all, and waits for the job.
fn with_fault(node: &str, command: &str) -> String {
    format!("RANKWISE_CHECK_INJECT=wrong-bit{node} rankwise {command} && rankwise status --wait")
}

fn hosts_that_ran(task: &Task) -> Vec<String> {
    let lines = task.sorted_log();
    lines.iter().filter_map(|line| Some(line.strip_prefix("ran on ")?.to_owned())).collect()
}

fn attempts(project: &Project) -> Vec<Value> {
    project.tasks().iter().map(|task| task.0["attempts"].clone()).collect()
}

#[test]
fn under_run_a_failed_check_keeps_the_command_from_starting() {
    let project = Project::here(JOB);
    let ran = project.sh("RANKWISE_CHECK_INJECT=wrong-bit rankwise run job.toml --attempts 3");
    assert_eq!((ran.code, &*ran.stdout), (Some(1), ""), "{ran:#?}");
    let finding = ran.stderr.lines().find(|line| line.starts_with("error[failed-preflight]"));
    assert!(finding.is_some_and(|line| line.contains("wrong-result")), "{ran:#?}");
    assert_eq!(attempts(&project), [1]);
}

#[test]
fn a_check_that_cannot_run_is_not_held_against_the_node() {
    let ran = Project::here(JOB).sh("RANKWISE_CHECK_INJECT=no-such-fault rankwise run job.toml");
    assert!(ran.code == Some(0) && ran.stdout.starts_with("ran on"), "{ran:#?}");
    assert!(ran.stderr.contains("the preflight check is incomplete"), "{ran:#?}");
}

#[test]
fn tasks_that_share_a_gpu_do_not_load_it() {
    let project = Project::here(JOB);
    project.make_up_node(Vendor::Amd, 1);
    project.ok("RANKWISE_SYSROOT=$PWD/node RANKWISE_CHECK_INJECT=wrong-bit rankwise run job.toml -g 0.5 -c 1 -r 2");
    for log in project.tasks().iter().map(Task::log) {
        assert!(log.contains("the GPU got no load, since other tasks share it"), "{log}");
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_moves_to_healthy_nodes_and_keeps_its_exclusions_and_attempts() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, &format!("{JOB}\nscheduler.options = '--no-requeue'"));
        let status = project.sh(&with_fault("@n3", "submit job.toml -N 2 --exclude n1"));
        assert_eq!(status.code, Some(0), "{status:#?}");
        let task = project.task();
        assert_eq!(hosts_that_ran(&task), ["n2", "n4"]);
        let report = project.sh("rankwise report");
        assert_eq!(report.code, Some(0), "{report:#?}");
        for text in [status.stderr, report.stdout, task.log()] {
            let finding = text.lines().find(|line| line.contains("warning[failed-preflight]"));
            assert!(
                finding.is_some_and(|it| it.contains("n3: ") && it.contains("wrong-result")),
                "{text}"
            );
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn only_the_first_task_of_an_array_meets_the_faulty_node() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(cluster, &format!("{JOB}\nscheduler.options = '--exclude=n1'"));
        project.ok(&with_fault("@n2", "submit job.toml --repeats 2 --at-once 1"));
        assert_eq!(attempts(&project), [2, 1]);
        assert_eq!(project.tasks().iter().flat_map(hosts_that_ran).collect::<Vec<_>>(), ["n3"; 2]);
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_task_fails_once_too_few_nodes_are_left_and_resume_avoids_the_faulty_ones() {
    Cluster::with_cgroups(|cluster| {
        let project = Project::on(cluster, JOB);
        for (flags, attempt_count, why) in [
            ("--each-node n3 --gpus-per-node 0", 1, "the task is for n3 alone"),
            ("-N 2 --nodelist 'n[3-4]'", 1, "every node of the nodelist, n[3-4], is excluded"),
            ("-N 2", 2, "without n[1-4], Slurm would refuse task 0"),
        ] {
            let ran = project.sh(&with_fault("", &format!("submit job.toml {flags}")));
            assert!(ran.code == Some(1) && ran.stderr.contains(why), "{ran:#?}");
            assert!(ran.stdout.contains("failed the preflight check"), "{ran:#?}");
            assert_eq!(attempts(&project), [attempt_count]);
        }
        let ran = project.sh("rankwise resume");
        assert!(
            ran.code == Some(2) && ran.stderr.contains("n[1-4] failed a preflight"),
            "{ran:#?}"
        );
        project.ok("rankwise resume --exclude '' && rankwise status --wait");
    });
}
