// A stand-in for CUDA's driver, built against NVIDIA's header. It is no model of a GPU's speed or of its threads, but
// it is strict where a library can go wrong:
//
// - A load or store by the host at a device address faults, and so does a kernel's well past an allocation.
// - Work on a stream is put off until somebody waits for it, and new memory holds rubbish.
// - A call fails if the thread has no context, and a copy if it leaves its allocation.
//
// With STRIATE_TEST_NO_IPC set, no process can map another's memory.
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "launch.h"

struct CUctx_st {};

struct CUstream_st {
    bool waits_for_default;
    std::deque<std::function<void()>> work = {};
    size_t added = 0, done = 0;

    CUresult add(std::function<void()> step) { return work.push_back(step), added++, CUDA_SUCCESS; }
    CUresult run(size_t goal) {
        for (; done < goal; done++, work.pop_front()) work.front()();
        return CUDA_SUCCESS;
    }
};

struct CUevent_st {
    CUstream stream;
    size_t goal;
};

struct Allocation {
    size_t size;
    int file, owner;
};

// For tests to read.
extern "C" {
size_t stand_in_launches, stand_in_bytes_to_host, stand_in_imports;
}

constexpr size_t PAGE = 4096, REGISTERS = 96;
static CUctx_st primary;
static thread_local std::vector<CUcontext> contexts;
static CUdeviceptr unused;
static auto &lock = *new std::mutex;
static auto &allocations = *new std::map<CUdeviceptr, Allocation>;
static auto &streams = *new std::vector<CUstream>;

#define STARTED                                   \
    std::lock_guard<std::mutex> hold(lock);       \
    if (!unused) return CUDA_ERROR_NOT_INITIALIZED
