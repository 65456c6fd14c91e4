//! What can go wrong.

use std::fmt;

use striate_engine as engine;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job could not be started, joined or left.
    Startup,
    /// Memory or another resource ran out.
    Resource,
    /// An argument is invalid, or does not suit the object that it is used with.
    Argument,
    /// A message or a file holds another type than was asked for.
    Type,
    /// Two lengths or shapes differ, or a message is longer than its buffer.
    Length,
    /// An index lies outside an array or a window.
    Bounds,
    /// The ranks made different collective calls, or gave them different arguments.
    Disagreement,
    /// A file could not be read or written.
    Io,
    /// A value could not be encoded or decoded, or a file is damaged.
    Format,
    /// A rank has died that the call needs, in a job that [survives](crate::run_surviving) that.
    Failed,
    /// The communicator has been [revoked](crate::Comm::revoke).
    Revoked,
    /// A device is missing or has failed, or a launch asks for more than it has.
    Device,
}

impl ErrorKind {
    /// All kinds, so that one can travel as its index.
    pub(crate) const ALL: [Self; 12] = {
        use ErrorKind::*;
        [Startup, Resource, Argument, Type, Length, Bounds, Disagreement, Io, Format, Failed, Revoked, Device]
    };
}

/// A kind, and a sentence that names the cause.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// The kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Whether it comes of a death or a revocation, from which a program can recover by [shrinking](crate::Comm::shrink).
    pub fn is_failure(&self) -> bool {
        matches!(self.kind(), ErrorKind::Failed | ErrorKind::Revoked)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

#[doc(hidden)]
impl From<engine::Error> for Error {
    #[cold]
    fn from(cause: engine::Error) -> Self {
        let kind = match cause.kind() {
            engine::ErrorKind::Startup | engine::ErrorKind::Spawn | engine::ErrorKind::Port => ErrorKind::Startup,
            engine::ErrorKind::Resource | engine::ErrorKind::Network => ErrorKind::Resource,
            engine::ErrorKind::Truncated => ErrorKind::Length,
            engine::ErrorKind::Device => ErrorKind::Device,
            engine::ErrorKind::Range => ErrorKind::Bounds,
            engine::ErrorKind::Failed => ErrorKind::Failed,
            engine::ErrorKind::Revoked => ErrorKind::Revoked,
            _ => ErrorKind::Argument,
        };
        Self::new(kind, cause)
    }
}

#[doc(hidden)]
impl From<striate_layout::Error> for Error {
    #[cold]
    fn from(cause: striate_layout::Error) -> Self {
        Self::new(ErrorKind::Bounds, cause)
    }
}

/// Returns an error of a kind, with a formatted message, unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($format:tt)*) => {
        if !$condition {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format_args!($($format)*)));
        }
    };
}
pub(crate) use ensure;
