// Rings of signals, through which a producer hands tiles to the threads that compute.
#include "passes/lower/lower.h"

enum { FULL, EMPTY };  // a ring's two rows of signals
enum { SLOT, PARITY }; // a role's cursor into a ring

static OpList find_rings(const Lowering *self) {
    OpList rings = collect_ops(self->grid->arena, self->grid->body, OP_RING_RESERVE);
    for (int i = 0; i < rings.count; i++)
        rings.items[i] = rings.items[i]->args[0]->op;
    return rings;
}

static int64_t stages_of(const Op *ring) {
    return ring->result->type.shape[1];
}

static Value *signal_of(Lowering *self, const Op *ring, int row, Value *slot) {
    return lane_i32(
        self,
        lane_step(self, lane_int(self, ring->attr.offset + 8L * row * stages_of(ring)), slot, 8));
}

Value *full_signal(Lowering *self, const Value *ring, Value *slot) {
    return signal_of(self, ring->op, FULL, lane_scalar(self, slot));
}

// An engine does this between every two grids, so there its warps share the work.
static void enter_setter(Lowering *self) {
    enter_if(self, lane_by(self, ARITH_EQ, self->share ? self->lane : self->thread, 0));
}

static Value *enter_slots(Lowering *self, int64_t count) {
    if (!self->share)
        return enter_loop(self, count, true);
    int64_t warps = self->threads / self->grid->target->lanes;
    Value *slot =
        lane_step(self, self->warp, enter_loop(self, divide_up(count, warps), true), warps);
    enter_if(self, lane_compare(self, ARITH_LT, slot, lane_int(self, count)));
    return slot;
}

// A slot is full once the producer has arrived and its bytes have, and empty once every warp that
// reads it has arrived, in each block that it was sent to.
void start_rings(Lowering *self, int threads) {
    OpList rings = find_rings(self);
    Builder outer = self->builder;
    enter_setter(self);
    Builder setter = self->builder;
    if (self->share)
        enter_if(self, lane_by(self, ARITH_EQ, self->warp, grid_warps(self->grid)));
    self->first_thread = self->builder;
    self->builder = setter;
    for (int i = 0; i < rings.count; i++) {
        const Op *ring = rings.items[i];
        int64_t arrivals[] = {max_int(ring->attr.threads, 1),
                              grid_warps(self->grid) * max_int(ring->attr.cluster, 1)};
        Value *slot = enter_slots(self, stages_of(ring));
        for (int row = FULL; row <= EMPTY; row++) {
            Value *signal = signal_of(self, ring, row, slot);
            lane_call(self, INTRINSIC_SIGNAL_INIT, NO_IMMEDIATES,
                      VALUES(signal, lane_i32(self, lane_int(self, arrivals[row]))));
        }
        self->builder = setter;
    }
    start_turn_signals(self);
    start_meeting_signals(self);
    lane_do(self, INTRINSIC_SIGNAL_INIT_FENCE);
    self->builder = outer;
    if (self->grid->op->attr.cluster || self->grid->op->attr.members)
        lane_do(self, INTRINSIC_CLUSTER_SYNC);
    else
        lane_call(self, INTRINSIC_BARRIER, IMMEDIATES(0, threads), 0, NULL);
}

void stop_rings(Lowering *self) {
    OpList rings = find_rings(self);
    Builder outer = self->builder;
    enter_setter(self);
    Builder setter = self->builder;
    for (int i = 0; i < rings.count; i++) {
        Value *slot = enter_slots(self, 2 * stages_of(rings.items[i]));
        lane_call(self, INTRINSIC_SIGNAL_DROP, NO_IMMEDIATES,
                  VALUES(signal_of(self, rings.items[i], FULL, slot)));
        self->builder = setter;
    }
    lane_do(self, INTRINSIC_ASYNC_FENCE);
    self->builder = outer;
}

// Cursors run on from block to block, so that one block's loads overlap the last one's epilogue.
void start_cursors(Lowering *self) {
    OpList rings = find_rings(self);
    for (int i = 0; i < rings.count; i++) {
        Registers cursor = new_unpacked(self, ELEMENT_I32, 2, "cursor");
        for (int field = SLOT; field <= PARITY; field++)
            write_slot(self, cursor, lane_int(self, field), lane_i32(self, lane_int(self, 0)));
        map_set(&self->scalars, rings.items[i]->result, cursor.array);
    }
}

