/* Point-to-point messages: every protocol, every mode, and the calls that complete requests. */
#include "check.h"

#include <pthread.h>
#include <time.h>

#include "errors.h"
#include "shapes.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static int is_done(MPI_Request request) {
    int done;
    MPI_Request_get_status(request, &done, IGNORE);
    return done;
}

CASE(every_shape_reaches_every_other_expected_or_not, 1, 2, 3) {
    int next = (rank + 1) % size, before = (rank + size - 1) % size;
    static const int sides[] = {1, 7, 33, 70, 150};
    for (int s = 0; s < 5; s++)
        for (int pair = 0; pair < KINDS * KINDS; pair++) {
            struct shape from = shape_of(pair / KINDS, sides[s]), to = shape_of(pair % KINDS, sides[s]);
            int *out = shape_new(&from, rank, 1);
            for (int expected = 0; expected < 2; expected++) {
                int *in = shape_new(&to, 0, 0);
                MPI_Request requests[2];
                MPI_Status statuses[2];
                if (expected) MPI_Irecv(in, 1, to.type, before, pair, WORLD, &requests[0]), MPI_Barrier(WORLD);
                MPI_Isend(out, 1, from.type, next, pair, WORLD, &requests[1]);
                if (!expected) MPI_Probe(before, pair, WORLD, IGNORE), MPI_Irecv(in, 1, to.type, before, pair, WORLD, &requests[0]);
                MPI_Waitall(2, requests, statuses);
                CHECK_EQ(count_of(&statuses[0], MPI_INT), to.count);
                CHECK_SHAPE(&to, in, before, 1);
                free(in);
            }
            free(out), shape_free(&from), shape_free(&to);
        }
}

