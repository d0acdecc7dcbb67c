// Chooses how each block-scaled product runs, and rewrites it as plain products over parts of K.
// Every scale ends up in exactly one of two places:
//
//     inside    multiplied into its operand, which is decoded to a 16-bit float
//     outside   multiplied, in f32, into the product of a part that lies within one of its blocks
//
// A product that fits neither is left for `tensorize`, which gives it scalar code.
// Needs oriented shared tiles.
#include "passes/gpu.h"

enum {
    LONG_BLOCK = 64,      // along K: from here on, scaling the sums costs little beside the product
    SHORTEST_PART = 16,   // one 16-bit instruction
    LONGEST_DECODED = 64, // one swizzled panel, which threads fill without bank conflicts
    SHORTEST_HALF = 64,   // the rows that a group of warps takes
    MOST_PARTS = 32,
    LOAD_STAGES = 2,     // that come before a second set of decoded tiles
    SUM_REGISTERS = 192, // that a thread can spare for a total and one part of it
};

typedef struct {
    Value *tile;
    Value *scales; // NULL if they are all 1
    int k_axis;
    int64_t block; // positions of K that share a scale
    bool inside;
    bool is_half; // of a product, whose other half wants the same scales in the same layout
} Side;

typedef struct {
    Side sides[2];
    bool decodes;
    Element half;    // that the operands are decoded to
    int64_t depth;   // of a part
    bool overlaps;   // there is room to decode one part while the last is being multiplied
    int64_t lacking; // bytes of shared memory, for the shortest parts that did not fit
} Plan;

// ---- Choosing

static Side side_of(Value *tile, Value *scales, int k_axis) {
    const Op *splat = defined_by(scales, OP_BROADCAST);
    const Op *constant = splat ? defined_by(splat->args[0], OP_CONSTANT) : NULL;
    int64_t depth = tile->type.shape[k_axis];
    if (constant && scalar_to_double(constant->attr.value, scales->type.element) == 1)
        return (Side){tile, NULL, k_axis, .block = depth};
    return (Side){tile, scales, k_axis, .block = depth / scales->type.shape[k_axis]};
}

static bool has_instruction(const Grid *grid, Element a, Element b) {
    if (a == ELEMENT_F64 || (a != b && !(element_is_float(a) && element_bits(a) == 8)))
        return false;
    for (const MatrixInstruction *const *entry = grid->target->instructions; *entry; entry++)
        if (((*entry)->elements >> a & 1) && ((*entry)->elements >> b & 1))
            return true;
    return false;
}

// The bits of significand that a factor of this type adds to a product; none for a power of two.
static int significant_bits(Element element) {
    switch (element) {
    case ELEMENT_BOOL:
    case ELEMENT_E8M0:
        return 0;
    case ELEMENT_E2M1:
        return 2;
    case ELEMENT_E5M2:
    case ELEMENT_E3M2:
        return 3;
    case ELEMENT_E4M3:
    case ELEMENT_E2M3:
        return 4;
    case ELEMENT_BF16:
        return 8;
    default:
        return element_bits(element) - element_is_signed(element);
    }
}

static bool is_half(Element element) {
    return element == ELEMENT_F16 || element == ELEMENT_BF16;
}

bool half_holds(Element half, Element element) {
    return element == half ||
           (element_bits(element) <= 8 && (half == ELEMENT_BF16 || element != ELEMENT_E8M0));
}

// Only bf16 has the range of f32, in which the language scales an operand.
static bool scales_exactly(Element half, const Side *side) {
    Element element = side->tile->type.element;
    int bits = significant_bits(element) + significant_bits(side->scales->type.element);
    return half == ELEMENT_BF16 && element_bits(element) <= 8 &&
           bits <= significant_bits(ELEMENT_BF16);
}

static bool suits_outside(const Side *side) {
    return side->block >= LONG_BLOCK || side->block == side->tile->type.shape[side->k_axis];
}

// The language lets one operand's scaled values be rounded to the type of the other, if that has
// 16 bits. If both have, it goes to the one with the shorter blocks.
static bool may_round(const Plan *plan, int index) {
    const Side *side = &plan->sides[index];
    const Side *other = &plan->sides[1 - index];
    if (other->tile->type.element != plan->half)
        return false;
    return side->tile->type.element != plan->half || side->block < other->block + index;
}

static bool is_crowded(const Grid *grid, const Op *product) {
    return 2 * type_count(product->result->type) > (int64_t)SUM_REGISTERS * grid->op->attr.threads;
}

