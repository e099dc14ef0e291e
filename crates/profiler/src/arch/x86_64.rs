//! x86-64.

use framehop::UnwindRegsNative;
use libc::user_regs_struct;

/// The bits of rdi, rbp, rsp and rip in `perf_event_attr::sample_regs_user`.
pub(crate) const PERF_REGISTERS: u64 = 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8;
/// The offset of the thread's id in glibc's `struct pthread`.
pub(crate) const PTHREAD_TID_OFFSET: u64 = 720;
/// A stopped thread's registers still describe the system call that the stop has cut short.
pub(crate) const CAN_RESTART_CALLS: bool = true;
/// The processor itself resumes a thread at a hardware breakpoint.
pub(crate) const HAS_TRANSPARENT_BREAKPOINTS: bool = true;
pub(crate) const SELECT_CALLS: [i64; 2] = [libc::SYS_select, libc::SYS_pselect6];

const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
/// Any frame that is found through this frame pointer fails to unwind. With 0 the stack would end.
const UNKNOWN_FRAME_POINTER: u64 = 1;

/// The registers from which a stack is unwound.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub pc: u64,
    pub unwind: UnwindRegsNative,
}

impl Registers {
    fn new(pc: u64, sp: u64, frame_pointer: u64) -> Self {
        Self { pc, unwind: UnwindRegsNative::new(pc, sp, frame_pointer) }
    }

    /// Returns the registers of a perf sample, and the first argument of a call in progress.
    pub(crate) fn of_perf_sample(values: &[u64]) -> Option<(Self, u64)> {
        let &[rdi, rbp, rsp, rip] = values else { return None };
        Some((Self::new(rip, rsp, rbp), rdi))
    }

    /// Returns the registers of a stopped thread, and the first argument of a call in progress.
    pub(crate) fn of_tracee(all: &user_regs_struct) -> (Self, u64) {
        (Self::new(all.rip, all.rsp, all.rbp), all.rdi)
    }

    /// `/proc` gives only these two registers of a blocked thread.
    pub(crate) fn of_blocked_thread(pc: u64, sp: u64) -> Self {
        Self::new(pc, sp, UNKNOWN_FRAME_POINTER)
    }

    /// Returns the caller's registers, given the frame record at `address`.
    pub(crate) fn of_frame_record(address: u64, frame_pointer: u64, return_address: u64) -> Self {
        Self::new(return_address, address + 16, frame_pointer)
    }
}

/// Decodes the call instruction that `code` ends with. Returns `None` if there is none, and
/// `Some(None)` if its target is in a register or in memory.
pub(crate) fn call_target(code: [u8; 8], return_address: u64) -> Option<Option<u64>> {
    if let [.., 0xe8, a, b, c, d] = code {
        let offset = i32::from_le_bytes([a, b, c, d]);
        return Some(Some(return_address.wrapping_add_signed(offset.into())));
    }
    // An indirect call is 0xff with a 2 in the middle of the next byte, and then up to 5 more bytes.
    code[1..].windows(2).any(|pair| pair[0] == 0xff && pair[1] >> 3 & 7 == 2).then_some(None)
}

/// Returns the number, the arguments and the result of the system call that a stopped thread leaves.
pub(crate) fn finished_call(all: &user_regs_struct) -> Option<(i64, [u64; 6], i64)> {
    let number = all.orig_rax.cast_signed();
    let arguments = [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9];
    // `syscall` saves its return address in rcx. A thread that is about to make the call again has
    // been moved back, and has the call's number in place of a result.
    (number >= 0 && all.rip == all.rcx).then_some((number, arguments, all.rax.cast_signed()))
}

pub(crate) fn with_result(all: &user_regs_struct, result: i64) -> user_regs_struct {
    user_regs_struct { rax: result.cast_unsigned(), ..*all }
}

/// Returns registers with which a thread that leaves a system call makes another in the same place.
pub(crate) fn with_call(
    all: &user_regs_struct,
    number: i64,
    [rdi, rsi, rdx, r10, r8, r9]: [u64; 6],
) -> user_regs_struct {
    let rip = all.rip - SYSCALL_INSTRUCTION_BYTES;
    let rax = number.cast_unsigned();
    user_regs_struct { rip, rax, orig_rax: u64::MAX, rdi, rsi, rdx, r10, r8, r9, ..*all }
}
