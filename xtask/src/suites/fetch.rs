//! Gets packages with the registries' own clients, and changes nothing outside the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Site, step};

/// Runs `apt-get` in `folder`, with the machine's Debian sources and their source packages, and lists of its own.
pub fn apt_get(site: &Site, folder: &Path, arguments: &[&str]) -> Result<()> {
    let state = site.scratch("apt")?;
    for part in ["lists/partial", "cache/archives/partial", "sources"] {
        fs::create_dir_all(state.join(part))?;
    }
    let parts = fs::read_dir("/etc/apt/sources.list.d").into_iter().flatten().flatten().map(|entry| entry.path());
    for (index, file) in parts.chain(["/etc/apt/sources.list".into()]).enumerate() {
        if let (Ok(text), Some(name)) = (fs::read_to_string(&file), file.file_name()) {
            fs::write(state.join(format!("sources/{index}-{}", name.display())), with_source_packages(&text))?;
        }
    }
    let apt_get = || {
        let mut command = Command::new("apt-get");
        command.current_dir(folder).args(["-o", "Dir::Etc::SourceList=/dev/null"]);
        for (key, part) in [("Etc::SourceParts", "sources"), ("State::Lists", "lists"), ("Cache", "cache")] {
            command.arg("-o").arg(format!("Dir::{key}={}", state.join(part).display()));
        }
        command
    };
    step(apt_get().arg("update"))?;
    step(apt_get().args(arguments))
}

/// A file of apt sources, in either format, with source packages turned on.
fn with_source_packages(sources: &str) -> String {
    let convert = |line: &str| match line.trim().split_once([' ', '\t', ':']) {
        Some(("deb", rest)) => format!("deb {rest}\ndeb-src {rest}\n"),
        Some((key, _)) if key.eq_ignore_ascii_case("types") => "Types: deb deb-src\n".into(),
        _ => format!("{line}\n"),
    };
    sources.lines().map(convert).collect()
}

/// An environment of packages from conda-forge, kept in the cache under `name`.
pub fn conda(site: &Site, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let create = |folder: &Path| {
        let mut micromamba = Command::new("micromamba");
        step(micromamba.args(["create", "-y", "-c", "conda-forge"]).args(packages).arg("-p").arg(folder.join("env")))
    };
    Ok(site.cached(name, create)?.join("env"))
}

/// The file in `folder` whose name contains `part`.
pub fn downloaded(folder: &Path, part: &str) -> Result<PathBuf> {
    let entry = fs::read_dir(folder)?.flatten().find(|entry| entry.file_name().to_string_lossy().contains(part));
    Ok(entry.with_context(|| format!("the download left no file like {part} in {}", folder.display()))?.path())
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_formats_of_sources_gain_source_packages() {
        let convert = super::with_source_packages;
        assert_eq!(convert("# deb a\r\ndeb\tfile:/a b c"), "# deb a\ndeb file:/a b c\ndeb-src file:/a b c\n");
        assert_eq!(convert("Types: deb\nSuites: b\n\n"), "Types: deb deb-src\nSuites: b\n\n");
    }
}
