//! Random arrays and slices, each with a sequential model. All ranks draw the same numbers.

use fastrand::Rng;
use striate::ndarray::{ArrayD, Dimension, IxDyn};
use striate::{Axis, Comm, DistArray, Global, Section, Slice, Subscript};

/// An array, the model of all of it, and the rank that the model says has each element.
pub struct Modelled<const N: usize> {
    pub array: DistArray<u64, N>,
    pub values: ArrayD<u64>,
    pub owners: ArrayD<usize>,
    lower: [isize; N],
}

/// A section, an order for its axes, and the array's zero-based index at each of its positions.
pub struct Cut {
    pub section: Section,
    order: Vec<usize>,
    pub indices: Vec<IxDyn>,
}

/// The number of indices and their step, for each axis of a slice.
pub type Shape = Vec<(usize, isize)>;

pub fn step(rng: &mut Rng) -> isize {
    [1, 1, 1, -1, 2, -2, 3, -5][rng.usize(..8)]
}

pub fn shape(rng: &mut Rng, axes: usize) -> Vec<usize> {
    let most = [1, 300, 14, 6][axes];
    (0..axes)
        .map(|_| if rng.usize(..30) == 0 { 0 } else { rng.usize(1..=most) >> rng.usize(..3) | 1 } + rng.usize(..2))
        .collect()
}

fn reach((count, step): (usize, isize)) -> usize {
    (count * step.unsigned_abs()).saturating_sub(step.unsigned_abs() - 1)
}

/// Which axis of an array of `N` each axis of a slice is.
fn placement<const N: usize>(rng: &mut Rng, axes: usize) -> Vec<usize> {
    let mut all = Vec::from_iter(0..N);
    rng.shuffle(&mut all);
    all.truncate(axes);
    if rng.bool() {
        all.sort_unstable();
    }
    all
}

impl<const N: usize> Modelled<N> {
    pub fn new(world: &Comm, rng: &mut Rng, lens: [usize; N]) -> Self {
        let (mut left, mut deals) = (world.size(), Vec::new());
        let lower = lens.map(|_| rng.isize(-9..9));
        let axes = std::array::from_fn(|axis| {
            let (len, ranks) = (lens[axis], if rng.bool() { left } else { rng.usize(1..=left) });
            left /= ranks;
            let (block, made) = match rng.usize(..4) {
                0 => (len.div_ceil(ranks).max(1), Axis::block(len).halo(rng.usize(..3))),
                1 => (1, Axis::cyclic(len)),
                _ => [rng.usize(2..5), rng.usize(2..40)].map(|block| (block, Axis::block_cyclic(len, block)))
                    [rng.usize(..2)],
            };
            deals.push((block, ranks, rng.usize(..ranks)));
            made.over(ranks).first_owner(deals[axis].2).starting_at(lower[axis])
        });
        let owner = |index: IxDyn| {
            let places = index.slice().iter().zip(&deals);
            places.fold(0, |rank, (at, &(block, ranks, first))| rank * ranks + (at / block + first) % ranks)
        };
        let (owners, values) =
            (ArrayD::from_shape_fn(&lens[..], owner), ArrayD::from_shape_fn(&lens[..], |_| rng.u64(..)));
        let array = DistArray::from_fn(world, axes, |index| values[zero_based(index, lower)]).unwrap();
        Self { array, values, owners, lower }
    }

    /// An array with a slice of the given lengths.
    pub fn with_cut(world: &Comm, rng: &mut Rng, lens: &[usize]) -> (Self, Cut) {
        let shape: Shape = lens.iter().map(|&len| (len, step(rng))).collect();
        let (placement, mut lens) = (placement::<N>(rng, shape.len()), [1; N]);
        placement.iter().zip(&shape).for_each(|(&axis, &along)| lens[axis] = reach(along));
        let lens = lens.map(|len| len + rng.usize(..2) * rng.usize(..5));
        let modelled = Self::new(world, rng, lens);
        let cut = modelled.cut(rng, &shape, &placement);
        (modelled, cut)
    }

