//! What becomes of the processes that a rank's command leaves running when it exits.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::TimeLimit;

const KILL: &str = "kill";

/// The value of the key `background`. Without the key, processes may go on while they do work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum Background {
    /// The processes have this long to finish, even if they seem idle.
    Wait(TimeLimit),
    /// The processes are monitors or daemons, and the task succeeds without them.
    Kill,
}

impl FromStr for Background {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(KILL) {
            return Ok(Self::Kill);
        }
        text.parse()
            .map(Self::Wait)
            .map_err(|why| format!("{why} To stop background processes at once, write \"{KILL}\"."))
    }
}

impl fmt::Display for Background {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Wait(time) => time.fmt(f),
            Self::Kill => f.write_str(KILL),
        }
    }
}
