//! The command runs as it would without `watch`, whatever becomes of the sampling.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use rankwise_model::telemetry::Quantity;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, kill_process_group, setrlimit};

use super::{Node, mean, until_samples};
use crate::{Ran, eventually};

/// Returns once the script has printed a line.
fn started(mut command: Command) -> Child {
    let mut child = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn input_output_and_status_pass_through_and_the_summary_goes_to_standard_error() {
    let node = Node::with_gpus(&[""]);
    let script = format!("echo pids $$ >>gpu0; echo; {}; cat; exit 7", until_samples(3));
    let mut child = started(node.watch("", "-d 0.2 --run-dir run", &script));
    child.stdin.take().unwrap().write_all(b"typed").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.code, &*ran.stdout), (Some(7), "typed"));
    let row = ran.stderr.lines().find(|line| line.contains("Stand-in")).unwrap();
    for cell in ["100%", "88/61/30%", "20.0 GiB (25%)", "71 C", "1410 MHz", "power cap ", "sh["] {
        assert!(row.contains(cell), "{cell} in {row}");
    }
    assert!(!ran.stderr.contains("warning") && !ran.stderr.contains('▁'), "{ran:?}");
    assert_eq!(node.record().termination.unwrap().status, Some(7));
}

#[test]
fn signals_reach_the_command_and_its_death_is_passed_on() {
    let node = Node::with_gpus(&[""]);
    let script = "trap 'touch warned' USR1; echo; while :; do sleep 0.05; done";
    let child = started(node.watch("", "--run-dir run", script));
    kill_process(Pid::from_child(&child), Signal::USR1).unwrap();
    eventually(|| node.path().join("warned").exists().then_some(()));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(node.record().termination.unwrap().signal, Some(Signal::TERM.as_raw()));
}

#[test]
fn a_signal_arrives_once_whether_it_was_sent_to_the_group_or_not() {
    let node = Node::with_gpus(&[]);
    // Real-time signals queue, so none is lost to another.
    let (signal, marker) = (libc::SIGRTMIN() + 1, libc::SIGRTMIN() + 2);
    let script = format!(
        "trap 'echo >>got' {signal}; trap exit {marker}; sleep 0.5; echo; while :; do read -r _; done"
    );
    let mut child = started(node.watch("", "", &script));
    let (pid, _input) = (child.id().cast_signed(), child.stdin.take());
    let got = || fs::read(node.path().join("got")).unwrap_or_default().len();
    for (count, target) in [(1, -pid), (2, pid)] {
        rankwise_linux::signals::send(target, signal);
        eventually(|| (got() >= count).then_some(()));
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    rankwise_linux::signals::send(pid, marker);
    child.wait().unwrap();
    assert_eq!(got(), 2);
}

#[test]
fn a_slow_reader_holds_up_no_sample_and_still_gets_the_summary() {
    let node = Node::with_gpus(&[""]);
    let script = format!("{}; echo waited >&2", until_samples(1500));
    let mut command = node.watch("", "-d 0.001 -s puct --run-dir run", &script);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| rankwise_record::read(&node.path().join("run")).ok()?.termination);
    assert!(Ran::from(child.wait_with_output().unwrap()).stderr.contains("Stand-in"));
}

#[test]
fn a_script_without_an_interpreter_line_runs() {
    let node = Node::with_gpus(&[]);
    let ran = Ran::of(&mut node.watch(
        "",
        "",
        &format!("echo echo hello >s; chmod +x s; {} watch -- ./s", crate::RANKWISE),
    ));
    assert_eq!(ran.stdout, "hello\n");
}

#[test]
fn a_run_between_two_samples_gets_only_what_counters_tell() {
    let ran = Ran::of(&mut Node::with_gpus(&[""]).watch(
        "",
        "--json -d 300 --run-dir run",
        &format!("{}; sleep 2", until_samples(1)),
    ));
    let values = ["busy_pct", "memory_used_mib", "sm_active_pct"]
        .map(|name| mean(&ran.json()["gpus"][0], name));
    assert_eq!(values, [None, None, Some(88.0)]);
}

#[test]
fn a_signal_to_the_whole_group_still_leaves_a_summary() {
    let node = Node::with_gpus(&[""]);
    let child = started(node.watch(
        "",
        "-d 0.2 --run-dir run",
        &format!("{}; echo; exec cat", until_samples(1)),
    ));
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(Ran::from(child.wait_with_output().unwrap()).stderr.contains("Stand-in"));
}

#[test]
fn a_signal_that_was_ignored_stays_so() {
    let node = Node::with_gpus(&[]);
    let mut command = node.watch("", "", "kill -HUP $$; echo alive");
    // SAFETY: ignoring a signal is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            rankwise_linux::signals::ignore(libc::SIGHUP);
            Ok(())
        })
    };
    assert_eq!(Ran::of(&mut command).stdout, "alive\n");
}

