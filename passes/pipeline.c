// Plans which copies run ahead, in which rings and how far. One plan serves both ways of running
// it: a producer warp with TMA, and asynchronous copies by all threads.
#include "passes/pipeline.h"

enum { MOST_STAGES = 8, USUAL_STAGES = 4, EARLY_STAGES = 32, MOST_BOX_EXTENT = 256 };
enum { SIGNAL_BYTES = 128 }; // that a ring's signals are rounded up to

Op *pipelined_loop(const Op *op) {
    Op *owner = op_owner(op);
    while (owner->kind == OP_IF || owner->kind == OP_MAP)
        owner = op_owner(owner);
    return owner->kind == OP_FOR && owner->attr.pipelined ? owner : NULL;
}

bool can_copy_async(const Grid *grid, const Op *copy) {
    int axis = contiguous_axis(grid, copy->args[0]);
    int64_t run =
        min_int(vector_run(grid, copy->args[0], axis), vector_run(grid, copy->args[1], axis));
    return grid->target->has_async_copy && copy->args[0]->type.space == SPACE_SHARED &&
           run * element_bits(copy->args[0]->type.element) >= 32;
}

const char *step_obstacle(const Slice *slice, const Op *loop) {
    const Region *body = loop->regions[0];
    for (int i = 1; i < body->arg_count && !slice->obstacle; i++)
        if (slice_has(slice, body->args[i]))
            return "it depends on a value that the step before computes";
    return slice->obstacle;
}

Value *build_slot(Builder *builder, Value *tile, Value *slot) {
    return build_value(builder, OP_SLOT, tile->type, VALUES(tile, slot));
}

void read_from_slot(Grid *grid, const Ring *ring, Value *slot) {
    for (int i = 0; i < ring->copies.count; i++) {
        Value *tile = view_root(ring->copies.items[i]->args[0])->result;
        if (i > 0 && view_root(ring->copies.items[i - 1]->args[0]) == tile->op)
            continue;
        OpList users = root_users(grid->arena, tile->op);
        for (int u = 0; u < users.count; u++) {
            Op *user = users.items[u];
            if (user->kind == OP_COPY || user->kind == OP_BOX_LOAD || user->kind == OP_COPY_WAIT)
                continue;
            Builder builder = builder_before(grid->kernel, user);
            for (int a = 0; a < user->arg_count; a++)
                if (user->args[a]->type.kind == KIND_VIEW && view_root(user->args[a]) == tile->op)
                    op_set_arg(
                        user, a,
                        rebase_view(&builder, user->args[a], build_slot(&builder, tile, slot)));
        }
    }
}

// ---- Which copies

static bool is_among(const OpList *ops, const Op *op) {
    for (int i = 0; i < ops->count; i++)
        if (ops->items[i] == op)
            return true;
    return false;
}

static bool holds_positions(const Value *view) {
    for (const Use *use = view->uses; use; use = use->next)
        if (use->op->kind == OP_INDEX && use->index > 0)
            return true;
    return false;
}

// The tile must be its copies' alone, and be read only after them, within the same step.
static const char *find_uses(const Grid *grid, const int *order, Ring *ring) {
    const Op *copy = last_copy(ring);
    const Op *tile = view_root(copy->args[0]);
    for (int i = 0; i < ring->copies.count; i++)
        if (!is_read_only(grid, ring->copies.items[i]->args[1]))
            return "the grid may write what it reads";
    if (holds_positions(tile->result))
        return "its tile holds the positions of a gather";
    OpList users = root_users(grid->arena, tile);
    for (int i = 0; i < users.count; i++) {
        if (is_among(&ring->copies, users.items[i]))
            continue;
        Op *user = op_ancestor_in(users.items[i], copy->parent);
        if (op_own_effects(users.items[i]) & WRITES)
            return "something else writes its tile";
        if (!user || order[user->id] < order[copy->id])
            return "its tile is read before it, or outside its step";
        if (!ring->first_use || order[user->id] < order[ring->first_use->id])
            ring->first_use = user;
        if (!ring->last_use || order[user->id] > order[ring->last_use->id])
            ring->last_use = user;
    }
    return ring->first_use ? NULL : "its tile is never read";
}

const char *extent_obstacle(const Op *copy) {
    const Op *tile = view_root(copy->args[0]);
    Type type = copy->args[0]->type;
    for (int axis = 0; axis < type.rank; axis++)
        if ((axis == panel_axis(copy->args[0]) ? shared_geometry(tile).panel_elements
                                               : type.shape[axis]) > MOST_BOX_EXTENT)
            return "the tile is longer than 256 on an axis";
    return NULL;
}

