// What the runtime asks of a device. An implementation puts `Device` first in a struct of its own.
//
// Any operation may be called from several threads at once, and one that fails returns false after
// setting `error`. A device whose memory is the host's, and whose launches finish before they
// return, leaves the operations marked "optional" NULL.
#ifndef TILEC_RUNTIME_DEVICE_H
#define TILEC_RUNTIME_DEVICE_H

#include "runtime/error.h"

typedef struct Device Device;

enum {
    DEVICE_ALIGNMENT = 256,
    DEVICE_SPARE_BYTES = 2 * DEVICE_ALIGNMENT,
    DESCRIPTOR_BYTES = 128,
    DESCRIPTOR_ALIGNMENT = 128,
    TENSOR_MAP_MAX_RANK = 5,
};

// One device function, and how it is always launched.
typedef struct {
    const char *name;
    int threads;      // in a block
    int shared_bytes; // all dynamic
    int cluster;      // blocks in one; at least 1
    bool follows;     // it waits for the grid before it by itself, so it may be launched early
    bool together;    // its blocks wait for one another, so all must be resident at once
    // Set by find_function:
    void *handle;
    int64_t resident_blocks; // how many can run at once; a multiple of `cluster`
} DeviceFunction;

typedef struct {
    const DeviceFunction *function;
    int64_t blocks; // 1 .. max_blocks, and a multiple of the cluster
    int argument_count;
    void **arguments; // each points at one: a Scalar, whose low bytes hold it, or a descriptor
    const int *argument_bytes; // 1, 2, 4, 8 or DESCRIPTOR_BYTES
    void *stream;
    bool is_early; // the function follows, and this call has just launched another
    // It is a virtual rank's, and has no more blocks than that rank has processors.
    bool is_share;
} DeviceLaunch;

// For a device that numbers the threads of a whole grid in 32 bits.
static inline bool launch_fits_32_bits(const DeviceLaunch *launch, Error *error) {
    const DeviceFunction *function = launch->function;
    return launch->blocks * function->threads <= UINT32_MAX ||
           error_set(error, TILEC_ERROR_ARGUMENT,
                     "%s would have %lld blocks of %d threads, and this device takes under 2^32 "
                     "threads in a grid; use larger tiles",
                     function->name, (long long)launch->blocks, function->threads);
}

// A tiled tensor map with no interleave, which reads zeros outside its extents. Axes are innermost
// first, no extent is 0, and the address and every stride but the first are multiples of 16.
typedef struct {
    void *address;
    int element_bytes; // 1, 2, 4 or 8
    int rank;
    uint64_t extents[TENSOR_MAP_MAX_RANK];
    uint64_t strides[TENSOR_MAP_MAX_RANK]; // in bytes; the first is element_bytes
    uint32_t box[TENSOR_MAP_MAX_RANK];
    uint32_t gaps[TENSOR_MAP_MAX_RANK]; // the positions that a box skips after each that it takes
    int swizzle;                        // 0, 32, 64 or 128
    bool of_floats;                     // f32, to be added; otherwise the elements are only bits
    uint64_t span; // the tensor's own bytes, first to last. A sliding map's extents reach further
} TensorMap;

typedef struct {
    void (*close)(Device *device); // releases the struct too

    // `code` is what the back end's toolchain made. It outlives the module, and a NUL follows it.
    bool (*load)(Device *device, const void *code, size_t bytes, void **module, Error *error);
    void (*unload)(Device *device, void *module); // once its launches have finished
    bool (*find_function)(Device *device, void *module, DeviceFunction *function, Error *error);
    bool (*launch)(Device *device, const DeviceLaunch *launch, Error *error);

    // Only for targets with box copies. `descriptor` is DESCRIPTOR_BYTES long.
    bool (*encode_tensor_map)(Device *device, const TensorMap *map, void *descriptor, Error *error);

    // Optional, as a pair. Memory is aligned to DEVICE_ALIGNMENT, and `bytes` is never 0.
    bool (*allocate)(Device *device, size_t bytes, void **memory, Error *error);
    void (*deallocate)(Device *device, void *memory);
    // Optional, as a pair: the same in stream order, for workspaces.
    bool (*allocate_in_stream)(Device *device, size_t bytes, void *stream, void **memory,
                               Error *error);
    bool (*deallocate_in_stream)(Device *device, void *memory, void *stream, Error *error);
    // Optional, as a pair: a zeroed fault cell, which the host can read while the device runs.
    bool (*allocate_cell)(Device *device, uint32_t **cell, uint64_t *address, Error *error);
    void (*deallocate_cell)(Device *device, uint32_t *cell);

    // Optional, all three together: memory that other processes can address.
    bool (*share)(Device *device, void *memory, tilec_shared_memory *shared, Error *error);
    bool (*map_shared)(Device *device, const tilec_shared_memory *shared, void **memory,
                       Error *error);
    void (*unmap_shared)(Device *device, void *memory);

    // Optional, where kernels know memory by another address than the host does.
    bool (*locate)(Device *device, const void *memory, uint64_t *address, Error *error);

    // Optional. Only `synchronize` need wait.
    bool (*copy)(Device *device, void *to, const void *from, size_t bytes, void *stream,
                 Error *error);
    bool (*fill)(Device *device, void *memory, uint8_t byte, size_t bytes, void *stream,
                 Error *error);
    bool (*synchronize)(Device *device, void *stream, Error *error);

    // Optional, as a pair: a stream whose work may run beside that of any other.
    bool (*create_stream)(Device *device, void **stream, Error *error);
    void (*destroy_stream)(Device *device, void *stream);

    // Optional, all four together.
    bool (*create_event)(Device *device, void **event, Error *error);
    bool (*record_event)(Device *device, void *event, void *stream, Error *error);
    bool (*elapsed)(Device *device, void *start, void *end, double *seconds, Error *error);
    void (*destroy_event)(Device *device, void *event);
} DeviceOps;

struct Device {
    const DeviceOps *ops;
    tilec_device_info info; // `target` is left to the driver
    const char *arch;       // what to compile for: "sm_90a"; NULL if there is no choice
    bool is_foreign;    // `arch` is older than its own, so it takes code that its driver finishes
    int64_t max_blocks; // in one launch
    // With encode_tensor_map: DEVICE_SPARE_BYTES of zeroed device memory, aligned to 16 bytes at
    // least, at which the maps of tensors with no elements point.
    void *spare;
    // Set by the driver once the device is open, and never NULL. Takes a line without its newline.
    void (*print)(void *context, const char *line);
    void *print_context;
};

// How each kind of device opens. `arch` is what follows the colon in the target's name, or NULL.
// `options` has every field. Returns NULL after setting `error`: TILEC_ERROR_TARGET for an unknown
// `arch`, and TILEC_ERROR_UNAVAILABLE if something that it needs is missing.
typedef Device *DeviceOpen(const char *arch, const tilec_device_options *options, Error *error);

#endif
