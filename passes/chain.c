// Lets each grid of a kernel be launched while the one before is still running. Its blocks set up
// their signals, and wait for the earlier grid to end before they touch a tensor.
//
// The toolchain may move a load of a tensor that it takes for constant above that wait, so the
// tensors that any grid of the kernel writes are marked, and are loaded in program order. So
// are an engine's.
#include "passes/gpu.h"

void chain_grids(Grid *grid) {
    // Blocks that came early could take the room of a virtual rank that this one is waiting for.
    if (!grid->target->has_dependent_launch || grid->kernel->engine ||
        kernel_find_role(grid->kernel, ROLE_RANK) >= 0)
        return;
    OpList grids = collect_ops(grid->arena, grid->kernel->body, OP_GRID);
    for (int i = 0; i < grids.count; i++) {
        if (grids.items[i]->attr.serial)
            return;
        grid->op->attr.eager |= grids.items[i]->attr.eager;
    }
    bool repeats = op_enclosing(grid->op, OP_FOR) || op_enclosing(grid->op, OP_WHILE);
    grid->op->attr.follows = repeats || grid->number > 0;
    grid->op->attr.leads = repeats || grid->number + 1 < grids.count;
    for (int i = 0; i < grid->written.count && grid->op->attr.leads; i++)
        grid->written.items[i]->attr.writes = true;
    if (grid->op->attr.follows)
        CHOSE(grid, grid->op, "launched while the grid before it is still running");
}

bool is_constant(const Grid *grid, const Value *view) {
    const Op *root = view_root(view);
    bool changes = root->attr.writes || tensor_class(grid, root).overlaps ||
                   view_is_symmetric(grid->kernel, view);
    return is_read_only(grid, view) &&
           !((grid->op->attr.follows || grid->kernel->engine) && changes);
}
