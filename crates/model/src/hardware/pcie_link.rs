//! The generation and the width of a PCIe link.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The gigatransfers per second of one lane, from generation 1 on.
const GIGATRANSFERS: [f64; 6] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PcieLink {
    pub generation: u32,
    /// The number of lanes.
    pub width: u32,
}

impl PcieLink {
    /// Returns `None` for a speed or a width that PCIe does not have.
    pub fn from_speed(gigatransfers: f64, width: u32) -> Option<Self> {
        let (generation, _) = (1..).zip(GIGATRANSFERS).find(|&(_, it)| it == gigatransfers)?;
        (1..=32).contains(&width).then_some(Self { generation, width })
    }

    /// Returns the GB/s in one direction, without the bits of the line code.
    pub fn gb_per_s(self) -> Option<f64> {
        let gigatransfers = GIGATRANSFERS.get(self.generation.checked_sub(1)? as usize)?;
        let payload_share = match self.generation {
            ..=2 => 8.0 / 10.0,
            3..=5 => 128.0 / 130.0,
            _ => 242.0 / 256.0,
        };
        Some(gigatransfers * payload_share * f64::from(self.width) / 8.0)
    }

    /// Returns the link to which two ports with these capabilities train.
    pub fn limited_by(self, other: Self) -> Self {
        Self {
            generation: self.generation.min(other.generation),
            width: self.width.min(other.width),
        }
    }

    /// Returns whether this link is older or narrower than `other`.
    pub fn is_below(self, other: Self) -> bool {
        self.generation < other.generation || self.width < other.width
    }
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "generation {} x{}", self.generation, self.width)
    }
}
