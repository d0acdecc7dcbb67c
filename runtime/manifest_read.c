// Reads a manifest, trusting none of it. Keys that it does not know are ignored, so a later tilec
// may add those that an older one can do without; any other change takes a new version.
#include "runtime/manifest.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXHAUSTED = 1, REJECTED };

typedef struct {
    Arena *arena;
    const char *name;
    Error *error;
    jmp_buf escape;
} Reader;

static _Noreturn void reject(Reader *reader, const char *problem) {
    error_set(reader->error, TILEC_ERROR_MODULE, "%s has a damaged manifest: %s", reader->name,
              problem);
    longjmp(reader->escape, REJECTED);
}

static void expect(Reader *reader, bool holds, const char *key) {
    if (!holds)
        reject(reader, arena_format(reader->arena, "\"%s\" is missing or wrong", key));
}

static const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static const char *as_string(Reader *reader, const cJSON *item, const char *key) {
    expect(reader, cJSON_IsString(item), key);
    return arena_string(reader->arena, item->valuestring, strlen(item->valuestring));
}

static int as_int(Reader *reader, const cJSON *item, const char *key) {
    expect(reader, cJSON_IsNumber(item) && item->valuedouble == item->valueint, key);
    return item->valueint;
}

static const char *get_string(Reader *reader, const cJSON *object, const char *key) {
    return as_string(reader, field(object, key), key);
}

static int get_int(Reader *reader, const cJSON *object, const char *key) {
    return as_int(reader, field(object, key), key);
}

static bool get_bool(Reader *reader, const cJSON *object, const char *key) {
    expect(reader, cJSON_IsBool(field(object, key)), key);
    return cJSON_IsTrue(field(object, key));
}

static int64_t get_wide(Reader *reader, const cJSON *object, const char *key) {
    const char *digits = get_string(reader, object, key);
    char *end = NULL;
    errno = 0;
    long long value = strtoll(digits, &end, 10);
    expect(reader, errno == 0 && end != digits && *end == '\0', key);
    return value;
}

static const cJSON *get_array(Reader *reader, const cJSON *object, const char *key) {
    expect(reader, cJSON_IsArray(field(object, key)), key);
    return field(object, key);
}

static const cJSON *first_of(Reader *reader, const cJSON *object, const char *key) {
    return get_array(reader, object, key)->child;
}

static int *get_ints(Reader *reader, const cJSON *object, const char *key, int *count) {
    int *values = NEW_ARRAY(reader->arena, int, cJSON_GetArraySize(get_array(reader, object, key)));
    *count = 0;
    for (const cJSON *item = first_of(reader, object, key); item; item = item->next)
        values[(*count)++] = as_int(reader, item, key);
    return values;
}

static Element get_element(Reader *reader, const cJSON *object) {
    Element element = ELEMENT_BOOL;
    expect(reader, element_from_name(get_string(reader, object, "type"), &element), "type");
    return element;
}

// ---- Programs

static Step read_step(Reader *reader, const cJSON *object) {
    Step step = {0};
    const char *name = get_string(reader, object, "op");
    while (step.kind < STEP_COUNT && strcmp(step_name(step.kind), name) != 0)
        step.kind++;
    expect(reader, step.kind < STEP_COUNT, "op");
    if (step.kind == STEP_ARITH)
        expect(reader, arith_from_name(get_string(reader, object, "arith"), &step.arith), "arith");
    if (step.kind == STEP_CONSTANT)
        step.value = (Scalar)get_wide(reader, object, "value");
    if (step_has_result(step.kind))
        step.result = get_int(reader, object, "result");
    if (field(object, "operands"))
        step.operands = get_ints(reader, object, "operands", &step.operand_count);
    step.index = field(object, "index") ? get_int(reader, object, "index") : 0;
    step.axis = field(object, "axis") ? get_int(reader, object, "axis") : 0;
    step.text = field(object, "text") ? get_string(reader, object, "text") : NULL;
    step.where = field(object, "where") ? get_string(reader, object, "where") : NULL;
    return step;
}

static Element read_register(Reader *reader, const cJSON *item) {
    const char *name = as_string(reader, item, "registers");
    Element element = ELEMENT_DESCRIPTOR;
    if (strcmp(name, "descriptor") != 0)
        expect(reader, element_from_name(name, &element), "registers");
    return element;
}

static WorkspaceSpec read_workspace(Reader *reader, const cJSON *object) {
    WorkspaceSpec workspace = {.name = get_string(reader, object, "name")};
    workspace.element = get_element(reader, object);
    workspace.rank = get_int(reader, object, "rank");
    return workspace;
}

