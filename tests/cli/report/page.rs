//! The page, as text and in a real browser.

use std::fs;

use super::{Folder, fleet, ranks};

/// A script that measures the page in frames of two widths.
const PROBE: &str = r#"<iframe src="page.html" width="360"></iframe><iframe src="page.html" width="1200"></iframe>
<script>onload = () => document.body.textContent = "seen " + JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, style = frame.contentWindow.getComputedStyle(page.body);
  const light = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 765;
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    paper: light(style.backgroundColor), ink: light(style.color),
    parts: [...page.querySelectorAll(".verdict, h2")].map(part => part.className || part.firstChild.textContent.trim()),
    lines: [...page.querySelectorAll("path.line")].filter(line => line.getBBox().width > 100).length,
  };
}))</script>"#;

#[test]
fn many_gpus_are_one_band_that_keeps_the_spike_and_equal_nodes_share_a_diagram() {
    let folder = Folder::new();
    fleet::write(&folder.path("run"), 12, 100, true);
    folder.report("run --html page.html");
    let page = fs::read_to_string(folder.path("page.html")).unwrap();
    for part in [
        "Highest 912 W (n0006 GPU 7)",
        "mean of 96 GPUs",
        "and 11 more with this layout",
        "n0011 (88-95)",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("src=") && !page.contains("href=") && !page.contains("url("));
}

#[test]
#[ignore = "needs Chromium"]
fn it_fits_a_phone_follows_the_colour_scheme_and_prints() {
    let folder = ranks::record(ranks::with_every_fault);
    fleet::write(&folder.path("watched"), 1, 900, true);
    folder.write("probe.html", PROBE).report("run watched --html page.html");
    let chromium = "timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-background-networking --allow-file-access-from-files";
    for (scheme, is_dark) in [(1, false), (0, true)] {
        let dom = folder.sh(&format!(
            "{chromium} --blink-settings=preferredColorScheme={scheme} --dump-dom probe.html"
        ));
        let seen = dom
            .stdout
            .split_once("seen ")
            .and_then(|(_, rest)| rest.split_once("</body>"))
            .unwrap_or_else(|| panic!("{dom:#?}"));
        for frame in serde_json::from_str::<[serde_json::Value; 2]>(seen.0).unwrap() {
            let contrast = frame["ink"].as_f64().unwrap() - frame["paper"].as_f64().unwrap();
            assert!(
                frame["overflow"] == 0 && contrast.abs() > 0.7 && (contrast > 0.0) == is_dark,
                "{frame}"
            );
            let parts = [
                "verdict warning",
                "Findings",
                "Results",
                "Cost",
                "Where the time went",
                "CPU and memory",
                "GPUs",
                "Where ranks ran",
            ];
            assert_eq!((&frame["parts"], &frame["lines"]), (&serde_json::json!(parts), &63.into()));
        }
    }
    folder.sh(&format!("{chromium} --print-to-pdf=page.pdf page.html"));
    assert!(fs::read(folder.path("page.pdf")).unwrap().starts_with(b"%PDF"));
}
