//! What can go wrong in the engine.

/// The kind of an [`Error`], for interfaces to map to their own classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job could not be joined or left.
    Startup,
    /// Memory, descriptors or handles ran out.
    Resource,
    /// An argument contradicts another, or the object that it is used with.
    Argument,
    /// A request is not in a phase that allows the call.
    Request,
    /// A buffered send has no room.
    Buffer,
    /// A message was longer than the buffer that received it.
    Truncated,
    /// A receive into a stamped buffer has left a message that does not suit it.
    Refused,
    /// A one-sided access leaves the target's window.
    Range,
    /// A one-sided call is outside the epoch that it needs.
    Epoch,
    /// A port is not open, or nobody came to it in time.
    Port,
    /// A name is published already, or cannot be withdrawn.
    Service,
    /// A job could not be spawned.
    Spawn,
    /// Another host cannot be reached.
    Network,
    /// A process has died that the operation needs.
    Failed,
    /// A process has died that might have sent to a receive from any source, which stays pending.
    FailedPending,
    /// The communicator has been revoked.
    Revoked,
    /// A device, or a library that it needs, is missing or has failed.
    Device,
    /// A call on a file failed.
    File(FileFault),
}

/// Why a call on a file failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFault {
    /// There is no such file.
    Missing,
    /// The file was to be new, and is not.
    Exists,
    /// The name cannot be a file's.
    BadName,
    /// Permissions, or the mode that the file was opened in, forbid the access.
    Denied,
    /// The file or its file system cannot be written.
    ReadOnly,
    /// The file is busy.
    InUse,
    /// The disk is full.
    Full,
    /// The user's quota is spent.
    Quota,
    /// The parts of an access mode contradict each other.
    Mode,
    /// The ranks of a collective call gave different arguments.
    NotSame,
    /// The file's mode or its file system has no such operation.
    Unsupported,
    /// Data could not be converted to or from the file's representation.
    Conversion,
    /// Any other failure.
    Other,
}

/// A kind and a sentence, in one word.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

/// The result of an engine call.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// Makes an error.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl std::fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// The kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl From<striate_shm::Error> for Error {
    fn from(cause: striate_shm::Error) -> Self {
        Self::new(ErrorKind::Resource, cause)
    }
}

impl From<striate_boot::Error> for Error {
    fn from(cause: striate_boot::Error) -> Self {
        Self::new(ErrorKind::Startup, cause)
    }
}

impl From<striate_fabric::Error> for Error {
    fn from(cause: striate_fabric::Error) -> Self {
        Self::new(ErrorKind::Network, cause)
    }
}

impl From<striate_layout::Error> for Error {
    fn from(cause: striate_layout::Error) -> Self {
        Self::new(ErrorKind::Argument, cause)
    }
}

/// An empty vector with room for `len` bytes.
pub(crate) fn room_for(len: usize, purpose: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let refused = |_| Error::new(ErrorKind::Resource, format_args!("out of memory: {len} bytes for {purpose}"));
    bytes.try_reserve_exact(len).map_err(refused).map(|()| bytes)
}
