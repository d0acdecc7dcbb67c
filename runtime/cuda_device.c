// The parts of an NVIDIA GPU that gpu_device.h does not cover: contexts, clusters and tensor maps.
#include "runtime/cuda_device.h"

#include "runtime/cuda_sharing.h"
#include "runtime/gpu_device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LOG_BYTES = 1024 };

typedef struct {
    GpuDevice gpu;
    CudaDriver driver;
    int capability;
    CudaHandle context;
    bool holds_primary;
} CudaDevice;

static const CudaDriver *driver_of(const void *device) {
    return &((const CudaDevice *)device)->driver;
}

static bool push_context(const GpuDevice *gpu, int *previous) {
    (void)previous; // the driver keeps a stack
    const CudaDevice *cuda = (const CudaDevice *)gpu;
    CudaHandle current = NULL;
    cuda->driver.context_current(&current);
    return current != cuda->context && cuda->driver.context_push(cuda->context) == 0;
}

static void pop_context(const GpuDevice *gpu, int previous) {
    (void)previous;
    CudaHandle popped = NULL;
    driver_of(gpu)->context_pop(&popped);
}

static const GpuVendor nvidia = {
    .make_current = push_context,
    .restore = pop_context,
    .cell_flags = CUDA_HOST_MAPPED,
    .attributes = {.processors = CUDA_DEVICE_PROCESSORS,
                   .cache_bytes = CUDA_DEVICE_L2_BYTES,
                   .clock_khz = CUDA_DEVICE_CLOCK_KHZ,
                   .memory_khz = CUDA_DEVICE_MEMORY_KHZ,
                   .bus_bits = CUDA_DEVICE_BUS_BITS},
};

// ---- Code

static bool load(Device *device, const void *code, size_t bytes, void **module, Error *error) {
    (void)bytes;
    char log[LOG_BYTES] = "";
    int options[] = {CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_BYTES};
    // The driver takes the size in place of a pointer.
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    GpuScope scope = gpu_enter_relaxed(device);
    int result = gpu_leave(
        &scope, driver_of(device)->module_load(module, code, COUNT_OF(options), options, values));
    if (result == CUDA_INVALID_IMAGE || result == CUDA_UNSUPPORTED_PTX) {
        int version = 0;
        driver_of(device)->version(&version);
        return gpu_check(scope.gpu, result, error,
                         "load the code, which may be from a newer NVRTC than this driver's CUDA "
                         "%d.%d (TILEC_NVRTC chooses another)",
                         version / 1000, version % 1000 / 10);
    }
    return gpu_check(scope.gpu, result, error, "load the code%s%s", *log ? ": " : "", log);
}

static CudaLaunchConfig configure(const DeviceFunction *function, int64_t blocks,
                                  CudaLaunchAttribute *cluster) {
    *cluster = (CudaLaunchAttribute){.id = CUDA_LAUNCH_CLUSTER,
                                     .value.cluster = {(unsigned)function->cluster, 1, 1}};
    return (CudaLaunchConfig){.grid = {(unsigned)blocks, 1, 1},
                              .block = {(unsigned)function->threads, 1, 1},
                              .shared_bytes = (unsigned)function->shared_bytes,
                              .attributes = cluster,
                              .attribute_count = function->cluster > 1};
}

static int count_resident(const CudaDevice *cuda, DeviceFunction *function) {
    if (function->cluster <= 1)
        return gpu_count_resident(&cuda->gpu, function);
    int count = 0;
    CudaLaunchAttribute cluster;
    CudaLaunchConfig config = configure(function, function->cluster, &cluster);
    int result = cuda->driver.resident_clusters(&count, function->handle, &config);
    function->resident_blocks = (int64_t)count * function->cluster;
    return result;
}

static bool find_function(Device *device, void *module, DeviceFunction *function, Error *error) {
    GpuScope scope = gpu_enter_relaxed(device);
    const CudaDriver *driver = driver_of(device);
    bool found =
        gpu_check(scope.gpu, driver->module_function(&function->handle, module, function->name),
                  error, "find the function %s", function->name) &&
        (function->shared_bytes == 0 ||
         gpu_check(scope.gpu,
                   driver->function_set(function->handle, CUDA_FUNCTION_SHARED_BYTES,
                                        function->shared_bytes),
                   error, "give %s %d bytes of shared memory on the %s", function->name,
                   function->shared_bytes, device->info.name)) &&
        gpu_check(scope.gpu, count_resident((CudaDevice *)device, function), error,
                  "tell how many blocks of %s can be resident", function->name);
    gpu_leave(&scope, 0);
    return found;
}

