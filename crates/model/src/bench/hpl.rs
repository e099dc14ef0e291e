//! One result of HPL or HPL-MxP.

use serde::{Deserialize, Serialize};

use crate::finding::{Code, Finding, Severity};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HplResult {
    /// Whether it is HPL-MxP's, which refines a solution of lower precision.
    pub is_mixed: bool,
    /// HPL's code for the algorithm, or the format that HPL-MxP factorises in.
    pub variant: String,
    pub n: u64,
    pub nb: u64,
    pub p: u64,
    pub q: u64,
    pub seconds: Option<f64>,
    /// With the refinement. It counts only if the result has `passed`.
    pub gflop_per_s: f64,
    /// The scaled one, unless it was not a number.
    pub residual: Option<f64>,
    /// `None` where the residual was not checked.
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

    /// One for all that have failed, and one for all that were not checked.
    pub fn findings(results: &[Self]) -> impl Iterator<Item = Finding> {
        let kinds = [
            (
                Some(false),
                Severity::Error,
                Code::WrongResult,
                "FAILED the residual check",
                "Do not trust these nodes; rankwise check looks for the part.",
            ),
            (
                None,
                Severity::Warning,
                Code::UncheckedResult,
                "had no residual check",
                "A rate counts only with one; the run was cut off, or its threshold is not above 0.",
            ),
        ];
        kinds.into_iter().filter_map(move |(passed, severity, code, what, advice)| {
            let mut those = results.iter().filter(|result| result.passed == passed);
            let (first, count) = (those.next()?.size(), 1 + those.count());
            let message = format!("{count} of {} results {what}, first {first}", results.len());
            Some(Finding::new(severity, code, "HPL", message, advice))
        })
    }

    pub fn checked_rate(&self) -> Option<f64> {
        (self.passed == Some(true)).then_some(self.gflop_per_s)
    }
}
