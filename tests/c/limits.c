/* What a job may use: memory, descriptors and processor time; and sizes that other libraries stumble on. */
#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

/* A figure of /proc/self/status. */
static long status_of(const char *name) {
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, name, strlen(name))) value = atol(line + strlen(name));
    fclose(file);
    CHECK(value >= 0);
    return value;
}

/* With quadratic matching these would take 5 billion steps each, and outlast the time limit. */
CASE(a_hundred_thousand_receives_and_messages_match_in_any_order, 2) {
    enum { N = 100000 };
    static int values[N];
    static MPI_Request requests[N];
    static MPI_Status statuses[N];
    for (int round = 0; round < 4; round++) {
        int source = round % 2 ? MPI_ANY_SOURCE : 0, early = round / 2;
        if (rank == 1 && !early) MPI_Barrier(WORLD);
        for (int i = N - 1; i >= 0 && rank == 1; i--) MPI_Irecv(&values[i], 1, MPI_INT, source, i, WORLD, &requests[i]);
        if (early) MPI_Barrier(WORLD);
        for (int i = 0; i < N && rank == 0; i++) MPI_Send((int[]){i + round}, 1, MPI_INT, 1, i, WORLD);
        if (rank == 0 && !early) MPI_Barrier(WORLD);
        if (rank == 1) MPI_Waitall(N, requests, statuses);
        for (int i = 0; i < N && rank == 1; i++) CHECK_EQ(values[i], i + round);
    }
}

CASE(unexpected_payload_is_bounded, 2) {
    enum { N = 40000, BYTES = 16000 };
    static char data[BYTES + N];
    static MPI_Request requests[N];
    static MPI_Status statuses[N];
    for (int i = 0; i < N && rank == 0; i++) data[i] = i;
    for (int i = 0; i < N && rank == 0; i++) MPI_Isend(data + i, BYTES, MPI_BYTE, 1, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    CHECK(status_of("VmHWM:") < 100 << 10);
    if (rank == 0) MPI_Waitall(N, requests, statuses);
    for (int i = 0; i < N && rank == 1; i++) MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, IGNORE), CHECK_EQ(data[0], (char)i);
}

BARE_CASE(sixty_four_ranks_exchange_with_few_descriptors_and_small_rings, 64) {
    enum { EACH = 3000 };
    static int out[64][EACH], in[64][EACH];
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){24, 24}), 0);
    MPI_Init(NULL, NULL), MPI_Comm_rank(WORLD, &rank);
    for (int round = 0; round < 8; round++) {
        MPI_Request requests[128];
        MPI_Status statuses[128];
        for (int peer = 0; peer < 64; peer++) {
            out[peer][EACH - 1] = 64 * rank + peer + round;
            MPI_Irecv(in[peer], EACH, MPI_INT, peer, 0, WORLD, &requests[2 * peer]);
            MPI_Isend(out[peer], EACH, MPI_INT, peer, 0, WORLD, &requests[2 * peer + 1]);
        }
        MPI_Waitall(128, requests, statuses);
        for (int peer = 0; peer < 64; peer++) CHECK_EQ(in[peer][EACH - 1], 64 * peer + rank + round);
    }
    MPI_Alltoall(out, EACH, MPI_INT, in, EACH, MPI_INT, WORLD);
    CHECK(status_of("RssShmem:") < 8 << 10);
    MPI_Finalize();
}

CASE(a_rank_that_waits_long_sleeps, 2, 5) {
    if (rank == 0) usleep(300000);
    long before = status_of("voluntary_ctxt_switches:");
    MPI_Barrier(WORLD);
    long sleeps = status_of("voluntary_ctxt_switches:") - before;
    if (rank > 0) CHECK(sleeps > 0 && sleeps < 100);
}

static void deny(int call) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}), 0);
}

/* The sender makes no call until the message is there, or for long enough that the receiver tries to read it. */
CASE(a_busy_sender_is_read_from_until_that_is_denied, 2, 3) {
    enum { N = 1 << 20 };
    static int data[N];
    int *received;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Win_allocate_shared(rank ? 0 : 4, 4, MPI_INFO_NULL, WORLD, &received, &win);
    MPI_Win_shared_query(win, 0, &bytes, &(int){0}, &received);
    pid_t sender = getpid();
    MPI_Bcast(&sender, 1, MPI_INT, 0, WORLD);
    int readable = rank == 1 && syscall(SYS_process_vm_readv, sender, &(struct iovec){data, 1}, 1, &(struct iovec){data, 1}, 1, 0) == 1;
    if (rank == 1 && !readable && errno == EFAULT) readable = 1;
    MPI_Bcast(&readable, 1, MPI_INT, 1, WORLD);
    for (int round = 1; round <= 2; round++) {
        MPI_Request request;
        if (rank == 0) {
            for (int i = 0; i < N; i++) data[i] = i + round;
            MPI_Isend(data, N, MPI_INT, 1, 0, WORLD, &request);
            do usleep(50000);
            while (round == 1 && readable && !__atomic_load_n(received, __ATOMIC_ACQUIRE));
            MPI_Wait(&request, IGNORE);
        } else if (rank == 1) {
            MPI_Recv(data, N, MPI_INT, 0, 0, WORLD, IGNORE), __atomic_store_n(received, 1, __ATOMIC_RELEASE);
            for (int i = 0; i < N; i++) CHECK(data[i] == i + round);
            deny(SYS_process_vm_readv);
        }
    }
    MPI_Win_free(&win);
}

/* The memory is one small file mapped again and again, and a private last page. */
static char *five_gibibytes(void) {
    const size_t all = 5ul << 30, tile = 4 << 20;
    char *base = mmap(NULL, all + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("tile", 0);
    CHECK(base != MAP_FAILED && ftruncate(file, tile) == 0);
    for (size_t at = 0; at < all; at += tile) CHECK(mmap(base + at, tile, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
    return base;
}

CASE(messages_past_four_gibibytes_arrive_to_the_last_byte, 2) {
    const MPI_Count all = 5l << 30;
    char *data = five_gibibytes();
    MPI_Datatype strided;
    MPI_Type_vector_c(all / 1024 + 1, 1000, 1024, MPI_BYTE, &strided), MPI_Type_commit(&strided);
    for (int round = 0; round < 2; round++) {
        MPI_Count count = round ? 1 : all + 1001, got;
        MPI_Datatype type = round ? strided : MPI_BYTE;
        MPI_Status status;
        data[all + 999] = data[all + 1000] = rank ? 0 : 7;
        if (rank == 0) MPI_Send_c(data, count, type, 1, 0, WORLD);
        if (rank == 0) continue;
        MPI_Recv_c(data, count, type, 0, 0, WORLD, &status), MPI_Get_count_c(&status, type, &got);
        CHECK(got == count && data[all + 999] == 7 && data[all + 1000] == (round ? 0 : 7));
    }
}
