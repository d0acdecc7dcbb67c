// Lowers an engine: one launch, whose workers run the host's loops and their share of each grid.
//
// A worker's threads are the consumers, then a warp for the *early* loads, which no grid can
// change, then the producers of all other loads. Only the early warp never waits for another
// worker. This *crew* meets between grids, where shared memory changes hands. Two aides may follow.
#include "passes/lower/tasks.h"

// The most that every driver takes as a function's arguments, and a descriptor's share of that.
enum { MOST_ARGUMENT_BYTES = 4096, MAP_BYTES = 128, MAP_ALIGNMENT = 64 };
enum { MOST_WORKERS_EACH = 4, SPARE_REGISTERS = 32, GROUP_THREADS = 128 };

static const Op *roles_of(const Grid *grid) {
    OpList roles = collect_ops(grid->arena, grid->body, OP_ROLES);
    return roles.count ? roles.items[0] : NULL;
}

static const Region *early_code(const Op *roles) {
    const Op *first = roles->regions[0]->first;
    return first->kind == OP_EARLY ? first->regions[0] : NULL;
}

static bool has_late_code(const Op *roles) {
    for (const Op *op = roles->regions[0]->first; op; op = op->next)
        if (op->kind != OP_EARLY && (op_effects(op) & OBSERVED))
            return true;
    return false;
}

// L2 is coherent, so even a tile that is yet to be written may be brought there, if no grid can
// change where it lies. A grid that has early loads as well has probably just computed its others,
// and one whose blocks run in bands reads each tile many times.
static const Region *code_to_scout(const Grid *grid, const Op *roles) {
    if (early_code(roles))
        return early_code(roles);
    if (runs_in_bands(grid))
        return NULL;
    WALK (op, roles->regions[0]) {
        if (op->kind == OP_COPY || (op->kind == OP_LOAD && !is_constant(grid, op->args[0])))
            return NULL;
    }
    return roles->regions[0];
}

// ---- Where a block waits

static bool needs_earlier_grids(const Grid *grid, const Op *op) {
    TouchList touches = {0};
    add_touches(grid->arena, op, &touches);
    for (int i = 0; i < touches.count; i++) {
        const Op *root = touches.items[i].root;
        if (root->result->type.space == SPACE_GLOBAL && !root->attr.temporary &&
            !is_constant(grid, root->result))
            return true;
    }
    return op->kind == OP_PRINT;
}

// As late as it can be without entering a loop, so that whatever comes first is under way.
static void insert_await(const Grid *grid, const Region *code) {
    WALK (op, code) {
        if (!needs_earlier_grids(grid, op))
            continue;
        Builder builder = builder_before(grid->kernel, op_ancestor_in(op, code));
        builder.location = grid->op->location;
        build_op(&builder, OP_AWAIT, 0, NULL);
        return;
    }
}

static void plan_engine(Engine *engine, Grid *grids) {
    EnginePlan *plan = &engine->plan;
    *plan = survey_tasks(grids->kernel, grids->options->tensors, grids->diagnostics);
    plan_waits(plan);
    engine->shares = NEW_ARRAY(grids->arena, Share, plan->task_count);
    engine->threads = engine->consumers = grids->op->attr.threads;
    for (int i = 0; i < plan->task_count; i++) {
        const Op *roles = roles_of(&grids[i]);
        engine->shares[i] = (Share){.engine = engine, .task = &plan->tasks[i], .grid = &grids[i]};
        if (roles) {
            engine->threads = (int)max_int(
                engine->threads, engine->consumers + grids->target->lanes + roles->attr.threads);
            engine->shares[i].scouted = code_to_scout(&grids[i], roles);
        }
        for (int role = 0; role < (roles ? 2 : 1) && task_waits(&plan->tasks[i]); role++)
            insert_await(&grids[i], roles ? roles->regions[role] : grids[i].body);
    }
    plan_aides(engine, grids);
}

// ---- One grid

// A step begins with these sums, so they divide only what a host loop does not change.
static Value *wrapped(Lowering *self, Value *under_two_laps) {
    Value *less = lane_with(self, ARITH_SUB, under_two_laps, self->share->engine->workers);
    return lane_with(self, ARITH_MIN, under_two_laps, less);
}

static Value *dealt(Lowering *self, Arith division) {
    Value *blocks = build_cast(&self->builder, self->share->blocks, ELEMENT_U32);
    return lane_with(self, division, blocks, self->share->engine->workers);
}

Value *first_block(Lowering *self) {
    Value *lap = lane_with(self, ARITH_ADD, own_block(self), self->share->engine->workers);
    return wrapped(self, lane_with(self, ARITH_SUB, lap, recall(self, self->share->first_worker)));
}

Value *own_rounds(Lowering *self) {
    Value *has_extra = lane_with(self, ARITH_LT, first_block(self), dealt(self, ARITH_REM));
    return lane_with(self, ARITH_ADD, dealt(self, ARITH_DIV),
                     build_cast(&self->builder, has_extra, ELEMENT_U32));
}

