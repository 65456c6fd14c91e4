//! Times each collective as the tuner leaves it, beside its best forced algorithm and its obvious emulation.
//!
//! Run a release build under `mpiexec` on an idle machine. The arguments are block sizes in bytes. It fails if the
//! tuned choice takes over 1.1 times as long as either; where the emulation is the same algorithm, only noise differs.

use std::error::Error;
use std::process::ExitCode;

use striate_engine::coll::Kind;
use striate_engine::coll::measure::{Contender, KINDS, Probe, race};
use striate_engine::{Buffer, Comm, Mode, Pattern, Result, Source};

const TOLERANCE: f64 = 1.1;

/// Every pair for which `talks(from, to)` holds exchanges one block by plain messages.
fn by_messages<'a>(comm: &'a Comm, bytes: usize, talks: fn(u32, u32) -> bool) -> Contender<'a> {
    let memory = std::cell::RefCell::new([(); 2].map(|()| vec![1u8; bytes * comm.size() as usize]));
    Box::new(move || {
        let (mut memory, me) = (memory.borrow_mut(), comm.rank());
        // SAFETY: the memory stays borrowed until every transfer has been waited for.
        let [send, recv] = memory.each_mut().map(|memory| unsafe { Buffer::bytes(memory.as_mut_ptr(), memory.len()) });
        let block = |buffer: &Buffer, rank: u32| buffer.part(rank as usize * bytes, bytes);
        let mut requests = Vec::new();
        for peer in (0..comm.size()).filter(|&peer| peer != me) {
            if talks(peer, me) {
                requests.push(comm.irecv(&block(&recv, peer), Pattern { source: Source::Rank(peer), tag: Some(0) })?);
            }
            if talks(me, peer) {
                requests.push(comm.isend(&block(&send, peer), Some(peer), 0, Mode::Standard)?);
            }
        }
        if talks(me, me) {
            block(&send, me).copy_to(&block(&recv, me));
        }
        requests.into_iter().try_for_each(|request| request.wait().map(drop))
    })
}

fn emulation(comm: &Comm, kind: Kind, bytes: usize) -> Result<Option<Contender<'_>>> {
    let all = bytes * comm.size() as usize;
    let two = |first: (Kind, usize), second: (Kind, usize)| -> Result<Contender> {
        let (first, second) =
            (Probe::new(comm, first.0, first.1, false)?, Probe::new(comm, second.0, second.1, false)?);
        first.settle().and_then(|()| second.settle())?;
        Ok(Box::new(move || first.call(None).and_then(|()| second.call(None))))
    };
    Ok(Some(match kind {
        Kind::Bcast => by_messages(comm, bytes, |from, to| from == 0 && to != 0),
        Kind::Gather => by_messages(comm, bytes, |_, to| to == 0),
        Kind::Scatter => by_messages(comm, bytes, |from, _| from == 0),
        Kind::Alltoall => by_messages(comm, bytes, |_, _| true),
        Kind::Barrier => two((Kind::Gather, 8), (Kind::Bcast, 8))?,
        Kind::Allgather | Kind::Allgatherv => two((Kind::Gather, bytes), (Kind::Bcast, all))?,
        Kind::Allreduce => two((Kind::Reduce, bytes), (Kind::Bcast, bytes))?,
        Kind::ReduceScatter => two((Kind::Reduce, all), (Kind::Scatter, bytes))?,
        _ => return Ok(None),
    }))
}

/// Prints one row, and says whether it is within the tolerance.
fn row(comm: &Comm, kind: Kind, bytes: usize) -> Result<bool> {
    let probe = Probe::new(comm, kind, bytes, false)?;
    probe.settle()?;
    let (algorithms, emulation) = (probe.algorithms(), emulation(comm, kind, bytes)?);
    let mut contenders = vec![probe.contender(None)];
    contenders.extend(algorithms.iter().map(|&algorithm| probe.contender(Some(algorithm))));
    let times = race(comm, &contenders)?;
    let (best, algorithm) = times[1..].iter().zip(&algorithms).min().expect("every call has an algorithm");
    let ratio = |other: &u64| times[0] as f64 / *other as f64;
    // The emulation has buffers of its own, and in the same race would chill the caches for whoever came next.
    let duel = |emulation: &Contender| {
        race(comm, &[probe.contender(None), Box::new(|| emulation().and_then(|()| probe.paced()))])
    };
    let against_emulation = emulation.as_ref().map(duel).transpose()?.map(|times| times[0] as f64 / times[1] as f64);
    let holds = ratio(best).max(against_emulation.unwrap_or(0.0)) <= TOLERANCE;
    if comm.rank() == 0 {
        let emulated = against_emulation.map_or("-".into(), |ratio| format!("{ratio:.2}"));
        let each = algorithms
            .iter()
            .zip(&times[1..])
            .map(|(name, &time)| format!("  {name} {:.2}", time as f64 / *best as f64));
        let all: String = each.collect();
        let (tuned, verdict) = (times[0] as f64 / 1e3, if holds { "" } else { "  slower" });
        println!("{kind:15}{bytes:>9}{tuned:>11.2}{algorithm:>10}{:>8.2}{emulated:>12}{verdict:8}{all}", ratio(best));
    }
    Ok(holds)
}

fn main() -> std::result::Result<ExitCode, Box<dyn Error>> {
    let size = |word: String| word.parse().map_err(|_| format!("{word:?} is not a number of bytes"));
    let mut sizes = std::env::args().skip(1).map(size).collect::<std::result::Result<Vec<usize>, _>>()?;
    if sizes.is_empty() {
        sizes = vec![8, 512, 8 << 10, 128 << 10, 1 << 20];
    }
    striate_engine::init()?;
    let world = Comm::world();
    if world.rank() == 0 {
        println!(
            "{:15}{:>9}{:>11}{:>10}{:>8}{:>12}",
            "operation", "bytes", "tuned us", "best", "/ best", "/ emulation"
        );
    }
    let mut holds = true;
    for kind in KINDS {
        for &bytes in if kind == Kind::Barrier { &[0] } else { &sizes[..] } {
            holds &= row(&world, kind, bytes)?;
        }
    }
    striate_engine::finalize()?;
    Ok(if holds || world.rank() > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
