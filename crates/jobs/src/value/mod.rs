//! The value of a parameter.

pub(crate) mod comma_list;

use std::fmt;

use itertools::Itertools;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    Text(String),
    /// A number, `true` or `false`, spelled as the user did: `3.10` is not `3.1` to a program.
    Literal(String),
    /// A list such as `[64,64]`, which JSON, YAML, Python and Hydra all read.
    List(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Literal,
    List,
}

impl Value {
    /// Guesses the kind of a value from the command line or a CSV file, where no quotes mark a string.
    pub fn guess(word: &str) -> Self {
        let is_literal = serde_json::from_str(word)
            .is_ok_and(|json: serde_json::Value| json.is_number() || json.is_boolean());
        if is_literal {
            Self::Literal(word.to_owned())
        } else if comma_list::bracketed(word).is_some() {
            Self::List(word.to_owned())
        } else {
            Self::Text(word.to_owned())
        }
    }

    pub(crate) fn list(items: &[Self]) -> Self {
        let spelled = |item: &Self| match item {
            Self::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
            Self::Literal(text) | Self::List(text) => text.clone(),
        };
        Self::List(format!("[{}]", items.iter().map(spelled).format(",")))
    }

    pub fn as_str(&self) -> &str {
        let (Self::Text(text) | Self::Literal(text) | Self::List(text)) = self;
        text
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.as_str().is_empty() || matches!(self, Self::List(_)) && self.items().is_empty()
    }

    /// Returns the items of a list. Any other value is its own only item, unless it is empty.
    pub(crate) fn items(&self) -> Vec<Self> {
        let item = |spelled| {
            let text = serde_json::from_str(spelled).ok().or_else(|| comma_list::unquoted(spelled));
            text.map_or_else(|| Self::guess(spelled), Self::Text)
        };
        match self {
            Self::List(text) if let Some(items) = comma_list::bracketed(text) => {
                items.into_iter().map(item).collect()
            }
            _ if self.as_str().is_empty() => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    /// Returns whether the value is a long option such as `--amp`, or a list that starts with any option.
    /// A word such as `-O3` may just as well be the value of the option before it.
    pub(crate) fn is_option(&self) -> bool {
        let follows = |dashes: &str, text: &str| {
            text.strip_prefix(dashes).is_some_and(|name| name.starts_with(char::is_alphabetic))
        };
        match self {
            Self::Text(text) => follows("--", text),
            Self::Literal(_) => false,
            Self::List(_) => self
                .items()
                .first()
                .is_some_and(|first| first.is_option() || follows("-", first.as_str())),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Literal(text) if let Ok(json) = text.trim_start_matches('+').parse() => json,
            Self::List(_) => self.items().iter().map(Self::to_json).collect(),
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
    kinds: Vec<Kind>,
}

impl Values {
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn push(&mut self, value: &Value) {
        self.starts.push(self.text.len() as u32);
        self.text.push_str(value.as_str());
        self.kinds.push(match value {
            Value::Text(_) => Kind::Text,
            Value::Literal(_) => Kind::Literal,
            Value::List(_) => Kind::List,
        });
    }

    pub(crate) fn at(&self, position: usize) -> Value {
        let end = self.starts.get(position + 1).map_or(self.text.len(), |&next| next as usize);
        let text = self.text[self.starts[position] as usize..end].to_owned();
        match self.kinds[position] {
            Kind::Text => Value::Text(text),
            Kind::Literal => Value::Literal(text),
            Kind::List => Value::List(text),
        }
    }
}

impl<'a> FromIterator<&'a Value> for Values {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(all: I) -> Self {
        let mut values = Self::default();
        for value in all {
            values.push(value);
        }
        values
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
