// Decides how a grid's blocks are dealt out: in which order, whether a resident block takes one
// after another, and whether neighbours form a cluster and share their loads.
//
// The order is left in the grid's list as two axes: blocks run down a band of the first, then along
// the second, so that the tiles which vary with only one of them are read from L2.
#include "passes/gpu.h"

typedef struct {
    Op *load;
    unsigned axes; // of the grid, that its address depends on
    int64_t bytes;
} Feed;

typedef VECTOR(Feed) FeedList;

static unsigned grid_axes_in(const Grid *grid, const Slice *slice) {
    unsigned axes = 0;
    for (int axis = 0; axis < grid->body->arg_count; axis++)
        axes |= (unsigned)slice_has(slice, grid->body->args[axis]) << axis;
    return slice->obstacle ? ~0U : axes;
}

static FeedList find_feeds(Grid *grid) {
    FeedList feeds = {0};
    WALK (op, grid->body) {
        bool is_staged = op->kind == OP_LOAD && !grid->target->has_async_copy &&
                         op->args[0]->type.space == SPACE_GLOBAL &&
                         op->result->type.kind == KIND_TILE;
        if (op->kind != OP_COPY && op->kind != OP_BOX_LOAD && !is_staged)
            continue;
        const Value *source = op->args[is_staged ? 0 : 1];
        Slice slice = slice_start(grid, grid->body);
        slice_add_value(&slice, source);
        Type type = source->type;
        int64_t bytes = type_count(type) * storage_bytes(type.element);
        PUSH(grid->arena, &feeds, ((Feed){op, grid_axes_in(grid, &slice), bytes}));
    }
    return feeds;
}

static int64_t bytes_varying_with(const FeedList *feeds, int axis, int but_not) {
    int64_t bytes = 0;
    for (int i = 0; i < feeds->count; i++)
        if ((feeds->items[i].axes >> axis & 1) && !(feeds->items[i].axes >> but_not & 1))
            bytes += feeds->items[i].bytes;
    return bytes;
}

// The blocks of a declared cluster stay side by side, so their axis is never part of an order.
static int free_axes(const Grid *grid) {
    return grid->op->arg_count - (grid->op->attr.members > 0);
}

// Neighbours down the band share what varies only along it, so that should be the larger part.
static void choose_order(Grid *grid, const FeedList *feeds) {
    int64_t most = 0;
    for (int down = 0; down < free_axes(grid); down++)
        for (int along = 0; along < free_axes(grid); along++) {
            int64_t common = bytes_varying_with(feeds, along, down);
            if (common > most && bytes_varying_with(feeds, down, along) > 0) {
                most = common;
                grid->op->attr.list = int_list(grid->arena, 2, (int64_t[]){down, along});
            }
        }
    if (most > 0)
        CHOSE(grid, grid->op, "blocks run in bands, so that their loads meet in L2");
}

// The axes that a value is computed from, other than by way of a table or a search.
static unsigned direct_axes(const Grid *grid, const Value *value, int depth) {
    if (!value->op)
        return value->region == grid->body ? 1U << value->index : 0;
    const Op *op = value->op;
    unsigned axes = 0;
    for (int i = 0; depth > 0 && op->kind != OP_LOAD && !op->region_count && i < op->arg_count; i++)
        axes |= direct_axes(grid, op->args[i], depth - 1);
    return axes;
}

// Neighbours tend to look up the same thing, as the tiles of a group do its weights. So an axis
// that one tile follows, and another only by a look-up, is as good for a band as one that it
// ignores.
static void order_by_lookups(Grid *grid, const FeedList *feeds) {
    for (int i = 0; i < feeds->count; i++) {
        const Op *load = feeds->items[i].load;
        unsigned direct = direct_axes(grid, load->args[load->kind != OP_LOAD], 6);
        unsigned looked_up = feeds->items[i].axes & ~direct;
        for (int down = 0; down < free_axes(grid); down++)
            for (int along = 0; along < free_axes(grid); along++) {
                if (!(looked_up >> down & 1) || !(direct >> along & 1) ||
                    bytes_varying_with(feeds, down, along) == 0)
                    continue;
                grid->op->attr.list = int_list(grid->arena, 2, (int64_t[]){down, along});
                CHOSE(grid, grid->op, "blocks run in bands, so that what they look up meets in L2");
                return;
            }
    }
}

