//! Contexts and sessions. A context only says in which team's numbers PEs are named.

use striate_engine::Group;

use crate::boundary::{Call, Ptr};
use crate::handles::Table;
use crate::life::{Job, job};
use crate::order;
use crate::team::TeamHandle;

/// The bits of all `SHMEM_CTX_` options.
const OPTIONS: i64 = 7;

struct Context {
    team: TeamHandle,
    group: Group,
}

static CONTEXTS: Table<Context> = Table::new();

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct ContextHandle(usize);

impl ContextHandle {
    const INVALID: Self = Self(0);
    pub const DEFAULT: Self = Self(1);

    /// The context of a handle that is not the default one.
    #[inline]
    fn get(self, call: Call) -> &'static Context {
        CONTEXTS.get(self.0).unwrap_or_else(|| match self {
            Self::INVALID => call.fail("ctx is SHMEM_CTX_INVALID"),
            _ => call.fail("ctx is not a context, or has been destroyed"),
        })
    }

    /// Whether it is anything but `SHMEM_CTX_INVALID`. It must then be a context.
    #[inline]
    pub fn is_given(self, call: Call) -> bool {
        if self != Self::DEFAULT && self != Self::INVALID {
            self.get(call);
        }
        self != Self::INVALID
    }

    /// The number in the world of the PE that an operation is for.
    #[inline]
    pub fn target(self, call: Call, job: &Job, pe: i32) -> u32 {
        if self == Self::DEFAULT && (pe as u32) < job.size { pe as u32 } else { self.translate(call, job, pe) }
    }

    #[inline(never)]
    fn translate(self, call: Call, job: &Job, pe: i32) -> u32 {
        let group = if self == Self::DEFAULT { job.world.comm.group() } else { &self.get(call).group };
        if pe as u32 >= group.size() {
            call.fail(format_args!("pe = {pe} is not among the team's PEs, 0 to {}", group.size() - 1));
        }
        group.peer(pe as u32).0
    }
}

pub fn create(call: Call, team: TeamHandle, options: i64, context: Ptr<ContextHandle>) -> i32 {
    if options & !OPTIONS != 0 {
        call.fail(format_args!("options = {options:#x} is not made of SHMEM_CTX_ options"));
    }
    let made = team.get(call).and_then(|found| CONTEXTS.insert(Context { team, group: found.comm.group().clone() }));
    context.reply(call, "ctx", made.map_or(ContextHandle::INVALID, ContextHandle));
    made.is_none().into()
}

pub fn destroy(call: Call, context: ContextHandle) {
    if context == ContextHandle::DEFAULT {
        call.fail("SHMEM_CTX_DEFAULT cannot be destroyed");
    }
    order::quiet(call, context);
    CONTEXTS.remove(context.0);
}

pub fn destroy_those_of(call: Call, team: TeamHandle) {
    job(call).memory.complete(call);
    CONTEXTS.remove_if(|context| context.team == team);
}

pub fn destroy_all() {
    CONTEXTS.remove_if(|_| true);
}

pub fn get_team(call: Call, context: ContextHandle, team: Ptr<TeamHandle>) -> i32 {
    let found = match context {
        ContextHandle::INVALID => TeamHandle::INVALID,
        ContextHandle::DEFAULT => TeamHandle::WORLD,
        _ => context.get(call).team,
    };
    team.reply(call, "team", found);
    (found == TeamHandle::INVALID).into()
}

/// Starts or stops a session. Its hints allow batching, which the engine does unasked, so only the handle matters.
pub fn session(call: Call, context: ContextHandle) {
    context.is_given(call);
}
