//! Makes a datatype of an expression's terms.

use striate_layout::{Constructor, Datatype, Distribution, Order};

use super::syntax::{Fault, Form, Result, Term};

/// MPI's constructors with their arguments in MPI's order, less those that count a list.
const CONSTRUCTORS: [(&str, &str); 12] = [
    ("contiguous", "count, type"),
    ("vector", "count, blocklength, stride, type"),
    ("hvector", "count, blocklength, stride in bytes, type"),
    ("indexed", "[blocklengths], [displacements], type"),
    ("hindexed", "[blocklengths], [displacements in bytes], type"),
    ("indexed_block", "blocklength, [displacements], type"),
    ("hindexed_block", "blocklength, [displacements in bytes], type"),
    ("struct", "[blocklengths], [displacements in bytes], [types]"),
    ("subarray", "[sizes], [subsizes], [starts], order, type"),
    ("darray", "size, rank, [gsizes], [distributions], [psizes], order, type"),
    ("resized", "type, lb, extent"),
    ("dup", "type"),
];

/// Size, alignment and names.
const BASICS: [(usize, usize, &str); 9] = [
    (1, 1, "char signed_char unsigned_char byte packed character bool c_bool cxx_bool int8_t uint8_t integer1 i8 u8"),
    (2, 2, "short unsigned_short int16_t uint16_t integer2 i16 u16"),
    (4, 4, "int unsigned float wchar int32_t uint32_t integer real logical integer4 real4 i32 u32 f32"),
    (8, 8, "double long unsigned_long long_long long_long_int unsigned_long_long int64_t uint64_t aint offset count"),
    (8, 8, "double_precision integer8 real8 i64 u64 f64 isize usize"),
    (16, 16, "long_double real16 integer16"),
    (8, 4, "complex complex8 c_complex c_float_complex cxx_float_complex"),
    (16, 8, "double_complex complex16 c_double_complex cxx_double_complex"),
    (32, 16, "complex32 c_long_double_complex cxx_long_double_complex"),
];

/// The name, the value and the index.
const PAIRS: [(&str, &str, &str); 9] = [
    ("float_int", "float", "int"),
    ("double_int", "double", "int"),
    ("long_int", "long", "int"),
    ("short_int", "short", "int"),
    ("long_double_int", "long_double", "int"),
    ("2int", "int", "int"),
    ("2integer", "integer", "integer"),
    ("2real", "real", "real"),
    ("2double_precision", "double", "double"),
];

pub fn help() -> String {
    let forms = CONSTRUCTORS.map(|(name, arguments)| format!("  {name}({arguments})\n")).concat();
    format!(
        "A type is a basic one, such as double, MPI_INT or f32, or one of:\n{forms}\n\
         An order is c or fortran. A distribution is none, block, block(N), cyclic or cyclic(N).\n\
         A number may be a product, such as 66*66."
    )
}

impl Term<'_> {
    fn fault<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Fault { place: self.place.clone(), message: message.into() })
    }

    fn number(&self) -> Result<isize> {
        if let Form::Number(number) = self.form { Ok(number) } else { self.fault("expected a number") }
    }

    fn count(&self) -> Result<usize> {
        usize::try_from(self.number()?).or_else(|_| self.fault("this cannot be negative"))
    }

    fn list<T>(&self, item: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let Form::List(terms) = &self.form else { return self.fault("expected a list in brackets") };
        terms.iter().map(item).collect()
    }

    /// A list that goes with an earlier one.
    fn beside<T>(&self, first: &Self, item: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let (expected, list) = (first.list(|_| Ok(()))?.len(), self.list(item)?);
        if list.len() != expected {
            return self.fault(format!("this list has length {}, and the first has length {expected}", list.len()));
        }
        Ok(list)
    }

    /// The name in lower case and without MPI's prefixes, and the arguments.
    fn call(&self) -> Option<(String, &[Self])> {
        let Form::Call(name, arguments) = &self.form else { return None };
        let strip = |name: String, prefix| name.strip_prefix(prefix).map(str::to_owned).unwrap_or(name);
        let prefixes = ["mpi_", "type_", "create_", "order_", "distribute_"];
        Some((prefixes.into_iter().fold(name.to_ascii_lowercase(), strip), arguments))
    }

    fn order(&self) -> Result<Order> {
        match self.call().as_ref().map(|(name, arguments)| (name.as_str(), *arguments)) {
            Some(("c", [])) => Ok(Order::C),
            Some(("fortran" | "f", [])) => Ok(Order::Fortran),
            _ => self.fault("expected an order: c or fortran"),
        }
    }

    fn distribution(&self) -> Result<Distribution> {
        match self.call().as_ref().map(|(name, arguments)| (name.as_str(), *arguments)) {
            Some(("none", [])) => Ok(Distribution::None),
            Some(("block", len @ ([] | [_]))) => Ok(Distribution::Block(len.first().map(Self::count).transpose()?)),
            Some(("cyclic", len @ ([] | [_]))) => Ok(Distribution::Cyclic(len.first().map(Self::count).transpose()?)),
            _ => self.fault("expected a distribution: none, block, block(N), cyclic or cyclic(N)"),
        }
    }
}

