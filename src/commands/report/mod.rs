//! `rankwise report`: what runs measured, and why something was slow.

mod figures;
mod find;
mod folded;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use find::RunFinder;
use itertools::Itertools;
use rankwise_analysis::load::{self, JobState};
use rankwise_analysis::{Analysis, MetricValue, RunData, ScalingAxis};
use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::bench::{Better, WeakScaling};
use rankwise_model::finding::{Code, Severity};
use rankwise_record::JobRecord;
use rankwise_report::{html_page, report_json, report_text, results_csv, svg_files};

use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, MetricCorrections, metric_setting, named, run_argument};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise report
  rankwise report --html study.html
  rankwise report --svg figures --axis nodes
  rankwise report --folded > stacks.txt
  rankwise report --baseline 20261230T101500Z
  rankwise report /var/log/rankwise-checks --html nodes.html
  rankwise report --better perf=higher --weak-scaling perf=flat
  rankwise report gpu_log.txt results.csv")]
#[command(mut_arg("json", |flag| flag.group("format")))]
pub struct Args {
    /// Runs, by their names, job ids or directories; or the logs of nvidia-smi,
    /// dcgmi dmon, SHOC, HPL, HPCC, HPL-MxP, HPCG and hello_jobstep [default: the latest run]
    ///
    /// A directory with several runs stands for its latest, and a directory of checks for all of them.
    /// DIR/run.json names the one in DIR itself.
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,

    /// Compare with this run, and exit 1 if a result is worse beyond the noise
    #[arg(short, long, value_name = "RUN")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    metrics: MetricCorrections,

    /// Say whether higher or lower is better for a metric, as in loss=lower; may be repeated. The
    /// first such metric decides which combination of a sweep is best
    #[arg(long, value_name = "NAME=DIRECTION", value_parser = metric_setting::<Better>)]
    better: Vec<(String, Better)>,

    /// What a rate does under perfect weak scaling: NAME=linear if it grows with the ranks, like
    /// GFLOP/s, or NAME=flat if it stays the same, like timesteps/s; may be repeated
    #[arg(long, value_name = "NAME=KIND", value_parser = metric_setting::<WeakScaling>)]
    weak_scaling: Vec<(String, WeakScaling)>,

    /// What a scaling study counts along its curves [default: what the job has swept]
    #[arg(long, value_parser = named::<ScalingAxis>())]
    axis: Option<ScalingAxis>,

    /// Also write a self-contained HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Also write each figure as an SVG file into this directory
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,

    #[command(flatten)]
    json: JsonFlag,

    /// Print the results as comma-separated values
    #[arg(long, group = "format")]
    csv: bool,

    /// Print the results as tab-separated values
    #[arg(long, group = "format")]
    tsv: bool,

    /// Print the results in the format of SHOC's results.csv
    #[arg(long, group = "format")]
    shoc_csv: bool,

    /// Print each rank's stacks in the folded format, for speedscope and flamegraph.pl
    #[arg(long, group = "format")]
    folded: bool,

    /// Look for runs here, not in rankwise-runs
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let finder = RunFinder { run_dir: args.run_dir.as_deref() };
    let paths = match &args.runs[..] {
        [] => finder.find_default()?,
        names => finder.find_all(names)?,
    };
    let baseline =
        args.baseline.as_ref().map(|name| finder.find_baseline(name, &paths)).transpose()?;
    if let Some(page) = &args.html {
        check_overwrite(page)?;
    }
    if let Some(directory) = &args.svg {
        figures::check_directory(directory)?;
    }
    let read = |path: &PathBuf| RunData {
        argument: Some(run_argument(path)),
        scaling_axis: args.axis,
        ..load::read(path, |record| job_state(record, &args.metrics))
    };
    let mut runs = paths.iter().chain(&baseline).map(read).collect_vec();
    describe_metrics(args, &mut runs)?;
    let baseline = if baseline.is_some() { runs.pop() } else { None };
    if let Some(axis) = args.axis {
        check_axis(axis, &runs)?;
    }
    let analysis = Analysis::new(runs, baseline.as_ref());

    print(args, &analysis)?;
    if let Some(page) = &args.html {
        fs::write(page, html_page(&analysis, load::task_data)?)
            .with_context(|| format!("cannot write {}", page.display()))?;
        output::note(format_args!("Wrote {}", page.display()));
    }
    if let Some(directory) = &args.svg {
        figures::write(directory, &svg_files(&analysis, load::task_data))?;
    }
    Ok(exit_status(&analysis))
}

fn print(args: &Args, analysis: &Analysis) -> anyhow::Result<()> {
    if args.json.is_set() {
        output::print_json(&report_json(analysis))
    } else if args.folded {
        folded::print(analysis)
    } else if args.shoc_csv {
        let problem = "--shoc-csv found no result of a benchmark that SHOC has; use --csv instead";
        let summary = rankwise_formats::shoc_summary(analysis.measurements());
        output::print(&summary.ok_or(BadInput(problem.to_owned()))?)
    } else if args.csv || args.tsv {
        output::print(&results_csv(analysis, if args.csv { b',' } else { b'\t' })?)?;
        if !analysis.rows.is_empty() && analysis.runs.iter().any(|run| run.is_check) {
            output::note(
                "warning: the checks are left out, since they have other columns. Report them apart from the other runs.",
            );
        }
        for finding in analysis.findings.iter().filter(|it| it.severity > Severity::Info) {
            output::note(analysis.masked(&finding.to_string()));
        }
        Ok(())
    } else {
        output::print(&report_text(analysis))
    }
}

