/* One-sided access: every kind of window, layout and epoch. */
#include "check.h"

#include "errors.h"
#include "shapes.h"

#define WORLD MPI_COMM_WORLD

enum flavor { CREATED, ALLOCATED, SHARED, DYNAMIC, FLAVORS };

/* A window of zeroed ints; starts[r] is the displacement of rank r's first one, and unit that of an int. */
struct window {
    MPI_Win win;
    int *base;
    MPI_Aint starts[8], unit;
};

static struct window window_of(enum flavor flavor, size_t ints) {
    struct window w = {.unit = flavor == DYNAMIC ? 4 : 1};
    MPI_Aint start = 0;
    if (flavor == ALLOCATED) MPI_Win_allocate(4 * ints, 4, MPI_INFO_NULL, WORLD, &w.base, &w.win);
    if (flavor == SHARED) MPI_Win_allocate_shared(4 * ints, 4, MPI_INFO_NULL, WORLD, &w.base, &w.win);
    if (flavor == CREATED) MPI_Win_create(w.base = malloc(4 * ints), 4 * ints, 4, MPI_INFO_NULL, WORLD, &w.win);
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.base = malloc(4 * ints), 4 * ints), MPI_Get_address(w.base, &start);
    }
    memset(w.base, 0, 4 * ints);
    MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, WORLD);
    return w;
}

CASE(every_shape_is_put_accumulated_and_got_as_every_other, 1, 2, 3) {
    int next = (rank + 1) % size, before = (rank + size - 1) % size;
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = window_of(flavor, 250000);
        for (int side = 1; side < 100; side += 49)
            for (int pair = 0; pair < KINDS * KINDS; pair++) {
                struct shape here = shape_of(pair / KINDS, side), there = shape_of(pair % KINDS, side);
                int *out = shape_new(&here, rank, 1), *old = shape_new(&here, 0, 0), *in = shape_new(&here, 0, 0);
                shape_fill(&there, w.base, 0, 0);
                MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
                MPI_Put(out, 1, here.type, next, w.starts[next], 1, there.type, w.win);
                MPI_Win_fence(0, w.win);
                MPI_Accumulate(out, 1, here.type, next, w.starts[next], 1, there.type, MPI_SUM, w.win);
                MPI_Get_accumulate(out, 1, here.type, old, 1, here.type, next, w.starts[next], 1, there.type, MPI_SUM, w.win);
                MPI_Win_fence(0, w.win);
                MPI_Get(in, 1, here.type, next, w.starts[next], 1, there.type, w.win);
                MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
                CHECK_SHAPE(&there, w.base, 3 * before, 3);
                CHECK_SHAPE(&here, old, 2 * rank, 2);
                CHECK_SHAPE(&here, in, 3 * rank, 3);
                free(out), free(old), free(in), shape_free(&here), shape_free(&there);
            }
        MPI_Win_free(&w.win);
    }
}

CASE(an_exclusive_lock_and_atomics_lose_no_update, 2, 5) {
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = window_of(flavor, 3);
        int one = 1, seen, got;
        for (int i = 0; i < 100; i++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
            MPI_Get(&seen, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, w.win), MPI_Win_flush(0, w.win);
            seen++, MPI_Put(&seen, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, w.win);
            MPI_Win_unlock(0, w.win);
            MPI_Win_lock_all(0, w.win);
            MPI_Fetch_and_op(&one, &got, MPI_INT, 0, w.starts[0] + w.unit, MPI_SUM, w.win), MPI_Win_flush_local(0, w.win);
            do {
                int wanted = (seen = got) + 1;
                MPI_Compare_and_swap(&wanted, &seen, &got, MPI_INT, 0, w.starts[0] + 2 * w.unit, w.win);
                MPI_Win_flush_all(w.win);
            } while (got != seen);
            MPI_Win_unlock_all(w.win);
        }
        MPI_Barrier(WORLD);
        for (int i = 0; i < 3 && rank == 0; i++) CHECK_EQ(w.base[i], 100 * size);
        MPI_Win_free(&w.win);
    }
}