void lower_block_in_engine(Lowering *self, const Region *code, Value *block) {
    trace_time(self, TRACE_BEGIN);
    lower_region(self, code);
    end_block(self, block);
    trace_block(self, block);
}

// Blocks are dealt out in turn, from grid to grid, so that small grids run side by side.
static void begin_step(Lowering *self) {
    Share *share = self->share;
    const Engine *engine = share->engine;
    remember(self, engine->step, lane_by(self, ARITH_ADD, recall(self, engine->step), 1));
    Value *turn = recall(self, engine->next_turn);
    remember(self, share->first_worker, turn);
    turn = lane_with(self, ARITH_ADD, turn, dealt(self, ARITH_REM));
    remember(self, engine->next_turn, wrapped(self, turn));
    share->has_waited = new_variable(self, ELEMENT_I32, "has_waited");
}

static void run_producers(Lowering *self, const Op *roles) {
    Builder outer = self->builder;
    int early = self->share->engine->consumers;
    int late = early + self->grid->target->lanes;
    if (early_code(roles)) {
        self->issues_boxes = build_bool(&self->builder, true);
        enter_if(self, lane_by(self, ARITH_EQ, self->thread, early));
        run_blocks(self, early_code(roles), self->share->blocks);
        self->builder = outer;
    }
    if (!has_late_code(roles))
        return;
    self->threads = roles->attr.threads;
    Value *number =
        build_cast(&self->builder, lane_by(self, ARITH_SUB, self->thread, late), ELEMENT_U32);
    enter_if(self, lane_by(self, ARITH_LT, number, self->threads));
    self->thread =
        build_cast(&self->builder, lane_by(self, ARITH_REM, number, self->threads), ELEMENT_I64);
    self->issues_boxes = lane_by(self, ARITH_EQ, self->thread, 0);
    run_blocks(self, roles->regions[0], self->share->blocks);
    lane_do(self, INTRINSIC_COPY_COMMIT);
    lane_call(self, INTRINSIC_COPY_WAIT, IMMEDIATES(0), 0, NULL);
}

static void run_roles(Lowering *self, const Op *roles) {
    const Engine *engine = self->share->engine;
    Builder outer = self->builder;
    Value *lane = self->lane;
    Value *warp = self->warp;
    Op *computes = build_if(
        &self->builder, lane_compare(self, ARITH_LT, warp, lane_int(self, grid_warps(self->grid))));
    self->builder = builder_inside(&outer, computes->regions[1]);
    if (roles)
        run_producers(self, roles);

    self->builder = builder_inside(&outer, computes->regions[0]);
    self->issues_boxes = NULL;
    name_threads(self, engine->consumers, engine->threads > engine->consumers);
    if (!has_aides(engine))
        end_previous_step(self);
    run_blocks(self, roles ? roles->regions[1] : self->grid->body, self->share->blocks);
    if (stores_by_tma(self->grid))
        lane_do(self, INTRINSIC_BOX_FINISH);
    self->builder = outer;
    self->threads = engine->crew;
    self->lane = lane;
    self->warp = warp;
}

static void hand_over_memory(Lowering *self, bool has_rings) {
    IntList crew = IMMEDIATES(0, self->share->engine->crew);
    lane_do(self, INTRINSIC_WARP_SYNC);
    if (self->grid->target->has_box_copy) {
        lane_do(self, INTRINSIC_ASYNC_FENCE);
        lane_do(self, INTRINSIC_PROXY_FENCE);
    }
    if (has_aides(self->share->engine))
        meet_courier(self);
    else
        lane_call(self, INTRINSIC_BARRIER, crew, 0, NULL);
    if (!has_rings)
        return;
    stop_rings(self);
    lane_call(self, INTRINSIC_BARRIER, crew, 0, NULL);
}

static void run_crew(Lowering *self, const Op *roles) {
    self->threads = self->share->engine->crew;
    if (roles)
        start_rings(self, self->threads);
    run_roles(self, roles);
    hand_over_memory(self, roles != NULL);
}

// Leaves a piece before the grid, which stays until later grids have measured its footprints.
static void lower_share(Share *share) {
    Lowering self = start_lowering(share->grid);
    const Op *roles = roles_of(share->grid);
    self.share = share;
    self.fault_cell = share->engine->fault_cell;
    share->blocks = count_blocks(&self.host, share->grid->op);
    enter_launch(&self, build_op(&self.host, OP_LAUNCH, 1, &share->blocks));
    name_threads(&self, share->engine->threads, share->engine->threads > share->engine->consumers);
    begin_step(&self);
    if (!has_aides(share->engine)) {
        run_crew(&self, roles);
        return;
    }
    Builder outer = self.builder;
    Value *thread = self.thread;
    int64_t crew_warps = share->engine->crew / share->grid->target->lanes;
    Op *branch = build_if(&self.builder, lane_by(&self, ARITH_LT, self.warp, crew_warps));
    self.builder = builder_inside(&outer, branch->regions[0]);
    run_crew(&self, roles);
    self.builder = builder_inside(&outer, branch->regions[1]);
    self.thread = thread;
    run_aides(&self);
}

