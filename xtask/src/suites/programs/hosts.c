/* Sums over all ranks, passes a large message round, and says where the ranks are and how much memory they use.
 * With the argument "abort" the last rank aborts; with "child" each rank also starts a job of one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME = MPI_MAX_PROCESSOR_NAME, LENGTH = 1 << 15 };

static void check(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "wrong: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* A figure of this process's memory, in MiB. */
static double memory(const char *format) {
    char line[256];
    double kibibytes = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (file && fgets(line, sizeof line, file) && sscanf(line, format, &kibibytes) != 1) {}
    check(kibibytes > 0, format);
    fclose(file);
    return kibibytes / 1024;
}

int main(int argc, char **argv) {
    static int sent[LENGTH], received[LENGTH];
    const char *mode = argc > 1 ? argv[1] : "";
    int rank, size, sum, length, neighbours;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check(sum == size * (size - 1) / 2, "the sum");
    double used[2] = {memory("Rss: %lf"), memory("Pss: %lf")}, most[2];
    MPI_Reduce(used, most, 2, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);

    if (!strcmp(mode, "abort") && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 42);
    if (!strcmp(mode, "alone")) {
        check(size == 1, "the size of a child's job");
        return MPI_Finalize();
    }
    if (!strcmp(mode, "child")) {
        char command[64];
        snprintf(command, sizeof command, "/proc/%d/exe alone", (int)getpid());
        check(system(command) == 0, "the status of a child");
    }

    int before = (rank + size - 1) % size;
    for (int at = 0; at < LENGTH; at++) sent[at] = rank + at;
    MPI_Sendrecv(sent, LENGTH, MPI_INT, (rank + 1) % size, 0, received, LENGTH, MPI_INT, before, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int at = 0; at < LENGTH; at++) check(received[at] == before + at, "a message");

    char name[NAME] = "", (*names)[NAME] = malloc((size_t)size * NAME);
    MPI_Comm host;
    MPI_Get_processor_name(name, &length);
    MPI_Allgather(name, NAME, MPI_CHAR, names, NAME, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    for (int other = 0; other < size; other++) neighbours -= !strcmp(names[other], name);
    check(neighbours == 0, "the ranks that share memory");
    if (rank == 0) {
        printf("hosts:");
        for (int other = 0; other < size; other++) printf(" %s", names[other]);
        printf("\nthe largest rank after the allreduce: %.1f MiB resident, %.1f MiB with shared pages divided\n",
               most[0], most[1]);
    }
    free(names);
    MPI_Comm_free(&host);
    return MPI_Finalize();
}
