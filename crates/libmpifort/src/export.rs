//! Exports one function or datum under the names that Fortran compilers give it.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Rust has no aliases, and a procedure has up to twenty names. Each is one instruction, which leaves the arguments
/// where they are.
macro_rules! export {
    ($function:path => $($name:literal)*) => {$(
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(jump!(), sym $function)
            }
        };
    )*};
}

/// What the loader has bound one of our names to, which may be a profiler's function or a stub in the program.
macro_rules! exported {
    ($name:literal: fn($($parameter:ty),*)) => {{
        unsafe extern "C" {
            #[link_name = $name]
            fn bound($(_: $parameter),*);
        }
        bound
    }};
    ($name:literal) => {
        Ref::to(exported!($name: fn()) as *const ())
    };
}

/// Exports what gfortran needs to put a derived type of so many integers into a `CLASS(*)`.
macro_rules! derived_type {
    ($name:literal, $words:literal, $table:literal, $default:literal) => {
        const _: () = {
            #[unsafe(export_name = $default)]
            static DEFAULT: [i32; $words] = [0; $words];
            #[unsafe(export_name = $table)]
            static TABLE: $crate::export::TypeTable<[i32; $words]> = $crate::export::TypeTable::new($name, &DEFAULT);
        };
    };
}

/// gfortran's description of a type that extends no other and has nothing to finalise.
#[repr(C)]
pub struct TypeTable<T: 'static> {
    hash: u32,
    size: usize,
    parent: usize,
    default: &'static T,
    copy: extern "C" fn(&T, &mut T),
    finalisers: [usize; 2],
}

impl<T: Copy> TypeTable<T> {
    /// `name` is the module's and the type's, from which gfortran takes the sdbm hash.
    pub const fn new(name: &str, default: &'static T) -> Self {
        extern "C" fn copy<T: Copy>(from: &T, to: &mut T) {
            *to = *from;
        }
        let (mut hash, mut rest) = (0u32, name.as_bytes());
        while let [byte, tail @ ..] = rest {
            (hash, rest) = (hash.wrapping_mul(65599).wrapping_add(*byte as u32), tail);
        }
        Self { hash: hash % 100_000_000, size: size_of::<T>(), parent: 0, default, copy, finalisers: [0; 2] }
    }
}
