//! Errors on their way from a body to the user's handler.

mod advice;
pub mod codes;
pub mod handler;

use std::fmt;

use striate_engine::ErrorKind;

use self::handler::{Handler, HandlerSlot};

use crate::abi::*;
use crate::comm::Comm;
use crate::file::File;
use crate::rma::Win;
use crate::session::Session;
use crate::table::Object;

/// The outcome of a body. It is one pointer wide.
pub type Result<T = ()> = std::result::Result<T, Error>;

const _: () = assert!(size_of::<Result>() == size_of::<usize>());

/// One of MPI's error classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(pub i32);

/// The object whose handler hears of an error.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// A communicator.
    Comm(CommHandle),
    /// A window.
    Win(WinHandle),
    /// A file, or `MPI_FILE_NULL`.
    File(FileHandle),
    /// A session.
    Session(SessionHandle),
    /// No object: the handler of `MPI_COMM_SELF` if one was set, else that of `MPI_COMM_WORLD`.
    Process,
    /// No handler at all: the code is only returned.
    Caller,
}

impl Target {
    /// The communicator, window or file whose handle is the label of an engine's communicator or request.
    pub fn labelled(label: u32) -> Self {
        let (window, file) = (WinHandle::from_int(label as i32), FileHandle::from_int(label as i32));
        match (window.id(), file.id()) {
            (Some(_), _) => Self::Win(window),
            (_, Some(_)) => Self::File(file),
            _ => Self::Comm(CommHandle::from_int(label as i32)),
        }
    }
}

impl From<CommHandle> for Target {
    fn from(handle: CommHandle) -> Self {
        Self::Comm(handle)
    }
}

impl From<WinHandle> for Target {
    fn from(handle: WinHandle) -> Self {
        Self::Win(handle)
    }
}

impl From<FileHandle> for Target {
    fn from(handle: FileHandle) -> Self {
        Self::File(handle)
    }
}

impl From<SessionHandle> for Target {
    fn from(handle: SessionHandle) -> Self {
        Self::Session(handle)
    }
}

/// Why a call failed.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    class: Class,
    message: String,
    target: Option<Target>,
    /// The code to return as it is, in place of one that remembers the message.
    code: Option<i32>,
}

impl Error {
    /// An error whose message will follow the name of the call.
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { class, message: message.to_string(), target: None, code: None }))
    }

    /// Success, or the failure that a user's function reported. The call returns that very code.
    pub fn check_callback(code: i32, callback: &str) -> Result {
        if code == MPI_SUCCESS.0 {
            return Ok(());
        }
        let mut error = Self::new(MPI_ERR_OTHER, format_args!("the {callback} callback returned {code}"));
        error.0.code = Some(code);
        Err(error)
    }

    /// Its class.
    pub fn class(&self) -> Class {
        self.0.class
    }

    /// Has the error raised on this object, whatever the call's arguments are.
    #[cold]
    pub fn on(mut self, target: impl Into<Target>) -> Self {
        self.0.target = Some(target.into());
        self
    }

    /// The error of a call that completed several requests, of which the one at `index` failed in this way.
    #[cold]
    pub fn in_status(mut self, index: usize) -> Self {
        self.0.message = format!("request {index}: {self}");
        (self.0.class, self.0.code) = (MPI_ERR_IN_STATUS, None);
        self
    }

    /// The code that stands for the error, for a status or a result.
    pub fn code(&self, call: &str) -> i32 {
        match self.0.code {
            Some(code) => code,
            // The tool interface has classes of its own, and no codes.
            None if call.starts_with("MPI_T_") && !codes::class_name(self.0.class).starts_with("MPI_T_") => {
                MPI_T_ERR_INVALID.0
            }
            None if call.starts_with("MPI_T_") => self.0.class.0,
            // Programs compare this one without asking for the class.
            None if self.0.class == MPI_ERR_IN_STATUS => self.0.class.0,
            None => codes::remember(self.0.class, format!("{call}: {self}")),
        }
    }
}

impl From<striate_engine::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: striate_engine::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Resource => MPI_ERR_NO_MEM,
            ErrorKind::Argument => MPI_ERR_ARG,
            ErrorKind::Request => MPI_ERR_REQUEST,
            ErrorKind::Buffer => MPI_ERR_BUFFER,
            ErrorKind::Truncated => MPI_ERR_TRUNCATE,
            ErrorKind::Range => MPI_ERR_RMA_RANGE,
            ErrorKind::Epoch => MPI_ERR_RMA_SYNC,
            ErrorKind::File(fault) => fault.into(),
            ErrorKind::Port => MPI_ERR_PORT,
            ErrorKind::Service => MPI_ERR_SERVICE,
            ErrorKind::Spawn => MPI_ERR_SPAWN,
            ErrorKind::Failed => MPIX_ERR_PROC_FAILED,
            ErrorKind::FailedPending => MPIX_ERR_PROC_FAILED_PENDING,
            ErrorKind::Revoked => MPIX_ERR_REVOKED,
            _ => MPI_ERR_OTHER,
        };
        Self::new(class, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Tells the right handler of a failed call, and gives the code to return if the handler does.
#[cold]
#[inline(never)]
pub fn raise(call: &str, target: Target, error: Error) -> i32 {
    let code = error.code(call);
    let target = error.0.target.unwrap_or(target);
    if matches!(target, Target::Caller) {
        return code;
    }
    let (target, handler) = find_handler(target);
    handler.invoke(target, code, format_args!("{call}: {error} ({})", codes::class_name(error.0.class)))
}

/// The handler that serves `target`, and the object to name to it. An invalid object counts as none.
fn find_handler(target: Target) -> (Target, Handler) {
    let candidates = [target, MPI_COMM_SELF.into(), MPI_COMM_WORLD.into()];
    let served = candidates.into_iter().enumerate().find_map(|(place, candidate)| {
        let slot = handler_slot(candidate)?;
        Some((candidate, if place == 0 { slot.get() } else { slot.chosen()? }))
    });
    served.unwrap_or((Target::Process, Handler::Fatal))
}

fn handler_slot<'a>(target: Target) -> Option<&'a HandlerSlot> {
    match target {
        Target::Comm(handle) => Some(&Comm::table().get(handle)?.handler),
        Target::Session(handle) => Some(&Session::table().get(handle)?.handler),
        Target::Win(handle) => Some(&Win::table().get(handle)?.handler),
        Target::File(handle) => Some(File::handler_of(handle)),
        Target::Process | Target::Caller => None,
    }
}