static const char *place_scales(const Grid *grid, const Op *product, Plan *plan) {
    Element a = plan->sides[0].tile->type.element;
    Element b = plan->sides[1].tile->type.element;
    plan->decodes = true;
    plan->half = a == ELEMENT_BF16 || b == ELEMENT_BF16 || !(is_half(a) || is_half(b))
                     ? ELEMENT_BF16
                     : ELEMENT_F16;
    if (!has_instruction(grid, plan->half, plan->half))
        return "the target has no 16-bit instruction";
    bool crowded = is_crowded(grid, product);
    for (int i = 0; i < 2; i++) {
        Side *side = &plan->sides[i];
        Element element = side->tile->type.element;
        bool fits = half_holds(plan->half, element);
        if (!fits && !may_round(plan, i))
            return arena_format(grid->arena, "16 bits cannot hold %s", element_name(element));
        side->inside = side->scales &&
                       (scales_exactly(plan->half, side) ||
                        (may_round(plan, i) &&
                         (!fits || !suits_outside(side) || (crowded && element != plan->half))));
    }
    return NULL;
}

static bool is_decoded(const Plan *plan, const Side *side) {
    return plan->decodes && (side->inside || side->tile->type.element != plan->half);
}

static bool respects_blocks(const Side *side, int64_t depth) {
    return side->block % depth == 0 || (side->inside && depth % side->block == 0);
}

// Beside another decoded operand, the left one would take too many registers.
static bool is_staged(const Plan *plan, const Side *side) {
    return is_decoded(plan, side) && is_decoded(plan, &plan->sides[1]);
}

static int64_t decoded_bytes(const Plan *plan, int64_t depth) {
    int64_t bytes = 0;
    for (const Side *side = plan->sides; side < plan->sides + 2; side++)
        if (is_staged(plan, side))
            bytes += round_up(side->tile->type.shape[1 - side->k_axis] * depth * 2, 1024) + 1024;
    return bytes;
}

// The longest parts that cut no block and fit.
static const char *choose_depth(Grid *grid, Plan *plan) {
    int64_t whole = plan->sides[0].tile->type.shape[1];
    int64_t used = shared_bytes_needed(grid);
    int64_t room = grid->target->shared_bytes - used;
    const char *obstacle = "its scale blocks are too short along K";
    plan->depth = 0;
    for (int64_t parts = 1; parts <= MOST_PARTS; parts++) {
        int64_t depth = whole / parts;
        if (whole % parts || (parts > 1 && depth < SHORTEST_PART) ||
            !respects_blocks(&plan->sides[0], depth) || !respects_blocks(&plan->sides[1], depth))
            continue;
        int64_t bytes = decoded_bytes(plan, depth);
        if (bytes > 0 && bytes > room) {
            obstacle = "shared memory has no room for the decoded operands";
            plan->lacking = bytes - room;
            continue;
        }
        plan->depth = depth;
        plan->overlaps = 2 * bytes + (LOAD_STAGES - 1) * used <= room;
        if (bytes == 0 || depth <= LONGEST_DECODED)
            break;
    }
    return plan->depth ? NULL : obstacle;
}

static const char *choose(Grid *grid, const Op *product, Plan *plan) {
    Value *const *args = product->args;
    *plan = (Plan){.sides = {side_of(args[0], args[1], 1), side_of(args[2], args[3], 0)}};
    bool native = has_instruction(grid, args[0]->type.element, args[2]->type.element);
    if (native && suits_outside(&plan->sides[0]) && suits_outside(&plan->sides[1]) &&
        !choose_depth(grid, plan))
        return NULL;
    Plan decoding = *plan;
    const char *obstacle = place_scales(grid, product, &decoding);
    obstacle = obstacle ? obstacle : choose_depth(grid, &decoding);
    if (!obstacle) {
        *plan = decoding;
        return NULL;
    }
    plan->lacking = decoding.lacking;
    return native ? choose_depth(grid, plan) : obstacle;
}

static const char *describe(const Grid *grid, const Plan *plan, const Side *side) {
    Text text = {.arena = grid->arena};
    text_add(&text, element_name(side->tile->type.element));
    if (is_decoded(plan, side))
        text_format(&text, " %s to %s", side->inside ? "scaled and decoded" : "decoded",
                    element_name(plan->half));
    return text_string(&text);
}

