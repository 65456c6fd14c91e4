//! Combines the operands of consecutive subtrees at one rank, in the standard bracketing.

use crate::builder::Builder;
use crate::{Side, Span};

/// An operand. At most one of a list is `Here`.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Here(Span),
    From(u32),
}

/// Receives all operands at once, so it may be called with sends pending; `busy` says that they read `into`.
pub(super) fn together(b: &mut Builder, operands: &[Operand], into: Span, busy: bool) {
    b.scope(|b| match *operands {
        [] => {}
        [Operand::Here(own)] => b.copy(own, into),
        [Operand::From(peer)] if !busy => b.recv(peer, into),
        [Operand::Here(own), Operand::From(peer)] if !busy => b.recv_reduce(peer, Side::Right, own, into),
        [Operand::From(peer), Operand::Here(own)] if !busy => b.recv_reduce(peer, Side::Left, own, into),
        _ => staged(b, operands, into),
    });
}

fn staged(b: &mut Builder, operands: &[Operand], into: Span) {
    // Each value comes with whether it may be overwritten.
    let receive = |operand: &Operand| match *operand {
        Operand::Here(own) => (own, false),
        Operand::From(peer) => {
            let slot = b.scratch(into.len);
            b.recv(peer, slot);
            (slot, true)
        }
    };
    let mut values: Vec<(Span, bool)> = operands.iter().map(receive).collect();
    b.wait();
    while values.len() > 2 {
        let join = |pair: &[(Span, bool)]| match *pair {
            [(left, spare), (right, _)] => {
                let result = if spare { left } else { right };
                b.reduce(left, right, result);
                (result, true)
            }
            _ => pair[0],
        };
        values = values.chunks(2).map(join).collect();
    }
    match values[..] {
        [(left, _), (right, _)] => b.reduce(left, right, into),
        _ => b.copy(values[0].0, into),
    }
}

/// Receives one operand at a time, and holds at most one partial result for each level. Returns where the result is:
/// `into`, unless the only operand is the caller's.
pub(super) fn in_turn(b: &mut Builder, operands: &[Operand], into: Span) -> Span {
    match *operands {
        [Operand::Here(own)] => return own,
        [Operand::From(peer)] => b.recv(peer, into),
        _ => {
            // The caller's operand may lie in `into`, so its half goes first.
            let (left, right) = operands.split_at(operands.len().next_power_of_two() / 2);
            let own_is_right = right.iter().any(|operand| matches!(operand, Operand::Here(_)));
            let (first, second, side) =
                if own_is_right { (right, left, Side::Left) } else { (left, right, Side::Right) };
            let partial = in_turn(b, first, into);
            b.scope(|b| match *second {
                [Operand::From(peer)] => b.recv_reduce(peer, side, partial, into),
                _ => {
                    let other = b.scratch(into.len);
                    in_turn(b, second, other);
                    if own_is_right { b.reduce(other, partial, into) } else { b.reduce(partial, other, into) }
                }
            });
        }
    }
    b.wait();
    into
}
