/* A library that knows nothing of Rust. */
#include <mpi.h>

int solver_world_sum(int value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

int solver_sum(MPI_Comm comm, int value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    return value;
}

/* Answers three doubles from any rank with their sum. */
void solver_serve(MPI_Comm comm) {
    double terms[3];
    MPI_Status status;
    MPI_Recv(terms, 3, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    terms[0] += terms[1] + terms[2];
    MPI_Send(terms, 1, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, comm);
}

MPI_Comm solver_reversed(void) {
    int rank;
    MPI_Comm comm;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    return comm;
}

void solver_free(MPI_Comm comm) { MPI_Comm_free(&comm); }
