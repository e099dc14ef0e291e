//! Records are read back whole, also when they are old or were cut off.

use std::fs;
use std::path::{Path, PathBuf};

use rankwise_model::finding::Code;
use rankwise_model::run::{Entry, Header, Run};
use rankwise_model::telemetry::Quantity;
use rankwise_record::{AttemptFolder, Error, Location, Writer, read};
use serde_json::{Value, json};

/// Returns the record that a command wrote when the format was new. It never changes.
fn stored(format: u32, command: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/format-{format}/{command}"))
}

fn entries(run: &Run) -> Vec<Entry> {
    let Run {
        header: _,
        nodes,
        bindings,
        results,
        hpl,
        node_checks,
        ranks,
        samples,
        gpus,
        processes,
        findings,
        profiles,
        stacks,
        exits,
        termination,
    } = run.clone();
    (nodes.into_iter().map(Entry::Node))
        .chain(bindings.into_iter().map(Entry::Binding))
        .chain(results.into_iter().map(Box::new).map(Entry::Result))
        .chain(hpl.into_iter().map(Entry::Hpl))
        .chain(node_checks.into_iter().map(Box::new).map(Entry::NodeCheck))
        .chain(ranks.into_iter().map(Box::new).map(Entry::Rank))
        .chain(samples.into_iter().map(Entry::Samples))
        .chain(gpus.into_iter().map(Box::new).map(Entry::Gpu))
        .chain(processes.into_iter().map(Entry::Processes))
        .chain(profiles.into_iter().map(Box::new).map(Entry::Profile))
        .chain(stacks.into_iter().map(Entry::Stacks))
        .chain(exits.into_iter().map(Entry::Exit))
        .chain(findings.into_iter().map(Entry::Finding))
        .chain(termination.map(Entry::End))
        .collect()
}

fn write(run: &Run, folder: &Path) -> PathBuf {
    let mut writer = Writer::create(&Location::In(folder.to_owned()), &run.header, "n1").unwrap();
    for entry in entries(run) {
        writer.append(&entry).unwrap();
    }
    writer.directory().to_owned()
}

fn entry_files(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory.join("entries")).unwrap().map(|file| file.unwrap().path()).collect()
}

/// Returns whether `new` has all that `old` has. Later releases may add fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn every_format_so_far_opens_with_every_value() {
    let formats = 1..=rankwise_record::FORMAT;
    for directory in formats
        .flat_map(|format| ["bench", "shoc", "watch", "hpl", "check"].map(|c| stored(format, c)))
    {
        let run = read(&directory).unwrap();
        let read: Vec<_> = entries(&run).iter().map(|e| serde_json::to_value(e).unwrap()).collect();
        let text: String =
            entry_files(&directory).iter().map(|f| fs::read_to_string(f).unwrap()).collect();
        let is_kept = |line: &str| {
            read.iter().any(|entry| keeps(entry, &serde_json::from_str(line).unwrap()))
        };
        // Each writer has an end, and the run has one.
        let (ends, lines): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.starts_with("{\"end\""));
        assert!(read.len() == lines.len() + 1 && ends.into_iter().any(is_kept));
        for line in lines {
            assert!(is_kept(line), "{line}");
        }
    }
}

#[test]
fn what_is_written_reads_back_and_replaces_no_earlier_run() {
    let (folder, run) = (tempfile::tempdir().unwrap(), read(&stored(1, "bench")).unwrap());
    let first = write(&run, folder.path());
    let second = write(&Run::new(run.header.clone()), folder.path());
    assert_eq!((first.as_path(), second.parent().unwrap()), (folder.path(), folder.path()));
    assert_eq!((read(&second).unwrap().results, read(&first).unwrap()), (vec![], run));
}

#[test]
fn the_ranks_of_one_launch_share_a_run_and_another_launch_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let directory = |launch: &str, host| {
        let header =
            Header { launch: Some(launch.to_owned()), ..read(&stored(1, "watch")).unwrap().header };
        Writer::create(&Location::In(folder.path().to_owned()), &header, host)
            .unwrap()
            .directory()
            .to_owned()
    };
    assert_eq!([directory("slurm.1.0", "n1"), directory("slurm.1.0", "n2")], [folder.path(); 2]);
    let next = folder.path().join("slurm.1.1");
    assert_eq!([directory("slurm.1.1", "n1"), directory("slurm.1.1", "n2")], [next.as_path(); 2]);
}

