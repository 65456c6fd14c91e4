/* Pointers, modes, sizes, hints, requests, atomicity and threads. */
#include "check.h"

#include <pthread.h>
#include <sys/stat.h>

#include "file.h"

#define GET(call, file) get_offset(MPI_File_get_##call, file)

static MPI_Offset get_offset(int (*call)(MPI_File, MPI_Offset *), MPI_File file) {
    MPI_Offset offset;
    OK(call(file, &offset));
    return offset;
}

CASE(a_pointer_counts_etypes_and_moves_by_what_was_asked_for, 1) {
    MPI_File file = open_scratch();
    MPI_Status status;
    MPI_Datatype etype, filetype;
    MPI_Offset displacement;
    char datarep[MPI_MAX_DATAREP_STRING];
    int values[4], bytes;
    store_data((int[]){0, 1, 2, 3, 4, 5, 6}, 28);
    view_cyclic(file, 3);
    OK(MPI_File_seek(file, -2, MPI_SEEK_END));
    CHECK_EQ(GET(position, file), 1);
    OK(MPI_File_read(file, values, 4, MPI_INT, &status));
    CHECK(count_of(&status, MPI_INT) == 2 && values[0] == 3 && values[1] == 6);
    OK(MPI_File_seek(file, -1, MPI_SEEK_CUR));
    CHECK_EQ(GET(position, file), 4);
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, datarep));
    MPI_Type_size(filetype, &bytes);
    CHECK(displacement == 0 && etype == MPI_INT && bytes == 4 && strcmp(datarep, "native") == 0);
    view_through(file, 8, etype, filetype);
    CHECK_EQ(GET(position, file), 0);
    close_scratch(file);
}

