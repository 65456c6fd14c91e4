//! Error handlers: the predefined ones, the user's, and the place for one in an object.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use super::codes;
use crate::prelude::*;
use crate::table::{Counted, Ref};

#[derive(Clone, Copy)]
enum Function {
    Comm(CommErrhandlerFunction),
    Win(WinErrhandlerFunction),
    File(FileErrhandlerFunction),
    Session(SessionErrhandlerFunction),
}

/// An error handler of the user's.
pub struct UserHandler {
    function: Function,
    holders: AtomicU32,
    /// How many of the holders are handles that the user has yet to free.
    handles: AtomicU32,
}

impl Object for UserHandler {
    type Handle = ErrhandlerHandle;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<UserHandler> = Table::new();
        &TABLE
    }
}

impl Counted for UserHandler {
    fn holders(&self) -> &AtomicU32 {
        &self.holders
    }
}

/// What to do about an error.
#[derive(Clone)]
pub enum Handler {
    /// `MPI_ERRORS_ARE_FATAL`.
    Fatal,
    /// `MPI_ERRORS_ABORT`, which ends the whole job too.
    Abort,
    /// `MPI_ERRORS_RETURN`.
    Return,
    /// Call the user's function.
    User(Ref<UserHandler>),
}

impl Handler {
    fn predefined(handle: ErrhandlerHandle) -> Option<Self> {
        match handle {
            MPI_ERRORS_ARE_FATAL => Some(Self::Fatal),
            MPI_ERRORS_ABORT => Some(Self::Abort),
            MPI_ERRORS_RETURN => Some(Self::Return),
            _ => None,
        }
    }

    /// The handler that an argument names, if it suits objects such as `target`.
    pub fn for_target(arg: Arg<ErrhandlerHandle>, target: impl Into<Target>) -> Result<Self> {
        if let Some(handler) = Self::predefined(arg.value) {
            return Ok(handler);
        }
        let user = Ref::<UserHandler>::new(arg)?;
        match (user.function, target.into()) {
            (Function::Comm(_), Target::Comm(_))
            | (Function::Win(_), Target::Win(_))
            | (Function::File(_), Target::File(_))
            | (Function::Session(_), Target::Session(_)) => Ok(Self::User(user)),
            _ => Err(arg.reject(MPI_ERR_ARG, "was created for another kind of object")),
        }
    }

    /// Handles an error on `target`. `message` is printed if that ends the job.
    ///
    /// Gives the code to return, which a user's function may have changed, as in MPICH.
    pub fn invoke(&self, target: Target, mut code: i32, message: impl fmt::Display) -> i32 {
        match self {
            Self::Return => {}
            Self::Fatal | Self::Abort => {
                let class = codes::explain(code).map_or(MPI_ERR_UNKNOWN.0, |(class, _)| class);
                let (place, advice) = (striate_engine::watch::caller(), super::advice::after(Class(class)));
                let status = if (1..128).contains(&class) { class } else { 1 };
                crate::process::fail(status, format_args!("{message}, at {place}{advice}"))
            }
            // SAFETY: the user registered the function for this kind of object, with this signature.
            Self::User(user) => unsafe {
                match (user.function, target) {
                    (Function::Comm(function), Target::Comm(mut handle)) => function(&mut handle, &mut code),
                    (Function::Win(function), Target::Win(mut handle)) => function(&mut handle, &mut code),
                    (Function::File(function), Target::File(mut handle)) => function(&mut handle, &mut code),
                    (Function::Session(function), Target::Session(mut handle)) => function(&mut handle, &mut code),
                    _ => {}
                }
            },
        }
        code
    }
}

/// An object's error handler, which is fatal until one is chosen.
#[derive(Default)]
pub struct HandlerSlot(Mutex<Option<Handler>>);

impl HandlerSlot {
    /// The handler that was chosen, if any.
    pub fn chosen(&self) -> Option<Handler> {
        hold(&self.0).clone()
    }

    /// The handler in force.
    pub fn get(&self) -> Handler {
        self.chosen().unwrap_or(Handler::Fatal)
    }

    /// The body of `MPI_…_set_errhandler` for the object `owner`.
    pub fn set(&self, owner: impl Into<Target>, errhandler: Arg<ErrhandlerHandle>) -> Result {
        let handler = Handler::for_target(errhandler, owner)?;
        *hold(&self.0) = Some(handler);
        Ok(())
    }

    /// The body of `MPI_…_get_errhandler`.
    pub fn reply(&self, errhandler: Out<ErrhandlerHandle>) -> Result {
        errhandler.reply(match self.get() {
            Handler::Fatal => MPI_ERRORS_ARE_FATAL,
            Handler::Abort => MPI_ERRORS_ABORT,
            Handler::Return => MPI_ERRORS_RETURN,
            Handler::User(user) => {
                user.handles.fetch_add(1, Ordering::Relaxed);
                user.into_handle()
            }
        })
    }

    /// The body of `MPI_…_call_errhandler` for the object `owner`.
    pub fn call(&self, owner: impl Into<Target>, errorcode: i32) -> Result {
        let string = codes::explain(errorcode).map(|(_, string)| string).unwrap_or_default();
        let string = String::from_utf8_lossy(&string);
        self.get().invoke(owner.into(), errorcode, format_args!("the program raised error {errorcode}: {string}"));
        Ok(())
    }
}

impl Clone for HandlerSlot {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.chosen()))
    }
}

impl From<Handler> for HandlerSlot {
    fn from(handler: Handler) -> Self {
        Self(Mutex::new(Some(handler)))
    }
}

fn create(function: Function, errhandler: Out<ErrhandlerHandle>) -> Result {
    errhandler.reply(UserHandler { function, holders: 1.into(), handles: 1.into() }.register()?)
}

pub use mpi_comm_create_errhandler as mpi_errhandler_create;

pub fn mpi_comm_create_errhandler(
    function: Arg<Option<CommErrhandlerFunction>>,
    errhandler: Out<ErrhandlerHandle>,
) -> Result {
    create(Function::Comm(function.required()?), errhandler)
}

pub fn mpi_win_create_errhandler(
    function: Arg<Option<WinErrhandlerFunction>>,
    errhandler: Out<ErrhandlerHandle>,
) -> Result {
    create(Function::Win(function.required()?), errhandler)
}

pub fn mpi_file_create_errhandler(
    function: Arg<Option<FileErrhandlerFunction>>,
    errhandler: Out<ErrhandlerHandle>,
) -> Result {
    create(Function::File(function.required()?), errhandler)
}

pub fn mpi_session_create_errhandler(
    function: Arg<Option<SessionErrhandlerFunction>>,
    errhandler: Out<ErrhandlerHandle>,
) -> Result {
    create(Function::Session(function.required()?), errhandler)
}

pub fn mpi_errhandler_free(errhandler: Out<ErrhandlerHandle>) -> Result {
    let arg = errhandler.get();
    if Handler::predefined(arg.value).is_none() {
        UserHandler::get(arg)?
            .handles
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |handles| handles.checked_sub(1))
            .map_err(|_| arg.reject(MPI_ERR_ERRHANDLER, "was freed before"))?;
        drop(Ref::<UserHandler>::adopt(arg.value));
    }
    errhandler.reply(MPI_ERRHANDLER_NULL)
}
