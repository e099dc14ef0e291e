//! A rank's last seconds. The profile's own parts grow to minutes each in a long run.

use std::collections::VecDeque;

use rankwise_model::live::RECENT_SECONDS;
use rankwise_model::profile::Breakdown;

/// The breakdown of each of the last seconds, by its number since the rank's start.
#[derive(Default)]
pub(crate) struct RecentTime(VecDeque<(u64, Breakdown)>);

impl RecentTime {
    pub(crate) fn add(&mut self, second: u64, time: &Breakdown) {
        match self.0.back_mut() {
            Some((latest, sum)) if *latest == second => *sum += time,
            _ => self.0.push_back((second, *time)),
        }
        self.0.retain(|&(earlier, _)| is_recent(earlier, second));
    }

    pub(crate) fn until(&self, second: u64) -> Breakdown {
        self.0.iter().filter(|&&(earlier, _)| is_recent(earlier, second)).map(|(_, it)| it).sum()
    }
}

fn is_recent(earlier: u64, now: u64) -> bool {
    earlier + RECENT_SECONDS > now
}

#[cfg(test)]
mod tests {
    use rankwise_model::profile::Category::{Compute, Mpi};

    use super::*;

    #[test]
    fn an_hour_of_computing_does_not_hide_the_last_seconds() {
        let mut recent = RecentTime::default();
        for second in 0..3604 {
            let category = if second < 3600 { Compute } else { Mpi };
            recent.add(second, &Breakdown::from_iter([(category, 1.0)]));
        }
        assert_eq!(recent.until(3603), Breakdown::from_iter([(Compute, 6.0), (Mpi, 4.0)]));
        assert_eq!(recent.until(4000), Breakdown::default());
    }
}
