//! Reads many tasks' records at once.

use std::thread;

use itertools::Itertools;

use crate::error::Result;

/// This many threads read the record, which hides a network file system's latency.
const READERS: usize = 8;
const MIN_TASKS_PER_READER: usize = 64;

pub(super) fn for_each_task<T: Send>(
    tasks: &mut [T],
    read: impl Fn(&mut T) -> Result<()> + Sync,
) -> Result<()> {
    let chunk_size = tasks.len().div_ceil(READERS).max(MIN_TASKS_PER_READER);
    if tasks.len() <= chunk_size {
        return tasks.iter_mut().try_for_each(read);
    }
    thread::scope(|scope| {
        let chunks = tasks.chunks_mut(chunk_size);
        let readers =
            chunks.map(|chunk| scope.spawn(|| chunk.iter_mut().try_for_each(&read))).collect_vec();
        readers.into_iter().try_for_each(|it| it.join().expect("a reader does not panic"))
    })
}