static MapSpec read_map(Reader *reader, const cJSON *object) {
    MapSpec map = {.tensor = get_int(reader, object, "tensor")};
    map.swizzle = get_int(reader, object, "swizzle");
    map.writes = get_bool(reader, object, "writes");
    map.adds = cJSON_IsTrue(field(object, "adds"));
    int box_rank = 0;
    const int *axes = get_ints(reader, object, "axes", &map.rank);
    const int *box = get_ints(reader, object, "box", &box_rank);
    expect(reader, map.rank <= TENSOR_MAP_MAX_RANK && box_rank == map.rank, "box");
    memcpy(map.axes, axes, (size_t)map.rank * sizeof(int));
    memcpy(map.box, box, (size_t)map.rank * sizeof(int));
    if (field(object, "gaps")) {
        const int *gaps = get_ints(reader, object, "gaps", &box_rank);
        expect(reader, box_rank == map.rank, "gaps");
        memcpy(map.gaps, gaps, (size_t)map.rank * sizeof(int));
    }
    return map;
}

static FunctionSpec read_function(Reader *reader, const cJSON *object) {
    FunctionSpec function = {.device.name = get_string(reader, object, "name")};
    function.device.threads = get_int(reader, object, "threads");
    function.device.shared_bytes = get_int(reader, object, "shared_bytes");
    function.device.cluster = get_int(reader, object, "cluster");
    function.device.follows = cJSON_IsTrue(field(object, "follows"));
    function.device.together = cJSON_IsTrue(field(object, "together"));
    function.persistent = get_bool(reader, object, "persistent");
    return function;
}

static void read_program(Reader *reader, const cJSON *object, const Signature *signature,
                         LaunchProgram *program) {
    Arena *arena = reader->arena;
    for (const cJSON *item = first_of(reader, object, "registers"); item; item = item->next)
        PUSH(arena, &program->registers, read_register(reader, item));
    for (const cJSON *item = first_of(reader, object, "workspaces"); item; item = item->next)
        PUSH(arena, &program->workspaces, read_workspace(reader, item));
    for (const cJSON *item = first_of(reader, object, "maps"); item; item = item->next)
        PUSH(arena, &program->maps, read_map(reader, item));
    for (const cJSON *item = first_of(reader, object, "functions"); item; item = item->next)
        PUSH(arena, &program->functions, read_function(reader, item));
    for (const cJSON *item = first_of(reader, object, "fault_sites"); item; item = item->next)
        PUSH(arena, &program->fault_sites, as_string(reader, item, "fault_sites"));
    for (const cJSON *item = first_of(reader, object, "steps"); item; item = item->next)
        PUSH(arena, &program->steps, read_step(reader, item));
    const char *problem = program_prepare(arena, program, signature);
    if (problem)
        reject(reader, arena_format(arena, "in %s, %s", signature->name, problem));
}

// ---- Kernels

static void read_axes(Reader *reader, const cJSON *object, ParameterSpec *parameter) {
    int rank = cJSON_GetArraySize(get_array(reader, object, "axes"));
    expect(reader, rank <= MAX_RANK, "axes");
    const char **extents = NEW_ARRAY(reader->arena, const char *, rank);
    AxisBinding *axes = NEW_ARRAY(reader->arena, AxisBinding, rank);
    const cJSON *item = first_of(reader, object, "axes");
    for (int i = 0; i < rank; i++, item = item->next) {
        extents[i] = get_string(reader, item, "text");
        axes[i].size = field(item, "size") ? get_int(reader, item, "size") : -1;
        axes[i].offset = field(item, "size") ? get_wide(reader, item, "offset") : 0;
    }
    parameter->info.rank = rank;
    parameter->info.extents = extents;
    parameter->axes = axes;
}

static void read_parameter(Reader *reader, const cJSON *object, ParameterSpec *parameter) {
    tilec_parameter *info = &parameter->info;
    info->name = get_string(reader, object, "name");
    const char *kind = get_string(reader, object, "kind");
    while (parameter_kind_name(info->kind) && strcmp(parameter_kind_name(info->kind), kind) != 0)
        info->kind++;
    expect(reader, parameter_kind_name(info->kind) != NULL, "kind");
    Element element = get_element(reader, object);
    expect(reader, info->kind != TILEC_PARAMETER_SIZE || element == ELEMENT_I64, "type");
    info->type = (tilec_type)element;
    if (parameter_is_tensor(parameter)) {
        read_axes(reader, object, parameter);
    } else if (field(object, "value")) {
        info->has_value = true;
        parameter->value = (Scalar)get_wide(reader, object, "value");
        expect(reader, scalar_from_bits(parameter->value, element) == parameter->value, "value");
    }
}

static bool suits_role(const tilec_parameter *info) {
    if (info->role == TILEC_ROLE_SYMMETRIC)
        return info->kind == TILEC_PARAMETER_IN_PLACE && info->rank > 1;
    return info->kind ==
           (info->role >= TILEC_ROLE_ALL_REDUCE ? TILEC_PARAMETER_CONST : TILEC_PARAMETER_SIZE);
}

static void read_role(Reader *reader, const cJSON *object, tilec_parameter *info) {
    const char *role = get_string(reader, object, "role");
    while (role_name(info->role) && strcmp(role_name(info->role), role) != 0)
        info->role++;
    expect(reader, role_name(info->role) && suits_role(info), "role");
}

