// What memory an operation touches, and how a view lies in its tensor or tile.
#include "passes/gpu.h"

static bool makes_view(const Op *op) {
    return op->result && op->result->type.kind == KIND_VIEW && op->kind != OP_ALLOC &&
           op->kind != OP_TENSOR;
}

static void touch_view(Arena *arena, const Value *view, bool writes, TouchList *touches) {
    PUSH(arena, touches, ((Touch){view_root(view), writes}));
    for (; makes_view(view->op); view = view->op->args[0])
        for (int i = 1; i < view->op->arg_count; i++)
            if (view->op->args[i]->type.kind == KIND_VIEW)
                touch_view(arena, view->op->args[i], false, touches);
}

static bool writes_operand(const Op *op, int index) {
    switch (op->kind) {
    case OP_COPY_WAIT:
        return op->args[index]->type.space == SPACE_SHARED;
    case OP_BOX_LOAD:
    case OP_BOX_STORE:
    case OP_ROW_ADD:
        return index == 0;
    default:
        return index == 0 && (op_own_effects(op) & WRITES);
    }
}

void add_touches(Arena *arena, const Op *op, TouchList *touches) {
    if (makes_view(op))
        return;
    for (int i = 0; i < op->arg_count; i++)
        if (op->args[i]->type.kind == KIND_VIEW)
            touch_view(arena, op->args[i], writes_operand(op, i), touches);
}

static void add_users(Arena *arena, const Value *view, OpList *users) {
    for (const Use *use = view->uses; use; use = use->next) {
        if (makes_view(use->op))
            add_users(arena, use->op->result, users);
        else
            PUSH(arena, users, use->op);
    }
}

OpList root_users(Arena *arena, const Op *root) {
    OpList users = {0};
    add_users(arena, root->result, &users);
    return users;
}

TensorClass tensor_class(const Grid *grid, const Op *root) {
    if (root->kind == OP_TENSOR)
        return grid->options->tensors[root->attr.index];
    // A workspace is dense, but for rows padded to 16 bytes, so only its extents are in doubt.
    TensorClass dense = {.unit_axis = root->arg_count - 1, .alignment = 16, .regular = true};
    for (int axis = 0; axis < root->arg_count; axis++)
        dense.regular &=
            facts_within(grid->kernel, root->args[axis], INT64_MIN, REGULAR_EXTENT_LIMIT - 1);
    return dense;
}

bool may_alias(const Grid *grid, const Op *a, const Op *b) {
    return a == b || (a->kind == OP_TENSOR && b->kind == OP_TENSOR &&
                      tensor_class(grid, a).overlaps && tensor_class(grid, b).overlaps);
}

bool gathers_through_memory(const Op *op) {
    for (int i = 1; op->kind == OP_INDEX && i < op->arg_count; i++)
        if (op->args[i]->type.kind == KIND_VIEW)
            return true;
    return false;
}

bool is_read_only(const Grid *grid, const Value *view) {
    if (view->type.space != SPACE_GLOBAL)
        return false;
    const Op *root = view_root(view);
    for (int i = 0; i < grid->written.count; i++)
        if (may_alias(grid, root, grid->written.items[i]))
            return false;
    return true;
}

// A loop that spins on an atomic is a wait too.
bool waits_for_ranks(const Grid *grid) {
    WALK (op, grid->body) {
        if (op->kind == OP_ATOMIC && view_is_symmetric(grid->kernel, op->args[0]) &&
            (op->attr.atomic == ATOMIC_WAIT ||
             op_enclosing(op, OP_WHILE) != op_enclosing(grid->op, OP_WHILE)))
            return true;
    }
    return false;
}

// An acquire lets other blocks' writes in.
static bool may_write(const Grid *grid, const Op *op, const TouchList *read) {
    if (op->kind == OP_ATOMIC && op->attr.order != ORDER_RELAXED)
        return true;
    for (int i = 0; i < read->count && (op_own_effects(op) & WRITES); i++)
        if (may_alias(grid, view_root(op->args[0]), read->items[i].root))
            return true;
    for (int i = 0; i < op->region_count; i++)
        for (const Op *inner = op->regions[i]->first; inner; inner = inner->next)
            if (may_write(grid, inner, read))
                return true;
    return false;
}

bool written_between(const Grid *grid, const Value *view, const Op *from, const Op *to) {
    TouchList read = {0};
    touch_view(grid->arena, view, false, &read);
    const Op *last = op_ancestor_in(to, from->parent);
    for (const Op *op = from->next; op != last; op = op->next)
        if (may_write(grid, op, &read))
            return true;
    return last != to && may_write(grid, last, &read);
}

const char *view_name(const Value *view) {
    const char *name = view_root(view)->result->name;
    return name ? name : "a temporary";
}

static void trace_index(const Grid *grid, const Op *index, AxisTrace *trace) {
    Selection selections[2 * MAX_RANK];
    index_selections(index, selections);
    const Selection *entry = selections;
    while (entry->to != trace->root_axis)
        entry++;
    bool dense = entry->kind == SUBSCRIPT_RANGE && value_is(entry->args[2], 1);
    trace->root_axis = dense || entry->kind == SUBSCRIPT_ALL ? entry->from : NO_AXIS;
    if (dense) {
        trace->alignment = min_int(trace->alignment, facts_alignment(grid->kernel, entry->args[0]));
        trace->even &= facts_alignment(grid->kernel, entry->args[1]) > 1;
        trace->ascending &= facts_within(grid->kernel, entry->args[0], 0, INT64_MAX);
    }
}

