//! Python's tracebacks, and the dump that its fault handler prints on a fatal signal.

use rankwise_model::job::FailureKind;
use rankwise_model::profile::{Frame, innermost_user_frame};
use rankwise_profiler::origin_of_python_file;
use regex::regex;

use crate::output::Line;
use crate::printed_error::{PrintedError, signal_named};

/// Reads the traceback that `lines` start with, and returns it with the number of its lines. A
/// syntax error has only the frame, without the heading.
pub(crate) fn traceback(lines: &[Line]) -> Option<(PrintedError, usize)> {
    let first = lines.first()?;
    if !first.text.ends_with("Traceback (most recent call last):") && frame(first).is_none() {
        return None;
    }
    let length = 1 + lines[1..].iter().position(|line| !line.text.starts_with(' '))?;
    let message = &lines[length].text;
    if !regex!(r"^[\w.]+(:|$)").is_match(message) {
        return None;
    }
    let frames = Vec::from_iter(lines[..length].iter().filter_map(frame));
    let error = PrintedError {
        location: innermost_user_frame(&frames).map(Frame::location),
        is_fatal: first.has_rank_prefix,
        ..PrintedError::new(message, FailureKind::Exception)
    };
    Some((error, length + 1))
}

/// Reads the fault handler's dump that `lines` start with.
pub(crate) fn fatal_signal(lines: &[Line]) -> Option<(PrintedError, usize)> {
    let signal = signal_named(lines.first()?.text.strip_prefix("Fatal Python error: ")?)?;
    let is_in_dump =
        |line: &&Line| line.text.starts_with(' ') || line.text.contains("(most recent call first)");
    let length = 1 + lines[1..].iter().take_while(is_in_dump).count();
    let is_heading =
        |line: &&Line| ["Current thread 0x", "Stack ("].iter().any(|it| line.text.starts_with(it));
    let current = lines[..length].iter().skip_while(|line| !is_heading(line)).skip(1);
    let innermost_first = Vec::from_iter(current.map_while(frame));
    let location = innermost_user_frame(innermost_first.iter().rev()).map(Frame::location);
    Some((PrintedError { location, ..PrintedError::of_signal(signal) }, length))
}

/// Returns whether the line says that the next traceback belongs to the one before.
pub(crate) fn links_tracebacks(line: &Line) -> bool {
    let starts = ["During handling of the above exception", "The above exception was the direct"];
    starts.iter().any(|start| line.text.starts_with(start))
}

/// Returns whether an exception only says that the process was told to stop.
pub(crate) fn is_interruption(error: &PrintedError) -> bool {
    is_one_of(error, &["KeyboardInterrupt", "SignalException"])
}

/// Returns whether an exception is that of torchrun or of `torch.multiprocessing.spawn`.
pub(crate) fn is_from_launcher(error: &PrintedError) -> bool {
    is_one_of(error, &["ChildFailedError", "ProcessRaisedException", "ProcessExitedException"])
}

pub(crate) fn reports_failed_child(error: &PrintedError) -> bool {
    is_from_launcher(error) || is_one_of(error, &["CalledProcessError"])
}

fn is_one_of(error: &PrintedError, exceptions: &[&str]) -> bool {
    let raised = error.message.split(':').next().unwrap_or_default();
    exceptions.iter().any(|name| raised.ends_with(name))
}

fn frame(line: &Line) -> Option<Frame> {
    let (_, [path, number]) =
        regex!(r#"^  File "(.*)", line (\d+)"#).captures(&line.text)?.extract();
    let (origin, file) = origin_of_python_file(path);
    Some(Frame {
        function: String::new(),
        file: file.to_owned(),
        line: number.parse().ok(),
        origin,
    })
}
