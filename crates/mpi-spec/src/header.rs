//! Generates `mpi.h`.

use crate::kind::c_type;
use crate::table::{Constant, Form, Function, Parameter, constants, functions};

/// The text of `mpi.h` for MPICH's ABI, valid as C and as C++.
pub fn c_header() -> String {
    let mut lines = Vec::new();
    for function in functions() {
        for &form in function.forms() {
            let (result, name, list) = (c_type(function.result), function.symbol(form), parameters(&function, form));
            if function.callback {
                lines.push(format!("typedef {result} {name}({list});"));
            } else {
                lines.extend(["", "P"].map(|prefix| format!("{result} {prefix}{name}({list});")));
            }
        }
    }
    let constants: Vec<_> = constants().iter().map(define).collect();
    include_str!("mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", &constants.join("\n"))
        .replace("@FUNCTIONS@", &lines.join("\n"))
}

fn define(&Constant { name, kind, stars, mpich }: &Constant) -> String {
    match (c_type(kind).as_str(), stars) {
        // No cast, so that `#if` can use it.
        ("int", 0) if mpich.starts_with('-') => format!("#define {name} ({mpich})"),
        ("int", 0) => format!("#define {name} {mpich}"),
        (base, 0) => format!("#define {name} (({base}){mpich})"),
        (base, _) => format!("#define {name} (({base} {}){mpich})", "*".repeat(stars)),
    }
}

fn parameters(function: &Function, form: Form) -> String {
    let mut list: Vec<_> = function.parameters(form).map(|parameter| declare(parameter, form)).collect();
    if function.variadic {
        list.push("...".into());
    }
    if list.is_empty() { "void".into() } else { list.join(", ") }
}

fn declare(parameter: &Parameter, form: Form) -> String {
    let qualifier = if parameter.constant { "const " } else { "" };
    let (base, stars, name) = (c_type(parameter.kind(form)), "*".repeat(parameter.stars), parameter.name);
    // Arrays are declared as pointers: GCC takes `T a[]` as a promise of one element, and would warn about
    // MPI_STATUSES_IGNORE.
    match parameter.brackets {
        Some(rows) if rows.starts_with("[][") => format!("{qualifier}{base} {stars}{name}{rows}"),
        Some(_) => format!("{qualifier}{base} {stars}*{name}"),
        None => format!("{qualifier}{base} {stars}{name}"),
    }
}
