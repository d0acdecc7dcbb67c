// Validates launch programs. One that passes cannot make the runtime read or write outside its own
// tables, wherever it came from.
#include "runtime/program.h"

enum { MAX_BOX_EXTENT = 256, MAX_BOX_STEP = 8 }; // CUDA Driver API, cuTensorMapEncodeTiled

typedef struct {
    LaunchProgram *program;
    const Signature *signature;
} Checker;

const char *step_name(StepKind kind) {
#define X(enumerator, name, has_result) name,
    static const char *const names[] = {STEP_TABLE(X)};
#undef X
    return names[kind];
}

bool step_has_result(StepKind kind) {
#define X(enumerator, name, has_result) has_result,
    static const bool results[] = {STEP_TABLE(X)};
#undef X
    return results[kind];
}

static bool within(int index, int count) {
    return index >= 0 && index < count;
}

// -1 if there is no such tensor.
static int tensor_rank(const Checker *checker, int tensor) {
    const Signature *signature = checker->signature;
    if (within(tensor, signature->parameter_count)) {
        const ParameterSpec *parameter = &signature->parameters[tensor];
        return parameter_is_tensor(parameter) ? parameter->info.rank : -1;
    }
    if (tensor < 0 || tensor - signature->parameter_count >= checker->program->workspaces.count)
        return -1;
    return checker->program->workspaces.items[tensor - signature->parameter_count].rank;
}

static Element operand_type(const Checker *checker, const Step *step, int index) {
    return checker->program->registers.items[step->operands[index]];
}

// Whether it has `count` operands, and those from `first` on are of that type.
static bool operands_are(const Checker *checker, const Step *step, int count, int first,
                         Element element) {
    if (step->operand_count != count)
        return false;
    for (int i = first; i < count; i++)
        if (operand_type(checker, step, i) != element)
            return false;
    return true;
}

static bool registers_valid(const Checker *checker, const Step *step) {
    const LaunchProgram *program = checker->program;
    for (int i = 0; i < step->operand_count; i++) {
        if (!within(step->operands[i], program->registers.count))
            return false;
        if (operand_type(checker, step, i) == ELEMENT_DESCRIPTOR && step->kind != STEP_LAUNCH)
            return false;
    }
    if (!step_has_result(step->kind))
        return true;
    return within(step->result, program->registers.count) &&
           (program->registers.items[step->result] == ELEMENT_DESCRIPTOR) ==
               (step->kind == STEP_TENSOR_MAP);
}

static bool arith_valid(const Checker *checker, const Step *step, Element result) {
    if (step->operand_count == 0)
        return false;
    Element element = operand_type(checker, step, 0);
    return operands_are(checker, step, arith_operand_count(step->arith), 0, element) &&
           arith_accepts(step->arith, element) && arith_result(step->arith, element) == result;
}

static bool argument_valid(const Signature *signature, int index, Element result) {
    return within(index, signature->parameter_count) &&
           !parameter_is_tensor(&signature->parameters[index]) &&
           (Element)signature->parameters[index].info.type == result;
}

static bool value_step_valid(const Checker *checker, const Step *step) {
    Element result = checker->program->registers.items[step->result];
    switch (step->kind) {
    case STEP_CONSTANT:
        return scalar_from_bits(step->value, result) == step->value;
    case STEP_ARGUMENT:
        return argument_valid(checker->signature, step->index, result);
    case STEP_PROCESSORS:
        return result == ELEMENT_I64;
    case STEP_MOVE:
        return operands_are(checker, step, 1, 0, result);
    case STEP_ARITH:
        return arith_valid(checker, step, result);
    case STEP_CAST:
    case STEP_BITCAST:
        return step->operand_count == 1;
    case STEP_SELECT:
        return operands_are(checker, step, 3, 1, result);
    case STEP_ADDRESS:
        return result == ELEMENT_U64 && tensor_rank(checker, step->index) >= 0;
    case STEP_STRIDE:
        return result == ELEMENT_I64 && within(step->axis, tensor_rank(checker, step->index));
    case STEP_PEER:
        return result == ELEMENT_I64 && step->axis >= 0 &&
               within(step->index, checker->signature->parameter_count) &&
               checker->signature->parameters[step->index].info.role == TILEC_ROLE_SYMMETRIC;
    case STEP_TENSOR_MAP:
        return within(step->index, checker->program->maps.count) &&
               operands_are(checker, step,
                            2 * map_given_axes(&checker->program->maps.items[step->index]), 0,
                            ELEMENT_I64);
    default:
        return result == ELEMENT_U64;
    }
}

