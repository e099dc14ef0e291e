//! Lines that a later release has written. An older rankwise often reads them on a cluster, and
//! keeps as much of each as it can.

use rankwise_model::finding::{Finding, Severity};
use rankwise_model::job::State;
use rankwise_model::telemetry::Quantity;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The fields that map quantities to their values.
const BY_QUANTITY: [&str; 4] = ["values", "trends", "throttled", "throttled_s"];

/// A line that is whole, but that this release cannot read as it is.
pub(crate) struct NewerLine {
    /// The line's one key.
    pub kind: String,
    content: Value,
}

impl NewerLine {
    /// Returns `None` for a damaged line. A line that was cut off is never valid JSON.
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        let object: Map<String, Value> = serde_json::from_slice(line).ok()?;
        let [(kind, content)] = Vec::from_iter(object).try_into().ok()?;
        Some(Self { kind, content })
    }

    /// Reads the line without the values that this release does not know, if the rest has a meaning.
    pub(crate) fn adapted<T: DeserializeOwned>(&self) -> Option<T> {
        let mut content = self.content.clone();
        drop_unknown_quantities(&mut content);
        if ["exited", "ended"].contains(&self.kind.as_str()) {
            replace_unknown_state(content.as_object_mut()?);
        }
        serde_json::from_value(Map::from_iter([(self.kind.clone(), content)]).into()).ok()
    }

    /// Returns the findings of severity error anywhere in the line.
    pub(crate) fn errors(&self) -> Vec<Finding> {
        let mut errors = Vec::new();
        let mut values = vec![&self.content];
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items.iter().rev()),
                Value::Object(fields) => match Finding::deserialize(value) {
                    Ok(finding) if finding.severity == Severity::Error => errors.push(finding),
                    _ => values.extend(fields.values()),
                },
                _ => {}
            }
        }
        errors
    }
}

fn drop_unknown_quantities(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_unknown_quantities(item);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::Object(map) if BY_QUANTITY.contains(&name.as_str()) => {
                        map.retain(|key, _| is_known::<Quantity>(key));
                    }
                    field => drop_unknown_quantities(field),
                }
            }
        }
        _ => {}
    }
}

/// Turns an unknown final state into `failed`, since any state but `succeeded` is no success.
fn replace_unknown_state(exit: &mut Map<String, Value>) {
    let text = |name| exit.get(name).and_then(Value::as_str);
    let Some(state) = text("state").filter(|state| !is_known::<State>(state)) else { return };
    let reason = text("reason").map_or(state.to_owned(), |reason| format!("{state}: {reason}"));
    exit.insert("reason".to_owned(), reason.into());
    exit.insert("state".to_owned(), State::Failed.to_string().into());
}

fn is_known<T: DeserializeOwned>(name: &str) -> bool {
    serde_json::from_value::<T>(name.into()).is_ok()
}
