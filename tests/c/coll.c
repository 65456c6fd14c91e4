/* Every collective on an intracommunicator, in all forms, in place and not, with gaps on either side. */
#include "coll.h"

static int n, root, in_place, send_step, recv_step;

#define SOURCE(array, applies) (in_place && (applies) ? MPI_IN_PLACE : (void *)(array).data)

/* Odd and even ranks use different datatypes wherever MPI allows it. */
static void each_variant(void (*body)(void)) {
    static const int counts[] = {0, 1, 13, 3001, 50001};
    int variant = 0;
    EACH(c, 5) EACH_FORM for (in_place = 0; in_place < 2; in_place++, variant++) {
        n = counts[c], root = variant % size;
        send_step = 1 + (variant / 2 + rank) % 2, recv_step = 1 + (variant / 4 + rank) % 2 * 2;
        body();
    }
}

/* Blocks of 0, n/2 or n elements, laid out in reverse order. Returns the space that they take. */
static int uneven(int salt, int *counts, int *places) {
    int total = 0;
    for (int r = size - 1; r >= 0; r--) counts[r] = (r + salt) % 3 * n / 2, places[r] = total, total += counts[r];
    return total;
}

static void bcast(void) {
    Ints data = ints(n, recv_step);
    if (rank == root) EACH(i, n) AT(data, i) = value(root, 0, i);
    RUN(Bcast, bcast, data.data, n, data.type, root, WORLD);
    EACH(i, n) CHECK_EQ(AT(data, i), value(root, 0, i));
    release(data);
}

/* The four gathers differ in who receives, and in whether the blocks are even. */
static void gathers(void) {
    EACH(all, 2) EACH(varied, 2) {
        int counts[size], places[size], total = uneven(1, counts, places), receives = all || rank == root;
        if (!varied) EACH(r, size) counts[r] = n, places[r] = r * n, total = size * n;
        Ints in = ints(counts[rank], send_step), out = ints(receives ? total : 0, recv_step);
        EACH(i, in.length) *(in_place && receives ? &AT(out, places[rank] + i) : &AT(in, i)) = value(rank, 0, i);
        void *from = SOURCE(in, receives);
        if (!all && !varied) RUN(Gather, gather, from, n, in.type, out.data, n, out.type, root, WORLD);
        if (!all && varied) RUN(Gatherv, gatherv, from, in.length, in.type, out.data, counts, places, out.type, root, WORLD);
        if (all && !varied) RUN(Allgather, allgather, from, n, in.type, out.data, n, out.type, WORLD);
        if (all && varied) RUN(Allgatherv, allgatherv, from, in.length, in.type, out.data, counts, places, out.type, WORLD);
        if (receives) EACH(r, size) EACH(i, counts[r]) CHECK_EQ(AT(out, places[r] + i), value(r, 0, i));
        release(in), release(out);
    }
}

static void scatters(void) {
    EACH(varied, 2) {
        int counts[size], places[size], total = uneven(2, counts, places);
        if (!varied) EACH(r, size) counts[r] = n, places[r] = r * n, total = size * n;
        Ints in = ints(rank == root ? total : 0, send_step), out = ints(counts[rank], recv_step);
        if (rank == root) EACH(r, size) EACH(i, counts[r]) AT(in, places[r] + i) = value(root, r, i);
        void *into = SOURCE(out, rank == root);
        if (varied) RUN(Scatterv, scatterv, in.data, counts, places, in.type, into, out.length, out.type, root, WORLD);
        else RUN(Scatter, scatter, in.data, n, in.type, into, n, out.type, root, WORLD);
        EACH(i, out.length) CHECK_EQ(AT(out, i), into == MPI_IN_PLACE ? GAP : value(root, rank, i));
        release(in), release(out);
    }
}

static void alltoalls(void) {
    EACH(varied, 3) {
        int counts[size], places[size], total = uneven(rank, counts, places), in_bytes[size], out_bytes[size];
        if (!varied) EACH(r, size) counts[r] = n, places[r] = r * n, total = size * n;
        Ints in = ints(total, send_step), out = ints(total, recv_step), source = in_place ? out : in;
        MPI_Datatype in_types[size], out_types[size];
        EACH(r, size) {
            EACH(i, counts[r]) AT(source, places[r] + i) = value(rank, r, i);
            in_types[r] = in.type, in_bytes[r] = places[r] * in.step * sizeof(int);
            out_types[r] = out.type, out_bytes[r] = places[r] * out.step * sizeof(int);
        }
        void *from = SOURCE(in, 1);
        if (varied == 0) RUN(Alltoall, alltoall, from, n, in.type, out.data, n, out.type, WORLD);
        if (varied == 1) RUN(Alltoallv, alltoallv, from, counts, places, in.type, out.data, counts, places, out.type, WORLD);
        if (varied == 2) RUN(Alltoallw, alltoallw, from, counts, in_bytes, in_types, out.data, counts, out_bytes, out_types, WORLD);
        EACH(r, size) EACH(i, counts[r]) CHECK_EQ(AT(out, places[r] + i), value(r, rank, i));
        release(in), release(out);
    }
}

