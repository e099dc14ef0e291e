//! Decodes `gpu_metrics`, the table that the driver fills from the GPU's power-management firmware.
//! Nothing here does I/O. The layouts are those of `kgd_pp_interface.h` in Linux.
//!
//! MI100, MI200 and Radeon cards write revisions up to 1.3, and MI300 and later those from 1.4 on.

use std::collections::BTreeMap;

use rankwise_model::hardware::PcieLink;

/// The fields that are read. The values are those of `enum amdgpu_metrics_attr_id`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u16)]
pub(super) enum Field {
    HotspotCelsius = 0,
    /// The ticks of the firmware's clock. A residency counts those in which its throttler was active.
    Ticks = 9,
    ProchotResidency = 10,
    PowerResidency = 11,
    SocketHeatResidency = 12,
    RegulatorHeatResidency = 13,
    MemoryHeatResidency = 14,
    PcieWidth = 16,
    /// In tenths of a GT/s.
    PcieSpeed = 17,
    PcieRecoveries = 24,
    PcieReplays = 25,
    PcieReplayRollovers = 26,
    PcieNaksSent = 27,
    PcieNaksReceived = 28,
    XgmiLinkStatus = 31,
    /// `indep_throttle_status`, which only revision 1.3 has. No attribute's id is this large.
    ThrottleBits = 1 << 10,
}

/// Fields of one size that follow each other in a table of fixed layout.
struct Run {
    offset: usize,
    bytes_each: usize,
    fields: &'static [Field],
}

