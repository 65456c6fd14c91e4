/* The tool interface and the profiling interface. */
#include "check.h"

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

CASE(a_profiler_sees_the_programs_calls_and_no_others, 2) {
    MPI_Comm twin;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Comm_disconnect(&twin);
    CHECK_EQ(barriers, 1);
}

static MPI_T_cvar_handle control(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    CHECK_EQ(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static MPI_T_pvar_handle meter(MPI_T_pvar_session session, const char *name, int var_class) {
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK_EQ(MPI_T_pvar_get_index(name, var_class, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static long long reading(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return (long long)value;
}

BARE_CASE(settings_can_be_read_always_and_written, 1) {
    char text[256];
    int level, on, off = 0, length = 5;
    setenv("STRIATE_COLL", "bcast=linear", 1);
    CHECK_EQ(MPI_T_cvar_get_num(&on), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_cvar_handle tune = control("STRIATE_TUNE"), stale = tune;
    CHECK(MPI_T_cvar_read(tune, &on) == MPI_SUCCESS && on == 1);
    CHECK(MPI_T_cvar_read(control("STRIATE_COLL"), text) == MPI_SUCCESS && !strcmp(text, "bcast=linear"));
    CHECK_EQ(MPI_T_cvar_write(tune, &off), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_write(control("STRIATE_ISA"), "portable"), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_Init(NULL, NULL);
    CHECK(MPI_T_cvar_read(tune, &on) == MPI_SUCCESS && on == 0);
    MPI_Finalize();
    MPI_T_cvar_get_info(0, text, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    CHECK(length == 5 && !strcmp(text, "STRI"));
    MPI_T_cvar_handle_free(&tune);
    CHECK_EQ(MPI_T_cvar_read(stale, &on), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQ(MPI_T_cvar_get_index("NO_SUCH", &on), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
    CHECK_EQ(MPI_T_source_get_timestamp(0, NULL), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

/* Its test reads what it prints. */
CASE(a_written_setting_steers_new_communicators, 2) {
    int level, on = 1;
    MPI_Comm twin;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_Bcast(&level, 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK_EQ(MPI_T_cvar_write(control("STRIATE_COLL_SHOW"), &on), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_write(control("STRIATE_COLL"), "bcast=linear"), MPI_SUCCESS);
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Bcast(&level, 1, MPI_INT, 0, twin);
}

CASE(counters_follow_the_traffic, 1) {
    char bytes[100] = "";
    int level;
    MPI_Request request;
    MPI_T_pvar_session session;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle sent = meter(session, "eager_bytes_sent", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle early = meter(session, "unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle posted = meter(session, "posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    for (int tag = 0; tag < 4; tag++) {
        if (tag == 1) MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
        if (tag == 3) MPI_T_pvar_stop(session, sent);
        MPI_Send(bytes, sizeof bytes, MPI_CHAR, 0, tag, MPI_COMM_WORLD);
    }
    MPI_Probe(0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(bytes, 1, MPI_CHAR, 0, 9, MPI_COMM_WORLD, &request);
    CHECK(reading(session, sent) == 200 && reading(session, early) == 4 && reading(session, posted) == 1);
    CHECK(MPI_T_pvar_reset(session, sent) == MPI_SUCCESS && reading(session, sent) == 0);
    CHECK_EQ(MPI_T_pvar_reset(session, early), MPI_T_ERR_PVAR_NO_WRITE);
    CHECK_EQ(MPI_T_pvar_stop(session, early), MPI_T_ERR_PVAR_NO_STARTSTOP);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(reading(session, posted), 0);
}
