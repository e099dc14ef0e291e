//! Other tools' files, and records that are old or cut off.

use rankwise_testkit::{captured, captured_file};
use serde_json::json;

use super::{Folder, fleet};

const DMON: &str =
    "# gpu pwr sm tviol\n# Idx W % bool\n0 100 50 0\n1 60 0 0\n0 300 90 1\n1 60 0 0\n0 500 70 0\n";

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_others_are_reported() {
    let folder = Folder::new();
    folder
        .write("gpu.log", format!("{DMON}1 6"))
        .write("notes.txt", "hello")
        .write("empty.log", "# gpu pwr sm\n");
    let report = folder.report("gpu.log notes.txt empty.log gone");
    assert_eq!(report.column("gpus", "values")[0]["power_w"]["max"], 500.0);
    assert_eq!(
        report.found("thermal-slowdown"),
        ["gpu.log, GPU 0: thermal throttling is lowering the GPU's clock"]
    );
    assert_eq!(
        report.found("damaged-record"),
        ["gpu.log: line 8 has 2 values, but the header has 4 columns"]
    );
    let unreadable = report.found("unreadable-file");
    let starts = [
        "notes.txt: the file is not a log of",
        "empty.log: the file looks like a dmon log",
        "gone: No such file",
    ];
    assert!(
        report.code == Some(2)
            && starts.iter().enumerate().all(|(place, start)| unreadable[place].starts_with(start)),
        "{report:#?}"
    );
}

#[test]
fn failures_that_other_tools_have_logged_are_findings() {
    let folder = Folder::new();
    folder.write("dmon", "# gpu sm pclk dbecc\n0 99 1980 0\n1 99 600 2\n0 99 1980 0\n1 99 600 3\n");
    assert_eq!(
        folder.report("dmon").column("findings", "code"),
        ["ecc-errors", "low-clock", "not-sampled"]
    );
    for (line, count) in [
        ("5123 validation errors", 1),
        ("Test FAILED", 1),
        ("0 validation errors", 0),
        ("Test Passed", 0),
    ] {
        folder.write(
            "shoc",
            format!("{line}\ntest atts units median mean stddev min max\nA 1 GB/s 2 2 0 2 2\n"),
        );
        assert_eq!(folder.report("shoc").found("wrong-result").len(), count, "{line}");
    }
}

#[test]
fn each_launch_of_hello_jobstep_is_judged_by_itself() {
    let line = |rank, hwt| {
        format!(
            "MPI 00{rank} - OMP 000 - HWT 00{hwt} - Node n1 - RT_GPU_ID 0 - GPU_ID {rank} - Bus_ID c{rank}\n"
        )
    };
    let folder = Folder::new();
    folder.write("out", [line(0, 1), line(1, 2), line(0, 2), line(1, 2)].concat());
    assert_eq!(
        folder.report("out").found("shared-core"),
        ["launch 2, n1 ranks 0-1: several threads ran on the same hardware thread (CPU 2)"]
    );
}

#[test]
fn gpus_and_tiles_on_one_bus_number_are_not_shared() {
    let folder = Folder::new();
    let report = |ranks: [(&str, &str); 2]| {
        let line = |(rank, (hwt, gpu))| {
            format!(
                "MPI {rank} - OMP 0 - HWT {hwt} - Node n1 - RT_GPU_ID 0 - GPU_ID {gpu} - Bus_ID 02\n"
            )
        };
        folder.write("out", (0..).zip(ranks).map(line).collect::<String>()).report("out")
    };
    let mi300a = report([("000", "0"), ("024", "1")]);
    assert_eq!(mi300a.json()["findings"], json!([]));
    let aurora = report([("1-8 (Running on: 008)", "3.0"), ("9-16 (Running on: 012)", "3.1")]);
    assert_eq!(aurora.json()["findings"], json!([]));
    assert_eq!(aurora.column("ranks", "cpus"), ["1-8", "9-16"]);
    let shared = report([("000", "1"), ("024", "1")]);
    assert_eq!(shared.found("shared-gpu"), ["n1 ranks 0-1: these ranks share GPU bus 02 (GPU 1)"]);
}

#[test]
fn a_log_is_summed_up_without_its_impossible_values() {
    let folder = Folder::new();
    folder.write("dcgm", "#Entity GRACT TENSO\nGPU 0 0.9 0.3\nGPU 0 2500 0.3\nGPU 0 0.3 0.3\n");
    let table = folder.sh("rankwise report dcgm").stdout;
    assert!(["3.0 s", " 60%", "-/30/-%"].iter().all(|cell| table.contains(cell)), "{table}");
    assert_eq!(
        folder.report("dcgm").found("damaged-record"),
        ["dcgm: one impossible value is left out: GRACT = 2500"]
    );
}

