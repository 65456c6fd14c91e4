//! Takes the first steps of a blocking call, for as long as each completes on the spot.
//!
//! A small collective usually ends here, and never needs a request or a run. Else the executor goes on from the first
//! step that could not be taken.

use striate_schedule::{Place, Span, Step};

use super::Reduction;
use super::run::{Operands, Script};
use crate::p2p::{Combine, WHOLE};
use crate::state::State;
use crate::{Buffer, Result};

impl State {
    /// Returns the index of the first step that is left. What has been written to scratch is in the state's own.
    #[inline(always)]
    pub(super) fn sprint(&mut self, script: &Script) -> Result<usize> {
        let Script { route, schedule, operands: Operands { send, recv, reduction, exact }, .. } = *script;
        let kernel = match reduction {
            None => None,
            Some(Reduction::Kernel(kernel)) if kernel.unit().is_power_of_two() => Some(kernel),
            Some(_) => return Ok(0),
        };
        if schedule.scratch > self.scratch.capacity()
            || !script.operands.are_contiguous()
            || self.closure(route.context + 1).is_some()
        {
            return Ok(0);
        }
        let scratch = self.scratch.as_mut_ptr();
        let first = |Span { place, offset, len }: Span| match place {
            _ if len == 0 => scratch,
            Place::Scratch => scratch.wrapping_add(offset),
            Place::Send(index) => send[index as usize].contiguous_part(offset, len),
            Place::Recv(index) => recv[index as usize].contiguous_part(offset, len),
        };
        // SAFETY: a span lies in one of the call's buffers, or in the scratch that the schedule asked for.
        let buffer = |span: Span| unsafe { Buffer::bytes(first(span), span.len) };
        for (index, step) in schedule.steps.iter().enumerate() {
            let (from, into, combine) = match (step, kernel) {
                (Step::Wait, _) => continue,
                (&Step::Send { to, from }, _) if from.len <= WHOLE => {
                    let (peer, source) = route.resolve(to);
                    match self.try_send(peer, script.key(source), &buffer(from))? {
                        None => continue,
                        Some(_) => return Ok(index),
                    }
                }
                (&Step::Copy { from, into }, _) if from.len <= WHOLE => {
                    buffer(from).copy_to(&buffer(into));
                    continue;
                }
                (&Step::Reduce { left, right, into }, Some(kernel)) if into.len <= WHOLE => {
                    // SAFETY: the three are equally long, and a schedule's target is an operand or apart from both.
                    unsafe { kernel.apply(first(left), first(right), first(into), into.len) };
                    continue;
                }
                (&Step::Recv { from, into }, _) => (from, into, None),
                (&Step::RecvReduce { from, with, into, incoming }, Some(&kernel)) => {
                    (from, into, Some(Combine { kernel, with: first(with).expose_provenance(), incoming }))
                }
                _ => return Ok(index),
            };
            // Waiting for a message would hold up a send of the same round.
            let round = schedule.steps[index + 1..].iter().take_while(|step| !matches!(step, Step::Wait));
            let patient = || !round.clone().any(|step| matches!(step, Step::Send { .. }));
            if self
                .receive_directly(
                    route.resolve(from).0,
                    script.key(from),
                    (&buffer(into), exact),
                    combine.as_ref(),
                    patient,
                )
                .is_none()
            {
                return Ok(index);
            }
        }
        Ok(schedule.steps.len())
    }
}
