/* A job that uses a little of everything, to be run with too little of something. */
#include "check.h"

#include "traffic.h"

CASE(all_kinds_of_traffic, 3) {
    struct party party = party_of(MPI_COMM_WORLD, 3, 12);
    take_rounds(&party, 4);
}
