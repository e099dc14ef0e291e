//! The best combination of a sweep, and the figures of sweeps and scaling studies.

use std::fs;

use itertools::Itertools;
use serde_json::json;

use super::{Folder, RATE};

/// A training whose loss falls to `lr` plus a tenth of its seed, and whose accuracy is its `lr`.
const TRAINING: &str = r#"
name = "tune"
command = ["sh", "-c", "echo loss 9; echo loss $0.$1 accuracy $0; touch $2/model; [ $0$1 != 13 ]", "{lr}", "{seed}", "{checkpoint}"]
watch = false
sweep = { lr = [4, 2, 1], seed = [0, 1, 2, 3] }
metrics.loss = { pattern = 'loss (\S+)', better = "lower" }
metrics.accuracy = { pattern = 'accuracy (\S+)' }
"#;

impl Folder {
    fn with_run_of(job: &str) -> Self {
        let folder = Self::new();
        folder.write("job.toml", job).sh("rankwise run job.toml --run-dir r");
        folder
    }

    /// Returns the texts in a figure, which must be well-formed SVG.
    fn texts_in(&self, figure: &str) -> Vec<String> {
        let svg = self.read(figure);
        let document = roxmltree::Document::parse(&svg).unwrap();
        assert_eq!(
            document.root_element().tag_name().namespace(),
            Some("http://www.w3.org/2000/svg")
        );
        assert!(!svg.contains("NaN") && !svg.contains("var("), "{svg}");
        let texts = document.descendants().filter(|node| node.has_tag_name("text"));
        texts.filter_map(|text| text.text()).map(str::to_owned).collect()
    }

    /// Writes a report's figures into `figures`, and returns the files' names.
    fn figures(&self, arguments: &str) -> Vec<String> {
        self.sh(&format!("rm -rf figures; rankwise report {arguments} --svg figures"));
        self.sh("ls figures").stdout.lines().map(str::to_owned).collect()
    }
}

fn assert_has(texts: &[String], expected: &[&str]) {
    for text in expected {
        assert!(texts.iter().any(|it| it == text), "{text} is not among {texts:?}");
    }
}

#[test]
fn the_best_combination_is_pooled_over_its_seeds_and_leads_to_its_files() {
    let folder = Folder::with_run_of(TRAINING);
    let report = folder.report("r");
    let best = &report.json()["best"];
    assert_eq!((&best["params"], &best["metric"]), (&json!({"lr": "1"}), &json!("loss")));
    assert_eq!((&best["count"], &best["lead"]), (&json!(3), &json!("inconclusive")));
    for (field, expected) in [("value", 1.1), ("stdev", 0.1)] {
        assert!((best[field].as_f64().unwrap() - expected).abs() < 1e-9, "{best}");
    }
    assert!(folder.path(best["task"]["checkpoint"].as_str().unwrap()).join("model").exists());
    assert!(folder.path(best["task"]["output"].as_str().unwrap()).is_dir());

    let text = folder.sh("rankwise report r").stdout;
    let verdict = "Best: lr=1, with loss 1.100 ± 0.100 (from 3 of its 4 tasks).\n\
                   Next is lr=2, with 2.150 ± 0.129 (1.955 times as much). The lead is uncertain, since 1 task \
                   of the best combination ended without a value.\n\
                   Best task: 8 (seed=0), with loss 1.000\n";
    assert!(text.contains(verdict), "{text}");

    // Each seed keeps its row, and the rows of a combination share its mean.
    let columns = ["metric", "lr", "mean_of"].map(|heading| folder.csv_column("r", heading));
    let of_best =
        (0..columns[0].len()).filter(|&row| columns[0][row] == "loss" && columns[1][row] == "1");
    assert_eq!(of_best.map(|row| &columns[2][row]).collect_vec(), ["3"; 3]);

    let by_accuracy = &folder.report("r --better accuracy=higher").json()["best"];
    assert_eq!((&by_accuracy["params"], &by_accuracy["value"]), (&json!({"lr": "4"}), &json!(4.0)));
    assert_eq!(by_accuracy["lead"], "beyond-noise");
}

#[test]
fn the_fastest_is_named_only_if_no_metric_waits_for_a_direction() {
    let folder = Folder::new();
    folder.ok("rankwise run --no-watch --run-dir r -s n=1,2 -- echo loss {n}");
    let text = folder.sh("rankwise report r").stdout;
    assert!(text.contains("\nFastest: n=") && text.contains("too few values"), "{text}");
    let undirected = folder.report(r"r --metric 'loss=loss (\S+)'");
    assert!(undirected.json()["best"].is_null());
    assert_eq!(undirected.found("unjudged-metric").len(), 1);
}

