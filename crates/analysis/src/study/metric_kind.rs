//! Tells whether a result measures speed. Only such a result can be slow.

use itertools::Itertools;
use rankwise_model::bench::Better;
use regex::{Regex, regex};

use crate::task::MetricValue;

const TIME_UNITS: [&str; 21] = [
    "ns",
    "us",
    "µs",
    "μs",
    "usec",
    "ms",
    "msec",
    "millisecond",
    "microsecond",
    "nanosecond",
    "s",
    "sec",
    "second",
    "min",
    "minute",
    "h",
    "hr",
    "hour",
    "d",
    "day",
    "cycle",
];

/// The endings of rates that are written without a slash, such as GFLOPS, MHz, Gbps and MLUPS.
const RATE_ENDINGS: [&str; 7] = ["ops", "hz", "bps", "fps", "qps", "ups", "teps"];

const TIME_NAMES: [&str; 7] =
    ["time", "runtime", "walltime", "seconds", "elapsed", "duration", "latency"];

const RATE_NAMES: [&str; 5] = ["throughput", "bandwidth", "speed", "gflops", "tflops"];

const QUALITY_NAMES: [&str; 18] = [
    "loss",
    "accuracy",
    "acc",
    "error",
    "err",
    "residual",
    "perplexity",
    "ppl",
    "precision",
    "recall",
    "f1",
    "auc",
    "bleu",
    "reward",
    "mse",
    "rmse",
    "mae",
    "wer",
];

/// The names and units of sizes, energies and counts. A plural is recognised too.
const AMOUNT_WORDS: [&str; 33] = [
    "mem",
    "memory",
    "ram",
    "vram",
    "rss",
    "maxrss",
    "hwm",
    "footprint",
    "size",
    "kb",
    "mb",
    "gb",
    "tb",
    "kib",
    "mib",
    "gib",
    "tib",
    "byte",
    "kbyte",
    "mbyte",
    "gbyte",
    "megabyte",
    "gigabyte",
    "energy",
    "joule",
    "kj",
    "wh",
    "kwh",
    "power",
    "watt",
    "count",
    "iters",
    "iterations",
];
/// These mean an amount only as a unit or a whole name: `step_w` and `steps_done` say nothing.
const SHORT_AMOUNT_WORDS: [&str; 8] = ["b", "j", "w", "kw", "steps", "epochs", "niter", "its"];

/// Beside one of these words an amount may be part of a speed, as in `100 iterations took`.
const SPEED_HINTS: [&str; 8] = ["took", "rate", "bw", "perf", "s", "ms", "sec", "second"];

/// The ways in which a metric's pattern can write white space.
fn spaces_regex() -> &'static Regex {
    regex!(r"(?:\\s| )[*+?]?")
}

/// The literal text before and after the first group of a metric's pattern. Any words further away
/// belong to other numbers on the same line.
fn label_and_unit_regex() -> &'static Regex {
    regex!(r"(?<label>[\w :=/-]*)\([^?][^)]*\) ?(?<unit>[\w/%]*)")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MetricKind {
    /// A time or a rate.
    Speed,
    /// A loss, an accuracy or a share, which has nothing to do with speed.
    Quality,
    /// A size, an energy or a count, which more ranks are not expected to divide.
    Amount,
    /// A metric of no recognisable kind. It is never called slow, but it has a curve in a scaling study, because
    /// there the job itself says that it measures speed.
    Unknown,
}

impl MetricKind {
    /// Classifies a metric by its `weak-scaling`, else by its unit, else by its name, and last by
    /// the words that the program prints around the number.
    pub(super) fn of(value: &MetricValue) -> Self {
        if value.key.benchmark.is_some() || value.weak_scaling.is_some() {
            return Self::Speed;
        }
        Self::of_unit(&value.key.unit, value.better)
            .or_else(|| Self::of_name(&value.key.metric, value.better))
            .or_else(|| Self::of_pattern(value.pattern.as_deref()?, value.better))
            .unwrap_or_else(|| if is_amount(value) { Self::Amount } else { Self::Unknown })
    }

    /// Checks that a scaling study gives the metric a curve and an efficiency.
    pub(super) fn may_be_speed(self) -> bool {
        matches!(self, Self::Speed | Self::Unknown)
    }

    fn of_unit(unit: &str, better: Option<Better>) -> Option<Self> {
        match unit.trim() {
            "%" => Some(Self::Quality),
            unit => is_unit_of_speed(&unit.to_lowercase(), better?).then_some(Self::Speed),
        }
    }

    fn of_name(name: &str, better: Option<Better>) -> Option<Self> {
        let name = name.to_lowercase();
        let words = name.split(|c: char| !c.is_alphanumeric()).collect_vec();
        let has_any = |known: &[&str]| words.iter().any(|word| known.contains(word));
        match better {
            _ if has_any(&QUALITY_NAMES) => Some(Self::Quality),
            Some(Better::Lower) if has_any(&TIME_NAMES) => Some(Self::Speed),
            Some(Better::Higher) if has_any(&RATE_NAMES) => Some(Self::Speed),
            // A name such as `tokens_per_sec` is a unit.
            _ if has_any(&["per"]) => Self::of_unit(&words.join(" "), better),
            _ => None,
        }
    }

