/* What the tests of collectives share: a call in each of its three forms, and arrays of ints with gaps. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define GAP (-7)

enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
__attribute__((unused)) static int form;

/* Runs a collective in the current form. */
#define RUN(Name, name, ...)                                                                      \
    do {                                                                                          \
        MPI_Request request = MPI_REQUEST_NULL;                                                   \
        if (form == BLOCKING) CHECK_EQ(MPI_##Name(__VA_ARGS__), MPI_SUCCESS);                     \
        if (form == NONBLOCKING) CHECK_EQ(MPI_I##name(__VA_ARGS__, &request), MPI_SUCCESS);       \
        if (form == PERSISTENT) {                                                                 \
            CHECK_EQ(MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), MPI_SUCCESS);       \
            MPI_Start(&request);                                                                  \
        }                                                                                         \
        CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);                             \
        if (form == PERSISTENT) MPI_Request_free(&request);                                       \
    } while (0)

#define EACH(i, n) for (int i = 0; i < (n); i++)
#define EACH_FORM for (form = 0; form < FORMS; form++)

/* Ints that lie `step` apart, and the datatype of one. */
typedef struct {
    int *data, step, length;
    MPI_Datatype type;
} Ints;

#define AT(ints, i) (ints).data[(size_t)(i) * (ints).step]

static inline Ints ints(int length, int step) {
    Ints made = {malloc(((size_t)length * step + 1) * sizeof(int)), step, length, MPI_INT};
    EACH(i, length * step + 1) made.data[i] = GAP;
    if (step > 1) {
        MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &made.type);
        MPI_Type_commit(&made.type);
    }
    return made;
}

/* Checks that nothing wrote between the ints or after them, and frees them. */
static inline void release(Ints array) {
    EACH(i, array.length * array.step + 1)
        if (i % array.step || i == array.length * array.step) CHECK_EQ(array.data[i], GAP);
    if (array.step > 1) MPI_Type_free(&array.type);
    free(array.data);
}

/* Element i of what one rank has for another. */
static inline int value(int from, int to, int i) { return (from * 64 + to) * 100003 + i; }
