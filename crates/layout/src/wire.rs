//! Turns a layout into bytes and back, to ship it to another process of the same release.
//!
//! The encoding is little-endian 64-bit words: a list of bodies, each referring only to earlier ones, and then the
//! layout's own nest. A body that is shared is written once, so the size follows the description.

use std::collections::HashMap;
use std::sync::Arc;

use crate::blocks::{Blocks, Run};
use crate::layout::{Body, Layout, Loop, Nest, Parts};
use crate::{Error, Result};

const ROOT: usize = 0;
const EQUAL_BLOCKS: usize = 1;
const BLOCKS: usize = 2;
const PARTS: usize = 3;

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    /// The number of each body written so far, from 1, by its address.
    numbers: HashMap<usize, usize>,
}

fn address(body: &Body) -> Option<usize> {
    match body {
        Body::Run(_) => None,
        Body::Blocks(blocks) => Some(Arc::as_ptr(blocks).addr()),
        Body::Parts(parts) => Some(Arc::as_ptr(parts).addr()),
    }
}

impl Encoder<'_> {
    fn words(&mut self, words: impl IntoIterator<Item = usize>) {
        self.out.extend(words.into_iter().flat_map(|word| (word as u64).to_le_bytes()));
    }

    fn nest(&mut self, nest: &Nest) {
        let number = address(&nest.body).map_or(0, |address| self.numbers[&address]);
        self.words([nest.offset as usize, number, nest.body.measures().size, nest.loops.len()]);
        self.words(nest.loops.iter().flat_map(|each| [each.count, each.stride as usize]));
    }

    fn bodies(&mut self, root: &Body) {
        let mut pending = Vec::from_iter(address(root).map(|_| (root, false)));
        while let Some((body, ready)) = pending.pop() {
            let Some(address) = address(body).filter(|address| !self.numbers.contains_key(address)) else { continue };
            match body {
                Body::Parts(parts) if !ready => {
                    pending.push((body, true));
                    pending.extend(parts.list.iter().map(|part| (&part.layout.0.nest.body, false)));
                    continue;
                }
                Body::Parts(parts) => {
                    self.words([PARTS, parts.list.len()]);
                    for part in &parts.list {
                        self.words([part.shift as usize]);
                        self.nest(&part.layout.0.nest);
                    }
                }
                Body::Blocks(blocks) if blocks.starts.is_none() => {
                    self.words([EQUAL_BLOCKS, blocks.len(), blocks.longest]);
                    self.words(blocks.offsets.iter().map(|&offset| offset as usize));
                }
                Body::Blocks(blocks) => {
                    self.words([BLOCKS, blocks.len()]);
                    self.words(blocks.iter().flat_map(|run| [run.offset as usize, run.len]));
                }
                Body::Run(_) => {}
            }
            self.numbers.insert(address, self.numbers.len() + 1);
        }
    }
}

struct Decoder<'a> {
    rest: &'a [u8],
    bodies: Vec<Body>,
}

impl Decoder<'_> {
    fn word(&mut self) -> Result<usize> {
        let (word, rest) = self.rest.split_first_chunk().ok_or(Error::Damaged)?;
        self.rest = rest;
        Ok(u64::from_le_bytes(*word) as usize)
    }

    fn at_least(&mut self, least: usize) -> Result<usize> {
        Some(self.word()?).filter(|word| (least..=isize::MAX as usize).contains(word)).ok_or(Error::Damaged)
    }

    fn nest(&mut self, least_size: usize) -> Result<Layout> {
        let (offset, number, size, depth) = (self.word()?, self.word()?, self.at_least(least_size)?, self.word()?);
        let body = match number.checked_sub(1) {
            None if size == 0 && depth > 0 => return Err(Error::Damaged),
            None => Body::Run(size),
            Some(index) => self.bodies.get(index).ok_or(Error::Damaged)?.clone(),
        };
        let mut nest = Nest::around(offset as isize, body);
        for _ in 0..depth {
            nest.loops.push(Loop { count: self.at_least(2)?, stride: self.word()? as isize });
        }
        nest.finish()
    }

    fn body(&mut self, kind: usize) -> Result<Body> {
        let count = self.at_least(2)?;
        if kind == PARTS {
            let parts = (0..count).map(|_| Ok((self.word()? as isize, self.nest(1)?))).collect::<Result<Vec<_>>>()?;
            return Ok(Body::Parts(Arc::new(Parts::new(parts)?)));
        }
        let equal = if kind == EQUAL_BLOCKS { Some(self.at_least(1)?) } else { None };
        let run = |_| Ok(Run { offset: self.word()? as isize, len: equal.map_or_else(|| self.at_least(1), Ok)? });
        Ok(Body::Blocks(Arc::new(Blocks::new(&(0..count).map(run).collect::<Result<Vec<_>>>()?)?)))
    }
}

impl Layout {
    /// Appends the layout's encoding to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut encoder = Encoder { out, numbers: HashMap::new() };
        encoder.bodies(&self.0.nest.body);
        encoder.words([ROOT]);
        encoder.nest(&self.0.nest);
    }

    /// Reads a layout back. Whatever the bytes, the result's size and bounds are true of it.
    ///
    /// # Errors
    /// If the bytes are not an encoded layout.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut decoder = Decoder { rest: bytes, bodies: Vec::new() };
        loop {
            match decoder.word()? {
                ROOT => {
                    return decoder
                        .nest(0)
                        .and_then(|all| decoder.rest.is_empty().then_some(all).ok_or(Error::Damaged));
                }
                kind @ (EQUAL_BLOCKS | BLOCKS | PARTS) => {
                    let body = decoder.body(kind)?;
                    decoder.bodies.push(body);
                }
                _ => return Err(Error::Damaged),
            }
        }
    }
}
