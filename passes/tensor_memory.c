// Moves the sums of each product that needs it into tensor memory, and gives them columns there.
//
// At first every product has a move to tensor memory before it and one back after it, which is
// always right and always fits. Then, as far as the columns allow, sums stay there from one product
// to the next and round a loop, and come back only when they are needed. While they are there, they
// are known by their address. Needs assigned layouts, and runs before the waits are placed.
#include "passes/tensor_memory.h"

// One stay in tensor memory. Both of its moves are in one region.
typedef struct {
    Op *to, *from;
    OpList products;
    int first, last;      // positions in the grid
    int64_t sums, scales; // columns; the products take turns with those for scales
    int64_t column;
    bool is_gone; // it has become part of another
} Stay;

typedef struct {
    Grid *grid;
    Stay *stays;
    int count;
    int *first, *last; // by operation: its own position, and the one after all that it holds
} Planner;

static Stay *stay_of(const Planner *planner, const Op *move) {
    for (Stay *stay = planner->stays; stay < planner->stays + planner->count; stay++)
        if (!stay->is_gone && (stay->to == move || stay->from == move))
            return stay;
    return NULL;
}

static int64_t end_of(const Stay *stay) {
    return stay->column + stay->sums + stay->scales;
}

static bool collide(const Stay *a, const Stay *b) {
    return !b->is_gone && a->first <= b->last && b->first <= a->last && a->column < end_of(b) &&
           b->column < end_of(a);
}

// Gives each stay the first columns that are free for it, and says whether they all fit.
static bool assign_columns(const Planner *planner) {
    bool fits = true;
    for (Stay *stay = planner->stays; stay < planner->stays + planner->count; stay++) {
        stay->column = 0;
        for (const Stay *other = planner->stays; other < stay && !stay->is_gone;) {
            bool is_taken = collide(stay, other);
            stay->column = is_taken ? end_of(other) : stay->column;
            other = is_taken ? planner->stays : other + 1;
        }
        fits &= end_of(stay) <= planner->grid->target->tensor_columns;
    }
    return fits;
}

static bool try_change(const Planner *planner, Stay *stay, Stay changed) {
    Stay before = *stay;
    *stay = changed;
    if (assign_columns(planner))
        return true;
    *stay = before;
    return false;
}

// ---- The plain form

static Stay surround(Grid *grid, Op *mma) {
    const MatrixInstruction *instruction = mma_instruction(grid, mma);
    Value *sums = mma->result;
    Type address = scalar_type(ELEMENT_I32);
    Builder builder = builder_before(grid->kernel, mma);
    Value *start = mma->args[2];
    if (!start->layout) {
        start = build_value(&builder, OP_CONVERT, start->type, 1, &start);
        start->layout = sums->layout;
    }
    Stay stay = {.to = build_value(&builder, OP_TO_TENSOR_MEMORY, address, 1, &start)->op,
                 .sums = sums_columns(instruction, sums->type.shape),
                 .scales =
                     scales_columns(instruction, sums->type.shape, mma->args[1]->type.shape[0])};
    op_set_arg(mma, 2, stay.to->result);

    builder = builder_after(grid->kernel, mma);
    Value *end = build_value(&builder, OP_FROM_TENSOR_MEMORY, sums->type, 0, NULL);
    end->layout = sums->layout;
    end->name = sums->name;
    replace_uses(sums, end);
    op_add_arg(grid->kernel, end->op, sums);
    sums->type = address;
    sums->layout = NULL;
    stay.from = end->op;
    stay.to->attr.list = stay.from->attr.list =
        int_list(grid->arena, 1, (int64_t[]){instruction->m});
    PUSH(grid->arena, &stay.products, mma);
    return stay;
}

static void number_ops(Planner *planner, const Region *region, int *next) {
    for (const Op *op = region->first; op; op = op->next) {
        planner->first[op->id] = (*next)++;
        for (int i = 0; i < op->region_count; i++)
            number_ops(planner, op->regions[i], next);
        planner->last[op->id] = (*next)++;
    }
}

// ---- Longer stays

// The tensor core keeps the order of products only if they have the same shape.
static bool join_next(const Planner *planner, Stay *stay) {
    Grid *grid = planner->grid;
    Op *user = only_user(stay->from->result);
    Stay *next = user && user->parent == stay->from->parent ? stay_of(planner, user) : NULL;
    if (!next || mma_instruction(grid, stay->products.items[0]) !=
                     mma_instruction(grid, next->products.items[0]))
        return false;
    Stay joined = *stay;
    joined.from = next->from;
    joined.last = next->last;
    joined.scales = max_int(stay->scales, next->scales);
    Op *from = stay->from;
    next->is_gone = true;
    next->is_gone = try_change(planner, stay, joined);
    if (!next->is_gone)
        return false;
    for (int i = 0; i < next->products.count; i++)
        PUSH(grid->arena, &stay->products, next->products.items[i]);
    replace_uses(next->to->result, from->args[0]);
    op_erase(next->to);
    op_erase(from);
    return true;
}

static void carry_address(Value *carried) {
    carried->type = scalar_type(ELEMENT_I32);
    carried->layout = NULL;
}