#define IN_CONTEXT \
    STARTED;       \
    if (contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT
#define REQUIRE(condition) \
    if (!(condition)) return CUDA_ERROR_INVALID_VALUE

static char *shadow(CUdeviceptr address) { return (char *)(address + SHADOW); }
static size_t pages(size_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

static const std::pair<const CUdeviceptr, Allocation> *holder(CUdeviceptr address, size_t size) {
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return nullptr;
    auto &found = *--next;
    return address + size <= found.first + found.second.size ? &found : nullptr;
}

// It ends as near to an unmapped page as CUDA's alignment allows.
static CUresult map(CUdeviceptr *address, Allocation allocation, int file) {
    size_t room = pages(allocation.size);
    if (unused % SHADOW + room + PAGE > SHADOW) return CUDA_ERROR_OUT_OF_MEMORY;
    REQUIRE(mmap(shadow(unused), room, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
    *address = unused + (room - allocation.size) / 256 * 256;
    allocations[*address] = allocation;
    unused += room + PAGE;
    return CUDA_SUCCESS;
}

static CUresult unmap(CUdeviceptr address, bool own) {
    auto found = allocations.find(address);
    REQUIRE(found != allocations.end() && (found->second.owner == getpid()) == own);
    mmap(shadow(address / PAGE * PAGE), pages(found->second.size), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (own) close(found->second.file);
    allocations.erase(found);
    return CUDA_SUCCESS;
}

// What a call on the default stream does first.
static void drain() {
    for (CUstream stream : streams)
        if (stream->waits_for_default) stream->run(stream->added);
}

CUresult cuInit(unsigned) {
    std::lock_guard<std::mutex> hold(lock);
    if (unused) return CUDA_SUCCESS;
    void *all = mmap(nullptr, 3 * SHADOW, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (all == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    unused = ((CUdeviceptr)all + SHADOW) / SHADOW * SHADOW + PAGE;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char **text) { return *text = "the stand-in refuses", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { STARTED; return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) { STARTED; REQUIRE(index == 0); return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int room, CUdevice) { return snprintf(name, room, "Stand-in"), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = 4UL << 30, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute what, CUdevice) {
    switch (what) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return *value = 1024, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return *value = 64, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return *value = 0x7fffffff, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return *value = 65535, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return *value = 49152, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return *value = 65536, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return *value = 32, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 2, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 8, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { STARTED; return *context = &primary, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = contexts.empty() ? nullptr : &primary, CUDA_SUCCESS; }
CUresult cuCtxGetId(CUcontext, unsigned long long *id) { return *id = 1, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { IN_CONTEXT; return *device = 0, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { REQUIRE(context == &primary); return contexts.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *context) { IN_CONTEXT; return *context = &primary, contexts.pop_back(), CUDA_SUCCESS; }

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *what, void **places, CUdeviceptr address) {
    STARTED;
    auto found = holder(address, 1);
    for (unsigned at = 0; at < count; at++) switch (what[at]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)places[at] = found ? &primary : nullptr; break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)places[at] = found ? CU_MEMORYTYPE_DEVICE : 0; break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)places[at] = 0; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)places[at] = found ? 0 : CU_DEVICE_INVALID; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)places[at] = found ? found->first : 0; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)places[at] = found ? found->second.size : 0; break;
        default: return CUDA_ERROR_INVALID_VALUE;
        }
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    int file = memfd_create("stand-in", MFD_CLOEXEC);
    REQUIRE(size > 0 && ftruncate(file, pages(size)) == 0);
    CUresult result = map(address, {size, file, getpid()}, file);
    if (result == CUDA_SUCCESS) memset(shadow(*address), 0xa5, size < (1 << 20) ? size : 1 << 20);
    return result;
}

CUresult cuMemFree(CUdeviceptr address) { IN_CONTEXT; return drain(), unmap(address, true); }
CUresult cuMemHostAlloc(void **first, size_t size, unsigned) { IN_CONTEXT; return *first = aligned_alloc(PAGE, pages(size)), CUDA_SUCCESS; }
CUresult cuMemFreeHost(void *first) { IN_CONTEXT; return free(first), CUDA_SUCCESS; }

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    IN_CONTEXT;
    REQUIRE(allocations.count(address));
    return *handle = {}, memcpy(handle, &allocations[address], sizeof(Allocation)), CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    IN_CONTEXT;
    Allocation allocation;
    memcpy(&allocation, &handle, sizeof allocation);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && allocation.owner != getpid() && !getenv("STRIATE_TEST_NO_IPC"));
    int file = open(("/proc/" + std::to_string(allocation.owner) + "/fd/" + std::to_string(allocation.file)).c_str(), O_RDWR);
    CUresult result = map(address, allocation, file);
    return close(file), stand_in_imports++, result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) { IN_CONTEXT; return unmap(address, false); }

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    IN_CONTEXT;
    REQUIRE(holder(to, size));
    return drain(), memcpy(shadow(to), from, size), CUDA_SUCCESS;
}

// It does not wait for the library's stream, which must have finished what it has called complete.
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    IN_CONTEXT;
    REQUIRE(holder(from, size));
    return memcpy(to, shadow(from), size), CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(holder(to, size));
    return stream->add([=] { memset(shadow(to), byte, size); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(holder(to, size));
    return stream->add([=] { memcpy(shadow(to), from, size); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(holder(from, size));
    stand_in_bytes_to_host += size;
    return stream->add([=] { memcpy(to, shadow(from), size); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(holder(from, size) && holder(to, size));
    return stream->add([=] { memcpy(shadow(to), shadow(from), size); });
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *copy, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(copy->srcMemoryType == CU_MEMORYTYPE_DEVICE && copy->dstMemoryType == CU_MEMORYTYPE_DEVICE);
    return stream->add([it = *copy] {
        for (size_t z = 0; z < it.Depth; z++)
            for (size_t y = 0; y < it.Height; y++)
                memcpy(shadow(it.dstDevice) + ((it.dstZ + z) * it.dstHeight + it.dstY + y) * it.dstPitch + it.dstXInBytes,
                       shadow(it.srcDevice) + ((it.srcZ + z) * it.srcHeight + it.srcY + y) * it.srcPitch + it.srcXInBytes,
                       it.WidthInBytes);
    });
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    return streams.push_back(*stream = new CUstream_st{flags == CU_STREAM_DEFAULT}), CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream, CUcontext *context) { return *context = &primary, CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { IN_CONTEXT; return stream->run(stream->added); }
CUresult cuEventCreate(CUevent *event, unsigned flags) { IN_CONTEXT; REQUIRE(flags == CU_EVENT_DISABLE_TIMING); return *event = new CUevent_st{}, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { IN_CONTEXT; return *event = {stream, stream->added}, CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) { IN_CONTEXT; return event->stream->run(event->goal); }
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT; return delete event, CUDA_SUCCESS; }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    IN_CONTEXT;
    return stream->add([mark = *event] { mark.stream->run(mark.goal); });
}

CUresult cuModuleLoadData(CUmodule *module, const void *path) {
    IN_CONTEXT;
    return (*module = (CUmodule)dlopen((const char *)path, RTLD_NOW)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    return (*function = (CUfunction)dlsym(module, ("bind_" + std::string(name)).c_str())) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) { IN_CONTEXT; return dlclose(module), CUDA_SUCCESS; }

// Every kernel is said to have so many registers that they limit its blocks.
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute what, CUfunction) {
    IN_CONTEXT;
    switch (what) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = 65536 / REGISTERS / 128 * 128, CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return *value = REGISTERS, CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return *value = 49152, CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return *value = 0, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z,
                        unsigned shared, CUstream stream, void **places, void **extra) {
    IN_CONTEXT;
    REQUIRE(gx && gy && gz && x && y && z && shared <= 49152 && !extra);
    if (x * y * z * REGISTERS > 65536) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    std::shared_ptr<Bound> bound(((Bound * (*)(void **)) function)(places));
    stand_in_launches++;
    return stream->add([=] { bound->run({gx, gy, gz}, {x, y, z}); });
}
