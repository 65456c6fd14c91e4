/* Spawning, ports and published names. A spawned job runs the same case, and finds that it has a parent. */
#include "check.h"
#include "errors.h"

#include <dirent.h>
#include <sys/socket.h>

static MPI_Comm parent(void) {
    MPI_Comm comm;
    MPI_Comm_get_parent(&comm);
    return comm;
}

/* In the first job, starts `ranks` copies of a case. In those, gives the parent. */
static MPI_Comm spawn(char *name, int ranks, MPI_Comm over) {
    char path[4096] = "", *argv[] = {name, NULL};
    MPI_Comm inter = parent();
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    if (inter == MPI_COMM_NULL)
        CHECK_EQ(MPI_Comm_spawn(path, argv, ranks, MPI_INFO_NULL, 0, over, &inter, MPI_ERRCODES_IGNORE), MPI_SUCCESS);
    return inter;
}

/* Every member sends a long message round a ring, sums, and writes to its neighbour's windows. */
static void exercise(MPI_Comm comm) {
    enum { LONG = 300000 };
    static int out[LONG], in[LONG];
    int me, all, sum, own = -1, *allocated;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &all);
    int next = (me + 1) % all, before = (me + all - 1) % all;
    for (int at = 0; at < LONG; at++) out[at] = at + me;
    MPI_Sendrecv(out, LONG, MPI_INT, next, 0, in, LONG, MPI_INT, before, 0, comm, MPI_STATUS_IGNORE);
    for (int at = 0; at < LONG; at++) CHECK_EQ(in[at], at + before);
    for (int round = 0; round < 5; round++) {
        MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(sum, all * (all - 1) / 2);
    }
    MPI_Win windows[2];
    MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, comm, &windows[0]);
    MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, comm, &allocated, &windows[1]);
    for (int at = 0; at < 2; at++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, windows[at]);
        MPI_Put(&me, 1, MPI_INT, next, 0, 1, MPI_INT, windows[at]);
        MPI_Win_unlock(next, windows[at]);
        MPI_Barrier(comm);
        CHECK_EQ(at ? *allocated : own, before);
        MPI_Win_free(&windows[at]);
    }
}

static void exercise_merged(MPI_Comm inter, int wanted) {
    MPI_Comm merged;
    int all;
    MPI_Intercomm_merge(inter, 0, &merged);
    MPI_Comm_size(merged, &all);
    CHECK_EQ(all, wanted);
    exercise(merged);
    MPI_Comm_free(&merged);
}

CASE(spawned_ranks_work_with_their_parents, 1, 3) {
    MPI_Comm inter = spawn("spawned_ranks_work_with_their_parents", 2, MPI_COMM_WORLD);
    int remote;
    MPI_Comm_remote_size(inter, &remote);
    exercise_merged(inter, size + remote);
    MPI_Comm_disconnect(&inter);
    CHECK(parent() == MPI_COMM_NULL);
}

CASE(jobs_that_never_met_are_introduced_by_their_parents, 2) {
    int is_child = parent() != MPI_COMM_NULL;
    MPI_Comm inter = spawn("jobs_that_never_met_are_introduced_by_their_parents", 2, MPI_COMM_SELF), half, both;
    MPI_Intercomm_merge(inter, is_child, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank, 5, &both);
    exercise_merged(both, 6);
}

static int entries_of(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

CASE(spawning_again_and_again_keeps_nothing_of_jobs_that_ended, 1) {
    int is_child = parent() != MPI_COMM_NULL;
    for (int round = 0; round < (is_child ? 1 : 40); round++) {
        MPI_Comm inter = spawn("spawning_again_and_again_keeps_nothing_of_jobs_that_ended", 1, MPI_COMM_WORLD);
        exercise_merged(inter, 2);
        MPI_Comm_disconnect(&inter);
    }
    CHECK(entries_of("/proc/self/fd") < 30 && entries_of("/proc/self/task") < 20);
}

CASE(a_buffered_message_outlives_the_job_that_sent_it, 1) {
    static char bytes[1 << 20];
    MPI_Comm inter = spawn("a_buffered_message_outlives_the_job_that_sent_it", 1, MPI_COMM_WORLD);
    if (parent() != MPI_COMM_NULL) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(memset(bytes, 7, sizeof bytes), sizeof bytes, MPI_CHAR, 0, 0, inter);
    } else {
        usleep(100000);
        MPI_Recv(bytes, sizeof bytes, MPI_CHAR, 0, 0, inter, MPI_STATUS_IGNORE);
        CHECK(bytes[0] == 7 && bytes[sizeof bytes - 1] == 7);
    }
}

