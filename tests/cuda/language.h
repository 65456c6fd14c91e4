// Enough of CUDA C++ for the host's compiler to build the generated kernels. Threads run one after another, last first.
#include "launch.h"

#define __global__
#define __device__

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

static Sides gridDim, blockDim, blockIdx, threadIdx;

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (__uint128_t)a * b >> 64; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float real) { return __builtin_bit_cast(unsigned, real); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double real) { return __builtin_bit_cast(long long, real); }
inline void atomicMin(unsigned *place, unsigned value) { *place = value < *place ? value : *place; }

namespace stand_in {

template <class T> struct Argument {
    static T at(void *place) {
        T value;
        __builtin_memcpy(&value, place, sizeof value);
        return value;
    }
};

template <class T> struct Argument<T *> {
    static T *at(void *place) { return (T *)(Argument<unsigned long>::at(place) + SHADOW); }
};

template <class Visit> static void each(Sides sides, Sides &index, Visit visit) {
    for (index.z = sides.z; index.z--;)
        for (index.y = sides.y; index.y--;)
            for (index.x = sides.x; index.x--;) visit();
}

template <class Thread> struct Threads : Bound {
    Thread thread;
    explicit Threads(Thread thread) : thread(thread) {}
    void run(Sides grid, Sides block) override {
        gridDim = grid, blockDim = block;
        each(grid, blockIdx, [&] { each(block, threadIdx, thread); });
    }
};

// A constructor, since only braces take their arguments in order.
template <class... A> struct Binder {
    Bound *bound;
    Binder(void (*kernel)(A...), A... values) : bound(new Threads([=] { kernel(values...); })) {}
};

template <class... A> static Bound *bind(void (*kernel)(A...), void **places) {
    return Binder<A...>{kernel, Argument<A>::at(*places++)...}.bound;
}

} // namespace stand_in

#define STAND_IN_FOR(name) \
    extern "C" Bound *bind_##name(void **places) { return stand_in::bind(name, places); }
