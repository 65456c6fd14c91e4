/* Attributes, their keys and callbacks, and the names of objects. */
#include "check.h"
#include "errors.h"

static intptr_t deleted[8];
static int deletions, verdict;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    if (verdict == MPI_SUCCESS) deleted[deletions++] = (intptr_t)value;
    return verdict;
}

static int copy_plus_state(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    void *seen;
    MPI_Comm_get_attr(comm, key, &seen, keep);
    CHECK(seen == value);
    *(intptr_t *)copy = (intptr_t)value + (intptr_t)state;
    return verdict;
}

static intptr_t value_of(MPI_Comm comm, int key) {
    void *value;
    int flag;
    MPI_Comm_get_attr(comm, key, &value, &flag);
    return flag ? (intptr_t)value : -1;
}

CASE(dup_copies_and_free_deletes, 2) {
    MPI_Comm comm, copy;
    int added, same, dropped;
    MPI_Comm_create_keyval(copy_plus_state, note_deletion, &added, (void *)100);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &same, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, added, (void *)7), MPI_Comm_set_attr(comm, added, (void *)1);
    MPI_Comm_set_attr(comm, same, (void *)2), MPI_Comm_set_attr(comm, dropped, (void *)3);
    MPI_Comm_dup(comm, &copy);
    CHECK(value_of(copy, added) == 101 && value_of(copy, same) == 2 && value_of(copy, dropped) == -1);
    MPI_Comm_delete_attr(comm, added);
    CHECK_EQ(value_of(comm, added), -1);
    MPI_Comm_free_keyval(&added);
    CHECK_EQ(added, MPI_KEYVAL_INVALID);
    MPI_Comm_free(&comm), MPI_Comm_free(&copy);
    CHECK(deletions == 3 && deleted[0] == 7 && deleted[1] == 1 && deleted[2] == 101);
}

CASE(a_failed_callback_fails_the_call_and_loses_nothing, 2) {
    MPI_Comm comm, copy;
    int key;
    return_errors();
    MPI_Comm_create_keyval(copy_plus_state, note_deletion, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, (void *)5);
    verdict = MPI_ERR_QUOTA;
    CHECK_EQ(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    CHECK_EQ(copy, MPI_COMM_NULL);
    CHECK_EQ(MPI_Comm_free(&comm), MPI_ERR_QUOTA);
    CHECK_EQ(value_of(comm, key), 5);
    verdict = MPI_SUCCESS;
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
}

static int use_mpi_while_finalizing(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    CHECK_EQ(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
    return note_deletion(comm, key, value, state);
}

BARE_CASE(finalize_first_deletes_the_attributes_of_self_newest_first, 2) {
    MPI_Init(NULL, NULL);
    for (intptr_t value = 0; value < 3; value++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_mpi_while_finalizing, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)value);
    }
    MPI_Finalize();
    CHECK(deletions == 3 && deleted[0] == 2 && deleted[2] == 0);
}

CASE(datatypes_carry_attributes, 1) {
    MPI_Datatype copy;
    void *value;
    int key, flag;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_deletion, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, (void *)9);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, key, &value, &flag);
    CHECK(flag && value == (void *)9);
    MPI_Type_free(&copy);
    CHECK_EQ(deletions, 1);
}

CASE(predefined_attributes_can_be_read_but_not_changed, 2) {
    int type_key;
    return_errors();
    CHECK(*(int *)value_of(MPI_COMM_WORLD, MPI_TAG_UB) >= 32767);
    CHECK_EQ(*(int *)value_of(MPI_COMM_WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL, "comm_keyval = ");
    CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, MPI_KEYVAL_INVALID), MPI_ERR_KEYVAL, "MPI_Comm_delete_attr");
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &type_key, NULL);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, type_key, NULL), MPI_ERR_KEYVAL, "not a key for a communicator");
}

CASE(objects_have_names, 1) {
    char name[MPI_MAX_OBJECT_NAME], long_name[300] = {0};
    int length;
    MPI_Comm comm;
    MPI_Comm_get_name(MPI_COMM_SELF, name, &length);
    CHECK(!strcmp(name, "MPI_COMM_SELF") && length == 13);
    MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
    CHECK(!strcmp(name, "MPI_DOUBLE_INT"));
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQ(length, 0);
    MPI_Comm_set_name(comm, memset(long_name, 'n', 299));
    MPI_Comm_get_name(comm, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && name[length] == 0);
    MPI_Comm_free(&comm);
}
