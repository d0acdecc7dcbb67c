#include "stand_in_cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900 };
enum { MOST_FUNCTIONS = 16, MOST_CONTEXTS = 8, DEFAULT_SHARED_LIMIT = 48 * 1024 };

typedef enum { NEEDS_NOTHING, NEEDS_CONTEXT, NEEDS_NO_CAPTURE } Needs;

typedef struct {
    char name[128];
    int shared_limit;
} Function;

typedef struct {
    int count;
    Function functions[MOST_FUNCTIONS];
} Module;

StandIn stand_in = {.capability = 90, .gpu_count = 1};

static _Thread_local CudaHandle contexts[MOST_CONTEXTS];
static _Thread_local int depth;
static _Thread_local int capture_mode;

void stand_in_set_up(int gpu_count,
                     void (*on_launch)(const char *name, const CudaLaunchConfig *config,
                                       void **arguments)) {
    stand_in.gpu_count = gpu_count;
    stand_in.on_launch = on_launch;
}

static int refuse(const char *function, int result) {
    fprintf(stderr, "stand-in: %s broke a rule (%d)\n", function, result);
    stand_in.broken_rules++;
    return result;
}

static int admit(const char *function, Needs needs) {
    if (needs >= NEEDS_CONTEXT && depth == 0)
        return refuse(function, INVALID_CONTEXT);
    if (needs == NEEDS_NO_CAPTURE && stand_in.capturing && capture_mode != CUDA_CAPTURE_RELAXED)
        return refuse(function, CAPTURE_UNSUPPORTED);
    return stand_in.failing && strcmp(stand_in.failing, function) == 0 ? stand_in.failure : 0;
}

int stand_in_admit(const char *function, bool needs_context) {
    return admit(function, needs_context ? NEEDS_CONTEXT : NEEDS_NOTHING);
}

int stand_in_refuse(const char *function, int result) {
    return refuse(function, result);
}

// Memory starts out as junk, like the real thing's.
static int acquire(const char *function, Needs needs, void **handle, size_t bytes) {
    int result = admit(function, needs);
    if (result != 0)
        return result;
    if (bytes == 0)
        return refuse(function, INVALID_VALUE);
    if (posix_memalign(handle, 256, bytes) != 0)
        return CUDA_OUT_OF_MEMORY;
    memset(*handle, 0xa5, bytes);
    stand_in.held++;
    return 0;
}

static int release(const char *function, Needs needs, void *handle) {
    stand_in.held--;
    free(handle);
    return admit(function, needs);
}

// ---- Devices and contexts

int cuInit(unsigned flags) {
    return flags == 0 ? admit(__func__, NEEDS_NOTHING) : refuse(__func__, INVALID_VALUE);
}

int cuGetErrorName(int result, const char **name) {
    *name = result == CUDA_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_STAND_IN";
    return 0;
}

int cuGetErrorString(int result, const char **text) {
    *text = result == CUDA_OUT_OF_MEMORY ? "out of memory" : "the stand-in refuses";
    return 0;
}

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = stand_in.gpu_count;
    return admit(__func__, NEEDS_NOTHING);
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return admit(__func__, NEEDS_NOTHING);
}

int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "stand-in %d", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    (void)device;
    *value = attribute == CUDA_DEVICE_PROCESSORS ? STAND_IN_PROCESSORS : 1000;
    if (attribute == CUDA_DEVICE_MAJOR || attribute == CUDA_DEVICE_MINOR)
        *value =
            attribute == CUDA_DEVICE_MAJOR ? stand_in.capability / 10 : stand_in.capability % 10;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = (size_t)(device + 1) << 30;
    return 0;
}

int cuDevicePrimaryCtxRetain(CudaHandle *context, int device) {
    (void)device;
    int result = admit(__func__, NEEDS_NOTHING);
    if (result == 0) {
        *context = &stand_in.primary_context;
        stand_in.held++;
    }
    return result;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    (void)device;
    return release(__func__, NEEDS_NOTHING, NULL);
}

int cuCtxGetCurrent(CudaHandle *context) {
    *context = depth > 0 ? contexts[depth - 1] : NULL;
    return 0;
}

int cuCtxGetDevice(int *device) {
    *device = 0;
    return admit(__func__, NEEDS_CONTEXT);
}

int cuCtxPushCurrent_v2(CudaHandle context) {
    if (depth == MOST_CONTEXTS || !context)
        return refuse(__func__, INVALID_CONTEXT);
    contexts[depth++] = context;
    return 0;
}

int cuCtxPopCurrent_v2(CudaHandle *context) {
    if (depth == 0)
        return refuse(__func__, INVALID_CONTEXT);
    *context = contexts[--depth];
    return 0;
}

