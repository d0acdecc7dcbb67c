// Random products: every type, transposition and place for an operand, alone, chained and in loops.
#include "generator.h"

typedef struct {
    Element left, right;
    bool are_scaled;
} OperandTypes;

// One operand, and the tile that holds it if it has one.
typedef struct {
    Element element;
    Shape stored;
    bool transposed;
    Variable *tile; // of the stored shape, or larger
    bool is_loaded;
    bool is_refilled; // after the product, for the next step
} Operand;

static OperandTypes operand_types(Generator *gen, int depth) {
    Element element = ONE_OF(gen, Element, ELEMENT_F16, ELEMENT_BF16);
    if (chance(gen, 10))
        return (OperandTypes){
            element, ONE_OF(gen, Element, ELEMENT_U4, ELEMENT_I4, ELEMENT_U8, ELEMENT_I8), false};
    int kind = draw(gen, 100);
    if (kind < (gen->aligned ? 4 : 25))
        element = ONE_OF(gen, Element, ELEMENT_F32, ELEMENT_F32, ELEMENT_F64, ELEMENT_F64,
                         ELEMENT_I4, ELEMENT_U4, ELEMENT_E2M1, ELEMENT_E3M2, ELEMENT_E2M3);
    else if (kind >= (gen->aligned ? 75 : 60))
        element = gen->aligned && depth % 32 != 0
                      ? ELEMENT_TF32
                      : ONE_OF(gen, Element, ELEMENT_TF32, ELEMENT_I8, ELEMENT_I8, ELEMENT_U8,
                               ELEMENT_E4M3, ELEMENT_E4M3, ELEMENT_E5M2);
    if (element == ELEMENT_E4M3 || element == ELEMENT_E5M2)
        return (OperandTypes){element, ONE_OF(gen, Element, ELEMENT_E4M3, ELEMENT_E5M2), false};
    return (OperandTypes){element, element, false};
}

static OperandTypes scaled_types(Generator *gen) {
    static const Element elements[] = {ELEMENT_E4M3, ELEMENT_E4M3, ELEMENT_E4M3, ELEMENT_E5M2,
                                       ELEMENT_E2M1, ELEMENT_E2M1, ELEMENT_E3M2, ELEMENT_BF16,
                                       ELEMENT_BF16, ELEMENT_F16,  ELEMENT_I4,   ELEMENT_I8,
                                       ELEMENT_F32};
    Element left = chance(gen, 20) ? ELEMENT_BF16 : elements[draw(gen, COUNT_OF(elements))];
    return (OperandTypes){left, chance(gen, 40) ? left : elements[draw(gen, COUNT_OF(elements))],
                          true};
}

// Operands are likeliest to be stored with the summed axis innermost, which every type allows.
static Operand plan_operand(Generator *gen, Element element, Shape shape, bool is_right) {
    int unusual = element_bits(element) == 16 || !gen->aligned ? 35 : 10;
    bool transposed = chance(gen, unusual) != is_right;
    return (Operand){element, transposed ? shape_transposed(shape) : shape, transposed, NULL, false,
                     false};
}

static Expr operand_source(Generator *gen, const Operand *operand, int depth) {
    Shape shape = operand->tile ? operand->tile->shape : operand->stored;
    Expr value = chance(gen, gen->aligned ? 93 : 60) ? tensor_read(gen, operand->element, shape)
                                                     : any_value(gen, shape, depth);
    return converted(gen, narrowed(gen, value, OPERAND_BOUND), operand->element);
}

// Part of a tile that something else fills and may use in another way, or NULL.
static const Variable *borrowed_tile(Generator *gen, const Operand *operand) {
    const Variable *other = pick_variable(gen, &operand->stored, false);
    bool suits = other && other->element == operand->element && other->shape.rank >= 2 &&
                 other->bound <= OPERAND_BOUND;
    return suits ? other : NULL;
}

static Expr operand_value(Generator *gen, const Operand *operand, int depth) {
    const Variable *tile = operand->tile;
    if (!tile && chance(gen, 40))
        tile = borrowed_tile(gen, operand);
    Expr value = tile ? (Expr){part_of(gen, tile->name, tile->shape, operand->stored, false),
                               tile->element, tile->bound}
                      : operand_source(gen, operand, depth);
    if (operand->transposed)
        value.text = FORMAT("transpose(%s)", value.text);
    return value;
}

static Expr plain_product(Generator *gen, Expr left, Expr right, int depth) {
    Element element = left.element == ELEMENT_F64      ? ELEMENT_F64
                      : element_is_float(left.element) ? ELEMENT_F32
                                                       : ELEMENT_I32;
    return (Expr){FORMAT("gemm(%s, %s)", left.text, right.text), element,
                  left.bound * right.bound * depth};
}

