// The counters through which an engine's workers learn what the others have done.
//
//     step counters   Each worker adds 1 to a step's counter when it has done its share. They go
//                     round a ring, so no worker may run a whole ring ahead.
//     progress        For each worker, the last block that it finished of a grid that is watched.
//
// They lie in a workspace, so no two launches in flight share them, and a launch assumes nothing of
// what it finds there: it opens with a roll call (backends/printer/engine.cuh).
#include "passes/lower/tasks.h"

#include "support/fault_sites.h"

// Offsets in bytes. What many workers poll has a cache line to itself.
enum {
    LINE = 128,
    RING = 16,
    EPOCH = 0,
    PRESENT = LINE,
    STOPPED = 2 * LINE,
    STEP_COUNTERS = 3 * LINE,
    PROGRESS = STEP_COUNTERS + RING * LINE,
    PROGRESS_BYTES = 32,
};

// Every block compares its footprint with each of theirs, so a larger grid is waited for whole.
enum { MOST_WATCHED_BLOCKS = 1024 };

Value *build_counters(Builder *host, Value *most_workers) {
    Value *bytes = build_by(host, ARITH_ADD,
                            build_by(host, ARITH_MUL, most_workers, PROGRESS_BYTES), PROGRESS);
    Type type = view_type(host->kernel->arena, SPACE_GLOBAL, ELEMENT_U8, 1, (int64_t[]){DYNAMIC});
    Value *workspace = build_value(host, OP_ALLOC, type, 1, &bytes);
    Value *address = build_value(host, OP_ADDRESS, scalar_type(ELEMENT_U64), 1, &workspace);
    workspace->name = address->name = "counters";
    return address;
}

static Value *as_u64(Lowering *self, Value *value) {
    return build_cast(&self->builder, value, ELEMENT_U64);
}

static Value *address_of(Lowering *self, const Engine *engine, int64_t offset) {
    return lane_by(self, ARITH_ADD, engine->counters, offset);
}

// With ranks there is none. A worker may be waiting for one that waits for another rank, under a
// limit of its own; and a worker that gave up would go on to signal that void results are ready.
static IntList limit_at(Lowering *self, Location location, int *site) {
    Kernel *kernel = self->kernel;
    int milliseconds = kernel_find_role(kernel, ROLE_RANK) >= 0 ? 0 : kernel->time_limit;
    if (*site == 0) {
        PUSH(kernel->arena, &kernel->fault_sites, location);
        *site = kernel->fault_sites.count;
    }
    return int_list(kernel->arena, 2, (int64_t[]){*site | FAULT_OVERDUE, milliseconds});
}

// ---- The roll call

// The leader is the last worker, which is the least likely to have a block of the first grid.
void call_roll(Lowering *self, Engine *engine) {
    int site = 0;
    IntList limit = limit_at(self, self->kernel->location, &site);
    Value *epoch = address_of(self, engine, EPOCH);
    Value *present = address_of(self, engine, PRESENT);
    Value *others = lane_by(self, ARITH_SUB, engine->workers, 1);
    Builder outer = self->builder;
    Op *leads = build_if(&self->builder, lane_with(self, ARITH_EQ, own_block(self), others));

    Builder leader = self->builder = builder_inside(&outer, leads->regions[0]);
    Value *words =
        lane_by(self, ARITH_ADD, build_cast(&self->builder, engine->workers, ELEMENT_I64),
                (PROGRESS - PRESENT) / PROGRESS_BYTES);
    Value *word = as_u64(self, enter_in_turns(self, words));
    lane_call(self, INTRINSIC_STORE_GLOBAL, IMMEDIATES(8),
              VALUES(lane_step(self, present, word, PROGRESS_BYTES),
                     as_u64(self, lane_int(self, 0)), build_bool(&self->builder, true)));
    self->builder = leader;
    lane_call(self, INTRINSIC_BARRIER, IMMEDIATES(0, engine->threads), 0, NULL);
    enter_if(self, lane_by(self, ARITH_EQ, self->thread, 0));
    lane_call(self, INTRINSIC_CALL_ROLL, limit,
              VALUES(epoch, present, as_u64(self, others), engine->fault_cell));

    self->builder = builder_inside(&outer, leads->regions[1]);
    enter_if(self, lane_by(self, ARITH_EQ, self->thread, 0));
    lane_call(self, INTRINSIC_ANSWER_ROLL, limit, VALUES(epoch, present, engine->fault_cell));
    self->builder = outer;
    lane_do(self, INTRINSIC_WARP_SYNC);
    lane_call(self, INTRINSIC_BARRIER, IMMEDIATES(0, engine->threads), 0, NULL);
}

