//! `watch --prometheus`: one of the ranks on each node keeps the node's file up to date.

use std::io;

use rankwise_linux::host_name;
use rankwise_model::hardware::short_host;
use rankwise_model::live::NodeReading;
use rankwise_report::watch_metrics;
use rankwise_supervisor::{Exporter, LiveService};

use crate::textfile::Textfile;

/// Starts the service that writes the file. The watch goes on without it if that fails.
pub fn start(file: &Textfile) -> Option<LiveService> {
    let exporter =
        TextfileExporter { file: file.clone(), written: String::new(), has_warned: false };
    let service = LiveService::export(file.folder().to_owned(), file.name(), exporter);
    service.inspect_err(|error| file.warn(error)).ok()
}

struct TextfileExporter {
    file: Textfile,
    written: String,
    has_warned: bool,
}

impl TextfileExporter {
    fn warn_once(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.file.warn(error);
        }
    }
}

impl Exporter for TextfileExporter {
    fn export(&mut self, reading: &NodeReading) {
        let text = watch_metrics(reading, short_host(&host_name()), &self.file.name());
        if text != self.written {
            match self.file.replace(&text) {
                Ok(()) => self.written = text,
                Err(error) => self.warn_once(&error),
            }
        }
    }

    fn withdraw(&mut self) {
        if let Err(error) = self.file.remove() {
            self.warn_once(&error);
        }
    }
}
