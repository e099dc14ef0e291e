//! Gathers samples, and writes them grouped by metric. The collector refuses a file in which a
//! metric is split or a series appears twice.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Metric {
    pub name: &'static str,
    pub help: &'static str,
}

/// The name and the value of a label.
pub(super) type Label<'a> = (&'static str, &'a str);

pub(super) struct Exposition {
    /// The labels that every series has, as they are written.
    common_labels: Vec<String>,
    series: IndexMap<Metric, IndexMap<String, f64>>,
}

impl Exposition {
    pub(super) fn new(common_labels: &[Label]) -> Self {
        Self { common_labels: written(common_labels).collect(), series: IndexMap::new() }
    }

    /// Adds a sample, unless its value is unknown or its series has one already.
    pub(super) fn add(&mut self, metric: Metric, labels: &[Label], value: impl Into<Option<f64>>) {
        if let Some(value) = value.into().filter(|value| value.is_finite()) {
            let labels = self.common_labels.iter().cloned().chain(written(labels)).join(",");
            self.series.entry(metric).or_default().entry(labels).or_insert(value);
        }
    }
}

/// To Prometheus, an empty label is the same as none.
fn written(labels: &[Label]) -> impl Iterator<Item = String> {
    labels.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
        let escaped = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        format!("{name}=\"{escaped}\"")
    })
}

impl fmt::Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (Metric { name, help }, series) in &self.series {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, value) in series {
                writeln!(f, "{name}{{{labels}}} {value}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_escaped_and_each_series_is_written_once_under_its_metric() {
        let [one, other] = ["one", "other_total"].map(|name| Metric { name, help: "Help." });
        let mut exposition = Exposition::new(&[("host", "n1")]);
        exposition.add(one, &[("part", "/a \"b\"\\\n")], 1.5);
        exposition.add(other, &[("part", "")], 2.0);
        exposition.add(other, &[], 3.0);
        exposition.add(one, &[("part", "unknown")], f64::NAN);
        exposition.add(one, &[], 4e12);
        let expected = r#"# HELP one Help.
# TYPE one gauge
one{host="n1",part="/a \"b\"\\\n"} 1.5
one{host="n1"} 4000000000000
# HELP other_total Help.
# TYPE other_total counter
other_total{host="n1"} 2
"#;
        assert_eq!(exposition.to_string(), expected);
    }
}
