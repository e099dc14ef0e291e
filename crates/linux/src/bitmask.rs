//! The bit masks that the system calls for CPU affinity and memory policy take.

use std::ffi::{c_long, c_ulong};
use std::io;

pub(crate) const WORD_BITS: usize = c_ulong::BITS as usize;

pub(crate) fn encode(numbers: impl Iterator<Item = u32>) -> Vec<c_ulong> {
    let mut words = vec![0];
    for number in numbers.map(|number| number as usize) {
        words.resize(words.len().max(number / WORD_BITS + 1), 0);
        words[number / WORD_BITS] |= 1 << (number % WORD_BITS);
    }
    words
}

pub(crate) fn decode(words: &[c_ulong]) -> impl Iterator<Item = u32> {
    words.iter().enumerate().filter(|(_, word)| **word != 0).flat_map(|(index, word)| {
        let bits = (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1);
        bits.map(move |bit| (index * WORD_BITS + bit) as u32)
    })
}

/// Turns the return value of `syscall` into a result.
pub(crate) fn check(status: c_long) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_beyond_the_c_librarys_mask_survive() {
        let cpus = [0, 63, 64, 1500];
        assert_eq!(decode(&encode(cpus.into_iter())).collect::<Vec<_>>(), cpus);
    }
}
