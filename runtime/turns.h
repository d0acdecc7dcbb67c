// Ranks that share a GPU queue their grids in rotation: each one's first, then each one's second.
//
// A launch may have to wait for all that was queued before it, in any stream: streams share the
// hardware's queues, and the driver drains the GPU to load code. A rank that ran ahead could so
// keep another from ever starting the grid that it waits for.
#ifndef TILEC_RUNTIME_TURNS_H
#define TILEC_RUNTIME_TURNS_H

#include <pthread.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_passed;
    uint64_t present; // a bit for each rank that may launch more
    int next;
} Turns;

// One rank's part of a device.
typedef struct {
    int rank, ranks;
    Turns *turns; // NULL if a launch runs its grid before it returns
} DeviceShare;

void turns_start(Turns *turns, int ranks);
void turns_stop(Turns *turns);

// Each takes NULL for a launch that has the device to itself.
void turn_await(const DeviceShare *share);
void turn_pass(const DeviceShare *share);
void turns_leave(const DeviceShare *share);

#endif
