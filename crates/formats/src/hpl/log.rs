//! Reads what netlib's HPL, HPCC, and NVIDIA's HPL, HPL-AI and HPL-MxP print.

use itertools::Itertools;
use rankwise_model::bench::HplResult;

use crate::item::Item;
use crate::reader::{Reader, number, unexpected};

#[derive(Default)]
pub(crate) struct Log {
    /// A row whose residual is yet to come.
    open: Option<HplResult>,
    /// HPL-MxP's result so far. It prints the residual first, then the sizes, then the rate.
    mixed: HplResult,
    has_banner: bool,
    has_header: bool,
}

impl Reader for Log {
    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.has_banner |= ["HPLinpack ", "HPL-NVIDIA", "HPL-MxP", "HPL ERROR"]
            .iter()
            .any(|name| line.contains(name));
        // A launcher may have put the rank's number before each line.
        let from = |start| line.find(start).map(|at| &line[at..]);
        if let Some(check) = from("||Ax-b||").filter(|check| check.contains("......")) {
            let (residual, passed) = verdict(check)?;
            match self.open.take() {
                Some(row) => emit(Item::Hpl(HplResult { residual, passed, ..row })),
                None if passed == Some(false) && self.has_header => {
                    emit(Item::WrongResult(check.to_owned()))
                }
                None => self.mixed = HplResult { residual, passed, ..HplResult::default() },
            }
        } else if let Some(sizes) = from("N = ").filter(|sizes| sizes.contains("NPROW")) {
            let size = |name| whole(setting(sizes, name).unwrap_or_default());
            let variant = setting(sizes, "SLOPPY-TYPE").unwrap_or_default().to_owned();
            self.mixed = HplResult {
                is_mixed: true,
                variant,
                n: size("N")?,
                nb: size("NB")?,
                p: size("NPROW")?,
                q: size("NPCOL")?,
                ..self.mixed
            };
        } else if self.mixed.is_mixed
            && !line.contains("LU GFLOPS")
            && let Some(rate) = from("GFLOPS")
        {
            let gflop_per_s = number(setting(rate, "GFLOPS").unwrap_or_default())?;
            emit(Item::Hpl(HplResult { gflop_per_s, ..std::mem::take(&mut self.mixed) }));
        } else if self.has_banner
            && let Some(error) = from(">>> ").and_then(|rest| rest.trim_end().strip_suffix("<<<"))
        {
            emit(Item::SkipReason(format!("HPL reported {:?}", error[">>> ".len()..].trim())));
        } else if from("T/V ").is_some_and(|headings| headings.contains("Gflops")) {
            self.has_header = true;
        } else if let Some(row) = row(line, self.has_header).transpose() {
            self.finish(emit);
            self.open = Some(row?);
        }
        Ok(())
    }

    fn finish(&mut self, emit: &mut dyn FnMut(Item)) {
        if let Some(row) = self.open.take() {
            emit(Item::Hpl(row));
        }
    }

    fn detected_format(&self) -> Option<&'static str> {
        (self.has_banner || self.has_header).then_some("HPL's output")
    }
}

/// Parses `... = 0.0036928 ...... PASSED` into the residual and whether it passed. A residual that
/// is not a number has failed, whatever follows it.
fn verdict(check: &str) -> Result<(Option<f64>, Option<bool>), String> {
    let (value, token) =
        check.rsplit('=').next().and_then(|end| end.split_once("......")).unwrap_or_default();
    let residual = number(value).ok();
    match token.trim() {
        token if token.starts_with("PASSED") => Ok((residual, Some(residual.is_some()))),
        token if token.starts_with("FAILED") => Ok((residual, Some(false))),
        token => Err(unexpected(token, "PASSED or FAILED")),
    }
}

/// Looks up a value in a list such as `N = 8, NB = 2`.
fn setting<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.trim() == name)?.1.split_whitespace().next()
}

fn whole(token: &str) -> Result<u64, String> {
    token.parse().map_err(|_| unexpected(token, "a whole number"))
}

