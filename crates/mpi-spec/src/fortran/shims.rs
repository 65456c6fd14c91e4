//! Generates the entry points of `libmpifort`, in Rust.
//!
//! One function for each procedure converts the arguments and calls C. It serves all three interfaces, since a handle
//! of `mpi_f08` is one integer and an absent `ierror` is a null pointer. Where a buffer comes with a descriptor, a second
//! function turns that into an address and calls the first. Each is generic over whether `PMPI_` was called.

use super::binding::{Procedure, Role, procedures};
use super::constants::named;
use super::symbols::{export, f08_names, others, spellings};
use crate::kind::rust_type;
use crate::table::{Constant, Direction, Form, Parameter, constants, functions};

/// The functions whose arguments need more than converting one by one, and the modules that do it.
const WRITTEN_BY_HAND: [(&str, &str); 4] = [
    ("MPI_Comm_spawn", "spawn"),
    ("MPI_Comm_spawn_multiple", "spawn"),
    ("MPI_Grequest_start", "callbacks"),
    ("MPI_Register_datarep", "callbacks"),
];

/// The items of the module that declares the C library, and of the one that holds the entry points.
pub fn fortran_shims() -> [String; 2] {
    let (mut imports, mut shims) = (String::new(), others());
    for procedure in procedures(&functions(), false) {
        imports += &import(procedure);
        shims += &shim(procedure);
        shims += &variants(procedure);
    }
    let numbers = named().into_iter().map(|(_, name, value)| format!("pub const {name}: i32 = {value};\n"));
    let sentinels = constants().into_iter().filter(|constant| constant.stars > 0);
    let sentinels =
        sentinels.map(|Constant { name, mpich, .. }| format!("pub const {name}: Ref = Ref::at({mpich});\n"));
    [format!("unsafe extern \"C\" {{\n{imports}}}\n{}", numbers.chain(sentinels).collect::<String>()), shims]
}

/// The name of the C library's function for Fortran's attributes, if this is a call that has one.
fn attribute_hook(procedure: Procedure) -> Option<String> {
    let has_value = procedure.has_kind("opaque") || procedure.has_kind("opaque_int");
    let name = procedure.name().to_lowercase();
    (has_value && procedure.has_kind("keyval")).then(|| name.replacen("mpi", "striate_fortran", 1))
}

fn import(procedure: Procedure) -> String {
    let hook = attribute_hook(procedure);
    let declare = |(parameter, _): (&Parameter, Role)| {
        let kind = match parameter.kind(procedure.form) {
            "opaque" if hook.is_some() && parameter.direction == Direction::In => "i64".into(),
            "opaque_int" if parameter.direction == Direction::In => "i32".into(),
            _ if parameter.stars > 0 || parameter.brackets.is_some() => "Ref".into(),
            "File" => "Ref".into(),
            handle if handle.starts_with(char::is_uppercase) => "i32".into(),
            number => rust_type(number),
        };
        format!("{}: {kind}", parameter.name)
    };
    let list = joined(procedure.c_parameters().map(declare).chain(procedure.function.variadic.then(|| "...".into())));
    let names =
        hook.clone().map_or_else(|| vec![procedure.name(), format!("P{}", procedure.name())], |hook| vec![hook]);
    names.iter().map(|name| format!("pub fn {name}({list}) -> {};\n", rust_type(procedure.function.result))).collect()
}

fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The names and types of what Fortran passes. The lengths of strings come after all else.
fn arguments(procedure: Procedure) -> Vec<(String, &'static str)> {
    let mut list: Vec<_> = procedure.parameters().map(|(parameter, _)| (parameter.name.to_owned(), "Ref")).collect();
    list.extend(procedure.has_ierror().then(|| ("ierror".into(), "Ierror")));
    let strings = procedure.parameters().filter(|(_, role)| matches!(role, Role::Text | Role::Texts | Role::TextOut));
    list.extend(strings.map(|(parameter, _)| (format!("{}_len", parameter.name), "Length")));
    list
}

