// Compiles every form of every wrapper with NVRTC, down to machine code, for an old and a new GPU.
#include "../unit/lanes.h"
#include "../unit/suite.h"

#include "backends/cuda/cuda.h"
#include "backends/cuda/nvrtc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77 };

typedef struct {
    Lanes lanes;
    bool is_hopper;
    Value *address, *offset, *present, *word, *wide, *map;
} Fixture;

static void begin(Fixture *fixture, bool is_hopper) {
    *fixture = (Fixture){.is_hopper = is_hopper};
    Lanes *lanes = &fixture->lanes;
    lanes_begin(lanes, 128);
    fixture->address = lanes_parameter(lanes, ELEMENT_U64, "address");
    fixture->offset = lanes_parameter(lanes, ELEMENT_I32, "offset");
    fixture->present = lanes_parameter(lanes, ELEMENT_BOOL, "present");
    fixture->word = lanes_parameter(lanes, ELEMENT_U32, "word");
    fixture->wide = lanes_parameter(lanes, ELEMENT_U64, "wide");
    fixture->map = lanes_parameter(lanes, ELEMENT_U64, "map");
    fixture->map->type.kind = KIND_DESCRIPTOR;
}

// A result is stored, so that its instruction reaches the assembler.
static void call_for(Fixture *fixture, Intrinsic intrinsic, Element result, IntList immediates,
                     int count, Value *const *args) {
    Lanes *lanes = &fixture->lanes;
    Value *value = lanes_call(lanes, intrinsic, result, immediates, count, args);
    if (!value)
        return;
    Value *bits = build_cast(&lanes->at, value, ELEMENT_U64);
    lanes_call(lanes, INTRINSIC_STORE_GLOBAL, NO_RESULT, IMMEDIATES(8),
               VALUES(fixture->address, bits, fixture->present));
}

static void call(Fixture *fixture, Intrinsic intrinsic, IntList immediates, int count,
                 Value *const *args) {
    call_for(fixture, intrinsic, NO_RESULT, immediates, count, args);
}

static void add_scalar_accesses(Fixture *f) {
    for (int bytes = 1; bytes <= 8; bytes *= 2) {
        Value *bits = bytes == 8 ? f->wide : f->word;
        for (int read_only = 0; read_only < 2; read_only++)
            call_for(f, INTRINSIC_LOAD_GLOBAL, bits->type.element, IMMEDIATES(bytes, read_only),
                     VALUES(f->address, f->present));
        call(f, INTRINSIC_STORE_GLOBAL, IMMEDIATES(bytes), VALUES(f->address, bits, f->present));
        call_for(f, INTRINSIC_LOAD_SHARED, bits->type.element, IMMEDIATES(bytes),
                 VALUES(f->offset));
        call(f, INTRINSIC_STORE_SHARED, IMMEDIATES(bytes), VALUES(f->offset, bits));
        if (!f->is_hopper)
            continue;
        call_for(f, INTRINSIC_LOAD_NEIGHBOUR, bits->type.element, IMMEDIATES(bytes),
                 VALUES(f->offset, f->offset));
        call(f, INTRINSIC_STORE_NEIGHBOUR, IMMEDIATES(bytes), VALUES(f->offset, bits, f->offset));
    }
    Value *index = build_cast(&f->lanes.at, f->wide, ELEMENT_I64);
    for (int bits = 4; bits <= 6; bits += 2) {
        call_for(f, INTRINSIC_LOAD_PACKED, ELEMENT_U32, IMMEDIATES(bits),
                 VALUES(f->address, index, f->present));
        call(f, INTRINSIC_STORE_PACKED, IMMEDIATES(bits),
             VALUES(f->address, index, f->word, f->present));
    }
    call(f, INTRINSIC_FAULT, IMMEDIATES(3), VALUES(f->address));
    call(f, INTRINSIC_RANK_WAIT, IMMEDIATES(3), VALUES(f->address, f->word, f->word, f->address));
}