/// Returns the layout of revision 1.N, for the revisions that are C structs.
fn layout(content_revision: u8) -> Option<Vec<Run>> {
    use Field::*;
    let run = |offset, bytes_each, fields| Run { offset, bytes_each, fields };
    let link = |offset, bytes_each| run(offset, bytes_each, &[PcieWidth, PcieSpeed]);
    let replays = |offset| run(offset, 8, &[PcieRecoveries, PcieReplays, PcieReplayRollovers]);
    let naks = |offset| run(offset, 4, &[PcieNaksSent, PcieNaksReceived]);
    let residencies = |offset| {
        let fields = &[
            Ticks,
            ProchotResidency,
            PowerResidency,
            SocketHeatResidency,
            RegulatorHeatResidency,
            MemoryHeatResidency,
        ];
        run(offset, 4, fields)
    };
    Some(match content_revision {
        0 => vec![link(74, 1)],
        1 | 2 => vec![link(74, 2)],
        3 => vec![run(6, 2, &[HotspotCelsius]), link(74, 2), run(112, 8, &[ThrottleBits])],
        // These two have a field for the throttlers, which the driver always sets to 0.
        4 => vec![link(48, 2), replays(80)],
        5 => vec![link(112, 2), replays(144), naks(168)],
        6 => vec![residencies(32), link(60, 2), replays(96), naks(120)],
        7 | 8 => vec![
            residencies(40),
            link(68, 2),
            replays(104),
            naks(128),
            run(264, 2, &[XgmiLinkStatus; 8]),
        ],
        _ => return None,
    })
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Error {
    #[error("the driver gives no gpu_metrics for it")]
    Missing,
    #[error("its gpu_metrics has revision {0}.{1}, which this release cannot read")]
    UnknownRevision(u8, u8),
    #[error("its gpu_metrics is shorter than its revision requires")]
    Truncated,
}

/// The values of each field, without those that the firmware does not report.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct GpuMetrics(BTreeMap<Field, Vec<u64>>);

impl GpuMetrics {
    pub(super) fn decode(table: &[u8]) -> Result<Self, Error> {
        let &[_, _, format, content, ..] = table else { return Err(Error::Missing) };
        let mut metrics = Self::default();
        let is_complete = match (format, content, layout(content)) {
            (1, _, Some(runs)) => metrics.add_runs(table, &runs),
            (1, 9, _) => metrics.add_attributes(table),
            _ => return Err(Error::UnknownRevision(format, content)),
        };
        is_complete.map(|()| metrics).ok_or(Error::Truncated)
    }

    fn add_runs(&mut self, table: &[u8], runs: &[Run]) -> Option<()> {
        for &Run { offset, bytes_each, fields } in runs {
            let values = table.get(offset..offset + fields.len() * bytes_each)?;
            for (&field, value) in fields.iter().zip(values.chunks(bytes_each)) {
                self.add(field, value);
            }
        }
        Some(())
    }

    /// Reads revision 1.9, which is a packed list. Each attribute begins with a word that has its
    /// type, its id and the number of its values.
    fn add_attributes(&mut self, table: &[u8]) -> Option<()> {
        let count = little_endian(table.get(4..8)?);
        let mut rest = &table[8..];
        for _ in 0..count {
            let encoding = little_endian(rest.split_off(..8)?);
            // The types are u8, s8, u16, s16 and so on.
            let bytes_each = *[1, 2, 4, 8].get((encoding >> 20 & 0xf) as usize / 2)?;
            let values = rest.split_off(..bytes_each * (encoding & 0x3ff) as usize)?;
            if let Some(field) = Field::from_repr((encoding >> 10 & 0x3ff) as u16) {
                for value in values.chunks(bytes_each) {
                    self.add(field, value);
                }
            }
        }
        Some(())
    }

    /// A value that is not reported has all bits set. The driver copies some counters from 32 bits.
    fn add(&mut self, field: Field, bytes: &[u8]) {
        let value = little_endian(bytes);
        if bytes.iter().any(|&byte| byte != 0xff) && value != u64::from(u32::MAX) {
            self.0.entry(field).or_default().push(value);
        }
    }

    pub(super) fn get(&self, field: Field) -> Option<u64> {
        self.all(field).first().copied()
    }

    pub(super) fn all(&self, field: Field) -> &[u64] {
        self.0.get(&field).map_or(&[], Vec::as_slice)
    }

    /// Returns the link between the card and the host, as it is now.
    pub(super) fn pcie_link(&self) -> Option<PcieLink> {
        let gigatransfers = self.get(Field::PcieSpeed)? as f64 / 10.0;
        PcieLink::from_speed(gigatransfers, self.get(Field::PcieWidth)?.try_into().ok()?)
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[cfg(test)]
impl<const N: usize> From<[(Field, u64); N]> for GpuMetrics {
    fn from(values: [(Field, u64); N]) -> Self {
        Self(values.into_iter().map(|(field, value)| (field, vec![value])).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::Field::*;
    use super::*;

    /// A member of a C struct: the bytes of an element, and the elements' values.
    type Member = (usize, Vec<u64>);

    fn skip(bytes: usize, count: usize) -> Member {
        (bytes, vec![u64::MAX; count])
    }

    /// Lays the members out after the header, as a C compiler does.
    fn table(revision: u8, members: &[Member]) -> Vec<u8> {
        let mut table = vec![0, 0, 1, revision];
        for (bytes, values) in members {
            table.resize(table.len().next_multiple_of(*bytes), 0xff);
            table.extend(values.iter().flat_map(|value| value.to_le_bytes()[..*bytes].to_vec()));
        }
        table
    }

    /// Makes the table of an MI300 from the order of the members in the driver's header.
    fn mi300(revision: u8) -> Vec<u8> {
        let from = |first, count| if revision >= first { count } else { 0 };
        let has_residencies = revision >= 6;
        let members = [
            skip(2, 6 + if has_residencies { 0 } else { 4 + from(5, 32) }),
            skip(8, 2 + from(7, 1)),
            (4, if has_residencies { vec![1000, 1, 2, 3, 4, 5] } else { vec![0] }),
            skip(4, 1),
            (2, vec![16, 320, 16, 32]),
            skip(4, 2),
            skip(8, 2),
            (8, vec![6, 7, 8]),
            (4, [9, 10][..from(5, 2)].to_vec()),
            skip(8, 16),
            (2, [0xffff, 1, 1, 0, 1, 1, 1, 1][..from(7, 8)].to_vec()),
        ];
        table(revision, &members)
    }

    #[test]
    fn each_revision_of_an_mi300_gives_the_fields_that_it_has() {
        for revision in 4..=8 {
            let metrics = GpuMetrics::decode(&mi300(revision)).unwrap();
            let from = |first, value| (revision >= first).then_some(value);
            assert_eq!(metrics.pcie_link(), Some(PcieLink { generation: 5, width: 16 }));
            assert_eq!(
                [Ticks, MemoryHeatResidency, PcieReplays, PcieNaksReceived]
                    .map(|it| metrics.get(it)),
                [from(6, 1000), from(6, 5), Some(7), from(5, 10)],
                "1.{revision}"
            );
            let links: &[u64] = if revision >= 7 { &[1, 1, 0, 1, 1, 1, 1] } else { &[] };
            assert_eq!(metrics.all(XgmiLinkStatus), links);
        }
    }

    #[test]
    fn an_mi200_gives_its_link_and_its_throttlers() {
        let members = [
            (2, vec![40, 95]),
            skip(2, 8),
            skip(8, 2),
            skip(2, 14),
            skip(4, 1),
            (2, vec![0, 8, 160, 0]),
            skip(4, 2),
            skip(2, 4),
            skip(8, 1),
            skip(2, 4),
            (8, vec![1 << 36]),
        ];
        let table = table(3, &members);
        let metrics = GpuMetrics::decode(&table).unwrap();
        assert_eq!(table.len(), 120);
        assert_eq!(metrics.pcie_link(), Some(PcieLink { generation: 4, width: 8 }));
        assert_eq!(
            [HotspotCelsius, ThrottleBits].map(|it| metrics.get(it)),
            [Some(95), Some(1 << 36)]
        );
    }

    #[test]
    fn a_list_of_attributes_is_read_past_unknown_and_unreported_ones() {
        let mut table = vec![0, 0, 1, 9, 4, 0, 0, 0];
        let mut add = |kind: u64, id: u64, count: u64, values: &[u8]| {
            table.extend((3 << 24 | kind << 20 | id << 10 | count).to_le_bytes());
            table.extend(values);
        };
        add(0, 900, 3, &[1, 2, 3]);
        add(6, 25, 1, &[0xff; 8]);
        add(4, 9, 1, &[0, 1, 0, 0]);
        add(2, 31, 2, &[1, 0, 0, 0]);
        let metrics = GpuMetrics::decode(&table).unwrap();
        assert_eq!([PcieReplays, Ticks].map(|it| metrics.get(it)), [None, Some(256)]);
        assert_eq!(metrics.all(XgmiLinkStatus), [1, 0]);
        for length in 4..table.len() {
            assert_eq!(GpuMetrics::decode(&table[..length]), Err(Error::Truncated));
        }
    }

    #[test]
    fn a_table_that_is_not_understood_gives_no_values() {
        assert_eq!(GpuMetrics::decode(&[]), Err(Error::Missing));
        assert_eq!(GpuMetrics::decode(&mi300(8)[..270]), Err(Error::Truncated));
        assert_eq!(GpuMetrics::decode(&mi300(10)), Err(Error::UnknownRevision(1, 10)));
        assert_eq!(GpuMetrics::decode(&[0, 0, 2, 3]), Err(Error::UnknownRevision(2, 3)));
    }
}
