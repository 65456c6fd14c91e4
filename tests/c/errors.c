/* Error handlers, classes, codes and strings. */
#include "check.h"
#include "errors.h"

static int heard_count, heard_code;
static MPI_Comm heard_comm;

static void listen_to_errors(MPI_Comm *comm, int *code, ...) {
    int own_size;
    heard_count++, heard_comm = *comm, heard_code = *code;
    /* A handler may call the library. */
    CHECK_EQ(MPI_Comm_size(*comm, &own_size), MPI_SUCCESS);
}

static void ignore_window_errors(MPI_Win *win, int *code, ...) { (void)win, (void)code; }

CASE(invalid_handles_name_the_call_and_the_argument, 1) {
    MPI_Comm comm, stale;
    int value;
    return_errors();
    CHECK_ERROR(MPI_Comm_rank(MPI_COMM_NULL, &value), MPI_ERR_COMM, "MPI_Comm_rank: comm = MPI_COMM_NULL");
    CHECK_ERROR(MPI_Comm_rank(MPI_INT, &value), MPI_ERR_COMM, "comm = 0x4c000405 is not a valid communicator");
    CHECK_ERROR(MPI_Comm_rank(0, &value), MPI_ERR_COMM, "comm = 0x00000000");
    CHECK_ERROR(MPI_Type_size(MPI_COMM_WORLD, &value), MPI_ERR_TYPE, "MPI_Type_size: datatype = 0x44000000");
    CHECK_ERROR(MPI_Comm_rank(MPI_COMM_WORLD, NULL), MPI_ERR_ARG, "MPI_Comm_rank: rank is a null pointer");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    for (int round = 0; round < 200; round++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        CHECK_ERROR(MPI_Comm_size(stale, &value), MPI_ERR_COMM, "was freed");
        MPI_Comm_free(&comm);
    }
}

CASE(an_error_goes_to_the_handler_of_its_communicator, 2) {
    MPI_Comm comm, child;
    MPI_Errhandler handler, got;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(listen_to_errors, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_get_errhandler(comm, &got);
    CHECK_EQ(got, handler);
    MPI_Errhandler_free(&got), MPI_Errhandler_free(&handler);
    CHECK_EQ(handler, MPI_ERRHANDLER_NULL);

    int code = MPI_Comm_size(comm, NULL);
    CHECK(heard_count == 1 && heard_comm == comm && heard_code == code);
    MPI_Comm_split(comm, 0, 0, &child);
    MPI_Comm_free(&comm);
    CHECK_EQ(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER), MPI_SUCCESS);
    CHECK(heard_count == 2 && heard_comm == child && heard_code == MPI_ERR_OTHER);
    MPI_Comm_free(&child);
}

CASE(an_error_without_an_object_goes_to_self_or_else_world, 1) {
    MPI_Errhandler handler;
    int value;
    MPI_Comm_create_errhandler(listen_to_errors, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Type_size(MPI_DATATYPE_NULL, &value);
    CHECK_EQ(heard_comm, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Type_size(MPI_DATATYPE_NULL, &value);
    CHECK_EQ(heard_comm, MPI_COMM_SELF);
    MPI_Errhandler_free(&handler);
}

CASE(a_handler_must_suit_its_object_and_is_freed_once, 1) {
    MPI_Errhandler handler, copy;
    return_errors();
    MPI_Win_create_errhandler(ignore_window_errors, &handler);
    CHECK_ERROR(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler), MPI_ERR_ARG, "another kind of object");
    copy = handler;
    MPI_Errhandler_free(&handler);
    CHECK_ERROR(MPI_Errhandler_free(&copy), MPI_ERR_ERRHANDLER, "MPI_Errhandler_free: errhandler = ");
    CHECK_ERROR(MPI_Comm_create_errhandler(NULL, &handler), MPI_ERR_ARG, "comm_errhandler_fn is a null pointer");
}

CASE(every_class_is_its_own_class_and_has_a_string, 1) {
    char string[MPI_MAX_ERROR_STRING];
    int length, error_class;
    return_errors();
    for (int code = MPI_SUCCESS; code <= MPI_ERR_ABI; code++) {
        if (code > MPI_ERR_ASSERT && code < MPI_ERR_RMA_RANGE) continue;
        CHECK_EQ(check_class_of(code), code);
        CHECK_EQ(MPI_Error_string(code, string, &length), MPI_SUCCESS);
        CHECK(length > 0 && (size_t)length == strlen(string));
    }
    CHECK_ERROR(MPI_Error_class(-1, &error_class), MPI_ERR_ARG, "errorcode = -1");
}

CASE(an_old_code_keeps_its_class, 1) {
    return_errors();
    int old = MPI_Comm_rank(MPI_COMM_NULL, &rank);
    for (int i = 0; i < 5000; i++) MPI_Comm_rank(MPI_COMM_WORLD, NULL);
    CHECK_ERROR(old, MPI_ERR_COMM, "Bad communicator");
}

CASE(users_add_and_remove_classes_codes_and_strings, 1) {
    int error_class, code, flag, *last;
    return_errors();
    MPI_Add_error_class(&error_class);
    MPI_Add_error_code(error_class, &code);
    MPI_Add_error_string(code, "the mesh is torn");
    CHECK_ERROR(code, error_class, "the mesh is torn");
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(flag && *last == error_class && error_class > MPI_ERR_LASTCODE);
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG, "errorcode = 4 was not added");
    CHECK_ERROR(MPI_Remove_error_class(error_class), MPI_ERR_ARG, "still has codes");
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
    CHECK_EQ(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_class(error_class), MPI_SUCCESS);
    CHECK_ERROR(MPI_Error_class(code, &flag), MPI_ERR_ARG, "is not an error code");
}

CASE(a_function_that_is_not_built_says_its_name, 1) {
    int stream;
    return_errors();
    CHECK_ERROR(MPIX_Stream_create(MPI_INFO_NULL, &stream), MPI_ERR_UNSUPPORTED_OPERATION, "MPIX_Stream_create");
}
