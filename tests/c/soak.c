/* Mixed traffic from several threads for SOAK_SECONDS, and what each rank holds whenever its threads rest. */
#include "check.h"

#include "traffic.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/stat.h>

enum { THREADS = 3, ROUNDS = 2, LARGEST = 200, FEWEST_SAMPLES = 2, MOST_SAMPLES = 200 };

static long resident_kibibytes(void) {
    long pages = -1;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) >> 10);
}

static long mappings(void) {
    long count = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    for (int letter; (letter = getc(file)) != EOF;) count += letter == '\n';
    fclose(file);
    return count;
}

/* Also adds up the memory of the files that have no name, which is the job's shared memory. */
static long descriptors(long *shared_kibibytes) {
    long count = 0;
    struct stat file;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder)); count += entry->d_name[0] != '.')
        if (fstatat(dirfd(folder), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 0)
            *shared_kibibytes += file.st_blocks / 2;
    closedir(folder);
    return count;
}

static void sample(long steps) {
    struct mallinfo2 heap = mallinfo2();
    long shared = 0, open = descriptors(&shared);
    malloc_trim(0);
    printf("rank=%d steps=%ld heap=%zu resident=%ld shared=%ld mappings=%ld descriptors=%ld\n", rank, steps,
           (heap.uordblks + heap.hblkhd) >> 10, resident_kibibytes(), shared, mappings(), open);
    fflush(stdout);
}

/* A rank keeps the largest scratch memory that a collective has needed. The traffic needs its largest so seldom that
 * this would look like a leak, so each rank needs more than that here. */
static void need_the_most_scratch(void) {
    enum { COUNT = 2 << 20 };
    int *data = calloc(COUNT, sizeof *data);
    for (int turn = 0; turn < size; turn++) {
        int counts[size];
        for (int other = 0; other < size; other++) counts[other] = other == turn ? COUNT : 0;
        MPI_Reduce_scatter(MPI_IN_PLACE, data, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    free(data);
}

/* A window's owner remembers each origin's last 32 layouts, which may be long lists. This makes them all short. */
static void ship_short_layouts(void) {
    enum { LAYOUTS = 32 };
    char data[LAYOUTS + 3], both[2] = {0};
    MPI_Win win;
    MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_Win_fence(0, win);
    for (int stride = 2; stride < 2 + LAYOUTS; stride++) {
        MPI_Datatype type;
        MPI_Type_vector(2, 1, stride, MPI_CHAR, &type), MPI_Type_commit(&type);
        for (int peer = 0; peer < size; peer++) MPI_Accumulate(both, 2, MPI_CHAR, peer, 0, 1, type, MPI_REPLACE, win);
        MPI_Type_free(&type);
    }
    MPI_Win_fence(0, win), MPI_Win_free(&win);
}

static void *work(void *party) { return take_rounds(party, ROUNDS), NULL; }

BARE_CASE(threads_mix_all_kinds_of_traffic, 8) {
    double seconds = atof(getenv("SOAK_SECONDS") ?: "0"), passed = 0;
    struct party parties[THREADS];
    pthread_t threads[THREADS];
    /* The C library would add arenas, and move its threshold, whenever threads happen to collide. */
    mallopt(M_ARENA_MAX, 1), mallopt(M_MMAP_THRESHOLD, 4 << 20);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size), need_the_most_scratch();
    for (int at = 0; at < THREADS; at++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm), parties[at] = party_of(comm, at, LARGEST);
    }
    double start = MPI_Wtime();
    for (long steps = 0, samples = 0; passed < seconds || samples < FEWEST_SAMPLES;) {
        for (int at = 1; at < THREADS; at++) CHECK_EQ(pthread_create(&threads[at], NULL, work, &parties[at]), 0);
        work(&parties[0]);
        for (int at = 1; at < THREADS; at++) pthread_join(threads[at], NULL);
        steps += THREADS * ROUNDS * STEPS, passed = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &passed, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
        if (passed < samples * seconds / MOST_SAMPLES) continue;
        ship_short_layouts(), MPI_Barrier(MPI_COMM_WORLD), sample(steps), MPI_Barrier(MPI_COMM_WORLD), samples++;
    }
    for (int at = 0; at < THREADS; at++) MPI_Comm_free(&parties[at].comm);
    MPI_Finalize();
}
