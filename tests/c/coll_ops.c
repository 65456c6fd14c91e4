/* Predefined and user operations on each class of type, and the arguments that collectives refuse. */
#include "coll.h"

#include <complex.h>
#include <stdbool.h>

/* Reduces 19 elements, where rank r puts in `input` and `step` folds b into a. */
#define HOLD(ctype, type, op, input, step)                          \
    do {                                                            \
        ctype in[19], out[19];                                      \
        EACH(i, 19) { int r = rank; in[i] = (ctype)(input); }       \
        MPI_Allreduce(in, out, 19, type, op, WORLD);                \
        EACH(i, 19) {                                               \
            int r = 0;                                              \
            ctype a = (ctype)(input);                               \
            for (r = 1; r < size; r++) { ctype b = (ctype)(input); a = (ctype)(step); } \
            if (out[i] != a) FAIL("%s of %s is wrong at %d", #op, #type, i); \
        }                                                           \
    } while (0)
#define SMALL ((r * 5 + i) % 7 - 3)
#define ORDERED(ctype, type)                                                             \
    HOLD(ctype, type, MPI_SUM, SMALL, a + b); HOLD(ctype, type, MPI_PROD, SMALL + 3, a * b); \
    HOLD(ctype, type, MPI_MIN, SMALL, a < b ? a : b); HOLD(ctype, type, MPI_MAX, SMALL, a > b ? a : b)
#define LOGICAL(ctype, type)                                                             \
    HOLD(ctype, type, MPI_LAND, SMALL, a && b); HOLD(ctype, type, MPI_LOR, SMALL, a || b); \
    HOLD(ctype, type, MPI_LXOR, SMALL, !a != !b)
#define BITWISE(ctype, type)                                                             \
    HOLD(ctype, type, MPI_BAND, SMALL, a & b); HOLD(ctype, type, MPI_BOR, SMALL, a | b);  \
    HOLD(ctype, type, MPI_BXOR, SMALL, a ^ b)
#define INTEGER(ctype, type) ORDERED(ctype, type); LOGICAL(ctype, type); BITWISE(ctype, type)
#define COMPLEX(ctype, type) HOLD(ctype, type, MPI_SUM, SMALL + r * I, a + b); HOLD(ctype, type, MPI_PROD, SMALL + r * I, a * b)

CASE(predefined_operations_serve_every_type, 3) {
    INTEGER(signed char, MPI_SIGNED_CHAR); INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT); INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT); INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG); INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    ORDERED(long long, MPI_LONG_LONG); ORDERED(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    ORDERED(int8_t, MPI_INT8_T); ORDERED(uint16_t, MPI_UINT16_T); ORDERED(int32_t, MPI_INTEGER);
    ORDERED(MPI_Aint, MPI_AINT); ORDERED(MPI_Offset, MPI_OFFSET); ORDERED(MPI_Count, MPI_COUNT);
    ORDERED(float, MPI_FLOAT); ORDERED(double, MPI_DOUBLE); ORDERED(double, MPI_REAL8);
    ORDERED(long double, MPI_LONG_DOUBLE);
    LOGICAL(float, MPI_FLOAT); LOGICAL(double, MPI_DOUBLE); LOGICAL(long double, MPI_LONG_DOUBLE);
    COMPLEX(float complex, MPI_C_FLOAT_COMPLEX); COMPLEX(double complex, MPI_C_DOUBLE_COMPLEX);
    COMPLEX(long double complex, MPI_C_LONG_DOUBLE_COMPLEX);
    LOGICAL(bool, MPI_C_BOOL); LOGICAL(int, MPI_LOGICAL); BITWISE(unsigned char, MPI_BYTE);
}

/* Values repeat every two ranks, so the lowest rank that has the extreme one must win. */
#define LOCATE(value_type, index_type, type)                                                \
    EACH(greatest, 2) for (int n = 1; n < 50000; n *= 200) {                                \
        struct { value_type value; index_type index; } *in = malloc(n * sizeof *in), *out = malloc(n * sizeof *in); \
        EACH(i, n) in[i].value = (rank + i) % 2 - 1, in[i].index = rank;                    \
        MPI_Allreduce(in, out, n, type, greatest ? MPI_MAXLOC : MPI_MINLOC, WORLD);         \
        EACH(i, n) CHECK(out[i].value == greatest - 1 && out[i].index == (i + greatest) % 2); \
        free(in), free(out);                                                                \
    }

CASE(pairs_with_padding_find_their_extremes, 2, 5) {
    LOCATE(short, int, MPI_SHORT_INT) LOCATE(int, int, MPI_2INT) LOCATE(long, int, MPI_LONG_INT)
    LOCATE(float, int, MPI_FLOAT_INT) LOCATE(double, int, MPI_DOUBLE_INT) LOCATE(long double, int, MPI_LONG_DOUBLE_INT)
    LOCATE(float, float, MPI_2REAL) LOCATE(double, double, MPI_2DOUBLE_PRECISION)
}

