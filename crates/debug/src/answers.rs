//! Merges the answers of ranks that say the same.

use std::collections::BTreeMap;

use crate::Ranks;

/// Each distinct answer once, behind the ranks that gave it. Empty answers are left out.
pub fn merge(answers: impl IntoIterator<Item = (u32, String)>) -> String {
    let mut groups = BTreeMap::<String, Ranks>::new();
    for (rank, text) in answers {
        groups.entry(plain(&text)).or_default().0.insert(rank);
    }
    let mut groups: Vec<_> =
        groups.into_iter().filter(|(text, _)| !text.is_empty()).map(|(text, ranks)| (ranks, text)).collect();
    groups.sort();
    let width = groups.iter().map(|(ranks, _)| ranks.to_string().len()).max().unwrap_or(0).min(16) + 2;
    let block = |(ranks, text): &(Ranks, String)| {
        format!("{:width$} {}\n", format!("[{ranks}]"), text.replace('\n', &format!("\n{:width$} ", "")))
    };
    groups.iter().map(block).collect()
}

/// Takes out of gdb's words what differs between ranks by chance.
fn plain(text: &str) -> String {
    const CHATTER: [&str; 5] =
        ["[Switching to ", "[Thread debugging ", "Using host libthread_db", "Continuing.", "Run till exit"];
    let lines =
        text.lines().filter(|line| !line.trim().is_empty() && !CHATTER.iter().any(|start| line.starts_with(start)));
    lines.map(plain_line).collect::<Vec<_>>().join("\n")
}

fn plain_line(line: &str) -> String {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    // gdb names the main thread only once a rank has had others.
    if let Some((_, rest)) = line.strip_prefix("Thread 1 \"").and_then(|rest| rest.split_once("\" ")) {
        return rest.strip_prefix("hit ").map_or_else(|| format!("Program {rest}"), String::from);
    }
    // A place in the history of values, and the address of a frame.
    for (start, end, kept) in
        [("$", " = ", ""), ("Value returned is $", " = ", "Value returned is "), ("0x", " in ", "")]
    {
        if let Some((_, rest)) =
            line.strip_prefix(start).and_then(|rest| rest.split_once(end)).filter(|(middle, _)| is_number(middle))
        {
            return format!("{kept}{rest}");
        }
    }
    match line.split_once(" at 0x").and_then(|(what, rest)| Some((what, rest.split_once(": ")?))) {
        Some((what, (address, place))) if what.contains("reakpoint ") && is_number(address) => {
            format!("{what}: {place}")
        }
        _ => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(answers: &[&str]) -> String {
        merge((0..).zip(answers.iter().map(|text| text.to_string())))
    }

    #[test]
    fn like_answers_merge_and_others_do_not() {
        assert_eq!(merged(&["$1 = 7\n", "$1 = 8\n", "$4 = 7\n", ""]), "[0,2] 7\n[1]   8\n");
        assert_eq!(merged(&["$1 = 0x10", "$1 = 0x20"]), "[0] 0x10\n[1] 0x20\n");
        let set = ["Breakpoint 3 at 0x55a1: file a.c, line 4.", "Breakpoint 3 at 0x56b1: file a.c, line 4."];
        assert_eq!(merged(&set), "[0-1] Breakpoint 3: file a.c, line 4.\n");
        let hit = [
            "\nBreakpoint 3, f ()\n4\tx;\n",
            "[Switching to Thread 0x7f]\n\nThread 1 \"a\" hit Breakpoint 3, f ()\n4\tx;\n",
        ];
        assert_eq!(merged(&hit), "[0-1] Breakpoint 3, f ()\n      4\tx;\n");
    }
}