static bool blocks_are_alike(Grid *grid, const FeedList *feeds) {
    Slice slice = slice_start(grid, grid->body);
    for (int i = 0; i < feeds->count; i++)
        if (feeds->items[i].load->kind == OP_BOX_LOAD)
            slice_add_control(&slice, feeds->items[i].load);
    return grid_axes_in(grid, &slice) == 0;
}

// Above 0 if the value seems to grow with `coordinate`, below if to shrink. Only speed rests on it.
static int trend(const Value *value, const Value *coordinate, int depth) {
    if (defined_by(value, OP_CAST))
        return trend(value->op->args[0], coordinate, depth);
    const Op *op = defined_by(value, OP_ARITH);
    if (!op || op->arg_count != 2 || depth == 0)
        return value == coordinate;
    int right = trend(op->args[1], coordinate, depth - 1);
    return trend(op->args[0], coordinate, depth - 1) +
           (op->attr.arith == ARITH_SUB ? -right : right);
}

static int growth_of(const Op *loop, const Value *coordinate) {
    return trend(loop->args[1], coordinate, 10) - trend(loop->args[0], coordinate, 10);
}

static bool seems_even(Grid *grid, const Op *control) {
    Slice slice = slice_start(grid, grid->body);
    for (int i = 0; i < 2 && control->kind == OP_FOR; i++)
        slice_add_value(&slice, control->args[i]);
    if (control->kind == OP_IF)
        slice_add_value(&slice, control->args[0]);
    if (control->kind != OP_FOR || grid_axes_in(grid, &slice) == 0)
        return control->kind != OP_WHILE && grid_axes_in(grid, &slice) == 0;
    WALK (op, grid->body) {
        bool is_opaque = op->kind == OP_LOAD || op->kind == OP_SELECT || op->region_count > 0;
        if (is_opaque && op->result && slice_has(&slice, op->result))
            return false;
    }
    for (int axis = 0; axis < grid->body->arg_count; axis++)
        if (growth_of(control, grid->body->args[axis]) != 0)
            return false;
    return true;
}

// Blocks differ little if each loop's two ends move together, as a window's or a share's do.
static bool lengths_seem_even(Grid *grid, const FeedList *feeds) {
    for (int i = 0; i < feeds->count; i++)
        for (const Op *op = op_owner(feeds->items[i].load); op != grid->op; op = op_owner(op))
            if (op->kind != OP_ROLES && !seems_even(grid, op))
                return false;
    return true;
}

// Blocks that start last should be short, or they run on alone. A band of the next axis is taken
// from its longest blocks down, and is narrow enough for what it shares to stay in L2.
static void order_longest_first(Grid *grid) {
    int axes = free_axes(grid);
    OpList loops = collect_ops(grid->arena, grid->body, OP_FOR);
    for (int i = 0; i < loops.count && axes > 1; i++)
        for (int along = axes - 1; along >= 0; along--) {
            int growth = growth_of(loops.items[i], grid->body->args[along]);
            if (growth == 0 || !loops.items[i]->attr.pipelined)
                continue;
            int down = along == axes - 1 ? axes - 2 : axes - 1;
            grid->op->attr.list = int_list(grid->arena, 2, (int64_t[]){down, along});
            grid->op->attr.sorted = true;
            grid->op->attr.descending = growth > 0;
            CHOSE(grid, grid->op, "the longest blocks run first");
            return;
        }
}

// Each block loads an equal share of the rows, which must be whole swizzle patterns.
static bool can_multicast(const Grid *grid, const Feed *feed, int blocks) {
    const Op *tile = view_root(feed->load->args[0]);
    return feed->load->kind == OP_BOX_LOAD && !(feed->axes >> grid->op->attr.list.items[0] & 1) &&
           defined_by(feed->load->args[0], OP_SLOT) && tile->result->type.rank == 2 &&
           tile->attr.swizzle && shared_geometry(tile).rows % (8L * blocks) == 0;
}

