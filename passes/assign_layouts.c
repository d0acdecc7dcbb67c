// Gives a layout to every tile that is not a formula, and inserts a `convert` wherever an operation
// needs another. It cannot fail.
//
// Tiles that must agree element by element form a class. Products anchor their classes, layouts
// spread from there through broadcasts, reductions and rearrangements, and each class that is left
// gets the layout that suits its loads and stores, the largest first.
#include "passes/gpu.h"

#include <stdlib.h>

enum { SECTOR_BYTES = 32, FEWEST_COALESCED_BYTES = 2048, MOST_COALESCED_BYTES = 64 * 1024 };
enum { WORD_BITS = 32 };
enum { STRETCHING_STEPS = 2 }; // new axes, and then a broadcast

typedef struct Class {
    struct Class *parent;
    Value *member;
    const Layout *layout;
    const Value *view; // a tensor's view, else a shared one, that a member is read from or sent to
    const Value *destination; // a shared view that a member is stored to
    const Op *atomic;         // that updates a tensor with a member
    OpList links;             // the operations that relate it to another class
} Class;

typedef struct {
    Grid *grid;
    Class **classes; // by value
    int value_count;
    VECTOR(Class *) all;
} Solver;

static Class *class_of(Solver *solver, Value *value) {
    if (value->type.kind != KIND_TILE || value->id >= solver->value_count)
        return NULL;
    Class *found = solver->classes[value->id];
    if (!found && !is_formula(value)) {
        found = solver->classes[value->id] = NEW(solver->grid->arena, Class);
        found->member = value;
        PUSH(solver->grid->arena, &solver->all, found);
    }
    while (found && found->parent) {
        if (found->parent->parent)
            found->parent = found->parent->parent;
        found = found->parent;
    }
    return found;
}

static void join(Solver *solver, Value *a, Value *b) {
    Class *first = class_of(solver, a);
    Class *second = class_of(solver, b);
    if (first && second && first != second)
        second->parent = first;
}

static void join_carried(Solver *solver, const Op *op) {
    for (int i = 1; i <= op->result_count; i++) {
        Value *result = op->results[op->result_count - i];
        if (op->kind != OP_IF)
            join(solver, result, op->args[op->arg_count - i]);
        for (int r = 0; r < op->region_count; r++) {
            const Region *region = op->regions[r];
            join(solver, result, region->last->args[region->last->arg_count - i]);
            if (op->kind != OP_IF)
                join(solver, result, region->args[region->arg_count - i]);
        }
    }
}

static void join_all(Solver *solver, const Op *op) {
    Value *first = NULL;
    for (int i = 0; i < op->arg_count + op->result_count; i++) {
        Value *value = i < op->arg_count ? op->args[i] : op->results[i - op->arg_count];
        if (!first && class_of(solver, value))
            first = value;
        if (first)
            join(solver, first, value);
    }
}

static void form_classes(Solver *solver, const Op *op) {
    for (int i = 0; i < op->result_count; i++)
        class_of(solver, op->results[i]);
    switch (op->kind) {
    case OP_IF:
    case OP_FOR:
    case OP_WHILE:
        join_carried(solver, op);
        break;
    case OP_ARITH:
    case OP_CAST:
    case OP_BITCAST:
    case OP_SELECT:
    case OP_MAP:
    case OP_ATOMIC:
    case OP_SCAN:
        join_all(solver, op);
        break;
    case OP_MMA:
    case OP_INSERT:
        join(solver, op->result, op->args[op->kind == OP_MMA ? 2 : 0]);
        break;
    default:
        break;
    }
}

// The operand whose layout is tied to the result's without being equal to it, or -1.
static int linked_operand(const Op *op) {
    switch (op->kind) {
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_RESHAPE:
    case OP_EXTRACT:
    case OP_REDUCE:
        return op->args[0]->type.kind == KIND_TILE ? 0 : -1;
    case OP_INSERT:
        return 1;
    default:
        return -1;
    }
}

static void note_access(Class *accessed, const Value *view) {
    if (accessed && (!accessed->view || (accessed->view->type.space != SPACE_GLOBAL &&
                                         view->type.space == SPACE_GLOBAL)))
        accessed->view = view;
}

static void link_classes(Solver *solver, Op *op) {
    if (op->kind == OP_LOAD || op->kind == OP_STORE || op->kind == OP_ATOMIC)
        note_access(class_of(solver, op->result ? op->result : op->args[1]), op->args[0]);
    if (op->kind == OP_ATOMIC && op->args[0]->type.space == SPACE_GLOBAL &&
        class_of(solver, op->result))
        class_of(solver, op->result)->atomic = op;
    if (op->kind == OP_STORE && op->args[0]->type.space == SPACE_SHARED &&
        class_of(solver, op->args[1]))
        class_of(solver, op->args[1])->destination = op->args[0];
    int operand = linked_operand(op);
    Class *source = operand < 0 ? NULL : class_of(solver, op->args[operand]);
    if (source) {
        PUSH(solver->grid->arena, &source->links, op);
        PUSH(solver->grid->arena, &class_of(solver, op->result)->links, op);
    }
}

