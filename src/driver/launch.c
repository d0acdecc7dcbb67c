// The entry points that take a kernel's arguments. Once its variant is compiled, a launch takes no
// lock and allocates nothing on the host.
#include "driver/handles.h"
#include "operators/operator.h"
#include "runtime/classify.h"
#include "runtime/execute.h"

#include <string.h>

typedef struct {
    const Kernel *ir;
    const Call *call;
    const InterpOptions *options;
    uint8_t *const *settled;
    InterpReport *summary;
} InterpRequest;

// ---- In the interpreter

static bool failed_at_require(const Job *job, const Kernel *ir) {
    for (int i = 0; i < job->diagnostics.list.count; i++) {
        const Diagnostic *diagnostic = &job->diagnostics.list.items[i];
        if (diagnostic->severity != SEVERITY_ERROR)
            continue;
        WALK (op, ir->body) {
            if (op->kind == OP_REQUIRE && op->location.source == diagnostic->location.source &&
                op->location.line == diagnostic->location.line &&
                op->location.column == diagnostic->location.column)
                return true;
        }
    }
    return false;
}

static bool interpret(Job *job, void *context) {
    const InterpRequest *request = context;
    const Signature *signature = request->call->signature;
    job->untimed = true;
    InterpArgument *arguments = NEW_ARRAY(&job->arena, InterpArgument, signature->parameter_count);
    for (int i = 0; i < signature->parameter_count; i++) {
        const Operand *operand = &request->call->operands[i];
        if (parameter_is_tensor(&signature->parameters[i]) && operand->copies)
            return error_set(job->error, TILEC_ERROR_ARGUMENT,
                             "the interpreter takes '%s' as one tensor, and not as peers",
                             signature->parameters[i].info.name);
        if (parameter_is_tensor(&signature->parameters[i]))
            arguments[i] =
                (InterpArgument){.data = operand->data,
                                 .strides = operand->strides,
                                 .shape = operand->shape,
                                 .settled = request->settled ? request->settled[i] : NULL};
        else
            arguments[i].value = operand->value;
    }
    if (interp_run(request->ir, arguments, request->options, &job->diagnostics, request->summary))
        return true;
    job->failure = request->summary->exhausted           ? TILEC_ERROR_MEMORY
                   : failed_at_require(job, request->ir) ? TILEC_ERROR_ARGUMENT
                                                         : TILEC_ERROR_FAULT;
    return false;
}

bool interpret_call(tilec_kernel *kernel, Call *call, const InterpOptions *options,
                    uint8_t *const *settled, InterpReport *summary) {
    if (!options->team && signature_find_role(call->signature, TILEC_ROLE_RANK) >= 0)
        return error_set(call->error, TILEC_ERROR_ARGUMENT,
                         "the interpreter runs all the ranks of %s together; use --ranks, or "
                         "tilec_launch_ranks",
                         call->signature->name);
    const Specialization *specialization = specialization_for(kernel, call, call->error);
    if (!specialization)
        return false;
    InterpReport unwanted;
    InterpRequest request = {specialization->ir, call, options, settled,
                             summary ? summary : &unwanted};
    return job_run(kernel->module, interpret, &request, call->error);
}

// ---- On a device

static Variant *choose_variant(tilec_kernel *kernel, Call *call) {
    classify_tensors(call);
    Variant *variant = variant_for(kernel, call);
    if (variant)
        normalize_strides(call, variant->spec.tensors);
    return variant;
}

static bool conclude(const tilec_kernel *kernel, FaultCell *cell, bool launched, Error *error) {
    if (!launched && signature_find_role(&kernel->signature, TILEC_ROLE_RANK) >= 0)
        fault_cell_explain(cell, error);
    // Where launches have finished by now, there is no reason to keep a failure for later.
    const Device *device = kernel->module->device->device;
    return launched && (device->ops->synchronize || fault_cell_check(cell, error));
}

static bool launch_call(tilec_kernel *kernel, Call *call, const tilec_launch_options *options) {
    Device *device = kernel->module->device->device;
    if (!kernel->module->device->backend->lower) {
        InterpOptions interp = {.processors = call->processors,
                                .print = device->print,
                                .print_context = device->print_context};
        return interpret_call(kernel, call, &interp, NULL, NULL);
    }
    Variant *variant = choose_variant(kernel, call);
    if (!variant || !fault_cell_check(&variant->cell, call->error))
        return false;
    if (call->replay)
        replay_record_cell(call->replay, &variant->cell);
    bool launched =
        execute_launch(call, &variant->spec.program, device, variant->cell.address, options);
    return conclude(kernel, &variant->cell, launched, call->error);
}

// Replaces an operator's kernel by the one that serves the call.
static bool pass_on(tilec_kernel **kernel, const tilec_argument *arguments, int count,
                    Error *error) {
    if ((*kernel)->module->op)
        *kernel = operator_choose((*kernel)->module->op, arguments, count, error);
    return *kernel != NULL;
}

static bool launch_afresh(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                          const tilec_launch_options *options, Replay *replay, Error *error) {
    Call call;
    bool bound = call_begin(&call, &kernel->signature, module_processors(kernel->module), arguments,
                            count, NEED_DATA, error);
    call.replay = replay;
    bool launched = bound && launch_call(kernel, &call, options);
    call_end(&call);
    return launched;
}

