/* OpenSHMEM: calls that end the job. The argument names one. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long variables[4];
static const long constant = 3;

int main(int argc, char **argv) {
    long local[4] = {0};
    shmem_ctx_t ctx;
    shmem_team_t team;
#define IS(name) (argc > 1 && strcmp(argv[1], name) == 0)
    if (IS("early")) shmem_barrier_all();
    shmem_init();
    long *heap = shmem_malloc(64);
    if (IS("sizes")) shmem_malloc(8 + shmem_my_pe());
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1, NULL, 0, &team);
    if (shmem_my_pe() == 0) {
        shmem_team_create_ctx(team, 0, &ctx);
        if (IS("stack")) shmem_long_put(local, local, 1, 1);
        if (IS("source")) shmem_long_g(local, 1);
        if (IS("constant")) shmem_long_p((long *)&constant, 1, 1);
        if (IS("length")) shmem_long_get(local, heap + 7, 2, 1);
        if (IS("stride")) shmem_long_iput(heap, local, 3, 1, 4, 1);
        if (IS("backwards")) shmem_long_iget(local, heap, 1, -1, 2, 1);
        if (IS("static")) shmem_long_ibput(variables, local, 1 << 30, 2, 2, 2, 1);
        if (IS("overflow")) shmem_long_iput(heap, local, PTRDIFF_MAX, 1, 2, 1);
        if (IS("overlap")) shmem_long_ibput(heap, local, 1, 2, 2, 2, 1);
        if (IS("count")) shmem_long_put(heap, local, SIZE_MAX, 1);
        if (IS("null")) shmem_long_put(heap, NULL, 1, 1);
        if (IS("pe")) shmem_ctx_long_p(ctx, heap, 1, 1);
        if (IS("misaligned")) shmem_long_atomic_inc((long *)((char *)heap + 4), 1);
        if (IS("wait")) shmem_long_wait_until(local, SHMEM_CMP_EQ, 1);
        if (IS("comparison")) shmem_long_test(heap, 0, 1);
        if (IS("reduction")) shmem_long_sum_reduce(team, local, heap, 1);
        if (IS("set")) shmem_barrier(1, 0, 1, variables);
        if (IS("free")) shmem_free(heap + 1);
        if (IS("unlock")) shmem_clear_lock(variables);
        if (IS("hang")) shmem_long_wait_until(variables, SHMEM_CMP_GT, 4);
        if (IS("race")) shmem_long_p(heap, 1, 1), shmem_long_atomic_inc(heap, 1);
        shmem_team_destroy(team);
        if (IS("team")) shmem_team_sync(team);
        if (IS("context")) shmem_ctx_long_p(ctx, heap, 1, 0);
        if (IS("exit") && argc > 2) {
            printf("last words");
            shmem_global_exit(atoi(argv[2]));
        }
    }
    if (IS("exit")) pause();
    shmem_finalize();
    return 0;
}
