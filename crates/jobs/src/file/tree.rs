//! The sweep and the cases as they are written, in which lists and tables may be nested.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};

use super::error::Result;
use super::forms::Scalar;
use super::layer::Key;
use crate::Value;
use crate::sweep::Notation;

/// The `toml` crate hands a date over as a table whose one key starts like this.
const DATE_KEY: &str = "$__toml";

#[derive(Debug, Clone)]
pub enum Tree {
    Scalar(Scalar),
    List(Vec<Tree>),
    /// TOML makes a table `model` of a dotted key such as `model.lr`.
    Table(IndexMap<String, Tree>),
    /// The values of a `--sweep`.
    Flag(Notation),
}

/// An entry of a table, under its dotted name.
pub(super) struct Leaf<'k, 't> {
    pub name: String,
    pub key: Key<'k>,
    pub tree: &'t Tree,
}

/// Returns all that is not itself a table, from the `table` at `key` and from those inside it.
pub(super) fn leaves<'k, 't>(
    key: &Key<'k>,
    table: &'t IndexMap<String, Tree>,
) -> Result<Vec<Leaf<'k, 't>>> {
    let mut found = IndexMap::new();
    for (name, tree) in table {
        let key = key.child(name);
        let prefixed = |leaf: Leaf<'k, 't>| Leaf { name: format!("{name}.{}", leaf.name), ..leaf };
        let inner = match tree {
            Tree::Table(inner) if !inner.is_empty() => {
                leaves(&key, inner)?.into_iter().map(prefixed).collect()
            }
            _ => vec![Leaf { name: name.clone(), key, tree }],
        };
        for leaf in inner {
            if let Some(Leaf { name, key, .. }) = found.insert(leaf.name.clone(), leaf) {
                return Err(key.error(format!("'{name}' is written twice. Keep only one.")));
            }
        }
    }
    Ok(found.into_values().collect())
}

impl Tree {
    /// Returns the one value that is written at `key`.
    pub(super) fn value(&self, key: &Key) -> Result<Value> {
        match self {
            Self::Scalar(scalar) => key.value(scalar),
            Self::List(items) => {
                let items = items.iter().enumerate().map(|(at, item)| item.value(&key.child(at)));
                Ok(Value::list(&items.collect::<Result<Vec<_>>>()?))
            }
            Self::Table(_) | Self::Flag(_) => Err(key.error(
                "a table cannot be a value. Put values that change together into cases, or put \
                 this one in quotes.",
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(AnyTree)
    }
}

struct AnyTree;

fn scalar<'de, E: de::Error>(value: impl IntoDeserializer<'de, E>) -> std::result::Result<Tree, E> {
    Scalar::deserialize(value.into_deserializer()).map(Tree::Scalar)
}

impl<'de> Visitor<'de> for AnyTree {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string in quotes, a number, true, false or a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> std::result::Result<Tree, E> {
        scalar(text)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> std::result::Result<Tree, E> {
        scalar(flag)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> std::result::Result<Tree, E> {
        scalar(number)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> std::result::Result<Tree, E> {
        scalar(number)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> std::result::Result<Tree, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Tree::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> std::result::Result<Tree, A::Error> {
        let table = IndexMap::<String, Tree>::deserialize(MapAccessDeserializer::new(table))?;
        if table.keys().any(|key| key.starts_with(DATE_KEY)) {
            return Err(de::Error::custom("a date cannot be a value. Put it in quotes."));
        }
        Ok(Tree::Table(table))
    }
}

impl JsonSchema for Tree {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Tree".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean", "array", "object"]})
    }
}
