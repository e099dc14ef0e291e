//! One benchmark result.

use std::cmp::Ordering;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::role::Role;
use crate::hardware::{DeviceId, PciAddress};
use crate::telemetry::Conditions;

/// The unit of a benchmark's result. Prefixes are decimal: a GB is 10^9 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Unit {
    #[serde(rename = "GB/s")]
    #[strum(to_string = "GB/s")]
    GbPerS,
    #[serde(rename = "GFLOP/s")]
    #[strum(to_string = "GFLOP/s")]
    GflopPerS,
    /// Billions of the items that the metric names, per second.
    #[serde(rename = "G/s")]
    #[strum(to_string = "G/s")]
    BillionsPerS,
    #[serde(rename = "us")]
    #[strum(to_string = "us")]
    Microseconds,
    /// Reads or writes per second.
    #[serde(rename = "IOPS")]
    #[strum(to_string = "IOPS")]
    Iops,
    #[serde(rename = "files/s")]
    #[strum(to_string = "files/s")]
    FilesPerS,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Better {
    Lower,
    Higher,
}

impl Better {
    /// Orders two values so that the better one comes first.
    pub fn best_first(self, one: f64, other: f64) -> Ordering {
        if self == Self::Lower { one.total_cmp(&other) } else { other.total_cmp(&one) }
    }
}

impl Unit {
    pub fn better(self) -> Better {
        if self == Self::Microseconds { Better::Lower } else { Better::Higher }
    }
}

/// One result of a benchmark on one device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
// The derived code becomes inherent functions, so that `Deserialize` below can wrap it.
#[serde(remote = "Self")]
pub struct Measurement {
    pub benchmark: String,
    pub metric: String,
    #[serde(default = "unknown_role")]
    pub role: Role,
    pub host: String,
    pub device: DeviceId,
    pub pci: Option<PciAddress>,
    /// The rank that measured it, if several ranks measured at once.
    pub rank: Option<u32>,
    /// The number of ranks, if it is the result of all of them together.
    pub ranks: Option<u32>,
    /// The problem's size, for people: `2^28`, `8192x8192`, `512 MiB`.
    pub size: String,
    /// The kernel or library routine that did the work.
    pub method: String,
    pub unit: Unit,
    /// The output passed its check. Only then is there a rate.
    pub verified: bool,
    #[serde(flatten)]
    pub rate: Option<Rate>,
    /// The hardware's limit in the same unit, where one is known and applies.
    pub limit: Option<f64>,
    /// The data is too small to leave the last-level cache, so the rate is not the memory's.
    pub in_cache: bool,
    /// The device's state during the passes, if it can be sampled.
    pub conditions: Option<Conditions>,
    /// The fraction of the time that its threads waited in the run queue.
    pub core_wait: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shoc: Vec<ShocRow>,
}

fn unknown_role() -> Role {
    Role::Unknown
}

impl<'de> Deserialize<'de> for Measurement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut result = Self::deserialize(deserializer)?;
        if result.role == Role::Unknown {
            result.role = Role::from_names(&result.benchmark, &result.metric);
        }
        Ok(result)
    }
}

impl Serialize for Measurement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// How SHOC would name and count a result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShocRow {
    pub test: String,
    pub atts: String,
    pub unit: String,
    /// SHOC's value is this factor times the result, or divided by the result if `is_reciprocal`.
    pub factor: f64,
    pub is_reciprocal: bool,
    /// The time for copying the problem to the device and back, over that for solving it.
    pub parity: Option<f64>,
}

impl Measurement {
    /// Returns the median as a fraction of the hardware's limit.
    pub fn share_of_limit(&self) -> Option<f64> {
        Some(self.rate.as_ref()?.median / self.limit?)
    }

    /// Returns the median per watt, if the device ran long enough for its power to settle.
    pub fn per_watt(&self) -> Option<f64> {
        let is_rate_of_one_device = self.unit.better() == Better::Higher && self.ranks.is_none();
        let watts = self.conditions.as_ref()?.settled_power_w()?;
        is_rate_of_one_device.then_some(self.rate.as_ref()?.median / watts)
    }
}

