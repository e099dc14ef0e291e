//! `rankwise logs`.

use crate::jobs::Project;
use crate::profile::assert_has_lines;

#[test]
fn lines_are_chosen_by_task_rank_and_tail_and_labelled() {
    let project = Project::here(
        "command = 'app {n}'\nlauncher = 'torch'\nresources.ranks = 2\nsweep.n = [0, 1]",
    );
    project.program(
        "app",
        r#"for turn in 0 1 2 3; do
            await "grep -c . \"\$RANKWISE_ATTEMPT/log\" | grep -x $turn || ((turn % 2 != RANK))"
            ((turn % 2 != RANK)) || echo "turn $turn"
        done; ((RANK == 0)) || exit "$1""#,
    );
    project.sh("rankwise run job.toml");
    for (flags, expected) in [
        ("--task 0 --tail 1", "turn 3"),
        ("--task 0 --tail 0", ""),
        ("--task 0 --rank 0 --tail 9", "turn 0\nturn 2"),
        ("--task 0 --rank 1 --tail 1 --label", "1: turn 3"),
        ("--task 0 --label --follow", "0: turn 0\n1: turn 1\n0: turn 2\n1: turn 3"),
        ("--failed -n 2", "==> task 1, failed <==\nturn 2\nturn 3"),
    ] {
        assert_eq!(project.ok(&format!("rankwise logs {flags}")), expected, "{flags}");
    }
    for flags in ["--task 2", "--rank 2", "--attempt 2", "--failed --follow"] {
        assert_eq!(project.sh(&format!("rankwise logs {flags}")).code, Some(2), "{flags}");
    }
}

#[test]
fn the_tail_of_a_long_log_is_that_of_tail_with_any_line_ends() {
    let project = Project::here("command = ['app']");
    project.program("app", r"seq 50000; printf 'a\r\n\n\xff\nno end'");
    project.ok("rankwise run job.toml >/dev/null
        for n in 1 2 4 30000 99999; do
            cmp <(rankwise logs --tail $n) <(tail -n $n rankwise-runs/*/tasks/0.1/log) || exit
        done; rankwise logs | head -1");
}

#[test]
fn following_goes_on_into_the_next_attempt_and_ends_with_the_task() {
    let project =
        Project::here("command = ['app']\nattempts = 2\nresources.time = '4s'\nnotice = '1s'");
    project.program(
        "app",
        "[ -e first ] && { echo second; exit; }
        echo old; echo last; touch first; await test -s followed; echo new; exec sleep 99",
    );
    let followed = project.ok("rankwise run job.toml &>/dev/null &
        await 'rankwise logs | grep last'
        rankwise logs --follow --tail 1 >followed; wait; cat followed");
    assert_eq!(followed, "last\nnew\n\n==> task 0, attempt 2 <==\nsecond");
}

#[test]
fn following_a_sweep_names_the_task_of_each_line_and_stops_for_head() {
    let project = Project::here("command = 'app {n}'\nsweep.n = [0, 1]\nat-once = 1");
    project.program("app", "echo task$1; await test -s followed; echo done");
    let followed = project.ok("rankwise run job.toml &>/dev/null &
        await 'rankwise logs | grep task0'
        rankwise logs --follow | true
        rankwise logs --follow >followed; wait; cat followed");
    assert_has_lines(
        &followed,
        &["==> task 0, attempt 1 <==\ntask0\n", "task 1, attempt 1 <==\ntask1\ndone"],
    );
}