CASE(data_moves, 1, 2, 3, 8) {
    each_variant(bcast), each_variant(gathers), each_variant(scatters), each_variant(alltoalls);
}

enum { REDUCE, ALLREDUCE, SCAN, EXSCAN, SCATTER_BLOCK, SCATTER, REDUCTIONS };

/* A reduction over eight-byte elements: what a rank puts in, and how two are combined. */
static MPI_Datatype type;
static MPI_Op op;
typedef union { double real; uint64_t bits; uint32_t map[2]; } Element;
static Element (*input)(int r, int i), (*combine)(Element, Element);

/* The promised bracketing: split at the largest power of two. */
static Element tree(int first, int count, int i) {
    int left = 1;
    while (2 * left < count) left *= 2;
    return count == 1 ? input(first, i) : combine(tree(first, left, i), tree(first + left, count - left, i));
}

static void reductions(void) {
    EACH(which, REDUCTIONS) {
        int counts[size], places[size], total = n, first = 0, results = n, ranks = size;
        if (which >= SCATTER_BLOCK) {
            uneven(1, counts, places), total = 0;
            EACH(r, size) counts[r] = (which == SCATTER ? counts[r] : n) / 4 + (n > 0), total += counts[r];
            EACH(r, rank) first += counts[r];
            results = counts[rank];
        }
        Element *in = malloc((total + 1) * sizeof *in), *out = calloc(total + 1, sizeof *out);
        int here = in_place && (which != REDUCE || rank == root);
        EACH(i, total) (here ? out : in)[i] = input(rank, i);
        void *from = here ? MPI_IN_PLACE : in;
        if (which == REDUCE) RUN(Reduce, reduce, from, rank == root ? out : NULL, n, type, op, root, WORLD);
        if (which == ALLREDUCE) RUN(Allreduce, allreduce, from, out, n, type, op, WORLD);
        if (which == SCAN) RUN(Scan, scan, from, out, n, type, op, WORLD);
        if (which == EXSCAN) RUN(Exscan, exscan, from, out, n, type, op, WORLD);
        if (which == SCATTER_BLOCK) RUN(Reduce_scatter_block, reduce_scatter_block, from, out, results, type, op, WORLD);
        if (which == SCATTER) RUN(Reduce_scatter, reduce_scatter, from, out, counts, type, op, WORLD);
        if (which == SCAN || which == EXSCAN) ranks = rank + (which == SCAN);
        if (ranks == 0 || (which == REDUCE && rank != root)) results = 0;
        EACH(i, results) CHECK_EQ(out[i].bits, tree(0, ranks, first + i).bits);
        CHECK_EQ(out[here ? total : results].bits, 0);
        if (!here) EACH(i, total) CHECK_EQ(in[i].bits, input(rank, i).bits);
        free(in), free(out);
    }
}

static Element scrambled(int r, int i) { return (Element){.bits = (r * 1000003ull + i + 1) * 0x9e3779b97f4a7c15ull}; }
static Element add_integers(Element a, Element b) { return (Element){.bits = a.bits + b.bits}; }

/* Magnitudes so unlike that any other bracketing changes the sum. */
static Element unlike(int r, int i) {
    uint64_t bits = scrambled(r, i).bits;
    return (Element){.real = (int32_t)(bits >> 20) / 3.0 * (1 << (bits >> 60))};
}
static Element add_reals(Element a, Element b) { return (Element){.real = a.real + b.real}; }

/* Composes the maps x -> map[0] x + map[1]. */
static Element compose(Element f, Element g) { return (Element){.map = {f.map[0] * g.map[0], f.map[0] * g.map[1] + f.map[1]}}; }
static void compose_all(void *in, void *inout, int *length, MPI_Datatype *given) {
    CHECK_EQ(*given, type);
    EACH(i, *length) ((Element *)inout)[i] = compose(((Element *)in)[i], ((Element *)inout)[i]);
}

CASE(reductions_keep_their_order_and_their_bits, 1, 2, 3, 7) {
    type = MPI_UINT64_T, op = MPI_SUM, input = scrambled, combine = add_integers;
    each_variant(reductions);
    type = MPI_DOUBLE, input = unlike, combine = add_reals;
    each_variant(reductions);
    MPI_Type_contiguous(2, MPI_UINT32_T, &type), MPI_Type_commit(&type);
    MPI_Op_create(compose_all, 0, &op), input = scrambled, combine = compose;
    each_variant(reductions);
    MPI_Op_free(&op), MPI_Type_free(&type);
}

CASE(a_barrier_waits_for_a_late_rank, 5) {
    EACH_FORM EACH(late, size) {
        double entered = 0, left;
        if (rank == late) usleep(2000), entered = MPI_Wtime();
        RUN(Barrier, barrier, WORLD);
        left = MPI_Wtime();
        MPI_Bcast(&entered, 1, MPI_DOUBLE, late, WORLD);
        CHECK(left >= entered);
    }
}
