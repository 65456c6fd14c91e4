//! Holds both ABIs to an installed MPICH: the constants, the layouts, the signatures and the exported symbols.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use striate_mpi_spec::functions;

use super::report::{Outcome, Verdict};
use super::{Site, capture, fetch};

/// The first release with the standard ABI is 5.0.
pub const PACKAGE: &str = "mpich=5.0";

/// Each ABI's name, the flag that selects it, and its library.
const ABIS: [(&str, &str, &str); 2] =
    [("mpich", "-UMPI_ABI", "libmpi.so.12"), ("standard", "-DMPI_ABI", "libmpi_abi.so.1")];

const TYPES: &str = "Aint Count Offset Comm Datatype Errhandler File Group Info Message Op Request Session Win Status \
                     T_enum T_cvar_handle T_pvar_handle T_pvar_session T_event_registration T_event_instance \
                     T_cb_safety T_source_order";

pub fn run(site: &Site) -> Result<Vec<Outcome>> {
    let (mpich, scratch) = (fetch::conda(site, "abi", &[PACKAGE])?, site.scratch("abi/probes")?);
    let mut outcomes = Vec::new();
    for (abi, flag, library) in ABIS {
        let (ours, theirs) = (Header { prefix: &site.prefix, flag }, Header { prefix: &mpich, flag });
        let (names, declarations) = (ours.constants()?, ours.preprocessed("-P")?);
        let checks = [
            ("constants", missing(&theirs.constants()?, &names)),
            ("values and layouts", differences(&theirs.facts(&names, &scratch)?, &ours.facts(&names, &scratch)?)),
            ("signatures", theirs.conflicts(&declarations, &scratch)?),
            ("symbols", differences(&symbols(&mpich, library)?, &symbols(&site.prefix, library)?)),
        ];
        outcomes.extend(checks.map(|(check, faults)| Outcome {
            test: format!("{abi} {check}"),
            verdict: if faults.is_empty() { Verdict::Passed } else { Verdict::Failed(faults) },
        }));
    }
    Ok(outcomes)
}

fn output_of(command: &mut Command) -> Result<String> {
    let (succeeded, text) = capture(command)?;
    ensure!(succeeded, "{command:?} failed:\n{text}");
    Ok(text)
}

fn missing(wanted: &BTreeSet<String>, found: &BTreeSet<String>) -> String {
    wanted.difference(found).map(|item| format!("only in MPICH: {item}\n")).collect()
}

fn differences(theirs: &BTreeSet<String>, ours: &BTreeSet<String>) -> String {
    ours.difference(theirs).map(|item| format!("only in Striate: {item}\n")).collect::<String>()
        + &missing(theirs, ours)
}

/// The functions and variables of the standard that a library exports.
fn symbols(prefix: &Path, library: &str) -> Result<BTreeSet<String>> {
    let listing = output_of(Command::new("nm").args(["-D", "--defined-only"]).arg(prefix.join("lib").join(library)))?;
    let names = listing.split_whitespace().filter(|word| word.starts_with("MPI_") || word.starts_with("PMPI_"));
    // MPICH's library for the standard ABI has the removed functions, and lacks their twins.
    let removed: Vec<_> =
        functions().iter().filter(|function| function.removed).map(|function| function.name).collect();
    Ok(names.filter(|name| !removed.contains(&&name[1..])).map(String::from).collect())
}

/// One library's `mpi.h`, for one ABI.
struct Header<'a> {
    prefix: &'a Path,
    flag: &'static str,
}

impl Header<'_> {
    fn cc(&self) -> Command {
        let mut cc = Command::new("cc");
        cc.args([self.flag, "-include", "mpi.h", "-I"]).arg(self.prefix.join("include"));
        cc
    }

    fn preprocessed(&self, option: &str) -> Result<String> {
        output_of(self.cc().args(["-E", option, "-xc", "/dev/null"]))
    }

    /// The names of the macros that have a value, and of the enumerators.
    fn constants(&self) -> Result<BTreeSet<String>> {
        let (macros, code) = (self.preprocessed("-dM")?, self.preprocessed("-P")?);
        let defined = macros.lines().filter_map(|line| line.strip_prefix("#define ")?.trim_end().split_once(' '));
        let bodies =
            code.split("enum ").skip(1).filter_map(|rest| rest.split(';').next()?.split_once('{')?.1.split('}').next());
        let listed = bodies.flat_map(|body| body.split(',')).filter_map(|item| item.split('=').next());
        let names = defined.map(|(name, _)| name).chain(listed.map(str::trim));
        let is_constant =
            |name: &&str| name.starts_with("MPI_") && !name.contains(|c: char| c.is_lowercase() || c == '(');
        // These guard MPICH's headers, number its functions for a profiling interface of its own, or pad its enums.
        let is_standard = |name: &&str| {
            let guards = ["_INCLUDED", "_DEFINED", "MPI_ABI"].iter().any(|end| name.ends_with(end));
            let numbers = name.ends_with("_T") && !macros.contains(&format!("#define {name} "));
            let pads = name.starts_with("MPI_T_") && name.ends_with("_INVALID") && !name.contains("_ERR_");
            !(guards || numbers || pads)
        };
        Ok(names.filter(is_constant).filter(is_standard).map(String::from).collect())
    }

    /// The value and the size of each constant, and the layout of each type, as a compiled program sees them.
    fn facts(&self, constants: &BTreeSet<String>, scratch: &Path) -> Result<BTreeSet<String>> {
        let mut facts: Vec<String> = Vec::new();
        // A value that is an address is held by the symbols.
        let has_address = |name: &str| name.ends_with("_SPEC") || self.flag == ABIS[0].1 && name.ends_with("DUP_FN");
        for name in constants.iter().filter(|name| !has_address(name)) {
            facts.extend([name.clone(), format!("sizeof({name})")]);
        }
        for name in TYPES.split_whitespace() {
            facts.extend([format!("sizeof(MPI_{name})"), format!("_Alignof(MPI_{name})")]);
        }
        facts.extend(["SOURCE", "TAG", "ERROR"].map(|field| format!("offsetof(MPI_Status, MPI_{field})")));
        let mut program = String::from("#include <stddef.h>\n#include <stdio.h>\nint main(void) {\n");
        facts.iter().try_for_each(|fact| writeln!(program, "printf(\"{fact} = %lld\\n\", (long long)({fact}));"))?;
        fs::write(scratch.join("facts.c"), program + "}\n")?;
        output_of(self.cc().args(["facts.c", "-o", "facts"]).current_dir(scratch))?;
        Ok(output_of(&mut Command::new(scratch.join("facts")))?.lines().map(String::from).collect())
    }

    /// What the compiler says when another header's functions are declared again after this one's.
    fn conflicts(&self, other: &str, scratch: &Path) -> Result<String> {
        let functions: Vec<_> = other.lines().filter(|line| line.contains(" PMPI_") && line.ends_with(");")).collect();
        ensure!(functions.len() > 500, "only {} declarations were found in the header", functions.len());
        // MPICH has macros for some, and a name in brackets escapes those.
        let escaped = functions.iter().map(|line| line.replacen('(', ")(", 1).replacen(" PMPI_", " (PMPI_", 1));
        fs::write(scratch.join("again.c"), escaped.collect::<Vec<_>>().join("\n"))?;
        let (agree, complaints) = capture(self.cc().args(["-fsyntax-only", "again.c"]).current_dir(scratch))?;
        Ok(if agree { String::new() } else { complaints })
    }
}
