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

typedef struct {
    Op *sum;
    Factor left, right;
} Contraction;

typedef VECTOR(Contraction) ContractionList;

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

// Fills in all but the sum; false if that is no product worth the name.
static bool find_contraction(Contraction *found) {
    const Op *sum = found->sum;
    const Op *terms = defined_by(sum->args[0], OP_ARITH);
    if (sum->attr.arith != ARITH_ADD || !terms || terms->attr.arith != ARITH_MUL ||
        terms->result->type.rank != RANK || !only_user(terms->result) ||
        terms->result->type.shape[sum->attr.axis] < SHORTEST_DEPTH)
        return false;
    Factor one = find_factor(terms->args[0], sum->attr.axis);
    Factor other = find_factor(terms->args[1], sum->attr.axis);
    found->left = one.own_axis < other.own_axis ? one : other;
    found->right = one.own_axis < other.own_axis ? other : one;
    return one.load && other.load && one.own_axis != other.own_axis &&
           one.load->result->type.element == other.load->result->type.element;
}

// ---- Whether the rest of the block would suffer

// What a product's operand will take of shared memory, if it cannot be read where it lies.
static int64_t staged_bytes(const Grid *grid, const Op *product, Value *operand) {
    bool transposed = false;
    const Op *load = load_behind(operand, &transposed);
    if (load && load->args[0]->type.space == SPACE_SHARED &&
        !written_between(grid, load->args[0], load, product))
        return 0;
    const Op *loop = op_enclosing(product, OP_FOR);
    int64_t stages = max_int(loop ? loop->attr.stages : 0, 2);
    return stages * type_count(operand->type) * storage_bytes(operand->type.element);
}

static bool has_room(Grid *grid, const ContractionList *all) {
    int64_t bytes = 0;
    for (const Contraction *each = all->items; each < all->items + all->count; each++)
        bytes += staged_bytes(grid, each->sum, each->left.load->result) +
                 staged_bytes(grid, each->sum, each->right.load->result);
    if (bytes == 0)
        return true;
    WALK (op, grid->body)
        for (int i = 0; (op->kind == OP_GEMM || op->kind == OP_GEMM_SCALED) && i < op->arg_count;
             i++)
            bytes += staged_bytes(grid, op, op->args[i]);
    return bytes + 2 * shared_bytes_needed(grid) <= grid->target->shared_bytes;
}

// Whether all that becomes of the tile is terms of these sums.
static bool ends_in(const Value *tile, const ContractionList *all) {
    for (const Use *use = tile->uses; use; use = use->next) {
        const Op *user = use->op;
        bool ends = false;
        for (int i = 0; i < all->count; i++)
            ends |= user == all->items[i].sum->args[0]->op || user == all->items[i].sum;
        if (!ends &&
            !((keeps_matrix(user) || user->kind == OP_BROADCAST) && ends_in(user->result, all)))
            return false;
    }
    return true;
}

// A block with a product is never spread over a cluster. Nor is an engine's.
static bool wants_spreading(const Grid *grid, const ContractionList *all) {
    if (grid->kernel->engine)
        return false;
    WALK (op, grid->body) {
        bool is_long = op->result && op->result->type.kind == KIND_TILE &&
                       type_count(op->result->type) > LONGEST_WHOLE_TILE;
        const Op *user = is_long ? only_user(op->result) : NULL;
        bool is_copied = op->kind == OP_LOAD && user && user->kind == OP_STORE &&
                         user->args[0]->type.space == SPACE_SHARED;
        if (is_long && !is_copied && !ends_in(op->result, all))
            return true;
    }
    return grid->op->attr.cluster > 1;
}

// Why the sums stay as they are, or NULL.
static const char *obstacle_to(Grid *grid, const ContractionList *all) {
    for (int i = 0; i < all->count; i++)
        if (!suits_thin_products(grid->target, all->items[i].left.load->result->type.element))
            return "the target's instruction would not load the factors any faster";
    if (!grid->kernel->fast_math)
        return "that takes gemm, or fast_math";
    if (!has_room(grid, all))
        return "the factors would take too much of the shared memory";
    return wants_spreading(grid, all) ? "the block has a longer tile, or asks for a cluster" : NULL;
}

// ---- Rewriting

// The same load without its axes of extent 1, with the summed axis last or else first.
static Value *build_operand(Kernel *kernel, Factor factor, int summed, bool wants_it_last) {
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
    bool has_it_last = summed > factor.own_axis;
    return has_it_last == wants_it_last ? matrix : build_transpose(&builder, matrix);
}

static void contract(Grid *grid, Contraction found) {
    Op *sum = found.sum;
    Value *a = build_operand(grid->kernel, found.left, sum->attr.axis, true);
    Value *b = build_operand(grid->kernel, found.right, sum->attr.axis, false);
    int64_t shape[] = {a->type.shape[0], b->type.shape[1]};
    Builder builder = builder_before(grid->kernel, sum);
    Value *product =
        build_value(&builder, OP_GEMM, tile_type(grid->arena, ELEMENT_F32, 2, shape), VALUES(a, b));
    CHOSE(grid, sum, "the sum is computed as a %lldx%lldx%lld product", (long long)shape[0],
          (long long)shape[1], (long long)a->type.shape[1]);
    replace_uses(sum->result, build_reshape(&builder, product, RANK, sum->result->type.shape));
    op_erase(sum);
}

void contract_sums(Grid *grid) {
    ContractionList all = {0};
    WALK (op, grid->body) {
        Contraction found = {.sum = op};
        if (op->kind == OP_REDUCE && find_contraction(&found))
            PUSH(grid->arena, &all, found);
    }
    const char *obstacle = all.count > 0 ? obstacle_to(grid, &all) : NULL;
    for (int i = 0; i < all.count; i++)
        if (obstacle)
            REFUSED(grid, all.items[i].sum,
                    "no tensor cores, though the sum is a matrix product: %s", obstacle);
        else
            contract(grid, all.items[i]);
}
