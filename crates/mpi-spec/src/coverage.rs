//! Generates the page that says which functions are built.

use crate::bodies::Bodies;
use crate::table::{Form, functions};

const WIDTH: usize = 120;

/// The groups of functions, each with the starts of its names. A function is in the first that fits.
const GROUPS: [(&str, &[&str]); 8] = [
    ("MPICH's extensions", &["MPIX_"]),
    ("Tool interface", &["MPI_T_"]),
    ("Files", &["MPI_File_", "MPI_Register_datarep"]),
    ("Windows", &["MPI_Win_"]),
    ("Datatypes and packing", &["MPI_Type_", "MPI_Pack", "MPI_Unpack"]),
    (
        "Communicators, groups and topologies",
        &["MPI_Comm_", "MPI_Group_", "MPI_Inter", "MPI_Cart", "MPI_Graph", "MPI_Dist"],
    ),
    ("Sessions and info objects", &["MPI_Session_", "MPI_Info_"]),
    ("Messages, collectives, remote access and the rest", &["MPI_"]),
];

/// The text of `docs/coverage.md`.
pub fn coverage(bodies: &Bodies) -> String {
    let mut rest: Vec<_> = functions().into_iter().filter(|function| !function.callback).collect();
    rest.sort_by_key(|function| function.name);
    let mut table = String::from("| group | functions | built |\n|---|---|---|\n");
    let mut lists = String::new();
    for (title, starts) in GROUPS {
        let group = rest.extract_if(.., |function| starts.iter().any(|start| function.name.starts_with(start)));
        let (built, missing): (Vec<_>, Vec<_>) = group.partition(|function| bodies.of(function, Form::Int).is_some());
        table += &format!("| {title} | {} | {} |\n", built.len() + missing.len(), built.len());
        lists += &format!("\n## {title}\n");
        for (lead, list) in [("Built:", built), ("Not built:", missing)].iter().filter(|(_, list)| !list.is_empty()) {
            let names = list.iter().map(|function| format!("`{}`", function.name));
            lists += &format!("\n{}\n", wrap(&[lead.to_string()].into_iter().chain(names).collect::<Vec<_>>()));
        }
    }
    format!(
        "# Coverage of MPI\n\n\
         Each function is also exported under its `PMPI_` name and, where MPI 5.0 has one, in its large-count `_c` form. One\n\
         that is not built raises `MPI_ERR_UNSUPPORTED_OPERATION` with its name, so a program that imports it still loads.\n\n\
         To regenerate this page: `cargo run -p striate-mpi-spec --example coverage > docs/coverage.md`\n\n{table}{lists}"
    )
}

fn wrap(words: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(word.clone()),
        }
    }
    lines.join("\n")
}
