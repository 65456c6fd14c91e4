/* Block to cyclic on 2^24 doubles with ScaLAPACK: as one column and as one row, whichever is faster. */
#include <stdio.h>
#include <string.h>

#include "timing.h"

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cpdgemr2d(int m, int n, double *a, int ia, int ja, int *desca, double *b, int ib, int jb, int *descb, int context);

enum { LEN = 1 << 24 };

static int desca[9], descb[9];
static double *a, *b;

static void redistribute(void) { Cpdgemr2d(desca[2], desca[3], a, 1, 1, desca, b, 1, 1, descb, desca[1]); }

int main(void) {
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int share = LEN / size;
    a = malloc(share * sizeof *a);
    b = malloc(share * sizeof *b);
    for (int i = 0; i < share; i++) a[i] = rank * share + i;

    double best = 0;
    for (int column = 0; column < 2; column++) {
        int context, m = column ? LEN : 1, n = LEN / m, leading = column ? share : 1;
        Cblacs_get(-1, 0, &context);
        Cblacs_gridinit(&context, "Row", column ? size : 1, column ? 1 : size);
        memcpy(desca, (int[]){1, context, m, n, leading, share / leading, 0, 0, leading}, sizeof desca);
        memcpy(descb, (int[]){1, context, m, n, 1, 1, 0, 0, leading}, sizeof descb);
        memset(b, 0, share * sizeof *b);
        double time = median_time(3, redistribute);
        for (int i = 0; i < share; i++)
            if (b[i] != i * size + rank) MPI_Abort(MPI_COMM_WORLD, 1);
        if (!column || time < best) best = time;
    }
    if (rank == 0) printf("pdgemr2d %g\n", best);
    return MPI_Finalize();
}
