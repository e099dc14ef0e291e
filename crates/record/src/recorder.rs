//! A run in the making, in memory and on disk. A disk that fails costs only the record.

use std::path::PathBuf;

use jiff::Timestamp;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::run::{Entry, Header, Run, Termination};

use crate::environment::recordable_environment;
use crate::writer::{Location, Writer};

pub struct Recorder<'a> {
    pub host: String,
    pub run: Run,
    writer: Option<Writer>,
    /// Another rank's record, which one without its own joins if it has a finding.
    pub fallback_directory: Option<PathBuf>,
    on_finding: &'a dyn Fn(&Finding),
}

pub struct RecordedRun {
    pub run: Run,
    /// Where the whole run is recorded, if it is.
    pub directory: Option<PathBuf>,
}

pub fn header(command: Vec<String>, launch: Option<String>) -> Header {
    Header {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        command,
        started: Timestamp::now(),
        environment: recordable_environment(&rankwise_linux::process_env()),
        launch,
    }
}

impl<'a> Recorder<'a> {
    /// `on_finding` hears of each finding once, when it is made.
    pub fn begin(
        location: &Location,
        command: Vec<String>,
        launch: Option<String>,
        on_finding: &'a dyn Fn(&Finding),
    ) -> Self {
        let header = header(command, launch);
        let host = rankwise_linux::host_name();
        let writer = Writer::create(location, &header, &host);
        let mut recorder = Self {
            host,
            run: Run::new(header),
            writer: None,
            fallback_directory: None,
            on_finding,
        };
        match writer {
            Ok(writer) => recorder.writer = Some(writer),
            Err(error) => recorder.give_up_recording(&error),
        }
        recorder
    }

    /// For a rank whose results another records.
    pub fn unrecorded(on_finding: &'a dyn Fn(&Finding)) -> Self {
        let run = Run::new(header(Vec::new(), None));
        Self {
            host: rankwise_linux::host_name(),
            run,
            writer: None,
            fallback_directory: None,
            on_finding,
        }
    }

    pub fn add(&mut self, entry: Entry) {
        if let Entry::Finding(finding) = &entry {
            if self.run.findings.contains(finding) {
                return;
            }
            (self.on_finding)(finding);
            if let (None, Some(directory)) = (&self.writer, self.fallback_directory.take()) {
                self.writer =
                    Writer::create(&Location::Attempt(directory), &self.run.header, &self.host)
                        .ok();
            }
        }
        let written = self.writer.as_mut().map(|writer| writer.append(&entry));
        // There is no end to samples, so they are kept only on disk.
        if !matches!(entry, Entry::Samples(_)) {
            self.run.add(entry);
        }
        if let Some(Err(error)) = written {
            self.give_up_recording(&error);
        }
    }

    /// Without an ending, the record says that the run was killed.
    pub fn end(mut self, ending: Option<Termination>) -> RecordedRun {
        ending.into_iter().for_each(|ending| self.add(Entry::End(ending)));
        RecordedRun { directory: self.directory(), run: self.run }
    }

    pub fn directory(&self) -> Option<PathBuf> {
        self.writer.as_ref().map(|writer| writer.directory().to_owned())
    }

    fn give_up_recording(&mut self, error: &crate::Error) {
        (self.writer, self.fallback_directory) = (None, None);
        let advice = "Results are still printed; --run-dir DIR records them elsewhere.";
        self.add(Entry::Finding(Finding::new(
            Severity::Warning,
            Code::NotRecorded,
            "the run's record",
            error,
            advice,
        )));
    }
}
