//! The element types, and the sets of them for which routines exist.

/// What a `*` in a routine's name stands for.
#[derive(Clone, Copy)]
pub struct Type {
    /// As a routine's name spells it.
    pub name: &'static str,
    pub c: &'static str,
    /// The name of the basic type for which it is a `typedef`, or its own. A generic selection may have each once.
    pub basic: &'static str,
    pub size: usize,
    /// The Rust type of a value, if Rust has one.
    pub rust: Option<&'static str>,
    /// Its kind in a reduction.
    pub scalar: &'static str,
}

const fn basic(name: &'static str, c: &'static str, size: usize, rust: &'static str, scalar: &'static str) -> Type {
    Type { name, c, basic: name, size, rust: if rust.is_empty() { None } else { Some(rust) }, scalar }
}

const BASIC: [Type; 16] = [
    basic("float", "float", 4, "f32", "F32"),
    basic("double", "double", 8, "f64", "F64"),
    basic("longdouble", "long double", 16, "", "LONG_DOUBLE"),
    basic("char", "char", 1, "c_char", "CHAR"),
    basic("schar", "signed char", 1, "i8", "I8"),
    basic("short", "short", 2, "i16", "I16"),
    basic("int", "int", 4, "i32", "I32"),
    basic("long", "long", 8, "i64", "I64"),
    basic("longlong", "long long", 8, "i64", "I64"),
    basic("uchar", "unsigned char", 1, "u8", "U8"),
    basic("ushort", "unsigned short", 2, "u16", "U16"),
    basic("uint", "unsigned int", 4, "u32", "U32"),
    basic("ulong", "unsigned long", 8, "u64", "U64"),
    basic("ulonglong", "unsigned long long", 8, "u64", "U64"),
    basic("complexf", "float _Complex", 8, "", "ComplexF32"),
    basic("complexd", "double _Complex", 16, "", "ComplexF64"),
];

/// Each with its C name and its basic type on 64-bit Linux.
const TYPEDEFS: [(&str, &str, &str); 10] = [
    ("int8", "int8_t", "schar"),
    ("int16", "int16_t", "short"),
    ("int32", "int32_t", "int"),
    ("int64", "int64_t", "long"),
    ("uint8", "uint8_t", "uchar"),
    ("uint16", "uint16_t", "ushort"),
    ("uint32", "uint32_t", "uint"),
    ("uint64", "uint64_t", "ulong"),
    ("size", "size_t", "ulong"),
    ("ptrdiff", "ptrdiff_t", "long"),
];

fn named(name: &'static str) -> Type {
    if let Some(&(name, c, basic)) = TYPEDEFS.iter().find(|typedef| typedef.0 == name) {
        return Type { name, c, ..named(basic) };
    }
    let untyped = || basic(name, "void", name.parse().map_or(1, |bits: usize| bits / 8), "", "");
    BASIC.into_iter().find(|each| each.name == name).unwrap_or_else(untyped)
}

/// The types of a set that `routines.txt` names.
pub fn set(name: &str) -> impl Iterator<Item = Type> + use<> {
    let names = match name {
        "rma" => {
            "float double longdouble char schar short int long longlong uchar ushort uint ulong ulonglong \
             int8 int16 int32 int64 uint8 uint16 uint32 uint64 size ptrdiff"
        }
        "bits" => "8 16 32 64 128",
        "mem" => "mem",
        "standard" => "int long longlong uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff",
        "extended" => "float double int long longlong uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff",
        "bitwise" => "uint ulong ulonglong int32 int64 uint32 uint64",
        "masks" => "uchar ushort uint ulong ulonglong int8 int16 int32 int64 uint8 uint16 uint32 uint64 size",
        "short" => "short ushort",
        "reals" => "float double longdouble",
        "complex" => "complexf complexd",
        "old_bits" => "32 64",
        "old_standard" => "int long longlong",
        "old_extended" => "float double int long longlong",
        "old_integers" => "short int long longlong",
        _ => panic!("routines.txt names the unknown set {name:?}"),
    };
    names.split_whitespace().map(named)
}
