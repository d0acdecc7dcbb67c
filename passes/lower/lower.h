// Lowering to lanes: from the code of a block to the code of one thread.
//
// A tile becomes an array of registers and an operation becomes an unrolled loop over them. The
// position of a register is ordinary integer arithmetic on its number and the thread's, so that one
// general path serves every layout, and the integer analysis removes what it does not need.
#ifndef TILEC_PASSES_LOWER_LOWER_H
#define TILEC_PASSES_LOWER_LOWER_H

#include "passes/gpu.h"

// Elements of 4, 8 and 16 bits stay packed in 32-bit words where their number allows. Those that
// were loaded in pairs stay in pairs.
typedef struct {
    Value *array;
    Element element;
    int64_t count, per_word;
} Registers;

typedef struct {
    Registers registers;
    int deferred; // if not 0, it is computed where it is used, at the end of a chain this long
} TileState;

typedef struct {
    Value *address, *strides[MAX_RANK];
} TensorState;

typedef struct Share Share;
typedef struct TensorMemory TensorMemory;
typedef struct Weave Weave;

enum { CONSUMER_BARRIER = 1, PRODUCER_BARRIER, COURIER_BARRIER }; // 0 is the whole block's

typedef struct {
    Value *view, *descriptor;
    int64_t axes[2 * MAX_RANK]; // innermost first: the tensor's axis, then the box's extent
    int64_t gaps[MAX_RANK];     // in the same order: a step, less 1
    int rank;
    bool has_gaps;
    int slides; // along this axis of the view, or NO_AXIS
    int swizzle;
    bool writes, adds;
} Map;

typedef struct {
    Grid *grid;
    Kernel *kernel;
    Builder builder, host;
    Builder first_thread;  // at the start of a function with roles
    ValueMap scalars;      // also each ring's cursor
    TileState *tiles;      // by value
    TensorState **tensors; // by operation
    VECTOR(Map) maps;
    Value *thread, *lane, *warp;
    Value *live;         // false in a block that only makes up a cluster
    Value *rank;         // in the cluster
    Value *neighbours;   // whether the cluster's blocks are side by side, and so share their loads
    Value *issues_boxes; // in the producer: whether this thread is the one
    int threads;         // of the role
    Value *fault_cell;
    TensorMemory *tensor_memory; // or NULL
    Share *share;                // in an engine; else NULL
    Weave *weave;                // of a product that is not yet all issued; else NULL
    bool is_scout;               // of an engine: its loads go no further than L2
    bool in_point;               // of a parallel loop, where scalar code belongs to one thread
} Lowering;

// ---- lanes.c

