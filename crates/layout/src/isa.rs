//! Chooses the instruction set that kernels run on.

use std::sync::OnceLock;

/// An instruction set for which the kernels are compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// Whatever the compilation target guarantees.
    Portable,
    /// AVX2.
    Avx2,
    /// AVX-512 with F, BW, DQ, VL and VBMI: Ice Lake, Zen 4 and later. Earlier processors slow their clock for it.
    Avx512,
}

impl Isa {
    /// The variable that forces an instruction set by its [`name`](Self::name).
    pub const VARIABLE: &str = "STRIATE_ISA";
    const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    /// The instruction sets that this processor runs, the best one last.
    pub fn available() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(|isa| isa.is_available())
    }

    /// Whether this processor runs the instruction set.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            match self {
                Self::Portable => true,
                Self::Avx2 => has!("avx2"),
                Self::Avx512 => {
                    has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") && has!("avx512vbmi")
                }
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            self == Self::Portable
        }
    }

    /// The instruction set in use, which is always an available one: the forced one, or else the best.
    #[inline]
    pub fn active() -> Self {
        static ACTIVE: OnceLock<Isa> = OnceLock::new();
        *ACTIVE.get_or_init(|| Self::forced().ok().flatten().or(Self::available().last()).unwrap_or(Self::Portable))
    }

    /// The instruction set that [`VARIABLE`](Self::VARIABLE) asks for.
    ///
    /// # Errors
    /// A sentence for the user, if the value names none that this processor runs.
    pub fn forced() -> Result<Option<Self>, String> {
        let value = std::env::var_os(Self::VARIABLE).unwrap_or_default();
        let value = value.to_string_lossy();
        if value.trim().is_empty() {
            return Ok(None);
        }
        Self::available().find(|isa| isa.name().eq_ignore_ascii_case(value.trim())).map(Some).ok_or_else(|| {
            let names: Vec<_> = Self::available().map(Self::name).collect();
            format!("{} is {value:?}, but this processor offers only: {}", Self::VARIABLE, names.join(", "))
        })
    }

    /// The name that users see and type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }
}