/// The rates, or times, of a measurement's timed passes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub median: f64,
    /// Every pass, in the order in which they ran.
    pub passes: Vec<f64>,
    /// The number of back-to-back runs that are timed together as one pass.
    pub runs_per_pass: u32,
}

impl Rate {
    /// Returns `None` without passes, or if one is not a positive, finite number.
    pub fn from_passes(passes: Vec<f64>, runs_per_pass: u32) -> Option<Self> {
        let are_rates = passes.iter().all(|rate| rate.is_finite() && *rate > 0.0);
        let median = median(passes.iter().copied())?;
        are_rates.then_some(Self { median, passes, runs_per_pass })
    }

    pub fn highest(&self) -> f64 {
        self.passes.iter().copied().fold(self.median, f64::max)
    }

    /// Returns the fastest minus the slowest pass, as a fraction of the median. One pass has no spread.
    pub fn spread(&self) -> Option<f64> {
        let slowest = self.passes.iter().copied().fold(f64::MAX, f64::min);
        (self.passes.len() > 1).then(|| (self.highest() - slowest) / self.median)
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    Some(sorted[sorted.len().checked_sub(1)? / 2].midpoint(sorted[sorted.len() / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        let rate = Rate::from_passes(vec![40.0, 10.0, 30.0, 20.0], 1).unwrap();
        assert_eq!((rate.median, rate.spread()), (25.0, Some(1.2)));
        assert_eq!(rate.passes, [40.0, 10.0, 30.0, 20.0]);
    }

    #[test]
    fn a_record_without_a_known_role_gets_one_from_its_names() {
        for (benchmark, metric, recorded, role) in [
            ("stencil2d", "compute-f32", None, Role::Computation),
            ("stencil2d", "exchange-f64", None, Role::Exchange),
            ("stencil2d", "stencil-f64", None, Role::Other),
            ("peer", "copy-plus1", None, Role::PeerCopy),
            ("network", "latency-host", None, Role::Network),
            ("bus", "download-pinned-4KiB", None, Role::HostToDevice),
            ("bus", "readback-pinned-4KiB", None, Role::DeviceToHost),
            ("bus", "download-pageable-4KiB", None, Role::Other),
            ("stream", "triad-f32", None, Role::MemoryBandwidth),
            ("stream", "triad-f64", None, Role::Other),
            ("flops", "fma-f32", None, Role::FmaF32),
            ("flops", "fma-f64", None, Role::FmaF64),
            ("pattern", "pattern", None, Role::MemoryTest),
            ("burn", "burn-f16", None, Role::Burn),
            ("peer", "copy-plus1", Some("other"), Role::Other),
            ("renamed", "copy", Some("peer-copy"), Role::PeerCopy),
            ("peer", "copy-plus1", Some("of-a-newer-release"), Role::PeerCopy),
            ("storage", "write", Some("of-a-newer-release"), Role::Other),
        ] {
            let mut entry = serde_json::json!({
                "benchmark": benchmark, "metric": metric, "host": "n1", "device": "cpu", "size": "1",
                "method": "", "unit": "us", "verified": false, "in_cache": false,
            });
            if let Some(recorded) = recorded {
                entry["role"] = recorded.into();
            }
            let result: Measurement = serde_json::from_value(entry).unwrap();
            assert_eq!(result.role, role, "{benchmark} {metric} {recorded:?}");
        }
    }

    #[test]
    fn one_pass_claims_no_spread() {
        assert_eq!(Rate::from_passes(vec![7.0], 1).unwrap().spread(), None);
    }

    #[test]
    fn a_pass_that_took_no_time_gives_no_rate() {
        assert_eq!(Rate::from_passes(vec![1.0, f64::INFINITY, 1.0], 1), None);
        assert_eq!(Rate::from_passes(vec![], 1), None);
    }
}
