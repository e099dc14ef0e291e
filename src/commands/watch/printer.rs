//! Where a watch's rows, findings and summary go.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Instant;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
use rankwise_formats::Dmon;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_record::StackFiles;
use rankwise_report::{profile_json, profile_line, profile_summary, watch_summary};
use rankwise_stacks::{drop_symptoms_of_hang, hang_findings};
use rankwise_supervisor::{LiveFeed, SamplerMessage, Summary};
use serde_json::json;

use super::args::{Args, Format};
use super::summary::{Launch, diagnose, diagnose_launch, print_interim};
use crate::exit::{BadInput, Exit};
use crate::output;

pub struct Printer {
    file: Option<File>,
    rows: Option<Dmon>,
    /// Takes the readings for `--prometheus`.
    feed: Option<LiveFeed>,
    format: Format,
    launch: Launch,
    has_command: bool,
    has_rows: bool,
    findings: Vec<Finding>,
}

impl Printer {
    pub fn new(
        args: &Args,
        rows: Option<Dmon>,
        launch: Launch,
        feed: Option<LiveFeed>,
    ) -> Result<Self, BadInput> {
        let has_command = !args.command.is_empty();
        let open = |path: &PathBuf| {
            // Ranks that share the file must not overwrite each other.
            let file = File::options()
                .create(true)
                .write(true)
                .append(has_command)
                .truncate(!has_command)
                .open(path);
            file.map_err(|problem| BadInput(format!("{}: {problem}", path.display())))
        };
        let file = args.filename.as_ref().map(open).transpose()?;
        Ok(Self {
            file,
            rows,
            feed,
            format: args.format(),
            launch,
            has_command,
            has_rows: false,
            findings: Vec::new(),
        })
    }

    /// Prints one message. Returns the exit status once the watch is over.
    pub fn print(&mut self, message: SamplerMessage) -> anyhow::Result<Option<Exit>> {
        match message {
            SamplerMessage::Rows(_, rows) if rows.is_empty() => {}
            SamplerMessage::Rows(time, rows) => {
                let Some(dmon) = &self.rows else {
                    return Ok(None);
                };
                let time = ZonedDateTime::new(time, TimeZone::system());
                let mut text = if self.has_rows { String::new() } else { dmon.heading() };
                self.has_rows = true;
                text.extend(rows.iter().map(|(gpu, sample)| dmon.row(&time, gpu, sample)));
                match self.write(&text, io::stdout()) {
                    // The record goes on for as long as the command does.
                    Err(error) if self.has_command => {
                        output::note(format_args!("warning: no more rows are written: {error}"));
                        self.rows = None;
                    }
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                        return Ok(Some(Exit::Success));
                    }
                    written => written?,
                }
            }
            SamplerMessage::Reading(reading) => {
                if let Some(feed) = &self.feed {
                    feed.update(reading, Instant::now());
                }
            }
            SamplerMessage::Finding(finding) => self.print_finding(finding),
            // The supervisor has taken these for itself.
            SamplerMessage::Recording(_) | SamplerMessage::Gpus(_) => {}
            SamplerMessage::Interim(summary) => print_interim(&summary),
            SamplerMessage::Refused(cause) if self.has_command => {
                output::note(format_args!("warning: {cause}"))
            }
            SamplerMessage::Refused(cause) => return Err(BadInput(cause).into()),
            SamplerMessage::Summary(summary) => return self.print_summary(summary).map(Some),
        }
        Ok(None)
    }

    fn print_finding(&mut self, finding: Finding) {
        if self.format != Format::None || finding.severity > Severity::Info {
            output::note(&finding);
        }
        self.findings.push(finding);
    }

    fn print_summary(&mut self, summary: Summary) -> anyhow::Result<Exit> {
        if let Some(directory) = &summary.run_dir {
            rankwise_process::debug_log::write_into(directory.as_ref());
        }
        let (own, mut findings) = diagnose(&summary, &self.findings);
        let Summary { gpus, processes, run_dir, .. } = summary;
        let whole =
            run_dir.as_ref().and_then(|run| diagnose_launch(self.launch, &own, run.as_ref()));
        findings.retain(|finding| finding.code != Code::NotProfiled || self.launch.rank == 0);
        findings.splice(..0, whole.iter().flat_map(|it| it.findings.clone()));
        let hangs = run_dir.as_ref().map(|run| StackFiles::of(run.as_ref()).hangs());
        findings.extend(hang_findings(hangs.unwrap_or_default(), false));
        drop_symptoms_of_hang(&mut findings);
        for finding in findings {
            if finding.code != Code::Hang {
                self.print_finding(finding);
            } else if self.launch.rank == 0 {
                // The node that has found the hang has printed it already.
                self.findings.push(finding);
            }
        }
        let profile = match (&whole, &own.ranks[..]) {
            (None, [rank]) if !self.launch.is_alone() => profile_line(rank),
            _ => profile_summary(whole.as_ref().unwrap_or(&own)),
        };
        let text = |sparklines| watch_summary(processes.as_ref(), &gpus, sparklines) + &profile;
        match self.format {
            Format::Json => {
                let document = json!({
                    "gpus": gpus,
                    "processes": processes,
                    "profile": Vec::from_iter(profile_json(&own, None, 0)),
                    "findings": self.findings,
                    "run_dir": run_dir,
                });
                self.write(&format!("{document}\n"), io::stdout())?;
            }
            // Standard output is the command's, or has the rows.
            Format::Table => {
                let on_terminal = self.file.is_none() && io::stderr().is_terminal();
                self.write(&text(on_terminal), io::stderr())?;
            }
            Format::Dmon => output::note_lines(&text(false)),
            Format::None => return Ok(Exit::of_findings(&self.findings)),
        }
        if let Some(directory) = run_dir
            && processes.as_ref().is_none_or(|tree| tree.rank == 0)
        {
            output::note(format_args!("Recorded in {directory}"));
        }
        anyhow::ensure!(
            self.has_command || self.has_rows || !gpus.is_empty(),
            "this job has no GPU on this node that can be sampled. `rankwise doctor` shows what is missing."
        );
        Ok(Exit::of_findings(&self.findings))
    }

    fn write(&mut self, text: &str, mut otherwise: impl Write) -> io::Result<()> {
        let out: &mut dyn Write = match &mut self.file {
            Some(file) => file,
            None => &mut otherwise,
        };
        out.write_all(text.as_bytes()).and_then(|()| out.flush())
    }
}
