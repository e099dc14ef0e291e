//! Lays out a plot, which the template then draws as SVG.

use itertools::Itertools;
use serde::Serialize;

/// The pixels at which the axes start and end, within the template's view box of 400 by 230.
const X_PIXELS: [f64; 2] = [52.0, 388.0];
const Y_PIXELS: [f64; 2] = [192.0, 10.0];

/// The x and y of a point, in the units of the axes.
pub(super) type Point = (f64, f64);

pub(super) struct Axis {
    title: String,
    ticks: Vec<f64>,
    min: f64,
    max: f64,
    pub is_logarithmic: bool,
}

impl Axis {
    /// Makes an axis from 0 to at least `max`, in round steps.
    pub(super) fn from_zero(title: &str, max: f64) -> Self {
        let max = if max > 0.0 { max } else { 1.0 };
        let power = 10f64.powf((max / 5.0).log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power * 6.0 >= max);
        let step = factor.unwrap_or(10.0) * power;
        let steps = (max / step - 1e-9).ceil().clamp(1.0, 10.0);
        let ticks = (0..=steps as u32).map(|count| f64::from(count) * step).collect();
        Self { title: title.to_owned(), ticks, min: 0.0, max: steps * step, is_logarithmic: false }
    }

    #[must_use]
    pub(super) fn ending_at(mut self, max: f64) -> Self {
        self.ticks.retain(|&tick| tick <= max);
        Self { max, ..self }
    }

    /// Makes an axis with a tick at each count that has room. It is logarithmic if they lie far apart.
    pub(super) fn of_counts(title: &str, counts: impl Iterator<Item = u32>) -> Self {
        let counts = counts.sorted().dedup().map(f64::from).collect_vec();
        let min = counts[0];
        let max = counts[counts.len() - 1];
        let is_logarithmic = max > 8.0 * min;
        let mut axis =
            Self { title: title.to_owned(), ticks: Vec::new(), min, max, is_logarithmic };
        for count in counts {
            let has_room = |&last: &f64| axis.fraction(count) - axis.fraction(last) > 0.08;
            if axis.ticks.last().is_none_or(has_room) {
                axis.ticks.push(count);
            }
        }
        axis
    }

    /// Makes an axis of whole powers of ten that includes `min` and `max`.
    pub(super) fn logarithmic(title: &str, min: f64, max: f64) -> Self {
        let powers = min.log10().floor() as i32..=max.log10().ceil() as i32;
        let ticks = powers.map(|power| 10f64.powi(power)).collect_vec();
        Self {
            title: title.to_owned(),
            min: ticks[0],
            max: ticks[ticks.len() - 1],
            ticks,
            is_logarithmic: true,
        }
    }

    /// Returns how far along the axis `value` lies, from 0 to 1.
    fn fraction(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic { value.log2() } else { value };
        let fraction = (scaled(value) - scaled(self.min)) / (scaled(self.max) - scaled(self.min));
        if fraction.is_finite() { fraction.clamp(0.0, 1.0) } else { 0.0 }
    }

    fn pixel(&self, value: f64, [start, end]: [f64; 2]) -> f64 {
        (10.0 * (start + (end - start) * self.fraction(value))).round() / 10.0
    }

    fn labelled_ticks(&self, pixels: [f64; 2]) -> Vec<Tick> {
        let tick = |&value: &f64| Tick { pixel: self.pixel(value, pixels), label: label(value) };
        self.ticks.iter().map(tick).collect()
    }
}

fn label(value: f64) -> String {
    let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) =
        prefixes.into_iter().find(|(size, _)| value >= 10.0 * size).unwrap_or((1.0, ""));
    // Single precision drops the rounding error of the steps.
    format!("{}{prefix}", (value / size) as f32)
}

/// Returns the style sheet's class for the colour of one of several lines or ranks.
pub(super) fn colour_class(number: usize) -> String {
    format!("c{}", number % 8)
}

#[derive(Serialize)]
struct Tick {
    pixel: f64,
    label: String,
}

#[derive(Serialize)]
struct Line {
    class: String,
    path: String,
    legend: Option<String>,
}

#[derive(Serialize)]
struct Dot {
    x: f64,
    y: f64,
    class: String,
    tooltip: String,
}

#[derive(Serialize)]
pub(super) struct Plot {
    title: String,
    pub caption: Option<String>,
    x_title: String,
    y_title: String,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    lines: Vec<Line>,
    dots: Vec<Dot>,
    #[serde(skip)]
    axes: [Axis; 2],
}

impl Plot {
    pub(super) fn new(title: String, x: Axis, y: Axis) -> Self {
        Self {
            title,
            caption: None,
            x_title: x.title.clone(),
            y_title: y.title.clone(),
            x_ticks: x.labelled_ticks(X_PIXELS),
            y_ticks: y.labelled_ticks(Y_PIXELS),
            lines: Vec::new(),
            dots: Vec::new(),
            axes: [x, y],
        }
    }

    /// Adds a line, which has gaps between its `segments`.
    pub(super) fn add_line(
        &mut self,
        class: &str,
        legend: Option<String>,
        segments: impl IntoIterator<Item = Vec<Point>>,
    ) {
        let mut path = String::new();
        for segment in segments.into_iter().filter(|points| !points.is_empty()) {
            let pixels = segment.into_iter().map(|point| self.pixels(point));
            // `h0` makes a segment of a single point visible.
            path += &format!("M{}h0", pixels.map(|[x, y]| format!("{x} {y}")).join(" "));
        }
        self.lines.push(Line { class: class.to_owned(), path, legend });
    }

    pub(super) fn add_dot(&mut self, class: &str, point: Point, tooltip: String) {
        let [x, y] = self.pixels(point);
        self.dots.push(Dot { x, y, class: class.to_owned(), tooltip });
    }

    fn pixels(&self, (x, y): Point) -> [f64; 2] {
        [self.axes[0].pixel(x, X_PIXELS), self.axes[1].pixel(y, Y_PIXELS)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_reach_the_highest_value() {
        let labels = |max| Axis::from_zero("", max).ticks.into_iter().map(label).join(" ");
        assert_eq!(labels(100.0), "0 20 40 60 80 100");
        assert_eq!(labels(0.31), "0 0.1 0.2 0.3 0.4");
        assert_eq!(labels(71_000.0), "0 20k 40k 60k 80k");
    }
}
