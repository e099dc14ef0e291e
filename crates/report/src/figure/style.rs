//! How each kind of series looks. Shapes and dashes tell series apart where there is no colour.
//!
//! The colours are attributes, which every program that reads SVG understands. The page's style
//! sheet overrides them by class, for its dark scheme.

/// The light scheme's colours of `page.css`.
pub(crate) const COLOURS: [&str; 8] =
    ["#0969da", "#c4500a", "#1a7f37", "#8250df", "#bf3989", "#0a7d8c", "#8a6d00", "#59636e"];
pub(super) const INK: &str = "#1b1f24";
pub(super) const SOFT: &str = "#57606a";
pub(super) const RULE: &str = "#d8dce1";

/// Paths that start at a mark's centre: a circle, a triangle, a square, a diamond, and so on.
const SHAPES: [&str; 8] = [
    "m-3.6 0a3.6 3.6 0 1 0 7.2 0a3.6 3.6 0 1 0-7.2 0",
    "m0-5.2l4.8 8.2h-9.6z",
    "m-3.5-3.5h7v7h-7z",
    "m0-5.2l4.4 5.2-4.4 5.2-4.4-5.2z",
    "m0 5.2l4.8-8.2h-9.6z",
    "m-1.2-4h2.4v2.8h2.8v2.4h-2.8v2.8h-2.4v-2.8h-2.8v-2.4h2.8z",
    "m-4.4 0l7.2 4.2v-8.4z",
    "m4.4 0l-7.2 4.2v-8.4z",
];
const RING: &str = "m-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0";
const DASHES: [&str; 8] =
    ["none", "8 4", "1 3.5", "8 3.5 1 3.5", "4 4", "14 4", "8 3.5 1 3.5 1 3.5", "14 4 4 4"];

/// The number in a style chooses the colour, the shape and the dashes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Measured(usize),
    /// The baseline's counterpart of a measured series.
    Baseline(usize),
    /// The area around a measured series, or around all of them.
    Band(Option<usize>),
    Mean,
    Ideal,
    /// Curves that only give the context for the others.
    Background,
    /// A ring around the best mark.
    Best,
}

/// Returns the style sheet's class for the colour of one of several lines or ranks.
pub(crate) fn colour_class(number: usize) -> String {
    format!("c{}", number % COLOURS.len())
}

impl Style {
    fn number(self) -> Option<usize> {
        match self {
            Self::Measured(number) | Self::Baseline(number) | Self::Band(Some(number)) => {
                Some(number % COLOURS.len())
            }
            _ => None,
        }
    }

    fn colour(self) -> &'static str {
        match self {
            Self::Mean | Self::Best => INK,
            _ => self.number().map_or(SOFT, |number| COLOURS[number]),
        }
    }

    /// Series in a higher layer are drawn over those in a lower one.
    pub(super) fn layer(self) -> u8 {
        match self {
            Self::Background => 0,
            Self::Band(_) => 1,
            Self::Ideal | Self::Baseline(_) | Self::Mean => 2,
            Self::Measured(_) => 3,
            Self::Best => 4,
        }
    }

    /// Returns the attributes of the group that holds the series.
    pub(super) fn group(self) -> String {
        let (kind, more) = match self {
            Self::Measured(_) => ("measured", ""),
            Self::Baseline(_) => ("baseline", ""),
            Self::Band(_) => ("band", r#" opacity=".22""#),
            Self::Mean => ("mean", ""),
            Self::Ideal => ("ideal", ""),
            Self::Background => ("background", r#" opacity=".35""#),
            Self::Best => ("best", ""),
        };
        let class = self.number().map_or(String::new(), |it| format!(" {}", colour_class(it)));
        format!(r#"class="series {kind}{class}" stroke="{0}" fill="{0}"{more}"#, self.colour())
    }

    /// Returns the attributes of a line. One that has marks needs no dashes to be told from the others.
    pub(super) fn line(self, has_marks: bool) -> String {
        let (width, dashes) = match self {
            Self::Band(_) => return r#"class="line" stroke-width=".6""#.to_owned(),
            Self::Measured(number) if !has_marks => (1.6, DASHES[number % DASHES.len()]),
            Self::Measured(_) | Self::Mean | Self::Best => (1.6, "none"),
            Self::Baseline(_) => (1.2, "5 4"),
            Self::Ideal => (1.4, "1 4"),
            Self::Background => (0.8, "none"),
        };
        format!(r#"class="line" fill="none" stroke-width="{width}" stroke-dasharray="{dashes}""#)
    }

    pub(super) fn mark(self) -> &'static str {
        match self {
            Self::Best => r#"fill="none" stroke-width="1.5""#,
            Self::Baseline(_) => r##"class="hollow" fill="#fff" stroke-width="1.2""##,
            _ => r#"stroke="none""#,
        }
    }

    pub(super) fn shape(self) -> &'static str {
        if self == Self::Best { RING } else { SHAPES[self.number().unwrap_or(0)] }
    }
}
