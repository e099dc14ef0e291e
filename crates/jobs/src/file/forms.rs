//! Values that may be written in more than one form. Serde's `untagged` would read them too, but
//! its errors name neither the cause nor the line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};

use crate::Value;

/// A string, a number or a boolean.
#[derive(Debug, Clone)]
pub enum Scalar {
    Value(Value),
    /// A number with a fraction or an exponent. Its spelling has to be looked up in the file.
    Float,
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Any;

        impl<'de> Visitor<'de> for Any {
            type Value = Scalar;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string in quotes, a number, true or false")
            }

            fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
                Ok(Scalar::Value(Value::Text(text.to_owned())))
            }

            fn visit_bool<E>(self, flag: bool) -> Result<Scalar, E> {
                Ok(Scalar::Value(Value::Literal(flag.to_string())))
            }

            fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
                Ok(Scalar::Value(Value::Literal(number.to_string())))
            }

            fn visit_f64<E>(self, _: f64) -> Result<Scalar, E> {
                Ok(Scalar::Float)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, _: A) -> Result<Scalar, A::Error> {
                Err(de::Error::custom(
                    "a date or a table cannot be a value here. Put it in quotes.",
                ))
            }
        }

        deserializer.deserialize_any(Any)
    }
}

impl JsonSchema for Scalar {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

#[derive(Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub enum Either<Short, Long> {
    Short(Short),
    Long(Long),
}

/// The longer of two forms.
pub trait Collection {
    const IS_TABLE: bool;
}

impl<T> Collection for Vec<T> {
    const IS_TABLE: bool = false;
}

impl<T> Collection for BTreeMap<String, T> {
    const IS_TABLE: bool = true;
}

impl<T> Either<T, Vec<T>> {
    pub(super) fn items(&self) -> &[T] {
        match self {
            Self::Short(one) => std::slice::from_ref(one),
            Self::Long(all) => all,
        }
    }
}

impl<'de, S: Deserialize<'de>, L: Deserialize<'de> + Collection> Deserialize<'de> for Either<S, L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Forms(PhantomData))
    }
}

struct Forms<S, L>(PhantomData<(S, L)>);

impl<'de, S: Deserialize<'de>, L: Deserialize<'de>> Forms<S, L> {
    fn read<D: Deserializer<'de>>(is_long: bool, value: D) -> Result<Either<S, L>, D::Error> {
        if is_long {
            L::deserialize(value).map(Either::Long)
        } else {
            S::deserialize(value).map(Either::Short)
        }
    }
}

impl<'de, S: Deserialize<'de>, L: Deserialize<'de> + Collection> Visitor<'de> for Forms<S, L> {
    type Value = Either<S, L>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if L::IS_TABLE { "a table" } else { "a list" })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Self::read(false, text.into_deserializer())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        Self::read(false, flag.into_deserializer())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Self::read(false, number.into_deserializer())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        Self::read(false, number.into_deserializer())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Self::read(!L::IS_TABLE, SeqAccessDeserializer::new(list))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        Self::read(true, MapAccessDeserializer::new(table))
    }
}
