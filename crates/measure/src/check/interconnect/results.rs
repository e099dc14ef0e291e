//! What the stages between GPUs have found out about one GPU.

use rankwise_model::check::{CheckMetric, Part, Rating, UntestedCheck};
use rankwise_model::finding::Finding;

#[derive(Default)]
pub(in crate::check) struct LinkResults {
    pub peer_rating: Option<Rating>,
    pub findings: Vec<Finding>,
    /// The reason why the GPU cannot pass.
    pub untested: Option<String>,
    pub untested_checks: Vec<UntestedCheck>,
}

impl LinkResults {
    pub(in crate::check) fn add_to(self, part: &mut Part) {
        part.ratings.extend(self.peer_rating.map(|rating| (CheckMetric::Peer, rating)));
        part.findings.extend(self.findings);
        part.untested = part.untested.take().or(self.untested);
        part.untested_checks.extend(self.untested_checks);
    }
}
