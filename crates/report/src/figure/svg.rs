//! Writes SVG elements. All text passes through here, and is masked and escaped.

use itertools::Itertools;
use minijinja::HtmlEscape;
use rankwise_analysis::Masker;

use crate::table::printable;

pub(super) const FONT_SIZE: f64 = 12.0;

/// A position in pixels from the top left corner.
pub(super) type Pixel = [f64; 2];

pub(super) struct Svg<'a> {
    pub masker: &'a Masker,
    pub markup: String,
}

impl<'a> Svg<'a> {
    pub(super) fn new(masker: &'a Masker) -> Self {
        Self { masker, markup: String::new() }
    }

    pub(super) fn escaped(&self, text: &str) -> String {
        // XML has no way to write control characters or these two.
        let text = printable(&self.masker.text(text)).replace(['\u{fffe}', '\u{ffff}'], " ");
        HtmlEscape(&text).to_string()
    }

    pub(super) fn text(&mut self, at: Pixel, attributes: &str, text: &str) {
        let [x, y] = at.map(rounded);
        self.markup +=
            &format!(r#"<text x="{x}" y="{y}" {attributes}>{}</text>"#, self.escaped(text));
    }

    pub(super) fn path(&mut self, attributes: &str, data: &str) {
        if !data.is_empty() {
            self.markup += &format!(r#"<path {attributes} d="{data}"/>"#);
        }
    }

    pub(super) fn path_with_tooltip(&mut self, data: &str, tooltip: &str) {
        let tooltip = self.escaped(tooltip);
        self.markup += &format!(r#"<path d="{data}"><title>{tooltip}</title></path>"#);
    }

    pub(super) fn group(&mut self, attributes: &str, draw: impl FnOnce(&mut Self)) {
        self.markup += &format!("<g {attributes}>");
        draw(self);
        self.markup += "</g>\n";
    }
}

/// Cuts a text to `max_chars`. It is masked first, since a secret that was cut would not be recognised.
pub(crate) fn shortened(text: &str, max_chars: usize, masker: &Masker) -> String {
    let text = masker.text(text);
    if text.chars().count() <= max_chars {
        return text;
    }
    text.chars().take(max_chars - 1).chain(['…']).collect()
}

/// Returns the path data of a line through `pixels`. A single one leaves a path at that position.
pub(super) fn polyline(pixels: impl IntoIterator<Item = Pixel>) -> String {
    let pixels = pixels.into_iter().map(|pixel| pixel.map(rounded)).dedup();
    format!("M{}", pixels.map(|[x, y]| format!("{x} {y}")).join(" "))
}

fn rounded(coordinate: f64) -> f64 {
    (10.0 * coordinate).round() / 10.0
}

/// Estimates a text's width. The reader's font is not known, so this suits a wide one.
pub(super) fn width_of(text: &str, font_size: f64) -> f64 {
    let ems = |c: char| match c {
        ' ' | '.' | ',' | ':' | ';' | 'i' | 'l' | 'j' | '/' | '\'' => 0.33,
        'f' | 't' | 'r' | '(' | ')' | '[' | ']' | '-' => 0.42,
        'm' | 'w' | 'M' | 'W' | '=' | '%' | '±' | '×' => 0.9,
        '\u{2e80}'.. => 1.0,
        _ => 0.64,
    };
    font_size * text.chars().map(ems).sum::<f64>()
}