// ---- Waiting

static void await_count(Lowering *self, Value *counter, Value *count) {
    Share *share = self->share;
    const Engine *engine = share->engine;
    lane_call(self, INTRINSIC_AWAIT, limit_at(self, share->grid->op->location, &share->site),
              VALUES(counter, count, address_of(self, engine, STOPPED), engine->fault_cell));
}

static Value *step_back(Lowering *self, int distance) {
    return lane_by(self, ARITH_SUB, recall(self, self->share->engine->step), distance);
}

static Value *step_counter(Lowering *self, Value *step) {
    Value *place = lane_by(self, ARITH_AND, as_u64(self, step), RING - 1);
    return lane_step(self, address_of(self, self->share->engine, STEP_COUNTERS), place, LINE);
}

// Only the role's first thread polls.
static void await_step(Lowering *self, int distance) {
    const Engine *engine = self->share->engine;
    Builder outer = self->builder;
    Value *step = step_back(self, distance);
    Value *is_open = lane_with(self, ARITH_LT, recall(self, engine->settled), step);
    enter_if(self, lane_with(self, ARITH_AND, lane_by(self, ARITH_EQ, self->thread, 0), is_open));
    Value *laps = lane_by(self, ARITH_CDIV, as_u64(self, step), RING);
    await_count(self, step_counter(self, step),
                lane_with(self, ARITH_MUL, laps, as_u64(self, engine->workers)));
    remember(self, engine->settled, step);
    self->builder = outer;
}

static Value *progress_of(Lowering *self, Value *worker) {
    return lane_step(self, address_of(self, self->share->engine, PROGRESS), as_u64(self, worker),
                     PROGRESS_BYTES);
}

static Value *progress_after(Lowering *self, Value *step, Value *block) {
    return lane_step(self, as_u64(self, block), as_u64(self, step), MOST_WATCHED_BLOCKS);
}

static Value *can_be_watched(Lowering *self, const Share *share) {
    return lane_by(self, ARITH_LE, share->blocks, MOST_WATCHED_BLOCKS);
}

// A producer's few threads would still be comparing footprints when a single wave of blocks ended.
static Value *is_worth_watching(Lowering *self, const Share *earlier) {
    Value *is_small = can_be_watched(self, earlier);
    if (!self->issues_boxes)
        return is_small;
    Value *workers = build_cast(&self->builder, self->share->engine->workers, ELEMENT_I64);
    Value *pays = lane_with(self, ARITH_OR, lane_by(self, ARITH_LE, earlier->blocks, self->threads),
                            lane_with(self, ARITH_LT, workers, earlier->blocks));
    return lane_with(self, ARITH_AND, is_small, pays);
}

// The role's threads share out the earlier grid's blocks.
static void await_blocks(Lowering *self, const Watch *watch) {
    const Engine *engine = self->share->engine;
    const Share *earlier = &engine->shares[watch->task - engine->plan.tasks];
    Builder outer = self->builder;
    Op *is_small = build_if(&self->builder, is_worth_watching(self, earlier));
    self->builder = builder_inside(&outer, is_small->regions[1]);
    await_step(self, watch->distance);

    self->builder = builder_inside(&outer, is_small->regions[0]);
    Value *block = build_cast(&self->builder, enter_in_turns(self, earlier->blocks), ELEMENT_U32);
    Lowering other = {earlier->grid, self->kernel, self->builder,
                      .scalars = {.arena = self->grid->arena}};
    place_block(&other, block, earlier->blocks);
    enter_if(self, build_dependence(&self->builder, self->share->task, &self->scalars, watch,
                                    &other.scalars));
    Value *turn = lane_with(self, ARITH_ADD, block, recall(self, earlier->first_worker));
    await_count(self, progress_of(self, lane_with(self, ARITH_REM, turn, engine->workers)),
                progress_after(self, step_back(self, watch->distance), block));
    self->builder = outer;
}