static unsigned stretched_axes(const Op *broadcast) {
    unsigned axes = 0;
    for (int axis = 0; axis < broadcast->result->type.rank; axis++)
        if (broadcast->args[0]->type.shape[axis] != broadcast->result->type.shape[axis])
            axes |= 1U << axis;
    return axes;
}

// A box's layout, repeated in further registers over a tile that such boxes fill; or NULL.
static const Layout *repeat_box(Arena *arena, const Op *insert, const Layout *layout) {
    Type whole = insert->result->type;
    Type box = insert->args[1]->type;
    if (layout_has_padding(layout, box) || layout_has_copies(layout))
        return NULL;
    Layout *repeated = (Layout *)layout_project(arena, layout, 0);
    for (int axis = whole.rank - 1; axis >= 0; axis--) {
        if (whole.shape[axis] % box.shape[axis] || insert->attr.list.items[axis] % box.shape[axis])
            return NULL;
        layout_extend(arena, repeated, OWNER_REGISTER, axis, whole.shape[axis] / box.shape[axis]);
    }
    return repeated;
}

// The result's layout that costs nothing given the operand's, or NULL.
static const Layout *forward(Arena *arena, const Op *op, const Layout *operand) {
    Type from = op->args[0]->type;
    switch (op->kind) {
    case OP_TRANSPOSE:
        return layout_transpose(arena, operand, from.rank);
    case OP_RESHAPE:
        return layout_reshape(arena, operand, from, op->result->type);
    case OP_EXTRACT:
        return layout_box(arena, operand, from, op->result->type, op->attr.list.items);
    case OP_REDUCE:
        return layout_project(arena, operand, 1U << op->attr.axis);
    case OP_INSERT:
        return repeat_box(arena, op, operand);
    default:
        return NULL;
    }
}

static const Layout *backward(Arena *arena, const Op *op, const Layout *result) {
    Type to = op->result->type;
    switch (op->kind) {
    case OP_BROADCAST:
        return layout_project(arena, result, stretched_axes(op));
    case OP_TRANSPOSE:
        return layout_transpose(arena, result, to.rank);
    case OP_RESHAPE:
        return layout_reshape(arena, result, to, op->args[0]->type);
    case OP_INSERT:
        return layout_box(arena, result, to, op->args[1]->type, op->attr.list.items);
    default:
        return NULL;
    }
}

static void spread(Solver *solver, Class *start, const Layout *layout) {
    if (!start || start->layout || !layout)
        return;
    Arena *arena = solver->grid->arena;
    VECTOR(Class *) queue = {0};
    start->layout = layout;
    PUSH(arena, &queue, start);
    for (int next = 0; next < queue.count; next++)
        for (int i = 0; i < queue.items[next]->links.count; i++) {
            const Op *op = queue.items[next]->links.items[i];
            Class *source = class_of(solver, op->args[linked_operand(op)]);
            Class *result = class_of(solver, op->result);
            Class *open = source->layout ? result : source;
            if (open->layout)
                continue;
            open->layout = open == result ? forward(arena, op, source->layout)
                                          : backward(arena, op, result->layout);
            if (open->layout)
                PUSH(arena, &queue, open);
        }
}

const Layout *default_layout(const Grid *grid, Type type, const Value *view) {
    int inner = view ? contiguous_axis(grid, view) : NO_AXIS;
    int64_t run = view ? vector_run(grid, view, inner) : 1;
    return layout_blocked(grid->arena, type, inner == NO_AXIS ? type.rank - 1 : inner, run,
                          grid->target->lanes, grid_warps(grid));
}

static int64_t row_length(const Value *tile) {
    return tile->type.rank > 0 ? tile->type.shape[tile->type.rank - 1] : 1;
}

// A class that is made of stretched rows, as in `x[:, none] * w`, has no view of its own, but
// passes its layout back to their loads. This is the longest run that one of those can take.
static int64_t run_of_sources(Solver *solver, const Class *open, int depth) {
    if (open->view)
        return vector_run(solver->grid, open->view, open->view->type.rank - 1);
    int64_t run = 1;
    for (int i = 0; i < open->links.count && depth > 0; i++) {
        const Op *op = open->links.items[i];
        if ((op->kind == OP_BROADCAST || op->kind == OP_RESHAPE) &&
            class_of(solver, op->result) == open &&
            row_length(op->args[0]) == row_length(op->result))
            run = max_int(run, run_of_sources(solver, class_of(solver, op->args[0]), depth - 1));
    }
    return run;
}

