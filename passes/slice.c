// Cuts out of a region the code that some operations depend on, so that it can run ahead of the
// rest, or in other threads. Such code may only compute, and read what nothing in the grid writes.
#include "passes/gpu.h"

Slice slice_start(Grid *grid, const Region *region) {
    const Kernel *kernel = grid->kernel;
    return (Slice){grid,
                   region,
                   NEW_ARRAY(grid->arena, bool, kernel->value_count),
                   NEW_ARRAY(grid->arena, bool, kernel->op_count),
                   kernel->value_count,
                   kernel->op_count,
                   NULL};
}

bool slice_has(const Slice *slice, const Value *value) {
    return value->id < slice->value_count && slice->values[value->id];
}

static void add_position(Slice *slice, const Op *op, int index);

static void add_operands(Slice *slice, const Op *op, int count) {
    for (int i = 0; i < count; i++)
        slice_add_value(slice, op->args[i]);
}

void slice_add_control(Slice *slice, const Op *op) {
    if (slice->ops[op->id])
        return;
    slice->ops[op->id] = true;
    if (op->kind == OP_IF || op->kind == OP_FOR)
        add_operands(slice, op, op->kind == OP_IF ? 1 : 2);
    else if (op->kind == OP_WHILE)
        slice_add_value(slice, op->regions[0]->last->args[0]);
    if (op->parent != slice->region)
        slice_add_control(slice, op_owner(op));
}

// Where the carried values begin among an operation's operands, a region's arguments and its yield.
static int first_operand(const Op *op) {
    return op->kind == OP_FOR ? 2 : 0;
}

static int first_argument(const Op *op) {
    return op->kind == OP_FOR;
}

static int first_yielded(const Op *op, int region) {
    return op->kind == OP_WHILE && region == 0;
}

static void add_position(Slice *slice, const Op *op, int index) {
    slice_add_control(slice, op);
    slice->values[op->results[index]->id] = true;
    if (op->kind != OP_IF)
        slice_add_value(slice, op->args[first_operand(op) + index]);
    for (int r = 0; r < op->region_count; r++) {
        if (op->kind != OP_IF)
            slice->values[op->regions[r]->args[first_argument(op) + index]->id] = true;
    }
    for (int r = 0; r < op->region_count; r++)
        slice_add_value(slice, op->regions[r]->last->args[first_yielded(op, r) + index]);
}

static const char *obstacle_of(const Slice *slice, const Value *value) {
    const Op *op = value->op;
    if (value->type.kind == KIND_TILE && !is_formula(value))
        return "it depends on a tile that the block computes";
    if (!op || op->region_count > 0)
        return NULL;
    if (op->kind == OP_LOAD)
        return is_read_only(slice->grid, op->args[0]) ? NULL
                                                      : "it depends on memory that may change";
    if (gathers_through_memory(op))
        return "it gathers at positions that the block computes";
    if (op->kind == OP_ALLOC)
        return "it depends on a shared tile";
    return op_own_effects(op) == PURE ? NULL : "it depends on an atomic";
}

void slice_add_value(Slice *slice, const Value *value) {
    if (slice->values[value->id])
        return;
    const Op *op = value->op ? value->op : value->region->owner;
    slice->values[value->id] = true;
    if (!op_ancestor_in(op, slice->region))
        return;
    const char *obstacle = obstacle_of(slice, value);
    if (obstacle) {
        slice->obstacle = slice->obstacle ? slice->obstacle : obstacle;
    } else if (op->region_count == 0) {
        slice_add_control(slice, op);
        add_operands(slice, op, op->arg_count);
    } else if (value->op || value->index >= first_argument(op)) {
        add_position(slice, op, value->index - (value->op ? 0 : first_argument(op)));
    }
}

typedef struct {
    const Slice *slice;
    ValueMap *map;
    SliceHook replace;
    void *context;
} Cloner;

static void clone_ops(const Cloner *cloner, Builder *builder, const Region *region);

// The copy carries only the values that are in the slice.
static void clone_control(const Cloner *cloner, Builder *builder, const Op *op) {
    Op *copy = build_shell(builder, op, cloner->map);
    copy->attr.unroll = false;
    for (int r = 0; r < op->region_count; r++) {
        Builder inside = builder_inside(builder, copy->regions[r]);
        clone_ops(cloner, &inside, op->regions[r]);
        build_shell(&inside, op->regions[r]->last, cloner->map);
    }
    for (int i = op->result_count - 1; i >= 0; i--) {
        if (slice_has(cloner->slice, op->results[i]))
            continue;
        op_remove_result(copy, i);
        if (op->kind != OP_IF)
            op_remove_arg(copy, first_operand(op) + i);
        for (int r = 0; r < op->region_count; r++) {
            op_remove_arg(copy->regions[r]->last, first_yielded(op, r) + i);
            if (op->kind != OP_IF)
                region_remove_arg(copy->regions[r], first_argument(op) + i);
        }
    }
}

static void clone_ops(const Cloner *cloner, Builder *builder, const Region *region) {
    const Slice *slice = cloner->slice;
    for (Op *op = region->first; op; op = op->next) {
        if (op->id >= slice->op_count || !slice->ops[op->id])
            continue;
        builder->location = op->location;
        if (op->region_count > 0)
            clone_control(cloner, builder, op);
        else if (!cloner->replace || !cloner->replace(cloner->context, builder, op, cloner->map))
            build_shell(builder, op, cloner->map);
    }
}

void slice_clone(const Slice *slice, Builder *builder, ValueMap *map, SliceHook replace,
                 void *context) {
    clone_ops(&(Cloner){slice, map, replace, context}, builder, slice->region);
}
