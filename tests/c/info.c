/* Info objects. */
#include "check.h"
#include "errors.h"

BARE_CASE(info_works_before_init_and_keeps_the_order_of_keys, 1) {
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1], value[16];
    int count, flag, length = sizeof value;
    MPI_Info_create(&info);
    MPI_Info_set(info, "zebra", "1"), MPI_Info_set(info, "gone", "2"), MPI_Info_set(info, "apple", "3");
    MPI_Info_set(info, "zebra", "\xff two ");
    MPI_Info_delete(info, "gone");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    CHECK_EQ(info, MPI_INFO_NULL);
    MPI_Info_get_nkeys(copy, &count);
    CHECK_EQ(count, 2);
    MPI_Info_get_nthkey(copy, 1, key);
    CHECK(!strcmp(key, "apple"));
    MPI_Info_get_string(copy, "zebra", &length, value, &flag);
    CHECK(flag && length == 7 && !strcmp(value, "\xff two "));
    MPI_Info_get(copy, "apple", 15, value, &flag);
    CHECK(flag && !strcmp(value, "3"));
    MPI_Info_free(&copy);
}

CASE(a_short_buffer_gets_the_start_of_a_value, 1) {
    MPI_Info info;
    char value[8] = "#######";
    int flag, length = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    MPI_Info_get_string(info, "key", &length, NULL, &flag);
    CHECK(flag && length == 7);
    length = 3;
    MPI_Info_get_string(info, "key", &length, value, &flag);
    CHECK_BYTES(value, "ab\0####", 8);
    MPI_Info_get(info, "key", 3, value, &flag);
    CHECK_BYTES(value, "abc\0###", 8);
    length = -5;
    MPI_Info_get_valuelen(info, "other", &length, &flag);
    CHECK(!flag && length == -5);
    MPI_Info_free(&info);
}

CASE(the_environment_names_the_command, 2) {
    char value[MPI_MAX_INFO_VAL + 1];
    int flag;
    MPI_Info_get(MPI_INFO_ENV, "command", MPI_MAX_INFO_VAL, value, &flag);
    CHECK(flag && strstr(value, "info"));
}

CASE(bad_keys_and_values_are_refused, 1) {
    MPI_Info info, environment = MPI_INFO_ENV;
    char text[MPI_MAX_INFO_VAL + 2] = {0};
    return_errors();
    MPI_Info_create(&info);
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    CHECK_ERROR(MPI_Info_set(info, text, "v"), MPI_ERR_INFO_KEY, "MPI_Info_set: key = \"xxx");
    CHECK_ERROR(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY, "is empty");
    CHECK_ERROR(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE, "longer than MPI_MAX_INFO_VAL");
    CHECK_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "key = \"absent\"");
    CHECK_ERROR(MPI_Info_get_nthkey(info, 0, text), MPI_ERR_ARG, "n = 0");
    CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "k", "v"), MPI_ERR_INFO, "info = MPI_INFO_NULL");
    CHECK_ERROR(MPI_Info_free(&environment), MPI_ERR_INFO, "cannot be freed");
    MPI_Info_free(&info);
}
