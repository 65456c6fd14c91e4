/* OpenSHMEM: put and get, atomic operations, order, signals, waits and locks. */
#include "shmem_check.h"
#include <pthread.h>

#define PUT_AND_GET(type)                                                          \
    IN_BOTH_MEMORIES(type, data) {                                                 \
        type mine[3] = {(type)(rank + 1), (type)-2, (type)(rank + 7.5)}, got[3];   \
        shmem_put(data, mine, 3, right);                                           \
        shmem_put_nbi(ctx, data + 3, mine, 3, right);                              \
        shmem_p(data + 6, mine[1], right);                                         \
        shmem_p(ctx, data + 7, mine[2], right);                                    \
        shmem_ctx_quiet(ctx);                                                      \
        shmem_barrier_all();                                                       \
        CHECK(data[0] == (type)(left + 1) && data[5] == (type)(left + 7.5));       \
        CHECK(data[6] == (type)-2 && data[7] == data[5] && data[8] == 0);          \
        CHECK(shmem_g(data + 6, right) == (type)-2);                               \
        CHECK(shmem_g(ctx, (const type *)data + 7, right) == mine[2]);             \
        shmem_get(got, data, 2, right);                                            \
        shmem_get_nbi(got + 2, data + 5, 1, right);                                \
        shmem_quiet();                                                             \
        CHECK(got[0] == mine[0] && got[1] == mine[1] && got[2] == mine[2]);        \
    }

SHMEM_CASE(generic_put_and_get_serve_every_type, 1, 3) {
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    PUT_AND_GET(char) PUT_AND_GET(signed char) PUT_AND_GET(unsigned char) PUT_AND_GET(short)
    PUT_AND_GET(unsigned short) PUT_AND_GET(int) PUT_AND_GET(unsigned) PUT_AND_GET(long) PUT_AND_GET(size_t)
    PUT_AND_GET(long long) PUT_AND_GET(unsigned long long) PUT_AND_GET(float) PUT_AND_GET(double)
    PUT_AND_GET(long double)
    shmem_ctx_destroy(ctx);
}

typedef void Blocked(void *, const void *, ptrdiff_t, ptrdiff_t, size_t, size_t, int);

static unsigned char pattern(int pe, size_t at) { return (unsigned char)(1 + (at * 7 + at / 251 + pe * 13) % 255); }

/* Holds both directions to a plain loop, gaps included. */
static void move_blocks(unsigned char *remote, int power, ptrdiff_t far, ptrdiff_t near, size_t block, size_t count) {
    static Blocked *const puts[] = {shmem_ibput8, shmem_ibput16, shmem_ibput32, shmem_ibput64, shmem_ibput128};
    static Blocked *const gets[] = {shmem_ibget8, shmem_ibget16, shmem_ibget32, shmem_ibget64, shmem_ibget128};
    static unsigned char local[ROOM], got[ROOM], wanted[ROOM], returned[ROOM];
    ptrdiff_t unit = 1 << power, last = (ptrdiff_t)count - 1;
    size_t far_first = far < 0 ? -far * last * unit : 0, near_first = near < 0 ? -near * last * unit : 0;
    size_t span = ((labs(far) > labs(near) ? labs(far) : labs(near)) * last + block + 1) * unit;
    CHECK(span <= ROOM);
    for (size_t at = 0; at < span; at++) local[at] = pattern(rank, at), got[at] = wanted[at] = returned[at] = remote[at] = 0;
    for (ptrdiff_t index = 0; index <= last; index++)
        for (size_t byte = 0; byte < block * unit; byte++) {
            size_t at = near_first + index * near * unit + byte;
            wanted[far_first + index * far * unit + byte] = pattern(left, at);
            returned[at] = local[at];
        }
    shmem_barrier_all();
    puts[power](remote + far_first, local + near_first, far, near, block, count, right);
    shmem_barrier_all();
    CHECK_BYTES(remote, wanted, span);
    gets[power](got + near_first, remote + far_first, near, far, block, count, right);
    CHECK_BYTES(got, returned, span);
    shmem_barrier_all();
}

