/* Jobs that must end with an error; the test that runs each case reads what it printed. */
#include "check.h"

CASE(a_bad_argument, 2) {
    MPI_Datatype type;
    if (rank == 1) MPI_Type_contiguous(-3, MPI_INT, &type);
    MPI_Barrier(MPI_COMM_WORLD);
}

BARE_CASE(a_call_before_init, 1) { MPI_Comm_rank(MPI_COMM_WORLD, &rank); }

BARE_CASE(a_call_after_finalize, 1) {
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    MPI_Barrier(MPI_COMM_WORLD);
}
