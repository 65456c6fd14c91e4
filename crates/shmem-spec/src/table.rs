//! Reads `routines.txt`, whose head describes it.

use crate::types::{self, Type};

/// One pattern of a name, with all its types.
#[derive(Clone)]
pub struct Family {
    pub pattern: &'static str,
    pub result: &'static str,
    /// Without the context.
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    pub body: &'static str,
    /// The body takes a context.
    pub uses_context: bool,
    /// There are twins through which the caller gives it.
    pub has_twins: bool,
    pub is_generic: bool,
    /// Empty if the name has no `*`.
    pub types: Vec<Type>,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    /// All of the declaration before the name.
    pub c: &'static str,
    pub name: &'static str,
}

pub const CONTEXT: Parameter = Parameter { c: "shmem_ctx_t ", name: "ctx" };

/// One C function.
pub struct Routine<'a> {
    pub name: String,
    pub family: &'a Family,
    pub element: Option<Type>,
    pub is_twin: bool,
}

impl Family {
    pub fn name(&self, element: Option<Type>, is_twin: bool) -> String {
        let name = self.pattern.replace('*', element.map_or("", |element| element.name));
        if is_twin { name.replacen("shmem_", "shmem_ctx_", 1) } else { name }
    }

    pub fn routines(&self) -> Vec<Routine<'_>> {
        let elements = self.types.iter().copied().map(Some).chain(self.types.is_empty().then_some(None));
        let routine = |element, is_twin| Routine { name: self.name(element, is_twin), family: self, element, is_twin };
        let both = elements.flat_map(|element| [routine(element, false), routine(element, true)]);
        both.filter(|routine| self.has_twins || !routine.is_twin).collect()
    }

    /// The family with another name, and the sets that follow the word `for`.
    fn renamed(&self, pattern: &'static str, sets: &str) -> Self {
        let sets = || sets.split_whitespace();
        Self {
            pattern,
            types: sets().filter(|&set| set != "plain").flat_map(types::set).collect(),
            is_generic: pattern.starts_with("shmem_*_") && !sets().any(|set| set == "plain"),
            // These names were deprecated as contexts came.
            has_twins: self.uses_context && !sets().any(|set| set.starts_with("old_")),
            ..self.clone()
        }
    }
}

impl Routine<'_> {
    pub fn parameters(&self) -> impl Iterator<Item = Parameter> {
        self.is_twin.then_some(CONTEXT).into_iter().chain(self.family.parameters.iter().copied())
    }
}

/// Cuts a declaration before its name. The name may hold a `*`, but does not begin with one.
fn cut(declaration: &'static str) -> Parameter {
    let name = declaration.rsplit(' ').next().unwrap_or_default().trim_start_matches('*');
    Parameter { c: &declaration[..declaration.len() - name.len()], name }
}

fn parse(line: &'static str) -> Option<Family> {
    let (declaration, body) = line.split_once(" = ")?;
    let (head, rest) = declaration.split_once('(')?;
    let (list, tail) = rest.split_once(')')?;
    let (sets, head) = (tail.trim_end_matches(" with ctx"), cut(head));
    let family = Family {
        pattern: head.name,
        result: head.c,
        parameters: list.split(", ").filter(|&each| each != "void" && each != "...").map(cut).collect(),
        variadic: list.ends_with("..."),
        body,
        uses_context: sets != tail,
        has_twins: false,
        is_generic: false,
        types: Vec::new(),
    };
    Some(family.renamed(head.name, sets.trim_start_matches(" for")))
}

pub fn families() -> Vec<Family> {
    let mut families: Vec<Family> = Vec::new();
    for line in include_str!("../routines.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match families.last().filter(|_| line.starts_with(' ')).cloned() {
            Some(last) => {
                let (names, sets) = line.split_once(" for ").unwrap_or((line, ""));
                families.extend(names.split_whitespace().map(|name| last.renamed(name, sets)));
            }
            None => families.push(parse(line).unwrap_or_else(|| panic!("routines.txt has the bad line {line:?}"))),
        }
    }
    families
}
