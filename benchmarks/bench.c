/* What `striate bench` runs, and what `cargo xtask bench` builds for other libraries too. It checks what it moves.
 *
 *     bench [--rows] [--milliseconds N] [messages] [shapes] [collectives]
 *
 * Messages go between the first rank and the last. With --rows it prints a name, a tab and microseconds on each line. */
#include <stdio.h>
#include <stdlib.h>

#include "shapes.h"

enum { ROOM = 32 << 20, TRIALS = 7, SHAPES = sizeof shapes / sizeof *shapes };

static int rank, size, in_rows;
static double seconds_a_trial = 0.005;
static MPI_Comm pair;
static char *out, *in, *packed, *expected;

/* What is being timed. */
static const struct shape *shape;
static MPI_Datatype type;
static int bytes;

static void require(int holds, const char *name) {
    if (holds) return;
    fprintf(stderr, "%s: the data is wrong\n", name);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The slowest rank's seconds for one of so many calls. */
static double trial(MPI_Comm comm, void (*call)(void), long calls) {
    MPI_Barrier(comm);
    double seconds = MPI_Wtime();
    for (long done = 0; done < calls; done++) call();
    seconds = (MPI_Wtime() - seconds) / calls;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, comm);
    return seconds;
}

/* The median microseconds of a call. */
static double measure(MPI_Comm comm, void (*call)(void)) {
    double times[TRIALS];
    long calls = 1;
    while (trial(comm, call, calls) * calls < seconds_a_trial / 2) calls *= 2;
    for (int at = 0; at < TRIALS; at++) times[at] = trial(comm, call, calls);
    qsort(times, TRIALS, sizeof *times, ascending);
    return times[TRIALS / 2] * 1e6;
}

static void heading(const char *text) {
    if (rank == 0 && !in_rows) printf("\n%s\n", text), fflush(stdout);
}

/* A line for `cargo xtask bench`. */
static void row(const char *family, const char *name, double micros) {
    if (rank == 0 && in_rows) printf("%s\t%s\t%g\n", family, name, micros);
}

#define SHOW(...) (void)(rank == 0 && !in_rows && printf(__VA_ARGS__) && fflush(stdout))

static const char *amount(int count) {
    static char text[16];
    int unit = count >= 1 << 20 ? 2 : count >= 1 << 10;
    snprintf(text, sizeof text, "%d %s", count >> 10 * unit, (const char *[]){"B", "KiB", "MiB"}[unit]);
    return text;
}

static void round_trip(void (*send)(int), void (*receive)(int)) {
    if (rank == 0) send(1), receive(1);
    else receive(0), send(0);
}

static void send_typed(int to) { MPI_Send(out, 1, type, to, 0, pair); }
static void receive_typed(int from) { MPI_Recv(in, 1, type, from, 0, pair, MPI_STATUS_IGNORE); }
static void send_by_hand(int to) { shape->pack(out, packed), MPI_Send(packed, bytes, MPI_BYTE, to, 0, pair); }
static void receive_by_hand(int from) {
    MPI_Recv(packed, bytes, MPI_BYTE, from, 0, pair, MPI_STATUS_IGNORE), shape->unpack(in, packed);
}
static void send_bytes(int to) { MPI_Send(out, bytes, MPI_BYTE, to, 0, pair); }
static void receive_bytes(int from) { MPI_Recv(in, bytes, MPI_BYTE, from, 0, pair, MPI_STATUS_IGNORE); }
static void trip_typed(void) { round_trip(send_typed, receive_typed); }
static void trip_by_hand(void) { round_trip(send_by_hand, receive_by_hand); }
static void trip_bytes(void) { round_trip(send_bytes, receive_bytes); }

static void pack_typed(void) {
    MPI_Pack(out, 1, type, packed, ROOM, &(int){0}, MPI_COMM_SELF);
    MPI_Unpack(packed, ROOM, &(int){0}, in, 1, type, MPI_COMM_SELF);
}
static void pack_by_hand(void) { shape->pack(out, packed), shape->unpack(in, packed); }

static void messages(void) {
    heading("Messages, one way\n    size   microseconds     GB/s");
    for (bytes = 8; pair != MPI_COMM_NULL && bytes <= ROOM; bytes *= 8) {
        memset(in, 0, bytes);
        double micros = measure(pair, trip_bytes) / 2;
        require(!memcmp(in, out, bytes), amount(bytes));
        row("contiguous", amount(bytes), micros);
        SHOW("%8s %14.2f %8.2f\n", amount(bytes), micros, bytes / micros / 1e3);
    }
}

