// The interpreter of launch programs.
//
// A program with workspaces runs twice. The rehearsal finds the most that each `global` ever takes,
// so that all of them fit one allocation, which belongs to this launch alone. A `global` in a loop
// keeps its place, since the stream orders its uses.
#include "runtime/execute.h"

#include "runtime/memory.h"
#include "runtime/peers.h"
#include "runtime/replay.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ROW_BYTES = 16, NUMBER_BYTES = 32 };

#define MAP_STRIDE_LIMIT (UINT64_C(1) << 40) // CUDA Driver API, cuTensorMapEncodeTiled

typedef struct {
    Operand tensor;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
    size_t bytes; // the most that it takes, in whole DEVICE_ALIGNMENTs
} Workspace;

typedef struct {
    Call *call;
    const LaunchProgram *program;
    Device *device;
    void *stream;
    uint64_t fault_cell;
    bool rehearsing, has_launched;
    int next; // step
    Scalar *registers;
    char *descriptors;
    Workspace *workspaces;
    void **arguments;
} Machine;

static const Operand *tensor_at(const Machine *machine, int index) {
    int parameters = machine->call->signature->parameter_count;
    return index < parameters ? &machine->call->operands[index]
                              : &machine->workspaces[index - parameters].tensor;
}

static Scalar operand(const Machine *machine, const Step *step, int index) {
    return machine->registers[step->operands[index]];
}

static Element operand_type(const Machine *machine, const Step *step, int index) {
    return machine->program->registers.items[step->operands[index]];
}

static void *descriptor_in(const Machine *machine, int register_index) {
    return machine->descriptors +
           (size_t)machine->program->descriptor_numbers[register_index] * DESCRIPTOR_BYTES;
}

static Scalar evaluate_arith(const Machine *machine, const Step *step) {
    Scalar operands[3] = {0};
    for (int i = 0; i < step->operand_count; i++)
        operands[i] = operand(machine, step, i);
    return arith_evaluate(step->arith, operand_type(machine, step, 0), operands);
}

static Scalar evaluate(const Machine *machine, const Step *step) {
    Element element = machine->program->registers.items[step->result];
    switch (step->kind) {
    case STEP_CONSTANT:
        return step->value;
    case STEP_PROCESSORS:
        return (Scalar)machine->call->processors;
    case STEP_MOVE:
        return operand(machine, step, 0);
    case STEP_ARITH:
        return evaluate_arith(machine, step);
    case STEP_CAST:
        return scalar_convert(operand(machine, step, 0), operand_type(machine, step, 0), element);
    case STEP_BITCAST:
        return scalar_from_bits(operand(machine, step, 0), element);
    case STEP_SELECT:
        return operand(machine, step, operand(machine, step, 0) ? 1 : 2);
    case STEP_PEER:
        return (Scalar)peers_position(tensor_at(machine, step->index), step->axis);
    case STEP_STRIDE:
        return (Scalar)tensor_at(machine, step->index)->strides[step->axis];
    default:
        return machine->fault_cell;
    }
}

static bool run_shape(Machine *machine, const Step *step) {
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < step->operand_count; axis++)
        shape[axis] = (int64_t)operand(machine, step, axis);
    return call_check_shape(machine->call, step->index, shape);
}

static bool run_workspace(Machine *machine, const Step *step) {
    int index = step->index - machine->call->signature->parameter_count;
    Workspace *workspace = &machine->workspaces[index];
    for (int axis = 0; axis < step->operand_count; axis++)
        workspace->shape[axis] = (int64_t)operand(machine, step, axis);
    int64_t bytes = padded_layout(workspace->tensor.element, step->operand_count, workspace->shape,
                                  ROW_BYTES, workspace->strides);
    if (bytes < 0 || (!machine->rehearsing && (size_t)bytes > workspace->bytes))
        return error_set(machine->call->error, TILEC_ERROR_ARGUMENT,
                         "the workspace '%s' of %s is too large to address",
                         machine->program->workspaces.items[index].name,
                         machine->call->signature->name);
    workspace->tensor.empty = bytes == 0;
    if ((size_t)bytes > workspace->bytes)
        workspace->bytes = ((size_t)bytes + DEVICE_ALIGNMENT - 1) & -(size_t)DEVICE_ALIGNMENT;
    return true;
}

