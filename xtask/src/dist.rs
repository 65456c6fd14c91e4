//! Packs an installed tree as a tarball, and as a wheel that pip unpacks into an environment's own `bin` and `lib`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::workspace;

/// The name and the version, as file names have them.
pub const RELEASE: &str = concat!("striate-", env!("CARGO_PKG_VERSION"));
const ARCH: &str = std::env::consts::ARCH;
const FOLDERS: [&str; 4] = ["bin", "include", "lib", "share"];
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// A file in a wheel.
struct Member {
    path: String,
    bytes: Vec<u8>,
    executable: bool,
}

impl Member {
    fn text(path: String, text: String) -> Self {
        Self { path, bytes: text.into_bytes(), executable: false }
    }
}

/// Packs the tree, whose folder is named [`RELEASE`], into the folder `out`, and gives the tarball's path.
pub fn tarball(tree: &Path, out: &Path) -> Result<PathBuf> {
    for name in LICENCES.into_iter().chain(["README.md"]) {
        fs::copy(workspace().join(name), tree.join(name))?;
    }
    let path = std::path::absolute(out.join(format!("{RELEASE}-linux-{ARCH}.tar.gz")))?;
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "--force-local", "-czf"]).arg(&path).arg(RELEASE);
    ensure!(tar.current_dir(tree.join("..")).status().context("cannot run tar")?.success(), "tar failed");
    Ok(path)
}

/// Packs the tree into the folder `out`, and gives the wheel's path.
pub fn wheel(tree: &Path, out: &Path) -> Result<PathBuf> {
    let mut members = Vec::new();
    for folder in FOLDERS.iter().filter(|folder| tree.join(folder).exists()) {
        collect(tree, Path::new(folder), &mut members)?;
    }
    let glibc = members.iter().map(|member| glibc_needed(&member.bytes)).max().unwrap_or_default();
    let (tag, info) = (format!("py3-none-manylinux_2_{glibc}_{ARCH}"), format!("{RELEASE}.dist-info"));
    let licences = LICENCES.map(|name| Ok((format!("licenses/{name}"), fs::read_to_string(workspace().join(name))?)));
    let wheel = format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n");
    for file in [Ok(("METADATA".into(), metadata()?)), Ok(("WHEEL".into(), wheel))].into_iter().chain(licences) {
        let (name, text): (String, _) = Result::<_>::with_context(file, || "cannot read a licence")?;
        members.push(Member::text(format!("{info}/{name}"), text));
    }
    let line = |Member { path, bytes, .. }: &Member| {
        format!("{path},sha256={},{}\n", URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)), bytes.len())
    };
    let record = members.iter().map(line).collect::<String>() + &format!("{info}/RECORD,,\n");
    members.push(Member::text(format!("{info}/RECORD"), record));

    let path = out.join(format!("{RELEASE}-{tag}.whl"));
    let mut zip = ZipWriter::new(File::create(&path).with_context(|| format!("cannot create {}", path.display()))?);
    for Member { path, bytes, executable } in members {
        zip.start_file(path, SimpleFileOptions::default().unix_permissions(if executable { 0o755 } else { 0o644 }))?;
        zip.write_all(&bytes)?;
    }
    zip.finish()?;
    Ok(path)
}

fn metadata() -> Result<String> {
    let files: String = LICENCES.iter().map(|name| format!("License-File: {name}\n")).collect();
    Ok(format!(
        "Metadata-Version: 2.4\nName: striate\nVersion: {}\nSummary: An MPI library that moves scattered data fast\n\
         License-Expression: {}\n{files}Description-Content-Type: text/markdown\n\n{}",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_LICENSE"),
        fs::read_to_string(workspace().join("README.md"))?
    ))
}

fn collect(tree: &Path, relative: &Path, members: &mut Vec<Member>) -> Result<()> {
    let (file, path) = (tree.join(relative), format!("{RELEASE}.data/data/{}", relative.display()));
    if let Ok(target) = fs::read_link(&file) {
        let executable = relative.starts_with("bin");
        members.extend(stand_in(relative, &target).map(|text| Member { executable, ..Member::text(path, text) }));
    } else if file.is_dir() {
        let mut names = fs::read_dir(&file)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort();
        names.iter().try_for_each(|name| collect(tree, &relative.join(name), members))?;
    } else {
        let executable = file.metadata()?.permissions().mode() & 0o100 != 0;
        members.push(Member { path, bytes: fs::read(&file)?, executable });
    }
    Ok(())
}

/// A wheel holds no links. A command becomes a script, and a name for the linker a script of the linker's. Names for
/// the loader are left out, since the launcher can redirect those.
fn stand_in(link: &Path, target: &Path) -> Option<String> {
    let (name, target) = (link.file_name()?.display(), target.display());
    if link.starts_with("bin") {
        return Some(format!(
            "#!/bin/sh\nself=$0\nif [ -L \"$self\" ]; then self=$(readlink -f \"$self\"); fi\n\
             exec \"${{self%/*}}/{target}\" --as={name} \"$@\"\n"
        ));
    }
    (link.extension()? == "so").then(|| format!("INPUT({target})\n"))
}

/// The highest minor version of glibc that a binary names.
fn glibc_needed(bytes: &[u8]) -> u32 {
    const MARK: &[u8] = b"\0GLIBC_2.";
    let after_marks = (0..bytes.len()).filter_map(|at| bytes[at..].strip_prefix(MARK));
    let minor = |rest: &[u8]| str::from_utf8(rest.split(|byte| !byte.is_ascii_digit()).next()?).ok()?.parse().ok();
    after_marks.filter_map(minor).max().unwrap_or_default()
}
