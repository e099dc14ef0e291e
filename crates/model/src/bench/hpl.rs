//! One result of HPL or HPL-MxP.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HplResult {
    /// The result is from HPL-MxP, which refines a solution of lower precision.
    pub is_mixed: bool,
    /// HPL's code for the algorithm, or the format that HPL-MxP factorises in.
    pub variant: String,
    pub n: u64,
    pub nb: u64,
    pub p: u64,
    pub q: u64,
    pub seconds: Option<f64>,
    /// The rate, including HPL-MxP's refinement. It counts only if the result has `passed`.
    pub gflop_per_s: f64,
    /// The scaled residual, unless it was not a number.
    pub residual: Option<f64>,
    /// The outcome of the residual check, if there was one.
    pub passed: Option<bool>,
}

impl HplResult {
    pub fn metric(&self) -> &'static str {
        if self.is_mixed { "hpl-mxp" } else { "hpl-f64" }
    }

    pub fn size(&self) -> String {
        let Self { n, nb, p, q, variant, .. } = self;
        format!("N={n} NB={nb} {p}x{q} {variant}").trim_end().to_owned()
    }

    pub fn checked_rate(&self) -> Option<f64> {
        (self.passed == Some(true)).then_some(self.gflop_per_s)
    }
}
