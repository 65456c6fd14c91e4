/* Arguments at the edge of a limit, and past it. None of the calls that are refused may touch its buffer. */
#include "check.h"

#include "errors.h"

#include <limits.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

#define TOO_MANY(call) CHECK_ERROR(call, MPI_ERR_COUNT, "more than 2^63")

static double one[1], other[1];
/* So many doubles are 2^64 bytes and 8 more, which is one double to arithmetic that wraps. */
static const MPI_Count WRAPS = (1l << 61) + 1;

CASE(a_message_whose_size_overflows_is_refused, 2) {
    MPI_Request request;
    MPI_Count position = 0, bytes;
    int small;
    return_errors();
    TOO_MANY(MPI_Send_c(one, WRAPS, MPI_DOUBLE, 0, 0, WORLD));
    TOO_MANY(MPI_Irecv_c(one, WRAPS, MPI_DOUBLE, 0, 0, WORLD, &request));
    TOO_MANY(MPI_Psend_init(one, 1 << 30, 1l << 34, MPI_DOUBLE, 0, 0, WORLD, MPI_INFO_NULL, &request));
    TOO_MANY(MPI_Bcast_c(one, WRAPS, MPI_DOUBLE, 0, WORLD));
    TOO_MANY(MPI_Allreduce_c(one, other, WRAPS, MPI_DOUBLE, MPI_SUM, WORLD));
    TOO_MANY(MPI_Alltoall_c(one, 1l << 59, MPI_DOUBLE, other, 1l << 59, MPI_DOUBLE, WORLD));
    TOO_MANY(MPI_Reduce_scatter_block_c(one, other, 1l << 59, MPI_DOUBLE, MPI_SUM, WORLD));
    TOO_MANY(MPI_Reduce_scatter_block_c(one, other, LONG_MAX, MPI_BYTE, MPI_BOR, WORLD));
    TOO_MANY(MPI_Allgatherv_c(one, 1, MPI_BYTE, other, (MPI_Count[]){LONG_MAX, LONG_MAX}, (MPI_Aint[]){0, 0}, MPI_BYTE, WORLD));
    TOO_MANY(MPI_Reduce_scatter_c(one, other, (MPI_Count[]){LONG_MAX, LONG_MAX}, MPI_BYTE, MPI_BOR, WORLD));
    CHECK_ERROR(MPI_Allgatherv_c(one, 1, MPI_DOUBLE, other, (MPI_Count[]){1, 1}, (MPI_Aint[]){0, WRAPS}, MPI_DOUBLE, WORLD), MPI_ERR_ARG, "displs[1]");
    TOO_MANY(MPI_Pack_c(one, WRAPS, MPI_DOUBLE, other, 8, &position, WORLD));
    MPI_Pack_size_c(WRAPS, MPI_DOUBLE, WORLD, &bytes), MPI_Pack_size(INT_MAX, MPI_DOUBLE, WORLD, &small);
    CHECK(bytes == MPI_UNDEFINED && small == MPI_UNDEFINED);
}

