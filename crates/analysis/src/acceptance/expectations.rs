//! What to expect of other nodes, going by good ones.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::bench::median;
use rankwise_model::check::{CheckMetric, Expectations, NodeInventory, PartKind};

use super::{Acceptance, Verdict};

impl Acceptance {
    /// `None` unless all nodes have passed.
    pub fn as_expectations(&self) -> Option<Expectations> {
        self.nodes.iter().all(|node| node.verdict == Verdict::Pass).then_some(())?;
        let shares = self.nodes.first()?.expected.shares;
        let fewest = |of: fn(&NodeInventory) -> u32| {
            self.nodes.iter().filter_map(|node| node.fittings.as_ref()).map(of).min()
        };
        let least = |kind| -> BTreeMap<CheckMetric, f64> {
            let parts = self.parts().filter(|(_, own)| own.part.kind == kind);
            let rates = parts
                .flat_map(|(_, own)| &own.part.ratings)
                .map(|(&gauge, rating)| (gauge, rating.value));
            let least = |(gauge, rates): (_, Vec<_>)| {
                Some((gauge, (10.0 * shares.siblings * median(rates)?).floor() / 10.0))
            };
            rates.into_group_map().into_iter().filter_map(least).collect()
        };
        Some(Expectations {
            gpus: fewest(|has| has.gpus),
            nvlinks: self.parts().filter_map(|(_, own)| Some(own.part.service.nvlinks?.0)).min(),
            fabric_ports: fewest(|has| has.ports_up),
            cores: fewest(|has| has.cores),
            memory_gib: fewest(NodeInventory::least_like_memory_gib),
            gpu: least(PartKind::Gpu),
            cpu: least(PartKind::Cpu),
            shares,
        })
    }
}