static Expr product_as_sum(Generator *gen, Expr left, Expr right, Shape shape, int depth) {
    int rows = shape.extents[0];
    int columns = shape.extents[1];
    const char *terms = chance(gen, 50)
                            ? FORMAT("(%s)[:, :, none] * (%s), 1", left.text, right.text)
                            : FORMAT("transpose(%s) * (%s)[:, none], 2", right.text, left.text);
    return (Expr){FORMAT("reshape(reduce_sum(%s), %d, %d)", terms, rows, columns), ELEMENT_F32,
                  left.bound * right.bound * depth};
}

static int any_divisor(Generator *gen, int extent) {
    int divisor = ONE_OF(gen, int, 1, 1, 2, 3, 4, extent, extent, extent / 32 + (extent < 32));
    return extent % divisor == 0 ? divisor : 1;
}

// As the microscaled formats have them: for each row, and each 16 or 32 along K.
static const char *block_scales(Generator *gen, Shape operand, bool is_right, int block) {
    int depth = operand.extents[!is_right];
    Expr scales = tensor_read(gen, block == 32 ? ELEMENT_E8M0 : ELEMENT_E4M3,
                              MATRIX(operand.extents[is_right], depth / block));
    scales = narrowed(gen, scales, OPERAND_BOUND);
    return is_right ? FORMAT("transpose(%s)", scales.text) : scales.text;
}

static const char *scales_for(Generator *gen, Shape operand, bool is_right) {
    if (gen->aligned && operand.extents[!is_right] % 16 == 0 && chance(gen, 55))
        return block_scales(gen, operand, is_right,
                            operand.extents[!is_right] % 32 == 0 && chance(gen, 75) ? 32 : 16);
    if (chance(gen, 20))
        return chance(gen, 30) ? "1.0"
                               : scalar_parameter(gen, ELEMENT_F32, draw_between(gen, 1, 2));
    Shape shape = MATRIX(any_divisor(gen, operand.extents[0]), 0);
    shape.extents[1] = any_divisor(gen, operand.extents[1]);
    Expr scales = tensor_read(gen, ONE_OF(gen, Element, ELEMENT_F32, ELEMENT_E8M0), shape);
    return narrowed(gen, scales, OPERAND_BOUND).text;
}

static Shape used_shape(const Operand *operand) {
    return operand->transposed ? shape_transposed(operand->stored) : operand->stored;
}

// Weights that the program decodes itself, with a zero point and a scale for each row or column.
static Expr decoded(Generator *gen, Expr codes, Shape shape, Element half) {
    shape.extents[chance(gen, 20)] = 1;
    Element zero = ONE_OF(gen, Element, ELEMENT_U4, ELEMENT_U8, ELEMENT_I8, half);
    Expr zeros = tensor_read(gen, zero, shape_transposed(shape));
    zeros = narrowed(gen, zeros, OPERAND_BOUND);
    Expr scales = narrowed(gen, tensor_read(gen, half, shape_transposed(shape)), OPERAND_BOUND);
    return (Expr){FORMAT("(%s)((%s-transpose(%s))*transpose(%s))", element_name(half), codes.text,
                         zeros.text, scales.text),
                  half, (codes.bound + zeros.bound) * scales.bound};
}

// Mostly, narrow floats get one block for both sides, as the block-scaled instructions want; or 0.
static int native_block(Generator *gen, Element left, Element right, int depth) {
    if (!element_is_float(left) || !element_is_float(right) || element_bits(left) > 8 ||
        element_bits(right) > 8 || depth % 32 != 0 || chance(gen, 20))
        return 0;
    return left == ELEMENT_E2M1 && right == ELEMENT_E2M1 && chance(gen, 50) ? 16 : 32;
}

static Expr product_of(Generator *gen, const Operand *left, const Operand *right, bool scaled,
                       int depth) {
    int inner = used_shape(left).extents[1];
    Expr a = operand_value(gen, left, depth);
    Expr b = operand_value(gen, right, depth);
    if (!scaled && element_bits(left->element) > element_bits(right->element))
        b = decoded(gen, b, used_shape(right), left->element);
    Shape shape = MATRIX(used_shape(left).extents[0], used_shape(right).extents[1]);
    if (!scaled && element_bits(a.element) == 16 && inner >= 256 &&
        shape.extents[0] * shape.extents[1] <= 128 && chance(gen, 50))
        return product_as_sum(gen, a, b, shape, inner);
    if (!scaled)
        return plain_product(gen, a, b, inner);
    int block = native_block(gen, left->element, right->element, inner);
    const char *a_scales = block ? block_scales(gen, used_shape(left), false, block)
                                 : scales_for(gen, used_shape(left), false);
    const char *b_scales = block ? block_scales(gen, used_shape(right), true, block)
                                 : scales_for(gen, used_shape(right), true);
    return (Expr){FORMAT("gemm_blockscaled(%s, %s, %s, %s)", a.text, a_scales, b.text, b_scales),
                  ELEMENT_F32, a.bound * b.bound * OPERAND_BOUND * OPERAND_BOUND * inner};
}