static void add_vector_accesses(Fixture *f, Element element) {
    Value *registers = lanes_array(&f->lanes, element, 4);
    for (int bytes = element_bits(element) / 8; bytes <= 16; bytes *= 2)
        for (int flag = 0; flag < 2; flag++) {
            call(f, INTRINSIC_LOAD_GLOBAL_VECTOR, IMMEDIATES(bytes, flag, !flag),
                 VALUES(registers, f->address, f->offset));
            call(f, INTRINSIC_STORE_SHARED_VECTOR, IMMEDIATES(bytes), VALUES(f->offset, registers));
            call(f, INTRINSIC_LOAD_MATRIX, IMMEDIATES(bytes / 4, flag),
                 VALUES(registers, f->offset));
            if (f->is_hopper)
                call(f, INTRINSIC_STORE_MATRIX, IMMEDIATES(bytes / 4, flag),
                     VALUES(f->offset, registers));
            call(f, INTRINSIC_LOAD_SHARED_VECTOR, IMMEDIATES(bytes), VALUES(registers, f->offset));
            call(f, INTRINSIC_STORE_GLOBAL_VECTOR, IMMEDIATES(bytes, flag),
                 VALUES(f->address, registers, f->offset));
            call(f, INTRINSIC_COPY_ASYNC, IMMEDIATES(bytes),
                 VALUES(f->offset, f->address, f->offset));
            if (!f->is_hopper || flag)
                continue;
            call(f, INTRINSIC_LOAD_NEIGHBOUR_VECTOR, IMMEDIATES(bytes),
                 VALUES(registers, f->offset, f->offset));
            call(f, INTRINSIC_STORE_NEIGHBOUR_VECTOR, IMMEDIATES(bytes),
                 VALUES(f->offset, registers, f->offset));
        }
}

static void add_atomics(Fixture *f, Element element) {
    Value *bits = element_bits(element) == 64 ? f->wide : f->word;
    for (Atomic atomic = ATOMIC_ADD; atomic <= ATOMIC_LOAD; atomic++) {
        Order order = (atomic + element) % 4;
        for (int used = 0; used < 2; used++) {
            IntList immediates = IMMEDIATES(atomic, element, used ? order : ORDER_RELAXED, used);
            Element result = used ? bits->type.element : NO_RESULT;
            call_for(f, INTRINSIC_ATOMIC_GLOBAL, result, immediates,
                     VALUES(f->address, bits, bits));
            call_for(f, INTRINSIC_ATOMIC_SHARED, result, immediates, VALUES(f->offset, bits, bits));
            if (f->is_hopper && (atomic == ATOMIC_ADD || (used && element == ELEMENT_I64)))
                call_for(f, INTRINSIC_ATOMIC_NEIGHBOUR, result, immediates,
                         VALUES(f->offset, bits, bits, f->offset));
        }
    }
}

static void add_vector_atomics(Fixture *f, Element element, int widest) {
    bool is_half = element_bits(element) == 16;
    Value *registers = lanes_array(&f->lanes, is_half ? ELEMENT_U32 : element, 4);
    for (int bytes = is_half ? 4 : 8; bytes <= widest; bytes *= 2)
        for (int partial = 0; partial < 2; partial++)
            call(f, INTRINSIC_ATOMIC_ADD_VECTOR, IMMEDIATES(element, bytes, partial),
                 VALUES(f->address, registers, f->offset));
}

static void add_warp_operations(Fixture *f) {
    static const Element shuffled[] = {ELEMENT_I32, ELEMENT_U32, ELEMENT_I64,
                                       ELEMENT_U64, ELEMENT_F32, ELEMENT_F64};
    static const Element packed[] = {ELEMENT_F16, ELEMENT_BF16, ELEMENT_E4M3, ELEMENT_E5M2};
    for (Intrinsic query = INTRINSIC_THREAD_INDEX; query <= INTRINSIC_BLOCK_COUNT; query++)
        call_for(f, query, ELEMENT_I32, NO_IMMEDIATES, NO_VALUES);
    call_for(f, INTRINSIC_UNIFORM, ELEMENT_I32, NO_IMMEDIATES, VALUES(f->offset));
    for (int i = 0; i < COUNT_OF(shuffled); i++) {
        Value *value = build_cast(&f->lanes.at, f->wide, shuffled[i]);
        call_for(f, INTRINSIC_SHUFFLE, shuffled[i], NO_IMMEDIATES, VALUES(value, f->offset));
        call_for(f, INTRINSIC_SHUFFLE_XOR, shuffled[i], NO_IMMEDIATES, VALUES(value, f->offset));
    }
    Value *real = build_bitcast(&f->lanes.at, f->word, ELEMENT_F32);
    for (int i = 0; i < COUNT_OF(packed); i++) {
        call_for(f, INTRINSIC_PACK, ELEMENT_U32, IMMEDIATES(packed[i]), VALUES(real, real));
        if (element_bits(packed[i]) == 8)
            call_for(f, INTRINSIC_UNPACK, ELEMENT_U32, IMMEDIATES(packed[i]), VALUES(f->word));
        else
            call_for(f, INTRINSIC_FMA_PAIR, ELEMENT_U32, IMMEDIATES(packed[i]),
                     VALUES(f->word, f->word, f->word));
    }
    call_for(f, INTRINSIC_PERMUTE, ELEMENT_U32, NO_IMMEDIATES, VALUES(f->word, f->word, f->word));
    call(f, INTRINSIC_BARRIER, IMMEDIATES(1, 128), NO_VALUES);
    call(f, INTRINSIC_WARP_SYNC, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_COPY_COMMIT, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_COPY_WAIT, IMMEDIATES(1), NO_VALUES);
    build_op(&f->lanes.at, OP_PRINT, VALUES(real, f->offset, f->present))->attr.text = "\"%n\\";
}

