// A launch program as a C function, with a statement for each step. runtime/execute.c is the
// definition of what a step does, and prelude/run.h holds the longer ones.
#include "launcher/writer.h"

#include <inttypes.h>

typedef struct {
    Writer *out;
    const Signature *signature;
    const LaunchProgram *program;
    int first_function; // the module's number for the program's first
} Printer;

static Element type_of(const Printer *printer, int number) {
    return printer->program->registers.items[number];
}

static const char *register_text(const Printer *printer, int number) {
    if (type_of(printer, number) == ELEMENT_DESCRIPTOR)
        return own(printer->out, "maps[%d]", printer->program->descriptor_numbers[number]);
    return own(printer->out, "r[%d]", number);
}

static const char *operand(const Printer *printer, const Step *step, int index) {
    return index < step->operand_count ? register_text(printer, step->operands[index]) : "";
}

static const char *tensor_name(const Printer *printer, int index) {
    int parameters = printer->signature->parameter_count;
    return index < parameters ? printer->signature->parameters[index].info.name
                              : printer->program->workspaces.items[index - parameters].name;
}

static const char *constant_text(Writer *out, Scalar value, Element element) {
    if (element_is_float(element) || value > INT32_MAX)
        return own(out, "UINT64_C(0x%" PRIx64 ")", value);
    return own(out, "%" PRIu64, value);
}

static void put_assignment(const Printer *printer, const Step *step, const char *value) {
    bool names_tensor =
        step->kind == STEP_ARGUMENT || step->kind == STEP_ADDRESS || step->kind == STEP_STRIDE;
    put(printer->out, "    %s = %s;", register_text(printer, step->result), value);
    if (names_tensor)
        put(printer->out, " // %s",
            c_comment(printer->out->arena, tensor_name(printer, step->index)));
    put(printer->out, "\n");
}

static void put_guard(Writer *out, const char *condition, const char *result) {
    put(out, "    if (!%s)\n        return %s;\n", condition, result);
}

static void put_shape(const Printer *printer, const Step *step) {
    for (int axis = 0; axis < step->operand_count; axis++)
        put_guard(printer->out,
                  own(printer->out, "launcher_check_extent(call, %d, %d, %s)", step->index, axis,
                      operand(printer, step, axis)),
                  "false");
}

static void put_workspace(const Printer *printer, const Step *step) {
    Writer *out = printer->out;
    const WorkspaceSpec *spec =
        &printer->program->workspaces.items[step->index - printer->signature->parameter_count];
    for (int axis = 0; axis < step->operand_count; axis++)
        put(out, "    call->operands[%d].shape[%d] = (int64_t)%s;\n", step->index, axis,
            operand(printer, step, axis));
    put_guard(out,
              own(out, "launcher_place(call, %d, %s, %d, %d)", step->index,
                  c_string(out->arena, spec->name), element_bits(spec->element), spec->rank),
              "false");
}

static void put_print(const Printer *printer, const Step *step) {
    Writer *out = printer->out;
    Text format = {.arena = out->arena}, values = {.arena = out->arena};
    for (int i = 0; i < step->operand_count; i++) {
        Element element = type_of(printer, step->operands[i]);
        const char *value = operand(printer, step, i);
        if (element_is_float(element)) {
            text_add(&format, " %g");
            text_format(&values, ", %s", c_to_double(out, value, element));
        } else {
            text_add(&format, element == ELEMENT_U64 ? " %llu" : " %lld");
            text_format(&values, ", (%slong long)%s", element == ELEMENT_U64 ? "unsigned " : "",
                        value);
        }
    }
    put(out, "    if (!call->rehearsing)\n        printf(\"%%s%s\\n\", %s%s);\n",
        text_string(&format), c_string(out->arena, step->text), text_string(&values));
}

static const char *list_text(Arena *arena, const int *numbers, int count) {
    Text text = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%d", i ? ", " : "", numbers[i]);
    return text_string(&text);
}

static void put_map(const Printer *printer, const Step *step) {
    Writer *out = printer->out;
    for (int i = 0; i < step->operand_count; i++)
        put(out, "    given[%d] = %s;\n", i, operand(printer, step, i));
    put_guard(out,
              own(out, "launcher_encode_map(call, &specs[%d], given, &%s)", step->index,
                  register_text(printer, step->result)),
              "false");
}

static void put_map_specs(const Printer *printer) {
    Writer *out = printer->out;
    put(out, "    static const launcher_map specs[] = {\n");
    for (int i = 0; i < printer->program->maps.count; i++) {
        const MapSpec *map = &printer->program->maps.items[i];
        put(out, "        {%d, %d, {%s}, {%s}, {%s}, %d, %s, %s}, // %s\n", map->tensor, map->rank,
            list_text(out->arena, map->axes, map->rank), list_text(out->arena, map->box, map->rank),
            list_text(out->arena, map->gaps, map->rank), map->swizzle,
            map->writes ? "true" : "false", map->adds ? "true" : "false",
            c_comment(out->arena, tensor_name(printer, map->tensor)));
    }
    put(out, "    };\n    launcher_descriptor maps[%d];\n", printer->program->descriptor_count);
    put(out, "    uint64_t given[%d] = {0};\n", 2 * TENSOR_MAP_MAX_RANK);
}