static bool span_loop(const Planner *planner, Stay *stay) {
    Op *to = stay->to;
    Op *from = stay->from;
    Op *loop = op_owner(to);
    Region *body = to->parent;
    Value *carried = to->args[0];
    int index = carried->index - 1;
    if (loop->kind != OP_FOR || carried->region != body || only_user(carried) != to ||
        only_user(from->result) != body->last || from->result->uses->index != index)
        return false;
    Stay longer = *stay;
    longer.first = planner->first[loop->id];
    longer.last = planner->last[loop->id];
    if (!try_change(planner, stay, longer))
        return false;

    Builder builder = builder_before(planner->grid->kernel, loop);
    Value *initial = loop->args[2 + index];
    if (!initial->layout) {
        initial = build_value(&builder, OP_CONVERT, initial->type, 1, &initial);
        initial->layout = carried->layout;
    }
    op_place(to, loop->parent, loop);
    op_set_arg(to, 0, initial);
    replace_uses(to->result, carried);
    op_set_arg(loop, 2 + index, to->result);
    op_set_arg(body->last, index, from->args[0]);
    replace_uses(loop->results[index], from->result);
    op_place(from, loop->parent, loop->next);
    op_set_arg(from, 0, loop->results[index]);
    carry_address(carried);
    carry_address(loop->results[index]);
    CHOSE(planner->grid, loop, "the sums stay in tensor memory from step to step");
    return true;
}

static bool uses(const Op *op, const Value *value) {
    for (const Use *use = value->uses; use; use = use->next)
        if (op_ancestor_in(use->op, op->parent) == op)
            return true;
    return false;
}

// The wait follows the move back, and so the product runs under whatever comes first.
static void return_late(const Planner *planner, Stay *stay) {
    Stay longer = *stay;
    Op *user = stay->from->next;
    for (; user->next && !uses(user, stay->from->result); user = user->next)
        if (user->kind == OP_TO_TENSOR_MEMORY)
            longer.last = stay_of(planner, user)->first;
        else if (user->kind == OP_MMA || user->region_count > 0)
            longer.last = planner->last[user->id];
    if (try_change(planner, stay, longer))
        op_place(stay->from, user->parent, user);
}

static bool is_zero(const Value *tile) {
    const Op *convert = defined_by(tile, OP_CONVERT);
    return convert && is_zero_tile(convert->args[0]);
}

// A product can start its sums itself, unless the signs of its scales may make several of it.
static void skip_zeros(const Grid *grid, const Stay *stay) {
    Op *user = only_user(stay->to->result);
    Value *start = stay->to->args[0];
    const Scaling *scaling = mma_instruction(grid, stay->products.items[0])->scaling;
    if (user->kind != OP_MMA || !is_zero(start) || (scaling && scaling->is_unsigned))
        return;
    user->attr.writes = true;
    op_remove_arg(stay->to, 0);
    if (!start->uses)
        op_erase(start->op);
}

static void record_columns(const Planner *planner) {
    assign_columns(planner);
    for (const Stay *stay = planner->stays; stay < planner->stays + planner->count; stay++) {
        if (stay->is_gone)
            continue;
        stay->to->attr.offset = (int)stay->column;
        stay->to->attr.index = (int)end_of(stay);
        for (int i = 0; i < stay->products.count; i++)
            stay->products.items[i]->attr.offset = (int)stay->sums;
        CHOSE(planner->grid, stay->products.items[0], "columns %lld to %lld of tensor memory",
              (long long)stay->column, (long long)end_of(stay) - 1);
        skip_zeros(planner->grid, stay);
    }
}

static OpList tensor_products(const Grid *grid) {
    OpList products = {0};
    WALK (op, grid->body) {
        if (is_async_product(op) && mma_instruction(grid, op)->tensor_memory)
            PUSH(grid->arena, &products, op);
    }
    return products;
}

int64_t tensor_control_bytes(const Grid *grid) {
    return grid->target->tensor_columns && tensor_products(grid).count ? CONTROL_BYTES : 0;
}

void plan_tensor_memory(Grid *grid) {
    OpList products = tensor_products(grid);
    if (products.count == 0)
        return;
    Planner planner = {grid, NEW_ARRAY(grid->arena, Stay, products.count), .count = products.count};
    Stay *end = planner.stays + planner.count;
    for (int i = 0; i < products.count; i++)
        planner.stays[i] = surround(grid, products.items[i]);
    planner.first = NEW_ARRAY(grid->arena, int, grid->kernel->op_count);
    planner.last = NEW_ARRAY(grid->arena, int, grid->kernel->op_count);
    number_ops(&planner, grid->body, &(int){0});
    for (int i = 0; i < products.count; i++)
        planner.stays[i].first = planner.stays[i].last = planner.first[products.items[i]->id];

    for (bool changed = true; changed;) {
        changed = false;
        for (Stay *stay = planner.stays; stay < end; stay++)
            changed |= !stay->is_gone && (join_next(&planner, stay) || span_loop(&planner, stay));
    }
    for (Stay *stay = planner.stays; stay < end; stay++)
        if (!stay->is_gone)
            return_late(&planner, stay);
    record_columns(&planner);
}
