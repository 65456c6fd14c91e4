//! What a function of the table is in Fortran: which parameters it has there, and how each differs from C.

use crate::kind::{HANDLES, is_callback};
use crate::table::{Direction, Form, Function, Parameter};

/// The kinds of handle, each with the name of its type in lower case.
pub fn handle_kinds() -> impl Iterator<Item = (&'static str, String)> {
    HANDLES.into_iter().map(|kind| (kind, kind.to_lowercase()))
}

/// The procedures that a program passes where a callback is due, each with the type of callback that it is.
pub const PREDEFINED_CALLBACKS: [(&str, &str); 14] = [
    ("MPI_COMM_DUP_FN", "MPI_Comm_copy_attr_function"),
    ("MPI_COMM_NULL_COPY_FN", "MPI_Comm_copy_attr_function"),
    ("MPI_COMM_NULL_DELETE_FN", "MPI_Comm_delete_attr_function"),
    ("MPI_TYPE_DUP_FN", "MPI_Type_copy_attr_function"),
    ("MPI_TYPE_NULL_COPY_FN", "MPI_Type_copy_attr_function"),
    ("MPI_TYPE_NULL_DELETE_FN", "MPI_Type_delete_attr_function"),
    ("MPI_WIN_DUP_FN", "MPI_Win_copy_attr_function"),
    ("MPI_WIN_NULL_COPY_FN", "MPI_Win_copy_attr_function"),
    ("MPI_WIN_NULL_DELETE_FN", "MPI_Win_delete_attr_function"),
    ("MPI_DUP_FN", "MPI_Copy_function"),
    ("MPI_NULL_COPY_FN", "MPI_Copy_function"),
    ("MPI_NULL_DELETE_FN", "MPI_Delete_function"),
    ("MPI_CONVERSION_FN_NULL", "MPI_Datarep_conversion_function"),
    ("MPI_CONVERSION_FN_NULL_C", "MPI_Datarep_conversion_function_c"),
];

/// How an argument gets from Fortran, which passes everything by reference, to C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// C takes its value.
    Value,
    /// C takes the same reference.
    Reference,
    /// The command line, which only C has.
    Absent,
    /// A buffer of any type.
    Choice,
    /// A place for the address of a buffer that the program had attached.
    Detached,
    /// A blank-padded string that the call reads.
    Text,
    /// An array of those.
    Texts,
    /// A place for a blank-padded string.
    TextOut,
    /// The length of a string, which in C counts a terminator.
    Capacity,
    /// A status or an array of them, which may be ignored.
    Status,
    /// The weights of a graph's edges, which may be a special constant.
    Weights,
    /// The error codes of spawned processes, which may be ignored.
    Errcodes,
    /// A position in an array of requests, counted from one.
    Index,
    /// An array of those.
    Indices,
    /// The handle of a file, which in C is as wide as a pointer.
    File,
    /// An address or displacement in a call from before MPI 2.0, where it is a default `INTEGER`.
    Narrow,
}

/// One twin of a function or callback type that Fortran has.
#[derive(Clone, Copy)]
pub struct Procedure<'a> {
    pub function: &'a Function,
    pub form: Form,
}

/// The twins of all entry points, or of all callback types.
pub fn procedures(functions: &[Function], callbacks: bool) -> impl Iterator<Item = Procedure<'_>> {
    let bound = functions.iter().filter(move |function| !function.c_only && function.callback == callbacks);
    bound.flat_map(|function| function.forms().iter().map(move |&form| Procedure { function, form }))
}

impl<'a> Procedure<'a> {
    /// Its name in C.
    pub fn name(self) -> String {
        self.function.symbol(self.form)
    }

    /// The parameters of the C function.
    pub fn c_parameters(self) -> impl Iterator<Item = (&'a Parameter, Role)> {
        self.function.parameters(self.form).map(move |parameter| (parameter, self.role(parameter)))
    }

