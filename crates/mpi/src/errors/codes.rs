//! Error codes, their classes and their strings, the user's own included.
//!
//! One of our codes is a class in its low bits and a serial number above them. The latest messages are kept by that
//! number; the string of an older code is the description of its class.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::prelude::*;

const CLASS_BITS: u32 = 7;
const KEPT: usize = 256;

struct Recent {
    serial: i32,
    messages: [(i32, String); KEPT],
}

static RECENT: Mutex<Recent> = Mutex::new(Recent { serial: 0, messages: [const { (0, String::new()) }; KEPT] });

struct UserCode {
    class: i32,
    string: Vec<u8>,
}

/// The user's classes and codes, which are all above `MPI_ERR_LASTCODE`. A class is its own class.
static USER: Mutex<BTreeMap<i32, UserCode>> = Mutex::new(BTreeMap::new());

/// The value of the attribute `MPI_LASTUSEDCODE`: the highest class.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE.0);

/// A new code of a class, whose string is `message`.
pub fn remember(class: Class, message: String) -> i32 {
    let mut recent = hold(&RECENT);
    recent.serial = recent.serial % (MPI_ERR_LASTCODE.0 >> CLASS_BITS) + 1;
    let code = recent.serial << CLASS_BITS | class.0;
    recent.messages[(code >> CLASS_BITS) as usize % KEPT] = (code, message);
    code
}

/// The C name of a predefined class.
pub fn class_name(class: Class) -> &'static str {
    describe(class).map_or("MPI_ERR_UNKNOWN", |(name, _)| name)
}

/// The class and the string of a code, if it is one.
pub fn explain(code: i32) -> Option<(i32, Vec<u8>)> {
    if code > MPI_ERR_LASTCODE.0 {
        return hold(&USER).get(&code).map(|user| (user.class, user.string.clone()));
    }
    let class = if describe(Class(code)).is_some() { code } else { code % (1 << CLASS_BITS) };
    let (_, description) = describe(Class(class)).filter(|_| code == 0 || class > 0)?;
    let string = match &hold(&RECENT).messages[(code >> CLASS_BITS) as usize % KEPT] {
        (kept, message) if *kept == code && code != class => format!("{description}: {message}"),
        _ => description.to_owned(),
    };
    Some((class, string.into_bytes()))
}

fn explain_arg(code: Arg<i32>) -> Result<(i32, Vec<u8>)> {
    explain(code.value).ok_or_else(|| code.reject(MPI_ERR_ARG, "is not an error code"))
}

pub fn mpi_error_class(errorcode: Arg<i32>, errorclass: Out<i32>) -> Result {
    errorclass.reply(explain_arg(errorcode)?.0)
}

pub fn mpi_error_string(errorcode: Arg<i32>, string: OutText, resultlen: Out<i32>) -> Result {
    string.reply(&explain_arg(errorcode)?.1, MPI_MAX_ERROR_STRING, resultlen)
}

fn add(class: Option<i32>) -> Result<i32> {
    let mut user = hold(&USER);
    let highest = user.last_key_value().map_or(MPI_ERR_LASTCODE.0, |(&code, _)| code);
    let code = highest.checked_add(1).ok_or_else(|| Error::new(MPI_ERR_NO_MEM, "all error codes are in use"))?;
    user.insert(code, UserCode { class: class.unwrap_or(code), string: Vec::new() });
    if class.is_none() {
        LAST_USED.store(code, Ordering::Relaxed);
    }
    Ok(code)
}

pub fn mpi_add_error_class(errorclass: Out<i32>) -> Result {
    errorclass.reply(add(None)?)
}

pub fn mpi_add_error_code(errorclass: Arg<i32>, errorcode: Out<i32>) -> Result {
    if explain(errorclass.value).is_none_or(|(class, _)| class != errorclass.value) {
        return Err(errorclass.reject(MPI_ERR_ARG, "is not an error class"));
    }
    errorcode.reply(add(Some(errorclass.value))?)
}

