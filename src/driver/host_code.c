// Translates a kernel's host IR into launch programs: its prologue into the signature's, and the
// whole of a lowered kernel into a variant's. Needs promoted scalars.
//
// Each value gets a register. What control flow carries is moved through fresh ones, because a
// region may yield its own arguments in another order.
#include "driver/handles.h"
#include "passes/passes.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    const Kernel *kernel;
    LaunchProgram *program;
    bool prologue;
    bool *needed; // by value
    int *numbers; // by value: its register, or a view's tensor
} Translator;

static const char *copy_text(Arena *arena, const char *text) {
    return text ? arena_string(arena, text, strlen(text)) : NULL;
}

static const char *location_text(Arena *arena, const Kernel *kernel, Location at) {
    if (!at.source)
        return copy_text(arena, kernel->name);
    return arena_format(arena, "%s:%d:%d", at.source->path, at.line, at.column);
}

// ---- What is needed

// A view that is derived from another serves only grids, and a guard has none.
static bool is_needed(const Translator *translator, const Op *op) {
    if (op->region_count > 0 || !op->result || op->kind == OP_TENSOR || op->kind == OP_ALLOC)
        return true;
    return translator->needed[op->result->id];
}

// A variant leaves the extents of its tensors to the signature, which has checked them.
static void mark_needed(Translator *translator, const Op *last) {
    for (const Op *op = last; op; op = op->previous) {
        if (!is_needed(translator, op) || (op->kind == OP_TENSOR && !translator->prologue))
            continue;
        for (int i = 0; i < op->arg_count; i++)
            translator->needed[op->args[i]->id] = true;
        for (int i = 0; i < op->region_count && op->kind != OP_LAUNCH; i++)
            mark_needed(translator, op->regions[i]->last);
    }
}

// ---- Registers and steps

static int new_register(Translator *translator, Element element) {
    PUSH(translator->arena, &translator->program->registers, element);
    return translator->program->registers.count - 1;
}

static int define(Translator *translator, const Value *value) {
    bool is_descriptor = value->type.kind == KIND_DESCRIPTOR;
    translator->numbers[value->id] =
        new_register(translator, is_descriptor ? ELEMENT_DESCRIPTOR : value->type.element);
    return translator->numbers[value->id];
}

static int number_of(const Translator *translator, const Value *value) {
    return translator->numbers[value->id];
}

static int *numbers_of(const Translator *translator, Value *const *values, int count) {
    int *numbers = NEW_ARRAY(translator->arena, int, count);
    for (int i = 0; i < count; i++)
        numbers[i] = number_of(translator, values[i]);
    return numbers;
}

static int add_step(Translator *translator, Step step, int count, const int *operands) {
    step.operand_count = count;
    step.operands = arena_copy(translator->arena, operands, (size_t)count, sizeof(int));
    PUSH(translator->arena, &translator->program->steps, step);
    return translator->program->steps.count - 1;
}

static void move(Translator *translator, int to, int from) {
    add_step(translator, (Step){.kind = STEP_MOVE, .result = to}, 1, &from);
}

static void move_all(Translator *translator, Value *const *to, Value *const *from, int count) {
    int first = translator->program->registers.count;
    for (int i = 0; i < count; i++)
        move(translator, new_register(translator, from[i]->type.element),
             number_of(translator, from[i]));
    for (int i = 0; i < count; i++)
        move(translator, number_of(translator, to[i]), first + i);
}

static void define_all(Translator *translator, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        define(translator, values[i]);
}

// ---- Control flow

static bool translate_ops(Translator *translator, const Region *region, const Op *end);

static bool translate_region(Translator *translator, const Region *region) {
    return translate_ops(translator, region, region->last);
}

static int jump_unless(Translator *translator, int condition) {
    return add_step(translator, (Step){.kind = STEP_JUMP_UNLESS}, 1, &condition);
}

static int jump_to(Translator *translator, int target) {
    return add_step(translator, (Step){.kind = STEP_JUMP, .index = target}, 0, NULL);
}

static void land_here(Translator *translator, int jump) {
    translator->program->steps.items[jump].index = translator->program->steps.count;
}

