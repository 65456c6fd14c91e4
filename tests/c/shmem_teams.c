/* OpenSHMEM: teams, active sets and collectives. */
#include "shmem_check.h"
#include <complex.h>

static shmem_team_t split(shmem_team_t parent, int start, int stride, int count) {
    shmem_team_t team;
    CHECK_EQ(shmem_team_split_strided(parent, start, stride, count, NULL, 0, &team), 0);
    return team;
}

SHMEM_CASE(strided_teams_number_their_members, 5) {
    shmem_team_t down = split(SHMEM_TEAM_WORLD, 4, -2, 3), alone = split(SHMEM_TEAM_WORLD, 1, 0, 1), none;
    int mine = rank % 2 ? -1 : 2 - rank / 2;
    CHECK_EQ(shmem_team_my_pe(down), mine);
    CHECK_EQ(shmem_team_n_pes(alone), rank == 1 ? 1 : -1);
    CHECK_EQ(shmem_team_translate_pe(down, 0, SHMEM_TEAM_WORLD), mine < 0 ? -1 : 4);
    CHECK_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 3, down), -1);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 3, 1, 3, NULL, 0, &none) && none == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 0, 2, NULL, 0, &none));
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &none));
    IN_BOTH_MEMORIES(int, data) {
        shmem_ctx_t ctx;
        shmem_team_t owner;
        CHECK_EQ(shmem_team_create_ctx(down, 0, &ctx) != 0, mine < 0);
        CHECK_EQ(shmem_ctx_get_team(ctx, &owner) != 0, mine < 0);
        CHECK(owner == down);
        if (mine < 0) continue;
        shmem_p(ctx, data, rank, (mine + 1) % 3);
        shmem_ctx_quiet(ctx);
        CHECK_EQ(shmem_sync(down), 0);
        CHECK_EQ(*data, (rank + 2) % 6);
        CHECK(shmem_team_ptr(down, data, mine) == data && shmem_team_ptr(down, data, 0) == shmem_ptr(data, 4));
        CHECK(!shmem_team_ptr(SHMEM_TEAM_INVALID, data, 0) && !shmem_team_ptr(down, data, 3));
    }
    shmem_team_destroy(down);
    shmem_team_destroy(alone);
}

SHMEM_CASE(a_grid_has_rows_and_columns, 1, 5) {
    static int mine, sum;
    shmem_team_t row, column;
    shmem_team_config_t config = {.num_contexts = 3};
    int width = 2, row_sum = 0, column_sum = 0;
    CHECK_EQ(shmem_team_split_2d(SHMEM_TEAM_WORLD, width, &config, SHMEM_TEAM_NUM_CONTEXTS, &row, NULL, 0, &column), 0);
    CHECK(shmem_team_my_pe(row) == rank % width && shmem_team_my_pe(column) == rank / width);
    CHECK(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 0);
    CHECK(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 3);
    CHECK(shmem_team_get_config(row, 0, NULL) == 0 && shmem_team_get_config(SHMEM_TEAM_INVALID, 0, NULL) != 0);
    for (int pe = 0; pe < size; pe++) {
        row_sum += (pe / width == rank / width) << pe;
        column_sum += (pe % width == rank % width) << pe;
    }
    mine = 1 << rank;
    shmem_sum_reduce(row, &sum, &mine, 1);
    CHECK_EQ(sum, row_sum);
    shmem_sum_reduce(column, &sum, &mine, 1);
    CHECK_EQ(sum, column_sum);
}

SHMEM_CASE(the_shared_team_is_the_pes_that_pointers_reach, 3) {
    int *data = zeros(0), reached = 0;
    *data = rank;
    shmem_barrier_all();
    for (int pe = 0; pe < size; pe++) {
        int *theirs = shmem_ptr(data, pe);
        CHECK_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED), theirs ? reached++ : -1);
        CHECK(!theirs || *theirs == pe);
    }
    CHECK_EQ(shmem_team_n_pes(SHMEM_TEAM_SHARED), reached);
    const char *neighbours = getenv("STRIATE_TEST_NEIGHBOURS");
    CHECK_EQ(reached, neighbours ? atoi(neighbours) : size);
}

