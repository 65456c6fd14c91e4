/* Cases that run between shmem_init and shmem_finalize, with no MPI. See check.h. */
#ifndef STRIATE_TESTS_SHMEM_CHECK_H
#define STRIATE_TESTS_SHMEM_CHECK_H

#include "check.h"
#include <shmem.h>

/* The PEs after and before this one, in a ring. */
static int right, left;

static inline void find_place(void) {
    rank = shmem_my_pe();
    size = shmem_n_pes();
    right = (rank + 1) % size;
    left = (rank + size - 1) % size;
}

#define SHMEM_CASE(name, ...)      \
    static void body_##name(void); \
    BARE_CASE(name, __VA_ARGS__) { \
        shmem_init();              \
        find_place();              \
        body_##name();             \
        shmem_finalize();          \
    }                              \
    static void body_##name(void)

enum { ROOM = 1 << 18 };

/* ROOM bytes of zeros on every PE: the heap's in turn 0, and static ones in turn 1. */
static inline void *zeros(int turn) {
    static _Alignas(64) char variables[ROOM];
    static char *heap;
    if (!heap) heap = shmem_malloc(ROOM);
    shmem_barrier_all();
    char *memory = memset(turn ? variables : heap, 0, ROOM);
    shmem_barrier_all();
    return memory;
}

/* Runs a statement with `name` pointing to zeros, once for each kind of symmetric memory. */
#define IN_BOTH_MEMORIES(type, name) \
    for (int turn = 0; turn < 2; turn++) \
        for (type *name = zeros(turn); name; name = NULL)

#endif
