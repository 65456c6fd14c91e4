//! Generates `mpi.h`.

use crate::kind::c_type;
use crate::table::{Abi, Constant, Form, Function, Parameter, constants, functions};

/// The text of `mpi.h` for MPICH's ABI, or of `mpi_abi.h` for the standard one. It is valid as C and as C++.
pub fn c_header(abi: Abi) -> String {
    let mut lines = Vec::new();
    let extension = |function: &Function| abi == Abi::Standard && function.name.starts_with("MPIX_");
    for function in functions().into_iter().filter(|function| function.is_in(abi) && !extension(function)) {
        for &form in function.forms() {
            let (result, name, list) = (c_type(function.result), function.symbol(form), parameters(&function, form));
            if function.callback {
                lines.push(format!("typedef {result} {name}({list});"));
            } else {
                lines.extend(["", "P"].map(|prefix| format!("{result} {prefix}{name}({list});")));
            }
        }
    }
    let constants: Vec<_> = constants().iter().filter_map(|constant| define(constant, abi)).collect();
    let template = match abi {
        Abi::Mpich => include_str!("mpi.h.in"),
        Abi::Standard => include_str!("mpi_abi.h.in"),
    };
    template
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", &constants.join("\n"))
        .replace("@FUNCTIONS@", &lines.join("\n"))
}

fn define(constant: &Constant, abi: Abi) -> Option<String> {
    let (&Constant { name, kind, stars, .. }, value) = (constant, constant.value(abi)?);
    Some(match (c_type(kind).as_str(), stars) {
        // No cast, so that `#if` can use it.
        ("int", 0) if value.starts_with('-') => format!("#define {name} ({value})"),
        ("int", 0) => format!("#define {name} {value}"),
        (base, 0) => format!("#define {name} (({base}){value})"),
        (base, _) => format!("#define {name} (({base} {}){value})", "*".repeat(stars)),
    })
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