// The launch does something other than queue grids, so it must always run in full.
static void forbid_replay(Call *call) {
    if (call->replay)
        call->replay->spoiled = true;
}

static bool run_print(Machine *machine, const Step *step) {
    Call *call = machine->call;
    forbid_replay(call);
    const char *label = step->text ? step->text : "";
    size_t length = strlen(label);
    size_t mark = call->used;
    char *line = call_take(call, length + 1 + (size_t)step->operand_count * NUMBER_BYTES, 1);
    if (!line)
        return false;
    memcpy(line, label, length + 1);
    for (int i = 0; i < step->operand_count; i++) {
        Element element = operand_type(machine, step, i);
        Scalar value = operand(machine, step, i);
        char *end = line + length;
        if (element_is_float(element))
            snprintf(end, NUMBER_BYTES, " %g", scalar_to_double(value, element));
        else if (element == ELEMENT_U64)
            snprintf(end, NUMBER_BYTES, " %" PRIu64, value);
        else
            snprintf(end, NUMBER_BYTES, " %" PRId64, (int64_t)value);
        length += strlen(end);
    }
    machine->device->print(machine->device->print_context, line);
    call->used = mark;
    return true;
}

// Of a tensor whose strides are positive.
static uint64_t bytes_spanned(const Operand *tensor) {
    uint64_t elements = !tensor->empty;
    for (int axis = 0; axis < tensor->rank && !tensor->empty; axis++)
        elements += (uint64_t)(tensor->shape[axis] - 1) * (uint64_t)tensor->strides[axis];
    return elements * (uint64_t)element_bits(tensor->element) / 8;
}

// A map cannot have an extent of 0, so an empty tensor's is of one spare element. What is read from
// it is zero, like all that lies outside it; what is written goes to another.
static void describe_map(const Machine *machine, const Step *step, TensorMap *map) {
    const MapSpec *spec = &machine->program->maps.items[step->index];
    const Operand *tensor = tensor_at(machine, spec->tensor);
    uint64_t bits = (uint64_t)element_bits(tensor->element);
    char *spare = (char *)machine->device->spare + (spec->writes ? DEVICE_ALIGNMENT : 0);
    *map = (TensorMap){.address = tensor->empty ? spare : tensor->data,
                       .element_bytes = (int)(bits + 7) / 8,
                       .rank = spec->rank,
                       .swizzle = spec->swizzle,
                       .of_floats = spec->adds,
                       .span = bytes_spanned(tensor)};
    for (int i = 0, given = 0; i < spec->rank; i++) {
        int axis = spec->axes[i];
        uint64_t extent =
            axis < 0 ? operand(machine, step, given++) : (uint64_t)tensor->shape[axis];
        map->extents[i] = tensor->empty ? 1 : extent;
        map->strides[i] =
            axis < 0 ? operand(machine, step, given++) : (uint64_t)tensor->strides[axis] * bits / 8;
        map->box[i] = (uint32_t)spec->box[i];
        map->gaps[i] = (uint32_t)spec->gaps[i];
    }
    map->strides[0] = (uint64_t)map->element_bytes;
    if (bits < 8) {
        map->extents[0] = (map->extents[0] * bits + 7) / 8;
        map->box[0] = (uint32_t)(map->box[0] * bits / 8);
    }
    for (int i = 1; i < spec->rank; i++) {
        if (map->extents[i] > 1)
            continue;
        uint64_t inner = (map->strides[i - 1] * map->extents[i - 1] + 15) & ~UINT64_C(15);
        map->strides[i] = inner > 0 && inner < MAP_STRIDE_LIMIT ? inner : ROW_BYTES;
    }
}

static bool run_tensor_map(Machine *machine, const Step *step) {
    Device *device = machine->device;
    if (!device->ops->encode_tensor_map)
        return error_set(machine->call->error, TILEC_ERROR_MODULE,
                         "%s needs tensor maps, which %s does not have",
                         machine->call->signature->name, device->info.target);
    TensorMap map;
    describe_map(machine, step, &map);
    return device->ops->encode_tensor_map(device, &map, descriptor_in(machine, step->result),
                                          machine->call->error);
}

