// Writes a manifest. A 64-bit number becomes a decimal string, since JSON's hold only 53 bits.
#include "runtime/manifest.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    bool exhausted;
} Writer;

const char *parameter_kind_name(tilec_parameter_kind kind) {
    static const char *const names[] = {"const", "in_place", "out", "scalar", "size"};
    return (int)kind < COUNT_OF(names) ? names[kind] : NULL;
}

const char *role_name(tilec_role role) {
    static const char *const names[] = {"none",       "symmetric",  "rank",           "rank_count",
                                        "all_reduce", "all_gather", "reduce_scatter", "all_to_all"};
    return (int)role < COUNT_OF(names) ? names[role] : NULL;
}

// Adds to an object, or with a NULL `key` to an array. Returns the item, or NULL if memory ran out.
static cJSON *put(Writer *writer, cJSON *parent, const char *key, cJSON *item) {
    if (key ? cJSON_AddItemToObjectCS(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    writer->exhausted = true;
    return NULL;
}

static void put_string(Writer *writer, cJSON *parent, const char *key, const char *text) {
    if (text)
        put(writer, parent, key, cJSON_CreateString(text));
}

static void put_int(Writer *writer, cJSON *parent, const char *key, int value) {
    put(writer, parent, key, cJSON_CreateNumber(value));
}

static void put_bool(Writer *writer, cJSON *parent, const char *key, bool value) {
    put(writer, parent, key, cJSON_CreateBool(value));
}

static void put_wide(Writer *writer, cJSON *parent, const char *key, int64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    put_string(writer, parent, key, digits);
}

static void put_ints(Writer *writer, cJSON *parent, const char *key, const int *values, int count) {
    cJSON *array = put(writer, parent, key, cJSON_CreateArray());
    for (int i = 0; i < count; i++)
        put_int(writer, array, NULL, values[i]);
}

static void write_step(Writer *writer, cJSON *steps, const Step *step) {
    cJSON *object = put(writer, steps, NULL, cJSON_CreateObject());
    put_string(writer, object, "op", step_name(step->kind));
    if (step->kind == STEP_ARITH)
        put_string(writer, object, "arith", arith_name(step->arith));
    if (step_has_result(step->kind))
        put_int(writer, object, "result", step->result);
    if (step->operand_count > 0)
        put_ints(writer, object, "operands", step->operands, step->operand_count);
    if (step->index != 0)
        put_int(writer, object, "index", step->index);
    if (step->axis != 0)
        put_int(writer, object, "axis", step->axis);
    if (step->kind == STEP_CONSTANT)
        put_wide(writer, object, "value", (int64_t)step->value);
    put_string(writer, object, "text", step->text);
    put_string(writer, object, "where", step->where);
}

static void write_workspace(Writer *writer, cJSON *workspaces, const WorkspaceSpec *workspace) {
    cJSON *object = put(writer, workspaces, NULL, cJSON_CreateObject());
    put_string(writer, object, "name", workspace->name);
    put_string(writer, object, "type", element_name(workspace->element));
    put_int(writer, object, "rank", workspace->rank);
}

static void write_map(Writer *writer, cJSON *maps, const MapSpec *map) {
    cJSON *object = put(writer, maps, NULL, cJSON_CreateObject());
    put_int(writer, object, "tensor", map->tensor);
    put_ints(writer, object, "axes", map->axes, map->rank);
    put_ints(writer, object, "box", map->box, map->rank);
    if (map_has_gaps(map))
        put_ints(writer, object, "gaps", map->gaps, map->rank);
    put_int(writer, object, "swizzle", map->swizzle);
    put_bool(writer, object, "writes", map->writes);
    if (map->adds)
        put_bool(writer, object, "adds", true);
}

static void write_function(Writer *writer, cJSON *functions, const FunctionSpec *function) {
    cJSON *object = put(writer, functions, NULL, cJSON_CreateObject());
    put_string(writer, object, "name", function->device.name);
    put_int(writer, object, "threads", function->device.threads);
    put_int(writer, object, "shared_bytes", function->device.shared_bytes);
    put_int(writer, object, "cluster", function->device.cluster);
    put_bool(writer, object, "persistent", function->persistent);
    if (function->device.follows)
        put_bool(writer, object, "follows", true);
    if (function->device.together)
        put_bool(writer, object, "together", true);
}

static void write_program(Writer *writer, cJSON *parent, const char *key,
                          const LaunchProgram *program) {
    cJSON *object = put(writer, parent, key, cJSON_CreateObject());
    cJSON *array = put(writer, object, "registers", cJSON_CreateArray());
    for (int i = 0; i < program->registers.count; i++) {
        Element element = program->registers.items[i];
        put_string(writer, array, NULL,
                   element == ELEMENT_DESCRIPTOR ? "descriptor" : element_name(element));
    }
    array = put(writer, object, "workspaces", cJSON_CreateArray());
    for (int i = 0; i < program->workspaces.count; i++)
        write_workspace(writer, array, &program->workspaces.items[i]);
    array = put(writer, object, "maps", cJSON_CreateArray());
    for (int i = 0; i < program->maps.count; i++)
        write_map(writer, array, &program->maps.items[i]);
    array = put(writer, object, "functions", cJSON_CreateArray());
    for (int i = 0; i < program->functions.count; i++)
        write_function(writer, array, &program->functions.items[i]);
    array = put(writer, object, "fault_sites", cJSON_CreateArray());
    for (int i = 0; i < program->fault_sites.count; i++)
        put_string(writer, array, NULL, program->fault_sites.items[i]);
    array = put(writer, object, "steps", cJSON_CreateArray());
    for (int i = 0; i < program->steps.count; i++)
        write_step(writer, array, &program->steps.items[i]);
}

static void write_parameter(Writer *writer, cJSON *parameters, const ParameterSpec *parameter) {
    cJSON *object = put(writer, parameters, NULL, cJSON_CreateObject());
    put_string(writer, object, "name", parameter->info.name);
    put_string(writer, object, "kind", parameter_kind_name(parameter->info.kind));
    put_string(writer, object, "type", tilec_type_name(parameter->info.type));
    if (parameter->info.role != TILEC_ROLE_NONE)
        put_string(writer, object, "role", role_name(parameter->info.role));
    if (parameter->info.has_value)
        put_wide(writer, object, "value", (int64_t)parameter->value);
    if (!parameter_is_tensor(parameter))
        return;
    cJSON *axes = put(writer, object, "axes", cJSON_CreateArray());
    for (int i = 0; i < parameter->info.rank; i++) {
        cJSON *axis = put(writer, axes, NULL, cJSON_CreateObject());
        put_string(writer, axis, "text", parameter->info.extents[i]);
        if (parameter->axes[i].size < 0)
            continue;
        put_int(writer, axis, "size", parameter->axes[i].size);
        put_wide(writer, axis, "offset", parameter->axes[i].offset);
    }
}

static void write_variant(Writer *writer, cJSON *variants, const Signature *signature,
                          const VariantSpec *variant) {
    cJSON *object = put(writer, variants, NULL, cJSON_CreateObject());
    cJSON *tensors = put(writer, object, "tensors", cJSON_CreateArray());
    for (int i = 0; i < signature->parameter_count; i++) {
        if (!parameter_is_tensor(&signature->parameters[i])) {
            put(writer, tensors, NULL, cJSON_CreateNull());
            continue;
        }
        cJSON *class = put(writer, tensors, NULL, cJSON_CreateObject());
        put_int(writer, class, "unit_axis", variant->tensors[i].unit_axis);
        put_int(writer, class, "alignment", variant->tensors[i].alignment);
        put_bool(writer, class, "regular", variant->tensors[i].regular);
        put_bool(writer, class, "small", variant->tensors[i].small);
        put_bool(writer, class, "overlaps", variant->tensors[i].overlaps);
    }
    write_program(writer, object, "program", &variant->program);
}

static void write_kernel(Writer *writer, cJSON *kernels, const KernelSpec *kernel) {
    const Signature *signature = &kernel->signature;
    cJSON *object = put(writer, kernels, NULL, cJSON_CreateObject());
    put_string(writer, object, "name", signature->name);
    cJSON *array = put(writer, object, "parameters", cJSON_CreateArray());
    for (int i = 0; i < signature->parameter_count; i++)
        write_parameter(writer, array, &signature->parameters[i]);
    write_program(writer, object, "shapes", &signature->shapes);
    array = put(writer, object, "variants", cJSON_CreateArray());
    for (int i = 0; i < kernel->variant_count; i++)
        write_variant(writer, array, signature, &kernel->variants[i]);
}

// Takes `printed`, which is released even if the arena runs out.
static const char *move_to_arena(Arena *arena, char *printed) {
    jmp_buf *outer = arena->on_exhaustion;
    jmp_buf inner;
    if (setjmp(inner)) {
        cJSON_free(printed);
        arena->on_exhaustion = outer;
        longjmp(*outer, 1);
    }
    arena->on_exhaustion = &inner;
    const char *json = arena_string(arena, printed, strlen(printed));
    arena->on_exhaustion = outer;
    cJSON_free(printed);
    return json;
}

static int version_of(const LaunchProgram *program) {
    for (int i = 0; i < program->maps.count; i++)
        if (map_has_gaps(&program->maps.items[i]))
            return 4;
    for (int i = 0; i < program->functions.count; i++)
        if (program->functions.items[i].device.together)
            return 3;
    for (int i = 0; i < program->maps.count; i++)
        if (map_given_axes(&program->maps.items[i]) > 0 || program->maps.items[i].adds)
            return 2;
    return 1;
}

// The earliest that can describe it, so that older readers take as much as they can.
static int version_needed(const Manifest *manifest) {
    int version = 1;
    for (int k = 0; k < manifest->kernel_count; k++)
        if (signature_find_role(&manifest->kernels[k].signature, TILEC_ROLE_RANK) >= 0)
            version = 3;
    for (int k = 0; k < manifest->kernel_count; k++)
        for (int v = 0; v < manifest->kernels[k].variant_count; v++) {
            int own = version_of(&manifest->kernels[k].variants[v].program);
            version = own > version ? own : version;
        }
    return version;
}

const char *manifest_write(Arena *arena, const Manifest *manifest) {
    Writer writer = {0};
    cJSON *root = cJSON_CreateObject();
    put_string(&writer, root, "format", MANIFEST_FORMAT);
    put_int(&writer, root, "version", version_needed(manifest));
    put_string(&writer, root, "producer", "tilec " TILEC_VERSION_STRING);
    put_string(&writer, root, "target", manifest->target);
    cJSON *kernels = put(&writer, root, "kernels", cJSON_CreateArray());
    for (int i = 0; i < manifest->kernel_count; i++)
        write_kernel(&writer, kernels, &manifest->kernels[i]);
    put_string(&writer, root, "ir", manifest->ir);
    char *printed = writer.exhausted ? NULL : cJSON_PrintUnformatted(root);
    cJSON_Delete(root);
    if (!printed)
        longjmp(*arena->on_exhaustion, 1);
    return move_to_arena(arena, printed);
}
