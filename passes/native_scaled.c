// Gives a block-scaled product to the first entry of the target's table of scaled instructions that
// takes its types, its scale blocks and its shape. The rest are left for `scaled_products.c`.
//
// The operands become views of shared memory with K along their rows. The scales stay tiles, so
// that layout assignment brings each to the lane that the instruction reads it from.
// Needs oriented shared tiles.
#include "passes/tensor_memory.h"
#include "passes/tensorize.h"

enum { NO_ELEMENT = ELEMENT_COUNT, STAGING_SLACK = 2048 }; // bytes, for alignment and signals

typedef struct {
    Value *tile, *scales;
    int k_axis;
    Element element; // as the instruction takes it
    Value *view;     // where the instruction can read it, with K last; or NULL
} Side;

static int64_t elements_in(const MatrixInstruction *instruction, int64_t count) {
    return instruction->in_pairs ? 2 * count : count;
}

// e4m3 has every value of the narrower floats.
static int element_for(const MatrixInstruction *instruction, Element element) {
    if (instruction->elements >> element & 1)
        return (int)element;
    bool widens = element_is_float(element) && element_bits(element) < 8 &&
                  (instruction->elements >> ELEMENT_E4M3 & 1);
    return widens ? ELEMENT_E4M3 : NO_ELEMENT;
}

static bool takes_side(const MatrixInstruction *instruction, const Side *side) {
    const int64_t *shape = side->tile->type.shape;
    Type scales = side->scales->type;
    int64_t block = elements_in(instruction, instruction->scaling->block);
    return (int)side->element != NO_ELEMENT && scales.element == instruction->scaling->element &&
           scales.shape[1 - side->k_axis] == shape[1 - side->k_axis] &&
           scales.shape[side->k_axis] * block == shape[side->k_axis];
}

// ---- Operands

static Type staged_type(Arena *arena, const MatrixInstruction *instruction, const Side *side) {
    const int64_t *shape = side->tile->type.shape;
    int64_t extents[] = {shape[1 - side->k_axis],
                         shape[side->k_axis] / elements_in(instruction, 1)};
    return tile_type(arena, instruction->in_pairs ? ELEMENT_U8 : side->element, 2, extents);
}

// The memory that the operand was loaded from, with K last, if the instruction's type is there.
static Value *source_of(Grid *grid, const MatrixInstruction *instruction, const Side *side,
                        Op **load) {
    bool transposed = false;
    *load = load_behind(side->tile, &transposed);
    if (!*load || (*load)->arg_count > 1 || side->element != side->tile->type.element)
        return NULL;
    Builder builder = builder_before(grid->kernel, *load);
    Value *view = (*load)->args[0];
    if (transposed == (side->k_axis == 1))
        view = build_transpose(&builder, view);
    if (!instruction->in_pairs)
        return view;
    if (vector_run(grid, view, 1) == 1)
        return NULL;
    Type bytes = staged_type(grid->arena, instruction, side);
    bytes = view_type(grid->arena, view->type.space, bytes.element, 2, bytes.shape);
    return build_value(&builder, OP_REPACK, bytes, 1, &view);
}

static Value *readable_in_place(Grid *grid, const Op *product, Choice choice, const Side *side) {
    const MatrixInstruction *instruction = choice.instruction;
    Op *load = NULL;
    Value *view = source_of(grid, instruction, side, &load);
    if (!view || view->type.space != SPACE_SHARED || written_between(grid, view, load, product))
        return NULL;
    return instruction->async && descriptor_obstacle(grid, instruction, view, 1, choice.columns)
               ? NULL
               : view;
}

static Value *build_pairs(Builder *builder, Value *tile, Type bytes) {
    Arena *arena = builder->kernel->arena;
    int64_t shape[] = {bytes.shape[0], bytes.shape[1], 2};
    Value *codes = build_cast(builder, build_bitcast(builder, tile, ELEMENT_U4), ELEMENT_I32);
    codes = build_reshape(builder, codes, 3, shape);
    Value *half = build_value(builder, OP_IOTA, tile_type(arena, ELEMENT_I64, 3, shape), 0, NULL);
    half->op->attr.axis = 2;
    Value *shift = build_cast(builder, build_by(builder, ARITH_MUL, half, 4), ELEMENT_I32);
    codes = build_binary(builder, ARITH_SHL, codes, shift);
    shape[2] = 1;
    Value *sums =
        build_value(builder, OP_REDUCE, tile_type(arena, ELEMENT_I32, 3, shape), 1, &codes);
    sums->op->attr = (Attributes){.arith = ARITH_ADD, .axis = 2};
    return build_cast(builder, build_reshape(builder, sums, 2, shape), ELEMENT_U8);
}

static Value *stage(Grid *grid, Op *product, const MatrixInstruction *instruction,
                    const Side *side) {
    Type type = staged_type(grid->arena, instruction, side);
    Op *load = NULL;
    Value *source = source_of(grid, instruction, side, &load);
    if (source && source->type.space == SPACE_GLOBAL) {
        Builder builder = builder_before(grid->kernel, load);
        Value *staged = build_shared_tile(&builder, type, view_name(source));
        build_op(&builder, OP_COPY, VALUES(staged, source));
        return staged;
    }
    Builder builder = builder_before(grid->kernel, product);
    Value *tile = side->k_axis == 1 ? side->tile : build_transpose(&builder, side->tile);
    if (side->element != tile->type.element)
        tile = build_cast(&builder, build_cast(&builder, tile, ELEMENT_F32), side->element);
    Value *staged = build_shared_tile(&builder, type, "a staged operand");
    build_store(&builder, staged, instruction->in_pairs ? build_pairs(&builder, tile, type) : tile);
    return staged;
}

