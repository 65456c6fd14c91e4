//! The two categories: one of all control variables, and one of all performance variables.

use striate_engine::{counters, settings};

use super::*;

struct Category {
    name: &'static str,
    meaning: &'static str,
    controls: usize,
    meters: usize,
}

static CATEGORIES: &[Category] = &[
    Category { name: "settings", meaning: "The environment variables.", controls: settings::ALL.len(), meters: 0 },
    Category {
        name: "counters",
        meaning: "This process's queues and traffic.",
        controls: 0,
        meters: counters::COUNTERS.len(),
    },
];

/// Stores as many of the indices below `count` as there is room for.
fn members(count: usize, len: Arg<i32>, indices: ArrayMut<i32>) -> Result {
    indices.fill(0..count.min(len.nonnegative(MPI_T_ERR_INVALID)?) as i32)
}

pub fn mpi_t_category_get_num(num_cat: Out<i32>) -> Result {
    count_of(CATEGORIES, num_cat)
}

pub fn mpi_t_category_get_index(name: Text, cat_index: Out<i32>) -> Result {
    index_of(CATEGORIES, |category| category.name.as_bytes() == name.bytes(), cat_index)
}

pub fn mpi_t_category_get_info(
    cat_index: i32,
    name: OutText,
    name_len: Maybe<i32>,
    desc: OutText,
    desc_len: Maybe<i32>,
    num_cvars: Maybe<i32>,
    num_pvars: Maybe<i32>,
    num_categories: Maybe<i32>,
) -> Result {
    let category = item(CATEGORIES, cat_index)?;
    offer(num_cvars, category.controls as i32);
    offer(num_pvars, category.meters as i32);
    offer(num_categories, 0);
    offer_text(name, name_len, category.name)?;
    offer_text(desc, desc_len, category.meaning)
}

pub fn mpi_t_category_get_cvars(cat_index: i32, len: Arg<i32>, indices: ArrayMut<i32>) -> Result {
    members(item(CATEGORIES, cat_index)?.controls, len, indices)
}

pub fn mpi_t_category_get_pvars(cat_index: i32, len: Arg<i32>, indices: ArrayMut<i32>) -> Result {
    members(item(CATEGORIES, cat_index)?.meters, len, indices)
}

pub use mpi_t_category_get_categories as mpi_t_category_get_events;

pub fn mpi_t_category_get_categories(cat_index: i32, len: Arg<i32>, indices: ArrayMut<i32>) -> Result {
    item(CATEGORIES, cat_index).and_then(|_| members(0, len, indices))
}

pub fn mpi_t_category_get_num_events(cat_index: i32, num_events: Out<i32>) -> Result {
    item(CATEGORIES, cat_index).and_then(|_| num_events.reply(0))
}

/// They never change.
pub fn mpi_t_category_changed(update_number: Out<i32>) -> Result {
    Tools::get().and_then(|_| update_number.reply(0))
}
