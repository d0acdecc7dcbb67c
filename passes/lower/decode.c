// Converts narrow elements to a 16-bit float two at a time, and shifts and scales them in that type
// where the zero point and the scale fit it. The product of two such values is exact in f32, so
// rounding it once gives the bits that the general path does, for a fraction of the instructions.
#include "passes/lower/lower.h"

enum { BOTH_HALVES = 0x10001 }; // times 16 bits, gives them twice

enum { NIBBLES_IN_HALF = 4 };

// (codes - zeros) * scales
typedef struct {
    Value *codes;  // from packed registers; NULL if the tile is not such a conversion
    Value *zeros;  // small integers, as i32 or f32; or NULL
    Value *scales; // f32, or NULL
} Decoding;

static const Op *deferred_op(const Lowering *self, const Value *tile, OpKind kind) {
    return self->tiles[tile->id].deferred ? defined_by(tile, kind) : NULL;
}

static bool is_coded(Element element) {
    return element_bits(element) == 4 || element == ELEMENT_I8 || element == ELEMENT_U8 ||
           element == ELEMENT_E4M3 || element == ELEMENT_E5M2;
}

// The operand, if a tile is only that one's registers under other names; or NULL.
static const Value *renamed(const Lowering *self, const Value *tile) {
    bool renames = deferred_op(self, tile, OP_RESHAPE) || deferred_op(self, tile, OP_TRANSPOSE) ||
                   deferred_op(self, tile, OP_CONVERT);
    return renames && tile->op->args[0]->layout ? tile->op->args[0] : NULL;
}

// Where a tile's elements are stored, and how far apart those of each of its pairs.
typedef struct {
    Registers registers;
    const Op *reordering; // the `convert` on the way there, or NULL
    int64_t gap;
} Storage;

static Storage storage_of(const Lowering *self, const Value *tile) {
    Storage storage = {.gap = 1};
    for (; renamed(self, tile); tile = renamed(self, tile)) {
        if (tile->op->kind != OP_CONVERT)
            continue;
        const Digit *first = tile->layout->digits[OWNER_REGISTER].items;
        if (storage.reordering || !first)
            return (Storage){0};
        storage.reordering = tile->op;
        storage.gap = layout_register_at(renamed(self, tile)->layout, first->axis, first->stride);
    }
    storage.registers = self->tiles[tile->id].registers;
    return storage;
}

static Value *codes_behind(const Lowering *self, const Value *tile) {
    const Op *cast = deferred_op(self, tile, OP_CAST);
    if (!cast || !is_coded(cast->args[0]->type.element))
        return NULL;
    Storage storage = storage_of(self, cast->args[0]);
    bool is_paired = storage.gap == 1 ? storage.registers.per_word > 1
                                      : storage.gap == NIBBLES_IN_HALF &&
                                            storage.registers.per_word == 2 * NIBBLES_IN_HALF;
    return is_paired ? cast->args[0] : NULL;
}

// The type that a tile's values were converted from, or its own.
static Element origin_of(const Value *tile) {
    while (defined_by(tile, OP_BROADCAST) || defined_by(tile, OP_RESHAPE) ||
           defined_by(tile, OP_TRANSPOSE))
        tile = tile->op->args[0];
    return (defined_by(tile, OP_CAST) ? tile->op->args[0] : tile)->type.element;
}

// Whether they are whole numbers that an integer type holds.
static bool lie_within(const Value *zeros, Element range) {
    const Op *splat = defined_by(zeros, OP_BROADCAST);
    const Op *constant = splat ? defined_by(splat->args[0], OP_CONSTANT) : NULL;
    if (!constant)
        return origin_of(zeros) == ELEMENT_U4 || origin_of(zeros) == range;
    double value = scalar_to_double(constant->attr.value, zeros->type.element);
    int count = 1 << element_bits(range);
    int lowest = element_is_signed(range) ? -count / 2 : 0;
    return value >= lowest && value < lowest + count && value == (double)(int)value;
}

