//! Reads the two tables. They are part of the crate, so a malformed line is a fault of ours and panics.

/// Which twin of a function: the one with `int` counts, or the large-count one whose name ends in `_c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The plain function.
    Int,
    /// The large-count function.
    Large,
}

/// A binary interface of the C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// MPICH's, in `libmpi.so.12`.
    Mpich,
    /// That of MPI 5.0, in `libmpi_abi.so.1`.
    Standard,
}

/// Which way a parameter's data flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The call only reads it.
    In,
    /// The call only writes it.
    Out,
    /// The call reads and writes it.
    InOut,
}

/// One parameter of a [`Function`].
#[derive(Clone, Debug)]
pub struct Parameter {
    /// The standard's name for it.
    pub name: &'static str,
    /// Which way its data flows.
    pub direction: Direction,
    /// How many `*` follow the type in C.
    pub stars: usize,
    /// The bracketed part of an array's declaration, such as `[count]`, `[]` or `[][3]`.
    pub brackets: Option<&'static str>,
    /// Whether C declares it `const`.
    pub constant: bool,
    /// Whether it exists only in the large-count twin.
    pub large_only: bool,
    /// Whether it is significant only at the root.
    pub root_only: bool,
    /// Whether it stays in use after the call returns.
    pub asynchronous: bool,
    kinds: &'static str,
}

/// One function or callback type.
#[derive(Clone, Debug)]
pub struct Function {
    /// The name of the plain twin, such as `MPI_Send`.
    pub name: &'static str,
    /// The kind of the result.
    pub result: &'static str,
    /// Whether this is the type of a user's function, not an entry point.
    pub callback: bool,
    /// Whether the standard has deprecated or removed it.
    pub obsolete: bool,
    /// Whether the standard has removed it.
    pub removed: bool,
    /// Whether it has no Fortran binding.
    pub c_only: bool,
    /// Whether its parameters end in `...`.
    pub variadic: bool,
    parameters: Vec<Parameter>,
}

/// One named constant.
#[derive(Clone, Debug)]
pub struct Constant {
    /// The name, such as `MPI_COMM_WORLD`.
    pub name: &'static str,
    /// Its kind, without stars.
    pub kind: &'static str,
    /// How many `*` follow its type in C.
    pub stars: usize,
    /// Its value in MPICH's ABI, as a literal of both C and Rust.
    pub mpich: &'static str,
    /// Its value in the standard ABI, if it is part of that.
    pub standard: Option<&'static str>,
}

impl Constant {
    /// Its value in an ABI, if it is part of that.
    pub fn value(&self, abi: Abi) -> Option<&'static str> {
        match abi {
            Abi::Mpich => Some(self.mpich),
            Abi::Standard => self.standard,
        }
    }
}

impl Parameter {
    /// The parameter's kind in one twin.
    pub fn kind(&self, form: Form) -> &'static str {
        match (self.kinds.split_once('/'), form) {
            (Some((int, _)), Form::Int) => int,
            (Some((_, large)), Form::Large) => large,
            (None, _) => self.kinds,
        }
    }

    fn parse(text: &'static str) -> Self {
        let words: Vec<_> = text.split_whitespace().collect();
        let [flags @ .., kinds, declarator] = &words[..] else { panic!("malformed parameter `{text}`") };
        let name = declarator.split('[').next().unwrap_or(declarator);
        let (kinds, stars) = split_stars(kinds);
        let direction = match (flags.contains(&"out"), flags.contains(&"inout")) {
            (true, _) => Direction::Out,
            (_, true) => Direction::InOut,
            _ => Direction::In,
        };
        Self {
            name,
            direction,
            stars,
            brackets: Some(&declarator[name.len()..]).filter(|brackets| !brackets.is_empty()),
            constant: flags.contains(&"const"),
            large_only: flags.contains(&"large"),
            root_only: flags.contains(&"root"),
            asynchronous: flags.contains(&"async"),
            kinds,
        }
    }
}

impl Function {
    /// The twins that exist.
    pub fn forms(&self) -> &'static [Form] {
        let has_twin = self.parameters.iter().any(|parameter| parameter.kinds.contains('/'));
        if has_twin { &[Form::Int, Form::Large] } else { &[Form::Int] }
    }

    /// Whether an ABI has it. The standard one has no `MPI_Fint`.
    pub fn is_in(&self, abi: Abi) -> bool {
        let mut kinds = self.parameters.iter().map(|parameter| parameter.kinds).chain([self.result]);
        abi == Abi::Mpich || !kinds.any(|kind| kind == "fint" || kind == "F08_status")
    }

    /// The C name of one twin.
    pub fn symbol(&self, form: Form) -> String {
        match form {
            Form::Int => self.name.to_owned(),
            Form::Large => format!("{}_c", self.name),
        }
    }

    /// The parameters of one twin.
    pub fn parameters(&self, form: Form) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| form == Form::Large || !parameter.large_only)
    }

    fn parse(line: &'static str) -> Self {
        let parts = line.split_once('(').and_then(|(head, rest)| Some((head, rest.split_once(')')?)));
        let Some((head, (list, tail))) = parts else { panic!("malformed signature `{line}`") };
        let words: Vec<_> = head.split_whitespace().collect();
        let [flags @ .., name] = &words[..] else { panic!("no name in `{line}`") };
        let listed = list.split(',').map(str::trim).filter(|text| !matches!(*text, "" | "..."));
        Self {
            name,
            result: tail.split_once("->").map_or("error", |(_, kind)| kind.trim()),
            callback: flags.contains(&"callback"),
            obsolete: flags.contains(&"deprecated") || flags.contains(&"removed"),
            removed: flags.contains(&"removed"),
            c_only: flags.contains(&"c_only"),
            variadic: list.ends_with("..."),
            parameters: listed.map(Parameter::parse).collect(),
        }
    }
}

/// Every callback type and function, callbacks first.
pub fn functions() -> Vec<Function> {
    entries(include_str!("../functions.txt")).map(Function::parse).collect()
}

/// Every constant.
pub fn constants() -> Vec<Constant> {
    let parse = |line: &'static str| {
        let [kind, name, mpich, standard] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("malformed constant `{line}`")
        };
        let (kind, stars) = split_stars(kind);
        Constant { name, kind, stars, mpich, standard: Some(standard).filter(|&value| value != "-") }
    };
    entries(include_str!("../constants.txt")).map(parse).collect()
}

fn entries(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn split_stars(word: &'static str) -> (&'static str, usize) {
    let kind = word.trim_end_matches('*');
    (kind, word.len() - kind.len())
}
