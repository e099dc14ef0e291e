//! Names the steps of a user's batch script, and chooses those that are worth judging.

use std::fmt;

use itertools::Itertools;
use rankwise_model::profile::Step;

use super::digest::TaskProfile;

/// A step is judged if it takes this share of the time of all steps together.
const NOTABLE_SHARE: f64 = 0.2;
/// A shorter step is not counted.
const MIN_SECONDS: f64 = 1.0;

/// A step as the user knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepName {
    step: Step,
    program: Option<String>,
}

impl StepName {
    pub(super) fn of(step: &TaskProfile) -> Option<Self> {
        let profile = &step.ranks.values().next()?.profile;
        Some(Self { step: profile.step?, program: profile.program.clone() })
    }
}

/// Writes `job step 2 (lmp)`.
impl fmt::Display for StepName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.step {
            Step::Script => f.write_str("the script's own commands")?,
            Step::Slurm(id) => write!(f, "job step {id}")?,
            Step::Launch(_) => f.write_str("one of the script's launches")?,
        }
        self.program.iter().try_for_each(|program| write!(f, " ({program})"))
    }
}

/// Returns the name of the main step, if the script has other steps that have taken some time.
pub(super) fn name_among_others(main: &TaskProfile) -> Option<StepName> {
    // Every script spends some time in its own commands, if only to start its launcher.
    let counts = |step: &TaskProfile| match StepName::of(step) {
        Some(StepName { step: Step::Script, .. }) => step.seconds() >= main.seconds() / 2.0,
        _ => step.seconds() >= MIN_SECONDS,
    };
    if main.other_steps.values().any(counts) { StepName::of(main) } else { None }
}

/// Returns the other steps that take much of the script's time, with the longest first. What slows
/// down a short step, such as the copying of inputs, hardly costs the job anything.
pub(super) fn notable_other_steps(main: &TaskProfile) -> impl Iterator<Item = &TaskProfile> {
    let others = main.other_steps.values();
    let total = main.seconds() + others.clone().map(TaskProfile::seconds).sum::<f64>();
    let notable = others.filter(|step| step.seconds() >= NOTABLE_SHARE * total);
    notable.sorted_by(|a, b| b.seconds().total_cmp(&a.seconds()))
}
