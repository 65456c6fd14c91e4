/* Datatypes through the C interface: constructors, queries, packing and external32. */
#include "check.h"
#include "errors.h"
#include <complex.h>
#include <limits.h>
#include <stddef.h>

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})
#define LENGTH(...) ((int)(sizeof INTS(__VA_ARGS__) / sizeof(int)))

static MPI_Datatype made;
#define MAKE(constructor, ...) (CHECK_EQ(MPI_Type_##constructor(__VA_ARGS__, &made), MPI_SUCCESS), made)

/* One of a type picks these places from an array of ints. */
#define CHECK_PICKS(type, ...) check_picks(type, LENGTH(__VA_ARGS__), INTS(__VA_ARGS__))

static void check_picks(MPI_Datatype type, int count, const int *places) {
    int iota[64], packed[64], position = 0;
    for (int i = 0; i < 64; i++) iota[i] = i;
    MPI_Type_commit(&type);
    MPI_Pack(iota, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK_EQ(position, count * sizeof(int));
    CHECK_BYTES(packed, places, position);
    MPI_Type_free(&type);
}

static int has_bounds(MPI_Datatype type, MPI_Count lb, MPI_Count extent) {
    MPI_Count got_lb, got_extent;
    MPI_Type_get_extent_c(type, &got_lb, &got_extent);
    return got_lb == lb && got_extent == extent;
}

CASE(every_constructor_picks_its_elements, 1) {
    int *cyclic = INTS(MPI_DISTRIBUTE_CYCLIC);
    CHECK_PICKS(MAKE(contiguous, 3, MPI_INT), 0, 1, 2);
    CHECK_PICKS(MAKE(vector, 2, 2, 5, MPI_INT), 0, 1, 5, 6);
    CHECK_PICKS(MAKE(create_hvector_c, 2, 1, 12, MPI_INT), 0, 3);
    CHECK_PICKS(MAKE(indexed, 2, INTS(1, 2), INTS(7, 2), MPI_INT), 7, 2, 3);
    CHECK_PICKS(MAKE(indexed_c, 2, COUNTS(1, 2), COUNTS(7, 2), MPI_INT), 7, 2, 3);
    CHECK_PICKS(MAKE(create_hindexed, 2, INTS(2, 1), AINTS(16, 4), MPI_INT), 4, 5, 1);
    CHECK_PICKS(MAKE(create_indexed_block, 2, 2, INTS(8, 0), MPI_INT), 8, 9, 0, 1);
    CHECK_PICKS(MAKE(create_hindexed_block, 2, 1, AINTS(8, 40), MPI_INT), 2, 10);
    CHECK_PICKS(MAKE(create_struct, 2, INTS(1, 1), AINTS(20, 0), TYPES(MPI_INT, MPI_2INT)), 5, 0, 1);
    CHECK_PICKS(MAKE(create_subarray, 2, INTS(4, 5), INTS(2, 1), INTS(1, 3), MPI_ORDER_C, MPI_INT), 8, 13);
    CHECK_PICKS(MAKE(create_subarray, 2, INTS(4, 5), INTS(2, 1), INTS(1, 3), MPI_ORDER_FORTRAN, MPI_INT), 13, 14);
    CHECK_PICKS(MAKE(create_darray, 2, 1, 1, INTS(7), cyclic, INTS(2), INTS(2), MPI_ORDER_C, MPI_INT), 2, 3, 6);
    CHECK_PICKS(MAKE(contiguous, 2, MAKE(create_resized, MPI_INT, 0, 12)), 0, 3);
    CHECK_PICKS(MAKE(dup, MAKE(hvector, 2, 1, 8, MPI_INT)), 0, 2);
}

CASE(predefined_types_match_c, 1) {
    struct short_int { short value; int index; };
    struct long_double_int { long double value; int index; };
    int bytes;
    MPI_Datatype type;
    CHECK(has_bounds(MPI_LONG, 0, sizeof(long)) && has_bounds(MPI_C_LONG_DOUBLE_COMPLEX, 0, 2 * sizeof(long double)));
    CHECK(has_bounds(MPI_SHORT_INT, 0, sizeof(struct short_int)));
    CHECK(has_bounds(MPI_LONG_DOUBLE_INT, 0, sizeof(struct long_double_int)));
    MPI_Type_size(MPI_DOUBLE_INT, &bytes);
    CHECK_EQ(bytes, 12);
    CHECK(has_bounds(MAKE(create_struct, 2, INTS(1, 1), AINTS(0, 8), TYPES(MPI_DOUBLE, MPI_CHAR)), 0, 16));
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT, &type);
    CHECK_EQ(type, MPI_FLOAT_INT);
    CHECK_EQ(MAKE(match_size, MPI_TYPECLASS_REAL, 8), MPI_REAL8);
}