static const char *producer_obstacle(Grid *grid, const Op *copy) {
    if (grid->op->attr.threads + grid->target->lanes > grid->target->max_threads)
        return "no thread is left for a producer";
    int axis = panel_axis(copy->args[0]);
    const char *obstacle = extent_obstacle(copy);
    obstacle = obstacle ? obstacle : box_obstacle(grid, copy->args[1], axis, false);
    obstacle = obstacle ? obstacle : part_obstacle(copy->args[0]);
    if (obstacle)
        return obstacle;
    Slice slice = slice_start(grid, grid->body);
    slice_add_copy(&slice, copy);
    return slice.obstacle;
}

// Threads that issue asynchronous products would leave the tensor cores idle while they copied.
static bool producer_can_gather(Grid *grid, const Op *copy) {
    int axis = contiguous_axis(grid, copy->args[0]);
    int64_t run =
        min_int(vector_run(grid, copy->args[0], axis), vector_run(grid, copy->args[1], axis));
    Slice slice = slice_start(grid, grid->body);
    slice_add_copy(&slice, copy);
    return run * element_bits(copy->args[0]->type.element) == 128 && !slice.obstacle &&
           feeds_async_product(grid, view_root(copy->args[0])) &&
           grid->op->attr.threads + GROUP_THREADS <= grid->target->max_threads;
}

static bool needs_no_other_grid(Grid *grid, const Op *copy) {
    Slice slice = slice_start(grid, grid->body);
    slice_add_copy(&slice, copy);
    WALK (op, grid->body) {
        if (op->kind == OP_LOAD && slice_has(&slice, op->result) && !is_constant(grid, op->args[0]))
            return false;
    }
    return is_constant(grid, copy->args[1]);
}

static bool reads_along_rows(const Grid *grid, const Op *user, const Op *tile) {
    if (user->kind == OP_MMA)
        return reads_long_runs(grid, user);
    const Layout *layout = user->kind == OP_LOAD ? user->result->layout : NULL;
    if (!layout || layout->digits[OWNER_LANE].count == 0 || user->args[0] != tile->result)
        return false;
    Digit lanes = layout->digits[OWNER_LANE].items[0];
    int64_t size = storage_bytes(tile->result->type.element);
    return lanes.axis == tile->attr.axis && lanes.stride * size <= 16 &&
           lanes.radix * lanes.stride * size >= tile->attr.swizzle;
}

static bool fills_whole_rows(const Value *part, const Op *tile) {
    Type whole = tile->result->type;
    return part->type.rank == whole.rank &&
           part->type.shape[tile->attr.axis] == whole.shape[tile->attr.axis];
}

// One thread may feed a whole processor, and a swizzle cuts each of its boxes into narrow
// panels. Lanes that read along a row have no bank conflicts without it.
static void drop_idle_swizzle(const Grid *grid, const Ring *ring) {
    Op *tile = view_root(last_copy(ring)->args[0]);
    int64_t row = tile->result->type.shape[tile->attr.axis];
    OpList users = root_users(grid->arena, tile);
    bool is_idle =
        tile->attr.swizzle == 128 && (row <= MOST_BOX_EXTENT || row % MOST_BOX_EXTENT == 0);
    for (int i = 0; i < users.count && is_idle; i++)
        is_idle = is_among(&ring->copies, users.items[i])
                      ? fills_whole_rows(users.items[i]->args[0], tile)
                      : reads_along_rows(grid, users.items[i], tile);
    if (!is_idle)
        return;
    tile->attr.swizzle = 0;
    tile->attr.panel = row > MOST_BOX_EXTENT ? MOST_BOX_EXTENT : 0;
}

// Leaves the ring to a producer if it can.
static void try_producer(Grid *grid, Ring *ring) {
    const char *refusal = NULL;
    drop_idle_swizzle(grid, ring);
    for (int i = 0; i < ring->copies.count && !refusal; i++)
        refusal = producer_obstacle(grid, ring->copies.items[i]);
    ring->gathers = refusal && ring->loop;
    for (int i = 0; i < ring->copies.count && ring->gathers; i++)
        ring->gathers = producer_can_gather(grid, ring->copies.items[i]);
    ring->by_producer = !refusal || ring->gathers;
    ring->is_early = !refusal && grid->kernel->engine;
    for (int i = 0; i < ring->copies.count && ring->is_early; i++)
        ring->is_early = needs_no_other_grid(grid, ring->copies.items[i]);
    if (refusal)
        REFUSED(grid, last_copy(ring), "no TMA: %s", refusal);
}

