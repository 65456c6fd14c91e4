/* Data through views, by every way of reading and writing, against a model of the file. */
#include "check.h"

#include <sys/resource.h>

#include "file.h"

enum { LENGTH = 6000, UNTOUCHED = 0xee };

static unsigned draw(unsigned *seed, unsigned limit) { return (unsigned)rand_r(seed) % limit; }

/* What any rank writes at an offset, so that ranks may overlap. */
static unsigned char value_at(int offset) { return (unsigned char)(offset % 199 + 1); }

/* A filetype of bytes that tiles the file, and the offsets of those of its bytes that lie below LENGTH. */
struct pattern {
    MPI_Datatype type;
    int displacement, count, offsets[LENGTH];
};

static void draw_pattern(unsigned seed, struct pattern *pattern) {
    static const int scales[] = {2, 9, 70, 900};
    int lengths[40], starts[40], blocks = 1 + draw(&seed, 40), regular = draw(&seed, 2), extent = 0;
    unsigned longest = scales[draw(&seed, 4)], widest = scales[draw(&seed, 4)];
    int length = 1 + draw(&seed, longest), gap = draw(&seed, widest);
    for (int block = 0; block < blocks; block++) {
        starts[block] = extent + (regular ? gap : (int)draw(&seed, widest));
        lengths[block] = regular ? length : (int)draw(&seed, longest) + (block == 0);
        extent = starts[block] + lengths[block];
    }
    extent += draw(&seed, widest);
    pattern->displacement = draw(&seed, 300);
    pattern->count = 0;
    for (int tile = pattern->displacement; tile < LENGTH; tile += extent)
        for (int block = 0; block < blocks; block++)
            for (int at = tile + starts[block]; at < tile + starts[block] + lengths[block] && at < LENGTH; at++)
                pattern->offsets[pattern->count++] = at;
    if (draw(&seed, 8) == 0) pattern->count = 0;
    MPI_Datatype listed;
    MPI_Type_indexed(blocks, lengths, starts, MPI_BYTE, &listed);
    MPI_Type_create_resized(listed, 0, extent, &pattern->type);
    MPI_Type_free(&listed);
}

static void draw_hints(MPI_File file, unsigned *seed) {
    static const char *const switches[] = {"enable", "automatic", "enable", "disable"};
    static const char *const sizes[] = {"37", "256", "1000", "1048576"}, *const counts[] = {"1", "2", "3", "64"};
    set_hint(file, "romio_cb_write", switches[draw(seed, 4)]);
    set_hint(file, "romio_cb_read", switches[draw(seed, 4)]);
    set_hint(file, "romio_ds_read", switches[draw(seed, 4)]);
    set_hint(file, "cb_buffer_size", sizes[draw(seed, 4)]);
    set_hint(file, "ind_rd_buffer_size", sizes[draw(seed, 4)]);
    set_hint(file, "cb_nodes", counts[draw(seed, 4)]);
    if (draw(seed, 2)) set_hint(file, "striping_unit", sizes[draw(seed, 3)]);
    if (draw(seed, 2)) set_hint(file, "striping_factor", counts[draw(seed, 4)]);
}

/* Gives the bytes moved. */
static int transfer(MPI_File file, int writes, unsigned way, int at, void *data, int count, MPI_Datatype type) {
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_File_seek(file, at, MPI_SEEK_SET));
#define CALL(prefix, suffix, ...) \
    OK(writes ? MPI_File_##prefix##write##suffix(file, __VA_ARGS__) \
              : MPI_File_##prefix##read##suffix(file, __VA_ARGS__))
    if (way == 0) CALL(, _at, at, data, count, type, &status);
    if (way == 1) CALL(, _all, data, count, type, &status);
    if (way == 2) CALL(, _at_all_c, at, data, count, type, &status);
    if (way == 3) CALL(i, _all, data, count, type, &request);
    if (way == 4) CALL(i, , data, count, type, &request);
    if (way == 5) CALL(, _all_begin, data, count, type);
    if (way == 5) CALL(, _all_end, data, &status);
    if (request != MPI_REQUEST_NULL) OK(MPI_Wait(&request, &status));
    return count_of(&status, MPI_BYTE);
}

