//! The stable codes of findings.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// What kind of thing was found. Scripts and stored records rely on these names.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde_with::SerializeDisplay,
    serde_with::DeserializeFromStr,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    /// A code that a later release has recorded.
    #[strum(default)]
    Unknown(UnknownCode),
    // The rules of `lint`, which also uses some of the codes below.
    RefusedScript,
    NotUnderstood,
    Placeholder,
    BadDirective,
    UnknownOption,
    IgnoredDirective,
    UnexpandedDirective,
    OverriddenDirective,
    ScatteredCores,
    ConflictingOptions,
    SuspiciousUnit,
    MissingDirectory,
    MissingFile,
    SharedOutput,
    IdleResources,
    MultipliedLaunch,
    LaunchMismatch,
    CpusNotInherited,
    FixedGpus,
    GpuAwareMpi,
    LostEnvironment,
    CacheInHome,
    SurvivingRanks,
    MisspeltVariable,
    UnexportedVariable,
    UnquotedAssignment,
    EarlyExpansion,
    LiteralVariable,
    ScriptDirectory,
    StrayRedirection,
    BrokenLine,
    ArrayOutrunsList,
    NotAnArray,
    LostSignal,
    MissingWait,
    LostExitStatus,
    UncheckedCopy,
    LostAtTimeLimit,

    WrongResult,
    DoesNotFit,
    BadPicture,
    MissingLibrary,
    Unsupported,
    DeviceFailed,
    DeviceHung,
    DriverFailed,
    NothingMeasured,
    NotRecorded,
    DamagedRecord,
    NewerRecord,
    SharedCore,
    SharedGpu,
    IdleGpu,
    NoGpu,
    RemoteGpu,
    RemoteMemory,
    RemoteNic,
    Unbound,
    ThreadsExceedCores,
    ConflictingGpuVariables,
    IsolatedGpus,
    TooFewCores,
    NicPolicy,
    MemoryPolicyRefused,
    MissingRank,
    StarvedGpu,
    StalledGpu,
    ThermalSlowdown,
    HardwareSlowdown,
    HotGpu,
    LowClock,
    HighPower,
    SlowLink,
    EccErrors,
    XidError,
    MemoryNearlyFull,
    ForeignProcess,
    NotSampled,
    MissingMetric,
    NameClash,
    ScratchKept,
    NotRequeued,
    BlockedByRun,
    SchedulerSilent,
    LeftRunning,
    BackgroundFailed,
    WrongMpi,
    SlowRank,
    SlowRepeat,
    UnjudgedMetric,
    NotComparable,
    PoorScaling,
    Regression,
    FailedTask,
    UnreadableFile,
    CutOff,
    MissingResult,
    UncheckedResult,
    IdleRanks,
    SlowDevice,
    LostGpu,
    WornMemory,
    LinkDown,
    OddOneOut,
    MissingPart,
    NotTested,
    NeedsReset,
    FabricNotReady,
    LinkErrors,
    RasErrors,
    KernelError,
    StuckProcess,
    LeftoverProcess,
    FullFileSystem,
    UnreachableFileSystem,
    StorageFailed,
    NetworkFailed,
    SlowNode,
    FailedEarlier,
    FailedPreflight,
    CodeChanged,
    NoCheckpoint,
    AttemptsLeftOut,
    UnsetVariable,
    SourceFailed,
    InputChanged,
    InputBound,
    LaunchBound,
    SyncBound,
    CopyBound,
    AllocationBound,
    IoBound,
    NoTensorCores,
    SmallKernels,
    LoadImbalance,
    CommunicationBound,
    SlowStartup,
    NotProfiled,
    Hang,
    FailedStep,
}

/// The name of a code that this release does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnknownCode(&'static str);

/// Each name is kept once for the life of the process, so that a [`Code`] can be copied.
impl From<&str> for UnknownCode {
    fn from(name: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
        names.insert(kept);
        Self(kept)
    }
}

impl fmt::Display for UnknownCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0)
    }
}

impl Code {
    /// Whether a later release has recorded it, so that this one cannot tell what it means.
    pub fn is_unknown(self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// Whether such findings are made anew from the profiles whenever a profiled run is read.
    pub fn is_from_profile(self) -> bool {
        use Code::*;
        matches!(
            self,
            InputBound
                | LaunchBound
                | SyncBound
                | CopyBound
                | AllocationBound
                | IoBound
                | NoTensorCores
                | SmallKernels
                | LoadImbalance
                | CommunicationBound
                | SlowStartup
                | NotProfiled
                | StarvedGpu
        )
    }

    /// Whether a profiled run prints such a finding only after its profiles have been judged.
    pub fn waits_for_profile(self) -> bool {
        self.is_from_profile() || self == Self::IdleGpu
    }

    /// Whether the fault lies in what the user asked for, not in the machine.
    pub fn is_bad_input(self) -> bool {
        matches!(self, Self::DoesNotFit | Self::BadPicture | Self::UnreadableFile)
    }
}
