//! A job's id as a user types it.

use rankwise_model::job::QueuedJob;

/// A job, or one element of a job array: `4711` and `4711_3`, or in PBS `4711.server` and `4711[3]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JobId {
    number: u64,
    pub array_index: Option<u32>,
}

impl JobId {
    pub fn parse(text: &str) -> Option<Self> {
        let without_server = text.split('.').next()?;
        let (number, index) = match without_server.split_once('[') {
            Some((number, rest)) => {
                (number, Some(rest.strip_suffix(']')?).filter(|it| !it.is_empty()))
            }
            None => without_server
                .split_once('_')
                .map_or((without_server, None), |(number, index)| (number, Some(index))),
        };
        Some(Self {
            number: number.parse().ok()?,
            array_index: index.map(str::parse).transpose().ok()?,
        })
    }

    /// Returns whether this is the id of `job`, or of an element of it.
    pub fn belongs_to(self, job: &QueuedJob) -> bool {
        Self::parse(&job.id).is_some_and(|id| id.number == self.number)
            && (job.is_array || self.array_index.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_of_both_schedulers_are_read_and_other_words_are_not() {
        let index = |text| JobId::parse(text).map(|id| (id.number, id.array_index));
        for whole in ["4711", "4711.pbs01.site", "4711[]", "4711[].pbs01"] {
            assert_eq!(index(whole), Some((4711, None)), "{whole}");
        }
        for element in ["4711_3", "4711[3]", "4711[3].pbs01"] {
            assert_eq!(index(element), Some((4711, Some(3))), "{element}");
        }
        for other in ["", "train", "4711_", "4711_x", "4711[3", "20261231T064005Z", "-1"] {
            assert_eq!(index(other), None, "{other}");
        }
    }
}
