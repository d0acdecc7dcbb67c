// Spreads a block whose tiles would crowd one processor over a cluster. The cluster's threads are
// numbered as if they were one block's, so layouts need nothing new: a barrier becomes the
// cluster's, and each warp sends its share of a reduction to every block.
//
// Those shares must be all that passes between warps, which only the layouts can tell. So they are
// assigned here on trial, and then forgotten.
#include "passes/gpu.h"

// A block of this size leaves room for two more, whose loads run while it waits for its totals.
enum { BLOCK_THREADS = 256, THREAD_ELEMENTS = LONGEST_WHOLE_TILE / BLOCK_THREADS };
enum { MOST_TOTALS_BYTES = 16 * 1024, LEAST_TOTALS_BYTES = 512 };

static int64_t largest_tile(const Grid *grid) {
    int64_t largest = 0;
    WALK (op, grid->body) {
        if (op->result && op->result->type.kind == KIND_TILE && !is_formula(op->result))
            largest = max_int(largest, type_count(op->result->type));
    }
    return largest;
}

static void forget_layouts(Grid *grid) {
    WALK (op, grid->body) {
        for (int i = 0; i < op->result_count; i++)
            op->results[i]->layout = NULL;
        for (int r = 0; r < op->region_count; r++)
            for (int i = 0; i < op->regions[r]->arg_count; i++)
                op->regions[r]->args[i]->layout = NULL;
        if (op->kind == OP_CONVERT) {
            replace_uses(op->result, op->args[0]);
            op_erase(op);
        }
    }
}

static const char *traffic_obstacle(const Grid *grid) {
    int64_t bytes = 0;
    WALK (op, grid->body) {
        int64_t warps = warps_combined(op);
        if (changes_threads(grid, op) || (op->kind == OP_SCAN && warps > 1))
            return "more than a reduction's totals would pass between its blocks";
        if (warps > 1) {
            Type type = op->result->type;
            bytes +=
                max_int(warps * type_count(type) * storage_bytes(type.element), LEAST_TOTALS_BYTES);
        }
    }
    return bytes > MOST_TOTALS_BYTES ? "its reductions have too many totals" : NULL;
}

static const char *try_spread(Grid *grid, int blocks, int threads) {
    Attributes *schedule = &grid->op->attr;
    if (blocks > grid->target->max_cluster || !is_power_of_two(blocks))
        return "the target has no clusters of that size";
    if (schedule->persistent)
        return "the grid is persistent";
    if (waits_for_ranks(grid))
        return "it waits for other ranks";
    if (collect_ops(grid->arena, grid->body, OP_ALLOC).count > 0)
        return "it has a tile in shared memory";
    int alone = schedule->threads;
    schedule->threads = blocks * threads;
    assign_layouts(grid);
    const char *obstacle = traffic_obstacle(grid);
    forget_layouts(grid);
    if (obstacle) {
        schedule->threads = alone;
        return obstacle;
    }
    schedule->spread = blocks;
    schedule->cluster = 0;
    CHOSE(grid, grid->op,
          "instead, the block is spread over a cluster of %d, with %d threads in each", blocks,
          threads);
    return NULL;
}

// The fewest that keep a thread's share small, in steps of two warps.
static int threads_for(const Target *target, int64_t elements) {
    int64_t threads = round_up(divide_up(elements, THREAD_ELEMENTS), 2L * target->lanes);
    return (int)clamp_int(threads, BLOCK_THREADS, target->max_threads);
}

void spread_over_cluster(Grid *grid) {
    const Attributes *schedule = &grid->op->attr;
    if (schedule->members || collect_ops(grid->arena, grid->body, OP_MMA).count > 0)
        return;
    int64_t elements = largest_tile(grid);
    int threads = schedule->chosen ? BLOCK_THREADS : schedule->threads;
    int blocks = schedule->cluster ? schedule->cluster : 1;
    while (!schedule->cluster && blocks < grid->target->max_cluster &&
           elements > (int64_t)blocks * threads * THREAD_ELEMENTS)
        blocks *= 2;
    if (blocks == 1)
        return;
    if (schedule->chosen)
        threads =
            (int)min_int(threads_for(grid->target, divide_up(elements, blocks)), schedule->threads);
    const char *obstacle = try_spread(grid, blocks, threads);
    if (obstacle)
        REFUSED(grid, grid->op, "a block is not spread over a cluster: %s", obstacle);
}
