/* Mixed traffic that checks every byte that it moves. Include it after check.h.
 *
 * All ranks of a communicator take the same steps with the same dice. An error goes to the communicator's handler. */
#ifndef STRIATE_TESTS_TRAFFIC_H
#define STRIATE_TESTS_TRAFFIC_H

#include "shapes.h"

struct party {
    MPI_Comm comm;
    int me, all;
    uint64_t dice;
    int largest; /* side of a shape */
};

static inline struct party party_of(MPI_Comm comm, uint64_t seed, int largest) {
    struct party party = {comm, 0, 0, seed, largest};
    MPI_Comm_rank(comm, &party.me), MPI_Comm_size(comm, &party.all);
    return party;
}

static inline int roll(struct party *p, int faces) {
    p->dice = p->dice * 6364136223846793005u + 1442695040888963407u;
    return (p->dice >> 33) % faces;
}

/* From 1 to `most`, and as often small as large. */
static inline int roll_size(struct party *p, int most) {
    int cap = most >> roll(p, 32 - __builtin_clz(most));
    return 1 + roll(p, cap);
}

/* Two shapes with as many ints, the neighbours at some distance, and a value to count from. */
struct exchange {
    struct shape from, to;
    int next, before, base;
};

static inline struct exchange exchange_of(struct party *p) {
    int side = roll_size(p, p->largest), distance = roll(p, p->all);
    struct exchange x = {.next = (p->me + distance) % p->all, .before = (p->me + p->all - distance) % p->all};
    x.from = shape_of(roll(p, KINDS), side), x.to = shape_of(roll(p, KINDS), side), x.base = roll(p, 1 << 20);
    return x;
}

static inline void exchange_free(struct exchange *x) { shape_free(&x->from), shape_free(&x->to); }

static inline void pass_shapes(struct party *p) {
    struct exchange x = exchange_of(p);
    int *out = shape_new(&x.from, x.base + p->me, 1), *in = shape_new(&x.to, 0, 0), how = roll(p, 3), tag = x.base;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, 1, x.to.type, x.before, roll(p, 2) ? tag : MPI_ANY_TAG, p->comm, &requests[0]);
    (how == 0 ? MPI_Isend : how == 1 ? MPI_Issend : MPI_Send_init)(out, 1, x.from.type, x.next, tag, p->comm, &requests[1]);
    if (how == 2) MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    if (how == 2) MPI_Request_free(&requests[1]);
    CHECK(statuses[0].MPI_SOURCE == x.before && statuses[0].MPI_TAG == tag);
    CHECK_SHAPE(&x.to, in, x.base + x.before, 1);
    free(out), free(in), exchange_free(&x);
}

/* Everybody sends to everybody, and takes whatever comes. Each sender's messages keep their order. */
static inline void match_wildcards(struct party *p) {
    enum { EACH = 3 };
    int lengths[EACH], longest = 4 * p->largest * p->largest, seen[p->all], cancelled;
    unsigned char *out = malloc(longest + p->all + EACH), *in = malloc(longest);
    MPI_Request sends[EACH * p->all], idle;
    MPI_Status statuses[EACH * p->all], status;
    memset(seen, 0, sizeof seen);
    for (int at = 0; at < longest + p->all + EACH; at++) out[at] = at % 251;
    for (int nth = 0; nth < EACH; nth++) {
        lengths[nth] = roll_size(p, longest) - 1;
        for (int to = 0; to < p->all; to++)
            MPI_Isend(out + p->me + nth, lengths[nth], MPI_BYTE, to, nth, p->comm, &sends[nth * p->all + to]);
    }
    for (int left = EACH * p->all, probes = roll(p, 2), length; left > 0; left--) {
        MPI_Message message;
        if (probes) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, p->comm, &message, &status), MPI_Mrecv(in, longest, MPI_BYTE, &message, &status);
        else MPI_Recv(in, longest, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, p->comm, &status);
        MPI_Get_count(&status, MPI_BYTE, &length);
        CHECK_EQ(status.MPI_TAG, seen[status.MPI_SOURCE]++);
        CHECK_EQ(length, lengths[status.MPI_TAG]);
        CHECK_BYTES(in, out + status.MPI_SOURCE + status.MPI_TAG, length);
    }
    MPI_Waitall(EACH * p->all, sends, statuses);
    MPI_Irecv(in, 1, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, p->comm, &idle), MPI_Cancel(&idle), MPI_Wait(&idle, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    free(out), free(in);
    MPI_Barrier(p->comm);
}

