/* Jobs whose ranks die at chosen places. They run under mpiexec --survive, where a failed check would count as one more
 * death, so it aborts instead. */
#include "check.h"

#include <signal.h>
#include <sys/mman.h>

enum { LARGE = 1 << 20 };
static int out[LARGE], in[LARGE];

#define SURE(condition) \
    ((condition) ? 0 : (fprintf(stderr, "line %d: rank %d: %s\n", __LINE__, rank, #condition), MPI_Abort(MPI_COMM_WORLD, 3)))
#define GIVES(call, wanted) SURE(check_class_of(call) == (wanted))
#define FAILS(call) GIVES(call, MPIX_ERR_PROC_FAILED)
#define WORKS(call) GIVES(call, MPI_SUCCESS)

static const MPI_Comm world = MPI_COMM_WORLD;

static void return_errors(void) { MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN); }

/* No collective that came before can fail for this death. */
static void kill_rank(int victim) {
    int flag = 1;
    return_errors();
    MPIX_Comm_agree(world, &flag);
    if (rank == victim) raise(SIGKILL);
}

static int size_of(MPI_Group group) {
    int members;
    MPI_Group_size(group, &members);
    return members;
}

CASE(transfers_with_a_dead_rank_fail_when_completed_and_others_go_on, 3) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int flag;
    if (rank != 1) {
        MPI_Irecv(in, 1, MPI_INT, 1, 0, world, &requests[0]);
        MPI_Issend(out, LARGE, MPI_INT, 1, 0, world, &requests[1]);
        MPI_Irecv(in + 1, 1, MPI_INT, 2 - rank, 0, world, &requests[2]);
    }
    kill_rank(1);
    WORKS(MPI_Send(&rank, 1, MPI_INT, 2 - rank, 0, world));
    GIVES(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    FAILS(statuses[0].MPI_ERROR), FAILS(statuses[1].MPI_ERROR), WORKS(statuses[2].MPI_ERROR);
    SURE(in[1] == 2 - rank && requests[0] == MPI_REQUEST_NULL);
    FAILS(MPI_Send(out, 1, MPI_INT, 1, 0, world));
    FAILS(MPI_Probe(1, 0, world, MPI_STATUS_IGNORE));
    FAILS(MPI_Iprobe(1, 0, world, &flag, MPI_STATUS_IGNORE));
    FAILS(MPI_Sendrecv(out, 1, MPI_INT, 1, 0, in, 1, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE));
    WORKS(MPI_Send_init(out, 1, MPI_INT, 1, 0, world, requests));
    WORKS(MPI_Precv_init(in, 4, 1, MPI_INT, 1, 0, world, MPI_INFO_NULL, requests + 1));
    for (int round = 0; round < 4; round++) {
        WORKS(MPI_Start(requests + round % 2));
        FAILS(MPI_Wait(requests + round % 2, MPI_STATUS_IGNORE));
    }
    MPI_Request_free(requests), MPI_Request_free(requests + 1);
}

CASE(a_message_that_was_cut_short_is_never_received_and_keeps_its_place, 2) {
    MPI_Request request;
    return_errors();
    if (rank == 1) {
        int *unreadable = mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(unreadable + 1024, 4096, PROT_NONE);
        MPI_Ssend(out, 0, MPI_INT, 0, 1, world);
        MPI_Isend(out, LARGE, MPI_INT, 0, 0, world, &request);
        MPI_Send(&rank, 1, MPI_INT, 0, 0, world);
        MPI_Send(unreadable, 4096, MPI_INT, 0, 2, world);
        MPI_Abort(world, 3);
    }
    WORKS(MPI_Recv(in, 0, MPI_INT, 1, 1, world, MPI_STATUS_IGNORE));
    FAILS(MPI_Recv(in, LARGE, MPI_INT, 1, 2, world, MPI_STATUS_IGNORE));
    FAILS(MPI_Recv(in, LARGE, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE));
    int code = MPI_Recv(in, LARGE, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE);
    SURE(code == MPI_SUCCESS ? in[0] == 1 : getenv("STRIATE_TRANSPORT") != NULL);
}

CASE(a_receive_from_any_source_stays_pending_until_the_death_is_acknowledged, 3) {
    MPI_Request request;
    MPI_Group group;
    int flag, count;
    kill_rank(2);
    if (rank == 1) {
        WORKS(MPI_Recv(in, 0, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE));
        WORKS(MPI_Send(&rank, 1, MPI_INT, 0, 0, world));
        return;
    }
    FAILS(MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE));
    FAILS(MPI_Probe(MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE));
    WORKS(MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &request));
    GIVES(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    GIVES(MPI_Test(&request, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    GIVES(MPI_Waitany(1, &request, &count, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    SURE(!flag && count == 0 && request != MPI_REQUEST_NULL);
    SURE(!MPIX_Comm_failure_get_acked(world, &group) && size_of(group) == 0);
    SURE(!MPIX_Comm_get_failed(world, &group) && size_of(group) == 1);
    SURE(!MPIX_Comm_ack_failed(world, 0, &count) && count == 0);
    SURE(!MPIX_Comm_ack_failed(world, 5, &count) && count == 1);
    SURE(!MPIX_Comm_failure_get_acked(world, &group) && size_of(group) == 1);
    WORKS(MPI_Send(out, 0, MPI_INT, 1, 0, world));
    SURE(!MPI_Wait(&request, MPI_STATUS_IGNORE) && in[0] == 1);
}

CASE(every_collective_ends_and_a_shrunk_communicator_works, 2, 5) {
    MPI_Comm comms[6], made;
    MPI_Request request;
    for (int at = 0; at < 6; at++) MPI_Comm_dup(world, comms + at), MPI_Comm_set_errhandler(comms[at], MPI_ERRORS_RETURN);
    kill_rank(0);
    FAILS(MPI_Barrier(comms[0]));
    FAILS(MPI_Allreduce(out, in, LARGE, MPI_INT, MPI_SUM, comms[1]));
    FAILS(MPI_Bcast(in, LARGE, MPI_INT, 0, comms[2]));
    WORKS(MPI_Ialltoall(out, 50000, MPI_INT, in, 50000, MPI_INT, comms[3], &request));
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    FAILS(MPI_Comm_split(comms[4], 0, 0, &made));
    MPI_Win window;
    FAILS(MPI_Win_create(in, 8, 1, MPI_INFO_NULL, comms[5], &window));
    FAILS(MPI_Bcast(in, 1, MPI_INT, 1, comms[0]));
    WORKS(MPIX_Comm_shrink(comms[0], &made));
    WORKS(MPI_Allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, made));
    for (int at = 0; at < size - 1; at++) SURE(in[at] == at + 1);
}

CASE(a_revocation_ends_all_that_is_pending_or_to_come, 4) {
    MPI_Comm comm, shrunk;
    MPI_Request requests[2];
    int flag = ~(1 << rank);
    MPI_Comm_dup(world, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank == 0) SURE(!MPIX_Comm_is_revoked(comm, in) && !in[0] && !usleep(20000) && !MPIX_Comm_revoke(comm));
    if (rank == 1) GIVES(MPI_Send(out, LARGE, MPI_INT, 2, 7, comm), MPIX_ERR_REVOKED);
    if (rank == 2) GIVES(MPI_Recv(in, 1, MPI_INT, 3, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    if (rank == 3) GIVES(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    SURE(!MPIX_Comm_is_revoked(comm, in) && in[0]);
    GIVES(MPI_Send(out, 1, MPI_INT, rank, 0, comm), MPIX_ERR_REVOKED);
    GIVES(MPI_Bcast(out, 1, MPI_INT, rank, comm), MPIX_ERR_REVOKED);
    GIVES(MPI_Comm_dup(comm, &shrunk), MPIX_ERR_REVOKED);
    WORKS(MPIX_Comm_iagree(comm, &flag, requests));
    WORKS(MPIX_Comm_ishrink(comm, &shrunk, requests + 1));
    SURE(!MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) && flag == ~15);
    SURE(!MPI_Allreduce(&rank, in, 1, MPI_INT, MPI_SUM, shrunk) && in[0] == 6);
    WORKS(MPI_Barrier(world));
    MPI_Comm_free(&comm), MPI_Comm_free(&shrunk);
}

CASE(an_agreement_fails_everywhere_until_all_have_acknowledged, 4) {
    kill_rank(0);
    for (int round = 0; round < 3; round++) {
        int flag = ~(1 << rank);
        if (round == 2 || (round == 1 && rank == 1)) MPIX_Comm_failure_ack(world);
        GIVES(MPIX_Comm_agree(world, &flag), round == 2 ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED);
        SURE(flag == ~14);
    }
}

CASE(an_intercommunicator_agrees_and_shrinks, 5) {
    MPI_Comm half, inter, shrunk, merged;
    int flag = ~(1 << rank), remote;
    MPI_Comm_split(world, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, world, 1 - rank % 2, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(half, MPI_ERRORS_RETURN);
    kill_rank(2);
    FAILS(MPI_Intercomm_create(half, 0, world, 1 - rank % 2, 0, &merged));
    FAILS(MPIX_Comm_agree(inter, &flag));
    SURE(flag == (rank % 2 ? ~17 : ~10));
    SURE(!MPIX_Comm_shrink(inter, &shrunk) && !MPI_Comm_remote_size(shrunk, &remote) && remote == 2);
    SURE(!MPI_Intercomm_merge(shrunk, 0, &merged) && !MPI_Allreduce(&rank, in, 1, MPI_INT, MPI_SUM, merged) && in[0] == 8);
}

static void die_with_a_lock(int allocated) {
    MPI_Win window;
    int *base = in, value = 0;
    if (allocated) MPI_Win_allocate(8, 4, MPI_INFO_NULL, world, &base, &window);
    else MPI_Win_create(base, 8, 4, MPI_INFO_NULL, world, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    base[0] = rank;
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    kill_rank(1);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
    WORKS(MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window));
    SURE(!MPI_Get(&value, 1, MPI_INT, 2, 0, 1, MPI_INT, window) && !MPI_Win_unlock(2, window) && value == 2);
    WORKS(MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, window));
    MPI_Get(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    FAILS(MPI_Win_unlock(1, window));
    MPIX_Comm_agree(world, &value);
    if (rank == 0) FAILS(MPI_Win_fence(0, window));
    SURE(!MPI_Win_free(&window) && window == MPI_WIN_NULL);
}

CASE(a_lock_that_a_dead_rank_holds_is_not_waited_for, 3) { die_with_a_lock(1); }
CASE(nor_is_one_on_memory_of_the_programs, 3) { die_with_a_lock(0); }

CASE(collective_file_access_fails_for_a_death, 3) {
    char name[64] = "/tmp/striate-survive-XXXXXX";
    MPI_File file;
    if (rank == 0) close(mkstemp(name));
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, world);
    WORKS(MPI_File_open(world, name, MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    if (rank == 0) unlink(name);
    kill_rank(2);
    FAILS(MPI_File_write_at_all(file, rank * 4, out, 1, MPI_INT, MPI_STATUS_IGNORE));
    WORKS(MPI_File_write_at(file, rank * 4, out, 1, MPI_INT, MPI_STATUS_IGNORE));
    FAILS(MPI_File_close(&file));
}

CASE(replacements_are_replaced_until_no_first_rank_is_left, 3) {
    MPI_Comm comm = world, inter, shrunk;
    char *arguments[] = {"replacements_are_replaced_until_no_first_rank_is_left", NULL}, program[4096] = "";
    int generation = 0, flag = 1, own, descriptors = 0;
    SURE(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) MPI_Intercomm_merge(inter, 1, &comm);
    for (;; generation++) {
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        SURE(!MPI_Bcast(&generation, 1, MPI_INT, 0, comm) && !MPIX_Comm_agree(comm, &flag));
        if (generation == (getenv("STRIATE_TRANSPORT") ? 4 : 20)) break;
        /* After the first, they die in turn with the one that spawned them. */
        MPI_Comm_rank(comm, &own);
        if (own == generation % 2) raise(SIGKILL);
        FAILS(MPI_Barrier(comm));
        WORKS(MPIX_Comm_shrink(comm, &shrunk));
        WORKS(MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, shrunk, &inter, MPI_ERRCODES_IGNORE));
        WORKS(MPI_Intercomm_merge(inter, 0, &comm));
    }
    for (int descriptor = 0; descriptor < 200; descriptor++) descriptors += dup2(descriptor, descriptor) >= 0;
    SURE(descriptors < 30);
    printf("generation %d\n", generation);
}
