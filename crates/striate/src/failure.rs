//! Going on after ranks have died.

use std::ffi::OsString;

use striate_engine::dynamic::{self, Program};
use striate_engine::{self as engine, construct};

use crate::collective::count;
use crate::error::ensure;
use crate::op::Op;
use crate::plain::zeros;
use crate::{Comm, Data, DataMut, Error, ErrorKind, Result};

/// Marks the ranks that [`Comm::grow`] has started.
const ADDED: &str = "STRIATE_TICKET_ADDED";

/// What the living ranks of a communicator have brought to a collective.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partial<T> {
    /// The result.
    pub value: T,
    /// The ranks that have no part in it, in ascending order. They are the same on all ranks.
    pub missing: Vec<usize>,
}

/// Whether this rank has been started by [`Comm::grow`], and so has missed all that came before.
pub fn is_newcomer() -> bool {
    std::env::var_os(ADDED).is_some()
}

/// A newcomer's side of [`Comm::grow`].
pub(crate) fn join_elders() -> Option<Comm> {
    let parent = is_newcomer().then(dynamic::take_parent)??;
    match construct::merge(&parent, true).and_then(|all| confirm(&parent).map(|()| all)) {
        Ok(all) => Some(Comm::new(all)),
        Err(error) if error.is_failure() => engine::end_job(0),
        Err(error) => engine::abort(1, &format!("cannot join the ranks that started it: {error}")),
    }
}

/// Fails on all living ranks of two groups that have been merging, or on none.
fn confirm(both: &engine::Comm) -> engine::Result {
    both.start_agreement(0)?.wait()?.unacknowledged.map_or(Ok(()), Err)
}

/// Failures.
///
/// In a job that [survives](crate::run_surviving), a call that needs a dead rank fails with [`ErrorKind::Failed`]. A
/// collective may then fail on some ranks and succeed on others, but never with wrong data.
impl Comm {
    fn ranks_of(&self, group: &engine::Group) -> Vec<usize> {
        group.peers().filter_map(|peer| Some(self.engine().group().rank_of(peer)? as usize)).collect()
    }

    /// The ranks that this one knows to have died, in the order in which it learnt that.
    pub fn failed(&self) -> Result<Vec<usize>> {
        Ok(self.ranks_of(&self.engine().failed()?))
    }

    /// Acknowledges those, and gives them. They no longer fail a receive from [`Any`](crate::Any), or an
    /// [agreement](Self::agree).
    pub fn acknowledge_failures(&self) -> Result<Vec<usize>> {
        let count = self.engine().acknowledge(u32::MAX)?;
        Ok(self.failed()?[..count as usize].into())
    }

    /// Fails all messages and collectives on this communicator, pending or to come, on all its ranks. That calls back
    /// those that wait for a living rank. It does not wait.
    pub fn revoke(&self) -> Result<()> {
        Ok(self.engine().revoke()?)
    }

    /// Whether all living ranks say yes, and none has died that is not acknowledged. All get the same answer, also if
    /// ranks die meanwhile or the communicator is revoked. Collective.
    pub fn agree(&self, yes: bool) -> Result<bool> {
        let verdict = self.engine().start_agreement(yes.into())?.wait()?;
        Ok(verdict.flag == 1 && verdict.unacknowledged.is_none())
    }

    /// A new communicator of the living ranks, in their order. It works as [`agree`](Self::agree) does. Collective.
    pub fn shrink(&self) -> Result<Self> {
        Ok(self.survivors()?.value)
    }

    fn survivors(&self) -> Result<Partial<Self>> {
        let verdict = self.engine().start_agreement(0)?.wait()?;
        let missing = self.ranks_of(&verdict.dead);
        Ok(Partial { value: Self::new(verdict.survivors().expect("only an intercommunicator leaves none")), missing })
    }