fn set_string(code: Arg<i32>, string: &[u8]) -> Result {
    let mut user = hold(&USER);
    let entry = user.get_mut(&code.value).ok_or_else(|| code.reject(MPI_ERR_ARG, "was not added by the program"))?;
    entry.string = string.to_owned();
    Ok(())
}

pub fn mpi_add_error_string(errorcode: Arg<i32>, string: Text) -> Result {
    if string.bytes().len() >= MPI_MAX_ERROR_STRING as usize {
        return Err(string.reject(MPI_ERR_ARG, "does not fit MPI_MAX_ERROR_STRING"));
    }
    set_string(errorcode, string.bytes())
}

pub fn mpi_remove_error_string(errorcode: Arg<i32>) -> Result {
    set_string(errorcode, &[])
}

fn remove(code: Arg<i32>, is_class: bool) -> Result {
    let mut user = hold(&USER);
    let why = match user.get(&code.value) {
        None => "was not added by the program",
        Some(entry) if is_class && entry.class != code.value => "is a code, not a class",
        Some(entry) if !is_class && entry.class == code.value => "is a class, not a code",
        Some(entry) if !entry.string.is_empty() => "still has a string",
        Some(_) if is_class && user.range(code.value..).skip(1).any(|(_, entry)| entry.class == code.value) => {
            "still has codes"
        }
        Some(_) => {
            user.remove(&code.value);
            let last_class = user.iter().rev().find(|&(&code, entry)| entry.class == code);
            LAST_USED.store(last_class.map_or(MPI_ERR_LASTCODE.0, |(&code, _)| code), Ordering::Relaxed);
            return Ok(());
        }
    };
    Err(code.reject(MPI_ERR_ARG, why))
}

pub fn mpi_remove_error_class(errorclass: Arg<i32>) -> Result {
    remove(errorclass, true)
}

pub fn mpi_remove_error_code(errorcode: Arg<i32>) -> Result {
    remove(errorcode, false)
}

pub use mpi_remove_error_string as mpix_delete_error_string;
pub use {mpi_remove_error_class as mpix_delete_error_class, mpi_remove_error_code as mpix_delete_error_code};

macro_rules! classes {
    ($($class:ident $description:literal)*) => {
        /// The name and the description of a predefined class.
        fn describe(class: Class) -> Option<(&'static str, &'static str)> {
            match class {
                $($class => Some((stringify!($class), $description)),)*
                _ => None,
            }
        }
    };
}

