// What the stand-in driver and the kernels that it runs on the host agree on.
#ifndef STRIATE_TESTS_CUDA_LAUNCH_H
#define STRIATE_TESTS_CUDA_LAUNCH_H

// The host cannot touch a device address. The same bytes lie this much further on, where only the stand-in looks.
constexpr unsigned long SHADOW = 1UL << 37;

struct Sides {
    unsigned x, y, z;
};

// A kernel with copies of its arguments.
struct Bound {
    virtual void run(Sides grid, Sides block) = 0;
    virtual ~Bound() = default;
};

#endif
