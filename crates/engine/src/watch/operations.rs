//! The way that each operation takes while it is watched.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use striate_layout::Layout;

use super::call::implicit_call;
use super::check::collectives::Form;
use super::check::messages::Origin;
use super::observe::{self, Operation, shape};
use super::{check, is_checking};
use crate::coll::Collective;
use crate::p2p::Key;
use crate::request::{Heir, Partner};
use crate::rma::Window;
use crate::state::{self, State};
use crate::{Buffer, Comm, Mode, PeerId, RequestId, Result};

/// What the checker keeps of a transfer that is described now, if it is to check that.
pub(crate) type Checked = Option<Arc<Origin>>;

impl Comm {
    /// What the checker keeps of a transfer that the present call describes.
    pub(crate) fn checked(&self, buffer: &Buffer) -> Checked {
        (is_checking() && !self.is_internal()).then(|| (implicit_call(), Origin::new(buffer)).1)
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.coll.is_internal.load(Ordering::Relaxed)
    }

    #[cold]
    pub(crate) fn watched_send(
        &self,
        peer: PeerId,
        key: Key,
        buffer: &Buffer,
        mode: Mode,
        heir: Heir,
    ) -> Result<RequestId> {
        let _call = implicit_call();
        let (checked, mut state) = (self.checked(buffer), state::lock());
        if checked.is_none() {
            state.observe_send(peer, key, buffer, mode);
            return state.send(peer, key, buffer, mode, self.label(), heir);
        }
        let send = state.requests.add(self.label(), heir)?;
        let id = state.requests.id(send);
        state.start_watched_send(send, peer, (key, buffer.clone()), mode, checked).map(|()| id)
    }

    #[cold]
    pub(crate) fn watched_receive(&self, key: Key, from: Partner, buffer: &Buffer, heir: Heir) -> Result<RequestId> {
        let _call = implicit_call();
        let (checked, mut state) = (self.checked(buffer), state::lock());
        let receive = state.requests.add(self.label(), heir)?;
        let id = state.requests.id(receive);
        state.requests[receive].buffer = buffer.clone();
        state.watch_receive(receive, key, from.peer(), checked);
        state.start_receive(receive, key, from).map(|()| id)
    }

    #[cold]
    pub(crate) fn watched_collective(&self, collective: &Collective) -> Result {
        let (_call, number) = (implicit_call(), self.next_watched());
        check::collectives::enter(self, number, collective, Form::Blocking)?;
        self.run_collective(collective, |algorithm, schedule| {
            observe::collective(self, number, collective, algorithm, schedule)
        })?;
        check::windows::begin_era(self.context(), number);
        Ok(())
    }

    /// Watches a collective that `start` makes a request for.
    #[cold]
    pub(crate) fn watched_request(
        &self,
        collective: &Collective,
        form: Form,
        start: impl FnOnce() -> Result<RequestId>,
    ) -> Result<RequestId> {
        let (_call, number) = (implicit_call(), self.next_watched());
        let (algorithm, schedule) = self.background_schedule(collective)?;
        check::collectives::enter(self, number, collective, form)?;
        observe::collective(self, number, collective, algorithm, &schedule);
        let checked = self.checked(&Buffer::EMPTY).filter(|_| form == Form::Nonblocking);
        start().inspect(|&id| {
            checked.into_iter().for_each(|origin| state::lock().probe_collective(id, origin, collective))
        })
    }

    fn next_watched(&self) -> u64 {
        self.coll.watched_calls.fetch_add(1, Ordering::Relaxed)
    }
}

impl State {
    fn observe_send(&mut self, peer: PeerId, key: Key, buffer: &Buffer, mode: Mode) {
        let how = || {
            format!(
                "tag {}, layout: {}, protocol: {}",
                key.tag,
                shape(buffer.layout()),
                self.protocol(peer, buffer, mode)
            )
        };
        observe::transfer(Operation::Send, Some(peer), buffer.len(), how);
    }

    /// Has a request send a message.
    pub fn start_watched_send(
        &mut self,
        send: u32,
        peer: PeerId,
        (key, buffer): (Key, Buffer),
        mode: Mode,
        checked: Checked,
    ) -> Result {
        let _call = implicit_call();
        self.observe_send(peer, key, &buffer, mode);
        checked.map_or(Ok(()), |origin| self.probe_send(send, peer, (key, &buffer), mode, origin))?;
        self.start_send(send, peer, key, buffer, mode)
    }

    /// Watches a request, whose buffer is set, that is about to receive.
    pub fn watch_receive(&mut self, receive: u32, key: Key, from: Option<PeerId>, checked: Checked) {
        let (_call, Self { requests, unexpected, .. }) = (implicit_call(), &mut *self);
        let buffer = &requests[receive].buffer;
        observe::transfer(Operation::Receive, from, buffer.len(), || {
            let tag = if key.tag == Key::ANY { "any tag".into() } else { format!("tag {}", key.tag) };
            let protocol = if unexpected.find(key, false).is_some() { "the message was here first" } else { "posted" };
            format!("{tag}, layout: {}, protocol: {protocol}", shape(buffer.layout()))
        });
        checked.into_iter().for_each(|origin| self.probe_receive(receive, origin));
    }
}

impl Window {
    /// Watches an access to a layout, or to `len` contiguous bytes, at a place in a member's part.
    #[cold]
    pub(crate) fn watch_access(
        &self,
        access: check::windows::Access,
        origin: Option<&Buffer>,
        layout: Option<&Layout>,
    ) -> Result {
        let (_call, peer) = (implicit_call(), self.comm().group().peer(access.target));
        observe::transfer(access.operation(), Some(peer), access.len, || {
            let protocol = match self.is_mapped(access.target) {
                true => "direct copy",
                false if state::lock().peers[peer.0 as usize].far => "orders through the network",
                false => "orders through a ring",
            };
            let [here, there] = [origin.and_then(Buffer::layout), layout].map(shape);
            format!("layout: {here}, target layout: {there}, protocol: {protocol}")
        });
        if is_checking() { check::windows::announce(self, access, layout) } else { Ok(()) }
    }
}
