//! Starts and ends the library, any number of times.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, Once};

use striate_engine::{Comm, Result, construct, hold};
use striate_reduce::Op;

use crate::boundary::{Call, Ptr};
use crate::heap::Heap;
use crate::image::Image;
use crate::segment::{Memory, Segment};
use crate::team::Team;
use crate::{context, query, settings, team};

/// All that the library has between its start and its end.
pub struct Job {
    pub me: u32,
    pub size: u32,
    pub memory: Memory,
    pub heap: Mutex<Heap>,
    pub world: Team,
    pub shared: Team,
    /// By first PE, stride and size.
    pub active_sets: Mutex<HashMap<[u32; 3], Arc<Comm>>>,
}

static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
/// Initialisations that have not been finalised.
static USERS: Mutex<usize> = Mutex::new(0);

#[inline]
pub fn running() -> Option<&'static Job> {
    // SAFETY: the job lives until the last finalisation, which by the crate's contract no other call overlaps.
    unsafe { JOB.load(Ordering::Acquire).as_ref() }
}

#[inline]
pub fn job(call: Call) -> &'static Job {
    running().unwrap_or_else(|| call.fail("the library is not initialised: call shmem_init first"))
}

impl Job {
    fn start(heap_size: usize) -> Result<Self> {
        let everyone = construct::create_named(Comm::world().group(), b"OpenSHMEM")?;
        let world = everyone.expect("this process is in its job");
        let image = Image::of_program();
        let mut greatest = [heap_size as u64, image.fingerprint(), !image.fingerprint()];
        world.allreduce_words(&mut greatest, Op::Max)?;
        let is_one_program = greatest[1] == !greatest[2];
        let image = if is_one_program { image } else { Image::default() };

        let memory = Memory::new(image.constants, is_one_program);
        let heap = Heap::new(&world, &memory, greatest[0] as usize)?;
        for range in image.variables {
            memory.add(Segment::expose(&world, range, memory.segment(0))?);
        }
        let neighbours = (0..world.size()).filter(|&pe| memory.segment(0).window.is_mapped(pe));
        let shared = construct::create(&world, &world.group().include(neighbours))?;
        Ok(Self {
            me: world.rank(),
            size: world.size(),
            memory,
            heap: Mutex::new(heap),
            world: Team::new(world),
            shared: Team::new(shared.expect("this process maps its own heap")),
            active_sets: Mutex::default(),
        })
    }
}

pub fn init(call: Call) {
    let mut users = hold(&USERS);
    if *users == 0 {
        call.need(striate_engine::init());
        let job = call.need(Job::start(call.need(settings::symmetric_size())));
        if job.me == 0 {
            settings::introduce();
        }
        JOB.store(Box::into_raw(Box::new(job)), Ordering::Release);
    }
    *users += 1;
}

pub fn init_thread(call: Call, requested: i32, provided: Ptr<i32>) -> i32 {
    if !(0..=query::THREAD_MULTIPLE).contains(&requested) {
        call.fail(format_args!("requested = {requested} is not a SHMEM_THREAD_ level"));
    }
    init(call);
    query::thread_level(call, provided);
    0
}

/// The deprecated start, after which a program need not finalise.
pub fn init_until_exit(call: Call) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(i32, *mut c_void), argument: *mut c_void) -> i32;
    }
    // A PE that fails must not wait for the others, and neither must a child that a PE has forked.
    extern "C" fn at_exit(status: i32, process: *mut c_void) {
        while status == 0 && process.addr() == std::process::id() as usize && running().is_some() {
            finalize(Call(c"shmem_finalize".as_ptr()));
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        init(call);
        // SAFETY: the handler does not take its argument for a pointer.
        unsafe { on_exit(at_exit, std::ptr::without_provenance_mut(std::process::id() as usize)) };
    });
}

pub fn finalize(call: Call) {
    let mut users = hold(&USERS);
    let job = job(call);
    job.memory.complete(call);
    call.need(job.world.comm.barrier());
    *users -= 1;
    if *users > 0 {
        return;
    }
    context::destroy_all();
    team::destroy_all();
    job.memory.segments().for_each(|segment| call.need(segment.free()));
    // SAFETY: `init` made the box, and by the crate's contract no other call is using it.
    drop(unsafe { Box::from_raw(JOB.swap(std::ptr::null_mut(), Ordering::AcqRel)) });
    call.need(striate_engine::finalize());
}

pub fn global_exit(_: Call, status: i32) -> ! {
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    striate_engine::end_job(status as u8)
}
