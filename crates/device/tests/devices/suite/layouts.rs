//! Packing, unpacking and copying, beside the host's engine.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use striate_device::{Device, Error, Memory, Region, Traversal};
use striate_layout::Layout;

use crate::model::datatypes;
use crate::{cases, contents, device, filled, noise};

fn for_all<S: Strategy>(cases: u32, values: S, check: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 0, ..Config::default() };
    let outcome = TestRunner::new(config).run(&values, |value| {
        check(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// A layout on a device and on the host. Its last byte is the buffer's, so that any access beyond it shows.
struct Twin {
    memory: Memory,
    region: Region,
    host: Vec<u8>,
    origin: isize,
}

impl Twin {
    fn new(device: &Device, layout: &Layout, lead: usize) -> Self {
        let host = noise(lead + layout.bounds().len(), layout.size() as u64);
        let (memory, origin) = (filled(device, &host), lead as isize - layout.bounds().start);
        Self { region: Region::new(&memory, origin, layout.clone()).unwrap(), memory, host, origin }
    }

    fn packed(&self, position: usize, len: usize) -> Vec<u8> {
        let mut packed = vec![0; len];
        // SAFETY: the region has checked the layout against a buffer as long as the host's.
        unsafe {
            self.region.layout().pack(
                self.host.as_ptr().wrapping_offset(self.origin),
                position,
                packed.as_mut_ptr(),
                len,
            )
        };
        packed
    }

    /// Unpacks on the host, and compares all of both buffers.
    #[track_caller]
    fn holds_after(&mut self, position: usize, packed: &[u8]) {
        let origin = self.host.as_mut_ptr().wrapping_offset(self.origin);
        // SAFETY: as above.
        unsafe { self.region.layout().unpack(origin, position, packed.as_ptr(), packed.len()) };
        assert!(contents(&self.memory) == self.host, "{} bytes at {position} of {:?}", packed.len(), self.region);
    }

    #[track_caller]
    fn packs_and_unpacks(&mut self, position: usize, len: usize) {
        let mut packed = vec![0; len];
        self.region.download(position, &mut packed).unwrap();
        assert!(packed == self.packed(position, len), "{len} bytes at {position} of {:?}", self.region);
        self.region.upload(position, &noise(len, 1)).unwrap();
        self.holds_after(position, &noise(len, 1));
    }
}

fn layouts() -> impl Strategy<Value = Layout> {
    datatypes().prop_map(|of| of.datatype.layout().clone()).prop_filter("it has no gaps", |layout| layout.runs() > 1)
}

/// Devices of both traversals, unless compiling for both takes too long.
fn both_ways() -> [Device; 2] {
    let device = device();
    [Traversal::Words, Traversal::Spans]
        .map(|way| if cases(&device, 0, 1) == 1 { device.traversing(way) } else { device.clone() })
}

#[test]
fn random_layouts_pack_and_unpack_as_on_the_host() {
    let devices = both_ways();
    for_all(
        cases(&devices[0], 60, 120),
        (layouts(), 0..2usize, 0..100usize, 0..100usize),
        |(layout, way, from, to)| {
            let mut twin = Twin::new(&devices[way], &layout, 0);
            twin.packs_and_unpacks(0, layout.size());
            let position = layout.size() * from / 100;
            twin.packs_and_unpacks(position, (layout.size() - position) * to / 100);
        },
    );
}

#[test]
fn random_layouts_copy_to_each_other_as_on_the_host() {
    let devices = both_ways();
    for_all(cases(&devices[0], 8, 40), (layouts(), layouts(), 0..2usize), |(from, to, way)| {
        let (source, mut target) = (Twin::new(&devices[way], &from, 0), Twin::new(&devices[way], &to, 0));
        let len = from.size().min(to.size());
        source.region.copy_to(from.size() - len, (&target.region, 0), len).unwrap();
        target.holds_after(0, &source.packed(from.size() - len, len));
    });
}

fn nest(run: usize, loops: &[(usize, isize)]) -> Layout {
    loops.iter().fold(Layout::run(run).unwrap(), |inner, &(count, stride)| inner.repeated(count, stride).unwrap())
}

#[test]
fn words_are_no_wider_than_the_buffer_and_the_position_allow() {
    for lead in [0, 1, 2, 4, 8] {
        let mut twin = Twin::new(&device(), &nest(32, &[(9, 48)]), lead);
        [(0, 288), (16, 272), (8, 16), (4, 284), (0, 286), (1, 32)]
            .into_iter()
            .for_each(|(at, len)| twin.packs_and_unpacks(at, len));
    }
}

#[test]
fn deep_nests_and_lists_of_parts_go_through_a_table() {
    let cube: Vec<_> = (0..10).map(|power| (2, 3 * (1 << (power * 7 % 10)) * 4 + 4 * power)).collect();
    let (rows, columns) = (nest(4, &[(40, 12)]), nest(8, &[(5, -16), (7, 200)]));
    let parts = Layout::concat([(0, &rows), (1000, &columns), (500, &rows), (4000, &nest(4, &[]))]).unwrap();
    let shared = Layout::concat([(0, &parts), (9000, &rows), (10000, &parts.repeated(2, 5000).unwrap())]).unwrap();
    for layout in [nest(4, &cube), nest(4, &cube).shifted(8).unwrap(), parts, shared] {
        both_ways().iter().for_each(|device| Twin::new(device, &layout, 0).packs_and_unpacks(4, layout.size() - 4));
    }
}

#[test]
fn the_later_of_two_writes_to_a_byte_stays() {
    Twin::new(&device(), &nest(8, &[(600, 4)]), 0).packs_and_unpacks(0, 4800);
}

#[test]
fn a_transposition_is_copied() {
    let (source, mut target) = (
        Twin::new(&device(), &nest(4, &[(30, 84), (20, 4)]), 0),
        Twin::new(&device(), &nest(4, &[(30, 88), (20, 4)]), 0),
    );
    source.region.copy_to(0, (&target.region, 0), 2400).unwrap();
    target.holds_after(0, &source.packed(0, 2400));
}

#[test]
fn shapes_of_one_class_share_a_kernel() {
    let device = device().traversing(Traversal::Spans);
    for count in 5..25 {
        Twin::new(&device, &nest(32, &[(count, 16 * count as isize)]), 0).packs_and_unpacks(0, 32 * count);
    }
    assert_eq!(device.generated_kernels(), 1);
}

#[test]
fn a_layout_that_leaves_its_buffer_is_refused() {
    let memory = Memory::zeros(&device(), 100).unwrap();
    assert!(Region::new(&memory, 0, nest(4, &[(9, 12)])).is_ok());
    for (origin, stride, bytes) in [(1, 12, "1..101"), (95, -12, "-1..99"), (isize::MAX, 12, "9223372036854775807..")] {
        let refusal = Region::new(&memory, origin, nest(4, &[(9, stride)])).unwrap_err();
        assert!(
            matches!(&refusal, Error::Bounds(text) if text.contains(bytes) && text.contains("100 bytes")),
            "{refusal}"
        );
    }
}

#[test]
fn long_transfers_go_in_pieces_of_any_size_also_when_there_are_too_many_for_the_lanes() {
    let mut twin = Twin::new(&device(), &nest(48, &[(12_000, 64)]), 0);
    for (transfers, piece) in [(1, 50_000), (1, 400_000), (40, 4800)] {
        let len = twin.region.len() / transfers;
        let (mut got, new) = (vec![0; twin.region.len()], noise(twin.region.len(), piece as u64));
        let pieces = || (0..len).step_by(piece).flat_map(|done| (0..transfers).map(move |each| (each * len, done)));
        for (start, done) in pieces() {
            let to = &mut got[start + done..][..piece.min(len - done)];
            // SAFETY: the slice has that length.
            unsafe { twin.region.read_bytes(start..start + len, start + done, to.as_mut_ptr(), to.len()) }.unwrap();
        }
        assert!(got == twin.packed(0, got.len()));
        for (start, done) in pieces() {
            let from = &new[start + done..][..piece.min(len - done)];
            // SAFETY: as above.
            unsafe { twin.region.write_bytes(start..start + len, start + done, from.as_ptr(), from.len()) }.unwrap();
        }
        twin.holds_after(0, &new);
    }
}

#[test]
fn a_transfer_that_was_given_up_leaves_nothing_stale() {
    let region = Region::run(&filled(&device(), &[1; 9000]), 0..9000).unwrap();
    let piece = |position| {
        let mut piece = [0; 3000];
        // SAFETY: the array has that length.
        unsafe { region.read_bytes(0..9000, position, piece.as_mut_ptr(), 3000) }.unwrap();
        piece
    };
    assert_eq!(piece(0), [1; 3000]);
    region.upload(0, &[2; 9000]).unwrap();
    assert_eq!([0, 3000, 6000].map(piece), [[2; 3000]; 3]);
}
