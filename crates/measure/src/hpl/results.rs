//! Reads HPL's results from its output, and decides whether the run has given all of them.

use std::io::{self, Read, Write};

use jiff::Timestamp;
use rankwise_formats::{Dat, Grid, Item, missing_result, residual_findings, wrong_result};
use rankwise_model::bench::HplResult;
use rankwise_model::env::Env;
use rankwise_model::finding::{Entity, Severity};
use rankwise_model::run::{Entry, Termination};
use rankwise_mpi::Pmi;
use rankwise_record::{RecordedRun, Recorder};

fn hpl() -> Entity {
    Entity::Software("HPL".to_owned())
}

/// A reader that copies all that it reads.
struct Tee<'a, 'w, R> {
    source: R,
    copies: &'a mut [&'w mut dyn Write],
}

impl<R: Read> Read for Tee<'_, '_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        for copy in self.copies.iter_mut() {
            // A full disk or a closed pipe must not cost the run.
            let _ = copy.write_all(&buffer[..len]);
        }
        Ok(len)
    }
}

/// Records each result as it comes, so that a run that is killed keeps its earlier ones.
pub(super) fn record_results(
    source: impl Read,
    copies: &mut [&mut dyn Write],
    recorder: &mut Recorder,
) {
    let mut output = Tee { source, copies };
    // Output that cannot be parsed shows later as a missing result.
    let _ = rankwise_formats::read(&mut output, |item| match item {
        Item::Hpl(result) => recorder.add(Entry::Hpl(result)),
        Item::SkipReason(reason) => recorder.add(Entry::Finding(missing_result(hpl(), reason))),
        Item::WrongResult(line) => recorder.add(Entry::Finding(wrong_result(hpl(), &line))),
        _ => {}
    });
    let _ = io::copy(&mut output, &mut io::sink());
}

/// Adds findings for wrong and missing results, and ends the record. An error turns status 0 into 1.
pub(super) fn end_run(
    mut recorder: Recorder,
    dat: Option<&Dat>,
    termination: Termination,
    env: &Env,
) -> RecordedRun {
    let results = recorder.run.hpl.clone();
    for finding in residual_findings(&results) {
        recorder.add(Entry::Finding(finding));
    }
    if let Some(message) = describe_missing(&results, dat) {
        let mut finding = missing_result(hpl(), message);
        if env.has("SLURM_STEP_ID") && Pmi::offered(env).is_none() {
            finding.advice += " srun started the ranks without MPI support: run it with --mpi=pmix for Open MPI, or with --mpi=pmi2.";
        }
        recorder.add(Entry::Finding(finding));
    }
    let has_error = recorder.run.findings.iter().any(|finding| finding.severity == Severity::Error);
    let status =
        if termination.status == Some(0) && has_error { Some(1) } else { termination.status };
    recorder.end(Some(Termination { at: Timestamp::now(), status, ..termination }))
}

/// Says what is missing, unless every run that the input asks for has a checked result.
fn describe_missing(results: &[HplResult], dat: Option<&Dat>) -> Option<String> {
    let skips_checks = dat.is_some_and(|dat| dat.threshold <= 0.0);
    let checked: Vec<_> =
        results.iter().filter(|result| skips_checks || result.passed.is_some()).collect();
    // Some builds round N to whole blocks, or choose NB themselves.
    let has_result = |&(n, nb, grid): &(u64, u64, Grid)| {
        checked.iter().any(|result| {
            (result.p, result.q) == (grid.p, grid.q)
                && result.n.abs_diff(n) < nb.max(result.nb) * grid.ranks()
        })
    };
    if let Some((n, _, grid)) = dat.and_then(|dat| dat.runs().find(|run| !has_result(run))) {
        let ran_on_one_rank =
            grid.ranks() > 1 && checked.iter().any(|result| result.p * result.q == 1);
        return Some(if ran_on_one_rank {
            format!(
                "HPL ran on one rank instead of solving N = {n} on a {grid} grid, as it does under the launcher of another MPI"
            )
        } else {
            format!("HPL printed no checked result for N = {n} on a {grid} grid")
        });
    }
    let expected = dat.map_or(1, |dat| dat.runs().count()).max(results.len());
    (checked.len() < expected)
        .then(|| format!("HPL printed only {} of {expected} checked results", checked.len()))
}
