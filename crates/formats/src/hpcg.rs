//! HPCG's report: the `key=value` lines of version 3.1, and the YAML of earlier versions.

use rankwise_model::bench::Better;

use crate::item::{Figure, Item};
use crate::reader::{Reader, number};

const VERDICT: &str = "HPCG result is";
const RATING: &str = "VALID with a GFLOP/s rating of";
const DIMENSIONS: [&str; 3] = ["Global nx", "Global ny", "Global nz"];

#[derive(Default)]
pub(crate) struct Report {
    has_banner: bool,
    dimensions: [Option<u64>; 3],
    /// The latest result. Intel's build prints its rating before the report that repeats it.
    pending: Option<Figure>,
}

impl Reader for Report {
    fn detected_format(&self) -> Option<&'static str> {
        self.has_banner.then_some("HPCG's report")
    }

    fn read(&mut self, line: &str, emit: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.has_banner |= line.contains("HPCG-Benchmark");
        for (key, dimension) in DIMENSIONS.iter().zip(&mut self.dimensions) {
            if let Some(value) = value_after(line, key) {
                *dimension = value.parse().ok();
            }
        }
        let Some(verdict) = value_after(line, VERDICT) else { return Ok(()) };
        let rating = if verdict.starts_with("INVALID") {
            emit(Item::WrongResult(format!("{VERDICT} INVALID")));
            None
        } else if let Some(rating) = value_after(verdict, RATING) {
            Some(number(rating)?)
        } else {
            return Ok(());
        };
        let size = match std::mem::take(&mut self.dimensions) {
            [Some(nx), Some(ny), Some(nz)] => Some(format!("{nx}x{ny}x{nz}")),
            _ => None,
        };
        self.pending.take_if(|earlier| earlier.size.is_none() && earlier.median == rating);
        self.finish(emit);
        self.pending = Some(Figure {
            name: "hpcg".to_owned(),
            size,
            unit: "GFLOP/s".to_owned(),
            better: Some(Better::Higher),
            median: rating,
            passes: Vec::new(),
        });
        Ok(())
    }

    fn finish(&mut self, emit: &mut dyn FnMut(Item)) {
        if let Some(figure) = self.pending.take() {
            emit(Item::Figure(figure));
        }
    }
}

fn value_after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    Some(line.split_once(key)?.1.trim_start_matches(['=', ':', ' ']).trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(report: &str) -> Vec<String> {
        let shown = |item| match item {
            Item::Figure(Figure { size, median, .. }) => {
                format!("{} {median:?}", size.unwrap_or_default())
            }
            other => format!("{other:?}"),
        };
        let (items, problem) = crate::read::items(report);
        items.into_iter().map(shown).chain(problem).collect()
    }

    #[test]
    fn both_forms_of_the_report_give_the_rating_once() {
        let current = "Global Problem Dimensions::Global nx=64
            Global Problem Dimensions::Global ny=32
            Global Problem Dimensions::Global nz=16
            Final Summary::HPCG result is VALID with a GFLOP/s rating of=12.5
            Final Summary::HPCG 2.4 rating for historical reasons is=13";
        let yaml = "HPCG result is VALID with a GFLOP/s rating of 12.500000
            Global nx: 64\nGlobal ny: 32\nGlobal nz: 16
            HPCG result is VALID with a GFLOP/s rating of: 12.5";
        for report in [current, yaml] {
            assert_eq!(results(report), ["64x32x16 Some(12.5)"]);
        }
    }

    #[test]
    fn an_invalid_or_unfinished_run_has_no_rating() {
        assert_eq!(
            results("Final Summary::HPCG result is=INVALID."),
            ["WrongResult(\"HPCG result is INVALID\")", " None"]
        );
        assert_eq!(
            results("HPCG-Benchmark\nversion=3.1"),
            ["the file looks like HPCG's report, but has no values"]
        );
    }
}
