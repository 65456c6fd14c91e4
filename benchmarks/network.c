/* Ping-pongs between two ranks, of contiguous bytes and of three strided shapes. Each row is checked, and prints its
 * name, a tab and the median microseconds one way. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRIALS = 9, ROOM = 32 << 20 };

static int rank;
static unsigned char *out, *in;

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* `blocks` blocks of `length` bytes, `stride` apart. */
static void measure(const char *name, int blocks, int length, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(blocks, length, stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    int trips = 2 + (8 << 20) / (blocks * length + 16384);
    double micros[TRIALS];
    memset(in, 0, (size_t)blocks * stride);
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int trip = 0; trip < trips; trip++) {
            if (rank == 0) MPI_Send(out, 1, type, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(in, 1, type, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) MPI_Send(out, 1, type, 0, 0, MPI_COMM_WORLD);
        }
        micros[trial] = (MPI_Wtime() - start) * 1e6 / trips / 2;
    }
    for (int at = 0; at < blocks * stride; at++) {
        if (in[at] != (at % stride < length ? out[at] : 0)) {
            fprintf(stderr, "%s: byte %d is wrong\n", name, at);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    qsort(micros, TRIALS, sizeof *micros, ascending);
    if (rank == 0) printf("%s\t%g\n", name, micros[TRIALS / 2]);
    MPI_Type_free(&type);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    out = malloc(ROOM), in = malloc(ROOM);
    if (!out || !in) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int at = 0; at < ROOM; at++) out[at] = (unsigned char)(1 + at % 251);
    measure("8 B", 1, 8, 8);
    measure("4 KiB", 1, 4 << 10, 4 << 10);
    measure("64 KiB", 1, 64 << 10, 64 << 10);
    measure("1 MiB", 1, 1 << 20, 1 << 20);
    measure("16 MiB", 1, 16 << 20, 16 << 20);
    measure("a column of 4096 doubles", 4096, 8, 2048);
    measure("every other of 2^18 doubles", 1 << 17, 8, 16);
    measure("a face of 256 rows of 2 KiB", 256, 2048, 65536);
    free(out), free(in);
    return MPI_Finalize();
}