#[test]
fn a_line_that_was_cut_off_costs_only_itself() {
    let (folder, run) = (tempfile::tempdir().unwrap(), read(&stored(1, "bench")).unwrap());
    let file = entry_files(&write(&run, folder.path())).remove(0);
    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..bytes.len() - 9]).unwrap();
    let cut = read(folder.path()).unwrap();
    assert_eq!((cut.results, cut.termination), (run.results, None));
    assert_eq!(cut.findings.last().unwrap().code, Code::DamagedRecord);
}

#[test]
fn a_later_format_is_refused_as_such() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.json"), r#"{"format": 99, "began": []}"#).unwrap();
    assert!(matches!(read(folder.path()), Err(Error::TooNew { found: 99, .. })));
}

/// A record with these lines in place of its entries.
fn read_lines(lines: &[Value]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let run = Run::new(read(&stored(1, "bench")).unwrap().header);
    let file = entry_files(&write(&run, folder.path())).remove(0);
    fs::write(file, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    read(folder.path()).unwrap()
}

fn finding(severity: &str, code: &str) -> Value {
    json!({"severity": severity, "code": code, "subject": "s", "message": "m", "advice": "a"})
}

fn kinds_of_findings(run: &Run) -> Vec<String> {
    run.findings.iter().map(|finding| format!("{} {}", finding.severity, finding.code)).collect()
}

#[test]
fn a_later_releases_entries_are_no_damage_and_its_findings_keep_their_codes() {
    let run = read_lines(&[
        json!({"from-the-future": {"rank": 1}}),
        json!({"finding": finding("error", "new-code")}),
        json!({"finding": finding("fatal", "wrong-result")}),
    ]);
    assert_eq!(
        kinds_of_findings(&run),
        ["error new-code", "error wrong-result", "info newer-record"]
    );
    assert!(keeps(&serde_json::to_value(&run.findings[0]).unwrap(), &finding("error", "new-code")));
    assert_eq!(run.findings[1].code, Code::WrongResult);
}

#[test]
fn an_error_inside_an_entry_that_cannot_be_read_is_kept() {
    let findings = [finding("error", "slow-link"), finding("info", "unbound")];
    let run = read_lines(&[json!({"checkup": {"parts": [{"kind": "npu", "findings": findings}]}})]);
    assert_eq!(kinds_of_findings(&run), ["error slow-link", "warning newer-record"]);
}

#[test]
fn a_new_quantity_does_not_cost_the_others() {
    let run = read_lines(&[json!({"samples": {
        "host": "n1", "source": {"rank": 0}, "until": "2027-01-01T00:00:00Z", "seconds": 1.0,
        "samples": 1, "values": {"power_w": 300.0, "coolant_l_per_s": 2.0},
    }})]);
    assert_eq!(run.samples[0].values, [(Quantity::PowerW, 300.0.into())].into());
    assert_eq!(run.findings, []);
}

#[test]
fn a_later_releases_events_leave_an_attempt_with_its_end_and_its_findings() {
    let folder = tempfile::tempdir().unwrap();
    let events = [
        json!({"migrated": {"to": "n2"}}),
        json!("paused"),
        json!({"finding": finding("error", "new-code")}),
        json!({"ended": {"at": "2027-01-01T00:00:00Z", "state": "hung", "reason": "no progress"}}),
    ];
    let text = events.map(|event| format!("{event}\n")).concat();
    fs::write(folder.path().join("events.jsonl"), text).unwrap();
    let attempt = AttemptFolder::at(folder.path().to_owned()).read().unwrap();
    assert_eq!(attempt.end.unwrap().outcome.to_string(), "failed: hung: no progress");
    assert_eq!(attempt.findings[0].to_string(), "error[new-code] s: m. a");
}