static bool launch(Device *device, const DeviceLaunch *launch, Error *error) {
    const DeviceFunction *function = launch->function;
    CudaLaunchAttribute attributes[3];
    CudaLaunchConfig config = configure(function, launch->blocks, attributes);
    if (launch->is_early)
        attributes[config.attribute_count++] =
            (CudaLaunchAttribute){.id = CUDA_LAUNCH_EARLY, .value.is_allowed = 1};
    // Nothing promises that two cooperative launches run at once, and a share is resident anyway.
    if (function->together && !launch->is_share)
        attributes[config.attribute_count++] =
            (CudaLaunchAttribute){.id = CUDA_LAUNCH_TOGETHER, .value.is_allowed = 1};
    config.stream = launch->stream;
    GpuScope scope = gpu_enter(device);
    int result = gpu_leave(
        &scope, driver_of(device)->launch(&config, function->handle, launch->arguments, NULL));
    return result == 0 ||
           gpu_check(scope.gpu, result, error, "launch %s with %" PRId64 " blocks of %d threads%s",
                     function->name, launch->blocks, function->threads,
                     function->together ? ", all resident at once as an engine needs" : "");
}

static int map_type(const TensorMap *map) {
    int element_bytes = map->element_bytes;
    if (map->of_floats)
        return CUDA_MAP_F32;
    if (element_bytes <= 2)
        return element_bytes == 1 ? CUDA_MAP_U8 : CUDA_MAP_U16;
    return element_bytes == 4 ? CUDA_MAP_U32 : CUDA_MAP_U64;
}

static int map_swizzle(int bytes) {
    if (bytes <= 32)
        return bytes == 0 ? CUDA_MAP_NO_SWIZZLE : CUDA_MAP_SWIZZLE_32;
    return bytes == 64 ? CUDA_MAP_SWIZZLE_64 : CUDA_MAP_SWIZZLE_128;
}

// On Blackwell, drivers set bit 85 in some maps of tensors under 128 KB, and TMA may then fault.
// NVIDIA's remedy is to clear it (release notes of driver 595.71.05, "Known Issues").
static void mend_small_map(int capability, const TensorMap *map, unsigned char *descriptor) {
    enum { SMALL_BYTES = 128 * 1024, FAULTY_BIT = 85 };
    if (capability >= 100 && capability < 130 && map->span < SMALL_BYTES)
        descriptor[FAULTY_BIT / 8] &= ~(1U << FAULTY_BIT % 8);
}

static bool encode_tensor_map(Device *device, const TensorMap *map, void *descriptor,
                              Error *error) {
    uint32_t steps[TENSOR_MAP_MAX_RANK];
    uint32_t reach[TENSOR_MAP_MAX_RANK];
    for (int i = 0; i < map->rank; i++) {
        steps[i] = map->gaps[i] + 1;
        reach[i] = map->box[i] * steps[i];
    }
    GpuScope scope = gpu_enter(device);
    int result = driver_of(device)->encode_map(
        descriptor, map_type(map), (uint32_t)map->rank, map->address, map->extents,
        map->strides + 1, reach, steps, CUDA_MAP_NO_INTERLEAVE, map_swizzle(map->swizzle),
        CUDA_MAP_PROMOTE_128, CUDA_MAP_ZERO_FILL);
    mend_small_map(((CudaDevice *)device)->capability, map, descriptor);
    if (gpu_leave(&scope, result) == 0)
        return true;
    char axes[TENSOR_MAP_MAX_RANK * 96] = "";
    for (int i = 0, length = 0; i < map->rank; i++)
        length += snprintf(axes + length, sizeof axes - (size_t)length,
                           ", extent %" PRIu64 " stride %" PRIu64 " box %" PRIu32, map->extents[i],
                           map->strides[i], map->box[i]);
    return gpu_check(scope.gpu, result, error, "encode a tensor map (address %p, swizzle %d%s)",
                     map->address, map->swizzle, axes);
}

// ---- Memory

static bool create_stream(Device *device, void **stream, Error *error) {
    GpuScope scope = gpu_enter_relaxed(device);
    int result = driver_of(device)->stream_create(stream, CUDA_STREAM_NON_BLOCKING);
    return gpu_check(scope.gpu, gpu_leave(&scope, result), error, "create a stream");
}

static void destroy_stream(Device *device, void *stream) {
    GpuScope scope = gpu_enter_relaxed(device);
    gpu_leave(&scope, driver_of(device)->stream_destroy(stream));
}