CASE(a_spawn_that_fails_says_why_on_every_rank, 2) {
    MPI_Comm inter;
    MPI_Info info;
    int codes[2] = {0, 0};
    return_errors();
    CHECK_ERROR(MPI_Comm_spawn("/no/such", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 1, MPI_COMM_WORLD, &inter, codes),
                MPI_ERR_SPAWN, "cannot find the program \"/no/such\"");
    CHECK(inter == MPI_COMM_NULL && (rank == 0 || codes[1] == MPI_ERR_SPAWN));
    CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, codes),
                MPI_ERR_SPAWN, "without calling MPI_Init");
    CHECK_ERROR(MPI_Comm_spawn(NULL, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, codes), MPI_ERR_ARG,
                "command is a null pointer");
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", "elsewhere.invalid");
    CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 2, info, 0, MPI_COMM_WORLD, &inter, codes), MPI_ERR_SPAWN,
                "elsewhere.invalid");
}

CASE(each_spawned_program_gets_its_hints_and_its_number, 1) {
    char path[4096] = "", folder[64], *commands[] = {path, path};
    char *argv[] = {"each_spawned_program_gets_its_hints_and_its_number", NULL}, **argvs[] = {argv, argv};
    int *appnum, found, codes[5];
    MPI_Comm inter = parent();
    if (inter == MPI_COMM_NULL) {
        MPI_Info infos[2] = {MPI_INFO_NULL};
        MPI_Info_create(&infos[1]);
        MPI_Info_set(infos[1], "wdir", "/proc");
        MPI_Info_set(infos[1], "soft", "0:2");
        MPI_Info_set(infos[1], "env", "ONE=a : b\r\n\nTWO=2");
        CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
        MPI_Comm_spawn_multiple(2, commands, argvs, (int[]){1, 4}, infos, 0, MPI_COMM_WORLD, &inter, codes);
        for (int at = 0; at < 5; at++) CHECK_EQ(codes[at], at < 3 ? MPI_SUCCESS : MPI_ERR_SPAWN);
    } else {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
        CHECK(size == 3 && found && *appnum == (rank > 0) && !getenv("TWO") == (rank == 0));
        CHECK(rank == 0 || (!strcmp(getcwd(folder, sizeof folder), "/proc") && !strcmp(getenv("ONE"), "a : b")));
    }
    MPI_Comm_disconnect(&inter);
}

CASE(groups_meet_at_a_published_port, 2, 5) {
    char port[MPI_MAX_PORT_NAME] = "", service[64];
    int id = getpid();
    MPI_Comm half, inter;
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(service, sizeof service, "a service of %d", id);
    return_errors();
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Publish_name(service, MPI_INFO_NULL, "other"), MPI_ERR_SERVICE, "published already");
    CHECK_EQ(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK_EQ((rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &inter), MPI_SUCCESS);
    exercise_merged(inter, size);
    if (rank == 0) {
        CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_EQ(MPI_Close_port(port), MPI_SUCCESS);
    }
    MPI_Comm_disconnect(&inter);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT, "is open on this host");
    CHECK_ERROR(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT, "not the name");
}

CASE(a_caller_that_gave_up_is_passed_over, 2) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Info brief;
    return_errors();
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.02");
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 1) CHECK_ERROR(MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "within 20ms");
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ((rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_SUCCESS);
    exercise_merged(inter, 2);
}

BARE_CASE(two_jobs_join_over_a_socket_and_leave_it_clean, 1) {
    int ends[2];
    char byte = 'x';
    MPI_Comm inter;
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    int side = fork() == 0;
    if (side) setenv("STRIATE_SINGLETON", "1", 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_join(ends[side], &inter);
    CHECK(write(ends[side], &byte, 1) == 1 && read(ends[side], &byte, 1) == 1 && byte == 'x');
    exercise_merged(inter, 2);
    MPI_Comm_disconnect(&inter);
    MPI_Finalize();
}
