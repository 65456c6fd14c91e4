//! The compiler wrappers: the system's compiler, with Striate's header and library added.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::modules::Modules;
use crate::print;

/// Set for the compiler, to catch one that is this wrapper again.
const INSIDE: &str = "STRIATE_WRAPPING";
/// Its value for a compiler that only answers a question of ours, or builds the Fortran modules.
const ASKED: &str = "asked";
/// With one of these the compiler stops before it links.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

/// One argument. It is shown with only its value quoted, as in `-I"/a b"`, which is the form that CMake reads.
struct Word {
    flag: &'static str,
    value: OsString,
}

fn word(flag: &'static str, value: impl Into<OsString>) -> Word {
    Word { flag, value: value.into() }
}

/// Becomes the compiler, or prints what was asked about it.
pub fn run(language: Language, arguments: Vec<OsString>, prefix: &Path) -> Result<u8> {
    let (variables, options, default): (&[&str], &[&str], _) = match language {
        Language::C => (&["MPICH_CC"], &["-cc="], "cc"),
        Language::Cxx => (&["MPICH_CXX"], &["-cxx="], "c++"),
        Language::Fortran => (&["MPICH_FC", "MPICH_F90", "MPICH_F77"], &["-fc=", "-f90=", "-f77="], "gfortran"),
    };
    let (variable, is_fortran) = (variables[0], language == Language::Fortran);
    let mut compiler = variables.iter().find_map(std::env::var_os).unwrap_or_default();
    let (mut question, mut passed, mut standard_abi) = (None, Vec::new(), false);
    for argument in arguments {
        let text = argument.to_str().unwrap_or_default();
        let name = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or_default().replace('_', "-");
        if let Some(named) = options.iter().find_map(|option| text.strip_prefix(option)) {
            compiler = named.into();
        } else if name == "mpi-abi" {
            standard_abi = true;
        } else if ["show", "compile-info", "link-info", "showme"].contains(&name.as_str())
            || name.starts_with("showme:")
            || is_fortran && name == "install-modules"
        {
            question = Some(name);
        } else {
            passed.push(argument);
        }
    }

    ensure!(!(is_fortran && standard_abi), "the Fortran interface has only MPICH's ABI; leave out -mpi-abi");
    // `exec` keeps the process id, so meeting our own means that no real compiler came between.
    let own = std::process::id().to_string();
    let inside = std::env::var(INSIDE).unwrap_or_default();
    ensure!(inside != own && inside != ASKED, "{variable} names this wrapper; name a real compiler");
    let compiler = split_command(&compiler, default);
    let missing = || format!("cannot run the compiler {:?} (install it, or name another in {variable})", compiler[0]);
    let invocation = |mark: &str| {
        // The modules are built in another folder.
        let path = std::path::absolute(&compiler[0]).ok().filter(|_| compiler[0].as_bytes().contains(&b'/'));
        let mut command = Command::new(path.as_deref().map_or(&*compiler[0], Path::as_os_str));
        command.args(&compiler[1..]).env(INSIDE, mark);
        command
    };
    let modules = || Modules::new(prefix, || invocation(ASKED)).with_context(missing);

    let (include, lib) = (prefix.join("include"), prefix.join("lib"));
    let compile = || -> Result<Vec<Word>> {
        let mut words = vec![word("-I", &include)];
        words.extend(standard_abi.then(|| word("-DMPI_ABI", "")));
        if is_fortran {
            let modules = modules()?;
            words.splice(..0, modules.folder()?.map(|folder| word("-I", folder)));
            words.extend(modules.flags().iter().map(|flag| word(flag, "")));
        }
        Ok(words)
    };
    let libraries: &[&str] = match (is_fortran, standard_abi) {
        (true, _) => &["-lmpifort", "-lmpi"],
        (_, true) => &["-lmpi_abi"],
        _ => &["-lmpi"],
    };
    let link = || {
        // `-Wl,` would split the path at a comma.
        let rpath = match lib.as_os_str().as_bytes().contains(&b',') {
            false => vec![word("-Wl,-rpath", ""), word("-Wl,", &lib)],
            true => vec![word("-Xlinker", ""), word("-rpath", ""), word("-Xlinker", ""), word("", &lib)],
        };
        [word("-L", &lib)]
            .into_iter()
            .chain(rpath)
            .chain(libraries.iter().map(|name| word(name, "")))
            .collect::<Vec<_>>()
    };
    let links = match question.as_deref() {
        Some("showme:compile") => return show(&compile()?),
        Some("showme:link") => return show(&link()),
        Some("showme:incdirs") => {
            let folders = compile()?.into_iter().filter(|each| each.flag == "-I");
            return show(&folders.map(|each| word("", each.value)).collect::<Vec<_>>());
        }
        Some("install-modules") => return modules()?.install().map(|()| 0),
        Some("showme:libdirs") => return show(&[word("", &lib)]),
        Some("showme:version") => return show(&[word("Striate ", env!("CARGO_PKG_VERSION"))]),
        Some("compile-info") => false,
        Some("link-info") => true,
        Some(other) if other.starts_with("showme:") => anyhow::bail!("unknown option -{other}"),
        _ if passed.iter().any(|argument| NO_LINK.iter().any(|flag| argument == flag)) => false,
        Some(_) => true,
        // With no input, as in `mpicc -v`, a library would make the compiler link an empty program.
        None => passed.iter().any(|a| a == "-" || !a.as_bytes().starts_with(b"-") || a.as_bytes().starts_with(b"-l")),
    };

    // Our folders come before the user's, in which another MPI may lie; the library must follow the objects.
    let mut words = compile()?;
    let mut link = if links { link() } else { Vec::new() };
    let library = link.split_off(link.len().saturating_sub(libraries.len()));
    words.extend(link.into_iter().chain(passed.into_iter().map(|argument| word("", argument))).chain(library));
    if question.is_some() {
        return show(&compiler.iter().map(|part| word("", part)).chain(words).collect::<Vec<_>>());
    }
    let words = words.iter().map(|word| [OsStr::new(word.flag), &word.value].into_iter().collect::<OsString>());
    Err(invocation(&own).args(words).exec()).with_context(missing)
}

/// A compiler is a file, whose name may have spaces, or else words such as `ccache gcc`.
fn split_command(command: &OsStr, default: &str) -> Vec<OsString> {
    if Path::new(command).is_file() {
        return vec![command.into()];
    }
    let parts = command.as_bytes().split(u8::is_ascii_whitespace).filter(|part| !part.is_empty());
    let words: Vec<OsString> = parts.map(|part| OsStr::from_bytes(part).into()).collect();
    if words.is_empty() { vec![default.into()] } else { words }
}

/// Prints words so that a shell reads them back unchanged.
fn show(words: &[Word]) -> Result<u8> {
    let quoted = |Word { flag, value }: &Word| {
        let (mut shown, bytes) = (flag.as_bytes().to_vec(), value.as_bytes());
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(byte) || !byte.is_ascii();
        if bytes.iter().all(is_plain) && !(flag.is_empty() && bytes.is_empty()) {
            shown.extend(bytes);
        } else {
            shown.push(b'"');
            for &byte in bytes {
                shown.extend(b"\"\\$`".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
            }
            shown.push(b'"');
        }
        shown
    };
    let mut line = words.iter().map(quoted).collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    print(&line)
}
