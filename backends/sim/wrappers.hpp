// The wrappers of the CUDA prelude, for the host: each hands its operands to a model.

// A wrapper's last parameter is the line of its call, which messages quote.
#define TL_LINE int line = __builtin_LINE()
#define TL_MODEL(name, ...)                                                                        \
    (tl_now->line = line, tl_now->models.name(tl_now->thread, ##__VA_ARGS__))

TL_INLINE f32 tl_f32_from_f16(f16 bits) {
    return tl_f32_from_bits(tl_now->models.convert(bits, TL_F16, TL_F32));
}

TL_INLINE f16 tl_f16_from_f32(f32 x) {
    return tl_now->models.convert(tl_bits(x), TL_F32, TL_F16);
}

TL_INLINE bf16 tl_bf16_from_f32(f32 x) {
    return tl_now->models.convert(tl_bits(x), TL_F32, TL_BF16);
}

TL_INLINE f32 tl_f32_from_e5m2(e5m2 code) {
    return tl_f32_from_f16(code << 8);
}

TL_INLINE f32 tl_f32_from_e4m3(e4m3 code) {
    return tl_decode_e4m3(code);
}

TL_INLINE e4m3 tl_e4m3_from_f32(f32 x) {
    return tl_encode_e4m3(x);
}

TL_INLINE e5m2 tl_e5m2_from_f32(f32 x) {
    return tl_encode_e5m2(x);
}

template <int ELEMENT> TL_INLINE u32 tl_pack(f32 low, f32 high) {
    return tl_now->models.convert(tl_bits(low), TL_F32, ELEMENT) |
           tl_now->models.convert(tl_bits(high), TL_F32, ELEMENT)
               << (ELEMENT == TL_F16 || ELEMENT == TL_BF16 ? 16 : 8);
}

template <int ELEMENT> TL_INLINE u32 tl_unpack(u32 codes) {
    return tl_now->models.convert(codes & 0xff, ELEMENT, TL_F16) |
           tl_now->models.convert(codes >> 8 & 0xff, ELEMENT, TL_F16) << 16;
}

TL_INLINE u32 tl_permute(u32 low, u32 high, u32 selector) {
    u32 bytes = 0;
    for (int i = 0; i < 4; i++)
        bytes |= (((u64)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return bytes;
}

template <int ELEMENT> TL_INLINE u32 tl_fma_pair(u32 a, u32 b, u32 c) {
    u32 pair = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        auto half = [=](u32 word) {
            return tl_f64_from_bits(
                tl_now->models.convert(word >> shift & 0xffff, ELEMENT, TL_F64));
        };
        pair |= tl_now->models.convert(tl_bits(half(a) * half(b) + half(c)), TL_F64, ELEMENT)
                << shift;
    }
    return pair;
}

TL_INLINE i32 tl_thread_index() {
    return tl_now->thread_index;
}

TL_INLINE i32 tl_block_index() {
    return tl_now->block_index;
}

TL_INLINE i32 tl_block_count() {
    return tl_now->block_count;
}

TL_INLINE i32 tl_uniform(i32 x, TL_LINE) {
    return TL_MODEL(uniform, x);
}

template <class T> TL_INLINE T tl_shuffle(T x, i32 lane, TL_LINE) {
    TL_MODEL(shuffle, &x, sizeof x, lane);
    return x;
}

template <class T> TL_INLINE T tl_shuffle_xor(T x, i32 mask, TL_LINE) {
    return tl_shuffle(x, tl_now->thread_index ^ mask, line);
}

TL_INLINE bool tl_any(bool condition, TL_LINE) {
    return TL_MODEL(any, condition);
}

template <class... T> TL_INLINE void tl_print(const char *format, T... values) {
    const SimBits bits[] = {TL_BITS_AS(u64, values)..., 0};
    tl_now->models.print(tl_now->thread, format, bits);
}

template <int BYTES, bool READ_ONLY>
TL_INLINE auto tl_load_global(u64 address, bool present, TL_LINE) {
    u64 bits = 0;
    if (present)
        TL_MODEL(load_global, &bits, address, BYTES, BYTES, READ_ONLY);
    if constexpr (BYTES == 8)
        return bits;
    else
        return (u32)bits;
}

template <int BYTES> TL_INLINE void tl_store_global(u64 address, u64 bits, bool present, TL_LINE) {
    if (present)
        TL_MODEL(store_global, address, &bits, BYTES, BYTES);
}

template <int BYTES, bool PARTIAL, bool READ_ONLY>
TL_INLINE void tl_load_global_vector(void *registers, u64 address, i32 count, TL_LINE) {
    TL_MODEL(load_global, registers, address, BYTES,
             count >= BYTES ? BYTES
             : PARTIAL      ? count
                            : 0,
             READ_ONLY);
}

template <int BYTES, bool PARTIAL>
TL_INLINE void tl_store_global_vector(u64 address, const void *registers, i32 count, TL_LINE) {
    TL_MODEL(store_global, address, registers, BYTES, count >= BYTES ? BYTES : PARTIAL ? count : 0);
}

template <int BITS> TL_INLINE u32 tl_load_packed(u64 address, i64 index, bool present, TL_LINE) {
    return present ? TL_MODEL(load_packed, address, index, BITS) : 0;
}

template <int BITS>
TL_INLINE void tl_store_packed(u64 address, i64 index, u32 bits, bool present, TL_LINE) {
    if (present)
        TL_MODEL(store_packed, address, index, BITS, bits);
}

template <int BYTES> TL_INLINE auto tl_load_shared(i32 offset, TL_LINE) {
    u64 bits = 0;
    TL_MODEL(load_shared, &bits, offset, BYTES);
    if constexpr (BYTES == 8)
        return bits;
    else
        return (u32)bits;
}

template <int BYTES> TL_INLINE void tl_store_shared(i32 offset, u64 bits, TL_LINE) {
    TL_MODEL(store_shared, offset, &bits, BYTES);
}

template <int BYTES> TL_INLINE void tl_load_shared_vector(void *registers, i32 offset, TL_LINE) {
    TL_MODEL(load_shared, registers, offset, BYTES);
}

template <int BYTES>
TL_INLINE void tl_store_shared_vector(i32 offset, const void *registers, TL_LINE) {
    TL_MODEL(store_shared, offset, registers, BYTES);
}

template <int COUNT, bool TRANSPOSE>
TL_INLINE void tl_load_matrix(void *registers, i32 offset, TL_LINE) {
    TL_MODEL(move_matrix, registers, offset, COUNT, TRANSPOSE, false);
}

template <int COUNT, bool TRANSPOSE>
TL_INLINE void tl_store_matrix(i32 offset, void *registers, TL_LINE) {
    TL_MODEL(move_matrix, registers, offset, COUNT, TRANSPOSE, true);
}

template <int SITE> TL_INLINE void tl_fault(u64 cell, TL_LINE) {
    TL_MODEL(fault, cell, SITE);
}

template <int ATOMIC, int ELEMENT, int ORDER, bool RESULT_USED>
TL_INLINE u64 tl_atomic_global(u64 address, u64 value, u64 expected, TL_LINE) {
    const SimAtomic atomic = {false, ATOMIC, ELEMENT, ORDER, RESULT_USED, address, value, expected};
    return TL_MODEL(atomic, &atomic);
}

TL_INLINE void tl_post_and_count(u64 progress, u64 value, u64 counter, TL_LINE) {
    tl_atomic_global<TL_MAX, TL_U64, TL_RELEASE, false>(progress, value, 0, line);
    tl_atomic_global<TL_ADD, TL_U64, TL_RELEASE, false>(counter, 1, 0, line);
}

// Another rank's launch of this module leaves its own context behind.
template <int SITE>
TL_INLINE void tl_rank_wait(u64 counter, u32 count, u32 milliseconds, u64 cell, TL_LINE) {
    SimContext *own = tl_now;
    for (double start = 0;; tl_now = own) {
        u32 seen =
            counter ? tl_atomic_global<TL_LOAD, TL_U32, TL_ACQUIRE, true>(counter, 0, 0, line) : 0;
        if ((i32)(seen - count) >= 0)
            return;
        TL_MODEL(await_ranks, &start, milliseconds, cell, SITE);
    }
}

template <int ATOMIC, int ELEMENT, int ORDER, bool RESULT_USED>
TL_INLINE u64 tl_atomic_shared(i32 offset, u64 value, u64 expected, TL_LINE) {
    const SimAtomic atomic = {true,        ATOMIC,      ELEMENT, ORDER,
                              RESULT_USED, (u64)offset, value,   expected};
    return TL_MODEL(atomic, &atomic);
}

template <int BYTES> TL_INLINE auto tl_load_neighbour(i32 offset, i32 member, TL_LINE) {
    u64 bits = 0;
    TL_MODEL(load_neighbour, &bits, offset, BYTES, member);
    if constexpr (BYTES == 8)
        return bits;
    else
        return (u32)bits;
}

template <int BYTES> TL_INLINE void tl_store_neighbour(i32 offset, u64 bits, i32 member, TL_LINE) {
    TL_MODEL(store_neighbour, offset, &bits, BYTES, member);
}

template <int BYTES>
TL_INLINE void tl_load_neighbour_vector(void *registers, i32 offset, i32 member, TL_LINE) {
    TL_MODEL(load_neighbour, registers, offset, BYTES, member);
}

template <int BYTES>
TL_INLINE void tl_store_neighbour_vector(i32 offset, const void *registers, i32 member, TL_LINE) {
    TL_MODEL(store_neighbour, offset, registers, BYTES, member);
}

template <int ATOMIC, int ELEMENT, int ORDER, bool RESULT_USED>
TL_INLINE u64 tl_atomic_neighbour(i32 offset, u64 value, u64 expected, i32 member, TL_LINE) {
    const SimAtomic atomic = {true,        ATOMIC,      ELEMENT, ORDER,
                              RESULT_USED, (u64)offset, value,   expected};
    return TL_MODEL(atomic_neighbour, &atomic, member);
}

template <int ELEMENT, int BYTES, bool PARTIAL>
TL_INLINE void tl_atomic_add_vector(u64 address, const void *registers, i32 count, TL_LINE) {
    TL_MODEL(atomic_add_vector, address, registers, ELEMENT, BYTES,
             count >= BYTES ? BYTES
             : PARTIAL      ? count
                            : 0);
}

template <int BYTES> TL_INLINE void tl_copy_async(i32 to, u64 address, i32 count, TL_LINE) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16, "cp.async has no such size");
    TL_MODEL(copy_async, to, address, BYTES, count);
}

TL_INLINE void tl_copy_signal(i32 barrier, TL_LINE) {
    TL_MODEL(copy_signal, barrier);
}

TL_INLINE void tl_copy_commit(TL_LINE) {
    TL_MODEL(copy_commit);
}

TL_INLINE void tl_warp_sync(TL_LINE) {
    TL_MODEL(warp_sync);
}

TL_INLINE void tl_cluster_sync(TL_LINE) {
    TL_MODEL(cluster_sync, false);
}

TL_INLINE void tl_grid_wait(TL_LINE) {
    TL_MODEL(grid_wait);
}

// Grids run one after another here, which is always allowed.
TL_INLINE void tl_grid_release() {
}

TL_INLINE u64 tl_load_acquire(u64 address) {
    return tl_atomic_global<TL_LOAD, TL_U64, TL_ACQUIRE, true>(address, 0, 0, 0);
}

TL_INLINE u64 tl_clock() {
    return tl_now->models.clock(tl_now->thread);
}

TL_INLINE void tl_pause() {
    tl_now->models.pause(tl_now->thread);
}

TL_INLINE void tl_proxy_fence(TL_LINE) {
    TL_MODEL(proxy_fence);
}

TL_INLINE void tl_box_finish(TL_LINE) {
    TL_MODEL(box_finish);
}

TL_INLINE void tl_signal_drop(i32 barrier, TL_LINE) {
    TL_MODEL(signal_drop, barrier);
}

TL_INLINE void tl_cluster_meet(TL_LINE) {
    TL_MODEL(cluster_sync, true);
}

TL_INLINE void tl_async_fence(TL_LINE) {
    TL_MODEL(async_fence);
}

TL_INLINE void tl_box_commit(TL_LINE) {
    TL_MODEL(box_commit);
}

TL_INLINE void tl_wgmma_fence(TL_LINE) {
    TL_MODEL(wgmma_fence);
}

TL_INLINE void tl_wgmma_commit(TL_LINE) {
    TL_MODEL(wgmma_commit);
}

template <int PENDING> TL_INLINE void tl_copy_wait(TL_LINE) {
    TL_MODEL(copy_wait, PENDING);
}

template <int PENDING> TL_INLINE void tl_box_wait(TL_LINE) {
    TL_MODEL(box_wait, PENDING);
}

template <int PENDING> TL_INLINE void tl_wgmma_wait(TL_LINE) {
    TL_MODEL(wgmma_wait, PENDING);
}

template <int ID, int THREADS> TL_INLINE void tl_barrier(TL_LINE) {
    TL_MODEL(barrier, ID, THREADS);
}

template <int COUNT, bool INCREASE> TL_INLINE void tl_set_registers(TL_LINE) {
    TL_MODEL(set_registers, COUNT, INCREASE);
}

TL_INLINE void tl_signal_init(i32 barrier, i32 arrivals, TL_LINE) {
    TL_MODEL(signal_init, barrier, arrivals);
}

TL_INLINE void tl_signal_init_fence(TL_LINE) {
    TL_MODEL(signal_init_fence);
}

TL_INLINE void tl_signal_expect(i32 barrier, i32 bytes, TL_LINE) {
    TL_MODEL(signal_arrive, barrier, bytes);
}

TL_INLINE void tl_signal_arrive(i32 barrier, TL_LINE) {
    TL_MODEL(signal_arrive, barrier, 0);
}

TL_INLINE void tl_signal_arrive_at(i32 barrier, i32 rank, TL_LINE) {
    TL_MODEL(signal_arrive_at, barrier, rank);
}

template <int BYTES>
TL_INLINE void tl_signal_send(i32 to, i32 barrier, i32 rank, u64 bits, TL_LINE) {
    TL_MODEL(signal_send, to, barrier, rank, &bits, BYTES);
}

TL_INLINE void tl_signal_wait(i32 barrier, i32 parity, TL_LINE) {
    TL_MODEL(signal_wait, barrier, parity);
}

TL_INLINE void tl_meeting_arrive(i32 barrier, i32 member, TL_LINE) {
    TL_MODEL(signal_arrive_at, barrier, member);
}

TL_INLINE void tl_meeting_wait(i32 barrier, i32 parity, TL_LINE) {
    TL_MODEL(signal_wait, barrier, parity);
}

struct tl_tensor_map {
    u64 opaque[16];
};

TL_INLINE void tl_map_prefetch(const tl_tensor_map &) {
}

// The map, with the line of the call: no default argument can follow the coordinates.
struct tl_located_map {
    const tl_tensor_map *map;
    int line;
    tl_located_map(const tl_tensor_map &map, TL_LINE) : map(&map), line(line) {
    }
};

template <int BLOCK_MASK, class... T>
TL_INLINE void tl_box_multicast(tl_located_map map, i32 to, i32 barrier, T... coordinates) {
    const int line = map.line;
    const SimBox box = {map.map, to, barrier, BLOCK_MASK, sizeof...(T), {(i32)coordinates...}};
    TL_MODEL(box_load, &box);
}

template <class... T>
TL_INLINE void tl_box_load(tl_located_map map, i32 to, i32 barrier, T... coordinates) {
    tl_box_multicast<0>(map, to, barrier, coordinates...);
}

template <class... T>
TL_INLINE void tl_box_take(tl_located_map map, i32 to, i32 barrier, T... coordinates) {
    tl_box_multicast<0>(map, to, barrier, coordinates...);
}

// There is no cache, so a prefetch does nothing, and need keep no pace.
template <class... T> TL_INLINE void tl_box_prefetch(const tl_tensor_map &, T...) {
}

TL_INLINE void tl_clear_mark(i32) {
}

template <int BYTES> TL_INLINE void tl_move_mark(i32) {
}

template <int LEAD, int CYCLES> TL_INLINE bool tl_keep_ahead(i32, u32) {
    return true;
}

template <class... T> TL_INLINE void tl_box_store(tl_located_map map, i32 from, T... coordinates) {
    const int line = map.line;
    const SimBox box = {map.map, from, 0, 0, sizeof...(T), {(i32)coordinates...}};
    TL_MODEL(box_store, &box, false);
}

template <class... T> TL_INLINE void tl_box_add(tl_located_map map, i32 from, T... coordinates) {
    const int line = map.line;
    const SimBox box = {map.map, from, 0, 0, sizeof...(T), {(i32)coordinates...}};
    TL_MODEL(box_store, &box, true);
}

template <int ELEMENT, int BYTES> TL_INLINE void tl_row_add(u64 address, i32 from, TL_LINE) {
    TL_MODEL(row_add, address, from, ELEMENT, BYTES);
}

template <int M, int N, int K, int A_ELEMENT, int B_ELEMENT>
TL_INLINE void tl_mma(void *d, const void *a, const void *b, TL_LINE) {
    const SimProduct product = {M, N, K, A_ELEMENT, B_ELEMENT, false, false, true, d, a, b};
    TL_MODEL(mma, &product);
}

template <int M, int N, int K, int A_ELEMENT, int B_ELEMENT, int SCALE>
TL_INLINE void tl_mma_scaled(void *d, const void *a, const void *b, u32 a_scales, u32 b_scales,
                             TL_LINE) {
    const SimScaledProduct product = {
        {M, N, K, A_ELEMENT, B_ELEMENT, false, false, true, d, a, b}, SCALE, a_scales, b_scales};
    TL_MODEL(mma_scaled, &product);
}

// PTX ISA, "Matrix Descriptor Format".
template <int LEADING_BYTES, int STRIDE_BYTES, int SWIZZLE>
TL_INLINE u64 tl_wgmma_descriptor(i32 offset) {
    constexpr u64 MODE = SWIZZLE == 128 ? 1 : SWIZZLE == 64 ? 2 : SWIZZLE == 32 ? 3 : 0;
    return MODE << 62 | (u64)(STRIDE_BYTES >> 4) << 32 | (u64)(LEADING_BYTES >> 4) << 16 |
           (offset & 0x3ffff) >> 4;
}

template <int N, int A_ELEMENT, int B_ELEMENT, int A_SIGN, bool A_TRANSPOSED, bool B_TRANSPOSED>
TL_INLINE void tl_wgmma(void *d, u64 a, u64 b, bool add, TL_LINE) {
    const SimProduct product = {
        64, N,       0,       A_ELEMENT, B_ELEMENT, A_TRANSPOSED, B_TRANSPOSED, add,
        d,  nullptr, nullptr, a,         b,         A_SIGN < 0};
    TL_MODEL(wgmma, &product);
}

template <int N, int A_ELEMENT, int B_ELEMENT, int A_SIGN, bool B_TRANSPOSED>
TL_INLINE void tl_wgmma_registers(void *d, const void *a, u64 b, bool add, TL_LINE) {
    const SimProduct product = {64,  N, 0, A_ELEMENT, B_ELEMENT, false, B_TRANSPOSED,
                                add, d, a, nullptr,   0,         b,     A_SIGN < 0};
    TL_MODEL(wgmma, &product);
}

TL_INLINE void tl_schedule_fence() {
}

template <int COUNT> TL_INLINE void tl_pin(void *) {
}
