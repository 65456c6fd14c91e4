/* Datatypes of every kind that the protocols treat differently, each beside the list of its bytes. */
#ifndef STRIATE_TESTS_SHAPES_H
#define STRIATE_TESTS_SHAPES_H

enum kind { DENSE, FINE, COARSE, BACKWARDS, TRANSPOSED, LISTED, RECORDS, KINDS };

struct shape {
    MPI_Datatype type;
    size_t count, span; /* in ints */
    size_t *places;     /* where each int of the stream lies */
};

/* A shape of side * side * 6 ints. */
static inline struct shape shape_of(enum kind kind, int side) {
    int n = side * side * 6, *offsets = malloc(n * sizeof(int));
    struct shape shape = {MPI_DATATYPE_NULL, n, 0, malloc(n * sizeof(size_t))};
    MPI_Datatype part = MPI_DATATYPE_NULL, spaced = MPI_DATATYPE_NULL;
    for (int i = 0; i < n; i++) {
        size_t places[KINDS] = {
            [DENSE] = i,
            [FINE] = 3 * i,
            [COARSE] = i / (6 * side) * (6 * side + 5) + i % (6 * side),
            [BACKWARDS] = 2 * (n - 1 - i),
            [TRANSPOSED] = (i / 2 % side * 3 * side + i / 2 / side) * 2 + i % 2,
            [LISTED] = i / 2 * 7 + (size_t)(i / 2) * (i / 2) % 11 % 5 + i % 2,
            [RECORDS] = i / 3 * 8 + (i % 3 == 2 ? 5 : i % 3),
        };
        shape.places[i] = places[kind];
        if (i % 2 == 0) offsets[i / 2] = places[kind];
        if (places[kind] >= shape.span) shape.span = places[kind] + 1;
    }
    if (kind == DENSE) MPI_Type_contiguous(n, MPI_INT, &shape.type);
    if (kind == FINE) MPI_Type_vector(n, 1, 3, MPI_INT, &shape.type);
    if (kind == COARSE) MPI_Type_vector(side, 6 * side, 6 * side + 5, MPI_INT, &shape.type);
    if (kind == LISTED) MPI_Type_create_indexed_block(n / 2, 2, offsets, MPI_INT, &shape.type);
    if (kind == BACKWARDS) {
        MPI_Type_vector(n, 1, -2, MPI_INT, &part);
        MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){8 * (MPI_Aint)(n - 1)}, part, &shape.type);
    }
    if (kind == TRANSPOSED) MPI_Type_vector(side, 2, 6 * side, MPI_INT, &part);
    if (kind == RECORDS) MPI_Type_indexed(2, (int[]){2, 1}, (int[]){0, 5}, MPI_INT, &part);
    if (kind == TRANSPOSED || kind == RECORDS) {
        MPI_Type_create_resized(part, 0, kind == RECORDS ? 32 : 8, &spaced);
        MPI_Type_contiguous(kind == RECORDS ? n / 3 : 3 * side, spaced, &shape.type);
        MPI_Type_free(&spaced);
    }
    if (part != MPI_DATATYPE_NULL) MPI_Type_free(&part);
    MPI_Type_commit(&shape.type);
    free(offsets);
    return shape;
}

static inline void shape_free(struct shape *shape) { MPI_Type_free(&shape->type), free(shape->places); }

/* Writes -1 in the gaps, and first, first + step, ... along the stream. */
static inline int *shape_fill(const struct shape *shape, int *data, int first, int step) {
    memset(data, -1, shape->span * sizeof *data);
    for (size_t i = 0; i < shape->count; i++) data[shape->places[i]] = first + step * (int)i;
    return data;
}

static inline int *shape_new(const struct shape *shape, int first, int step) {
    return shape_fill(shape, malloc(shape->span * sizeof(int)), first, step);
}

#define CHECK_SHAPE(shape, data, first, step)                        \
    do {                                                             \
        int *wanted_ = shape_new(shape, first, step);                \
        CHECK_BYTES(data, wanted_, (shape)->span * sizeof *wanted_); \
        free(wanted_);                                               \
    } while (0)

#endif
