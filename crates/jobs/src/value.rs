//! The value of a parameter.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    Text(String),
    /// A number, `true` or `false`, spelled as the user did: `3.10` is not `3.1` to a program.
    Literal(String),
}

impl Value {
    /// Guesses the kind of a value from the command line, where no quotes mark a string.
    pub fn guess(word: &str) -> Self {
        let is_literal = serde_json::from_str(word)
            .is_ok_and(|json: serde_json::Value| json.is_number() || json.is_boolean());
        if is_literal { Self::Literal(word.to_owned()) } else { Self::Text(word.to_owned()) }
    }

    pub fn as_str(&self) -> &str {
        let (Self::Text(text) | Self::Literal(text)) = self;
        text
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Literal(text) if let Ok(json) = text.trim_start_matches('+').parse() => json,
            _ => self.as_str().into(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A list of values that share one string. A `Vec<Value>` would take 64 bytes for each, which is
/// 32 times what `1,` takes in a job file.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Values {
    text: String,
    /// The offset of each value in `text`. The limit on a job file's size keeps it within 32 bits.
    starts: Vec<u32>,
    is_literal: Vec<bool>,
}

impl Values {
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn push(&mut self, value: &Value) {
        self.starts.push(self.text.len() as u32);
        self.text.push_str(value.as_str());
        self.is_literal.push(matches!(value, Value::Literal(_)));
    }

    pub(crate) fn at(&self, position: usize) -> Value {
        let end = self.starts.get(position + 1).map_or(self.text.len(), |&next| next as usize);
        let text = self.text[self.starts[position] as usize..end].to_owned();
        if self.is_literal[position] { Value::Literal(text) } else { Value::Text(text) }
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len()).map(|position| self.at(position)))
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Values {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of values")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(value) = list.next_element()? {
            self.push(&value);
        }
        Ok(self)
    }
}
