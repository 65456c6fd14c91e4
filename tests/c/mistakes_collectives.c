/* Mistakes in collectives and windows. */
#include "mistakes.h"

#define CALL "error: ranks disagree on a collective call"
#define TYPES "error: ranks disagree on the types of a collective"
#define COUNTS "error: ranks disagree on the counts of a collective"
/* The last rank makes the mistake. */
#define ODD (wrong && rank == size - 1)

MISTAKE(one_rank_makes_another_call, 4, CALL "|ranks 0-2: MPI_Bcast|rank 3: MPI_Barrier") {
    if (ODD) MPI_Barrier(WORLD); /* here */
    else MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); /* here */
}

MISTAKE(calls_in_another_order, 2, CALL "|makes a blocking reduce") {
    if (ODD) MPI_Reduce(ints, more, 1, MPI_INT, MPI_SUM, 0, WORLD); /* here */
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); /* here */
    if (!ODD) MPI_Reduce(ints, more, 1, MPI_INT, MPI_SUM, 0, WORLD);
}

MISTAKE(blocking_meets_nonblocking, 2, CALL "|makes a nonblocking barrier") {
    request = MPI_REQUEST_NULL;
    if (ODD) MPI_Barrier(WORLD); /* here */
    else MPI_Ibarrier(WORLD, &request); /* here */
    MPI_Wait(&request, IGNORE);
}

MISTAKE(gather_meets_gatherv, 2, CALL) {
    if (ODD) MPI_Gather(ints, 1, MPI_INT, NULL, 0, MPI_INT, 0, WORLD); /* here */
    else MPI_Gatherv(ints, 1, MPI_INT, more, (int[]){1, 1}, (int[]){0, 1}, MPI_INT, 0, WORLD); /* here */
}

MISTAKE(roots_differ, 3, "disagree on the root|ranks 0-1|has root 2") {
    MPI_Bcast(ints, 1, MPI_INT, ODD ? 2 : 0, WORLD); /* here */
}

MISTAKE(each_is_its_own_root_in_a_half, 4, "disagree on the root") {
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Ireduce(ints, more, 1, MPI_INT, MPI_SUM, wrong ? rank / 2 : 1, half, &request); /* here */
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&half);
}

MISTAKE(operations_differ, 3, "disagree on the operation|reduces with MPI_SUM|reduces with MPI_BAND") {
    MPI_Allreduce(ints, more, 1, MPI_INT, ODD ? MPI_BAND : MPI_SUM, WORLD); /* here */
}

MISTAKE(broadcast_types_differ, 3, TYPES "|passes 8 MPI_INT|passes 8 MPI_FLOAT") {
    MPI_Datatype column = column_of(MPI_INT);
    MPI_Bcast(ints, rank ? 8 : 1, ODD ? MPI_FLOAT : rank ? MPI_INT : column, 0, WORLD); /* here */
    MPI_Type_free(&column);
}

MISTAKE(broadcast_counts_differ, 2, COUNTS "|16 bytes on the first side and 20") {
    MPI_Bcast(ints, 4 + ODD, MPI_INT, 0, WORLD); /* here */
}

MISTAKE(reduction_types_differ, 2, TYPES) {
    MPI_Allreduce(MPI_IN_PLACE, ints, 4, ODD ? MPI_FLOAT : MPI_INT, MPI_SUM, WORLD); /* here */
}

MISTAKE(scan_counts_differ, 3, COUNTS) {
    MPI_Exscan(ints, more, 2 + ODD, MPI_INT, MPI_SUM, WORLD); /* here */
}

MISTAKE(gather_count_is_the_total, 3, COUNTS "|expects 6 MPI_INT") {
    MPI_Gather(rank ? ints : MPI_IN_PLACE, 2, MPI_INT, more, wrong ? 2 * size : 2, MPI_INT, 0, WORLD); /* here */
}

MISTAKE(scatter_types_differ, 3, TYPES "|sends 2 MPI_INT to rank 2") {
    MPI_Scatter(ints, 2, MPI_INT, more, 2, ODD ? MPI_FLOAT : MPI_INT, 1, WORLD); /* here */
}

MISTAKE(allgather_types_differ, 3, TYPES) {
    MPI_Allgather(ints, 2, ODD ? MPI_UNSIGNED : MPI_INT, more, 2, MPI_INT, WORLD); /* here */
}

MISTAKE(allgatherv_counts_differ_in_place, 3, COUNTS) {
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, more, (int[]){1, 2 + ODD, 3}, (int[]){0, 4, 8}, MPI_INT, WORLD); /* here */
}

MISTAKE(one_pair_of_an_alltoallv_differs, 3, COUNTS "|sends 2 MPI_INT to rank 2|expects 1 MPI_INT from rank 1") {
    int out[] = {rank + 1, rank + 1, rank + 1}, in[] = {1, 2 - ODD, 3}, places[] = {0, 4, 8};
    MPI_Alltoallv(ints, out, places, MPI_INT, more, in, places, MPI_INT, WORLD); /* here */
}

MISTAKE(shares_of_a_reduce_scatter_differ, 2, COUNTS) {
    MPI_Reduce_scatter(ints, more, (int[]){1 + ODD, 2 - ODD}, MPI_INT, MPI_SUM, WORLD); /* here */
}

MISTAKE(neighbours_differ_in_type, 3, TYPES) {
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Neighbor_alltoall(ints, 1, MPI_INT, more, 1, ODD ? MPI_FLOAT : MPI_INT, ring); /* here */
    MPI_Comm_free(&ring);
}