#define IMMEDIATES(...)                                                                            \
    (IntList) {                                                                                    \
        (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) {                   \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define NO_IMMEDIATES ((IntList){0})

Op *lane_call(Lowering *self, Intrinsic intrinsic, IntList immediates, int count,
              Value *const *args);
Value *lane_result(Lowering *self, Op *call, Element element);
void lane_do(Lowering *self, Intrinsic intrinsic);
Value *lane_int(Lowering *self, int64_t value);
Value *lane_i32(Lowering *self, Value *value);
Value *lane_by(Lowering *self, Arith arith, Value *left, int64_t right);
Value *lane_with(Lowering *self, Arith arith, Value *left, Value *right);
Value *lane_step(Lowering *self, Value *base, Value *index,
                 int64_t stride); // base + index * stride
// Folded where the integer analysis can tell.
Value *lane_compare(Lowering *self, Arith arith, Value *left, Value *right);
Value *lane_digit(Lowering *self, Value *number, int64_t place, int64_t radix);

// These move the builder inside; the caller puts it back.
Value *enter_loop(Lowering *self, int64_t count, bool unroll);
Value *enter_registers(Lowering *self, int64_t count); // unrolled, if registers can hold that many
Value *enter_in_turns(Lowering *self, Value *count);   // the role's threads share out 0 .. count
void enter_if(Lowering *self, Value *condition);
// `value` was made since `enter_if`: returns to `outer` with it, or with `otherwise`.
Value *leave_if(Lowering *self, Builder outer, Value *value, Value *otherwise);

Value *to_bits(Lowering *self, Value *scalar); // u32, or u64
Value *from_bits(Lowering *self, Value *bits, Element element);

// Each owner's number may be NULL, for 0.
void lane_position(Lowering *self, const Layout *layout, int rank,
                   Value *const numbers[OWNER_COUNT], Value **position);
void register_position(Lowering *self, const Layout *layout, int rank, Value *reg,
                       Value **position);
Value *is_inside(Lowering *self, Type type, Value *const *position);
Value *is_owner(Lowering *self, const Layout *layout); // of a scalar, if `layout` is NULL
// The register of `other` that holds the position of `reg`, moved by `starts` if those are given.
// Axes along which `other` has no registers are ignored.
Value *register_in(Lowering *self, const Layout *other, const Layout *layout, Value *reg, int rank,
                   const int64_t *starts);

// ---- tiles.c

Registers new_registers(Lowering *self, Element element, int64_t count, const char *name);
Registers new_unpacked(Lowering *self, Element element, int64_t count, const char *name);
Registers define_tile(Lowering *self, const Value *tile);
Value *read_register(Lowering *self, Registers registers, Value *reg);
Value *read_slot(Lowering *self, Registers registers, Value *index);
void write_slot(Lowering *self, Registers registers, Value *index, Value *value); // a whole word
Value *register_pointer(Lowering *self, Registers registers, Value *index);

// Fills all the registers, with what `element` gives for each.
typedef Value *(*ElementSource)(Lowering *self, const void *context, Value *reg);
void fill_registers(Lowering *self, Registers registers, ElementSource element,
                    const void *context);

Value *lane_scalar(Lowering *self, Value *value);
Value *formula_at(Lowering *self, Value *formula, Value *const *position);
// `layout` is the tile's own, or the one in which a formula is wanted.
Value *element_of(Lowering *self, Value *tile, const Layout *layout, Value *reg);
// Puts registers `first ..` of the tile in all of `to`. If that is packed, `first` starts a word.
void copy_tile(Lowering *self, Registers to, Value *tile, const Layout *layout, Value *first);
Registers registers_of(Lowering *self, Value *tile, const Layout *layout);
void lower_elementwise(Lowering *self, Op *op);
void lower_insert(Lowering *self, Op *op);

// ---- decode.c

// Whether the tile is a deferred conversion of narrow codes to a 16-bit float, perhaps scaled.
bool decodes_in_pairs(const Lowering *self, const Value *tile);
Value *decode_pair(Lowering *self, Value *tile, Value *reg); // the word that starts at `reg`

// ---- address.c

typedef struct {
    Op *root;
    Value *position[MAX_RANK]; // in the root
    Value *slot;               // of a tile with several stages, or NULL
    Value *member;             // of the cluster, whose tile it is; NULL for this block's
    Value *half;               // of a byte of a repacked tile, 0 or 1; or NULL
    Value *present;            // the first element is
    Value *count;              // of the root's elements in the run that are; NULL for all
} Place;

// Of `run` neighbours along `axis`, which `vector_run` allows.
Place locate_run(Lowering *self, Value *view, Value *const *position, int axis, int64_t run);
Value *shared_offset(Lowering *self, const Place *place);
// An access to shared memory, or its like for another block's if the place is there.
Op *call_on_shared(Lowering *self, const Place *place, Intrinsic intrinsic, IntList immediates,
                   int count, Value *const *args);
Value *tensor_base(Lowering *self, Op *root);
Value *element_number(Lowering *self, const Place *place); // from the tensor's base
Value *global_address(Lowering *self, const Place *place);
Value *present_bytes(Lowering *self, const Place *place, int64_t run_bytes);

// ---- maps.c

// Where the views on the way to a box end, counted from one of its rows.
typedef struct {
    Value *first_row;
    Place corner;      // its count is that of the rows before the nearest end
    Value *reaches;    // some row may be present
    Value *is_awkward; // some may be although the first is not, which TMA cannot do
} Cut;

// For a `box_load` or a `box_store`.
Map make_map(Lowering *self, const Op *op, int inner, const int64_t *box, int swizzle);
Cut measure_cut(Lowering *self, Value *view, int axis, Value *first_row);
// Of the box that starts at `position` in the view, unless the cut is awkward.
void add_coordinates(Lowering *self, Op *call, const Map *map, const Cut *cut,
                     Value *const *position);

// ---- memory.c

// Makes the place absent for every thread but the one that writes it.
void restrict_to_writer(Lowering *self, Place *place, const Layout *layout);
Value *read_element(Lowering *self, Value *view, Value *const *position, Value *fill);
void write_element(Lowering *self, const Place *place, Value *value);
// Positions start at `origin` if it is given; those outside the view read as zero.
void load_registers(Lowering *self, Registers to, Value *view, const Layout *layout,
                    Value *const *origin);
// Stores as many of the tile's registers as `layout` has, from `first` on.
void store_registers(Lowering *self, Value *view, const Layout *layout, Value *tile, Value *first);
void lower_load(Lowering *self, Op *op);
void lower_store(Lowering *self, Op *op);
void explain_width(Lowering *self, const char *verb, const Value *view, int64_t run);

// ---- aides.c

// For the scout, leaves in `issues_boxes` whether it is still ahead.
void keep_pace(Lowering *self, const Op *reserve);
bool is_scouted(const Lowering *self, const Op *load);
int64_t most_in_flight(const Lowering *self, const Op *reserve); // of its ring's slots

// ---- weave.c

// How many of `count` registers to store before the product's next step: a multiple of `unit`.
int64_t weave_allows(const Lowering *self, int64_t count, int64_t unit);
void weave_after(Lowering *self, int64_t stored);
void end_weave(Lowering *self, const Op *store);

// ---- copies.c

void lower_copy(Lowering *self, Op *op);
void copy_alone(Lowering *self, Value *to, Value *from); // by one thread, for asynchronous readers

// ---- atomics.c, reductions.c, products.c, rings.c, boxes.c, spread.c, blocks.c, lower.c

// False if it has done nothing, having no wider access to offer than `store_registers` has.
bool store_turned(Lowering *self, Value *view, Value *tile);

// Returns its number. The function then has `fault_cell`.
int add_fault_site(Lowering *self, const Op *op);
void lower_atomic(Lowering *self, Op *op);
// Adds `count` registers of an addition's value, from `first` on, by wide instructions.
void add_in_runs(Lowering *self, const Op *op, const Layout *layout, Value *first, int64_t count);
void lower_row_add(Lowering *self, Op *op);

void lower_reduce(Lowering *self, Op *op);
void lower_scan(Lowering *self, Op *op);

void lower_mma(Lowering *self, Op *op);
// One use of a table's entry that takes registers. `operands` point to the sums, a and b.
void lower_instruction(Lowering *self, const MatrixInstruction *instruction, Element a, Element b,
                       Value *const *operands);
void lower_scalar_product(Lowering *self, const Op *op, Registers sums);
void lower_mma_wait(Lowering *self, Op *op);

// The grid's own, or more if it uses tensor memory.
int launch_shared_bytes(const Grid *grid);
void open_tensor_memory(Lowering *self, const Region *code); // if that role's code needs any
void close_tensor_memory(Lowering *self);
void lower_to_tensor_memory(Lowering *self, Op *op);
void lower_from_tensor_memory(Lowering *self, Op *op);

void start_rings(Lowering *self, int threads);
void stop_rings(Lowering *self); // once every thread has done with them
void start_cursors(Lowering *self);
void lower_ring_step(Lowering *self, Op *op);
void lower_ring_commit(Lowering *self, Op *op);
void lower_ring_release(Lowering *self, Op *op);
Value *full_signal(Lowering *self, const Value *ring, Value *slot);

Value *copy_awkward_boxes(Lowering *self, const Op *reserve);
void lower_box_load(Lowering *self, Op *op);
void lower_box_store(Lowering *self, Op *op);
// Enters the code of each panel of a `box_store` or a `row_add`, once TMA has read the last one
// from its buffer, and returns its number. Each panel must commit one group.
Value *enter_panels(Lowering *self, const Op *op, int64_t panel_registers);

void start_turn_signals(Lowering *self);
void start_turns(Lowering *self);
void lower_take_turn(Lowering *self, Op *op);
void lower_pass_turn(Lowering *self, Op *op);
void start_sends(Lowering *self);
void lower_send(Lowering *self, Op *op);
void start_meeting_signals(Lowering *self);
void start_meetings(Lowering *self);
void lower_meet(Lowering *self, Op *op);

Lowering start_lowering(Grid *grid);
void enter_launch(Lowering *self, Op *launch);
Value *count_blocks(Builder *host, const Op *grid);
void name_threads(Lowering *self, int threads, bool uniform_warp);
Value *own_block(Lowering *self);                              // u32: its number in the launch
Value *resident_blocks(Lowering *self);                        // u32: how many the launch has
void place_block(Lowering *self, Value *number, Value *count); // gives the grid's variables values
void run_blocks(Lowering *self, const Region *code, Value *count);
bool stores_by_tma(const Grid *grid);

// In an engine. Blocks are numbered in u32.
Value *first_block(Lowering *self); // of this worker's, if it is below their count
Value *own_rounds(Lowering *self);  // how many of them it has
void lower_block_in_engine(Lowering *self, const Region *code, Value *block);
void lower_await(Lowering *self, Op *op);

void lower_region(Lowering *self, const Region *region); // all but its yield

#endif
