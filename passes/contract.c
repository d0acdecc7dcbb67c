// Finds matrix products that are written as sums, such as
//
//     reduce_sum(x[:, none, :] * w, 2)
//
// and makes them `gemm`s, for the tensor cores. Those may truncate, so it takes `fast_math`.
#include "passes/tensorize.h"

enum { RANK = 3, SHORTEST_DEPTH = 256 };

// One side of the multiplication.
typedef struct {
    Op *load;
    int own_axis; // of the terms: the one, besides the summed one, that it is not stretched along
} Factor;

// The extents over 1, in order. Returns their number.
static int long_extents(Type type, int64_t *extents) {
    int count = 0;
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] != 1)
            extents[count++] = type.shape[axis];
    return count;
}

// Whether it leaves a matrix as it is, but for axes of extent 1 and for widening it to f32.
static bool keeps_matrix(const Op *op) {
    int64_t from[MAX_RANK] = {0};
    int64_t to[MAX_RANK] = {0};
    if (op && op->kind == OP_CAST)
        return op->result->type.element == ELEMENT_F32;
    return op && op->kind == OP_RESHAPE && long_extents(op->args[0]->type, from) == 2 &&
           long_extents(op->result->type, to) == 2 && from[0] == to[0];
}

// A loaded matrix of 16-bit floats, stretched along one axis that is not summed; or no load.
static Factor find_factor(const Value *terms, int summed) {
    const Op *broadcast = defined_by(terms, OP_BROADCAST);
    const Value *matrix = broadcast ? broadcast->args[0] : NULL;
    int64_t extents[MAX_RANK];
    if (!matrix || matrix->type.kind != KIND_TILE || long_extents(matrix->type, extents) != 2 ||
        matrix->type.shape[summed] == 1)
        return (Factor){0};
    int own_axis = 0;
    while (own_axis == summed || matrix->type.shape[own_axis] == 1)
        own_axis++;
    while (keeps_matrix(matrix->op))
        matrix = matrix->op->args[0];
    Op *load = defined_by(matrix, OP_LOAD);
    Element element = matrix->type.element;
    if (!load || load->arg_count > 1 || (element != ELEMENT_F16 && element != ELEMENT_BF16))
        return (Factor){0};
    return (Factor){load, own_axis};
}

// The same load without its axes of extent 1, turned so that the summed axis is `k_axis`.
static Value *build_operand(Kernel *kernel, Factor factor, int summed, int k_axis) {
    Builder builder = builder_after(kernel, factor.load);
    Value *view = factor.load->args[0];
    Subscript subscripts[MAX_RANK];
    Value *zeros[MAX_RANK];
    for (int axis = 0; axis < view->type.rank; axis++) {
        subscripts[axis] = view->type.shape[axis] == 1 ? SUBSCRIPT_POINT : SUBSCRIPT_ALL;
        zeros[axis] = build_int(&builder, 0);
    }
    if (view->type.rank > 2)
        view = build_index(&builder, view, view->type.rank, subscripts, zeros);
    Value *matrix = build_load(&builder, view);
    matrix->op->attr = factor.load->attr;
    return (summed > factor.own_axis) == k_axis ? matrix : build_transpose(&builder, matrix);
}

static int64_t staged_bytes(Factor factor) {
    Type type = factor.load->args[0]->type;
    return type.space == SPACE_GLOBAL ? type_count(type) * storage_bytes(type.element) : 0;
}

// Why the sum stays one, or NULL.
static const char *obstacle_to(Grid *grid, Factor left, Factor right) {
    int64_t staged = staged_bytes(left) + staged_bytes(right);
    if (!suits_thin_products(grid->target, left.load->result->type.element))
        return "the target's instruction would not load the factors any faster";
    if (!grid->kernel->fast_math)
        return "that takes gemm, or fast_math";
    if (staged && shared_bytes_needed(grid) + staged > grid->target->shared_bytes / 2)
        return "its factors would take too much of the shared memory";
    return NULL;
}

static void contract(Grid *grid, Op *sum) {
    const Op *terms = defined_by(sum->args[0], OP_ARITH);
    if (sum->attr.arith != ARITH_ADD || !terms || terms->attr.arith != ARITH_MUL ||
        terms->result->type.rank != RANK || !only_user(terms->result))
        return;
    int summed = sum->attr.axis;
    Factor one = find_factor(terms->args[0], summed);
    Factor other = find_factor(terms->args[1], summed);
    if (!one.load || !other.load || one.own_axis == other.own_axis ||
        one.load->result->type.element != other.load->result->type.element)
        return;
    Factor left = one.own_axis < other.own_axis ? one : other;
    Factor right = one.own_axis < other.own_axis ? other : one;
    const int64_t *extents = terms->result->type.shape;
    int64_t shape[] = {extents[left.own_axis], extents[right.own_axis]};
    if (extents[summed] < SHORTEST_DEPTH)
        return;
    const char *obstacle = obstacle_to(grid, left, right);
    if (obstacle) {
        REFUSED(grid, sum, "no tensor cores, though the sum is a matrix product: %s", obstacle);
        return;
    }
    Value *a = build_operand(grid->kernel, left, summed, 1);
    Value *b = build_operand(grid->kernel, right, summed, 0);
    Builder builder = builder_before(grid->kernel, sum);
    Value *product =
        build_value(&builder, OP_GEMM, tile_type(grid->arena, ELEMENT_F32, 2, shape), VALUES(a, b));
    CHOSE(grid, sum, "the sum is computed as a %lldx%lldx%lld product", (long long)shape[0],
          (long long)shape[1], (long long)extents[summed]);
    replace_uses(sum->result, build_reshape(&builder, product, RANK, sum->result->type.shape));
    op_erase(sum);
}

void contract_sums(Grid *grid) {
    OpList sums = collect_ops(grid->arena, grid->body, OP_REDUCE);
    for (int i = 0; i < sums.count; i++)
        contract(grid, sums.items[i]);
}
