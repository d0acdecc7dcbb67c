// What the passes that choose matrix instructions share.
#ifndef TILEC_PASSES_TENSORIZE_H
#define TILEC_PASSES_TENSORIZE_H

#include "passes/gpu.h"

// An entry of one of the target's tables, and how the warps share a product.
typedef struct {
    int index;
    const MatrixInstruction *instruction;
    int64_t row_warps, column_warps, columns;
    int64_t depth_warps; // that share out K, if over 1
} Choice;

// ---- tensorize.c

Op *load_behind(Value *operand, bool *transposed); // or NULL
const char *descriptor_obstacle(const Grid *grid, const MatrixInstruction *instruction,
                                const Value *view, int k_axis, int64_t piece);
void fit_warps(Choice *choice, const int64_t *shape, int64_t warps, bool whole_rows);
Value *build_mma(Builder *builder, Choice choice, Value *a, Value *b, Value *accumulator);
const Layout *repeat_fragment(const Grid *grid, const Op *mma, const Fragment *fragment, int rows,
                              int columns, int64_t depth);

// ---- thin_products.c

bool suits_thin_products(const Target *target, Element element);
// Revises the choice of an instruction that takes registers, if it leaves warps idle and the shares
// fit the spare shared memory.
void share_depth(const Grid *grid, Choice *choice, const Value *a, const Value *b,
                 int64_t spare_bytes);
Value *build_thin_product(Builder *builder, Choice choice, Value *a, Value *b, Type type);

// ---- swap_operands.c

// Whether it is computed element by element from a load that runs along the axis.
bool is_decoded_along(const Grid *grid, const Value *tile, int axis);

// ---- product_sums.c

void chain_sums(Grid *grid); // x + (p - q) becomes (x + p) - q, where p and q are products
// The sum or difference that the instruction can compute with the product, in its place; or NULL.
Op *join_sum(const Grid *grid, Op *product, Choice choice, Value *const *operands, int count);

// ---- tensor_layouts.c

// Completes the choice of an instruction whose sums are in tensor memory; or says why not.
const char *fit_tensor_memory(const Grid *grid, Choice *choice, const int64_t *shape,
                              int64_t depth);
const Layout *tensor_sums_layout(const Grid *grid, const Op *mma);

#endif
