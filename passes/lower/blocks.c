// Turns a grid into a launch: the device function's frame, its roles, and the loop that gives a
// resident block its points of the grid.
#include "passes/lower/lower.h"

// A band of 16 by the 8 or so columns that 132 resident blocks span is about square in bytes.
// One that is sorted by length needs a few waves of blocks.
enum { BAND_BLOCKS = 16, SORTED_BLOCKS = 512, MOST_BLOCKS = INT32_MAX - (1 << 20) };

Value *count_blocks(Builder *host, const Op *grid) {
    Value *count = build_int(host, 1);
    for (int axis = 0; axis < grid->arg_count; axis++) {
        Value *extent =
            build_by(host, ARITH_MIN, build_by(host, ARITH_MAX, grid->args[axis], 0), INT32_MAX);
        count = build_by(host, ARITH_MIN, build_binary(host, ARITH_MUL, count, extent), INT32_MAX);
    }
    long long most = MOST_BLOCKS / max_int(grid->attr.spread, 1);
    Value *fits = build_by(host, ARITH_LE, count, most);
    build_op(host, OP_REQUIRE, 1, &fits)->attr.text =
        arena_format(host->kernel->arena, "a grid may have at most %lld blocks", most);
    count->name = "blocks";
    return count;
}

// Block numbers are below 2^31, and unsigned division is the cheaper.
static Value *as_u32(Lowering *self, Value *value) {
    return build_cast(&self->builder, value, ELEMENT_U32);
}

static void set_coordinate(Lowering *self, int axis, Value *coordinate) {
    Value *original = self->grid->body->args[axis];
    Value *wide = build_value(&self->builder, OP_CAST, original->type, 1, &coordinate);
    wide->name = original->name;
    facts_assume_range(self->kernel, wide, 0,
                       min_int(facts_of(self->kernel, original).high, MOST_BLOCKS));
    map_set(&self->scalars, original, wide);
}

// Places a block in the plane of the two ordered axes, and returns the number of its plane.
static Value *place_in_band(Lowering *self, Value *number, Value *cluster_is_whole) {
    const Op *grid = self->grid->op;
    int down = (int)grid->attr.list.items[0];
    int along = (int)grid->attr.list.items[1];
    Value *rows = as_u32(self, grid->args[down]);
    Value *columns = as_u32(self, grid->args[along]);
    Value *plane = lane_with(self, ARITH_MUL, rows, columns);
    Value *within = grid->arg_count > 2 ? lane_with(self, ARITH_REM, number, plane) : number;
    Value *tallest =
        as_u32(self, lane_int(self, grid->attr.band > 0 ? grid->attr.band : BAND_BLOCKS));
    if (grid->attr.sorted)
        tallest = lane_with(self, ARITH_CDIV, as_u32(self, lane_int(self, SORTED_BLOCKS)), columns);
    Value *band = lane_with(self, ARITH_MUL, lane_with(self, ARITH_MIN, rows, tallest), columns);
    Value *top = lane_with(self, ARITH_MUL, lane_with(self, ARITH_DIV, within, band), tallest);
    Value *height = lane_with(self, ARITH_MIN, lane_with(self, ARITH_SUB, rows, top), tallest);
    within = lane_with(self, ARITH_REM, within, band);
    Value *row = lane_with(self, ARITH_REM, within, height);
    set_coordinate(self, down, lane_with(self, ARITH_ADD, top, row));
    Value *column = lane_with(self, ARITH_DIV, within, height);
    if (grid->attr.descending)
        column = lane_with(self, ARITH_SUB, lane_by(self, ARITH_SUB, columns, 1), column);
    set_coordinate(self, along, column);
    if (grid->attr.cluster) {
        Value *rank = as_u32(self, self->rank);
        Value *end =
            lane_by(self, ARITH_ADD, lane_with(self, ARITH_SUB, row, rank), grid->attr.cluster);
        Value *starts_here = lane_with(self, ARITH_LE, rank, row);
        Value *in_one_column =
            lane_with(self, ARITH_AND, starts_here, lane_with(self, ARITH_LE, end, height));
        self->neighbours = lane_with(self, ARITH_AND, in_one_column, cluster_is_whole);
        self->neighbours->name = "neighbours";
    }
    return lane_with(self, ARITH_DIV, number, plane);
}

void place_block(Lowering *self, Value *number, Value *count) {
    const Op *grid = self->grid->op;
    IntList ordered = grid->attr.list;
    Value *cluster_is_whole = NULL;
    if (grid->attr.cluster) {
        Value *last = lane_by(self, ARITH_OR, number, grid->attr.cluster - 1);
        cluster_is_whole = lane_with(self, ARITH_LT, last, count);
        self->live = lane_with(self, ARITH_LT, number, count);
        self->live->name = "live";
        number = lane_with(self, ARITH_MIN, number, lane_by(self, ARITH_SUB, count, 1));
    }
    int axes = grid->arg_count;
    if (grid->attr.members) {
        set_coordinate(self, --axes, as_u32(self, self->rank));
        number = lane_by(self, ARITH_DIV, number, grid->attr.members);
    }
    if (ordered.count)
        number = place_in_band(self, number, cluster_is_whole);
    for (int axis = axes - 1; axis >= 0; axis--) {
        if (ordered.count && (axis == ordered.items[0] || axis == ordered.items[1]))
            continue;
        Value *extent = as_u32(self, grid->args[axis]);
        set_coordinate(self, axis, axis ? lane_with(self, ARITH_REM, number, extent) : number);
        number = lane_with(self, ARITH_DIV, number, extent);
    }
}