static inline void broadcast_and_sum(struct party *p) {
    struct exchange x = exchange_of(p);
    int root = roll(p, p->all), how = roll(p, 4), count = x.to.count, summed = how == 3 ? p->me + 1 : p->all;
    const struct shape *own = p->me == root ? &x.from : &x.to;
    int *data = shape_new(own, x.base, p->me == root), *terms = malloc(2 * count * sizeof(int)), *sums = terms + count;
    MPI_Request request = MPI_REQUEST_NULL;
    for (int at = 0; at < count; at++) terms[at] = at + p->me;
    if (how == 0) MPI_Allreduce(terms, sums, count, MPI_INT, MPI_SUM, p->comm);
    if (how == 1) MPI_Iallreduce(terms, sums, count, MPI_INT, MPI_SUM, p->comm, &request);
    if (how == 2) MPI_Allreduce_init(terms, sums, count, MPI_INT, MPI_SUM, p->comm, MPI_INFO_NULL, &request), MPI_Start(&request);
    if (how == 3) MPI_Scan(terms, sums, count, MPI_INT, MPI_SUM, p->comm);
    MPI_Bcast(data, 1, own->type, root, p->comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (how == 2) MPI_Request_free(&request);
    CHECK_SHAPE(own, data, x.base, 1);
    for (int at = 0; at < count; at++) CHECK_EQ(sums[at], summed * at + summed * (summed - 1) / 2);
    free(data), free(terms), exchange_free(&x);
}

static inline void transpose_blocks(struct party *p) {
    int each = roll_size(p, p->largest * p->largest), count = each * p->all, gathers = roll(p, 2);
    int *out = calloc(2 * count, sizeof(int)), *in = out + count;
    for (int at = 0; at < count; at++) out[at] = at * p->all + p->me;
    (gathers ? MPI_Allgather : MPI_Alltoall)(out, each, MPI_INT, in, each, MPI_INT, p->comm);
    for (int at = 0; at < count; at++) CHECK_EQ(in[at], ((gathers ? 0 : p->me * each) + at % each) * p->all + at / each);
    free(out);
}

/* A new window of any flavour gets a put and an accumulate, and is read back. */
static inline void use_a_window(struct party *p) {
    struct exchange x = exchange_of(p);
    int flavour = roll(p, 3), fenced = roll(p, 2), *memory, *out = shape_new(&x.from, x.base + p->me, 1);
    MPI_Aint bytes = x.to.span * sizeof(int), own = 0, there = 0;
    MPI_Win win;
    if (flavour == 0) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, p->comm, &memory, &win);
    else MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    if (flavour == 1) MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, p->comm, &win);
    if (flavour == 2) MPI_Win_create_dynamic(MPI_INFO_NULL, p->comm, &win), MPI_Win_attach(win, memory, bytes), MPI_Get_address(memory, &own);
    shape_fill(&x.to, memory, 0, 0);
    MPI_Sendrecv(&own, 1, MPI_AINT, x.before, 0, &there, 1, MPI_AINT, x.next, 0, p->comm, MPI_STATUS_IGNORE);
    fenced ? MPI_Win_fence(0, win) : MPI_Win_lock(MPI_LOCK_EXCLUSIVE, x.next, 0, win);
    for (int step = 0; step < 3; step++) {
        if (step == 0) MPI_Put(out, 1, x.from.type, x.next, there, 1, x.to.type, win);
        if (step == 1) MPI_Accumulate(out, 1, x.from.type, x.next, there, 1, x.to.type, MPI_SUM, win);
        if (step == 2) MPI_Get(out, 1, x.from.type, x.next, there, 1, x.to.type, win);
        fenced ? MPI_Win_fence(0, win) : MPI_Win_flush(x.next, win);
    }
    if (!fenced) MPI_Win_unlock(x.next, win);
    MPI_Barrier(p->comm);
    CHECK_SHAPE(&x.from, out, 2 * (x.base + p->me), 2);
    CHECK_SHAPE(&x.to, memory, 2 * (x.base + x.before), 2);
    if (flavour == 2) MPI_Win_detach(win, memory);
    MPI_Win_free(&win);
    if (flavour > 0) MPI_Free_mem(memory);
    free(out), exchange_free(&x);
}

/* Each rank writes every so manyth int of a new file, and reads its neighbour's. */
static inline void use_a_file(struct party *p) {
    struct exchange x = exchange_of(p);
    int *out = shape_new(&x.from, x.base + p->me, 1), *in = shape_new(&x.to, 0, 0), together = roll(p, 2);
    int owner[2] = {getpid(), gettid()};
    char name[4096];
    MPI_Datatype spaced;
    MPI_File file;
    MPI_Bcast(owner, 2, MPI_INT, 0, p->comm);
    snprintf(name, sizeof name, "%s/striate-traffic-%d-%d", getenv("TMPDIR") ?: "/tmp", owner[0], owner[1]);
    MPI_Type_create_resized(MPI_INT, 0, p->all * sizeof(int), &spaced), MPI_Type_commit(&spaced);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(p->comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, p->me * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    (together ? MPI_File_write_all : MPI_File_write)(file, out, 1, x.from.type, MPI_STATUS_IGNORE);
    MPI_Barrier(p->comm);
    MPI_File_set_view(file, x.next * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    (together ? MPI_File_read_all : MPI_File_read)(file, in, 1, x.to.type, MPI_STATUS_IGNORE);
    MPI_File_close(&file), MPI_Type_free(&spaced);
    CHECK_SHAPE(&x.to, in, x.base + x.next, 1);
    free(out), free(in), exchange_free(&x);
}

static inline void take_step(struct party *p, int step);

/* A new communicator, whose ranks are perhaps fewer and in another order, takes some steps. */
static inline void use_a_communicator(struct party *p) {
    int how = roll(p, 4), colours = 1 + roll(p, 3);
    MPI_Comm comm;
    MPI_Group group;
    MPI_Request request;
    if (how == 0) MPI_Comm_dup(p->comm, &comm);
    if (how == 1) MPI_Comm_idup(p->comm, &comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (how == 2) MPI_Comm_split(p->comm, p->me % colours, -p->me, &comm);
    if (how == 3) MPI_Comm_group(p->comm, &group), MPI_Comm_create(p->comm, group, &comm), MPI_Group_free(&group);
    struct party inner = party_of(comm, roll(p, 1 << 30), p->largest);
    for (int left = 2; left > 0; left--) take_step(&inner, roll(&inner, 1 << 20));
    MPI_Comm_free(&comm);
}

enum { STEPS = 7 };

static inline void take_step(struct party *p, int step) {
    static void (*const steps[STEPS])(struct party *) = {pass_shapes,  match_wildcards, broadcast_and_sum, transpose_blocks,
                                                         use_a_window, use_a_file,      use_a_communicator};
    steps[step % STEPS](p);
}

/* Every kind of step, so many times. */
static inline void take_rounds(struct party *p, int rounds) {
    for (int step = 0; step < rounds * STEPS; step++) take_step(p, step);
}

#endif
