// TMA, after the PTX ISA's "Tensors" and "cp.async.bulk.tensor", and the driver's reference for
// `cuTensorMapEncodeTiled`. A box lies densely in shared memory, innermost axis first, and is then
// swizzled by address. A transfer is checked when it is issued, and moves its bytes later.
#include "backends/sim/machine.h"
#include "support/arith.h"

#include <inttypes.h>
#include <string.h>

enum { UNIT = 16, LONGEST_SIDE = 256, LONGEST_STEP = 8, BOX_ALIGNMENT = 128 };
static const uint64_t SEAL = 0x70616d2d786f62;

_Static_assert(sizeof(SimTensorMap) <= DESCRIPTOR_BYTES, "a map must fit its descriptor");

// ---- Maps

static const char *map_fault(const TensorMap *map) {
    if (map->rank < 1 || map->rank > TENSOR_MAP_MAX_RANK)
        return "its rank must be 1 to 5";
    if ((uintptr_t)map->address % UNIT)
        return "its address must be a multiple of 16";
    for (int axis = 0; axis < map->rank; axis++) {
        if (map->extents[axis] == 0 || map->extents[axis] > UINT64_C(1) << 32)
            return "each extent must be 1 to 2^32";
        if (axis > 0 && (map->strides[axis] % UNIT || map->strides[axis] >> 40))
            return "each stride must be a multiple of 16 under 2^40";
        if (map->gaps[axis] >= (axis > 0 ? LONGEST_STEP : 1))
            return "each step must be 1 to 8, and the first must be 1";
        if (map->box[axis] == 0 || map->box[axis] > LONGEST_SIDE / (map->gaps[axis] + 1))
            return "each side of its box must be 1 to 256";
    }
    int row_bytes = (int)map->box[0] * map->element_bytes;
    if (row_bytes % UNIT)
        return "a row of its box must be a multiple of 16 bytes";
    if (map->swizzle != 0 && map->swizzle != 32 && map->swizzle != 64 && map->swizzle != 128)
        return "its swizzle must be 0, 32, 64 or 128";
    if (map->swizzle && row_bytes > map->swizzle)
        return "a row of its box must not be longer than its swizzle";
    if (map->swizzle && row_bytes < map->swizzle)
        return "the manual does not say where rows shorter than the swizzle go";
    return NULL;
}

bool sim_encode_tensor_map(const TensorMap *map, void *descriptor, Error *error) {
    const char *fault = map_fault(map);
    if (fault)
        return error_set(error, TILEC_ERROR_DEVICE, "the simulator refused a tensor map: %s",
                         fault);
    SimTensorMap encoded = {.seal = SEAL,
                            .address = (uintptr_t)map->address,
                            .swizzle = map->swizzle,
                            .element_bytes = map->element_bytes,
                            .rank = map->rank,
                            .of_floats = map->of_floats};
    for (int axis = 0; axis < map->rank; axis++) {
        encoded.extents[axis] = map->extents[axis];
        encoded.strides[axis] = axis == 0 ? (uint64_t)map->element_bytes : map->strides[axis];
        encoded.box[axis] = map->box[axis];
        encoded.gaps[axis] = (uint8_t)map->gaps[axis];
    }
    memset(descriptor, 0, DESCRIPTOR_BYTES);
    memcpy(descriptor, &encoded, sizeof encoded);
    return true;
}

// ---- Boxes

// Sixteen bytes of a box, of which the first `count` are inside the tensor.
typedef struct {
    int offset, count;
    uint64_t address;
} Unit;

static int box_bytes(const SimTensorMap *map) {
    int64_t bytes = map->element_bytes;
    for (int axis = 0; axis < map->rank; axis++)
        bytes *= map->box[axis];
    return bytes < INT32_MAX ? (int)bytes : INT32_MAX;
}

static Unit unit_at(const Transfer *transfer, int byte) {
    const SimTensorMap *map = &transfer->map;
    Unit unit = {swizzle_offset(transfer->offset + byte, map->swizzle), UNIT, map->address};
    for (int axis = 0, rest = byte / map->element_bytes; axis < map->rank; axis++) {
        int64_t position =
            transfer->coordinates[axis] + (int64_t)(rest % map->box[axis]) * (map->gaps[axis] + 1);
        int64_t left = (int64_t)map->extents[axis] - position;
        rest /= map->box[axis];
        unit.address += (uint64_t)position * map->strides[axis];
        if (position < 0 || left <= 0)
            unit.count = 0;
        else if (axis == 0 && left * map->element_bytes < UNIT)
            unit.count = (int)left * map->element_bytes;
    }
    return unit;
}

