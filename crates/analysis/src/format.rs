//! How numbers and lists are written, in findings and tables alike.

use std::fmt::Display;

use bytesize::ByteSize;
use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::counted;

/// Writes a value with at least four significant digits. Only extreme values get an exponent.
pub fn rate(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-6..1e15 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// Lists the first three items, and says how many more there are.
pub fn first_few(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Writes a fraction as a percentage with one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn whole_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Writes node-, core- or GPU-hours with three significant digits, and at most four decimals.
pub fn hours(count: f64) -> String {
    match count {
        ..=0.0 => "0".to_owned(),
        ..0.0001 => "<0.0001".to_owned(),
        _ => format!("{count:.*}", (2.0 - count.log10().floor()).clamp(0.0, 4.0) as usize),
    }
}

pub fn duration(seconds: f64) -> String {
    rankwise_model::duration_text(seconds, 1)
}

/// Writes a moment to the second, in UTC, since a report is read in other time zones too.
pub fn moment(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn bytes(count: f64) -> String {
    ByteSize(count as u64).display().iec().to_string()
}

/// Writes a fraction that is below a limit, so that rounding cannot lift it to that limit.
pub(crate) fn percent_rounded_down(share: f64) -> String {
    percent((1e3 * share + 1e-9).floor() / 1e3)
}

/// Returns what a finding about the worst result adds for the others that it stands for.
pub(crate) fn and_more_results(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" (and {})", counted(others, "more result")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_four_digits() {
        assert_eq!(
            [0.012345, 3.0, 46.44, 3069.4, 1_491_000.2].map(rate),
            ["0.01235", "3.000", "46.44", "3069", "1491000"]
        );
        assert_eq!([0.0, -0.25, 1.5e-9].map(rate), ["0", "-0.2500", "1.500e-9"]);
    }
}
