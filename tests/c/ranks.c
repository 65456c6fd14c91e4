/* Ranks that behave and misbehave, for the tests of the launcher. Each case is started by name. */
#include "check.h"

#include <signal.h>

/* Waits for a message that never comes. */
static void wait_for_ever(void) {
    MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Returns in the last rank, once all have started. */
static void only_the_last_goes_on(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != size - 1) wait_for_ever();
}

CASE(counts, 1) {
    int sum = 0;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, size * (size - 1) / 2);
    if (rank == 0) printf("%d ranks\n", size);
}

CASE(tells_its_appnum, 1) {
    int *appnum, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
    CHECK(found);
    printf("%d:%d\n", rank, *appnum);
}

CASE(starts_a_child, 2) {
    char command[64];
    snprintf(command, sizeof command, "/proc/%d/exe counts", (int)getpid());
    CHECK_EQ(system(command), 0);
}

/* Spawns two ranks on the hosts in HOSTS, and prints their names. */
CASE(spawns_elsewhere, 1) {
    char name[MPI_MAX_PROCESSOR_NAME], path[4096] = "", *arguments[] = {"spawns_elsewhere", NULL};
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        int length;
        MPI_Get_processor_name(name, &length);
        MPI_Send(name, length + 1, MPI_CHAR, 0, 0, other);
    } else {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", getenv("HOSTS"));
        CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
        MPI_Comm_spawn(path, arguments, 2, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        for (int child = 0; rank == 0 && child < 2; child++) {
            MPI_Recv(name, sizeof name, MPI_CHAR, child, 0, other, MPI_STATUS_IGNORE);
            printf("%s\n", name);
        }
        MPI_Info_free(&info);
    }
    MPI_Comm_disconnect(&other);
}

CASE(crashes, 2) {
    only_the_last_goes_on();
    raise(SIGSEGV);
}

CASE(aborts, 2) {
    only_the_last_goes_on();
    printf("last words\n");
    MPI_Abort(MPI_COMM_WORLD, 42);
}

CASE(forgets_to_finalize, 2) {
    only_the_last_goes_on();
    exit(0);
}

BARE_CASE(fails_after_finalize, 2) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Finalize();
    if (rank == 0) exit(5);
    usleep(600 * 1000); /* longer than a failed job is given */
    printf("results saved\n");
}

/* Prints its process id and hangs, deaf to polite signals. */
CASE(hangs, 2) {
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    printf("%d\n", (int)getpid());
    fflush(stdout);
    wait_for_ever();
}

/* Never flushes, so only a terminal shows its first line before it has an answer. */
BARE_CASE(asks, 1) {
    char name[32];
    printf("hello\n");
    CHECK(write(2, "name? ", 6) == 6);
    CHECK(read(0, name, sizeof name) == 4);
    printf("got %.3s\n", name);
}

/* Writes 200 lines of its own letter to each output, in pieces that ignore where lines end. */
BARE_CASE(chatters, 1) {
    static char text[200 * 5000];
    memset(text, 'a' + atoi(getenv("PMI_RANK")), sizeof text);
    for (size_t end = 4999; end < sizeof text; end += 5000) text[end] = '\n';
    for (size_t at = 0; at < sizeof text; at += 1600)
        for (int fd = 1; fd <= 2; fd++) CHECK(write(fd, text + at, 1600) == 1600);
}
