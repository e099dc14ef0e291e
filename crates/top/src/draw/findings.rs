//! The panel of the chosen task's findings.

use std::collections::HashMap;

use rankwise_model::finding::Finding;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use super::panels::{Canvas, Need, inner_width, inside, position_remark};
use super::style::{self, FAINT};
use crate::view::{Panel, RunView};

const ENOUGH_LINES: usize = 3;
/// A thousand nodes can all have the same finding.
const MAX_PER_CODE: usize = 5;

pub(super) fn need(run: &RunView, width: u16) -> Need {
    Need::of_panel(Panel::Findings, ENOUGH_LINES, lines(run, &run.findings(), width).len())
}

pub(super) fn draw(run: &mut RunView, canvas: &mut Canvas, area: Rect) {
    let findings = run.findings();
    let mut lines = lines(run, &findings, area.width);
    let window = run.task.findings_scroll.window(lines.len(), inside(area).height.into());
    let count = if findings.is_empty() { String::new() } else { findings.len().to_string() };
    let remarks = Vec::from_iter(position_remark(&window, lines.len()));
    canvas.frame(area, Panel::Findings, "Findings", count, remarks);
    Text::from_iter(lines.drain(window)).render(inside(area), canvas.buffer);
}

fn lines(run: &RunView, findings: &[Finding], width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut counts = HashMap::new();
    let mut omitted = 0;
    for finding in findings {
        let count = counts.entry(finding.code).or_insert(0);
        *count += 1;
        if *count <= MAX_PER_CODE {
            lines.extend(wrapped(finding, width));
        } else {
            omitted += 1;
        }
    }
    if omitted > 0 {
        lines.push(Line::styled(format!("... and {omitted} more with these codes"), FAINT));
    }
    if run.task.is_too_large_to_judge {
        let hint = "To have the profiles of this many ranks judged, run: rankwise report";
        lines.push(Line::styled(run.run.argument().add_to(hint), FAINT));
    } else if lines.is_empty() {
        let has_ended = run.chosen().is_some_and(|task| task.outcome.state.is_final());
        lines.push(Line::styled(if has_ended { "None." } else { "None so far." }, FAINT));
    }
    lines
}

/// Returns a finding as it is printed elsewhere, with its severity and code in colour.
fn wrapped(finding: &Finding, width: u16) -> Vec<Line<'static>> {
    let text = finding.to_string();
    let options = textwrap::Options::new(inner_width(width))
        .subsequent_indent("  ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(&text, options).into_iter().enumerate();
    let styled = lines.map(|(number, line)| match line.split_once("] ") {
        Some((label, rest)) if number == 0 => {
            let label = Span::styled(format!("{label}] "), style::of_severity(finding.severity));
            Line::from(vec![label, rest.to_owned().into()])
        }
        _ => Line::from(line.into_owned()),
    });
    styled.collect()
}
