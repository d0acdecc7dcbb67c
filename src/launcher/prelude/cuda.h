// A launcher's CUDA device, which does what runtime/cuda_device.c does.

// ---- The CUDA driver, which is opened at run time. Numbers are those of cuda.h.

#include <dlfcn.h>

typedef struct { // CUlaunchAttribute
    int id;
    union {
        unsigned cluster[3];
        int is_allowed;
        uint64_t words[8];
    } value;
} launcher_attribute;

typedef struct { // CUlaunchConfig
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    launcher_attribute *attributes;
    unsigned attribute_count;
} launcher_config;

typedef struct { // CUmemPoolProps
    int allocation_type, handle_types, location_type, location_id;
    uint64_t reserved[9];
} launcher_pool_properties;

// X(field, symbol, parameters)
// clang-format off
#define launcher_DRIVER(X)                                                                         \
    X(init, "cuInit", (unsigned))                                                                  \
    X(error_string, "cuGetErrorString", (int, const char **))                                      \
    X(device_get, "cuDeviceGet", (int *, int))                                                     \
    X(device_attribute, "cuDeviceGetAttribute", (int *, int, int))                                 \
    X(primary_retain, "cuDevicePrimaryCtxRetain", (void **, int))                                  \
    X(primary_release, "cuDevicePrimaryCtxRelease_v2", (int))                                      \
    X(context_current, "cuCtxGetCurrent", (void **))                                               \
    X(context_device, "cuCtxGetDevice", (int *))                                                   \
    X(context_push, "cuCtxPushCurrent_v2", (void *))                                               \
    X(context_pop, "cuCtxPopCurrent_v2", (void **))                                                \
    X(context_synchronize, "cuCtxSynchronize", (void))                                             \
    X(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", (int *))                         \
    X(stream_create, "cuStreamCreate", (void **, unsigned))                                        \
    X(stream_destroy, "cuStreamDestroy_v2", (void *))                                              \
    X(stream_synchronize, "cuStreamSynchronize", (void *))                                         \
    X(allocate, "cuMemAlloc_v2", (void **, size_t))                                                \
    X(deallocate, "cuMemFree_v2", (void *))                                                        \
    X(fill, "cuMemsetD8Async", (void *, unsigned char, size_t, void *))                            \
    X(pool_create, "cuMemPoolCreate", (void **, const launcher_pool_properties *))                 \
    X(pool_set, "cuMemPoolSetAttribute", (void *, int, void *))                                    \
    X(pool_destroy, "cuMemPoolDestroy", (void *))                                                  \
    X(pool_allocate, "cuMemAllocFromPoolAsync", (void **, size_t, void *, void *))                 \
    X(pool_deallocate, "cuMemFreeAsync", (void *, void *))                                         \
    X(host_allocate, "cuMemHostAlloc", (void **, size_t, unsigned))                                \
    X(host_address, "cuMemHostGetDevicePointer_v2", (void **, void *, unsigned))                   \
    X(host_deallocate, "cuMemFreeHost", (void *))                                                  \
    X(module_load, "cuModuleLoadDataEx", (void **, const void *, unsigned, int *, void **))        \
    X(module_unload, "cuModuleUnload", (void *))                                                   \
    X(module_function, "cuModuleGetFunction", (void **, void *, const char *))                     \
    X(function_set, "cuFuncSetAttribute", (void *, int, int))                                      \
    X(blocks_each, "cuOccupancyMaxActiveBlocksPerMultiprocessor", (int *, void *, int, size_t))    \
    X(resident_clusters, "cuOccupancyMaxActiveClusters", (int *, void *, const launcher_config *)) \
    X(launch, "cuLaunchKernelEx", (const launcher_config *, void *, void **, void **))             \
    X(encode_map, "cuTensorMapEncodeTiled",                                                        \
      (void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,        \
       const uint32_t *, int, int, int, int))
// clang-format on

struct public_module {
    int processors;
    int64_t resident_blocks[launcher_FUNCTIONS];
    void *cells, *cells_on_device;

    void *library, *context, *code, *pool, *functions[launcher_FUNCTIONS];
    void *spare;         // zeros, at which the maps of empty tensors point
    int gpu, generation; // the major number of its compute capability
    bool holds_primary;
#define launcher_FIELD(field, symbol, parameters) int(*field) parameters;
    launcher_DRIVER(launcher_FIELD)
};

static inline bool launcher_check(launcher_call *call, int result, const char *action,
                                  const char *object) {
    const char *text = NULL;
    if (result == 0)
        return true;
    call->module->error_string(result, &text);
    public_status status = result == 2     ? PUBLIC_ERROR_MEMORY      // OUT_OF_MEMORY
                           : result == 209 ? PUBLIC_ERROR_UNAVAILABLE // NO_BINARY_FOR_GPU
                                           : PUBLIC_ERROR_DEVICE;
    return launcher_fail(call, status, "cannot %s %s: %s (CUDA error %d)", action, object,
                         text ? text : "unknown error", result);
}

// The module's context is made current, and the thread is then left as it was found. Loading and
// allocating are refused while any stream is being captured, unless the thread relaxes its mode.
typedef struct {
    bool pushed, relaxed;
    int capture_mode;
} launcher_scope;

static inline launcher_scope launcher_enter(public_module *module, bool relax) {
    launcher_scope scope = {false, false, 2}; // STREAM_CAPTURE_MODE_RELAXED
    void *current = NULL;
    module->context_current(&current);
    scope.pushed = current != module->context && module->context_push(module->context) == 0;
    scope.relaxed = relax && module->exchange_capture_mode(&scope.capture_mode) == 0;
    return scope;
}

static inline void launcher_leave(public_module *module, launcher_scope scope) {
    void *popped = NULL;
    if (scope.relaxed)
        module->exchange_capture_mode(&scope.capture_mode);
    if (scope.pushed)
        module->context_pop(&popped);
}

static inline launcher_config launcher_configure(const launcher_function *function, int64_t blocks,
                                                 launcher_attribute *cluster, void *stream) {
    launcher_config config = {{(unsigned)blocks, 1, 1},
                              {(unsigned)function->threads, 1, 1},
                              (unsigned)function->shared_bytes,
                              stream,
                              cluster,
                              function->cluster > 1};
    memset(cluster, 0, sizeof *cluster);
    cluster->id = 4; // LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    cluster->value.cluster[0] = (unsigned)function->cluster;
    cluster->value.cluster[1] = cluster->value.cluster[2] = 1;
    return config;
}

static inline bool launcher_find_symbol(launcher_call *call, const char *name, void *field) {
    void *symbol = dlsym(call->module->library, name);
    memcpy(field, &symbol, sizeof symbol);
    return symbol ||
           launcher_fail(call, PUBLIC_ERROR_UNAVAILABLE,
                         "the NVIDIA driver has no %s; it must be for CUDA 12.0 or later", name);
}

// Takes the thread's current context, else the first GPU's primary one.
static inline bool launcher_open_driver(launcher_call *call) {
    public_module *module = call->module;
    const char *chosen = getenv("TILEC_CUDA_DRIVER");
    module->library =
        dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!module->library)
        return launcher_fail(call, PUBLIC_ERROR_UNAVAILABLE, "there is no NVIDIA driver (%s)",
                             dlerror());
#define launcher_FIND(field, symbol, parameters)                                                   \
    launcher_find_symbol(call, symbol, &module->field) &&
    if (!(launcher_DRIVER(launcher_FIND) launcher_check(call, module->init(0), "start", "CUDA"))) {
        call->status = PUBLIC_ERROR_UNAVAILABLE;
        return false;
    }
    if (module->context_current(&module->context) == 0 && module->context &&
        module->context_device(&module->gpu) == 0)
        return true;
    module->context = NULL;
    module->holds_primary =
        launcher_check(call, module->device_get(&module->gpu, 0), "open", "the GPU") &&
        launcher_check(call, module->primary_retain(&module->context, module->gpu), "make",
                       "a context");
    return module->holds_primary;
}

