/* Ranks that wait for each other. Those that begin with "error: deadlock:" are also reported with no checker. */
#include "mistakes.h"

#define DEADLOCK "error: deadlock: ranks are blocked on each other"
#define HIDDEN "error: deadlock that only buffering hides"

MISTAKE(both_receive_first, 2, DEADLOCK "|waits for a message from rank 1 with tag 3 on MPI_COMM_WORLD") {
    if (rank == 0 && !wrong) MPI_Send(ints, 1, MPI_INT, 1, 3, WORLD);
    MPI_Recv(more, 1, MPI_INT, other, 3, WORLD, IGNORE); /* here */
    if (rank == 1) MPI_Send(ints, 1, MPI_INT, 0, 3, WORLD);
}

MISTAKE(tags_differ, 2, DEADLOCK "|rank 1 sent tag 7; rank 0 waits for tag 8|rank 1: MPI_Finalize") {
    if (rank == 1) MPI_Send(ints, 1, MPI_INT, 0, 7, WORLD);
    else MPI_Recv(ints, 1, MPI_INT, 1, 7 + wrong, WORLD, IGNORE); /* here */
}

MISTAKE(sources_differ, 3, DEADLOCK "|rank 1 sent tag 0; rank 0 waits for it from rank 2") {
    if (rank == 1) MPI_Ssend(ints, 1, MPI_INT, 0, 0, WORLD); /* here */
    if (rank == 0) MPI_Probe(1 + wrong, 0, WORLD, IGNORE); /* here */
    if (rank == 0) MPI_Recv(ints, 1, MPI_INT, 1, 0, WORLD, IGNORE);
}

MISTAKE(sent_to_another_rank, 3, DEADLOCK "|rank 0 sent tag 0 to rank 2; rank 1 waits for it") {
    if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1 + wrong, 0, WORLD);
    if (rank == 1) MPI_Irecv(ints, 1, MPI_INT, 0, 0, WORLD, &request);
    if (rank == 1) MPI_Wait(&request, IGNORE); /* here */
}

MISTAKE(communicators_differ, 2, DEADLOCK "|sent tag 0 on a communicator of 2 ranks; rank 1 waits for it on another") {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    if (rank == 0) MPI_Ssend(ints, 1, MPI_INT, 1, 0, copy); /* here */
    else MPI_Recv(ints, 1, MPI_INT, 0, 0, wrong ? WORLD : copy, IGNORE); /* here */
    MPI_Comm_free(&copy);
}

MISTAKE(large_sends_meet, 2, DEADLOCK "|waits for rank 0 to receive its message|MPI_Sendrecv") {
    if (!wrong) MPI_Irecv(more, LARGE, MPI_INT, other, 0, WORLD, &request);
    MPI_Send(ints, LARGE, MPI_INT, other, 0, WORLD); /* here */
    MPI_Wait(&request, IGNORE);
}

MISTAKE(one_rank_skips_a_collective, 4, DEADLOCK "|ranks 0-2: MPI_Allreduce|rank 3: MPI_Finalize") {
    if (!wrong || rank < 3) MPI_Allreduce(ints, more, 1, MPI_INT, MPI_SUM, WORLD); /* here */
}

MISTAKE(one_rank_skips_the_last_of_many_collectives, 4, DEADLOCK "|ranks 0-2: MPI_Allreduce|rank 3: MPI_Finalize") {
    for (int call = wrong && rank == 3; call < 50; call++) MPI_Allreduce(ints, more, 1, MPI_INT, MPI_SUM, WORLD); /* here */
}

MISTAKE(receive_before_the_barrier_that_its_send_follows, 2, DEADLOCK "|the other ranks of MPI_COMM_WORLD") {
    if (rank == 1 && wrong) MPI_Recv(ints, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* here */
    MPI_Barrier(WORLD); /* here */
    if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
    else MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

MISTAKE(one_of_several_messages_is_missing, 2, DEADLOCK "|MPI_Waitall|with tag 1") {
    for (int tag = 0; tag < 2; tag++) MPI_Irecv(more + tag, 1, MPI_INT, other, tag, WORLD, &requests[tag]);
    for (int tag = 0; tag < 2 - wrong; tag++) MPI_Send(ints, 1, MPI_INT, other, tag, WORLD);
    MPI_Waitall(2, requests, statuses); /* here */
}

MISTAKE(one_rank_waits_for_itself, 1, DEADLOCK) {
    MPI_Issend(ints, 1, MPI_INT, 0, 0, WORLD, &request);
    if (wrong) MPI_Wait(&request, IGNORE); /* here */
    MPI_Recv(more, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

MISTAKE(locks_in_opposite_orders, 2, DEADLOCK "|the lock of rank 1's window") {
    MPI_Win win;
    MPI_Win_create(ints, 4, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    if (!wrong) MPI_Win_unlock(rank, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, win); /* here */
    MPI_Win_unlock(other, win);
    MPI_Win_free(&win);
}

MISTAKE(small_sends_meet, 2, HIDDEN "|waits for rank 1 to receive") {
    if (rank == 1 && !wrong) MPI_Recv(more, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Send(ints, 1, MPI_INT, other, 0, WORLD); /* here */
    if (rank == 0 || wrong) MPI_Recv(more, 1, MPI_INT, other, 0, WORLD, IGNORE);
}

MISTAKE(a_ring_of_sends, 4, HIDDEN "|found 1 error") {
    for (int round = 0; round < 50; round++) {
        MPI_Isend(ints, 100, MPI_INT, (rank + 1) % size, 0, WORLD, &request);
        if (wrong) MPI_Wait(&request, IGNORE); /* here */
        MPI_Recv(more, 100, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
}

MISTAKE(messages_are_received_in_reverse, 2, HIDDEN "|in the order in which they are sent") {
    for (int tag = 0; tag < 2; tag++) {
        if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, tag, WORLD); /* here */
        else MPI_Recv(ints, 1, MPI_INT, 0, tag ^ wrong, WORLD, IGNORE); /* here */
    }
}

MISTAKE(send_before_the_barrier_that_its_receive_follows, 3, HIDDEN) {
    if (rank == 0 && wrong) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD); /* here */
    MPI_Barrier(WORLD); /* here */
    if (rank == 0 && !wrong) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

MISTAKE(broadcast_must_not_synchronise, 2, HIDDEN) {
    if (rank == 1 && wrong) MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
    MPI_Bcast(more, 1, MPI_INT, 0, WORLD); /* here */
    if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1 && !wrong) MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}
