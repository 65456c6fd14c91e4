//! Shell completions and manual pages, made from the command's own help.

use std::path::Path;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use clap_complete::Shell;

use crate::Arguments;

/// `mpiexec` as its help describes it. Its own parser takes one dash or two.
fn mpiexec() -> Command {
    let mut command = Command::new("mpiexec").disable_help_flag(true);
    for line in striate_launch::HELP.lines().filter(|line| line.starts_with("  -")) {
        let (spellings, help) = line.trim().split_once("  ").unwrap_or((line, ""));
        let takes_value =
            spellings.split_whitespace().any(|word| word.chars().all(|letter| letter.is_ascii_uppercase()));
        let names =
            spellings.split([' ', ',']).filter(|word| word.starts_with('-')).map(|word| word.trim_start_matches('-'));
        for name in names.filter(|name| name.len() > 1) {
            let action = if takes_value { ArgAction::Set } else { ArgAction::SetTrue };
            if command.get_arguments().all(|known| known.get_id() != name) {
                command = command.arg(Arg::new(name).long(name).action(action).help(help.trim()));
            }
        }
    }
    command.arg(Arg::new("PROGRAM").num_args(1..).trailing_var_arg(true).value_hint(ValueHint::CommandWithArguments))
}

/// The visible part of `striate`.
fn striate() -> Command {
    let all = Arguments::command();
    let visible =
        all.get_subcommands().filter(|command| !command.is_hide_set()).map(|command| match command.get_name() {
            "run" => mpiexec().name("run").about(command.get_about().cloned().unwrap_or_default()),
            _ => command.clone(),
        });
    let about = all.get_about().cloned().unwrap_or_default();
    Command::new("striate").version(env!("CARGO_PKG_VERSION")).about(about).subcommands(visible)
}

fn script(shell: Shell, mut command: Command) -> Vec<u8> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    script
}

/// The script that completes `striate` in a shell.
pub fn completions(shell: Shell) -> Vec<u8> {
    script(shell, striate())
}

/// Writes all completions and pages where shells and `man` look for them under a prefix's `share`.
pub fn write_all(share: &Path) -> Result<()> {
    let write = |file: String, bytes: &[u8]| {
        let path = share.join(file);
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, bytes));
        written.with_context(|| format!("cannot write {}", path.display()))
    };
    for command in [striate(), mpiexec()] {
        let name = command.get_name();
        write(format!("bash-completion/completions/{name}"), &script(Shell::Bash, command.clone()))?;
        write(format!("zsh/site-functions/_{name}"), &script(Shell::Zsh, command.clone()))?;
        write(format!("fish/vendor_completions.d/{name}.fish"), &script(Shell::Fish, command.clone()))?;
    }
    let mut root = striate().disable_help_subcommand(true);
    root.build();
    for command in root.get_subcommands().chain([&root]) {
        let (manual, mut page) = (clap_mangen::Man::new(command.clone()), Vec::new());
        manual.render(&mut page)?;
        write(format!("man/man1/{}", manual.get_filename()), &page)?;
    }
    // Its help has more than a list of options can hold.
    let help = striate_launch::HELP.replace('\\', "\\e").replace('-', "\\-").replace('\n', "\n\\&");
    let page = format!(
        ".TH MPIEXEC 1\n.SH NAME\nmpiexec, mpirun \\- start the ranks of a job\n.SH DESCRIPTION\n.nf\n{help}\n"
    );
    ["mpiexec", "mpirun", "striate-run"]
        .iter()
        .try_for_each(|name| write(format!("man/man1/{name}.1"), page.as_bytes()))
}
