//! Work that is longer than its time limit: the warning that lets it save itself, and further attempts.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::VariantArray;

use crate::TimeLimit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointSignal {
    pub signal: Signal,
    /// How long before the command is stopped; `None` leaves that to the length of the limit.
    pub ahead: Option<TimeLimit>,
    pub attempts: u32,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    SerializeDisplay,
    DeserializeFromStr,
    strum::Display,
    VariantArray,
)]
#[strum(serialize_all = "UPPERCASE", prefix = "SIG")]
pub enum Signal {
    #[default]
    Term,
    Int,
    Hup,
    Quit,
    Usr1,
    Usr2,
    Alrm,
    Xcpu,
    Urg,
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = format!("SIG{}", text.trim().to_uppercase().trim_start_matches("SIG"));
        Self::VARIANTS.iter().copied().find(|signal| signal.to_string() == name).ok_or_else(|| {
            let all = itertools::join(Self::VARIANTS, ", ");
            format!("{text:?} is none of the signals {all}; notice says when it is sent")
        })
    }
}
