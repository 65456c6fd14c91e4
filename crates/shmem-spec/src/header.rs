//! Generates the C headers.

use crate::table::{Family, Routine, families};

/// Each header's path under `include`, and its text.
pub fn headers() -> Vec<(String, String)> {
    let families = families();
    let declarations = |prefix| {
        let routines = families.iter().flat_map(Family::routines);
        routines.map(|routine| declaration(&routine, prefix)).collect::<String>()
    };
    let generics: String = families.iter().filter(|family| family.is_generic).map(generic).collect();
    let main = include_str!("shmem.h.in").replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    let extensions = "/* Striate has no extensions to OpenSHMEM. */\n#include \"shmem.h\"\n";
    let own = [
        ("shmem.h", main.replace("@ROUTINES@\n", &declarations("")).replace("@GENERICS@\n", &generics)),
        ("pshmem.h", include_str!("pshmem.h.in").replace("@ROUTINES@\n", &declarations("p"))),
        ("shmemx.h", extensions.to_owned()),
    ];
    let with_old_place = |(name, text): (&str, String)| {
        [(name.to_owned(), text), (format!("mpp/{name}"), format!("#include \"../{name}\"\n"))]
    };
    own.into_iter().flat_map(with_old_place).collect()
}

fn declaration(routine: &Routine, prefix: &str) -> String {
    let mut list: Vec<_> = routine.parameters().map(|parameter| format!("{}{}", parameter.c, parameter.name)).collect();
    list.extend(routine.family.variadic.then(|| "...".to_owned()));
    let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
    let result = routine.family.result.replace("noreturn", "STRIATE_SHMEM_NORETURN void");
    format!("{result}{prefix}{}({list});\n", routine.name).replace("TYPE", routine.element.map_or("", |each| each.c))
}

/// The C11 macro that picks a routine by the type that its first pointer points to.
fn generic(family: &Family) -> String {
    let position = family.parameters.iter().position(|parameter| parameter.c.contains("TYPE *"));
    let position = position.expect("a generic routine has a pointer to its type");
    let qualifiers: &[&str] = match family.parameters[position].c.starts_with("const") {
        true => &["", "const ", "volatile "],
        false => &["", "volatile "],
    };
    let choices = |is_twin| {
        let first_of_its_kind = |&(at, each): &(usize, &crate::types::Type)| {
            family.types[..at].iter().all(|earlier| earlier.basic != each.basic)
        };
        let distinct = family.types.iter().enumerate().filter(first_of_its_kind).map(|(_, &each)| each);
        let line = |each: crate::types::Type| {
            let name = family.name(Some(each), is_twin);
            let choices: Vec<_> =
                qualifiers.iter().map(|qualifier| format!("{qualifier}{} *: {name}", each.c)).collect();
            format!(", \\\n    {}", choices.join(", "))
        };
        distinct.map(line).collect::<String>()
    };
    let argument = |position: usize| format!("STRIATE_SHMEM_ARGUMENT_{position}(__VA_ARGS__, 0, 0)");
    let twins = match family.has_twins {
        // Both selections must be well formed, whichever is taken.
        true => format!(
            ", \\\n  shmem_ctx_t: _Generic({}{}, \\\n    default: striate_shmem_has_no_such_type)",
            argument(position + 1),
            choices(true)
        ),
        false => String::new(),
    };
    let name = family.pattern.replace("*_", "");
    format!("#define {name}(...) _Generic({}{}{twins})(__VA_ARGS__)\n", argument(position), choices(false))
}
