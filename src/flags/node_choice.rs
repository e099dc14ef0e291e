//! The flags that choose a job's nodes.

use rankwise_jobs::keys::{Either, Scheduler};
use rankwise_model::ParseError;
use rankwise_model::hardware::HostList;
use rankwise_model::job::JobOverrides;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct NodeChoiceFlags {
    /// Keep away from these nodes too, such as gpu[03,07]; may be repeated
    #[arg(short = 'x', long, value_name = "HOSTLIST", value_parser = hosts_or_none)]
    exclude: Vec<HostList>,

    /// Run on nodes of this list
    #[arg(short = 'w', long, value_name = "HOSTLIST", value_parser = hosts_or_none)]
    nodelist: Option<HostList>,

    /// Run in this reservation
    #[arg(long, value_name = "NAME")]
    reservation: Option<String>,
}

/// An empty value takes back an earlier choice.
fn hosts_or_none(text: &str) -> Result<HostList, ParseError> {
    if text.is_empty() { Ok(HostList::default()) } else { text.parse() }
}

impl NodeChoiceFlags {
    pub fn keys(&self) -> Scheduler {
        Scheduler {
            exclude: Some(Either::Long(self.exclude.iter().map(ToString::to_string).collect())),
            nodelist: self.nodelist.as_ref().map(ToString::to_string),
            reservation: self.reservation.clone(),
            ..Scheduler::default()
        }
    }

    pub fn is_given(&self) -> bool {
        !self.exclude.is_empty() || self.nodelist.is_some() || self.reservation.is_some()
    }

    pub fn takes_back_exclusions(&self) -> bool {
        self.exclude.iter().any(|nodes| nodes.0.is_empty())
    }

    /// Returns the changes to a job that has run before, and has `excluded` these nodes so far.
    pub fn overrides(&self, excluded: HostList) -> JobOverrides {
        let join = |earlier: HostList, added: &HostList| {
            if added.0.is_empty() {
                HostList::default()
            } else {
                earlier.0.iter().chain(&added.0).collect()
            }
        };
        let exclude = self.exclude.iter().fold(excluded, join);
        JobOverrides {
            exclude: (!self.exclude.is_empty()).then_some(exclude),
            nodelist: self.nodelist.clone(),
            reservation: self.reservation.clone(),
            ..JobOverrides::default()
        }
    }
}
