// Finds the plain copies from tensors to shared tiles, which need not pass through registers, and
// gives each shared tile the contiguous axis of the tensor that fills it. A tile that other blocks
// reach has no copies, so it stays in one place and is written when the program says.
#include "passes/pipeline.h"

static Op *tensor_load_of(const Grid *grid, const Op *store) {
    Op *load = defined_by(store->args[1], OP_LOAD);
    bool is_copy = load && store->args[0]->type.space == SPACE_SHARED &&
                   store->args[0]->type.rank > 0 && load->args[0]->type.space == SPACE_GLOBAL &&
                   load->arg_count == 1 && only_user(load->result) &&
                   load->parent == store->parent && !tile_is_reached(view_root(store->args[0]));
    return is_copy && !written_between(grid, load->args[0], load, store) ? load : NULL;
}

// A tile that only gains axes of extent 1 on its way to a shared tile is loaded with them.
static void load_with_new_axes(Grid *grid, Op *store) {
    Op *reshape = defined_by(store->args[1], OP_RESHAPE);
    Op *load = reshape && only_user(reshape->result) ? defined_by(reshape->args[0], OP_LOAD) : NULL;
    if (!load || !only_user(load->result) || store->args[0]->type.space != SPACE_SHARED)
        return;
    Type from = load->result->type;
    Type to = reshape->result->type;
    Subscript subscripts[MAX_RANK];
    int kept = 0;
    for (int axis = 0; axis < to.rank; axis++) {
        bool is_old = kept < from.rank && from.shape[kept] == to.shape[axis];
        if (!is_old && to.shape[axis] != 1)
            return;
        subscripts[axis] = is_old ? SUBSCRIPT_ALL : SUBSCRIPT_NEW;
        kept += is_old;
    }
    if (kept < from.rank)
        return;
    Builder builder = builder_before(grid->kernel, load);
    op_set_arg(load, 0, build_index(&builder, load->args[0], to.rank, subscripts, NULL));
    load->result->type = to;
    op_set_arg(store, 1, load->result);
    op_erase(reshape);
}

// A box whose leading axes are joined on its way to a shared tile fills that tile, split likewise.
static void store_with_split_rows(Grid *grid, Op *store) {
    Op *reshape = defined_by(store->args[1], OP_RESHAPE);
    Op *load = reshape && only_user(reshape->result) ? defined_by(reshape->args[0], OP_LOAD) : NULL;
    Type tile = store->args[0]->type;
    if (!load || !defined_by(store->args[0], OP_ALLOC) || tile.space != SPACE_SHARED ||
        tile.rank != 2 || element_bits(tile.element) < 8 || !grid->target->has_async_copy)
        return;
    Type box = load->result->type;
    int last = box.rank - 1;
    if (box.rank < 3 || box.shape[last] != tile.shape[1] ||
        load->args[0]->type.space != SPACE_GLOBAL || contiguous_axis(grid, load->args[0]) != last)
        return;
    Builder builder = builder_before(grid->kernel, store);
    Value *operands[1 + MAX_RANK] = {store->args[0]};
    int64_t sources[MAX_RANK] = {0};
    sources[last] = 1;
    for (int axis = 0; axis <= last; axis++)
        operands[1 + axis] = build_int(&builder, box.shape[axis]);
    tile.rank = box.rank;
    tile.shape = box.shape;
    Value *split = build_value(&builder, OP_RESHAPE, tile, 1 + box.rank, operands);
    split->op->attr.list = int_list(grid->arena, box.rank, sources);
    op_set_arg(store, 0, split);
    op_set_arg(store, 1, load->result);
    op_erase(reshape);
}

void form_copies(Grid *grid) {
    WALK (op, grid->body) {
        if (op->kind == OP_ALLOC)
            orient_shared_tile(op, op->result->type.rank - 1);
    }
    WALK (op, grid->body) {
        if (op->kind == OP_STORE) {
            load_with_new_axes(grid, op);
            store_with_split_rows(grid, op);
        }
        Op *load = op->kind == OP_STORE ? tensor_load_of(grid, op) : NULL;
        if (!load)
            continue;
        op->kind = OP_COPY;
        op_set_arg(op, 1, load->args[0]);
        op_erase(load);
        int axis = contiguous_axis(grid, op->args[1]);
        if (axis != NO_AXIS && defined_by(op->args[0], OP_ALLOC) &&
            op->args[0]->type.shape[axis] > 1)
            orient_shared_tile(op->args[0]->op, axis);
    }
    unroll_part_loops(grid);
}
