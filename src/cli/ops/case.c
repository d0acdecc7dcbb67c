// Makes a call from a case: its defines, its shapes, and inputs that mean something.
#include "cli/ops/case.h"

#include "cli/random.h"

#include <math.h>
#include <string.h>

static bool accept(Case *self, Error *error) {
    return session_accept(self->session, error_finish(error, &self->session->message));
}

static bool has_entry(const OperatorManifest *manifest, const char *field, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(operator_field(manifest, field), name) != NULL;
}

// Sorts the case's values into defines and arguments.
static bool open_module(Case *self, const OperatorManifest *manifest, Options *options) {
    Session *session = self->session;
    VECTOR(tilec_define) defines = {0};
    for (const cJSON *item = self->given->child; item; item = item->next) {
        const char *name = item->string;
        const char *value = operator_value_text(session->arena, item);
        if (has_entry(manifest, "types", name) || has_entry(manifest, "options", name))
            PUSH(session->arena, &defines, ((tilec_define){name, value}));
        else if (!has_entry(manifest, "optional", name) && strcmp(name, "name") != 0 &&
                 strcmp(name, "tolerance") != 0)
            PUSH(session->arena, &options->arguments, ((Assignment){name, value}));
    }
    bool is_untuned = options_get(options, &option_no_tuning).given;
    tilec_compile_options compile = {.size = sizeof compile,
                                     .defines = defines.items,
                                     .define_count = defines.count,
                                     .setting = options_get(options, &option_setting).text,
                                     .store = is_untuned ? TILEC_STORE_NEVER : TILEC_STORE_DEFAULT};
    return session_accept(session, tilec_operator_open(session->device, manifest->path, &compile,
                                                       &self->module, &session->message));
}

// An instance looks only at which tensors are there, and at their types.
static bool find_instance(Case *self) {
    tilec_kernel *kernel = tilec_module_kernel(self->module, 0);
    int count = tilec_kernel_parameter_count(kernel);
    tilec_argument *arguments = NEW_ARRAY(self->session->arena, tilec_argument, count);
    for (int i = 0; i < count; i++) {
        const tilec_parameter *parameter = tilec_kernel_parameter(kernel, i);
        const cJSON *value = cJSON_GetObjectItemCaseSensitive(self->given, parameter->name);
        if (!parameter->is_optional || cJSON_IsFalse(value))
            continue;
        if (value && !cJSON_IsTrue(value))
            return session_fail(self->session, "argument", "'%s' takes true or false",
                                parameter->name);
        arguments[i] = tilec_tensor_argument(NULL, parameter->type, 0, NULL, NULL);
    }
    Error error = {0};
    self->instance = operator_instance(self->op, arguments, count, &error);
    return accept(self, &error);
}

bool case_omits(const Case *self, int parameter) {
    return self->call.slots[parameter].parameter->is_optional;
}

static bool make_call(Case *self, bool has_inputs) {
    Session *session = self->session;
    Call *call = &self->call;
    bool is_whole = true;
    session->module = self->instance->signature;
    bool is_read = has_inputs ? call_read(session, call) : call_describe(session, call, &is_whole);
    session->module = self->module;
    if (!is_read)
        return false;
    for (int i = 0; i < call->count; i++)
        if (case_omits(self, i))
            call->arguments[i].kind = TILEC_ARGUMENT_ABSENT;
    Error error = {0};
    if (operator_variables(self->op, self->instance, call->arguments, call->count, self->values,
                           &error))
        call->kernel = operator_choose(self->op, call->arguments, call->count, &error);
    if (!accept(self, &error))
        return false;
    cJSON_ReplaceItemInObject(session->result, "kernel",
                              cJSON_CreateString(tilec_kernel_name(call->kernel)));
    return true;
}

bool case_evaluate(Case *self, const char *field, const cJSON *formula, double *value) {
    Arena *arena = self->session->arena;
    Error error = {0};
    const Formula *parsed =
        operator_formula(self->op, arena, field, operator_value_text(arena, formula), &error);
    *value = parsed ? formula_value(parsed, self->values) : NAN;
    return accept(self, &error);
}