static bool is_outside(const Side *side) {
    return side->scales && !side->inside;
}

static void explain(Grid *grid, const Op *product, const Plan *plan) {
    bool outside = is_outside(&plan->sides[0]) || is_outside(&plan->sides[1]);
    CHOSE(grid, product, "scaled product on tensor cores: %s by %s, in parts of %lld along K%s",
          describe(grid, plan, &plan->sides[0]), describe(grid, plan, &plan->sides[1]),
          (long long)plan->depth, outside ? ", each scaled and added in f32" : "");
}

// ---- Rewriting

static Value *build_extract(Builder *builder, Value *tile, int axis, int64_t start,
                            int64_t extent) {
    int64_t shape[] = {tile->type.shape[0], tile->type.shape[1]};
    int64_t starts[2] = {0};
    shape[axis] = extent;
    starts[axis] = start;
    Arena *arena = builder->kernel->arena;
    Value *part =
        build_value(builder, OP_EXTRACT, tile_type(arena, tile->type.element, 2, shape), 1, &tile);
    part->op->attr.list = int_list(arena, 2, starts);
    return part;
}

// What was loaded is loaded again, at the same point, so that the part can
// have the layout that its user wants without moving between threads.
Value *build_tile_part(Builder *builder, Value *tile, int axis, int64_t start, int64_t extent) {
    Op *op = tile->op;
    if (defined_by(tile, OP_TRANSPOSE))
        return build_transpose(builder,
                               build_tile_part(builder, op->args[0], 1 - axis, start, extent));
    if (defined_by(tile, OP_CAST))
        return build_cast(builder, build_tile_part(builder, op->args[0], axis, start, extent),
                          tile->type.element);
    bool whole = extent == tile->type.shape[axis];
    if (defined_by(tile, OP_LOAD) && !(whole && only_user(tile))) {
        Builder there = builder_before(builder->kernel, op);
        Value *view = whole ? op->args[0] : build_range(&there, op->args[0], axis, start, extent);
        Value *part = build_load(&there, view);
        part->name = tile->name;
        if (op->arg_count > 1)
            op_add_arg(builder->kernel, part->op, op->args[1]);
        return part;
    }
    return whole ? tile : build_extract(builder, tile, axis, start, extent);
}

static Value *build_scales(Builder *builder, const Side *side, int64_t start, int64_t depth) {
    if (side->is_half && side->scales->type.shape[side->k_axis] == 1)
        return build_cast(builder, side->scales, ELEMENT_F32);
    Value *part = build_tile_part(builder, side->scales, side->k_axis, start / side->block,
                                  divide_up(depth, side->block));
    return build_cast(builder, part, ELEMENT_F32);
}

// Each entry covers a block of `shape`.
static Value *build_repeated(Builder *builder, Value *tile, const int64_t *shape) {
    int64_t entries[4];
    int64_t blocks[4];
    int rank = 0;
    for (int axis = 0; axis < 2; axis++) {
        int64_t count = tile->type.shape[axis];
        if (count > 1) {
            entries[rank] = count;
            blocks[rank++] = count;
        }
        if (count == 1 || count < shape[axis]) {
            entries[rank] = 1;
            blocks[rank++] = shape[axis] / count;
        }
    }
    tile = build_broadcast(builder, build_reshape(builder, tile, rank, entries), rank, blocks);
    return build_reshape(builder, tile, 2, shape);
}

static Value *build_decoded(Builder *builder, Value *tile, Value *scales, Element half) {
    Value *wide = build_cast(builder, tile, ELEMENT_F32);
    if (scales)
        wide = build_binary(builder, ARITH_MUL, wide,
                            build_repeated(builder, scales, tile->type.shape));
    return build_cast(builder, wide, half);
}

// An operand from memory is decoded as it lies there, in long runs, into a shared tile that lies
// the same way.
static Value *decode(Grid *grid, Builder *builder, Value *tile, Value *scales, const Plan *plan) {
    if (defined_by(tile, OP_TRANSPOSE)) {
        Value *turned = scales ? build_transpose(builder, scales) : NULL;
        return build_transpose(builder, decode(grid, builder, tile->op->args[0], turned, plan));
    }
    Value *decoded = build_decoded(builder, tile, scales, plan->half);
    const Op *load = defined_by(tile, OP_LOAD);
    if (!load)
        return decoded;
    Value *staged = build_shared_tile(builder, decoded->type, "decoded");
    if (contiguous_axis(grid, load->args[0]) == 0)
        orient_shared_tile(staged->op, 0);
    staged->op->attr.lingers = plan->overlaps;
    build_store(builder, staged, decoded);
    return build_load(builder, staged);
}

