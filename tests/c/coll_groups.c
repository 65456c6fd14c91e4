/* Collectives on intercommunicators and topologies, and many at once. */
#include "coll.h"

CASE(intercommunicators_carry_every_collective, 2, 5, 8) {
    MPI_Comm half, inter;
    int side = rank % 3 == 0, me, local, remote;
    MPI_Comm_split(WORLD, side, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, side, 0, &inter);
    MPI_Comm_rank(inter, &me), MPI_Comm_size(inter, &local), MPI_Comm_remote_size(inter, &remote);
    EACH_FORM for (int n = 1; n < 30000; n *= 150) {
        int *in = malloc(n * size * size * sizeof *in), *out = malloc(n * size * size * sizeof *out);
        int counts[size], places[size], sum = remote * (remote - 1) / 2;
        EACH(i, n * size * size) in[i] = me + 10 * i;
        EACH(r, remote) counts[r] = n, places[r] = (remote - 1 - r) * n;
        RUN(Barrier, barrier, inter);
        EACH(root_side, 2) {
            int root = side != root_side ? remote - 1 : me == local - 1 ? MPI_ROOT : MPI_PROC_NULL;
            void *sent = root == MPI_ROOT ? in : NULL, *given = root >= 0 ? in : NULL;
            void *collected = root == MPI_ROOT ? out : NULL, *taken = root >= 0 ? out : NULL;
            RUN(Bcast, bcast, sent ? sent : taken, n, MPI_INT, root, inter);
            if (taken) EACH(i, n) CHECK_EQ(out[i], root + 10 * i);
            RUN(Scatter, scatter, sent, n, MPI_INT, taken, n, MPI_INT, root, inter);
            if (taken) EACH(i, n) CHECK_EQ(out[i], root + 10 * (me * n + i));
            RUN(Scatterv, scatterv, sent, counts, places, MPI_INT, taken, n, MPI_INT, root, inter);
            if (taken) EACH(i, n) CHECK_EQ(out[i], root + 10 * ((local - 1 - me) * n + i));
            RUN(Gather, gather, given, n, MPI_INT, collected, n, MPI_INT, root, inter);
            if (collected) EACH(i, n * remote) CHECK_EQ(out[i], i / n + 10 * (i % n));
            RUN(Gatherv, gatherv, given, n, MPI_INT, collected, counts, places, MPI_INT, root, inter);
            if (collected) EACH(i, n * remote) CHECK_EQ(out[i], remote - 1 - i / n + 10 * (i % n));
            RUN(Reduce, reduce, given, collected, n, MPI_INT, MPI_SUM, root, inter);
            if (collected) EACH(i, n) CHECK_EQ(out[i], sum + 10 * i * remote);
        }
        RUN(Allgather, allgather, in, side * n, MPI_INT, out, !side * n, MPI_INT, inter);
        if (!side) EACH(i, n * remote) CHECK_EQ(out[i], i / n + 10 * (i % n));
        RUN(Allgatherv, allgatherv, in, n, MPI_INT, out, counts, places, MPI_INT, inter);
        EACH(i, n * remote) CHECK_EQ(out[i], remote - 1 - i / n + 10 * (i % n));
        RUN(Alltoall, alltoall, in, n, MPI_INT, out, n, MPI_INT, inter);
        EACH(i, n * remote) CHECK_EQ(out[i], i / n + 10 * (me * n + i % n));
        RUN(Allreduce, allreduce, in, out, n, MPI_INT, MPI_SUM, inter);
        EACH(i, n) CHECK_EQ(out[i], sum + 10 * i * remote);
        RUN(Reduce_scatter_block, reduce_scatter_block, in, out, n * remote, MPI_INT, MPI_SUM, inter);
        EACH(i, n * remote) CHECK_EQ(out[i], sum + 10 * (me * n * remote + i) * remote);
        free(in), free(out);
    }
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Scan(&rank, &me, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Allreduce(MPI_IN_PLACE, &me, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER);
    MPI_Comm_free(&inter), MPI_Comm_free(&half);
}

CASE(a_grid_delivers_each_block_to_the_facing_side, 1, 2, 5) {
    EACH(periodic, 2) EACH_FORM {
        MPI_Comm grid;
        int from[4], in[4], out[5][4], ones[4] = {1, 1, 1, 1}, places[4] = {3, 2, 1, 0};
        MPI_Aint bytes[4] = {12, 8, 4, 0};
        MPI_Datatype types[4] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
        MPI_Cart_create(WORLD, 2, (int[]){size, 1}, (int[]){periodic, 1}, 0, &grid);
        EACH(dimension, 2) MPI_Cart_shift(grid, dimension, 1, &from[2 * dimension], &from[2 * dimension + 1]);
        EACH(slot, 4) { in[slot] = value(rank, slot, 0); EACH(call, 5) out[call][slot] = GAP; }
        RUN(Neighbor_allgather, neighbor_allgather, in, 1, MPI_INT, out[0], 1, MPI_INT, grid);
        RUN(Neighbor_allgatherv, neighbor_allgatherv, in, 1, MPI_INT, out[1], ones, places, MPI_INT, grid);
        RUN(Neighbor_alltoall, neighbor_alltoall, in, 1, MPI_INT, out[2], 1, MPI_INT, grid);
        RUN(Neighbor_alltoallv, neighbor_alltoallv, in, ones, places, MPI_INT, out[3], ones, places, MPI_INT, grid);
        RUN(Neighbor_alltoallw, neighbor_alltoallw, in, ones, bytes, types, out[4], ones, bytes, types, grid);
        EACH(slot, 4) {
            int sent[5] = {0, 0, slot ^ 1, 3 - (slot ^ 1), 3 - (slot ^ 1)}, at[5] = {slot, 3 - slot, slot, 3 - slot, 3 - slot};
            EACH(call, 5) CHECK_EQ(out[call][at[call]], from[slot] == MPI_PROC_NULL ? GAP : value(from[slot], sent[call], 0));
        }
        MPI_Comm_free(&grid);
    }
}

CASE(a_graph_may_have_one_way_and_repeated_edges, 4) {
    MPI_Comm graph;
    int sources[6] = {1, 1, 2, 2, 3, 3}, targets[2] = {0, 0}, in[2] = {10 * rank, 10 * rank + 1}, out[6] = {0};
    MPI_Dist_graph_create_adjacent(WORLD, rank ? 0 : 6, sources, MPI_UNWEIGHTED, rank ? 2 : 0, targets, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, graph);
    EACH(slot, 6) CHECK_EQ(out[slot], rank ? 0 : 10 * sources[slot] + slot % 2);
    MPI_Comm_free(&graph);
}

CASE(many_collectives_are_pending_at_once, 2, 5) {
    enum { MANY = 300 };
    MPI_Request requests[MANY];
    int values[MANY], sum;
    EACH(i, MANY) {
        values[i] = rank + i;
        if (i % 2) MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_MAX, WORLD, &requests[i]);
        else MPI_Ibcast(&values[i], 1, MPI_INT, i % size, WORLD, &requests[i]);
        if (i % 50 == 0) MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, WORLD), CHECK_EQ(sum, i * size);
    }
    EACH(i, MANY) MPI_Wait(&requests[rank % 2 ? i : MANY - 1 - i], MPI_STATUS_IGNORE);
    EACH(i, MANY) CHECK_EQ(values[i], i + (i % 2 ? size - 1 : i % size));
}

CASE(persistent_collectives_start_in_any_order, 3) {
    MPI_Request requests[2];
    int values[2];
    EACH(i, 2) MPI_Allreduce_init(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);
    EACH(round, 20) {
        values[0] = round, values[1] = 100 * rank;
        MPI_Start(&requests[rank % 2]), MPI_Start(&requests[1 - rank % 2]);
        EACH(i, 2) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK(values[0] == 3 * round && values[1] == 300);
    }
    EACH(i, 2) MPI_Request_free(&requests[i]);
}

CASE(starting_a_collective_never_waits, 2) {
    MPI_Request request;
    int token = 0, sum;
    if (rank == 1) MPI_Recv(&token, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Send(&token, 1, MPI_INT, 1, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, 1);
}
