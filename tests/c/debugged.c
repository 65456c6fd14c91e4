/* A job for the debugger. Its argument says what goes wrong: "crash", "overflow", "hang", "wait", or nothing. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int rank, size;
static volatile int released, depth_limit = -1;
static int *volatile nowhere;

__attribute__((noinline)) static int twice(int parity) {
    volatile int doubled = 2 * parity;
    return doubled;
}

__attribute__((noinline)) static void fall(void) { *nowhere = 1; }

__attribute__((noinline)) static int descend(int depth) {
    volatile int kept = depth;
    return depth == depth_limit ? 0 : descend(depth + 1) + kept;
}

__attribute__((noinline)) static void listen_to(int peer) {
    int word;
    MPI_Recv(&word, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    const char *fault = argc > 1 ? argv[1] : "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int sum = twice(rank % 2);
    if (rank == 1 && !strcmp(fault, "crash")) fall();
    if (rank == 1 && !strcmp(fault, "overflow")) descend(0);
    if (rank == 1 && !strcmp(fault, "hang")) listen_to(0);
    if (rank == 0 && !strcmp(fault, "wait")) {
        puts("waiting");
        fflush(stdout);
        while (!released) getchar();
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("the sum is %d\n", sum);
    MPI_Finalize();
    return !strcmp(fault, "status") * 9;
}
