/* The median time of the slowest rank after one run that is not timed, as in jobs.rs. */
#include <mpi.h>
#include <stdlib.h>

enum { MOST_RUNS = 15 };

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_time(int runs, void (*work)(void)) {
    double times[MOST_RUNS + 1];
    for (int run = 0; run <= runs; run++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        work();
        times[run] = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &times[run], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    qsort(times + 1, runs, sizeof *times, ascending);
    return times[1 + runs / 2];
}