// A shared tile can be read in any layout. If its rows' totals already have one, as those that
// scale a product's rows do, this is the layout in which they need not change threads; else NULL.
static const Layout *layout_for_totals(Solver *solver, const Class *open) {
    const Grid *grid = solver->grid;
    for (int i = 0; i < open->links.count && open->view->type.space == SPACE_SHARED; i++) {
        const Op *op = open->links.items[i];
        const Layout *totals = op->kind == OP_REDUCE ? class_of(solver, op->result)->layout : NULL;
        if (totals && op->attr.axis == contiguous_axis(grid, open->view) &&
            layout_spread(totals, OWNER_WARP, COPIES) == 1)
            return layout_unproject(grid->arena, totals, open->member->type, op->attr.axis,
                                    vector_run(grid, open->view, op->attr.axis));
    }
    return NULL;
}

// An atomic costs more than a load, so its destination comes first.
static const Layout *suited_layout(Solver *solver, const Class *open) {
    const Grid *grid = solver->grid;
    Type type = open->member->type;
    if (!open->view)
        return layout_blocked(grid->arena, type, type.rank - 1,
                              run_of_sources(solver, open, STRETCHING_STEPS), grid->target->lanes,
                              grid_warps(grid));
    AtomicPlan plan =
        open->atomic ? plan_atomic(grid, open->atomic) : (AtomicPlan){.axis = NO_AXIS};
    const Layout *special = open->destination ? turning_layout(grid, open->view, open->destination)
                                              : layout_for_totals(solver, open);
    if (plan.axis == NO_AXIS)
        return special ? special : default_layout(grid, type, open->view);
    return layout_blocked(grid->arena, type, plan.axis, plan.run, grid->target->lanes,
                          grid_warps(grid));
}

static int larger_first(const void *left, const void *right) {
    const Class *a = *(Class *const *)left;
    const Class *b = *(Class *const *)right;
    int64_t a_size = 2 * type_count(a->member->type) + (a->view != NULL);
    int64_t b_size = 2 * type_count(b->member->type) + (b->view != NULL);
    return a_size != b_size ? (a_size < b_size) - (a_size > b_size) : a->member->id - b->member->id;
}

static bool takes_scale_tiles(const Op *mma) {
    return has_scales(mma) && mma->args[3]->type.kind == KIND_TILE;
}

static void solve(Solver *solver) {
    Grid *grid = solver->grid;
    OpList products = collect_ops(grid->arena, grid->body, OP_MMA);
    for (int i = 0; i < products.count; i++)
        spread(solver, class_of(solver, products.items[i]->result),
               mma_result_layout(grid, products.items[i]));
    for (int i = 0; i < products.count; i++) {
        Value *a = products.items[i]->args[0];
        if (a->type.kind == KIND_TILE)
            spread(solver, class_of(solver, a),
                   mma_operand_layout(grid, products.items[i], 0, a->type.shape[1]));
        for (int side = 0; side < 2 && takes_scale_tiles(products.items[i]); side++)
            spread(solver, class_of(solver, products.items[i]->args[3 + side]),
                   mma_scales_layout(grid, products.items[i], side));
    }
    if (solver->all.count > 0)
        qsort(solver->all.items, (size_t)solver->all.count, sizeof(Class *), larger_first);
    for (int i = 0; i < solver->all.count; i++) {
        Class *open = solver->all.items[i];
        if (!open->parent && !open->layout)
            spread(solver, open, suited_layout(solver, open));
    }
}

// ---- Conversions

static void need_operand(Grid *grid, Op *op, int index, const Layout *layout) {
    Value *operand = op->args[index];
    if (!layout || !operand->layout || layout_equal(operand->layout, layout))
        return;
    Builder builder = builder_before(grid->kernel, op);
    Value *converted = build_value(&builder, OP_CONVERT, operand->type, 1, &operand);
    converted->layout = layout;
    converted->name = operand->name;
    op_set_arg(op, index, converted);
}

static void gives_result(Grid *grid, Op *op, const Layout *layout) {
    Value *result = op->result;
    if (!layout || layout_equal(result->layout, layout))
        return;
    Builder builder = builder_after(grid->kernel, op);
    Value *converted = build_value(&builder, OP_CONVERT, result->type, 0, NULL);
    converted->layout = result->layout;
    converted->name = result->name;
    replace_uses(result, converted);
    op_add_arg(grid->kernel, converted->op, result);
    result->layout = layout;
}

// An operation that combines the elements of a formula has to spread them over threads first.
static void lay_out_formula(Grid *grid, Op *op) {
    Value *formula = op->args[0];
    if (formula->layout)
        return;
    Builder builder = builder_before(grid->kernel, op);
    Value *laid_out = build_value(&builder, OP_CONVERT, formula->type, 1, &formula);
    laid_out->layout = default_layout(grid, formula->type, NULL);
    op_set_arg(op, 0, laid_out);
}