#[test]
fn figures_are_files_of_their_own_that_replace_only_earlier_figures() {
    let folder = Folder::with_run_of(TRAINING);
    let names = ["accuracy-by-lr.svg", "loss-by-lr.svg", "loss-curve.svg", "wall-time-by-lr.svg"];
    assert_eq!(folder.figures("r"), names);
    let texts = folder.texts_in("figures/loss-by-lr.svg");
    assert_has(&texts, &["loss by lr (lower is better)", "best: lr=1", "lr", "loss"]);
    assert!(texts.join(" ").contains("tune. Command: sh -c"), "{texts:?}");
    assert_has(&folder.texts_in("figures/loss-curve.svg"), &["lr=1 (1 failed)", "lr=2"]);
    assert_has(&folder.texts_in("figures/wall-time-by-lr.svg"), &["wall-time (s)"]);

    folder.ok("rankwise report r --svg figures; rm figures/*; echo mine > figures/loss-curve.svg");
    for directory in ["figures", "job.toml", "plot.svg"] {
        assert_eq!(folder.report(&format!("r --svg {directory}")).code, Some(2), "{directory}");
    }
    assert_eq!(folder.sh("cat figures/*").stdout, "mine\n");
}

#[test]
fn the_form_of_a_sweeps_figure_follows_its_parameters() {
    let figures = |sweep: &str| {
        let folder = Folder::with_run_of(&format!(
            "command = 'echo rate {{a}}'\nwatch = false\n{sweep}\n{RATE}"
        ));
        let mut names = folder.figures("r");
        names.retain(|name| name.starts_with("rate"));
        let texts = folder.texts_in(&format!("figures/{}", names[0]));
        (names, texts)
    };
    let (names, texts) = figures("sweep = { b = ['x', 'y'], a = [1e-3, 1e-2, 1e-1] }");
    assert_eq!(names, ["rate-by-a.svg"]);
    assert_has(&texts, &["a, log scale", "b=x", "b=y"]);

    let (names, texts) = figures(r#"cases = [{a = 1, b = "<x>\u0001"}, {a = 2, b = "y&"}]"#);
    assert_eq!(names, ["rate-by-combination.svg"]);
    assert_has(&texts, &["a=1 b=<x> ", "best: a=2 b=y&"]);

    let cases = (1..=30).map(|a| format!("{{a = {a}, b = {}, c = 'v{}'}}", a * 7 % 31, a % 2));
    let (names, _) = figures(&format!("cases = [{}]", cases.format(", ")));
    assert_eq!(names, ["rate-by-a.svg", "rate-by-b.svg", "rate-by-c.svg"]);
}

#[test]
fn a_scaling_study_has_its_baseline_beside_it_and_its_efficiency_in_the_csv() {
    let job = "command = 'echo rate {rate}'\nscaling = 'strong'\nlauncher = 'direct'\nbind = false\nwatch = false\n\
               cases = [{ranks = 1, rate = 10}, {ranks = 2, rate = 15}]";
    let folder = Folder::with_run_of(&format!("{job}\n{RATE}"));
    folder.ok("rankwise run job.toml --run-dir old");
    assert!(folder.report("r").json()["best"].is_null());
    assert_eq!(folder.csv_column("r", "speedup"), ["1", "", "1.5", ""]);
    assert_eq!(folder.csv_column("r", "efficiency"), ["1", "", "0.75", ""]);
    assert_eq!(
        folder.figures("r -b old"),
        ["rate-efficiency.svg", "rate-scaling.svg", "rate-speedup.svg"]
    );
    assert_has(
        &folder.texts_in("figures/rate-scaling.svg"),
        &["baseline", "ideal", "ranks", "rate (MB/s)"],
    );
    let on_one_node = folder.report("r --axis nodes");
    assert!(
        on_one_node.code == Some(2) && on_one_node.stderr.contains("do not differ"),
        "{on_one_node:#?}"
    );
}

#[test]
fn figures_show_no_secret() {
    let folder = Folder::new();
    folder.ok("rankwise run --no-watch -s k=hush1,hush2 -s pin=1231,1232,1233 -- echo --api-key {k} --password {pin} --token hush3");
    let figures = folder.figures("--html page.html");
    let texts =
        figures.iter().flat_map(|name| folder.texts_in(&format!("figures/{name}"))).join(" ");
    assert!(
        texts.contains("k=*** pin=***") && !texts.contains("hush") && !texts.contains("1232"),
        "{texts}"
    );
    let page = fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(!page.contains("hush") && !page.contains("pin=123") && !page.contains(">1232<"));
}