fn predefined(name: &str) -> Option<Datatype> {
    if let Some((_, value, index)) = PAIRS.iter().find(|pair| pair.0 == name) {
        let (value, index) = (predefined(value)?, predefined(index)?);
        let displacements = vec![0, value.size().next_multiple_of(index.size()) as isize];
        return Datatype::new(Constructor::Struct { blocklengths: vec![1, 1], displacements }, [value, index]).ok();
    }
    match name {
        "lb" => Some(Datatype::lower_marker(0)),
        "ub" => Some(Datatype::upper_marker(0)),
        _ => {
            let &(size, alignment, _) = BASICS.iter().find(|basic| basic.2.split(' ').any(|known| known == name))?;
            Some(Datatype::basic(0, size, alignment))
        }
    }
}

pub fn datatype(term: &Term) -> Result<Datatype> {
    let Some((name, arguments)) = term.call() else { return term.fault("expected a type, such as double") };
    let (constructor, old) = match (name.as_str(), arguments) {
        ("contiguous", [count, old]) => (Constructor::Contiguous { count: count.count()? }, old),
        ("vector", [count, len, stride, old]) => {
            (Constructor::Vector { count: count.count()?, blocklength: len.count()?, stride: stride.number()? }, old)
        }
        ("hvector", [count, len, stride, old]) => {
            (Constructor::Hvector { count: count.count()?, blocklength: len.count()?, stride: stride.number()? }, old)
        }
        (name @ ("indexed" | "hindexed" | "struct"), [lens, places, old]) => {
            let (blocklengths, displacements) = (lens.list(Term::count)?, places.beside(lens, Term::number)?);
            match name {
                "indexed" => (Constructor::Indexed { blocklengths, displacements }, old),
                "hindexed" => (Constructor::Hindexed { blocklengths, displacements }, old),
                _ => {
                    return made(
                        term,
                        Constructor::Struct { blocklengths, displacements },
                        old.beside(lens, datatype)?,
                    );
                }
            }
        }
        ("indexed_block", [len, places, old]) => {
            (Constructor::IndexedBlock { blocklength: len.count()?, displacements: places.list(Term::number)? }, old)
        }
        ("hindexed_block", [len, places, old]) => {
            (Constructor::HindexedBlock { blocklength: len.count()?, displacements: places.list(Term::number)? }, old)
        }
        ("subarray", [first, subsizes, starts, order, old]) => {
            let (sizes, subsizes) = (first.list(Term::count)?, subsizes.beside(first, Term::count)?);
            let (starts, order) = (starts.beside(first, Term::count)?, order.order()?);
            (Constructor::Subarray { sizes, subsizes, starts, order }, old)
        }
        ("darray", [size, rank, first, distribs, psizes, order, old]) => {
            let (size, rank, gsizes) = (size.count()?, rank.count()?, first.list(Term::count)?);
            let (distribs, psizes) = (distribs.beside(first, Term::distribution)?, psizes.beside(first, Term::count)?);
            (Constructor::Darray { size, rank, gsizes, distribs, psizes, order: order.order()? }, old)
        }
        ("resized", [old, lb, extent]) => (Constructor::Resized { lb: lb.number()?, extent: extent.number()? }, old),
        ("dup", [old]) => (Constructor::Dup, old),
        _ => return predefined(&name).filter(|_| arguments.is_empty()).ok_or_else(|| misuse(term, &name, arguments)),
    };
    made(term, constructor, vec![datatype(old)?])
}

fn made(term: &Term, constructor: Constructor, inputs: Vec<Datatype>) -> Result<Datatype> {
    Datatype::new(constructor, inputs).or_else(|cause| term.fault(cause.to_string()))
}

/// The fault of a name that is unknown, or has the wrong number of arguments.
fn misuse(term: &Term, name: &str, given: &[Term]) -> Fault {
    let Form::Call(spelt, _) = term.form else { unreachable!("only a call has a name") };
    let message = if let Some((_, wanted)) = CONSTRUCTORS.iter().find(|known| known.0 == name) {
        format!("{name} takes ({wanted}): that is {}, not {}", wanted.split(',').count(), given.len())
    } else if predefined(name).is_some() {
        format!("{spelt} takes no arguments")
    } else {
        let basics = BASICS.iter().flat_map(|basic| basic.2.split(' '));
        let known = CONSTRUCTORS.iter().map(|known| known.0).chain(basics).chain(PAIRS.map(|pair| pair.0));
        match known.map(|known| (strsim::osa_distance(known, name), known)).min_by_key(|nearest| nearest.0) {
            Some((..=2, nearest)) => format!("there is no such type or constructor; is it {nearest}?"),
            _ => "there is no such type or constructor; `striate explain --help` lists the forms".into(),
        }
    };
    Fault { place: term.place.start..term.place.start + spelt.len(), message }
}