#define SCAN(type, unit)                                                                     \
    IN_BOTH_MEMORIES(type, data) {                                                           \
        type before = (type)(rank * (rank + 1) / 2 * (unit)), mine = (type)((rank + 1) * (unit)); \
        for (int at = 0; at < 8; at++) data[at] = mine;                                      \
        CHECK_EQ(shmem_sum_inscan(SHMEM_TEAM_WORLD, data + 2, data, 2), 0);                  \
        CHECK_EQ(shmem_sum_exscan(SHMEM_TEAM_WORLD, data + 4, data, 2), 0);                  \
        CHECK_EQ(shmem_sum_inscan(SHMEM_TEAM_WORLD, data + 6, data + 6, 1), 0);              \
        CHECK_EQ(shmem_sum_exscan(SHMEM_TEAM_WORLD, data + 7, data + 7, 1), 0);              \
        CHECK(data[1] == mine && data[3] == before + mine && data[5] == before);             \
        CHECK(data[6] == before + mine && data[7] == before && data[8] == 0);                \
    }

SHMEM_CASE(scans_sum_the_pes_before, 1, 2, 5) {
    SCAN(signed char, -1) SCAN(unsigned short, 300) SCAN(long, -(1L << 40)) SCAN(float, 0.5f)
    SCAN(long double, 0.25L) SCAN(double complex, 1 + 2 * I)
}

SHMEM_CASE(team_collectives_place_their_data, 1, 3) {
    IN_BOTH_MEMORIES(short, source) {
        short *dest = source + 100;
        for (int at = 0; at < 100; at++) source[at] = 100 * rank + at;
        shmem_broadcast(SHMEM_TEAM_WORLD, dest, source, 2, size - 1);
        CHECK(dest[1] == 100 * (size - 1) + 1 && dest[2] == 0);
        shmem_fcollect(SHMEM_TEAM_WORLD, dest, source, 2);
        for (int at = 0; at < 2 * size; at++) CHECK_EQ(dest[at], at / 2 * 100 + at % 2);
        shmem_collect(SHMEM_TEAM_WORLD, dest, source, rank);
        for (int pe = 0, at = 0; pe < size; pe++)
            for (int index = 0; index < pe; index++, at++) CHECK_EQ(dest[at], 100 * pe + index);
        shmem_alltoall(SHMEM_TEAM_WORLD, dest, source, 2);
        for (int at = 0; at < 2 * size; at++) CHECK_EQ(dest[at], at / 2 * 100 + 2 * rank + at % 2);
        dest += 100;
        shmem_alltoalls(SHMEM_TEAM_WORLD, dest, source, 2, 3, 2);
        for (int at = 0; at < 2 * size; at++) {
            CHECK_EQ(dest[2 * at], at / 2 * 100 + 3 * (2 * rank + at % 2));
            CHECK_EQ(dest[2 * at + 1], 0);
        }
        CHECK_EQ(shmem_alltoallsmem(SHMEM_TEAM_WORLD, NULL, NULL, 1, 1, 0), 0);
        *source = rank - 1;
        shmem_min_reduce(SHMEM_TEAM_WORLD, dest, source, 1);
        shmem_max_reduce(SHMEM_TEAM_WORLD, (unsigned short *)source, (unsigned short *)source, 1);
        CHECK(*dest == -1 && *source == -1);
    }
}

/* The even and the odd PEs are active at once. */
SHMEM_CASE(active_sets_serve_old_programs, 2, 5) {
    static long sync[_SHMEM_REDUCE_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], source[8], dest[8], flag;
    int start = rank % 2, count = (size - start + 1) / 2, mine = rank / 2, last = start + 2 * (count - 1);
    for (int at = 0; at < 8; at++) source[at] = 10 * rank + at, dest[at] = -1;
    shmem_long_p(&flag, rank + 1, start + 2 * ((mine + 1) % count));
    shmem_barrier(start, 1, count, sync);
    CHECK_EQ(flag, (mine ? rank - 2 : last) + 1);
    shmem_long_wait(&flag, 0);
    shmem_broadcast64(dest, source, 1, count - 1, start, 1, count, sync);
    CHECK_EQ(dest[0], rank == last ? -1 : 10 * last);
    shmem_long_max_to_all(dest, source, 2, start, 1, count, work, sync);
    CHECK_EQ(dest[1], 10 * last + 1);
    shmem_collect64(dest, source, 1, start, 1, count, sync);
    CHECK_EQ(dest[count - 1], 10 * last);
    shmem_fcollect32(dest, source, 4, start, 1, count, sync);
    CHECK_EQ(dest[2 * count - 1], 10 * last + 1);
    shmem_alltoall64(dest, source, 1, start, 1, count, sync);
    CHECK_EQ(dest[count - 1], 10 * last + mine);
    shmem_alltoalls64(dest, source, 3, 2, 1, start, 1, count, sync);
    CHECK_EQ(dest[3 * (count - 1)], 10 * last + 2 * mine);
    shmem_sync(0, 0, size, sync);
    for (int at = 0; at < SHMEM_REDUCE_SYNC_SIZE; at++) CHECK_EQ(sync[at], SHMEM_SYNC_VALUE);
}
