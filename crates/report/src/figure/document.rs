//! Puts a title, a legend and notes around a plot.

use itertools::Itertools;
use minijinja::Value;
use rankwise_analysis::Masker;
use serde::Serialize;

use super::plot::{Plot, SWATCH_WIDTH, draw_swatch};
use super::style::{INK, SOFT};
use super::svg::{FONT_SIZE, Svg, shortened, width_of};
use super::{Figure, Series};

/// Every file starts with this, which tells it from a user's own.
const SIGNATURE: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
                         <!-- Written by rankwise report, which may replace it. -->\n";
const MARGIN: f64 = 8.0;
const NOTE_SIZE: f64 = 9.5;
const MAX_LEGEND_CHARS: usize = 52;

/// A figure for the page, where the browser lays out the text around the plot.
#[derive(Serialize)]
pub(crate) struct Embedded {
    title: String,
    legend: Vec<LegendEntry>,
    width: f64,
    height: f64,
    plot: Value,
    note: String,
}

#[derive(Serialize)]
struct LegendEntry {
    swatch: Value,
    text: String,
}

impl Embedded {
    pub(crate) fn new(figure: &Figure, masker: &Masker) -> Self {
        let legend = legend_entries(figure).map(|(series, text)| {
            let mut svg = Svg::new(masker);
            draw_swatch(&mut svg, series, [1.0, 9.0]);
            LegendEntry { swatch: Value::from_safe_string(svg.markup), text: text.to_owned() }
        });
        let mut svg = Svg::new(masker);
        let plot = Plot::new(figure, masker);
        plot.draw(&mut svg);
        let [width, height] = plot.size();
        Self {
            title: figure.title.clone(),
            legend: legend.collect(),
            width,
            height,
            plot: Value::from_safe_string(svg.markup),
            note: plot.note(),
        }
    }
}

fn legend_entries(figure: &Figure) -> impl Iterator<Item = (&Series, &str)> {
    figure.series.iter().filter_map(|series| Some((series, series.legend.as_deref()?)))
}

/// Checks that the first bytes of a file are those of a figure that rankwise has written.
pub fn is_own_figure(start: &[u8]) -> bool {
    start.starts_with(SIGNATURE.as_bytes())
}

/// Writes a figure as a file of its own. Each of the `statements` below it says what a run ran, and where.
pub(crate) fn document(figure: &Figure, statements: &[String], masker: &Masker) -> String {
    let plot = Plot::new(figure, masker);
    let [width, plot_height] = plot.size();
    let mut sheet = Sheet { svg: Svg::new(masker), width, bottom: MARGIN };
    // Bold type is wider.
    sheet.paragraph(&figure.title, 14.0, width / 1.15, r#"class="title" font-weight="bold""#);
    sheet.legend(figure);
    let below_legend = format!(r#"transform="translate({MARGIN} {})""#, sheet.bottom + 2.0);
    sheet.svg.group(&below_legend, |svg| plot.draw(svg));
    sheet.bottom += plot_height + 4.0;
    for note in [&plot.note()].into_iter().chain(statements) {
        sheet.paragraph(note, NOTE_SIZE, width, &format!(r#"class="note" fill="{SOFT}""#));
    }
    let [width, height] = [width + 2.0 * MARGIN, (sheet.bottom + MARGIN).ceil()];
    format!(
        "{SIGNATURE}<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"Helvetica, Arial, sans-serif\" \
         font-size=\"{FONT_SIZE}\" fill=\"{INK}\">\n<title>{}</title>\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{}</svg>\n",
        sheet.svg.escaped(&figure.title),
        sheet.svg.markup
    )
}

/// A file's content, which is filled from the top.
struct Sheet<'a> {
    svg: Svg<'a>,
    width: f64,
    /// The lower edge of what has been written.
    bottom: f64,
}

impl Sheet<'_> {
    fn paragraph(&mut self, text: &str, font_size: f64, width: f64, attributes: &str) {
        let attributes = format!(r#"{attributes} font-size="{font_size}""#);
        // A line break could part a secret from its name, so the text is masked as a whole.
        for line in wrapped(&self.svg.masker.text(text), width / font_size) {
            self.svg.text([MARGIN, self.bottom + font_size], &attributes, &line);
            self.bottom += (1.3 * font_size).round();
        }
        self.bottom += 2.0;
    }

    /// Writes the legend in rows above the plot, where it cannot cover any data.
    fn legend(&mut self, figure: &Figure) {
        const ROW_HEIGHT: f64 = 18.0;
        let mut used = f64::INFINITY;
        for (series, text) in legend_entries(figure) {
            let text = shortened(text, MAX_LEGEND_CHARS, self.svg.masker);
            let width = SWATCH_WIDTH + width_of(&text, FONT_SIZE);
            if used + width > self.width {
                used = 0.0;
                self.bottom += ROW_HEIGHT;
            }
            let middle = self.bottom - ROW_HEIGHT / 2.0;
            draw_swatch(&mut self.svg, series, [MARGIN + used, middle]);
            self.svg.text([MARGIN + used + SWATCH_WIDTH, middle + 4.0], r#"class="legend""#, &text);
            used += width + 10.0;
        }
    }
}

/// Breaks a text into lines of `ems` times the font's size. A long path is broken too.
fn wrapped(text: &str, ems: f64) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split_whitespace() {
        for piece in word.chars().collect_vec().chunks(ems as usize).map(String::from_iter) {
            match lines.last_mut() {
                Some(line) if width_of(&format!("{line} {piece}"), 1.0) <= ems => {
                    *line += &format!(" {piece}");
                }
                _ => lines.push(piece),
            }
        }
    }
    lines
}
