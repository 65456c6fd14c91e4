/* What programs and their users do to a rank: fork it, interrupt it and stop it. */
#include "check.h"

#include "traffic.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#define WORLD MPI_COMM_WORLD

static struct party join(void) {
    CHECK_EQ(MPI_Init(NULL, NULL), MPI_SUCCESS);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    return party_of(WORLD, 1, 100);
}

static int status_of(pid_t child) {
    int status = -1;
    while (waitpid(child, &status, 0) < 0) CHECK_EQ(errno, EINTR);
    return status;
}

/* The children end in the ordinary way, so they run the exit handlers of every library. */
BARE_CASE(a_rank_forks_and_runs_commands_while_messages_are_under_way, 3) {
    enum { LONG = 1 << 18 };
    static int out[LONG], in[LONG];
    struct party party = join();
    for (int round = 0; round < 3; round++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        char said[8] = "";
        take_rounds(&party, 1);
        for (int at = 0; at < LONG; at++) out[at] = at + round;
        MPI_Irecv(in, LONG, MPI_INT, (rank + 2) % 3, 0, WORLD, &requests[0]);
        MPI_Isend(out, LONG, MPI_INT, (rank + 1) % 3, 0, WORLD, &requests[1]);
        pid_t child = fork();
        if (child == 0) memset(out, 0, sizeof out), memset(in, 0, sizeof in), exit(7);
        CHECK_EQ(status_of(child), 7 << 8);
        CHECK_EQ(system("exit 3"), 3 << 8);
        FILE *command = popen("ls -l /proc/self/fd | grep -c memfd:", "r");
        CHECK(fgets(said, sizeof said, command) && !strcmp(said, "0\n") && pclose(command) >= 0);
        MPI_Waitall(2, requests, statuses);
        CHECK_BYTES(in, out, sizeof in);
    }
    take_rounds(&party, 1);
    MPI_Finalize();
}

BARE_CASE(a_forked_child_may_outlive_its_rank, 2) {
    struct party party = join();
    take_rounds(&party, 1);
    if (fork() == 0)
        for (;;) pause();
    take_rounds(&party, 1);
    MPI_Finalize();
}

static volatile sig_atomic_t alarms;

static void count_alarm(int signal) { alarms += signal == SIGALRM; }

/* A spawned job runs this too, from its first instruction to its last. */
BARE_CASE(a_fast_timer_interrupts_every_call, 3) {
    char path[4096] = "", *arguments[] = {"a_fast_timer_interrupts_every_call", NULL};
    MPI_Comm other, merged;
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL), 0);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL), 0);
    struct party party = join();
    take_rounds(&party, 3);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) MPI_Comm_spawn(path, arguments, 2, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, 0, &merged);
    party = party_of(merged, 2, 100);
    take_rounds(&party, 1);
    MPI_Comm_free(&merged), MPI_Comm_disconnect(&other);
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    CHECK(alarms > 10);
}

/* A child stops this process after so many microseconds, for longer than a deadlock takes to be reported. */
static pid_t stop_after(int microseconds) {
    pid_t self = getpid(), child = fork();
    if (child == 0) usleep(microseconds), kill(self, SIGSTOP), usleep(1200000), kill(self, SIGCONT), _exit(0);
    return child;
}

/* Rank 2 is stopped inside a wait that it has shown to the others. Then all wait, and its message is there. */
BARE_CASE(a_rank_that_is_stopped_in_a_wait_is_no_deadlock, 3) {
    struct party party = join();
    int token = rank == 1 ? 42 : 0;
    take_rounds(&party, 1), MPI_Barrier(WORLD);
    pid_t child = rank == 2 ? stop_after(150000) : 0;
    if (rank == 1) usleep(250000), MPI_Send(&token, 1, MPI_INT, 2, 0, WORLD);
    if (rank == 2) MPI_Recv(&token, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Bcast(&token, 1, MPI_INT, 2, WORLD);
    CHECK(token == 42 && (!child || status_of(child) == 0));
    MPI_Finalize();
}

BARE_CASE(a_rank_that_is_stopped_amid_traffic_loses_nothing, 3) {
    struct party party = join();
    pid_t child = rank == 1 ? stop_after(20000) : 0;
    for (int resumed = 0; !resumed; MPI_Bcast(&resumed, 1, MPI_INT, 1, WORLD)) {
        take_rounds(&party, 1);
        resumed = child && waitpid(child, NULL, WNOHANG) == child;
    }
    MPI_Finalize();
}
