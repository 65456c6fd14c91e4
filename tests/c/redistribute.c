/* The plans of striate.h, held to ScaLAPACK's formulas for who has which element. */
#include "check.h"
#include <striate.h>

enum { ROWS = 61, COLUMNS = 47, UNTOUCHED = -1 };

typedef struct {
    int desc[9], grid[4], rows, columns;
    double *data;
} matrix;

static int global_index(const matrix *a, int axis, int local) {
    int block = a->desc[4 + axis], procs = a->grid[axis];
    return (local / block * procs + (a->grid[2 + axis] + procs - a->desc[6 + axis]) % procs) * block + local % block;
}

/* A matrix on a grid that is filled column by column from the last rank down. Element (i, j) is 1000 i + j. */
static matrix deal(int nprow, int npcol, int mb, int nb) {
    int place = size - 1 - rank;
    matrix a = {{1, 0, ROWS, COLUMNS, mb, nb, nprow - 1, npcol / 2, 0}, {nprow, npcol, place % nprow, place / nprow}, 0, 0, 0};
    if (place >= nprow * npcol) return (matrix){{0}, {-1, -1, -1, -1}, 0, 0, NULL};
    while (global_index(&a, 0, a.rows) < ROWS) a.rows++;
    while (global_index(&a, 1, a.columns) < COLUMNS) a.columns++;
    a.desc[8] = a.rows + 1 + rank;
    a.data = malloc(sizeof(double) * (a.desc[8] * a.columns + 1));
    for (int j = 0; j < a.columns; j++)
        for (int i = 0; i < a.desc[8]; i++)
            a.data[j * a.desc[8] + i] = i < a.rows ? 1000 * global_index(&a, 0, i) + global_index(&a, 1, j) : UNTOUCHED;
    return a;
}

/* Copies 40 x 30 elements from (3, 5) of a to (12, 2) of b, counted from 1, and checks all of b. */
static void copy_and_check(int transpose, const matrix *a, const matrix *b, int budget) {
    striate_plan plan;
    striate_plan_create_scalapack(transpose, 40, 30, 3, 5, a->desc, a->grid, 12, 2, b->desc, b->grid, MPI_DOUBLE,
                                  MPI_COMM_WORLD, &plan);
    striate_plan_set_budget(plan, budget * (rank + 1));
    striate_plan_execute(plan, a->data, b->data);
    striate_plan_free(&plan);
    CHECK(plan == NULL);
    for (int j = 0; j < b->columns; j++)
        for (int i = 0; i < b->desc[8]; i++) {
            int row = global_index(b, 0, i), column = global_index(b, 1, j), down = row - 11, across = column - 1;
            int copied = transpose ? 1000 * (2 + across) + 4 + down : 1000 * (2 + down) + 4 + across;
            int inside = down >= 0 && down < 40 && across >= 0 && across < 30;
            CHECK_EQ(b->data[j * b->desc[8] + i], i >= b->rows ? UNTOUCHED : inside ? copied : 1000 * row + column);
        }
}

CASE(submatrices_move_between_any_grids, 1, 4, 7) {
    int half = (size + 1) / 2;
    for (int turn = 0; turn < 8; turn++) {
        matrix a = deal(half, size / half, 1 + turn, 4), b = deal(size > 2 ? 2 : 1, size > 2 ? size / 2 : 1, 5, 1 + 9 * turn);
        copy_and_check(turn % 2, &a, turn < 6 ? &b : &a, turn / 2 % 2 * 100);
        free(a.data);
        free(b.data);
    }
}

CASE(a_plan_reverses_a_strided_section_again_and_again, 1, 3) {
    enum { EACH = 50000 };
    static int blocks[2 * EACH], cyclic[2 * EACH];
    MPI_Count n = EACH * size;
    striate_axis from = {2 * n, 0, size, 0, 2 * n - 1, -2, n, rank, 1}, to = {n, 1, size, 0, 0, 1, n, rank, 2};
    striate_plan plan;
    striate_plan_create(1, &from, &to, MPI_INT, MPI_COMM_WORLD, &plan);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2 * EACH; i++) blocks[i] = 2 * EACH * rank + i + round;
        striate_plan_execute(plan, blocks, cyclic);
        for (int i = 0; i < 2 * EACH; i++) CHECK_EQ(cyclic[i], i % 2 ? 0 : 2 * n - 1 - 2 * (i / 2 * size + rank) + round);
    }
    striate_plan_free(&plan);
}

CASE(a_fault_on_one_rank_is_an_error_on_all, 2) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const striate_axis good = {8, 0, 2, 0, 0, 1, 8, rank, 1};
    striate_axis bad[] = {good, good, good, good, good, good};
    bad[0].start = 1;
    bad[1].count = 7;
    bad[2].place = 0;
    bad[3].block = 1 + rank;
    bad[4].stride = rank;
    bad[5].place = -rank;
    const char *causes[] = {"8 indices from 1", "[7]", "another rank's", "another array", "rank 0 has strides", "2 places"};
    striate_plan plan;
    for (int i = 0; i < 6; i++) {
        char text[MPI_MAX_ERROR_STRING];
        int length;
        MPI_Error_string(striate_plan_create(1, &good, &bad[i], MPI_INT, MPI_COMM_WORLD, &plan), text, &length);
        if (!strstr(text, causes[i])) FAIL("\"%s\" lacks \"%s\"", text, causes[i]);
    }
    CHECK_CLASS(striate_plan_create(1, &good, &good, MPI_DOUBLE_INT, MPI_COMM_WORLD, &plan), MPI_ERR_TYPE);
    CHECK_CLASS(striate_plan_create(65, &good, &good, MPI_INT, MPI_COMM_WORLD, &plan), MPI_ERR_DIMS);
    CHECK_CLASS(striate_plan_execute(NULL, NULL, NULL), MPI_ERR_ARG);
}
