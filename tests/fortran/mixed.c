/* The C half of mixed.f90, under the names that gfortran calls. */
#include <mpi.h>

static int barriers, broadcasts, target;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
    broadcasts++;
    return PMPI_Bcast(buffer, count, datatype, root, comm);
}

static void *get(const MPI_Fint *comm, const int *key) {
    void *value = 0;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(*comm), *key, &value, &found);
    return value;
}

void c_init_(void) { MPI_Init(0, 0); }
int c_barriers_(void) { return barriers; }
int c_broadcasts_(void) { return broadcasts; }
int c_knows_status_ignore_(const MPI_Fint *status) { return status == MPI_F_STATUS_IGNORE; }
int c_knows_f08_status_ignore_(const MPI_F08_status *status) { return status == MPI_F08_STATUS_IGNORE; }
int c_get_int_(const MPI_Fint *comm, const int *key) { return *(int *)get(comm, key); }
MPI_Aint c_get_aint_(const MPI_Fint *comm, const int *key) { return *(MPI_Aint *)get(comm, key); }
int c_gets_address_(const MPI_Fint *comm, const int *key) { return get(comm, key) == &target; }

int c_key_(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, 0);
    return key;
}

MPI_Aint c_set_address_(const MPI_Fint *comm, const int *key) {
    MPI_Comm_set_attr(MPI_Comm_f2c(*comm), *key, &target);
    return (MPI_Aint)&target;
}
