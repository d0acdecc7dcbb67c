// Lets each thread keep its own share of a running sum, and adds the shares after the loop:
//
//     for ...: total = total * factor + reduce_sum(x)
//
// The factor may be left out. That reorders a sum, so floats need `fast_math`, unless the terms are
// a product's, which any value that is added to it may join.
// Needs assigned layouts.
#include "passes/gpu.h"

typedef struct {
    Op *loop, *sum, *reduction;
    Op *scaling, *reshape; // of the total, and of the reduction; or NULL
    int slot;
} RunningSum;

static bool is_arith(const Op *op, Arith arith) {
    return op && op->kind == OP_ARITH && op->attr.arith == arith;
}

static Value *other_operand(const Op *op, const Value *operand) {
    return op->args[op->args[0] == operand];
}

static bool find_running_sum(const Grid *grid, RunningSum *found) {
    const Region *body = found->loop->regions[0];
    Value *total = body->args[1 + found->slot];
    if (!total->layout)
        return false;
    found->scaling = is_arith(only_user(total), ARITH_MUL) ? only_user(total) : NULL;
    total = found->scaling ? found->scaling->result : total;
    found->sum = only_user(total);
    if (!is_arith(found->sum, ARITH_ADD) || only_user(found->sum->result) != body->last ||
        found->sum->result->uses->index != found->slot)
        return false;
    Value *added = other_operand(found->sum, total);
    Op *reshape = found->reshape = defined_by(added, OP_RESHAPE);
    if (reshape && (!only_user(added) || found->scaling || changes_threads(grid, reshape)))
        return false;
    Op *reduction = found->reduction = defined_by(reshape ? reshape->args[0] : added, OP_REDUCE);
    if (!reduction || reduction->attr.arith != ARITH_ADD || !only_user(reduction->result) ||
        reduction->parent != body)
        return false;
    const Op *mma = defined_by(reduction->args[0], OP_MMA);
    // With no steps there is no product to join, and the shares' sum would turn a -0 into +0.
    bool joins_product = mma && depth_warps(mma) > 1 && !found->scaling &&
                         is_zero_tile(found->loop->args[2 + found->slot]);
    if (element_is_float(total->type.element) && !grid->kernel->fast_math && !joins_product)
        return false;
    const Layout *layout = reduction->args[0]->layout;
    return layout_spread(layout, OWNER_REGISTER, reduction->attr.axis) <
           layout_extent(layout, reduction->attr.axis);
}

// A model of the shares: the sum's type and layout, with a position for each thread along its axis.
static Value shares_of(Arena *arena, const Op *reduction) {
    int axis = reduction->attr.axis;
    Layout *layout = NEW(arena, Layout);
    for (Owner owner = 0; owner < OWNER_COUNT; owner++)
        EACH_DIGIT (digit, reduction->args[0]->layout, owner) {
            if (digit->axis != axis)
                layout_add(arena, layout, owner, *digit);
            else if (owner != OWNER_REGISTER)
                layout_extend(arena, layout, owner, axis, digit->radix);
        }
    Type type = reduction->result->type;
    int64_t *shape = arena_copy(arena, type.shape, (size_t)type.rank, sizeof(int64_t));
    shape[axis] = layout_extent(layout, axis);
    type.shape = shape;
    return (Value){.type = type, .layout = layout};
}

static Value *make_like(Value *value, const Value *model) {
    value->type = model->type;
    value->layout = model->layout;
    return value;
}

static Value *build_spread(Builder *builder, Value *tile, const Value *shares) {
    return make_like(build_value(builder, OP_BROADCAST, shares->type, 1, &tile), shares);
}

// The first thread starts with all of it.
static Value *build_first_shares(Builder *builder, Value *initial, const Value *shares, int axis) {
    Value *lane =
        build_value(builder, OP_IOTA, type_with_element(shares->type, ELEMENT_I64), 0, NULL);
    lane->op->attr.axis = axis;
    Value *is_first = build_by(builder, ARITH_EQ, lane, 0);
    Value *whole = build_spread(builder, initial, shares);
    Value *nothing = build_splat(builder, shares->type, 0);
    return make_like(build_select(builder, is_first, whole, nothing), shares);
}

static Value *build_reshaped(Builder *builder, Value *tile, const Value *model) {
    return make_like(build_value(builder, OP_RESHAPE, model->type, 1, &tile), model);
}

// Lets the loop carry the total in the reduction's own shape.
static void move_reshape_out(Kernel *kernel, const RunningSum *found) {
    Op *loop = found->loop;
    Value *reduced = found->reduction->result;
    Builder builder = builder_before(kernel, loop);
    op_set_arg(loop, 2 + found->slot,
               build_reshaped(&builder, loop->args[2 + found->slot], reduced));
    replace_uses(found->reshape->result, reduced);
    op_erase(found->reshape);

    Value *result = loop->results[found->slot];
    builder = builder_after(kernel, loop);
    Value *restored = make_like(build_value(&builder, OP_RESHAPE, result->type, 0, NULL), result);
    replace_uses(result, restored);
    op_add_arg(kernel, restored->op, make_like(result, reduced));
}

static void defer(Grid *grid, const RunningSum *found) {
    Op *loop = found->loop;
    int axis = found->reduction->attr.axis;
    Value shares = shares_of(grid->arena, found->reduction);
    if (found->reshape)
        move_reshape_out(grid->kernel, found);
    Builder builder = builder_before(grid->kernel, loop);
    op_set_arg(loop, 2 + found->slot,
               build_first_shares(&builder, loop->args[2 + found->slot], &shares, axis));

    Value *carried = make_like(loop->regions[0]->args[1 + found->slot], &shares);
    if (found->scaling) {
        builder = builder_before(grid->kernel, found->scaling);
        Value *factor = other_operand(found->scaling, carried);
        op_set_arg(found->scaling, found->scaling->args[0] == carried,
                   build_spread(&builder, factor, &shares));
        make_like(found->scaling->result, &shares);
    }
    found->reduction->kind = OP_WARP_REDUCE;
    make_like(found->reduction->result, &shares);
    make_like(found->sum->result, &shares);

    Value *result = loop->results[found->slot];
    builder = builder_after(grid->kernel, loop);
    Value *total = make_like(build_value(&builder, OP_REDUCE, result->type, 0, NULL), result);
    total->op->attr = found->reduction->attr;
    replace_uses(result, total);
    op_add_arg(grid->kernel, total->op, make_like(result, &shares));
    CHOSE(grid, found->reduction, "the threads add their shares once, after the loop");
}

void defer_sums(Grid *grid) {
    OpList loops = collect_ops(grid->arena, grid->body, OP_FOR);
    for (int i = 0; i < loops.count; i++)
        for (int slot = 0; slot < loops.items[i]->result_count; slot++) {
            RunningSum found = {.loop = loops.items[i], .slot = slot};
            if (find_running_sum(grid, &found))
                defer(grid, &found);
        }
}
