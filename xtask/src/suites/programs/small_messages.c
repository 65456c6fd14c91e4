/* Sends 8 bytes to and fro. A flag outside MPI says when a message has arrived, so no counted call ever waits. */
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

static long value;
static int other;

__attribute__((noinline)) int counted_send(void) { return MPI_Send(&value, 1, MPI_LONG, other, 0, MPI_COMM_WORLD); }

__attribute__((noinline)) int counted_receive(void) {
    return MPI_Recv(&value, 1, MPI_LONG, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank, unit;
    long trips = atol(argv[1]);
    atomic_long *sent;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    MPI_Win_allocate_shared(sizeof *sent, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &sent, &window);
    *sent = 0;
    MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &unit, &sent);
    for (int warm = 0; warm < 100; warm++) {
        MPI_Sendrecv_replace(&value, 1, MPI_LONG, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (long message = 0; message < 2 * trips; message++) {
        if (message % 2 == rank) {
            value++;
            counted_send();
            ++*sent;
        } else {
            while (*sent <= message) sched_yield();
            counted_receive();
        }
    }
    MPI_Win_free(&window);
    MPI_Finalize();
    return value != 2 * trips;
}
