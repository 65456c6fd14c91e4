//! The calls that a thread is in, and the places that they are made from.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use rustc_hash::FxHashMap;
use striate_trace::Instructions;
use striate_watch::{Data, Signature, Site, Symbols, Walk};

use super::{CHECKS, TRACES, check, has, is_on, observe};
use crate::Buffer;
use crate::mutex::hold;

/// A thread forgets its walks when it has this many.
const MOST_WALKS: usize = 1 << 14;

/// A call site that this process has seen.
pub(crate) struct Known {
    pub id: u32,
    pub site: Site,
    /// The checker has had to let a call from here go on, and no longer holds those back.
    pub is_excused: AtomicBool,
    /// The call leaves operations in flight.
    pub is_nonblocking: bool,
    /// The call can tell this rank nothing of what others have done.
    pub is_blind: bool,
    words: OnceLock<String>,
}

pub(super) fn symbols() -> MutexGuard<'static, Symbols> {
    static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);
    hold(&SYMBOLS)
}

impl Known {
    fn of(site: Site) -> &'static Self {
        static ALL: LazyLock<Mutex<FxHashMap<Site, &Known>>> = LazyLock::new(Mutex::default);
        const BLIND: [&str; 9] =
            ["Put", "Get", "Accumulate", "Win_lock", "Win_unlock", "Win_flush", "Type_", "Comm_rank", "Comm_size"];
        let mut all = hold(&ALL);
        let id = all.len() as u32;
        all.entry(site).or_insert_with_key(|site| {
            let name = site.call.strip_prefix("MPI_");
            let known = Box::leak(Box::new(Self {
                id,
                site: site.clone(),
                is_excused: AtomicBool::new(false),
                is_nonblocking: name
                    .is_none_or(|name| name.starts_with('I') || name.starts_with("Start") || name.contains("_init")),
                is_blind: name.is_some_and(|name| BLIND.iter().any(|start| name.starts_with(start))),
                words: OnceLock::new(),
            }));
            observe::declare(known);
            known
        })
    }

    /// `MPI_Send at solver.c:12`.
    pub fn words(&self) -> &str {
        self.words.get_or_init(|| self.site.describe(&mut symbols()))
    }
}

/// A call that has not returned.
struct Frame {
    site: &'static Known,
    /// Nanoseconds.
    waited: u64,
    instructions: Option<u64>,
    /// Where its buffers begin among the thread's.
    types: usize,
}

#[derive(Default)]
struct Thread {
    number: u32,
    frames: Vec<Frame>,
    types: Vec<(Buffer, Signature)>,
    /// By the name of the call and the depth of the stack.
    walks: FxHashMap<(usize, usize), Vec<(Walk, &'static Known)>>,
    remembered: usize,
    counter: Option<Instructions>,
}

fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> T {
    static THREADS: AtomicU32 = AtomicU32::new(0);
    thread_local! {
        // Never dropped, since exit handlers may still make calls.
        static THREAD: RefCell<ManuallyDrop<Option<Thread>>> = const { RefCell::new(ManuallyDrop::new(None)) };
    }
    THREAD.with_borrow_mut(|thread| {
        work(thread.get_or_insert_with(|| Thread {
            number: THREADS.fetch_add(1, Ordering::Relaxed),
            counter: has(TRACES).then(Instructions::open).flatten(),
            ..Thread::default()
        }))
    })
}

impl Thread {
    #[inline(always)]
    fn site(&mut self, name: &'static str, depth: usize) -> &'static Known {
        let walks = self.walks.get(&(name.as_ptr().addr(), depth));
        // SAFETY: the walks are this thread's, and were made with a local at this depth.
        let seen = walks.and_then(|walks| walks.iter().find(|(walk, _)| unsafe { walk.is_repeated(depth) }));
        match seen {
            Some(&(_, known)) => known,
            None => self.learn(name, depth),
        }
    }

    #[cold]
    fn learn(&mut self, name: &'static str, depth: usize) -> &'static Known {
        let mut walk = Walk::here();
        let (site, frames) = walk.stack().site(&mut symbols());
        let known = Known::of(if name.is_empty() { site } else { Site { call: name.into(), ..site } });
        walk.truncate(frames);
        self.remembered = (self.remembered + 1) % MOST_WALKS;
        if self.remembered == 0 {
            self.walks.clear();
        }
        self.walks.entry((name.as_ptr().addr(), depth)).or_default().push((walk, known));
        known
    }
}

/// A call of the program's that is being watched, until this is dropped on the same thread.
#[must_use]
pub struct Call(std::marker::PhantomData<*const ()>);

/// Tells those who watch of the call that the program is making, if any do.
#[inline(always)]
pub fn call(name: &'static str) -> Option<Call> {
    is_on().then(|| enter(name))
}

/// Stands for the call of an interface that does not tell of its calls. Its name comes from the stack.
#[inline(always)]
pub(crate) fn implicit_call() -> Option<Call> {
    with_thread(|thread| thread.frames.is_empty()).then(|| enter(""))
}

#[cold]
#[inline(never)]
fn enter(name: &'static str) -> Call {
    let depth = std::ptr::from_ref(std::hint::black_box(&name)).addr();
    with_thread(|thread| {
        let site = thread.site(name, depth);
        if has(CHECKS) && !site.is_blind {
            check::windows::forget_era();
        }
        observe::enter(thread.number, site);
        let instructions = thread.counter.as_ref().map(Instructions::read);
        thread.frames.push(Frame { site, waited: 0, instructions, types: thread.types.len() });
    });
    Call(std::marker::PhantomData)
}

impl Drop for Call {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        with_thread(|thread| {
            let Some(Frame { waited, instructions, types, .. }) = thread.frames.pop() else { return };
            let executed =
                instructions.zip(thread.counter.as_ref()).map(|(before, now)| now.read().wrapping_sub(before));
            thread.types.truncate(types);
            observe::leave(thread.number, waited, executed);
        });
    }
}

/// The thread's number, and the site of the call that it is in.
pub(super) fn current() -> (u32, &'static Known) {
    with_thread(|thread| (thread.number, thread.frames.last().expect("an operation is watched within a call").site))
}

pub(crate) fn add_waiting(nanoseconds: u64) {
    with_thread(|thread| thread.frames.last_mut().map(|frame| frame.waited += nanoseconds));
}

/// Where the program has made the call that this thread is in: `file:line`, or else a function and an offset.
#[cold]
pub fn caller() -> String {
    let symbols = &mut symbols();
    Walk::here().stack().site(symbols).0.place.describe(symbols)
}

/// Tells the checker what a buffer of the present call consists of.
pub fn note_type(buffer: &Buffer, signature: Signature) {
    with_thread(|thread| thread.types.extend((!thread.frames.is_empty()).then(|| (buffer.clone(), signature))));
}

/// What some `bytes` of a buffer consist of, as far as the present call has told. A buffer that it has not named may be
/// a `copy` of its only one.
pub(super) fn data_of(buffer: &Buffer, bytes: usize, copy: bool) -> Data {
    with_thread(|thread| {
        let noted = &thread.types[thread.frames.last().map_or(0, |frame| frame.types)..];
        let mut named = noted.iter().filter(|(other, _)| other.is_same(buffer)).map(|(_, signature)| signature);
        // The same bytes under two types are a mistake that is reported by other means.
        let signature = match (named.next(), noted) {
            (Some(first), _) => named.all(|other| other == first).then_some(first),
            (None, [(only, signature)]) if copy && only.len() == buffer.len() => Some(signature),
            _ => None,
        };
        Data { bytes: bytes as u64, signature: signature.cloned().unwrap_or_default() }
    })
}
