//! Virtual topologies: who a communicator's ranks have as neighbours. Nothing here communicates.

/// The topology of a communicator.
#[derive(Clone, Debug)]
pub enum Topology {
    /// A grid.
    Cartesian(Cartesian),
    /// A graph of which every rank knows all.
    Graph(Graph),
    /// A graph of which a rank knows its own edges.
    Distributed(Adjacency),
}

/// A rank's neighbours, in the order of the blocks of a neighbourhood collective. `None` is off the edge of a grid.
///
/// On a grid both lists are the lower and then the upper neighbour of each axis, so what a rank sends from block `i`
/// arrives in its neighbour's block `i ^ 1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbours {
    /// Those it receives from.
    pub sources: Vec<Option<u32>>,
    /// Those it sends to.
    pub destinations: Vec<Option<u32>>,
}

impl Topology {
    /// The neighbours of `rank`, which is the caller's own.
    pub fn neighbours(&self, rank: u32) -> Neighbours {
        let both = |list: Vec<Option<u32>>| Neighbours { sources: list.clone(), destinations: list };
        let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        match self {
            Self::Cartesian(grid) => {
                both((0..grid.axes.len()).flat_map(|axis| [-1, 1].map(|step| grid.shift(rank, axis, step))).collect())
            }
            Self::Graph(graph) => both(graph.neighbours(rank).iter().copied().map(Some).collect()),
            Self::Distributed(own) => {
                Neighbours { sources: ranks(&own.sources), destinations: ranks(&own.destinations) }
            }
        }
    }
}

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many ranks lie along it; at least one.
    pub len: u32,
    /// Whether it wraps around.
    pub periodic: bool,
}

impl Axis {
    /// The place of any coordinate on the axis, unless it is off the edge.
    pub fn place(self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.len.into());
        (self.periodic || wrapped == coordinate).then_some(wrapped as u32)
    }
}

/// A grid whose ranks run in row-major order.
#[derive(Clone, Debug)]
pub struct Cartesian {
    /// The dimensions, slowest first. Their product is the communicator's size.
    pub axes: Vec<Axis>,
}

impl Cartesian {
    /// How many ranks it has.
    pub fn size(&self) -> u32 {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// Where a rank is.
    pub fn coordinates(&self, mut rank: u32) -> Vec<u32> {
        let mut coordinates = vec![0; self.axes.len()];
        for (coordinate, axis) in coordinates.iter_mut().zip(&self.axes).rev() {
            (rank, *coordinate) = (rank / axis.len, rank % axis.len);
        }
        coordinates
    }

    /// The rank at these coordinates, which are on the grid.
    pub fn rank(&self, coordinates: impl IntoIterator<Item = u32>) -> u32 {
        self.axes.iter().zip(coordinates).fold(0, |rank, (axis, coordinate)| rank * axis.len + coordinate)
    }

    /// The rank `step` places along an axis from `rank`, unless that is off the edge.
    pub fn shift(&self, rank: u32, axis: usize, step: i64) -> Option<u32> {
        let mut coordinates = self.coordinates(rank);
        coordinates[axis] = self.axes[axis].place(i64::from(coordinates[axis]) + step)?;
        Some(self.rank(coordinates))
    }

    /// The grid of the kept axes, and the ranks of the copy of it that passes through `rank`, in order.
    pub fn slice(&self, rank: u32, keep: &[bool]) -> (Self, Vec<u32>) {
        let mut ranks = vec![0];
        for ((axis, &keep), own) in self.axes.iter().zip(keep).zip(self.coordinates(rank)) {
            let along = if keep { 0..axis.len } else { own..own + 1 };
            ranks = ranks.iter().flat_map(|&outer| along.clone().map(move |at| outer * axis.len + at)).collect();
        }
        let axes = self.axes.iter().zip(keep).filter_map(|(&axis, &keep)| keep.then_some(axis)).collect();
        (Self { axes }, ranks)
    }
}

/// A graph as lists of neighbours, one after another.
#[derive(Clone, Debug)]
pub struct Graph {
    /// For each rank, where its neighbours end in `edges`.
    pub ends: Vec<u32>,
    /// The neighbours of every rank.
    pub edges: Vec<u32>,
}

impl Graph {
    /// How many ranks it has.
    pub fn size(&self) -> u32 {
        self.ends.len() as u32
    }

