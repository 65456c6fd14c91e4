/* OpenSHMEM: starting and ending, the heap, profilers, and life beside MPI. */
#include "shmem_check.h"
#include <mpp/shmemx.h>
#include <pshmem.h>

static int is_initialized(void) {
    int answer = -1;
    shmem_query_initialized(&answer);
    return answer;
}

/* Passes a number round the ring through symmetric memory. */
static void pass(long *word, long number) {
    shmem_long_p(word, number + rank, right);
    shmem_barrier_all();
    CHECK_EQ(*word, number + left);
    shmem_barrier_all();
}

BARE_CASE(the_library_starts_and_ends_many_times, 1, 3) {
    static long word;
    for (int life = 1; life <= 3; life++) {
        int level = -1;
        CHECK(!is_initialized());
        shmem_init();
        CHECK(shmem_init_thread(SHMEM_THREAD_FUNNELED, &level) == 0 && level == SHMEM_THREAD_MULTIPLE);
        find_place();
        long *block = shmem_malloc(sizeof *block);
        shmem_finalize();
        CHECK(is_initialized());
        pass(block, 10 * life);
        pass(&word, 20 * life);
        shmem_finalize();
    }
}

BARE_CASE(an_old_program_ends_without_finalizing, 2) {
    start_pes(0);
    find_place();
    CHECK(_my_pe() == rank && _num_pes() == 2);
    long *block = shrealloc(shmalloc(8), 800);
    pass(block + 99, 5);
    shfree(block);
}

static void use_both(void) {
    int mpi_rank, sum;
    find_place();
    long *block = shmem_malloc(2 * sizeof *block);
    MPI_Request request;
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi_rank);
    CHECK_EQ(mpi_rank, rank);
    MPI_Irecv(block + 1, 1, MPI_LONG, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    pass(block, 7);
    MPI_Send(block, 1, MPI_LONG, left, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(block[1], 7 + rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, size * (size - 1) / 2);
}

CASE(openshmem_runs_inside_mpi, 3) {
    shmem_init();
    use_both();
    shmem_finalize();
    CHECK_EQ(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
}

SHMEM_CASE(mpi_runs_inside_openshmem, 3) {
    MPI_Init(NULL, NULL);
    use_both();
    MPI_Finalize();
    pass(zeros(1), 3);
}

SHMEM_CASE(the_heap_grows_and_keeps_its_blocks, 1, 2) {
    size_t large = (size_t)150 << 20, words = large / sizeof(long);
    long *small = shmem_malloc(8), *first = shmem_calloc(large, 1), *aligned = shmem_align(1 << 22, 8);
    CHECK(small && first && aligned && (uintptr_t)aligned % (1 << 22) == 0);
    pass(small, 1), pass(aligned, 2), pass(first, 3), pass(first + words / 2, 4), pass(first + words - 1, 5);
    small = shmem_realloc(small, 2 * large);
    CHECK(small[0] == 1 + left && first[0] == 3 + left);
    pass(small + 2 * words - 1, 6);
    shmem_free(first);
    long *again = shmem_calloc(words, sizeof(long));
    CHECK(again == first && again[0] == 0 && again[words / 2] == 0 && again[words - 1] == 0);
    CHECK(shmem_realloc(again, 64) == again && !shmem_realloc(again, 0));
    CHECK(!shmem_malloc(0) && !shmem_malloc(SIZE_MAX) && !shmem_malloc((size_t)1 << 50) && !shmem_calloc(SIZE_MAX, 2));
    CHECK(!shmem_realloc(aligned, SIZE_MAX / 2) && *aligned == 2 + left);
    pass(shmem_malloc_with_hints(8, SHMEM_MALLOC_SIGNAL_REMOTE), 7);
}

SHMEM_CASE(queries_know_what_is_symmetric, 2) {
    static int variable = 1;
    char name[SHMEM_MAX_NAME_LEN], *private = malloc(1);
    int major, minor;
    shmem_info_get_name(name);
    shmem_info_get_version(&major, &minor);
    CHECK(strcmp(name, SHMEM_VENDOR_STRING) == 0 && major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION);
    CHECK(shmem_pe_accessible(1) && !shmem_pe_accessible(2) && !shmem_pe_accessible(-1));
    CHECK(shmem_addr_accessible(&variable, right) && shmem_addr_accessible(zeros(0), right));
    *private = 0;
    CHECK(!shmem_addr_accessible(name, right) && !shmem_addr_accessible(private, right));
    CHECK(shmem_ptr(&variable, rank) == &variable && !shmem_ptr(name, rank) && !shmem_ptr(&variable, 2));
    free(private);
}

static int quiets;

void shmem_quiet(void) {
    quiets++;
    pshmem_quiet();
}

SHMEM_CASE(a_profiler_sees_the_programs_calls_and_no_others, 2) {
    static long lock;
    static long double value;
    shmem_pcontrol(3, "more", 1.5);
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
    pshmem_longdouble_p(&value, 1.0L / 3, right);
    shmem_quiet();
    CHECK(pshmem_longdouble_g(&value, right) == 1.0L / 3);
    shmem_barrier_all();
    CHECK_EQ(quiets, 1);
}
