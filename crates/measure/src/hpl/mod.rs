//! One rank of an HPL run. Rank 0 reads what HPL prints, since HPL exits 0 whatever it finds.

mod binary;
mod preflight;
mod settings;
mod sizing;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::SystemTime;

pub use binary::find_binary;
use jiff::Timestamp;
pub use preflight::{gpu_memory, preflight};
use rankwise_formats::{Dat, Grid, Item, missing_result, residual_findings, wrong_result};
use rankwise_model::env::Env;
use rankwise_model::finding::Severity;
use rankwise_model::run::{Entry, Termination};
use rankwise_mpi::Pmi;
use rankwise_placement::{EnvChanges, RankIdentity};
use rankwise_process::legacy::forwarder::SignalForwarder;
use rankwise_process::stop;
use rankwise_record::{ATTEMPT_VARIABLE, Location, RecordedRun, Recorder, recorder};
pub use sizing::{Machine, Sizing};

pub struct Hpl {
    /// Absolute, as is the input's path.
    pub binary: PathBuf,
    /// In place of the input's path.
    pub arguments: Vec<OsString>,
    pub input: Option<PathBuf>,
    pub is_mixed: bool,
    pub cuda_compat: bool,
    /// What binding has done to the variables.
    pub changes: EnvChanges,
    pub location: Location,
    /// This process's own, for the record.
    pub command_line: Vec<String>,
}

impl Hpl {
    /// For a rank other than 0, which becomes it.
    pub fn silent_rank(&self, launch: &RankIdentity, variables: &Env) -> io::Result<Command> {
        let header = recorder::header(self.command_line.clone(), launch.unique_name(variables));
        self.command(rankwise_record::find_directory(&self.location, &header).ok(), variables)
    }

    /// `dat` comes with its bytes, and HPL's output is also written to `echo`.
    pub fn first_rank(
        &self,
        mut recorder: Recorder,
        dat: Option<&(Dat, Vec<u8>)>,
        variables: &Env,
        echo: &mut dyn Write,
    ) -> io::Result<RecordedRun> {
        let spare = recorder.directory().is_none().then(tempfile::tempdir).transpose()?;
        let folder = new_folder(
            &recorder
                .directory()
                .or(spare.as_ref().map(|spare| spare.path().into()))
                .unwrap_or_default(),
        )?;
        let mut command = self.command(recorder.directory(), variables)?;
        let is_hpcc = self
            .binary
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"hpcc"));
        let mut output_file = None;
        // Netlib's HPL and HPCC read a file of a fixed name from where they run, and only on this rank.
        if let Some((dat, bytes)) = dat {
            fs::write(folder.join(if is_hpcc { "hpccinf.txt" } else { "HPL.dat" }), bytes)?;
            output_file = if is_hpcc { Some("hpccoutf.txt") } else { dat.output_file.as_deref() }
                .map(|name| folder.join(name));
            command.current_dir(&folder);
        }
        let (pipe, inlet) = io::pipe()?;
        if dat.is_some_and(|(dat, _)| dat.prints_on_stderr) {
            command.stderr(inlet.try_clone()?);
        }
        command.stdout(inlet);
        let (mut log, start) = (File::create(folder.join("output"))?, SystemTime::now());
        // The driver that told the GPUs' memory may have installed handlers that end this process.
        for signal in stop::SIGNALS {
            rankwise_linux::signals::remove_handler(signal);
        }
        let mut relay = SignalForwarder::start(Some(command))?;
        let ending = thread::scope(|scope| {
            let waiting = scope.spawn(|| relay.wait(SignalForwarder::pass_on));
            digest(pipe, &mut [&mut log, echo], &mut recorder);
            waiting.join().expect("waiting does not panic")
        })?;
        relay.reap()?;
        let is_new = |file: &File| {
            output_file.as_ref().is_some_and(|path| path.starts_with(&folder))
                || file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at >= start)
        };
        if let Some(file) =
            output_file.as_ref().and_then(|path| File::open(path).ok()).filter(is_new)
        {
            digest(file, &mut [echo], &mut recorder);
        }
        Ok(conclude(recorder, dat.map(|(dat, _)| dat), ending, variables))
    }

    /// Under `watch`, unless it is a job's task, for which the job has decided that.
    fn command(&self, record: Option<PathBuf>, variables: &Env) -> io::Result<Command> {
        let mut command = Command::new(&self.binary);
        if !variables.has(ATTEMPT_VARIABLE) {
            command = Command::new(std::env::current_exe()?);
            command.args(["watch", "--format=none", "--"]).arg(&self.binary);
            command.envs(
                record
                    .map(std::path::absolute)
                    .transpose()?
                    .map(|directory| (ATTEMPT_VARIABLE, directory)),
            );
        }
        command.args(&self.arguments).args(self.input.iter().filter(|_| self.arguments.is_empty()));
        self.changes.apply(&mut command);
        let is_free = |name: &str| !self.changes.0.contains_key(name);
        command.envs(
            settings::defaults(self.is_mixed, variables).pairs().filter(|(name, _)| is_free(name)),
        );
        command.envs(settings::library_path(self.cuda_compat, variables));
        Ok(command)
    }
}

