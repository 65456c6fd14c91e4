//! Says in words and a picture what a layout is, and how it will be moved. The text is short whatever the layout.

mod kernels;
mod picture;
mod search;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use crate::layout::{Body, Node};
use crate::{Datatype, Layout, Result};

/// How many loops a summary names, and how many blocks or parts an explanation lists.
const SHOWN: usize = 6;

impl Layout {
    /// The simplified form in one short line, outermost loop first: `128 x 16 B, stride 1024`.
    pub fn summary(&self) -> String {
        let nest = &self.0.nest;
        let size = nest.body.measures().size;
        let body = match &nest.body {
            Body::Run(0) => return "empty".into(),
            Body::Run(_) if nest.loops.is_empty() => return format!("{size} B, contiguous"),
            Body::Run(_) => format!("{size} B"),
            Body::Blocks(blocks) => format!("{size} B in {} blocks", blocks.len()),
            Body::Parts(parts) => format!("{size} B in {} parts", parts.list.len()),
        };
        let loops = || nest.loops.iter().rev().take(SHOWN);
        let more = (nest.loops.len() > SHOWN).then(|| "...".to_owned());
        let counts: Vec<_> = loops().map(|each| each.count.to_string()).chain(more.clone()).collect();
        let strides: Vec<_> = loops().map(|each| each.stride.to_string()).chain(more).collect();
        match &strides[..] {
            [] => body,
            [stride] => format!("{} x {body}, stride {stride}", counts[0]),
            _ => format!("{} x {body}, strides {}", counts.join(" x "), strides.join(", ")),
        }
    }

    /// Some lines for a person: the size, the bounds, the simplified form, the kernel and a picture of the bytes.
    pub fn explain(&self) -> String {
        let bounds = wide(self.bounds());
        let facts = line("size", format!("{} B", self.size())) + &line("bounds", span(&bounds, "extent"));
        facts + &self.form_and_picture(bounds)
    }

    fn form_and_picture(&self, frame: Range<i128>) -> String {
        let nest = &self.0.nest;
        let mut form = vec![self.summary()];
        let at = |offset: isize| offset as i128 + nest.offset as i128;
        let total = match &nest.body {
            Body::Run(_) => {
                form[0].extend((nest.offset != 0).then(|| format!(", from byte {}", nest.offset)));
                0
            }
            Body::Blocks(blocks) => {
                form.extend(blocks.iter().take(SHOWN).map(|run| format!("  at {}: {} B", at(run.offset), run.len)));
                blocks.len()
            }
            Body::Parts(parts) => {
                form.extend(parts.list.iter().take(SHOWN).map(|part| {
                    format!("  at {}: {}", at(part.shift) + part.layout.0.nest.offset as i128, part.layout.summary())
                }));
                parts.list.len()
            }
        };
        form.extend((total > SHOWN).then(|| format!("  and {} more", total - SHOWN)));
        line("layout", form.join("\n"))
            + &line("kernel", kernels::describe(self))
            + &line("bytes", picture::draw(self, frame))
    }

    /// This layout and the distinct ones that it is made of, parents first.
    fn nodes(&self) -> Vec<&Node> {
        let (mut nodes, mut seen, mut next) = (vec![&*self.0], HashSet::new(), 0);
        while let Some(node) = nodes.get(next) {
            if let Body::Parts(parts) = &node.nest.body
                && seen.insert(Arc::as_ptr(parts).addr())
            {
                let layouts = parts.list.iter().map(|part| &part.layout.0);
                nodes.extend(layouts.filter(|&node| seen.insert(Arc::as_ptr(node).addr())).map(|node| &**node));
            }
            next += 1;
        }
        nodes
    }
}

impl Datatype {
    /// What [`Layout::explain`] says of a message of `count` of this type, after the type's own size and bounds.
    ///
    /// # Errors
    /// If that many overflow.
    pub fn explain(&self, count: usize) -> Result<String> {
        let (layout, bounds) = (self.layout_of(count)?, wide(self.lb()..self.ub()));
        let elements = self.element_count();
        let mut text =
            line("size", format!("{} B in {elements} element{}", self.size(), if elements == 1 { "" } else { "s" }));
        text += &line("bounds", span(&bounds, "extent"));
        text += &line("true bounds", span(&wide(self.layout().bounds()), "true extent"));
        if count != 1 {
            text += &line("message", format!("{count} of this type, {} B", layout.size()));
        }
        let (end, data) = (bounds.start + count as i128 * self.extent() as i128, wide(layout.bounds()));
        let frame = bounds.start.min(end).min(data.start)..bounds.start.max(end).max(data.end);
        Ok(text + &layout.form_and_picture(frame))
    }
}

fn wide(range: Range<isize>) -> Range<i128> {
    range.start as i128..range.end as i128
}

fn span(bounds: &Range<i128>, name: &str) -> String {
    format!("{} to {}, {name} {} B", bounds.start, bounds.end, bounds.end - bounds.start)
}

/// A label, and any number of lines beside it.
fn line(label: &str, text: String) -> String {
    format!("{label:13}{}\n", text.replace('\n', &format!("\n{:13}", "")))
}
