/* Starting and ending MPI, threads, sessions, and what a program can ask about its library. */
#include "check.h"
#include "errors.h"
#include <pthread.h>

BARE_CASE(the_stages_of_a_run_can_be_asked_for, 1, 3) {
    int started, ended, major, minor;
    MPI_Initialized(&started), MPI_Finalized(&ended);
    CHECK(!started && !ended);
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1);
    MPI_Init(NULL, NULL);
    MPI_Initialized(&started), MPI_Finalized(&ended);
    CHECK(started && !ended);
    return_errors();
    CHECK_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "MPI_Init: MPI is already initialised");
    MPI_Finalize();
    MPI_Initialized(&started), MPI_Finalized(&ended);
    CHECK(started && ended);
}

static void *churn_datatypes(void *width) {
    int is_main, bytes;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < 20000; round++) {
        MPI_Datatype type;
        MPI_Type_vector((int)(intptr_t)width, 1, 2, MPI_SHORT, &type);
        MPI_Type_commit(&type);
        MPI_Type_size(type, &bytes);
        CHECK_EQ(bytes, 2 * (intptr_t)width);
        MPI_Type_free(&type);
    }
    return NULL;
}

BARE_CASE(threads_make_and_free_objects_at_once, 1) {
    pthread_t threads[4];
    int provided, is_main;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_Query_thread(&provided), MPI_Is_thread_main(&is_main);
    CHECK(provided == MPI_THREAD_MULTIPLE && is_main);
    for (intptr_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, churn_datatypes, (void *)(i + 1));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}

CASE(the_library_describes_itself_and_its_host, 1) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING], host[256];
    int length;
    MPI_Get_library_version(text, &length);
    CHECK(strstr(text, "Striate " STRIATE_VERSION) && (size_t)length == strlen(text));
    MPI_Get_processor_name(text, &length);
    gethostname(host, sizeof host);
    CHECK(!strcmp(text, host));
    double before = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() - before >= 0.002 && MPI_Wtick() > 0);
    CHECK_EQ(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &length), MPI_SUCCESS);
    CHECK_EQ(length, MPIX_Query_cuda_support());
    CHECK_EQ(MPI_Pcontrol(1, "anything", 2.0), MPI_SUCCESS);
}

CASE(handles_and_statuses_survive_conversion, 1) {
    MPI_Status status = {0}, back;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Count count;
    int cancelled;
    CHECK_EQ(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_SELF)), MPI_COMM_SELF);
    CHECK_EQ(MPI_Type_fromint(MPI_Type_toint(MPI_FLOAT_INT)), MPI_FLOAT_INT);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    MPI_Status_set_tag(&status, 6), MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_c(&status, MPI_DOUBLE, 1LL << 40);
    MPI_Status_c2f(&status, fortran), MPI_Status_f2c(fortran, &back);
    MPI_Get_count_c(&back, MPI_DOUBLE, &count), MPI_Test_cancelled(&back, &cancelled);
    CHECK(fortran[MPI_F_TAG] == 6 && back.MPI_TAG == 6 && count == 1LL << 40 && cancelled);
}

BARE_CASE(a_session_gives_a_communicator_without_init, 1, 3) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    char name[MPI_MAX_PSET_NAME_LEN];
    int sets, length = sizeof name, one = 1, sum, initialized;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    CHECK(sets == 2 && !strcmp(name, "mpi://WORLD"));
    CHECK_ERROR(MPI_Group_from_session_pset(session, "mpi://NONE", &group), MPI_ERR_ARG, "pset_name = \"mpi://NONE\"");
    MPI_Group_from_session_pset(session, name, &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_size(group, &size);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Initialized(&initialized);
    CHECK(sum == size && !initialized);
    MPI_Group_free(&group), MPI_Comm_free(&comm);
    CHECK_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
    CHECK_EQ(session, MPI_SESSION_NULL);
}