SHMEM_CASE(blocks_move_at_any_strides_and_leave_the_gaps, 1, 2) {
    static const ptrdiff_t shapes[][3] = {{1, 1, 1}, {2, 1, 1}, {1, 3, 1}, {-2, 3, 1}, {5, 3, 3}, {4, -7, 3}, {3, 3, 2}};
    static const size_t counts[] = {1, 11, 1500};
    IN_BOTH_MEMORIES(unsigned char, remote)
        for (int power = 0; power < 5; power++)
            for (int shape = 0; shape < 7; shape++)
                for (int count = 0; count < 3; count++)
                    move_blocks(remote, power, shapes[shape][0], shapes[shape][1], shapes[shape][2], counts[count]);
}

SHMEM_CASE(typed_strides_count_elements, 2) {
    static const double constants[] = {1.5, 2.5, 3.5, 4.5};
    IN_BOTH_MEMORIES(double, data) {
        double got[4] = {0};
        shmem_iput(data, constants, 3, 2, 2, right);
        shmem_ibput(SHMEM_CTX_DEFAULT, data + 4, constants, 3, 2, 2, 2, right);
        shmem_ibput(data, constants, 1, 1, 0, 5, right);
        shmem_barrier_all();
        CHECK_BYTES(data, ((double[]){1.5, 0, 0, 3.5, 1.5, 2.5, 0, 3.5, 4.5, 0}), 10 * sizeof *data);
        shmem_iget(got, data, 2, 8, 2, right);
        shmem_ibget(got + 1, constants + 1, 2, 1, 1, 2, right);
        CHECK_BYTES(got, ((double[]){1.5, 2.5, 4.5, 3.5}), sizeof got);
        CHECK(shmem_g(constants + 3, right) == 4.5);
    }
}

/* The data and the flag take each pair of paths, so a store through a mapping has the chance to overtake. */
static void announce_rounds(int with_signal) {
    enum { COUNT = 300 };
    long *memories[] = {zeros(0), zeros(1)}, values[COUNT];
    uint64_t round = 0;
    for (int way = 0; way < 4; way++) {
        long *data = memories[way & 1] + 8;
        uint64_t *flag = (uint64_t *)memories[way >> 1], *done = flag + 1;
        int stride = with_signal ? 1 : 3;
        for (int repeat = 0; repeat < 50; repeat++) {
            round++;
            for (int at = 0; at < COUNT; at++) values[at] = round * COUNT + at;
            if (rank == 0 && with_signal) {
                shmem_put_signal_nbi(data, values, COUNT, flag, round, SHMEM_SIGNAL_SET, 1);
            } else if (rank == 0) {
                shmem_iput(data, values, stride, 1, COUNT, 1);
                shmem_fence();
                shmem_atomic_set(flag, round, 1);
            } else if (rank == 1) {
                /* Outside the library, this PE leaves what was sent to it unserved. */
                if (repeat % 5 == 0) usleep(500);
                CHECK_EQ(shmem_signal_wait_until(flag, SHMEM_CMP_GE, round), round);
                for (int at = COUNT; at--;) CHECK_EQ(data[at * stride], values[at]);
                shmem_signal_set(done, round, 0);
            }
            if (rank == 0) shmem_wait_until(done, SHMEM_CMP_EQ, round), shmem_quiet();
        }
    }
}

SHMEM_CASE(a_fence_orders_a_strided_put_before_an_atomic_on_every_path, 2) { announce_rounds(0); }
SHMEM_CASE(a_signal_follows_its_data_on_every_path, 2) { announce_rounds(1); }

