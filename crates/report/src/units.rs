//! Writes times, energies and sizes in a unit that suits their magnitude.

use bytesize::ByteSize;
use rankwise_analysis::format::rate;

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..200.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Writes a duration, with four significant digits if it is short.
pub(crate) fn precise_duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} us", rate(seconds * 1e6)),
        ..1.0 => format!("{} ms", rate(seconds * 1e3)),
        ..10.0 => format!("{} s", rate(seconds)),
        _ => duration(seconds),
    }
}

pub(crate) fn energy(joules: f64) -> String {
    match joules {
        ..1e3 => format!("{joules:.0} J"),
        ..3.6e5 => format!("{:.1} kJ", joules / 1e3),
        _ => format!("{:.2} kWh", joules / 3.6e6),
    }
}

pub(crate) fn memory(mib: f64) -> String {
    ByteSize((mib * f64::from(1 << 20)) as u64).display().iec().to_string()
}
