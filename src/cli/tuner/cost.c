// One block from the middle of each grid stands for all, and one step from the middle of each loop
// for all of those. Padding counts, unlike in work.c: it takes as long as real work.
#include "cli/tuner/cost.h"

#include "passes/passes.h"
#include "support/integers.h"

#include <math.h>

static const double UNKNOWN_STEPS = 8;
static const double USUAL_HERTZ = 1.5e9;
static const double HOISTED_TRAFFIC = 2; // for each byte of the tensors

// What one processor does in a clock. A product's operations are counted as if on 16-bit operands.
typedef struct {
    double operations, bytes, elements;
} Rates;

static const Rates GPU_RATES = {4096, 48, 128};
static const Rates CPU_RATES = {128, 16, 8};

// Of a large GPU's multiprocessor; times are in clocks.
static const double SHARED_BYTES = 228 << 10, THREADS = 2048;
static const double MEMORY_LATENCY = 1000, BLOCK_START = 2000, CLUSTER_START = 3000;
static const double MULTICAST_SHARE = 0.75, IMPERFECT_OVERLAP = 0.15;
// Decoding an operand's element through shared memory delays a product by about this many
// operations. Scales in long blocks go to the sums instead.
static const double DECODING = 150, LONG_BLOCK = 64;

typedef struct {
    bool known;
    Scalar value;
} Known;

typedef struct {
    const Kernel *lowered;
    const Scalar *arguments;
    const tilec_device_info *device;
    bool is_native; // its scaled products have an instruction of their own
    Known *values;  // by id
    Rates block;    // what the current one has to do
    Rates plain;    // the same, if its products' operands had been decoded beforehand
    double clocks, tensor_bytes, workspace_traffic, most_blocks;
} Model;

static void visit(Model *model, const Region *region, double weight);

static Known *of(const Model *model, const Value *value) {
    return &model->values[value->id];
}

static double number(const Model *model, const Value *value, double otherwise) {
    return of(model, value)->known ? (double)(int64_t)of(model, value)->value : otherwise;
}

static double elements(const Value *value) {
    return fmax((double)type_count(value->type), 1);
}

static void evaluate(Model *model, const Op *op) {
    Scalar operands[3] = {0};
    for (int i = 0; i < op->arg_count; i++) {
        if (!of(model, op->args[i])->known)
            return;
        operands[i] = of(model, op->args[i])->value;
    }
    Element from = op->args[0]->type.element;
    *of(model, op->result) = (Known){
        true, op->kind == OP_ARITH  ? arith_evaluate(op->attr.arith, from, operands)
              : op->kind == OP_CAST ? scalar_convert(operands[0], from, op->result->type.element)
                                    : operands[operands[0] ? 1 : 2]};
}

// ---- A grid's time

static const Op *launch_of(const Model *model, const Op *grid) {
    WALK (op, model->lowered->body) {
        if (op->kind == OP_LAUNCH && op->location.source == grid->location.source &&
            op->location.line == grid->location.line &&
            op->location.column == grid->location.column)
            return op;
    }
    return NULL;
}

static double cpu_clocks(Rates block, double turns) {
    return turns * (block.operations / CPU_RATES.operations + block.bytes / CPU_RATES.bytes +
                    block.elements / CPU_RATES.elements);
}

// Loads come no faster than the bytes in flight allow, which is why more stages help.
static double gpu_clocks(Rates block, double turns, const Attributes *launch) {
    double room = fmin(SHARED_BYTES / (launch->shared_bytes + 1024), THREADS / launch->threads);
    double resident = fmax(fmin(floor(room), turns), 1);
    double in_flight = resident * fmax(launch->shared_bytes, 64.0 * launch->threads);
    double loads = block.bytes * (launch->cluster > 1 ? MULTICAST_SHARE : 1) /
                   fmin(GPU_RATES.bytes, in_flight / MEMORY_LATENCY);
    double products = block.operations / GPU_RATES.operations;
    double vectors = block.elements / fmin(GPU_RATES.elements, resident * launch->threads / 2);
    double longest = fmax(loads, fmax(products, vectors));
    double rounds = ceil(turns / resident);
    double starts = launch->persistent ? 1 + (rounds - 1) / 3 : rounds;
    return turns * (longest + IMPERFECT_OVERLAP * (loads + products + vectors - longest)) +
           starts * BLOCK_START + (launch->cluster > 1 ? CLUSTER_START : 0);
}

// Puts the region's coordinates in the middle, and returns how many points there are.
static double enter_points(Model *model, const Op *op, double unknown_extent) {
    double count = 1;
    for (int axis = 0; axis < op->arg_count; axis++) {
        double extent = fmax(number(model, op->args[axis], unknown_extent), 0);
        *of(model, op->regions[0]->args[axis]) = (Known){true, (Scalar)(fmax(extent - 1, 0) / 2)};
        count *= extent;
    }
    return count;
}

static void visit_grid(Model *model, const Op *grid, double weight) {
    double blocks = enter_points(model, grid, model->device->processors);
    model->block = model->plain = (Rates){0};
    visit(model, grid->regions[0], 1);
    if (grid->attr.hoisted && model->plain.operations > 0) {
        model->block = model->plain;
        model->workspace_traffic += HOISTED_TRAFFIC * model->tensor_bytes;
    }
    const Op *launch = launch_of(model, grid);
    double turns = ceil(blocks / fmax(model->device->processors, 1));
    model->most_blocks = fmax(model->most_blocks, blocks);
    model->clocks += weight * (launch && launch->attr.threads > 1
                                   ? gpu_clocks(model->block, turns, &launch->attr)
                                   : cpu_clocks(model->block, turns));
}

// ---- The walk