// A cluster that the grid does not fill is made up with blocks that repeat the last one and write
// nothing. They read what the grid writes as absent, which is harmless only in an update.
static bool may_repeat_a_block(const Grid *grid) {
    WALK (op, grid->body) {
        TouchList touches = {0};
        add_touches(grid->arena, op, &touches);
        bool reads_back = op->kind == OP_ATOMIC && op->result && op->result->uses;
        for (int i = updating_store(op) != NULL; i < touches.count; i++) {
            const Value *root = touches.items[i].root->result;
            if (root->type.space == SPACE_GLOBAL && (reads_back || !touches.items[i].writes) &&
                !is_read_only(grid, root))
                return false;
        }
    }
    return true;
}

static const char *try_cluster(Grid *grid, const FeedList *feeds, int blocks, bool alike) {
    if (blocks > grid->target->max_cluster || !is_power_of_two(blocks))
        return "the target has no clusters of that size";
    bool shares = false;
    for (int i = 0; i < feeds->count && grid->op->attr.list.count; i++)
        shares |= can_multicast(grid, &feeds->items[i], blocks);
    if (!shares)
        return "neighbouring blocks have no TMA load in common";
    if (!alike)
        return "blocks differ in how many tiles they load";
    if (!may_repeat_a_block(grid))
        return "blocks read a tensor that the grid writes";
    for (int i = 0; i < feeds->count; i++) {
        Op *load = feeds->items[i].load;
        if (!can_multicast(grid, &feeds->items[i], blocks))
            continue;
        load->attr.cluster = blocks;
        load->args[2]->op->attr.cluster = blocks;
        CHOSE(grid, load, "multicast across a cluster of %d", blocks);
    }
    grid->op->attr.cluster = blocks;
    return NULL;
}

// A block may wait for its like on another rank, which may have another variant of the kernel. The
// lowest block that any rank has left can always run, if each takes them in the plain order.
static void schedule_for_waiting(Grid *grid) {
    if (grid->op->attr.cluster > 1)
        WARN(grid, grid->op, "cluster(%d) is ignored: the grid waits for other ranks",
             grid->op->attr.cluster);
    grid->op->attr.cluster = 0;
    grid->op->attr.persistent = true;
    CHOSE(grid, grid->op, "persistent and in order, since its blocks wait for other ranks");
}

void schedule_blocks(Grid *grid) {
    if (waits_for_ranks(grid)) {
        schedule_for_waiting(grid);
        return;
    }
    Attributes *schedule = &grid->op->attr;
    FeedList feeds = find_feeds(grid);
    bool has_products = collect_ops(grid->arena, grid->body, OP_MMA).count > 0;
    bool streams = has_products && collect_ops(grid->arena, grid->body, OP_ROLES).count > 0;
    bool alike = blocks_are_alike(grid, &feeds);
    if (has_products)
        choose_order(grid, &feeds);
    if (has_products && !alike && !schedule->list.count)
        order_longest_first(grid);
    if (has_products && !schedule->list.count)
        order_by_lookups(grid, &feeds);

    // Blocks of unequal length are better left to the hardware's scheduler.
    schedule->persistent |=
        streams && (alike || lengths_seem_even(grid, &feeds)) && !schedule->transient;
    if (schedule->persistent)
        CHOSE(grid, grid->op, "persistent: a resident block takes one after another");

    int asked = schedule->cluster;
    schedule->cluster = 0;
    if (schedule->members || asked == 1 || (asked == 0 && !streams))
        return;
    const char *obstacle = try_cluster(grid, &feeds, asked ? asked : 2, alike);
    if (obstacle && asked)
        WARN(grid, grid->op, "cluster(%d) is ignored: %s", asked, obstacle);
    else if (obstacle)
        REFUSED(grid, grid->op, "no cluster: %s", obstacle);
}
