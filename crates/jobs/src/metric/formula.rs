//! The arithmetic by which a metric is computed from others.

use std::fmt;
use std::str::FromStr;

use exmex::{BinOp, Express, FlatEx, MakeOperators, MatchLiteral, Operator};
use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Debug, Clone, SerializeDisplay, DeserializeFromStr)]
pub(super) struct Formula {
    text: String,
    expression: Box<FlatEx<f64, Operators, Numbers>>,
}

/// There is no `^`, since programs disagree on what `-x^2` is.
#[derive(Debug, Clone)]
struct Operators;

impl MakeOperators<f64> for Operators {
    fn make<'a>() -> Vec<Operator<'a, f64>> {
        let binary = |apply, prio| BinOp { apply, prio, is_commutative: false };
        vec![
            Operator::make_bin("+", binary(|a, b| a + b, 0)),
            Operator::make_bin_unary("-", binary(|a, b| a - b, 0), |a| -a),
            Operator::make_bin("*", binary(|a, b| a * b, 1)),
            Operator::make_bin("/", binary(|a, b| a / b, 1)),
            Operator::make_unary("abs", f64::abs),
            Operator::make_unary("sqrt", f64::sqrt),
            Operator::make_unary("exp", f64::exp),
            Operator::make_unary("ln", f64::ln),
            Operator::make_unary("log10", f64::log10),
        ]
    }
}

/// Finds numbers with an exponent too, such as `1e-9`.
#[derive(Debug, Clone)]
struct Numbers;

impl MatchLiteral for Numbers {
    fn is_literal(text: &str) -> Option<&str> {
        if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return None;
        }
        let longest =
            text.find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c)).unwrap_or(text.len());
        (1..=longest).rev().map(|end| &text[..end]).find(|start| start.parse::<f64>().is_ok())
    }
}

impl Formula {
    const MAX_BYTES: usize = 1024;

    /// Returns the names that the formula uses.
    pub(super) fn names(&self) -> &[String] {
        self.expression.var_names()
    }

    /// Computes the formula from a value for each of its [`names`](Self::names).
    pub(super) fn evaluate(&self, values: &[f64]) -> f64 {
        self.expression.eval(values).unwrap_or(f64::NAN)
    }
}

impl FromStr for Formula {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > Self::MAX_BYTES {
            return Err(format!(
                "a formula can have at most {} bytes. Split it into several metrics.",
                Self::MAX_BYTES
            ));
        }
        let expression = FlatEx::parse(text).map_err(|_| {
            format!(
                "'{text}' is not a formula. Use numbers, names, parentheses, + - * /, abs, sqrt, exp, ln \
                 and log10. Put a name that has a dash or a dot into braces, as in {{step-time}}."
            )
        })?;
        Ok(Self { text: text.to_owned(), expression: expression.into() })
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn operators_bind_as_in_arithmetic() {
        for (text, value) in [
            ("8 / x * 4", 16.0),
            ("8 / x / 4", 1.0),
            ("8 - x - 4", 2.0),
            ("8 - x + 4", 10.0),
            ("x - 8 + 4", -2.0),
            ("x / 8 * 4", 1.0),
            ("1 + x * -(3 - 1)", -3.0),
            ("x * 1e-3+1", 1.002),
            ("sqrt(8 * x) + ln(exp(x))", 6.0),
            ("expected * 3", 6.0),
            ("{step-time} * 3", 6.0),
        ] {
            assert_eq!(text.parse::<Formula>().unwrap().evaluate(&[2.0]), value, "{text}");
        }
    }

    #[test]
    fn text_that_is_no_formula_is_refused() {
        for text in ["", "x ^ 2", "x y", "(x", "x +", "log(x)", "2x", "x, 2"] {
            assert!(text.parse::<Formula>().is_err(), "{text}");
        }
    }

    #[test]
    fn no_short_text_makes_the_parser_panic() {
        let tokens = ["x", "1", ".", "(", ")", "{", "}", "-", "*", ",", " ", "exp", "é"];
        let texts = std::iter::repeat_n(tokens, 4).multi_cartesian_product().map(|it| it.concat());
        let formulas = texts.filter_map(|text| text.parse::<Formula>().ok());
        assert!(
            formulas
                .map(|it| it.evaluate(&vec![1.0; it.names().len()]))
                .filter(|it| it.is_finite())
                .count()
                > 100
        );
    }
}
