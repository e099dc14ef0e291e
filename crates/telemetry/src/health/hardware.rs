//! GPUs that cannot give what they should. A card at its power cap is doing just that.

use rankwise_model::finding::Code;
use rankwise_model::finding::Severity::Warning;
use rankwise_model::telemetry::Quantity::{
    self, ClockMhz, LinkGeneration, LinkWidth, PowerBrake, PowerW, TemperatureC,
};
use rankwise_model::telemetry::Sample;

use super::{Patience, Rule, Scene, Test};

const COOLING: &str = "Its cooling is failing. Tell the cluster's staff, and exclude the node.";
const THRESHOLD: &str = "The limit is the one in your environment. If other nodes keep to it, tell the cluster's staff.";

pub(super) const RULES: &[Rule] = &[
    Rule {
        code: Code::ThermalSlowdown,
        severity: Warning,
        test: thermal,
        patience: Patience::Samples(2),
        advice: COOLING,
    },
    Rule {
        code: Code::HardwareSlowdown,
        severity: Warning,
        test: hardware,
        // It also shows for a moment while clocks change.
        patience: Patience::Samples(2),
        advice: "That points at the power supply or the board. Tell the cluster's staff, and exclude the node.",
    },
    Rule {
        code: Code::HotGpu,
        severity: Warning,
        test: hot,
        patience: Patience::Samples(2),
        advice: "If the node's other GPUs stay cooler, tell the cluster's staff.",
    },
    Rule {
        code: Code::LowClock,
        severity: Warning,
        test: low_clock,
        patience: Patience::Sustained(30.0),
        advice: THRESHOLD,
    },
    Rule {
        code: Code::HighPower,
        severity: Warning,
        test: high_power,
        patience: Patience::Samples(2),
        advice: THRESHOLD,
    },
    Rule {
        code: Code::SlowLink,
        severity: Warning,
        test: slow_link,
        patience: Patience::Sustained(30.0),
        advice: "Copies to and from the host are slower by as much (rankwise bench bus). Tell the \
                 cluster's staff; the card may need reseating.",
    },
];

fn thermal(scene: &Scene) -> Option<Test> {
    // Some cards give this reason whenever they rest.
    if scene.now(Quantity::BusyPct) == Some(0.0) {
        return None;
    }
    Test::of(scene.now(Quantity::ThermalSlowdown)? > 0.0, || {
        format!("heat holds its clock down{}", state(&scene.moment.sample))
    })
}

fn hardware(scene: &Scene) -> Option<Test> {
    // The hardware's flag is also up when heat is the reason.
    let is_unexplained = scene.now(Quantity::HardwareSlowdown)? > 0.0
        && scene.now(Quantity::ThermalSlowdown) != Some(1.0);
    let is_braked = scene.now(PowerBrake) > Some(0.0);
    Test::of(is_braked || is_unexplained, || {
        let cause = if is_braked { "the power brake" } else { "the hardware" };
        format!("{cause} has cut its clock{}", state(&scene.moment.sample))
    })
}

fn state(sample: &Sample) -> String {
    let state = sample.get(&ClockMhz).zip(sample.get(&TemperatureC));
    state.map(|(clock, degrees)| format!(" ({clock:.0} MHz at {degrees:.0} C)")).unwrap_or_default()
}

fn hot(scene: &Scene) -> Option<Test> {
    let limit = scene.limits.temperature_c.or(scene.facts.slowdown_temperature_c)?;
    let degrees = scene.now(TemperatureC)?;
    Test::of(degrees >= limit, || format!("it is at {degrees:.0} C, and the limit is {limit:.0} C"))
}

fn low_clock(scene: &Scene) -> Option<Test> {
    let (clock, limit) = (scene.under_load().and(scene.now(ClockMhz))?, scene.limits.clock_mhz?);
    Test::of(clock < limit, || format!("it ran at {clock:.0} MHz under load, below {limit:.0} MHz"))
}

fn high_power(scene: &Scene) -> Option<Test> {
    let (power, limit) = (scene.now(PowerW)?, scene.limits.power_w?);
    Test::of(power > limit, || format!("it draws {power:.0} W, above {limit:.0} W"))
}

/// An idle link slows down to save power.
fn slow_link(scene: &Scene) -> Option<Test> {
    let (generation, width) =
        (scene.under_load().and(scene.now(LinkGeneration))?, scene.now(LinkWidth)?);
    let due_generation =
        scene.limits.link_generation.or(scene.facts.link_generation).unwrap_or(generation);
    let due_width = scene.limits.link_width.or(scene.facts.link_width).unwrap_or(width);
    Test::of(generation < due_generation || width < due_width, || {
        format!(
            "its PCIe link ran at generation {generation} x{width} under load, below generation {due_generation} x{due_width}"
        )
    })
}