    /// Starts `count` more copies of this program, and gives the communicator of these ranks and then those. It is also
    /// what the newcomers get from [`run`](crate::run) in place of their world; see [`is_newcomer`].
    ///
    /// It succeeds on all living ranks or on none, and like an [agreement](Self::agree) needs all of them to call it.
    pub fn grow(&self, count: usize) -> Result<Self> {
        ensure!(u32::try_from(count).is_ok_and(|count| count > 0), Argument, "cannot start {count} ranks");
        let program = std::env::current_exe()
            .map_err(|cause| Error::new(ErrorKind::Startup, format_args!("cannot find this program: {cause}")))?;
        striate_boot::spawn::launch_with(program.clone());
        let command: Vec<OsString> = [program.into()].into_iter().chain(std::env::args_os().skip(1)).collect();
        let variables = vec![format!("{ADDED}=1").into()];
        let program = Program { ranks: count as u32, command, variables, ..Program::default() };
        let spawned = dynamic::spawn(self.engine(), 0, || Ok(vec![program]));
        if !self.agree(spawned.is_ok())? {
            // Newcomers that have come so far wait for the merge, and end when they hear that there will be none.
            spawned?.revoke()?;
            return Err(Error::new(ErrorKind::Failed, "a rank has died while others were being started"));
        }
        let both = spawned?;
        let all = construct::merge(&both, false);
        Ok(Self::new(confirm(&both).and(all)?))
    }

    /// Runs a collective among the living, again and again until no death has disturbed it. `call` gets their
    /// communicator, and the `root`'s rank in it.
    fn among_survivors<T>(
        &self,
        root: Option<usize>,
        call: impl Fn(&Self, Option<usize>) -> Result<T>,
    ) -> Result<Partial<T>> {
        root.map(|root| self.check_rank(root)).transpose()?;
        loop {
            let Partial { value: living, missing } = self.survivors()?;
            ensure!(root.is_none_or(|root| !missing.contains(&root)), Failed, "the root has died");
            let outcome = call(&living, root.map(|root| root - missing.partition_point(|&dead| dead < root)));
            if living.agree(!outcome.as_ref().is_err_and(Error::is_failure))? {
                return outcome.map(|value| Partial { value, missing });
            }
        }
    }

    fn collect_survivors<D: Data + ?Sized>(&self, data: &D, root: Option<usize>) -> Result<Partial<Vec<Vec<D::Elem>>>> {
        let Partial { value: (all, counts), missing } =
            self.among_survivors(root, |living, at| living.collect(data, at))?;
        let (mut rest, mut counts) = (&all[..], counts.into_iter());
        let part = |rank| {
            let len = if missing.binary_search(&rank).is_ok() { 0 } else { counts.next().unwrap_or(0) };
            rest.split_off(..len).unwrap_or_default().to_vec()
        };
        let parts = if root.is_none_or(|root| root == self.rank()) { self.size() } else { 0 };
        Ok(Partial { value: (0..parts).map(part).collect(), missing })
    }

    /// A [gather](Self::gather) that outlasts any death but the root's. The root gets a vector for each rank, which is
    /// empty for a missing one. Collective.
    pub fn gather_survivors<D: Data + ?Sized>(&self, data: &D, root: usize) -> Result<Partial<Vec<Vec<D::Elem>>>> {
        self.collect_survivors(data, Some(root))
    }

    /// The same with the result on every rank, and so with no death that it does not outlast.
    pub fn all_gather_survivors<D: Data + ?Sized>(&self, data: &D) -> Result<Partial<Vec<Vec<D::Elem>>>> {
        self.collect_survivors(data, None)
    }

    /// A [reduction](Self::reduce) that outlasts any death but the root's. It holds exactly the data of the ranks that
    /// are not missing. Collective.
    pub fn reduce_survivors<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Op<D::Elem> + Clone,
        root: usize,
    ) -> Result<Partial<Vec<D::Elem>>> {
        self.among_survivors(Some(root), |living, root| living.reduce(data, op.clone(), root.unwrap_or(0)))
    }

    /// The same with the result on every rank.
    pub fn all_reduce_survivors<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Op<D::Elem> + Clone,
    ) -> Result<Partial<Vec<D::Elem>>> {
        self.among_survivors(None, |living, _| {
            // SAFETY: `data` is borrowed until it has been copied.
            let buffer = unsafe { data.buffer()? };
            let mut own = zeros(count::<D::Elem>(&buffer))?;
            // SAFETY: the vector is unused meanwhile.
            buffer.copy_to(&unsafe { own.buffer_mut()? });
            living.all_reduce(&mut own, op.clone()).map(|()| own)
        })
    }
}