// Only the innermost piece of a split axis keeps neighbours together.
static void trace_split(const Grid *grid, const Op *reshape, AxisTrace *trace) {
    IntList sources = reshape->attr.list;
    int axis = trace->root_axis;
    bool innermost = axis + 1 == sources.count || sources.items[axis + 1] != sources.items[axis];
    if (axis > 0 && sources.items[axis - 1] == sources.items[axis])
        trace->alignment =
            min_int(trace->alignment, facts_alignment(grid->kernel, reshape->args[1 + axis]));
    trace->root_axis = innermost ? (int)sources.items[axis] : NO_AXIS;
}

AxisTrace trace_axis(const Grid *grid, const Value *view, int axis) {
    AxisTrace trace = {axis, 1 << 30, true, true};
    int64_t per_byte = 1; // of the elements that the alignment counts by now
    for (; makes_view(view->op) && trace.root_axis != NO_AXIS; view = view->op->args[0]) {
        int last = view->type.rank - 1;
        if (view->op->kind == OP_REPACK && view->type.element == ELEMENT_U8 &&
            trace.root_axis == last) {
            per_byte = 2;
            trace.alignment *= 2;
        }
        if (view->op->kind == OP_INDEX)
            trace_index(grid, view->op, &trace);
        else if (view->op->kind == OP_RESHAPE)
            trace_split(grid, view->op, &trace);
        else if (view->op->kind == OP_TRANSPOSE && trace.root_axis >= last - 1)
            trace.root_axis = 2 * last - 1 - trace.root_axis;
    }
    trace.alignment = max_int(1, trace.alignment / per_byte);
    return trace;
}

static int unit_axis(const Grid *grid, const Value *view) {
    const Op *root = view_root(view);
    return view->type.space == SPACE_SHARED ? root->attr.axis : tensor_class(grid, root).unit_axis;
}

int contiguous_axis(const Grid *grid, const Value *view) {
    int unit = unit_axis(grid, view);
    for (int axis = 0; axis < view->type.rank && unit != NO_AXIS; axis++)
        if (trace_axis(grid, view, axis).root_axis == unit)
            return axis;
    return NO_AXIS;
}

// Whether the 4-bit elements lie two to a byte, and no edge along the axis splits a byte.
static bool has_whole_bytes(const Grid *grid, const Value *view, int axis) {
    const Op *root = view_root(view);
    bool repacked = root->result->type.element == ELEMENT_U8;
    if (view->type.space == SPACE_SHARED)
        return repacked;
    return !repacked && trace_axis(grid, view, axis).even &&
           (root->kind == OP_TENSOR ||
            facts_alignment(grid->kernel, root->args[root->arg_count - 1]) > 1);
}

int64_t vector_run(const Grid *grid, const Value *view, int axis) {
    Element element = view->type.element;
    int bits = element_bits(element);
    if (axis == NO_AXIS || contiguous_axis(grid, view) != axis || element == ELEMENT_BOOL ||
        (bits < 8 && (bits != 4 || !has_whole_bytes(grid, view, axis))))
        return 1;
    const Op *root = view_root(view);
    int64_t size = storage_bytes(element);
    int64_t bytes = view->type.space == SPACE_SHARED
                        ? min_int(16, lowest_bit(root->result->type.shape[root->attr.axis] * size))
                        : tensor_class(grid, root).alignment;
    int64_t run = min_int(bytes * 8 / bits, trace_axis(grid, view, axis).alignment);
    run = min_int(run, lowest_bit(view->type.shape[axis]));
    return bits < 8 && run * bits < 32 ? 1 : max_int(1, run);
}

Value *rebase_view(Builder *builder, Value *view, Value *base) {
    if (!makes_view(view->op))
        return base;
    Value *source = rebase_view(builder, view->op->args[0], base);
    Op *copy = build_op(builder, view->op->kind, view->op->arg_count, view->op->args);
    copy->attr = view->op->attr;
    op_set_arg(copy, 0, source);
    return op_add_result(builder->kernel, copy, view->type);
}

Value *build_range(Builder *builder, Value *view, int axis, int64_t start, int64_t extent) {
    Subscript subscripts[2] = {SUBSCRIPT_ALL, SUBSCRIPT_ALL};
    subscripts[axis] = SUBSCRIPT_RANGE;
    Value *range[] = {build_int(builder, start), build_int(builder, extent), build_int(builder, 1)};
    return build_index(builder, view, 2, subscripts, range);
}

static bool fits_formula(const Value *value, int *steps);

static bool operands_fit(const Op *op, int *steps) {
    for (int i = 0; i < op->arg_count; i++)
        if (!fits_formula(op->args[i], steps))
            return false;
    return true;
}

// A lazy load also works out the positions of its view's gathers, so those count too.
static bool fits_formula(const Value *value, int *steps) {
    const Op *op = value->op;
    if (value->type.kind != KIND_TILE)
        return value->type.kind != KIND_VIEW || !makes_view(op) || operands_fit(op, steps);
    if (!op || --*steps < 0)
        return false;
    switch (op->kind) {
    case OP_LOAD:
        return op->attr.lazy && operands_fit(op, steps);
    case OP_UNDEFINED:
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_ARITH:
    case OP_CAST:
    case OP_BITCAST:
    case OP_SELECT:
    case OP_TRANSPOSE:
    case OP_RESHAPE:
    case OP_EXTRACT:
        return operands_fit(op, steps);
    default:
        return false;
    }
}

bool is_formula(const Value *tile) {
    int steps = 40;
    return tile->type.kind == KIND_TILE && !tile->layout && fits_formula(tile, &steps);
}
