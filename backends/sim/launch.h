// Running one grid on the simulated GPU.
#ifndef TILEC_BACKENDS_SIM_LAUNCH_H
#define TILEC_BACKENDS_SIM_LAUNCH_H

#include "backends/sim/chips.h"
#include "runtime/device.h"

#include "backends/sim/interface.hpp"

#include <pthread.h>

enum { POISON = 0xff }; // fills unset memory: a NaN in every format that has one
// Few, so that a persistent grid goes round its loop even on a small problem.
enum { SIM_PROCESSORS = 4 };

typedef struct {
    uint8_t *memory;
    size_t bytes;
} SimAllocation;

typedef struct {
    SimAllocation *items;
    int count;
} SimAllocations;

// What a descriptor holds.
typedef struct {
    uint64_t seal; // tells a map from other bytes
    uint64_t address, extents[TENSOR_MAP_MAX_RANK], strides[TENSOR_MAP_MAX_RANK];
    uint16_t box[TENSOR_MAP_MAX_RANK], swizzle;
    uint8_t gaps[TENSOR_MAP_MAX_RANK], element_bytes, rank;
    bool of_floats;
} SimTensorMap;

typedef struct {
    const DeviceLaunch *grid;
    const SimEntry *entry;
    const char *functions; // their text, from line 1
    const Device *device;
    const Chip *chip;
    bool finish_early; // asynchronous copies
    const SimAllocations *allocations;
    pthread_mutex_t *lock; // that it holds: the device's
    uint32_t *print_log;   // on a chip that has no `printf`
} SimLaunch;

// Returns false after setting `error`, on a fault in the kernel.
bool sim_run(const SimLaunch *launch, Error *error);
bool sim_run_flushing(const SimLaunch *launch, Error *error); // every subnormal, to zero

// Gives up the device for a moment, to the launches of other threads.
void sim_let_others_run(const SimLaunch *launch);

// Checks what `cuTensorMapEncodeTiled` would.
bool sim_encode_tensor_map(const TensorMap *map, void *descriptor, Error *error);

#endif
