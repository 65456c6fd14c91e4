#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
#define KERNEL __kernel
#define FUNCTION static inline
#define GLOBAL __global
#define ITEM ((u64)get_global_id(0))
#define ITEMS ((u64)get_global_size(0))
#define HIGH_PRODUCT mul_hi
#define ATOMIC_MIN atomic_min
#define REAL_32 as_float
#define BITS_32 as_uint
#define REAL_64 as_double
#define BITS_64 as_ulong