// ---- Choosing

static const char *fit(Grid *grid, const Op *product, Choice *choice, Side *sides) {
    const MatrixInstruction *instruction = choice->instruction;
    const int64_t *shape = product->result->type.shape;
    int64_t depth = sides[0].tile->type.shape[1];
    if (depth % elements_in(instruction, instruction->k))
        return arena_format(grid->arena, "K is not a multiple of %lld",
                            (long long)elements_in(instruction, instruction->k));
    const char *obstacle = NULL;
    if (instruction->tensor_memory)
        obstacle = fit_tensor_memory(grid, choice, shape, depth / elements_in(instruction, 1));
    else
        fit_warps(choice, shape, grid_warps(grid), false);
    if (obstacle)
        return obstacle;

    int64_t bytes = shared_bytes_needed(grid) + STAGING_SLACK;
    for (Side *side = sides; side < sides + 2; side++) {
        side->view = readable_in_place(grid, product, *choice, side);
        bytes += side->view ? 0 : type_count(staged_type(grid->arena, instruction, side));
    }
    return bytes > grid->target->shared_bytes ? "shared memory has no room for its operands" : NULL;
}

static const char *describe(const Grid *grid, const Side *side) {
    const char *name = element_name(side->tile->type.element);
    return side->element == side->tile->type.element
               ? name
               : arena_format(grid->arena, "%s widened to %s", name, element_name(side->element));
}

static void explain(Grid *grid, const Op *product, Choice choice, const Side *sides) {
    const MatrixInstruction *instruction = choice.instruction;
    CHOSE(grid, product,
          "native scaled product: %s m%dn%lldk%lld, %s by %s, with an %s scale for each %lld",
          instruction->name, instruction->m * instruction->warps, (long long)choice.columns,
          (long long)elements_in(instruction, instruction->k), describe(grid, &sides[0]),
          describe(grid, &sides[1]), element_name(instruction->scaling->element),
          (long long)elements_in(instruction, instruction->scaling->block));
}

static void rewrite(Grid *grid, Op *product, Choice choice, const Side *sides) {
    Value *views[2];
    for (int i = 0; i < 2; i++)
        views[i] =
            sides[i].view ? sides[i].view : stage(grid, product, choice.instruction, &sides[i]);
    Op *sum = join_sum(grid, product, choice, views, 2);
    Op *replaced = sum ? sum : product;
    Builder builder = builder_before(grid->kernel, replaced);
    builder.location = product->location;
    Value *start = sum ? sum->args[sum->args[0] == product->result]
                       : build_splat(&builder, product->result->type, 0);
    Value *result =
        build_mma(&builder, choice, views[0], build_transpose(&builder, views[1]), start);
    for (int i = 0; i < 2; i++)
        op_add_arg(grid->kernel, result->op, sides[i].scales);
    result->name = replaced->result->name;
    replace_uses(replaced->result, result);
    if (sum)
        op_erase(sum);
    op_erase(product);
}

static void select_instruction(Grid *grid, Op *product) {
    const MatrixInstruction *const *table = grid->target->scaled_instructions;
    Value *const *args = product->args;
    bool takes_formats = false;
    for (int index = 0; table[index]; index++) {
        Choice choice = {.index = index, .instruction = table[index]};
        Side sides[2] = {{args[0], args[1], .k_axis = 1}, {args[2], args[3], .k_axis = 0}};
        for (Side *side = sides; side < sides + 2; side++)
            side->element = (Element)element_for(choice.instruction, side->tile->type.element);
        if (!takes_side(choice.instruction, &sides[0]) ||
            !takes_side(choice.instruction, &sides[1]))
            continue;
        takes_formats = true;
        const char *obstacle = fit(grid, product, &choice, sides);
        if (!obstacle) {
            explain(grid, product, choice, sides);
            rewrite(grid, product, choice, sides);
            return;
        }
        REFUSED(grid, product, "no %s: %s", choice.instruction->name, obstacle);
    }
    if (!takes_formats)
        REFUSED(grid, product, "no native scaled product: %s has none for these types and blocks",
                grid->target->name);
}

const Layout *mma_scales_layout(const Grid *grid, const Op *mma, int operand) {
    const MatrixInstruction *instruction = mma_instruction(grid, mma);
    if (instruction->tensor_memory)
        return tensor_scales_layout(grid, mma, operand);
    int64_t depth = mma->args[1]->type.shape[0];
    return operand == 0 ? repeat_fragment(grid, mma, &instruction->scaling->a, 0, COPIES, depth)
                        : repeat_fragment(grid, mma, &instruction->scaling->b, COPIES, 1, depth);
}

void select_native_products(Grid *grid) {
    OpList products = collect_ops(grid->arena, grid->body, OP_GEMM_SCALED);
    if (products.count == 0 || !grid->target->scaled_instructions)
        return;
    pack_nibbles(grid);
    for (int i = 0; i < products.count; i++)
        select_instruction(grid, products.items[i]);
}
