//! What the engine does when its process exits.

use crate::{dynamic, host, network, watch};

/// Has [`leave`] run at exit. A process that needs none of it never pays for that.
pub(crate) fn arm() {
    striate_boot::spawn::at_exit(leave);
}

/// Gives the status to exit with, if it is not to be the program's.
fn leave() -> Option<u8> {
    // Without finalising, the program may yet call the engine from a handler of its own.
    let finalized = host::is_finalized();
    let status = finalized.then(dynamic::outlast).flatten();
    network::get().inspect(|net| net.dismiss(finalized));
    finalized.then(watch::at_exit);
    status.or_else(watch::exit_status)
}
