//! Writes a report's figures into a directory.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;
use rankwise_report::{SvgFile, is_own_figure};

use crate::exit::BadInput;
use crate::output;

/// Protects the log in `report --svg gpu.log`, and catches a file's name in place of a directory's.
pub(super) fn check_directory(directory: &Path) -> Result<(), BadInput> {
    let is_named_like_figure =
        directory.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"));
    if !directory.is_dir() && (directory.exists() || is_named_like_figure) {
        return Err(BadInput(format!(
            "--svg writes a file for each figure, so it takes a directory and not {}; use --svg figures",
            directory.display()
        )));
    }
    Ok(())
}

/// Writes all `figures`, or none if any would replace a file that rankwise has not written.
pub(super) fn write(directory: &Path, figures: &[SvgFile]) -> anyhow::Result<()> {
    if figures.is_empty() {
        output::note("Wrote no figure: there is no sweep, baseline, curve or time series to draw.");
        return Ok(());
    }
    let paths = figures.iter().map(|figure| directory.join(&figure.name)).collect_vec();
    if let Some(path) = paths.iter().find(|path| !may_write(path)) {
        let problem = format!(
            "--svg would overwrite {}, which rankwise has not written; choose another directory",
            path.display()
        );
        return Err(BadInput(problem).into());
    }
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    for (path, figure) in paths.iter().zip(figures) {
        fs::write(path, &figure.content)
            .with_context(|| format!("cannot write {}", path.display()))?;
        output::note(format_args!("Wrote {}", path.display()));
    }
    Ok(())
}

/// Checks that nothing is at `path`, or only a figure from an earlier report.
fn may_write(path: &Path) -> bool {
    let Ok(existing) = path.symlink_metadata() else { return true };
    let mut start = Vec::new();
    existing.is_file()
        && File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).is_ok()
        && is_own_figure(&start)
}