Expr product_value(Generator *gen, Shape shape, int depth) {
    int inner = gen->palette[2];
    OperandTypes types = chance(gen, 20) ? scaled_types(gen) : operand_types(gen, inner);
    Operand left = plan_operand(gen, types.left, MATRIX(shape.extents[0], inner), false);
    Operand right = plan_operand(gen, types.right, MATRIX(inner, shape.extents[1]), true);
    return product_of(gen, &left, &right, types.are_scaled, depth);
}

// ---- Statements

// In equal parts along one axis, like the pages of a cache.
static void fill_in_parts(Generator *gen, const Operand *operand) {
    const Variable *tile = operand->tile;
    int axis = chance(gen, 20);
    int parts = ONE_OF(gen, int, 2, 2, 4);
    parts = tile->shape.extents[axis] % parts ? 1 : parts;
    Operand part = {.element = operand->element, .stored = tile->shape};
    int extent = part.stored.extents[axis] /= parts;
    Counter counter = {fresh_name(gen, "p"), parts};
    PUSH(gen->arena, &gen->counters, counter);
    add_line(gen, "for (%s : %d) %s[%s%s*%d +: %d] = %s;", counter.name, parts, tile->name,
             axis ? ":, " : "", counter.name, extent, extent, operand_source(gen, &part, 1).text);
    gen->counters.count--;
}

static void load_operand(Generator *gen, Operand *operand) {
    if (!operand->tile || operand->is_loaded)
        return;
    if (chance(gen, 4))
        parallel_fill(gen, operand->tile, false);
    else if (chance(gen, 10))
        fill_in_parts(gen, operand);
    else
        add_line(gen, "%s = %s;", operand->tile->name, operand_source(gen, operand, 1).text);
    enter_scope(gen, operand->tile);
    operand->is_loaded = true;
}

// Most operands get a tile. Some of those are loaded here, once for the whole loop.
static Operand place_operand(Generator *gen, Element element, Shape shape, bool is_right) {
    Operand operand = plan_operand(gen, element, shape, is_right);
    int kind = draw(gen, 100);
    Shape room = operand.stored;
    if (chance(gen, 10))
        room.extents[draw(gen, 2)] *= 2;
    else if (chance(gen, 4))
        room = (Shape){3, {2, room.extents[0], room.extents[1]}};
    if (kind < 25 || (kind < 90 && !claim_shared(gen, element, room)))
        return operand;
    operand.tile =
        new_variable(gen, kind < 90 ? IN_SHARED : IN_FRAGMENT, element, room, OPERAND_BOUND);
    operand.tile->is_operand = true;
    add_declaration(gen, operand.tile, NULL);
    if (chance(gen, 20)) {
        load_operand(gen, &operand);
        operand.is_refilled = chance(gen, 35);
    }
    return operand;
}

static Variable *declare_sum(Generator *gen, Element operands, Shape shape) {
    Expr sample = {"", operands, 0};
    Element element = plain_product(gen, sample, sample, 0).element;
    Variable *sum = new_variable(gen, IN_FRAGMENT, element, shape, 0);
    make_accumulator(sum);
    add_declaration(gen, sum,
                    chance(gen, 85) ? "0" : narrowed(gen, broadcast_value(gen, shape, 0), 16).text);
    enter_scope(gen, sum);
    return sum;
}

static const Variable *declare_tops(Generator *gen, int rows) {
    Variable *tops = new_variable(gen, IN_FRAGMENT, ELEMENT_F32, MATRIX(rows, 1), SUM_BOUND);
    tops->read_only = true;
    add_declaration(gen, tops, "-9");
    enter_scope(gen, tops);
    return tops;
}

static void accumulate(Generator *gen, Variable *sum, Expr product) {
    int kind = draw(gen, 100);
    if (kind < 14 && sum->room > 1024 * gen->trips) {
        // Only a factor of 0, 1 or -1 keeps the sum within its bound.
        Shape rows = MATRIX(sum->shape.extents[0], 1);
        Expr factor = converted(gen, narrowed(gen, any_value(gen, rows, 1), 1), sum->element);
        product = narrowed(gen, product, sum->room / gen->trips / 2);
        sum->room -= product.bound * gen->trips;
        add_line(gen, "%s = %s*%s+%s;", sum->name, sum->name, factor.text, product.text);
    } else if (kind < 20) {
        add_to(gen, sum, sum->name,
               arithmetic_of(gen, product, "*", broadcast_value(gen, sum->shape, 0)));
    } else {
        add_to(gen, sum, sum->name, product);
    }
}