static bool copy(Device *device, void *to, const void *from, size_t bytes, void *stream,
                 Error *error) {
    GpuScope scope = gpu_enter(device);
    return gpu_check(scope.gpu, gpu_leave(&scope, driver_of(device)->copy(to, from, bytes, stream)),
                     error, "copy %zu bytes", bytes);
}

// ---- Opening and closing

static void close_device(Device *device) {
    CudaDevice *cuda = (CudaDevice *)device;
    gpu_stop(&cuda->gpu);
    if (device->spare)
        gpu_deallocate(device, device->spare);
    if (cuda->holds_primary)
        cuda->driver.primary_release(cuda->gpu.number);
    cuda_driver_close(&cuda->driver);
    free(cuda);
}

static int ordinal_of(const CudaDevice *cuda, const tilec_device_options *options) {
    int count = 0;
    if (options->has_ordinal)
        return options->ordinal;
    return cuda->driver.device_count(&count) == 0 && count > 0 ? options->local_rank % count : 0;
}

static bool choose_gpu(CudaDevice *cuda, int ordinal, Error *error) {
    return gpu_check_ordinal(&cuda->gpu, "NVIDIA", ordinal, error) &&
           gpu_check(&cuda->gpu, cuda->driver.device_get(&cuda->gpu.number, ordinal), error,
                     "open GPU %d", ordinal);
}

static bool choose_context(CudaDevice *cuda, const tilec_device_options *options, Error *error) {
    const CudaDriver *driver = &cuda->driver;
    CudaHandle current = NULL;
    int current_gpu = 0;
    bool has_current = driver->context_current(&current) == 0 && current &&
                       driver->context_device(&current_gpu) == 0;
    cuda->gpu.number = current_gpu;
    if ((options->has_ordinal || !has_current) &&
        !choose_gpu(cuda, ordinal_of(cuda, options), error))
        return false;
    if (has_current && cuda->gpu.number == current_gpu) {
        cuda->context = current;
        return true;
    }
    cuda->holds_primary =
        gpu_check(&cuda->gpu, driver->primary_retain(&cuda->context, cuda->gpu.number), error,
                  "make a context on the GPU");
    return cuda->holds_primary;
}

static int make_spare(CudaDevice *cuda) {
    const CudaDriver *driver = &cuda->driver;
    CudaHandle stream = NULL;
    int result = driver->allocate(&cuda->gpu.device.spare, DEVICE_SPARE_BYTES);
    if (result == 0)
        result = driver->stream_create(&stream, CUDA_STREAM_NON_BLOCKING);
    if (result != 0)
        return result;
    result = driver->fill(cuda->gpu.device.spare, 0, DEVICE_SPARE_BYTES, stream);
    if (result == 0)
        result = driver->stream_synchronize(stream);
    driver->stream_destroy(stream);
    return result;
}

static bool start(CudaDevice *cuda, const tilec_device_options *options, Error *error) {
    GpuDevice *gpu = &cuda->gpu;
    if (!cuda_driver_open(&cuda->driver, error))
        return false;
    gpu->calls = GPU_CALLS_OF(cuda->driver);
    if (!choose_context(cuda, options, error))
        return false;
    gpu_start(gpu);
    cuda->capability =
        gpu_attribute(gpu, CUDA_DEVICE_MAJOR) * 10 + gpu_attribute(gpu, CUDA_DEVICE_MINOR);
    GpuScope scope = gpu_enter_relaxed(&gpu->device);
    return gpu_check(gpu, gpu_leave(&scope, make_spare(cuda)), error, "set up the %s", gpu->name);
}

static const DeviceOps ops = {
    GPU_SHARED_OPS,
    .close = close_device,
    .load = load,
    .find_function = find_function,
    .launch = launch,
    .encode_tensor_map = encode_tensor_map,
    .copy = copy,
    .share = cuda_share,
    .map_shared = cuda_map_shared,
    .unmap_shared = cuda_unmap_shared,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
};

Device *cuda_device_open(const tilec_device_options *options, Error *error) {
    CudaDevice *cuda = calloc(1, sizeof *cuda);
    if (!cuda) {
        error_out_of_memory(error);
        return NULL;
    }
    cuda->gpu.device = (Device){.ops = &ops, .max_blocks = INT32_MAX};
    cuda->gpu.vendor = &nvidia;
    if (start(cuda, options, error))
        return &cuda->gpu.device;
    close_device(&cuda->gpu.device);
    return NULL;
}

int cuda_device_capability(const Device *device) {
    return ((const CudaDevice *)device)->capability;
}

const CudaDriver *cuda_device_driver(const Device *device) {
    return driver_of(device);
}
