// The state of one simulated launch, and what the models need of the scheduler.
//
// Everything runs on fibres of one host thread. A thread of the device runs until it has to wait,
// and the first fault ends the launch.
#ifndef TILEC_BACKENDS_SIM_MACHINE_H
#define TILEC_BACKENDS_SIM_MACHINE_H

#include "backends/sim/fibre.h"
#include "backends/sim/launch.h"
#include "backends/sim/order.h"
#include "support/element.h"
#include "support/text.h"

#include <stdnoreturn.h>

typedef struct Block Block;
typedef struct Machine Machine;
typedef struct TensorMemory TensorMemory;
typedef struct Worker Worker;
typedef struct Workers Workers;

enum {
    LANES = 32, // in NVIDIA's instructions; `Machine` has the chip's own number
    WARPS_IN_GROUP = 4,
    NAMED_BARRIERS = 16,
    ASYNC_AGENTS = 1024, // in a block; an engine's ring may take 64 mbarriers
    GLOBAL_LINES = 1 << 14,
};

typedef struct {
    SimThread *first, *last;
} Queue;

// Threads waiting for one another.
typedef struct {
    Queue waiting;
    Gathering gathering;
    int arrived, expected;
} Meeting;

typedef struct {
    int to, bytes, count, group;
    const void *from;
} Copy;

typedef struct {
    SimTensorMap map;
    int coordinates[TENSOR_MAP_MAX_RANK];
    int offset, group, line;
    bool adds;
    Block *block;
    bool is_done; // it has only to be waited for
} Transfer;

typedef VECTOR(Transfer) Transfers;

// An mbarrier.
typedef struct {
    int offset, agent;
    int arrivals, missing;
    int64_t missing_bytes;
    int32_t phase; // those completed, under any initialisation
    int parity;    // of the current phase
    Gathering gathering;
    Clock *completed;
    Queue waiting;
    Transfers loads;
} Signal;

// An accumulator that wgmma is working on. Its registers hold poison meanwhile.
typedef struct {
    void *registers[LANES];
    int count, depth, group;
    uint32_t *values; // `count` for each lane in turn
} Accumulator;

typedef struct {
    SimThread *lanes;
    Meeting meeting;
    int line;       // that the waiting lanes are on
    int at_barrier; // lanes
    int registers;
    int agent;             // of its tensor core, or 0
    int products, commits; // issued so far
    bool needs_fence;
    VECTOR(Accumulator) accumulators;
} Warp;

// In an engine: up to which epoch each block's work is known to be over, and then its TMA stores.
typedef struct {
    int32_t of[2 * SIM_PROCESSORS];
} WorkerClock;

struct SimThread {
    Machine *machine;
    Cluster *cluster;
    Block *block;
    Warp *warp;
    int index, agent;
    Worker *worker; // NULL before it starts and after it ends
    SimThread *next;
    int line;
    const char *waits_for;
    void *operands; // of the warp-wide instruction that it is in
    Clock *clock;
    int32_t epoch, fenced;
    bool is_early; // the grid before may still be running
    int copy_commits, store_commits, store_agent;
    VECTOR(Copy) copies;
    Transfers stores;
    bool is_storing;            // in an engine: its TMA stores may still be writing
    WorkerClock fenced_workers; // and what its block knew at its last fence on global memory
};

struct Block {
    Cluster *cluster;
    int index, rank, running;
    SimThread *threads;
    Warp *warps;
    uint8_t *shared;
    Line *lines;
    Meeting barriers[NAMED_BARRIERS];
    Signal signals[ASYNC_AGENTS];
    int signal_count;
    int spare_registers;
    Queue wanting_registers;
    TensorMemory *tensor_memory; // NULL until it is used
    Gathering exits;
    Touch *visits; // by agent: the last access from another block; TOUCH_ATOMIC is an arrival
};

struct Cluster {
    Machine *machine;
    Block *blocks;
    int running; // blocks
    uint64_t generation;
    Queue ready;
    Meeting meeting;
    Gathering initialised; // by the fences that follow the initialising of mbarriers
    Gathering released;    // by atomics
    Line *global_lines;
    int agent_count, agent_limit;
    const char **agent_names; // of those after the threads
    Clock *free_clocks;
    Derivation derived;
};