    /// The dummy arguments, but for `ierror`.
    pub fn parameters(self) -> impl Iterator<Item = (&'a Parameter, Role)> {
        self.c_parameters().filter(|&(_, role)| role != Role::Absent)
    }

    /// Whether a parameter has this role.
    pub fn has(self, role: Role) -> bool {
        self.parameters().any(|(_, other)| other == role)
    }

    /// Whether a parameter is of this kind.
    pub fn has_kind(self, kind: &str) -> bool {
        self.parameters().any(|(parameter, _)| parameter.kind(self.form) == kind)
    }

    /// Whether its last dummy argument is `ierror`.
    pub fn has_ierror(self) -> bool {
        self.function.result == "error" && self.function.name != "MPI_Pcontrol"
    }

    /// The kind of its value, if it is a function and not a subroutine.
    pub fn result(self) -> Option<&'static str> {
        Some(self.function.result).filter(|result| !matches!(*result, "error" | "void"))
    }

    /// Whether `mpi_f08` has it. That module leaves out what MPI 2.0 had deprecated already.
    pub fn is_in_f08(self) -> bool {
        let name = self.function.name;
        !(self.function.removed || self.has_kind("opaque_int") || matches!(name, "MPI_Attr_delete" | "MPI_Keyval_free"))
    }

    /// Whether this parameter may have any rank in the module `mpi`: it describes the blocks of a `v` or `w` form.
    ///
    /// Where those are not significant, programs pass any scalar or array that is at hand.
    pub fn is_of_any_rank(self, parameter: &Parameter) -> bool {
        let has_blocks = self.has(Role::Choice) && self.parameters().any(|(other, _)| other.name.ends_with("displs"));
        has_blocks && (parameter.brackets.is_some() || parameter.kind(self.form) == "Datatype")
    }

    /// Whether it has a second binding in `mpi`, whose `baseptr` is a `TYPE(C_PTR)` and not an integer.
    pub fn has_cptr_twin(self) -> bool {
        self.has_kind("cptr") && !self.has(Role::Detached)
    }

    /// The generic name by which `mpi_f08` offers it, unless its arguments are just those of the plain twin.
    pub fn generic_name(self) -> Option<String> {
        let plain_kinds =
            self.parameters().map(|(parameter, _)| (parameter.kind(Form::Int), parameter.kind(self.form)));
        let replaced: Vec<_> = plain_kinds.filter(|(plain, own)| plain != own).map(|(plain, _)| plain).collect();
        if self.form == Form::Int || replaced.contains(&"int") {
            Some(self.function.name.to_owned())
        } else {
            // Fortran cannot tell procedures apart by the interface of a callback.
            replaced.iter().any(|kind| is_callback(kind)).then(|| self.name())
        }
    }

    fn role(self, parameter: &Parameter) -> Role {
        let (name, kind) = (parameter.name, parameter.kind(self.form));
        let (is_input, is_array) = (parameter.direction == Direction::In, parameter.brackets.is_some());
        match kind {
            _ if matches!(name, "argc" | "argv") && self.function.name != "MPI_Comm_spawn" => Role::Absent,
            "buffer" => Role::Choice,
            "cptr" if name == "buffer_addr" => Role::Detached,
            "char" if !is_input => Role::TextOut,
            "char" if is_array && parameter.stars > 0 => Role::Texts,
            "char" => Role::Text,
            "int" if matches!(name, "buflen" | "pset_len") => Role::Capacity,
            "int" if name.ends_with("weights") => Role::Weights,
            "error" if is_array => Role::Errcodes,
            "index" if name == "array_of_indices" => Role::Indices,
            "index" if !is_input && !is_array => Role::Index,
            "Status" => Role::Status,
            "File" => Role::File,
            "aint" if self.function.removed => Role::Narrow,
            "opaque" | "opaque_int" if is_input => Role::Value,
            _ if parameter.stars == 0 && !is_array => Role::Value,
            _ => Role::Reference,
        }
    }
}
