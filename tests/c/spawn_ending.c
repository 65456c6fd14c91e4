/* Spawns itself. The argument says who fails and when: "child", "late" or "parent"; with any other, nobody does. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Comm inter;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&inter);
    int is_child = inter != MPI_COMM_NULL;
    if (!is_child) MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
    if (!strcmp(argv[1], is_child ? "child" : "parent")) raise(SIGKILL);
    MPI_Comm_disconnect(&inter);
    MPI_Finalize();
    if (!is_child) return 0;
    usleep(1200000);
    puts("the child had the last word");
    return strcmp(argv[1], "late") ? 0 : 7;
}
