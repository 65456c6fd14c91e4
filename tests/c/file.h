/* A folder of its own for each case, and ways to see a file without MPI. Include it after check.h. */
#ifndef STRIATE_TESTS_FILE_H
#define STRIATE_TESTS_FILE_H

#include <fcntl.h>

#define OK(call) check_success(__FILE__, __LINE__, call)

static char folder[4096];

static inline void check_success(const char *file, int line, int code) {
    char string[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, string, &length);
    if (code != MPI_SUCCESS) check_fail(file, line, "%s", string);
}

static inline void enter_folder(void) {
    snprintf(folder, sizeof folder, "%s/striate-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (rank == 0) CHECK(mkdtemp(folder));
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQ(chdir(folder), 0);
}

/* It fails if any file is left. */
static inline void leave_folder(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) CHECK_EQ(rmdir(folder), 0);
}

/* Opens the file "data" in a new folder, on all ranks. */
static inline MPI_File open_scratch(void) {
    MPI_File file;
    enter_folder();
    OK(MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                     &file));
    return file;
}

static inline void close_scratch(MPI_File file) {
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    leave_folder();
}

static inline void set_hint(MPI_File file, const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

/* Replaces the contents of "data". Collective. */
static inline void store_data(const void *bytes, size_t length) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        int fd = open("data", O_WRONLY | O_CREAT, 0600);
        CHECK_EQ(write(fd, bytes, length), length);
        CHECK_EQ(ftruncate(fd, (off_t)length), 0);
        close(fd);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Checks that "data" ends with these bytes, from `offset` on. Collective. */
static inline void check_data(off_t offset, const void *wanted, size_t length) {
    char *stored = malloc(length + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    int fd = open("data", O_RDONLY);
    CHECK_EQ(pread(fd, stored, length + 1, offset), length);
    CHECK_BYTES(stored, wanted, length);
    close(fd);
    free(stored);
    MPI_Barrier(MPI_COMM_WORLD);
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

/* Sets a view with a type that the caller has no more use for. */
static inline void view_through(MPI_File file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype) {
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, displacement, etype, filetype, "native", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* Shows this rank one int in each `period`. */
static inline void view_cyclic(MPI_File file, int period) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, period * (MPI_Aint)sizeof(int), &spaced);
    view_through(file, rank * (MPI_Offset)sizeof(int), MPI_INT, spaced);
}

#endif
