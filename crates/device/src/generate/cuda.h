typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
#define KERNEL extern "C" __global__
#define FUNCTION static __device__ inline
#define GLOBAL
#define ITEM ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define ITEMS ((u64)gridDim.x * blockDim.x)
#define HIGH_PRODUCT __umul64hi
#define ATOMIC_MIN(place, value) atomicMin((u32 *)(place), value)
#define REAL_32 __uint_as_float
#define BITS_32 __float_as_uint
#define REAL_64(bits) __longlong_as_double((i64)(bits))
#define BITS_64(real) ((u64)__double_as_longlong(real))
