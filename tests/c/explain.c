/* striate_type_explain, and the sizes that `striate explain` must agree with. */
#include "check.h"
#include <striate.h>

CASE(a_type_is_explained_before_it_is_committed, 1) {
    char text[STRIATE_MAX_EXPLANATION];
    MPI_Datatype vector;
    MPI_Type_vector(4, 2, 8, MPI_DOUBLE, &vector);
    CHECK_EQ(striate_type_explain(vector, 1, text, sizeof text), MPI_SUCCESS);
    CHECK(strstr(text, "64 B in 8 elements") && strstr(text, "extent 208 B"));
    CHECK(strstr(text, "4 x 16 B, stride 64") && strstr(text, "128  ##......\n"));
    CHECK_EQ(striate_type_explain(MPI_SHORT_INT, 100, text, sizeof text), MPI_SUCCESS);
    CHECK(strstr(text, "100 x 6 B in 2 blocks, stride 8"));
    MPI_Type_free(&vector);
}

CASE(an_explanation_is_cut_to_fit, 1) {
    char text[] = "xxxxxxx";
    CHECK_EQ(striate_type_explain(MPI_INT, 1, text, 5), MPI_SUCCESS);
    CHECK_BYTES(text, "size\0xx", sizeof text);
}

CASE(bad_arguments_are_errors, 1) {
    char text[8];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(striate_type_explain(MPI_DATATYPE_NULL, 1, text, 8), MPI_ERR_TYPE);
    CHECK_CLASS(striate_type_explain(MPI_INT, -1, text, 8), MPI_ERR_COUNT);
    CHECK_CLASS(striate_type_explain(MPI_INT, 1, NULL, 8), MPI_ERR_ARG);
    CHECK_CLASS(striate_type_explain(MPI_INT, 1, text, -8), MPI_ERR_ARG);
    CHECK(striate_type_explain(MPI_INT, INT64_MAX, text, 8) != MPI_SUCCESS);
}

/* Prints each name with what the library says of two of that type. */
CASE(predefined_types, 1) {
#define SHOW(type) (striate_type_explain(type, 2, text, sizeof text), printf(#type "\n%s\f", text))
    char text[STRIATE_MAX_EXPLANATION];
    SHOW(MPI_CHAR), SHOW(MPI_WCHAR), SHOW(MPI_SHORT), SHOW(MPI_UNSIGNED), SHOW(MPI_LONG), SHOW(MPI_LONG_DOUBLE);
    SHOW(MPI_C_BOOL), SHOW(MPI_LOGICAL), SHOW(MPI_AINT), SHOW(MPI_DOUBLE_PRECISION), SHOW(MPI_COMPLEX);
    SHOW(MPI_C_DOUBLE_COMPLEX), SHOW(MPI_C_LONG_DOUBLE_COMPLEX), SHOW(MPI_FLOAT_INT), SHOW(MPI_DOUBLE_INT);
    SHOW(MPI_LONG_INT), SHOW(MPI_SHORT_INT), SHOW(MPI_LONG_DOUBLE_INT), SHOW(MPI_2INT);
}
