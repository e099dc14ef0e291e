//! CPU masks of any size; the C library's fixed type ends at 1,024 CPUs.

use std::ffi::c_ulong;
use std::io;

use rankwise_model::hardware::CpuSet;

pub(crate) const WORD_BITS: usize = c_ulong::BITS as usize;
const MOST_CPUS: usize = 16_384;

/// The mask of a process or thread; 0 is the calling thread.
pub fn of(id: u32) -> io::Result<CpuSet> {
    let mut words: [c_ulong; _] = [0; MOST_CPUS / WORD_BITS];
    // SAFETY: the kernel writes at most the given number of bytes.
    let bytes = unsafe {
        libc::syscall(libc::SYS_sched_getaffinity, id, size_of_val(&words), words.as_mut_ptr())
    };
    checked(bytes).map(|()| numbers(&words).collect())
}

pub fn own() -> io::Result<CpuSet> {
    of(0)
}

/// Binds the calling thread. The kernel silently drops CPUs that the cpuset does not hold.
pub fn set(cpus: &CpuSet) -> io::Result<()> {
    set_words(&words(cpus.iter()))
}

/// The cpuset: what the kernel gives when asked for every CPU. The mask is put back at once.
pub fn widest() -> io::Result<CpuSet> {
    let before = own()?;
    set_words(&[c_ulong::MAX; MOST_CPUS / WORD_BITS])?;
    let widest = own();
    set(&before).and(widest)
}

fn set_words(words: &[c_ulong]) -> io::Result<()> {
    // SAFETY: the kernel reads the given number of bytes.
    checked(unsafe {
        libc::syscall(libc::SYS_sched_setaffinity, 0, size_of_val(words), words.as_ptr())
    })
}

/// The hardware thread that the caller runs on.
pub fn current_cpu() -> u32 {
    rustix::thread::sched_getcpu() as u32
}

pub(crate) fn checked(answer: libc::c_long) -> io::Result<()> {
    if answer < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(crate) fn words(numbers: impl Iterator<Item = u32>) -> Vec<c_ulong> {
    let mut words = vec![0];
    for number in numbers.map(|number| number as usize) {
        words.resize(words.len().max(number / WORD_BITS + 1), 0);
        words[number / WORD_BITS] |= 1 << (number % WORD_BITS);
    }
    words
}

pub(crate) fn numbers(words: &[c_ulong]) -> impl Iterator<Item = u32> {
    words.iter().enumerate().filter(|(_, word)| **word != 0).flat_map(|(position, word)| {
        let bits = (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1);
        bits.map(move |bit| (position * WORD_BITS + bit) as u32)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_runs_where_it_was_bound() {
        let before = own().unwrap();
        let last = CpuSet::from_iter(before.iter().last());
        set(&last).unwrap();
        assert!(before.is_subset(&widest().unwrap()));
        assert_eq!((Some(current_cpu()), own().unwrap()), (last.first(), last));
    }

    #[test]
    fn numbers_beyond_the_c_librarys_mask_survive() {
        let cpus = [0, 63, 64, 1500];
        assert_eq!(numbers(&words(cpus.into_iter())).collect::<Vec<_>>(), cpus);
    }
}
