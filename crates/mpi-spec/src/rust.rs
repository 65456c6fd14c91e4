//! Generates the Rust side of the C boundary: constants, callback types and exported entry points.

use std::path::Path;
use std::{fs, io};

use crate::bodies::Bodies;
use crate::kind::{HANDLES, c_type, is_callback, rust_type};
use crate::table::{Abi, Constant, Direction, Form, Function, Parameter, constants, functions};

/// Writes `abi.rs` and `shims.rs` into `out`, for the library whose bodies lie in the folder `src`.
pub fn write_rust(abi: Abi, src: &Path, out: &Path) -> io::Result<()> {
    fs::write(out.join("abi.rs"), rust_abi(abi))?;
    fs::write(out.join("shims.rs"), rust_shims(abi, &Bodies::find(src)?))
}

/// The constants and callback types of an ABI, as Rust items.
fn rust_abi(abi: Abi) -> String {
    let mut items: Vec<_> = constants().iter().filter_map(|each| constant(each, abi)).collect();
    for callback in functions().iter().filter(|function| function.callback) {
        for &form in callback.forms() {
            let name = rust_type(&callback.symbol(form)["MPI_".len()..]);
            let mut list: Vec<_> = callback.parameters(form).map(|parameter| raw_type(parameter, form)).collect();
            list.extend(callback.variadic.then(|| "...".to_owned()));
            let result = if callback.result == "void" { "" } else { " -> i32" };
            items.push(format!("pub type {name} = unsafe extern \"C\" fn({}){result};", list.join(", ")));
        }
    }
    items.join("\n")
}

/// One that the ABI lacks keeps MPICH's value, which no header shows, so that bodies can name it.
fn constant(constant: &Constant, abi: Abi) -> Option<String> {
    let (&Constant { name, kind, stars, .. }, value) = (constant, constant.value(abi).unwrap_or(constant.mpich));
    let base = rust_type(kind);
    let (base, value) = match stars {
        _ if is_callback(kind) => return None,
        0 if kind == "error" => ("Class".into(), format!("Class({value})")),
        0 if HANDLES.contains(&kind) => (base.clone(), format!("{base}({value})")),
        0 if base != "Address" => (base, value.to_owned()),
        _ => ("Address".into(), format!("Address::sentinel({value})")),
    };
    Some(format!("pub const {name}: {base} = {value};"))
}

/// The `MPI_` and `PMPI_` entry points of every function, each calling its body or reporting that it has none.
fn rust_shims(abi: Abi, bodies: &Bodies) -> String {
    let functions = functions();
    let entry_points = functions.iter().filter(|function| !function.callback && function.is_in(abi));
    entry_points.flat_map(|function| function.forms().iter().map(|&form| shim(function, form, bodies))).collect()
}

fn shim(function: &Function, form: Form, bodies: &Bodies) -> String {
    let symbol = function.symbol(form);
    let join = |each: &dyn Fn(&Parameter) -> String| function.parameters(form).map(each).collect::<Vec<_>>().join(", ");
    let declared = join(&|parameter| format!("{}: {}", parameter.name, raw_type(parameter, form)));
    let names = join(&|parameter| parameter.name.to_owned());
    let call = match bodies.of(function, form) {
        Some(body) => {
            let form = if body.takes_form { format!("Form::{form:?}, ") } else { String::new() };
            format!("{}({form}{})", body.path, join(&|parameter| format!("take({0}, &\"{0}\")?", parameter.name)))
        }
        None => "Err(unsupported())".to_owned(),
    };
    let guarded = match (function.result, bodies.of(function, form)) {
        ("error", _) => format!("enter(\"{symbol}\", move || {}, move || {call})", target(function, form)),
        (_, Some(_)) => format!("enter_for_value(\"{symbol}\", move || Ok({call}))"),
        (_, None) => format!("enter_for_value(\"{symbol}\", move || {call})"),
    };
    let (result, inner) = (rust_type(function.result), symbol.to_lowercase());
    // Both names get the whole body, so that neither costs a jump; the optimiser merges the two copies.
    let mut text = format!(
        "#[cfg_attr(not(debug_assertions), inline(always))] \
         unsafe fn {inner}({declared}) -> {result} {{ unsafe {{ {guarded} }} }}\n"
    );
    for prefix in ["", "P"] {
        text += &format!(
            "#[unsafe(no_mangle)] unsafe extern \"C\" fn {prefix}{symbol}({declared}) -> {result} \
             {{ unsafe {{ {inner}({names}) }} }}\n"
        );
    }
    text
}

/// The expression for the object whose error handler hears of a failure.
fn target(function: &Function, form: Form) -> String {
    if function.name.starts_with("MPI_T_") {
        return "Target::Caller".into();
    } else if matches!(function.name, "MPI_File_open" | "MPI_File_delete" | "MPI_Register_datarep") {
        return "Target::File(MPI_FILE_NULL)".into();
    }
    let has_handler = |parameter: &&Parameter| {
        parameter.direction != Direction::Out && matches!(parameter.kind(form), "Comm" | "File" | "Session" | "Win")
    };
    match function.parameters(form).find(has_handler) {
        Some(parameter) if parameter.stars == 0 => format!("Target::from({})", parameter.name),
        Some(parameter) => format!("{}.as_ref().map_or(Target::Process, |&handle| handle.into())", parameter.name),
        None => "Target::Process".into(),
    }
}

fn raw_type(parameter: &Parameter, form: Form) -> String {
    let kind = parameter.kind(form);
    let mut base = rust_type(kind);
    let mut depth = parameter.stars + usize::from(parameter.brackets.is_some());
    if is_callback(kind) {
        return format!("Option<{base}>");
    }
    // C spells "a place for a pointer" as `void *`, like the pointer itself.
    let receives_pointer = parameter.direction == Direction::Out && matches!(kind, "cptr" | "opaque" | "opaque_int");
    if c_type(kind) == "void" && !receives_pointer {
        depth -= 1;
    }
    if let Some(columns) = parameter.brackets.and_then(|brackets| brackets.strip_prefix("[][")) {
        base = format!("[{base}; {columns}");
    }
    let pointer = if parameter.direction == Direction::In { "*const " } else { "*mut " };
    pointer.repeat(depth) + &base
}
