// Atomics. Every instruction is relaxed, and a fence before or after it makes it a release or an
// acquire (PTX ISA, "Release and Acquire Patterns").

// The f32 instruction flushes subnormals. That changes no sum with a value of at least 2^-101, and
// smaller ones take the loop. So does arithmetic on a neighbour's 64-bit integer, which ptxas 13.0
// turns into a plain load and store.
template <int SPACE, int ATOMIC, int ELEMENT, bool USED>
TL_INLINE u64 tl_atomic_relaxed(u64 place, u64 value, u64 expected) {
    constexpr int BITS = tl_atomic_bits<ELEMENT>;
    constexpr bool ADDS = ATOMIC == TL_ADD, COMPARES = ATOMIC == TL_MIN || ATOMIC == TL_MAX;
    constexpr bool COMPUTES = ADDS || COMPARES || ATOMIC == TL_OR || ATOMIC == TL_AND;
    if constexpr (ADDS && ELEMENT == TL_F16) {
        return tl_atomic_instruction<SPACE, ATOMIC, USED, u16>(place, value, 0);
    } else if constexpr (ADDS && ELEMENT == TL_BF16 && __CUDA_ARCH__ >= 900) {
        return (u16)tl_atomic_instruction<SPACE, ATOMIC, USED, i16>(place, value, 0);
    } else if constexpr (ADDS && ELEMENT == TL_F32) {
        if (__builtin_expect(tl_fabs(tl_f32_from_bits(value)) < 0x1p-101f, false))
            return tl_atomic_loop<SPACE, ATOMIC, ELEMENT, BITS, u32>(place, value, 0);
        return tl_bits(
            tl_atomic_instruction<SPACE, ATOMIC, USED, f32>(place, tl_f32_from_bits(value), 0));
    } else if constexpr (ADDS && ELEMENT == TL_F64) {
        return tl_bits(
            tl_atomic_instruction<SPACE, ATOMIC, USED, f64>(place, tl_f64_from_bits(value), 0));
    } else if constexpr (BITS < 32 || (COMPARES && ELEMENT == TL_F32)) {
        return tl_atomic_loop<SPACE, ATOMIC, ELEMENT, BITS, u32>(place, value, expected);
    } else if constexpr (BITS == 64 &&
                         (SPACE == TL_IN_CLUSTER ? COMPUTES : COMPARES && ELEMENT == TL_F64)) {
        return tl_atomic_loop<SPACE, ATOMIC, ELEMENT, BITS, u64>(place, value, expected);
    } else if constexpr (ELEMENT == TL_I32) {
        return (u32)tl_atomic_instruction<SPACE, ATOMIC, USED, i32>(place, value, expected);
    } else if constexpr (ELEMENT == TL_I64) {
        return tl_atomic_instruction<SPACE, ATOMIC, USED, i64>(place, value, expected);
    } else if constexpr (BITS == 32) {
        return tl_atomic_instruction<SPACE, ATOMIC, USED, u32>(place, value, expected);
    } else {
        return tl_atomic_instruction<SPACE, ATOMIC, USED, u64>(place, value, expected);
    }
}

// An acquire needs a read, which `red` is not.
template <int SPACE, int ATOMIC, int ELEMENT, int ORDER, bool RESULT_USED>
TL_INLINE u64 tl_atomic(u64 place, u64 value, u64 expected) {
    constexpr bool ACQUIRES = ORDER == TL_ACQUIRE || ORDER == TL_ACQ_REL;
    if constexpr (ORDER == TL_RELEASE || ORDER == TL_ACQ_REL)
        asm volatile("fence.acq_rel." TL_SCOPE ";" ::: "memory");
    u64 old = tl_atomic_relaxed < SPACE, ATOMIC, ELEMENT,
        RESULT_USED || ACQUIRES > (place, value, expected);
    if constexpr (ACQUIRES)
        asm volatile("fence.acq_rel." TL_SCOPE ";" ::: "memory");
    return old;
}

template <int ATOMIC, int ELEMENT, int ORDER, bool RESULT_USED>
TL_INLINE u64 tl_atomic_global(u64 address, u64 value, u64 expected) {
    return tl_atomic<TL_IN_GLOBAL, ATOMIC, ELEMENT, ORDER, RESULT_USED>(address, value, expected);
}

template <int ATOMIC, int ELEMENT, int ORDER, bool RESULT_USED>
TL_INLINE u64 tl_atomic_shared(i32 offset, u64 value, u64 expected) {
    return tl_atomic<TL_IN_SHARED, ATOMIC, ELEMENT, ORDER, RESULT_USED>(tl_shared_address(offset),
                                                                        value, expected);
}

// The first one's fence makes the second a release too.
TL_INLINE void tl_post_and_count(u64 progress, u64 value, u64 counter) {
    tl_atomic_global<TL_MAX, TL_U64, TL_RELEASE, false>(progress, value, 0);
    tl_atomic_global<TL_ADD, TL_U64, TL_RELAXED, false>(counter, 1, 0);
}

// The first `count` bytes of a run, one element at a time.
template <int ELEMENT> TL_RARE void tl_atomic_add_each(u64 address, u64 low, u64 high, i32 count) {
    constexpr int BITS = ELEMENT == TL_F32 ? 32 : 16;
#pragma unroll 1
    for (int i = 0; i < count; i += BITS / 8) {
        tl_atomic_relaxed<TL_IN_GLOBAL, TL_ADD, ELEMENT, false>(address + i,
                                                                low & ~0u >> (32 - BITS), 0);
        low = low >> BITS | high << (64 - BITS);
        high >>= BITS;
    }
}

// PTX ISA, "red": the vector forms came with sm_90, and flush f32 subnormals as the scalar one
// does.
template <int ELEMENT, int BYTES, bool PARTIAL, class T>
TL_INLINE void tl_atomic_add_vector(u64 address, const T *registers, i32 count) {
#define TL_ADD_WORDS(type, values)                                                                 \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p red.relaxed." TL_SCOPE                   \
                 ".global.add." type " [%0], " values ";}" ::"l"(address),                         \
                 "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w), "r"((u32)at_once)         \
                 : "memory")
#define TL_ADD_VECTOR(modifier, type)                                                              \
    if constexpr (BYTES == 4)                                                                      \
        TL_ADD_WORDS(modifier type, "%1");                                                         \
    else if constexpr (BYTES == 8)                                                                 \
        TL_ADD_WORDS(modifier "v2." type, "{%1, %2}");                                             \
    else                                                                                           \
        TL_ADD_WORDS(modifier "v4." type, "{%1, %2, %3, %4}")
    uint4 words = tl_get_words<BYTES / 4>(registers);
    bool at_once = count >= BYTES;
    if constexpr (ELEMENT == TL_F32) {
#pragma unroll
        for (int i = 0; i < BYTES / 4; i++)
            at_once &= !(tl_fabs(tl_f32_from_bits(tl_get_word(registers, i))) < 0x1p-101f);
        TL_ADD_VECTOR("", "f32");
    } else if constexpr (ELEMENT == TL_F16) {
        TL_ADD_VECTOR("noftz.", "f16x2");
    } else {
        TL_ADD_VECTOR("noftz.", "bf16x2");
    }
    if ((PARTIAL || ELEMENT == TL_F32) && __builtin_expect(!at_once && count > 0, false))
        tl_atomic_add_each<ELEMENT>(address, words.x | (u64)words.y << 32,
                                    words.z | (u64)words.w << 32, count);
}
