/* A job whose profile is known. With the argument "kill", rank 1 is killed while rank 0 waits for it; with "sleep" it
 * sleeps there. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *fault = argc > 1 ? argv[1] : "";
    static char data[1024];
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 1000; round++) {
        if (rank == 0) MPI_Send(data, sizeof data, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    /* Once rank 1 has this call's message, rank 0 is surely inside it. */
    if (rank == 0 && *fault) MPI_Sendrecv_replace(data, 1, MPI_CHAR, 1, 0, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 && *fault) MPI_Recv(data, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) printf("the sum is %d\n", sum), fflush(stdout);
    if (rank == 1 && !strcmp(fault, "kill")) raise(SIGKILL);
    if (rank == 1 && !strcmp(fault, "sleep")) pause();
    return MPI_Finalize();
}
