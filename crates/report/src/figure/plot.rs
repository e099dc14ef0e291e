//! Draws a figure's axes and series.

use itertools::Itertools;
use rankwise_analysis::Masker;

use super::style::{INK, RULE, SOFT, Style};
use super::svg::{FONT_SIZE, Pixel, Svg, polyline, shortened, width_of};
use super::{Axis, Figure, Mark, Point, Series};

/// At the width of a journal's column, this makes the text about 7 points high.
const WIDTH: f64 = 420.0;
const RIGHT_MARGIN: f64 = 18.0;
const MIN_DATA_WIDTH: f64 = 250.0;
const DATA_HEIGHT: f64 = 210.0;
const CATEGORY_HEIGHT: f64 = 26.0;
const MAX_LABEL_CHARS: usize = 44;
pub(super) const SWATCH_WIDTH: f64 = 30.0;
const CROSS: &str = "m-3.5-3.5l7 7m0-7l-7 7";
/// Round ends make a line of a single point visible.
const ROUND_LINES: &str = r#"stroke-linecap="round" stroke-linejoin="round""#;

/// A figure with the pixels between which its data lie.
pub(super) struct Plot<'a> {
    figure: &'a Figure,
    y_labels: Vec<String>,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

impl<'a> Plot<'a> {
    pub(super) fn new(figure: &'a Figure, masker: &Masker) -> Self {
        let y_labels = figure.y.ticks.iter().map(|(_, it)| shortened(it, MAX_LABEL_CHARS, masker));
        let y_labels = y_labels.collect_vec();
        let widest = y_labels.iter().map(|label| width_of(label, FONT_SIZE)).fold(24.0, f64::max);
        let left = (widest + if figure.y.title.is_empty() { 10.0 } else { 28.0 }).ceil();
        let height = match figure.y.has_categories() {
            true => (CATEGORY_HEIGHT * y_labels.len() as f64).max(DATA_HEIGHT * 2.0 / 3.0),
            false => DATA_HEIGHT,
        };
        let right = (WIDTH - RIGHT_MARGIN).max(left + MIN_DATA_WIDTH);
        Self { figure, y_labels, left, right, top: 10.0, bottom: 10.0 + height }
    }

    pub(super) fn size(&self) -> Pixel {
        [self.right + RIGHT_MARGIN, self.bottom + 42.0]
    }

    /// Returns the figure's note, with a warning if an axis leaves values out.
    pub(super) fn note(&self) -> String {
        let Figure { series, note, .. } = self.figure;
        let mut marks = series.iter().flat_map(|series| &series.marks);
        let detailed =
            series.iter().filter(|it| !it.is_cloud() && !matches!(it.style, Style::Band(_)));
        let mut points = detailed.flat_map(Series::points);
        if marks.any(|mark| !self.includes(mark.at)) {
            format!("{note} A cross stands for a value beyond the axis.")
        } else if points.any(|point| !self.includes(point)) {
            format!("{note} Values beyond the axis are drawn at its edge.")
        } else {
            note.clone()
        }
    }

    fn includes(&self, (x, y): Point) -> bool {
        self.figure.x.includes(x) && self.figure.y.includes(y)
    }

    pub(super) fn draw(&self, svg: &mut Svg) {
        self.draw_axes(svg);
        let drawn = self.figure.series.iter().filter(|series| !series.is_empty());
        svg.group(ROUND_LINES, |svg| {
            for series in drawn.rev().sorted_by_key(|series| series.style.layer()) {
                svg.group(&series.style.group(), |svg| self.draw_series(svg, series));
            }
        });
    }

