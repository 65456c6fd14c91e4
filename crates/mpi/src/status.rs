//! `MPI_Status`: the places that calls fill, and the calls that need no datatype to read it.

use crate::prelude::*;

impl Status {
    /// The status of a null or inactive request.
    pub const EMPTY: Self = Self::new(MPI_ANY_SOURCE, MPI_ANY_TAG, 0);

    /// The status of a successful operation that moved `bytes` bytes.
    #[inline(always)]
    pub const fn new(source: i32, tag: i32, bytes: u64) -> Self {
        Self { bytes_low: bytes as u32, bytes_high: ((bytes >> 32) as u32) << 1, source, tag, ..Self::BLANK }
    }

    /// How many bytes the operation moved.
    pub fn bytes(&self) -> u64 {
        u64::from(self.bytes_high >> 1) << 32 | u64::from(self.bytes_low)
    }

    /// Whether the operation was cancelled.
    pub fn cancelled(&self) -> bool {
        self.bytes_high & 1 == 1
    }

    /// The same status with another byte count.
    pub fn with_bytes(self, bytes: u64) -> Self {
        Self { error: self.error, ..Self::new(self.source, self.tag, bytes) }.with_cancelled(self.cancelled())
    }

    /// The same status, cancelled or not.
    #[inline(always)]
    pub fn with_cancelled(self, cancelled: bool) -> Self {
        Self { bytes_high: self.bytes_high & !1 | u32::from(cancelled), ..self }
    }
}

impl FromArg<*const Status> for &Status {
    unsafe fn from_arg(arg: Arg<*const Status>) -> Result<Self> {
        if Address::of(arg.value) == MPI_STATUS_IGNORE {
            return Err(Error::new(MPI_ERR_ARG, format_args!("{} is MPI_STATUS_IGNORE", arg.name)));
        }
        // SAFETY: the caller promises a status or null.
        unsafe { arg.value.as_ref() }.ok_or_else(|| null_pointer(arg.name))
    }
}

impl FromArg<*mut Status> for &mut Status {
    unsafe fn from_arg(arg: Arg<*mut Status>) -> Result<Self> {
        // SAFETY: the caller promises a status that the call may write, and the check excludes null and the sentinel.
        unsafe { <&Status>::from_arg(arg.with(arg.value.cast_const())).map(drop).map(|()| &mut *arg.value) }
    }
}

/// A place for a status, or `MPI_STATUS_IGNORE`.
pub struct StatusOut<'a>(Option<&'a mut Status>);

impl StatusOut<'_> {
    /// Stores all but the error field, which calls that complete one request leave alone.
    #[inline(always)]
    pub fn set(&mut self, status: Status) {
        if let Some(place) = &mut self.0 {
            **place = Status { error: place.error, ..status };
        }
    }

    /// Stores all fields.
    #[inline(always)]
    pub fn set_whole(&mut self, status: Status) {
        if let Some(place) = &mut self.0 {
            **place = status;
        }
    }

    /// Stores the error field.
    #[inline(always)]
    pub fn set_error(&mut self, code: i32) {
        if let Some(place) = &mut self.0 {
            place.error = code;
        }
    }
}

impl FromArg<*mut Status> for StatusOut<'_> {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*mut Status>) -> Result<Self> {
        if Address::of(arg.value) == MPI_STATUS_IGNORE {
            return Ok(Self(None));
        }
        // SAFETY: the caller promises null or a status that the call may write.
        Ok(Self(Some(unsafe { arg.value.as_mut() }.ok_or_else(move || null_pointer(arg.name))?)))
    }
}

/// An array of statuses, or `MPI_STATUSES_IGNORE`.
pub struct Statuses<'a>(ArrayMut<'a, Status>);

impl<'a> Statuses<'a> {
    /// The places for `len` statuses.
    #[inline(always)]
    pub fn places(self, len: usize) -> Result<StatusPlaces<'a>> {
        Ok(StatusPlaces(if self.0.address() == MPI_STATUSES_IGNORE { &mut [] } else { self.0.slice(len)? }))
    }
}

impl FromArg<*mut Status> for Statuses<'_> {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*mut Status>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { ArrayMut::from_arg(arg) }.map(Self)
    }
}

/// The places of [`Statuses`], which take and drop what is stored if the caller ignores them.
pub struct StatusPlaces<'a>(&'a mut [Status]);

impl StatusPlaces<'_> {
    /// One of the places.
    #[inline(always)]
    pub fn at(&mut self, index: usize) -> StatusOut<'_> {
        StatusOut(self.0.get_mut(index))
    }
}

pub fn mpi_test_cancelled(status: &Status, flag: Out<i32>) -> Result {
    flag.reply(status.cancelled())
}

pub fn mpi_status_set_cancelled(status: &mut Status, flag: bool) -> Result {
    *status = status.with_cancelled(flag);
    Ok(())
}

pub fn mpi_status_get_source(status: &Status, source: Out<i32>) -> Result {
    source.reply(status.source)
}

pub fn mpi_status_get_tag(status: &Status, tag: Out<i32>) -> Result {
    tag.reply(status.tag)
}

pub fn mpi_status_get_error(status: &Status, err: Out<i32>) -> Result {
    err.reply(status.error)
}

pub fn mpi_status_set_source(status: &mut Status, source: i32) -> Result {
    status.source = source;
    Ok(())
}

pub fn mpi_status_set_tag(status: &mut Status, tag: i32) -> Result {
    status.tag = tag;
    Ok(())
}

pub fn mpi_status_set_error(status: &mut Status, err: i32) -> Result {
    status.error = err;
    Ok(())
}

pub use {
    mpi_status_c2f as mpi_status_f082f, mpi_status_c2f08 as mpi_status_f082c, mpi_status_f2c as mpi_status_f2f08,
};

pub fn mpi_status_c2f08(from: &Status, to: &mut Status) -> Result {
    *to = *from;
    Ok(())
}

pub fn mpi_status_c2f(from: &Status, to: ArrayMut<i32>) -> Result {
    to.fill([from.bytes_low as i32, from.bytes_high as i32, from.source, from.tag, from.error].into_iter())
}

pub fn mpi_status_f2c(from: Array<i32>, to: &mut Status) -> Result {
    let from = from.slice(MPI_F_STATUS_SIZE as usize)?;
    (to.bytes_low, to.bytes_high) = (from[0] as u32, from[1] as u32);
    (to.source, to.tag, to.error) = (from[2], from[3], from[4]);
    Ok(())
}
