//! The errors of compiled programs: those of their runtimes and of MPI, and their own ERROR lines.

use rankwise_model::job::FailureKind::{self, *};
use regex::regex;

use crate::kinds::kind_of;
use crate::output::Line;
use crate::printed_error::{PrintedError, ProcessId, location, signal_named};

/// Reads the error that `lines` start with, and returns it with the number of its lines. A backtrace
/// that follows is not among them.
pub(crate) fn error(lines: &[Line]) -> Option<(PrintedError, usize)> {
    let first = lines.first()?.text.as_str();
    let second = lines.get(1).map_or("", |line| line.text.as_str());
    let of_two_lines = fortran_error(first, second).or_else(|| cpp_exception(first, second));
    if let Some(error) = of_two_lines {
        return Some((error, 2));
    }
    if let Some(error) = mpich_error_stack(lines) {
        return Some(error);
    }
    let error = open_mpi_lost_peer(lines)
        .or_else(|| mpi_abort(first, second))
        .or_else(|| signal(first))
        .or_else(|| fatal_line(first))
        .or_else(|| error_line(first))?;
    Some((error, 1))
}

fn fortran_error(first: &str, second: &str) -> Option<PrintedError> {
    let (_, [line, file]) =
        regex!(r"^At line (\d+) of file (.+?)(?: \(unit = .*)?$").captures(first)?.extract();
    Some(PrintedError {
        location: Some(location(file, line)),
        ..PrintedError::fatal(second, FortranError)
    })
}

fn cpp_exception(first: &str, second: &str) -> Option<PrintedError> {
    let class = first.strip_prefix("terminate called after throwing an instance of ")?;
    let message =
        format!("{}: {}", class.trim_matches('\''), second.strip_prefix("  what():")?.trim());
    Some(PrintedError { is_abort: true, ..PrintedError::fatal(&message, Exception) })
}

/// Reads MPICH's error with the calls below it, since only those show whether a connection was lost.
fn mpich_error_stack(lines: &[Line]) -> Option<(PrintedError, usize)> {
    let (heading, rest) = lines.split_first()?;
    let mut error = fatal_line(heading.text.strip_suffix(", error stack:")?)?;
    let is_call = |line: &&Line| regex!(r"^\S*\(\w+\)\.*: ").is_match(&line.text);
    let calls = Vec::from_iter(rest.iter().take_while(is_call));
    error.kind = calls.iter().find_map(|call| kind_of(&call.text)).unwrap_or(error.kind);
    Some((error, 1 + calls.len()))
}

/// Open MPI 5 aborts a rank whose connection to another breaks. Only the backtrace shows that: the abort
/// comes from the error handler, which the transport has called.
///
/// The rank that aborts first prints its whole backtrace, so one that is cut off is a victim's too.
fn open_mpi_lost_peer(lines: &[Line]) -> Option<PrintedError> {
    let is_lost = match lines {
        [abort, ..] if !abort.text.contains("(ompi_mpi_abort+") => false,
        [_, caller, ..] if caller.text.contains("MPI_Abort") => false,
        [_, handler, caller, _, ..] => {
            handler.text.contains("(ompi_mpi_errors_are_fatal") && caller.text.contains("mca_btl_")
        }
        cut_off => !cut_off.is_empty(),
    };
    is_lost.then(|| PrintedError {
        is_abort: true,
        ..PrintedError::fatal("Open MPI has lost its connection to another rank", LostPeer)
    })
}

fn mpi_abort(first: &str, second: &str) -> Option<PrintedError> {
    let open_mpi = regex!(r"^MPI_ABORT was invoked on rank (\d+)").captures(first);
    let mpich =
        regex!(r"application called MPI_Abort\(.*, (-?\d+)\) - process (\d+)").captures(first);
    let (rank, code) = match (&open_mpi, &mpich) {
        (Some(found), _) => {
            let code = regex!(r"errorcode (-?\d+)").captures(second);
            (found.get(1), code.and_then(|code| code.get(1)))
        }
        (_, Some(found)) => (found.get(2), found.get(1)),
        // Open MPI's message travels through mpirun, which can lose it. The backtrace does not.
        _ if first.contains("(ompi_mpi_abort+") => (None, None),
        _ => return None,
    };
    // The message gives the rank within the communicator that was aborted.
    let rank = rank.filter(|_| first.contains("MPI_COMM_WORLD"));
    let code = code.map(|code| format!(" with the error code {}", code.as_str()));
    let message = format!("the program called MPI_Abort{}", code.unwrap_or_default());
    Some(PrintedError {
        rank: rank.and_then(|rank| rank.as_str().parse().ok()),
        is_abort: true,
        ..PrintedError::fatal(&message, MpiAbort)
    })
}

