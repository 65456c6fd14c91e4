//! Saves and loads NumPy's `.npy` files.
//!
//! The file is cut into pieces, which the ranks take in turn. In each round every rank reads or writes one piece in
//! one call, and exchanges its elements with their owners.

mod header;

use std::fmt::Display;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use num_complex::Complex;
use striate_distribution::{Storage, View};

use self::header::Header;
use super::{Axis, DistArray, Slice};
use crate::error::ensure;
use crate::plain::{name, zeros};
use crate::routes::{Routes, side};
use crate::sealed::Sealed;
use crate::{Comm, Error, ErrorKind, Plain, Result};

/// The most bytes in a piece.
const PIECE: usize = 4 << 20;
/// Below this, more ranks would only make more calls.
const LEAST_PIECE: usize = 4096;
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// A type that `.npy` files have: an integer of up to 64 bits, a float, or a complex float.
pub trait Number: Plain + Sealed {
    /// NumPy's letter for its kind.
    #[doc(hidden)]
    const KIND: char;
}

macro_rules! numbers {
    ($($kind:literal: $($type:ty)*,)*) => {$($(
        impl Sealed for $type {}

        impl Number for $type {
            const KIND: char = $kind;
        }
    )*)*};
}

numbers! {
    'i': i8 i16 i32 i64 isize,
    'u': u8 u16 u32 u64 usize,
    'f': f32 f64,
    'c': Complex<f32> Complex<f64>,
}

fn bytes<T: Number>(numbers: &mut [T]) -> &mut [u8] {
    // SAFETY: numbers have no padding, and any bytes make one.
    unsafe { std::slice::from_raw_parts_mut(numbers.as_mut_ptr().cast(), size_of_val(numbers)) }
}

fn failed<'a, E: Display>(kind: ErrorKind, verb: &'a str, path: &'a Path) -> impl Fn(E) -> Error + Copy + 'a {
    move |cause| Error::new(kind, format_args!("cannot {verb} {}: {cause}", path.display()))
}

/// One round: this rank's positions, and the routes that bring their elements from the array into a buffer.
type Round = (Range<usize>, Routes);

fn rounds<T>(comm: &Comm, view: &View, storage: &Storage) -> impl Iterator<Item = Result<Round>> {
    let (len, size) = (view.len(), size_of::<T>());
    let piece = len.div_ceil(comm.size()).clamp(LEAST_PIECE / size, PIECE / size);
    (0..len).step_by(piece * comm.size()).map(move |start| {
        let positions = |rank: usize| len.min(start + rank * piece)..len.min(start + (rank + 1) * piece);
        // The first layout is of use only where the storage is that of the owner.
        let gather = |owner, taker| view.gather(owner, storage, positions(taker));
        let sends = side(comm, |rank| Ok(gather(comm.rank(), rank).map(|[stored, _]| Some(stored))?))?;
        let receives = side(comm, |rank| Ok(gather(rank, comm.rank()).map(|[_, packed]| Some(packed))?))?;
        Ok((positions(comm.rank()), Routes { sends, receives }))
    })
}

/// A file that takes another's place once it is complete, and is removed if it never is.
struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    fn new(target: &Path, header: &[u8]) -> std::io::Result<Self> {
        // A symbolic link stays, and the file behind it is replaced.
        let target = fs::canonicalize(target).or_else(|_| std::path::absolute(target))?;
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        let name = format!(".striate-{}-{:x}", std::process::id(), striate_engine::fresh_context());
        let path = target.with_file_name(name);
        let (file, draft) = (File::create_new(&path)?, Self { path, target });
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        file.write_all_at(header, 0).map(|()| draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl<T: Number, const N: usize> Slice<'_, T, N> {
    /// Writes the slice to a `.npy` file, all ranks at once. Collective; rank 0's `path` counts.
    ///
    /// A file that is there already is replaced only when the new one is complete. All ranks get the same outcome.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.agree("save")?;
        let (comm, failed) = (self.private(), failed(ErrorKind::Io, "save", path.as_ref()));
        let descr = format!("{}{}{}", if size_of::<T>() == 1 { '|' } else { NATIVE }, T::KIND, size_of::<T>());
        let header = Header { descr, fortran_order: false, shape: self.shape() }.to_bytes();
        let draft = (comm.rank() == 0).then(|| Draft::new(path.as_ref(), &header)).transpose();
        let draft = comm.share_outcome(draft.map_err(failed))?;
        let mut name = draft.as_ref().map(|draft| draft.path.clone().into_os_string()).unwrap_or_default();
        comm.broadcast_value(&mut name, 0)?;

        // A rank that cannot write still takes part, since others need its elements.
        let mut file = File::options().write(true).open(name);
        for round in rounds::<T>(comm, &self.view, &self.array.storage()) {
            let (positions, routes) = round?;
            let mut piece = zeros::<T>(positions.len())?;
            routes.run(comm, self.array.as_slice(), &mut piece, None)?;
            let offset = (header.len() + positions.start * size_of::<T>()) as u64;
            file = file.and_then(|file| file.write_all_at(bytes(&mut piece), offset).map(|()| file));
        }
        comm.share_outcome(file.and_then(|file| file.sync_data()).map_err(failed))?;
        comm.share_outcome(draft.map_or(Ok(()), |draft| fs::rename(&draft.path, &draft.target)).map_err(failed))
    }
}

