//! The executor of schedules, for blocking, nonblocking and persistent calls alike.
//!
//! A run owns one request, which counts the transfers in flight, and one more for the run itself.

use std::sync::Arc;

use striate_schedule::{Place, Schedule, Side, Span, Step};

use super::fold::{Reduction, fold};
use crate::comm::Route;
use crate::error::room_for;
use crate::p2p::{Combine, Key};
use crate::request::{Heir, Partner, Recipe};
use crate::state::{self, Locked, State};
use crate::watch::{Awaited, awaits};
use crate::{Buffer, Comm, Error, Mode, PeerId, RequestId, Result, wait};

/// Scratch memory up to this size is kept for the next collective, which then takes no page faults.
const KEPT_SCRATCH: usize = 32 << 20;
/// Before a local step this long, peers get the answers that they wait for.
const LONG_STEP: usize = 16 << 10;

/// What a schedule's places stand for. With a reduction, buffers that have gaps are staged in packed copies.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub send: &'a [Buffer],
    pub recv: &'a [Buffer],
    pub reduction: Option<&'a Reduction>,
    /// Whether a short message is an error. As in MPICH only a broadcast's is: real programs gather into too much room.
    pub exact: bool,
}

/// All that a run needs and does not change.
#[derive(Clone, Copy)]
pub(super) struct Script<'a> {
    pub route: &'a Route,
    pub tag: u32,
    pub schedule: &'a Schedule,
    pub operands: Operands<'a>,
}

impl Operands<'_> {
    #[inline(always)]
    pub(super) fn are_contiguous(&self) -> bool {
        let all = |buffers: &[Buffer]| buffers.iter().all(|buffer| buffer.contiguous().is_some());
        all(self.send) && all(self.recv)
    }
}

impl Script<'_> {
    #[inline(always)]
    pub fn key(&self, source: u32) -> Key {
        Key { context: self.route.context + 1, source, tag: self.tag }
    }
}

/// A reduction over contiguous operands.
struct Fold {
    left: Buffer,
    right: Buffer,
    into: Buffer,
    /// The memory of an operand that was received for this.
    _received: Vec<u8>,
}

/// How far a run has come.
#[derive(Default)]
struct Run {
    request: u32,
    next: usize,
    scratch: Vec<u8>,
    /// Packed copies of the send and then the receive buffers; empty if none is needed.
    staged: Vec<Vec<u8>>,
    /// Due at the next wait.
    folds: Vec<Fold>,
}

enum Advance {
    Blocked,
    /// The caller must run this with the lock released.
    Call(Box<Fold>),
    Done,
}

/// Room that is received into. If ranks disagree and a message is short, the rest must still be initialised.
fn cleared_room(len: usize, purpose: &str) -> Result<Vec<u8>> {
    let mut room = room_for(len, purpose)?;
    room.spare_capacity_mut().fill(std::mem::MaybeUninit::new(0));
    Ok(room)
}

/// The first `len` bytes of a vector's capacity.
fn spare(memory: &[u8], len: usize) -> Buffer {
    // SAFETY: the run owns the memory, and keeps it in place until its transfers are done.
    unsafe { Buffer::bytes(memory.as_ptr(), len) }
}

impl Fold {
    fn run(&self, reduction: Option<&Reduction>) -> Result {
        fold(reduction.expect("a schedule that reduces has a reduction"), &self.left, &self.right, &self.into)
    }
}

impl Route {
    /// The process that a schedule calls `peer`, and what that one calls this.
    #[inline(always)]
    pub(crate) fn resolve(&self, peer: u32) -> (PeerId, u32) {
        match &self.remote {
            Some(remote) if peer < remote.size() => (remote.peer(peer), self.rank),
            Some(remote) => (self.group.peer(peer - remote.size()), remote.size() + self.rank),
            None => (self.group.peer(peer), self.rank),
        }
    }
}

impl Run {
    #[inline(always)]
    fn begin(&mut self, state: &mut State, Script { schedule, operands, .. }: Script) -> Result {
        if schedule.scratch > self.scratch.capacity() {
            self.scratch = match state.scratch.capacity() >= schedule.scratch {
                true => std::mem::take(&mut state.scratch),
                false => cleared_room(schedule.scratch, "a collective")?,
            };
        }
        let buffers = operands.send.iter().chain(operands.recv);
        if operands.reduction.is_some() && !operands.are_contiguous() {
            let stage = |buffer: &Buffer| {
                room_for(buffer.len(), "a reduction").inspect(|copy| buffer.copy_to(&spare(copy, buffer.len())))
            };
            self.staged = buffers.map(stage).collect::<Result<_>>()?;
        }
        state.requests[self.request].remaining = 1;
        Ok(())
    }