static inline int launcher_prepare_function(public_module *module, int index) {
    const launcher_function *function = launcher_function_at(index);
    void **handle = &module->functions[index];
    launcher_attribute cluster;
    launcher_config config = launcher_configure(function, function->cluster, &cluster, NULL);
    int count = 0, result = module->module_function(handle, module->code, function->name);
    if (result == 0 && function->shared_bytes > 0) // MAX_DYNAMIC_SHARED_SIZE_BYTES
        result = module->function_set(*handle, 8, function->shared_bytes);
    if (result == 0 && function->cluster > 1)
        result = module->resident_clusters(&count, *handle, &config);
    else if (result == 0)
        result = module->blocks_each(&count, *handle, function->threads, config.shared_bytes);
    module->resident_blocks[index] =
        (int64_t)count * (function->cluster > 1 ? function->cluster : module->processors);
    return result;
}

static inline int launcher_make_spare(public_module *module) {
    void *stream = NULL;
    int result = module->allocate(&module->spare, 2 * launcher_ALIGNMENT);
    if (result == 0)
        result = module->stream_create(&stream, 1); // STREAM_NON_BLOCKING
    if (result != 0)
        return result;
    result = module->fill(module->spare, 0, 2 * launcher_ALIGNMENT, stream);
    if (result == 0)
        result = module->stream_synchronize(stream);
    module->stream_destroy(stream);
    return result;
}

