/* Partitioned messages. */
#include "check.h"
#include "errors.h"

/* Sends `total` ints in `sent` partitions to a receiver with `received`, backwards and three times over. */
static void transfer(int total, int sent, int received) {
    int *data = calloc(total + 1, sizeof(int)), parts = rank ? received : sent, count;
    MPI_Request request;
    MPI_Status status;
    if (rank == 0) MPI_Psend_init(data, parts, total / parts, MPI_INT, 1, 4, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    if (rank == 1) MPI_Precv_init(data, parts, total / parts, MPI_INT, 0, 4, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (int round = 1; round <= 3; round++) {
        MPI_Start(&request);
        for (int part = parts - 1, there = 0; part >= 0; part--, there = 0) {
            while (rank == 1 && !there) MPI_Parrived(request, part, &there);
            for (int at = part * (total / parts); at < (part + 1) * (total / parts); at++)
                if (rank == 0) data[at] = at * round;
                else CHECK_EQ(data[at], at * round);
            if (rank == 0) MPI_Pready(part, request);
        }
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK(rank == 0 || (count == total && status.MPI_SOURCE == 0 && status.MPI_TAG == 4));
    }
    MPI_Request_free(&request);
    free(data);
}

CASE(any_two_cuts_of_a_buffer_agree, 2) {
    static const int shapes[][3] = {{0, 3, 2}, {6, 3, 2}, {6, 1, 6}, {600000, 2, 3}, {30030, 15015, 7}, {6000, 5, 3000}};
    for (size_t at = 0; at < sizeof shapes / sizeof *shapes; at++) transfer(shapes[at][0], shapes[at][1], shapes[at][2]);
}

CASE(a_partition_arrives_before_the_others_are_ready, 1) {
    int out[2] = {5, 6}, in[2] = {0, 0}, there = 0;
    MPI_Request both[2];
    MPI_Psend_init(out, 2, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[0]);
    MPI_Precv_init(in, 2, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    MPI_Pready(1, both[0]);
    while (!there) MPI_Parrived(both[1], 1, &there);
    MPI_Parrived(both[1], 0, &there);
    CHECK(!there && in[0] == 0 && in[1] == 6);
    MPI_Pready_list(1, (int[]){0}, both[0]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    CHECK_EQ(in[0], 5);
}

CASE(an_empty_partition_arrives_only_once_it_is_ready, 1) {
    int there;
    MPI_Request both[2];
    MPI_Psend_init(NULL, 1, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[0]);
    MPI_Precv_init(NULL, 1, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, both);
        MPI_Parrived(both[1], 0, &there);
        CHECK(!there);
        MPI_Pready(0, both[0]);
        MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    }
}

CASE(pairs_form_in_the_order_of_setting_up_and_not_of_starting, 2) {
    int values[2] = {rank ? 0 : 10, rank ? 0 : 20};
    MPI_Request requests[2];
    for (int at = 0; at < 2; at++)
        if (rank == 0) MPI_Psend_init(values + at, 1, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests + at);
        else MPI_Precv_init(values + at, 1, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests + at);
    for (int at = 0; at < 2; at++) {
        MPI_Start(&requests[rank ? at : 1 - at]);
        if (rank == 0) MPI_Pready(0, requests[1 - at]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[0] == 10 && values[1] == 20);
}

CASE(misuse_is_named_and_a_short_buffer_is_not_overrun, 1) {
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, there;
    MPI_Request send, receive;
    return_errors();
    MPI_Psend_init(out, 2, 2, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 1, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST, "has been started");
    MPI_Start(&send);
    MPI_Start(&receive);
    CHECK_ERROR(MPI_Pready(2, send), MPI_ERR_ARG, "there is no partition 2");
    CHECK_ERROR(MPI_Parrived(send, 0, &there), MPI_ERR_REQUEST, "not a receive");
    MPI_Pready_range(0, 1, send);
    CHECK_ERROR(MPI_Pready(1, send), MPI_ERR_ARG, "ready already");
    CHECK_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "16 bytes");
    CHECK(in[0] == 1 && in[1] == 0 && in[2] == 0);
}

CASE(the_null_process_takes_and_gives_at_once, 1) {
    MPI_Request both[2];
    MPI_Status statuses[2];
    MPI_Psend_init(&rank, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[0]);
    MPI_Precv_init(&size, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    MPI_Pready(0, both[0]);
    MPI_Waitall(2, both, statuses);
    CHECK(size == 1 && statuses[1].MPI_SOURCE == MPI_PROC_NULL);
}
