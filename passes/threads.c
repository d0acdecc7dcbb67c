// Chooses how many threads compute, where the source has not said.
#include "passes/gpu.h"

enum {
    GROUP_ROWS = 64,     // that four warps take in a product
    USUAL_ELEMENTS = 16, // for a thread: a few wide accesses in flight
    MOST_ELEMENTS = 64,
    MOST_STREAMED = 80, // of a loop's loads and sums together; the next step's need room too
    MOST_STREAMING_THREADS = 512, // any more would have too few registers each
};

typedef struct {
    int64_t largest_tile, largest_stream, largest_computed;
    int64_t product_rows, largest_product;
} Demand;

static int64_t tile_count(const Value *value) {
    return value->type.kind == KIND_TILE ? type_count(value->type) : 0;
}

// The elements that a loop carries, and that one step of it loads.
static int64_t streamed_elements(const Op *loop) {
    int64_t count = 0;
    for (int i = 0; i < loop->result_count; i++)
        count += tile_count(loop->results[i]);
    WALK (op, loop->regions[0])
        count += op->kind == OP_LOAD ? tile_count(op->result) : 0;
    return count;
}

static Demand measure(const Grid *grid) {
    Demand demand = {0};
    WALK (op, grid->body) {
        int64_t count =
            op->result && op->result->type.kind == KIND_TILE ? type_count(op->result->type) : 1;
        if (op->kind == OP_MAP)
            count = type_count(map_points(op));
        if (op->kind == OP_PARALLEL)
            count = 4096;
        demand.largest_tile = max_int(demand.largest_tile, count);
        if (op->kind == OP_ARITH || op->kind == OP_MAP)
            demand.largest_computed = max_int(demand.largest_computed, count);
        if (op->kind == OP_REDUCE || op->kind == OP_SCAN)
            demand.largest_computed = max_int(demand.largest_computed, tile_count(op->args[0]));
        if (op->kind == OP_FOR && op->attr.pipelined)
            demand.largest_stream = max_int(demand.largest_stream, streamed_elements(op));
        if ((op->kind == OP_GEMM || op->kind == OP_GEMM_SCALED) && count > demand.largest_product) {
            demand.largest_product = count;
            demand.product_rows = op->result->type.shape[0];
        }
    }
    return demand;
}

static int64_t threads_for_products(const Target *target, Demand demand) {
    int64_t group = 4L * target->lanes;
    int64_t slabs = divide_up(demand.product_rows, GROUP_ROWS);
    int64_t groups = slabs % 2 == 0 ? 2 : slabs % 3 == 0 ? 3 : 1;
    while (groups <= 2 && demand.largest_product > groups * group * target->product_registers)
        groups *= 2;
    if (demand.largest_product < THIN_PRODUCT && demand.largest_computed > group * MOST_ELEMENTS)
        groups = max_int(groups, 2);
    return min_int(groups * group, target->max_threads);
}

static int64_t threads_for_elements(const Target *target, Demand demand) {
    int64_t count = demand.largest_tile;
    int64_t threads = target->lanes;
    while (threads < 128 && threads * 4 < count)
        threads *= 2;
    while (threads < 256 && threads * USUAL_ELEMENTS < count)
        threads *= 2;
    while (threads < target->max_threads && threads * MOST_ELEMENTS < count)
        threads *= 2;
    while (threads < min_int(target->max_threads, MOST_STREAMING_THREADS) &&
           threads * USUAL_ELEMENTS < count && threads * MOST_STREAMED < demand.largest_stream)
        threads *= 2;
    return threads;
}

void choose_threads(Grid *grid) {
    const Target *target = grid->target;
    int *threads = &grid->op->attr.threads;
    if (*threads > target->max_threads || *threads % target->lanes) {
        WARN(grid, grid->op, "threads(%d) is ignored: %s takes multiples of %d up to %d", *threads,
             target->name, target->lanes, target->max_threads);
        *threads = 0;
    }
    Demand demand = measure(grid);
    grid->op->attr.chosen = *threads == 0;
    if (*threads == 0)
        *threads = (int)(demand.largest_product ? threads_for_products(target, demand)
                                                : threads_for_elements(target, demand));
    CHOSE(grid, grid->op, "%d threads compute", *threads);
}
