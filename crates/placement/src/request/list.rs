//! hpl.sh's lists: one entry for each local rank, between colons.

use std::fmt;
use std::str::FromStr;

use rankwise_model::hardware::CpuSet;

use crate::{Error, Result};

/// Each entry is a set of numbers: `0-15:16-31`, `0:1`, `0,1:2,3`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AffinityList(pub(crate) Vec<CpuSet>);

impl FromStr for AffinityList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entry = |(rank, entry): (usize, &str)| {
            let bad = |why| {
                Error(format!("the entry for local rank {rank}, '{}', {why}", entry.escape_debug()))
            };
            if entry
                .trim()
                .split([',', '-'])
                .any(|number| number.len() > 1 && number.starts_with('0'))
            {
                return Err(bad("has a leading zero; is a colon missing?"));
            }
            let numbers = entry.parse().ok().filter(|numbers: &CpuSet| !numbers.is_empty());
            numbers.ok_or_else(|| bad("is not a number or a list such as 0-3,8"))
        };
        text.split(':').enumerate().map(entry).collect::<Result<_>>().map(Self)
    }
}

/// Each entry names devices, with or without ports: `mlx5_0:mlx5_1`, `mlx5_0:1,mlx5_1:1:mlx5_2:2`.
/// The list `none` is empty, and leaves the choice to UCX.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NicList(pub(crate) Vec<Vec<NicName>>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NicName {
    pub device: String,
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
            // No device's name starts with a digit, so this colon comes before a port.
            match entries.last_mut().filter(|_| piece.starts_with(|c: char| c.is_ascii_digit())) {
                Some(entry) => *entry += &format!(":{piece}"),
                None => entries.push(piece.to_owned()),
            }
        }
        let entry = |(rank, entry): (usize, &String)| {
            let bad = format!(
                "the entry for local rank {rank}, '{}', is not a device such as mlx5_0 or mlx5_0:1",
                entry.escape_debug()
            );
            entry.split(',').map(NicName::parse).collect::<Option<_>>().ok_or(Error(bad))
        };
        entries.iter().enumerate().map(entry).collect::<Result<_>>().map(Self)
    }
}

impl NicName {
    fn parse(text: &str) -> Option<Self> {
        let (device, port) = text.split_once(':').map_or((text, None), |(d, port)| (d, Some(port)));
        let port = port.map(|port| port.trim().parse()).transpose().ok()?;
        (!device.trim().is_empty()).then(|| Self { device: device.trim().to_owned(), port })
    }
}

impl fmt::Display for NicName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.device)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_belongs_to_the_device_before_it() {
        let list: NicList = "mlx5_0:1,mlx5_1:2:mlx5_2:mlx5_3:1".parse().unwrap();
        let ports = |entry: &Vec<NicName>| entry.iter().map(|name| name.port).collect::<Vec<_>>();
        let ports: Vec<_> = list.0.iter().map(ports).collect();
        assert_eq!(ports, [vec![Some(1), Some(2)], vec![None], vec![Some(1)]]);
    }

    #[test]
    fn a_bad_entry_is_quoted_with_its_place() {
        for (list, quoted) in
            [("0:01:1", "rank 1, '01'"), ("0::1", "rank 1, ''"), ("3-1", "rank 0, '3-1'")]
        {
            let refusal = list.parse::<AffinityList>().unwrap_err().to_string();
            assert!(refusal.contains(quoted), "{refusal}");
        }
        assert!("mlx5_0::mlx5_1".parse::<NicList>().is_err());
    }
}