static void add_products(Fixture *f, Element a, Element b) {
    bool is_double = a == ELEMENT_F64;
    Element sum = is_double ? a : element_is_float(a) ? ELEMENT_F32 : ELEMENT_I32;
    Value *d = lanes_array(&f->lanes, sum, 12);
    Value *left = lanes_array(&f->lanes, element_bits(a) >= 32 ? a : ELEMENT_U32, 4);
    Value *right = lanes_array(&f->lanes, is_double ? a : ELEMENT_F32, 2);
    int k = 256 / element_bits(a);
    if (f->is_hopper || !element_is_float(a) || element_bits(a) > 8)
        call(f, INTRINSIC_MMA, IMMEDIATES(is_double ? 8 : 16, 8, k, a, b), VALUES(d, left, right));
    if (f->is_hopper && !is_double) {
        bool flips = element_bits(a) == 16;
        call(f, INTRINSIC_PIN, IMMEDIATES(12), VALUES(d));
        call(f, INTRINSIC_WGMMA_FENCE, NO_IMMEDIATES, NO_VALUES);
        call(f, INTRINSIC_WGMMA, IMMEDIATES(24, a, b, 1, flips, false),
             VALUES(d, f->wide, f->wide, f->present));
        call(f, INTRINSIC_WGMMA_REGISTERS,
             IMMEDIATES(24, a, b, element_is_float(a) ? -1 : 1, flips),
             VALUES(d, left, f->wide, f->present));
        call(f, INTRINSIC_WGMMA_COMMIT, NO_IMMEDIATES, NO_VALUES);
        call(f, INTRINSIC_WGMMA_WAIT, IMMEDIATES(0), NO_VALUES);
    }
    call(f, INTRINSIC_STORE_SHARED_VECTOR, IMMEDIATES(16), VALUES(f->offset, d));
}

