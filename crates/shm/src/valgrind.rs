//! Tells valgrind's memcheck what it cannot see from one process.

/// Says that another process has written `len` bytes, over whatever undefined ones this process had left there.
/// Without valgrind, and on processors other than x86-64, it does nothing.
#[inline(always)]
pub fn mark_defined(first: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
        let request = [MAKE_MEM_DEFINED, first.addr(), len, 0, 0, 0];
        // SAFETY: the rotations add up to two whole turns and the exchange is of a register with itself, so only the
        // flags change. valgrind knows the sequence, reads the request and answers in `rdx`.
        unsafe {
            std::arch::asm!(
                "rol rdi, 3",
                "rol rdi, 13",
                "rol rdi, 61",
                "rol rdi, 51",
                "xchg rbx, rbx",
                in("rax") request.as_ptr(),
                inout("rdx") 0usize => _,
                options(nostack),
            );
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (first, len);
}
