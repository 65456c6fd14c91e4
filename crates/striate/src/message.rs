//! Blocking messages between two ranks.

use std::fmt;

use striate_engine::{self as engine, Buffer, Completion, Mode, Pattern, RequestId, Stamp, Status};

use crate::error::ensure;
use crate::plain::{name, stamp, zeros};
use crate::{Comm, Data, DataMut, Error, ErrorKind, Plain, Result};

/// Stands for any [`Source`] or any [`Tag`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// The senders that a receive admits: one rank, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(Option<usize>);

/// The tags that a receive admits: one number below 2³¹, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(Option<u32>);

macro_rules! one_or_any {
    ($($pattern:ident $one:ty),*) => {$(
        impl From<$one> for $pattern {
            #[inline(always)]
            fn from(one: $one) -> Self {
                Self(Some(one))
            }
        }

        impl From<Any> for $pattern {
            #[inline(always)]
            fn from(_: Any) -> Self {
                Self(None)
            }
        }
    )*};
}

one_or_any!(Source usize, Tag u32);

/// What the two ends of a message must agree on.
#[derive(Clone, Copy)]
pub(crate) struct Content {
    pub stamp: Stamp,
    pub name: &'static str,
    /// The size of an element, or zero for one encoded value.
    pub size: usize,
}

impl Content {
    #[inline(always)]
    pub fn of<T: Plain>() -> Self {
        Self { stamp: stamp::<T>(), name: name::<T>(), size: size_of::<T>() }
    }

    /// A message from C has no stamp, and counts as whatever plain type its length allows.
    #[inline(always)]
    fn admits(&self, envelope: &Envelope) -> bool {
        let whole = || self.size > 0 && envelope.bytes.is_multiple_of(self.size);
        envelope.stamp.map_or_else(whole, |stamp| stamp == self.stamp)
    }

    #[inline(always)]
    fn check(self, envelope: Envelope) -> Result<Envelope> {
        if self.admits(&envelope) { Ok(envelope) } else { Err(self.wrong_type(envelope)) }
    }

    #[cold]
    fn wrong_type(self, envelope: Envelope) -> Error {
        let form = if self.size == 0 { "a value of " } else { "" };
        Error::new(ErrorKind::Type, format_args!("{envelope}, where {form}{} was expected", self.name))
    }

    /// The outcome of a receive into a buffer of `room` bytes. The completion is read where it is, field by field, as
    /// copying it whole would stall on the narrow stores that have just made it.
    #[inline(always)]
    pub fn received(self, completion: &engine::Result<Completion>, room: usize) -> Result<Envelope> {
        match completion {
            Ok(Completion { status, error: None, .. }) => self.check(Envelope::new(status)),
            Ok(Completion { status, error: Some(error), .. }) => Err(self.explain(error, status, room)),
            Err(fault) => Err(fault.clone().into()),
        }
    }

    #[cold]
    fn explain(self, error: &engine::Error, status: &Status, room: usize) -> Error {
        if error.kind() != engine::ErrorKind::Refused {
            return error.clone().into();
        }
        let too_long =
            |it| Error::new(ErrorKind::Length, format_args!("{it}, and the buffer holds {}", room / self.size));
        self.check(Envelope::new(status)).map_or_else(|wrong_type| wrong_type, too_long)
    }
}

/// Who sent a message, and what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    source: u32,
    tag: u32,
    bytes: usize,
    stamp: Option<Stamp>,
}

impl Envelope {
    #[inline(always)]
    fn new(&Status { source, tag, bytes, stamp, .. }: &Status) -> Self {
        let source = if let engine::Source::Rank(rank) = source { rank } else { 0 };
        Self { source, tag: tag.unwrap_or(0), bytes, stamp }
    }

    /// The sender's rank.
    pub fn source(&self) -> usize {
        self.source as usize
    }

    /// The tag.
    pub fn tag(&self) -> u32 {
        self.tag
    }

    /// Whether the message can be received as elements of `T`.
    pub fn is<T: Plain>(&self) -> bool {
        Content::of::<T>().admits(self)
    }

    /// The size of an element and the name of its type, as the sender has told them.
    fn description(&self) -> Option<(usize, String)> {
        let told = self.stamp?.name()?;
        let (size, name) = told.split_once(' ')?;
        Some((size.parse().ok()?, name.into()))
    }

    /// The sender's name for the type of the elements or of the value. A message from C has none.
    pub fn type_name(&self) -> Option<String> {
        self.description().map(|(_, name)| name)
    }

    /// The number of elements: 1 for a [value](Comm::send_value), and the number of bytes for a message from C.
    pub fn count(&self) -> usize {
        self.description().map_or(self.bytes, |(size, _)| self.bytes.checked_div(size).unwrap_or(1))
    }