static bool translate_if(Translator *translator, const Op *op) {
    define_all(translator, op->results, op->result_count);
    int jump = jump_unless(translator, number_of(translator, op->args[0]));
    for (int i = 0; i < 2; i++) {
        if (!translate_region(translator, op->regions[i]))
            return false;
        move_all(translator, op->results, op->regions[i]->last->args, op->result_count);
        int past_else = i == 0 ? jump_to(translator, 0) : 0;
        land_here(translator, jump);
        jump = past_else;
    }
    return true;
}

static bool translate_for(Translator *translator, const Op *op) {
    const Region *body = op->regions[0];
    define_all(translator, body->args, body->arg_count);
    int counter = number_of(translator, body->args[0]);
    int one = new_register(translator, body->args[0]->type.element);
    int more = new_register(translator, ELEMENT_BOOL);
    add_step(translator, (Step){.kind = STEP_CONSTANT, .result = one, .value = 1}, 0, NULL);
    move(translator, counter, number_of(translator, op->args[0]));
    move_all(translator, body->args + 1, op->args + 2, op->result_count);

    int top = add_step(translator, (Step){.kind = STEP_ARITH, .arith = ARITH_LT, .result = more}, 2,
                       (int[]){counter, number_of(translator, op->args[1])});
    int leave = jump_unless(translator, more);
    if (!translate_region(translator, body))
        return false;
    move_all(translator, body->args + 1, body->last->args, op->result_count);
    add_step(translator, (Step){.kind = STEP_ARITH, .arith = ARITH_ADD, .result = counter}, 2,
             (int[]){counter, one});
    jump_to(translator, top);
    land_here(translator, leave);
    for (int i = 0; i < op->result_count; i++)
        translator->numbers[op->results[i]->id] = number_of(translator, body->args[i + 1]);
    return true;
}

static bool translate_while(Translator *translator, const Op *op) {
    const Region *test = op->regions[0];
    const Region *body = op->regions[1];
    define_all(translator, test->args, test->arg_count);
    define_all(translator, body->args, body->arg_count);
    move_all(translator, test->args, op->args, op->arg_count);

    int top = translator->program->steps.count;
    if (!translate_region(translator, test))
        return false;
    move_all(translator, body->args, test->last->args + 1, body->arg_count);
    int leave = jump_unless(translator, number_of(translator, test->last->args[0]));
    if (!translate_region(translator, body))
        return false;
    move_all(translator, test->args, body->last->args, test->arg_count);
    jump_to(translator, top);
    land_here(translator, leave);
    for (int i = 0; i < op->result_count; i++)
        translator->numbers[op->results[i]->id] = number_of(translator, body->args[i]);
    return true;
}

// ---- Operations

// The step takes the operation's result, and its operands from `first` on.
static bool add_op(Translator *translator, const Op *op, Step step, int first) {
    if (step_has_result(step.kind))
        step.result = define(translator, op->result);
    int count = op->arg_count - first;
    add_step(translator, step, count,
             count > 0 ? numbers_of(translator, op->args + first, count) : NULL);
    return true;
}

static bool add_located(Translator *translator, const Op *op, Step step) {
    step.where = location_text(translator->arena, translator->kernel, op->location);
    return add_op(translator, op, step, 0);
}

static bool translate_tensor(Translator *translator, const Op *op) {
    translator->numbers[op->result->id] = op->attr.index;
    return !translator->prologue ||
           add_op(translator, op, (Step){.kind = STEP_SHAPE, .index = op->attr.index}, 0);
}

static bool translate_workspace(Translator *translator, const Op *op) {
    LaunchProgram *program = translator->program;
    const Value *view = op->result;
    int tensor = translator->kernel->parameters.count + program->workspaces.count;
    WorkspaceSpec workspace = {.name = copy_text(translator->arena, view->name ? view->name : ""),
                               .element = view->type.element,
                               .rank = view->type.rank};
    PUSH(translator->arena, &program->workspaces, workspace);
    translator->numbers[view->id] = tensor;
    return add_op(translator, op, (Step){.kind = STEP_WORKSPACE, .index = tensor}, 0);
}