// Whether their distance from any code fits 8 bits of significand.
static bool are_zero_points(const Value *zeros, Element code) {
    return lie_within(zeros, element_bits(code) == 8 ? code : ELEMENT_U4) ||
           (code == ELEMENT_U4 && element_is_integer(origin_of(zeros)) &&
            element_bits(origin_of(zeros)) <= 8);
}

static Decoding match_unscaled(const Lowering *self, const Value *tile) {
    if (codes_behind(self, tile))
        return (Decoding){.codes = codes_behind(self, tile)};
    if (deferred_op(self, tile, OP_CAST))
        tile = tile->op->args[0];
    const Op *difference = deferred_op(self, tile, OP_ARITH);
    Value *codes = difference && difference->attr.arith == ARITH_SUB
                       ? codes_behind(self, difference->args[0])
                       : NULL;
    bool is_exact = codes && element_is_integer(codes->type.element) &&
                    (tile->type.element == ELEMENT_I32 || tile->type.element == ELEMENT_F32) &&
                    are_zero_points(difference->args[1], codes->type.element);
    return is_exact ? (Decoding){codes, difference->args[1], NULL} : (Decoding){0};
}

static Decoding match(const Lowering *self, const Value *tile) {
    Element half = tile->type.element;
    const Op *cast = deferred_op(self, tile, OP_CAST);
    if (!cast || (half != ELEMENT_F16 && half != ELEMENT_BF16))
        return (Decoding){0};
    const Op *product = deferred_op(self, cast->args[0], OP_ARITH);
    if (!product || product->attr.arith != ARITH_MUL ||
        product->result->type.element != ELEMENT_F32)
        return match_unscaled(self, tile);
    for (int i = 0; i < 2; i++) {
        Decoding decoding = match_unscaled(self, product->args[i]);
        decoding.scales = product->args[1 - i];
        if (decoding.codes && half_holds(half, origin_of(decoding.scales)))
            return decoding;
    }
    return (Decoding){0};
}

bool decodes_in_pairs(const Lowering *self, const Value *tile) {
    // Some pairs pass through subnormals.
    return !self->grid->target->flushes_subnormals && match(self, tile).codes != NULL;
}

// ---- Pairs of 16-bit floats, in a u32

static Value *call_for_pair(Lowering *self, Intrinsic intrinsic, IntList immediates, int count,
                            Value *const *args) {
    return lane_result(self, lane_call(self, intrinsic, immediates, count, args), ELEMENT_U32);
}

// Each digit of the selector names one of the two words' eight bytes. A constant word goes first:
// as the second, it would take the instruction's one immediate operand from the selector.
static Value *pick_bytes(Lowering *self, Value *low, Value *high, Value *selector) {
    return call_for_pair(self, INTRINSIC_PERMUTE, NO_IMMEDIATES,
                         VALUES(low, high, build_cast(&self->builder, selector, ELEMENT_U32)));
}

static Value *constant_pair(Lowering *self, Element half, double value) {
    return build_constant(&self->builder, ELEMENT_U32,
                          scalar_from_double(value, half) * BOTH_HALVES);
}

static Value *multiply_add(Lowering *self, Element half, Value *a, Value *b, Value *c) {
    return call_for_pair(self, INTRINSIC_FMA_PAIR, IMMEDIATES(half), VALUES(a, b, c));
}

static Value *multiply(Lowering *self, Element half, Value *a, Value *b) {
    return multiply_add(self, half, a, b, constant_pair(self, half, -0.0));
}