CASE(a_target_is_served_while_it_computes, 2) {
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        struct shape shape = shape_of(LISTED, 200);
        struct window w = window_of(flavor, shape.span + 1);
        shape_fill(&shape, w.base + 1, 0, 0), MPI_Barrier(WORLD);
        if (rank == 0) {
            int *out = shape_new(&shape, 5, 1), *in = shape_new(&shape, 0, 0), one = 1;
            MPI_Request request;
            usleep(10000);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
            MPI_Put(out, 1, shape.type, 1, w.starts[1] + w.unit, 1, shape.type, w.win), MPI_Win_flush(1, w.win);
            MPI_Rget(in, 1, shape.type, 1, w.starts[1] + w.unit, 1, shape.type, w.win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_SHAPE(&shape, in, 5, 1);
            MPI_Accumulate(&one, 1, MPI_INT, 1, w.starts[1], 1, MPI_INT, MPI_REPLACE, w.win);
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE); /* with no flush before it */
            MPI_Win_unlock(1, w.win);
        } else {
            while (!__atomic_load_n(w.base, __ATOMIC_ACQUIRE)) {}
            CHECK_SHAPE(&shape, w.base + 1, 5, 1);
            MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        }
        MPI_Win_free(&w.win);
    }
}

CASE(post_and_start_pair_neighbours, 1, 4) {
    MPI_Group world, next, before;
    int to = (rank + 1) % size, from = (rank + size - 1) % size;
    MPI_Comm_group(WORLD, &world), MPI_Group_incl(world, 1, &to, &next), MPI_Group_incl(world, 1, &from, &before);
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = window_of(flavor, 1);
        for (int round = 0, done; round < 20; round++) {
            int value = 10 * round + rank;
            MPI_Win_post(before, 0, w.win), MPI_Win_start(next, 0, w.win);
            MPI_Put(&value, 1, MPI_INT, to, w.starts[to], 1, MPI_INT, w.win);
            MPI_Win_complete(w.win);
            if (round % 2) MPI_Win_wait(w.win);
            else do MPI_Win_test(w.win, &done); while (!done);
            CHECK_EQ(w.base[0], 10 * round + from);
        }
        MPI_Win_free(&w.win);
    }
}

CASE(shared_parts_follow_each_other, 4) {
    char *mine, *first;
    MPI_Aint bytes;
    MPI_Win win;
    int unit;
    MPI_Win_allocate_shared(rank, 1, MPI_INFO_NULL, WORLD, &mine, &win);
    memset(mine, '0' + rank, rank), MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK_EQ(bytes, 1), CHECK_BYTES(first, "122333", 6);
    MPI_Win_free(&win);
}

CASE(access_outside_the_window_or_an_epoch_is_refused, 2) {
    int data[2] = {1, 1}, other = 1 - rank;
    return_errors();
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = window_of(flavor, 4);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        CHECK_ERROR(MPI_Put(data, 1, MPI_INT, other, w.starts[other], 1, MPI_INT, w.win), MPI_ERR_RMA_SYNC, "epoch");
        CHECK_ERROR(MPI_Win_unlock(other, w.win), MPI_ERR_RMA_SYNC, "is not locked");
        MPI_Win_lock_all(0, w.win);
        int code = MPI_Put(data, 2, MPI_INT, other, w.starts[other] + 3 * w.unit, 2, MPI_INT, w.win);
        if (flavor == DYNAMIC) CHECK_ERROR(MPI_Win_flush(other, w.win), MPI_ERR_RMA_RANGE, "has not attached");
        else CHECK_ERROR(code, MPI_ERR_RMA_RANGE, "bytes 12..20 lie outside the 16 bytes");
        CHECK_CLASS(MPI_Win_free(&w.win), MPI_ERR_RMA_SYNC);
        CHECK_EQ(MPI_Win_unlock_all(w.win), MPI_SUCCESS);
        MPI_Barrier(WORLD), CHECK_EQ(w.base[3], 0);
        CHECK_EQ(MPI_Win_free(&w.win), MPI_SUCCESS);
    }
    void *base;
    MPI_Win win;
    CHECK_CLASS(MPI_Win_allocate((MPI_Aint)rank << 60, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
}