static const char *in_place_obstacle(Grid *grid, const Op *copy, const Op *loop) {
    if (!can_copy_async(grid, copy))
        return "no four of its bytes are known to be contiguous and aligned";
    Slice slice = slice_start(grid, loop->regions[0]);
    slice_add_copy(&slice, copy);
    return step_obstacle(&slice, loop);
}

static Ring *plan_copy(Grid *grid, Op *copy, const int *order) {
    Ring *ring = NEW(grid->arena, Ring);
    ring->loop = pipelined_loop(copy);
    bool overlaps = ring->loop && ring->loop->attr.stages != 1;
    if (!overlaps && !feeds_async_product(grid, view_root(copy->args[0])))
        return NULL;
    const char *obstacle = find_fills(grid, copy, &ring->copies);
    if (!obstacle && copy != last_copy(ring))
        return NULL;
    obstacle = obstacle ? obstacle : find_uses(grid, order, ring);
    if (!obstacle && grid->target->has_box_copy)
        try_producer(grid, ring);
    if (ring->by_producer)
        return ring;
    for (int i = 0; i < ring->copies.count && overlaps && !obstacle; i++)
        obstacle = in_place_obstacle(grid, ring->copies.items[i], ring->loop);
    if (obstacle)
        REFUSED(grid, copy, "%s: %s", overlaps ? "not overlapped" : "no TMA", obstacle);
    return overlaps && !obstacle ? ring : NULL;
}

static bool is_shared_load(const Op *op) {
    return op->kind == OP_LOAD && op->args[0]->type.space == SPACE_SHARED;
}

// Whether so little work lies between two uses that one release can follow both.
static bool end_together(const Op *from, const Op *to, const int *order) {
    if (order[from->id] > order[to->id])
        return end_together(to, from, order);
    if (is_shared_load(from) != is_shared_load(to))
        return false;
    for (const Op *op = from->next; from != to && op != to; op = op->next) {
        bool is_alike = is_shared_load(from) ? is_shared_load(op) || op->kind == OP_COPY ||
                                                   op->kind == OP_ALLOC || op_effects(op) == PURE
                                             : op->kind == OP_MMA;
        if (!is_alike && (op_effects(op) != PURE || (op->result && op->result->layout)))
            return false;
    }
    return true;
}

// Tiles that are wanted together share their signals, which halves the waiting.
static bool merge(Grid *grid, Ring *ring, const Ring *next, const int *order) {
    const Op *copy = last_copy(next);
    if (!ring->by_producer || !next->by_producer || ring->gathers != next->gathers ||
        ring->is_early != next->is_early || ring->first_use->parent != copy->parent ||
        order[copy->id] > order[ring->first_use->id] ||
        !end_together(ring->last_use, next->last_use, order))
        return false;
    for (int i = 0; i < next->copies.count; i++)
        PUSH(grid->arena, &ring->copies, next->copies.items[i]);
    if (order[next->first_use->id] < order[ring->first_use->id])
        ring->first_use = next->first_use;
    if (order[next->last_use->id] > order[ring->last_use->id])
        ring->last_use = next->last_use;
    return true;
}

static RingList plan_rings(Grid *grid) {
    int *order = NEW_ARRAY(grid->arena, int, grid->kernel->op_count);
    int position = 0;
    WALK (op, grid->body)
        order[op->id] = position++;
    RingList rings = {0};
    WALK (op, grid->body) {
        Ring *ring = op->kind == OP_COPY ? plan_copy(grid, op, order) : NULL;
        if (ring && (rings.count == 0 || !merge(grid, rings.items[rings.count - 1], ring, order)))
            PUSH(grid->arena, &rings, ring);
    }
    return rings;
}

// ---- How many stages

static int wanted_stages(const Grid *grid, const Ring *ring) {
    if (!ring->loop || ring->loop->attr.stages)
        return ring->loop ? ring->loop->attr.stages : 1;
    // Products that run on their own eat tiles quickly, and leave no room for a second block
    // anyway.
    bool hungry =
        ring->by_producer && feeds_async_product(grid, view_root(ring->copies.items[0]->args[0]));
    // An engine's worker has the processor to itself too, and every stage hides more of its wait.
    return hungry ? MOST_STAGES : ring->is_early ? EARLY_STAGES : USUAL_STAGES;
}

