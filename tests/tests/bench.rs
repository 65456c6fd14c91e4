//! `striate bench`, completions and manual pages.

use striate_tests::{Run, command, prefix, tool};

#[test]
fn the_benchmark_moves_all_its_data_rightly() {
    let table = tool("striate").args(["bench", "-n", "3", "--milliseconds", "0"]).run().success();
    assert!(["16 MiB", "22/22 matrix", "alltoall"].iter().all(|words| table.contains(words)), "{table}");
    let part = tool("striate").args(["bench", "collectives", "--milliseconds", "0", "--", "-l"]).run().success();
    assert!(part.contains("[0] barrier") && !part.contains("matrix"), "{part}");
}

#[test]
fn bash_completes_commands_and_options() {
    for (name, line, wanted) in [("striate", "striate ben", "bench\n"), ("mpiexec", "mpiexec --sur", "--survive\n")] {
        let script =
            r#"source "$0"; COMP_WORDS=($2) COMP_CWORD=1; "_$1" "$1" "${COMP_WORDS[1]}" "$1"; echo $COMPREPLY"#;
        let file = prefix().join("share/bash-completion/completions").join(name);
        assert_eq!(command("bash").args(["-c", script]).arg(file).args([name, line]).run().success(), wanted);
    }
}

#[test]
fn each_command_has_a_page() {
    for (page, words) in [("striate", "striate\\-trace"), ("striate-bench", "milliseconds"), ("mpiexec", "survive")] {
        let text = std::fs::read_to_string(prefix().join(format!("share/man/man1/{page}.1"))).unwrap();
        assert!(text.contains(".TH") && text.contains(words), "{text}");
    }
}