CASE(random_views_write_their_bytes_alone_and_read_up_to_the_end, 1, 2, 3, 5) {
    static struct pattern pattern;
    static unsigned char model[LENGTH], memory[2 * LENGTH], wanted[2 * LENGTH];
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
    enter_folder();
    for (unsigned round = 0, seed = 1; round < 60; round++) {
        MPI_File file;
        memset(model, UNTOUCHED, LENGTH);
        store_data(model, LENGTH);
        OK(MPI_File_open(MPI_COMM_WORLD, draw(&seed, 4) ? "data" : "nfs:data", MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                         MPI_INFO_NULL, &file));
        draw_hints(file, &seed);
        int step = 1 + draw(&seed, 2), skipped = draw(&seed, 2) * draw(&seed, 50);
        MPI_Datatype type = step == 1 ? MPI_BYTE : every_other;
        /* This rank's own comes last. */
        for (int each = 1; each <= size; each++) {
            draw_pattern(round * 100 + (rank + each) % size, &pattern);
            for (int i = skipped; i < pattern.count; i++) model[pattern.offsets[i]] = value_at(pattern.offsets[i]);
            if (each < size) MPI_Type_free(&pattern.type);
        }
        view_through(file, pattern.displacement, MPI_BYTE, pattern.type);
        int count = pattern.count > skipped ? pattern.count - skipped : 0, *offsets = pattern.offsets + skipped;
        for (int i = 0; i < count; i++) memory[i * step] = value_at(offsets[i]);
        CHECK_EQ(transfer(file, 1, draw(&seed, 6), skipped, memory, count, type), count);
        check_data(0, model, LENGTH);

        int end = draw(&seed, 2) ? LENGTH : (int)draw(&seed, LENGTH), present = 0;
        OK(MPI_File_set_size(file, end));
        memset(memory, 0, sizeof memory);
        memset(wanted, 0, sizeof wanted);
        for (; present < count && offsets[present] < end; present++) wanted[present * step] = model[offsets[present]];
        CHECK_EQ(transfer(file, 0, draw(&seed, 6), skipped, memory, count, type), present);
        CHECK_BYTES(memory, wanted, sizeof memory);
        OK(MPI_File_close(&file));
    }
    leave_folder();
}

CASE(an_overlap_as_large_as_a_hole_does_not_fill_it, 2) {
    MPI_File file = open_scratch();
    MPI_Datatype type;
    store_data("..........", 10);
    MPI_Type_indexed(2, (int[]){3, 2}, rank ? (int[]){1, 8} : (int[]){0, 6}, MPI_CHAR, &type);
    view_through(file, 0, MPI_CHAR, type);
    set_hint(file, "romio_cb_write", "enable");
    OK(MPI_File_write_all(file, rank ? "bcdij" : "abcgh", 5, MPI_CHAR, MPI_STATUS_IGNORE));
    check_data(0, "abcd..ghij", 10);
    close_scratch(file);
}