#[test]
fn after_kill_9_the_samples_are_readable() {
    let node = Node::with_gpus(&[""]);
    let mut child = started(node.watch(
        "",
        "-d 0.05 --run-dir run",
        &format!("{}; echo; exec cat", until_samples(5)),
    ));
    kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
    let run = node.record();
    assert!(
        run.samples.iter().filter(|window| window.values.contains_key(&Quantity::PowerW)).count()
            >= 5
    );
    assert_eq!((run.termination, run.nodes.len()), (None, 1));
}

#[test]
fn a_gpu_that_hangs_costs_only_its_own_samples() {
    let node = Node::with_gpus(&["", ""]);
    let ran = node.summary(
        "",
        &format!("{}; echo hang >>gpu0; {}; exit 3", until_samples(2), until_samples(14)),
    );
    assert_eq!((ran.code, ran.column("findings", "code")), (Some(3), vec!["not-sampled".into()]));
    let samples = ran.column("gpus", "samples");
    assert!(samples[0].as_u64() < samples[1].as_u64(), "{ran:?}");
}

#[test]
fn a_driver_that_hangs_or_crashes_from_the_start_leaves_the_command_alone() {
    for fault in ["hang", "crash"] {
        let ran =
            Ran::of(&mut Node::with_gpus(&[fault]).watch("", "", "sleep 0.3; echo done; exit 3"));
        assert!(
            ran.code == Some(3) && ran.stdout == "done\n" && ran.stderr.contains("warning"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_record_that_cannot_grow_is_given_up_and_the_summary_still_comes() {
    let node = Node::with_gpus(&[""]);
    let mut command = node.watch("", "--json -d 0.05", "sleep 1");
    // SAFETY: setting a limit is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            Ok(setrlimit(Resource::Fsize, Rlimit { current: Some(2000), maximum: None })?)
        })
    };
    let ran = Ran::of(&mut command);
    assert_eq!((ran.code, ran.column("findings", "code")), (Some(0), vec!["not-recorded".into()]));
    assert_eq!(mean(&ran.json()["gpus"][0], "power_w"), Some(690.5));
}

#[test]
fn without_a_gpu_the_process_tree_is_still_reported() {
    let node = Node::with_gpus(&[]);
    let has_worked = r#"grep -q '"cpu_cores":0*\.*0*[1-9]' run/entries/*"#;
    let ran = node.summary("", &format!("(while [ ! -e stop ]; do :; done) & until {has_worked} 2>/dev/null; do sleep 0.1; done; touch stop; wait"));
    let tree = &ran.json()["processes"];
    assert!(
        tree["cpu_seconds"].as_f64() > Some(0.0)
            && mean(tree, "threads") >= Some(2.0)
            && mean(tree, "resident_mib") > Some(0.5),
        "{tree}"
    );
    assert_eq!(tree["cpus"], rankwise_linux::affinity::own().unwrap().to_string());
    assert_eq!((ran.column("gpus", "gpu"), ran.column("findings", "code")), (vec![], vec![]));
}

#[test]
fn bad_input_is_refused_before_the_command_starts() {
    let node = Node::with_gpus(&[""]);
    for (variables, flags, expected) in [
        ("GPU_TEMP_WARNING=hot", "", "'hot'"),
        ("", "-d 0", "0.001 to"),
        ("", "-s px", "'px'"),
        ("", "-f no/file", "no/file"),
    ] {
        let ran = Ran::of(&mut node.watch(variables, flags, "touch started"));
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{ran:?}");
    }
    assert!(!fs::exists(node.path().join("started")).unwrap());
    assert_eq!(Ran::of(&mut node.watch("", "-- no-such-program", "")).code, Some(127));
}

#[test]
fn a_watched_program_that_is_slower_under_another_driver_has_that_named() {
    let node = Node::with_gpus(&[""]);
    for (run, rate) in [("old", "100"), ("new", "50")] {
        std::fs::write(node.path().join("rate"), rate).unwrap();
        std::fs::write(node.path().join("work"), "sleep 0.5; cat rate").unwrap();
        let job = format!(
            "run -r 3 --no-bind --run-dir {run} --metric rate=(.+) --better rate=higher -- sh work"
        );
        assert_eq!(Ran::of(&mut node.rankwise("", &job)).code, Some(0));
    }
    for task in 0..3 {
        let file = node.path().join(format!("new/tasks/{task}.1/entries.jsonl"));
        std::fs::write(
            &file,
            std::fs::read_to_string(&file).unwrap().replace(r#""580.1""#, r#""590.2""#),
        )
        .unwrap();
    }
    let report = Ran::of(&mut node.rankwise("", "report new --baseline old")).stdout;
    assert!(report.contains("(590.2 against 580.1)"), "{report}");
}
