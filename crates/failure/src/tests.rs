use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::job::{Failure, RankExit};
use rankwise_model::run::Termination;

use super::*;

/// Each line of the log starts with its rank or with `-`, and a bar. Each exit is `RANK:STATUS`, with
/// a negative status for a signal and a `!` after an OOM kill.
fn failure(log: &str, exits: &str) -> Option<Failure> {
    let mut evidence = Evidence { has_nested_ranks: exits == "nested", ..Evidence::default() };
    for (rank, text) in log.lines().filter_map(|line| line.trim_start().split_once('|')) {
        evidence.output.add(rank.parse().ok(), format!("{text}\n").as_bytes());
    }
    for (second, (rank, status)) in (0..).zip(exits.split(' ').filter_map(|it| it.split_once(':')))
    {
        let number: i32 = status.trim_end_matches('!').parse().unwrap();
        evidence.exits.push(RankExit {
            rank: rank.parse().unwrap(),
            host: "n2".to_owned(),
            termination: Termination {
                at: Timestamp::from_second(second).unwrap(),
                signal: (number < 0).then_some(-number),
                status: (number > 0).then_some(number),
            },
            saw_oom_kill: status.ends_with('!'),
            start_error: None,
            step: None,
        });
    }
    find_failure(evidence, &|_| None)
}

const HANDLED: &str = r#"0|Traceback (most recent call last):
    0|  File "/home/ada/train.py", line 9, in main
    0|ValueError: handled"#;
const CLOSED: &str = r#"0|[rank0]: Traceback (most recent call last):
    0|[rank0]:   File "/home/ada/train.py", line 30, in main
    0|[rank0]: RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.2]:4"#;
const UNCAUGHT: &str = r#"-|Traceback (most recent call last):
    -|  File "/home/ada/train.py", line 4, in main
    -|KeyError: 'lr'"#;
const MPICH: &str = "0|Fatal error in PMPI_Allreduce: Other MPI error, error stack:
    0|PMPI_Allreduce(450)..........: MPI_Allreduce(count=1) failed";