/// A file whose header has been checked.
struct Source<const N: usize> {
    file: File,
    /// Where its elements begin.
    start: usize,
    shape: [usize; N],
    fortran_order: bool,
    foreign_endian: bool,
}

impl<const N: usize> Source<N> {
    fn open<T: Number>(path: &Path) -> Result<Self> {
        let (unreadable, shown) = (failed(ErrorKind::Io, "load", path), path.display());
        let file = File::open(path).map_err(unreadable)?;
        let (Header { descr, fortran_order, shape }, start) =
            Header::read(&file).map_err(failed(ErrorKind::Format, "load", path))?;
        let (code, own) = (descr.trim_start_matches(['<', '>', '|', '=']), format!("{}{}", T::KIND, size_of::<T>()));
        ensure!(code == own, Type, "{shown} holds {descr:?}, where {} ({own:?}) was expected", name::<T>());
        ensure!(shape.len() == N, Length, "{shown} has shape {shape:?}, and the array has {N} axes");
        let needed = shape.iter().fold(size_of::<T>() as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let found = file.metadata().map_err(unreadable)?.len().saturating_sub(start as u64);
        ensure!(
            found >= needed,
            Format,
            "{shown} is cut short: shape {shape:?} needs {needed} bytes, and it has {found}"
        );
        let foreign_endian = descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE);
        Ok(Self { file, start, shape: std::array::from_fn(|axis| shape[axis]), fortran_order, foreign_endian })
    }
}

/// Files.
impl<T: Number, const N: usize> DistArray<T, N> {
    /// [`Slice::save`] of the whole array. Lower bounds and halos are not saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.view().save(path)
    }

    /// Reads a `.npy` file of `T` in either order and endianness, all ranks at once. `axes` says how to distribute
    /// the file's shape, as `|shape| shape.map(Axis::block)` does. Collective; all ranks get the same outcome.
    pub fn load(comm: &Comm, path: impl AsRef<Path>, axes: impl FnOnce([usize; N]) -> [Axis; N]) -> Result<Self> {
        let path = path.as_ref();
        let source = comm.share_outcome(Source::open::<T>(path))?;
        let (mut array, shape) = (Self::zeros(comm, axes(source.shape))?, source.shape);
        ensure!(
            array.shape() == shape,
            Length,
            "{} has shape {shape:?}, and the axes {:?}",
            path.display(),
            array.shape()
        );

        let view = if source.fortran_order { array.t().view } else { array.view().view };
        let (storage, mut outcome) = (array.storage(), Ok(()));
        for round in rounds::<T>(&array.private, &view, &storage) {
            let (positions, routes) = round?;
            let mut piece = zeros::<T>(positions.len())?;
            let offset = (source.start + positions.start * size_of::<T>()) as u64;
            outcome = outcome.and_then(|()| source.file.read_exact_at(bytes(&mut piece), offset));
            if source.foreign_endian {
                let word = if T::KIND == 'c' { size_of::<T>() / 2 } else { size_of::<T>() };
                bytes(&mut piece).chunks_exact_mut(word).for_each(<[u8]>::reverse);
            }
            routes.reversed().run(&array.private, &piece, &mut array.window, None)?;
        }
        comm.share_outcome(outcome.map_err(failed(ErrorKind::Io, "load", path))).map(|()| array)
    }
}