/// Parses `WR11C2R4 N NB P Q TIME GFLOPS`. HPL-AI adds a last rate, which counts the refinement.
fn row(line: &str, is_expected: bool) -> Result<Option<HplResult>, String> {
    let is_variant = |token: &str| match token.as_bytes() {
        [b'W', b'R' | b'C', rest @ ..] => {
            rest.iter().any(u8::is_ascii_digit) && rest.iter().all(u8::is_ascii_alphanumeric)
        }
        _ => false,
    };
    let mut tokens = line.split_whitespace();
    let Some(variant) = tokens.by_ref().take(3).find(|token| is_variant(token)) else {
        return Ok(None);
    };
    let is_mixed = line.contains("HPL_AI");
    let mut read = || {
        let (n, nb, p, q, seconds, rate) =
            tokens.next_tuple().ok_or("has a result that is cut off")?;
        let rate = if is_mixed {
            tokens
                .by_ref()
                .skip(1)
                .last()
                .ok_or("lacks HPL-AI's last column, the rate with refinement")?
        } else {
            rate
        };
        Ok(HplResult {
            is_mixed,
            variant: variant.to_owned(),
            n: whole(n)?,
            nb: whole(nb)?,
            p: whole(p)?,
            q: whole(q)?,
            seconds: (!is_mixed).then_some(number(seconds)?),
            gflop_per_s: number(rate)?,
            ..HplResult::default()
        })
    };
    match read() {
        Err(_) if !is_expected => Ok(None),
        row => row.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSED: &str = "||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= 2.5e-03 ...... PASSED";

    fn results(lines: &[&str]) -> Vec<(String, Option<f64>, Option<bool>)> {
        let (items, problem) = crate::read::items(&lines.join("\n"));
        assert_eq!(problem, None);
        let summary = |item| match item {
            Item::Hpl(result) => (
                format!("{} {}", result.metric(), result.size()),
                result.checked_rate(),
                result.passed,
            ),
            other => panic!("{other:?}"),
        };
        items.into_iter().map(summary).collect()
    }

    #[test]
    fn each_row_has_the_residual_that_follows_it_or_none() {
        let failed = PASSED.replace("PASSED", "FAILED");
        let not_a_number = PASSED.replace("2.5e-03", "-nan");
        let found = results(&[
            "0: WC0 4096 512 2 1 1.50 3.000e+01 ( 1.500e+01)",
            PASSED,
            "WR11C2R4 100 8 1 2 0.01 7.0e-02",
            "WR11C2R4 200 8 1 2 0.01 5.0e-01",
            &failed,
            "WR11C2R4 300 8 1 2 0.01 1.8e+00",
            &not_a_number,
            "WR11C2R4 400 8 1 2 0.01 4.2",
        ]);
        assert_eq!(found[0], ("hpl-f64 N=4096 NB=512 2x1 WC0".to_owned(), Some(30.0), Some(true)));
        let rest = found[1..].iter().map(|&(_, rate, passed)| (rate, passed)).collect_vec();
        assert_eq!(rest, [(None, None), (None, Some(false)), (None, Some(false)), (None, None)]);
    }

    #[test]
    fn the_score_of_mixed_precision_counts_the_refinement() {
        let found = results(&[
            "HPL_AI WR01L8R2 9000 288 4 2 2.35 6.0e+05 1.1 2 4.0e+05",
            PASSED,
            "",
            PASSED,
            "  N = 8192, NB = 1024, NPROW = 2, NPCOL = 4, SLOPPY-TYPE = FP16",
            "  LU GFLOPS = 9.0e+05, per GPU = 112500.0",
            "     GFLOPS = 5.0e+05, per GPU = 62500.0 ------ to report",
            "  LU GFLOPS = 9.0e+05, per GPU = 112500.0",
        ]);
        assert_eq!(
            found,
            [
                ("hpl-mxp N=9000 NB=288 4x2 WR01L8R2".to_owned(), Some(4e5), Some(true)),
                ("hpl-mxp N=8192 NB=1024 2x4 FP16".to_owned(), Some(5e5), Some(true))
            ]
        );
    }
}
