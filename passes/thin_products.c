// A product whose result is too small to give every warp a part, as with a few rows of activations
// against a few of weights. The warps then share out K as well. The `mma` gives [M, N, shares], and
// an ordinary reduction adds those up, which `defer_sums` can move out of a loop.
#include "passes/tensorize.h"

enum {
    FEWEST_STEPS = 8, // of a warp: fewer do not repay adding up the shares
    MOST_PARTS = 4,   // of the result in a warp, each an instruction's
    WIDEST_ACCESS = 16,
};

// The neighbours along K that a lane holds in its first registers of the right operand.
static int64_t lane_run(const MatrixInstruction *instruction) {
    Digit first = instruction->b.registers[0];
    return first.axis == 0 ? first.radix : 1;
}

bool suits_thin_products(const Target *target, Element element) {
    for (const MatrixInstruction *const *entry = target->instructions; *entry; entry++)
        if (((*entry)->elements >> element & 1) &&
            lane_run(*entry) * storage_bytes(element) >= WIDEST_ACCESS)
            return true;
    return false;
}

bool reads_long_runs(const Grid *grid, const Op *mma) {
    return depth_warps(mma) > 1 &&
           lane_run(mma_instruction(grid, mma)) * storage_bytes(mma->args[1]->type.element) ==
               WIDEST_ACCESS;
}

// Each operand is used about once, so loading it is all the work. An entry whose lanes read longer
// runs takes fewer loads, and needs no swizzle.
static void lengthen_runs(const Grid *grid, Choice *choice, const Value *a, const Value *b) {
    const MatrixInstruction *const *table = grid->target->instructions;
    const MatrixInstruction *own = choice->instruction;
    int64_t run = min_int(vector_run(grid, a, 1), vector_run(grid, b, 0));
    for (int index = choice->index + 1; table[index]; index++) {
        const MatrixInstruction *other = table[index];
        if (other->elements == own->elements && other->widened == own->widened &&
            other->flushes == own->flushes && lane_run(other) == run && run > lane_run(own) &&
            b->type.shape[0] % (other->k * choice->depth_warps) == 0) {
            choice->index = index;
            choice->instruction = other;
            return;
        }
    }
}

void share_depth(const Grid *grid, Choice *choice, const Value *a, const Value *b,
                 int64_t spare_bytes) {
    const MatrixInstruction *instruction = choice->instruction;
    int64_t shape[] = {a->type.shape[0], b->type.shape[1]};
    int64_t depth = b->type.shape[0];
    int64_t warps = grid_warps(grid);
    int64_t parts = divide_up(shape[0], instruction->m) * divide_up(shape[1], instruction->n);
    if (parts >= warps || a->type.kind != KIND_VIEW)
        return;
    int64_t shares =
        min_int(min_int(warps, MOST_PARTS * warps / parts), depth / instruction->k / FEWEST_STEPS);
    while (shares > 1 && (warps % shares || depth % (instruction->k * shares)))
        shares--;
    int64_t sum_bytes = max_int(4, storage_bytes(b->type.element));
    if (shares <= 1 || shape[0] * shape[1] * shares * sum_bytes > spare_bytes)
        return;
    fit_warps(choice, shape, warps / shares, false);
    choice->depth_warps = shares;
    lengthen_runs(grid, choice, a, b);
}

Value *build_thin_product(Builder *builder, Choice choice, Value *a, Value *b, Type type) {
    Arena *arena = builder->kernel->arena;
    int64_t shape[] = {type.shape[0], type.shape[1], choice.depth_warps};
    Value *zeros = build_splat(builder, tile_type(arena, type.element, 3, shape), 0);
    Value *shares = build_mma(builder, choice, a, b, zeros);
    shape[2] = 1;
    Value *total =
        build_value(builder, OP_REDUCE, tile_type(arena, type.element, 3, shape), 1, &shares);
    total->op->attr.arith = ARITH_ADD;
    total->op->attr.axis = 2;
    return build_reshape(builder, total, 2, type.shape);
}