/// Reads what the handlers of Open MPI, UCX and gfortran print, and what a shell says of its child.
fn signal(line: &str) -> Option<PrintedError> {
    let pattern = regex!(
        r"(?:\] Signal: |\] Caught signal \d+ \(|^Program received signal |: line \d+: +\d+ )(.*)"
    );
    let error = PrintedError::of_signal(signal_named(&pattern.captures(line)?[1])?);
    let prefix = regex!(r"\[([^\s:\[]+):(\d+)[\s:\d]*\] ").captures(line).map(|it| it.extract());
    let process = prefix.and_then(|(_, [host, pid])| Some(ProcessId::new(host, pid.parse().ok()?)));
    Some(PrintedError { process, ..error })
}

fn fatal_line(line: &str) -> Option<PrintedError> {
    let fatal = |message: &str, kind: FailureKind| Some(PrintedError::fatal(message, kind));
    let assertion = regex!(r"^\S+: (.+?):(\d+): .*(Assertion `.*' failed)").captures(line);
    let allocation = regex!(r"^In file '(.+)', around line (\d+): (.*)").captures(line);
    for (found, kind) in [(assertion, Assertion), (allocation, FortranError)] {
        if let Some((_, [file, number, message])) = found.map(|it| it.extract()) {
            let error = PrintedError::fatal(message, kind);
            return Some(PrintedError { location: Some(location(file, number)), ..error });
        }
    }
    if regex!(r"^(Fortran runtime error|ERROR STOP|Operating system error|forrtl: severe)")
        .is_match(line)
    {
        return fatal(line, FortranError);
    }
    if let Some(error) =
        regex!(r"\*\*\* (MPI_ERR_.*)|((?:Fatal error in |internal_)\S*: .*)").captures(line)
    {
        return fatal(error.iter().skip(1).flatten().next()?.as_str(), MpiError);
    }
    line.contains("error while loading shared libraries").then(|| fatal(line, MissingLibrary))?
}

fn error_line(line: &str) -> Option<PrintedError> {
    let says_error =
        regex!(r"\b(ERROR|FATAL)\b|^\W*(\S+:\s+)?(?i:error|fatal)\b[:! ]").is_match(line);
    // Solvers print their error at each step.
    let is_figure =
        regex!(r"(?i)error\w*( [\w ]{1,20}[:=]|\s*[:=]?)\s*[-+]?\d*\.\d").is_match(line);
    let is_from_launcher = regex!(
        r"^(srun|slurmstepd)\S*: |ORTE_ERROR_LOG|PMIX ERROR|^ERROR:torch.distributed.elastic"
    )
    .is_match(line);
    // In Slurm 26.05, slurmstepd starts a line with the time in place of its name.
    let is_from_launcher = is_from_launcher
        || regex!(r"^\[[\d.:T-]+\] error: +(\*\*\* (STEP|JOB) |Detected \d+ oom|mpi/)")
            .is_match(line);
    let is_harmless = line.starts_with("ERROR: ld.so:") && line.ends_with("ignored.");
    if is_from_launcher || is_harmless || !(says_error && !is_figure || kind_of(line).is_some()) {
        return None;
    }
    let source =
        regex!(r"([\w./+-]+\.(?i:c|cc|cpp|cxx|cu|h|hpp|f|f90|py|rs))(?::|,? line | )(\d+)");
    let location = source.captures(line).map(|it| location(&it[1], &it[2]));
    Some(PrintedError { location, ..PrintedError::new(line, ErrorLine) })
}