SHMEM_CASE(signals_add_up_in_a_session, 1, 4) {
    IN_BOTH_MEMORIES(uint64_t, words) {
        shmem_ctx_t ctx;
        shmem_ctx_session_config_t config = {.total_ops = 3};
        uint64_t mine = 100 + rank;
        CHECK_EQ(shmem_ctx_create(0, &ctx), 0);
        shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
        shmem_ctx_session_start(SHMEM_CTX_INVALID, 0, NULL, 0);
        shmem_signal_add(words, 1, 0);
        shmem_signal_add(ctx, words, 10, 0);
        shmem_put_signal(ctx, words + 2 + rank, &mine, 1, words, 100, SHMEM_SIGNAL_ADD, 0);
        shmem_signal_set(ctx, words + 1, mine, right);
        shmem_ctx_session_stop(ctx);
        if (rank == 0) shmem_signal_wait_until(words, SHMEM_CMP_EQ, 111 * size);
        for (int pe = 0; rank == 0 && pe < size; pe++) CHECK_EQ(words[2 + pe], 100 + pe);
        shmem_ctx_pe_quiet(ctx, &right, 1);
        shmem_pe_quiet(NULL, 0);
        shmem_sync_all();
        CHECK_EQ(shmem_signal_fetch(words + 1), 100 + left);
        shmem_ctx_destroy(ctx);
    }
}

SHMEM_CASE(a_quiet_for_one_pe_completes_puts_and_gets, 2) {
    IN_BOTH_MEMORIES(int, data) {
        int mine = rank + 1, got = -1;
        data[1] = rank + 5;
        shmem_sync_all();
        shmem_put_nbi(data, &mine, 1, right);
        shmem_get_nbi(&got, data + 1, 1, right);
        shmem_pe_quiet(&right, 1);
        CHECK_EQ(got, right + 5);
        shmem_sync_all();
        CHECK_EQ(data[0], left + 1);
    }
}

SHMEM_CASE(atomics_give_the_old_value, 1, 2) {
    IN_BOTH_MEMORIES(int, word) {
        int old[6];
        shmem_atomic_set(word, -5, right);
        shmem_fence();
        CHECK_EQ(shmem_atomic_fetch_add(word, -2, right), -5);
        CHECK_EQ(shmem_atomic_compare_swap(word, 0, 1, right), -7);
        CHECK_EQ(shmem_cswap(word, -7, 12, right), -7);
        CHECK_EQ(shmem_atomic_fetch_and(word, 6, right), 12);
        CHECK_EQ(shmem_atomic_fetch_or(word, 5, right), 4);
        CHECK_EQ(shmem_atomic_fetch_xor(SHMEM_CTX_DEFAULT, word, 3, right), 5);
        CHECK_EQ(shmem_int_finc(word, right), 6);
        shmem_atomic_fetch_nbi(old, word, right), shmem_quiet();
        shmem_atomic_swap_nbi(old + 1, word, 20, right), shmem_quiet();
        shmem_atomic_compare_swap_nbi(old + 2, word, 20, 9, right), shmem_quiet();
        shmem_atomic_fetch_inc_nbi(old + 3, word, right), shmem_quiet();
        shmem_atomic_fetch_xor_nbi(old + 4, word, 2, right), shmem_quiet();
        old[5] = shmem_atomic_fetch(word, right);
        CHECK_BYTES(old, ((int[]){7, 7, 20, 9, 10, 8}), sizeof old);
        CHECK(shmem_atomic_swap((double *)word + 1, -2.5, right) == 0 && shmem_fetch((double *)word + 1, right) == -2.5);
        CHECK(shmem_atomic_swap((float *)word + 1, 0.5f, right) == 0 && shmem_fetch((float *)word + 1, right) == 0.5f);
    }
}

enum { THREADS = 3, TURNS = 40 };

/* Word 0 counts atomically, word 1 under the lock in word 2, and word 3 adds up the tickets of word 4. */
static void *count(void *memory) {
    long *words = memory;
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    for (int turn = 0; turn < TURNS; turn++) {
        shmem_atomic_inc(ctx, words, 0);
        shmem_atomic_add(ctx, words + 3, shmem_atomic_fetch_inc(ctx, words + 4, size - 1), 0);
        if (turn % 4 != 0 || shmem_test_lock(words + 2)) shmem_set_lock(words + 2);
        shmem_p(words + 1, shmem_g(words + 1, 0) + 1, 0);
        shmem_clear_lock(words + 2);
    }
    shmem_ctx_destroy(ctx);
    return NULL;
}