CASE(contiguous_messages_of_any_size_arrive_whole_or_cut_to_the_buffer, 2, 3) {
    enum { MOST = (32 << 20) + 1 };
    unsigned char *out = malloc(MOST), *in = malloc(MOST + 1);
    for (size_t i = 0; i < MOST; i++) out[i] = i * i % 251;
    return_errors();
    for (int power = 1; power < MOST && rank < 2; power *= 2)
        for (int bytes = power - 1; bytes <= power + 1; bytes++) {
            int room = bytes == power ? bytes / 3 * 2 : bytes;
            MPI_Status status;
            memset(in, 0xff, room + 1);
            int code = MPI_Sendrecv(out, bytes, MPI_BYTE, 1 - rank, 0, in, room, MPI_BYTE, 1 - rank, 0, WORLD, &status);
            CHECK_EQ(check_class_of(code), room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            CHECK(count_of(&status, MPI_BYTE) == room && !memcmp(in, out, room) && in[room] == 0xff);
        }
}

CASE(a_short_message_fills_the_front_of_a_strided_buffer, 1, 2) {
    struct shape shape = shape_of(TRANSPOSED, 100), front = shape;
    int *in = shape_new(&shape, -1, 0), *out = malloc(shape.count * sizeof *out);
    for (size_t i = 0; i < shape.count; i++) out[i] = i;
    front.count = shape.count - 1001;
    MPI_Sendrecv(out, front.count, MPI_INT, size - 1 - rank, 0, in, 1, shape.type, size - 1 - rank, 0, WORLD, IGNORE);
    CHECK_SHAPE(&front, in, 0, 1);
}

CASE(messages_of_mixed_protocols_never_overtake, 2, 5) {
    enum { EACH = 600, MOST = 100000 };
    static int data[MOST + EACH], lengths[] = {1, MOST, 9, 3000, 1, 1, 20000};
    static MPI_Request requests[EACH];
    for (int i = 0; i < MOST + EACH; i++) data[i] = i;
    for (int i = 0; i < EACH && rank > 0; i++)
        (i % 11 ? MPI_Isend : MPI_Issend)(data + i, lengths[i % 7], MPI_INT, 0, i % 3, WORLD, &requests[i]);
    for (int i = 0; i < EACH && rank > 0; i++) MPI_Wait(&requests[i], IGNORE);
    int seen[5] = {0};
    for (int left = EACH * (size - 1); left > 0 && rank == 0; left--) {
        MPI_Status status;
        MPI_Recv(data, MOST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        int i = seen[status.MPI_SOURCE]++, length = lengths[i % 7];
        CHECK(status.MPI_TAG == i % 3 && count_of(&status, MPI_INT) == length);
        CHECK(data[0] == i && data[length - 1] == i + length - 1);
    }
}

CASE(a_synchronous_send_waits_for_its_receive, 2) {
    MPI_Request request;
    if (rank == 0) MPI_Issend(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
    if (rank == 1) MPI_Probe(0, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(!is_done(request));
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Wait(&request, IGNORE);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
}

CASE(buffered_sends_keep_to_their_budget, 2) {
    enum { N = 1 << 18, ROOM = 2 * (4 * N + MPI_BSEND_OVERHEAD) };
    static int data[N];
    static char room[ROOM];
    return_errors();
    if (rank == 0) {
        MPI_Request request;
        CHECK_ERROR(MPI_Bsend(data, N, MPI_INT, 1, 0, WORLD), MPI_ERR_BUFFER, "no buffer is attached");
        MPI_Buffer_attach(room, ROOM);
        MPI_Bsend_init(data, N, MPI_INT, 1, 0, WORLD, &request);
        data[N - 1] = 1, CHECK_EQ(MPI_Bsend(data, N, MPI_INT, 1, 0, WORLD), MPI_SUCCESS);
        data[N - 1] = 2, MPI_Start(&request), MPI_Wait(&request, IGNORE);
        data[N - 1] = 3, CHECK_CLASS(MPI_Start(&request), MPI_ERR_BUFFER);
        MPI_Request_free(&request);
    }
    MPI_Barrier(WORLD);
    for (int i = 1; i <= 2 && rank == 1; i++) MPI_Recv(data, N, MPI_INT, 0, 0, WORLD, IGNORE), CHECK_EQ(data[N - 1], i);
    void *address;
    int bytes;
    if (rank == 0) MPI_Buffer_detach(&address, &bytes), CHECK(address == room && bytes == ROOM);
}

CASE(persistent_requests_outlive_their_type_and_start_again, 1, 2) {
    struct shape shape = shape_of(TRANSPOSED, 90);
    int *out = shape_new(&shape, 0, 0), *in = shape_new(&shape, 0, 0), other = size - 1 - rank;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(in, 1, shape.type, other, 4, WORLD, &requests[0]);
    MPI_Send_init(out, 1, shape.type, other, 4, WORLD, &requests[1]);
    MPI_Type_free(&shape.type);
    return_errors();
    for (int round = 0; round < 3; round++) {
        shape_fill(&shape, out, round + rank, 2);
        MPI_Startall(2, requests);
        CHECK_ERROR(MPI_Start(&requests[0]), MPI_ERR_REQUEST, "active already");
        MPI_Waitall(2, requests, statuses);
        CHECK_SHAPE(&shape, in, round + other, 2);
    }
    MPI_Wait(&requests[0], &statuses[0]);
    CHECK(statuses[0].MPI_SOURCE == MPI_ANY_SOURCE && requests[0] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

CASE(a_cancelled_operation_leaves_no_trace, 1, 2) {
    static int data[1 << 16];
    int other = size - 1 - rank, cancelled, value = -1;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
    MPI_Isend(data, 1 << 16, MPI_INT, other, 2, WORLD, &requests[1]);
    MPI_Issend(data, 1, MPI_INT, other, 2, WORLD, &requests[2]);
    for (int i = 2; i >= 0; i--) MPI_Cancel(&requests[i]);
    MPI_Waitall(3, requests, statuses);
    for (int i = 0; i < 3; i++) MPI_Test_cancelled(&statuses[i], &cancelled), CHECK(cancelled);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, other, 1, data, 1, MPI_INT, other, MPI_ANY_TAG, WORLD, &statuses[0]);
    CHECK(statuses[0].MPI_TAG == 1 && data[0] == other && value == -1);
}

CASE(a_matched_probe_keeps_its_message_from_other_receives, 1) {
    int first = 1, second = 2, got, found;
    MPI_Message message;
    MPI_Status status;
    MPI_Improbe(0, 0, WORLD, &found, &message, &status), CHECK(!found);
    MPI_Send(&first, 1, MPI_INT, 0, 5, WORLD), MPI_Send(&second, 1, MPI_INT, 0, 5, WORLD);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status), CHECK_EQ(status.MPI_TAG, 5);
    MPI_Recv(&got, 1, MPI_INT, 0, 5, WORLD, IGNORE), CHECK_EQ(got, 2);
    MPI_Mrecv(&got, 1, MPI_INT, &message, IGNORE), CHECK(got == 1 && message == MPI_MESSAGE_NULL);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status), CHECK_EQ(message, MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&got, 1, MPI_INT, &message, &status), CHECK_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
}

CASE(any_some_and_all_report_the_right_requests, 1) {
    int values[4], two[2] = {7, 8}, index, flag, done, indices[4];
    MPI_Request requests[4] = {MPI_REQUEST_NULL};
    MPI_Status statuses[4];
    return_errors();
    for (int i = 1; i < 4; i++) MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
    MPI_Testany(4, requests, &index, &flag, IGNORE), CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Send(two, 1, MPI_INT, 0, 2, WORLD);
    MPI_Testall(4, requests, &flag, statuses), CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Request stale = requests[2];
    MPI_Waitany(4, requests, &index, IGNORE), CHECK(index == 2 && requests[2] == MPI_REQUEST_NULL);
    CHECK_ERROR(MPI_Wait(&stale, IGNORE), MPI_ERR_REQUEST, "MPI_Wait: request = 0x");
    MPI_Send(two, 2, MPI_INT, 0, 3, WORLD), MPI_Send(two, 1, MPI_INT, 0, 1, WORLD);
    CHECK_EQ(MPI_Waitsome(4, requests, &done, indices, statuses), MPI_ERR_IN_STATUS);
    CHECK(done == 2 && indices[0] == 1 && indices[1] == 3 && statuses[0].MPI_ERROR == MPI_SUCCESS);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE, "tag 3 has 8 bytes, but the buffer holds 4");
    MPI_Testsome(4, requests, &done, indices, statuses), CHECK_EQ(done, MPI_UNDEFINED);
    MPI_Waitany(4, requests, &index, &statuses[1]), CHECK(index == MPI_UNDEFINED && statuses[1].MPI_ERROR == MPI_SUCCESS);
}

CASE(replacing_shifts_data_round_a_ring, 3) {
    struct shape shape = shape_of(RECORDS, 120);
    int *data = shape_new(&shape, rank, 3);
    MPI_Sendrecv_replace(data, 1, shape.type, (rank + 1) % 3, 0, (rank + 2) % 3, 0, WORLD, IGNORE);
    CHECK_SHAPE(&shape, data, (rank + 2) % 3, 3);
}

CASE(a_freed_send_still_arrives, 2) {
    static int data[1 << 20];
    MPI_Request request;
    if (rank == 0) data[99999] = 5, MPI_Isend(data, 1 << 20, MPI_INT, 1, 0, WORLD, &request), MPI_Request_free(&request);
    if (rank == 1) usleep(20000), MPI_Recv(data, 1 << 20, MPI_INT, 0, 0, WORLD, IGNORE), CHECK_EQ(data[99999], 5);
}

CASE(bad_arguments_are_named, 1) {
    return_errors();
    CHECK_ERROR(MPI_Send(&rank, 1, MPI_INT, 1, 0, WORLD), MPI_ERR_RANK, "MPI_Send: dest = 1");
    CHECK_ERROR(MPI_Send(&rank, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "tag = -1");
    CHECK_ERROR(MPI_Recv(NULL, 1, MPI_INT, 0, 0, WORLD, IGNORE), MPI_ERR_BUFFER, "MPI_Recv: buf = NULL");
    CHECK_ERROR(MPI_Recv(&rank, -4, MPI_INT, 0, 0, WORLD, IGNORE), MPI_ERR_COUNT, "count = -4");
    CHECK_ERROR(MPI_Free_mem(&rank), MPI_ERR_BASE, "is not from MPI_Alloc_mem");
}

static int query(void *calls, MPI_Status *status) { return ((int *)calls)[0]++, status->MPI_TAG = 9, MPI_SUCCESS; }
static int release(void *calls) { return ((int *)calls)[1]++, MPI_SUCCESS; }
static int cancel(void *calls, int complete) { return ((int *)calls)[2] += 1 + complete, MPI_SUCCESS; }

CASE(a_generalized_request_calls_back_in_order, 1) {
    int calls[3] = {0};
    MPI_Request request, copy;
    MPI_Status status;
    MPI_Grequest_start(query, release, cancel, calls, &request);
    MPI_Cancel(&request), CHECK(!is_done(request));
    MPI_Grequest_complete(request), MPI_Wait(&request, &status);
    CHECK(status.MPI_TAG == 9 && calls[0] == 1 && calls[1] == 1 && calls[2] == 1);
    MPI_Grequest_start(query, release, cancel, calls, &request), copy = request;
    MPI_Request_free(&request), CHECK_EQ(calls[1], 1);
    MPI_Grequest_complete(copy), CHECK_EQ(calls[1], 2);
}

static void *ping_pong(void *tag) {
    int length = 1 << 5 * (intptr_t)tag, *data = calloc(length, sizeof *data);
    for (int round = 0; round < 200; round++) {
        if (round % 2 == rank) data[length - 1]++, MPI_Send(data, length, MPI_INT, 1 - rank, (intptr_t)tag, WORLD);
        else MPI_Recv(data, length, MPI_INT, 1 - rank, (intptr_t)tag, WORLD, IGNORE);
        CHECK_EQ(data[length - 1], round + 1);
    }
    return data;
}

BARE_CASE(threads_send_and_receive_at_once, 2) {
    int provided;
    pthread_t threads[4];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided), MPI_Comm_rank(WORLD, &rank);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    for (intptr_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, ping_pong, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}

/* Rank 0 is always the last to come, so each of its collectives finds its message there and never has to wait. */
CASE(a_send_advances_during_calls_that_never_wait, 2, 4) {
    struct shape shape = shape_of(FINE, 900);
    int *data = shape_new(&shape, rank ? 0 : 4, 1), done = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(data, 1, shape.type, size - 1, 0, WORLD, &request);
    if (rank == size - 1) MPI_Irecv(data, 1, shape.type, 0, 0, WORLD, &request);
    for (int round = 0; !done; round++) {
        int arrived = 1;
        CHECK(round < 1500); /* five for each piece of the message */
        if (rank == 0) usleep(300);
        else MPI_Test(&request, &arrived, IGNORE);
        MPI_Allreduce(&arrived, &done, 1, MPI_INT, MPI_LAND, WORLD);
    }
    MPI_Wait(&request, IGNORE);
    if (rank == size - 1) CHECK_SHAPE(&shape, data, 4, 1);
}

CASE(as_in_mpich_no_elements_need_no_type_and_waitall_clears_the_error_field, 1) {
    MPI_Request requests[2];
    MPI_Status statuses[2] = {{.MPI_ERROR = 99}, {.MPI_ERROR = 99}};
    MPI_Recv_init(NULL, 0, MPI_DATATYPE_NULL, 0, 0, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Isend(NULL, 0, MPI_DATATYPE_NULL, 0, 0, WORLD, &requests[0]);
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_SUCCESS);
}

CASE(a_sessions_buffer_serves_only_its_own_communicators, 1) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, twin;
    return_errors();
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "buffered", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_dup(comm, &twin);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    CHECK_EQ(MPI_Bsend(&size, 1, MPI_INT, 0, 0, twin), MPI_SUCCESS);
    CHECK_CLASS(MPI_Bsend(&size, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    MPI_Session_finalize(&session);
}

/* A thread that spins would use about as much processor time as the rank sleeps. Load on the machine adds none. */
CASE(idle_ranks_leave_the_processor_alone, 2) {
    for (int i = 0; i < 5; i++) MPI_Barrier(WORLD);
    clock_t before = clock();
    if (rank == 0) usleep(600000);
    MPI_Barrier(WORLD);
    CHECK(clock() - before < CLOCKS_PER_SEC / 4);
}
