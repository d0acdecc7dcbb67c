// Asynchronous copies and products. The matrix instructions themselves are only declared here:
// `matrix_wrappers.c` defines the forms that a module uses.

template <int BYTES> TL_INLINE void tl_copy_async(i32 to, u64 address, i32 count) {
    // Only 16-byte copies may bypass the first-level cache.
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(tl_shared_address(to)),
                     "l"(address), "r"(count)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(tl_shared_address(to)),
                     "l"(address), "r"(count), "n"(BYTES)
                     : "memory");
}

TL_INLINE void tl_copy_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

TL_INLINE void tl_copy_signal(i32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(tl_shared_address(barrier))
                 : "memory");
}

template <int PENDING> TL_INLINE void tl_copy_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

struct __align__(64) tl_tensor_map {
    u64 opaque[16];
};
// Expands `form` with the rank and the operands, from %0, of the coordinates in the array `at`.
#define TL_BY_RANK(RANK, form)                                                                     \
    if constexpr ((RANK) == 1)                                                                     \
        form("1d", "{%0}");                                                                        \
    else if constexpr ((RANK) == 2)                                                                \
        form("2d", "{%0, %1}");                                                                    \
    else if constexpr ((RANK) == 3)                                                                \
        form("3d", "{%0, %1, %2}");                                                                \
    else if constexpr ((RANK) == 4)                                                                \
        form("4d", "{%0, %1, %2, %3}");                                                            \
    else                                                                                           \
        form("5d", "{%0, %1, %2, %3, %4}")
#define TL_COORDINATES "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])

TL_INLINE void tl_async_fence() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// With no state space named, it would wait for all the thread's writes to reach the whole GPU.
TL_INLINE void tl_proxy_fence() {
    asm volatile("fence.proxy.async.global;" ::: "memory");
}

TL_INLINE void tl_map_prefetch(const tl_tensor_map &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// On sm_120, naming the cluster's shared memory makes the load a call, which disables setmaxnreg.
#if __CUDA_ARCH__ >= 1200
#define TL_OWN_SHARED ".shared::cta"
#else
#define TL_OWN_SHARED ".shared::cluster"
#endif

template <class... T>
TL_INLINE void tl_box_load(const tl_tensor_map &map, i32 to, i32 barrier, T... coordinates) {
#define TL_BOX_LOAD(rank, position)                                                                \
    asm volatile("cp.async.bulk.tensor." rank TL_OWN_SHARED                                        \
                 ".global.mbarrier::complete_tx::bytes [%6], [%5, " position                       \
                 "], [%7];" ::TL_COORDINATES,                                                      \
                 "l"(&map), "r"(tl_shared_address(to)), "r"(tl_shared_address(barrier))            \
                 : "memory")
    const i32 at[5] = {(i32)coordinates...};
    TL_BY_RANK(sizeof...(T), TL_BOX_LOAD);
}

template <class... T>
TL_INLINE void tl_box_take(const tl_tensor_map &map, i32 to, i32 barrier, T... coordinates) {
#define TL_BOX_TAKE(rank, position)                                                                \
    asm volatile("cp.async.bulk.tensor." rank TL_OWN_SHARED                                        \
                 ".global.mbarrier::complete_tx::bytes.L2::cache_hint [%6], [%5, " position        \
                 "], [%7], %8;" ::TL_COORDINATES,                                                  \
                 "l"(&map), "r"(tl_shared_address(to)), "r"(tl_shared_address(barrier)),           \
                 "l"(policy)                                                                       \
                 : "memory")
    const i32 at[5] = {(i32)coordinates...};
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    TL_BY_RANK(sizeof...(T), TL_BOX_TAKE);
}

template <class... T> TL_INLINE void tl_box_prefetch(const tl_tensor_map &map, T... coordinates) {
#define TL_BOX_PREFETCH(rank, position)                                                            \
    asm volatile("cp.async.bulk.prefetch.tensor." rank ".L2.global [%5, " position                 \
                 "];" ::TL_COORDINATES,                                                            \
                 "l"(&map))
    const i32 at[5] = {(i32)coordinates...};
    TL_BY_RANK(sizeof...(T), TL_BOX_PREFETCH);
}

TL_INLINE void tl_clear_mark(i32 offset) {
    asm volatile("st.relaxed.cta.shared.u32 [%0], 0;" ::"r"(tl_shared_address(offset)));
}

template <int BYTES> TL_INLINE void tl_move_mark(i32 offset) {
    asm volatile("red.relaxed.cta.shared.add.u32 [%0], %1;" ::"r"(tl_shared_address(offset)),
                 "n"(BYTES));
}

// It sleeps, to leave its scheduler to the warps that compute.
template <int LEAD, int CYCLES> TL_INLINE bool tl_keep_ahead(i32 offset, u32 count) {
    u32 start, now, mark;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(start));
    for (;;) {
        asm volatile("ld.relaxed.cta.shared.u32 %0, [%2]; mov.u32 %1, %%clock;"
                     : "=r"(mark), "=r"(now)
                     : "r"(tl_shared_address(offset)));
        if ((i32)(count - mark) <= 0)
            return false;
        if ((i32)(count - mark) <= LEAD && now - start >= CYCLES)
            return true;
        asm volatile("nanosleep.u32 32;");
    }
}

