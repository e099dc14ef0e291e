use std::io::{BufRead, BufReader};

use super::*;
use crate::Text;

fn reading(metric: &Metric, text: impl BufRead) -> Reading {
    let mut series = Series::of(metric).unwrap();
    series.read(text).unwrap();
    series.reading()
}

fn metric(source: &str, take: Take) -> Metric {
    let mut metric: Metric = source.parse().unwrap();
    metric.take = take;
    metric
}

fn taken(take: Take, text: &[u8]) -> Result<f64, String> {
    reading(&metric(r"loss=(\S+)", take), text).value
}

#[test]
fn each_way_of_taking_gives_its_number() {
    let text = b"\xff loss=4, x\r\nloss=1.0D+01\rloss=-1e0 loss=3.\nwarning[idle-gpu] loss=99\n";
    let all = [Take::Last, Take::Min, Take::Max, Take::Median].map(|take| taken(take, text));
    assert_eq!(all, [Ok(3.0), Ok(-1.0), Ok(10.0), Ok(3.5)]);
}

#[test]
fn a_run_that_diverged_does_not_report_an_earlier_value() {
    for take in [Take::Last, Take::Min] {
        assert!(taken(take, b"loss=0.5\nloss=nan\n").unwrap_err().contains("\"nan\""));
    }
    assert_eq!(taken(Take::Last, b"loss=?\nloss=2\n"), Ok(2.0));
    assert!(taken(Take::Last, b"").unwrap_err().starts_with("no line matches"));
}

#[test]
fn the_reason_for_a_missing_value_quotes_no_text_that_could_be_a_secret() {
    let reason = |log: &[u8]| taken(Take::Last, log).unwrap_err();
    assert!(reason(b"loss=1.5ms").contains("captured \"1.5ms\""));
    assert!(reason(b"loss=-Infinity").contains("captured \"-Infinity\""));
    assert!(reason(b"loss=hunter2").contains("captured a text of 7 characters, which is not a"));
}

#[test]
fn colours_hide_no_value_and_no_finding() {
    let text = b"loss=0.9\n\x1b[1mloss\x1b[0m=0.5\x1b[0m\n\x1b[33mwarning[idle-gpu] loss=9\n";
    assert_eq!(taken(Take::Last, text), Ok(0.5));
}

#[test]
fn no_number_is_cut_in_a_line_of_megabytes() {
    let metric = metric(r"loss=(\S+)", Take::Min);
    // A mebibyte ends at each character of the value in turn.
    for padding in (1 << 20) - 12..1 << 20 {
        let text = " ".repeat(padding) + "loss=123456 end";
        assert_eq!(reading(&metric, BufReader::new(text.as_bytes())).value, Ok(123_456.0));
    }
}

#[test]
fn a_named_group_beside_the_value_is_the_axis_of_the_curve() {
    let metric = metric(r"epoch (?<epoch>\d+): loss (?<value>\S+)", Take::Last);
    let Reading { value, curve, .. } =
        reading(&metric, &b"epoch 2: loss 0.5\nepoch 4: loss 0.25\n"[..]);
    let curve = curve.unwrap();
    assert_eq!((value, curve.axis.as_deref()), (Ok(0.25), Some("epoch")));
    assert_eq!(curve.points, [(2.0, 0.5), (4.0, 0.25)]);
}

#[test]
fn a_step_that_would_be_taken_for_the_value_is_noticed() {
    let noticed = |pattern| metric(pattern, Take::Last).step_taken_as_value();
    assert_eq!(noticed(r"(?<step>\d+) loss=(\S+)"), Some("step"));
    for right in [r"(?<step>\d+) (?<value>\S+)", r"(?<step>\d+)", r"(\S+) at (?<step>\d+)"] {
        assert_eq!(noticed(right), None, "{right}");
    }
}

#[test]
fn a_key_is_found_in_lines_of_json_and_of_python() {
    let log = br#"starting {with braces} and a loss
{"step": 1, "val": {"loss": 4}, "note": "it's 'NaN'"}
[rank0]: {"step": 2, "val.loss": "3.0"} done
{"step": 3, "train": {"loss": 9}}
{'val': {'loss': 2.0}, 'is_best': True, 'norm': nan, 'step': 4}
"#;
    let Reading { value, curve, .. } = reading(&metric("json:val.loss", Take::Last), &log[..]);
    assert_eq!((value, curve.unwrap().points), (Ok(2.0), vec![(1.0, 4.0), (2.0, 3.0), (4.0, 2.0)]));
    let absent = reading(&metric("json:loss", Take::Last), &log[..]).value;
    assert_eq!(absent.unwrap_err(), "no JSON object has the key 'loss'");
}

#[test]
fn a_json_line_with_nan_or_null_is_not_passed_over() {
    for (last, has_diverged) in [("NaN", true), ("-Infinity", true), ("nan", true), ("null", false)]
    {
        let log = format!("{{\"loss\": 1}}\n{{\"loss\": {last}}}\n");
        let reading = reading(&metric("json:loss", Take::Last), log.as_bytes());
        assert!(reading.value.unwrap_err().starts_with("the key 'loss' holds"), "{last}");
        assert_eq!(reading.has_diverged, has_diverged);
    }
}

#[test]
fn no_line_that_python_prints_leaves_an_earlier_value_in_place() {
    let after_good_line = |line: &str| {
        let log = format!("{{'loss': 0.9}}\n{line}\n");
        reading(&metric("json:loss", Take::Last), log.as_bytes())
    };
    for line in [
        "{'loss': 0.5, 'lr': np.float64(1e-05)}",
        "{'loss': tensor(0.5000, device='cuda:0', grad_fn=<NllLossBackward0>)}",
        "{train.py:12} INFO {'loss': 0.5}",
    ] {
        assert_eq!(after_good_line(line).value, Ok(0.5), "{line}");
    }
    assert!(after_good_line("{'loss': np.float32(nan)}").has_diverged);
    for line in
        ["{'loss': 0.5, 'shape': (3, 4)}", "{'loss': 0.5, 'by_class': {0: 0.1}}", r#"{"loss": 0."#]
    {
        assert!(after_good_line(line).value.unwrap_err().contains("not valid JSON"), "{line}");
    }
    assert_eq!(after_good_line("{'val_loss': 0.5, 'shape': (3, 4)}").value, Ok(0.9));
}

#[test]
fn a_json_file_may_have_any_layout_and_lists() {
    let mut metric = metric("json:history.loss", Take::Min);
    metric.file = Some(Text::new("state.json"));
    let file = "\u{feff}{\r\n \"history\": [\r\n  {\"step\": 5, \"loss\": 1},\r\n  {\"step\": 10, \"loss\": 3}\r\n ]\r\n}";
    let Reading { value, curve, .. } = reading(&metric, file.as_bytes());
    assert_eq!((value, curve.unwrap().points), (Ok(1.0), vec![(5.0, 1.0), (10.0, 3.0)]));
    let cut_off = Series::of(&metric).unwrap().read(&file.as_bytes()[..50]);
    assert_eq!(cut_off.unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
}