classes! {
    MPI_SUCCESS "No error"
    MPI_ERR_ABI "Conflicting ABI settings"
    MPI_ERR_ACCESS "Access denied"
    MPI_ERR_AMODE "Bad access mode"
    MPI_ERR_ARG "Bad argument"
    MPI_ERR_ASSERT "Bad assertion"
    MPI_ERR_BAD_FILE "Bad file name"
    MPI_ERR_BASE "Bad base address"
    MPI_ERR_BUFFER "Bad buffer"
    MPI_ERR_COMM "Bad communicator"
    MPI_ERR_CONVERSION "Data conversion failed"
    MPI_ERR_COUNT "Bad count"
    MPI_ERR_DIMS "Bad dimensions"
    MPI_ERR_DISP "Bad displacement"
    MPI_ERR_DUP_DATAREP "Data representation already registered"
    MPI_ERR_ERRHANDLER "Bad error handler"
    MPI_ERR_FILE "Bad file handle"
    MPI_ERR_FILE_EXISTS "File already exists"
    MPI_ERR_FILE_IN_USE "File is open elsewhere"
    MPI_ERR_GROUP "Bad group"
    MPI_ERR_INFO "Bad info object"
    MPI_ERR_INFO_KEY "Bad info key"
    MPI_ERR_INFO_NOKEY "No such info key"
    MPI_ERR_INFO_VALUE "Bad info value"
    MPI_ERR_INTERN "Internal error"
    MPI_ERR_IN_STATUS "See the statuses for the error"
    MPI_ERR_IO "Input or output failed"
    MPI_ERR_KEYVAL "Bad attribute key"
    MPI_ERR_LASTCODE "Last error code"
    MPI_ERR_LOCKTYPE "Bad lock type"
    MPI_ERR_NAME "No such service name"
    MPI_ERR_NOT_SAME "Ranks disagree on a collective call"
    MPI_ERR_NO_MEM "Out of memory"
    MPI_ERR_NO_SPACE "No space left"
    MPI_ERR_NO_SUCH_FILE "No such file"
    MPI_ERR_OP "Bad operation"
    MPI_ERR_OTHER "Call failed"
    MPI_ERR_PENDING "Request still pending"
    MPI_ERR_PORT "Bad port name"
    MPI_ERR_PROC_ABORTED "A peer aborted"
    MPI_ERR_QUOTA "Over quota"
    MPI_ERR_RANK "Bad rank"
    MPI_ERR_READ_ONLY "File is read-only"
    MPI_ERR_REQUEST "Bad request"
    MPI_ERR_RMA_ATTACH "Memory cannot be attached"
    MPI_ERR_RMA_CONFLICT "Conflicting accesses to a window"
    MPI_ERR_RMA_FLAVOR "Wrong flavor of window"
    MPI_ERR_RMA_RANGE "Access outside the window"
    MPI_ERR_RMA_SHARED "Memory cannot be shared"
    MPI_ERR_RMA_SYNC "Bad synchronisation of a window"
    MPI_ERR_ROOT "Bad root"
    MPI_ERR_SERVICE "Service name not published"
    MPI_ERR_SESSION "Bad session"
    MPI_ERR_SIZE "Bad size"
    MPI_ERR_SPAWN "Processes could not be started"
    MPI_ERR_TAG "Bad tag"
    MPI_ERR_TOPOLOGY "Bad topology"
    MPI_ERR_TRUNCATE "Message truncated"
    MPI_ERR_TYPE "Bad datatype"
    MPI_ERR_UNKNOWN "Unknown error"
    MPI_ERR_UNSUPPORTED_DATAREP "Unsupported data representation"
    MPI_ERR_UNSUPPORTED_OPERATION "Unsupported operation"
    MPI_ERR_VALUE_TOO_LARGE "Value too large"
    MPI_ERR_WIN "Bad window"
    MPI_T_ERR_CANNOT_INIT "Tool interface cannot start"
    MPI_T_ERR_CVAR_SET_NEVER "Control variable is fixed"
    MPI_T_ERR_CVAR_SET_NOT_NOW "Control variable cannot change now"
    MPI_T_ERR_INVALID "Bad use of the tool interface"
    MPI_T_ERR_INVALID_HANDLE "Bad tool handle"
    MPI_T_ERR_INVALID_INDEX "Bad tool index"
    MPI_T_ERR_INVALID_ITEM "Bad enumeration item"
    MPI_T_ERR_INVALID_NAME "No such tool variable or category"
    MPI_T_ERR_INVALID_SESSION "Bad tool session"
    MPI_T_ERR_MEMORY "Tool interface is out of memory"
    MPI_T_ERR_NOT_ACCESSIBLE "Tool object is out of reach"
    MPI_T_ERR_NOT_INITIALIZED "Tool interface is not initialised"
    MPI_T_ERR_NOT_SUPPORTED "Unsupported tool feature"
    MPI_T_ERR_OUT_OF_HANDLES "No tool handle left"
    MPI_T_ERR_OUT_OF_SESSIONS "No tool session left"
    MPI_T_ERR_PVAR_NO_ATOMIC "Variable cannot be read and reset at once"
    MPI_T_ERR_PVAR_NO_STARTSTOP "Variable cannot be started or stopped"
    MPI_T_ERR_PVAR_NO_WRITE "Variable cannot be written"
    MPIX_ERR_PROC_FAILED "A peer failed"
    MPIX_ERR_PROC_FAILED_PENDING "A possible sender failed"
    MPIX_ERR_REVOKED "Communicator revoked"
}