// Waits until the slot that was filled `back` turns ago has its tile.
static void await_arrival(Lowering *self, const Op *ring, Value *slot, Value *parity,
                          int64_t back) {
    if (back >= stages_of(ring))
        return;
    Value *wraps = lane_by(self, ARITH_LT, slot, back);
    Value *earlier = lane_step(self, lane_by(self, ARITH_SUB, slot, back),
                               build_cast(&self->builder, wraps, ELEMENT_I64), stages_of(ring));
    lane_call(self, INTRINSIC_SIGNAL_WAIT, NO_IMMEDIATES,
              VALUES(signal_of(self, ring, FULL, earlier),
                     lane_with(self, ARITH_XOR, parity, lane_i32(self, wraps))));
}

// Waiting for the phase before a signal's first passes at once, so the producer starts with every
// slot empty.
void lower_ring_step(Lowering *self, Op *op) {
    const Op *ring = op->args[0]->op;
    bool fills = op->kind == OP_RING_RESERVE;
    if (self->is_scout) {
        keep_pace(self, op);
        return;
    }
    Registers cursor = {lane_scalar(self, op->args[0]), ELEMENT_I32, 2, 1};
    Value *held = read_register(self, cursor, lane_int(self, SLOT));
    Value *parity = read_register(self, cursor, lane_int(self, PARITY));
    facts_assume_range(self->kernel, held, 0, stages_of(ring) - 1);
    held->name = "slot";
    Value *slot = build_cast(&self->builder, held, ELEMENT_I64);
    bool by_boxes = fills && !ring->attr.threads;
    Builder outer = self->builder;
    if (by_boxes)
        enter_if(self, self->issues_boxes);
    Value *signal = signal_of(self, ring, fills ? EMPTY : FULL, slot);
    lane_call(self, INTRINSIC_SIGNAL_WAIT, NO_IMMEDIATES,
              VALUES(signal, lane_by(self, ARITH_XOR, parity, fills)));
    map_set(&self->scalars, op->result, slot);
    if (!fills && ring->attr.threads) // products read by another proxy than cp.async writes by
        lane_do(self, INTRINSIC_ASYNC_FENCE);
    if (by_boxes) {
        await_arrival(self, ring, slot, parity, most_in_flight(self, op));
        Value *bytes = copy_awkward_boxes(self, op);
        signal = signal_of(self, ring, FULL, slot);
        lane_call(self, INTRINSIC_SIGNAL_EXPECT, NO_IMMEDIATES,
                  VALUES(signal, lane_i32(self, bytes)));
        keep_pace(self, op);
    }
    self->builder = outer;
    Value *wraps = lane_by(self, ARITH_EQ, held, stages_of(ring) - 1);
    Value *zero = lane_i32(self, lane_int(self, 0));
    Value *next = build_select(&self->builder, wraps, zero, lane_by(self, ARITH_ADD, held, 1));
    write_slot(self, cursor, lane_int(self, SLOT), next);
    parity = lane_with(self, ARITH_XOR, parity, lane_i32(self, wraps));
    write_slot(self, cursor, lane_int(self, PARITY), parity);
}

void lower_ring_commit(Lowering *self, Op *op) {
    Value *signal = full_signal(self, op->args[0], op->args[1]);
    lane_call(self, INTRINSIC_COPY_SIGNAL, NO_IMMEDIATES, VALUES(signal));
    lane_call(self, INTRINSIC_SIGNAL_ARRIVE, NO_IMMEDIATES, VALUES(signal));
}

void lower_ring_release(Lowering *self, Op *op) {
    const Op *ring = op->args[0]->op;
    // An arrival alone does not hold TMA back until ordinary loads of the tile have finished.
    if (!op->attr.async) {
        lane_do(self, INTRINSIC_ASYNC_FENCE);
        lane_do(self, INTRINSIC_WARP_SYNC);
    }
    Builder outer = self->builder;
    enter_if(self, lane_by(self, ARITH_LT, self->lane, max_int(ring->attr.cluster, 1)));
    Value *signal = signal_of(self, ring, EMPTY, lane_scalar(self, op->args[1]));
    if (ring->attr.cluster)
        lane_call(self, INTRINSIC_SIGNAL_ARRIVE_AT, NO_IMMEDIATES,
                  VALUES(signal, lane_i32(self, self->lane)));
    else
        lane_call(self, INTRINSIC_SIGNAL_ARRIVE, NO_IMMEDIATES, VALUES(signal));
    self->builder = outer;
}
