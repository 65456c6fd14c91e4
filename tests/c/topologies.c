/* Cartesian, graph and distributed graph topologies. */
#include "check.h"
#include "errors.h"

#define INTS(...) ((int[]){__VA_ARGS__})

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

CASE(dims_are_balanced_around_the_fixed_ones, 1) {
    int free_dims[3] = {0}, mixed[3] = {0, 3, 0};
    return_errors();
    MPI_Dims_create(360, 3, free_dims);
    CHECK(free_dims[0] * free_dims[1] * free_dims[2] == 360 && free_dims[0] - free_dims[2] == 4);
    MPI_Dims_create(24, 3, mixed);
    CHECK_BYTES(mixed, INTS(4, 3, 2), sizeof mixed);
    CHECK_ERROR(MPI_Dims_create(7, 3, INTS(0, 3, 0)), MPI_ERR_DIMS, "MPI_Dims_create: nnodes = 7");
    CHECK_ERROR(MPI_Dims_create(7, 1, INTS(-1)), MPI_ERR_DIMS, "dims[0] = -1");
}

CASE(a_grid_knows_coordinates_shifts_and_slices, 7) {
    MPI_Comm grid, copy, row;
    int dims[2], periods[2], at[2], found, source, dest;
    MPI_Cart_create(MPI_COMM_WORLD, 2, INTS(2, 3), INTS(0, 1), 1, &grid);
    CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    CHECK_EQ(grid == MPI_COMM_NULL, rank == 6);
    if (rank == 6) return;
    MPI_Comm_dup(grid, &copy);
    CHECK_EQ(kind_of(copy), MPI_CART);
    MPI_Cart_get(copy, 2, dims, periods, at);
    CHECK(dims[0] == 2 && dims[1] == 3 && !periods[0] && periods[1] && at[0] == rank / 3 && at[1] == rank % 3);
    MPI_Cart_rank(grid, INTS(1, -4), &found);
    CHECK_EQ(found, 5);
    MPI_Cart_shift(grid, 0, 1, &source, &dest);
    CHECK(rank < 3 ? source == MPI_PROC_NULL && dest == rank + 3 : source == rank - 3 && dest == MPI_PROC_NULL);
    MPI_Cart_sub(grid, INTS(0, 1), &row);
    MPI_Cartdim_get(row, &found);
    CHECK_EQ(found, 1);
    MPI_Allreduce(&rank, &found, 1, MPI_INT, MPI_SUM, row);
    CHECK_EQ(found, rank < 3 ? 3 : 12);
}

CASE(a_graph_lists_neighbours, 4) {
    MPI_Comm graph;
    int nodes, edges, count, neighbours[2], index[3], all[4];
    MPI_Graph_create(MPI_COMM_WORLD, 3, INTS(2, 3, 4), INTS(1, 2, 0, 0), 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, rank == 3);
    if (rank == 3) return;
    MPI_Graphdims_get(graph, &nodes, &edges);
    MPI_Graph_neighbors_count(graph, 0, &count), MPI_Graph_neighbors(graph, 0, 2, neighbours);
    CHECK(kind_of(graph) == MPI_GRAPH && nodes == 3 && edges == 4 && count == 2 && neighbours[1] == 2);
    MPI_Graph_get(graph, 3, 4, index, all);
    CHECK(index[2] == 4 && all[0] == 1);
}

CASE(edges_given_by_one_rank_reach_both_their_ends, 3) {
    MPI_Comm ring;
    int in, out, weighted, source, source_weight, dest, dest_weight, next = (rank + 1) % 3, last = (rank + 2) % 3;
    MPI_Dist_graph_create(MPI_COMM_WORLD, rank == 1 ? 3 : 0, INTS(0, 1, 2), INTS(1, 1, 1), INTS(1, 2, 0),
                          rank == 1 ? INTS(10, 11, 12) : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(kind_of(ring) == MPI_DIST_GRAPH && in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(ring, 1, &source, &source_weight, 1, &dest, &dest_weight);
    CHECK(source == last && source_weight == 10 + last && dest == next && dest_weight == 10 + rank);

    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &next, MPI_UNWEIGHTED, 1, &last, MPI_UNWEIGHTED, MPI_INFO_NULL,
                                   0, &ring);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    MPI_Dist_graph_neighbors(ring, 1, &source, MPI_UNWEIGHTED, 1, &dest, MPI_UNWEIGHTED);
    CHECK(!weighted && source == next && dest == last);
}

CASE(bad_topologies_are_refused, 2) {
    MPI_Comm made;
    int found;
    return_errors();
    CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 2, INTS(2, 2), INTS(0, 0), 0, &made), MPI_ERR_ARG, "dims[1] = 2");
    CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 1, INTS(0), INTS(0), 0, &made), MPI_ERR_DIMS, "dims[0] = 0");
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 2, INTS(1, 2), INTS(1, 2), 0, &made), MPI_ERR_RANK, "edges[1] = 2");
    CHECK_ERROR(MPI_Cartdim_get(MPI_COMM_WORLD, &found), MPI_ERR_TOPOLOGY, "has no Cartesian topology");
    MPI_Cart_create(MPI_COMM_WORLD, 1, INTS(2), INTS(0), 0, &made);
    CHECK_ERROR(MPI_Cart_rank(made, INTS(2), &found), MPI_ERR_ARG, "coords[0] = 2");
    CHECK_ERROR(MPI_Cart_shift(made, 1, 1, &found, &found), MPI_ERR_ARG, "direction = 1");
}
