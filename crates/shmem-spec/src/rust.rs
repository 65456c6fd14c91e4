//! Generates the exported entry points.
//!
//! An entry point only converts values to words, adds its name, and jumps to a *gate*. Routines whose bodies read the
//! same share one, so there are ten times fewer gates. They cannot unwind, which spares each entry point a landing pad.

use std::collections::HashMap;

use crate::table::{CONTEXT, Family, Parameter, Routine, families};

/// The Rust source of all entry points and their gates.
pub fn entry_points() -> String {
    let (mut gates, mut source) = (HashMap::new(), String::new());
    for routine in families().iter().flat_map(Family::routines) {
        let fresh = gates.len();
        let number = *gates.entry(gate(&routine)).or_insert_with_key(|text| {
            source += &format!("#[inline(never)] extern \"C\" fn gate_{fresh}{text}\n");
            fresh
        });
        source += &entry_point(&routine, number);
    }
    source
}

fn word(routine: &Routine) -> String {
    format!("u{}", 8 * routine.element.map_or(0, |element| element.size))
}

/// The type that a body sees.
fn rust_type(c: &str, routine: &Routine) -> String {
    let c = c.trim_start_matches("const ").trim();
    match c {
        "TYPE" => return word(routine),
        "TYPE *" | "void *" | "char *" => "Address",
        "void" => "()",
        "noreturn" => "!",
        "int" => "i32",
        "long" => "i64",
        "uint64_t" => "u64",
        "size_t" => "usize",
        "ptrdiff_t" => "isize",
        "shmem_ctx_t" => "ContextHandle",
        "shmem_team_t" => "TeamHandle",
        "shmem_team_config_t" => "TeamConfig",
        "shmem_ctx_session_config_t" => "usize",
        _ => return format!("Ptr<{}>", rust_type(c.strip_suffix('*').expect("a type in routines.txt"), routine)),
    }
    .to_owned()
}

fn gate_parameters(family: &Family) -> impl Iterator<Item = Parameter> {
    family.uses_context.then_some(CONTEXT).into_iter().chain(family.parameters.iter().copied())
}

/// All of a gate that follows its name.
fn gate(routine: &Routine) -> String {
    let family = routine.family;
    let declare = |each: Parameter| format!("{}: {}, ", each.name, rust_type(each.c, routine));
    let declared: String = gate_parameters(family).map(declare).collect();
    let all: String = gate_parameters(family).map(|each| format!(", {}", each.name)).collect();
    let mut body = (family.body.replace("..", &format!("call{all}")))
        .replace("TEAM", "team.comm(call)")
        .replace("SET", "&team::active_set(call, PE_start, logPE_stride, PE_size)");
    if let Some(element) = routine.element {
        body = body.replace("SIZE", &element.size.to_string()).replace("SCALAR", element.scalar);
        body = body.replace("WORD", &word(routine));
    }
    let result = rust_type(family.result, routine);
    let end = if result == "()" { ";" } else { "" };
    format!("({declared}call: Call) -> {result} {{ let _watched = call.enter(); {body}{end} }}")
}

fn entry_point(routine: &Routine, gate: usize) -> String {
    let (name, family, word) = (&routine.name, routine.family, word(routine));
    let value = routine.element.and_then(|element| element.rust);
    let is_value = |c: &str| c.trim() == "TYPE";
    let argument = |Parameter { c, name }: Parameter| match value {
        _ if name == CONTEXT.name && family.uses_context && !routine.is_twin => "ContextHandle::DEFAULT, ".to_owned(),
        _ if !is_value(c) => format!("{name}, "),
        Some("f32" | "f64") => format!("{name}.to_bits(), "),
        Some(_) => format!("{name} as {word}, "),
        None => "*spilled, ".to_owned(),
    };
    let arguments: String = gate_parameters(family).map(argument).collect();
    let call = format!("gate_{gate}({arguments}Call(b\"{name}\\0\" as *const _ as _))");
    let c_type = |c: &str| value.filter(|_| is_value(c)).map_or_else(|| rust_type(c, routine), str::to_owned);
    let in_registers = routine.parameters().filter(|each| value.is_some() || !is_value(each.c));
    let declared: Vec<_> = in_registers.map(|each| format!("{}: {}, ", each.name, c_type(each.c))).collect();
    let (count, declared) = (declared.len(), declared.concat());

    if value.is_none() && (is_value(family.result) || routine.parameters().any(|each| is_value(each.c))) {
        let (way, body) =
            if is_value(family.result) { ("result", format!("*spilled = {call}")) } else { ("argument", call) };
        return format!(
            "extern \"C\" fn spilled_{name}({declared}spilled: &mut u128) {{ {body} }}\n\
             long_double!({way}, {count}, spilled_{name} => {name} p{name});\n"
        );
    }
    let body = match value.filter(|_| is_value(family.result)) {
        None => call,
        Some(float @ ("f32" | "f64")) => format!("{float}::from_bits({call})"),
        Some(integer) => format!("{call} as {integer}"),
    };
    let result = c_type(family.result);
    let export =
        |prefix| format!("#[unsafe(no_mangle)] extern \"C\" fn {prefix}{name}({declared}) -> {result} {{ {body} }}\n");
    export("") + &export("p")
}
