//! The program never notices the profiler.

use super::{assert_has_lines, with_corpus};
use crate::jobs::Project;

const STRESS: &str = "export RANKWISE_PROFILE_RATE=5000";

fn with_sensitive_program() -> Project<'static> {
    let project = with_corpus(None);
    project.ok("cc -g -pthread sensitive.c -o sensitive; cc deny.c -o bin/deny");
    project
}

#[test]
#[ignore = "needs a C compiler and root"]
fn under_stress_no_call_is_cut_short_and_no_signal_is_lost() {
    let project = with_sensitive_program();
    for method in ["", "nobody", "deny perf"] {
        let said = project.ok(&format!("{STRESS}; {method} rankwise watch -- ./sensitive 4"));
        assert_eq!(said, "noticed nothing", "{method}");
        // Only a sample of the running thread can show this function.
        assert_has_lines(
            &project.ok("rankwise report --folded"),
            &["spin_on_garbage (sensitive.c:"],
        );
    }
}

#[test]
#[ignore = "needs a C compiler and root"]
fn a_program_is_never_left_stopped_when_rankwise_is_killed() {
    let project = with_sensitive_program();
    project.write("spin.c", r#"#include <unistd.h>
        int main(void) { while (access("stop", F_OK)) for (volatile int i = 0; i < 99999; i++) {} }"#);
    project.ok(&format!(
        r#"cc spin.c -o spin; {STRESS}
        for round in $(seq 12); do
            rm -f stop; deny perf rankwise watch -- sh -c 'echo $$ >pid; exec ./spin' &
            await test -s pid
            await 'grep -q "TracerPid:.[1-9]" /proc/$(cat pid)/status || (( ++tries % 20 == 0 ))'
            kill -9 $!; wait $!; touch stop
            await '! grep -q "State:.[RSDtT]" /proc/$(cat pid)/status'; rm pid
        done"#
    ));
}

#[test]
#[ignore = "needs a C compiler and root"]
fn the_exit_status_survives_an_exit_during_a_stop() {
    let project = with_sensitive_program();
    project.write(
        "exit.c",
        "#include <time.h>\nint main(void) { while (clock() < 150000) {} return 9; }",
    );
    let statuses = project.ok(&format!(
        "cc exit.c -o exit; {STRESS}
         for round in $(seq 8); do
             deny perf rankwise watch -- ./exit; printf $?
             deny perf rankwise watch -- sh -c './exit; exit $(($? - 1))'; printf $?
         done"
    ));
    assert_eq!(statuses, "98".repeat(8));
}

#[test]
#[ignore = "needs gdb, a C compiler and root"]
fn gdb_works_around_the_program_and_on_it() {
    let project = with_sensitive_program();
    let inside = "deny perf rankwise watch -- gdb -q -batch -ex 'break wait_briefly' -ex run -ex bt --args ./sensitive 1";
    assert_has_lines(&project.ok(inside), &["Breakpoint 1, wait_briefly", "in main"]);
    let attached = project.ok(
        "deny perf rankwise watch -- sh -c 'echo $$ >pid; until [ -e stop ]; do sleep 0.01; done; exit 5' &
         await test -s pid; gdb -q -batch -p $(cat pid) -ex bt; touch stop; wait $!; echo status $?",
    );
    assert_has_lines(&attached, &["#1 ", "detached", "status 5"]);
}

#[test]
fn a_fork_storm_costs_only_samples() {
    let script = "for i in $(seq 600); do sleep 0.3 & done; wait; echo done; exit 3";
    let ran = Project::here("")
        .sh(&format!("{STRESS}; rankwise watch --format none -- sh -c '{script}'"));
    assert_eq!((ran.code, &*ran.stdout), (Some(3), "done\n"));
    assert!(!ran.stderr.contains("panicked"), "{ran:?}");
}
