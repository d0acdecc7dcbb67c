// Goes through a region operation by operation, and lowers control flow and parallel loops.
#include "passes/lower/lower.h"

enum { MOST_UNROLLED_POINTS = 16 };

// ---- Control flow. Scalars stay carried values; a tile has one array, which each yield refills.

static void assign_tiles(Lowering *self, const Op *op, Value *const *values) {
    // A tile that moves to another position must be read before any position is refilled.
    Registers *saved = NEW_ARRAY(self->grid->arena, Registers, op->result_count);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < op->result_count; i++) {
            const Value *result = op->results[i];
            Registers home = self->tiles[result->id].registers;
            TileState *source = &self->tiles[values[i]->id];
            if (!result->layout || source->registers.array == home.array ||
                defined_by(values[i], OP_UNDEFINED))
                continue;
            bool is_another_home = false;
            for (int j = 0; j < op->result_count && source->registers.array; j++)
                is_another_home |=
                    self->tiles[op->results[j]->id].registers.array == source->registers.array;
            if (pass == 0 && is_another_home) {
                saved[i] = new_registers(self, home.element, home.count, "saved");
                copy_tile(self, saved[i], values[i], result->layout, NULL);
            } else if (pass == 1) {
                TileState original = *source;
                source->registers = saved[i].array ? saved[i] : source->registers;
                copy_tile(self, home, values[i], result->layout, NULL);
                *source = original;
            }
        }
}

static void pass_on(Lowering *self, const Op *op, const Op *giver, Op *lowered) {
    Value *const *values = giver->args + giver->arg_count - op->result_count;
    assign_tiles(self, op, values);
    for (int i = 0; i < giver->arg_count; i++)
        if (giver->args[i]->type.kind == KIND_SCALAR)
            op_add_arg(self->kernel, lowered, lane_scalar(self, giver->args[i]));
}

static void stand_for(Lowering *self, const Value *original, Value *lowered) {
    lowered->name = original->name;
    lowered->facts = original->facts;
    map_set(&self->scalars, original, lowered);
}

static void lower_control_region(Lowering *self, const Op *op, int index, Op *lowered) {
    const Region *region = op->regions[index];
    self->builder = builder_inside(&self->builder, lowered->regions[index]);
    for (int i = 0; i < region->arg_count; i++) {
        const Value *arg = region->args[i];
        if (arg->layout)
            self->tiles[arg->id] =
                self->tiles[op->results[op->result_count - region->arg_count + i]->id];
        else
            stand_for(self, arg, region_add_arg(self->kernel, lowered->regions[index], arg->type));
    }
    lower_region(self, region);
    Op *yield = op_new(self->kernel, OP_YIELD, op->location, 0, NULL);
    pass_on(self, op, region->last, yield);
    op_place(yield, lowered->regions[index], NULL);
}

static void lower_control(Lowering *self, Op *op) {
    Op *lowered = op_new(self->kernel, op->kind, op->location, 0, NULL);
    for (int i = 0; i < op->result_count; i++)
        if (op->results[i]->layout)
            define_tile(self, op->results[i]);
    if (op->kind == OP_IF)
        op_add_arg(self->kernel, lowered, lane_scalar(self, op->args[0]));
    else
        pass_on(self, op, op, lowered);
    op_place(lowered, self->builder.region, self->builder.before);
    lowered->attr.unroll = op->attr.unroll;

    Builder outer = self->builder;
    for (int i = 0; i < op->region_count; i++)
        lower_control_region(self, op, i, lowered);
    self->builder = outer;
    for (int i = 0; i < op->result_count; i++)
        if (!op->results[i]->layout)
            stand_for(self, op->results[i],
                      op_add_result(self->kernel, lowered, op->results[i]->type));
}

// ---- Parallel loops

static void lower_point(Lowering *self, const Op *op, int rank, Value *const *position) {
    for (int axis = 0; axis < rank; axis++)
        map_set(&self->scalars, op->regions[0]->args[axis], position[axis]);
    self->in_point = true;
    lower_region(self, op->regions[0]);
    self->in_point = false;
}

