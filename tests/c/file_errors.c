/* Failures of calls on files: their classes, their handlers, and their way to every rank. */
#include "check.h"

#include <signal.h>
#include <sys/resource.h>

#include "errors.h"
#include "file.h"

static int try_open(const char *name, int mode) {
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

CASE(a_failed_open_has_its_class_on_every_rank, 1, 3) {
    char long_name[600] = "";
    MPI_File file = open_scratch();
    CHECK_ERROR(try_open("no/such", MPI_MODE_CREATE | MPI_MODE_WRONLY), MPI_ERR_NO_SUCH_FILE, "\"no/such\"");
    CHECK_ERROR(try_open(rank == size - 1 ? "other" : "data", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "\"other\"");
    CHECK_CLASS(try_open("data", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR), MPI_ERR_FILE_EXISTS);
    CHECK_CLASS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(try_open("", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(try_open(memset(long_name, 'x', sizeof long_name - 1), MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(try_open("data", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("data", MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("data", rank ? MPI_MODE_RDWR : MPI_MODE_RDONLY | MPI_MODE_WRONLY), MPI_ERR_AMODE);
    if (size > 1) CHECK_CLASS(try_open("data", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_delete("other", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    close_scratch(file);
}

CASE(a_full_disk_reaches_the_ranks_that_wrote_nothing, 3) {
    static char data[2 << 20];
    MPI_File file;
    MPI_Request request;
    OK(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    CHECK_ERROR(MPI_File_write(file, data, 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    CHECK_CLASS(MPI_File_write_all(file, data, rank == 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_write_ordered(file, data, rank == 2, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    OK(MPI_File_iwrite_all(file, data, rank == 0, MPI_CHAR, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    OK(MPI_File_iwrite(file, data, sizeof data, MPI_CHAR, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_read_all(file, data, 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    OK(MPI_File_close(&file));
}

CASE(an_aggregator_that_fails_midway_leaves_nobody_waiting, 3) {
    enum { COUNT = 30000, FAR = 1 << 26 };
    static int values[COUNT];
    MPI_File file = open_scratch();
    view_cyclic(file, 3);
    set_hint(file, "cb_buffer_size", "8192");
    /* The library's shared memory counts against the limit too, and stays far below it. */
    signal(SIGXFSZ, SIG_IGN);
    if (rank == 1) CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){12L * FAR + 6 * COUNT, RLIM_INFINITY}), 0);
    CHECK_ERROR(MPI_File_write_at_all(file, FAR, values, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "too large");
    OK(MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    close_scratch(file);
}

static int try_view(MPI_File file, int first, int second) {
    MPI_Datatype type;
    MPI_Type_indexed(2, (int[]){2, 2}, rank ? (int[]){first, second} : (int[]){0, 4}, MPI_INT, &type);
    MPI_Type_commit(&type);
    return MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
}

CASE(one_rank_s_bad_view_or_size_fails_on_all_and_changes_nothing, 2) {
    MPI_File file = open_scratch();
    MPI_Datatype empty;
    MPI_Status status;
    CHECK_ERROR(try_view(file, -1, 4), MPI_ERR_IO, "negative displacement");
    CHECK_ERROR(try_view(file, 4, 0), MPI_ERR_IO, "decrease");
    CHECK_ERROR(try_view(file, 0, 1), MPI_ERR_IO, "overlap");
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_size(file, 10 + rank), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_set_atomicity(file, rank), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_seek_shared(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write_at_all(file, rank ? INT64_MAX : 0, "ab", 2, MPI_CHAR, &status), MPI_ERR_ARG);
    OK(MPI_File_write_at_all(file, rank, "ab" + rank, 1, MPI_CHAR, &status));
    check_data(0, "ab", 2);

    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_ERROR(MPI_File_write_all(file, "abcd", 4 - rank, MPI_CHAR, &status), MPI_ERR_IO, "whole number of etypes");
    CHECK_ERROR(MPI_File_read_all_end(file, NULL, &status), MPI_ERR_IO, "split");
    MPI_Type_contiguous(0, MPI_INT, &empty);
    view_through(file, 0, MPI_INT, empty);
    OK(MPI_File_write_all(file, NULL, 0, MPI_INT, &status));
    CHECK_ERROR(MPI_File_write(file, &rank, 1, MPI_INT, &status), MPI_ERR_IO, "no bytes");
    close_scratch(file);
}

static MPI_File heard_file;
static int heard_class;

static void listen(MPI_File *file, int *code, ...) {
    heard_file = *file;
    heard_class = check_class_of(*code);
}

CASE(files_inherit_the_handler_of_the_null_file, 1) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(listen, &handler);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Errhandler_free(&handler);
    MPI_File file = open_scratch(), closed = file;
    try_open("other", MPI_MODE_RDONLY);
    CHECK(heard_file == MPI_FILE_NULL && heard_class == MPI_ERR_NO_SUCH_FILE);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
    MPI_File_seek(file, -1, MPI_SEEK_SET);
    CHECK(heard_file == file && heard_class == MPI_ERR_ARG);
    CHECK_EQ(unlink("data"), 0);
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_NO_SUCH_FILE);
    CHECK(file == MPI_FILE_NULL && heard_file == closed && heard_class == MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(MPI_File_sync(closed), MPI_ERR_FILE);
    CHECK_CLASS(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);
    leave_folder();
}
