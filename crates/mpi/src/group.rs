//! Groups.

use striate_engine::{self as engine, Likeness};

use crate::prelude::*;

/// The object behind a group's handle: the members, and the session that it descends from or the null handle.
pub struct Group(pub engine::Group, pub SessionHandle);

impl Object for Group {
    type Handle = GroupHandle;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Group> = Table::new();
        &TABLE
    }

    fn predefine(handle: GroupHandle) -> Result<Option<Self>> {
        Ok((handle == MPI_GROUP_EMPTY).then_some(Self(engine::Group::EMPTY, MPI_SESSION_NULL)))
    }
}

impl Group {
    /// Gives the user its handle.
    pub fn reply(self, place: Out<GroupHandle>) -> Result {
        place.reply(if self.0.size() == 0 { MPI_GROUP_EMPTY } else { self.register()? })
    }
}

/// Gives the user a handle of a group that belongs to no session.
pub fn reply(group: engine::Group, place: Out<GroupHandle>) -> Result {
    Group(group, MPI_SESSION_NULL).reply(place)
}

fn rank_or_undefined(rank: Option<u32>) -> i32 {
    rank.map_or(MPI_UNDEFINED, |rank| rank as i32)
}

pub fn mpi_group_size(group: &Group, size: Out<i32>) -> Result {
    size.reply(group.0.size() as i32)
}

pub fn mpi_group_rank(group: &Group, rank: Out<i32>) -> Result {
    rank.reply(rank_or_undefined(engine::job().and_then(|_| group.0.rank_of(engine::me()))))
}

pub fn mpi_group_free(group: Out<GroupHandle>) -> Result {
    let arg = group.get();
    Group::get(arg)?;
    // Constructors return the empty group, so programs free it.
    if arg.value != MPI_GROUP_EMPTY {
        Group::table().remove(arg.value);
    }
    group.reply(MPI_GROUP_NULL)
}

pub fn mpi_group_translate_ranks(
    from: &Group,
    n: Arg<i32>,
    ranks: Array<i32>,
    to: &Group,
    out: ArrayMut<i32>,
) -> Result {
    let translate = |(index, &rank)| match rank {
        MPI_PROC_NULL => Ok(MPI_PROC_NULL),
        _ => Ok(rank_or_undefined(to.0.rank_of(from.0.peer(ranks.below(index, rank, from.0.size(), MPI_ERR_RANK)?)))),
    };
    let translated = ranks.slice(n.nonnegative(MPI_ERR_ARG)?)?.iter().enumerate().map(translate);
    out.fill(translated.collect::<Result<Vec<_>>>()?.into_iter())
}

pub fn mpi_group_compare(group1: &Group, group2: &Group, result: Out<i32>) -> Result {
    result.reply(match group1.0.compare(&group2.0) {
        Likeness::Identical => MPI_IDENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    })
}

pub fn mpi_group_union(group1: &Group, group2: &Group, newgroup: Out<GroupHandle>) -> Result {
    Group(group1.0.union(&group2.0), if group1.0.size() > 0 { group1.1 } else { group2.1 }).reply(newgroup)
}

pub fn mpi_group_intersection(group1: &Group, group2: &Group, newgroup: Out<GroupHandle>) -> Result {
    Group(group1.0.intersection(&group2.0), group1.1).reply(newgroup)
}

pub fn mpi_group_difference(group1: &Group, group2: &Group, newgroup: Out<GroupHandle>) -> Result {
    Group(group1.0.difference(&group2.0), group1.1).reply(newgroup)
}

/// Distinct ranks of a group, in the order in which the user named them.
struct Selection<'a> {
    group: &'a engine::Group,
    ranks: Vec<u32>,
    named: Vec<bool>,
}

impl<'a> Selection<'a> {
    fn new(group: &'a Group) -> Self {
        Self { group: &group.0, ranks: Vec::new(), named: vec![false; group.0.size() as usize] }
    }

    fn add(&mut self, rank: i64) -> std::result::Result<(), String> {
        match usize::try_from(rank).ok().and_then(|rank| self.named.get_mut(rank)) {
            None => return Err(format!("names a rank outside a group of {}", self.group.size())),
            Some(true) => return Err("names a rank twice".into()),
            Some(named) => *named = true,
        }
        self.ranks.push(rank as u32);
        Ok(())
    }

    fn of_list(group: &'a Group, n: Arg<i32>, ranks: Array<i32>) -> Result<Self> {
        let mut selection = Self::new(group);
        for (index, &rank) in ranks.slice(n.nonnegative(MPI_ERR_ARG)?)?.iter().enumerate() {
            selection.add(rank.into()).map_err(|why| ranks.reject(index, rank, MPI_ERR_RANK, why))?;
        }
        Ok(selection)
    }

    fn of_ranges(group: &'a Group, n: Arg<i32>, ranges: Array<[i32; 3]>) -> Result<Self> {
        let mut selection = Self::new(group);
        for (index, range) in ranges.slice(n.nonnegative(MPI_ERR_ARG)?)?.iter().enumerate() {
            let reject = |why: &str| ranges.reject(index, format_args!("{range:?}"), MPI_ERR_ARG, why);
            let [first, last, stride] = range.map(i64::from);
            if stride == 0 || (last - first) * stride.signum() < 0 {
                return Err(reject("has a stride that does not lead from the first rank to the last"));
            }
            for step in 0..=(last - first) / stride {
                selection.add(first + step * stride).map_err(|why| reject(&why))?;
            }
        }
        Ok(selection)
    }

    fn included(self) -> engine::Group {
        self.group.include(self.ranks)
    }

    fn excluded(self) -> engine::Group {
        self.group.include((0..self.group.size()).filter(|&rank| !self.named[rank as usize]))
    }
}

pub fn mpi_group_incl(group: &Group, n: Arg<i32>, ranks: Array<i32>, newgroup: Out<GroupHandle>) -> Result {
    Group(Selection::of_list(group, n, ranks)?.included(), group.1).reply(newgroup)
}

pub fn mpi_group_excl(group: &Group, n: Arg<i32>, ranks: Array<i32>, newgroup: Out<GroupHandle>) -> Result {
    Group(Selection::of_list(group, n, ranks)?.excluded(), group.1).reply(newgroup)
}

pub fn mpi_group_range_incl(group: &Group, n: Arg<i32>, ranges: Array<[i32; 3]>, newgroup: Out<GroupHandle>) -> Result {
    Group(Selection::of_ranges(group, n, ranges)?.included(), group.1).reply(newgroup)
}

pub fn mpi_group_range_excl(group: &Group, n: Arg<i32>, ranges: Array<[i32; 3]>, newgroup: Out<GroupHandle>) -> Result {
    Group(Selection::of_ranges(group, n, ranges)?.excluded(), group.1).reply(newgroup)
}