static void add_hopper_operations(Fixture *f) {
    Value *x = f->offset;
    Value *const args[] = {f->map, x, x, x, x, x, x, x};
    for (int rank = 1; rank <= 5; rank++) {
        call(f, INTRINSIC_BOX_LOAD, NO_IMMEDIATES, 3 + rank, args);
        call(f, INTRINSIC_BOX_TAKE, NO_IMMEDIATES, 3 + rank, args);
        call(f, INTRINSIC_BOX_PREFETCH, NO_IMMEDIATES, 1 + rank, args);
        call(f, INTRINSIC_BOX_MULTICAST, IMMEDIATES(3), 3 + rank, args);
        call(f, INTRINSIC_BOX_STORE, NO_IMMEDIATES, 2 + rank, args);
        call(f, INTRINSIC_BOX_ADD, NO_IMMEDIATES, 2 + rank, args);
    }
    call(f, INTRINSIC_POST_AND_COUNT, NO_IMMEDIATES, VALUES(f->address, f->address, f->address));
    call(f, INTRINSIC_CLEAR_MARK, NO_IMMEDIATES, VALUES(x));
    call(f, INTRINSIC_MOVE_MARK, IMMEDIATES(4096), VALUES(x));
    call_for(f, INTRINSIC_KEEP_AHEAD, ELEMENT_BOOL, IMMEDIATES(4096, 100), VALUES(x, x));
    call(f, INTRINSIC_MAP_PREFETCH, NO_IMMEDIATES, 1, args);
    static const Element added[] = {ELEMENT_F16, ELEMENT_BF16, ELEMENT_F32};
    for (int i = 0; i < COUNT_OF(added); i++)
        call(f, INTRINSIC_ROW_ADD, IMMEDIATES(added[i], 256), VALUES(f->address, x));
    call_for(f, INTRINSIC_ANY, ELEMENT_BOOL, NO_IMMEDIATES, VALUES(f->present));
    call(f, INTRINSIC_BOX_COMMIT, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_BOX_WAIT, IMMEDIATES(1), NO_VALUES);
    call(f, INTRINSIC_ASYNC_FENCE, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_CLUSTER_SYNC, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_CLUSTER_MEET, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_SIGNAL_SEND, IMMEDIATES(4), VALUES(x, x, x, x));
    call(f, INTRINSIC_SIGNAL_SEND, IMMEDIATES(8), VALUES(x, x, x, x));
    call(f, INTRINSIC_PROXY_FENCE, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_BOX_FINISH, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_SIGNAL_DROP, NO_IMMEDIATES, VALUES(x));
    Value *const counters[] = {f->address, f->address, f->address, f->address};
    call(f, INTRINSIC_AWAIT, IMMEDIATES(1, 1000), 4, counters);
    call(f, INTRINSIC_CALL_ROLL, IMMEDIATES(1, 1000), 4, counters);
    call(f, INTRINSIC_ANSWER_ROLL, IMMEDIATES(1, 1000), 3, counters);
    call_for(f, INTRINSIC_CLOCK, ELEMENT_U64, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_GRID_WAIT, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_GRID_RELEASE, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_COPY_SIGNAL, NO_IMMEDIATES, VALUES(x));
    call(f, INTRINSIC_SCHEDULE_FENCE, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_SIGNAL_INIT, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_SIGNAL_INIT_FENCE, NO_IMMEDIATES, NO_VALUES);
    call(f, INTRINSIC_SIGNAL_EXPECT, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_SIGNAL_ARRIVE, NO_IMMEDIATES, VALUES(x));
    call(f, INTRINSIC_SIGNAL_ARRIVE_AT, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_SIGNAL_WAIT, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_SIGNAL_WAIT, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_MEETING_ARRIVE, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_MEETING_WAIT, NO_IMMEDIATES, VALUES(x, x));
    call(f, INTRINSIC_SET_REGISTERS, IMMEDIATES(232, true), NO_VALUES);
    call(f, INTRINSIC_SET_REGISTERS, IMMEDIATES(40, false), NO_VALUES);
    call_for(f, INTRINSIC_WGMMA_DESCRIPTOR, ELEMENT_U64, IMMEDIATES(16, 1024, 128), VALUES(x));
}

static const char *compile(Kernel *kernel, const char *arch, bool bounded_waits, bool to_ptx) {
    Text source = {.arena = kernel->arena};
    cuda_emit_prelude(&source, (const Kernel *[]){kernel}, 1, bounded_waits);
    cuda_emit_functions(&source, (const Kernel *[]){kernel}, 1);
    Error error = {0};
    Build build = {.arena = kernel->arena, .error = &error, .arch = arch};
    Code code = {.text = source.data};
    bool is_compiled = nvrtc_compile(&build, to_ptx, &code);
    ck_assert_msg(is_compiled, "%.1500s", error.message);
    return code.data;
}

// The prelude is cut to what is used, so a wrapper might lack something when it stands alone.
static void compile_alone(Lanes *lanes, Intrinsic intrinsic, const char *arch) {
    Kernel *copy = kernel_clone(&lanes->arena, lanes->kernel);
    const Region *body = copy->body->last->regions[0];
    bool is_found = false;
    for (Op *op = body->last->previous; op; op = op->previous) {
        bool is_wanted = !is_found && op->kind == OP_CALL && op->attr.intrinsic == intrinsic;
        is_found |= is_wanted;
        if (!is_wanted && !(op->result && op->result->uses))
            op_erase(op);
    }
    ck_assert_msg(is_found, "%s is untested", intrinsic_name(intrinsic));
    compile(copy, arch, false, true);
}

static bool is_of_tensor_memory(Intrinsic intrinsic) {
    return intrinsic >= INTRINSIC_ELECT && intrinsic <= INTRINSIC_TMEM_COMMIT;
}

static const char *const archs[] = {"sm_80", "sm_90a"};

