/* Small collectives that repeat, and so come to use shared flags in place of messages. */
#include "coll.h"

/* More calls than a communicator waits for before it shares. */
enum { WARM = 40 };

/* A copy of the world on which the tuner leaves the default alone. */
static MPI_Comm untuned(void) {
    MPI_Comm comm;
    MPI_T_cvar_handle handle;
    int provided, index, count, off = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQ(MPI_T_cvar_get_index("STRIATE_TUNE", &index), MPI_SUCCESS);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    CHECK_EQ(MPI_T_cvar_write(handle, &off), MPI_SUCCESS);
    MPI_T_cvar_handle_free(&handle);
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

static MPI_Comm warmed(void) {
    MPI_Comm comm = untuned();
    EACH(call, WARM) MPI_Barrier(comm);
    return comm;
}

CASE(repeated_calls_send_nothing, 3, 5) {
    MPI_Comm comm = warmed();
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long cells;
    int index, count, mine[5] = {0}, all[5];
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("cells_sent", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);
    MPI_Barrier(comm);
    MPI_Allreduce(mine, all, 1, MPI_INT, MPI_SUM, comm);
    MPI_Allgather(mine, 1, MPI_INT, all, 1, MPI_INT, comm);
    MPI_Alltoall(mine, 1, MPI_INT, all, 1, MPI_INT, comm);
    MPI_T_pvar_read(session, handle, &cells);
    CHECK_EQ(cells, 0);
    MPI_Bcast(mine, 1, MPI_INT, 0, comm);
    MPI_T_pvar_read(session, handle, &cells);
    CHECK(rank > 0 || cells > 0);
}

CASE(data_arrives_at_every_length_up_to_the_limit_and_past_it, 3, 4, 8) {
    MPI_Comm comm = warmed();
    EACH(n, 135) EACH(variant, 4) {
        int in_place = variant % 2, step = 1 + (variant / 2 + rank) % 2;
        Ints out = ints(n * size, 3 - step), in = ints(n * size, step), *source = in_place ? &in : &out;
        void *from = in_place ? MPI_IN_PLACE : out.data;
        EACH(i, n) AT(*source, in_place * rank * n + i) = value(rank, n, i);
        CHECK_EQ(MPI_Allgather(from, n, out.type, in.data, n, in.type, comm), MPI_SUCCESS);
        EACH(peer, size) EACH(i, n) CHECK_EQ(AT(in, peer * n + i), value(peer, n, i));
        EACH(peer, size) EACH(i, n) AT(*source, peer * n + i) = value(rank, peer, i + n);
        CHECK_EQ(MPI_Alltoall(from, n, out.type, in.data, n, in.type, comm), MPI_SUCCESS);
        EACH(peer, size) EACH(i, n) CHECK_EQ(AT(in, peer * n + i), value(peer, rank, i + n));
        release(out), release(in);

        out = ints(n, 1 + variant / 2), in = ints(n, 1 + variant / 2);
        EACH(i, n) AT(*source, i) = (rank + 1) * (i + n);
        CHECK_EQ(MPI_Allreduce(in_place ? MPI_IN_PLACE : out.data, in.data, n, in.type, MPI_SUM, comm), MPI_SUCCESS);
        EACH(i, n) CHECK_EQ(AT(in, i), size * (size + 1) / 2 * (i + n));
        release(out), release(in);
    }
}

/* Neither commutative nor associative, so its result shows the bracketing. */
static void entangle(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    EACH(i, *count) ((unsigned *)right)[i] = ((unsigned *)left)[i] * 31 + ((unsigned *)right)[i] * 17 + 1;
}

CASE(reductions_give_the_bits_that_messages_give, 3, 7, 13, 32) {
    MPI_Comm comm = untuned();
    MPI_Op op;
    MPI_Op_create(entangle, 0, &op);
    double part = 1.0 / (3 + 7 * rank), sums[2];
    unsigned word = 1000003u * (rank + 1), words[2];
    EACH(call, WARM) {
        MPI_Allreduce(&part, &sums[call > 0], 1, MPI_DOUBLE, MPI_SUM, comm);
        MPI_Allreduce(&word, &words[call > 0], 1, MPI_UNSIGNED, op, comm);
        CHECK(sums[call > 0] == sums[0] && words[call > 0] == words[0]);
    }
}

CASE(nobody_leaves_a_barrier_before_the_last_has_come, 2, 4) {
    MPI_Comm comm = warmed();
    EACH(late, size) {
        double came, left;
        if (rank == late) usleep(20000);
        came = MPI_Wtime(), MPI_Barrier(comm), left = MPI_Wtime();
        MPI_Bcast(&came, 1, MPI_DOUBLE, late, comm);
        CHECK(left >= came);
    }
}

CASE(a_rank_that_never_waits_still_makes_progress, 3) {
    enum { LONG = 1 << 20 };
    MPI_Comm comm = warmed();
    Ints data = ints(LONG, 2);
    MPI_Request request = MPI_REQUEST_NULL;
    int done = 0;
    if (rank == 0) MPI_Isend(data.data, LONG, data.type, 1, 0, comm, &request);
    if (rank == 1) MPI_Irecv(data.data, LONG, data.type, 0, 0, comm, &request);
    while (!done) {
        if (rank == 0) usleep(100);
        if (rank == 1) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, comm);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    release(data);
}

CASE(lengths_that_differ_are_an_error_and_the_next_call_works, 3) {
    MPI_Comm comm = warmed();
    int mine[2] = {1}, all[6] = {0, 0, 0, GAP}, n = rank == 1 ? 2 : 1;
    CHECK_CLASS(MPI_Allreduce(mine, all, n, MPI_INT, MPI_SUM, comm), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Allgather(mine, n, MPI_INT, all, n, MPI_INT, comm), rank == 1 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    CHECK_EQ(MPI_Allreduce(mine, all, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK(all[0] == 3 && (rank == 1 || all[3] == GAP));
}

CASE(a_call_that_is_refused_on_one_rank_takes_no_turn, 3) {
    enum { LONG = 1000 };
    static int mine[3 * LONG];
    MPI_Comm comm = warmed();
    int all[4] = {0, 0, 0, GAP};
    if (rank == 1) {
        CHECK_CLASS(MPI_Allgather(mine, LONG, MPI_INT, all, 1, MPI_INT, comm), MPI_ERR_TRUNCATE);
        CHECK_CLASS(MPI_Alltoall(mine, LONG, MPI_INT, all, 1, MPI_INT, comm), MPI_ERR_TRUNCATE);
    }
    CHECK_EQ(MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm), MPI_SUCCESS);
    CHECK(all[0] == 0 && all[1] == 1 && all[2] == 2 && all[3] == GAP);
}

CASE(revoking_ends_a_wait_and_every_later_call, 3) {
    MPI_Comm comm = warmed();
    MPI_Barrier(WORLD);
    if (rank == 0) usleep(10000), MPIX_Comm_revoke(comm);
    EACH(call, 3) CHECK_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

CASE(any_number_of_communicators_may_repeat_their_calls, 3) {
    enum { MANY = 300 };
    MPI_Comm comms[MANY];
    int sum;
    EACH(round, 2) {
        EACH(nth, MANY) MPI_Comm_dup(WORLD, &comms[nth]);
        EACH(call, WARM) EACH(nth, MANY) {
            MPI_Allreduce(&(int){call + nth}, &sum, 1, MPI_INT, MPI_SUM, comms[nth]);
            CHECK_EQ(sum, size * (call + nth));
        }
        EACH(nth, MANY) MPI_Comm_free(&comms[nth]);
    }
}