static void meet_in_role(Lowering *self) {
    lane_do(self, INTRINSIC_WARP_SYNC);
    int barrier = self->issues_boxes ? PRODUCER_BARRIER : CONSUMER_BARRIER;
    if (self->threads > self->grid->target->lanes)
        lane_call(self, INTRINSIC_BARRIER, IMMEDIATES(barrier, self->threads), 0, NULL);
}

void lower_await(Lowering *self, Op *op) {
    (void)op;
    if (self->is_scout)
        return;
    const Share *share = self->share;
    const Task *task = share->task;
    Builder outer = self->builder;
    if (task->watches.count == 0) {
        enter_if(self, lane_by(self, ARITH_EQ, recall(self, share->has_waited), 0));
        remember(self, share->has_waited, lane_i32(self, lane_int(self, 1)));
    }
    trace_time(self, TRACE_WAIT_BEGIN);
    if (task->distance > 0)
        await_step(self, task->distance);
    for (int i = 0; i < task->watches.count; i++)
        await_blocks(self, &task->watches.items[i]);
    meet_in_role(self);
    trace_time(self, TRACE_WAIT_END);
    if (self->issues_boxes ? self->grid->target->has_box_copy : stores_by_tma(self->grid))
        lane_do(self, INTRINSIC_PROXY_FENCE);
    self->builder = outer;
}

// ---- Telling

static void release(Lowering *self, Atomic atomic, Value *counter, Value *value) {
    lane_call(self, INTRINSIC_ATOMIC_GLOBAL, IMMEDIATES(atomic, ELEMENT_U64, ORDER_RELEASE, false),
              VALUES(counter, value, value));
}

void end_block(Lowering *self, Value *block) {
    if (!self->share->task->is_watched || self->issues_boxes)
        return;
    Builder outer = self->builder;
    enter_if(self, can_be_watched(self, self->share));
    if (has_aides(self->share->engine)) { // the courier posts the last
        Value *next = lane_with(self, ARITH_ADD, block, self->share->engine->workers);
        enter_if(self,
                 lane_with(self, ARITH_LT, as_u64(self, next), as_u64(self, self->share->blocks)));
    }
    if (stores_by_tma(self->grid))
        lane_do(self, INTRINSIC_BOX_FINISH);
    if (self->grid->target->has_box_copy)
        lane_do(self, INTRINSIC_PROXY_FENCE);
    meet_in_role(self);
    enter_if(self, lane_by(self, ARITH_EQ, self->thread, 0));
    release(self, ATOMIC_MAX, progress_of(self, own_block(self)),
            progress_after(self, step_back(self, 0), block));
    self->builder = outer;
    lane_do(self, INTRINSIC_WARP_SYNC);
}

static void release_step(Lowering *self, int distance) {
    Builder outer = self->builder;
    Value *step = step_back(self, distance);
    enter_if(self, lane_with(self, ARITH_AND, lane_by(self, ARITH_EQ, self->thread, 0),
                             lane_by(self, ARITH_NE, step, 0)));
    release(self, ATOMIC_ADD, step_counter(self, step), as_u64(self, lane_int(self, 1)));
    self->builder = outer;
    lane_do(self, INTRINSIC_WARP_SYNC);
}

// A release is slow, so with no courier it comes after the next step has set its producers going.
void end_previous_step(Lowering *self) {
    await_step(self, 1 + RING);
    release_step(self, 1);
}

void meet_courier(Lowering *self) {
    int threads = self->share->engine->crew + self->grid->target->lanes;
    lane_call(self, INTRINSIC_BARRIER, IMMEDIATES(COURIER_BARRIER, threads), 0, NULL);
}

void carry_word_of_step(Lowering *self) {
    await_step(self, RING);
    lane_do(self, INTRINSIC_WARP_SYNC);
    meet_courier(self);
    if (!self->share->task->is_watched) {
        release_step(self, 0);
        return;
    }
    Builder outer = self->builder;
    Value *step = step_back(self, 0);
    enter_if(self, lane_by(self, ARITH_EQ, self->thread, 0));
    lane_call(self, INTRINSIC_POST_AND_COUNT, NO_IMMEDIATES,
              VALUES(progress_of(self, own_block(self)),
                     progress_after(self, step, lane_int(self, MOST_WATCHED_BLOCKS - 1)),
                     step_counter(self, step)));
    self->builder = outer;
    lane_do(self, INTRINSIC_WARP_SYNC);
}
