//! Generates the page that says which functions are built.

use crate::bodies::Bodies;
use crate::table::{Form, functions};

const WIDTH: usize = 120;

/// The text of `docs/coverage.md`.
pub fn coverage(bodies: &Bodies) -> String {
    let (built, missing): (Vec<_>, Vec<_>) = functions()
        .into_iter()
        .filter(|function| !function.callback)
        .partition(|function| bodies.of(function, Form::Int).is_some());
    let mut page = format!(
        "# Coverage of MPI\n\n\
         The library exports {} functions, each also under its `PMPI_` name and, where MPI 5.0 has one, in its\n\
         large-count `_c` form. {} are built. The others raise `MPI_ERR_UNSUPPORTED_OPERATION` with their name, so a\n\
         program that imports one still loads.\n\n\
         To regenerate this page: `cargo run -p striate-mpi-spec --example coverage > docs/coverage.md`\n",
        built.len() + missing.len(),
        built.len()
    );
    for (title, list) in [("Not built", missing), ("Built", built)] {
        let mut names: Vec<_> = list.iter().map(|function| format!("`{}`", function.name)).collect();
        names.sort();
        page += &format!("\n## {title}\n\n{}\n", wrap(&names));
    }
    page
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