    fn of_pattern(pattern: &str, better: Option<Better>) -> Option<Self> {
        let pattern = spaces_regex().replace_all(pattern, " ");
        let printed = label_and_unit_regex().captures(&pattern)?;
        Self::of_name(&printed["label"], better).or_else(|| Self::of_unit(&printed["unit"], better))
    }
}

/// Checks for a size, an energy or a count. This comes last, because `mem_time` and `MB/s` also have the word for an amount.
fn is_amount(value: &MetricValue) -> bool {
    let pattern = spaces_regex().replace_all(value.pattern.as_deref().unwrap_or_default(), " ");
    let printed = label_and_unit_regex().captures(&pattern);
    let [label, printed_unit] =
        ["label", "unit"].map(|part| printed.as_ref().map_or("", |printed| &printed[part]));
    let texts = [&value.key.unit, printed_unit, &value.key.metric, label].map(str::to_lowercase);
    let is_among = |word: &str, known: &[&str]| {
        known.contains(&word) || word.strip_suffix('s').is_some_and(|word| known.contains(&word))
    };
    let has_word = |text: &str, known: &[&str]| {
        text.split(|c: char| !c.is_alphabetic()).any(|word| is_among(word, known))
    };
    let hints_at_speed =
        |text: &String| has_word(text, &TIME_NAMES) || has_word(text, &SPEED_HINTS);
    // Where more is better, a name such as `mem` stands for a bandwidth, and only units count.
    let relevant = if value.better == Some(Better::Higher) { &texts[..2] } else { &texts[..] };
    !texts.iter().any(hints_at_speed)
        && relevant
            .iter()
            .any(|text| has_word(text, &AMOUNT_WORDS) || SHORT_AMOUNT_WORDS.contains(&text.trim()))
}

/// Checks for a unit of time or of a rate. The direction tells `ms/step`, which is a time, from `ns/day`, which is a rate.
fn is_unit_of_speed(unit: &str, better: Better) -> bool {
    let is_time = |part: &str| {
        let part = part.trim();
        TIME_UNITS.iter().any(|&known| part == known || part.strip_suffix('s') == Some(known))
    };
    let unit = unit.replace(" per ", "/");
    let (numerator, denominators) = unit.split_once('/').unwrap_or((&unit, ""));
    match better {
        Better::Lower => is_time(numerator),
        Better::Higher => {
            denominators.split('/').any(is_time)
                || RATE_ENDINGS.iter().any(|ending| numerator.ends_with(ending))
        }
    }
}

#[cfg(test)]
mod tests {
    use Better::{Higher, Lower};
    use MetricKind::{Amount, Quality, Speed, Unknown};

    use super::*;
    use crate::task::MetricKey;

    #[test]
    fn only_times_and_rates_measure_speed() {
        for (metric, unit, better, kind) in [
            ("x", "ms/step", Lower, Speed),
            ("x", "Seconds", Lower, Speed),
            ("x", "ns/day", Higher, Speed),
            ("x", "tokens/s/GPU", Higher, Speed),
            ("x", "images per second", Higher, Speed),
            ("x", "TFLOPS", Higher, Speed),
            ("loss_time", "s", Lower, Speed),
            ("step_time", "", Lower, Speed),
            ("tokens_per_sec", "", Higher, Speed),
            ("bits_per_char", "", Lower, Unknown),
            ("peak_rss", "", Lower, Amount),
            ("min_memory", "", Lower, Amount),
            ("x", "GiB", Lower, Amount),
            ("x", "J", Lower, Amount),
            ("cg_iterations", "", Lower, Amount),
            ("mem_time", "", Lower, Speed),
            ("mem", "MB/s", Higher, Speed),
            ("mem", "", Higher, Unknown),
            ("val_loss", "", Lower, Quality),
            ("top1-acc", "", Higher, Quality),
            ("x", "%", Higher, Quality),
            ("best", "", Lower, Unknown),
            ("simulated", "ns", Higher, Unknown),
            ("drops", "1/s", Lower, Unknown),
        ] {
            let key =
                MetricKey { metric: metric.into(), unit: unit.into(), ..MetricKey::default() };
            let value = MetricValue { key, better: Some(better), ..MetricValue::default() };
            assert_eq!(MetricKind::of(&value), kind, "{metric} in {unit}");
        }
    }

    #[test]
    fn the_printed_words_tell_what_a_metric_with_a_neutral_name_measures() {
        for (pattern, better, kind) in [
            (r"val_loss=(\S+)", Lower, Quality),
            (r"time=\S+ loss:\s+([0-9.]+)", Lower, Quality),
            (r"(\d+)%", Higher, Quality),
            (r"loss=\S+ time=(\S+)", Lower, Speed),
            (r"Loop time of (\S+) on", Lower, Speed),
            (r"(\S+)\s+timesteps/s", Higher, Speed),
            (r"Memory (\S+) Mbytes", Lower, Amount),
            (r"converged in (\d+) iterations", Lower, Amount),
            (r"100 iterations took (\S+)", Lower, Unknown),
            (r"took (\S+) ms", Lower, Speed),
            (r"time=\S+ best=(\S+)", Lower, Unknown),
        ] {
            let pattern = Some(pattern.to_owned());
            let value = MetricValue { pattern, better: Some(better), ..MetricValue::default() };
            assert_eq!(MetricKind::of(&value), kind, "{:?}", value.pattern);
        }
    }
}
