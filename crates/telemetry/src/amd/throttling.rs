//! Tells from `gpu_metrics` why a GPU is throttled. Nothing here does I/O.

use rankwise_model::telemetry::Quantity::{self, HardwareSlowdown, PowerCap, ThermalSlowdown};

use super::gpu_metrics::{Field, GpuMetrics};

pub(super) const CAUSES: [Quantity; 3] = [PowerCap, ThermalSlowdown, HardwareSlowdown];

/// The `SMU_THROTTLER_*` bits of the limits on power and current, of heat, and of the PROCHOT signal.
const POWER_BITS: u64 = 0xff_00ff;
const HEAT_BITS: u64 = 0x3fff << 32;
const PROCHOT_BITS: u64 = 0b11 << 46;
const HOTSPOT_BIT: u64 = 1 << 36;
/// Radeon cards since RDNA 3 set the hotspot's bit at any temperature, so it counts only this close to
/// the limit. A card that is throttled hovers just below it.
const HOTSPOT_MARGIN_C: f64 = 5.0;
/// The limit of Radeon cards, which is assumed where the driver gives none.
const USUAL_HOTSPOT_LIMIT_C: f64 = 110.0;
/// A throttler that is active for less of the time than this costs nothing that could be measured.
const NOTABLE_RESIDENCY: f64 = 0.05;

/// Returns whether a table of this kind says anything about throttling.
pub(super) fn is_reported(metrics: &GpuMetrics) -> bool {
    metrics.get(Field::ThrottleBits).or(metrics.get(Field::Ticks)).is_some()
}

/// Returns the share of the time for each of [`CAUSES`]. Newer cards report only how long they have
/// been throttled in all, and so need an `earlier` table.
pub(super) fn shares(
    now: &GpuMetrics,
    earlier: Option<&GpuMetrics>,
    read_hotspot_limit: impl FnOnce() -> Option<f64>,
) -> Option<[f64; 3]> {
    if let Some(mut bits) = now.get(Field::ThrottleBits) {
        if bits & HOTSPOT_BIT != 0
            && let Some(celsius) = now.get(Field::HotspotCelsius)
        {
            let limit = read_hotspot_limit().filter(|&limit| limit > 0.0);
            if (celsius as f64) < limit.unwrap_or(USUAL_HOTSPOT_LIMIT_C) - HOTSPOT_MARGIN_C {
                bits &= !HOTSPOT_BIT;
            }
        }
        return Some([POWER_BITS, HEAT_BITS, PROCHOT_BITS].map(|mask| f64::from(bits & mask != 0)));
    }
    // A counter that has wrapped, or has been reset with the GPU, gives no share this once.
    let growth = |field| now.get(field)?.checked_sub(earlier?.get(field)?);
    let ticks = growth(Field::Ticks).filter(|&ticks| ticks > 0)?;
    let share = |fields: &[Field]| {
        let longest = fields.iter().filter_map(|&field| growth(field)).max()?;
        let share = (longest as f64 / ticks as f64).min(1.0);
        Some(if share < NOTABLE_RESIDENCY { 0.0 } else { share })
    };
    let heat =
        [Field::SocketHeatResidency, Field::RegulatorHeatResidency, Field::MemoryHeatResidency];
    Some([share(&[Field::PowerResidency])?, share(&heat)?, share(&[Field::ProchotResidency])?])
}

#[cfg(test)]
mod tests {
    use super::Field::*;
    use super::*;

    #[test]
    fn the_hotspots_bit_counts_only_near_the_cards_limit() {
        let of = |bits, celsius, limit| {
            shares(&[(ThrottleBits, bits), (HotspotCelsius, celsius)].into(), None, || limit)
        };
        for limit in [Some(110.0), Some(0.0), None] {
            assert_eq!(of(1 | 1 << 36, 100, limit), Some([1.0, 0.0, 0.0]));
            assert_eq!(of(1 << 36, 106, limit), Some([0.0, 1.0, 0.0]));
        }
        assert_eq!(of(1 << 36, 96, Some(100.0)), Some([0.0, 1.0, 0.0]));
        assert_eq!(of(1 << 34 | 1 << 47, 70, None), Some([0.0, 1.0, 1.0]));
    }

    #[test]
    fn residencies_count_only_by_their_growth() {
        let table = |ticks, power, heat, prochot| {
            GpuMetrics::from([
                (Ticks, ticks),
                (PowerResidency, power),
                (MemoryHeatResidency, heat),
                (ProchotResidency, prochot),
            ])
        };
        let earlier = table(9000, 500, 7000, 30);
        let since = |now| shares(&now, Some(&earlier), || None);
        assert_eq!(shares(&earlier, None, || None), None);
        assert_eq!(since(table(9200, 700, 7000, 31)), Some([1.0, 0.0, 0.0]));
        assert_eq!(since(table(9200, 500, 7100, 230)), Some([0.0, 0.5, 1.0]));
        assert_eq!(since(earlier.clone()), None);
        assert_eq!(since(table(100, 0, 0, 0)), None);
    }
}