// Hosts are little-endian, so a register's address is that of its low bytes.
static void put_launch(const Printer *printer, const Step *step) {
    enum { ON_A_LINE = 8 };
    Writer *out = printer->out;
    put(out, "    { // %s\n        void *arguments[] = {",
        printer->program->functions.items[step->index].device.name);
    for (int i = 1; i < step->operand_count; i++)
        put(out, "&%s,%s", operand(printer, step, i),
            i % ON_A_LINE ? " " : "\n                             ");
    put(out, "NULL};\n        if (!launcher_launch(call, %d, %s, arguments, %s))\n",
        printer->first_function + step->index, operand(printer, step, 0),
        c_string(out->arena, step->where));
    put(out, "            return false;\n    }\n");
}

// The expression of a step that only computes, or NULL for any other.
static const char *value_of(const Printer *printer, const Step *step) {
    Writer *out = printer->out;
    const char *values[] = {operand(printer, step, 0), operand(printer, step, 1),
                            operand(printer, step, 2)};
    Element from = step->operand_count ? type_of(printer, step->operands[0]) : ELEMENT_BOOL;
    switch (step->kind) {
    case STEP_CONSTANT:
        return constant_text(out, step->value, type_of(printer, step->result));
    case STEP_ARGUMENT:
    case STEP_ADDRESS:
        return own(out, "call->operands[%d].value", step->index);
    case STEP_STRIDE:
        return own(out, "(uint64_t)call->operands[%d].strides[%d]", step->index, step->axis);
    case STEP_PROCESSORS:
        return "(uint64_t)call->module->processors";
    case STEP_MOVE:
        return values[0];
    case STEP_ARITH:
        return c_arith(out, step->arith, from, values);
    case STEP_CAST:
        return c_cast(out, values[0], from, type_of(printer, step->result));
    case STEP_BITCAST:
        return c_from_bits(out, values[0], type_of(printer, step->result));
    case STEP_SELECT:
        return own(out, "%s ? %s : %s", values[0], values[1], values[2]);
    case STEP_FAULT_CELL:
        return own(out, "(uintptr_t)((uint32_t *)call->module->cells_on_device + %d)",
                   out->cells.count - 1);
    default:
        return NULL;
    }
}

// It has no default, so that a new kind of step cannot be overlooked.
static void put_step(const Printer *printer, const Step *step) {
    Writer *out = printer->out;
    const char *where = c_string(out->arena, step->where);
    switch (step->kind) {
    case STEP_CONSTANT:
    case STEP_ARGUMENT:
    case STEP_ADDRESS:
    case STEP_STRIDE:
    case STEP_PROCESSORS:
    case STEP_MOVE:
    case STEP_ARITH:
    case STEP_CAST:
    case STEP_BITCAST:
    case STEP_SELECT:
    case STEP_FAULT_CELL:
        put_assignment(printer, step, value_of(printer, step));
        break;
    case STEP_PEER: // launcher_print refuses the kernels that have one
        break;
    case STEP_JUMP:
        put(out, "    goto step_%d;\n", step->index);
        break;
    case STEP_JUMP_UNLESS:
        put(out, "    if (!%s)\n        goto step_%d;\n", operand(printer, step, 0), step->index);
        break;
    case STEP_SHAPE:
        put_shape(printer, step);
        break;
    case STEP_WORKSPACE:
        put_workspace(printer, step);
        break;
    case STEP_REQUIRE:
        put_guard(out, operand(printer, step, 0),
                  own(out, "launcher_fail_requirement(call, %s, %s)", where,
                      c_string(out->arena, step->text)));
        break;
    case STEP_ASSERT:
        put_guard(out, operand(printer, step, 0),
                  own(out, "launcher_fail_assertion(call, %s)", where));
        break;
    case STEP_PRINT:
        put_print(printer, step);
        break;
    case STEP_TENSOR_MAP:
        put_map(printer, step);
        break;
    case STEP_LAUNCH:
        put_launch(printer, step);
        break;
    case STEP_COUNT:
        break;
    }
}

static bool has_step(const LaunchProgram *program, StepKind kind) {
    for (int i = 0; i < program->steps.count; i++)
        if (program->steps.items[i].kind == kind)
            return true;
    return false;
}

void put_program(Writer *out, const char *name, const Signature *signature,
                 const LaunchProgram *program) {
    Printer printer = {out, signature, program, out->functions.count};
    for (int i = 0; i < program->functions.count; i++)
        PUSH(out->arena, &out->functions, &program->functions.items[i]);
    if (has_step(program, STEP_FAULT_CELL))
        PUSH(out->arena, &out->cells, program);
    bool *is_target = NEW_ARRAY(out->arena, bool, program->steps.count + 1);
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        if (step->kind == STEP_JUMP || step->kind == STEP_JUMP_UNLESS)
            is_target[step->index] = true;
    }
    put(out, "\nstatic inline bool %s(launcher_call *call) {\n", name);
    if (has_step(program, STEP_TENSOR_MAP))
        put_map_specs(&printer);
    put(out, "    uint64_t r[%d] = {0};\n    (void)call, (void)r;\n", program->registers.count + 1);
    for (int i = 0; i <= program->steps.count; i++) {
        if (is_target[i])
            put(out, "step_%d:\n", i);
        if (i < program->steps.count)
            put_step(&printer, &program->steps.items[i]);
    }
    put(out, "    return true;\n}\n");
}
