//! A figure, and how it is drawn as SVG: into the page, or as a file of its own.

mod axis;
mod document;
mod plot;
mod style;
mod svg;

pub(crate) use axis::Axis;
pub use document::is_own_figure;
pub(crate) use document::{Embedded, document};
pub(crate) use style::{COLOURS, Style, colour_class};
pub(crate) use svg::shortened;

/// The x and y of a point, in the units of the axes.
pub(crate) type Point = (f64, f64);

pub(crate) struct Figure {
    /// The words from which its file's name is made.
    pub name: String,
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    /// The legend lists them in this order, and of those with one style the first lies on top.
    pub series: Vec<Series>,
    /// Says what the marks and intervals stand for.
    pub note: String,
}

/// The lines and marks that have one style, and one entry in the legend.
pub(crate) struct Series {
    style: Style,
    legend: Option<String>,
    lines: Vec<Vec<Point>>,
    marks: Vec<Mark>,
}

pub(crate) struct Mark {
    pub at: Point,
    /// The ends of its error bar.
    pub interval: Option<[Point; 2]>,
    pub tooltip: String,
}

impl Mark {
    /// Swaps x and y, for a figure whose values run from left to right.
    pub(crate) fn transposed(self) -> Self {
        let swap = |(x, y): Point| (y, x);
        Self { at: swap(self.at), interval: self.interval.map(|ends| ends.map(swap)), ..self }
    }
}

impl Series {
    pub(crate) fn lines(style: Style, lines: impl IntoIterator<Item = Vec<Point>>) -> Self {
        let lines = lines.into_iter().filter(|line| !line.is_empty()).collect();
        Self { style, legend: None, lines, marks: Vec::new() }
    }

    pub(crate) fn marks(style: Style, marks: impl IntoIterator<Item = Mark>) -> Self {
        Self { style, legend: None, lines: Vec::new(), marks: marks.into_iter().collect() }
    }

    /// Joins the marks with a line.
    #[must_use]
    pub(crate) fn joined(mut self) -> Self {
        if !self.marks.is_empty() {
            self.lines.push(self.marks.iter().map(|mark| mark.at).collect());
        }
        self
    }

    /// Gives it an entry in the legend, which is left out if the series draws nothing.
    #[must_use]
    pub(crate) fn named(self, legend: impl Into<Option<String>>) -> Self {
        Self { legend: if self.is_empty() { None } else { legend.into() }, ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.marks.is_empty()
    }

    /// A series with many marks is drawn as plain dots, which keeps the page small.
    fn is_cloud(&self) -> bool {
        self.marks.len() > 120
    }

    pub(crate) fn has_error_bars(&self) -> bool {
        !self.is_cloud() && self.marks.iter().any(|mark| mark.interval.is_some())
    }

    /// Returns every point that it draws, with the ends of the error bars.
    pub(crate) fn points(&self) -> impl Iterator<Item = Point> {
        let ends = self.marks.iter().filter_map(|mark| mark.interval).flatten();
        self.lines
            .iter()
            .flatten()
            .copied()
            .chain(self.marks.iter().map(|mark| mark.at))
            .chain(ends)
    }
}