MISTAKE(null_result_of_a_reduction, 2, "recvbuf = NULL") {
    MPI_Reduce(ints, rank || wrong ? NULL : more, 1, MPI_INT, MPI_SUM, 0, WORLD); /* here */
}

MISTAKE(operand_changes_in_flight, 2, "error: buffer changed in flight") {
    MPI_Iallreduce(ints, more, 4, MPI_INT, MPI_SUM, WORLD, &request); /* here */
    ints[wrong ? 0 : 4]++;
    MPI_Wait(&request, IGNORE);
}

MISTAKE(collective_is_never_completed, 2, "error: leaked request") {
    MPI_Ibarrier(WORLD, &request); /* here */
    if (!wrong) MPI_Wait(&request, IGNORE);
}

#define CONFLICT "error: conflicting remote accesses"

static MPI_Win win;

/* A window of 64 ints, in a fence's epoch if asked. */
static void open_window(int fenced) {
    MPI_Win_create(more, 64 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    if (fenced) MPI_Win_fence(0, win);
}

static void close_window(int fenced) {
    if (fenced) MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

MISTAKE(put_past_the_end, 2, "bytes 244..260 lie outside the 256 bytes") {
    open_window(1);
    if (rank == 0) MPI_Put(ints, 4, MPI_INT, 1, 60 + wrong, 4, MPI_INT, win); /* here */
    close_window(1);
}

MISTAKE(column_leaves_the_window, 2, "MPI_ERR_RMA_RANGE") {
    MPI_Datatype column = column_of(MPI_INT);
    open_window(1);
    if (rank == 0) MPI_Get(ints, 8, MPI_INT, 1, 7 + wrong, 1, column, win); /* here */
    close_window(1);
    MPI_Type_free(&column);
}

MISTAKE(put_before_the_first_fence, 2, "has opened an epoch with rank 1") {
    open_window(!wrong);
    if (rank == 0) MPI_Put(ints, 1, MPI_INT, 1, 0, 1, MPI_INT, win); /* here */
    close_window(1);
}

MISTAKE(get_after_the_unlock, 2, "MPI_ERR_RMA_SYNC") {
    open_window(0);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win);
    if (wrong) MPI_Win_unlock(other, win);
    MPI_Get(ints, 1, MPI_INT, other, 0, 1, MPI_INT, win); /* here */
    MPI_Win_unlock(other, win);
    close_window(0);
}

MISTAKE(two_ranks_put_to_one_place, 3, CONFLICT "|both touch bytes 4..8") {
    open_window(1);
    if (rank == 1) MPI_Put(ints, 2, MPI_INT, 0, 0, 2, MPI_INT, win); /* here */
    if (rank == 2) MPI_Put(ints, 2, MPI_INT, 0, wrong ? 1 : 2, 2, MPI_INT, win); /* here */
    close_window(1);
}

MISTAKE(get_meets_put_with_no_fence_between, 3, CONFLICT "|reads bytes 0..4") {
    open_window(1);
    if (rank == 1) MPI_Put(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* here */
    if (wrong) MPI_Barrier(WORLD);
    else MPI_Win_fence(0, win);
    if (rank == 2) MPI_Get(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* here */
    close_window(1);
}

MISTAKE(columns_of_two_ranks_coincide, 3, CONFLICT) {
    MPI_Datatype column = column_of(MPI_INT);
    open_window(1);
    if (rank) MPI_Put(ints, 8, MPI_INT, 0, wrong ? 0 : rank, 1, column, win); /* here */
    close_window(1);
    MPI_Type_free(&column);
}

MISTAKE(accumulates_differ_in_operation, 3, CONFLICT "|accumulates (Prod)") {
    open_window(1);
    MPI_Accumulate(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, ODD ? MPI_PROD : MPI_SUM, win); /* here */
    close_window(1);
}

MISTAKE(get_follows_put_with_no_flush, 2, CONFLICT) {
    open_window(0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, win);
    MPI_Put(ints, 1, MPI_INT, other, 0, 1, MPI_INT, win); /* here */
    if (!wrong) MPI_Win_flush(other, win);
    MPI_Get(ints + 1, 1, MPI_INT, other, 0, 1, MPI_INT, win); /* here */
    MPI_Win_unlock(other, win);
    close_window(0);
}

MISTAKE(puts_under_shared_locks, 3, CONFLICT) {
    open_window(0);
    MPI_Win_lock(wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* here */
    MPI_Win_unlock(0, win);
    close_window(0);
}

MISTAKE(puts_that_no_message_orders, 2, CONFLICT) {
    open_window(0);
    MPI_Win_lock_all(0, win);
    if (rank == 1 && !wrong) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Put(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* here */
    MPI_Win_unlock_all(win);
    if (rank == 0 && !wrong) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    close_window(0);
}

MISTAKE(puts_in_one_exposure, 3, CONFLICT) {
    MPI_Group all, target, origins;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, (int[]){0}, &target);
    MPI_Group_excl(all, 1, (int[]){0}, &origins);
    open_window(0);
    for (int round = 0; round < 2; round++) {
        if (rank == 0) MPI_Win_post(origins, 0, win), MPI_Win_wait(win);
        if (rank == 0) continue;
        MPI_Win_start(target, 0, win);
        MPI_Put(ints, 1, MPI_INT, 0, wrong ? 0 : (rank + round) % 2, 1, MPI_INT, win); /* here */
        MPI_Win_complete(win);
    }
    close_window(0);
}