// The first product's result, perhaps reworked, is an operand of a second. `tops` is NULL, or keeps
// the largest value of each row from step to step.
static Expr chained(Generator *gen, Expr first, Shape shape, Operand *next, const Variable *tops) {
    Variable *middle = new_variable(gen, IN_FRAGMENT, first.element, shape, SUM_BOUND);
    middle->is_operand = true;
    add_declaration(gen, middle, narrowed(gen, first, SUM_BOUND).text);
    enter_scope(gen, middle);
    if (chance(gen, 40))
        mask_statement(gen, middle);
    if (chance(gen, 30))
        some_statements(gen, 0, 1);
    Expr left = {middle->name, middle->element, middle->bound};
    if (tops) {
        add_line(gen, "%s = max(%s, reduce_max(%s, 1));", tops->name, tops->name, left.text);
        left = arithmetic_of(gen, left, "-", (Expr){tops->name, tops->element, tops->bound});
    } else if (chance(gen, 30))
        left = (Expr){FORMAT("(%s - reduce_max(%s, 1))", left.text, left.text), left.element,
                      2 * left.bound};
    left = converted(gen, narrowed(gen, left, OPERAND_BOUND), next->element);
    load_operand(gen, next);
    return plain_product(gen, left, operand_value(gen, next, 0), shape.extents[1]);
}

static void refill_operand(Generator *gen, const Operand *operand) {
    if (operand->is_refilled)
        add_line(gen, "%s = %s;", operand->tile->name, operand_source(gen, operand, 1).text);
}

void product_statement(Generator *gen) {
    int rows = gen->palette[0];
    int columns = gen->palette[1];
    int inner = gen->palette[2];
    OperandTypes types = chance(gen, 15) ? scaled_types(gen) : operand_types(gen, inner);
    Operand left = place_operand(gen, types.left, MATRIX(rows, inner), false);
    Operand right = place_operand(gen, types.right, MATRIX(inner, columns), true);
    bool chains = chance(gen, columns % 16 == 0 ? 35 : 15);
    Operand next = chains ? place_operand(gen, types.left, MATRIX(columns, inner), true) : right;
    Variable *sum = declare_sum(gen, types.are_scaled && !chains ? ELEMENT_F32 : types.left,
                                MATRIX(rows, chains ? inner : columns));

    const Variable *tops = chains && chance(gen, 40) ? declare_tops(gen, rows) : NULL;
    bool has_sibling = !chains && chance(gen, 20);
    Operand sibling =
        has_sibling ? place_operand(gen, types.right, MATRIX(inner, columns), true) : right;
    Variable *sibling_sum =
        has_sibling && chance(gen, 50)
            ? declare_sum(gen, types.are_scaled && !chains ? ELEMENT_F32 : types.left, sum->shape)
            : sum;

    bool loops = chance(gen, 85);
    Scope loop = loops ? open_loop(gen, 85) : begin_variables(gen);
    bool guarded = loops && chance(gen, 15);
    Scope branch = guarded ? open_branch(gen) : loop;
    load_operand(gen, &left);
    load_operand(gen, &right);
    if (chains && chance(gen, 70))
        load_operand(gen, &next);
    if (chance(gen, 20))
        some_statements(gen, 1, 1);
    Expr product = product_of(gen, &left, &right, types.are_scaled, 1);
    if (!chains && chance(gen, 10))
        product = arithmetic_of(gen, product, chance(gen, 50) ? "+" : "-",
                                product_of(gen, &left, &right, types.are_scaled, 1));
    accumulate(gen, sum,
               chains ? chained(gen, product, MATRIX(rows, columns), &next, tops) : product);
    if (has_sibling) {
        load_operand(gen, &sibling);
        accumulate(gen, sibling_sum, product_of(gen, &left, &sibling, types.are_scaled, 1));
    }
    if (gen->fast_math && sum->element == ELEMENT_F32 && chance(gen, 50)) {
        const char *total = tensor_tiled(gen, sum->element, sum->shape);
        add_line(gen, "atomic_add(%s, (i32)%s%%5);", total, sum->name);
    }
    refill_operand(gen, &left);
    refill_operand(gen, &right);
    if (chance(gen, 20))
        some_statements(gen, 1, 1);
    if (guarded)
        close_block(gen, branch);
    if (loops)
        close_block(gen, loop);
}
