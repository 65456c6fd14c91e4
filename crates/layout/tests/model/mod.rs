//! The naive model: a datatype as the list of all its elements, and a generator of random ones.

use proptest::collection::vec;
use proptest::prelude::*;
use striate_layout::{Constructor, Datatype, Distribution, Order};

/// A datatype beside its type map.
#[derive(Clone, Debug)]
pub struct Modelled {
    pub datatype: Datatype,
    /// The offset and size of each element.
    pub map: Vec<(isize, usize)>,
    pub bounds: Option<(isize, isize)>,
    marked: bool,
}

impl Modelled {
    pub fn basic(size: usize) -> Self {
        let datatype = Datatype::basic(size as u32, size, size);
        Self { datatype, map: vec![(0, size)], bounds: Some((0, size as isize)), marked: false }
    }

    pub fn extent(&self) -> isize {
        self.bounds.map_or(0, |(lb, ub)| ub - lb)
    }

    /// The offset of each byte of the stream.
    pub fn bytes(&self) -> Vec<isize> {
        self.map.iter().flat_map(|&(at, len)| at..at + len as isize).collect()
    }

    pub fn new(constructor: Constructor, inputs: &[Self]) -> Self {
        let datatype = Datatype::new(constructor.clone(), inputs.iter().map(|of| of.datatype.clone())).unwrap();
        let copies = copies(&constructor, inputs);
        let map: Vec<_> =
            copies.iter().flat_map(|&(at, of)| of.map.iter().map(move |&(offset, len)| (at + offset, len))).collect();
        let marked = copies.iter().any(|(_, of)| of.marked);
        let ends = copies.iter().filter(|(_, of)| of.marked == marked);
        let ends = ends.filter_map(|&(at, of)| of.bounds.map(|(lb, ub)| (at + lb, at + ub)));
        let mut bounds = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let whole = |sizes: &[usize]| (0, sizes.iter().product::<usize>() as isize * inputs[0].extent());
        let fixed = match &constructor {
            &Constructor::Resized { lb, extent } => Some((lb, lb + extent)),
            Constructor::Subarray { sizes, .. } | Constructor::Darray { gsizes: sizes, .. } => Some(whole(sizes)),
            _ => None,
        };
        if let (Constructor::Struct { .. }, Some((lb, ub)), false) = (&constructor, &mut bounds, marked) {
            let alignment = map.iter().map(|&(_, len)| len).max().unwrap();
            *ub = *lb + ((*ub - *lb) as usize).next_multiple_of(alignment) as isize;
        }
        Self { datatype, map, bounds: fixed.or(bounds), marked: marked || fixed.is_some() }
    }
}

/// Where the constructor puts each copy of its inputs.
fn copies<'a>(constructor: &Constructor, inputs: &'a [Modelled]) -> Vec<(isize, &'a Modelled)> {
    let old = &inputs[0];
    let extent = old.extent();
    let blocks = |blocks: &mut dyn Iterator<Item = (isize, usize, &'a Modelled)>| {
        blocks.flat_map(|(at, count, of)| (0..count as isize).map(move |i| (at + i * of.extent(), of))).collect()
    };
    let vector = |count: usize, len, stride: isize| blocks(&mut (0..count as isize).map(|i| (i * stride, len, old)));
    let list = |places: &[isize], unit: isize, lens: &[usize]| {
        blocks(&mut places.iter().zip(lens.iter().cycle()).map(|(at, &len)| (at * unit, len, old)))
    };
    let array = |sizes: &[usize], order: Order, holds: &dyn Fn(usize, usize) -> bool| {
        let index = |flat: usize, dimension: usize| {
            let finer = if order == Order::C { &sizes[dimension + 1..] } else { &sizes[..dimension] };
            flat / finer.iter().product::<usize>() % sizes[dimension]
        };
        let mine = |&flat: &usize| (0..sizes.len()).all(|dimension| holds(dimension, index(flat, dimension)));
        (0..sizes.iter().product()).filter(mine).map(|flat| (flat as isize * extent, old)).collect()
    };
    match constructor {
        Constructor::Basic | Constructor::Dup | Constructor::Resized { .. } => vec![(0, old)],
        &Constructor::Contiguous { count } => vector(1, count, 0),
        &Constructor::Vector { count, blocklength, stride } => vector(count, blocklength, stride * extent),
        &Constructor::Hvector { count, blocklength, stride } => vector(count, blocklength, stride),
        Constructor::Indexed { blocklengths, displacements } => list(displacements, extent, blocklengths),
        Constructor::Hindexed { blocklengths, displacements } => list(displacements, 1, blocklengths),
        Constructor::IndexedBlock { blocklength, displacements } => list(displacements, extent, &[*blocklength]),
        Constructor::HindexedBlock { blocklength, displacements } => list(displacements, 1, &[*blocklength]),
        Constructor::Struct { blocklengths, displacements } => {
            blocks(&mut (0..inputs.len()).map(|i| (displacements[i], blocklengths[i], &inputs[i])))
        }
        Constructor::Subarray { sizes, subsizes, starts, order } => {
            array(sizes, *order, &|d, index| (starts[d]..starts[d] + subsizes[d]).contains(&index))
        }
        Constructor::Darray { rank, gsizes, distribs, psizes, order, .. } => array(gsizes, *order, &|d, index| {
            let block = match distribs[d] {
                Distribution::Cyclic(block) => block.unwrap_or(1),
                Distribution::Block(Some(block)) => block,
                _ => gsizes[d].div_ceil(psizes[d]),
            };
            index / block % psizes[d] == rank / psizes[d + 1..].iter().product::<usize>() % psizes[d]
        }),
    }
}