static void read_signature(Reader *reader, const cJSON *object, Signature *signature) {
    signature->name = get_string(reader, object, "name");
    int count = cJSON_GetArraySize(get_array(reader, object, "parameters"));
    ParameterSpec *parameters = NEW_ARRAY(reader->arena, ParameterSpec, count);
    const cJSON *item = first_of(reader, object, "parameters");
    for (int i = 0; i < count; i++, item = item->next) {
        read_parameter(reader, item, &parameters[i]);
        if (field(item, "role"))
            read_role(reader, item, &parameters[i].info);
    }
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < parameters[i].info.rank; axis++) {
            int size = parameters[i].axes[axis].size;
            expect(reader,
                   size == -1 || (size >= 0 && size < count &&
                                  parameters[size].info.kind == TILEC_PARAMETER_SIZE),
                   "size");
        }
    }
    signature->parameter_count = count;
    signature->parameters = parameters;
    read_program(reader, field(object, "shapes"), signature, &signature->shapes);
}

static TensorClass read_class(Reader *reader, const cJSON *object, int rank) {
    TensorClass class = {.unit_axis = get_int(reader, object, "unit_axis")};
    expect(reader, class.unit_axis >= NO_AXIS && class.unit_axis < rank, "unit_axis");
    class.alignment = get_int(reader, object, "alignment");
    expect(reader, class.alignment == 1 || class.alignment == 4 || class.alignment == 16,
           "alignment");
    class.regular = get_bool(reader, object, "regular");
    class.small = get_bool(reader, object, "small");
    class.overlaps = get_bool(reader, object, "overlaps");
    return class;
}

static void read_variant(Reader *reader, const cJSON *object, const Signature *signature,
                         VariantSpec *variant) {
    int count = signature->parameter_count;
    expect(reader, cJSON_GetArraySize(get_array(reader, object, "tensors")) == count, "tensors");
    TensorClass *tensors = NEW_ARRAY(reader->arena, TensorClass, count);
    const cJSON *item = first_of(reader, object, "tensors");
    for (int i = 0; i < count; i++, item = item->next)
        if (parameter_is_tensor(&signature->parameters[i]))
            tensors[i] = read_class(reader, item, signature->parameters[i].info.rank);
    variant->tensors = tensors;
    read_program(reader, field(object, "program"), signature, &variant->program);
}

static void read_kernel(Reader *reader, const cJSON *object, KernelSpec *kernel) {
    read_signature(reader, object, &kernel->signature);
    kernel->variant_count = cJSON_GetArraySize(get_array(reader, object, "variants"));
    expect(reader, kernel->variant_count > 0, "variants");
    kernel->variants = NEW_ARRAY(reader->arena, VariantSpec, kernel->variant_count);
    const cJSON *item = first_of(reader, object, "variants");
    for (int i = 0; i < kernel->variant_count; i++, item = item->next)
        read_variant(reader, item, &kernel->signature, &kernel->variants[i]);
}

static void read_root(Reader *reader, const cJSON *root, Manifest *manifest) {
    if (!root)
        reject(reader, "it is not JSON");
    expect(reader, strcmp(get_string(reader, root, "format"), MANIFEST_FORMAT) == 0, "format");
    int version = get_int(reader, root, "version");
    expect(reader, version >= 1, "version");
    if (version > MANIFEST_VERSION) {
        error_set(reader->error, TILEC_ERROR_MODULE,
                  "%s is a module of version %d, and tilec %s reads up to version %d; use a newer "
                  "tilec, or build it again",
                  reader->name, version, TILEC_VERSION_STRING, MANIFEST_VERSION);
        longjmp(reader->escape, REJECTED);
    }
    manifest->target = get_string(reader, root, "target");
    manifest->ir = get_string(reader, root, "ir");
    manifest->kernel_count = cJSON_GetArraySize(get_array(reader, root, "kernels"));
    manifest->kernels = NEW_ARRAY(reader->arena, KernelSpec, manifest->kernel_count);
    const cJSON *item = first_of(reader, root, "kernels");
    for (int i = 0; i < manifest->kernel_count; i++, item = item->next)
        read_kernel(reader, item, &manifest->kernels[i]);
}

static bool try_read(Reader *reader, const cJSON *root, Manifest *manifest) {
    switch (setjmp(reader->escape)) {
    case EXHAUSTED:
        return error_out_of_memory(reader->error);
    case REJECTED:
        return false;
    default:
        read_root(reader, root, manifest);
        return true;
    }
}

bool manifest_read(Arena *arena, const char *json, const char *name, Manifest *manifest,
                   Error *error) {
    errno = 0;
    cJSON *root = cJSON_Parse(json);
    if (!root && errno == ENOMEM)
        return error_out_of_memory(error);
    Reader reader = {.arena = arena, .name = name, .error = error};
    jmp_buf *outer = arena->on_exhaustion;
    arena->on_exhaustion = &reader.escape;
    bool read = try_read(&reader, root, manifest);
    cJSON_Delete(root);
    arena->on_exhaustion = outer;
    return read;
}