// ---- The whole

static int64_t most_sums(const Grid *grid) {
    int64_t registers = 0;
    WALK (op, grid->body) {
        if (is_async_product(op) && op->result->layout)
            registers = max_int(registers, layout_registers(op->result->layout));
    }
    return registers;
}

static const char *obstacle_of(const Engine *engine, const Grid *grid) {
    const Target *target = grid->target;
    if (tensor_control_bytes(grid) > 0)
        return "this grid's products need tensor memory, which a block may claim only once";
    if (engine->threads > target->max_threads)
        return "a worker has no threads left for its producers";
    if (most_sums(grid) + SPARE_REGISTERS >
        target->registers / round_up(engine->threads, GROUP_THREADS))
        return arena_format(grid->arena,
                            "this grid's sums do not fit the registers of a worker of %d threads",
                            engine->threads);
    return NULL;
}

static int64_t argument_bytes(const Op *launch) {
    int64_t bytes = 0;
    for (int i = 1; i < launch->arg_count; i++) {
        Type type = launch->args[i]->type;
        bool is_map = type.kind == KIND_DESCRIPTOR;
        int64_t size = is_map ? MAP_BYTES : storage_bytes(type.element);
        bytes = round_up(bytes, is_map ? MAP_ALIGNMENT : size) + size;
    }
    return bytes;
}

// Products want a processor to themselves, and so do tiles in a workspace.
static Op *build_launch(Builder *host, Engine *engine, const Grid *grids) {
    Attributes attr = {.text = arena_format(grids->arena, "%s_engine", grids->options->prefix),
                       .threads = engine->threads,
                       .shared_bytes = engine->shared_bytes,
                       .persistent = true,
                       .together = true};
    for (const Grid *grid = grids; grid < grids + engine->plan.task_count; grid++)
        attr.residents |= grid->op->attr.residents == 1 || has_overflow(grid);
    Value *workers = build_value(host, OP_PROCESSORS, scalar_type(ELEMENT_I64), 0, NULL);
    workers = build_by(host, ARITH_MUL, workers, attr.residents ? 1 : MOST_WORKERS_EACH);
    engine->counters = build_counters(host, workers);
    engine->fault_cell = build_value(host, OP_FAULT_CELL, scalar_type(ELEMENT_U64), 0, NULL);
    engine->fault_cell->name = "fault_cell";
    Op *launch = build_op(host, OP_LAUNCH, 1, &workers);
    launch->attr = attr;
    return launch;
}

static void start_worker(Lowering *self, Engine *engine) {
    name_threads(self, engine->threads, false);
    engine->workers = resident_blocks(self);
    engine->workers->name = "workers";
    engine->step = new_variable(self, ELEMENT_I64, "step");
    engine->settled = new_variable(self, ELEMENT_I64, "settled");
    engine->next_turn = new_variable(self, ELEMENT_U32, "next_turn");
    for (int i = 0; i < engine->plan.task_count; i++)
        engine->shares[i].first_worker = new_variable(self, ELEMENT_U32, "first_worker");
    start_tracing(self, engine);
    start_aides(self, engine);
    call_roll(self, engine);
}

void lower_engine(Grid *grids, int count) {
    Kernel *kernel = grids->kernel;
    Engine engine = {0};
    plan_engine(&engine, grids);
    for (const Grid *grid = grids; grid < grids + count; grid++)
        if (obstacle_of(&engine, grid)) {
            decline_engine(kernel, grid->diagnostics, grid->op->location,
                           obstacle_of(&engine, grid));
            return;
        }
    Lowering self = start_lowering(grids);
    self.host = builder_inside(&self.host, kernel->body);
    self.host.location = kernel->location;
    Op *launch = build_launch(&self.host, &engine, grids);
    enter_launch(&self, launch);
    start_worker(&self, &engine);
    for (int i = 0; i < count; i++)
        lower_share(&engine.shares[i]);
    for (int i = 0; i < count; i++)
        op_erase(grids[i].op);
    gather_pieces(&self.builder, OP_LAUNCH);
    simplify(kernel); // so that what several grids need is passed once
    capture_host_values(kernel, launch);
    if (argument_bytes(launch) > MOST_ARGUMENT_BYTES)
        decline_engine(kernel, grids->diagnostics, kernel->location,
                       "its grids need over 4 KB of arguments between them; a loop over one "
                       "tensor needs fewer than a grid for each of many");
    else
        report(grids->diagnostics, SEVERITY_CHOICE, kernel->location,
               "an engine: one launch, whose workers have %d threads and %d bytes of shared memory",
               engine.threads, launch->attr.shared_bytes);
}