fn exit_status(analysis: &Analysis) -> Exit {
    let has_bad_nodes = analysis.acceptance.as_ref().is_some_and(|nodes| !nodes.is_passed());
    // An error that only a later release knows may be as grave as a regression.
    let has_unknown_error =
        analysis.findings.iter().any(|it| it.severity == Severity::Error && it.code.is_unknown());
    if analysis.has(Code::Regression) || has_bad_nodes || has_unknown_error {
        Exit::Failure
    } else if analysis.has(Code::UnreadableFile) || analysis.has(Code::NotComparable) {
        Exit::BadInput
    } else {
        Exit::Success
    }
}

/// Opens a job, and asks the scheduler about the tasks that have not ended.
fn job_state(
    record: JobRecord,
    corrections: &MetricCorrections,
) -> Result<JobState, rankwise_exec::Error> {
    // Only its owner can read a job's environment, and a report does without it.
    let with_env = JobRun::open_with_env(record.clone());
    let has_env = with_env.is_ok();
    let mut run = with_env.or_else(|_| JobRun::open(record))?;
    let recorded_metrics =
        corrections.apply(&mut run).map_err(|BadInput(why)| rankwise_exec::Error::Refused(why))?;
    let mut status = JobStatus::query(&run)?;
    status.retake_metrics(&recorded_metrics)?;
    status.read_curves()?;
    let JobStatus { tasks, scheduler_warning, .. } = status;
    let findings = Vec::from_iter(scheduler_warning);
    Ok(JobState { job: run.job, has_env, tasks, findings })
}

/// Applies `--better` and `--weak-scaling`, which take precedence over what the jobs say.
fn describe_metrics(args: &Args, runs: &mut [RunData]) -> Result<(), BadInput> {
    for (name, better) in &args.better {
        for value in values_of(name, runs)? {
            value.better = Some(*better);
        }
    }
    if let Some((name, _)) = args.better.first() {
        for run in runs.iter_mut() {
            if run.metrics_mut().any(|value| value.key.metric == *name) {
                run.deciding_metric = Some(name.clone());
            }
        }
    }
    for (name, kind) in &args.weak_scaling {
        for value in values_of(name, runs)? {
            if *value.better.get_or_insert(Better::Higher) == Better::Lower {
                return Err(BadInput(format!(
                    "--weak-scaling is for rates, but {name} is a metric for which lower is better"
                )));
            }
            value.weak_scaling = Some(*kind);
        }
    }
    Ok(())
}

/// Returns all values of the metric `name`. Finding none is an error, which catches typos.
fn values_of<'a>(
    name: &str,
    runs: &'a mut [RunData],
) -> Result<Vec<&'a mut MetricValue>, BadInput> {
    let all = runs.iter_mut().flat_map(RunData::metrics_mut);
    let (named, others): (Vec<_>, Vec<_>) = all.partition(|value| value.key.metric == name);
    if named.is_empty() {
        let known = others.iter().map(|value| &value.key.metric).unique().join(", ");
        let hint = if known.is_empty() { known } else { format!("; the metrics are {known}") };
        return Err(BadInput(format!("no run has a value of a metric named {name}{hint}")));
    }
    Ok(named)
}

/// Refuses an `--axis` along which no curve can be drawn.
fn check_axis(axis: ScalingAxis, runs: &[RunData]) -> Result<(), BadInput> {
    let studies = runs.iter().filter(|run| run.scaling.is_some()).collect_vec();
    if studies.is_empty() {
        return Err(BadInput(
            "--axis is for a scaling study, which is a job with the key scaling".to_owned(),
        ));
    }
    for run in studies {
        if run.tasks.iter().filter_map(|task| axis.count_of_task(task)).all_equal() {
            return Err(BadInput(format!(
                "--axis {axis} gives no curve, because the tasks of {} that have run do not differ in their number of {}",
                run.name,
                axis.title()
            )));
        }
    }
    Ok(())
}

/// Protects the log in `report --html gpu.log`, where the page's name was forgotten.
fn check_overwrite(page: &Path) -> Result<(), BadInput> {
    let extension = page.extension().unwrap_or_default();
    let is_html = ["html", "htm"].iter().any(|html| extension.eq_ignore_ascii_case(html));
    let has_content = page.metadata().is_ok_and(|it| it.is_dir() || it.is_file() && it.len() > 0);
    if has_content && !is_html {
        return Err(BadInput(format!(
            "--html would overwrite {}, which is not an HTML file; use --html FILE.html",
            page.display()
        )));
    }
    Ok(())
}