START_TEST(every_intrinsic_compiles) {
    static const Element pairs[][2] = {
        {ELEMENT_F16, ELEMENT_F16},   {ELEMENT_BF16, ELEMENT_BF16}, {ELEMENT_TF32, ELEMENT_TF32},
        {ELEMENT_F64, ELEMENT_F64},   {ELEMENT_I8, ELEMENT_I8},     {ELEMENT_U8, ELEMENT_U8},
        {ELEMENT_I8, ELEMENT_U8},     {ELEMENT_E4M3, ELEMENT_E4M3}, {ELEMENT_E4M3, ELEMENT_E5M2},
        {ELEMENT_E5M2, ELEMENT_E4M3}, {ELEMENT_E5M2, ELEMENT_E5M2},
    };
    Fixture fixture;
    begin(&fixture, _i == 1);
    add_scalar_accesses(&fixture);
    add_warp_operations(&fixture);
    for (Element element = ELEMENT_I8; element <= ELEMENT_F64; element++) {
        if (element == element_widened(element))
            add_vector_accesses(&fixture, element);
        if (element != ELEMENT_U4 && element != ELEMENT_TF32)
            add_atomics(&fixture, element);
        add_vector_atomics(&fixture, element, cuda_target(archs[_i])->atomic_add_bytes[element]);
    }
    for (int i = 0; i < COUNT_OF(pairs); i++)
        add_products(&fixture, pairs[i][0], pairs[i][1]);
    if (fixture.is_hopper)
        add_hopper_operations(&fixture);
    compile(fixture.lanes.kernel, archs[_i], false, false);
    for (Intrinsic intrinsic = 0; fixture.is_hopper && intrinsic < INTRINSIC_COUNT; intrinsic++)
        if (intrinsic != INTRINSIC_MMA_SCALED && intrinsic != INTRINSIC_LANE_TOTAL &&
            intrinsic != INTRINSIC_LANE_PREFIX && !is_of_tensor_memory(intrinsic))
            compile_alone(&fixture.lanes, intrinsic, "sm_90a");
    arena_free(&fixture.lanes.arena);
}

START_TEST(every_scaled_mma_compiles) {
    static const Element bytes[] = {ELEMENT_E4M3, ELEMENT_E5M2, ELEMENT_E3M2, ELEMENT_E2M3};
    Fixture f;
    begin(&f, false);
    Value *sums = lanes_array(&f.lanes, ELEMENT_F32, 4);
    Value *words = lanes_array(&f.lanes, ELEMENT_U32, 4);
    Value *const args[] = {sums, words, words, f.word, f.word};
    for (int i = 0; i < 16; i++)
        call(&f, INTRINSIC_MMA_SCALED,
             IMMEDIATES(16, 8, 32, bytes[i / 4], bytes[i % 4], ELEMENT_E8M0), 5, args);
    for (int i = 0; i < 2; i++)
        call(&f, INTRINSIC_MMA_SCALED,
             IMMEDIATES(16, 8, 64, ELEMENT_E2M1, ELEMENT_E2M1, i ? ELEMENT_E4M3 : ELEMENT_E8M0), 5,
             args);
    compile(f.lanes.kernel, "sm_120a", false, false);
    arena_free(&f.lanes.arena);
}

