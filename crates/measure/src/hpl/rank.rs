//! Starts HPL on one rank.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::SystemTime;

use rankwise_formats::Dat;
use rankwise_model::env::Env;
use rankwise_placement::{EnvChanges, RankIdentity};
use rankwise_process::{SignalForwarder, own_program, stop};
use rankwise_record::{ATTEMPT_VARIABLE, Location, RecordedRun, Recorder, recorder};

use super::env::{default_env, library_path};
use super::results::{end_run, record_results};

/// An `HPL.dat`, both parsed and as it was read.
pub struct DatFile {
    pub dat: Dat,
    pub bytes: Vec<u8>,
}

pub struct Hpl {
    /// The binary's absolute path.
    pub binary: PathBuf,
    /// The binary's arguments. Without any, it gets the path of the input.
    pub arguments: Vec<OsString>,
    /// The absolute path of the input.
    pub input: Option<PathBuf>,
    /// Whether this is HPL-AI or HPL-MxP, which solve in mixed precision.
    pub is_mixed: bool,
    pub cuda_compat: bool,
    /// The changes that binding the rank makes to its environment.
    pub env_changes: EnvChanges,
    pub location: Location,
    /// The command line of rankwise itself, for the record.
    pub argv: Vec<String>,
}

impl Hpl {
    /// Returns the command that a rank other than 0 replaces itself with.
    pub fn command_of_other_rank(&self, identity: &RankIdentity, env: &Env) -> io::Result<Command> {
        let header = recorder::header(self.argv.clone(), identity.unique_name(env));
        self.command(rankwise_record::find_directory(&self.location, &header).ok(), env)
    }

    /// Runs HPL as rank 0, copies its output to `echo`, and records its results.
    pub fn run_rank_zero(
        &self,
        mut recorder: Recorder,
        input: Option<&DatFile>,
        env: &Env,
        echo: &mut dyn Write,
    ) -> io::Result<RecordedRun> {
        let temporary;
        let folder = match recorder.directory() {
            Some(directory) => create_folder(&directory)?,
            None => {
                temporary = tempfile::tempdir()?;
                create_folder(temporary.path())?
            }
        };
        let mut command = self.command(recorder.directory(), env)?;
        let (reader, writer) = io::pipe()?;
        let mut output_file = None;
        if let Some(DatFile { dat, bytes }) = input {
            // Netlib's HPL and HPCC read a file of a fixed name in their working directory, on rank 0.
            let (input_name, output_name) = if self.is_hpcc() {
                ("hpccinf.txt", Some("hpccoutf.txt"))
            } else {
                ("HPL.dat", dat.output_file.as_deref())
            };
            fs::write(folder.join(input_name), bytes)?;
            output_file = output_name.map(|name| folder.join(name));
            command.current_dir(&folder);
            if dat.prints_on_stderr {
                command.stderr(writer.try_clone()?);
            }
        }
        command.stdout(writer);
        let mut log = File::create(folder.join("output"))?;
        let start = SystemTime::now();
        // The driver that reported the GPUs' memory may have installed handlers that end this process.
        for signal in stop::SIGNALS {
            rankwise_linux::signals::remove_handler(signal);
        }
        let mut forwarder = SignalForwarder::start(command)?;
        forwarder.start_sentinel();
        let termination = thread::scope(|scope| {
            let waiter = scope.spawn(|| forwarder.wait(SignalForwarder::forward));
            record_results(reader, &mut [&mut log, echo], &mut recorder);
            waiter.join().expect("waiting does not panic")
        })?;
        forwarder.reap()?;
        if let Some(path) = output_file
            && let Ok(file) = File::open(&path)
        {
            // A file outside the new folder may be left over from an earlier run.
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            if path.starts_with(&folder) || modified.is_ok_and(|modified| modified >= start) {
                let mut sink = io::sink();
                // HPL is a few of the hundreds of lines that HPCC writes.
                let copy: &mut dyn Write = if self.is_hpcc() { &mut sink } else { &mut *echo };
                record_results(file, &mut [copy], &mut recorder);
                if self.is_hpcc() {
                    let _ = writeln!(echo, "HPCC's own output is in {}", path.display());
                }
            }
        }
        Ok(end_run(recorder, input.map(|input| &input.dat), termination, env))
    }

    fn is_hpcc(&self) -> bool {
        self.binary.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"hpcc")
    }

    /// Builds HPL's command. It runs under `watch`, except in a task of a job, which decides that itself.
    fn command(&self, run_directory: Option<PathBuf>, env: &Env) -> io::Result<Command> {
        let mut command = Command::new(&self.binary);
        if !env.has(ATTEMPT_VARIABLE) {
            command = Command::new(own_program());
            command.args(["watch", "--format=none", "--"]).arg(&self.binary);
            if let Some(directory) = run_directory {
                command.env(ATTEMPT_VARIABLE, std::path::absolute(directory)?);
            }
        }
        if self.arguments.is_empty() {
            command.args(&self.input);
        } else {
            command.args(&self.arguments);
        }
        command.envs(default_env(self.is_mixed, env).pairs());
        self.env_changes.apply(&mut command);
        if let Some(path) = library_path(self.cuda_compat, env) {
            command.env("LD_LIBRARY_PATH", path);
        }
        Ok(command)
    }
}

/// Creates the first free folder of `hpl`, `hpl-2` and so on, since a task may run HPL several times.
fn create_folder(parent: &Path) -> io::Result<PathBuf> {
    let mut folder = parent.join("hpl");
    let mut number = 1;
    while folder.exists() {
        number += 1;
        folder = parent.join(format!("hpl-{number}"));
    }
    fs::create_dir(&folder)?;
    std::path::absolute(folder)
}
