//! What each kind of the tables is in C and in Rust.
//!
//! Several kinds are one type in C and differ in Fortran: a `logical` is a `LOGICAL`, an `index` counts from one, a
//! `buffer` is a choice argument, a `cptr` is a `TYPE(C_PTR)`, and `opaque` and `opaque_int` are integers of an
//! address's width and of the default width.

/// The kinds that are handles.
pub const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// The C type of a kind.
pub fn c_type(kind: &str) -> String {
    match kind {
        "int" | "assert" | "error" | "index" | "keyval" | "logical" | "rank" | "tag" => "int".into(),
        "void" | "buffer" | "cptr" | "opaque" | "opaque_int" => "void".into(),
        "char" | "double" => kind.into(),
        "aint" => "MPI_Aint".into(),
        "count" => "MPI_Count".into(),
        "fint" => "MPI_Fint".into(),
        "offset" => "MPI_Offset".into(),
        _ if kind.starts_with(char::is_uppercase) => format!("MPI_{kind}"),
        _ => panic!("unknown kind `{kind}`"),
    }
}

/// The Rust type of a kind. `void` gives the type of a pointer to it, and a callback that of a non-null pointer.
pub fn rust_type(kind: &str) -> String {
    match c_type(kind).as_str() {
        "int" | "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order" => "i32".into(),
        "MPI_Aint" | "MPI_Count" | "MPI_Offset" => "i64".into(),
        "double" => "f64".into(),
        "char" => "u8".into(),
        "MPI_Status" | "MPI_F08_status" => "Status".into(),
        _ if HANDLES.contains(&kind) => format!("{kind}Handle"),
        _ if is_callback(kind) => kind.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect(),
        _ => "Address".into(),
    }
}

/// Whether a kind is the type of a user's function.
pub fn is_callback(kind: &str) -> bool {
    kind.contains("_function")
}