struct Machine {
    SimContext context;
    const SimLaunch *launch;
    Error *error;
    Arena arena;
    int lanes, threads, cluster_size, shared_bytes;
    uint64_t next_id;
    int64_t next_block;
    int64_t polls;        // atomic reads since global memory last changed
    int64_t weak_atomics; // so far
    uint64_t nanoseconds; // which pass only while a thread pauses or reads them
    Workers *engine;      // NULL in any other launch
    bool has_given_up;    // a wait of the engine's has run out of time
    SimAllocation recent[4];
    Text printed;
    float *byte_values[ELEMENT_COUNT]; // of each code of the 8-bit types
    void *product_values;              // room for the operands of a tcgen05.mma
    int turn_left;
    Fibre host;
    Worker *current, *scheduler, *idle_workers, *workers;
    VECTOR(char *) stacks;
    int stacks_left; // in the last of those
};

// ---- Scheduling

void sim_queue_move(Queue *to, Queue *from);
void sim_wake_all(Queue *queue);
// Returns once something has woken the thread. `reason` completes "waits for".
void sim_thread_wait(SimThread *thread, Queue *queue, const char *reason);
int sim_add_agent(SimThread *thread, const char *name);

// Holds the lanes of a warp until all have come with their `operands`. True for the last, which
// must do the instruction for all before it waits for anything.
bool sim_warp_meet(SimThread *thread, void *operands);

// ---- Faults

// `thread` may be NULL. Otherwise the message says where it is.
noreturn void sim_fail(Machine *machine, const SimThread *thread, const char *format, ...)
    PRINTF_LIKE(3);
#define FAIL(thread, ...) sim_fail((thread)->machine, (thread), __VA_ARGS__)
noreturn void sim_report_deadlock(const Cluster *cluster, const char *headline);

// `instruction` is NVIDIA's, and exists from that compute capability on: 90 is 9.0.
void sim_require_capability(const SimThread *thread, int capability, const char *instruction);
// `instruction` exists on that chip alone.
void sim_require_chip(const SimThread *thread, const char *name, const char *instruction);
const char *sim_describe_agent(const Cluster *cluster, int agent);
const char *sim_describe_line(Machine *machine, int line);

// ---- Memory: each checks alignment and bounds, but not ordering.

uint8_t *sim_shared_memory(const SimThread *thread, int rank, int64_t offset, int bytes,
                           int alignment);
uint8_t *sim_global_memory(const SimThread *thread, uint64_t address, int bytes, int alignment);

// The 16-byte units of each row of 128 bytes trade places according to the row's number.
static inline int swizzle_offset(int offset, int swizzle) {
    return swizzle ? offset ^ (offset / 128 % (swizzle / 16) * 16) : offset;
}

static inline uint64_t sim_line_slot(uint64_t line) {
    return (line + line / GLOBAL_LINES * 2531) % GLOBAL_LINES;
}

// ---- workers.c: order between the blocks of an engine

Workers *sim_new_workers(Arena *arena);
void sim_order_workers(SimThread *thread, uint64_t address, int order);
void sim_fence_workers(SimThread *thread);
void sim_set_storing(SimThread *thread, bool is_storing);
// As `sim_touch_global`, which calls it. TOUCH_NONE is a load of memory that is taken for constant.
void sim_touch_as_worker(SimThread *thread, uint64_t address, int bytes, Touch touch);

// ---- The models. Each file fills in its part of the table.

void sim_add_memory_models(SimModels *models);
void sim_add_scalar_models(SimModels *models);
void sim_add_sync_models(SimModels *models);
void sim_add_signal_models(SimModels *models);
void sim_add_box_models(SimModels *models);
void sim_add_matrix_models(SimModels *models);
void sim_add_amd_matrix_models(SimModels *models); // in place of NVIDIA's
void sim_add_scaled_models(SimModels *models);
void sim_add_tensor_memory_models(SimModels *models);
void sim_add_metal_models(SimModels *models);

void sim_order_around(SimThread *thread, int order); // as an atomic of that `Order` does

Signal *sim_signal_at(SimThread *thread, int rank, int offset);
void sim_signal_deliver(Block *block, Signal *signal, int bytes);
// Finishes the oldest TMA load that a thread is waiting for. False if there is none.
bool sim_finish_awaited_load(Cluster *cluster);
// Each fails if the block has ended with something unfinished.
void sim_check_signals_at_exit(Block *block);
void sim_check_products_at_exit(Block *block);
void sim_check_tensor_memory_at_exit(Block *block);

#endif