static Value *ask(Lowering *self, Intrinsic intrinsic, int64_t low, int64_t high) {
    Value *answer =
        lane_result(self, lane_call(self, intrinsic, NO_IMMEDIATES, 0, NULL), ELEMENT_I32);
    facts_assume_range(self->kernel, answer, low, high);
    return build_cast(&self->builder, answer, ELEMENT_I64);
}

Value *own_block(Lowering *self) {
    return as_u32(self, ask(self, INTRINSIC_BLOCK_INDEX, 0, INT32_MAX));
}

Value *resident_blocks(Lowering *self) {
    return as_u32(self, ask(self, INTRINSIC_BLOCK_COUNT, 1, INT32_MAX));
}

bool stores_by_tma(const Grid *grid) {
    return collect_ops(grid->arena, grid->body, OP_BOX_STORE).count > 0 ||
           collect_ops(grid->arena, grid->body, OP_ROW_ADD).count > 0;
}

void run_blocks(Lowering *self, const Region *code, Value *count) {
    const Attributes *schedule = &self->grid->op->attr;
    int64_t cluster = max_int(schedule->cluster, 1);
    Builder outer = self->builder;
    Value *index = ask(self, INTRINSIC_BLOCK_INDEX, 0, INT32_MAX);
    self->rank = lane_digit(self, index, 1, max_int(schedule->members, cluster));
    Value *number = as_u32(self, lane_by(self, ARITH_DIV, index, max_int(schedule->spread, 1)));
    count = as_u32(self, count);
    if (self->share) // the one launch may have more blocks than this grid
        number = lane_with(self, ARITH_MIN, first_block(self), count);
    start_cursors(self);
    open_tensor_memory(self, code);
    start_turns(self);
    start_sends(self);
    start_meetings(self);
    if (schedule->persistent) {
        // Every block of a cluster makes as many rounds as its first.
        Value *stride = resident_blocks(self);
        Value *left = lane_with(self, ARITH_SUB, count, lane_by(self, ARITH_AND, number, -cluster));
        Value *rounds = lane_i32(self, self->share ? own_rounds(self)
                                                   : lane_with(self, ARITH_CDIV, left, stride));
        Op *loop = build_for(&self->builder, lane_i32(self, lane_int(self, 0)), rounds);
        loop->regions[0]->args[0]->name = "round";
        self->builder = builder_inside(&outer, loop->regions[0]);
        number =
            lane_with(self, ARITH_ADD, number,
                      lane_with(self, ARITH_MUL, as_u32(self, loop->regions[0]->args[0]), stride));
    }
    place_block(self, number, count);
    if (self->share)
        lower_block_in_engine(self, code, number);
    else
        lower_region(self, code);
    self->builder = outer;
    close_tensor_memory(self);
    // Shared memory must outlive the stores that read it.
    if (collect_ops(self->grid->arena, code, OP_BOX_STORE).count > 0 ||
        collect_ops(self->grid->arena, code, OP_ROW_ADD).count > 0)
        lane_call(self, INTRINSIC_BOX_WAIT, IMMEDIATES(0), 0, NULL);
}

// The blocks that a grid's threads are spread over take them in equal runs.
static Value *thread_number(Lowering *self, int threads) {
    int spread = self->grid->op->attr.spread;
    if (!spread)
        return ask(self, INTRINSIC_THREAD_INDEX, 0, threads - 1);
    Value *rank = lane_digit(self, ask(self, INTRINSIC_BLOCK_INDEX, 0, INT32_MAX), 1, spread);
    Value *within = ask(self, INTRINSIC_THREAD_INDEX, 0, threads / spread - 1);
    return lane_step(self, within, rank, threads / spread);
}

void name_threads(Lowering *self, int threads, bool uniform_warp) {
    int lanes = self->grid->target->lanes;
    self->threads = threads;
    self->thread = thread_number(self, threads);
    self->lane = lane_digit(self, self->thread, 1, lanes);
    self->warp = lane_digit(self, self->thread, lanes, threads / lanes);
    if (uniform_warp) {
        Op *call =
            lane_call(self, INTRINSIC_UNIFORM, NO_IMMEDIATES, VALUES(lane_i32(self, self->warp)));
        facts_assume_range(self->kernel, lane_result(self, call, ELEMENT_I32), 0,
                           threads / lanes - 1);
        self->warp = build_cast(&self->builder, call->result, ELEMENT_I64);
    }
    self->warp->name = "warp";
    self->lane->name = "lane";
    self->thread->name = "thread";
}