static void visit_for(Model *model, const Op *loop, double weight) {
    double begin = number(model, loop->args[0], NAN);
    double steps = number(model, loop->args[1], NAN) - begin;
    if (steps > 0)
        *of(model, loop->regions[0]->args[0]) =
            (Known){true, (Scalar)(int64_t)(begin + (steps - 1) / 2)};
    visit(model, loop->regions[0], weight * (isnan(steps) ? UNKNOWN_STEPS : fmax(steps, 0)));
}

static void visit_if(Model *model, const Op *op, double weight) {
    const Known *condition = of(model, op->args[0]);
    if (!condition->known) {
        visit(model, op->regions[0], weight / 2);
        visit(model, op->regions[1], weight / 2);
        return;
    }
    const Region *taken = op->regions[condition->value ? 0 : 1];
    visit(model, taken, weight);
    for (int i = 0; i < op->result_count; i++)
        *of(model, op->results[i]) = *of(model, taken->last->args[i]);
}

static void visit_product(Model *model, const Op *op, double weight) {
    const Value *a = op->args[0];
    const Value *b = op->args[op->arg_count / 2];
    double operands = weight * (elements(a) + elements(b));
    double operations = weight * 2 * elements(op->result) * (double)a->type.shape[1];
    int bits[] = {element_bits(a->type.element), element_bits(b->type.element)};
    int widest = (int)max_int(bits[0], bits[1]);
    // Beside a 16-bit operand, the other is decoded in registers, under the products.
    bool is_decoded =
        op->kind == OP_GEMM_SCALED && !model->is_native && widest <= 8 &&
        (min_int(bits[0], bits[1]) < 8 || elements(a) / elements(op->args[1]) < LONG_BLOCK);
    model->block.operations +=
        is_decoded ? operations + DECODING * operands : operations * fmax(widest / 16.0, 0.5);
    model->plain.operations += operations;
    model->plain.bytes += 2 * operands;
}

static void visit_tensor(Model *model, const Op *tensor) {
    double bytes = element_bits(tensor->result->type.element) / 8.0;
    for (int axis = 0; axis < tensor->arg_count; axis++)
        bytes *= number(model, tensor->args[axis], 1);
    model->tensor_bytes += bytes;
}

static void visit_op(Model *model, const Op *op, double weight) {
    switch (op->kind) {
    case OP_CONSTANT:
        *of(model, op->result) = (Known){true, op->attr.value};
        break;
    case OP_ARGUMENT:
        *of(model, op->result) = (Known){true, model->arguments[op->attr.index]};
        break;
    case OP_PROCESSORS:
        *of(model, op->result) = (Known){true, (Scalar)model->device->processors};
        break;
    case OP_ARITH:
    case OP_CAST:
    case OP_SELECT:
        evaluate(model, op);
        if (!of(model, op->result)->known)
            model->block.elements += weight * elements(op->result);
        break;
    case OP_REDUCE:
    case OP_ARG_REDUCE:
    case OP_SCAN:
        model->block.elements += weight * elements(op->args[0]);
        break;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC:
        if (op->args[0]->type.space == SPACE_GLOBAL)
            model->block.bytes +=
                weight * elements(op->args[0]) * element_bits(op->args[0]->type.element) / 8;
        break;
    case OP_GEMM:
    case OP_GEMM_SCALED:
        visit_product(model, op, weight);
        break;
    case OP_TENSOR:
        visit_tensor(model, op);
        break;
    case OP_IF:
        visit_if(model, op, weight);
        break;
    case OP_FOR:
        visit_for(model, op, weight);
        break;
    case OP_WHILE:
        visit(model, op->regions[1], weight * UNKNOWN_STEPS);
        break;
    case OP_PARALLEL:
        visit(model, op->regions[0], weight * enter_points(model, op, UNKNOWN_STEPS));
        break;
    case OP_GRID:
        visit_grid(model, op, weight);
        break;
    default:
        break;
    }
}

// A product's result is added to its accumulator by the product itself.
static bool is_free(const Op *op) {
    return op->kind == OP_ARITH && op->attr.arith == ARITH_ADD &&
           (defined_by(op->args[1], OP_GEMM) || defined_by(op->args[0], OP_GEMM));
}

static void visit(Model *model, const Region *region, double weight) {
    for (const Op *op = region->first; op; op = op->next)
        if (!is_free(op))
            visit_op(model, op, weight);
}

static bool has_native_scaling(const Kernel *lowered) {
    WALK (op, lowered->body) {
        if (op->kind == OP_CALL && (op->attr.intrinsic == INTRINSIC_MMA_SCALED ||
                                    op->attr.intrinsic == INTRINSIC_TMEM_MMA_SCALED))
            return true;
    }
    return false;
}

Cost cost_estimate(Arena *arena, const Kernel *ir, const Kernel *lowered, const Scalar *values,
                   const tilec_device_info *device) {
    Kernel *kernel = kernel_clone(arena, ir);
    promote_scalars(kernel);
    Model model = {lowered, values, device, has_native_scaling(lowered),
                   .values = NEW_ARRAY(arena, Known, kernel->value_count)};
    visit(&model, kernel->body, 1);
    double busy =
        (model.clocks + 1) / (device->clock_hertz > 0 ? device->clock_hertz : USUAL_HERTZ);
    double per_byte = device->memory_bytes_per_second > 0 ? 1 / device->memory_bytes_per_second : 0;
    return (Cost){.seconds = hypot(busy, model.tensor_bytes * per_byte) +
                             model.workspace_traffic * per_byte,
                  .order_matters = model.most_blocks > 2.0 * device->processors &&
                                   model.tensor_bytes > (double)device->cache_bytes};
}
