/* Scattered data as real codes have it. Each shape is a datatype, and the loops that a programmer would write for it. */
#include <mpi.h>
#include <string.h>

enum { LISTED = 8192 };
/* Ascending places among 8 * LISTED, as a halo's list has them. */
static int listed[LISTED];

struct shape {
    const char *name;
    MPI_Datatype (*describe)(void);
    void (*pack)(char *restrict data, char *restrict packed);
    void (*unpack)(char *restrict data, char *restrict packed);
};

/* `count` of a type, `stride` bytes apart. The type is given up. */
static MPI_Datatype repeat(int count, long stride, MPI_Datatype inner) {
    MPI_Datatype outer;
    MPI_Type_create_hvector(count, 1, stride, inner, &outer);
    MPI_Type_free(&inner);
    return outer;
}

static MPI_Datatype at_listed(long stride, MPI_Datatype inner) {
    static MPI_Aint places[LISTED];
    MPI_Datatype outer;
    for (int at = 0; at < LISTED; at++) places[at] = listed[at] * stride;
    MPI_Type_create_hindexed_block(LISTED, 1, places, inner, &outer);
    MPI_Type_free(&inner);
    return outer;
}

/* Runs of bytes, each as its offset and its length. */
static MPI_Datatype runs(int count, const long *pairs) {
    static MPI_Aint places[1024];
    static int lengths[1024];
    MPI_Datatype type;
    for (int at = 0; at < count; at++) places[at] = pairs[2 * at], lengths[at] = (int)pairs[2 * at + 1];
    MPI_Type_create_hindexed(count, lengths, places, MPI_BYTE, &type);
    return type;
}

#define RUNS(...) runs(sizeof(long[]){__VA_ARGS__} / sizeof(long) / 2, (long[]){__VA_ARGS__})
#define FOR(index, count) for (long index = 0; index < (count); index++)
#define MOVE(offset, length) \
    (memcpy(packs ? packed : data + (offset), packs ? data + (offset) : packed, length), packed += (length))

#define SHAPE(name, type, ...)                                                                        \
    static MPI_Datatype describe_##name(void) { return type; }                                        \
    static void pack_##name(char *restrict data, char *restrict packed) { enum { packs = 1 }; __VA_ARGS__; } \
    static void unpack_##name(char *restrict data, char *restrict packed) { enum { packs = 0 }; __VA_ARGS__; }
/* Runs of one length under three loops, the innermost first. */
#define NEST(name, length, n1, s1, n2, s2, n3, s3)                         \
    SHAPE(name, repeat(n3, s3, repeat(n2, s2, repeat(n1, s1, RUNS(0, length)))), \
          FOR(k, n3) FOR(j, n2) FOR(i, n1) MOVE(k * (s3) + j * (s2) + i * (s1), length))
#define STRIDE(name, length, count, stride) NEST(name, length, count, stride, 1, 0, 1, 0)

static MPI_Datatype triangle(void) {
    long pairs[400][2];
    FOR(row, 400) pairs[row][0] = row * 401 * 8, pairs[row][1] = (400 - row) * 8;
    return runs(400, pairs[0]);
}

NEST(weather_x, 12, 100, 424, 50, 44944, 4, 2247232)
NEST(weather_y, 400, 3, 424, 50, 44944, 4, 2247232)
NEST(weather_column, 4, 137, 16384, 8, 2244672, 1, 0)
STRIDE(qcd_spinor, 192, 2048, 1536)
NEST(qcd_link, 144, 64, 576, 32, 294912, 1, 0)
STRIDE(qcd_half, 48, 4096, 96)
SHAPE(md_positions, at_listed(24, RUNS(0, 24)), FOR(i, LISTED) MOVE(listed[i] * 24, 24))
SHAPE(md_atoms, at_listed(104, RUNS(0, 24, 48, 8, 88, 12)), FOR(i, LISTED) {
    MOVE(listed[i] * 104, 24), MOVE(listed[i] * 104 + 48, 8), MOVE(listed[i] * 104 + 88, 12);
})
SHAPE(md_arrays, repeat(3, 8 * 8 * LISTED, at_listed(8, RUNS(0, 8))),
      FOR(j, 3) FOR(i, LISTED) MOVE(j * 8 * 8 * LISTED + listed[i] * 8, 8))
SHAPE(particles, repeat(4096, 64, RUNS(0, 12, 24, 4, 40, 8, 60, 2)), FOR(i, 4096) {
    MOVE(i * 64, 12), MOVE(i * 64 + 24, 4), MOVE(i * 64 + 40, 8), MOVE(i * 64 + 60, 2);
})
SHAPE(seismic_points, at_listed(4, RUNS(0, 4)), FOR(i, LISTED) MOVE(listed[i] * 4, 4))
SHAPE(seismic_vectors, at_listed(12, RUNS(0, 12)), FOR(i, LISTED) MOVE(listed[i] * 12, 12))
NEST(seismic_halo, 16, 96, 416, 96, 43264, 1, 0)
NEST(fft_transpose, 16, 256, 4096, 64, 16, 1, 0)
NEST(fft_pencil, 256, 64, 2048, 16, 262144, 1, 0)
STRIDE(fft_real, 8, 32768, 16)
STRIDE(image_channel, 1, 640 * 480, 3)
STRIDE(image_alpha, 3, 320 * 240, 4)
STRIDE(image_tile, 128, 64, 8192)
NEST(image_half, 4, 256, 8, 256, 4096, 1, 0)
SHAPE(triangle, triangle(), FOR(row, 400) MOVE(row * 401 * 8, (400 - row) * 8))
NEST(block_cyclic, 256, 4, 1024, 32, 4096, 4, 524288)

#define NAMED(name, words) {words, describe_##name, pack_##name, unpack_##name}
static const struct shape shapes[] = {
    NAMED(weather_x, "weather: west halo of four fields"),
    NAMED(weather_y, "weather: south halo of four fields"),
    NAMED(weather_column, "weather: a column of eight fields"),
    NAMED(qcd_spinor, "QCD: spinors of an x face"),
    NAMED(qcd_link, "QCD: one link of four on a z face"),
    NAMED(qcd_half, "QCD: half spinors"),
    NAMED(md_positions, "MD: listed positions"),
    NAMED(md_atoms, "MD: three fields of listed atoms"),
    NAMED(md_arrays, "MD: listed atoms of three arrays"),
    NAMED(particles, "particles: four fields of a struct"),
    NAMED(seismic_points, "seismic: listed floats"),
    NAMED(seismic_vectors, "seismic: listed vectors"),
    NAMED(seismic_halo, "seismic: a halo four deep"),
    NAMED(fft_transpose, "FFT: a transposed slab"),
    NAMED(fft_pencil, "FFT: a pencil's block"),
    NAMED(fft_real, "FFT: real parts"),
    NAMED(image_channel, "image: one channel of RGB"),
    NAMED(image_alpha, "image: RGBA without alpha"),
    NAMED(image_tile, "image: a tile"),
    NAMED(image_half, "image: every other row and column"),
    NAMED(triangle, "matrix: the upper triangle"),
    NAMED(block_cyclic, "matrix: a block-cyclic share"),
};
