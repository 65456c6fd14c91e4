/* Counts random keys in a histogram that is spread over all PEs, with OpenSHMEM, and checks every bin.
 *
 *     oshcc -O2 histogram.c -o histogram && oshrun -n 4 ./histogram [KEYS_PER_PE]
 *
 * Bin b lies on PE b % pes. Each PE increments bins wherever they lie, and then collects the whole histogram with one
 * strided get from each PE. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

enum { BINS_PER_PE = 4096 };

/* Key number `index` of the job, which any PE can compute again. */
static size_t key(uint64_t index, size_t bins) {
    index = (index + 1) * 0x9e3779b97f4a7c15;
    index = (index ^ index >> 31) * 0xd6e8feb86659fd93;
    return (index ^ index >> 32) % bins;
}

int main(int argc, char **argv) {
    static long wrong;
    char *end = NULL;
    long keys = argc > 1 ? strtol(argv[1], &end, 10) : 200000;
    if (keys < 1 || keys > 1000000000 || (end && *end)) {
        fprintf(stderr, "usage: histogram [KEYS_PER_PE], from 1 to 1000000000\n");
        return 2;
    }
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();
    size_t bins = (size_t)pes * BINS_PER_PE;
    long *mine = shmem_calloc(BINS_PER_PE, sizeof *mine), *all = malloc(bins * sizeof *all);
    if (!mine || !all) shmem_global_exit(1);

    for (long index = me * keys; index < (me + 1) * keys; index++) {
        size_t bin = key(index, bins);
        shmem_atomic_inc(&mine[bin / pes], bin % pes);
    }
    shmem_barrier_all();
    for (int pe = 0; pe < pes; pe++) shmem_iget(all + pe, mine, pes, 1, BINS_PER_PE, pe);

    /* Taking every key out again must leave nothing. */
    for (long index = 0; index < pes * keys; index++) all[key(index, bins)]--;
    for (size_t bin = 0; bin < bins; bin++) wrong += all[bin] != 0;
    shmem_max_reduce(SHMEM_TEAM_WORLD, &wrong, &wrong, 1);
    if (me == 0 && wrong) printf("%ld of %zu bins are wrong\n", wrong, bins);
    if (me == 0 && !wrong) printf("%ld keys in %zu bins on %d PEs: every bin is correct\n", pes * keys, bins, pes);

    free(all);
    shmem_free(mine);
    shmem_finalize();
    return wrong != 0;
}