CASE(a_datatype_whose_size_overflows_is_refused, 1) {
    MPI_Datatype type, largest;
    return_errors();
    CHECK_EQ(MPI_Type_contiguous_c(LONG_MAX, MPI_BYTE, &largest), MPI_SUCCESS);
    CHECK_ERROR(MPI_Type_contiguous(2, largest, &type), MPI_ERR_ARG, "overflows 64 bits");
    CHECK_ERROR(MPI_Type_vector_c(2, 1, WRAPS, MPI_DOUBLE, &type), MPI_ERR_ARG, "overflows 64 bits");
    CHECK_ERROR(MPI_Type_create_resized(MPI_INT, LONG_MAX, 1, &type), MPI_ERR_ARG, "overflows 64 bits");
    int sizes[] = {INT_MAX, INT_MAX, INT_MAX}, ones[] = {1, 1, 1};
    CHECK_ERROR(MPI_Type_create_subarray(3, sizes, ones, ones, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG, "overflows 64 bits");
    CHECK_ERROR(MPI_Cart_create(WORLD, 2, (int[]){1 << 16, 1 << 16}, ones, 0, &(MPI_Comm){0}), MPI_ERR_ARG, "dims[0] = 65536");
}

CASE(a_window_or_an_access_whose_size_overflows_is_refused, 2) {
    double *base;
    MPI_Win win;
    return_errors();
    CHECK_ERROR(MPI_Alloc_mem(LONG_MAX, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM, "more memory than is available");
    CHECK_ERROR(MPI_Win_allocate(LONG_MAX, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, rank ? "rank 0 has no room" : "out of memory");
    CHECK_ERROR(MPI_Win_allocate_shared(LONG_MAX, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, rank ? "rank 0 has no room" : "out of memory");
    for (int allocated = 0; allocated < 2; allocated++) {
        allocated ? MPI_Win_allocate(16, 8, MPI_INFO_NULL, WORLD, &base, &win) : MPI_Win_create(other, 8, 8, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN), MPI_Win_fence(0, win);
        CHECK_ERROR(MPI_Put(one, 1, MPI_DOUBLE, 1 - rank, WRAPS - 1, 1, MPI_DOUBLE, win), MPI_ERR_RMA_RANGE, "lie outside");
        TOO_MANY(MPI_Get_c(one, WRAPS, MPI_DOUBLE, 1 - rank, 0, WRAPS, MPI_DOUBLE, win));
        CHECK_EQ(MPI_Win_fence(0, win), MPI_SUCCESS);
        MPI_Win_free(&win);
    }
}

/* The origin cannot know what is attached, so the owner holds the layout that it is sent to that: ints 0-3 and 8-11. */
CASE(a_shipped_layout_that_leaves_the_attached_memory_is_refused, 2) {
    int memory[16] = {0}, values[] = {1, 2, 3}, wanted[16] = {[3] = 1, [8] = 2, [11] = 3};
    int places[][3] = {{0, 4, 8}, {0, 8, 12}, {-1, 0, 1}, {3, 8, 11}};
    MPI_Aint own, there;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory, 16), MPI_Win_attach(win, memory + 8, 16), MPI_Get_address(memory, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, 1 - rank, 0, &there, 1, MPI_AINT, 1 - rank, 0, WORLD, IGNORE);
    MPI_Win_lock_all(0, win);
    for (int at = 0; at < 4; at++) {
        MPI_Datatype type;
        MPI_Type_create_indexed_block(3, 1, places[at], MPI_INT, &type), MPI_Type_commit(&type);
        CHECK_EQ(MPI_Put(values, 3, MPI_INT, 1 - rank, there, 1, type, win), MPI_SUCCESS);
        CHECK_CLASS(MPI_Win_flush(1 - rank, win), at < 3 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
        MPI_Type_free(&type);
    }
    MPI_Win_unlock_all(win), MPI_Barrier(WORLD);
    CHECK_BYTES(memory, wanted, sizeof memory);
    MPI_Win_free(&win);
}

CASE(a_place_in_a_file_that_overflows_is_refused, 1) {
    MPI_File file;
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CHECK_ERROR(MPI_File_write_at(file, LONG_MAX - 3, one, 1, MPI_DOUBLE, IGNORE), MPI_ERR_ARG, "outside the offsets");
    MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    CHECK_ERROR(MPI_File_read_at(file, WRAPS, one, 1, MPI_DOUBLE, IGNORE), MPI_ERR_ARG, "outside the offsets");
    TOO_MANY(MPI_File_write_c(file, one, WRAPS, MPI_DOUBLE, IGNORE));
    CHECK_ERROR(MPI_File_get_byte_offset(file, WRAPS, &(MPI_Offset){0}), MPI_ERR_ARG, "outside the offsets");
    MPI_File_close(&file);
}

CASE(the_largest_tag_is_the_largest_int, 2) {
    int *bound, found;
    MPI_Status status;
    return_errors(), MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK_EQ(*bound, INT_MAX);
    MPI_Sendrecv(one, 1, MPI_DOUBLE, 1 - rank, INT_MAX, other, 1, MPI_DOUBLE, 1 - rank, MPI_ANY_TAG, WORLD, &status);
    CHECK_EQ(status.MPI_TAG, INT_MAX);
    CHECK_ERROR(MPI_Send(one, 1, MPI_DOUBLE, 0, INT_MIN, WORLD), MPI_ERR_TAG, "tag = -2147483648");
}

CASE(too_many_ranks_are_refused, 1) {
    MPI_Comm inter;
    return_errors();
    CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 65537, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE), MPI_ERR_SPAWN, "from 1 to 65536 ranks");
    CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, INT_MAX, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE), MPI_ERR_SPAWN, "from 1 to 65536 ranks");
}

/* Each level adds one byte, so the type is sent, shipped to a window's owner and freed at its full depth. */
CASE(a_type_nested_twenty_thousand_deep_goes_through_messages_and_windows, 2) {
    enum { DEPTH = 20000 };
    static char out[4 * DEPTH], in[4 * DEPTH], exposed[4 * DEPTH], wanted[4 * DEPTH];
    MPI_Datatype deep, deeper;
    MPI_Win win;
    memset(out, 1, sizeof out), wanted[0] = 1, MPI_Type_dup(MPI_CHAR, &deep);
    for (long level = 1; level < DEPTH; level++, deep = deeper) {
        MPI_Aint place = 3 * level + level * level % 7 % 2;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, place}, (MPI_Datatype[]){deep, MPI_CHAR}, &deeper);
        MPI_Type_free(&deep), wanted[place] = 1;
    }
    MPI_Type_commit(&deep), MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Sendrecv(out, 1, deep, 1 - rank, 0, in, 1, deep, 1 - rank, 0, WORLD, IGNORE);
    MPI_Win_fence(0, win), MPI_Put(out, 1, deep, 1 - rank, 0, 1, deep, win), MPI_Win_fence(0, win);
    CHECK_BYTES(in, wanted, sizeof in), CHECK_BYTES(exposed, wanted, sizeof in);
    MPI_Win_free(&win), MPI_Type_free(&deep);
}

CASE(four_million_requests_fit_and_the_limit_is_an_error, 1) {
    MPI_Request first, last;
    int count = 1, code;
    return_errors(), MPI_Recv_init(one, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, &first);
    while ((code = MPI_Recv_init(one, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, &last)) == MPI_SUCCESS) count++;
    CHECK_EQ(count, 4194303);
    CHECK_ERROR(code, MPI_ERR_NO_MEM, "no room for more than 4194303 requests");
    MPI_Request_free(&first);
    CHECK_EQ(MPI_Recv_init(one, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, &last), MPI_SUCCESS);
}