static const Layout *layout_of_map(const Lowering *self, const Op *op, Type points) {
    for (int i = 0; i < op->arg_count; i++)
        if (op->args[i]->layout)
            return op->args[i]->layout;
    return op->result ? op->result->layout : default_layout(self->grid, points, NULL);
}

// Copies of a point all compute it, unless it has an effect.
static void lower_map(Lowering *self, Op *op) {
    const Region *body = op->regions[0];
    Type points = map_points(op);
    const Layout *layout = layout_of_map(self, op, points);
    int64_t count = layout_registers(layout);
    CHOSE(self->grid, op, "the loop's points: %s",
          layout_describe(self->grid->arena, layout, points));
    illustrate(self->grid->diagnostics,
               (Figure){"the loop's points", self->grid->op->location, points, .layout = layout});
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        self->tiles[result->id].registers =
            new_unpacked(self, result->type.element, count, result->name ? result->name : "tile");
    }
    Builder outer = self->builder;
    Value *reg = op->arg_count + op->result_count > 0
                     ? enter_registers(self, count)
                     : enter_loop(self, count, count <= MOST_UNROLLED_POINTS);
    Value *position[MAX_RANK] = {0};
    register_position(self, layout, points.rank, reg, position);
    Value *runs = is_inside(self, points, position);
    if (op_effects(op) & (WRITES | OBSERVED))
        runs = lane_with(self, ARITH_AND, runs, is_owner(self, layout));
    enter_if(self, runs);
    for (int i = 0; i < op->arg_count; i++)
        map_set(&self->scalars, body->args[points.rank + i],
                element_of(self, op->args[i], layout, reg));
    lower_point(self, op, points.rank, position);
    for (int i = 0; i < op->result_count; i++)
        write_slot(self, self->tiles[op->results[i]->id].registers, reg,
                   lane_scalar(self, body->last->args[i]));
    self->builder = outer;
}

// With extents known only at run time, the threads take the points in turn.
static void lower_parallel(Lowering *self, Op *op) {
    Value *extents[MAX_RANK] = {0};
    Value *count = lane_int(self, 1);
    for (int axis = 0; axis < op->arg_count; axis++) {
        extents[axis] = lane_by(self, ARITH_MAX, lane_scalar(self, op->args[axis]), 0);
        count = lane_with(self, ARITH_MUL, count, extents[axis]);
    }
    Builder outer = self->builder;
    Value *number = enter_in_turns(self, count);
    Value *position[MAX_RANK] = {0};
    for (int axis = op->arg_count - 1; axis >= 0; axis--) {
        position[axis] = axis ? lane_with(self, ARITH_REM, number, extents[axis]) : number;
        number = lane_with(self, ARITH_DIV, number, extents[axis]);
    }
    lower_point(self, op, op->arg_count, position);
    self->builder = outer;
}

// ---- The rest

int add_fault_site(Lowering *self, const Op *op) {
    if (!self->fault_cell)
        self->fault_cell =
            build_value(&self->host, OP_FAULT_CELL, scalar_type(ELEMENT_U64), 0, NULL);
    PUSH(self->kernel->arena, &self->kernel->fault_sites, op->location);
    return self->kernel->fault_sites.count;
}

static void lower_debug(Lowering *self, Op *op) {
    Builder outer = self->builder;
    Value *speaks = lane_with(self, ARITH_AND, is_owner(self, NULL), self->live);
    if (op->kind == OP_PRINT) {
        enter_if(self, speaks);
        build_shell(&self->builder, op, &self->scalars);
    } else {
        int site = add_fault_site(self, op);
        enter_if(self, lane_with(self, ARITH_AND, speaks,
                                 build_not(&self->builder, lane_scalar(self, op->args[0]))));
        lane_call(self, INTRINSIC_FAULT, IMMEDIATES(site), VALUES(self->fault_cell));
    }
    self->builder = outer;
}

static void lower_item(Lowering *self, Op *op) {
    Value *tile = op->args[0];
    Value *position[MAX_RANK] = {0};
    for (int axis = 0; axis < tile->type.rank; axis++)
        position[axis] = lane_int(self, 0);
    map_set(&self->scalars, op->result,
            tile->layout ? element_of(self, tile, tile->layout, position[0])
                         : formula_at(self, tile, position));
}

