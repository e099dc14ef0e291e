//! `rankwise report`: what runs measured, and why something was slow.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use itertools::Itertools;
use rankwise_analysis::load::{self, JobState};
use rankwise_analysis::{Analysis, MetricValue, RunData};
use rankwise_exec::{JobRun, JobStatus};
use rankwise_model::bench::{Better, WeakScaling};
use rankwise_model::finding::{Code, Severity};
use rankwise_record::{DEFAULT_FOLDER, JobRecord, is_run};
use rankwise_report::{html_page, report_json, report_text, results_csv};

use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, choose_run, metric_setting, note_jobs_still_going};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise report
  rankwise report --html study.html
  rankwise report --baseline 20261230T101500Z
  rankwise report --better perf=higher --weak-scaling perf=flat
  rankwise report gpu_log.txt results.csv")]
#[command(mut_arg("json", |flag| flag.group("format")))]
pub struct Args {
    /// Runs, by their directories or their names under ./rankwise-runs; or the logs of nvidia-smi,
    /// dcgmi dmon, SHOC, HPL, HPCC, HPL-MxP, HPCG and hello_jobstep [default: the latest run]
    ///
    /// A directory with several runs stands for its latest. DIR/run.json names the one in DIR itself.
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,

    /// Compare with this run, and exit 1 if a result is worse beyond the noise
    #[arg(short, long, value_name = "RUN")]
    baseline: Option<PathBuf>,

    /// Judge a metric by this direction, as perf=higher or loss=lower; may be repeated
    #[arg(long, value_name = "NAME=DIRECTION", value_parser = metric_setting::<Better>)]
    better: Vec<(String, Better)>,

    /// What a rate does under perfect weak scaling: NAME=linear if it grows with the ranks, like
    /// GFLOP/s, or NAME=flat if it stays the same, like timesteps/s; may be repeated
    #[arg(long, value_name = "NAME=KIND", value_parser = metric_setting::<WeakScaling>)]
    weak_scaling: Vec<(String, WeakScaling)>,

    /// Also write one page that needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    #[command(flatten)]
    json: JsonFlag,

    /// Print the results with commas between the cells
    #[arg(long, group = "format")]
    csv: bool,

    /// Print the results with tabs between the cells
    #[arg(long, group = "format")]
    tsv: bool,

    /// Print the results.csv of SHOC's driver
    #[arg(long, group = "format")]
    shoc_csv: bool,

    /// Look for runs here, not in ./rankwise-runs
    #[arg(long, value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let paths = match &args.runs[..] {
        [] => vec![args.latest_run()?],
        named => named.iter().map(|name| args.find(name)).try_collect()?,
    };
    let baseline =
        args.baseline.as_ref().map(|name| args.find_baseline(name, &paths)).transpose()?;
    if let Some(page) = &args.html {
        check_free(page)?;
    }
    let mut runs =
        paths.iter().chain(&baseline).map(|path| load::read(path, job_state)).collect_vec();
    describe_metrics(args, &mut runs)?;
    let baseline = if baseline.is_some() { runs.pop() } else { None };
    let analysis = Analysis::new(runs, baseline.as_ref());

    if args.json.is_set() {
        output::print_json(&report_json(&analysis))?;
    } else if args.shoc_csv {
        let summary = rankwise_formats::shoc_summary(analysis.measurements());
        output::print(
            &summary
                .ok_or(BadInput("there is no result of a benchmark that SHOC has".to_owned()))?,
        )?;
    } else if args.csv || args.tsv {
        output::print(&results_csv(&analysis, if args.csv { b',' } else { b'\t' })?)?;
        for finding in analysis.findings.iter().filter(|finding| finding.severity > Severity::Info)
        {
            output::note(analysis.masked(&finding.to_string()));
        }
    } else {
        output::print(&report_text(&analysis))?;
    }
    if let Some(page) = &args.html {
        fs::write(page, html_page(&analysis, load::task_data)?)
            .with_context(|| page.display().to_string())?;
        output::note(format_args!("Wrote {}", page.display()));
    }
    let has_bad_nodes = analysis.acceptance.as_ref().is_some_and(|nodes| !nodes.is_passed());
    // A later release may mean by it what this one means by a regression.
    let has_unknown_error =
        analysis.findings.iter().any(|it| it.severity == Severity::Error && it.code.is_unknown());
    Ok(if analysis.has(Code::Regression) || has_bad_nodes || has_unknown_error {
        Exit::Failure
    } else if analysis.has(Code::UnreadableFile) || analysis.has(Code::NotComparable) {
        Exit::BadInput
    } else {
        Exit::Success
    })
}