/* Each element is an int that lies two ints before its place, and places are three ints apart. */
static void join_digits(void *in, void *inout, int *length, MPI_Datatype *type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(*type, &lower, &extent);
    CHECK_EQ(extent, 3 * sizeof(int));
    EACH(i, *length) {
        int left = ((int *)in)[3 * i - 2], *right = (int *)inout + 3 * i - 2;
        for (int rest = *right; rest; rest /= 10) left *= 10;
        *right += left;
    }
}

static MPI_Datatype displaced(void) {
    MPI_Datatype one, spaced;
    MPI_Type_create_indexed_block(1, 1, (int[]){-2}, MPI_INT, &one);
    MPI_Type_create_resized(one, -8, 12, &spaced);
    MPI_Type_commit(&spaced), MPI_Type_free(&one);
    return spaced;
}

CASE(a_user_operation_sees_the_users_layout, 2, 4) {
    MPI_Datatype type = displaced();
    MPI_Op op;
    int commutes = -1;
    MPI_Op_create(join_digits, 0, &op);
    MPI_Op_commutative(op, &commutes);
    CHECK_EQ(commutes, 0);
    EACH_FORM for (int n = 1; n < 100000; n *= 300) {
        Ints in = ints(n, 3), out = ints(n, 3);
        EACH(i, n) AT(in, i) = rank + 1;
        RUN(Allreduce, allreduce, in.data + 2, out.data + 2, n, type, op, WORLD);
        EACH(i, n) CHECK_EQ(AT(out, i), size == 2 ? 12 : 1234);
        MPI_Reduce_local(in.data + 2, out.data + 2, n, type, op);
        EACH(i, n) CHECK_EQ(AT(out, i), size == 2 ? (rank + 1) * 100 + 12 : (rank + 1) * 10000 + 1234);
        release(in), release(out);
    }
    MPI_Op_free(&op), MPI_Type_free(&type);
    CHECK_EQ(op, MPI_OP_NULL);
}

CASE(a_request_outlives_its_operation_and_its_datatype, 3) {
    MPI_Datatype type = displaced();
    MPI_Op op;
    MPI_Request request;
    int in[3], out[3];
    MPI_Op_create(join_digits, 0, &op);
    MPI_Allreduce_init(in + 2, out + 2, 1, type, op, WORLD, MPI_INFO_NULL, &request);
    MPI_Op_free(&op), MPI_Type_free(&type);
    EACH(round, 3) {
        in[0] = rank + 1 + round;
        MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(out[0], 123 + 111 * round);
    }
    MPI_Request_free(&request);
}

static void add_large(void *in, void *inout, MPI_Count *length, MPI_Datatype *type) {
    CHECK_EQ(*type, MPI_INT);
    EACH(i, *length) ((int *)inout)[i] += ((int *)in)[i];
}

CASE(large_count_forms_work, 3) {
    MPI_Op op;
    int mine[2] = {rank, 1}, sums[2], all[3];
    MPI_Op_create_c(add_large, 1, &op);
    MPI_Allreduce_c(mine, sums, 2, MPI_INT, op, WORLD);
    CHECK(sums[0] == 3 && sums[1] == 3);
    MPI_Allgatherv_c(mine, 1, MPI_INT, all, (MPI_Count[]){1, 1, 1}, (MPI_Aint[]){2, 1, 0}, MPI_INT, WORLD);
    CHECK(all[0] == 2 && all[1] == 1 && all[2] == 0);
    MPI_Op_free(&op);
}

CASE(a_predefined_operation_works_through_gaps, 1, 3) {
    Ints in = ints(5000, 2), out = ints(5000, 2);
    EACH(i, 5000) AT(in, i) = i;
    MPI_Allreduce(in.data, out.data, 5000, in.type, MPI_SUM, WORLD);
    MPI_Reduce_local(in.data, out.data, 5000, in.type, MPI_SUM);
    EACH(i, 5000) CHECK_EQ(AT(out, i), i * (size + 1));
    release(in), release(out);
}

CASE(invalid_arguments_have_their_classes, 2) {
    int in[4] = {0}, out[4];
    MPI_Op sum = MPI_SUM;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Bcast(in, 1, MPI_INT, 2, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Bcast(in, 1, MPI_DATATYPE_NULL, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(in, out, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(in, out, 1, MPI_INT, MPI_MAXLOC, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Exscan(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(NULL, out, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Reduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 1 - rank, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allgather(in, 2, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Allgatherv(in, 1, MPI_INT, out, (int[]){1, -1}, (int[]){0, 1}, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Op_free(&sum), MPI_ERR_OP);
    CHECK_CLASS(MPI_Bcast(in, 2 - rank, MPI_INT, 0, WORLD), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Allreduce(&rank, out, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(out[0], 1);
}

CASE(a_broadcast_that_is_too_short_is_an_error, 2) {
    int values[2] = {0, 0};
    MPI_Request request;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 3; round++)
        CHECK_CLASS(MPI_Bcast(values, 1 + rank, MPI_INT, 0, MPI_COMM_WORLD), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Ibcast(values, 1 + rank, MPI_INT, 0, MPI_COMM_WORLD, &request);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

CASE(a_barrier_may_pass_a_nonblocking_call_on_some_ranks, 3) {
    int sum = 0;
    MPI_Request request;
    if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, 9);
}
