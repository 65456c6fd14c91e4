/* Times collective writes and reads of distributed arrays of doubles, and checks every element.
 *
 *     mpiexec -n RANKS files FILE MEBIBYTES REPEATS
 *
 * Prints "case <tab> operation <tab> seconds" for each repeat. `cargo xtask bench-files` runs it beside other MPIs. */
#define _GNU_SOURCE
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, size;

/* One rank's share of an array in three dimensions. */
struct share {
    MPI_Datatype filetype;
    int global[3], local[3];
    /* Local index i of a dimension is global index first + i / block * period + i % block. */
    int first[3], block[3], period[3];
};

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* A cube, cut into boxes. The contiguous dimension is cut first, so that ranks always interleave in the file. */
static struct share subarray(long elements) {
    struct share share;
    int grid[3] = {0, 0, 0}, edge = (int)round(cbrt((double)elements));
    MPI_Dims_create(size, 3, grid);
    for (int d = 2, rest = rank; d >= 0; d--) {
        int parts = grid[2 - d], place = rest % parts;
        rest /= parts;
        share.global[d] = share.block[d] = share.period[d] = edge;
        share.first[d] = edge * place / parts;
        share.local[d] = edge * (place + 1) / parts - share.first[d];
    }
    MPI_Type_create_subarray(3, share.global, share.local, share.first, MPI_ORDER_C, MPI_DOUBLE, &share.filetype);
    return share;
}

/* A square matrix, dealt out in square blocks over a grid of ranks, as ScaLAPACK does. */
static struct share cyclic(long elements, int block) {
    struct share share = {.global = {1}, .local = {1}, .block = {1}};
    int sorted[2] = {0, 0}, edge = (int)sqrt((double)elements);
    MPI_Dims_create(size, 2, sorted);
    int grid[2] = {sorted[1], sorted[0]}, place[2] = {rank / grid[1], rank % grid[1]};
    for (int d = 1; d < 3; d++) {
        share.global[d] = edge;
        share.block[d] = block;
        share.first[d] = place[d - 1] * block;
        share.period[d] = grid[d - 1] * block;
        for (int i = 0; i < edge; i++) share.local[d] += i / block % grid[d - 1] == place[d - 1];
    }
    int kinds[2] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    MPI_Type_create_darray(size, rank, 2, share.global + 1, kinds, share.block + 1, grid, MPI_ORDER_C, MPI_DOUBLE,
                           &share.filetype);
    return share;
}

/* Each element holds its own place in the file, counted from one. */
static void fill(const struct share *share, double *data) {
    for (int i = 0; i < share->local[0]; i++)
        for (int j = 0; j < share->local[1]; j++)
            for (int k = 0; k < share->local[2]; k++) {
                long local[3] = {i, j, k}, place = 0;
                for (int d = 0; d < 3; d++)
                    place = place * share->global[d] + share->first[d] +
                            local[d] / share->block[d] * share->period[d] + local[d] % share->block[d];
                *data++ = (double)(place + 1);
            }
}

/* Reads the file without MPI. */
static void check_file(const char *path, long elements) {
    static double chunk[1 << 14];
    FILE *file = fopen(path, "rb");
    require(file != NULL, "the file is missing");
    long seen = 0;
    for (size_t got; (got = fread(chunk, sizeof *chunk, sizeof chunk / sizeof *chunk, file)) > 0;)
        for (size_t i = 0; i < got; i++) require(chunk[i] == (double)++seen, "the file has a wrong element");
    require(seen == elements, "the file has the wrong size");
    fclose(file);
}

/* The slowest rank's time to open the file, set the view, move the data and close it. */
static double transfer(const char *path, int writes, MPI_Datatype filetype, double *data, int count) {
    MPI_File file;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    MPI_File_open(MPI_COMM_WORLD, path, writes ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL,
                  &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, filetype, "native", MPI_INFO_NULL);
    if (writes) MPI_File_write_all(file, data, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    else MPI_File_read_all(file, data, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void measure(const char *name, struct share share, const char *path, int repeats) {
    int count = share.local[0] * share.local[1] * share.local[2];
    double *written = malloc(count * sizeof(double)), *read = malloc(count * sizeof(double));
    require(written && read, "out of memory");
    MPI_Type_commit(&share.filetype);
    fill(&share, written);
    for (int repeat = 0; repeat < repeats; repeat++) {
        for (int i = 0; i < count; i++) read[i] = 0;
        double writing = transfer(path, 1, share.filetype, written, count);
        double reading = transfer(path, 0, share.filetype, read, count);
        for (int i = 0; i < count; i++) require(read[i] == written[i], "a wrong element was read");
        if (rank == 0) {
            check_file(path, (long)share.global[0] * share.global[1] * share.global[2]);
            remove(path);
            printf("%s\twrite\t%.6f\n%s\tread\t%.6f\n", name, writing, name, reading);
        }
    }
    MPI_Type_free(&share.filetype);
    free(written);
    free(read);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    require(argc == 4, "usage: files FILE MEBIBYTES REPEATS");
    long elements = (atol(argv[2]) << 20) / (long)sizeof(double);
    int repeats = atoi(argv[3]);
    require(elements > 0 && elements < 1L << 31, "the size must be from 1 to 16,383 MiB");
    measure("3-D subarray", subarray(elements), argv[1], repeats);
    measure("cyclic, blocks of 64", cyclic(elements, 64), argv[1], repeats);
    /* Some libraries make a system call for each element here, and would take minutes over the whole size. */
    measure("cyclic, single elements, 1/16 of the size", cyclic(elements / 16, 1), argv[1], repeats);
    return MPI_Finalize();
}
