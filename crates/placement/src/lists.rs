//! Parses hpl.sh's affinity lists, which have one entry for each local rank, separated by colons.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use rankwise_model::hardware::CpuSet;

use crate::error::{Error, Result};

/// A list of CPUs, GPUs or NUMA nodes: `0-15:16-31`, `0:1`, `0,1:2,3`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AffinityList(pub(crate) Vec<CpuSet>);

impl FromStr for AffinityList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |(rank, entry): (usize, &str)| {
            let mut numbers = entry.trim().split([',', '-']);
            if numbers.any(|number| number.len() > 1 && number.starts_with('0')) {
                return Err(bad_entry(rank, entry, "has a leading zero. Is a colon missing?"));
            }
            let numbers = entry.parse().ok().filter(|numbers: &CpuSet| !numbers.is_empty());
            numbers.ok_or_else(|| bad_entry(rank, entry, "is not a number or a list such as 0-3,8"))
        };
        text.split(':').enumerate().map(parse).try_collect().map(Self)
    }
}

/// A list of UCX devices, with or without ports: `mlx5_0:mlx5_1`, `mlx5_0:1,mlx5_1:1:mlx5_2:2`.
/// The list `none` is empty, and leaves the choice to UCX.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NicList(pub(crate) Vec<UcxDevices>);

/// The entry of one rank in a [`NicList`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UcxDevices(pub Vec<UcxDevice>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UcxDevice {
    pub name: String,
    pub port: Option<u32>,
}

impl FromStr for NicList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(Vec::new()));
        }
        let mut entries: Vec<String> = Vec::new();
        for piece in text.split(':').map(str::trim) {
            // No device name starts with a digit, so such a piece is the previous device's port.
            let is_port = piece.starts_with(|c: char| c.is_ascii_digit());
            match entries.last_mut() {
                Some(entry) if is_port => *entry += &format!(":{piece}"),
                _ => entries.push(piece.to_owned()),
            }
        }
        let parse = |(rank, entry): (usize, &String)| {
            let devices = entry.split(',').map(UcxDevice::parse).collect::<Option<_>>();
            let problem = "is not a device such as mlx5_0 or mlx5_0:1";
            devices.map(UcxDevices).ok_or_else(|| bad_entry(rank, entry, problem))
        };
        entries.iter().enumerate().map(parse).try_collect().map(Self)
    }
}

fn bad_entry(rank: usize, entry: &str, problem: &str) -> Error {
    Error(format!("the entry for local rank {rank}, '{}', {problem}", entry.escape_debug()))
}

impl UcxDevice {
    fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name.trim(), Some(port.trim().parse().ok()?)),
            None => (text.trim(), None),
        };
        (!name.is_empty()).then(|| Self { name: name.to_owned(), port })
    }
}

impl fmt::Display for UcxDevice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Display for UcxDevices {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().format(",").fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_belongs_to_the_device_before_it() {
        let list: NicList = "mlx5_0:1,mlx5_1:2:mlx5_2:mlx5_3:1".parse().unwrap();
        let ports = |entry: &UcxDevices| entry.0.iter().map(|device| device.port).collect_vec();
        let ports = list.0.iter().map(ports).collect_vec();
        assert_eq!(ports, [vec![Some(1), Some(2)], vec![None], vec![Some(1)]]);
    }
}
