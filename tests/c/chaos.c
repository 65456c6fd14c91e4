/* A job for mpiexec --survive, whose ranks are killed by timers at moments that a seed chooses. It checks the data of
 * every call that succeeds, recovers, and prints "survived" once. Wrong data aborts it.
 *
 *     chaos SEED          with an odd seed, the dead are replaced
 *     chaos SEED host     one victim takes its host's agent with it
 *     chaos cut           makes the file "begun", and works until something else has killed a rank
 *     chaos latency       prints the milliseconds from a death until the last rank's allreduce fails */
#define _GNU_SOURCE
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST = 60000, RANKS = 16, GUARDED = 4096, ENOUGH = 1, WHOLE = 2, REPLACE = 4 };
/* Deaths come within so many seconds of a process's start. */
static const double SPAN = 0.15;

static int out[2 * MOST], in[2 * MOST], exposed[GUARDED], rank, size;
static char **arguments;

#define SURE(condition) ((condition) ? 0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), MPI_Abort(MPI_COMM_WORLD, 3)))
/* Leaves the function if a call fails, which only a death may cause. */
#define TRY(call) do { if (failed(call, __LINE__)) return 0; } while (0)

static int failed(int code, int line) {
    int class, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_class(code, &class);
    if (class == MPI_SUCCESS || class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED) return code;
    MPI_Error_string(code, text, &length);
    fprintf(stderr, "line %d: %s\n", line, text);
    return MPI_Abort(MPI_COMM_WORLD, 3);
}

static unsigned mix(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9E3779B97F4A7C15u ^ (b + 1) * 0xC2B2AE3D27D4EB4Fu;
    return (unsigned)((x ^ x >> 31) * 0xD6E8FEB86659FD93u >> 40);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void kill_agent(int signal) { (void)signal, kill(getppid(), SIGKILL); }

static void die_at(double when, int with_host) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = with_host ? SIGUSR1 : SIGKILL};
    struct itimerspec time = {.it_value = {(time_t)when, (long)((when - (time_t)when) * 1e9)}};
    signal(SIGUSR1, kill_agent);
    SURE(!timer_create(CLOCK_MONOTONIC, &event, &timer) && !timer_settime(timer, TIMER_ABSTIME, &time, NULL));
}

static int value(unsigned turn, int owner, int at) { return (int)(turn % 1000) * 1000 + owner * 77 + at; }

static int messages(MPI_Comm comm, unsigned turn, int count) {
    int before = (rank + size - 1) % size, every_other = turn % 2;
    MPI_Datatype type;
    MPI_Status status;
    MPI_Type_vector(count, 1, 1 + every_other, MPI_INT, &type);
    MPI_Type_commit(&type);
    int code = MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in, 1, type, before, 0, comm, &status);
    MPI_Type_free(&type);
    TRY(code);
    for (int at = 0; at < count; at++) SURE(in[at << every_other] == value(turn, before, at));
    if (rank > 0) TRY(MPI_Ssend(out, count, MPI_INT, 0, 1, comm));
    for (int nth = 1; rank == 0 && nth < size; nth++) {
        TRY(MPI_Recv(in, count, MPI_INT, MPI_ANY_SOURCE, 1, comm, &status));
        for (int at = 0; at < count; at++) SURE(in[at] == value(turn, status.MPI_SOURCE, at));
    }
    return 1;
}

static int collectives(MPI_Comm comm, unsigned turn, int count) {
    int root = turn % size, each = count / RANKS + 1;
    MPI_Request request;
    for (int repeat = 0; repeat < (count < 100 ? 40 : 2); repeat++) {
        memset(in, 0, count * sizeof *in);
        TRY(repeat == 1 ? MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, comm, &request) ?: MPI_Wait(&request, MPI_STATUS_IGNORE)
                        : MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm));
        for (int at = 0; at < count; at++) SURE(in[at] == size * value(turn, 0, at) + 77 * size * (size - 1) / 2);
    }
    TRY(MPI_Bcast(rank == root ? out : in, count, MPI_INT, root, comm));
    for (int at = 0; rank != root && at < count; at++) SURE(in[at] == value(turn, root, at));
    TRY(MPI_Alltoall(out, each, MPI_INT, in, each, MPI_INT, comm));
    for (int at = 0; at < each * size; at++) SURE(in[at] == value(turn, at / each, rank * each + at % each));
    MPI_Comm half;
    TRY(MPI_Comm_split(comm, rank % 2, 0, &half));
    /* It is not used, since its other members may not have made it. */
    MPI_Comm_rank(half, in), MPI_Comm_free(&half);
    SURE(in[0] == rank / 2);
    return 1;
}

/* All words of a part are equal, unless somebody holds its lock. */
static int accesses(MPI_Win window, unsigned turn) {
    static int ones[GUARDED];
    for (int at = 0; at < GUARDED; at++) ones[at] = 1;
    for (int nth = 0; nth < 6; nth++) {
        int target = mix(turn, nth / 2) % size;
        TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window));
        int code = MPI_Get(in, GUARDED, MPI_INT, target, 0, GUARDED, MPI_INT, window) ?: MPI_Win_flush(target, window);
        for (int at = 0; !code && at < GUARDED; at++) SURE(in[at] == in[0]);
        for (int at = 0; !code && at < GUARDED; at += GUARDED / 4)
            code = MPI_Accumulate(ones, GUARDED / 4, MPI_INT, target, at, GUARDED / 4, MPI_INT, MPI_SUM, window);
        TRY(MPI_Win_unlock(target, window) ?: code);
    }
    return 1;
}

