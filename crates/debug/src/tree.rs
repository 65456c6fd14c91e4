//! Joins the ranks' backtraces into one tree, from `main` inwards.

use std::fmt::Write;

use crate::Ranks;
use crate::mi::Value;

/// The innermost frames that are asked for. It bounds the tree's depth too.
pub const DEEPEST: usize = 500;
/// Where Rust programs, which call no MPI function, enter the library's insides.
const INSIDES: [&str; 3] = ["striate_engine::", "striate_shm::", "striate_io::"];

#[derive(Default)]
pub struct Tree {
    frame: String,
    ranks: Ranks,
    children: Vec<Tree>,
}

/// The frames of gdb's `stack`, outermost first. Unless `whole`, they end where the program enters the library.
pub fn frames(stack: &Value, whole: bool) -> Vec<String> {
    let listed: Vec<_> = stack.members().map(|(_, frame)| frame).collect();
    let mut frames = Vec::from_iter((listed.len() >= DEEPEST).then(|| "(more frames)".to_owned()));
    for frame in listed.into_iter().rev() {
        let function = frame.text("func").unwrap_or("??");
        // gdb picks either name of an entry point.
        let function = function.strip_prefix('P').filter(|name| name.starts_with("MPI_")).unwrap_or(function);
        let is_ours = frame
            .text("from")
            .or(frame.text("file"))
            .is_none_or(|file| !file.ends_with(".c") && !file.ends_with(".cpp"));
        if !whole && is_ours && function.starts_with("MPI_") {
            frames.push(function.into());
            break;
        } else if !whole && INSIDES.iter().any(|start| function.starts_with(start)) {
            frames.push("(inside Striate)".into());
            break;
        }
        frames.push(match (frame.text("file").zip(frame.text("line")), frame.text("from")) {
            (Some((file, line)), _) => format!("{function} at {file}:{line}"),
            (None, Some(library)) => format!("{function} in {}", library.rsplit('/').next().unwrap_or(library)),
            (None, None) => function.into(),
        });
    }
    let folded = frames.chunk_by(PartialEq::eq).map(|same| match same.len() {
        1 => same[0].clone(),
        count => format!("{} ({count} times)", same[0]),
    });
    folded.collect()
}

impl Tree {
    pub fn add(&mut self, rank: u32, frames: Vec<String>) {
        let mut node = self;
        node.ranks.0.insert(rank);
        for frame in frames {
            let at = node.children.iter().position(|child| child.frame == frame).unwrap_or_else(|| {
                node.children.push(Self { frame, ..Self::default() });
                node.children.len() - 1
            });
            node = &mut node.children[at];
            node.ranks.0.insert(rank);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        match &self.children[..] {
            [] => {}
            [only] if only.ranks == self.ranks => only.write(&mut text, "", ""),
            _ => self.write(&mut text, "", ""),
        }
        text
    }

    /// The frames that all of a node's ranks share stand one under another, and branches hang below them.
    fn write(&self, text: &mut String, first: &str, later: &str) {
        let label = format!("[{}] ", self.ranks);
        let _ = writeln!(text, "{}", format!("{first}{label}{}", self.frame).trim_end());
        let (mut node, later) =
            (self, later.to_owned() + &" ".repeat(if self.frame.is_empty() { 1 } else { label.len() }));
        while let [only] = &node.children[..]
            && only.ranks == node.ranks
        {
            let _ = writeln!(text, "{later}{}", only.frame);
            node = only;
        }
        for (at, child) in node.children.iter().enumerate() {
            let (branch, stem) = if at + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.write(text, &format!("{later}{branch}"), &format!("{later}{stem}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(stacks: &[&str]) -> String {
        let mut tree = Tree::default();
        (0..).zip(stacks).for_each(|(rank, stack)| tree.add(rank, stack.split(' ').map(String::from).collect()));
        tree.text()
    }

    #[test]
    fn shared_frames_appear_once() {
        let expected = "[0-3] main\n      f\n      ├─ [0,2] g\n      │        └─ [2] h\n      └─ [1] k\n";
        assert_eq!(tree(&["main f g", "main f k", "main f g h", "main f"]), expected);
        assert_eq!(tree(&["a", "b c"]), "[0-1]\n ├─ [0] a\n └─ [1] b\n        c\n");
    }
}