const RAISED: &str = r#"1|[rank1]: Traceback (most recent call last):
    1|[rank1]:   File "/home/ada/train.py", line 25, in main
    1|[rank1]:     model(batch)
    1|[rank1]:   File "/v/lib/python3.12/site-packages/torch/nn/linear.py", line 1, in forward
    1|[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"#;

#[test]
fn each_log_gives_its_first_real_error() {
    let cases = [
        ("a victim exits first", [HANDLED, CLOSED, RAISED].join("\n"), "0:1"),
        ("a kill leaves only victims' errors", [HANDLED, CLOSED].join("\n"), "1:-9 0:1"),
        ("a handled error is no cause of a kill", HANDLED.into(), "1:-9!"),
        (
            "Open MPI 5 aborts a victim",
            "1|ERROR: the density is negative
             0|[n1:7] [1] func:/lib/libmpi.so.40(ompi_mpi_abort+0x12f) [0x7f01]
             0|[n1:7] [2] func:/lib/libmpi.so.40(ompi_mpi_errors_are_fatal_comm_handler+0xe3) [0x7f02]
             0|[n1:7] [3] func:/lib/libopen-pal.so.80(mca_btl_tcp_frag_recv+0x159) [0x7f03]
             0|[n1:7] [4] func:/lib/libopen-pal.so.80(+0xe3c93) [0x7f04]
             2|[n3:9] [1] func:/lib/libmpi.so.40(ompi_mpi_abort+0x12f) [0x7f01]
             -|srun: error: n2: task 1: Killed"
                .into(),
            "",
        ),
        (
            "Open MPI 5 breaks its report into lines",
            "-|prterun noticed that process rank 2 with PID 71 on node n2 exited on
             -|signal 11 (Segmentation fault)."
                .into(),
            "",
        ),
        ("only victims", CLOSED.into(), "0:1"),
        ("a silent exit", CLOSED.into(), "1:3 0:1"),
        ("a shell's child is killed", "1|run.sh: line 4:  812 Killed   ./app".into(), "1:137!"),
        (
            "cleanup fails too",
            [RAISED, "1|[rank1]: During handling of the above exception, another:", &CLOSED.replace('0', "1")].join("\n"),
            "1:1",
        ),
        (
            "a destructor fails afterwards",
            [HANDLED, "0|Exception ignored in: <function f>", &HANDLED.replace("Value", "Os")].join("\n"),
            "0:1",
        ),
        ("an old error", format!("0|ERROR: retrying\n{}", "0|step\n".repeat(99)), "0:2"),
        ("a solver's error is a figure", "0|ERROR = 1.5e-3\n0|error: 0.25".into(), "0:2"),
        ("one rank prints for all", "0|ERROR: Unknown command (../input.cpp:274)\n0|Last command".into(), "1:1 0:1"),
        ("coloured", "0|\x1b[31mError:\x1b[0m no mesh\r".into(), "0:1"),
        (
            "an error and an abort",
            "2|FATAL: no mesh\n2|Abort(3) on node 2: application called MPI_Abort(MPI_COMM_WORLD, 3) - process 2\n-|srun: error: n1: task 0: Killed".into(),
            "",
        ),
        ("an abort alone", "-|MPI_ABORT was invoked on rank 5 in communicator MPI_COMM_WORLD\n-|with errorcode 7.".into(), ""),
        (
            "the watchdog aborts a victim",
            "0|terminate called after throwing an instance of 'c10::DistBackendError'\n0|  what():  Watchdog caught collective operation timeout\n0|Fatal Python error: Aborted".into(),
            "0:-6",
        ),
        (
            "a C++ exception",
            "1|terminate called after throwing an instance of 'std::bad_alloc'\n1|  what():  std::bad_alloc".into(),
            "1:-6",
        ),
        (
            "a syntax error",
            "0|  File \"/home/ada/a.py\", line 3\n0|    def f(\n0|         ^\n0|SyntaxError: '(' was never closed".into(),
            "0:1",
        ),
        ("a library", "0|./app: error while loading shared libraries: libhdf5.so.310: cannot open shared object file".into(), "0:127"),
        ("a program", "0|run.sh: line 2: lmp: command not found".into(), "0:127"),
        ("a full disk", HANDLED.replace("ValueError: handled", "OSError: [Errno 122] Disk quota exceeded"), "0:1"),
        ("CUDA in C", "0|GPUassert: out of memory solver.cu 41".into(), "0:2"),
        (
            "Intel Fortran",
            "3|forrtl: severe (174): SIGSEGV, segmentation fault occurred\n3|app   0000000000402E4D  solve_   212  solver.f90".into(),
            "3:174",
        ),
        ("PALS alone", "-|x1: rank 0 died from signal 15\n-|x2: rank 5 died from signal 11 and dumped core".into(), "nested"),
        (
            "slurmstepd without its name",
            "-|[2027-01-04T11:48:49.442] error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have been OOM Killed.
             -|srun: error: n3: task 6: Out Of Memory".into(),
            "",
        ),
        ("srun alone", "-|srun: error: n3: task 6: Out Of Memory\n-|srun: error: n1: tasks 0-3: Killed".into(), ""),
        (
            "torchrun",
            format!("{}\n-|Root Cause (first observed failure):\n-|  host : n4\n-|  rank : 3 (local_rank: 1)\n-|  traceback : Signal 11 (SIGSEGV) received by PID 6", HANDLED.replace("0|", "-|")),
            "nested",
        ),
        (
            "spawn",
            format!("-|-- Process 1 terminated with the following error:\n{}", HANDLED.replace("0|", "-|")),
            "nested",
        ),
        (
            "torchrun's summary of eight ranks",
            format!("{UNCAUGHT}\n{}\n{}", UNCAUGHT.replace("KeyError: 'lr'", "errors.ChildFailedError:"), "-|  exitcode : 1\n".repeat(70)),
            "nested",
        ),
        ("a tracker's summary", format!("{UNCAUGHT}\n{}", "-|wandb: loss 0.1\n".repeat(70)), "nested"),
        (
            "a driver script fails after its child",
            format!("{UNCAUGHT}\n{}", UNCAUGHT.replace("KeyError", "subprocess.CalledProcessError")),
            "nested",
        ),
        (
            "a helper thread fails afterwards",
            format!("{HANDLED}\n0|Exception in thread Thread-1:\n{}", HANDLED.replace("Value", "EOF")),
            "0:1",
        ),
        ("a victim in a shared log", "-|ERROR: no mesh\n-|readv failed: Connection reset by peer".into(), "nested"),
        ("an MPICH victim", format!("{MPICH}\n0|MPID_nem_tcp_connpoll(1835)..: Connection reset by peer"), "0:15 1:-9"),
        ("an MPI error after a crash", MPICH.into(), "1:-11 0:15"),
        ("an MPI error alone", MPICH.into(), "1:-9"),
        (
            "harmless lines before the error",
            "0|Error norm: 0.5\n0|ERROR: ld.so: object 'x.so' cannot be preloaded: ignored.\n0|ERROR: diverged".into(),
            "0:1",
        ),
        ("an abort of some ranks", "1|MPI_ABORT was invoked on rank 0 in communicator SPLIT FROM 0".into(), "1:1"),
        ("a Fortran allocation", "0|In file '/my work/a.f90', around line 12: Error allocating 8 bytes: Cannot allocate memory".into(), "0:1"),
        ("a Fortran file", "0|At line 7 of file /my work/a.f90 (unit = 10)\n0|Fortran runtime error: End of file".into(), "0:2"),
        ("nothing", "-|srun: error: n1: task 0: Terminated".into(), "nested"),
    ];
    let row = |(name, log, exits): &(&str, String, &str)| match failure(log, exits) {
        Some(it) => format!("{name}\n    {:?}, follow-on {:?}: {it}", it.kind, it.follow_on_ranks),
        None => format!("{name}\n    none"),
    };
    insta::assert_snapshot!(cases.iter().map(row).join("\n"));
}

#[test]
fn ranks_that_share_an_error_are_listed_with_the_one_that_exited_first() {
    let log = [RAISED.to_owned(), RAISED.replace("1|[rank1", "2|[rank2")].join("\n");
    let failure = failure(&log, "2:1 1:1").unwrap();
    assert_eq!((failure.rank, failure.same_on_ranks), (Some(2), vec![1]));
}

#[test]
fn a_log_that_is_cut_off_anywhere_or_is_not_text_causes_no_panic() {
    let log = [HANDLED, CLOSED, RAISED, "1|Fatal Python error: Bus error\n1|At line 3 of file é"]
        .join("\n");
    for end in (0..log.len()).filter(|&end| log.is_char_boundary(end)) {
        assert!(failure(&log[..end], "1:1").is_some());
    }
    let mut evidence = Evidence::default();
    evidence
        .output
        .add(Some(0), &[b"ERROR ".to_vec(), (0x80..=0xff).cycle().take(9000).collect()].concat());
    assert_eq!(find_failure(evidence, &|_| None).unwrap().message.chars().count(), 303);
}

#[test]
fn a_crash_in_a_shared_log_belongs_to_the_rank_of_the_process_that_it_names() {
    for line in
        ["[n2:71 :0:75] Caught signal 11 (Segmentation fault)", "[n2:00071] Signal: Bus error (7)"]
    {
        let ranks = [("n1.site", 0), ("n2.site", 5)];
        let ranks = ranks.map(|(host, rank)| (ProcessId::new(host, 71), rank)).into();
        let mut evidence = Evidence { has_nested_ranks: true, ranks, ..Evidence::default() };
        evidence.output.add(None, format!("{line}\n").as_bytes());
        assert_eq!(find_failure(evidence, &|_| None).unwrap().rank, Some(5), "{line}");
    }
}
