//! Finds the mistakes in a batch script, without running it.
//!
//! [`Script::parse`] reads the directives as sbatch does, the shell code into a list of commands, and
//! the launch lines among those. [`lint`] then applies the rules, of which each has a file. Neither
//! does any I/O: what they know of the cluster and of other files comes from the [`Context`].
//!
//! A false alarm costs more trust than a miss. So a rule says nothing about a value that it does not
//! know, and whatever depends on the site or on the program is only an `info`.

mod context;
pub mod launch;
pub mod placement;
mod programs;
mod report;
mod request;
mod rules;
mod script;
pub mod shell;
mod slurm_variables;
mod spelling;
mod suppression;
mod wording;

pub use context::{Context, Files, NoFiles};
pub use programs::is_work;
use rankwise_model::finding::Finding;
pub use request::{Request, Shape};
pub use script::{Interpreter, Script};

/// Returns the script's findings in the order of their lines.
pub fn lint(script: &Script, context: &Context) -> Vec<Finding> {
    let mut report = report::Report::on(script);
    for rule in rules::ALL {
        rule(script, context, &mut report);
    }
    report.into_findings()
}
