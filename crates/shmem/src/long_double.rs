//! Exports routines that take or return a `long double`, for which Rust has no type.
//!
//! A few instructions put the value in memory, and pass its address after the routine's `COUNT` other arguments.

#[cfg(target_arch = "x86_64")]
macro_rules! spill {
    (register 2) => {
        "rdx"
    };
    (register 3) => {
        "rcx"
    };
    // The caller has put it on the stack.
    (argument $count:tt) => {
        concat!("lea ", spill!(register $count), ", [rsp + 8]; jmp {}")
    };
    (result $count:tt) => {
        concat!("sub rsp, 24; mov ", spill!(register $count), ", rsp; call {}; fld tbyte ptr [rsp]; add rsp, 24; ret")
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! spill {
    ($way:ident $count:tt) => {
        concat!(
            "stp x29, x30, [sp, -32]!; str q0, [sp, 16]; add x",
            $count,
            ", sp, 16; bl {}; ldr q0, [sp, 16]; ldp x29, x30, [sp], 32; ret"
        )
    };
}

macro_rules! long_double {
    ($way:ident, $count:tt, $spilled:ident => $($name:ident)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(spill!($way $count), sym $spilled)
        }
    )*};
}