int cuCtxSynchronize(void) {
    return admit(__func__, NEEDS_CONTEXT);
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return 0;
}

// ---- Streams and events

int cuStreamCreate(CudaHandle *stream, unsigned flags) {
    (void)flags;
    return acquire(__func__, NEEDS_CONTEXT, stream, 1);
}

int cuStreamDestroy_v2(CudaHandle stream) {
    return release(__func__, NEEDS_CONTEXT, stream);
}

int cuStreamSynchronize(CudaHandle stream) {
    (void)stream;
    return admit(__func__, NEEDS_NO_CAPTURE);
}

int cuEventCreate(CudaHandle *event, unsigned flags) {
    (void)flags;
    return acquire(__func__, NEEDS_CONTEXT, event, sizeof(int));
}

// Each launch takes a millisecond.
int cuEventRecord(CudaHandle event, CudaHandle stream) {
    (void)stream;
    *(int *)event = stand_in.launches;
    return admit(__func__, NEEDS_CONTEXT);
}

int cuEventSynchronize(CudaHandle event) {
    (void)event;
    return admit(__func__, NEEDS_CONTEXT);
}

int cuEventElapsedTime(float *milliseconds, CudaHandle start, CudaHandle end) {
    *milliseconds = (float)(*(int *)end - *(int *)start);
    return admit(__func__, NEEDS_CONTEXT);
}

int cuEventDestroy_v2(CudaHandle event) {
    return release(__func__, NEEDS_CONTEXT, event);
}

// ---- Memory

int cuMemAlloc_v2(void **memory, size_t bytes) {
    return stand_in.allocate ? stand_in.allocate(memory, bytes)
                             : acquire(__func__, NEEDS_NO_CAPTURE, memory, bytes);
}

int cuMemFree_v2(void *memory) {
    return stand_in.deallocate ? stand_in.deallocate(memory)
                               : release(__func__, NEEDS_NO_CAPTURE, memory);
}

int cuMemPoolCreate(CudaHandle *pool, const CudaPoolProperties *properties) {
    if (properties->allocation_type != CUDA_ALLOCATION_PINNED)
        return refuse(__func__, INVALID_VALUE);
    return acquire(__func__, NEEDS_NO_CAPTURE, pool, 1);
}

int cuMemPoolSetAttribute(CudaHandle pool, int attribute, void *value) {
    return pool && value && attribute == CUDA_POOL_RELEASE_THRESHOLD
               ? 0
               : refuse(__func__, INVALID_VALUE);
}

int cuMemPoolDestroy(CudaHandle pool) {
    return release(__func__, NEEDS_NOTHING, pool);
}

int cuMemAllocFromPoolAsync(void **memory, size_t bytes, CudaHandle pool, CudaHandle stream) {
    stand_in.pool_allocations++;
    stand_in.pool_bytes = bytes;
    stand_in.pool_stream = stream;
    return pool ? acquire(__func__, NEEDS_CONTEXT, memory, bytes) : refuse(__func__, INVALID_VALUE);
}

int cuMemFreeAsync(void *memory, CudaHandle stream) {
    (void)stream;
    return release(__func__, NEEDS_CONTEXT, memory);
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    return flags & CUDA_HOST_MAPPED ? acquire(__func__, NEEDS_NO_CAPTURE, memory, bytes)
                                    : refuse(__func__, INVALID_VALUE);
}

int cuMemHostGetDevicePointer_v2(void **address, void *memory, unsigned flags) {
    (void)flags;
    *address = memory;
    return admit(__func__, NEEDS_CONTEXT);
}

int cuMemFreeHost(void *memory) {
    return release(__func__, NEEDS_NO_CAPTURE, memory);
}

int cuMemcpyAsync(void *to, const void *from, size_t bytes, CudaHandle stream) {
    (void)stream;
    memmove(to, from, bytes);
    return admit(__func__, NEEDS_CONTEXT);
}

// Work in the default stream would spoil a capture.
int cuMemsetD8Async(void *memory, unsigned char byte, size_t bytes, CudaHandle stream) {
    memset(memory, byte, bytes);
    return !stream && stand_in.capturing ? refuse(__func__, CAPTURE_UNSUPPORTED)
                                         : admit(__func__, NEEDS_CONTEXT);
}

// ---- Code

int cuModuleLoadDataEx(CudaHandle *module, const void *image, unsigned count, int *options,
                       void **values) {
    if (count > 0 && (!options || !values))
        return refuse(__func__, INVALID_VALUE);
    int result = acquire(__func__, NEEDS_NO_CAPTURE, module, sizeof(Module));
    if (result != 0)
        return result;
    ((Module *)*module)->count = 0;
    stand_in.loads++;
    stand_in.ptx_loads += memcmp(image, "\177ELF", 4) != 0;
    return 0;
}

