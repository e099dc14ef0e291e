//! What the test file should hold.
//!
//! A page is a copy of one from a pool of random data, so it does not compress. Its first word is
//! replaced by a stamp that depends on the run, the position and the pass. So no two pages are equal,
//! and one that is stale or misplaced shows, at the cost of one store in 4 KiB.

use crate::failure::{Failure, Result};
use crate::random::split_mix;

pub(super) const PAGE_BYTES: usize = 4096;
const PAGE_WORDS: usize = PAGE_BYTES / size_of::<u64>();
/// Each stamp that is read is a cache miss, and one in every page would slow fast storage down.
const PAGES_PER_SAMPLED_STAMP: usize = 16;

/// What is compared of the data that has been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    /// Only some stamps of each block, which is cheap enough for a timed pass.
    Stamps,
    EveryByte,
}

/// The last write of a page.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pool_page: u16,
    pass: u16,
}

#[derive(Default)]
pub(super) struct Contents {
    key: u64,
    pass: u16,
    pages: Vec<Origin>,
    max_examples: usize,
    wrong_pages: usize,
    examples: Vec<String>,
}

impl Contents {
    pub(super) fn new(key: u64, max_examples: usize) -> Self {
        Self { key, max_examples, ..Self::default() }
    }

    pub(super) fn fill_pool(&self, pool: &mut [u64]) {
        for (word, index) in pool.iter_mut().zip(0..) {
            *word = split_mix(!self.key, index);
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.pages.len() * PAGE_BYTES) as u64
    }

    pub(super) fn grow_to(&mut self, bytes: u64) {
        self.pages.resize(bytes as usize / PAGE_BYTES, Origin::default());
    }

    /// Gives the writes from now on stamps that differ from the earlier ones.
    pub(super) fn begin_pass(&mut self) {
        self.pass = self.pass.wrapping_add(1);
    }

    /// Stamps a `block` of the pool, which begins at its byte `pool_offset`, for a write at `offset`.
    pub(super) fn stamp(&mut self, block: &mut [u64], pool_offset: usize, offset: u64) {
        for (index, words) in block.chunks_exact_mut(PAGE_WORDS).enumerate() {
            let page = offset as usize / PAGE_BYTES + index;
            let pool_page = (pool_offset / PAGE_BYTES + index) as u16;
            self.pages[page] = Origin { pool_page, pass: self.pass };
            words[0] = self.stamp_of(page);
        }
    }

    fn stamp_of(&self, page: usize) -> u64 {
        split_mix(self.key, (page as u64) << 16 | u64::from(self.pages[page].pass))
    }

    /// Compares a `block` that has been read at `offset`, and notes what is wrong.
    pub(super) fn compare(&mut self, block: &[u64], offset: u64, pool: &[u64], coverage: Coverage) {
        let step = if coverage == Coverage::Stamps { PAGES_PER_SAMPLED_STAMP } else { 1 };
        let pages = block.chunks_exact(PAGE_WORDS).zip(offset as usize / PAGE_BYTES..);
        for (words, page) in pages.step_by(step) {
            let source =
                &pool[usize::from(self.pages[page].pool_page) * PAGE_WORDS..][..PAGE_WORDS];
            if words[0] != self.stamp_of(page)
                || coverage == Coverage::EveryByte && words[1..] != source[1..]
            {
                self.note_wrong(page, words, source);
            }
        }
    }

    #[cold]
    fn note_wrong(&mut self, page: usize, found: &[u64], source: &[u64]) {
        self.wrong_pages += 1;
        let stamp = self.stamp_of(page);
        let expected = |word: usize| if word == 0 { stamp } else { source[word] };
        if self.examples.len() < self.max_examples
            && let Some(word) = (0..PAGE_WORDS).find(|&word| found[word] != expected(word))
        {
            let offset = page * PAGE_BYTES + word * size_of::<u64>();
            self.examples.push(format!(
                "the word at byte {offset} is {:#018x} instead of {:#018x}",
                found[word],
                expected(word)
            ));
        }
    }

    /// Fails if anything was wrong since the last call. `file` names the file in the message.
    pub(super) fn take_verdict(&mut self, file: &str) -> Result<()> {
        let examples = std::mem::take(&mut self.examples);
        let pages = match std::mem::take(&mut self.wrong_pages) {
            0 => return Ok(()),
            count => rankwise_model::counted(count, "page"),
        };
        let summary =
            format!("{file} gave back different data than was written in {pages} of 4 KiB");
        Err(Failure::WrongResult([vec![summary], examples].concat().join("; ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_or_misplaced_page_shows_in_its_stamp_and_any_other_bit_in_a_full_comparison() {
        let mut contents = Contents::new(7, 0);
        let mut pool = vec![0; PAGE_WORDS];
        contents.fill_pool(&mut pool);
        contents.grow_to(2 * PAGE_BYTES as u64);
        let [stale, neighbour, correct] = [0, PAGE_BYTES as u64, 0].map(|offset| {
            contents.begin_pass();
            contents.stamp(&mut pool, 0, offset);
            pool.clone()
        });
        let mut flipped = correct.clone();
        flipped[PAGE_WORDS - 1] ^= 1 << 63;

        let mut passes = |block: &Vec<u64>| {
            [Coverage::Stamps, Coverage::EveryByte].map(|coverage| {
                contents.compare(block, 0, &pool, coverage);
                contents.take_verdict("").is_ok()
            })
        };
        assert_eq!(passes(&correct), [true, true]);
        assert_eq!(passes(&flipped), [true, false]);
        assert_eq!([&stale, &neighbour].map(passes), [[false, false]; 2]);
    }
}
