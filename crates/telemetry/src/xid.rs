//! What the error events of NVIDIA's driver mean, according to NVIDIA's Xid catalog.

use std::fmt;

use rankwise_model::finding::{Code, Finding, Severity, Subject};

/// The number of an error event. It is displayed with its meaning, as in "Xid 74, an NVLink error".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Xid(pub u64);

enum Class {
    KernelFault,
    /// Another fault of one program, after which the GPU goes on working.
    ProgramFault,
    CleanUp,
    /// The GPU can go on working.
    Notice,
    /// Only the driver's recovery action tells whether the GPU can go on working.
    Undecided,
    Fault,
    Unlisted,
}

impl Xid {
    /// Returns the severity for the program that ran on the GPU.
    pub fn severity(self) -> Severity {
        match self.entry().0 {
            Class::KernelFault | Class::ProgramFault | Class::Fault | Class::Unlisted => {
                Severity::Error
            }
            Class::CleanUp | Class::Notice | Class::Undecided => Severity::Warning,
        }
    }

    /// Returns whether a program's bug or its end raises this Xid on a healthy GPU. Such an Xid from
    /// someone else's program says nothing about the node.
    pub fn is_caused_by_program(self) -> bool {
        matches!(self.entry().0, Class::KernelFault | Class::ProgramFault | Class::CleanUp)
    }

    /// Returns a noun phrase, such as "a memory error".
    pub fn meaning(self) -> Option<&'static str> {
        self.entry().1
    }

    pub fn advice(self) -> &'static str {
        match self.entry().0 {
            Class::KernelFault => {
                "This is usually the program's bug: run it under compute-sanitizer."
            }
            Class::ProgramFault => {
                "This is usually the program's doing. If it comes only on this node, report the node."
            }
            Class::CleanUp => "Look for the error that came before it.",
            Class::Notice => "The GPU can go on working. If this keeps coming, report the node.",
            Class::Undecided => {
                "Run rankwise check --passive, which fails the GPU if its driver asks for a reset."
            }
            Class::Fault => {
                "Do not trust this run's results. Exclude the node from your jobs, and report it."
            }
            Class::Unlisted => "Look the number up in NVIDIA's Xid catalog, and report the node.",
        }
    }

    pub(crate) fn finding(self, subject: Subject) -> Finding {
        let message = format!("the driver reported {self}");
        Finding::new(self.severity(), Code::XidError, subject, message, self.advice())
    }

    fn entry(self) -> (Class, Option<&'static str>) {
        let (class, meaning) = match self.0 {
            8 => (Class::ProgramFault, "work that has timed out on the GPU"),
            11 | 25 | 32 | 69 => (Class::ProgramFault, "an invalid command to the GPU"),
            68 => (Class::ProgramFault, "a fault in the video decoder"),
            13 | 31 | 43 => (Class::KernelFault, "a fault in a kernel"),
            45 => (Class::CleanUp, "the clean-up after a killed process"),
            48 | 64 | 94 | 95 | 140 => (Class::Fault, "a memory error"),
            46 | 109 | 158 => (Class::Fault, "a timeout after which the GPU needs a reset"),
            62 => (Class::Fault, "a halt of one of the GPU's microcontrollers"),
            110 => (Class::Fault, "a security fault of the GPU"),
            143 => (Class::Fault, "a failure to initialize the GPU"),
            156 => (Class::Fault, "the retirement of a part of the GPU, which needs a reset"),
            // The driver's repair status tells whether the GPU needs a reset after these.
            160 | 161 => (Class::Notice, "an attempt to retire a memory channel"),
            63 | 92 => (Class::Notice, "a sign of ageing memory"),
            74 | 136 | 155 => (Class::Fault, "an NVLink error"),
            79 => (Class::Fault, "a GPU that has fallen off the bus"),
            119 | 120 => (Class::Fault, "a failure of the GPU's system processor"),
            121 => (Class::Notice, "a corrected error on the C2C link to the CPU"),
            37 | 38 | 44 | 66 | 67 | 93 | 106 | 107 | 137 | 141 | 152 | 153 | 157 => {
                (Class::Notice, "an event that needs no action")
            }
            // Whether these are fatal depends on a sub-code, which NVML's event does not carry.
            144..=150 => (Class::Undecided, "an NVLink event that may be harmless"),
            154 => (Class::Undecided, "a change of the GPU's recovery action"),
            _ => return (Class::Unlisted, None),
        };
        (class, Some(meaning))
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.meaning() {
            Some(meaning) => write!(f, "Xid {}, {meaning}", self.0),
            None => write!(f, "Xid {}", self.0),
        }
    }
}