static bool translate_map(Translator *translator, const Op *op) {
    LaunchProgram *program = translator->program;
    MapSpec map = {.tensor = number_of(translator, op->args[0]),
                   .rank = op->attr.list.count / 2,
                   .swizzle = op->attr.swizzle,
                   .writes = op->attr.writes,
                   .adds = op->attr.adds};
    const int64_t *pair = op->attr.list.items;
    for (int i = 0; i < map.rank && i < TENSOR_MAP_MAX_RANK; i++, pair += 2) {
        map.axes[i] = (int)pair[0];
        map.box[i] = (int)pair[1];
        map.gaps[i] = i < op->attr.gaps.count ? (int)op->attr.gaps.items[i] : 0;
    }
    PUSH(translator->arena, &program->maps, map);
    return add_op(translator, op, (Step){.kind = STEP_TENSOR_MAP, .index = program->maps.count - 1},
                  1);
}

static bool translate_launch(Translator *translator, const Op *op) {
    LaunchProgram *program = translator->program;
    FunctionSpec function = {.device = {.name = copy_text(translator->arena, op->attr.text),
                                        .threads = op->attr.threads ? op->attr.threads : 1,
                                        .shared_bytes = op->attr.shared_bytes,
                                        .cluster = op->attr.cluster ? op->attr.cluster : 1,
                                        .follows = op->attr.follows,
                                        .together = op->attr.together},
                             .persistent = op->attr.persistent};
    PUSH(translator->arena, &program->functions, function);
    return add_located(translator, op,
                       (Step){.kind = STEP_LAUNCH, .index = program->functions.count - 1});
}

static bool translate_query(Translator *translator, const Op *op, StepKind kind) {
    Step step = {.kind = kind, .index = number_of(translator, op->args[0]), .axis = op->attr.axis};
    return add_op(translator, op, step, 1);
}

static bool refuse(Translator *translator, const Op *op) {
    report(translator->diagnostics, SEVERITY_BUG, op->location,
           "this '%s' cannot be part of a launch program", op_name(op->kind));
    return false;
}

static bool translate_op(Translator *translator, const Op *op) {
    const Attributes *attr = &op->attr;
    const char *text = copy_text(translator->arena, attr->text);
    if (op->result && op->result->type.kind == KIND_TILE)
        return refuse(translator, op);
    switch (op->kind) {
    case OP_CONSTANT:
    case OP_UNDEFINED:
        return add_op(translator, op, (Step){.kind = STEP_CONSTANT, .value = attr->value}, 0);
    case OP_ARGUMENT:
        return add_op(translator, op, (Step){.kind = STEP_ARGUMENT, .index = attr->index}, 0);
    case OP_PROCESSORS:
        return add_op(translator, op, (Step){.kind = STEP_PROCESSORS}, 0);
    case OP_ARITH:
        return add_op(translator, op, (Step){.kind = STEP_ARITH, .arith = attr->arith}, 0);
    case OP_CAST:
        return add_op(translator, op, (Step){.kind = STEP_CAST}, 0);
    case OP_BITCAST:
        return add_op(translator, op, (Step){.kind = STEP_BITCAST}, 0);
    case OP_SELECT:
        return add_op(translator, op, (Step){.kind = STEP_SELECT}, 0);
    case OP_IF:
        return translate_if(translator, op);
    case OP_FOR:
        return translate_for(translator, op);
    case OP_WHILE:
        return translate_while(translator, op);
    case OP_TENSOR:
        return translate_tensor(translator, op);
    case OP_ALLOC:
        return op->result->type.space == SPACE_GLOBAL ? translate_workspace(translator, op)
                                                      : refuse(translator, op);
    case OP_REQUIRE:
        return add_located(translator, op, (Step){.kind = STEP_REQUIRE, .text = text});
    case OP_ASSERT:
        return add_located(translator, op, (Step){.kind = STEP_ASSERT});
    case OP_PRINT:
        return add_op(translator, op, (Step){.kind = STEP_PRINT, .text = text}, 0);
    case OP_ADDRESS:
        return translate_query(translator, op, STEP_ADDRESS);
    case OP_STRIDE:
        return translate_query(translator, op, STEP_STRIDE);
    case OP_PEER:
        return add_op(translator, op,
                      (Step){.kind = STEP_PEER, .index = attr->index, .axis = attr->axis}, 0);
    case OP_TENSOR_MAP:
        return translate_map(translator, op);
    case OP_FAULT_CELL:
        return add_op(translator, op, (Step){.kind = STEP_FAULT_CELL}, 0);
    case OP_LAUNCH:
        return translate_launch(translator, op);
    case OP_YIELD:
        return true;
    default:
        return refuse(translator, op);
    }
}