CASE(shared_writes_take_turns_and_ordered_ones_follow_them_by_rank, 1, 4) {
    enum { EACH = 200 };
    MPI_File file = open_scratch();
    MPI_Request request;
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < EACH; i++) {
        OK(MPI_File_iwrite_shared(file, &(int){rank * EACH + i}, 1, MPI_INT, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    OK(MPI_File_write_ordered(file, (int[]){rank, rank, rank}, rank, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(GET(position_shared, file), size * EACH + size * (size - 1) / 2);
    check_data(size * EACH * 4, (int[]){1, 2, 2, 3, 3, 3}, size * (size - 1) * 2);
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    int seen[4 * EACH] = {0};
    for (int i = 0, value; i < EACH; i++) {
        OK(MPI_File_read_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
        seen[value]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, size * EACH, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < size * EACH; i++) CHECK_EQ(seen[i], 1);
    close_scratch(file);
}

CASE(a_sequential_file_is_appended_to_through_its_shared_pointer, 2) {
    MPI_File file;
    enter_folder();
    store_data("head", 4);
    int mode = MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE;
    OK(MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file));
    OK(MPI_File_write_ordered(file, "ab" + rank, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT, "native", MPI_INFO_NULL));
    OK(MPI_File_write_ordered_begin(file, "cdef" + 2 * rank, 1, MPI_SHORT));
    OK(MPI_File_write_ordered_end(file, NULL, MPI_STATUS_IGNORE));
    check_data(0, "headabcdef", 10);
    CHECK_CLASS(MPI_File_write(file, "xx", 1, MPI_SHORT, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    /* The name no longer leads to the file that is to be deleted. */
    CHECK_EQ(chdir("/"), 0);
    close_scratch(file);
}

CASE(preallocating_keeps_the_data_and_never_shrinks, 2) {
    MPI_File file = open_scratch();
    store_data("abc", 3);
    OK(MPI_File_preallocate(file, 0));
    OK(MPI_File_preallocate(file, 5));
    OK(MPI_File_preallocate(file, 2));
    OK(MPI_File_sync(file));
    check_data(0, "abc\0\0", 5);
    OK(MPI_File_set_size(file, 2));
    CHECK_EQ(GET(size, file), 2);
    close_scratch(file);
}

static void check_hint(MPI_File file, const char *key, const char *wanted) {
    MPI_Info info;
    char value[64] = "";
    int flag;
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    if (strcmp(value, wanted) != 0) FAIL("%s is \"%s\", not \"%s\"", key, value, wanted);
    MPI_Info_free(&info);
}

CASE(the_first_rank_s_hints_count_and_malformed_ones_do_not, 2) {
    MPI_File file;
    MPI_Info info;
    struct stat status;
    enter_folder();
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "striping_unit", rank ? "1" : " 65536 ");
    MPI_Info_set(info, "cb_nodes", "-3");
    OK(MPI_File_open(MPI_COMM_WORLD, "ufs:data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info,
                     &file));
    CHECK(stat("data", &status) == 0 && (status.st_mode & 0777) == 0600);
    check_hint(file, "cb_buffer_size", "65536");
    check_hint(file, "cb_nodes", "2");
    set_hint(file, "cb_buffer_size", "4096");
    set_hint(file, "cb_buffer_size", "lots");
    check_hint(file, "cb_buffer_size", "4096");
    check_hint(file, "striping_unit", "65536");
    close_scratch(file);
}

CASE(nonblocking_collectives_start_without_the_others_and_end_in_any_order, 3) {
    enum { CALLS = 8, COUNT = 500 };
    static int own[CALLS * COUNT], all[3 * CALLS * COUNT];
    MPI_File file = open_scratch();
    MPI_Request requests[CALLS];
    for (int i = 0; i < 3 * CALLS * COUNT; i++) all[i] = i;
    for (int i = 0; i < CALLS * COUNT; i++) own[i] = 3 * i + rank;
    view_cyclic(file, 3);
    set_hint(file, "cb_buffer_size", "1000");
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < CALLS - 1; i++) OK(MPI_File_iwrite_all(file, own + i * COUNT, COUNT, MPI_INT, &requests[i]));
    if (rank < 2) MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    OK(MPI_File_write_all(file, own + (CALLS - 1) * COUNT, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    /* Rank 0 does its part from inside a call on something else. */
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < CALLS - 1; i++)
        for (int done = 0; !done;) OK(MPI_Test(&requests[rank == 1 ? CALLS - 2 - i : i], &done, MPI_STATUS_IGNORE));
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    check_data(0, all, sizeof all);
    close_scratch(file);
}

CASE(a_long_nonblocking_write_needs_no_further_call_and_a_freed_one_is_waited_for, 1) {
    enum { LONG = 4 << 20 };
    static char data[2 * LONG];
    MPI_File file = open_scratch();
    MPI_Request request;
    MPI_Status status;
    struct stat seen = {0};
    for (int i = 0; i < 2 * LONG; i++) data[i] = (char)(i % 251);
    OK(MPI_File_iwrite(file, data, LONG, MPI_CHAR, &request));
    while (seen.st_size < LONG) CHECK(usleep(1000) == 0 && stat("data", &seen) == 0);
    OK(MPI_Wait(&request, &status));
    CHECK_EQ(count_of(&status, MPI_CHAR), LONG);
    OK(MPI_File_iwrite(file, data + LONG, LONG, MPI_CHAR, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_File_sync(file));
    check_data(0, data, sizeof data);
    close_scratch(file);
}

enum { THREADS = 2, RUNS = 300 };

/* Writes one value to all runs, and checks that it never reads a mixture. */
static void *write_and_read_whole(void *file) {
    static _Atomic int serial;
    int values[RUNS];
    for (int round = 0; round < 40; round++) {
        for (int i = 0, value = serial++ * size + rank; i < RUNS; i++) values[i] = value;
        OK(MPI_File_write_at(*(MPI_File *)file, 0, values, RUNS, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(*(MPI_File *)file, 0, values, RUNS, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < RUNS; i++) CHECK_EQ(values[i], values[0]);
    }
    return NULL;
}

static void *write_at_own_pointer(void *file) {
    for (int i = 0; i < RUNS; i++) OK(MPI_File_write(*(MPI_File *)file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    return NULL;
}

static void on_threads(void *(*work)(void *), MPI_File file) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_create(&threads[i], NULL, work, &file), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

BARE_CASE(atomic_accesses_of_ranks_and_threads_never_mix, 3) {
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File file = open_scratch();
    MPI_Datatype type;
    on_threads(write_at_own_pointer, file);
    CHECK_EQ(GET(position, file), THREADS * RUNS);
    MPI_Type_vector(RUNS, 1, 2, MPI_INT, &type);
    view_through(file, 0, MPI_INT, type);
    OK(MPI_File_set_atomicity(file, 1));
    on_threads(write_and_read_whole, file);
    close_scratch(file);
    MPI_Finalize();
}

CASE(a_slow_access_is_no_deadlock, 1, 2) {
    enum { BYTES = 2 << 20 };
    MPI_File file = open_scratch();
    OK(MPI_File_set_atomicity(file, 1));
    if (rank == 0) {
        /* Another program holds a lock on the file, for longer than a deadlock is left alone. */
        int descriptor = open("data", O_RDWR), count;
        CHECK_EQ(fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);
        if (fork() == 0) sleep(3), _exit(0);
        close(descriptor);
        MPI_Request request;
        MPI_Status status;
        char *data = calloc(BYTES, 1);
        OK(MPI_File_iwrite_at(file, 0, data, BYTES, MPI_BYTE, &request));
        OK(MPI_Wait(&request, &status));
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK_EQ(count, BYTES);
        free(data);
    }
    close_scratch(file);
}
