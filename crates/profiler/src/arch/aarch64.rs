//! 64-bit Arm.

use framehop::UnwindRegsNative;
use framehop::aarch64::PtrAuthMask;
use libc::user_regs_struct;

/// The bits of x0, x29, lr, sp and pc in `perf_event_attr::sample_regs_user`.
pub(crate) const PERF_REGISTERS: u64 = 1 | 1 << 29 | 1 << 30 | 1 << 31 | 1 << 32;
/// The offset of the thread's id in glibc's `struct pthread`.
pub(crate) const PTHREAD_TID_OFFSET: u64 = 208;
/// By the time that a thread stops, the result of its system call has replaced the first argument.
/// A call that the stop cut short could not be made again, so threads are never stopped here.
pub(crate) const CAN_RESTART_CALLS: bool = false;
/// The kernel has to single-step a thread past a hardware breakpoint, so none is set here.
pub(crate) const HAS_TRANSPARENT_BREAKPOINTS: bool = false;
pub(crate) const SELECT_CALLS: [i64; 1] = [libc::SYS_pselect6];

/// Any frame that is found through this value fails to unwind. With 0 the stack would end.
const UNKNOWN: u64 = 1;

/// The registers from which a stack is unwound.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub pc: u64,
    pub unwind: UnwindRegsNative,
}

impl Registers {
    fn new(pc: u64, link: u64, sp: u64, frame_pointer: u64) -> Self {
        // Pointer authentication signs return addresses in the bits above the 48 that Linux uses.
        let mask = PtrAuthMask(u64::MAX >> 16);
        let unwind = UnwindRegsNative::new_with_ptr_auth_mask(mask, link, sp, frame_pointer);
        Self { pc: mask.strip_ptr_auth(pc), unwind }
    }

    /// Returns the registers of a perf sample, and the first argument of a call in progress.
    pub(crate) fn of_perf_sample(values: &[u64]) -> Option<(Self, u64)> {
        let &[x0, x29, link, sp, pc] = values else { return None };
        Some((Self::new(pc, link, sp, x29), x0))
    }

    /// Returns the registers of a stopped thread, and the first argument of a call in progress.
    pub(crate) fn of_tracee(all: &user_regs_struct) -> (Self, u64) {
        (Self::new(all.pc, all.regs[30], all.sp, all.regs[29]), all.regs[0])
    }

    /// `/proc` gives only these two registers of a blocked thread.
    pub(crate) fn of_blocked_thread(pc: u64, sp: u64) -> Self {
        Self::new(pc, UNKNOWN, sp, UNKNOWN)
    }

    /// Returns the caller's registers, given a frame record. GCC puts a function's own record at
    /// the bottom of its frame, so the caller's stack pointer is its frame pointer.
    pub(crate) fn of_frame_record(_address: u64, frame_pointer: u64, return_address: u64) -> Self {
        Self::new(return_address, return_address, frame_pointer, frame_pointer)
    }
}

/// Decodes the call instruction that `code` ends with. Returns `None` if there is none, and
/// `Some(None)` if its target is in a register.
pub(crate) fn call_target(code: [u8; 8], return_address: u64) -> Option<Option<u64>> {
    const BL: u32 = 0b100101;
    const BLR: u32 = 0xd63f_0000;
    let [.., a, b, c, d] = code;
    let instruction = u32::from_le_bytes([a, b, c, d]);
    if instruction >> 26 == BL {
        let offset = (instruction << 6).cast_signed() >> 4;
        return Some(Some(return_address.wrapping_add_signed(i64::from(offset) - 4)));
    }
    (instruction & 0xffff_fc1f == BLR).then_some(None)
}

pub(crate) fn finished_call(_: &user_regs_struct) -> Option<(i64, [u64; 6], i64)> {
    unreachable!("threads are never stopped on Arm")
}

pub(crate) fn with_result(_: &user_regs_struct, _: i64) -> user_regs_struct {
    unreachable!("threads are never stopped on Arm")
}

pub(crate) fn with_call(_: &user_regs_struct, _: i64, _: [u64; 6]) -> user_regs_struct {
    unreachable!("threads are never stopped on Arm")
}
