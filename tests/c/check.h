/* Named test cases in one C file, each run as a job of its own. This header supplies main.
 *
 *     CASE(a_ring_passes_a_token, 1, 2, 5) {      runs on 1, 2 and 5 ranks, between MPI_Init and MPI_Finalize
 *         CHECK(rank < size);
 *         CHECK_EQ(token, 7);
 *     }
 *     BARE_CASE(init_gives_threads, 2) { ... }    calls MPI_Init and MPI_Finalize itself; rank and size stay unset
 *
 * With no argument the program lists "name ranks", a line for each job. With a name it runs that case. The first
 * check that fails ends the job. Include this before any other header. */
#ifndef STRIATE_TESTS_CHECK_H
#define STRIATE_TESTS_CHECK_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* This process's place in MPI_COMM_WORLD. */
static int rank = -1, size = -1;

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s does not hold", #condition))
/* Two integers or handles are equal. */
#define CHECK_EQ(got, wanted) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
/* Two buffers hold the same bytes. */
#define CHECK_BYTES(got, wanted, length) check_bytes(__FILE__, __LINE__, #got, got, wanted, length)
/* A call returns an error of this class. It needs MPI_ERRORS_RETURN. */
#define CHECK_CLASS(call, wanted) check_equal(__FILE__, __LINE__, "the class of " #call, check_class_of(call), wanted)

#define CASE(name, ...) CHECK_DEFINE(name, 0, __VA_ARGS__)
#define BARE_CASE(name, ...) CHECK_DEFINE(name, 1, __VA_ARGS__)

struct check_case {
    const char *name;
    void (*body)(void);
    int bare;
    const int *sizes; /* ends with 0 */
    struct check_case *next;
};

static struct check_case *check_cases, **check_last = &check_cases;

#define CHECK_DEFINE(name, bare, ...)                                           \
    static void case_##name(void);                                              \
    __attribute__((constructor)) static void enlist_##name(void) {              \
        static const int sizes[] = {__VA_ARGS__, 0};                            \
        static struct check_case entry = {#name, case_##name, bare, sizes, 0};  \
        *check_last = &entry;                                                   \
        check_last = &entry.next;                                               \
    }                                                                           \
    static void case_##name(void)

__attribute__((noreturn, format(printf, 3, 4))) static inline void check_fail(const char *file, int line,
                                                                              const char *format, ...) {
    const char *slash = strrchr(file, '/');
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: rank %d: ", slash ? slash + 1 : file, line, rank);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(stdout);
    _exit(1);
}

static inline void check_equal(const char *file, int line, const char *what, long long got, long long wanted) {
    if (got != wanted) check_fail(file, line, "%s is %lld, not %lld", what, got, wanted);
}

static inline void check_bytes(const char *file, int line, const char *what, const void *got, const void *wanted,
                               size_t length) {
    const unsigned char *left = got, *right = wanted;
    for (size_t at = 0; at < length; at++)
        if (left[at] != right[at])
            check_fail(file, line, "byte %zu of %s is %#x, not %#x", at, what, left[at], right[at]);
}

static inline int check_class_of(int code) {
    int error_class = -1;
    MPI_Error_class(code, &error_class);
    return error_class;
}

int main(int argc, char **argv) {
    for (struct check_case *entry = check_cases; entry; entry = entry->next) {
        if (argc < 2) {
            for (const int *ranks = entry->sizes; *ranks; ranks++) printf("%s %d\n", entry->name, *ranks);
        } else if (strcmp(argv[1], entry->name) == 0) {
            if (!entry->bare) {
                CHECK_EQ(MPI_Init(&argc, &argv), MPI_SUCCESS);
                MPI_Comm_rank(MPI_COMM_WORLD, &rank);
                MPI_Comm_size(MPI_COMM_WORLD, &size);
                if (argc > 2) CHECK_EQ(size, atoi(argv[2]));
            }
            entry->body();
            if (!entry->bare) CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
            return 0;
        }
    }
    if (argc > 1) FAIL("there is no case %s", argv[1]);
    return 0;
}

#endif