    #[inline(always)]
    fn end(&mut self, state: &mut State, operands: Operands) {
        if !self.staged.is_empty() {
            let copies = self.staged.drain(..).skip(operands.send.len());
            copies.zip(operands.recv).for_each(|(copy, buffer)| spare(&copy, buffer.len()).copy_to(buffer));
        }
        if (state.scratch.capacity() + 1..=KEPT_SCRATCH).contains(&self.scratch.capacity()) {
            state.scratch = std::mem::take(&mut self.scratch);
        }
    }

    #[inline(always)]
    fn buffer(&self, operands: Operands, Span { place, offset, len }: Span) -> Buffer {
        let (buffer, staged) = match place {
            _ if len == 0 => return Buffer::EMPTY,
            Place::Scratch => return spare(&self.scratch, self.scratch.capacity()).part(offset, len),
            Place::Send(index) => (&operands.send[index as usize], index as usize),
            Place::Recv(index) => (&operands.recv[index as usize], operands.send.len() + index as usize),
        };
        match self.staged.get(staged) {
            None => buffer.part(offset, len),
            Some(copy) => spare(copy, buffer.len()).part(offset, len),
        }
    }

    /// Whether a death or a revocation ends the run. No step may then pass on what has not come.
    #[inline(always)]
    fn must_give_up(&self, state: &mut State, route: &Route) -> Result<bool> {
        #[cold]
        fn review(state: &mut State, request: u32, route: &Route) -> Result<bool> {
            let is_blocked = |state: &mut State| state.requests[request].remaining > 1;
            // Looking for messages may fail a transfer, so this goes round until the error stays as it was.
            loop {
                let failed = state.requests[request].error.clone().filter(Error::is_failure);
                match state.review_collective((route.context + 1, route), failed.as_ref(), is_blocked)? {
                    Some(error) => break state.requests[request].error = Some(error),
                    None if state.requests[request].error.as_ref().is_some_and(Error::is_failure) => {}
                    None => return Ok(false),
                }
            }
            Ok(true)
        }
        let is_in_doubt = state.failures.any || state.requests[self.request].error.is_some();
        if is_in_doubt { review(state, self.request, route) } else { Ok(false) }
    }

    /// Ends the run, once no transfer refers to its memory.
    #[cold]
    fn give_up(&mut self, state: &State) -> Advance {
        if state.requests[self.request].remaining > 1 {
            return Advance::Blocked;
        }
        self.folds.clear();
        self.staged.clear();
        Advance::Done
    }

    /// Runs steps until one must wait, or call the user.
    #[inline(always)]
    fn advance(&mut self, state: &mut State, script: Script) -> Result<Advance> {
        let Script { route, schedule, operands, .. } = script;
        let (heir, key) = (Heir::Parent(self.request), |source| script.key(source));
        let sender = |from| Partner::Peer(route.resolve(from).0);
        loop {
            let fold = match schedule.steps.get(self.next) {
                None | Some(Step::Wait) if self.must_give_up(state, route)? => return Ok(self.give_up(state)),
                None | Some(Step::Wait) if state.requests[self.request].remaining > 1 => return Ok(Advance::Blocked),
                None | Some(Step::Wait) if !self.folds.is_empty() => Some(self.folds.remove(0)),
                None => {
                    self.end(state, operands);
                    return Ok(Advance::Done);
                }
                Some(&step) => {
                    self.next += 1;
                    let buffer = |span| self.buffer(operands, span);
                    match step {
                        Step::Wait => None,
                        Step::Send { to, from } => {
                            let (peer, source) = route.resolve(to);
                            state.send(peer, key(source), &buffer(from), Mode::Standard, 0, heir).map(|_| None)?
                        }
                        Step::Recv { from, into } if operands.exact => {
                            let receive = state.requests.add(0, heir)?;
                            (state.requests[receive].buffer, state.requests[receive].exact) = (buffer(into), true);
                            state.start_receive(receive, key(from), sender(from)).map(|()| None)?
                        }
                        Step::Recv { from, into } => {
                            state.receive(key(from), sender(from), &buffer(into), 0, heir).map(|_| None)?
                        }
                        Step::RecvReduce { from, with, into, incoming } => {
                            let (with, into) = (buffer(with), buffer(into));
                            self.receive_and_reduce(state, (key(from), sender(from)), operands, (with, into), incoming)
                                .map(|()| None)?
                        }
                        Step::Copy { from, into } => {
                            copy_beside_transfers(state, &buffer(from), &buffer(into));
                            None
                        }
                        Step::Reduce { left, right, into } => {
                            answer_peers(state, into.len);
                            Some(Fold {
                                left: buffer(left),
                                right: buffer(right),
                                into: buffer(into),
                                _received: Vec::new(),
                            })
                        }
                    }
                }
            };
            match (fold, operands.reduction) {
                (None, _) => {}
                (Some(fold), Some(Reduction::User(_))) => return Ok(Advance::Call(Box::new(fold))),
                (Some(fold), reduction) => fold.run(reduction)?,
            }
        }
    }