    /// The neighbours of a rank.
    pub fn neighbours(&self, rank: u32) -> &[u32] {
        let start = rank.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.edges[start as usize..self.ends[rank as usize] as usize]
    }
}

/// An edge, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The other end.
    pub rank: u32,
    /// The weight; 1 in a graph without weights.
    pub weight: u32,
}

/// One rank's edges in a distributed graph.
#[derive(Clone, Debug, Default)]
pub struct Adjacency {
    /// The edges that end here.
    pub sources: Vec<Edge>,
    /// The edges that start here.
    pub destinations: Vec<Edge>,
    /// Whether the user gave weights.
    pub weighted: bool,
}

/// `count` factors of `product`, largest first, with the least difference between the first and the last.
///
/// Of equally close ones it takes that whose small factors are largest. Both arguments are positive.
pub fn balanced_factors(product: u32, count: usize) -> Vec<u32> {
    let low = (1..=product.isqrt()).filter(|&divisor| product.is_multiple_of(divisor));
    let mut divisors: Vec<u32> = low.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    // No more factors than this can exceed one.
    let searched = count.min(u32::BITS as usize);
    let mut search = Search { divisors, chosen: Vec::new(), best: Vec::new(), spread: u32::MAX };
    search.extend(product, searched as u32);
    search.best.resize(count, 1);
    search.best
}

/// A branch-and-bound search that tries the factorisations in ascending lexicographic order.
struct Search {
    divisors: Vec<u32>,
    chosen: Vec<u32>,
    best: Vec<u32>,
    spread: u32,
}

impl Search {
    fn extend(&mut self, rest: u32, slots: u32) {
        if slots == 0 {
            let spread = self.chosen[0] - self.chosen[self.chosen.len() - 1];
            if spread < self.spread || spread == self.spread && self.chosen.iter().rev().gt(self.best.iter().rev()) {
                (self.spread, self.best) = (spread, self.chosen.clone());
            }
            return;
        }
        let ceiling = self.chosen.last().map_or(rest, |&previous| previous.min(rest));
        for at in 0..self.divisors.partition_point(|&divisor| divisor <= ceiling) {
            let factor = self.divisors[at];
            if !rest.is_multiple_of(factor) || factor.saturating_pow(slots) < rest {
                continue;
            }
            // Only a factorisation whose last factor reaches this floor can match the best.
            let floor = self.chosen.first().unwrap_or(&factor).saturating_sub(self.spread);
            if factor >= floor && floor.saturating_pow(slots - 1) <= rest / factor {
                self.chosen.push(factor);
                self.extend(rest / factor, slots - 1);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(axes: &[(u32, bool)]) -> Cartesian {
        Cartesian { axes: axes.iter().map(|&(len, periodic)| Axis { len, periodic }).collect() }
    }

    #[test]
    fn a_grid_wraps_only_along_periodic_axes() {
        let neighbours = Topology::Cartesian(grid(&[(2, false), (3, true)])).neighbours(2);
        assert_eq!(neighbours.sources, [None, Some(5), Some(1), Some(0)]);
        assert_eq!(neighbours.destinations, neighbours.sources);
    }

    #[test]
    fn a_slice_holds_the_ranks_that_agree_on_the_dropped_axes() {
        let (plane, ranks) = grid(&[(2, true), (3, false), (2, false)]).slice(9, &[true, false, true]);
        assert_eq!(plane.axes, grid(&[(2, true), (2, false)]).axes);
        assert_eq!(ranks, [2, 3, 8, 9]);
    }

    #[test]
    fn three_factors_are_as_close_as_any() {
        for product in 1..=300 {
            let pairs = (1..=product).flat_map(|a| (1..=a).map(move |b| (a, b)));
            let spreads = pairs.filter(|&(a, b)| product % (a * b) == 0 && product / (a * b) <= b);
            let least = spreads.map(|(a, b)| a - product / (a * b)).min().unwrap();
            let factors = balanced_factors(product, 3);
            assert_eq!((factors.iter().product::<u32>(), factors[0] - factors[2]), (product, least));
            assert!(factors.is_sorted_by(|a, b| a >= b));
        }
    }

    #[test]
    fn large_products_and_many_factors_work() {
        assert_eq!(balanced_factors(2_147_483_647, 2), [2_147_483_647, 1]);
        assert_eq!(balanced_factors(5040, 3), [21, 16, 15]);
        assert_eq!(balanced_factors(12, 1000)[..4], [3, 2, 2, 1]);
        for count in 1..20 {
            assert_eq!(balanced_factors(2_095_133_040, count).iter().product::<u32>(), 2_095_133_040);
        }
    }
}
