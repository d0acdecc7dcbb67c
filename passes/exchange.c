// Spells out, as stores and loads of shared tiles, every movement of data between warps. The later
// passes then pack and guard that memory like any other.
// Needs assigned layouts.
#include "passes/gpu.h"

enum { MOST_TOTALS_IN_REGISTERS = 16 };

static Value *load_as(Builder *builder, Value *view, const Value *like) {
    Value *loaded = build_load(builder, view);
    loaded->layout = like->layout;
    loaded->name = like->name;
    return loaded;
}

static Value *spill(Builder *builder, Value *tile) {
    Value *scratch = build_shared_tile(builder, tile->type, "an exchange buffer");
    build_store(builder, scratch, tile);
    return scratch;
}

static void replace_by_load(Grid *grid, Op *op, Builder *builder, Value *view) {
    REFUSED(grid, op, "%lld elements change threads, through shared memory",
            (long long)type_count(view->type));
    replace_uses(op->result, load_as(builder, view, op->result));
    op_erase(op);
}

static Value *build_box(Builder *builder, Value *view, const int64_t *starts, Type box) {
    Subscript subscripts[MAX_RANK];
    Value *operands[3 * MAX_RANK];
    Value **next = operands;
    for (int axis = 0; axis < box.rank; axis++) {
        subscripts[axis] = SUBSCRIPT_RANGE;
        *next++ = build_int(builder, starts[axis]);
        *next++ = build_int(builder, box.shape[axis]);
        *next++ = build_int(builder, 1);
    }
    return build_index(builder, view, box.rank, subscripts, operands);
}

static Value *split_flat(Builder *builder, Value *flat, Type type) {
    Arena *arena = builder->kernel->arena;
    Value *operands[1 + MAX_RANK] = {flat};
    int64_t sources[MAX_RANK] = {0};
    for (int axis = 0; axis < type.rank; axis++)
        operands[1 + axis] = build_int(builder, type.shape[axis]);
    Type view = view_type(arena, SPACE_SHARED, type.element, type.rank, type.shape);
    Value *split = build_value(builder, OP_RESHAPE, view, 1 + type.rank, operands);
    split->op->attr.list = int_list(arena, type.rank, sources);
    return split;
}

static void exchange_reshape(Grid *grid, Op *op) {
    Value *source = op->args[0];
    Builder builder = builder_before(grid->kernel, op);
    int64_t count = type_count(source->type);
    Value *flat = build_shared_tile(
        &builder, tile_type(grid->arena, source->type.element, 1, &count), "an exchange buffer");
    build_store(&builder, split_flat(&builder, flat, source->type), source);
    replace_by_load(grid, op, &builder, split_flat(&builder, flat, op->result->type));
}

static void exchange_box(Grid *grid, Op *op) {
    Value *box = op->kind == OP_EXTRACT ? op->result : op->args[1];
    const int64_t *starts = op->attr.list.items;
    Builder builder = builder_before(grid->kernel, op);
    Value *scratch = spill(&builder, op->args[0]);
    Value *part = build_box(&builder, scratch, starts, box->type);
    if (op->kind == OP_INSERT)
        build_store(&builder, part, box);
    replace_by_load(grid, op, &builder, op->kind == OP_INSERT ? scratch : part);
}

// Other blocks may send at any time, so the memory is kept for the whole launch, and in a loop all
// must have read the last step's tile.
static Value *send_to_cluster(const Grid *grid, Builder *builder, const Op *op, Value *tile) {
    Value *buffer = build_shared_tile(builder, tile->type, "an exchange buffer");
    Value *signal = build_alloc(builder, SPACE_SHARED, ELEMENT_U64, 1, (int64_t[]){1});
    signal->name = "a signal";
    buffer->op->attr.dedicated = signal->op->attr.dedicated = true;
    const Op *outer = op_owner(op);
    while (outer->kind == OP_IF)
        outer = op_owner(outer);
    if (outer != grid->op)
        build_op(builder, OP_BARRIER, 0, NULL);
    build_op(builder, OP_SEND, VALUES(buffer, tile, signal));
    return buffer;
}

// Each thread holds all the totals, in its last registers. A reduction of many shares them out
// among the lanes that the axis had.
static const Layout *layout_of_totals(Arena *arena, const Op *op, int64_t warps) {
    const Layout *source = op->args[0]->layout;
    int axis = op->attr.axis;
    Layout *layout = (Layout *)layout_project(arena, source, 1U << axis);
    if (op->kind == OP_REDUCE && warps > MOST_TOTALS_IN_REGISTERS) {
        Layout *by_lanes = NEW(arena, Layout);
        by_lanes->digits[OWNER_REGISTER] = layout->digits[OWNER_REGISTER];
        by_lanes->digits[OWNER_WARP] = layout->digits[OWNER_WARP];
        EACH_DIGIT (digit, source, OWNER_LANE) {
            if (digit->axis == axis)
                layout_extend(arena, by_lanes, OWNER_LANE, axis, digit->radix);
            else
                layout_add(arena, by_lanes, OWNER_LANE, *digit);
        }
        layout = by_lanes;
    }
    layout_extend(arena, layout, OWNER_REGISTER, axis,
                  divide_up(warps, layout_extent(layout, axis)));
    return layout;
}

