//! Reads the parts of `job.json` that share their type with the job file.
//!
//! A job file must refuse an unknown key, which is a typo. In a record, a later release has added it.

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::{Metric, Resources};

type Table = Map<String, Value>;

/// Reads the metrics. Each remembers its unknown keys, since it cannot be evaluated without them.
pub fn metrics<'de, D: Deserializer<'de>>(json: D) -> Result<IndexMap<String, Metric>, D::Error> {
    let metric = |(name, table)| {
        let (metric, unknown_keys) =
            without_unknown_keys::<Metric>(table).map_err(Error::custom)?;
        Ok((name, metric.with_unknown_keys(unknown_keys)))
    };
    IndexMap::<String, Table>::deserialize(json)?.into_iter().map(metric).collect()
}

pub fn resources<'de, D: Deserializer<'de>>(json: D) -> Result<Resources, D::Error> {
    let (resources, _) = without_unknown_keys(Table::deserialize(json)?).map_err(Error::custom)?;
    Ok(resources)
}

/// Reads a table without the keys whose name or value `T` refuses, and lists those that were set.
fn without_unknown_keys<T: DeserializeOwned>(table: Table) -> serde_json::Result<(T, Vec<String>)> {
    if let Ok(whole) = T::deserialize(&table) {
        return Ok((whole, Vec::new()));
    }
    let mut known = Table::new();
    let mut unknown_keys = Vec::new();
    for (key, value) in table.into_iter().filter(|(_, value)| !value.is_null()) {
        known.insert(key.clone(), value);
        if T::deserialize(&known).is_err() {
            known.remove(&key);
            unknown_keys.push(key);
        }
    }
    Ok((T::deserialize(&known)?, unknown_keys))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_releases_metric_opens_but_is_not_taken_wrongly() {
        let stored = json!({
            "scaled": {"pattern": "(.+)", "unit": "s", "scale": 1000, "take": "mean"},
            "plain": {"pattern": "(.+)", "scale": null, "take": "min"},
        });
        assert!(Metric::deserialize(&stored["plain"]).is_err());
        let metrics = metrics(stored).unwrap();
        let taken = |name: &str| {
            let mut series = crate::Series::of(&metrics[name]).unwrap();
            series.read(&b"1\n2\n"[..]).unwrap();
            series.reading().value
        };
        assert_eq!(metrics["scaled"].unit.as_deref(), Some("s"));
        assert!(taken("scaled").unwrap_err().contains("(scale, take)"));
        assert_eq!(taken("plain"), Ok(1.0));
    }

    #[test]
    fn a_later_releases_resource_does_not_cost_the_others() {
        let resources = resources(json!({"licenses": "ansys:2", "ranks": 4})).unwrap();
        assert_eq!(resources.rank_count(), 4);
    }
}
