//! One function on a stack. A frame holds names and a line, never a value from the program.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Whose code a frame is. The order says which frame of a stack the user wants to hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A well-known library or interpreter, such as libc, MPI, CUDA or PyTorch.
    Library,
    /// Any other code in the system's folders or in `site-packages`, such as a packaged application.
    Installed,
    Own,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "StoredFrame", into = "StoredFrame")]
pub struct Frame {
    pub function: String,
    /// The name of the source file, or of the binary where there is no debug information.
    pub file: String,
    pub line: Option<u32>,
    pub origin: Origin,
}

/// A rank has hundreds of frames, so they are stored without their fields' names.
type StoredFrame = (String, String, Option<u32>, Origin);

impl Frame {
    /// Returns the frame of a function that a stripped binary does not name.
    pub fn unnamed(address: Option<u64>, file: String, origin: Origin) -> Self {
        let function = address.map_or("?".to_owned(), |address| format!("{address:#x}"));
        Self { function, file, line: None, origin }
    }

    pub fn is_named(&self) -> bool {
        !self.function.starts_with("0x") && self.function != "?"
    }

    pub fn is_python(&self) -> bool {
        self.file.ends_with(".py")
    }

    /// Returns `train.py:48`, or the function if the line is unknown.
    pub fn location(&self) -> String {
        match self.line {
            Some(line) => format!("{}:{line}", self.file),
            None if self.is_named() => self.function.clone(),
            None => format!("{}+{}", self.file, self.function),
        }
    }

    /// Returns the frame that stands for all lines of this one's function.
    #[must_use]
    pub fn without_line(&self) -> Self {
        Self { line: None, ..self.clone() }
    }
}

/// Returns the innermost frame of the user's code, given the frames with the outermost first. If
/// the user has written none of them, the installed application counts as the user's.
pub fn innermost_user_frame<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Option<&'a Frame> {
    let candidates = frames.into_iter().filter(|frame| frame.origin != Origin::Library);
    candidates.max_by_key(|frame| (frame.origin, frame.is_named()))
}

/// Writes `solve (solver.f90:212)`, or `solve (app)` if the line is unknown.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { function, file, line, .. } = self;
        match line {
            Some(line) => write!(f, "{function} ({file}:{line})"),
            None if file.is_empty() => f.write_str(function),
            None => write!(f, "{function} ({file})"),
        }
    }
}

impl From<StoredFrame> for Frame {
    fn from((function, file, line, origin): StoredFrame) -> Self {
        Self { function, file, line, origin }
    }
}

impl From<Frame> for StoredFrame {
    fn from(Frame { function, file, line, origin }: Frame) -> Self {
        (function, file, line, origin)
    }
}
