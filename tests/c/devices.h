/* Memory on a device, through OpenCL or, if ON_CUDA is defined, through CUDA's driver. */
#ifndef STRIATE_TESTS_DEVICES_H
#define STRIATE_TESTS_DEVICES_H

#include <striate.h>

#ifdef ON_CUDA
#include <cuda.h>
#include <dlfcn.h>

/* The driver is loaded at the first call, as CUDA's runtime does it: after MPI_Init. */
static inline void *driver_symbol(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    CHECK(driver);
    return dlsym(driver, name);
}

#define QUOTED(name) #name
#define CU(name, ...) CHECK_EQ(((__typeof__(&name))driver_symbol(QUOTED(name)))(__VA_ARGS__), CUDA_SUCCESS)

static inline void *device_alloc(size_t bytes) {
    CUcontext context;
    CUdeviceptr address;
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxPushCurrent, context);
    CU(cuMemAlloc, &address, bytes);
    return (void *)address;
}

static inline void device_put(void *to, const void *from, size_t bytes) { CU(cuMemcpyHtoD, (CUdeviceptr)to, from, bytes); }
static inline void device_get(void *to, void *from, size_t bytes) { CU(cuMemcpyDtoH, to, (CUdeviceptr)from, bytes); }
static inline void device_free(void *memory) { CU(cuMemFree, (CUdeviceptr)memory); }

/* Starts a copy on a new stream that waits for no other, and gives the stream. */
static inline void *device_start_put(void *to, const void *from, size_t bytes) {
    CUstream stream;
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CU(cuMemcpyHtoDAsync, (CUdeviceptr)to, from, bytes, stream);
    return stream;
}

#else
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define CL(call) CHECK_EQ(call, CL_SUCCESS)

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static struct {
    void *address;
    cl_mem buffer;
} attached[64];

static inline void device_open(void) {
    cl_platform_id platform;
    if (queue) return;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    CHECK(queue = clCreateCommandQueue(context, device, 0, NULL));
}

static inline int entry_of(const void *address) {
    for (int at = 0; at < 64; at++)
        if (attached[at].address == address) return at;
    FAIL("%p is not attached", address);
}

static inline void *device_alloc(size_t bytes) {
    int at = entry_of(NULL);
    device_open();
    CHECK(attached[at].buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL));
    CHECK_EQ(striate_opencl_attach(queue, attached[at].buffer, &attached[at].address), MPI_SUCCESS);
    return attached[at].address;
}

static inline void device_put(void *to, const void *from, size_t bytes) {
    CL(clEnqueueWriteBuffer(queue, attached[entry_of(to)].buffer, CL_TRUE, 0, bytes, from, 0, NULL, NULL));
}

static inline void device_get(void *to, void *from, size_t bytes) {
    CL(clEnqueueReadBuffer(queue, attached[entry_of(from)].buffer, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

static inline void device_free(void *memory) {
    int at = entry_of(memory);
    CHECK_EQ(striate_opencl_detach(memory), MPI_SUCCESS);
    CL(clReleaseMemObject(attached[at].buffer));
    attached[at].address = NULL;
}

static void *open_gate(void *gate) { return usleep(100000), clSetUserEventStatus(gate, CL_COMPLETE), NULL; }

/* Starts a copy on a new queue, holds it back for a while, and gives the queue. */
static inline void *device_start_put(void *to, const void *from, size_t bytes) {
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    pthread_t thread;
    CL(clEnqueueWriteBuffer(other, attached[entry_of(to)].buffer, CL_FALSE, 0, bytes, from, 1, &gate, NULL));
    CHECK_EQ(pthread_create(&thread, NULL, open_gate, gate), 0);
    return other;
}
#endif

static inline void *device_copy_of(const void *host, size_t bytes) {
    void *memory = device_alloc(bytes);
    device_put(memory, host, bytes);
    return memory;
}

/* A shape's ints, as shape_new makes them, on the device or on the host. */
static inline int *placed_new(int on_device, const struct shape *shape, int first, int step) {
    int *host = shape_new(shape, first, step), *placed = host;
    if (on_device) placed = device_copy_of(host, shape->span * sizeof *host), free(host);
    return placed;
}

/* Checks what placed_new has made, and frees it. */
#define CHECK_PLACED(on_device, shape, data, first, step)                                       \
    do {                                                                                        \
        int *got_ = on_device ? malloc((shape)->span * sizeof(int)) : (data);                   \
        if (on_device) device_get(got_, data, (shape)->span * sizeof(int)), device_free(data); \
        CHECK_SHAPE(shape, got_, first, step);                                                  \
        free(got_);                                                                             \
    } while (0)

#endif
