/* A 3-D halo exchange on a periodic grid, once with datatypes and once with hand packing. Both are checked.
 *
 *     mpiexec -n 4 ./halo [CELLS]
 *
 * Each rank owns CELLS^3 doubles (64 by default), inside one layer of ghost cells. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { AXES = 3, FACES = 2 * AXES, TRIALS = 9, EXCHANGES = 20, MOST_CELLS = 1000 };

/* A box of cells in the local array. */
struct box {
    int start[AXES], count[AXES];
};

/* The layer that goes out through one face, and the ghosts at the opposite face that the same shift fills. */
struct shift {
    int to, from;
    struct box out, in;
    MPI_Datatype out_type, in_type;
    double *out_buffer, *in_buffer;
};

static int cells, edge;                  /* a side, without and with the ghosts */
static int grid[AXES], position[AXES];   /* the ranks along each axis, and this one's place */
static struct shift shifts[FACES];
static double *field;

#define FOR_EACH_CELL(box)                                                      \
    for (int z = (box).start[0]; z < (box).start[0] + (box).count[0]; z++)      \
        for (int y = (box).start[1]; y < (box).start[1] + (box).count[1]; y++)  \
            for (int x = (box).start[2]; x < (box).start[2] + (box).count[2]; x++)
#define CELL field[((size_t)z * edge + y) * edge + x]

static double *allocate(size_t count) {
    double *memory = calloc(count, sizeof *memory);
    if (!memory) {
        fprintf(stderr, "halo: out of memory\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return memory;
}

/* What a cell should hold: its number in the whole grid, from 1. */
static double value_of(int z, int y, int x) {
    const int local[AXES] = {z, y, x};
    double number = 0;
    for (int axis = 0; axis < AXES; axis++) {
        int length = grid[axis] * cells;
        number = number * length + (position[axis] * cells + local[axis] - 1 + length) % length;
    }
    return number + 1;
}

static int neighbour(int along, int step) {
    int rank = 0;
    for (int axis = 0; axis < AXES; axis++)
        rank = rank * grid[axis] + (position[axis] + (axis == along ? step : 0) + grid[axis]) % grid[axis];
    return rank;
}

static struct box layer(int axis, int index) {
    struct box box = {{1, 1, 1}, {cells, cells, cells}};
    box.start[axis] = index;
    box.count[axis] = 1;
    return box;
}

static MPI_Datatype type_of(struct box box) {
    const int whole[AXES] = {edge, edge, edge};
    MPI_Datatype type;
    MPI_Type_create_subarray(AXES, whole, box.count, box.start, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void set_up(int rank, int size) {
    MPI_Dims_create(size, AXES, grid);
    for (int axis = AXES - 1; axis >= 0; rank /= grid[axis--]) position[axis] = rank % grid[axis];
    field = allocate((size_t)edge * edge * edge);
    const struct box owned = {{1, 1, 1}, {cells, cells, cells}};
    FOR_EACH_CELL(owned) CELL = value_of(z, y, x);
    for (int face = 0; face < FACES; face++) {
        struct shift *shift = &shifts[face];
        int axis = face / 2, step = face % 2 ? 1 : -1;
        shift->to = neighbour(axis, step);
        shift->from = neighbour(axis, -step);
        shift->out = layer(axis, step > 0 ? cells : 1);
        shift->in = layer(axis, step > 0 ? 0 : cells + 1);
        shift->out_type = type_of(shift->out);
        shift->in_type = type_of(shift->in);
        shift->out_buffer = allocate((size_t)cells * cells);
        shift->in_buffer = allocate((size_t)cells * cells);
    }
}

static void exchange_with_datatypes(void) {
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(field, 1, shifts[face].in_type, shifts[face].from, face, MPI_COMM_WORLD, &requests[face]);
    for (int face = 0; face < FACES; face++)
        MPI_Isend(field, 1, shifts[face].out_type, shifts[face].to, face, MPI_COMM_WORLD, &requests[FACES + face]);
    MPI_Waitall(2 * FACES, requests, statuses);
}

static void exchange_by_hand(void) {
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    const int count = cells * cells;
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(shifts[face].in_buffer, count, MPI_DOUBLE, shifts[face].from, face, MPI_COMM_WORLD, &requests[face]);
    for (int face = 0; face < FACES; face++) {
        const struct shift shift = shifts[face];
        double *next = shift.out_buffer;
        FOR_EACH_CELL(shift.out) *next++ = CELL;
        MPI_Isend(shift.out_buffer, count, MPI_DOUBLE, shift.to, face, MPI_COMM_WORLD, &requests[FACES + face]);
    }
    MPI_Waitall(2 * FACES, requests, statuses);
    for (int face = 0; face < FACES; face++) {
        const struct shift shift = shifts[face];
        const double *next = shift.in_buffer;
        FOR_EACH_CELL(shift.in) CELL = *next++;
    }
}

/* Clears the ghosts, then gives the seconds that one exchange takes. Adds the ghosts that came out wrong to *wrong. */
static double trial(void (*exchange)(void), long *wrong) {
    for (int face = 0; face < FACES; face++) FOR_EACH_CELL(shifts[face].in) CELL = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int round = 0; round < EXCHANGES; round++) exchange();
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = (MPI_Wtime() - start) / EXCHANGES;
    for (int face = 0; face < FACES; face++) FOR_EACH_CELL(shifts[face].in) *wrong += CELL != value_of(z, y, x);
    return seconds;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double seconds[TRIALS]) {
    qsort(seconds, TRIALS, sizeof *seconds, ascending);
    return seconds[TRIALS / 2];
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char *rest = "";
    long asked = argc > 1 ? strtol(argv[1], &rest, 10) : 64;
    if (*rest || asked < 1 || asked > MOST_CELLS) {
        if (rank == 0) fprintf(stderr, "halo: CELLS is \"%s\", not a number from 1 to %d\n", argv[1], MOST_CELLS);
        MPI_Finalize();
        return 2;
    }
    cells = (int)asked;
    edge = cells + 2;
    set_up(rank, size);

    double typed[TRIALS], packed[TRIALS];
    long wrong = 0;
    for (int at = 0; at < TRIALS; at++) {
        typed[at] = trial(exchange_with_datatypes, &wrong);
        packed[at] = trial(exchange_by_hand, &wrong);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%d x %d x %d ranks, each with %d^3 doubles\n", grid[0], grid[1], grid[2], cells);
        printf("datatypes     %9.1f us an exchange\n", median(typed) * 1e6);
        printf("hand packing  %9.1f us an exchange (%.2f times as long)\n", median(packed) * 1e6,
               median(packed) / median(typed));
        if (wrong) printf("%ld ghost cells are WRONG\n", wrong);
        else printf("every ghost cell is correct\n");
    }

    for (int face = 0; face < FACES; face++) {
        MPI_Type_free(&shifts[face].out_type);
        MPI_Type_free(&shifts[face].in_type);
        free(shifts[face].out_buffer);
        free(shifts[face].in_buffer);
    }
    free(field);
    MPI_Finalize();
    return wrong != 0;
}