bool case_count_work(Case *self, double *flops, double *bytes) {
    *flops = *bytes = 0;
    for (int i = 0; i < self->call.count; i++) {
        const Slot *slot = &self->call.slots[i];
        if (slot_is_tensor(slot) && !case_omits(self, i))
            *bytes += (double)slot->host.bytes *
                      (slot->parameter->kind == TILEC_PARAMETER_IN_PLACE ? 2 : 1);
    }
    const cJSON *flops_formula = operator_field(&self->op->manifest, "flops");
    const cJSON *bytes_formula = operator_field(&self->op->manifest, "bytes");
    return (!flops_formula || case_evaluate(self, "flops", flops_formula, flops)) &&
           (!bytes_formula || case_evaluate(self, "bytes", bytes_formula, bytes));
}

// ---- Inputs

static bool apply_range(Case *self, const cJSON *bounds, cJSON *report) {
    Session *session = self->session;
    int index = tilec_kernel_find_parameter(self->call.kernel, bounds->string);
    Range range;
    if (index < 0 || !slot_is_tensor(&self->call.slots[index]))
        return session_fail(session, "program", "in 'ranges' of %s, '%s' is not a tensor",
                            self->op->manifest.path, bounds->string);
    if (!case_evaluate(self, "ranges", bounds->child, &range.low) ||
        !case_evaluate(self, "ranges", bounds->child->next, &range.high))
        return false;
    cJSON_AddItemToObject(report, bounds->string,
                          cJSON_CreateDoubleArray((double[]){range.low, range.high}, 2));
    Slot *slot = &self->call.slots[index];
    if (slot->host.data && !slot->read_from.path)
        random_fill(&slot->host, range, session->options->seed, bounds->string);
    return true;
}

static bool apply_ranges(Case *self) {
    const cJSON *ranges = operator_field(&self->op->manifest, "ranges");
    cJSON *report = cJSON_AddObjectToObject(self->session->result, "ranges");
    for (const cJSON *bounds = ranges ? ranges->child : NULL; bounds; bounds = bounds->next)
        if (!apply_range(self, bounds, report))
            return false;
    return true;
}

static tilec_argument argument_for(const Case *self, const Array *arrays, int index) {
    const Slot *slot = &self->call.slots[index];
    if (slot_is_tensor(slot))
        return array_argument(&arrays[index], arrays[index].data);
    if (self->call.arguments[index].kind != TILEC_ARGUMENT_ABSENT)
        return self->call.arguments[index];
    return tilec_real_argument(self->values[index]);
}

static bool interpret(Case *self, tilec_kernel *helper, const Array *arrays,
                      uint8_t *const *settled, int64_t budget) {
    Session *session = self->session;
    int count = tilec_kernel_parameter_count(helper);
    tilec_argument *arguments = NEW_ARRAY(session->arena, tilec_argument, count);
    uint8_t **marks = NEW_ARRAY(session->arena, uint8_t *, count);
    for (int i = 0; i < count; i++) {
        const char *name = tilec_kernel_parameter(helper, i)->name;
        int index = tilec_kernel_find_parameter(self->call.kernel, name);
        if (index < 0)
            continue;
        arguments[i] = argument_for(self, arrays, index);
        marks[i] = settled ? settled[index] : NULL;
    }
    return session_accept(session, inspect_interpret(helper, arguments, count, budget, marks, NULL,
                                                     &session->message));
}

bool case_interpret(Case *self, const char *field, const Array *arrays, uint8_t *const *settled,
                    int64_t budget) {
    const OperatorManifest *manifest = &self->op->manifest;
    const cJSON *text = operator_field(manifest, field);
    if (!text)
        return true;
    KernelPlace place = operator_kernel_place(self->session->arena, manifest, text->valuestring);
    Error error = {0};
    tilec_module *module = operator_helper(self->op, self->instance, place, &error);
    bool ran = accept(self, &error) &&
               interpret(self, tilec_module_kernel(module, 0), arrays, settled, budget);
    tilec_module_release(module);
    return ran;
}

bool case_change_inputs(Case *self, const char *field) {
    Array *arrays = NEW_ARRAY(self->session->arena, Array, self->call.count);
    for (int i = 0; i < self->call.count; i++)
        arrays[i] = self->call.slots[i].host;
    return case_interpret(self, field, arrays, NULL, 0);
}

bool case_open(Case *self, const OperatorManifest *manifest, Options *options, bool has_inputs) {
    if (!open_module(self, manifest, options))
        return false;
    self->session->module = self->module;
    self->op = operator_of(self->module);
    return find_instance(self) && make_call(self, has_inputs) && apply_ranges(self) &&
           (!has_inputs || case_change_inputs(self, "prepare"));
}