// Up to `end`, which is left out, or with NULL all of them.
static bool translate_ops(Translator *translator, const Region *region, const Op *end) {
    for (const Op *op = region->first; op != end; op = op->next)
        if (is_needed(translator, op) && !translate_op(translator, op))
            return false;
    return true;
}

static bool translate(Job *job, Arena *arena, const Kernel *kernel, const Signature *signature,
                      LaunchProgram *program) {
    Translator translator = {.arena = arena,
                             .diagnostics = &job->diagnostics,
                             .kernel = kernel,
                             .program = program,
                             .prologue = program == &signature->shapes,
                             .needed = NEW_ARRAY(&job->arena, bool, kernel->value_count),
                             .numbers = NEW_ARRAY(&job->arena, int, kernel->value_count)};
    const Op *last = kernel->body->last;
    while (translator.prologue && last && last->kind != OP_TENSOR)
        last = last->previous;
    mark_needed(&translator, last);
    if (last && !translate_ops(&translator, kernel->body, last->next))
        return false;
    const char *problem = program_prepare(arena, program, signature);
    if (problem)
        report(&job->diagnostics, SEVERITY_BUG, kernel->location, "in the launch program of %s, %s",
               kernel->name, problem);
    return !problem;
}

bool program_from_ir(Job *job, Arena *arena, const Kernel *kernel, const Signature *signature,
                     LaunchProgram *program) {
    for (int i = 0; i < kernel->fault_sites.count; i++)
        PUSH(arena, &program->fault_sites,
             location_text(arena, kernel, kernel->fault_sites.items[i]));
    return translate(job, arena, kernel, signature, program);
}

// ---- Signatures

static tilec_parameter_kind public_kind(const Parameter *parameter) {
    if (parameter->kind != PARAMETER_TENSOR)
        return parameter->kind == PARAMETER_SIZE ? TILEC_PARAMETER_SIZE : TILEC_PARAMETER_SCALAR;
    if (parameter->access == ACCESS_CONST)
        return TILEC_PARAMETER_CONST;
    return parameter->access == ACCESS_OUT ? TILEC_PARAMETER_OUT : TILEC_PARAMETER_IN_PLACE;
}

static ParameterSpec describe_parameter(Arena *arena, const Parameter *parameter) {
    int rank = parameter->kind == PARAMETER_TENSOR ? parameter->rank : 0;
    const char **extents = NEW_ARRAY(arena, const char *, rank);
    AxisBinding *axes = NEW_ARRAY(arena, AxisBinding, rank);
    for (int i = 0; i < rank; i++) {
        extents[i] = copy_text(arena, parameter->axes[i].text);
        axes[i] = (AxisBinding){parameter->axes[i].size, parameter->axes[i].offset};
    }
    Element element = parameter->kind == PARAMETER_SIZE ? ELEMENT_I64 : parameter->element;
    return (ParameterSpec){.info = {.name = copy_text(arena, parameter->name),
                                    .kind = public_kind(parameter),
                                    .type = (tilec_type)element,
                                    .rank = rank,
                                    .extents = extents,
                                    .has_value = parameter->has_value,
                                    .role = (tilec_role)parameter->role},
                           .axes = axes,
                           .value = parameter->value};
}

bool signature_from_ir(Job *job, Arena *arena, const Kernel *kernel, Signature *signature) {
    ParameterSpec *parameters = NEW_ARRAY(arena, ParameterSpec, kernel->parameters.count);
    for (int i = 0; i < kernel->parameters.count; i++)
        parameters[i] = describe_parameter(arena, &kernel->parameters.items[i]);
    *signature = (Signature){.name = copy_text(arena, kernel->name),
                             .parameter_count = kernel->parameters.count,
                             .parameters = parameters};
    Kernel *promoted = kernel_clone(&job->arena, kernel);
    promote_scalars(promoted);
    return translate(job, arena, promoted, signature, &signature->shapes);
}
