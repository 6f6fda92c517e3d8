//! What unwinding needs to know about the processor.

/// The registers that locate a frame.
#[derive(Clone, Copy, Debug)]
pub(in crate::stacks) struct Registers {
    pub(super) pc: usize,
    pub(super) sp: usize,
    pub(super) fp: usize,
}

impl Registers {
    /// The calling function's registers. They are valid until that function returns or makes a tail call.
    #[inline(always)]
    pub(in crate::stacks) fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: this only copies registers. The outputs are named, since the compiler could otherwise choose `rbp`.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") fp,
                options(nomem, preserves_flags),
            );
        }
        // SAFETY: as above. Clobbering `lr` makes the function save its return address first.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!(
                "adr x9, .", "mov x10, sp", "mov x11, x29",
                out("x9") pc, out("x10") sp, out("x11") fp, out("lr") _,
                options(nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp }
    }
}

#[cfg(target_arch = "x86_64")]
mod specific {
    /// Whether this code can end with a call instruction.
    pub(in super::super) fn ends_with_call(code: &[u8; 8]) -> bool {
        // A debugger's breakpoint replaces an instruction's first byte.
        const BREAKPOINT: u8 = 0xcc;
        let is_indirect = |length: usize| {
            let [opcode, operand] = [code[8 - length], code[9 - length]];
            matches!(opcode, 0xff | BREAKPOINT) && operand >> 3 & 7 == 2
        };
        matches!(code[3], 0xe8 | BREAKPOINT) || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
    }
}

#[cfg(target_arch = "aarch64")]
mod specific {
    /// Whether this code ends with `bl` or a form of `blr`.
    pub(in super::super) fn ends_with_call(code: &[u8; 8]) -> bool {
        let instruction = (u64::from_le_bytes(*code) >> 32) as u32;
        instruction >> 26 == 0b10_0101 || instruction & 0xfeff_f000 == 0xd63f_0000
    }
}

pub(super) use specific::ends_with_call;