/// Opens a job, and asks the scheduler about the tasks that have not ended.
fn job_state(record: JobRecord) -> Result<JobState, rankwise_exec::Error> {
    // Only its owner can read a job's environment, and a report does without it.
    let with_env = JobRun::open_with_env(record.clone());
    let has_env = with_env.is_ok();
    let run = with_env.or_else(|_| JobRun::open(record))?;
    let JobStatus { tasks, scheduler_warning, .. } = JobStatus::query(&run)?;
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
    for (name, kind) in &args.weak_scaling {
        for value in values_of(name, runs)? {
            if *value.better.get_or_insert(Better::Higher) == Better::Lower {
                return Err(BadInput(format!(
                    "--weak-scaling is for rates, and {name} is better when it is lower"
                )));
            }
            value.weak_scaling = Some(*kind);
        }
    }
    Ok(())
}

/// Returns all values of the metric `name`. That there are none is an error, as a typo is.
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

impl Args {
    fn folder(&self) -> &Path {
        self.run_dir.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER))
    }

    fn latest_run(&self) -> anyhow::Result<PathBuf> {
        let latest = choose_run(None, self.run_dir.as_deref(), is_run)?;
        let latest = latest.ok_or_else(|| holds_no_run(self.folder()))?;
        note_jobs_still_going(self.folder(), &latest);
        Ok(latest)
    }

    /// Returns the run that `name` stands for, or else another tool's file. A name that is nowhere
    /// is left for the report to say so.
    fn find(&self, name: &Path) -> anyhow::Result<PathBuf> {
        if let Some(run) = choose_run(Some(name), self.run_dir.as_deref(), is_run)? {
            return Ok(run);
        }
        let path = self.existing_path(name);
        if path.is_dir() { Err(holds_no_run(&path).into()) } else { Ok(path) }
    }

    fn existing_path(&self, name: &Path) -> PathBuf {
        let in_folder = self.folder().join(name);
        if !name.exists() && in_folder.exists() { in_folder } else { name.to_owned() }
    }

    fn find_baseline(&self, name: &Path, runs: &[PathBuf]) -> anyhow::Result<PathBuf> {
        let baseline = self.find(name)?;
        let is_baseline = |path: &Path| path.canonicalize().ok() == baseline.canonicalize().ok();
        if runs.iter().any(|run| is_baseline(run)) {
            let problem = format!("{} is compared with itself", baseline.display());
            // A directory of runs stands for its latest, so such a check could never fail.
            let named = self.existing_path(name);
            if named.is_dir() && !is_baseline(&named) {
                let advice = "name one earlier run as the baseline";
                return Err(BadInput(format!("{problem}; {advice}")).into());
            }
            output::note(format_args!("warning: {problem}"));
        }
        Ok(baseline)
    }
}

fn holds_no_run(folder: &Path) -> BadInput {
    BadInput(format!(
        "{} holds no run; bench, watch, run and submit say where they record theirs",
        folder.display()
    ))
}

/// `report --html gpu.log` has left out the page's name, and must not cost the log.
fn check_free(page: &Path) -> Result<(), BadInput> {
    let is_page = page
        .extension()
        .is_some_and(|ending| ["html", "htm"].iter().any(|own| ending.eq_ignore_ascii_case(own)));
    match page.metadata() {
        Ok(file) if !is_page && (file.is_dir() || file.is_file() && file.len() > 0) => Err(
            BadInput(format!("{} exists and is no page; write --html FILE.html", page.display())),
        ),
        _ => Ok(()),
    }
}
