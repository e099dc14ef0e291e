//! Runs a rank's command under nsys, ncu or compute-sanitizer.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::Stdio;

use rankwise_jobs::shell::is_on_path;
use rankwise_jobs::tool::{self, RankReport};
use rankwise_process::{Child, OnDrop};
use rankwise_record::AttemptFolder;

use super::container;
use super::environment::RankEnv;
use crate::error::{Error, Result};
use crate::spec::{RankSpec, ToolRun};

/// A tool that writes one rank's report.
pub(crate) struct RankTool {
    report: RankReport,
    /// The tool's command line, which goes before the rank's.
    pub argv: Vec<OsString>,
}

impl RankTool {
    /// Returns `None` if the job asks for no tool.
    pub(crate) fn prepare(
        spec: &RankSpec,
        folder: &AttemptFolder,
        rank: u32,
        env: &mut RankEnv,
    ) -> Result<Option<Self>> {
        let Some(ToolRun { tool, options, has_peers }) = &spec.tool else { return Ok(None) };
        let program = tool::program(*tool);
        if spec.container.is_none() && !is_on_path(program) {
            return Err(Error::MissingTool(program));
        }
        env.add_defaults(tool::default_env(*tool));
        let report = RankReport::new(*tool, &folder.reports(), rank);
        let argv =
            report.argv_prefix(options, *has_peers).into_iter().map(OsString::from).collect();
        Ok(Some(Self { report, argv }))
    }

    /// Turns a profiler's report into the table that the attempt reads.
    pub(crate) fn export(&self, spec: &RankSpec, env: &RankEnv) -> Result<()> {
        let Some(argv) = self.report.export_argv() else { return Ok(()) };
        let argv: Vec<_> = argv.into_iter().map(OsString::from).collect();
        let path = self.report.text_file();
        let table = File::create(&path).map_err(|error| Error::CannotCreate(path, error))?;
        let mut command = container::command(spec, env, &argv)?;
        command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(table);
        // If the export fails, the attempt finds the table empty and says so.
        if Child::spawn(&mut command, OnDrop::Kill).and_then(|mut export| export.wait()).is_ok() {
            let _ = fs::remove_file(self.report.export_database());
        }
        Ok(())
    }
}