static Value *build_part_product(Grid *grid, Builder *builder, const Plan *plan, Type type,
                                 int64_t start) {
    Value *operands[2];
    for (int i = 0; i < 2; i++) {
        const Side *side = &plan->sides[i];
        operands[i] = build_tile_part(builder, side->tile, side->k_axis, start, plan->depth);
        Value *scales = side->inside ? build_scales(builder, side, start, plan->depth) : NULL;
        if (is_staged(plan, side))
            operands[i] = decode(grid, builder, operands[i], scales, plan);
        else if (is_decoded(plan, side))
            operands[i] = build_decoded(builder, operands[i], scales, plan->half);
    }
    type.element = element_widened(operands[0]->type.element);
    return build_cast(builder, build_value(builder, OP_GEMM, type, 2, operands), ELEMENT_F32);
}

// The two sides' scales meet before they are repeated, so that each sum costs one multiply-add.
static Value *build_factor(Builder *builder, const Plan *plan, Type type, int64_t start) {
    Value *scales[2] = {0};
    for (int i = 0; i < 2; i++)
        if (is_outside(&plan->sides[i]))
            scales[i] = build_scales(builder, &plan->sides[i], start, plan->depth);
    Value *factor = scales[0] ? scales[0] : scales[1];
    if (scales[0] && scales[1]) {
        int64_t shape[] = {scales[0]->type.shape[0], scales[1]->type.shape[1]};
        Value *rows = build_broadcast(builder, scales[0], 2, shape);
        Value *columns = build_broadcast(builder, scales[1], 2, shape);
        factor = build_binary(builder, ARITH_MUL, rows, columns);
    }
    return factor ? build_repeated(builder, factor, type.shape) : NULL;
}

static Value *add_part(Builder *builder, Value *total, Value *part, Value *factor) {
    if (total && factor)
        return build_arith(builder, ARITH_FMA, (Value *[]){part, factor, total});
    if (factor)
        return build_binary(builder, ARITH_MUL, part, factor);
    return total ? build_binary(builder, ARITH_ADD, total, part) : part;
}

Op *sum_with(const Op *product) {
    Op *sum = only_user(product->result);
    bool joins = sum && sum->kind == OP_ARITH && sum->attr.arith == ARITH_ADD &&
                 sum->parent == product->parent;
    return joins ? sum : NULL;
}

void replace_product(Op *product, Op *sum, Value *total) {
    Value *old = sum ? sum->result : product->result;
    total->name = old->name;
    replace_uses(old, total);
    if (sum)
        op_erase(sum);
    op_erase(product);
}

static void rewrite(Grid *grid, Op *product, const Plan *plan) {
    Op *sum = sum_with(product);
    Builder builder = builder_before(grid->kernel, sum ? sum : product);
    builder.location = product->location;
    Type type = product->result->type;
    Value *total = sum ? sum->args[sum->args[0] == product->result] : NULL;
    for (int64_t start = 0; start < product->args[0]->type.shape[1]; start += plan->depth) {
        Value *part = build_part_product(grid, &builder, plan, type, start);
        total = add_part(&builder, total, part, build_factor(&builder, plan, type, start));
    }
    replace_product(product, sum, total);
}

void decode_whole(Grid *grid, Op *product) {
    Value *const *args = product->args;
    Plan plan = {.sides = {side_of(args[0], args[1], 1), side_of(args[2], args[3], 0)}};
    if (place_scales(grid, product, &plan) || is_outside(&plan.sides[0]) ||
        is_outside(&plan.sides[1])) {
        REFUSED(grid, product, "the operands are not hoisted: 16 bits cannot hold them, scaled");
        return;
    }
    Builder builder = builder_before(grid->kernel, product);
    Value *operands[2];
    for (int i = 0; i < 2; i++) {
        const Side *side = &plan.sides[i];
        Value *scales = side->scales ? build_cast(&builder, side->scales, ELEMENT_F32) : NULL;
        operands[i] = is_decoded(&plan, side)
                          ? build_decoded(&builder, side->tile, scales, plan.half)
                          : side->tile;
    }
    replace_product(product, NULL,
                    build_value(&builder, OP_GEMM, product->result->type, 2, operands));
}