    fn draw_axes(&self, svg: &mut Svg) {
        let Self { figure: Figure { x, y, .. }, left, right, top, bottom, .. } = *self;
        let rows = y.ticks.iter().map(|&(value, _)| self.y_pixel(value)).collect_vec();
        let columns = x.ticks.iter().map(|&(value, _)| self.x_pixel(value)).collect_vec();
        let mut grid = rows.iter().map(|&row| polyline([[left, row], [right, row]])).join("");
        if y.has_categories() {
            grid.extend(columns.iter().map(|&column| polyline([[column, top], [column, bottom]])));
        }
        svg.path(&format!(r#"class="rule" stroke="{RULE}" stroke-width=".8""#), &grid);
        let mut frame = polyline([[left, top], [left, bottom], [right, bottom]]);
        frame.extend(columns.iter().map(|&column| polyline([[column, bottom]]) + "v4"));
        svg.path(&format!(r#"class="frame" stroke="{SOFT}" fill="none""#), &frame);

        svg.group(&format!(r#"class="labels" fill="{INK}" text-anchor="middle""#), |svg| {
            for (label, row) in self.y_labels.iter().zip(rows) {
                svg.text([left - 6.0, row + 4.0], r#"text-anchor="end""#, label);
            }
            let mut free_from = f64::MIN;
            for ((_, label), column) in x.ticks.iter().zip(columns) {
                let half_width = width_of(label, FONT_SIZE) / 2.0;
                if column - half_width >= free_from {
                    svg.text([column, bottom + 18.0], "", label);
                    free_from = column + half_width + 2.0;
                }
            }
            let [x_title, y_title] = [x, y].map(|axis| title_of(axis, svg.masker));
            svg.text([left.midpoint(right), bottom + 36.0], "", &x_title);
            svg.text([-top.midpoint(bottom), 13.0], r#"transform="rotate(-90)""#, &y_title);
        });
    }

    fn draw_series(&self, svg: &mut Svg, series: &Series) {
        let Series { style, lines, marks, .. } = series;
        let line = |points: &Vec<Point>| polyline(points.iter().map(|&it| self.pixel(it))) + "h0";
        svg.path(&style.line(!marks.is_empty()), &lines.iter().map(line).join(""));
        let (marks, beyond): (Vec<_>, Vec<_>) = marks.iter().partition(|it| self.includes(it.at));
        let crosses = beyond.iter().map(|it| polyline([self.pixel(it.at).map(f64::round)]) + CROSS);
        svg.path(r#"stroke-width="1.4""#, &crosses.unique().join(""));
        if series.is_cloud() {
            // Dots that are less than two pixels apart look like one.
            let cell = |mark: &Mark| self.pixel(mark.at).map(|it| 2 * (it / 2.0).round() as i32);
            let dots =
                marks.into_iter().map(cell).unique().map(|[x, y]| format!("M{x} {y}h.1")).join("");
            let opacity = if matches!(style, Style::Baseline(_)) { 0.25 } else { 0.65 };
            svg.path(&format!(r#"stroke-width="4.5" opacity="{opacity}""#), &dots);
        } else if !marks.is_empty() {
            let bars = marks.iter().filter_map(|mark| self.error_bar(mark)).join("");
            svg.path(r#"class="bars" stroke-width="1.1""#, &bars);
            svg.group(style.mark(), |svg| {
                for mark in marks {
                    let shape = polyline([self.pixel(mark.at)]) + style.shape();
                    svg.path_with_tooltip(&shape, &mark.tooltip);
                }
            });
        }
    }

    fn error_bar(&self, mark: &Mark) -> Option<String> {
        let ends = mark.interval?.map(|end| self.pixel(end));
        let cap = if self.figure.y.has_categories() { "m0-3v6" } else { "m-3 0h6" };
        Some(polyline(ends) + &ends.map(|end| polyline([end]) + cap).concat())
    }

    fn pixel(&self, (x, y): Point) -> Pixel {
        [self.x_pixel(x), self.y_pixel(y)]
    }

    fn x_pixel(&self, value: f64) -> f64 {
        self.left + (self.right - self.left) * self.figure.x.fraction(value)
    }

    /// Numbers grow upwards, but a list of categories is read from the top.
    fn y_pixel(&self, value: f64) -> f64 {
        let distance = (self.bottom - self.top) * self.figure.y.fraction(value);
        if self.figure.y.has_categories() { self.top + distance } else { self.bottom - distance }
    }
}

fn title_of(axis: &Axis, masker: &Masker) -> String {
    let scale = if axis.is_logarithmic() { ", log scale" } else { "" };
    shortened(&axis.title, 40 - scale.len(), masker) + scale
}

/// Draws the sample of a series that stands in the legend, from `left` to the right.
pub(super) fn draw_swatch(svg: &mut Svg, series: &Series, [left, middle]: Pixel) {
    let Series { style, lines, marks, .. } = series;
    let right = left + SWATCH_WIDTH - 4.0;
    svg.group(&format!("{} {ROUND_LINES}", style.group()), |svg| {
        if let Style::Band(_) = style {
            let [top, bottom] = [middle - 4.0, middle + 4.0];
            svg.path(
                "",
                &(polyline([[left, top], [right, top], [right, bottom], [left, bottom]]) + "z"),
            );
        } else if !lines.is_empty() {
            svg.path(&style.line(!marks.is_empty()), &polyline([[left, middle], [right, middle]]));
        }
        if !marks.is_empty() {
            svg.path(style.mark(), &(polyline([[left.midpoint(right), middle]]) + style.shape()));
        }
    });
}
