// A stand-in for libcuda. It runs no kernel, and its device memory is the host's. It counts what is
// held, and refuses calls that break the driver's documented rules.
#ifndef TILEC_TESTS_STAND_IN_CUDA_H
#define TILEC_TESTS_STAND_IN_CUDA_H

#include "runtime/cuda_driver.h"

#include <stdatomic.h>

enum { STAND_IN_PROCESSORS = 10, STAND_IN_BLOCKS_EACH = 2, STAND_IN_CLUSTERS = 7 };

// What it leaves in a descriptor.
typedef struct {
    void *address;
    uint64_t extents[5], strides[4];
    uint32_t box[5];
    uint8_t steps[5], type, rank, swizzle, promotion;
} StandInMap;

typedef struct {
    // Settings
    int capability, gpu_count;
    bool capturing;      // some stream is being captured in the global mode
    const char *failing; // the function that returns `failure`
    int failure;
    uint64_t stray_map_bits; // in a descriptor's second word
    void (*on_launch)(const char *name, const CudaLaunchConfig *config, void **arguments);
    // If set, these stand in for cuMemAlloc and cuMemFree.
    int (*allocate)(void **memory, size_t bytes);
    int (*deallocate)(void *memory);

    // Observations
    atomic_int held; // allocations, modules, streams, events, pools and primary contexts
    atomic_int broken_rules;
    atomic_int loads, ptx_loads, launches, map_encodings, pool_allocations;
    _Atomic(CudaHandle) launch_context, pool_stream;
    atomic_size_t pool_bytes;

    char primary_context; // its address is the handle
} StandIn;

extern StandIn stand_in;

// For callers in other languages, which need not then know the struct.
void stand_in_set_up(int gpu_count,
                     void (*on_launch)(const char *name, const CudaLaunchConfig *config,
                                       void **arguments));

// For a library that adds functions. The first gives what one must return before it does anything.
int stand_in_admit(const char *function, bool needs_context);
int stand_in_refuse(const char *function, int result);

#define X(field, symbol, parameters) int symbol parameters;
CUDA_FUNCTIONS(X)
#undef X

#endif
