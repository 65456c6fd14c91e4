//! Collectives.

pub(crate) mod run;

use std::sync::atomic::{AtomicU32, Ordering};

use striate_schedule::{Call, Group, Kind, build, ranked};

use self::run::Operands;
pub use self::run::{Reduction, UserReduction};
use crate::{Comm, Result};

/// What a communicator keeps from one collective to the next.
#[derive(Default)]
pub(crate) struct PerComm {
    calls: AtomicU32,
}

impl Comm {
    /// The tag of the next collective. Members call collectives in one order, and never from two threads at once.
    fn next_tag(&self) -> u32 {
        let tag = self.coll.calls.load(Ordering::Relaxed);
        self.coll.calls.store((tag + 1) % (1 << 31), Ordering::Relaxed);
        tag
    }

    /// Waits until all members have called it.
    pub fn barrier(&self) -> Result {
        let (call, group) = (Call::new(Kind::Barrier, 0), Group::new(self.rank(), self.size()));
        let schedule = build(&call, &group, ranked(&call, &group, 1)[0].0).expect("a ranked algorithm applies");
        self.run(self.next_tag(), &schedule, Operands { send: &[], recv: &[], reduction: None })
    }
}
