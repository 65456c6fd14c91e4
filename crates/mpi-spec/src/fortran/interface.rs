//! Writes the interface body of one procedure.

use super::Dialect;
use super::binding::{Procedure, Role};
use crate::kind::{HANDLES, is_callback};
use crate::table::{Direction, Parameter};

/// The module that an interface is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Module {
    /// `mpi`.
    Mpi,
    /// `mpi`, for the twin that takes a `TYPE(C_PTR)`.
    MpiCptr,
    /// `mpi_f08`.
    F08,
}

/// Lets any actual argument through, in the words of gfortran, of Intel's compilers, and of the rest.
const UNCHECKED: [&str; 3] =
    ["!GCC$ ATTRIBUTES NO_ARG_CHECK ::", "!DEC$ ATTRIBUTES NO_ARG_CHECK ::", "!DIR$ IGNORE_TKR"];

/// The body that declares `procedure` as `name`.
pub fn body(procedure: Procedure, name: &str, module: Module, dialect: Dialect) -> String {
    let mut names = Vec::new();
    let mut lines = vec!["import".to_owned()];
    for (parameter, role) in procedure.parameters() {
        names.push(parameter.name);
        lines.extend(declare(procedure, (parameter, role), module, dialect));
    }
    if procedure.has_ierror() {
        names.push("ierror");
        let is_optional = module == Module::F08 && !procedure.function.callback;
        lines.push(format!("integer{} :: ierror", if is_optional { ", optional, intent(out)" } else { "" }));
    }
    lines.extend(procedure.result().map(|kind| format!("{} :: {name}", type_of(kind, module))));
    let unit = if procedure.result().is_some() { "function" } else { "subroutine" };
    let rows: Vec<_> = names.chunks(4).map(|row| row.join(", ")).collect();
    format!("    {unit} {name}({})\n      {}\n    end {unit}\n", rows.join(", &\n        "), lines.join("\n      "))
}

/// The lines that declare a buffer of any type and rank.
pub fn choice(name: &str, attributes: &str, dialect: Dialect) -> Vec<String> {
    match dialect {
        Dialect::Gfortran => vec![format!("type(*), dimension(..){attributes} :: {name}")],
        Dialect::Portable => {
            let directives = UNCHECKED.iter().map(|directive| format!("{directive} {name}"));
            [format!("type(*), dimension(*) :: {name}")].into_iter().chain(directives).collect()
        }
    }
}

fn declare(
    procedure: Procedure,
    (parameter, role): (&Parameter, Role),
    module: Module,
    dialect: Dialect,
) -> Vec<String> {
    let (name, kind) = (parameter.name, parameter.kind(procedure.form));
    let is_f08 = module == Module::F08;
    let lasting = if parameter.asynchronous && (is_f08 || role == Role::Choice) { ", asynchronous" } else { "" };
    if role == Role::Choice {
        return choice(name, &format!("{}{lasting}", if parameter.constant { ", intent(in)" } else { "" }), dialect);
    } else if role == Role::Detached && !is_f08 {
        return choice(name, "", Dialect::Portable);
    } else if procedure.is_of_any_rank(parameter) && !is_f08 {
        return match dialect {
            Dialect::Gfortran => vec![format!("integer, dimension(..), intent(in) :: {name}")],
            Dialect::Portable => choice(name, "", dialect),
        };
    }
    let intent = match parameter.direction {
        _ if procedure.function.callback && kind == "cptr" => ", value",
        _ if procedure.function.callback || is_callback(kind) => "",
        _ if procedure.function.name == "MPI_Cancel" => ", intent(in)",
        Direction::In => ", intent(in)",
        // The standard gives `mpi` no intents, and a special constant must not become undefined.
        _ if !is_f08 || matches!(role, Role::Status | Role::Weights | Role::Errcodes) => "",
        Direction::Out => ", intent(out)",
        Direction::InOut => ", intent(inout)",
    };
    let is_integer_status = kind == "fint" || kind == "Status" && !is_f08;
    let shape = match parameter.brackets {
        Some(_) if is_integer_status => "(MPI_STATUS_SIZE, *)",
        None if is_integer_status => "(MPI_STATUS_SIZE)",
        Some(_) if parameter.stars == 2 => "(count, *)",
        Some("[][3]") => "(3, *)",
        Some(_) if role != Role::Text => "(*)",
        _ => "",
    };
    vec![format!("{}{intent}{lasting} :: {name}{shape}", type_of(kind, module))]
}

fn type_of(kind: &str, module: Module) -> String {
    let is_f08 = module == Module::F08;
    match kind {
        "cptr" if module != Module::Mpi => "type(c_ptr)".into(),
        "aint" | "cptr" | "opaque" => "integer(MPI_ADDRESS_KIND)".into(),
        "count" => "integer(MPI_COUNT_KIND)".into(),
        "offset" => "integer(MPI_OFFSET_KIND)".into(),
        "double" => "real(kind=8)".into(),
        "char" => "character(len=*)".into(),
        // The values of `.TRUE.` and `.FALSE.` are the only untyped arguments.
        "logical" | "void" => "logical".into(),
        "F08_status" => "type(MPI_Status)".into(),
        _ if is_callback(kind) && is_f08 => format!("procedure(MPI_{kind})"),
        _ if is_callback(kind) => "external".into(),
        _ if is_f08 && (kind == "Status" || HANDLES.contains(&kind)) => format!("type(MPI_{kind})"),
        _ => "integer".into(),
    }
}
