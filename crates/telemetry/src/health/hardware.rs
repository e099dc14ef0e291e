//! GPUs that cannot give what they should. A card at its power cap is doing just that.

use rankwise_model::finding::Code;
use rankwise_model::finding::Severity::{Error, Warning};
use rankwise_model::telemetry::Quantity::{
    self, ClockMhz, LinkGeneration, LinkWidth, PowerBrake, PowerW, TemperatureC,
};
use rankwise_model::telemetry::Sample;

use super::persistence::{Outcome, Persistence};
use super::rule::{Rule, RuleInput};

const COOLING: &str =
    "The GPU's cooling is failing. Exclude the node from your jobs, and report it.";
const POWER_SUPPLY: &str =
    "That points at the power supply or the board. Exclude the node from your jobs, and report it.";
const THRESHOLD: &str = "The limit comes from a GPU_*_WARNING variable. If other nodes stay within it, report the node.";

pub(super) const RULES: &[Rule] = &[
    Rule {
        code: Code::ThermalSlowdown,
        severity: Warning,
        test: thermal,
        persistence: Persistence::Samples(2),
        advice: COOLING,
    },
    Rule {
        code: Code::HardwareSlowdown,
        severity: Warning,
        test: power_brake,
        persistence: Persistence::Samples(2),
        advice: POWER_SUPPLY,
    },
    Rule {
        code: Code::HardwareSlowdown,
        severity: Warning,
        test: unexplained_slowdown,
        // The flag is also up for a moment whenever the clocks change.
        persistence: Persistence::Unbroken(0.5),
        advice: POWER_SUPPLY,
    },
    Rule {
        code: Code::HotGpu,
        severity: Warning,
        test: hot,
        persistence: Persistence::Samples(2),
        advice: "If the node's other GPUs stay cooler, report the node.",
    },
    Rule {
        code: Code::LowClock,
        severity: Warning,
        test: low_clock,
        persistence: Persistence::Sustained(30.0),
        advice: THRESHOLD,
    },
    Rule {
        code: Code::HighPower,
        severity: Warning,
        test: high_power,
        persistence: Persistence::Samples(2),
        advice: THRESHOLD,
    },
    Rule {
        code: Code::SlowLink,
        severity: Warning,
        test: slow_link,
        persistence: Persistence::Sustained(30.0),
        advice: "Copies to and from the host are slower by as much, which `rankwise bench bus` shows. The card may \
                 need reseating, so report the node.",
    },
];

/// The rule by which a GPU fails `check`, whatever limit the user has set for a warning.
pub(super) static CRITICAL_TEMPERATURE: Rule = Rule {
    code: Code::HotGpu,
    severity: Error,
    test: |input| reaches_temperature(input, input.facts.slowdown_temperature_c?),
    persistence: Persistence::Samples(2),
    advice: COOLING,
};

/// The rule by which heat fails a GPU that `check` does not load. The hardware steps in only if the
/// driver's lowering of the clock has not been enough.
pub(super) static HARDWARE_THERMAL_SLOWDOWN: Rule = Rule {
    code: Code::HardwareSlowdown,
    severity: Error,
    test: hardware_thermal,
    persistence: Persistence::Unbroken(0.5),
    advice: COOLING,
};

fn hardware_thermal(input: &RuleInput) -> Option<Outcome> {
    let is_hot = input.now(Quantity::ThermalSlowdown)? > 0.0;
    Outcome::of(is_hot && input.now(Quantity::HardwareSlowdown)? > 0.0, || {
        let state = state(&input.observation.sample);
        format!("the hardware has cut the GPU's clock because of heat{state}")
    })
}

fn thermal(input: &RuleInput) -> Option<Outcome> {
    // Some cards give this reason whenever they rest.
    if input.now(Quantity::BusyPct) == Some(0.0) {
        return None;
    }
    Outcome::of(input.now(Quantity::ThermalSlowdown)? > 0.0, || {
        format!(
            "thermal throttling is lowering the GPU's clock{}",
            state(&input.observation.sample)
        )
    })
}

fn power_brake(input: &RuleInput) -> Option<Outcome> {
    Outcome::of(input.now(PowerBrake)? > 0.0, || {
        format!("the power brake has cut the GPU's clock{}", state(&input.observation.sample))
    })
}

fn unexplained_slowdown(input: &RuleInput) -> Option<Outcome> {
    // The hardware's flag is also up when heat or the power brake is the reason.
    let has_reason =
        [Quantity::ThermalSlowdown, PowerBrake].iter().any(|&cause| input.now(cause) > Some(0.0));
    Outcome::of(input.now(Quantity::HardwareSlowdown)? > 0.0 && !has_reason, || {
        format!("the hardware has cut the GPU's clock{}", state(&input.observation.sample))
    })
}

fn state(sample: &Sample) -> String {
    let state = sample.get(&ClockMhz).zip(sample.get(&TemperatureC));
    state.map(|(clock, celsius)| format!(" ({clock:.0} MHz at {celsius:.0} C)")).unwrap_or_default()
}

fn hot(input: &RuleInput) -> Option<Outcome> {
    reaches_temperature(input, input.limits.temperature_c.or(input.facts.slowdown_temperature_c)?)
}

fn reaches_temperature(input: &RuleInput, limit: f64) -> Option<Outcome> {
    let celsius = input.now(TemperatureC)?;
    Outcome::of(celsius >= limit, || {
        format!("the GPU is at {celsius:.0} C, and the limit is {limit:.0} C")
    })
}

fn low_clock(input: &RuleInput) -> Option<Outcome> {
    input.under_load()?;
    let clock = input.now(ClockMhz)?;
    let limit = input.limits.clock_mhz?;
    Outcome::of(clock < limit, || {
        format!("the GPU ran at {clock:.0} MHz under load, below {limit:.0} MHz")
    })
}

fn high_power(input: &RuleInput) -> Option<Outcome> {
    let power = input.now(PowerW)?;
    let limit = input.limits.power_w?;
    Outcome::of(power > limit, || format!("the GPU draws {power:.0} W, above {limit:.0} W"))
}

/// Judges the link only under load, since an idle link slows down to save power.
fn slow_link(input: &RuleInput) -> Option<Outcome> {
    input.under_load()?;
    let generation = input.now(LinkGeneration)?;
    let width = input.now(LinkWidth)?;
    let expected_generation =
        input.limits.link_generation.or(input.facts.link_generation).unwrap_or(generation);
    let expected_width = input.limits.link_width.or(input.facts.link_width).unwrap_or(width);
    Outcome::of(generation < expected_generation || width < expected_width, || {
        format!(
            "the GPU's PCIe link ran at generation {generation} x{width} under load, below generation {expected_generation} x{expected_width}"
        )
    })
}