fn define(procedure: Procedure, name: &str, body: &str) -> String {
    let list = joined(arguments(procedure).iter().map(|(name, kind)| format!("{name}: {kind}")));
    let result = procedure.result().map_or("()".into(), rust_type);
    format!("unsafe extern \"C\" fn {name}<const P: bool>({list}) -> {result} {{ unsafe {{ {body} }} }}\n")
}

fn shim(procedure: Procedure) -> String {
    let (name, lower) = (procedure.name(), procedure.name().to_lowercase());
    let by_hand = WRITTEN_BY_HAND.iter().find(|(name, _)| *name == procedure.function.name);
    let callee = match (attribute_hook(procedure), by_hand) {
        (Some(hook), _) => format!("c::{hook}"),
        (_, Some((_, module))) => format!("{module}::{lower}::<P>"),
        _ => format!("(if P {{ c::P{name} }} else {{ c::{name} }})"),
    };
    // A conversion that has a result to store does so when it is dropped, at the end of this statement.
    let list = joined(procedure.c_parameters().map(|(parameter, role)| convert(procedure, parameter, role)));
    let mut body = format!("let result = {callee}({list});");
    if procedure.has(Role::Indices) {
        body += "count_from_one(array_of_indices, outcount, result);";
    }
    if procedure.has_ierror() {
        body += "ierror.set(result)";
    } else if procedure.result().is_some() {
        body += "result";
    }
    define(procedure, &lower, &body)
}

/// The expression for one argument of the C function.
fn convert(procedure: Procedure, parameter: &Parameter, role: Role) -> String {
    let (name, is_input) = (parameter.name, parameter.direction == Direction::In);
    let call = procedure.function.name;
    match role {
        // The function that is called with it may want the program's own variable.
        Role::Value if call == "MPI_Grequest_start" => name.into(),
        Role::Value => format!("{name}.read()"),
        Role::Reference | Role::Indices => name.into(),
        Role::Absent if parameter.stars == 0 => "0".into(),
        Role::Absent => "Ref::at(0)".into(),
        Role::Choice if call.contains("attach") => format!("special::attached({name})"),
        Role::Choice => format!("special::buffer({name})"),
        Role::Status => format!("special::status({name})"),
        Role::Weights => format!("special::weights({name})"),
        Role::Errcodes => format!("special::errcodes({name})"),
        Role::Text if call.ends_with("_set_name") || call == "MPI_Add_error_string" => {
            format!("Text::indented({name}, {name}_len).for_c()")
        }
        Role::Text => format!("Text::trimmed({name}, {name}_len).for_c()"),
        Role::Texts => format!("Texts::new({name}, {name}_len)"),
        Role::TextOut => format!("TextOut::new({name}, {name}_len).for_c()"),
        Role::Capacity => format!("Place::capacity({name}).for_c()"),
        Role::Detached => format!("Place::detached({name}).for_c()"),
        Role::Index => format!("Place::index({name}).for_c()"),
        Role::File if is_input => format!("c::PMPI_File_f2c({name}.read())"),
        Role::File => format!("Place::file({name}, {}).for_c()", parameter.direction == Direction::InOut),
        Role::Narrow if parameter.brackets.is_some() => format!("Ref::to(widened({name}, count.read()).as_ptr())"),
        Role::Narrow if is_input => format!("{name}.read::<i32>().into()"),
        Role::Narrow => format!("Place::narrow({name}).for_c()"),
    }
}

