//! Walks a native stack.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use framehop::FrameAddress;
use rankwise_model::profile::{Category, Origin};

use super::address_space::{AddressSpace, LoadedBinary};
use super::binary::{Binary, CodeAddress};
use super::naming::name;
use crate::arch::{self, Registers};
use crate::capture::{STACK_BYTES, Snapshot};
use crate::classify::{MarkedFrame, Marker};
use crate::memory::Memory;

const MAX_DEPTH: usize = 256;
/// A search for the next frame looks at this much of the stack, and tries this many places.
const SEARCH_BYTES: u64 = 32 << 10;
const MAX_GUESSES: usize = 24;
const MAX_SEARCHES: usize = 3;

#[derive(Default)]
pub(crate) struct NativeStack {
    /// The frames, with the outermost first. In Python they start inside the innermost bytecode.
    pub frames: Vec<MarkedFrame>,
    /// A hash of the caller's state at a call to MPI or to the GPU, which stays the same while one
    /// call lasts.
    pub call_fingerprint: Option<u64>,
    /// The instruction at which the user's code, or Python's interpreter, goes on after this call.
    pub return_address: Option<u64>,
    /// Some frames lie beyond the snapshot's copy of the stack, and were read from the live thread.
    pub is_deep: bool,
}

/// One frame of the machine, which may stand for several inlined functions.
struct RawFrame {
    code: Option<(Arc<Binary>, Arc<CodeAddress>)>,
    registers: Registers,
}

impl RawFrame {
    fn marker(&self) -> Option<Marker> {
        self.code.as_ref()?.1.marker
    }
}

/// Unwinds up to the start of the thread, or to the innermost frame of Python's interpreter.
pub(crate) fn unwind(space: &mut AddressSpace, snapshot: &mut Snapshot) -> NativeStack {
    let mut walk = Walk {
        space,
        memory: &mut snapshot.memory,
        frames: Vec::new(),
        outermost_sp: 0,
        interpreter_pc: None,
    };
    let mut is_complete = walk.follow(snapshot.registers, Trust::Certain);
    for _ in 0..MAX_SEARCHES {
        if is_complete || !walk.search_for_caller(&mut is_complete) {
            break;
        }
    }
    let code = Vec::from_iter(walk.frames.iter().rev().filter_map(|frame| frame.code.clone()));
    let copy_end = snapshot.registers.unwind.sp().saturating_add(STACK_BYTES as u64);
    NativeStack {
        is_deep: walk.outermost_sp > copy_end,
        call_fingerprint: walk.call_fingerprint(),
        return_address: walk.return_address(),
        frames: name(&code),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// The registers are the thread's, so an unknown address is in a library that was just loaded.
    Certain,
    /// The registers are a guess, so an unknown address shows that the guess is wrong.
    Guessed,
}

struct Walk<'a> {
    space: &'a mut AddressSpace,
    memory: &'a mut Memory,
    /// The frames so far, with the innermost first.
    frames: Vec<RawFrame>,
    /// The highest stack pointer that the unwind tables have led to, even if its frame was garbage.
    outermost_sp: u64,
    /// The place in Python's interpreter loop at which the walk has ended.
    interpreter_pc: Option<u64>,
}

