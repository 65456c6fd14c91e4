//! Graph and distributed graph topologies.

use striate_engine::construct;
use striate_engine::topology::{Adjacency, Edge, Graph, Topology};

use super::{attach, attach_to_first, fill, find, map_to_first};
use crate::comm::Comm;
use crate::info::Hints;
use crate::prelude::*;

fn graph_of<'a>(comm: Arg<CommHandle>) -> Result<&'a Graph> {
    Ok(find(comm, "graph", |topology| if let Topology::Graph(graph) = topology { Some(graph) } else { None })?.1)
}

fn adjacency_of<'a>(comm: Arg<CommHandle>) -> Result<&'a Adjacency> {
    let pick = |topology: &'a Topology| if let Topology::Distributed(own) = topology { Some(own) } else { None };
    Ok(find(comm, "distributed graph", pick)?.1)
}

fn describe(comm: &Comm, nnodes: Arg<i32>, index: Array<i32>, edges: Array<i32>) -> Result<Graph> {
    let nnodes = nnodes.below(comm.size() + 1, MPI_ERR_ARG)?;
    let ends = index.all_below(nnodes as usize, i32::MAX as u32, MPI_ERR_ARG)?;
    if let Some(before) = ends.windows(2).position(|pair| pair[1] < pair[0]) {
        return Err(index.reject(before + 1, ends[before + 1], MPI_ERR_ARG, "is less than the entry before it"));
    }
    Ok(Graph { edges: edges.all_below(ends.last().map_or(0, |&end| end as usize), nnodes, MPI_ERR_RANK)?, ends })
}

pub fn mpi_graph_create(
    comm_old: Arg<CommHandle>,
    nnodes: Arg<i32>,
    index: Array<i32>,
    edges: Array<i32>,
    _reorder: bool,
    comm_graph: Out<CommHandle>,
) -> Result {
    comm_graph.set(MPI_COMM_NULL);
    let comm = Comm::intra(comm_old)?;
    let graph = describe(comm, nnodes, index, edges)?;
    attach_to_first(comm, graph.size(), Topology::Graph(graph), comm_graph)
}

pub fn mpi_graph_map(comm: &Comm, nnodes: Arg<i32>, index: Array<i32>, edges: Array<i32>, newrank: Out<i32>) -> Result {
    map_to_first(comm, describe(comm, nnodes, index, edges)?.size(), newrank)
}

pub fn mpi_graphdims_get(comm: Arg<CommHandle>, nnodes: Out<i32>, nedges: Out<i32>) -> Result {
    let graph = graph_of(comm)?;
    nnodes.set(graph.size() as i32);
    nedges.reply(graph.edges.len() as i32)
}

pub fn mpi_graph_get(
    comm: Arg<CommHandle>,
    maxindex: Arg<i32>,
    maxedges: Arg<i32>,
    index: ArrayMut<i32>,
    edges: ArrayMut<i32>,
) -> Result {
    let graph = graph_of(comm)?;
    fill(index, maxindex, graph.ends.iter().copied())?;
    fill(edges, maxedges, graph.edges.iter().copied())
}

fn neighbours<'a>(comm: Arg<CommHandle>, rank: Arg<i32>) -> Result<&'a [u32]> {
    let graph = graph_of(comm)?;
    Ok(graph.neighbours(rank.below(graph.size(), MPI_ERR_RANK)?))
}

pub fn mpi_graph_neighbors_count(comm: Arg<CommHandle>, rank: Arg<i32>, nneighbors: Out<i32>) -> Result {
    nneighbors.reply(neighbours(comm, rank)?.len() as i32)
}

pub fn mpi_graph_neighbors(comm: Arg<CommHandle>, rank: Arg<i32>, room: Arg<i32>, neighbors: ArrayMut<i32>) -> Result {
    fill(neighbors, room, neighbours(comm, rank)?.iter().copied())
}