CASE(writers_that_take_no_lock_never_undo_each_other, 3) {
    enum { COUNT = 4000 };
    static int own[COUNT], all[3 * COUNT];
    MPI_File file;
    MPI_Comm team;
    for (int i = 0; i < 3 * COUNT; i++) all[i] = i;
    for (int i = 0; i < COUNT; i++) own[i] = 3 * i + rank;
    enter_folder();
    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, 0, &team);
    OK(MPI_File_open(team, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    view_cyclic(file, 3);
    OK(MPI_File_write_all(file, own, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    check_data(0, all, sizeof all);
    if (rank == 0) OK(MPI_File_delete("ufs:data", MPI_INFO_NULL));
    leave_folder();
}

static long peak_kibibytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

CASE(a_large_cyclic_array_passes_through_a_small_buffer, 2, 3) {
    enum { ROWS = 2501, COLUMNS = 2503 };
    MPI_File file = open_scratch();
    MPI_Datatype type;
    MPI_Type_create_darray(size, rank, 2, (int[]){ROWS, COLUMNS}, (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG, 3}, (int[]){1, size}, MPI_ORDER_C, MPI_INT, &type);
    view_through(file, 0, MPI_INT, type);
    int *all = malloc(sizeof(int[ROWS][COLUMNS])), *own = malloc(sizeof(int[ROWS][COLUMNS])), count = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        all[i] = i;
        if (i % COLUMNS / 3 % size == rank) own[count++] = i;
    }
    long before = peak_kibibytes();
    OK(MPI_File_write_at_all(file, 0, own, count, MPI_INT, MPI_STATUS_IGNORE));
    memset(own, 0, count * sizeof(int));
    OK(MPI_File_read_at_all(file, 0, own, count, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(peak_kibibytes() - before < 7 << 10);
    for (int i = 0, seen = 0; i < ROWS * COLUMNS; i++)
        if (i % COLUMNS / 3 % size == rank) CHECK_EQ(own[seen++], i);
    check_data(0, all, sizeof(int[ROWS][COLUMNS]));
    close_scratch(file);
}

CASE(a_view_of_a_trillion_runs_costs_what_is_moved_through_it, 2) {
    const MPI_Offset far = (5LL << 30) / 8;
    MPI_File file = open_scratch();
    MPI_Datatype type;
    MPI_Offset offset;
    int values[2] = {rank, 2 + rank};
    MPI_Type_vector_c(1LL << 40, 1, 2, MPI_INT, &type);
    view_through(file, 4 * rank, MPI_INT, type);
    OK(MPI_File_write_at_all(file, far, values, 2, MPI_INT, MPI_STATUS_IGNORE));
    check_data(8 * far, (int[]){0, 1, 2, 3}, 16);
    OK(MPI_File_get_byte_offset(file, far + 1, &offset));
    CHECK_EQ(offset, 8 * far + 8 + 4 * rank);
    OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    OK(MPI_File_read_all(file, values, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(values[0], 2 + rank);

    /* Aggregators would take hours over the empty windows between these. */
    MPI_Type_create_hvector(2, 1, 8 * far, MPI_INT, &type);
    view_through(file, 4 * rank, MPI_INT, type);
    set_hint(file, "cb_buffer_size", "4");
    OK(MPI_File_read_all(file, values, 2, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(values[0] == 0 && values[1] == rank);
    close_scratch(file);
}

CASE(views_that_double_back_are_read_in_their_own_order, 2) {
    MPI_File file;
    MPI_Datatype type, column;
    MPI_Status status;
    char got[16] = "";
    enter_folder();
    store_data("abcdefghi", 9);
    OK(MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    set_hint(file, "romio_cb_read", "enable");
    MPI_Type_indexed(3, (int[]){2, 2, 2}, rank ? (int[]){0, 3, 6} : (int[]){0, 1, 1}, MPI_CHAR, &type);
    view_through(file, 0, MPI_CHAR, type);
    OK(MPI_File_read_all(file, got, 6, MPI_CHAR, &status));
    CHECK_BYTES(got, rank ? "abdegh" : "abbcbc", 7);
    /* Tiles that interleave transpose. The fourth column meets the end of the file. */
    MPI_Type_vector(3, 1, 3, MPI_CHAR, &column);
    MPI_Type_create_resized(column, 0, 1, &type);
    view_through(file, 0, MPI_CHAR, type);
    OK(MPI_File_read_all(file, got, 15, MPI_CHAR, &status));
    CHECK_EQ(count_of(&status, MPI_CHAR), 11);
    CHECK_BYTES(got, "adgbehcfidg", 12);
    close_scratch(file);
}

/* What the kernel has counted for this process. */
static long counted(const char *what) {
    char name[32];
    long value;
    FILE *counters = fopen("/proc/self/io", "r");
    do CHECK(counters && fscanf(counters, "%31[^:]: %ld ", name, &value) == 2);
    while (strcmp(name, what) != 0);
    fclose(counters);
    return value;
}

CASE(an_aggregator_reads_a_few_far_runs_and_not_the_window_between, 2) {
    enum { COUNT = 6, APART = 1 << 15 };
    static int all[COUNT * APART];
    MPI_File file = open_scratch();
    int got[COUNT];
    for (int i = 0; i < COUNT * APART; i++) all[i] = i;
    store_data(all, sizeof all);
    view_cyclic(file, APART);
    long before = counted("rchar");
    OK(MPI_File_read_all(file, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(counted("rchar") - before < APART);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(got[i], i * APART + rank);
    close_scratch(file);
}

CASE(close_runs_are_read_in_a_few_calls, 1) {
    enum { COUNT = 200000 };
    static int all[3 * COUNT], got[COUNT];
    MPI_File file = open_scratch();
    for (int i = 0; i < 3 * COUNT; i++) all[i] = i;
    store_data(all, sizeof all);
    view_cyclic(file, 3);
    long before = counted("syscr");
    OK(MPI_File_read(file, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(counted("syscr") - before < 20);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(got[i], 3 * i);
    close_scratch(file);
}