static int windows(MPI_Comm comm, unsigned turn) {
    MPI_Win window;
    int *base = exposed;
    TRY(turn % 2 ? MPI_Win_create(base, sizeof exposed, 4, MPI_INFO_NULL, comm, &window)
                 : MPI_Win_allocate(sizeof exposed, 4, MPI_INFO_NULL, comm, &base, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    memset(base, 0, sizeof exposed);
    int is_done = !failed(MPI_Win_fence(MPI_MODE_NOSUCCEED, window), __LINE__) && accesses(window, turn);
    SURE(!MPI_Win_free(&window));
    return is_done;
}

static int work(MPI_Comm comm, unsigned turn) {
    static const int counts[] = {1, 6, 300, 5000, MOST};
    int count = counts[mix(turn, 1) % 5];
    for (int at = 0; at < count + 2 * RANKS; at++) out[at] = value(turn, rank, at);
    return messages(comm, turn, count) && collectives(comm, turn, count) && (turn % 3 || windows(comm, turn));
}

/* Whether all that live have succeeded, and none has died. */
static int all(MPI_Comm comm, int yes) { return !MPIX_Comm_agree(comm, &yes) && yes; }

/* Replaces `*comm` with one that has more ranks, on all its living ranks or on none. */
static void grow(MPI_Comm *comm, int more) {
    MPI_Comm both, merged;
    int is_spawned = !MPI_Comm_spawn(arguments[0], arguments + 1, more, MPI_INFO_NULL, 0, *comm, &both, MPI_ERRCODES_IGNORE);
    if (!all(*comm, is_spawned)) {
        if (is_spawned) MPIX_Comm_revoke(both);
        return;
    }
    int is_merged = !MPI_Intercomm_merge(both, 0, &merged);
    if (all(both, 1)) SURE(is_merged), *comm = merged;
}

static void measure_latency(MPI_Comm comm) {
    double death = now() + 0.05, late;
    MPI_Bcast(&death, 1, MPI_DOUBLE, 0, comm);
    if (rank == size / 2) die_at(death, 0);
    while (!MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm)) {}
    late = now() - death;
    MPIX_Comm_shrink(comm, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &late, 1, MPI_DOUBLE, MPI_MAX, comm);
    if (rank == 0) printf("%.1f\n", late * 1e3);
}

static void struggle(MPI_Comm comm, unsigned seed, double end) {
    int wanted = size, spawns = 0;
    for (unsigned turn = seed;; turn++) {
        MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
        int is_whole = !failed(MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_UNSIGNED, MPI_MAX, comm), __LINE__) && work(comm, turn);
        if (!is_whole) MPIX_Comm_revoke(comm);
        /* Any rank may ask for more time, and any may say that there have been enough replacements. */
        int flag = (now() > end ? ENOUGH : 0) | (is_whole ? WHOLE : 0) | (seed % 2 && spawns < 3 ? REPLACE : 0);
        if (MPIX_Comm_agree(comm, &flag) || !(flag & WHOLE)) {
            SURE(!MPIX_Comm_shrink(comm, &comm));
            MPI_Comm_size(comm, &size);
            if (flag & REPLACE && size < wanted) spawns++, grow(&comm, wanted - size);
        } else if (flag & ENOUGH) {
            if (rank == 0) printf("survived\n");
            return;
        }
    }
}

int main(int argc, char **argv) {
    MPI_Comm comm = MPI_COMM_WORLD, parent;
    MPI_Init(&argc, &argv);
    arguments = argv;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size), MPI_Comm_get_parent(&parent);
    if (strcmp(argv[1], "latency") == 0) return measure_latency(comm), MPI_Finalize();
    if (strcmp(argv[1], "cut") == 0) {
        for (unsigned turn = 0; work(comm, turn); turn++)
            if (turn == 5) fclose(fopen("begun", "w"));
        MPIX_Comm_revoke(comm);
        return struggle(comm, 0, now() + SPAN), MPI_Finalize();
    }

    /* The last rank is spared, and with it its host. Half of the others die, and a quarter of the replacements. */
    unsigned seed = atoi(argv[1]), lot = mix(seed, rank + (parent == MPI_COMM_NULL ? 0 : 100));
    double start = now();
    if (parent == MPI_COMM_NULL ? rank < size - 1 && (lot % 2 || rank == (int)(seed % (size - 1))) : lot % 4 == 0)
        die_at(start + SPAN * (lot / 4 % 10000) / 10000, argc > 2 && parent == MPI_COMM_NULL && rank == 0);
    if (parent != MPI_COMM_NULL) {
        MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
        if (MPI_Intercomm_merge(parent, 1, &comm) || !all(parent, 1)) _exit(0);
        MPI_Comm_size(comm, &size);
    }
    struggle(comm, seed, start + 1.2 * SPAN);
    return MPI_Finalize();
}