/// The first `len` edges that the user lists.
fn edges(comm: &Comm, len: usize, ranks: Array<i32>, weights: Array<i32>) -> Result<Vec<Edge>> {
    let ranks = ranks.all_below(len, comm.size(), MPI_ERR_RANK)?;
    let weights = match weights.address() {
        address if address == MPI_UNWEIGHTED => vec![1; len],
        address if address == MPI_WEIGHTS_EMPTY && len > 0 => {
            return Err(weights.named("MPI_WEIGHTS_EMPTY").reject(MPI_ERR_ARG, format_args!("for {len} edges")));
        }
        _ => weights.all_below(len, 1 << 31, MPI_ERR_ARG)?,
    };
    Ok(ranks.into_iter().zip(weights).map(|(rank, weight)| Edge { rank, weight }).collect())
}

pub fn mpi_dist_graph_create_adjacent(
    comm_old: Arg<CommHandle>,
    indegree: Arg<i32>,
    sources: Array<i32>,
    sourceweights: Array<i32>,
    outdegree: Arg<i32>,
    destinations: Array<i32>,
    destweights: Array<i32>,
    _info: Hints,
    _reorder: bool,
    comm_dist_graph: Out<CommHandle>,
) -> Result {
    let comm = Comm::intra(comm_old)?;
    let own = Adjacency {
        sources: edges(comm, indegree.nonnegative(MPI_ERR_ARG)?, sources, sourceweights)?,
        destinations: edges(comm, outdegree.nonnegative(MPI_ERR_ARG)?, destinations, destweights)?,
        weighted: sourceweights.address() != MPI_UNWEIGHTED,
    };
    attach(comm, comm.group(), Topology::Distributed(own), comm_dist_graph)
}

pub fn mpi_dist_graph_create(
    comm_old: Arg<CommHandle>,
    n: Arg<i32>,
    sources: Array<i32>,
    degrees: Array<i32>,
    destinations: Array<i32>,
    weights: Array<i32>,
    _info: Hints,
    _reorder: bool,
    comm_dist_graph: Out<CommHandle>,
) -> Result {
    let (comm, n) = (Comm::intra(comm_old)?, n.nonnegative(MPI_ERR_ARG)?);
    let (sources, degrees) =
        (sources.all_below(n, comm.size(), MPI_ERR_RANK)?, degrees.all_below(n, 1 << 31, MPI_ERR_ARG)?);
    let ends = edges(comm, degrees.iter().map(|&degree| degree as usize).sum(), destinations, weights)?;
    let starts = sources.iter().zip(degrees).flat_map(|(&source, degree)| std::iter::repeat_n(source, degree as usize));
    let own = construct::distribute_edges(comm, starts.zip(ends))?;
    let own = Adjacency { weighted: weights.address() != MPI_UNWEIGHTED, ..own };
    attach(comm, comm.group(), Topology::Distributed(own), comm_dist_graph)
}

pub fn mpi_dist_graph_neighbors_count(
    comm: Arg<CommHandle>,
    indegree: Out<i32>,
    outdegree: Out<i32>,
    weighted: Out<i32>,
) -> Result {
    let own = adjacency_of(comm)?;
    indegree.set(own.sources.len() as i32);
    outdegree.set(own.destinations.len() as i32);
    weighted.reply(own.weighted)
}

pub fn mpi_dist_graph_neighbors(
    comm: Arg<CommHandle>,
    maxindegree: Arg<i32>,
    sources: ArrayMut<i32>,
    sourceweights: ArrayMut<i32>,
    maxoutdegree: Arg<i32>,
    destinations: ArrayMut<i32>,
    destweights: ArrayMut<i32>,
) -> Result {
    let own = adjacency_of(comm)?;
    let sides = [
        (&own.sources, maxindegree, sources, sourceweights),
        (&own.destinations, maxoutdegree, destinations, destweights),
    ];
    for (edges, room, ranks, weights) in sides {
        fill(ranks, room, edges.iter().map(|edge| edge.rank))?;
        if own.weighted && ![MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY].contains(&weights.address()) {
            fill(weights, room, edges.iter().map(|edge| edge.weight))?;
        }
    }
    Ok(())
}
