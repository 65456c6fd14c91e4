//! The signature of a datatype: which basic types its stream consists of.

use super::{Constructor, Datatype, Inner};

impl Inner {
    /// Member `index` of the stream: an input, and how many of it follow each other. The count may be zero.
    fn member(&self, index: usize) -> Option<(&Datatype, usize)> {
        let input = self.inputs.get(index)?;
        Some(match &self.constructor {
            _ if input.size() == 0 => (input, 0),
            Constructor::Struct { blocklengths, .. } => (input, blocklengths[index]),
            _ => (input, self.size / input.size()),
        })
    }

    /// The members that hold data.
    pub(super) fn members(&self) -> impl Iterator<Item = (&Datatype, usize)> {
        (0..).map_while(|index| self.member(index)).filter(|&(_, count)| count > 0)
    }
}

impl Datatype {
    /// The number of basic elements in one of this type.
    pub fn element_count(&self) -> usize {
        self.0.elements
    }

    /// The number of basic elements in the first `bytes` of a stream of this type; `None` if that cuts one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |of| of.size(), |of| of.0.elements)
    }

    /// The number of bytes in the first `elements` of a stream of this type; `None` if it has none or they overflow.
    pub fn bytes_in(&self, elements: usize) -> Option<usize> {
        self.convert(elements, |of| of.0.elements, |of| of.size())
    }

    /// Measures a prefix of the stream in another unit, descending only into the member where it ends.
    fn convert(&self, amount: usize, given: fn(&Self) -> usize, wanted: fn(&Self) -> usize) -> Option<usize> {
        let (mut of, mut left, mut total) = (self, amount, 0usize);
        while left > 0 {
            total = total.checked_add(left.checked_div(given(of))?.checked_mul(wanted(of))?)?;
            left %= given(of);
            if left > 0 {
                (of, _) = of.0.members().find(|&(member, count)| {
                    let passed = left >= count * given(member);
                    if passed {
                        left -= count * given(member);
                        total += count * wanted(member);
                    }
                    !passed
                })?;
            }
        }
        Some(total)
    }

    /// The basic types in the stream of `count` of this type, in order, each with how many follow each other.
    pub fn elements(&self, count: usize) -> Elements<'_> {
        Elements { stack: Vec::from_iter((self.size() > 0 && count > 0).then_some((self, count, 0))) }
    }

    /// [`elements`](Self::elements) without the first `skipped`, which it takes no time to pass.
    pub fn elements_after(&self, count: usize, mut skipped: usize) -> Elements<'_> {
        let (mut stack, mut of, mut repeats) = (Vec::new(), self, count);
        while let Some(passed) = skipped.checked_div(of.0.elements).filter(|&passed| passed < repeats) {
            (repeats, skipped) = (repeats - passed, skipped % of.0.elements);
            if skipped == 0 {
                stack.push((of, repeats, 0));
                break;
            }
            for (index, (member, count)) in (0..).map_while(|index| of.0.member(index)).enumerate() {
                if skipped < count * member.0.elements {
                    stack.push((of, repeats, index + 1));
                    (of, repeats) = (member, count);
                    break;
                }
                skipped -= count * member.0.elements;
            }
        }
        Elements { stack }
    }
}

/// The iterator of [`Datatype::elements`].
pub struct Elements<'a> {
    /// A type, the repeats of it that are left, and its next member.
    stack: Vec<(&'a Datatype, usize, usize)>,
}

impl<'a> Iterator for Elements<'a> {
    type Item = (&'a Datatype, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (of, repeats, index) = self.stack.pop()?;
            match of.0.member(index) {
                _ if of.0.inputs.is_empty() => return Some((of, repeats)),
                Some((member, count)) if of.0.inputs.len() == 1 => self.stack.push((member, count * repeats, 0)),
                Some((member, count)) => {
                    self.stack.push((of, repeats, index + 1));
                    self.stack.extend((count > 0).then_some((member, count, 0)));
                }
                None => self.stack.extend((repeats > 1).then_some((of, repeats - 1, 0))),
            }
        }
    }
}
