/* The ping-pong of jobs.rs, in C. */
#include <stdio.h>
#include <string.h>

#include "timing.h"

static int me, bytes, trips;
static char *out, *back;

static void bounce(void) {
    for (int trip = 0; trip < trips; trip++) {
        if (me == 0) MPI_Send(out, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(back, bytes, MPI_BYTE, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (me == 1) MPI_Send(out, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

int main(void) {
    const int sizes[] = {8, 1 << 10, 64 << 10, 4 << 20};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++) {
        bytes = sizes[size];
        trips = (32 << 20) / (bytes + 2048);
        out = memset(malloc(bytes), me + 1, bytes);
        back = calloc(bytes, 1);
        double time = median_time(MOST_RUNS, bounce) / (2 * trips);
        for (int at = 0; at < bytes; at++)
            if (back[at] != 2 - me) MPI_Abort(MPI_COMM_WORLD, 1);
        if (me == 0) printf("%d %g\n", bytes, time);
        free(out);
        free(back);
    }
    return MPI_Finalize();
}