static inline int launcher_make_cells(public_module *module) {
    size_t bytes = launcher_CELLS * sizeof(uint32_t);
    int result = module->host_allocate(&module->cells, bytes, 2); // MEMHOSTALLOC_DEVICEMAP
    if (result != 0)
        return result;
    memset(module->cells, 0, bytes);
    return module->host_address(&module->cells_on_device, module->cells, 0);
}

// It keeps 256 MiB between launches. Where the driver has no pools, a workspace must be passed.
static inline void launcher_make_pool(public_module *module) {
    launcher_pool_properties properties = {1, 0, 1, module->gpu, {0}}; // pinned, on the device
    uint64_t kept = UINT64_C(256) << 20;
    if (module->pool_create(&module->pool, &properties) == 0)
        module->pool_set(module->pool, 4, &kept); // MEMPOOL_ATTR_RELEASE_THRESHOLD
    else
        module->pool = NULL;
}

static inline void launcher_open_device(launcher_call *call) {
    public_module *module = call->module;
    if (!launcher_open_driver(call))
        return;
    launcher_scope scope = launcher_enter(module, true);
    bool ready =
        launcher_check(call, module->device_attribute(&module->processors, 16, module->gpu),
                       "count", "the multiprocessors") &&
        launcher_check(call, module->device_attribute(&module->generation, 75, module->gpu), "read",
                       "the compute capability") &&
        launcher_check(call, module->module_load(&module->code, launcher_code(), 0, NULL, NULL),
                       "load the code for", launcher_TARGET);
    for (int i = 0; ready && launcher_function_at(i)->name; i++)
        ready = launcher_check(call, launcher_prepare_function(module, i), "prepare",
                               launcher_function_at(i)->name);
    if (ready && launcher_MAPS > 0)
        ready = launcher_check(call, launcher_make_spare(module), "allocate", "device memory");
    if (ready && launcher_CELLS > 0)
        ready = launcher_check(call, launcher_make_cells(module), "map", "memory for assertions");
    if (ready && launcher_WORKSPACES > 0)
        launcher_make_pool(module);
    launcher_leave(module, scope);
}

static inline void launcher_close_device(public_module *module) {
    if (module->code) {
        launcher_scope scope = launcher_enter(module, true);
        module->context_synchronize();
        module->module_unload(module->code);
        if (module->pool)
            module->pool_destroy(module->pool);
        if (module->spare)
            module->deallocate(module->spare);
        if (module->cells)
            module->host_deallocate(module->cells);
        launcher_leave(module, scope);
    }
    if (module->holds_primary)
        module->primary_release(module->gpu);
    if (module->library)
        dlclose(module->library);
}

static inline int64_t launcher_most_blocks(const launcher_function *function) {
    (void)function;
    return INT32_MAX;
}

static inline bool launcher_queue(launcher_call *call, int index, int64_t blocks,
                                  void **arguments) {
    public_module *module = call->module;
    const launcher_function *function = launcher_function_at(index);
    launcher_attribute attributes[3];
    launcher_config config = launcher_configure(function, blocks, attributes, call->options.stream);
    if (function->follows && call->has_launched) {
        launcher_attribute *early = &attributes[config.attribute_count++];
        memset(early, 0, sizeof *early);
        early->id = 6; // LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        early->value.is_allowed = 1;
    }
    if (function->together) {
        launcher_attribute *together = &attributes[config.attribute_count++];
        memset(together, 0, sizeof *together);
        together->id = 2; // LAUNCH_ATTRIBUTE_COOPERATIVE
        together->value.is_allowed = 1;
    }
    call->has_launched = true;
    return launcher_check(call, module->launch(&config, module->functions[index], arguments, NULL),
                          "launch", function->name);
}

