// Computes a * b as (b' * a')' where that suits the instruction: its left operand has many rows and
// may be in registers, and its right may have few columns and must be in memory. A sum goes inside
// the transposition, and loops carry it that way, so that it still accumulates in place.
//
// All of a grid's products are swapped or none, so that their layouts go on agreeing.
#include "passes/tensorize.h"

// The depth of an operand's expression. Rearrangements are free at run time, so they count for
// less.
enum { REARRANGING = 1, COMPUTING = 4, LONGEST_DECODING = 9 * COMPUTING };

static Value *right_operand(const Op *product) {
    return product->args[product->arg_count / 2];
}

static bool is_in_memory(const Value *tile) {
    while (defined_by(tile, OP_TRANSPOSE))
        tile = tile->op->args[0];
    return defined_by(tile, OP_LOAD);
}

// Whether it is computed from loads alone, element by element, and so can take any layout.
static bool is_decoded(const Value *tile, int depth) {
    const Op *op = tile->op;
    if (tile->type.kind != KIND_TILE || defined_by(tile, OP_LOAD) || is_formula(tile))
        return true;
    switch (op && depth > 0 ? op->kind : OP_COUNT) {
    case OP_ARITH:
    case OP_CAST:
    case OP_BITCAST:
    case OP_SELECT:
    case OP_BROADCAST:
        for (int i = 0; i < op->arg_count; i++)
            if (!is_decoded(op->args[i], depth - COMPUTING))
                return false;
        return true;
    case OP_RESHAPE:
    case OP_TRANSPOSE:
        return is_decoded(op->args[0], depth - REARRANGING);
    default:
        return false;
    }
}

// Whether a load of its own size runs along the axis.
static bool is_loaded_along(const Grid *grid, const Value *tile, int axis) {
    const Op *op = tile->op;
    if (tile->type.kind != KIND_TILE || is_formula(tile) || op->kind == OP_BROADCAST)
        return false;
    if (op->kind == OP_LOAD)
        return contiguous_axis(grid, op->args[0]) != 1 - axis;
    if (op->kind == OP_RESHAPE)
        return true;
    for (int i = 0; i < op->arg_count; i++)
        if (is_loaded_along(grid, op->args[i], op->kind == OP_TRANSPOSE ? 1 - axis : axis))
            return true;
    return false;
}

bool is_decoded_along(const Grid *grid, const Value *tile, int axis) {
    return is_decoded(tile, LONGEST_DECODING) && is_loaded_along(grid, tile, axis);
}

// Why the product is better swapped, or NULL.
static const char *motive(const Grid *grid, const Op *product) {
    const Value *a = product->args[0];
    const Value *b = right_operand(product);
    const MatrixInstruction *const *entry = grid->target->instructions;
    while (*entry && !((*entry)->elements >> a->type.element & 1))
        entry++;
    if (!*entry || !is_in_memory(a) || !is_decoded(b, LONGEST_DECODING - REARRANGING))
        return NULL;
    const int64_t *shape = product->result->type.shape;
    int64_t height = (int64_t)(*entry)->m * (*entry)->warps;
    if (shape[1] % height || shape[0] % ((int64_t)(*entry)->n << (*entry)->even_columns) ||
        a->type.shape[1] % (*entry)->k)
        return NULL;
    // One that does not lie along K has to pass through memory anyway.
    bool is_narrower = element_bits(b->type.element) < element_bits(a->type.element);
    if (is_in_memory(b) ? is_narrower : is_loaded_along(grid, b, 0))
        return "the right one is decoded in registers";
    return shape[0] % height ? "the rows are too few for the instruction" : NULL;
}

static Value *turn_result(Kernel *kernel, Value *value, Builder builder) {
    Type type = value->type;
    Value *restored = build_value(&builder, OP_TRANSPOSE, type, 0, NULL);
    replace_uses(value, restored);
    op_add_arg(kernel, restored->op, value);
    value->type =
        tile_type(kernel->arena, type.element, 2, (int64_t[]){type.shape[1], type.shape[0]});
    return restored;
}

static void turn_operand(Kernel *kernel, Op *op, int index) {
    Builder builder = builder_before(kernel, op);
    op_set_arg(op, index, build_transpose(&builder, op->args[index]));
}

// Moves a transposition past its only user, and returns what it has become; or NULL.
static Value *push_down(Kernel *kernel, const Value *transposed) {
    Op *user = only_user(transposed);
    if (user && user->kind == OP_ARITH && user->attr.arith == ARITH_ADD) {
        for (int i = 0; i < 2; i++)
            turn_operand(kernel, user, i);
        return turn_result(kernel, user->result, builder_after(kernel, user));
    }
    Op *owner = user && user->kind == OP_YIELD ? op_owner(user) : NULL;
    if (!owner || (owner->kind != OP_FOR && owner->kind != OP_IF))
        return NULL;
    int slot = transposed->uses->index;
    for (int r = 0; r < owner->region_count; r++)
        turn_operand(kernel, owner->regions[r]->last, slot);
    if (owner->kind == OP_FOR) {
        Region *body = owner->regions[0];
        turn_operand(kernel, owner, 2 + slot);
        turn_result(kernel, body->args[1 + slot], builder_before(kernel, body->first));
    }
    return turn_result(kernel, owner->results[slot], builder_after(kernel, owner));
}

static void swap(Kernel *kernel, Op *product) {
    int half = product->arg_count / 2;
    for (int i = 0; i < half; i++) {
        Value *left = product->args[i];
        op_set_arg(product, i, product->args[half + i]);
        op_set_arg(product, half + i, left);
    }
    for (int i = 0; i < product->arg_count; i++)
        turn_operand(kernel, product, i);
    Value *transposed = turn_result(kernel, product->result, builder_after(kernel, product));
    while (transposed)
        transposed = push_down(kernel, transposed);
}

void swap_operands(Grid *grid) {
    OpList products = {0};
    WALK (op, grid->body) {
        bool is_product = op->kind == OP_GEMM || op->kind == OP_GEMM_SCALED;
        // A reduction would then cross warps.
        if (op->kind == OP_REDUCE || op->kind == OP_SCAN || (is_product && !motive(grid, op)))
            return;
        if (is_product)
            PUSH(grid->arena, &products, op);
    }
    for (int i = 0; i < products.count; i++) {
        CHOSE(grid, products.items[i], "the operands are swapped: %s",
              motive(grid, products.items[i]));
        swap(grid->kernel, products.items[i]);
    }
}