CASE(markers_set_the_bounds_of_a_struct_and_of_what_is_built_on_it, 1) {
    MPI_Aint bound;
    MPI_Datatype marked = MAKE(struct, 3, INTS(1, 1, 1), AINTS(-3, 0, 6), TYPES(MPI_LB, MPI_INT, MPI_UB));
    CHECK(has_bounds(marked, -3, 9));
    CHECK(has_bounds(MAKE(contiguous, 2, marked), -3, 18));
    MPI_Type_ub(marked, &bound);
    CHECK_EQ(bound, 6);
}

CASE(contents_give_back_the_arguments, 1) {
    MPI_Datatype inner = MAKE(vector, 2, 3, 4, MPI_SHORT), types[2];
    MPI_Datatype outer = MAKE(create_struct, 2, INTS(1, 5), AINTS(64, 0), TYPES(inner, MPI_DOUBLE_INT));
    int ints, aints, count, combiner, values[8];
    MPI_Aint places[2];
    MPI_Type_free(&inner);
    MPI_Type_get_envelope(outer, &ints, &aints, &count, &combiner);
    CHECK(combiner == MPI_COMBINER_STRUCT && ints == 3 && aints == 2 && count == 2);
    MPI_Type_get_contents(outer, 8, 2, 2, values, places, types);
    CHECK(values[0] == 2 && values[2] == 5 && places[0] == 64 && types[1] == MPI_DOUBLE_INT);
    inner = types[0];
    MPI_Type_get_contents(inner, 3, 0, 1, values, NULL, types);
    CHECK(values[0] == 2 && values[1] == 3 && values[2] == 4 && types[0] == MPI_SHORT);
    MPI_Type_free(&inner);
    MPI_Type_get_envelope(MPI_DOUBLE_INT, &ints, &aints, &count, &combiner);
    CHECK_EQ(combiner, MPI_COMBINER_NAMED);

    MPI_Datatype real = MAKE(create_f90_real, 10, MPI_UNDEFINED);
    CHECK(real == MAKE(create_f90_real, 10, MPI_UNDEFINED) && has_bounds(real, 0, 8));
    MPI_Type_get_envelope(real, &ints, &aints, &count, &combiner);
    MPI_Type_get_contents(real, 2, 0, 0, values, NULL, NULL);
    CHECK(combiner == MPI_COMBINER_F90_REAL && values[0] == 10 && values[1] == MPI_UNDEFINED);
}

CASE(large_counts_stay_large, 1) {
    MPI_Datatype huge = MAKE(vector_c, 5000000000, 1, 2, MPI_INT), old;
    MPI_Count bytes, ints, aints, counts, types, values[3];
    int small, combiner;
    return_errors();
    MPI_Type_commit(&huge);
    MPI_Type_size_c(huge, &bytes), MPI_Type_size(huge, &small);
    CHECK(bytes == 20000000000 && small == MPI_UNDEFINED);
    MPI_Type_get_envelope_c(huge, &ints, &aints, &counts, &types, &combiner);
    CHECK(combiner == MPI_COMBINER_VECTOR && ints == 0 && aints == 0 && counts == 3 && types == 1);
    MPI_Type_get_contents_c(huge, 0, 0, 3, 1, NULL, NULL, values, &old);
    CHECK(values[0] == 5000000000 && old == MPI_INT);
    CHECK_ERROR(MPI_Type_get_envelope(huge, &small, &small, &small, &combiner), MPI_ERR_TYPE, "_c");
}

CASE(a_status_counts_whole_items_and_elements, 1) {
    MPI_Datatype mixed = MAKE(create_struct, 2, INTS(2, 1), AINTS(0, 8), TYPES(MPI_SHORT, MPI_DOUBLE));
    MPI_Status status = {0};
    int count;
    MPI_Type_commit(&mixed);
    MPI_Status_set_elements(&status, mixed, 7);
    MPI_Get_count(&status, MPI_BYTE, &count), CHECK_EQ(count, 26);
    MPI_Get_count(&status, mixed, &count), CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, mixed, &count), CHECK_EQ(count, 7);
    MPI_Status_set_elements(&status, MPI_BYTE, 24);
    MPI_Get_count(&status, mixed, &count), CHECK_EQ(count, 2);
    MPI_Get_elements(&status, MPI_DOUBLE_INT, &count), CHECK_EQ(count, 4);
    MPI_Status_set_elements(&status, MPI_BYTE, 0);
    MPI_Get_count(&status, MAKE(contiguous, 0, MPI_INT), &count), CHECK_EQ(count, 0);
}

