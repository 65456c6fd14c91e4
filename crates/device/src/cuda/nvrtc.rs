//! Compiles CUDA source with NVRTC, which needs no GPU.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

use crate::driver::Handle;
use crate::library::{Library, functions, terminated, text_in};
use crate::{Error, Result};

functions! { Functions {
    nvrtcGetNumSupportedArchs(*mut c_int) -> i32;
    nvrtcGetSupportedArchs(*mut c_int) -> i32;
    nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, usize, usize) -> i32;
    nvrtcCompileProgram(Handle, c_int, *const *const c_char) -> i32;
    nvrtcGetProgramLogSize(Handle, *mut usize) -> i32;
    nvrtcGetProgramLog(Handle, *mut u8) -> i32;
    nvrtcGetCUBINSize(Handle, *mut usize) -> i32;
    nvrtcGetCUBIN(Handle, *mut u8) -> i32;
    nvrtcGetPTXSize(Handle, *mut usize) -> i32;
    nvrtcGetPTX(Handle, *mut u8) -> i32;
    nvrtcDestroyProgram(*mut Handle) -> i32;
}}

/// NVIDIA's run-time compiler.
pub struct Nvrtc(Functions);

fn load() -> std::result::Result<Nvrtc, String> {
    let named = std::env::var_os("STRIATE_NVRTC").filter(|name| !name.is_empty());
    let open = |name: &CString| Functions::load(&Library::open(name, 0)?).map(Nvrtc);
    if let Some(name) = named.and_then(|name| CString::new(name.into_vec()).ok()) {
        return open(&name);
    }
    let version = super::driver_version().unwrap_or(usize::MAX);
    // Code from a compiler of a later major version than the driver's does not load.
    let names = [(13000, "libnvrtc.so.13"), (12000, "libnvrtc.so.12"), (0, "libnvrtc.so.11.2"), (0, "libnvrtc.so")];
    let names = names.iter().filter(|(least, _)| version >= *least).map(|(_, name)| name);
    let paths = names.flat_map(|name| [name.to_string(), format!("/usr/local/cuda/lib64/{name}")]);
    let found = paths.filter_map(|path| open(&CString::new(path).ok()?).ok()).next();
    found.ok_or_else(|| "libnvrtc is not on the library path".into())
}

impl Nvrtc {
    /// The library that `STRIATE_NVRTC` names, or else the system's.
    pub fn get() -> Result<&'static Self> {
        static NVRTC: LazyLock<std::result::Result<Nvrtc, String>> = LazyLock::new(load);
        NVRTC.as_ref().map_err(|cause| {
            Error::Absent(format!(
                "kernels for CUDA need NVRTC 11.2 or later ({cause}); install it, or name its file in STRIATE_NVRTC"
            ))
        })
    }

    fn architectures(&self) -> Vec<c_int> {
        let mut count = 0;
        // SAFETY: the vector has as many entries as the first call says that the second stores.
        unsafe {
            (self.0.nvrtcGetNumSupportedArchs)(&raw mut count);
            let mut known = vec![0; count.max(0) as usize];
            (self.0.nvrtcGetSupportedArchs)(known.as_mut_ptr());
            known
        }
    }

    /// Machine code for a compute capability, such as 90; or PTX, if the GPU is later than the compiler.
    pub fn compile(&self, source: &str, name: &str, capability: usize) -> Result<Vec<u8>> {
        let too_old = || Error::Absent(format!("this NVRTC does not compile for compute capability {capability}"));
        let known = self.architectures().into_iter().map(|each| each as usize);
        let nearest = known.filter(|&each| each <= capability).max().ok_or_else(too_old)?;
        let kind = if nearest == capability { "sm" } else { "compute" };
        let target = terminated("an option", &format!("--gpu-architecture={kind}_{nearest}"))?;
        let (api, text, mut program) = (&self.0, terminated("the source", source)?, 0);
        // SAFETY: the strings are terminated, the program is live until it is destroyed, and each result has the room
        // that NVRTC asks for.
        unsafe {
            let code = (api.nvrtcCreateProgram)(&raw mut program, text.as_ptr(), c"kernel.cu".as_ptr(), 0, 0, 0);
            if code != 0 {
                return Err(Error::Compile(format!("NVRTC cannot read the source of `{name}` (error {code})")));
            }
            let code = (api.nvrtcCompileProgram)(program, 1, &target.as_ptr());
            let (size, get) = match code {
                0 if nearest == capability => (api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
                0 => (api.nvrtcGetPTXSize, api.nvrtcGetPTX),
                _ => (api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog),
            };
            let mut len = 0;
            size(program, &raw mut len);
            let mut result = vec![0; len + 1];
            get(program, result.as_mut_ptr());
            (api.nvrtcDestroyProgram)(&raw mut program);
            match code {
                0 => Ok(result),
                _ => Err(Error::Compile(format!("`{name}` does not compile (error {code}): {}", text_in(&result)))),
            }
        }
    }
}