static bool effect_step_valid(const Checker *checker, const Step *step) {
    const LaunchProgram *program = checker->program;
    bool has_condition = operands_are(checker, step, 1, 0, ELEMENT_BOOL);
    switch (step->kind) {
    case STEP_JUMP:
        return within(step->index, program->steps.count + 1);
    case STEP_JUMP_UNLESS:
        return has_condition && within(step->index, program->steps.count + 1);
    case STEP_SHAPE:
    case STEP_WORKSPACE:
        return (step->index < checker->signature->parameter_count) == (step->kind == STEP_SHAPE) &&
               operands_are(checker, step, tensor_rank(checker, step->index), 0, ELEMENT_I64);
    case STEP_REQUIRE:
    case STEP_ASSERT:
        return has_condition && step->where;
    case STEP_PRINT:
        return true;
    default:
        return within(step->index, program->functions.count) && step->where &&
               step->operand_count > 0 && operand_type(checker, step, 0) == ELEMENT_I64;
    }
}

static bool step_valid(const Checker *checker, const Step *step) {
    bool is_shapes = checker->program == &checker->signature->shapes;
    bool needs_device = step->kind == STEP_WORKSPACE || step->kind >= STEP_PRINT;
    if (is_shapes ? needs_device : step->kind == STEP_SHAPE)
        return false;
    if (!registers_valid(checker, step))
        return false;
    return step_has_result(step->kind) ? value_step_valid(checker, step)
                                       : effect_step_valid(checker, step);
}

static bool map_valid(const Checker *checker, const MapSpec *map) {
    if (map->rank < 1 || map->rank > TENSOR_MAP_MAX_RANK)
        return false;
    for (int i = 0; i < map->rank; i++) {
        int widest = i == 0 ? 2 * MAX_BOX_EXTENT : MAX_BOX_EXTENT; // two elements may share a byte
        bool is_given = i > 0 && map->axes[i] == -1;
        if ((!is_given && !within(map->axes[i], tensor_rank(checker, map->tensor))) ||
            map->box[i] < 1 || map->box[i] > widest || !within(map->gaps[i], i ? MAX_BOX_STEP : 1))
            return false;
    }
    return map->swizzle == 0 || map->swizzle == 32 || map->swizzle == 64 || map->swizzle == 128;
}

static const char *check_tables(Arena *arena, const Checker *checker) {
    const LaunchProgram *program = checker->program;
    for (int i = 0; i < program->workspaces.count; i++)
        if (!within(program->workspaces.items[i].rank, MAX_RANK + 1))
            return arena_format(arena, "workspace %d has a wrong rank", i);
    for (int i = 0; i < program->maps.count; i++)
        if (!map_valid(checker, &program->maps.items[i]))
            return arena_format(arena, "tensor map %d is wrong", i);
    for (int i = 0; i < program->functions.count; i++) {
        const DeviceFunction *function = &program->functions.items[i].device;
        if (!function->name || function->threads < 1 || function->shared_bytes < 0 ||
            function->cluster < 1)
            return arena_format(arena, "function %d is wrong", i);
    }
    return NULL;
}

static void prepare_launch(Arena *arena, const Checker *checker, Step *step) {
    int count = step->operand_count - 1;
    int *bytes = NEW_ARRAY(arena, int, count);
    for (int i = 0; i < count; i++) {
        Element element = operand_type(checker, step, i + 1);
        bytes[i] =
            element == ELEMENT_DESCRIPTOR ? DESCRIPTOR_BYTES : (element_bits(element) + 7) / 8;
    }
    step->argument_bytes = bytes;
    if (count > checker->program->most_arguments)
        checker->program->most_arguments = count;
}

// A `require` that a launch can come before must fail before that launch has written anything.
static bool has_late_guard(const LaunchProgram *program) {
    int last_guard = -1;
    for (int i = 0; i < program->steps.count; i++)
        if (program->steps.items[i].kind == STEP_REQUIRE)
            last_guard = i;
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        bool loops_back = step->kind == STEP_JUMP && step->index <= last_guard && i > last_guard &&
                          step->index < i;
        if (loops_back || (step->kind == STEP_LAUNCH && i < last_guard))
            return true;
    }
    return false;
}

const char *program_prepare(Arena *arena, LaunchProgram *program, const Signature *signature) {
    Checker checker = {program, signature};
    const char *problem = check_tables(arena, &checker);
    if (problem)
        return problem;
    for (int i = 0; i < program->steps.count; i++) {
        Step *step = &program->steps.items[i];
        if (!step_valid(&checker, step))
            return arena_format(arena, "step %d (%s) is wrong", i, step_name(step->kind));
        if (step->kind == STEP_LAUNCH)
            prepare_launch(arena, &checker, step);
    }
    program->descriptor_numbers = NEW_ARRAY(arena, int, program->registers.count);
    for (int i = 0; i < program->registers.count; i++)
        if (program->registers.items[i] == ELEMENT_DESCRIPTOR)
            program->descriptor_numbers[i] = program->descriptor_count++;
    program->rehearse = program->workspaces.count > 0 || has_late_guard(program);
    return NULL;
}