    #[inline(always)]
    fn receive_and_reduce(
        &mut self,
        state: &mut State,
        (key, from): (Key, Partner),
        operands: Operands,
        (with, into): (Buffer, Buffer),
        incoming: Side,
    ) -> Result {
        let receive = state.requests.add(0, Heir::Parent(self.request))?;
        let request = &mut state.requests[receive];
        match (operands.reduction, with.contiguous()) {
            (Some(&Reduction::Kernel(kernel)), Some(with)) if kernel.unit().is_power_of_two() => {
                (request.combine, request.buffer) =
                    (Some(Combine { kernel, with: with.expose_provenance(), incoming }), into);
            }
            _ => {
                let received = cleared_room(into.len(), "a reduction")?;
                request.buffer = spare(&received, into.len());
                let message = request.buffer.clone();
                let (left, right) = if incoming == Side::Left { (message, with) } else { (with, message) };
                self.folds.push(Fold { left, right, into, _received: received });
            }
        }
        state.start_receive(receive, key, from)
    }
}

/// Copies in pieces, with a poll after each. That keeps peers fed, and a send that reads the same lines as the copy,
/// such as another rank's share of a cyclic array, finds them in cache.
pub(crate) fn copy_beside_transfers(state: &mut State, from: &Buffer, into: &Buffer) {
    answer_peers(state, from.len());
    let needs_plan = from.contiguous().or(into.contiguous()).is_none();
    // On a device each piece would be a launch.
    if needs_plan || from.region().or(into.region()).is_some() {
        return from.copy_to(into);
    }
    let step = state.host.fragment(from.len(), from.grain().max(into.grain()));
    for done in (0..from.len()).step_by(step) {
        let len = step.min(from.len() - done);
        from.part(done, len).copy_to(&into.part(done, len));
        answer_peers(state, len);
    }
}

#[inline(always)]
fn answer_peers(state: &mut State, len: usize) {
    if len >= LONG_STEP {
        state.poll_rings();
    }
}

impl Comm {
    /// Runs a schedule to its end. All members give the same `tag`, which no other collective in flight has.
    #[inline(always)]
    pub(crate) fn run(&self, tag: u32, schedule: &Schedule, operands: Operands) -> Result {
        let (script, mut state) = (Script { route: &self.route, tag, schedule, operands }, state::lock());
        match state.sprint(&script)? {
            next if next == schedule.steps.len() && (next > 0 || !state.failures.any) => Ok(()),
            next => Self::run_from(next, script, state),
        }
    }

    #[inline(never)]
    fn run_from(next: usize, script: Script, mut state: Locked) -> Result {
        let mut run = Run { request: state.requests.add(0, Heir::Caller)?, next, ..Run::default() };
        run.begin(&mut state, script).inspect_err(|_| state.requests.remove(run.request))?;
        drop(state);
        let mut started = false;
        loop {
            let advance = |state: &mut State| {
                if started && state.requests[run.request].remaining > 1 {
                    awaits(Awaited::Request(run.request));
                    state.failures.any.then_some(())?;
                }
                started = true;
                match run.advance(state, script) {
                    Ok(Advance::Blocked) => None,
                    Ok(Advance::Call(fold)) => Some(Ok(Some(fold))),
                    Ok(Advance::Done) => Some(state.requests.take(run.request).into_result().map(|_| None)),
                    // Transfers in flight refer to the run's memory, so nothing may move again.
                    Err(fault) => Some(Err(state.fault.insert(fault).clone())),
                }
            };
            let Some(fold) = wait::wait_for(|| "a collective".into(), advance)?? else { return Ok(()) };
            fold.run(script.operands.reduction).map_err(|fault| state::lock().fault.insert(fault).clone())?;
            started = false;
        }
    }

