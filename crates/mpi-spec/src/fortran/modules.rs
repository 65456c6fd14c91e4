//! Generates the source of the modules `mpi` and `mpi_f08`.
//!
//! They hold no code: every procedure is external, and every variable has a binding label or lies in a COMMON block. So
//! compiling them gives module files and nothing to link, and `libmpifort` needs no Fortran compiler. The few symbols
//! that gfortran derives from a module's name belong to modules named as in MPICH.

use super::binding::{PREDEFINED_CALLBACKS, Procedure, Role, handle_kinds, procedures};
use super::constants::{capabilities, handles, integers, legacy};
use super::interface::{Module, body, choice};
use super::symbols::SIZED_TYPES;
use crate::table::{Form, Function, functions};

/// How the modules pass a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// With the array descriptor of gfortran, so that a section is not copied.
    Gfortran,
    /// By its address, as any compiler can.
    Portable,
}

/// The source of all modules, in free form.
pub fn fortran_modules(dialect: Dialect) -> String {
    let functions = functions();
    let typed_handle = |(kind, name, value)| format!("type(MPI_{kind}), parameter :: {name} = MPI_{kind}({value})");
    let (calls, renames) = legacy_calls(&functions, dialect);
    let parts = [
        ("@CONSTANTS@", indented([integers(handles(false)), capabilities(dialect == Dialect::Gfortran)].concat())),
        ("@TYPES@", handle_types()),
        ("@HELPERS@", helpers(dialect)),
        ("@HANDLES@", indented(handles(true).map(typed_handle))),
        ("@LEGACY_CALLS@", calls),
        ("@RENAMES@", indented(renames)),
        ("@LEGACY_CONSTANTS@", indented(legacy())),
        ("@F08_CALLS@", callback_types(&functions) + &f08_calls(&functions, dialect)),
    ];
    let fill = |text: String, (mark, part): (&str, String)| text.replace(mark, part.trim_end());
    parts.into_iter().fold(include_str!("modules.f90.in").to_owned(), fill)
}

fn indented(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("  {line}\n")).collect()
}

/// An interface block, which is generic if it has a name.
fn block(name: &str, bodies: &str) -> String {
    format!("  {}\n{bodies}  end interface\n", format!("interface {name}").trim_end())
}

fn handle_types() -> String {
    let mut text = String::new();
    for (kind, lower) in handle_kinds() {
        text += &format!("  type, bind(C) :: MPI_{kind}\n    integer(c_int) :: MPI_VAL\n  end type\n");
        for (operator, suffix) in [("==", "eq"), ("/=", "neq")] {
            let function = format!(
                "    elemental logical function mpi_{lower}_{suffix}(a, b)\n      import\n      \
                 type(MPI_{kind}), intent(in) :: a, b\n    end function\n"
            );
            text += &block(&format!("operator({operator})"), &function);
            text += &format!("  private :: mpi_{lower}_{suffix}\n");
        }
    }
    text
}

/// `MPI_Sizeof` and `MPI_F_sync_reg`, which C does not have.
fn helpers(dialect: Dialect) -> String {
    let subroutine = |name: &str, arguments: &str, lines: &[String]| {
        format!(
            "    subroutine {name}({arguments})\n      import\n      {}\n    end subroutine\n",
            lines.join("\n      ")
        )
    };
    let sizeof = |suffix: &str, of: &str| {
        let lines = [
            format!("{of}, dimension(..) :: x"),
            "integer, intent(out) :: size".into(),
            "integer, optional, intent(out) :: ierror".into(),
        ];
        subroutine(&format!("MPI_Sizeof_{suffix}"), "x, size, ierror", &lines)
    };
    let sizes = match dialect {
        Dialect::Gfortran => sizeof("f08ts", "type(*)"),
        Dialect::Portable => SIZED_TYPES.iter().map(|(suffix, of, _)| sizeof(suffix, of)).collect(),
    };
    let sync = subroutine("MPI_F_sync_reg", "buf", &choice("buf", ", asynchronous", dialect));
    block("MPI_Sizeof", &sizes) + &block("", &sync)
}

/// The interfaces of `mpi`, and the statements that give some of them their public names.
///
/// A generic name would refuse an array element in place of an array, which old programs pass all the time. So a
/// procedure that takes descriptors is renamed instead.
fn legacy_calls(functions: &[Function], dialect: Dialect) -> (String, Vec<String>) {
    let (mut text, mut renames) = (String::new(), Vec::new());
    for procedure in procedures(functions, false).filter(|each| each.form == Form::Int && !each.function.removed) {
        for name in both_names(&procedure.name()) {
            let declare = |suffix, module| body(procedure, &format!("{name}{suffix}"), module, dialect);
            if procedure.has_cptr_twin() {
                text += &block(&name, &(declare("", Module::Mpi) + &declare("_cptr", Module::MpiCptr)));
            } else if procedure.has(Role::Choice) && dialect == Dialect::Gfortran {
                text += &block("", &declare("_fts", Module::Mpi));
                renames.push(format!("use striate_mpi_calls, {name} => {name}_fts"));
            } else {
                text += &block("", &declare("", Module::Mpi));
            }
        }
    }
    (text, renames)
}

fn callback_types(functions: &[Function]) -> String {
    let types: Vec<_> = procedures(functions, true).filter(|callback| callback.is_in_f08()).collect();
    let declare = |callback: &Procedure| body(*callback, &callback.name(), Module::F08, Dialect::Portable);
    let predefined = PREDEFINED_CALLBACKS.iter().filter(|(_, kind)| types.iter().any(|each| each.name() == *kind));
    format!(
        "  abstract interface\n{}  end interface\n{}",
        types.iter().map(declare).collect::<String>(),
        indented(predefined.map(|(name, kind)| format!("procedure({kind}) :: {name}")))
    )
}

fn f08_calls(functions: &[Function], dialect: Dialect) -> String {
    let mut text = String::new();
    for procedure in procedures(functions, false).filter(|procedure| procedure.is_in_f08()) {
        let Some(generic) = procedure.generic_name() else { continue };
        let suffix = if procedure.has(Role::Choice) && dialect == Dialect::Gfortran { "_f08ts" } else { "_f08" };
        for (generic, name) in both_names(&generic).iter().zip(both_names(&procedure.name())) {
            text += &block(generic, &body(procedure, &(name + suffix), Module::F08, dialect));
        }
    }
    text
}

/// A name, and the one that a profiler calls.
fn both_names(name: &str) -> [String; 2] {
    [name.to_owned(), format!("P{name}")]
}