impl Walk<'_> {
    /// Adds frames for as long as the unwind tables lead on. Returns whether the stack has ended.
    fn follow(&mut self, mut registers: Registers, trust: Trust) -> bool {
        while self.frames.len() < MAX_DEPTH {
            let address = match FrameAddress::from_return_address(registers.pc) {
                Some(return_address) if !self.frames.is_empty() => return_address,
                _ => FrameAddress::from_instruction_pointer(registers.pc),
            };
            let instruction = address.address_for_lookup();
            if trust == Trust::Certain {
                self.space.update_for(instruction);
                self.outermost_sp = registers.unwind.sp();
            }
            if !self.space.is_code(instruction) {
                return false;
            }
            let code = self.space.binary_at(instruction).map(|LoadedBinary { binary, bias }| {
                let code = binary.look_up(instruction.wrapping_sub(bias));
                (binary, code)
            });
            let frame = RawFrame { code, registers };
            let is_libc = frame.code.as_ref().is_some_and(|(binary, _)| binary.is_glibc());
            if frame.marker() == Some(Marker::Outermost) {
                self.interpreter_pc = (!is_libc).then_some(registers.pc);
                return true;
            }
            self.frames.push(frame);
            match self.space.caller_of(address, registers, self.memory) {
                Ok(Some(caller)) => registers = caller,
                // Every thread starts in libc. Elsewhere, an end is only a frame pointer of 0.
                Ok(None) => return is_libc || trust == Trust::Certain,
                Err(_) => return false,
            }
        }
        true
    }

    /// Finds the caller of the last frame without the frame pointer, which `/proc` does not give
    /// for a blocked thread, and without unwind tables, which generated code lacks. A stack is full
    /// of stale return addresses, so a guess counts only if the walk goes on from it.
    fn search_for_caller(&mut self, is_complete: &mut bool) -> bool {
        let depth = self.frames.len();
        let guesses = self.possible_callers();
        for &(registers, _) in &guesses {
            *is_complete = self.follow(registers, Trust::Guessed);
            if *is_complete {
                return true;
            }
            self.frames.truncate(depth);
        }
        // A later frame may need a search of its own.
        let direct_caller = guesses.first().filter(|(_, calls_directly)| *calls_directly);
        if let Some(&(registers, _)) = direct_caller {
            self.follow(registers, Trust::Guessed);
        }
        direct_caller.is_some()
    }

    /// Returns the places above the last frame that follow a call instruction, and whether that
    /// instruction calls the frame's function. Those come first.
    fn possible_callers(&mut self) -> Vec<(Registers, bool)> {
        let Some(&RawFrame { registers, .. }) = self.frames.last() else { return Vec::new() };
        let function =
            self.space.binary_at(registers.pc).and_then(|LoadedBinary { binary, bias }| {
                let start = binary.file.function_start(registers.pc.wrapping_sub(bias + 1))?;
                Some(start.wrapping_add(bias))
            });
        let sp = registers.unwind.sp();
        let mut callers = Vec::new();
        for record in (sp.saturating_sub(8)..sp.saturating_add(SEARCH_BYTES)).step_by(8) {
            let Some(return_address) = self.memory.field(record, 8) else { break };
            let frame_pointer = self.memory.word(record).unwrap_or(0);
            let caller = Registers::of_frame_record(record, frame_pointer, return_address);
            if self.space.is_code(caller.pc)
                && let Some(code) = self.memory.array(caller.pc - 8)
                && let Some(target) = arch::call_target(code, caller.pc)
            {
                let calls_directly = target.is_some() && target == function;
                callers.push((caller, calls_directly));
                if calls_directly || callers.len() == MAX_GUESSES {
                    break;
                }
            }
        }
        callers.sort_by_key(|&(_, calls_directly)| !calls_directly);
        callers
    }

    fn return_address(&self) -> Option<u64> {
        let is_users = |frame: &RawFrame| {
            frame.code.as_ref().is_some_and(|(binary, _)| binary.origin != Origin::Library)
        };
        let call = self.frames.iter().rposition(|it| it.marker().is_some_and(Marker::is_call));
        let outside_call = &self.frames[call.map_or(0, |call| call + 1)..];
        let caller = outside_call.iter().find(|frame| is_users(frame));
        caller.map(|frame| frame.registers.pc).or(self.interpreter_pc)
    }

    /// Hashes the registers that the outermost call to MPI or to the GPU has saved, and its caller's
    /// variables. A loop changes at least its counter. Nothing but the hash leaves this function.
    fn call_fingerprint(&mut self) -> Option<u64> {
        const SAVED_REGISTER_BYTES: u64 = 56;
        const CALLER_BYTES: u64 = 1024;
        let may_spin = |marker: Marker| marker.is_gpu() || marker == Marker::Call(Category::Mpi);
        let call = self.frames.iter().rposition(|it| it.marker().is_some_and(may_spin))?;
        let sp = self.frames.get(call + 1).unwrap_or(&self.frames[call]).registers.unwind.sp();
        let mut hasher = DefaultHasher::new();
        for address in (sp.checked_sub(SAVED_REGISTER_BYTES)?..sp + CALLER_BYTES).step_by(8) {
            self.memory.word(address).hash(&mut hasher);
        }
        Some(hasher.finish())
    }
}
