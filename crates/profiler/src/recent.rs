//! A rank's last seconds. The profile's own parts grow to minutes each in a long run.

use std::collections::VecDeque;

use rankwise_model::profile::{Breakdown, Category};

/// The recent time is this long, and longer until it has enough samples. A rank whose samples are
/// costly gets few of them.
const SHORTEST_SECONDS: u64 = 10;
const LONGEST_SECONDS: u64 = 60;
const ENOUGH_SAMPLES: u32 = 25;

/// The last seconds, with the latest first.
#[derive(Default)]
pub(crate) struct RecentTime(VecDeque<Second>);

struct Second {
    /// The seconds are numbered from the rank's start.
    number: u64,
    samples: u32,
    time: Breakdown,
}

impl RecentTime {
    pub(crate) fn add(&mut self, second: u64, time: &Breakdown) {
        match self.0.front_mut().filter(|latest| latest.number == second) {
            Some(latest) => {
                latest.samples += 1;
                latest.time += time;
            }
            None => {
                self.0.push_front(Second { number: second, samples: 1, time: *time });
                self.0.truncate(self.recent(second).count());
            }
        }
    }

    pub(crate) fn until(&self, second: u64) -> Breakdown {
        self.recent(second).map(|it| &it.time).sum()
    }

    fn recent(&self, now: u64) -> impl Iterator<Item = &Second> {
        let mut samples = 0;
        self.0.iter().take_while(move |second| {
            let length = if samples < ENOUGH_SAMPLES { LONGEST_SECONDS } else { SHORTEST_SECONDS };
            samples += second.samples;
            second.number + length > now
        })
    }

    /// Waiting for a core does not count, since it happens at no place of its own.
    pub(crate) fn is_largest(&self, category: Category, second: u64) -> bool {
        let time = self.until(second);
        time.iter().all(|(other, seconds)| other == Category::CoreWait || seconds <= time[category])
    }
}

#[cfg(test)]
mod tests {
    use rankwise_model::profile::Category::{Compute, Mpi};

    use super::*;

    /// An hour of computing, and then four seconds in MPI.
    fn sampled(samples_per_second: u32) -> RecentTime {
        let mut recent = RecentTime::default();
        for second in 0..3604 {
            let category = if second < 3600 { Compute } else { Mpi };
            let sample = Breakdown::from_iter([(category, 1.0 / f64::from(samples_per_second))]);
            for _ in 0..samples_per_second {
                recent.add(second, &sample);
            }
        }
        recent
    }

    #[test]
    fn an_hour_of_computing_does_not_hide_the_last_seconds() {
        assert_eq!(sampled(8).until(3603), Breakdown::from_iter([(Compute, 6.0), (Mpi, 4.0)]));
        assert_eq!(sampled(8).until(4000), Breakdown::default());
    }

    #[test]
    fn few_samples_make_the_recent_time_longer() {
        assert_eq!(sampled(1).until(3603), Breakdown::from_iter([(Compute, 21.0), (Mpi, 4.0)]));
    }
}
