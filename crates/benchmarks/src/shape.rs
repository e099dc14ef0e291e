//! The size of a grid or matrix.

use std::fmt;
use std::str::FromStr;

use rankwise_model::ParseError;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    /// The limit on rows and columns. Checks hold a few rows at a time, so it bounds their memory.
    pub const LONGEST_SIDE: usize = 1 << 20;

    pub fn square(side: usize) -> Self {
        Self { rows: side, columns: side }
    }

    pub fn cells(self) -> usize {
        self.rows * self.columns
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows }
    }
}

/// Parses `R,C`, `RxC`, or one number for a square.
impl FromStr for Shape {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let side = |digits: &str| match digits.trim().parse() {
            Ok(side @ 1..=Self::LONGEST_SIDE) => Ok(side),
            _ => Err(ParseError::new(text, "ROWS,COLUMNS with sides from 1 to 1048576")),
        };
        let (rows, columns) = text.split_once([',', 'x', 'X']).unwrap_or((text, text));
        Ok(Self { rows: side(rows)?, columns: side(columns)? })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_agree() {
        for text in ["30,40", "30x40", "30 X 40", " 30, 40"] {
            assert_eq!(text.parse(), Ok(Shape { rows: 30, columns: 40 }));
        }
        assert_eq!("7".parse(), Ok(Shape::square(7)));
    }

    #[test]
    fn empty_overlong_and_three_sided_shapes_are_refused() {
        for text in ["0,4", "1048577", "1,2,3", "", "4,"] {
            assert!(text.parse::<Shape>().is_err(), "{text}");
        }
    }
}