// ---- Halves. Where registers cannot hold a total and a part of its size, half a part may fit.

static bool is_in_shared(const Value *tile) {
    while (defined_by(tile, OP_TRANSPOSE))
        tile = tile->op->args[0];
    return defined_by(tile, OP_LOAD) && tile->op->args[0]->type.space == SPACE_SHARED;
}

// The result's axis to cut, or NO_AXIS. Both halves read the other side, which must cost nothing.
static int axis_to_halve(const Grid *grid, const Op *product, const Plan *plan) {
    const int64_t *shape = product->result->type.shape;
    int axis = shape[1] >= shape[0];
    const Side *other = &plan->sides[1 - axis];
    int64_t scales = product->args[2 * axis + 1]->type.shape[axis];
    bool helps = is_crowded(grid, product) && sum_with(product) &&
                 (is_outside(&plan->sides[0]) || is_outside(&plan->sides[1]));
    bool divides = shape[axis] % (2L * SHORTEST_HALF) == 0 && (scales == 1 || scales % 2 == 0);
    return helps && divides && is_in_shared(other->tile) && !is_decoded(plan, other) ? axis
                                                                                     : NO_AXIS;
}

static void halve(Grid *grid, Op *product, int axis, OpList *products) {
    Op *sum = sum_with(product);
    Builder builder = builder_before(grid->kernel, sum);
    builder.location = product->location;
    Value *before = sum->args[sum->args[0] == product->result];
    Value *total = before;
    int64_t extent = total->type.shape[axis] / 2;
    int each_side = product->arg_count / 2;
    for (int64_t half = 0; half < 2; half++) {
        Value *args[4] = {0};
        for (int i = 0; i < product->arg_count; i++)
            args[i] = product->args[i];
        for (int i = each_side * axis; i < each_side * (axis + 1); i++) {
            int64_t count = args[i]->type.shape[axis] / 2;
            args[i] =
                count ? build_tile_part(&builder, args[i], axis, half * count, count) : args[i];
        }
        Value *start = build_extract(&builder, before, axis, half * extent, extent);
        Value *part = build_value(&builder, product->kind, start->type, product->arg_count, args);
        PUSH(grid->arena, products, part->op);
        part = build_binary(&builder, ARITH_ADD, start, part);
        total = build_value(&builder, OP_INSERT, total->type, VALUES(total, part));
        total->op->attr.list = start->op->attr.list;
    }
    CHOSE(grid, product, "%s in two halves of %lld %s, to fit the registers",
          each_side == 2 ? "scaled" : "summed", (long long)extent, axis ? "columns" : "rows");
    replace_product(product, sum, total);
}

// A plain product of 8-bit floats holds a total and a part too, since its sums must move to f32.
static void halve_promoted_products(Grid *grid) {
    OpList products = collect_ops(grid->arena, grid->body, OP_GEMM);
    for (int i = 0, written = products.count; i < written; i++) {
        Op *product = products.items[i];
        Value *a = product->args[0];
        Value *b = product->args[1];
        const int64_t *shape = product->result->type.shape;
        int axis = shape[1] >= shape[0];
        if (needs_promotion(grid, product) && is_crowded(grid, product) && sum_with(product) &&
            has_instruction(grid, a->type.element, b->type.element) && is_in_shared(a) &&
            is_in_shared(b) && shape[axis] % (2L * SHORTEST_HALF) == 0)
            halve(grid, product, axis, &products);
    }
}

void select_scaled_products(Grid *grid) {
    halve_promoted_products(grid);
    OpList products = collect_ops(grid->arena, grid->body, OP_GEMM_SCALED);
    int written = products.count; // the rest are halves
    for (int i = 0; i < products.count; i++) {
        Op *product = products.items[i];
        Plan plan;
        const char *obstacle = choose(grid, product, &plan);
        int axis = obstacle || i >= written ? NO_AXIS : axis_to_halve(grid, product, &plan);
        if (obstacle) {
            REFUSED(grid, product, "scaled product in scalar f32 code: %s", obstacle);
            if (has_little_shared_memory(grid->target))
                grid->kernel->shared_excess = max_int(grid->kernel->shared_excess, plan.lacking);
        } else if (axis != NO_AXIS) {
            halve(grid, product, axis, &products);
        } else {
            plan.sides[0].is_half = plan.sides[1].is_half = i >= written;
            explain(grid, product, &plan);
            rewrite(grid, product, &plan);
        }
    }
}
