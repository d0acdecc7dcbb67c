// Makes the grids of an engine fit one kind of worker: a resident block outside any cluster, with
// the same threads for every grid. Needs each grid's own choice of threads.
#include "passes/gpu.h"

// A worker's registers are shared among its threads, whichever grid needs them.
enum { MOST_CHOSEN_THREADS = 256 };

static bool has_large_products(const Grid *grid) {
    WALK (op, grid->body) {
        if ((op->kind == OP_GEMM || op->kind == OP_GEMM_SCALED) &&
            type_count(op->result->type) >= THIN_PRODUCT)
            return true;
    }
    return false;
}

// Other work is less particular than a product, or than a grid that names its threads.
static int count_threads(const Grid *grids, int count) {
    int64_t particular = 0;
    int64_t others = 0;
    for (const Grid *grid = grids; grid < grids + count; grid++)
        if (!grid->op->attr.chosen || has_large_products(grid))
            particular = max_int(particular, grid->op->attr.threads);
        else
            others = max_int(others, min_int(grid->op->attr.threads, MOST_CHOSEN_THREADS));
    return (int)(particular ? particular : others);
}

void form_workers(Grid *grids, int count) {
    int threads = count_threads(grids, count);
    for (Grid *grid = grids; grid < grids + count; grid++) {
        Attributes *schedule = &grid->op->attr;
        if (schedule->cluster > 1)
            WARN(grid, grid->op, "cluster(%d) is ignored: an engine has no clusters",
                 schedule->cluster);
        if (schedule->threads != threads)
            CHOSE(grid, grid->op, "instead, %d threads compute, as in all the engine's grids",
                  threads);
        schedule->threads = threads;
        schedule->chosen = false;
        schedule->cluster = 1;
        schedule->persistent = true;
        WALK (op, grid->body)
            op->attr.turns = false;
        for (int i = 0; i < grid->written.count; i++)
            grid->written.items[i]->attr.writes = true;
    }
}
