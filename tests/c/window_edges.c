/* One-sided calls with no memory, no data, or a type that they cannot take. */
#include "check.h"

#include "errors.h"

CASE(a_shared_part_without_memory_has_no_address, 2) {
    char *part;
    MPI_Aint bytes;
    MPI_Win win;
    int unit;
    MPI_Win_allocate_shared(rank == 0 ? 8 : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &part);
    CHECK(bytes == 8 && part != NULL);
    MPI_Win_shared_query(win, 1, &bytes, &unit, &part);
    CHECK(bytes == 0 && part == NULL);
    MPI_Win_free(&win);
}

CASE(atomic_calls_check_the_types_of_data_that_exists, 1) {
    double cell = 1, same = 1, other = 2, seen = 0;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    CHECK_EQ(MPI_Accumulate(&other, 0, MPI_INT, 0, 0, 0, MPI_DOUBLE, MPI_SUM, win), MPI_SUCCESS);
    CHECK_EQ(MPI_Accumulate(&other, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, win), MPI_SUCCESS);
    CHECK_CLASS(MPI_Accumulate(&other, 2, MPI_INT, 0, 0, 1, MPI_DOUBLE, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(&other, &same, &seen, MPI_DOUBLE, 0, 0, win), MPI_ERR_TYPE);
    MPI_Win_fence(0, win);
    CHECK(cell == 1 && seen == 0);
    MPI_Win_free(&win);
}

static int hint_is(MPI_Win win, const char *key, const char *wanted) {
    char value[64] = "";
    int length = sizeof value, found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    MPI_Info_free(&info);
    return !strcmp(value, wanted);
}

CASE(well_formed_hints_are_remembered, 1) {
    void *base;
    MPI_Win win;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Info_set(info, "accumulate_ordering", "waw, rar");
    MPI_Info_set(info, "no_locks", "perhaps");
    MPI_Win_allocate_shared(8, 1, info, MPI_COMM_WORLD, &base, &win);
    CHECK(hint_is(win, "alloc_shared_noncontig", "true") && hint_is(win, "accumulate_ordering", "rar,waw"));
    CHECK(hint_is(win, "no_locks", "false"));
    MPI_Win_free(&win);
}