CASE(absolute_addresses_pack_from_the_bottom, 1) {
    static double far = 2.5;
    int near = 7, position = 0;
    char packed[12];
    MPI_Aint places[2];
    MPI_Get_address(&far, &places[0]), MPI_Get_address(&near, &places[1]);
    CHECK_EQ(MPI_Aint_add(places[0], MPI_Aint_diff(places[1], places[0])), places[1]);
    MPI_Datatype both = MAKE(create_struct, 2, INTS(1, 1), places, TYPES(MPI_DOUBLE, MPI_INT));
    MPI_Type_commit(&both);
    MPI_Pack(MPI_BOTTOM, 1, both, packed, 12, &position, MPI_COMM_SELF);
    far = near = position = 0;
    MPI_Unpack(packed, 12, &position, MPI_BOTTOM, 1, both, MPI_COMM_SELF);
    CHECK(far == 2.5 && near == 7 && position == 12);
}

CASE(external32_is_big_endian_with_fixed_widths, 1) {
    struct record { long number; float complex wave; long double third; short small; } in[2], out[2];
    MPI_Datatype type = MAKE(create_struct, 4, INTS(1, 1, 1, 1),
                             AINTS(0, offsetof(struct record, wave), offsetof(struct record, third),
                                   offsetof(struct record, small)),
                             TYPES(MPI_LONG, MPI_C_FLOAT_COMPLEX, MPI_LONG_DOUBLE, MPI_SHORT));
    unsigned char bytes[60];
    MPI_Aint position = 0, needed;
    in[0] = (struct record){-2, 1 + 2 * I, 1.5L, 0x102};
    in[1] = (struct record){7, -I, -1.0L / 3, -1};
    MPI_Type_commit(&type);
    MPI_Pack_external_size("external32", 2, type, &needed);
    MPI_Pack_external("external32", in, 2, type, bytes, sizeof bytes, &position);
    CHECK(needed == 60 && position == 60);
    CHECK_BYTES(bytes, "\xff\xff\xff\xfe" "\x3f\x80\0\0\x40\0\0\0" "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0" "\1\2", 30);
    position = 0;
    MPI_Unpack_external("external32", bytes, sizeof bytes, &position, out, 2, type);
    for (int i = 0; i < 2; i++)
        CHECK(out[i].number == in[i].number && out[i].wave == in[i].wave && out[i].third == in[i].third &&
              out[i].small == in[i].small);
}

CASE(bad_datatypes_are_refused, 1) {
    MPI_Datatype type = MPI_INT;
    return_errors();
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "MPI_Type_free: datatype = 0x4c000405 is predefined");
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "MPI_Type_contiguous: count = -1");
    CHECK_ERROR(MPI_Type_vector(1, -4, 1, MPI_INT, &type), MPI_ERR_ARG, "blocklength = -4");
    CHECK_ERROR(MPI_Type_indexed(2, INTS(1, -1), INTS(0, 0), MPI_INT, &type), MPI_ERR_ARG,
                "array_of_blocklengths[1] = -1");
    CHECK_ERROR(MPI_Type_create_struct(1, INTS(1), AINTS(0), TYPES(MPI_DATATYPE_NULL), &type), MPI_ERR_TYPE,
                "array_of_types[0] = MPI_DATATYPE_NULL");
    CHECK_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(3), INTS(2), MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG,
                "array_of_starts[0] = 2");
    CHECK_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(1), INTS(0), 3, MPI_INT, &type), MPI_ERR_ARG, "order = 3");
    CHECK_ERROR(MPI_Type_contiguous_c(LLONG_MAX, MPI_INT, &type), MPI_ERR_ARG, "overflows");
    CHECK_EQ(type, MPI_INT);
}

CASE(bad_buffers_are_refused_before_anything_is_written, 1) {
    int data[2] = {1, 2}, packed[2] = {0}, position = 4;
    MPI_Aint external_position = 0;
    MPI_Comm self = MPI_COMM_SELF;
    return_errors();
    CHECK_ERROR(MPI_Pack(data, 2, MPI_INT, packed, 8, &position, self), MPI_ERR_TRUNCATE, "outsize = 8");
    CHECK_ERROR(MPI_Pack(data, -1, MPI_INT, packed, 8, &position, self), MPI_ERR_COUNT, "incount = -1");
    CHECK_ERROR(MPI_Pack(NULL, 1, MPI_INT, packed, 8, &position, self), MPI_ERR_BUFFER, "inbuf = NULL");
    CHECK_ERROR(MPI_Pack(data, 1, MAKE(contiguous, 1, MPI_INT), packed, 8, &position, self), MPI_ERR_TYPE,
                "is not committed");
    CHECK_ERROR(MPI_Unpack(packed, 8, &position, data, 2, MPI_INT, self), MPI_ERR_TRUNCATE, "insize = 8");
    CHECK_ERROR(MPI_Pack_external("big", data, 1, MPI_INT, packed, 8, &external_position), MPI_ERR_UNSUPPORTED_DATAREP,
                "datarep = \"big\"");
    CHECK(position == 4 && packed[1] == 0 && data[0] == 1);
}