// Ranks that share a device must all be resident, since their blocks may wait for one another. With
// one block for each of its own processors, no rank can keep another from starting.
static int64_t most_resident(const Call *call, const DeviceFunction *function) {
    int64_t clusters = call->processors / function->cluster;
    int64_t share = (clusters > 0 ? clusters : 1) * function->cluster;
    return call->share && share < function->resident_blocks ? share : function->resident_blocks;
}

static bool run_launch(Machine *machine, const Step *step) {
    const FunctionSpec *function = &machine->program->functions.items[step->index];
    int64_t blocks = (int64_t)operand(machine, step, 0);
    if (function->persistent && blocks > most_resident(machine->call, &function->device))
        blocks = most_resident(machine->call, &function->device);
    if (blocks > machine->device->max_blocks)
        return error_set(machine->call->error, TILEC_ERROR_ARGUMENT,
                         "%s: error: this grid has %" PRId64 " blocks, and %s runs at most %" PRId64
                         "; give each block more work, or mark the grid [[persistent]]",
                         step->where, blocks, machine->device->info.target,
                         machine->device->max_blocks);
    if (blocks <= 0 || machine->rehearsing)
        return true;
    for (int i = 1; i < step->operand_count; i++)
        machine->arguments[i - 1] = step->argument_bytes[i - 1] == DESCRIPTOR_BYTES
                                        ? descriptor_in(machine, step->operands[i])
                                        : &machine->registers[step->operands[i]];
    DeviceLaunch launch = {.function = &function->device,
                           .blocks = blocks,
                           .argument_count = step->operand_count - 1,
                           .arguments = machine->arguments,
                           .argument_bytes = step->argument_bytes,
                           .stream = machine->stream,
                           .is_early = function->device.follows && machine->has_launched,
                           .is_share = machine->call->share != NULL};
    machine->has_launched = true;
    if (machine->call->replay)
        replay_record_grid(machine->call->replay, &launch);
    return machine->device->ops->launch(machine->device, &launch, machine->call->error);
}

// An empty grid takes its turn too, so that ranks stay abreast.
static bool launch_in_turn(Machine *machine, const Step *step) {
    const DeviceShare *share = machine->rehearsing ? NULL : machine->call->share;
    turn_await(share);
    bool launched = run_launch(machine, step);
    turn_pass(share);
    return launched;
}

// A rehearsal just ends, and leaves the real run to report it after all that comes before it.
static bool fail_assertion(Machine *machine, const Step *step) {
    machine->next = machine->program->steps.count;
    return machine->rehearsing || error_set(machine->call->error, TILEC_ERROR_FAULT,
                                            "%s: error: assertion failed", step->where);
}

static bool run_address(Machine *machine, const Step *step) {
    const Operand *tensor = tensor_at(machine, step->index);
    Scalar *address = &machine->registers[step->result];
    Device *device = machine->device;
    *address = (uintptr_t)tensor->data;
    return machine->rehearsing || !device->ops->locate || tensor->empty ||
           device->ops->locate(device, tensor->data, address, machine->call->error);
}

static bool run_step(Machine *machine, const Step *step) {
    Call *call = machine->call;
    switch (step->kind) {
    case STEP_ARGUMENT:
        machine->registers[step->result] = call->operands[step->index].value;
        return call->operands[step->index].known || call_fail_missing(call, step->index);
    case STEP_JUMP:
    case STEP_JUMP_UNLESS:
        if (step->kind == STEP_JUMP || !operand(machine, step, 0))
            machine->next = step->index;
        return true;
    case STEP_SHAPE:
        return run_shape(machine, step);
    case STEP_WORKSPACE:
        return run_workspace(machine, step);
    case STEP_REQUIRE:
        return operand(machine, step, 0) || call_fail_requirement(call, step->where, step->text);
    case STEP_ASSERT:
        return operand(machine, step, 0) || fail_assertion(machine, step);
    case STEP_PRINT:
        return machine->rehearsing || run_print(machine, step);
    case STEP_ADDRESS:
        return run_address(machine, step);
    case STEP_TENSOR_MAP:
        return machine->rehearsing || run_tensor_map(machine, step);
    case STEP_LAUNCH:
        return launch_in_turn(machine, step);
    default:
        machine->registers[step->result] = evaluate(machine, step);
        return true;
    }
}

