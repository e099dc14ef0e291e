//! The signal that lets a task save its work before its time limit, and its further attempts.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::VariantArray;

use crate::TimeLimit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointSignal {
    pub signal: Signal,
    /// The time between the signal and the stop, from the key `notice`. Without it, the time
    /// depends on the length of the limit.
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
            format!(
                "{text:?} is not a checkpoint signal. Write one of {all}, and use notice to set \
                 when it is sent."
            )
        })
    }
}