fn arrays() -> impl Strategy<Value = Constructor> {
    let order = || prop_oneof![Just(Order::C), Just(Order::Fortran)];
    let subarray = (vec((0..3usize, 0..7usize, 0..3usize), 1..4), order()).prop_map(|(dimensions, order)| {
        let each = |pick: fn(&(usize, usize, usize)) -> usize| dimensions.iter().map(pick).collect();
        Constructor::Subarray {
            sizes: each(|d| d.0 + d.1 + d.2),
            subsizes: each(|d| d.1),
            starts: each(|d| d.0),
            order,
        }
    });
    let dimension = (1..12usize, 1..4usize, 0..5u8, 1..4usize).prop_map(|(len, processes, kind, block)| match kind {
        0 => (len, 1, Distribution::None),
        1 => (len, processes, Distribution::Block(None)),
        2 => (len, processes, Distribution::Block(Some(len.div_ceil(processes) + block - 1))),
        3 => (len, processes, Distribution::Cyclic(None)),
        _ => (len, processes, Distribution::Cyclic(Some(block))),
    });
    let darray = (vec(dimension, 1..4), 0..27usize, order()).prop_map(|(dimensions, rank, order)| {
        let (gsizes, psizes, distribs): (_, Vec<_>, _) = dimensions.into_iter().collect();
        let size = psizes.iter().product();
        Constructor::Darray { size, rank: rank % size, gsizes, distribs, psizes, order }
    });
    prop_oneof![subarray, darray]
}

fn constructors() -> impl Strategy<Value = Constructor> {
    let count = || prop_oneof![4 => 1..7usize, 1 => 0..2usize, 1 => 17..90usize];
    let list = |reach: isize| vec((0..4usize, -reach..reach), 0..22).prop_map(|blocks| blocks.into_iter().unzip());
    // Lists that repeat a pattern, some of them spoilt in one place.
    let regular =
        (vec(0..9isize, 1..4), 1..9isize, -12..12isize, 0..40usize).prop_map(|(pattern, repeats, stride, spoilt)| {
            let mut places: Vec<_> = (0..repeats).flat_map(|i| pattern.iter().map(move |at| at + i * stride)).collect();
            places.iter_mut().skip(spoilt).take(1).for_each(|at| *at += 1);
            places
        });
    prop_oneof![
        Just(Constructor::Dup),
        count().prop_map(|count| Constructor::Contiguous { count }),
        (count(), 0..5usize, -5..9isize).prop_map(|(count, blocklength, stride)| Constructor::Vector {
            count,
            blocklength,
            stride
        }),
        (count(), 1..3usize, -40..90isize).prop_map(|(count, blocklength, stride)| Constructor::Hvector {
            count,
            blocklength,
            stride
        }),
        list(20).prop_map(|(blocklengths, displacements)| Constructor::Indexed { blocklengths, displacements }),
        list(300).prop_map(|(blocklengths, displacements)| Constructor::Hindexed { blocklengths, displacements }),
        (0..3usize, regular)
            .prop_map(|(blocklength, displacements)| Constructor::IndexedBlock { blocklength, displacements }),
        (1..3usize, vec(-300..300isize, 0..40))
            .prop_map(|(blocklength, displacements)| Constructor::HindexedBlock { blocklength, displacements }),
        (-9..9isize, -16..40isize).prop_map(|(lb, extent)| Constructor::Resized { lb, extent }),
        arrays(),
    ]
}

/// Datatypes from every constructor, nested, with strides of every sign.
pub fn datatypes() -> impl Strategy<Value = Modelled> {
    let basic = (0..5u32).prop_map(|power| Modelled::basic(1 << power));
    basic.prop_recursive(4, 64, 3, |inner| {
        let small = || inner.clone().prop_filter("too large to list", |of| of.map.len() < 200);
        let fields = vec((0..4usize, (-6..20isize).prop_map(|at| 4 * at), small()), 1..5).prop_map(|fields| {
            let (blocklengths, displacements, inputs): (_, _, Vec<_>) = fields.into_iter().collect();
            Modelled::new(Constructor::Struct { blocklengths, displacements }, &inputs)
        });
        prop_oneof![3 => (constructors(), small()).prop_map(|(constructor, old)| Modelled::new(constructor, &[old])), 1 => fields]
    })
    .prop_filter("too wide to map", |of| of.datatype.true_extent() < 1 << 20 && of.map.len() < 5000)
}
