//! `src/sync.rs` over loom.
//!
//! The real types come from zeroed memory and constants, which loom's cannot. So each of these is a number, drawn on
//! first use, of one of loom's that was made before any thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LockResult;
use std::sync::atomic::AtomicU8;
pub use std::sync::atomic::{Ordering, compiler_fence};

pub use loom::sync::MutexGuard;
use loom::sync::atomic::fence;
pub use loom::thread::yield_now;

#[derive(Default)]
struct Pool {
    words: Vec<Rc<loom::sync::atomic::AtomicU64>>,
    drawn: u8,
    mutex: Option<&'static loom::sync::Mutex<()>>,
    threads: Vec<loom::thread::ThreadId>,
}

thread_local! {
    /// All of loom's threads take turns on one of the system's.
    static POOL: RefCell<Pool> = RefCell::default();
}

/// Starts an execution.
pub fn fill_pool() {
    let words = (0..32).map(|_| Rc::default()).collect();
    POOL.set(Pool { words, mutex: Some(Box::leak(Box::default())), ..Pool::default() });
}

fn word(number: &AtomicU8) -> Rc<loom::sync::atomic::AtomicU64> {
    POOL.with_borrow_mut(|pool| {
        if number.load(Ordering::Relaxed) == 0 {
            pool.drawn += 1;
            number.store(pool.drawn, Ordering::Relaxed);
        }
        pool.words[usize::from(number.load(Ordering::Relaxed))].clone()
    })
}

/// Loom takes a sequentially consistent access for a mere acquire or release, and models only fences in full.
fn fenced<T>(order: Ordering, outcome: T) -> T {
    if order == Ordering::SeqCst {
        fence(order);
    }
    outcome
}

macro_rules! atomics {
    ($($name:ident $value:ty, $narrow:expr;)*) => {$(
        #[derive(Default)]
        pub struct $name(AtomicU8);

        impl $name {
            pub const fn new(value: $value) -> Self {
                assert!(value as u64 == 0);
                Self(AtomicU8::new(0))
            }

            pub fn load(&self, order: Ordering) -> $value {
                $narrow(word(&self.0).load(order))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                word(&self.0).store(value as u64, order);
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                $narrow(word(&self.0).swap(value as u64, order))
            }

            pub fn fetch_add(&self, value: $value, order: Ordering) -> $value {
                fenced(order, $narrow(word(&self.0).fetch_add(value as u64, order)))
            }

            pub fn fetch_sub(&self, value: $value, order: Ordering) -> $value {
                fenced(order, $narrow(word(&self.0).fetch_sub(value as u64, order)))
            }

            pub fn compare_exchange(&self, old: $value, new: $value, set: Ordering, get: Ordering) -> Result<u64, u64> {
                word(&self.0).compare_exchange(old as u64, new as u64, set, get)
            }

            pub fn fetch_update(
                &self,
                set: Ordering,
                get: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<u64, u64> {
                word(&self.0).fetch_update(set, get, |old| update($narrow(old)).map(|new| new as u64))
            }
        }
    )*};
}

atomics! {
    AtomicBool bool, |word| word != 0;
    AtomicU32 u32, |word| word as u32;
    AtomicU64 u64, |word| word;
    AtomicUsize usize, |word| word as usize;
}

/// An execution has one.
pub struct Mutex<T>(T);

impl Mutex<()> {
    pub const fn new(nothing: ()) -> Self {
        Self(nothing)
    }

    pub fn lock(&self) -> LockResult<MutexGuard<'_, ()>> {
        POOL.with_borrow(|pool| pool.mutex.unwrap()).lock()
    }
}

pub fn this_thread() -> usize {
    let id = loom::thread::current().id();
    POOL.with_borrow_mut(|pool| {
        pool.threads.push(id);
        2 + pool.threads.iter().position(|&known| known == id).unwrap()
    })
}

pub fn light_fence() {
    fence(Ordering::SeqCst);
}

pub fn has_heavy_fence() -> bool {
    true
}

pub fn heavy_fence() -> std::io::Result<()> {
    fence(Ordering::SeqCst);
    Ok(())
}