template <int BLOCK_MASK, class... T>
TL_INLINE void tl_box_multicast(const tl_tensor_map &map, i32 to, i32 barrier, T... coordinates) {
#define TL_BOX_MULTICAST(rank, position)                                                           \
    asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::"    \
                 "bytes.multicast::cluster [%6], [%5, " position "], [%7], %8;" ::TL_COORDINATES,  \
                 "l"(&map), "r"(tl_shared_address(to)), "r"(tl_shared_address(barrier)),           \
                 "h"((u16)BLOCK_MASK)                                                              \
                 : "memory")
    const i32 at[5] = {(i32)coordinates...};
    TL_BY_RANK(sizeof...(T), TL_BOX_MULTICAST);
}

template <class... T>
TL_INLINE void tl_box_store(const tl_tensor_map &map, i32 from, T... coordinates) {
#define TL_BOX_STORE(rank, position)                                                               \
    asm volatile("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group [%5, " position      \
                 "], [%6];" ::TL_COORDINATES,                                                      \
                 "l"(&map), "r"(tl_shared_address(from))                                           \
                 : "memory")
    const i32 at[5] = {(i32)coordinates...};
    TL_BY_RANK(sizeof...(T), TL_BOX_STORE);
}

template <class... T>
TL_INLINE void tl_box_add(const tl_tensor_map &map, i32 from, T... coordinates) {
#define TL_BOX_ADD(rank, position)                                                                 \
    asm volatile("cp.reduce.async.bulk.tensor." rank ".global.shared::cta.add.bulk_group "         \
                 "[%5, " position "], [%6];" ::TL_COORDINATES,                                     \
                 "l"(&map), "r"(tl_shared_address(from))                                           \
                 : "memory")
    const i32 at[5] = {(i32)coordinates...};
    TL_BY_RANK(sizeof...(T), TL_BOX_ADD);
}

template <int ELEMENT, int BYTES> TL_INLINE void tl_row_add(u64 address, i32 from) {
#define TL_ROW_ADD(type)                                                                           \
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add." type                    \
                 " [%0], [%1], %2;" ::"l"(address),                                                \
                 "r"(tl_shared_address(from)), "n"(BYTES)                                          \
                 : "memory")
    if constexpr (ELEMENT == TL_F32)
        TL_ROW_ADD("f32");
    else if constexpr (ELEMENT == TL_F16)
        TL_ROW_ADD("noftz.f16");
    else
        TL_ROW_ADD("noftz.bf16");
}

TL_INLINE void tl_box_commit() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

template <int PENDING> TL_INLINE void tl_box_wait() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

TL_INLINE void tl_box_finish() {
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

template <int M, int N, int K, int A_ELEMENT, int B_ELEMENT, class D, class A, class B>
TL_INLINE void tl_mma(D *d, A *a, B *b);

template <int M, int N, int K, int A_ELEMENT, int B_ELEMENT, int SCALE, class D, class A, class B>
TL_INLINE void tl_mma_scaled(D *d, A *a, B *b, u32 a_scales, u32 b_scales);

// PTX ISA, "Matrix Descriptor Format".
template <int LEADING_BYTES, int STRIDE_BYTES, int SWIZZLE>
TL_INLINE u64 tl_wgmma_descriptor(i32 offset) {
    constexpr u64 MODE = SWIZZLE == 128 ? 1 : SWIZZLE == 64 ? 2 : SWIZZLE == 32 ? 3 : 0;
    constexpr u64 FIXED =
        (u64)(LEADING_BYTES >> 4) << 16 | (u64)(STRIDE_BYTES >> 4) << 32 | MODE << 62;
    return FIXED | (tl_shared_address(offset) & 0x3ffff) >> 4;
}

template <int N, int A_ELEMENT, int B_ELEMENT, int A_SIGN, bool A_TRANSPOSED, bool B_TRANSPOSED,
          class D>
TL_INLINE void tl_wgmma(D *d, u64 a, u64 b, bool add);

template <int N, int A_ELEMENT, int B_ELEMENT, int A_SIGN, bool B_TRANSPOSED, class D, class A>
TL_INLINE void tl_wgmma_registers(D *d, A *a, u64 b, bool add);

TL_INLINE void tl_wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

TL_INLINE void tl_wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// ptxas would hoist a wait above the arithmetic that was meant to run under the product. It moves
// nothing across a performance-monitor event, which has no other effect.
TL_INLINE void tl_schedule_fence() {
    asm volatile("pmevent 0;" ::: "memory");
}

template <int PENDING> TL_INLINE void tl_wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

template <int COUNT, class T> TL_INLINE void tl_pin(T *registers) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if constexpr ((T)0.5 != 0)
            asm volatile("" : "+f"(registers[i])::"memory");
        else
            asm volatile("" : "+r"(registers[i])::"memory");
}
