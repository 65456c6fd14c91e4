//! Finds the program's global and static variables.

use std::ffi::c_void;
use std::ops::Range;

/// The executable's parts in this process's memory.
#[derive(Default)]
pub struct Image {
    /// The address to which its own addresses are relative.
    base: usize,
    pub variables: Vec<Range<usize>>,
    pub constants: Vec<Range<usize>>,
}

impl Image {
    pub fn of_program() -> Self {
        unsafe extern "C" fn first(object: *mut libc::dl_phdr_info, _: usize, image: *mut c_void) -> i32 {
            // SAFETY: the loader passes an object with so many headers, and the pointer that is given below.
            unsafe {
                let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
                *image.cast() = Image::new((*object).dlpi_addr as usize, headers);
            }
            1
        }
        let mut image = Self::default();
        // SAFETY: the callback writes only the image. The first object that it is shown is the executable.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut image).cast()) };
        image
    }

    fn new(base: usize, headers: &[libc::Elf64_Phdr]) -> Self {
        let range = |header: &libc::Elf64_Phdr| {
            base + header.p_vaddr as usize..base + (header.p_vaddr + header.p_memsz) as usize
        };
        // The loader makes the start of a writable part read-only once it has relocated it.
        let sealed = headers.iter().find(|header| header.p_type == libc::PT_GNU_RELRO).map_or(0..0, range);
        let mut image = Self { base, ..Self::default() };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let Range { start, end } = range(header);
            let first_variable = match header.p_flags & libc::PF_W {
                0 => end,
                _ if sealed.contains(&start) => sealed.end.min(end),
                _ => start,
            };
            image.constants.extend(Some(start..first_variable).filter(|range| !range.is_empty()));
            image.variables.extend(Some(first_variable..end).filter(|range| !range.is_empty()));
        }
        image
    }

    /// A number that is the same in every process of one executable.
    pub fn fingerprint(&self) -> u64 {
        let ends = self.variables.iter().chain(&self.constants).flat_map(|range| [range.start, range.end]);
        ends.fold(0, |hash: u64, end| (hash.rotate_left(23) ^ (end - self.base) as u64).wrapping_mul(0x100_0000_01b3))
    }
}
