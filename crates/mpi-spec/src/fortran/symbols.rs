//! The names under which `libmpifort` exports things: those of our modules, and those of MPICH 4 and 5.

use super::binding::{PREDEFINED_CALLBACKS, Procedure, handle_kinds};
use super::constants::handles;
use crate::table::Form;

/// What `MPI_Sizeof` takes where there are no descriptors: a suffix for the specific name, the type, and its size.
pub const SIZED_TYPES: [(&str, &str, i32); 10] = [
    ("ch1", "character(len=1)", 1),
    ("l4", "logical", 4),
    ("i1", "integer(int8)", 1),
    ("i2", "integer(int16)", 2),
    ("i4", "integer(int32)", 4),
    ("i8", "integer(int64)", 8),
    ("r4", "real(real32)", 4),
    ("r8", "real(real64)", 8),
    ("cx8", "complex(real32)", 8),
    ("cx16", "complex(real64)", 16),
];

/// The further suffixes of `MPI_Sizeof` in MPICH's module `mpi`, and all those in its `mpi_f08`, by size.
const MPICH_SIZES: [(i32, &[&str], &[&str]); 6] = [
    (1, &["ch"], &["character", "xint8"]),
    (2, &[], &["xint16"]),
    (4, &["i", "l", "r"], &["logical", "xint32", "xreal32"]),
    (8, &["d", "cx"], &["xint64", "xreal64", "xcomplex32"]),
    (16, &[], &["xreal128", "xcomplex64"]),
    (32, &[], &["xcomplex128"]),
];

/// The statement that exports a function of the library under these names.
pub fn export(function: &str, names: impl IntoIterator<Item = String>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("{name:?}")).collect();
    format!("export!({function} => {});\n", quoted.join(" "))
}

/// The four ways in which compilers spell an external procedure.
pub fn spellings(name: &str) -> Vec<String> {
    let lower = name.to_lowercase();
    vec![format!("{lower}_"), format!("{lower}__"), lower, name.to_uppercase()]
}

/// The names of a specific procedure of `mpi_f08`. `prefix` is empty, or `p` for the one that a profiler calls.
pub fn f08_names(procedure: Procedure, prefix: &str, suffix: &str) -> Vec<String> {
    let plain = procedure.function.name.to_lowercase();
    let mut stems = vec![format!("{prefix}{plain}")];
    // MPICH has `pmpir_` and `pmpixr_`, and in version 4.0 `_large` for `_c`.
    stems.extend((!prefix.is_empty()).then(|| stems[0].replacen('_', "r_", 1)));
    let endings = match procedure.form {
        Form::Int => vec![format!("_{suffix}_")],
        Form::Large => vec![format!("_c_{suffix}_"), format!("_{suffix}_large_")],
    };
    let mut names: Vec<_> =
        stems.iter().flat_map(|stem| endings.iter().map(move |end| format!("{stem}{end}"))).collect();
    names.extend(procedure.has_kind("F08_status").then(|| in_module("mpi_f08_types", &stems[0])));
    names
}

/// The symbol that gfortran gives something in a module.
fn in_module(module: &str, name: &str) -> String {
    format!("__{module}_MOD_{name}")
}

/// The Rust items for everything that is exported besides the functions of the table.
pub fn others() -> String {
    [callbacks(), comparisons(), sizes(), module_data()].concat()
}

fn callbacks() -> String {
    let (mut text, mut null_conversions) = (String::new(), Vec::new());
    for (name, kind) in PREDEFINED_CALLBACKS {
        let mut names = [spellings(name), spellings(&format!("P{name}"))].concat();
        names.push(in_module("mpi_f08_callbacks", &name.to_lowercase()));
        let integer = if name.starts_with("MPI_DUP") { "i32" } else { "i64" };
        let function = match kind {
            _ if name.ends_with("DUP_FN") => format!("copy_attribute::<{integer}>"),
            _ if name.ends_with("COPY_FN") => "copy_nothing".into(),
            _ if name.ends_with("DELETE_FN") => "delete_nothing".into(),
            _ => {
                null_conversions.extend(names.iter().map(|name| format!("{name:?}")));
                "convert_nothing".into()
            }
        };
        text += &export(&format!("predefined::{function}"), names);
    }
    let addresses = null_conversions.iter().map(|name| format!("exported!({name}),")).collect::<String>();
    text + &format!("pub fn is_null_conversion(function: Ref) -> bool {{ [{addresses}].contains(&function) }}\n")
}

fn comparisons() -> String {
    let comparison = |(operator, function): (&str, &str)| {
        let names = handle_kinds().flat_map(|(_, kind)| {
            let mixed = [operator, &format!("f08_{operator}_f"), &format!("f_{operator}_f08")]
                .map(|ending| in_module("mpi_f08_types", &format!("mpi_{kind}_{ending}")));
            [format!("mpi_{kind}_{operator}_"), in_module("mpi_constants", &(kind + operator))].into_iter().chain(mixed)
        });
        export(function, names)
    };
    [("eq", "predefined::equal"), ("neq", "predefined::unequal")].map(comparison).concat()
}

fn sizes() -> String {
    let of_size = |(size, in_mpi, in_f08): (i32, &[&str], &[&str])| {
        let own: Vec<_> = SIZED_TYPES.iter().filter(|each| each.2 == size).map(|each| each.0).collect();
        let mut names: Vec<_> = own.iter().map(|suffix| format!("mpi_sizeof_{suffix}_")).collect();
        for suffix in own.iter().chain(in_mpi) {
            names.extend(["", "v"].map(|rank| in_module("mpi_sizeofs", &format!("mpi_sizeof_{suffix}{rank}"))));
        }
        names.extend(in_f08.iter().map(|suffix| in_module("mpi_f08_types", &format!("mpi_sizeof_{suffix}"))));
        export(&format!("predefined::size_is::<{size}>"), names)
    };
    let mut syncs = [spellings("MPI_F_sync_reg"), spellings("PMPI_F_sync_reg")].concat();
    syncs.extend(["mpi", "pmpir"].map(|start| format!("{start}_f_sync_reg_f08ts_")));
    MPICH_SIZES.map(of_size).concat()
        + &export("predefined::size_of_element", ["mpi_sizeof_f08ts_".into()])
        + &export("predefined::keep_in_memory", syncs)
}

/// What gfortran keeps in a module's object file: constants of derived type, and a description of each such type.
fn module_data() -> String {
    let mut text = String::new();
    for (_, name, value) in handles(true) {
        let symbol = in_module("mpi_f08_compile_constants", &name.to_lowercase());
        text += &format!("const _: () = {{ #[unsafe(export_name = {symbol:?})] static VALUE: i32 = {value}; }};\n");
    }
    for module in ["mpi_f08_types", "mpi_constants"] {
        for (kind, words) in handle_kinds().map(|(_, kind)| (kind, 1)).chain([("status".into(), 5)]) {
            let name = format!("{module}_Mpi_{kind}");
            let [table, default] = ["vtab", "def_init"].map(|what| in_module(module, &format!("__{what}_{name}")));
            text += &format!("derived_type!({name:?}, {words}, {table:?}, {default:?});\n");
        }
    }
    text
}