// Views leave no code: each access follows its own back to the root.
static void lower_value(Lowering *self, Op *op) {
    if (op->result->type.kind == KIND_TILE)
        lower_elementwise(self, op);
    else if (op->result->type.kind == KIND_SCALAR)
        build_shell(&self->builder, op, &self->scalars)->result->facts = op->result->facts;
}

static void lower_synchronisation(Lowering *self, Op *op) {
    int threads = self->grid->op->attr.threads;
    if (op->kind == OP_BARRIER && self->grid->op->attr.spread)
        lane_do(self, INTRINSIC_CLUSTER_SYNC);
    else if (op->kind == OP_BARRIER && threads == self->grid->target->lanes)
        lane_do(self, INTRINSIC_WARP_SYNC);
    else if (op->kind == OP_BARRIER)
        lane_call(
            self, INTRINSIC_BARRIER,
            IMMEDIATES(self->share || op_enclosing(op, OP_ROLES) ? CONSUMER_BARRIER : 0, threads),
            0, NULL);
    else if (op->kind == OP_COPY_WAIT)
        lane_call(self, INTRINSIC_COPY_WAIT, IMMEDIATES(op->attr.pending), 0, NULL);
    else
        lane_do(self, op->kind == OP_COPY_COMMIT ? INTRINSIC_COPY_COMMIT : INTRINSIC_ASYNC_FENCE);
}

static void leave_to_another_warp(Lowering *self, Op *op) {
    (void)self;
    (void)op;
}

static void (*const lowerings[OP_COUNT])(Lowering *self, Op *op) = {
    [OP_IF] = lower_control,
    [OP_FOR] = lower_control,
    [OP_WHILE] = lower_control,
    [OP_MAP] = lower_map,
    [OP_PARALLEL] = lower_parallel,
    [OP_PRINT] = lower_debug,
    [OP_ASSERT] = lower_debug,
    [OP_ITEM] = lower_item,
    [OP_INSERT] = lower_insert,
    [OP_REDUCE] = lower_reduce,
    [OP_WARP_REDUCE] = lower_reduce,
    [OP_SCAN] = lower_scan,
    [OP_JOINED_SCAN] = lower_scan,
    [OP_LOAD] = lower_load,
    [OP_STORE] = lower_store,
    [OP_ATOMIC] = lower_atomic,
    [OP_COPY] = lower_copy,
    [OP_MMA] = lower_mma,
    [OP_MMA_WAIT] = lower_mma_wait,
    [OP_TO_TENSOR_MEMORY] = lower_to_tensor_memory,
    [OP_FROM_TENSOR_MEMORY] = lower_from_tensor_memory,
    [OP_BARRIER] = lower_synchronisation,
    [OP_COPY_COMMIT] = lower_synchronisation,
    [OP_COPY_WAIT] = lower_synchronisation,
    [OP_ASYNC_FENCE] = lower_synchronisation,
    [OP_EARLY] = leave_to_another_warp,
    [OP_AWAIT] = lower_await,
    [OP_MEET] = lower_meet,
    [OP_SEND] = lower_send,
    [OP_RING_RESERVE] = lower_ring_step,
    [OP_RING_ACQUIRE] = lower_ring_step,
    [OP_RING_COMMIT] = lower_ring_commit,
    [OP_RING_RELEASE] = lower_ring_release,
    [OP_TAKE_TURN] = lower_take_turn,
    [OP_PASS_TURN] = lower_pass_turn,
    [OP_BOX_LOAD] = lower_box_load,
    [OP_BOX_STORE] = lower_box_store,
    [OP_ROW_ADD] = lower_row_add,
};

void lower_region(Lowering *self, const Region *region) {
    for (Op *op = region->first; op != region->last; op = op->next) {
        self->builder.location = op->location;
        (lowerings[op->kind] ? lowerings[op->kind] : lower_value)(self, op);
        end_weave(self, op);
    }
}
