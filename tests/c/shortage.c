/* Calls that find no memory, no descriptor or no room in a file. Each says so, and the job can go on. */
#include "check.h"

#include "errors.h"
#include "traffic.h"

#include <sys/resource.h>

#define WORLD MPI_COMM_WORLD
#define MEBI (1l << 20)

static void limit(int resource, rlim_t value) {
    struct rlimit both;
    getrlimit(resource, &both), both.rlim_cur = value < both.rlim_max ? value : both.rlim_max;
    CHECK_EQ(setrlimit(resource, &both), 0);
}

static void leave_memory(long bytes) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%ld", &pages) == 1);
    fclose(file), limit(RLIMIT_AS, pages * sysconf(_SC_PAGESIZE) + bytes);
}

static void go_on(void) {
    struct party party = party_of(WORLD, 5, 30);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    take_rounds(&party, 2);
}

static MPI_File new_file(const char *key, const char *value) {
    char name[4096];
    int owner = getpid();
    MPI_File file;
    MPI_Info info;
    MPI_Bcast(&owner, 1, MPI_INT, 0, WORLD), MPI_Info_create(&info), MPI_Info_set(info, key, value);
    snprintf(name, sizeof name, "%s/striate-shortage-%d", getenv("TMPDIR") ?: "/tmp", owner);
    CHECK_EQ(MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file), MPI_SUCCESS);
    MPI_Info_free(&info);
    return file;
}

/* Only rank 1 is short, and it is not the one that allocates the window. */
CASE(large_requests_for_memory_are_refused, 2) {
    MPI_Count count = 256 * MEBI;
    char *data = malloc(count), *base;
    MPI_Win win;
    return_errors();
    if (rank == 1) {
        leave_memory(64 * MEBI);
        CHECK_ERROR(MPI_Alloc_mem(count, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM, "more memory than is available");
        CHECK_ERROR(MPI_Sendrecv_replace(data, count, MPI_BYTE, 1, 0, 1, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_NO_MEM, "out of memory");
    }
    CHECK_ERROR(MPI_Win_allocate(count, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, rank ? "ulimit -v" : "rank 1 has no room");
    go_on();
}

CASE(objects_that_are_never_freed_end_in_an_error, 1) {
    enum { MOST = 1 << 20 };
    static int handles[MOST];
    return_errors();
    for (int kind = 0; kind < 3; kind++) {
        int count = 0, code = MPI_SUCCESS;
        leave_memory(16 * MEBI);
        for (; code == MPI_SUCCESS; count++) {
            CHECK(count < MOST);
            if (kind == 0) code = MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &handles[count]);
            if (kind == 1) code = MPI_Type_vector(count + 2, 1, 2, MPI_INT, &handles[count]);
            if (kind == 2) code = MPI_Comm_dup(WORLD, &handles[count]);
        }
        CHECK_ERROR(code, MPI_ERR_NO_MEM, kind ? "out of memory" : "no room for more than");
        CHECK(count > 1000);
        limit(RLIMIT_AS, RLIM_INFINITY);
        for (count--; count-- > 0;) CHECK_EQ((kind == 0 ? MPI_Request_free : kind == 1 ? MPI_Type_free : MPI_Comm_free)(&handles[count]), MPI_SUCCESS);
    }
    go_on();
}

/* The data is sparse, so a buffer is as large as its hint allows. A sieve can be done without. */
CASE(buffers_for_files_that_do_not_fit_are_refused, 2) {
    static char data[1 << 17], zeros[sizeof data];
    MPI_Datatype sparse;
    MPI_Info info;
    MPI_File file = new_file("cb_buffer_size", "1073741824");
    MPI_Info_create(&info), MPI_Info_set(info, "ind_rd_buffer_size", "1073741824");
    MPI_Info_set(info, "romio_cb_read", "enable"), MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Type_create_resized(MPI_BYTE, 0, 4096, &sparse), MPI_Type_commit(&sparse);
    MPI_File_set_size(file, 512 * MEBI), MPI_File_set_view(file, rank, MPI_BYTE, sparse, "native", info);
    leave_memory(64 * MEBI), memset(data, 1, sizeof data);
    CHECK_ERROR(MPI_File_write_at_all(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_MEM, "out of memory");
    CHECK_ERROR(MPI_File_read_at_all(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_MEM, "out of memory");
    memset(data, 1, sizeof data);
    CHECK_EQ(MPI_File_read_at(file, 0, data, 20000, MPI_BYTE, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_BYTES(data, zeros, 20000);
    MPI_Info_free(&info), MPI_File_close(&file);
    go_on();
}

CASE(shared_memory_that_cannot_grow_refuses_only_what_does_not_fit, 3) {
    void *base;
    MPI_Win win;
    return_errors(), limit(RLIMIT_FSIZE, 64 * MEBI);
    CHECK_ERROR(MPI_Win_allocate(32 * MEBI, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, rank ? "rank 0 has no room" : "ulimit -f");
    go_on();
}

CASE(a_file_that_cannot_grow_is_an_error_and_no_signal, 2) {
    static int values[1 << 19];
    limit(RLIMIT_FSIZE, 32 * MEBI);
    MPI_File file = new_file("romio_cb_write", "enable");
    MPI_Offset last = 32 * MEBI - sizeof(int);
    CHECK_EQ(MPI_File_write_at(file, last, values, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_File_write_at(file, last, values, 2, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "ulimit -f");
    CHECK_ERROR(MPI_File_write_at(file, last, values, 1 << 19, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "ulimit -f");
    CHECK_ERROR(MPI_File_write_at_all(file, last + rank * sizeof(int), values, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "ulimit -f");
    CHECK_ERROR(MPI_File_set_size(file, 33 * MEBI), MPI_ERR_IO, "ulimit -f");
    CHECK_ERROR(MPI_File_preallocate(file, 33 * MEBI), MPI_ERR_IO, "ulimit -f");
    MPI_File_close(&file);
    go_on();
}

/* Messages and windows take no descriptor, so they work throughout. */
CASE(calls_that_need_a_descriptor_say_when_there_is_none, 3) {
    char port[MPI_MAX_PORT_NAME];
    struct party party = party_of(WORLD, 1, 30);
    MPI_File file;
    MPI_Comm inter;
    limit(RLIMIT_NOFILE, 3);
    for (int round = 0; round < 6; round++) pass_shapes(&party), broadcast_and_sum(&party), use_a_window(&party);
    return_errors();
    CHECK_ERROR(MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_IO, "ulimit -n");
    CHECK_ERROR(MPI_Open_port(MPI_INFO_NULL, port), MPI_ERR_NO_MEM, "ulimit -n");
    CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE), MPI_ERR_NO_MEM, "ulimit -n");
    limit(RLIMIT_NOFILE, 256);
    go_on();
}
