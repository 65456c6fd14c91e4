/* external32 and the program's own representations. */
#include "check.h"

#include <stddef.h>

#include "file.h"

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent;
    OK(MPI_File_get_type_extent(file, type, &extent));
    return extent;
}

CASE(external32_scales_views_to_its_own_widths, 2) {
    MPI_File file = open_scratch();
    MPI_Datatype type;
    MPI_Status status;
    long values[3] = {rank ? -2 : 1, 0x01020304 + rank, 7};
    MPI_Type_create_subarray(1, (int[]){2}, (int[]){1}, &rank, MPI_ORDER_C, MPI_LONG, &type);
    MPI_Type_commit(&type);
    OK(MPI_File_set_view(file, 0, MPI_LONG, type, "external32", MPI_INFO_NULL));
    CHECK(extent_in(file, type) == 8 && extent_in(file, MPI_SHORT_INT) == 6);
    OK(MPI_File_write_all(file, values, 2, MPI_LONG, &status));
    CHECK_EQ(count_of(&status, MPI_LONG), 2);
    check_data(0, "\0\0\0\1\xff\xff\xff\xfe\1\2\3\4\1\2\3\5", 16);
    /* The end cuts rank 1's second element. */
    OK(MPI_File_set_size(file, 14));
    memset(values, 0, sizeof values);
    OK(MPI_File_read_at_all(file, 0, values, 3, MPI_LONG, &status));
    CHECK_EQ(count_of(&status, MPI_LONG), 2 - rank);
    CHECK(values[0] == (rank ? -2 : 1) && values[1] == (rank ? 0 : 0x01020304) && values[2] == 0);
    close_scratch(file);
}

struct record {
    char flag;
    double value;
};

CASE(ranks_convert_unequal_amounts_in_passes_that_cut_their_records, 2) {
    MPI_File file = open_scratch();
    MPI_Datatype one, all, spaced;
    MPI_Request request;
    int count = rank ? 1000 : 1000000;
    struct record *records = calloc(count, sizeof *records);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct record, value)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &one);
    MPI_Type_contiguous(count, one, &all);
    MPI_Type_commit(&all);
    MPI_Type_create_hvector(1000, 9, 18, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    /* Rank 1's records fill the gaps in rank 0's first thousand, which then follow each other. */
    MPI_Datatype filetype = spaced;
    if (rank == 0) {
        MPI_Type_create_struct(2, (int[]){1, 9 * count}, (MPI_Aint[]){0, 18000},
                               (MPI_Datatype[]){spaced, MPI_BYTE}, &filetype);
        MPI_Type_commit(&filetype);
    }
    OK(MPI_File_set_view(file, 9 * rank, MPI_BYTE, filetype, "external32", MPI_INFO_NULL));
    for (int i = 0; i < count; i++) records[i] = (struct record){(char)i, i + rank};
    OK(MPI_File_iwrite_all(file, records, 1, all, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check_data(9 * 1000999, "\x3f\x41\x2e\x84\x7e\0\0\0\0", 9);
    memset(records, 0, count * sizeof *records);
    OK(MPI_File_read_at_all(file, 0, records, 1, all, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++) CHECK(records[i].flag == (char)i && records[i].value == i + rank);
    close_scratch(file);
}

/* Ints as seven decimal digits. */
enum { DIGITS = 7 };

static int digits_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    CHECK(state == folder);
    *extent = DIGITS;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_digits(void *values, MPI_Datatype type, int count, void *text, MPI_Offset position, void *state) {
    int bytes;
    CHECK(state == folder && MPI_Type_size(type, &bytes) == MPI_SUCCESS);
    for (int i = 0; i < count; i++) {
        int value = ((int *)values)[position + i];
        if (value < 0) return MPI_ERR_ARG;
        for (int digit = DIGITS; digit-- > 0; value /= 10)
            ((char *)text)[i * DIGITS + digit] = (char)('0' + value % 10);
    }
    return MPI_SUCCESS;
}

static int read_digits(void *values, MPI_Datatype type, int count, void *text, MPI_Offset position, void *state) {
    CHECK(type == MPI_INT && state == folder);
    for (int i = 0; i < count; i++) {
        int value = 0;
        for (int digit = 0; digit < DIGITS; digit++) value = 10 * value + ((char *)text)[i * DIGITS + digit] - '0';
        ((int *)values)[position + i] = value;
    }
    return MPI_SUCCESS;
}

CASE(the_program_s_functions_convert_and_their_failure_reaches_all_ranks, 2) {
    enum { COUNT = 700000 };
    static int values[COUNT];
    MPI_File file = open_scratch();
    MPI_Datatype pair;
    MPI_Request request;
    OK(MPI_Register_datarep("digits", read_digits, write_digits, digits_extent, folder));
    CHECK_CLASS(MPI_Register_datarep_c("digits", NULL, NULL, digits_extent, NULL), MPI_ERR_DUP_DATAREP);
    CHECK_CLASS(MPI_Register_datarep("native", NULL, NULL, digits_extent, NULL), MPI_ERR_DUP_DATAREP);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "words", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_Datatype known_to_one = rank ? MPI_FLOAT : MPI_INT;
    CHECK_CLASS(MPI_File_set_view(file, 0, known_to_one, known_to_one, "digits", MPI_INFO_NULL), MPI_ERR_CONVERSION);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "digits", MPI_INFO_NULL));
    for (int i = 0; i < COUNT; i++) values[i] = rank * COUNT + i;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    OK(MPI_File_iwrite_at_all(file, rank * COUNT, values, COUNT / 2, pair, &request));
    MPI_Type_free(&pair);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    check_data((2 * COUNT - 2) * DIGITS, "13999981399999", 2 * DIGITS);
    OK(MPI_File_read_at(file, 5, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < COUNT; i++) CHECK_EQ(values[i], 5 + i);
    CHECK_CLASS(MPI_File_write_all(file, &(int){-rank}, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
    close_scratch(file);
}
