//! The calls that start processes, whose arrays of strings end at a blank one and count only at the root.

use crate::argument::Ref;
use crate::text::{Text, Texts};
use crate::{c, special};

/// Strings, and the array of pointers to them that C takes, with a null one last.
struct List {
    _strings: Vec<Text>,
    pointers: Vec<Ref>,
}

impl List {
    fn new(strings: impl Iterator<Item = Text>) -> Self {
        let strings: Vec<_> = strings.collect();
        Self { pointers: strings.iter().map(Text::for_c).chain([Ref::at(0)]).collect(), _strings: strings }
    }

    /// The arguments in one row of a matrix that has `rows` rows.
    unsafe fn of_arguments(matrix: Texts, row: usize, rows: usize) -> Self {
        let columns = if special::is_no_arguments(matrix.first) { 0 } else { usize::MAX };
        // SAFETY: the crate's contract: a blank string ends each row.
        let strings = (0..columns).map(|column| unsafe { matrix.get(row + column * rows) });
        Self::new(strings.take_while(|argument| !argument.is_empty()))
    }

    fn for_c(&self) -> Ref {
        Ref::to(self.pointers.as_ptr())
    }
}

/// Whether this process is `root` of `comm`, or the code of the error that has been raised.
fn is_root(root: i32, comm: i32) -> Result<bool, i32> {
    let mut rank = 0;
    // SAFETY: the place is ours, and the library checks the handle.
    let code = unsafe { c::PMPI_Comm_rank(comm, Ref::to(&raw mut rank)) };
    if code == c::MPI_SUCCESS { Ok(rank == root) } else { Err(code) }
}

#[allow(clippy::too_many_arguments, reason = "these are the standard's")]
pub unsafe fn mpi_comm_spawn<const P: bool>(
    command: Ref,
    argv: Texts,
    maxprocs: i32,
    info: i32,
    root: i32,
    comm: i32,
    intercomm: Ref,
    errcodes: Ref,
) -> i32 {
    let spawn = if P { c::PMPI_Comm_spawn } else { c::MPI_Comm_spawn };
    // SAFETY: the crate's contract; only the root reads its arguments, and they outlive the call.
    let call = |is_root: bool| unsafe {
        let arguments = is_root.then(|| List::of_arguments(argv, 0, 1));
        let argv = arguments.as_ref().map_or(c::MPI_ARGV_NULL, List::for_c);
        spawn(command, argv, maxprocs, info, root, comm, intercomm, errcodes)
    };
    is_root(root, comm).map_or_else(|code| code, call)
}

#[allow(clippy::too_many_arguments, reason = "these are the standard's")]
pub unsafe fn mpi_comm_spawn_multiple<const P: bool>(
    count: i32,
    commands: Texts,
    argvs: Texts,
    maxprocs: Ref,
    infos: Ref,
    root: i32,
    comm: i32,
    intercomm: Ref,
    errcodes: Ref,
) -> i32 {
    let spawn = if P { c::PMPI_Comm_spawn_multiple } else { c::MPI_Comm_spawn_multiple };
    // SAFETY: as above.
    let call = |is_root: bool| unsafe {
        let rows = if is_root { count.max(0) as usize } else { 0 };
        let commands = List::new((0..rows).map(|row| commands.get(row)));
        let arguments: Vec<_> = (0..rows).map(|row| List::of_arguments(argvs, row, rows)).collect();
        let argvs: Vec<_> = arguments.iter().map(List::for_c).collect();
        spawn(count, commands.for_c(), Ref::to(argvs.as_ptr()), maxprocs, infos, root, comm, intercomm, errcodes)
    };
    is_root(root, comm).map_or_else(|code| code, call)
}