/* Times a way of moving the shape from `out` to `in`. */
static double move(MPI_Comm comm, void (*call)(void), MPI_Aint span) {
    memset(in, 0, span);
    double micros = measure(comm, call) / 2;
    require(!memcmp(in, expected, span), shape->name);
    return micros;
}

static void scattered(void) {
    heading("Shapes, in microseconds, and how many times faster than a hand-written loop that is\n"
            "                                              size     pack          message");
    for (shape = shapes; pair != MPI_COMM_NULL && shape < shapes + SHAPES; shape++) {
        MPI_Aint first, span;
        type = shape->describe();
        MPI_Type_commit(&type), MPI_Type_size(type, &bytes), MPI_Type_get_true_extent(type, &first, &span);
        memset(expected, 0, span), shape->pack(out, packed), shape->unpack(expected, packed);
        double pack[2] = {move(pair, pack_typed, span), move(pair, pack_by_hand, span)};
        double send[2] = {move(pair, trip_typed, span), move(pair, trip_by_hand, span)};
        row("pack", shape->name, pack[0]), row("pack by hand", shape->name, pack[1]);
        row("send", shape->name, send[0]), row("send by hand", shape->name, send[1]);
        SHOW("%2d/%d %-36s %8s %8.1f %5.2f %10.1f %5.2f\n", (int)(shape - shapes) + 1, SHAPES, shape->name, amount(bytes),
             pack[0], pack[1] / pack[0], send[0], send[1] / send[0]);
        MPI_Type_free(&type);
    }
}

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void bcast(void) { MPI_Bcast(rank == 0 ? out : in, bytes, MPI_BYTE, 0, MPI_COMM_WORLD), barrier(); }
static void allreduce(void) { MPI_Allreduce(out, in, bytes / 4, MPI_INT, MPI_MAX, MPI_COMM_WORLD); }
static void allgather(void) { MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD); }
static void alltoall(void) { MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD); }

static void collectives(void) {
    static void (*const calls[])(void) = {bcast, allreduce, allgather, alltoall};
    static const char *const names[] = {"bcast+barrier", "allreduce", "allgather", "alltoall"};
    heading("Collectives, in microseconds");
    double micros = measure(MPI_COMM_WORLD, barrier);
    row("collective", "barrier", micros);
    SHOW("%-14s %8s %10.2f\n", "barrier", "", micros);
    for (int kind = 0; kind < 4; kind++) {
        for (bytes = 8; bytes <= 1 << 20 && (long)bytes * size <= ROOM; bytes *= 32) {
            char name[64];
            snprintf(name, sizeof name, "%s, %s", names[kind], amount(bytes));
            memset(in, 0, (size_t)bytes * size);
            micros = measure(MPI_COMM_WORLD, calls[kind]);
            /* All ranks send the same bytes. */
            const char *last = kind < 2 ? in : in + (size - 1) * bytes;
            require((kind == 0 && rank == 0) || !memcmp(last, out + (kind == 3 ? rank * bytes : 0), bytes), name);
            row("collective", name, micros);
            SHOW("%-14s %8s %10.2f\n", names[kind], amount(bytes), micros);
        }
    }
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } parts[] = {
        {"messages", messages}, {"shapes", scattered}, {"collectives", collectives}};
    int wanted = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int at = 1; at < argc; at++) {
        in_rows |= !strcmp(argv[at], "--rows");
        if (!strcmp(argv[at], "--milliseconds") && at + 1 < argc) seconds_a_trial = atof(argv[++at]) / 1e3;
        FOR(part, 3) wanted |= !strcmp(argv[at], parts[part].name) << part;
    }
    out = malloc(ROOM), in = malloc(ROOM), packed = malloc(ROOM), expected = malloc(ROOM);
    if (size < 2 || !out || !in || !packed || !expected) {
        fputs("the benchmark needs two ranks or more, with 128 MiB each\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    FOR(at, ROOM) out[at] = (char)(1 + at % 251);
    FOR(at, LISTED) listed[at] = (int)(8 * at + ((at * at * 2654435761u >> 13) & 7));
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 || rank == size - 1 ? 0 : MPI_UNDEFINED, 0, &pair);
    SHOW("%d ranks; each figure is the median of %d trials\n", size, TRIALS);
    FOR(part, 3) if (!wanted || wanted >> part & 1) parts[part].run();
    if (pair != MPI_COMM_NULL) MPI_Comm_free(&pair);
    free(out), free(in), free(packed), free(expected);
    return MPI_Finalize();
}