// The two codes of pair `index`, each at the bottom of a half, below the bits of `above`. A word
// may hold just that pair, and then bits 8 to 11 cost nothing.
static Value *spread_nibbles(Lowering *self, Storage codes, Value *word, Value *index,
                             int64_t above) {
    if (codes.registers.per_word == 2) {
        Value *spread =
            lane_by(self, ARITH_ADD, lane_by(self, ARITH_MUL, word, 0x1001), above * BOTH_HALVES);
        return lane_by(self, ARITH_AND, spread, (above | 0xf) * BOTH_HALVES);
    }
    if (codes.gap == NIBBLES_IN_HALF) { // two pairs share each mask, and `above` gives a byte
        Value *shift = lane_by(self, ARITH_MUL, lane_digit(self, index, 1, 2), 4);
        Value *shifted =
            lane_with(self, ARITH_SHR, word, build_cast(&self->builder, shift, ELEMENT_U32));
        return pick_bytes(
            self, build_constant(&self->builder, ELEMENT_U32, (uint64_t)above >> 8),
            lane_by(self, ARITH_AND, shifted, 0x0f0f0f0f),
            lane_step(self, lane_int(self, 0x0604), lane_digit(self, index, 2, 2), 0x0101));
    }
    Value *spread = pick_bytes(self, word, lane_by(self, ARITH_SHR, word, 4),
                               lane_step(self, lane_int(self, 0x4400), index, 0x1111));
    return lane_by(self, ARITH_OR, lane_by(self, ARITH_AND, spread, 0xfL * BOTH_HALVES),
                   above * BOTH_HALVES);
}

// One product puts a copy of the code where the wider type has its sign, and another where its
// exponent and significand meet. A second undoes the difference in bias.
static Value *decode_e2m1(Lowering *self, Element half, Value *nibbles) {
    Value *fields = NULL;
    if (half == ELEMENT_BF16) {
        fields = lane_by(self, ARITH_AND, lane_by(self, ARITH_MUL, nibbles, 0x1040),
                         0x81c0L * BOTH_HALVES);
    } else { // the copies would overlap
        Value *signs = lane_by(self, ARITH_AND, nibbles, 0x8L * BOTH_HALVES);
        fields = lane_with(self, ARITH_ADD, lane_by(self, ARITH_SHL, nibbles, 9),
                           lane_by(self, ARITH_MUL, signs, 0xe00));
    }
    return multiply(self, half, fields,
                    constant_pair(self, half, half == ELEMENT_F16 ? 0x1p14 : 0x1p126));
}

// Of a tile whose values, once converted, fit the type.
static Value *pair_of(Lowering *self, Element half, Value *tile, const Layout *layout, Value *reg,
                      double offset) {
    Value *values[2];
    for (int i = 0; i < 2; i++) {
        Value *element = element_of(self, tile, layout, lane_by(self, ARITH_ADD, reg, i));
        values[i] = build_cast(&self->builder, element, ELEMENT_F32);
        if (offset != 0)
            values[i] = lane_with(self, ARITH_ADD, values[i],
                                  build_constant(&self->builder, ELEMENT_F32,
                                                 scalar_from_double(offset, ELEMENT_F32)));
    }
    return call_for_pair(self, INTRINSIC_PACK, IMMEDIATES(half), 2, values);
}

static Value *negated(Lowering *self, Value *pair) {
    return lane_by(self, ARITH_XOR, pair, 0x8000L * BOTH_HALVES);
}

// The code becomes the last bits of a significand: `base + code`, times a power of two. One
// multiply-add removes that power, the base and the zero point. The base is 0, and the number
// subnormal, where its sum with the zero point would not fit the type.
static Value *decode_nibbles(Lowering *self, const Value *tile, Decoding decoding, Value *word,
                             Value *index, Value *reg) {
    Element half = tile->type.element;
    Storage codes = storage_of(self, decoding.codes);
    bool is_signed = element_is_signed(codes.registers.element);
    double base = half == ELEMENT_F16 ? 1024 : 128;
    double factor = 1;
    Value *biased = NULL;
    if (half == ELEMENT_F16 || is_signed) {
        base += is_signed ? 8 : 0;
        biased = lane_with(self, ARITH_XOR, spread_nibbles(self, codes, word, index, 0),
                           constant_pair(self, half, base));
    } else if (!decoding.zeros || lie_within(decoding.zeros, ELEMENT_U4)) {
        biased = spread_nibbles(self, codes, word, index, 0x0700);
        factor = 0x1p120;
    } else {
        biased = multiply(self, half, spread_nibbles(self, codes, word, index, 0),
                          constant_pair(self, half, 0x1p127));
        base = 0;
        factor = 0x1p6;
    }
    Value *bases = decoding.zeros ? pair_of(self, half, decoding.zeros, tile->layout, reg, base)
                                  : constant_pair(self, half, base);
    return multiply_add(self, half, biased, constant_pair(self, half, factor),
                        negated(self, bases));
}