int share_of_processors(const tilec_module *module, int ranks) {
    int share = module_processors(module) / ranks;
    return share > 0 ? share : 1;
}

bool check_launchable(const tilec_kernel *kernel, Error *error) {
    return check_given(kernel, "kernel", error) &&
           (kernel->module->device ||
            error_set(error, TILEC_ERROR_ARGUMENT,
                      "%s cannot be launched, because its module was made with no device",
                      kernel->signature.name));
}

tilec_status tilec_launch(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                          const tilec_launch_options *options, char **message) {
    Error error = {0};
    tilec_launch_options full;
    if (!check_launchable(kernel, &error) || !options_copy(&full, sizeof full, options, &error))
        return error_finish(&error, message);
    tilec_device *device = kernel->module->device;
    Replay replay;
    if (replay_find(device->replays, &kernel->signature, arguments, count, &replay))
        conclude(kernel, replay_cell(&replay),
                 replay_run(&replay, device->device, full.stream, &error), &error);
    else if (pass_on(&kernel, arguments, count, &error) &&
             launch_afresh(kernel, arguments, count, &full, &replay, &error))
        replay_keep(device->replays, &replay);
    return error_finish(&error, message);
}

static bool measure_call(tilec_kernel *kernel, Call *call, size_t *bytes) {
    tilec_device *device = kernel->module->device;
    *bytes = 0;
    if (!device->backend->lower)
        return specialization_for(kernel, call, call->error) != NULL;
    const Variant *variant = choose_variant(kernel, call);
    return variant && execute_rehearsal(call, &variant->spec.program, device->device, bytes);
}

bool launch_share(tilec_kernel *kernel, const tilec_argument *arguments, const DeviceShare *share,
                  const tilec_launch_options *options, size_t *bytes, Error *error) {
    Call call;
    bool is_bound =
        call_begin(&call, &kernel->signature, share_of_processors(kernel->module, share->ranks),
                   arguments, kernel->signature.parameter_count, NEED_DATA, error);
    call.share = share;
    bool succeeded = is_bound && (bytes ? measure_call(kernel, &call, bytes)
                                        : launch_call(kernel, &call, options));
    call_end(&call);
    return succeeded;
}

tilec_status tilec_workspace_size(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                                  size_t *bytes, char **message) {
    Error error = {0};
    if (!check_launchable(kernel, &error) || !pass_on(&kernel, arguments, count, &error) ||
        !check_given(bytes, "bytes", &error))
        return error_finish(&error, message);
    Call call;
    if (call_begin(&call, &kernel->signature, module_processors(kernel->module), arguments, count,
                   NEED_LAYOUTS, &error))
        measure_call(kernel, &call, bytes);
    call_end(&call);
    return error_finish(&error, message);
}

static bool prepare_call(tilec_kernel *kernel, Call *call, bool general) {
    if (!kernel->module->device->backend->lower)
        return specialization_for(kernel, call, call->error) != NULL;
    classify_tensors(call);
    return variant_prepare(kernel, call, general);
}

tilec_status tilec_prepare(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                           const tilec_prepare_options *options, char **message) {
    Error error = {0};
    tilec_prepare_options full;
    if (!check_launchable(kernel, &error) || !pass_on(&kernel, arguments, count, &error) ||
        !options_copy(&full, sizeof full, options, &error))
        return error_finish(&error, message);
    Call call;
    if (call_begin(&call, &kernel->signature, module_processors(kernel->module), arguments, count,
                   NEED_LAYOUTS, &error))
        prepare_call(kernel, &call, full.general);
    call_end(&call);
    return error_finish(&error, message);
}

static void fill_inferred(const Call *call, tilec_inferred *inferred) {
    for (int i = 0; i < call->signature->parameter_count; i++) {
        const ParameterSpec *parameter = &call->signature->parameters[i];
        const Operand *operand = &call->operands[i];
        inferred[i] = (tilec_inferred){0};
        if (parameter_is_tensor(parameter))
            memcpy(inferred[i].shape, operand->shape, (size_t)operand->rank * sizeof(int64_t));
        else if (parameter->info.kind == TILEC_PARAMETER_SIZE)
            inferred[i].size = (int64_t)operand->value;
    }
}

tilec_status tilec_infer(tilec_kernel *kernel, const tilec_argument *arguments, int count,
                         tilec_inferred *inferred, char **message) {
    Error error = {0};
    if (!check_given(kernel, "kernel", &error) || !check_given(inferred, "inferred", &error))
        return error_finish(&error, message);
    const Signature *signature = &kernel->signature;
    if (kernel->module->op) {
        const Instance *instance = operator_instance(kernel->module->op, arguments, count, &error);
        if (!instance)
            return error_finish(&error, message);
        signature = &instance->signature->kernels[0].signature;
    }
    Call call;
    if (call_begin(&call, signature, module_processors(kernel->module), arguments, count,
                   NEED_SHAPES, &error))
        fill_inferred(&call, inferred);
    call_end(&call);
    return error_finish(&error, message);
}
