// Atomics and packed stores that have no instruction: each is a compare-and-swap loop on the 32-bit
// or 64-bit word that holds the element.

template <int ELEMENT>
constexpr int tl_atomic_bits = ELEMENT == TL_I64 || ELEMENT == TL_U64 || ELEMENT == TL_F64   ? 64
                               : ELEMENT == TL_I32 || ELEMENT == TL_U32 || ELEMENT == TL_F32 ? 32
                               : ELEMENT == TL_I8 || ELEMENT == TL_U8                        ? 8
                                                                                             : 16;

// Replaces the word at `place` with `update(word)`, and returns what it was.
template <int SPACE, class Word, class Update>
TL_INLINE Word tl_atomic_update(u64 place, Update update) {
    Word old = tl_atomic_instruction<SPACE, TL_LOAD, true, Word>(place, 0, 0);
    for (Word next; (next = update(old)) != old;) {
        Word seen = tl_atomic_instruction<SPACE, TL_CAS, true, Word>(place, next, old);
        if (seen == old)
            break;
        old = seen;
    }
    return old;
}

TL_RARE void tl_store_field(u64 word, u32 mask, u32 bits) {
    tl_atomic_update<TL_IN_GLOBAL, u32>(word,
                                        [=](u32 old) { return (old & ~mask) | (bits & mask); });
}

template <int BITS> TL_INLINE void tl_store_packed(u64 address, i64 index, u32 bits, bool present) {
    u64 first = address + (index * BITS >> 3);
    int shift = (first & 3) * 8 + (index * BITS & 7);
    u64 mask = (u64)((1 << BITS) - 1) << shift, field = (u64)bits << shift;
    if (present)
        tl_store_field(first & ~3ull, mask, field);
    if (32 % BITS != 0 && present && mask >> 32)
        tl_store_field((first & ~3ull) + 4, mask >> 32, field >> 32);
}

template <int ATOMIC, class T> TL_INLINE T tl_combine(T a, T b) {
    if constexpr (ATOMIC == TL_ADD)
        return a + b;
    else if constexpr ((T)0.5 != 0)
        return ATOMIC == TL_MIN ? tl_fmin(a, b) : tl_fmax(a, b);
    else
        return ATOMIC == TL_MIN ? tl_min(a, b) : tl_max(a, b);
}

// The bits that an element has after the operation; any above its width are to be ignored.
template <int ATOMIC, int ELEMENT>
TL_INLINE u64 tl_atomic_result(u64 old, u64 value, u64 expected) {
    if constexpr (ATOMIC == TL_OR || ATOMIC == TL_AND)
        return ATOMIC == TL_OR ? old | value : old & value;
    else if constexpr (ATOMIC == TL_EXCHANGE || ATOMIC == TL_CAS || ATOMIC == TL_LOAD)
        return ATOMIC == TL_EXCHANGE || (ATOMIC == TL_CAS && old == expected) ? value : old;
    else if constexpr (ELEMENT == TL_F16)
        return tl_f16_from_f32(tl_combine<ATOMIC>(tl_f32_from_f16(old), tl_f32_from_f16(value)));
    else if constexpr (ELEMENT == TL_BF16)
        return tl_bf16_from_f32(tl_combine<ATOMIC>(tl_f32_from_bf16(old), tl_f32_from_bf16(value)));
    else if constexpr (ELEMENT == TL_F32)
        return tl_bits(tl_combine<ATOMIC>(tl_f32_from_bits(old), tl_f32_from_bits(value)));
    else if constexpr (ELEMENT == TL_F64)
        return tl_bits(tl_combine<ATOMIC>(tl_f64_from_bits(old), tl_f64_from_bits(value)));
    else if constexpr (ELEMENT == TL_I8)
        return tl_combine<ATOMIC, i32>((i8)old, (i8)value);
    else if constexpr (ELEMENT == TL_I16)
        return tl_combine<ATOMIC, i32>((i16)old, (i16)value);
    else if constexpr (ELEMENT == TL_I64)
        return tl_combine<ATOMIC, i64>(old, value);
    else if constexpr (ELEMENT == TL_U64)
        return tl_combine<ATOMIC, u64>(old, value);
    else
        return tl_combine<ATOMIC, u32>(old, value);
}

// Operands are no wider than they need be: ptxas 13.0 can lose the conversion that made a float, if
// its bits are passed to a function in half of a 64-bit parameter.
template <int SPACE, int ATOMIC, int ELEMENT, int BITS, class Word>
TL_RARE Word tl_atomic_loop(u64 place, Word value, Word expected) {
    if constexpr (BITS == 64) {
        return tl_atomic_update<SPACE, u64>(place, [=](u64 old) {
            return tl_atomic_result<ATOMIC, ELEMENT>(old, value, expected);
        });
    } else {
        constexpr u32 MASK = ~0u >> (32 - BITS);
        int shift = BITS == 32 ? 0 : (place & 3) * 8;
        u32 word = tl_atomic_update<SPACE, u32>(place & ~3ull, [=](u32 old) {
            u32 next = tl_atomic_result<ATOMIC, ELEMENT>(old >> shift & MASK, value & MASK,
                                                         expected & MASK);
            return (old & ~(MASK << shift)) | (next & MASK) << shift;
        });
        return word >> shift & MASK;
    }
}