    /// A schedule that runs in the background, with the same demand on `tag`.
    pub(crate) fn job(&self, tag: u32, schedule: Arc<Schedule>, operands: Operands) -> Box<Job> {
        let (send, recv, reduction) = (operands.send.to_vec(), operands.recv.to_vec(), operands.reduction.cloned());
        Box::new(Job {
            route: self.route.clone(),
            label: self.label(),
            tag,
            schedule,
            send,
            recv,
            reduction,
            exact: operands.exact,
            run: Run::default(),
            blocked: false,
            due: None,
        })
    }
}

/// A schedule with all that it needs to outlive the call that made it.
pub(crate) struct Job {
    route: Route,
    label: u32,
    tag: u32,
    schedule: Arc<Schedule>,
    send: Vec<Buffer>,
    recv: Vec<Buffer>,
    reduction: Option<Reduction>,
    exact: bool,
    run: Run,
    /// It waits for transfers.
    blocked: bool,
    /// The user's reduction that it has stopped for.
    due: Option<Box<Fold>>,
}

impl Job {
    /// Starts the job.
    pub fn start(self: Box<Self>) -> Result<RequestId> {
        let mut state = state::lock();
        let index = state.requests.add(self.label, Heir::Caller)?;
        state.requests[index].job = Some(self);
        let id = state.requests.id(index);
        state.start_job(index).inspect_err(|_| state.requests.remove(index))?;
        Ok(id)
    }

    /// A persistent request, each start of which runs the job.
    pub fn persistent(self: Box<Self>) -> Result<RequestId> {
        let mut state = state::lock();
        let index = state.persistent(self.label, Recipe::Schedule)?;
        state.requests[index].job = Some(self);
        Ok(state.requests.id(index))
    }

    fn parts(&mut self) -> (&mut Run, Script<'_>) {
        let operands =
            Operands { send: &self.send, recv: &self.recv, reduction: self.reduction.as_ref(), exact: self.exact };
        (&mut self.run, Script { route: &self.route, tag: self.tag, schedule: &self.schedule, operands })
    }

    /// Makes the calls to the user that the job stopped for, and hands it back to the engine.
    #[cold]
    pub fn run_errand(mut self: Box<Self>) {
        let outcome = self.due.take().map_or(Ok(()), |fold| fold.run(self.reduction.as_ref()));
        let mut state = state::lock();
        if let Err(error) = outcome {
            state.requests[self.run.request].error = Some(error);
        }
        state.resume(self);
        state.wake_threads();
    }
}

impl State {
    pub fn start_job(&mut self, index: u32) -> Result {
        let mut job = self.requests[index].job.take().expect("the request is a schedule's");
        let (run, script) = job.parts();
        (run.request, run.next) = (index, 0);
        let begun = run.begin(self, script);
        match begun {
            Ok(()) => self.resume(job),
            Err(_) => self.requests[index].job = Some(job),
        }
        begun
    }

    #[inline(never)]
    pub fn run_jobs(&mut self) {
        while let Some(index) = self.runnable.pop() {
            if let Some(job) = self.requests[index].job.take_if(|job| job.blocked) {
                self.resume(job);
            }
        }
    }

    fn resume(&mut self, mut job: Box<Job>) {
        let (run, script) = job.parts();
        let (index, advance) = (run.request, run.advance(self, script));
        job.blocked = matches!(advance, Ok(Advance::Blocked));
        match advance {
            Ok(Advance::Blocked) => self.requests[index].job = Some(job),
            Ok(Advance::Call(fold)) => {
                job.due = Some(fold);
                self.errands.push(job);
            }
            Ok(Advance::Done) => {
                self.requests[index].job = Some(job);
                self.complete(index);
            }
            Err(fault) => (self.requests[index].job, self.fault) = (Some(job), Some(fault)),
        }
    }
}
