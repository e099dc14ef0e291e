//! The user's own thresholds, under the names that NVIDIA's HPL gives them.

use rankwise_model::env::Env;
use serde::{Deserialize, Serialize};

/// Each limit that is set replaces the GPU's own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub(super) temperature_c: Option<f64>,
    pub(super) clock_mhz: Option<f64>,
    pub(super) power_w: Option<f64>,
    pub(crate) link_generation: Option<f64>,
    pub(crate) link_width: Option<f64>,
}

impl Limits {
    pub fn from_env(env: &Env) -> Result<Self, String> {
        let limit = |name: &str, unit: &str| {
            let Some(text) = env.get(name).filter(|text| !text.trim().is_empty()) else {
                return Ok(None);
            };
            let number =
                env.parse(name).filter(|number: &f64| number.is_finite() && *number >= 0.0);
            number.map(Some).ok_or(format!(
                "{name} is '{}'. Set it to a plain number ({unit}).",
                text.escape_debug()
            ))
        };
        Ok(Self {
            temperature_c: limit("GPU_TEMP_WARNING", "degrees C")?,
            clock_mhz: limit("GPU_CLOCK_WARNING", "MHz")?,
            power_w: limit("GPU_POWER_WARNING", "watts")?,
            link_generation: limit("GPU_PCIE_GEN_WARNING", "a generation")?,
            link_width: limit("GPU_PCIE_WIDTH_WARNING", "lanes")?,
        })
    }
}