SHMEM_CASE(threads_of_all_pes_lose_no_update, 1, 3) {
    IN_BOTH_MEMORIES(long, words) {
        pthread_t threads[THREADS];
        long all = size * THREADS * TURNS;
        for (int at = 0; at < THREADS; at++) CHECK_EQ(pthread_create(threads + at, NULL, count, words), 0);
        for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
        shmem_barrier_all();
        if (rank == 0) CHECK_BYTES(words, ((long[]){all, all, 0, all * (all - 1) / 2}), 4 * sizeof all);
        CHECK_EQ(words[2], 0);
    }
}

SHMEM_CASE(a_held_lock_fails_the_test, 2) {
    IN_BOTH_MEMORIES(long, lock) {
        if (rank == 1) CHECK_EQ(shmem_test_lock(lock), 0);
        shmem_barrier_all();
        CHECK_EQ(shmem_test_lock(lock), 1);
        shmem_barrier_all();
        if (rank == 0) shmem_set_lock(lock);
        shmem_clear_lock(lock);
    }
}

SHMEM_CASE(tests_compare_by_sign_and_heed_the_mask, 1) {
    IN_BOTH_MEMORIES(int, flags) {
        const int values[] = {-1, 5, 0, 5}, all_out[] = {1, 1, 1, 1}, mask[] = {0, 1, 0, 0};
        size_t indices[4], seen = 0;
        memcpy(flags, values, sizeof values);
        CHECK(shmem_test(flags, SHMEM_CMP_LT, 0) && shmem_test((unsigned *)flags, SHMEM_CMP_GT, 7));
        CHECK(shmem_test((short *)flags, SHMEM_CMP_LE, -1) && !shmem_test(flags, SHMEM_CMP_NE, -1));
        CHECK(shmem_test_all_vector(flags, 4, NULL, SHMEM_CMP_EQ, values));
        CHECK(!shmem_test_all(flags, 4, mask, SHMEM_CMP_GE, 0) && shmem_test_all(flags, 4, all_out, SHMEM_CMP_EQ, 9));
        CHECK_EQ(shmem_test_any(flags, 4, mask, SHMEM_CMP_EQ, 5), 3);
        CHECK(shmem_test_any(flags, 4, NULL, SHMEM_CMP_EQ, 9) == SIZE_MAX);
        CHECK(shmem_wait_until_any(flags, 4, all_out, SHMEM_CMP_EQ, 9) == SIZE_MAX);
        CHECK_EQ(shmem_wait_until_some(flags, 0, NULL, NULL, SHMEM_CMP_EQ, 9), 0);
        CHECK_EQ(shmem_wait_until_some(flags, 4, indices, mask, SHMEM_CMP_GE, 0), 2);
        CHECK(indices[0] == 2 && indices[1] == 3);
        for (int repeat = 0; repeat < 50; repeat++) seen |= 1 << shmem_wait_until_any(flags, 4, NULL, SHMEM_CMP_GE, 0);
        CHECK_EQ(seen, 14);
    }
}

SHMEM_CASE(a_sleeping_wait_sees_updates_that_nobody_completes, 3) {
    IN_BOTH_MEMORIES(long, flags) {
        usleep(10000 * rank);
        for (int pe = 0; pe < size; pe++) shmem_atomic_set(flags + rank, rank + 1L, pe);
        shmem_wait_until_all(flags, size, NULL, SHMEM_CMP_NE, 0);
        CHECK_BYTES(flags, ((long[]){1, 2, 3}), 3 * sizeof *flags);
    }
}

SHMEM_CASE(updates_arrive_while_neither_side_calls_the_library, 2) {
    IN_BOTH_MEMORIES(volatile int, flag) {
        if (rank == 0) shmem_int_p((int *)flag, 1, 1);
        while (*flag == 0) usleep(1000);
        if (rank == 1) shmem_int_atomic_add((int *)flag, 2, 0);
        CHECK_EQ(*flag, 2 - rank);
        while (rank == 1 && flag[1] == 0) usleep(1000);
        if (rank == 0) shmem_int_atomic_set((int *)flag + 1, 1, 1);
    }
}