/// The functions that stand before the shim, and the names of them all.
fn variants(procedure: Procedure) -> String {
    let name = procedure.name().to_lowercase();
    let (mut text, mut legacy) = (String::new(), name.clone());
    let is_legacy = procedure.form == Form::Int;
    if procedure.has(Role::Choice) && procedure.is_in_f08() {
        text += &define(procedure, &format!("{name}_f08ts"), &described(procedure, &format!("{name}::<P>")));
        if is_legacy {
            // Through the exported names, so that a profiler sees the same calls from `mpi` as from `mpif.h`.
            let types = joined(arguments(procedure).iter().map(|(_, kind)| (*kind).into()));
            let [plain, profiled] = ["", "p"].map(|prefix| format!("exported!(\"{prefix}{name}_\": fn({types}))"));
            let of_any_rank = procedure.parameters().filter(|(parameter, _)| procedure.is_of_any_rank(parameter));
            let mut body: String = of_any_rank.map(|(parameter, _)| staged(parameter.name, false)).collect();
            body += &described(procedure, &format!("(if P {{ {profiled} }} else {{ {plain} }})"));
            text += &define(procedure, &format!("{name}_fts"), &body);
            text += &export(&format!("{name}_fts::<false>"), [format!("{name}_fts_")]);
            text += &export(&format!("{name}_fts::<true>"), [format!("p{name}_fts_")]);
        }
    } else if procedure.has(Role::Detached) && is_legacy {
        // Outside `mpi_f08` the argument is the buffer itself, and the address is dropped.
        legacy += "_legacy";
        let list = joined(arguments(procedure).into_iter().map(|(name, _)| name));
        let body =
            format!("let mut unused = Ref::at(0); let buffer_addr = Ref::to(&raw mut unused); {name}::<P>({list})");
        text += &define(procedure, &legacy, &body);
    }
    for (prefix, is_p) in [("", false), ("p", true)] {
        if is_legacy {
            let mut names = spellings(&format!("{prefix}{name}"));
            names.extend(
                procedure.has_cptr_twin().then(|| spellings(&format!("{prefix}{name}_cptr"))).into_iter().flatten(),
            );
            text += &export(&format!("{legacy}::<{is_p}>"), names);
        }
        if procedure.is_in_f08() {
            text += &export(&format!("{name}::<{is_p}>"), f08_names(procedure, prefix, "f08"));
        }
        if procedure.is_in_f08() && procedure.has(Role::Choice) {
            text += &export(&format!("{name}_f08ts::<{is_p}>"), f08_names(procedure, prefix, "f08ts"));
        }
    }
    text
}

/// The body that turns descriptors into addresses, and passes those to `callee`.
fn described(procedure: Procedure, callee: &str) -> String {
    let call = procedure.name();
    let buffers: Vec<_> = procedure.parameters().filter(|&(_, role)| role == Role::Choice).map(|each| each.0).collect();
    // These only copy or combine within the process, and take contiguous memory.
    let is_local = ["MPI_Pack", "MPI_Unpack", "MPI_Reduce_local"].iter().any(|start| call.starts_with(start));
    let has_size = procedure.parameters().any(|(parameter, _)| parameter.name == "size");
    let mut body = String::new();
    for (slot, Parameter { name, constant, .. }) in buffers.into_iter().enumerate() {
        let descriptor = format!("Descriptor::new({name})");
        body += &match procedure.has_kind("Datatype") {
            true if is_local => staged(name, !constant),
            true => format!("let {name} = {descriptor}.as_section({slot});"),
            false if has_size => format!(
                "let Some({name}) = {descriptor}.contiguous() else {{ \
                 return ierror.set(refuse_section(c{call:?}.as_ptr(), c{name:?}.as_ptr())) }};"
            ),
            false => format!("let {name} = {descriptor}.first();"),
        };
    }
    body + &format!("{callee}({})", joined(arguments(procedure).into_iter().map(|(name, _)| name)))
}

/// The statements that turn a descriptor into the address of its elements, or of a copy if they have gaps.
fn staged(name: &str, is_written: bool) -> String {
    format!("let mut {name} = Descriptor::new({name}).staged({is_written}); let {name} = {name}.for_c();")
}
