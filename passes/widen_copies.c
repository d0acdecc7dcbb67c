// Lets TMA bring the thin tiles of a loop with asynchronous products, such as columns of scales.
// Rows of under 16 bytes come with the aligned 16 bytes around them, and are read through a window.
//
// That matters where threads read a ring or write a product's operand. Each step then has a proxy
// fence, which waits for every access that the thread has under way, so a load that the thread
// started for a later step would stall this one. There, loads into registers join the ring as well.
// The setting `ringed` asks for that anywhere: one step ahead is too little, if steps are short.
// Runs after `tensorize`, and before 4-bit tiles are packed.
#include "passes/pipeline.h"

enum { UNIT_BITS = 128, MOST_ROWS = 256 };

// A view whose rows each lie within one aligned unit of its tensor.
typedef struct {
    const Op *index;
    Selection last; // along the rows
    int64_t unit;   // in elements
} Thin;

static bool find_thin(const Grid *grid, const Value *view, Thin *thin) {
    thin->index = view->type.space == SPACE_GLOBAL ? defined_by(view, OP_INDEX) : NULL;
    int bits = element_bits(view->type.element);
    if (!thin->index || !is_power_of_two(bits) || bits < 4 ||
        contiguous_axis(grid, thin->index->args[0]) != thin->index->args[0]->type.rank - 1)
        return false;
    Selection selections[2 * MAX_RANK];
    thin->last = selections[index_selections(thin->index, selections) - 1];
    thin->unit = UNIT_BITS / bits;
    if (thin->last.kind == SUBSCRIPT_POINT)
        return view->type.rank > 0 && view->type.rank < MAX_RANK;
    if (thin->last.kind != SUBSCRIPT_RANGE || !value_is(thin->last.args[2], 1))
        return false;
    int64_t extent = view->type.shape[thin->last.to];
    return extent < thin->unit && extent <= facts_alignment(grid->kernel, thin->last.args[0]);
}

static Value *build_wide_view(Builder *builder, const Thin *thin) {
    const Op *index = thin->index;
    Subscript subscripts[2 * MAX_RANK];
    for (int i = 0; i < index->attr.list.count; i++)
        subscripts[i] = (Subscript)index->attr.list.items[i];
    subscripts[index->attr.list.count - 1] = SUBSCRIPT_RANGE;
    ValueList operands = {0};
    Arena *arena = builder->kernel->arena;
    for (Value *const *operand = index->args + 1; operand != thin->last.args; operand++)
        PUSH(arena, &operands, *operand);
    Value *units = build_by(builder, ARITH_SHR, thin->last.args[0], __builtin_ctzll(thin->unit));
    PUSH(arena, &operands, build_by(builder, ARITH_MUL, units, thin->unit));
    PUSH(arena, &operands, build_int(builder, thin->unit));
    PUSH(arena, &operands, build_int(builder, 1));
    return build_index(builder, index->args[0], index->attr.list.count, subscripts, operands.items);
}

static Value *build_window(Builder *builder, const Thin *thin, Value *tile) {
    Subscript subscripts[MAX_RANK] = {SUBSCRIPT_ALL};
    subscripts[tile->type.rank - 1] = thin->last.kind;
    Value *operands[3] = {build_by(builder, ARITH_AND, thin->last.args[0], thin->unit - 1)};
    for (int i = 1; i < 3 && thin->last.kind == SUBSCRIPT_RANGE; i++)
        operands[i] = thin->last.args[i];
    return build_index(builder, tile, tile->type.rank, subscripts, operands);
}

static bool suits_a_box(const Grid *grid, const Value *view) {
    int last = view->type.rank - 1;
    bool starts_inside = false;
    return last >= 0 && is_read_only(grid, view) && !not_a_box(grid, view, &starts_inside) &&
           tensor_class(grid, view_root(view)).regular &&
           vector_run(grid, view, last) * element_bits(view->type.element) == UNIT_BITS &&
           type_count(view->type) * element_bits(view->type.element) <= MOST_ROWS * UNIT_BITS;
}