static bool run(Machine *machine, bool rehearsing) {
    const LaunchProgram *program = machine->program;
    memset(machine->registers, 0, (size_t)program->registers.count * sizeof(Scalar));
    machine->rehearsing = rehearsing;
    for (machine->next = 0; machine->next < program->steps.count;)
        if (!run_step(machine, &program->steps.items[machine->next++]))
            return false;
    return true;
}

static bool machine_start(Machine *machine, Call *call, const LaunchProgram *program,
                          Device *device) {
    *machine = (Machine){.call = call, .program = program, .device = device};
    size_t descriptor_bytes = (size_t)program->descriptor_count * DESCRIPTOR_BYTES;
    size_t workspace_bytes = (size_t)program->workspaces.count * sizeof(Workspace);
    size_t register_bytes = (size_t)program->registers.count * sizeof(Scalar);
    size_t argument_bytes = (size_t)program->most_arguments * sizeof(void *);
    char *frame =
        call_take(call, descriptor_bytes + workspace_bytes + register_bytes + argument_bytes,
                  DESCRIPTOR_ALIGNMENT);
    if (!frame)
        return false;
    machine->descriptors = frame;
    machine->workspaces = (Workspace *)(frame + descriptor_bytes);
    machine->registers = (Scalar *)(frame + descriptor_bytes + workspace_bytes);
    machine->arguments = (void **)(frame + descriptor_bytes + workspace_bytes + register_bytes);
    for (int i = 0; i < program->workspaces.count; i++) {
        Workspace *workspace = &machine->workspaces[i];
        *workspace = (Workspace){.tensor = {.element = program->workspaces.items[i].element,
                                            .rank = program->workspaces.items[i].rank,
                                            .shape = workspace->shape,
                                            .strides = workspace->strides,
                                            .empty = true}};
    }
    return true;
}

static bool rehearse(Machine *machine, size_t *bytes) {
    *bytes = 0;
    if (!run(machine, true))
        return false;
    for (int i = 0; i < machine->program->workspaces.count; i++)
        if (__builtin_add_overflow(*bytes, machine->workspaces[i].bytes, bytes))
            return error_set(machine->call->error, TILEC_ERROR_ARGUMENT,
                             "the workspaces of %s are too large to address",
                             machine->call->signature->name);
    return true;
}

static bool run_in(Machine *machine, char *memory) {
    for (int i = 0; i < machine->program->workspaces.count; i++) {
        machine->workspaces[i].tensor.data = memory;
        memory += machine->workspaces[i].bytes;
    }
    return run(machine, false);
}

static bool check_workspace(Call *call, const tilec_launch_options *options, size_t bytes) {
    if (options->workspace_bytes < bytes)
        return error_set(call->error, TILEC_ERROR_ARGUMENT,
                         "the workspace has %zu bytes, but this launch of %s needs %zu",
                         options->workspace_bytes, call->signature->name, bytes);
    if ((uintptr_t)options->workspace % DEVICE_ALIGNMENT != 0)
        return error_set(call->error, TILEC_ERROR_ARGUMENT,
                         "the workspace is at %p, which is not aligned to %d bytes",
                         options->workspace, DEVICE_ALIGNMENT);
    return true;
}

bool execute_shapes(Call *call) {
    Machine machine;
    return machine_start(&machine, call, &call->signature->shapes, NULL) && run(&machine, false);
}

bool execute_rehearsal(Call *call, const LaunchProgram *program, Device *device, size_t *bytes) {
    Machine machine;
    return machine_start(&machine, call, program, device) && rehearse(&machine, bytes);
}

bool execute_launch(Call *call, const LaunchProgram *program, Device *device, uint64_t fault_cell,
                    const tilec_launch_options *options) {
    Machine machine;
    size_t bytes = 0;
    if (!machine_start(&machine, call, program, device) ||
        (program->rehearse && !rehearse(&machine, &bytes)))
        return false;
    machine.stream = options->stream;
    machine.fault_cell = fault_cell;
    if (bytes == 0)
        return run(&machine, false);
    forbid_replay(call);
    if (options->workspace)
        return check_workspace(call, options, bytes) && run_in(&machine, options->workspace);
    void *memory = NULL;
    if (!memory_allocate_in_stream(device, bytes, options->stream, &memory, call->error))
        return false;
    bool ran = run_in(&machine, memory);
    return memory_deallocate_in_stream(device, memory, options->stream, call->error) && ran;
}
