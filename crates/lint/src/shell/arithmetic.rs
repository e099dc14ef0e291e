//! The part of the shell's arithmetic that scripts use to count ranks and to index arrays:
//! `+ - * / %` and parentheses.

use std::iter::Peekable;

const MAX_NESTING: u32 = 16;

/// Splits an expression into names, numbers and single other characters.
pub(super) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let first = text.chars().next()?;
        let word = text.find(|character| !is_in_name(character)).unwrap_or(text.len());
        let token;
        (token, text) = text.split_at(word.max(first.len_utf8()));
        Some(token)
    })
}

pub(super) fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_in_name)
}

/// Computes an expression without names. Returns `None` for any other operator, and on overflow.
pub(super) fn evaluate(text: &str) -> Option<i64> {
    let mut tokens = tokens(text).peekable();
    let result = sum(&mut tokens, 0)?;
    tokens.next().is_none().then_some(result)
}

fn sum<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: u32) -> Option<i64> {
    let mut result = product(tokens, depth)?;
    while let Some(operator) = tokens.next_if(|&token| ["+", "-"].contains(&token)) {
        let term = product(tokens, depth)?;
        result = if operator == "+" { result.checked_add(term) } else { result.checked_sub(term) }?;
    }
    Some(result)
}

fn product<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: u32) -> Option<i64> {
    let mut result = factor(tokens, depth)?;
    while let Some(operator) = tokens.next_if(|&token| ["*", "/", "%"].contains(&token)) {
        let factor = factor(tokens, depth)?;
        result = match operator {
            "*" => result.checked_mul(factor),
            "/" => result.checked_div(factor),
            _ => result.checked_rem(factor),
        }?;
    }
    Some(result)
}

fn factor<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: u32) -> Option<i64> {
    match tokens.next()? {
        _ if depth > MAX_NESTING => None,
        "-" => factor(tokens, depth + 1)?.checked_neg(),
        "(" => sum(tokens, depth + 1).filter(|_| tokens.next() == Some(")")),
        octal if octal.starts_with('0') => i64::from_str_radix(octal, 8).ok(),
        decimal => decimal.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_arithmetic_is_computed() {
        assert_eq!(
            ["2 + 3*4", "(7-1) / 4 % 3", "-010"].map(evaluate),
            [Some(14), Some(1), Some(-8)]
        );
        for text in ["1/0", "2**3", "1 < 2", "(1", "", "9223372036854775807+1", "x"] {
            assert_eq!(evaluate(text), None, "{text}");
        }
    }
}
