//! The program that `cargo xtask fuzz` runs for each target. Without libFuzzer it only checks the files that it is given.

#![cfg_attr(feature = "libfuzzer", no_main)]

use std::path::Path;
use std::sync::LazyLock;

use striate_fuzz::{TARGETS, Target};

/// The target that `FUZZ_TARGET` names. If it names none, the program lists them and exits.
static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(2)
    })
});

/// Puts the seeds into the folder that `FUZZ_CORPUS` names.
fn sow() {
    let (seeds, folder) = ((CHOSEN.seeds)(), std::env::var_os("FUZZ_CORPUS"));
    let Some(folder) = folder else { return };
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("the corpus is writable");
    }
}

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    CHOSEN.check(input);
});

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    sow();
    for file in std::env::args_os().skip(1) {
        let verdict = if CHOSEN.check(&std::fs::read(&file)?) { "accepted" } else { "refused" };
        println!("{}: {verdict}", file.display());
    }
    Ok(())
}