START_TEST(every_tensor_memory_instruction_compiles) {
    static const Element dense[] = {ELEMENT_BF16, ELEMENT_TF32, ELEMENT_I8, ELEMENT_E5M2};
    static const Element scaled[][2] = {
        {ELEMENT_E4M3, ELEMENT_E8M0}, {ELEMENT_E2M1, ELEMENT_E8M0}, {ELEMENT_E2M1, ELEMENT_E4M3}};
    Fixture f;
    begin(&f, false);
    Value *x = f.offset;
    Value *const args[] = {x, f.wide, f.wide, f.word, f.present, x, x};
    call_for(&f, INTRINSIC_ELECT, ELEMENT_BOOL, NO_IMMEDIATES, NO_VALUES);
    call(&f, INTRINSIC_TMEM_ALLOCATE, IMMEDIATES(64), VALUES(x));
    for (int flag = 0; flag < 2; flag++) {
        Value *registers = lanes_array(&f.lanes, flag ? ELEMENT_F32 : ELEMENT_I32, 16);
        for (int count = 4; count <= 16; count *= 2) {
            call(&f, INTRINSIC_TMEM_LOAD, IMMEDIATES(count), VALUES(x, registers));
            call(&f, INTRINSIC_TMEM_STORE, IMMEDIATES(count), VALUES(x, registers));
        }
        call(&f, INTRINSIC_TMEM_WAIT, IMMEDIATES(flag), NO_VALUES);
        call(&f, INTRINSIC_TMEM_FENCE, IMMEDIATES(flag), NO_VALUES);
    }
    call(&f, INTRINSIC_TMEM_STORE_COLUMN, NO_IMMEDIATES, VALUES(x, f.word));
    for (int i = 0; i < COUNT_OF(dense); i++)
        call(&f, INTRINSIC_TMEM_MMA, IMMEDIATES(dense[i]), 5, args);
    for (int i = 0; i < COUNT_OF(scaled); i++)
        call(&f, INTRINSIC_TMEM_MMA_SCALED, IMMEDIATES(scaled[i][0], scaled[i][1]), 7, args);
    call(&f, INTRINSIC_TMEM_COMMIT, NO_IMMEDIATES, VALUES(x));
    call(&f, INTRINSIC_TMEM_FREE, IMMEDIATES(64), VALUES(x));
    compile(f.lanes.kernel, "sm_100a", false, false);
    for (Intrinsic intrinsic = 0; intrinsic < INTRINSIC_COUNT; intrinsic++)
        if (is_of_tensor_memory(intrinsic))
            compile_alone(&f.lanes, intrinsic, "sm_100a");
    arena_free(&f.lanes.arena);
}

START_TEST(every_scalar_operation_compiles) {
    Lanes lanes;
    lanes_begin(&lanes, 32);
    lanes.kernel->fast_math = _i == 1;
    for (Element from = 0; from < ELEMENT_COUNT; from++)
        lanes_scalar_cases(&lanes, from);
    compile(lanes.kernel, archs[_i], false, false);
    arena_free(&lanes.arena);
}

START_TEST(a_bounded_wait_traps) {
    Fixture fixture;
    begin(&fixture, true);
    add_hopper_operations(&fixture);
    Kernel *kernel = fixture.lanes.kernel;
    ck_assert_ptr_null(strstr(compile(kernel, "sm_90a", false, true), "trap"));
    ck_assert_ptr_nonnull(strstr(compile(kernel, "sm_90a", true, true), "trap"));
    compile(kernel, "sm_90a", true, false);
    arena_free(&fixture.lanes.arena);
}

// A compiler that took the two widths not to alias would forward the first store to the load.
START_TEST(shared_accesses_of_different_widths_alias) {
    Fixture f;
    begin(&f, false);
    Value *other = lanes_parameter(&f.lanes, ELEMENT_I32, "other");
    Value *registers = lanes_array(&f.lanes, ELEMENT_U32, 4);
    call(&f, INTRINSIC_LOAD_GLOBAL_VECTOR, IMMEDIATES(16, false, false),
         VALUES(registers, f.address, other));
    call(&f, INTRINSIC_STORE_SHARED, IMMEDIATES(2), VALUES(f.offset, f.word));
    call(&f, INTRINSIC_STORE_SHARED_VECTOR, IMMEDIATES(16), VALUES(other, registers));
    call_for(&f, INTRINSIC_LOAD_SHARED, ELEMENT_U32, IMMEDIATES(2), VALUES(f.offset));
    ck_assert_ptr_nonnull(strstr(compile(f.lanes.kernel, "sm_80", false, true), "ld.shared.u16"));
    arena_free(&f.lanes.arena);
}

Suite *test_suite(void) {
    Error error = {0};
    void *library = nvrtc_open_library(&error);
    if (!library) {
        printf("skipped: %s\n", error.message);
        error_clear(&error);
        exit(SKIPPED);
    }
    dlclose(library);
    Suite *suite = suite_create("prelude");
    TCase *cases = tcase_create("nvrtc");
    tcase_set_timeout(cases, 120);
    tcase_add_loop_test(cases, every_intrinsic_compiles, 0, COUNT_OF(archs));
    tcase_add_loop_test(cases, every_scalar_operation_compiles, 0, COUNT_OF(archs));
    tcase_add_test(cases, every_scaled_mma_compiles);
    tcase_add_test(cases, every_tensor_memory_instruction_compiles);
    tcase_add_test(cases, a_bounded_wait_traps);
    tcase_add_test(cases, shared_accesses_of_different_widths_alias);
    suite_add_tcase(suite, cases);
    return suite;
}