/// A task may run HPL more than once.
fn new_folder(record: &Path) -> io::Result<PathBuf> {
    let name = |number| if number == 1 { "hpl".to_owned() } else { format!("hpl-{number}") };
    let folder = (1..)
        .map(|number| record.join(name(number)))
        .find(|folder| !folder.exists())
        .unwrap_or_default();
    fs::create_dir(&folder).and_then(|()| std::path::absolute(folder))
}

/// Records each result as it comes, so that a run that is killed keeps its earlier ones.
fn digest(source: impl Read, copies: &mut [&mut dyn Write], recorder: &mut Recorder) {
    struct Copying<'a, 'w, R>(R, &'a mut [&'w mut dyn Write]);
    impl<R: Read> Read for Copying<'_, '_, R> {
        fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
            let len = self.0.read(room)?;
            // A full disk or a closed pipe must not cost the run.
            self.1.iter_mut().for_each(|copy| _ = copy.write_all(&room[..len]));
            Ok(len)
        }
    }
    let mut source = Copying(source, copies);
    // What cannot be read is then a result that is missing.
    let _ = rankwise_formats::read(&mut source, |item| match item {
        Item::Hpl(result) => recorder.add(Entry::Hpl(result)),
        Item::Complaint(why) => recorder.add(Entry::Finding(missing_result("HPL", why))),
        Item::WrongResult(line) => recorder.add(Entry::Finding(wrong_result("HPL", &line))),
        _ => {}
    });
    let _ = io::copy(&mut source, &mut io::sink());
}

fn conclude(
    mut recorder: Recorder,
    dat: Option<&Dat>,
    ending: Termination,
    variables: &Env,
) -> RecordedRun {
    let results = recorder.run.hpl.clone();
    for finding in residual_findings(&results) {
        recorder.add(Entry::Finding(finding));
    }
    let skips_checks = dat.is_some_and(|dat| dat.threshold <= 0.0);
    let (whole, unchecked): (Vec<_>, Vec<_>) =
        results.iter().partition(|result| skips_checks || result.passed.is_some());
    // Some builds round N to whole blocks, or choose NB themselves.
    let is_given = |&(n, nb, grid): &(u64, u64, Grid)| {
        whole.iter().any(|result| {
            (result.p, result.q) == (grid.p, grid.q)
                && result.n.abs_diff(n) < nb.max(result.nb) * grid.ranks()
        })
    };
    let lack = match dat.and_then(|dat| dat.runs().find(|run| !is_given(run))) {
        Some((n, _, grid))
            if whole.iter().any(|result| result.p * result.q == 1) && grid.ranks() > 1 =>
        {
            Some(format!(
                "it ran on one rank, and not N = {n} on {grid}, as it does under another MPI's launcher"
            ))
        }
        Some((n, _, grid)) => Some(format!("it has given no checked result for N = {n} on {grid}")),
        None if whole.len() < dat.map_or(1, |dat| dat.runs().count()) || !unchecked.is_empty() => {
            Some(format!("it has given only {} checked results", whole.len()))
        }
        None => None,
    };
    if let Some(mut finding) = lack.map(|why| missing_result("HPL", why)) {
        if variables.has("SLURM_STEP_ID") && Pmi::offered(variables).is_none() {
            finding.advice +=
                " srun has set up no MPI: give it --mpi=pmix for Open MPI, or --mpi=pmi2.";
        }
        recorder.add(Entry::Finding(finding));
    }
    let has_failed =
        recorder.run.findings.iter().any(|finding| finding.severity == Severity::Error);
    let status = ending.status.map(|status| if status == 0 { has_failed.into() } else { status });
    recorder.end(Some(Termination { at: Timestamp::now(), status, ..ending }))
}