    /// A slice of a shape, anywhere in the array. Axes that are not in `placement` are fixed.
    pub fn cut(&self, rng: &mut Rng, shape: &Shape, placement: &[usize]) -> Cut {
        let along = |axis| placement.iter().position(|&shown| shown == axis);
        let spans: [_; N] = std::array::from_fn(|axis| {
            let span = along(axis).map_or((1, 1), |shown| shape[shown]);
            let start = rng.usize(..=self.values.shape()[axis] - reach(span));
            (start..start + reach(span), span.1)
        });
        let subscript = |axis: usize| {
            let ((range, step), lower) = (&spans[axis], self.lower[axis]);
            let (start, end) = (lower + range.start as isize, lower + range.end as isize);
            along(axis).map_or(start.into(), |_| Subscript::from(start..end).step(*step))
        };
        let index = |position: IxDyn| {
            IxDyn(&std::array::from_fn::<_, N, _>(|axis| {
                let (range, step) = &spans[axis];
                let distance = along(axis).map_or(0, |shown| position[shown]) * step.unsigned_abs();
                if *step > 0 { range.start + distance } else { range.end - 1 - distance }
            }))
        };
        let lens: Vec<usize> = shape.iter().map(|&(len, _)| len).collect();
        Cut {
            section: (0..N).map(subscript).collect(),
            order: placement.iter().map(|axis| placement.iter().filter(|other| *other < axis).count()).collect(),
            indices: ArrayD::from_shape_fn(lens, index).into_iter().collect(),
        }
    }

    pub fn slice(&self, cut: &Cut) -> Slice<'_, u64, N> {
        self.array.slice(&cut.section).unwrap().permuted(&cut.order).unwrap()
    }

    pub fn slice_mut(&mut self, cut: &Cut) -> striate::SliceMut<'_, u64, N> {
        self.array.slice_mut(&cut.section).unwrap().permuted(&cut.order).unwrap()
    }

    pub fn read(&self, cut: &Cut) -> Vec<u64> {
        cut.indices.iter().map(|index| self.values[index]).collect()
    }

    pub fn write(&mut self, cut: &Cut, values: impl IntoIterator<Item = u64>) {
        cut.indices.iter().zip(values).for_each(|(index, value)| self.values[index] = value);
    }

    pub fn global(&self, index: &IxDyn) -> Global<N> {
        Global(std::array::from_fn(|axis| self.lower[axis] + index[axis] as isize))
    }

    /// Asserts that this rank has just the elements that the model gives it, with their values, and untouched halos.
    #[track_caller]
    pub fn check(&self) {
        let own = self.owners.indexed_iter().filter(|&(_, &owner)| owner == self.array.comm().rank());
        let expected: Vec<_> = own.map(|(index, _)| (self.global(&index), self.values[index])).collect();
        let mut found = Vec::new();
        self.array.view().for_each_local(|index, &value| found.push((index, value)));
        assert_eq!(found, expected, "{:?}", self.array.axes());
        let nonzero = self.array.as_slice().iter().filter(|&&value| value != 0).count();
        assert_eq!(nonzero, found.iter().filter(|(_, value)| *value != 0).count());
    }
}

fn zero_based<const N: usize>(Global(index): Global<N>, lower: [isize; N]) -> IxDyn {
    IxDyn(&std::array::from_fn::<_, N, _>(|axis| (index[axis] - lower[axis]) as usize))
}

/// The composition of two maps `x -> a x + b` on 32-bit words, which is associative and does not commute.
pub fn compose(first: u64, then: u64) -> u64 {
    let parts = |map: u64| ((map >> 32) as u32 | 1, map as u32);
    let ((a, b), (c, d)) = (parts(first), parts(then));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(c.wrapping_mul(b).wrapping_add(d))
}
