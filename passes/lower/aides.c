// Two warps that an engine's worker has beside its crew, on a target with TMA.
//
// The *courier* tells the other workers that this one has finished a step. A release takes about a
// microsecond, which the crew spends on the next step instead.
//
// The *scout* meets no barrier. It runs a producer's loads of every step ahead of the warp that
// issues them, and only brings their boxes into L2. It goes a little more slowly than memory can
// serve, so it gains a lead while workers wait for one another, and gives it up while they stream.
// A lead that never shrank would save nothing.
#include "passes/lower/tasks.h"
#include "passes/pipeline.h"

// All the workers' leads together should fit half of L2, and their paces memory's bandwidth. Their
// loads in flight should just cover its latency.
enum { USUAL_LEAD_KIB = 192, USUAL_PACE = 12, USUAL_FLIGHT_KIB = 64, MARK_BYTES = 16 };

void plan_aides(Engine *engine, const Grid *grids) {
    int shared_bytes = 0;
    int lead = USUAL_LEAD_KIB;
    bool loads_early = false;
    engine->pace = USUAL_PACE;
    engine->flight = USUAL_FLIGHT_KIB << 10;
    for (const Grid *grid = grids; grid < grids + engine->plan.task_count; grid++) {
        shared_bytes = (int)max_int(shared_bytes, launch_shared_bytes(grid));
        loads_early |= collect_ops(grid->arena, grid->body, OP_EARLY).count > 0;
        lead = grid->op->attr.lead ? grid->op->attr.lead : lead;
        engine->pace = grid->op->attr.pace ? grid->op->attr.pace : engine->pace;
        engine->flight = grid->op->attr.flight ? grid->op->attr.flight << 10 : engine->flight;
    }
    int with_aides = engine->threads + 2 * grids->target->lanes;
    int mark = (int)round_up(shared_bytes, MARK_BYTES);
    engine->crew = engine->threads;
    engine->shared_bytes = shared_bytes;
    if (!loads_early || with_aides > grids->target->max_threads ||
        mark + MARK_BYTES > grids->target->shared_bytes)
        return;
    engine->threads = with_aides;
    engine->shared_bytes = mark + MARK_BYTES;
    engine->mark = mark;
    engine->lead = lead << 10;
}

static Value *mark_of(Lowering *self, const Engine *engine) {
    return lane_i32(self, lane_int(self, engine->mark));
}

void start_aides(Lowering *self, Engine *engine) {
    if (!has_aides(engine))
        return;
    engine->scouted_bytes = new_variable(self, ELEMENT_U32, "scouted_bytes");
    Builder outer = self->builder;
    enter_if(self, lane_by(self, ARITH_EQ, self->thread, 0));
    lane_call(self, INTRINSIC_CLEAR_MARK, NO_IMMEDIATES, VALUES(mark_of(self, engine)));
    self->builder = outer;
}

bool is_scouted(const Lowering *self, const Op *load) {
    const Share *share = self->share;
    return share && has_aides(share->engine) && share->scouted &&
           share->scouted->owner == op_enclosing(load, share->scouted->owner->kind);
}

// More loads than keep memory busy only queue. Every wait, release and load of an activation stands
// behind them, and the processors that are nearest to memory take more than their share. The
// loads of blocks that run in bands mostly end in L2.
int64_t most_in_flight(const Lowering *self, const Op *reserve) {
    const Op *loop = pipelined_loop(reserve);
    if (!is_scouted(self, reserve) || runs_in_bands(self->grid) || (loop && loop->attr.stages))
        return INT64_MAX;
    OpList rings = collect_ops(self->grid->arena, reserve->parent, OP_RING_RESERVE);
    int64_t bytes = 0;
    for (int i = 0; i < rings.count; i++)
        bytes += rings.items[i]->attr.shared_bytes;
    return max_int(self->share->engine->flight / bytes, 2);
}

// The counts wrap, and only their difference matters.
void keep_pace(Lowering *self, const Op *reserve) {
    if (!is_scouted(self, reserve))
        return;
    const Engine *engine = self->share->engine;
    int bytes = reserve->attr.shared_bytes;
    if (!self->is_scout) {
        lane_call(self, INTRINSIC_MOVE_MARK, IMMEDIATES(bytes), VALUES(mark_of(self, engine)));
        return;
    }
    Value *count = lane_by(self, ARITH_ADD, recall(self, engine->scouted_bytes), bytes);
    remember(self, engine->scouted_bytes, count);
    Op *wait = lane_call(self, INTRINSIC_KEEP_AHEAD, IMMEDIATES(engine->lead, bytes / engine->pace),
                         VALUES(mark_of(self, engine), count));
    self->issues_boxes = lane_result(self, wait, ELEMENT_BOOL);
}

void run_aides(Lowering *self) {
    const Engine *engine = self->share->engine;
    int lanes = self->grid->target->lanes;
    Builder outer = self->builder;
    Value *thread = self->thread;
    Op *branch =
        build_if(&self->builder, lane_by(self, ARITH_EQ, self->warp, engine->crew / lanes));

    self->builder = builder_inside(&outer, branch->regions[0]);
    self->thread = self->lane;
    carry_word_of_step(self);
    if (!self->share->scouted)
        return;
    self->builder = builder_inside(&outer, branch->regions[1]);
    self->thread = thread;
    self->is_scout = true;
    self->issues_boxes = build_bool(&self->builder, true);
    enter_if(self, lane_by(self, ARITH_EQ, self->lane, 0));
    run_blocks(self, self->share->scouted, self->share->blocks);
}