static Transfer new_transfer(SimThread *thread, const SimBox *box) {
    Transfer transfer = {.offset = box->offset, .line = thread->machine->context.line};
    sim_require_capability(thread, 90, "TMA");
    memcpy(&transfer.map, box->map, sizeof transfer.map);
    memcpy(transfer.coordinates, box->coordinates, sizeof transfer.coordinates);
    if (transfer.map.seal != SEAL || transfer.map.rank != box->rank)
        FAIL(thread, "the operand is not a tensor map of rank %d", box->rank);
    if ((int64_t)box->coordinates[0] * transfer.map.element_bytes % UNIT)
        FAIL(thread, "a box must start on a multiple of 16 bytes, not at element %d of %d bytes",
             box->coordinates[0], transfer.map.element_bytes);
    sim_shared_memory(thread, thread->block->rank, box->offset, box_bytes(&transfer.map),
                      BOX_ALIGNMENT);
    return transfer;
}

static void check_transfer(SimThread *thread, const Transfer *transfer, Touch shared,
                           Touch global) {
    int rank = transfer->block->rank;
    for (int byte = 0, end = box_bytes(&transfer->map); byte < end; byte += UNIT) {
        Unit unit = unit_at(transfer, byte);
        sim_shared_memory(thread, rank, unit.offset, UNIT, UNIT);
        sim_touch_shared(thread, rank, unit.offset, UNIT, shared);
        if (unit.count > 0) {
            sim_global_memory(thread, unit.address, unit.count, UNIT);
            sim_touch_global(thread, unit.address, unit.count, global);
        }
    }
}

static Scalar flushed(Scalar value, Element element) {
    return element == ELEMENT_F32 && (value & 0x7f800000) == 0 ? value & 0x80000000 : value;
}

static void add_element(uint8_t *to, const uint8_t *from, Element element) {
    Scalar operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = scalar_convert(flushed(scalar_read(i ? from : to, 0, element), element),
                                     element, ELEMENT_F32);
    Scalar sum = arith_evaluate(ARITH_ADD, ELEMENT_F32, operands);
    scalar_write(to, 0, element, flushed(scalar_convert(sum, ELEMENT_F32, element), element));
}

static void move_box(const Transfer *transfer, bool is_load) {
    for (int byte = 0, end = box_bytes(&transfer->map); byte < end; byte += UNIT) {
        Unit unit = unit_at(transfer, byte);
        uint8_t *shared = transfer->block->shared + unit.offset;
        void *global = (void *)(uintptr_t)unit.address;
        if (is_load)
            memset(shared, 0, UNIT);
        for (int at = 0; transfer->adds && at < unit.count; at += (int)sizeof(float))
            add_element((uint8_t *)global + at, shared + at, ELEMENT_F32);
        if (unit.count > 0 && !transfer->adds)
            memcpy(is_load ? shared : global, is_load ? global : shared, (size_t)unit.count);
    }
}

static Transfer take_first(Transfers *transfers) {
    Transfer first = transfers->items[0];
    memmove(transfers->items, transfers->items + 1, (size_t)--transfers->count * sizeof first);
    return first;
}

// ---- Loads

static void finish_load(Signal *signal) {
    Transfer load = take_first(&signal->loads);
    if (!load.block->cluster->machine->launch->finish_early)
        move_box(&load, true);
    sim_signal_deliver(load.block, signal, box_bytes(&load.map));
}

bool sim_finish_awaited_load(Cluster *cluster) {
    for (int rank = 0; rank < cluster->machine->cluster_size; rank++)
        for (int i = 0; i < cluster->blocks[rank].signal_count; i++) {
            Signal *signal = &cluster->blocks[rank].signals[i];
            if (signal->waiting.first && signal->loads.count > 0) {
                finish_load(signal);
                return true;
            }
        }
    return false;
}

static void box_load(SimThread *thread, const SimBox *box) {
    Transfer load = new_transfer(thread, box);
    unsigned mask = box->block_mask ? (unsigned)box->block_mask : 1U << thread->block->rank;
    for (; mask; mask &= mask - 1) {
        int rank = __builtin_ctz(mask);
        Signal *signal = sim_signal_at(thread, rank, box->barrier);
        Touch write = {signal->phase + 1, load.line, signal->agent, TOUCH_PROXY_WRITE, false};
        Touch read = write;
        read.kind = TOUCH_PROXY_READ;
        load.block = &thread->cluster->blocks[rank];
        check_transfer(thread, &load, write, read);
        PUSH(&thread->machine->arena, &signal->loads, load);
        if (thread->machine->launch->finish_early)
            move_box(&load, true);
    }
}

