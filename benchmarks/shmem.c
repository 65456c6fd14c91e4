/* Times OpenSHMEM, and checks the data. `cargo xtask bench-shmem` runs it on Striate and beside Open MPI, so it uses
 * only what both have. PE 0 acts on PE 1, which waits in a barrier; collectives have all PEs.
 *
 * Each line of output is a group, a case, and the seconds for one call. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROOM = 4096 * 16 * 16, LONGEST_SUM = 1 << 17 };

static const double LEAST_SECONDS = 0.005;
static _Alignas(64) unsigned char variables[ROOM];
static unsigned char *local;
static long sync_words[SHMEM_REDUCE_SYNC_SIZE], enough, mine;
static int me, pes;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void require(int holds, const char *group, const char *name) {
    if (holds) return;
    fprintf(stderr, "PE %d: %s, %s: the data is wrong\n", me, group, name);
    shmem_global_exit(1);
}

/* Whether PE 0's time is long enough, on every PE. */
static int agree(double seconds) {
    mine = seconds >= LEAST_SECONDS;
    shmem_barrier_all();
    enough = shmem_long_g(&mine, 0);
    shmem_barrier_all();
    return enough;
}

/* Runs a statement in ever longer batches where `who` holds, each ended by a quiet, and reports the last batch. The
 * first only warms up. The variable `calls` counts them all. */
#define TIME(group, name, who, ...)                                                 \
    for (long batch = 2, done = 0; !done; batch *= 2) {                             \
        shmem_barrier_all();                                                        \
        double start = now();                                                       \
        if (who) {                                                                  \
            for (long turn = 0; turn < batch; turn++) { __VA_ARGS__; }              \
            shmem_quiet();                                                          \
        }                                                                           \
        double seconds = now() - start;                                             \
        calls += batch;                                                             \
        done = agree(seconds) && batch > 2;                                         \
        if (done && me == 0) printf("%s\t%s\t%.4g\n", group, name, seconds / batch); \
    }

static unsigned char pattern(size_t at) { return 1 + (at * 7 + at / 251) % 255; }

typedef void Strided(void *, const void *, ptrdiff_t, ptrdiff_t, size_t, int);

static void strided(unsigned char *remote, const char *memory, int power, size_t far, size_t near, size_t count) {
    static Strided *const puts[] = {shmem_iput8, shmem_iput16, shmem_iput32, shmem_iput64, shmem_iput128};
    static Strided *const gets[] = {shmem_iget8, shmem_iget16, shmem_iget32, shmem_iget64, shmem_iget128};
    size_t size = (size_t)1 << power, far_span = count * far * size, near_span = count * near * size;
    char group[64], name[96];
    long calls = 0;
    snprintf(name, sizeof name, "%zu of %zu bytes, strides %zu here and %zu there", count, size, near, far);

    snprintf(group, sizeof group, "strided put, %s", memory);
    memset(remote, 0, far_span);
    for (size_t at = 0; at < near_span; at++) local[at] = pattern(at);
    TIME(group, name, me == 0, puts[power](remote, local, far, near, count, 1));
    for (size_t at = 0; me == 1 && at < far_span; at++)
        require(remote[at] == (at / size % far ? 0 : pattern(at / size / far * near * size + at % size)), group, name);

    snprintf(group, sizeof group, "strided get, %s", memory);
    memset(local, 0, near_span);
    TIME(group, name, me == 0, gets[power](local, remote, near, far, count, 1));
    for (size_t at = 0; me == 0 && at < near_span; at++)
        require(local[at] == (at / size % near ? 0 : pattern(at)), group, name);
}

static void small(unsigned char *remote, const char *memory) {
    long *words = (long *)remote, calls = 0, last = 0;
    char group[64], name[64];
    snprintf(group, sizeof group, "small put, %s", memory);
    TIME(group, "shmem_long_p", me == 0, shmem_long_p(words, ++last, 1));
    require(me != 1 || words[0] == calls, group, "shmem_long_p");
    for (size_t len = 8; len <= 512; len *= 8) {
        memset(local, (int)(len / 8), len);
        snprintf(name, sizeof name, "%zu bytes", len);
        TIME(group, name, me == 0, shmem_putmem(remote, local, len, 1));
        snprintf(name, sizeof name, "%zu bytes and a quiet", len);
        TIME(group, name, me == 0, shmem_putmem(remote, local, len, 1); shmem_quiet());
        require(me != 1 || memcmp(remote, local, len) == 0, group, name);
    }

    snprintf(group, sizeof group, "atomics, %s", memory);
    words[0] = calls = 0;
    TIME(group, "add", me == 0, shmem_long_atomic_add(words, 1, 1));
    last = calls;
    TIME(group, "fetch and add", me == 0, require(shmem_long_atomic_fetch_add(words, 1, 1) == last++, group, "fetch"));
    TIME(group, "compare and swap", me == 0,
         require(shmem_long_atomic_compare_swap(words, last, last + 1, 1) == last, group, "compare"); last++);
    require(me != 1 || words[0] == calls, group, "the count");
    TIME(group, "fetch", me == 0, require(shmem_long_atomic_fetch(words, 1) == last, group, "fetch"));
}

static void collectives(void) {
    double *source = shmem_malloc(LONGEST_SUM * sizeof *source), *sums = shmem_malloc(2 * LONGEST_SUM * sizeof *sums);
    double *work = shmem_malloc(2 * LONGEST_SUM * sizeof *work);
    long *syncs = shmem_malloc(2 * sizeof sync_words), calls = 0;
    char name[64];
    require(source && sums && work && syncs, "collectives", "the heap");
    memcpy(syncs, sync_words, sizeof sync_words);
    memcpy(syncs + SHMEM_REDUCE_SYNC_SIZE, sync_words, sizeof sync_words);
    TIME("barrier", "shmem_barrier_all", 1, shmem_barrier_all());
    for (int count = 1; count <= LONGEST_SUM; count *= count < 4096 ? 16 : 32) {
        for (int at = 0; at < count; at++) source[at] = at + me;
        snprintf(name, sizeof name, "sum of %d doubles", count);
        /* Two sets of arrays in turn need no barrier between the calls. */
        TIME("reduction", name, 1,
             shmem_double_sum_to_all(sums + turn % 2 * LONGEST_SUM, source, count, 0, 0, pes,
                                     work + turn % 2 * LONGEST_SUM, syncs + turn % 2 * SHMEM_REDUCE_SYNC_SIZE));
        for (int at = 0; at < count; at++) require(sums[at] == (double)at * pes + pes * (pes - 1) / 2, "reduction", name);
    }
}

int main(void) {
    static const size_t strides[][2] = {{2, 1}, {16, 1}, {3, 3}};
    for (int at = 0; at < SHMEM_REDUCE_SYNC_SIZE; at++) sync_words[at] = SHMEM_SYNC_VALUE;
    shmem_init();
    me = shmem_my_pe(), pes = shmem_n_pes();
    unsigned char *heap = shmem_malloc(ROOM);
    local = malloc(ROOM);
    require(heap && local && pes > 1, "start", "memory and two PEs");
    for (int power = 0; power < 5; power++)
        for (int shape = 0; shape < 3; shape++)
            for (size_t count = 16; count <= 4096; count *= 256)
                strided(heap, "heap", power, strides[shape][0], strides[shape][1], count);
    for (size_t count = 16; count <= 4096; count *= 16) strided(variables, "static data", 3, 2, 1, count);
    small(heap, "heap");
    small(variables, "static data");
    collectives();
    shmem_finalize();
    return 0;
}