static void reconcile_product(Grid *grid, Op *mma) {
    if (!mma_instruction(grid, mma))
        return;
    const Layout *layout = mma_result_layout(grid, mma);
    need_operand(grid, mma, 0, mma_operand_layout(grid, mma, 0, mma->args[0]->type.shape[1]));
    need_operand(grid, mma, 2, layout);
    for (int side = 0; side < 2 && has_scales(mma); side++)
        need_operand(grid, mma, 3 + side, mma_scales_layout(grid, mma, side));
    gives_result(grid, mma, layout);
}

// The bytes in a row that one warp's part of a tile covers in a tensor.
static int64_t warp_span(const Grid *grid, const Layout *layout, const Value *view) {
    int axis = contiguous_axis(grid, view);
    if (axis == NO_AXIS)
        return 0;
    int64_t span = min_int(layout_extent(layout, axis), view->type.shape[axis]);
    EACH_DIGIT (digit, layout, OWNER_WARP)
        span = digit->axis == axis ? min_int(span, digit->stride) : span;
    return span * storage_bytes(view->type.element);
}

// A layout chosen for another access may use only a sliver of each memory sector here, as in a
// transposition. Then it is cheaper to change layouts on the chip.
static void coalesce(Grid *grid, Op *op) {
    const Value *view = op->args[0];
    const Value *tile = op->kind == OP_LOAD ? op->result : op->args[1];
    int64_t bytes = tile->layout ? type_count(tile->type) * storage_bytes(tile->type.element) : 0;
    if (view->type.space != SPACE_GLOBAL || bytes < FEWEST_COALESCED_BYTES ||
        bytes > MOST_COALESCED_BYTES || warp_span(grid, tile->layout, view) >= SECTOR_BYTES)
        return;
    const Layout *layout = default_layout(grid, tile->type, view);
    if (warp_span(grid, layout, view) < SECTOR_BYTES)
        return;
    if (op->kind == OP_LOAD)
        gives_result(grid, op, layout);
    else
        need_operand(grid, op, 1, layout);
}

// A thread may hold a long run of narrow elements out of order, as it does weights that were packed
// for a product's lanes. It loads them in memory's order, which moves nothing between threads.
static void load_in_order(Grid *grid, Op *load) {
    const Value *view = load->args[0];
    const Layout *layout = load->result->layout;
    int axis = layout ? contiguous_axis(grid, view) : NO_AXIS;
    int bits = element_bits(view->type.element);
    if (axis == NO_AXIS || bits > 8 || leading_run(layout, axis) * bits >= WORD_BITS)
        return;
    const Layout *sorted = layout_sorted(grid->arena, layout, axis);
    int64_t run = min_int(leading_run(sorted, axis), vector_run(grid, view, axis));
    if (run * bits >= WORD_BITS && layout_reorders(sorted, layout))
        gives_result(grid, load, sorted);
}

// A rearrangement that no layout makes free is left for `exchange_through_shared`.
static void reconcile(Grid *grid, Op *op) {
    if (op->kind == OP_REDUCE || op->kind == OP_SCAN)
        lay_out_formula(grid, op);
    int operand = linked_operand(op);
    if (op->kind == OP_MMA) {
        reconcile_product(grid, op);
    } else if (op->kind == OP_LOAD) {
        coalesce(grid, op);
        load_in_order(grid, op);
    } else if (op->kind == OP_STORE) {
        coalesce(grid, op);
    } else if (op->kind == OP_SCAN) {
        const Layout *layout = layout_chunked(grid->arena, op->args[0]->layout, op->attr.axis);
        need_operand(grid, op, 0, layout);
        gives_result(grid, op, layout);
    } else if (op->kind == OP_ITEM && op->args[0]->layout) {
        need_operand(grid, op, 0, layout_project(grid->arena, op->args[0]->layout, ~0U));
    } else if (op->kind == OP_BROADCAST || op->kind == OP_INSERT) {
        if (operand >= 0 && op->result->layout)
            need_operand(grid, op, operand, backward(grid->arena, op, op->result->layout));
    } else if (operand >= 0 && op->args[0]->layout) {
        gives_result(grid, op, forward(grid->arena, op, op->args[0]->layout));
    }
}

void assign_layouts(Grid *grid) {
    int count = grid->kernel->value_count;
    Solver solver = {grid, NEW_ARRAY(grid->arena, Class *, count), count, {0}};
    WALK (op, grid->body)
        form_classes(&solver, op);
    WALK (op, grid->body)
        link_classes(&solver, op);
    solve(&solver);
    for (int i = 0; i < solver.all.count; i++) {
        Value *member = solver.all.items[i]->member;
        member->layout = class_of(&solver, member)->layout;
    }
    WALK (op, grid->body)
        reconcile(grid, op);
}
