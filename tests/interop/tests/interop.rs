//! Rust and a C library share one engine and its communicators.

use striate::op::Sum;
use striate::{Comm, ErrorKind, MpiComm, Result};

#[link(name = "solver")]
unsafe extern "C" {
    safe fn solver_world_sum(value: i32) -> i32;
    safe fn solver_sum(comm: MpiComm, value: i32) -> i32;
    safe fn solver_serve(comm: MpiComm);
    safe fn solver_reversed() -> MpiComm;
    safe fn solver_free(comm: MpiComm);
}

#[striate::test(ranks = 4)]
fn one_collective_has_ranks_in_both_languages(world: &Comm) -> Result<()> {
    let (half, own) = (world.split(world.rank() / 2, 0)?, world.rank() as i32);
    for round in 0..4 {
        let in_c = (world.rank() + round).is_multiple_of(2);
        assert_eq!(if in_c { solver_world_sum(own) } else { world.all_reduce_one(own, Sum)? }, 6);
        assert_eq!(
            if in_c { solver_sum(half.to_mpi()?, own) } else { half.all_reduce_one(own, Sum)? },
            own / 2 * 4 + 1
        );
    }
    Ok(())
}

#[striate::test(ranks = 2)]
fn messages_cross_on_a_communicator_that_c_has_made(world: &Comm) -> Result<()> {
    let handle = solver_reversed();
    // SAFETY: no other thread has the handle.
    let comm = unsafe { Comm::from_mpi(handle)? };
    assert_eq!((comm.rank(), comm.to_mpi()?), (1 - world.rank(), handle));
    if comm.rank() == 0 {
        solver_serve(handle);
    } else {
        comm.send(&[1.0, 2.0, 4.5], 0, 9)?;
        let envelope = comm.probe(0, 9)?;
        assert_eq!((envelope.type_name(), envelope.count(), envelope.is::<[u8; 3]>()), (None, 8, false));
        assert_eq!(comm.receive::<f64>(0, 9)?.0, [7.5]);
    }
    solver_free(handle);
    // SAFETY: as above.
    assert_eq!(unsafe { Comm::from_mpi(handle) }.unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(comm.all_reduce_one(1, Sum)?, 2);
    Ok(())
}