    /// The length in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the message from rank {} with tag {} holds ", self.source, self.tag)?;
        match self.description() {
            None => write!(f, "{} untyped bytes", self.bytes),
            Some((0, name)) => write!(f, "a value of {name}"),
            Some((size, name)) => write!(f, "{} of {name}", self.bytes / size),
        }
    }
}

#[inline(always)]
fn check_tag(tag: u32) -> Result<u32> {
    ensure!(tag < 1 << 31, Argument, "the tag {tag} is not below 2^31");
    Ok(tag)
}

/// Messages.
///
/// Those from one rank that a receive admits arrive in the order of sending. A message of the wrong type, or one too
/// long for the buffer, fails the receive and stays in the queue.
impl Comm {
    /// Sends elements, and returns when `data` can be used again. That may be only once they are being received.
    #[inline(always)]
    pub fn send<D: Data + ?Sized>(&self, data: &D, to: usize, tag: u32) -> Result<()> {
        // SAFETY: `data` is borrowed until the send has been waited for.
        let buffer = unsafe { data.buffer()? };
        Ok(self.post_send(buffer, Content::of::<D::Elem>(), to, tag)?.finish()?)
    }

    /// Receives a message into the first elements of `data`.
    #[inline(always)]
    pub fn receive_into<D: DataMut + ?Sized>(
        &self,
        data: &mut D,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Envelope> {
        let (content, pattern) = (Content::of::<D::Elem>(), self.pattern(from.into(), tag.into())?);
        // SAFETY: `data` is borrowed until the blocking receive has ended.
        let buffer = unsafe { data.buffer_mut()? }.stamped(content.stamp);
        content.received(&self.engine().recv(&buffer, pattern), buffer.len())
    }

    /// Receives a message of any length.
    pub fn receive<T: Plain>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<(Vec<T>, Envelope)> {
        self.receive_all(Content::of::<T>(), from.into(), tag.into())
    }

    /// Sends and receives at once, so that ranks in a ring cannot block each other.
    pub fn send_receive<S: Data + ?Sized, R: DataMut + ?Sized>(
        &self,
        (data, to): (&S, usize),
        (into, from): (&mut R, usize),
        tag: u32,
    ) -> Result<Envelope> {
        self.check_rank(from)?;
        // SAFETY: `data` is borrowed until the send has been waited for, whatever becomes of the receive.
        let send = self.post_send(unsafe { data.buffer()? }, Content::of::<S::Elem>(), to, tag)?;
        let received = self.receive_into(into, from, tag);
        if received.is_err() {
            // The other end may have refused this message in turn, and would then never take it.
            let _ = send.cancel();
        }
        send.finish()?;
        received
    }

    /// Waits for a message, and says what it is without receiving it.
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Envelope> {
        let status = self.engine().probe(self.pattern(from.into(), tag.into())?, true)?;
        Ok(Envelope::new(&status.expect("a blocking probe finds a message")))
    }

    /// Like [`probe`](Self::probe), but does not wait.
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Envelope>> {
        Ok(self.engine().probe(self.pattern(from.into(), tag.into())?, false)?.as_ref().map(Envelope::new))
    }

    #[inline(always)]
    pub(crate) fn pattern(&self, Source(from): Source, Tag(tag): Tag) -> Result<Pattern> {
        let source = from.map_or(Ok(engine::Source::Any), |rank| self.check_rank(rank).map(engine::Source::Rank))?;
        Ok(Pattern { source, tag: tag.map(check_tag).transpose()? })
    }

    #[inline(always)]
    pub(crate) fn post_send(&self, buffer: Buffer, content: Content, to: usize, tag: u32) -> Result<RequestId> {
        let (to, tag, Content { stamp, name, size }) = (self.check_rank(to)?, check_tag(tag)?, content);
        let describe = move || format!("{size} {name}");
        Ok(self.engine().isend_named(&buffer.stamped(stamp), describe, to, tag, Mode::Standard)?)
    }

    /// Receives a message of some content as elements of `T`, which is that content or bytes.
    pub(crate) fn receive_all<T: Plain>(&self, content: Content, from: Source, tag: Tag) -> Result<(Vec<T>, Envelope)> {
        let (message, status) = loop {
            let found = content.check(self.probe(from, tag)?)?;
            // Another thread may have taken it meanwhile.
            if let Some(claimed) = self.engine().claim(self.pattern(found.source().into(), found.tag.into())?, false)? {
                break claimed;
            }
        };
        let mut elements = zeros::<T>(status.bytes.div_ceil(size_of::<T>()))?;
        // SAFETY: the elements are unused until the receive has been waited for.
        let completion = message.receive(unsafe { elements.buffer_mut()? })?.wait();
        content.received(&completion, status.bytes).map(|envelope| (elements, envelope))
    }
}
