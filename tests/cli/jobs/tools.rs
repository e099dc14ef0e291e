//! `--tool`, with stand-ins that write what NVIDIA's tools do.

use serde_json::json;

use super::Project;

/// Returns a project with a stand-in for a tool. That runs the command, which writes the report to
/// `$REPORT`.
fn with_tool(name: &str, report: &str, more: &str) -> Project<'static> {
    let project =
        Project::here("command = 'work'\nlauncher = 'direct'\nresources.ranks = 2\nbind = false");
    project.program(
        name,
        &format!(
            r#"echo "$*" >> ~/calls; {more}
               while [ "$1" != -- ]; do case $1 in {report}=*) REPORT=${{1#*=}};; esac; shift; done; shift
               [[ ${{REPORT//\%\%}} != *%* ]] || exit 1; REPORT=${{REPORT//\%\%/%}} exec "$@""#
        ),
    );
    project
}

#[test]
fn an_error_in_any_rank_fails_the_task_and_a_missing_summary_is_never_clean() {
    let fault = "Invalid __global__ write of size 4 bytes|    at add()+0xb0 in add.cu:9|ERROR SUMMARY: 1 error";
    for (second, verdict, state, summary) in [
        ("ERROR SUMMARY: 0 errors", "clean", "succeeded", "memcheck found no errors"),
        (
            fault,
            "errors",
            "failed",
            "memcheck found an error in rank 1: Invalid __global__ write of size 4 bytes at add()+0xb0 in add.cu:9",
        ),
        (
            "COMPUTE-SANITIZER",
            "inconclusive",
            "failed",
            "memcheck is inconclusive for rank 1: its report has no summary",
        ),
    ] {
        let project = with_tool("compute-sanitizer", "--log-file", "");
        project.program(
            "work",
            &format!(r#"logs=('ERROR SUMMARY: 0 errors' '{second}'); tr '|' '\n' <<< "${{logs[RANKWISE_RANK]}}" | sed 's/^/========= /' > "$REPORT""#),
        );
        let ran = project.sh("rankwise run job.toml --tool memcheck");
        assert!(
            ran.code == Some((state == "failed").into()) && ran.stderr.contains(summary),
            "{ran:?}"
        );
        project.assert_states(state);
        assert_eq!(project.task().0["tool"]["verdict"], verdict);
        assert_eq!(
            project.ok("cd rankwise-runs/*/tasks/0.1; stat -c %a reports; ls reports"),
            "700\nrank-0.log\nrank-1.log"
        );
    }
}

#[test]
fn a_task_that_is_stopped_has_its_errors_but_is_never_clean() {
    for (errors, verdict, state) in [(2, "errors", "failed"), (0, "inconclusive", "timed-out")] {
        let project = with_tool("compute-sanitizer", "--log-file", "");
        let report = format!(r#"echo '========= ERROR SUMMARY: {errors} errors' > "$REPORT""#);
        project.program("work", &format!("{report}; sleep 600"));
        project.sh("rankwise run job.toml --tool memcheck --time 2s");
        project.assert_states(state);
        assert_eq!(project.task().0["tool"]["verdict"], verdict);
    }
}

#[test]
fn a_profile_gives_the_times_of_all_ranks_and_leaves_the_clocks_alone() {
    let export = |when: &str| format!(r#"if [[ $* = *{when}* ]]; then exec cat "${{@: -1}}"; fi"#);
    let nsys = "Time (%),Total Time (ns),Instances,Name|100,4000000,2,add(float *)||Time (%),Total Time (ns),Count,Operation|100,5000,1,[CUDA memcpy Host-to-Device]";
    let ncu =
        "ID,Kernel Name,gpu__time_duration.sum|,,ns|0,add(float *),1000000|1,add(float *),3000000";
    for (tool, report, when, table) in
        [("nsys", "--output", "stats", nsys), ("ncu", "--export", "--import", ncu)]
    {
        let project = with_tool(tool, report, &export(when));
        project.program("work", &format!(r#"tr '|' '\n' <<< '{table}' > "$REPORT.{tool}-rep""#));
        let shown = project.ok(&format!("rankwise run job.toml --tool {tool}; rankwise status"));
        assert!(shown.contains("8.000 ms      4  2.000 ms  add(float *)"), "{shown}");
        assert_eq!(
            project.task().0["tool"]["times"][0],
            json!({"name": "add(float *)", "calls": 4, "seconds": 0.008})
        );
        assert_eq!(shown.contains("Host-to-Device"), tool == "nsys");
        assert_eq!(project.read("calls").contains("--clock-control=none"), tool == "ncu");
    }
}

#[test]
fn a_tool_that_is_missing_or_profiles_nothing_fails_the_task() {
    let project = with_tool("ncu", "--export", "[[ $* != *--import* ]] || exit");
    project.program("work", "");
    for (tool, cause) in [
        ("ncu", "ncu is inconclusive for ranks 0-1"),
        ("racecheck", "compute-sanitizer is not on the PATH. Add the CUDA toolkit"),
    ] {
        let ran = project.sh(&format!("rankwise run job.toml --tool {tool}"));
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
#[ignore = "needs compute-sanitizer"]
fn the_real_sanitizer_takes_our_options_and_without_cuda_is_inconclusive() {
    for tool in ["memcheck", "racecheck"] {
        let project = Project::here("command = 'true'\ntool-options = '--launch-timeout 30'");
        project.sh(&format!(
            "PATH+=:{}; rankwise run job.toml --tool {tool}",
            std::env::var("PATH").unwrap()
        ));
        project.assert_states("failed");
        let summary = project.task().0["tool"]["summary"].to_string();
        assert!(
            summary.contains("inconclusive for rank 0: Target application terminated"),
            "{summary}"
        );
    }
}