#[test]
fn a_record_that_was_cut_off_gives_what_its_samples_say() {
    let folder = Folder::new();
    fleet::write(&folder.path("run"), 1, 30, false);
    let report = folder.sh("for file in run/entries/*-3-*.samples.jsonl; do truncate -s -20 $file; done; rankwise report run --json --html page.html");
    assert_eq!(
        (report.code, report.found("cut-off").len(), report.found("damaged-record").len()),
        (Some(0), 1, 1)
    );
    assert_eq!(report.column("gpus", "values")[7]["power_w"]["max"], fleet::SPIKE_W);
    assert_eq!(report.json()["results"], json!([]));
}

#[test]
fn stored_records_are_reported() {
    let records = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/record/tests/format-1");
    for (name, list) in [("bench", "results"), ("watch", "gpus"), ("job", "results")] {
        let report = Folder::new().report(&format!("{records}/{name} --html page.html"));
        assert!(report.code == Some(0) && !report.column(list, "run").is_empty(), "{report:#?}");
    }
}

#[test]
fn stored_records_print_these_tables() {
    let records = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/record/tests/format-1");
    let folder = Folder::new();
    folder.ok(&format!("cp -r '{records}'/* ."));
    let transcript = |command: &str| {
        let stdout = folder.sh(&format!("rankwise {command}")).stdout;
        format!("$ rankwise {command}\n{}", stdout.replace(folder.path("").to_str().unwrap(), ""))
    };
    let commands = [
        "report bench",
        "report watch",
        "report check",
        "report hpl",
        "report job",
        "report hpl --csv",
        "status --run-dir job",
    ];
    insta::assert_snapshot!(commands.map(transcript).join("\n"));
}

#[test]
fn a_mistake_on_the_command_line_says_what_to_type() {
    let folder = Folder::new();
    folder.write("gpu.log", DMON).ok("mkdir empty");
    let error = |arguments: &str| {
        let ran = folder.sh(&format!("rankwise report {arguments}"));
        assert_eq!((ran.code, &*ran.stdout), (Some(2), ""), "{ran:?}");
        format!("$ rankwise report {arguments}\n{}", ran.stderr)
    };
    let mistakes = [
        "",
        "empty",
        "gpu.log --html gpu.log",
        "gpu.log --shoc-csv",
        "gpu.log --better loss=lower",
        "gpu.log --json --csv",
    ];
    insta::assert_snapshot!(mistakes.map(error).join("\n"));
    assert_eq!(folder.read("gpu.log"), DMON);
}

#[test]
#[ignore = "needs the captured files"]
fn real_files_give_the_numbers_that_they_hold() {
    let report = |file: std::path::PathBuf| {
        Folder::new().report(&format!("'{}' --html page.html", file.display()))
    };
    for (folder, list) in [("dmon", "gpus"), ("hello-jobstep", "ranks"), ("shoc", "results")] {
        for file in
            captured(folder).into_iter().filter(|file| !file.ends_with("results-header.csv"))
        {
            let report = report(file);
            assert!(
                report.json()["severity"] == "info" && !report.column(list, "run").is_empty(),
                "{report:#?}"
            );
        }
    }
    assert_eq!(
        report(captured_file("dmon", "h100-load.txt")).column("gpus", "values")[0]["power_w"]["max"],
        665.0
    );
    assert_eq!(
        report(captured_file("shoc", "EP-Reduction-np2.txt")).result("Reduction_PCIe")["median"],
        14.7502
    );
    assert_eq!(
        report(captured_file("hello-jobstep", "frontier-a.txt")).column("ranks", "cpus")[7],
        "57-63"
    );
}

#[test]
fn the_reference_record_is_a_baseline_that_shows_a_slow_card() {
    let folder = Folder::new();
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/reference/h200");
    let compare = || folder.report(&format!("card --baseline '{reference}'"));
    folder.sh(&format!("cp -r '{reference}' card"));
    let same = compare();
    assert_eq!((same.code, same.column("findings", "code")), (Some(0), Vec::new()));

    folder.sh(r#"sed -i '/pairs-u32/s/"median":37/"median":27/' card/tasks/*/entries.jsonl"#);
    let slower = compare();
    assert_eq!(slower.code, Some(1));
    assert!(
        slower.found("regression")[0].contains("sort pairs-u32 is 26.8% worse"),
        "{}",
        slower.stdout
    );
}
