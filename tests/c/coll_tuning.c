/* Calls that repeat for long enough to be tuned, under conditions that tempt ranks to disagree. */
#include "coll.h"

CASE(ranks_agree_despite_delays_and_unlike_datatypes, 2, 5) {
    enum { N = 6 };
    MPI_Datatype six;
    MPI_Type_contiguous(N, MPI_INT, &six), MPI_Type_commit(&six);
    double first = 0;
    EACH(round, 60000) {
        int data[N] = {0}, root = round / 7 % size, whole = (rank + round / 3) % 2;
        double part = 1.0 / (3 + 7 * rank), sum;
        MPI_Request request;
        if (round % 997 == rank) usleep(200);
        if (rank == root) EACH(i, N) data[i] = round + i;
        MPI_Bcast(data, whole ? 1 : N, whole ? six : MPI_INT, root, WORLD);
        EACH(i, N) CHECK_EQ(data[i], round + i);
        sum = part;
        if (round % 5) MPI_Allreduce(round % 11 == rank ? MPI_IN_PLACE : &part, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        else MPI_Iallreduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (round == 0) first = sum;
        CHECK(sum == first && sum > part);
    }
    MPI_Type_free(&six);
}

CASE(a_communicator_may_be_freed_at_any_stage_of_tuning, 2, 3) {
    for (int calls = 1; calls < 150; calls += 3) {
        MPI_Comm comm;
        int sum;
        MPI_Comm_dup(WORLD, &comm);
        EACH(i, calls) MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, comm), CHECK_EQ(sum, i * size);
        MPI_Comm_free(&comm);
    }
}