static bool only_adds_axes(const Op *index) {
    for (int i = 0; i < index->attr.list.count; i++)
        if (index->attr.list.items[i] != SUBSCRIPT_ALL &&
            index->attr.list.items[i] != SUBSCRIPT_NEW)
            return false;
    return true;
}

// Copies a small view of a tensor before `op`, and returns it as a view of shared memory; or NULL.
static Value *bring(Grid *grid, Op *op, Value *view) {
    Builder builder = builder_before(grid->kernel, op);
    if (defined_by(view, OP_INDEX) && only_adds_axes(view->op)) {
        Value *staged = bring(grid, op, view->op->args[0]);
        if (!staged)
            return NULL;
        Value *same = build_value(&builder, OP_INDEX, view->type, 1, &staged);
        same->type.space = SPACE_SHARED;
        same->op->attr = view->op->attr;
        return same;
    }
    if (view->type.rank == 2 && view->type.space == SPACE_GLOBAL && view->type.shape[0] > 1 &&
        view->type.shape[1] == 1 && contiguous_axis(grid, view) == 0) {
        Value *row = bring(grid, op, build_transpose(&builder, view));
        return row ? build_transpose(&builder, row) : NULL;
    }
    Thin thin = {0};
    bool is_thin = find_thin(grid, view, &thin);
    Value *source = is_thin ? build_wide_view(&builder, &thin) : view;
    if (!suits_a_box(grid, source))
        return NULL;
    Value *tile = build_shared_tile(&builder, source->type, view_name(view));
    build_op(&builder, OP_COPY, VALUES(tile, source));
    if (is_thin)
        CHOSE(grid, op, "%s comes with the 16 bytes around each row", view_name(view));
    return is_thin ? build_window(&builder, &thin, tile) : tile;
}

static bool follows(const Op *op, const Op *earlier) {
    for (op = op_ancestor_in(op, earlier->parent); op; op = op->previous)
        if (op->previous == earlier)
            return true;
    return false;
}

static bool is_only_read_after(const Grid *grid, const Op *copy) {
    const Value *tile = copy->args[0];
    for (const Use *use = tile->uses; use; use = use->next)
        if (use->op != copy && !follows(use->op, copy))
            return false;
    OpList users = root_users(grid->arena, tile->op);
    for (int i = 0; i < users.count; i++)
        if (users.items[i] != copy &&
            ((op_own_effects(users.items[i]) & WRITES) || is_async_product(users.items[i])))
            return false;
    return true;
}

static void widen_copy(Grid *grid, Op *copy) {
    Value *tile = copy->args[0];
    if (!defined_by(tile, OP_ALLOC) || !is_only_read_after(grid, copy) ||
        vector_run(grid, copy->args[1], tile->op->attr.axis) * element_bits(tile->type.element) ==
            UNIT_BITS)
        return;
    Value *window = bring(grid, copy, copy->args[1]);
    if (!window)
        return;
    view_root(window)->result->name = tile->name;
    op_erase(copy);
    replace_uses(tile, window);
}

static void stage_load(Grid *grid, Op *load) {
    if (load->attr.lazy || load->arg_count > 1)
        return;
    Value *staged = bring(grid, load, load->args[0]);
    if (staged)
        op_set_arg(load, 0, staged);
}

static void widen_in_loop(Grid *grid, const Op *loop) {
    bool multiplies = false;
    bool fences = false;
    WALK (op, loop->regions[0]) {
        multiplies |= is_async_product(op);
        fences |= (op->kind == OP_LOAD || op->kind == OP_STORE) &&
                  op->args[0]->type.space == SPACE_SHARED;
    }
    if (!multiplies || !(fences || loop->attr.ringed))
        return;
    for (Op *op = loop->regions[0]->first; op; op = op->next) {
        if (op->kind == OP_COPY)
            widen_copy(grid, op);
        else if (op->kind == OP_LOAD)
            stage_load(grid, op);
    }
}

void widen_copies(Grid *grid) {
    OpList loops = collect_ops(grid->arena, grid->body, OP_FOR);
    for (int i = 0; i < loops.count && grid->target->has_box_copy; i++)
        if (loops.items[i]->attr.pipelined && loops.items[i]->attr.stages != 1)
            widen_in_loop(grid, loops.items[i]);
}