// f16 has room for a byte after `base`. bf16 has room for seven bits, so the top one, which counts
// -128 in a signed byte, is added apart. Every step is exact.
static Value *decode_bytes(Lowering *self, const Value *tile, Decoding decoding, Value *word,
                           Value *index, Value *reg) {
    Element half = tile->type.element;
    bool is_signed = element_is_signed(decoding.codes->type.element);
    Value *selector = lane_step(self, lane_int(self, 0x0504), index, 0x0202);
    if (is_signed == (half == ELEMENT_F16))
        word = lane_by(self, ARITH_XOR, word, 0x80808080L);
    Value *above = build_constant(&self->builder, ELEMENT_U32, half == ELEMENT_F16 ? 0x64 : 0x43);
    Value *pair = pick_bytes(self, above, word, selector);
    Value *minus_one = constant_pair(self, half, -1);
    double base = is_signed ? 1152 : 1024;
    if (half == ELEMENT_BF16) {
        pair = multiply_add(self, half, lane_by(self, ARITH_AND, pair, 0xff80L * BOTH_HALVES),
                            minus_one, lane_by(self, ARITH_AND, pair, 0xff7fL * BOTH_HALVES));
        base = is_signed ? 0 : -128;
    }
    if (!decoding.zeros && base == 0)
        return pair;
    Value *bases = decoding.zeros ? pair_of(self, half, decoding.zeros, tile->layout, reg, base)
                                  : constant_pair(self, half, base);
    return multiply_add(self, half, bases, minus_one, pair);
}

static Value *decode_fp8(Lowering *self, Element from, Element half, Value *word, Value *index) {
    Builder *builder = &self->builder;
    Value *shift = build_cast(builder, lane_by(self, ARITH_MUL, index, 16), ELEMENT_U32);
    Value *pair = call_for_pair(self, INTRINSIC_UNPACK, IMMEDIATES(from),
                                VALUES(lane_with(self, ARITH_SHR, word, shift)));
    if (half == ELEMENT_F16)
        return pair;
    Value *low = build_cast(builder, from_bits(self, pair, ELEMENT_F16), ELEMENT_F32);
    Value *high = from_bits(self, lane_by(self, ARITH_SHR, pair, 16), ELEMENT_F16);
    return call_for_pair(self, INTRINSIC_PACK, IMMEDIATES(half),
                         VALUES(low, build_cast(builder, high, ELEMENT_F32)));
}

Value *decode_pair(Lowering *self, Value *tile, Value *reg) {
    Decoding decoding = match(self, tile);
    Element half = tile->type.element;
    Storage storage = storage_of(self, decoding.codes);
    Registers codes = storage.registers;
    const Op *convert = storage.reordering;
    Value *place = convert ? register_in(self, convert->args[0]->layout, convert->result->layout,
                                         reg, convert->result->type.rank, NULL)
                           : reg;
    Value *word = read_slot(self, codes, lane_by(self, ARITH_DIV, place, codes.per_word));
    Value *index = lane_digit(self, place, storage.gap == 1 ? 2 : 1, codes.per_word / 2);
    Value *pair = NULL;
    if (codes.element == ELEMENT_E2M1)
        pair = decode_e2m1(self, half, spread_nibbles(self, storage, word, index, 0));
    else if (element_bits(codes.element) == 4)
        pair = decode_nibbles(self, tile, decoding, word, index, reg);
    else if (element_is_integer(codes.element))
        pair = decode_bytes(self, tile, decoding, word, index, reg);
    else
        pair = decode_fp8(self, codes.element, half, word, index);
    if (!decoding.scales)
        return pair;
    return multiply(self, half, pair, pair_of(self, half, decoding.scales, tile->layout, reg, 0));
}
