//! Prints `docs/coverage.md`.

use std::path::Path;

use striate_mpi_spec::{Bodies, coverage};

fn main() -> std::io::Result<()> {
    print!("{}", coverage(&Bodies::find(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../mpi/src"))?));
    Ok(())
}