// ---- Stores. Their usual wait covers only the reads, so nothing orders their writes within a
// launch. An engine waits for those too, which workers.c checks.

static int32_t start_writing(SimThread *thread) {
    if (!thread->machine->engine)
        return UNFINISHED;
    sim_set_storing(thread, true);
    return thread->store_commits + 1;
}

static void box_store(SimThread *thread, const SimBox *box, bool adds) {
    Transfer store = new_transfer(thread, box);
    store.adds = adds;
    if (adds && !store.map.of_floats)
        FAIL(thread, "a TMA addition needs a map of f32, or it would add integers");
    for (int axis = 0; axis < box->rank; axis++)
        if (box->coordinates[axis] < 0)
            FAIL(thread, "a TMA store cannot start at the negative coordinate %d",
                 box->coordinates[axis]);
    // The hardware stores whole units, and so would overwrite whatever follows a row.
    for (int byte = 0, end = box_bytes(&store.map); byte < end; byte += UNIT)
        if (unit_at(&store, byte).count % UNIT)
            FAIL(thread, "a TMA store crosses the end of a row that is not a multiple of %d bytes",
                 UNIT);
    if (!thread->store_agent)
        thread->store_agent = sim_add_agent(thread, "a TMA store");
    store.block = thread->block;
    store.group = thread->store_commits + 1;
    Touch read = {store.group, store.line, thread->store_agent, TOUCH_PROXY_READ, false};
    Touch write = {start_writing(thread), store.line, thread->store_agent,
                   adds ? TOUCH_ATOMIC : TOUCH_PROXY_WRITE, false};
    check_transfer(thread, &store, read, write);
    PUSH(&thread->machine->arena, &thread->stores, store);
    if (thread->machine->launch->finish_early)
        move_box(&store, false);
}

// PTX ISA, "cp.reduce.async.bulk": f32 flushes subnormal inputs and results.
// It is done at once, but nothing is ordered after it: only other atomics may touch its elements.
static void row_add(SimThread *thread, SimBits address, int from, int element, int bytes) {
    int rank = thread->block->rank;
    sim_require_capability(thread, 90, "TMA");
    if (bytes <= 0 || bytes % UNIT)
        FAIL(thread, "a TMA reduce takes a multiple of %d bytes, not %d", UNIT, bytes);
    const uint8_t *source = sim_shared_memory(thread, rank, from, bytes, UNIT);
    uint8_t *sums = sim_global_memory(thread, address, bytes, UNIT);
    if (!thread->store_agent)
        thread->store_agent = sim_add_agent(thread, "a TMA store");
    Transfer add = {
        .group = thread->store_commits + 1, .line = thread->machine->context.line, .is_done = true};
    Touch read = {add.group, add.line, thread->store_agent, TOUCH_PROXY_READ, false};
    Touch update = {start_writing(thread), add.line, thread->store_agent, TOUCH_ATOMIC, false};
    for (int byte = 0; byte < bytes; byte += UNIT) {
        sim_touch_shared(thread, rank, from + byte, UNIT, read);
        sim_touch_global(thread, address + (SimBits)byte, UNIT, update);
    }
    for (int byte = 0; byte < bytes; byte += element_bits((Element)element) / 8)
        add_element(sums + byte, source + byte, (Element)element);
    PUSH(&thread->machine->arena, &thread->stores, add);
}

static void box_commit(SimThread *thread) {
    thread->store_commits++;
}

static void box_wait(SimThread *thread, int pending) {
    int last = thread->store_commits - pending;
    while (thread->stores.count > 0 && thread->stores.items[0].group <= last) {
        Transfer store = take_first(&thread->stores);
        if (!thread->machine->launch->finish_early && !store.is_done)
            move_box(&store, false);
    }
    if (thread->store_agent)
        clock_learn_epoch(thread, thread->store_agent, last);
}

static void box_finish(SimThread *thread) {
    sim_require_capability(thread, 90, "TMA");
    box_wait(thread, 0);
    if (thread->machine->engine && thread->stores.count == 0)
        sim_set_storing(thread, false);
}

static void proxy_fence(SimThread *thread) {
    sim_require_capability(thread, 90, "proxy fence");
    clock_fence_proxy(thread);
    if (thread->machine->engine)
        sim_fence_workers(thread);
}

void sim_add_box_models(SimModels *models) {
    models->box_finish = box_finish;
    models->proxy_fence = proxy_fence;
    models->box_load = box_load;
    models->box_store = box_store;
    models->row_add = row_add;
    models->box_commit = box_commit;
    models->box_wait = box_wait;
}
