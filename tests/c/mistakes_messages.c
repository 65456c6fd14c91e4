/* Mistakes in the types, buffers and handles of messages. */
#include "mistakes.h"

#define TYPES "error: the types of a message differ"

MISTAKE(int_received_as_float, 2, TYPES "|sends 4 MPI_INT to rank 1 with tag 5|receives it as 4 MPI_FLOAT") {
    if (rank == 0) MPI_Send(ints, 4, MPI_INT, 1, 5, WORLD); /* here */
    else MPI_Recv(ints, 4, wrong ? MPI_FLOAT : MPI_INT, 0, 5, WORLD, IGNORE); /* here */
}

MISTAKE(large_message_of_another_type, 2, TYPES "|262144 MPI_INT|131072 MPI_DOUBLE") {
    if (rank == 0) MPI_Send(ints, LARGE, MPI_INT, 1, 0, WORLD); /* here */
    else MPI_Recv(ints, wrong ? LARGE / 2 : LARGE, wrong ? MPI_DOUBLE : MPI_INT, 0, 0, WORLD, IGNORE); /* here */
}

MISTAKE(signed_received_as_unsigned_after_it_has_come, 2, TYPES "|MPI_UNSIGNED") {
    if (rank == 0) MPI_Isend(ints, 1, MPI_INT, 1, 0, WORLD, &request); /* here */
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Wait(&request, IGNORE);
    else MPI_Recv(ints, 1, wrong ? MPI_UNSIGNED : MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* here */
}

MISTAKE(fields_in_another_order, 2, TYPES "|3 x {1 MPI_INT, 1 MPI_DOUBLE}|Element 0 is MPI_INT") {
    MPI_Datatype type = wrong && rank ? pair_of(MPI_DOUBLE, MPI_INT) : pair_of(MPI_INT, MPI_DOUBLE);
    if (rank == 0) MPI_Ssend(doubles, 3, type, 1, 0, WORLD); /* here */
    else MPI_Recv(doubles, 3, type, 0, 0, WORLD, IGNORE); /* here */
    MPI_Type_free(&type);
}

MISTAKE(second_field_differs, 2, TYPES "|Element 1 is MPI_FLOAT") {
    MPI_Datatype type = pair_of(MPI_INT, wrong ? MPI_FLOAT : MPI_INT);
    if (rank == 0) MPI_Send(doubles, 2, type, 1, 0, WORLD); /* here */
    else MPI_Recv(ints, 100, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
    MPI_Type_free(&type);
}

MISTAKE(column_of_another_type, 2, TYPES "|8 MPI_DOUBLE|8 MPI_LONG") {
    MPI_Datatype column = column_of(MPI_DOUBLE);
    if (rank == 0) MPI_Send(doubles, 1, column, 1, 0, WORLD); /* here */
    else MPI_Recv(doubles, 8, wrong ? MPI_LONG : MPI_DOUBLE, 0, 0, WORLD, IGNORE); /* here */
    MPI_Type_free(&column);
}

MISTAKE(all_of_a_ring_make_one_mistake, 5, TYPES "|stands for 5 like it, on ranks 0-4|found 1 error") {
    MPI_Datatype in = wrong ? MPI_FLOAT : MPI_INT;
    MPI_Sendrecv(ints, 2, MPI_INT, (rank + 1) % size, 0, more, 2, in, MPI_ANY_SOURCE, 0, WORLD, IGNORE); /* here */
}

MISTAKE(replacing_with_another_type, 2, TYPES) {
    MPI_Sendrecv_replace(ints, 2, wrong && rank ? MPI_FLOAT : MPI_INT, other, 0, other, 0, WORLD, IGNORE); /* here */
}

MISTAKE(persistent_requests_of_two_types, 2, TYPES) {
    if (rank == 0) MPI_Send_init(ints, 2, MPI_INT, 1, 0, WORLD, &request); /* here */
    else MPI_Recv_init(ints, 2, wrong ? MPI_FLOAT : MPI_INT, 0, 0, WORLD, &request); /* here */
    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
        ints[0]++;
    }
    MPI_Request_free(&request);
}

MISTAKE(matched_probe_of_another_type, 2, TYPES) {
    MPI_Message message;
    if (rank == 0) MPI_Send(ints, 2, MPI_INT, 1, 0, WORLD); /* here */
    if (rank == 1) MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
    if (rank == 1) MPI_Mrecv(ints, 2, wrong ? MPI_FLOAT : MPI_INT, &message, IGNORE); /* here */
}

MISTAKE(buffered_sends_of_another_type, 2, TYPES) {
    MPI_Buffer_attach(doubles, 4096);
    MPI_Bsend(ints, 2, MPI_INT, other, 0, WORLD); /* here */
    MPI_Recv(ints, 2, wrong ? MPI_FLOAT : MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

MISTAKE(complex_received_as_reals_where_bytes_would_do, 2, TYPES "|MPI_C_DOUBLE_COMPLEX") {
    if (rank == 0) MPI_Send(doubles, 2, MPI_C_DOUBLE_COMPLEX, 1, 0, WORLD); /* here */
    else MPI_Recv(doubles, 32, wrong ? MPI_DOUBLE : MPI_BYTE, 0, 0, WORLD, IGNORE); /* here */
}

MISTAKE(long_received_as_long_long, 2, "warning: the types of a message differ|stored alike") {
    if (rank == 0) MPI_Send(doubles, 2, MPI_LONG, 1, 0, WORLD); /* here */
    else MPI_Recv(doubles, 2, wrong ? MPI_LONG_LONG : MPI_LONG, 0, 0, WORLD, IGNORE); /* here */
}

MISTAKE(message_is_too_long, 2, "MPI_ERR_TRUNCATE|sends 8 MPI_INT|has room for 4 MPI_INT") {
    if (rank == 0) MPI_Send(ints, 8, MPI_INT, 1, 0, WORLD); /* here */
    if (rank == 1) MPI_Irecv(ints, wrong ? 4 : 9, MPI_INT, 0, 0, WORLD, &request); /* here */
    if (rank == 1) MPI_Wait(&request, IGNORE); /* here */
}

#define CHANGED "error: buffer changed in flight"

static void change_in_flight(int count, MPI_Datatype type, int at) {
    if (rank == 0) ints[at]++;
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Wait(&request, IGNORE);
    else MPI_Recv(ints, count, type, 0, 0, WORLD, IGNORE);
}

MISTAKE(small_send_buffer_changes, 2, CHANGED "|sends 4 MPI_INT") {
    if (rank == 0) MPI_Isend(ints, 4, MPI_INT, 1, 0, WORLD, &request); /* here */
    change_in_flight(4, MPI_INT, wrong ? 3 : 4);
}

MISTAKE(large_send_buffer_changes, 2, CHANGED) {
    if (rank == 0) MPI_Isend(ints, LARGE - 1, MPI_INT, 1, 0, WORLD, &request); /* here */
    change_in_flight(LARGE, MPI_INT, wrong ? LARGE / 3 : LARGE - 1);
}

MISTAKE(column_changes_and_not_its_gaps, 2, CHANGED) {
    MPI_Datatype column = column_of(MPI_INT);
    if (rank == 0) MPI_Issend(ints, 1, column, 1, 0, WORLD, &request); /* here */
    change_in_flight(1, column, wrong ? 16 : 17);
    MPI_Type_free(&column);
}

MISTAKE(persistent_send_buffer_changes, 2, CHANGED) {
    if (rank == 0) MPI_Send_init(ints, 4, MPI_INT, 1, 0, WORLD, &request); /* here */
    ints[0]++;
    if (rank == 0) MPI_Start(&request);
    change_in_flight(4, MPI_INT, wrong ? 0 : 4);
    if (rank == 0) MPI_Request_free(&request);
}

MISTAKE(receive_buffer_is_written_before_the_message, 2, CHANGED "|receives 4 MPI_INT") {
    if (rank == 1) MPI_Irecv(ints, 4, MPI_INT, 0, 0, WORLD, &request); /* here */
    if (wrong) ints[1] = 9;
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Send(ints, 4, MPI_INT, 1, 0, WORLD);
    else MPI_Wait(&request, IGNORE);
}

MISTAKE(receive_buffer_is_written_after_the_message, 2, CHANGED) {
    int flag = 0;
    if (rank == 0) MPI_Ssend(ints, 4, MPI_INT, 1, 0, WORLD);
    if (rank == 0) return;
    MPI_Probe(0, 0, WORLD, IGNORE);
    MPI_Irecv(ints, 4, MPI_INT, 0, 0, WORLD, &request); /* here */
    while (!wrong && !flag) MPI_Request_get_status(request, &flag, IGNORE);
    ints[1] = 9;
    MPI_Wait(&request, IGNORE);
}

static void answer_two(int count, MPI_Datatype type) {
    MPI_Send(more, count, type, other, 0, WORLD);
    MPI_Send(more, count, type, other, 1, WORLD);
    MPI_Waitall(2, requests, statuses);
}

MISTAKE(receives_overlap, 2, "error: pending receives share a buffer|at least 4 bytes") {
    MPI_Irecv(ints, 4, MPI_INT, other, 0, WORLD, &requests[0]); /* here */
    MPI_Irecv(ints + (wrong ? 3 : 4), 4, MPI_INT, other, 1, WORLD, &requests[1]); /* here */
    answer_two(4, MPI_INT);
}

MISTAKE(columns_coincide_and_do_not_just_interleave, 2, "error: pending receives share a buffer") {
    MPI_Datatype column = column_of(MPI_INT);
    MPI_Irecv(ints, 1, column, other, 0, WORLD, &requests[0]); /* here */
    MPI_Irecv(ints + (wrong ? 8 : 1), 1, column, other, 1, WORLD, &requests[1]); /* here */
    answer_two(8, MPI_INT);
    MPI_Type_free(&column);
}

MISTAKE(receive_into_a_pending_send, 2, "error: a pending send and receive share a buffer") {
    MPI_Isend(ints, 4, MPI_INT, other, 0, WORLD, &request); /* here */
    MPI_Recv(wrong ? ints : more, 4, MPI_INT, other, 0, WORLD, IGNORE); /* here */
    MPI_Wait(&request, IGNORE);
}

MISTAKE(sendrecv_with_one_buffer, 2, "error: a pending send and receive share a buffer") {
    MPI_Sendrecv(ints, 4, MPI_INT, other, 0, wrong ? ints : more, 4, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

MISTAKE(null_send_buffer, 2, "buf = NULL") {
    if (rank == 0) MPI_Send(NULL, wrong, MPI_INT, 1, 0, WORLD); /* here */
    else MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

MISTAKE(null_receive_buffer, 2, "buf = NULL") {
    if (rank == 0) MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
    else MPI_Recv(wrong ? NULL : ints, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
}

MISTAKE(freed_datatype, 1, "it was freed by MPI_Type_free") {
    MPI_Datatype type = column_of(MPI_INT), copy = type;
    if (wrong) MPI_Type_free(&type); /* here */
    MPI_Sendrecv(ints, 1, copy, 0, 0, more, 8, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
    MPI_Type_free(&type);
}

MISTAKE(freed_communicator, 2, "it was freed by MPI_Comm_free") {
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    copy = comm;
    if (wrong) MPI_Comm_free(&comm); /* here */
    MPI_Barrier(copy); /* here */
    MPI_Comm_free(&comm);
}

MISTAKE(request_is_completed_twice, 2, "names no request") {
    if (rank == 1) MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    if (rank == 1) return;
    MPI_Isend(ints, 1, MPI_INT, 1, 0, WORLD, &request);
    MPI_Request copy = request;
    MPI_Wait(&request, IGNORE);
    MPI_Wait(wrong ? &copy : &request, IGNORE); /* here */
}

MISTAKE(datatype_is_not_committed, 1, "is not committed") {
    MPI_Datatype type;
    MPI_Type_contiguous(2, MPI_INT, &type);
    if (!wrong) MPI_Type_commit(&type);
    MPI_Sendrecv(ints, 1, type, 0, 0, more, 2, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
    MPI_Type_free(&type);
}

MISTAKE(neighbour_past_the_end, 2, "dest = 2 is outside") {
    if (rank == 1) MPI_Send(ints, 1, MPI_INT, wrong ? rank + 1 : MPI_PROC_NULL, 0, WORLD); /* here */
}

MISTAKE(send_is_never_completed, 4, "error: leaked request|ranks 0-3: MPI_Isend") {
    MPI_Isend(ints, 1, MPI_INT, other, 0, WORLD, &request); /* here */
    MPI_Recv(more, 1, MPI_INT, other, 0, WORLD, IGNORE);
    if (!wrong) MPI_Request_free(&request);
}

MISTAKE(receive_is_never_completed, 2, "error: leaked request") {
    MPI_Irecv(ints, 1, MPI_INT, other, 0, WORLD, &request); /* here */
    if (!wrong) MPI_Cancel(&request);
    if (!wrong) MPI_Wait(&request, IGNORE);
}

MISTAKE(message_is_never_received, 2, "error: unreceived message|sends 3 MPI_INT to rank 1 with tag 9|found 1 error") {
    if (rank == 0) MPI_Send(ints, 3, MPI_INT, 1, 9, WORLD); /* here */
    else if (!wrong) MPI_Recv(ints, 3, MPI_INT, 0, 9, WORLD, IGNORE);
}

MISTAKE(message_is_only_probed, 2, "error: unreceived message") {
    if (rank == 0) MPI_Isend(ints, 3, MPI_INT, 1, 9, WORLD, &request); /* here */
    if (rank == 0) MPI_Request_free(&request);
    if (rank == 1) MPI_Probe(0, 9, WORLD, IGNORE);
    if (rank == 1 && !wrong) MPI_Recv(ints, 3, MPI_INT, 0, 9, WORLD, IGNORE);
}

MISTAKE(datatype_is_never_freed, 3, "warning: leaked datatype|ranks 0-2") {
    MPI_Datatype type;
    MPI_Type_contiguous(2, MPI_INT, &type); /* here */
    if (!wrong) MPI_Type_free(&type);
}

MISTAKE(communicator_is_never_freed, 2, "warning: leaked communicator") {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank, 0, &comm); /* here */
    if (!wrong) MPI_Comm_free(&comm);
}

MISTAKE(persistent_request_is_never_freed, 2, "warning: leaked persistent request") {
    MPI_Recv_init(ints, 1, MPI_INT, other, 0, WORLD, &request); /* here */
    if (!wrong) MPI_Request_free(&request);
}