// All wait, so that this grid's end implies the end of every one before it. Unless it is eager, a
// block releases the next grid only by ending: blocks that come sooner crowd onto the processors
// that happen to have room.
static void join_chain(Lowering *self) {
    if (self->grid->op->attr.follows)
        lane_do(self, INTRINSIC_GRID_WAIT);
    if (self->grid->op->attr.leads && self->grid->op->attr.eager)
        lane_do(self, INTRINSIC_GRID_RELEASE);
}

// The producer's threads come after the consumers'. Unless it gathers, only its first does
// anything.
static void run_producer(Lowering *self, const Op *roles, Value *count) {
    int consumers = self->grid->op->attr.threads;
    Value *is_first = lane_by(self, ARITH_EQ, self->thread, consumers);
    if (collect_ops(self->grid->arena, roles->regions[0], OP_RING_COMMIT).count == 0) {
        self->issues_boxes = build_bool(&self->builder, true);
        enter_if(self, is_first);
        run_blocks(self, roles->regions[0], count);
        return;
    }
    self->issues_boxes = is_first;
    self->threads = roles->attr.threads;
    self->thread = lane_digit(self, self->thread, 1, self->threads);
    run_blocks(self, roles->regions[0], count);
    lane_do(self, INTRINSIC_COPY_COMMIT);
    lane_call(self, INTRINSIC_COPY_WAIT, IMMEDIATES(0), 0, NULL);
}

static void run_roles(Lowering *self, const Op *roles, Value *count) {
    int consumers = self->grid->op->attr.threads;
    IntList budgets = roles->attr.list;
    start_rings(self, consumers + roles->attr.threads);
    join_chain(self);
    Builder outer = self->builder;
    Op *branch =
        build_if(&self->builder,
                 lane_with(self, ARITH_LE, lane_int(self, grid_warps(self->grid)), self->warp));
    for (int role = 0; role < 2; role++) {
        self->builder = builder_inside(&outer, branch->regions[role]);
        if (budgets.count)
            lane_call(self, INTRINSIC_SET_REGISTERS, IMMEDIATES(budgets.items[role], role), 0,
                      NULL);
        if (role == 0) {
            run_producer(self, roles, count);
        } else {
            name_threads(self, consumers, true);
            run_blocks(self, roles->regions[role], count);
        }
    }
    self->builder = outer;
    // A block must outlive its neighbours' last arrivals on its signals.
    if (self->grid->op->attr.cluster)
        lane_do(self, INTRINSIC_CLUSTER_SYNC);
}

Lowering start_lowering(Grid *grid) {
    Kernel *kernel = grid->kernel;
    Lowering self = {grid, kernel, .host = builder_before(kernel, grid->op),
                     .scalars = {.arena = grid->arena}};
    self.tiles = NEW_ARRAY(grid->arena, TileState, kernel->value_count);
    self.tensors = NEW_ARRAY(grid->arena, TensorState *, kernel->op_count);
    return self;
}

void enter_launch(Lowering *self, Op *launch) {
    self->host.before = launch;
    self->builder = builder_inside(&self->host, launch->regions[0]);
    self->builder.before = build_op(&self->builder, OP_YIELD, 0, NULL);
    self->live = build_bool(&self->builder, true);
}

void lower_to_lanes(Grid *grid) {
    const Attributes *schedule = &grid->op->attr;
    Lowering self = start_lowering(grid);
    OpList roles = collect_ops(grid->arena, grid->body, OP_ROLES);

    Value *count = count_blocks(&self.host, grid->op);
    int64_t cluster = max_int(schedule->cluster, 1);
    Value *blocks =
        build_by(&self.host, ARITH_MUL, build_by(&self.host, ARITH_CDIV, count, cluster), cluster);
    int spread = (int)max_int(schedule->spread, 1);
    int threads = schedule->threads + (roles.count ? roles.items[0]->attr.threads : 0);
    blocks = build_by(&self.host, ARITH_MUL, blocks, spread);
    if (has_overflow(grid))
        blocks = build_binary(&self.host, ARITH_MIN, blocks,
                              build_overflow_blocks(&self.host, grid->op));
    Op *launch = build_op(&self.host, OP_LAUNCH, 1, &blocks);
    launch->attr = (Attributes){
        .text = arena_format(grid->arena, "%s_%d", grid->options->prefix, grid->number),
        .threads = threads / spread,
        .shared_bytes = launch_shared_bytes(grid),
        .cluster = schedule->members  ? schedule->members
                   : schedule->spread ? schedule->spread
                                      : schedule->cluster,
        .residents = schedule->residents,
        .follows = schedule->follows,
        .persistent = schedule->persistent};
    enter_launch(&self, launch);

    name_threads(&self, threads,
                 roles.count || collect_ops(grid->arena, grid->body, OP_MMA_WAIT).count);
    if (roles.count) {
        run_roles(&self, roles.items[0], count);
    } else {
        join_chain(&self);
        run_blocks(&self, grid->body, count);
    }
    op_erase(grid->op);
    capture_host_values(grid->kernel, launch);
}