static inline bool launcher_allocate(launcher_call *call, size_t bytes, void **memory) {
    public_module *module = call->module;
    if (!module->pool)
        return launcher_fail(
            call, PUBLIC_ERROR_UNAVAILABLE,
            "this GPU cannot allocate in stream order; pass a workspace of %zu bytes", bytes);
    return launcher_check(call,
                          module->pool_allocate(memory, bytes, module->pool, call->options.stream),
                          "allocate", "a workspace");
}

static inline void launcher_deallocate(launcher_call *call, void *memory) {
    launcher_check(call, call->module->pool_deallocate(memory, call->options.stream), "free",
                   "a workspace");
}

// ---- Tensor maps

typedef struct __attribute__((aligned(128))) {
    char bytes[128];
} launcher_descriptor;

// Axes are innermost first. A type under 8 bits is mapped as bytes, its box still in elements. An
// axis of -1 is not the tensor's: the next two of `given` are its extent and its stride in bytes.
typedef struct {
    int tensor, rank, axes[5], box[5], gaps[5], swizzle_bytes;
    bool writes, adds;
} launcher_map;

// A map cannot have an extent of 0, so an empty tensor's is of one spare element.
static inline bool launcher_encode_map(launcher_call *call, const launcher_map *map,
                                       const uint64_t *given, launcher_descriptor *descriptor) {
    if (call->rehearsing)
        return true;
    const launcher_operand *tensor = &call->operands[map->tensor];
    uint64_t bits = (uint64_t)tensor->bits, extents[5] = {0}, strides[5] = {0};
    uint32_t box[5] = {0}, steps[5] = {0};
    for (int i = 0; i < map->rank; i++) {
        int axis = map->axes[i];
        uint64_t extent = axis < 0 ? *given++ : (uint64_t)tensor->shape[axis];
        extents[i] = tensor->empty ? 1 : extent;
        strides[i] = axis < 0 ? *given++ : (uint64_t)tensor->strides[axis] * bits / 8;
        steps[i] = (uint32_t)map->gaps[i] + 1;
        box[i] = (uint32_t)map->box[i] * steps[i];
    }
    strides[0] = (bits + 7) / 8;
    if (bits < 8) {
        extents[0] = (extents[0] * bits + 7) / 8;
        box[0] = (uint32_t)(box[0] * bits / 8);
    }
    for (int i = 1; i < map->rank; i++) {
        uint64_t inner = (strides[i - 1] * extents[i - 1] + 15) & ~UINT64_C(15);
        if (extents[i] <= 1)
            strides[i] = inner > 0 && inner >> 40 == 0 ? inner : 16;
    }
    char *spare = (char *)call->module->spare + (map->writes ? (int)launcher_ALIGNMENT : 0);
    void *address = tensor->empty ? spare : (char *)(uintptr_t)tensor->value;
    // UINT8, UINT16, UINT32 and UINT64 are 0, 1, 2 and 4, and FLOAT32 is 7.
    int type = map->adds ? 7 : (int)strides[0] / 2;
    int swizzle = map->swizzle_bytes == 128 ? 3 : map->swizzle_bytes / 32;
    // No interleave, promotion to 128 bytes in L2, and zeros outside the tensor.
    int result = call->module->encode_map(descriptor, type, (uint32_t)map->rank, address, extents,
                                          strides + 1, box, steps, 0, swizzle, 2, 0);
    // NVIDIA's remedy for a fault of the driver on Blackwell: clear bit 85 if the tensor is under
    // 128 KB, however far the map's extents reach.
    uint64_t span = !tensor->empty;
    for (int axis = 0; axis < tensor->rank && !tensor->empty; axis++)
        span += (uint64_t)(tensor->shape[axis] - 1) * (uint64_t)tensor->strides[axis];
    span = span * bits / 8;
    if (call->module->generation >= 10 && call->module->generation <= 12 && span < 1 << 17)
        ((unsigned char *)descriptor)[85 / 8] &= (unsigned char)~(1U << 85 % 8);
    return launcher_check(call, result, "encode a tensor map for", call->kernel);
}
