/* A correct program, in which memory checkers must find nothing. Padding and receive buffers are never initialised,
 * every buffer is exactly as long as its data, and every value that arrives decides a branch.
 *
 * With the argument "windows" it also uses those. With "overrun" it receives and reads past the end of a buffer. */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct particle {
    char kind;
    double mass;
    short charge;
};

static int rank, size, next, previous;
static MPI_Datatype particle_type;

static void expect(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s is wrong\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

static struct particle *particles_of(int owner, int count) {
    struct particle *all = malloc(count * sizeof *all);
    for (int at = 0; at < count; at++) all[at].kind = (char)owner, all[at].mass = at, all[at].charge = 7;
    return all;
}

static void expect_particles(const struct particle *all, int owner, int count, const char *what) {
    for (int at = 0; at < count; at++) expect(all[at].kind == owner && all[at].mass == at && all[at].charge == 7, what);
}

static void messages(int count) {
    struct particle *out = particles_of(rank, count);
    for (int way = 0; way < 3; way++) {
        /* By fields, as bytes with the padding, and as bytes from a sender that is busy elsewhere. */
        struct particle *in = malloc(count * sizeof *in);
        MPI_Datatype type = way ? MPI_BYTE : particle_type;
        int length = way ? count * (int)sizeof *in : count;
        MPI_Request sent;
        MPI_Isend(out, length, type, next, way, MPI_COMM_WORLD, &sent);
        if (way == 2 && rank == 0) nanosleep(&(struct timespec){0, 50000000}, NULL);
        MPI_Recv(in, length, type, previous, way, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&sent, MPI_STATUS_IGNORE);
        expect_particles(in, previous, count, "a message");
        free(in);
    }
    free(out);
}

static void fine_strides(int count) {
    MPI_Datatype every_other;
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    int *out = malloc((2 * count - 1) * sizeof *out), *in = malloc((2 * count - 1) * sizeof *in);
    for (int at = 0; at < count; at++) out[2 * at] = at + rank;
    MPI_Sendrecv(out, 1, every_other, next, 0, in, 1, every_other, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int at = 0; at < count; at++) expect(in[2 * at] == at + previous, "a strided message");
    MPI_Type_free(&every_other);
    free(out), free(in);
}

static void collectives(MPI_Comm comm, int count) {
    struct particle *own = particles_of(rank, count), *all = malloc(size * count * sizeof *all);
    MPI_Allgather(own, count, particle_type, all, count, particle_type, comm);
    for (int owner = 0; owner < size; owner++) expect_particles(all + owner * count, owner, count, "a gather");
    MPI_Request request;
    MPI_Ibcast(own, count * sizeof *own, MPI_BYTE, 1, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_particles(own, 1, count, "a broadcast");
    struct pair { double value; int index; } *pairs = malloc(count * sizeof *pairs), *best = malloc(count * sizeof *best);
    double *terms = malloc(count * sizeof *terms), *sums = malloc(count * sizeof *sums);
    for (int at = 0; at < count; at++) pairs[at].value = terms[at] = rank, pairs[at].index = rank;
    MPI_Allreduce(pairs, best, count, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
    MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, comm);
    for (int at = 0; at < count; at++) expect(best[at].index == size - 1 && sums[at] == size * (size - 1) / 2, "a reduction");
    free(own), free(all), free(pairs), free(best), free(terms), free(sums);
}

static void windows(int allocated, int count) {
    struct particle *part, *own = particles_of(rank, count), *fetched = malloc(count * sizeof *fetched);
    MPI_Aint bytes = count * sizeof *part;
    MPI_Win window;
    if (allocated) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &window);
    else MPI_Win_create(part = malloc(bytes), bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank % 2) MPI_Put(own, count, particle_type, next, 0, count, particle_type, window);
    else MPI_Put(own, (int)bytes, MPI_BYTE, next, 0, (int)bytes, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect_particles(part, previous, count, "a put");
    MPI_Barrier(MPI_COMM_WORLD);
    double zero = 0, mass;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    MPI_Fetch_and_op(&zero, &mass, MPI_DOUBLE, next, offsetof(struct particle, mass), MPI_SUM, window);
    MPI_Win_flush(next, window);
    MPI_Get(fetched, (int)bytes, MPI_BYTE, next, 0, (int)bytes, MPI_BYTE, window);
    MPI_Win_unlock(next, window);
    expect(mass == 0, "an atomic");
    expect_particles(fetched, rank, count, "a get");
    MPI_Win_free(&window);
    if (!allocated) free(part);
    free(own), free(fetched);
}

int main(int argc, char **argv) {
    const char *what = argc > 1 ? argv[1] : "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (!strcmp(what, "overrun")) {
        char out[1000] = {0}, *in = malloc(992);
        MPI_Sendrecv(out, 1000, MPI_CHAR, next, 0, in, 1000, MPI_CHAR, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(in[990 + argc] == 0, "a byte past the end");
        free(in);
        return MPI_Finalize();
    }
    const MPI_Aint offsets[] = {0, offsetof(struct particle, mass), offsetof(struct particle, charge)};
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, offsets, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &particle_type);
    MPI_Type_commit(&particle_type);
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    /* One size for each protocol. */
    const int counts[] = {1, 101, 30001};
    for (int at = 0; at < 3; at++) {
        messages(counts[at]);
        fine_strides(counts[at]);
        collectives(copy, counts[at]);
        for (int allocated = 0; allocated < 2 && !strcmp(what, "windows"); allocated++) windows(allocated, counts[at]);
    }
    MPI_Comm_free(&copy);
    MPI_Type_free(&particle_type);
    MPI_Finalize();
    if (rank == 0) puts("done");
    return 0;
}