int cuModuleUnload(CudaHandle module) {
    return release(__func__, NEEDS_NO_CAPTURE, module);
}

int cuModuleGetFunction(CudaHandle *function, CudaHandle module, const char *name) {
    Module *loaded = module;
    if (loaded->count == MOST_FUNCTIONS)
        return NOT_FOUND;
    Function *found = *function = &loaded->functions[loaded->count++];
    snprintf(found->name, sizeof found->name, "%s", name);
    found->shared_limit = DEFAULT_SHARED_LIMIT;
    return admit(__func__, NEEDS_NO_CAPTURE);
}

int cuFuncSetAttribute(CudaHandle function, int attribute, int value) {
    if (attribute == CUDA_FUNCTION_SHARED_BYTES)
        ((Function *)function)->shared_limit = value;
    return admit(__func__, NEEDS_CONTEXT);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CudaHandle function, int threads,
                                                size_t shared_bytes) {
    bool fits = threads <= 1024 && shared_bytes <= (size_t)((Function *)function)->shared_limit;
    *blocks = fits ? STAND_IN_BLOCKS_EACH : 0;
    return admit(__func__, NEEDS_CONTEXT);
}

static bool config_valid(const CudaLaunchConfig *config, const Function *function) {
    unsigned cluster = config->attribute_count > 0 && config->attributes->id == CUDA_LAUNCH_CLUSTER
                           ? config->attributes->value.cluster[0]
                           : 1;
    return config->grid[0] > 0 && config->grid[0] <= INT32_MAX && config->grid[0] % cluster == 0 &&
           config->grid[1] == 1 && config->grid[2] == 1 && config->block[0] <= 1024 &&
           config->shared_bytes <= (unsigned)function->shared_limit;
}

int cuOccupancyMaxActiveClusters(int *clusters, CudaHandle function,
                                 const CudaLaunchConfig *config) {
    *clusters = STAND_IN_CLUSTERS;
    return config->attribute_count == 1 && config_valid(config, function)
               ? admit(__func__, NEEDS_CONTEXT)
               : refuse(__func__, INVALID_VALUE);
}

int cuLaunchKernelEx(const CudaLaunchConfig *config, CudaHandle function, void **arguments,
                     void **extra) {
    int result = !extra && config_valid(config, function) ? admit(__func__, NEEDS_CONTEXT)
                                                          : refuse(__func__, INVALID_VALUE);
    if (result != 0)
        return result;
    stand_in.launches++;
    stand_in.launch_context = contexts[depth - 1];
    if (stand_in.on_launch)
        stand_in.on_launch(((Function *)function)->name, config, arguments);
    return 0;
}

static bool map_valid(const StandInMap *map) {
    static const unsigned element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4};
    unsigned row_bytes = map->box[0] * element_bytes[map->type];
    bool valid = map->address && (uintptr_t)map->address % 16 == 0 && row_bytes % 16 == 0 &&
                 (map->swizzle == 0 || row_bytes <= 16U << map->swizzle);
    for (int i = 0; i < map->rank; i++) {
        valid &= map->extents[i] > 0 && map->extents[i] <= UINT64_C(1) << 32;
        valid &= map->box[i] > 0 && map->box[i] <= 256;
        valid &= map->steps[i] > 0 && map->steps[i] <= 8;
        valid &= i == 0 || (map->strides[i - 1] % 16 == 0 && map->strides[i - 1] >> 40 == 0);
    }
    return valid;
}

int cuTensorMapEncodeTiled(void *map, int type, uint32_t rank, void *address,
                           const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, int interleave, int swizzle, int promotion,
                           int fill) {
    if ((uintptr_t)map % 64 != 0 || rank < 1 || rank > 5 || type > CUDA_MAP_F32 ||
        interleave != 0 || fill != 0 || steps[0] != 1)
        return refuse(__func__, INVALID_VALUE);
    StandInMap made = {.address = address,
                       .type = (uint8_t)type,
                       .rank = (uint8_t)rank,
                       .swizzle = (uint8_t)swizzle,
                       .promotion = (uint8_t)promotion};
    memcpy(made.extents, extents, rank * sizeof *extents);
    memcpy(made.strides, strides, (rank - 1) * sizeof *strides);
    memcpy(made.box, box, rank * sizeof *box);
    for (uint32_t i = 0; i < rank; i++)
        made.steps[i] = (uint8_t)steps[i];
    memcpy(map, &made, sizeof made);
    ((StandInMap *)map)->extents[0] |= stand_in.stray_map_bits;
    stand_in.map_encodings++;
    return map_valid(&made) ? admit(__func__, NEEDS_CONTEXT) : refuse(__func__, INVALID_VALUE);
}