// Tiles that a ring fills early are given the whole launch, so that the sum is an upper bound.
static bool fits_with(Grid *grid, const RingList *rings, int most_stages) {
    int64_t signals = 0;
    for (int i = 0; i < rings->count; i++) {
        Ring *ring = rings->items[i];
        ring->stages = (int)min_int(wanted_stages(grid, ring), most_stages);
        if (ring->stages < 2 && !ring->by_producer)
            ring->stages = 0;
        for (int c = 0; c < ring->copies.count; c++) {
            Op *tile = view_root(ring->copies.items[c]->args[0]);
            tile->attr.stages = ring->stages;
            tile->attr.dedicated = ring->stages > 0;
        }
        signals += ring->stages ? round_up(16L * ring->stages, SIGNAL_BYTES) : 0;
    }
    return shared_bytes_needed(grid) + signals <= grid->target->shared_bytes;
}

bool has_room_for_two_stages(Grid *grid) {
    OpList tiles = {0};
    WALK (op, grid->body) {
        Op *tile = op->kind == OP_COPY && pipelined_loop(op) ? view_root(op->args[0]) : NULL;
        if (tile && tile->kind == OP_ALLOC && !tile->attr.dedicated) {
            PUSH(grid->arena, &tiles, tile);
            tile->attr.stages = 2;
            tile->attr.dedicated = true;
        }
    }
    bool fits =
        shared_bytes_needed(grid) + SIGNAL_BYTES * tiles.count <= grid->target->shared_bytes;
    for (int i = 0; i < tiles.count; i++) {
        tiles.items[i]->attr.stages = 0;
        tiles.items[i]->attr.dedicated = false;
    }
    return fits;
}

static void choose_stages(Grid *grid, const RingList *rings) {
    int most = 0;
    for (int i = 0; i < rings->count; i++)
        most = (int)max_int(most, min_int(wanted_stages(grid, rings->items[i]), 64));
    while (!fits_with(grid, rings, most) && most > 0)
        most--;
}

static void explain(Grid *grid, const Ring *ring) {
    if (ring->loop && ring->stages < ring->loop->attr.stages && ring->loop->attr.stages > 1)
        WARN(grid, ring->loop, "shared memory has room for %d of the %d stages",
             (int)max_int(ring->stages, 1), ring->loop->attr.stages);
    for (int i = 0; i < ring->copies.count; i++) {
        const Op *copy = ring->copies.items[i];
        if (ring->stages == 0)
            REFUSED(grid, copy, "not overlapped: shared memory has no room for a second stage");
        else
            CHOSE(grid, copy, "%s comes by %s, %d stage%s", view_name(copy->args[1]),
                  ring->gathers       ? "cp.async from four producer warps"
                  : ring->by_producer ? "TMA from a producer warp"
                                      : "cp.async",
                  ring->stages, ring->stages == 1 ? "" : "s");
        if (ring->stages > 0 && ring->is_early)
            CHOSE(grid, copy, "no grid writes it, so it is loaded without waiting for any");
    }
}

// ---- The copies that stay where they are

static bool joins_batch(const Op *copy, const Op *wait) {
    for (int i = 0; i < wait->arg_count; i++)
        if (view_root(wait->args[i]) == view_root(copy->args[0]))
            return false;
    const Op *op = copy->previous;
    while (op && op != wait && (op_effects(op) & ~(unsigned)ALLOCATES) == PURE)
        op = op->previous;
    return op == wait;
}

// They still need no registers, and neighbours are under way together.
static void batch_copies(Grid *grid) {
    OpList copies = collect_ops(grid->arena, grid->body, OP_COPY);
    Op *wait = NULL;
    for (int i = 0; i < copies.count; i++) {
        Op *copy = copies.items[i];
        if (copy->attr.async || !can_copy_async(grid, copy))
            continue;
        copy->attr.async = true;
        Builder builder = builder_after(grid->kernel, copy);
        build_op(&builder, OP_COPY_COMMIT, 0, NULL);
        if (wait && joins_batch(copy, wait))
            op_place(wait, builder.region, builder.before);
        else
            wait = build_op(&builder, OP_COPY_WAIT, 0, NULL);
        op_add_arg(grid->kernel, wait, copy->args[0]);
        op_add_arg(grid->kernel, wait, copy->args[1]);
    }
}

void pipeline_loads(Grid *grid) {
    RingList rings = plan_rings(grid);
    choose_stages(grid, &rings);
    RingList by_producer = {0};
    RingList in_place = {0};
    for (int i = 0; i < rings.count; i++) {
        explain(grid, rings.items[i]);
        RingList *list = rings.items[i]->by_producer ? &by_producer : &in_place;
        if (rings.items[i]->stages > 0)
            PUSH(grid->arena, list, rings.items[i]);
    }
    pipeline_in_place(grid, &in_place);
    if (by_producer.count > 0)
        pipeline_with_producer(grid, &by_producer);
    batch_copies(grid);
}