// Every warp's share of the reduction or scan.
static Value *gather_warp_totals(Grid *grid, Op *op, int64_t warps) {
    Builder builder = builder_before(grid->kernel, op);
    Value *source = op->args[0];
    int axis = op->attr.axis;
    Type type = source->type;
    int64_t *shape = arena_copy(grid->arena, type.shape, (size_t)type.rank, sizeof(int64_t));
    shape[axis] = warps;
    type.shape = shape;
    Value *totals = build_value(&builder, OP_WARP_REDUCE, type, 1, &source);
    totals->op->attr = op->attr;
    totals->layout = layout_per_warp(grid->arena, source->layout, axis);

    Value *buffer = grid->op->attr.spread ? send_to_cluster(grid, &builder, op, totals)
                                          : spill(&builder, totals);
    Value *gathered = build_load(&builder, buffer);
    gathered->layout = layout_of_totals(grid->arena, op, warps);
    return gathered;
}

int64_t warps_combined(const Op *op) {
    bool combines = op->kind == OP_REDUCE || op->kind == OP_SCAN;
    return combines ? layout_spread(op->args[0]->layout, OWNER_WARP, op->attr.axis) : 1;
}

static void exchange_totals(Grid *grid, Op *op) {
    int64_t warps = warps_combined(op);
    CHOSE(grid, op, "%lld warps combine their totals through shared memory", (long long)warps);
    Value *totals = gather_warp_totals(grid, op, warps);
    if (op->kind == OP_REDUCE) {
        op_set_arg(op, 0, totals);
    } else {
        op->kind = OP_JOINED_SCAN;
        op_add_arg(grid->kernel, op, totals);
    }
}

// An effect happens once, in the thread that owns the element, so only that thread has its result.
static bool only_owner_has(const Value *result) {
    return result->uses && (result->type.kind == KIND_SCALAR || layout_has_copies(result->layout));
}

static void share_from_owners(Grid *grid, Op *op) {
    for (int i = 0; i < op->result_count; i++) {
        Value *result = op->results[i];
        bool is_scalar = result->type.kind == KIND_SCALAR;
        if (!only_owner_has(result))
            continue;
        Builder builder = builder_after(grid->kernel, op);
        int64_t one = 1;
        Type type =
            is_scalar ? tile_type(grid->arena, result->type.element, 1, &one) : result->type;
        Value *scratch = build_shared_tile(&builder, type, "an exchange buffer");
        if (is_scalar)
            scratch = build_index(&builder, scratch, 1, (Subscript[]){SUBSCRIPT_POINT},
                                  (Value *[]){build_int(&builder, 0)});
        Value *loaded = load_as(&builder, scratch, result);
        replace_uses(result, loaded);
        builder.before = loaded->op;
        build_store(&builder, scratch, result);
    }
}

static bool box_changes_threads(const Grid *grid, const Op *op, const Value *whole,
                                const Value *box) {
    return whole->layout &&
           !layout_box(grid->arena, whole->layout, whole->type, box->type, op->attr.list.items);
}

static bool shares_results(const Op *op) {
    bool shares = false;
    for (int i = 0; i < op->result_count; i++)
        shares |= only_owner_has(op->results[i]);
    return shares && (op_effects(op) & (WRITES | OBSERVED)) && !op_enclosing(op, OP_MAP) &&
           !op_enclosing(op, OP_PARALLEL);
}

bool changes_threads(const Grid *grid, const Op *op) {
    const Value *source = op->arg_count > 0 ? op->args[0] : NULL;
    switch (op->kind) {
    case OP_CONVERT:
        return source->layout && !layout_reorders(source->layout, op->result->layout);
    case OP_RESHAPE:
        return source->layout &&
               !layout_reshape(grid->arena, source->layout, source->type, op->result->type);
    case OP_EXTRACT:
        return box_changes_threads(grid, op, source, op->result);
    case OP_INSERT:
        return box_changes_threads(grid, op, op->result, op->args[1]);
    case OP_ATOMIC:
    case OP_MAP:
        return shares_results(op);
    default:
        return false;
    }
}

static void exchange(Grid *grid, Op *op) {
    Builder builder = builder_before(grid->kernel, op);
    if (warps_combined(op) > 1)
        exchange_totals(grid, op);
    else if (!changes_threads(grid, op))
        return;
    else if (op->kind == OP_CONVERT)
        replace_by_load(grid, op, &builder, spill(&builder, op->args[0]));
    else if (op->kind == OP_RESHAPE)
        exchange_reshape(grid, op);
    else if (op->kind == OP_EXTRACT || op->kind == OP_INSERT)
        exchange_box(grid, op);
    else
        share_from_owners(grid, op);
}

void exchange_through_shared(Grid *grid) {
    OpList ops = {0};
    WALK (op, grid->body) {
        if (!op_enclosing(op, OP_MAP) && !op_enclosing(op, OP_PARALLEL))
            PUSH(grid->arena, &ops, op);
    }
    for (int i = 0; i < ops.count; i++)
        exchange(grid, ops.items[i]);
}
