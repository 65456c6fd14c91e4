/* Wrong programs, each with a corrected twin. This header supplies main.
 *
 *     MISTAKE(name, ranks, "phrase|phrase") { ... wrong ? MPI_FLOAT : MPI_INT ... }
 *
 * Under the checker, the wrong form must print each phrase, and name each line that has the comment "here". The twin
 * must print nothing. With no argument the program lists "name ranks first-line phrases". */
#ifndef STRIATE_TESTS_MISTAKES_H
#define STRIATE_TESTS_MISTAKES_H

#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { LARGE = 1 << 18 };

static int rank, size, wrong, other;
/* Not static, so that a file need not use them all. */
int ints[LARGE], more[LARGE];
double doubles[LARGE];
MPI_Request request, requests[4];
MPI_Status statuses[4];

static struct mistake {
    const char *name, *phrases;
    int ranks, line;
    void (*body)(void);
} mistakes[64];
static int mistake_count;

#define MISTAKE(name, ranks, phrases)                                                            \
    static void name(void);                                                                      \
    __attribute__((constructor)) static void enlist_##name(void) {                               \
        mistakes[mistake_count++] = (struct mistake){#name, phrases, ranks, __LINE__, name};     \
    }                                                                                            \
    static void name(void)

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

/* A struct of two basic types of up to eight bytes. */
static inline MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &type);
    return committed(type);
}

/* A column of a matrix of 8 by 8. */
static inline MPI_Datatype column_of(MPI_Datatype element) {
    MPI_Datatype type;
    MPI_Type_vector(8, 1, 8, element, &type);
    return committed(type);
}

int main(int argc, char **argv) {
    for (struct mistake *each = mistakes; each < mistakes + mistake_count; each++) {
        if (argc < 3) {
            printf("%s %d %d %s\n", each->name, each->ranks, each->line, each->phrases);
        } else if (!strcmp(argv[1], each->name)) {
            wrong = !strcmp(argv[2], "wrong");
            MPI_Init(&argc, &argv);
            MPI_Comm_rank(WORLD, &rank);
            MPI_Comm_size(WORLD, &size);
            other = rank ^ 1;
            each->body();
            return MPI_Finalize();
        }
    }
    return argc >= 3;
}

#endif
