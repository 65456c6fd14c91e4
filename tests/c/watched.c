/* Programs for verbose lines, and programs that wait without being wrong for certain. */
#include "check.h"
#include <pthread.h>

static int data[1 << 16];

static MPI_T_pvar_session session;

static MPI_T_pvar_handle start_counter(const char *name) {
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);
    return handle;
}

static unsigned long long counter(MPI_T_pvar_handle handle) {
    unsigned long long value;
    MPI_T_pvar_read(session, handle, &value);
    return value;
}

CASE(one_of_each_between_two_pcontrols, 2) {
    int level;
    MPI_Win win;
    MPI_Datatype column;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle sends = start_counter("sends"), bytes = start_counter("send_bytes");
    MPI_Type_vector(128, 4, 256, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    MPI_Pcontrol(rank == 0);
    if (rank == 0) MPI_Send(data, 1, column, 1, 7, MPI_COMM_WORLD); /* send */
    else MPI_Recv(data, 1, column, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Bcast(data, 10, MPI_INT, 0, MPI_COMM_WORLD); /* bcast */
    MPI_Put(data + 40000, 512, MPI_INT, 1 - rank, 0, 1, column, win); /* put */
    MPI_Pcontrol(0);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Type_free(&column);
    printf("%llu sends of %llu bytes\n", counter(sends), counter(bytes));
}

/* Rank 1 is outside MPI until its input ends. */
CASE(one_rank_computes, 2) {
    if (rank == 1) while (getchar() != EOF) {}
    if (rank == 1) MPI_Send(data, 1, MPI_INT, 0, 8, MPI_COMM_WORLD);
    else MPI_Recv(data, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* waits */
}

static void *send_when_input_ends(void *unused) {
    while (getchar() != EOF) {}
    MPI_Send(data, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return unused;
}

/* Both main threads wait, and only a second thread of rank 0 can end that. */
BARE_CASE(a_thread_may_yet_send, 2) {
    int provided;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) pthread_create(&thread, NULL, send_when_input_ends, NULL);
    MPI_Recv(data + 1, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    else pthread_join(thread, NULL);
    MPI_Finalize();
}

/* Under the checker, the first send is held back while its receiver polls for the second. */
CASE(a_receiver_polls_for_the_second_message, 2) {
    for (int round = 0, flag = 0; round < 20; round++, flag = 0) {
        for (int tag = 0; tag < 2 && rank == 0; tag++) MPI_Send(data, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
        while (rank == 1 && !flag) MPI_Iprobe(0, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE), usleep(100);
        for (int tag = 0; tag < 2 && rank == 1; tag++) MPI_Recv(data, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Ranks 0 and 1 wait for each other while rank 2 stays outside MPI. */
CASE(two_of_three_are_deadlocked, 3) {
    if (rank == 2) pause();
    printf("rank %d is about to wait\n", rank);
    MPI_Recv(data, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
