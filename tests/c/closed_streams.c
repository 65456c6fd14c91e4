/* A rank whose standard input and output are closed, and which writes to them all the same. */
#include "check.h"

#include "traffic.h"

#include <errno.h>

/* If the library had taken descriptor 0 or 1, these bytes would land in its memory, its sockets or the file. */
static void write_to_closed_streams(struct party *party) {
    static char noise[1 << 16];
    char name[4096];
    MPI_File file;
    snprintf(name, sizeof name, "%s/striate-closed-%d", getenv("TMPDIR") ?: "/tmp", getpid());
    CHECK_EQ(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_Open_port(MPI_INFO_NULL, name);
    memset(noise, 'x', sizeof noise);
    for (int round = 0; round < 2; round++) {
        for (int stream = 0; stream < 2; stream++) CHECK(write(stream, noise, sizeof noise) == -1 && errno == EBADF);
        take_rounds(party, 1);
    }
    MPI_Close_port(name), MPI_File_close(&file), MPI_Finalize();
}

BARE_CASE(standard_streams_are_closed_before_the_start, 1, 2) {
    close(0), close(1);
    MPI_Init(NULL, NULL);
    struct party party = party_of(MPI_COMM_WORLD, 1, 100);
    write_to_closed_streams(&party);
}

BARE_CASE(standard_streams_are_closed_after_the_start, 2) {
    MPI_Init(NULL, NULL);
    struct party party = party_of(MPI_COMM_WORLD, 1, 100);
    take_rounds(&party, 1);
    close(0), close(1);
    write_to_closed_streams(&party);
}
