// Virtual ranks: all the ranks of a kernel on one device.
//
// A rank that never starts keeps the others waiting until their time runs out. So every rank's
// arguments are checked, and its code is made, before any of them runs.
#include "driver/handles.h"
#include "runtime/memory.h"

#include <stdlib.h>
#include <string.h>

typedef struct Launch Launch;

typedef struct {
    Launch *launch;
    int number;
    tilec_argument *arguments;    // one for each parameter
    tilec_launch_options options; // with a stream and a workspace of its own
    DeviceShare share;
    Error error;
    InterpReport report;
    pthread_t thread;
} Rank;

struct Launch {
    tilec_kernel *kernel;
    int count;
    Rank *ranks;
    InterpOptions interp;     // with a team, if the interpreter runs them
    uint8_t **const *settled; // for the interpreter, by rank; or NULL
    pthread_mutex_t gate;     // held until every rank has a thread
    Turns turns;
    bool is_cancelled;
};

// ---- Arguments

static bool give_size(Rank *rank, tilec_role role, int value) {
    const Signature *signature = &rank->launch->kernel->signature;
    int index = signature_find_role(signature, role);
    tilec_argument *argument = &rank->arguments[index];
    bool is_whole =
        argument->kind == TILEC_ARGUMENT_INTEGER || argument->kind == TILEC_ARGUMENT_UNSIGNED;
    if (argument->kind != TILEC_ARGUMENT_ABSENT && (!is_whole || argument->as.integer != value))
        return error_set(
            &rank->error, TILEC_ERROR_ARGUMENT, "size '%s' of %s must be absent or %d on rank %d",
            signature->parameters[index].info.name, signature->name, value, rank->number);
    *argument = tilec_integer_argument(value);
    return true;
}

static bool is_same_tensor(const Operand *a, const Operand *b) {
    size_t bytes = (size_t)a->rank * sizeof(int64_t);
    if (!a->copies != !b->copies ||
        (a->copies && memcmp(a->copies, b->copies, (size_t)a->copy_count * sizeof(void *)) != 0))
        return false;
    return a->data == b->data && memcmp(a->shape, b->shape, bytes) == 0 &&
           memcmp(a->strides, b->strides, bytes) == 0;
}

static bool check_symmetry(const Call *call, const Call *first, int number) {
    const Signature *signature = call->signature;
    for (int i = 0; i < signature->parameter_count; i++)
        if (signature->parameters[i].info.role == TILEC_ROLE_SYMMETRIC &&
            !is_same_tensor(&call->operands[i], &first->operands[i]))
            return error_set(call->error, TILEC_ERROR_ARGUMENT,
                             "argument '%s' of %s is symmetric, but ranks 0 and %d give different "
                             "tensors for it",
                             signature->parameters[i].info.name, signature->name, number);
    return true;
}

static bool bind(Rank *rank, Call *call) {
    tilec_kernel *kernel = rank->launch->kernel;
    return call_begin(call, &kernel->signature, module_processors(kernel->module), rank->arguments,
                      kernel->signature.parameter_count, NEED_DATA, &rank->error);
}

static bool check_rank(Rank *rank) {
    const Launch *launch = rank->launch;
    if (!give_size(rank, TILEC_ROLE_RANK, rank->number) ||
        !give_size(rank, TILEC_ROLE_RANK_COUNT, launch->count))
        return false;
    Call call;
    Call first;
    bool is_bound = bind(rank, &call);
    is_bound &= bind(&launch->ranks[0], &first);
    bool is_valid = is_bound && check_symmetry(&call, &first, rank->number);
    call_end(&call);
    call_end(&first);
    return is_valid;
}

// ---- A rank's part of the device

static Device *device_of(const Launch *launch) {
    return launch->kernel->module->device->device;
}

// Memory in stream order would let one rank's stream wait for another's, to reuse what it frees.
static bool equip(Rank *rank) {
    const Launch *launch = rank->launch;
    Device *device = device_of(launch);
    tilec_launch_options *own = &rank->options;
    rank->share = (DeviceShare){rank->number, launch->count,
                                device->ops->create_stream ? &rank->launch->turns : NULL};
    return launch_share(launch->kernel, rank->arguments, &rank->share, NULL, &own->workspace_bytes,
                        &rank->error) &&
           memory_allocate(device, own->workspace_bytes, &own->workspace, &rank->error) &&
           (!device->ops->create_stream ||
            device->ops->create_stream(device, &own->stream, &rank->error));
}

static void finish(Rank *rank) {
    tilec_device *handle = rank->launch->kernel->module->device;
    if (rank->options.stream) {
        Error late = {0};
        late.status = tilec_synchronize(handle, rank->options.stream, &late.message);
        if (rank->error.status == TILEC_OK)
            rank->error = late;
        else
            error_clear(&late);
        handle->device->ops->destroy_stream(handle->device, rank->options.stream);
    }
}

// ---- Running

static void interpret_rank(Rank *rank) {
    const Launch *launch = rank->launch;
    Call call;
    bool ran =
        bind(rank, &call) &&
        interpret_call(launch->kernel, &call, &launch->interp,
                       launch->settled ? launch->settled[rank->number] : NULL, &rank->report);
    call_end(&call);
    interp_team_leave(launch->interp.team, rank->number, !ran);
}

static void *run_rank(void *argument) {
    Rank *rank = argument;
    Launch *launch = rank->launch;
    pthread_mutex_lock(&launch->gate);
    pthread_mutex_unlock(&launch->gate);
    if (launch->is_cancelled)
        return NULL;
    if (launch->interp.team)
        interpret_rank(rank);
    else
        launch_share(launch->kernel, rank->arguments, &rank->share, &rank->options, NULL,
                     &rank->error);
    turns_leave(&rank->share);
    return NULL;
}

static bool run_on_threads(Launch *launch, Error *error) {
    turns_start(&launch->turns, launch->count);
    pthread_mutex_init(&launch->gate, NULL);
    pthread_mutex_lock(&launch->gate);
    int started = 0;
    while (started < launch->count && pthread_create(&launch->ranks[started].thread, NULL, run_rank,
                                                     &launch->ranks[started]) == 0)
        started++;
    launch->is_cancelled = started < launch->count;
    pthread_mutex_unlock(&launch->gate);
    int cancelling = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    for (int i = 0; i < started; i++)
        pthread_join(launch->ranks[i].thread, NULL);
    pthread_setcancelstate(cancelling, &cancelling);
    pthread_mutex_destroy(&launch->gate);
    turns_stop(&launch->turns);
    return !launch->is_cancelled ||
           error_set(error, TILEC_ERROR_MEMORY, "cannot start a thread for each of %d ranks",
                     launch->count);
}

// One after another, so that a deadlock shows who waits for what. The same words stand once.
static void gather_failures(const Launch *launch, Error *error) {
    for (Rank *rank = launch->ranks; rank < launch->ranks + launch->count; rank++) {
        const char *message = rank->error.message ? rank->error.message : "out of memory";
        bool is_news = rank->error.status != TILEC_OK && !rank->report.was_halted &&
                       !(error->message && strstr(error->message, message));
        if (is_news) {
            Error earlier = *error;
            *error = (Error){0};
            error_set(error, earlier.status ? earlier.status : rank->error.status, "%s%s%s",
                      earlier.message ? earlier.message : "", earlier.message ? "\n" : "", message);
            error_clear(&earlier);
        }
        error_clear(&rank->error);
    }
}

static void run_ranks(Launch *launch, const tilec_argument *const *arguments, int count,
                      tilec_argument *room, Error *error) {
    bool is_valid = true;
    for (int i = 0; i < launch->count && is_valid; i++) {
        Rank *rank = &launch->ranks[i];
        *rank = (Rank){launch, i,
                       .arguments = room + (size_t)i * launch->kernel->signature.parameter_count};
        is_valid = count == 0 || check_given(arguments[i], "arguments[r]", error);
        if (is_valid && count > 0)
            memcpy(rank->arguments, arguments[i], (size_t)count * sizeof *room);
        is_valid = is_valid && check_rank(rank) && (launch->interp.team || equip(rank));
    }
    if (is_valid)
        run_on_threads(launch, error);
    for (int i = 0; i < launch->count && launch->ranks[i].launch; i++)
        finish(&launch->ranks[i]);
    for (int i = 0; i < launch->count; i++)
        memory_deallocate(device_of(launch), launch->ranks[i].options.workspace);
    gather_failures(launch, error);
}

static bool check_request(const Launch *launch, const void *arguments, int count, Error *error) {
    const Signature *signature = &launch->kernel->signature;
    if (signature_find_role(signature, TILEC_ROLE_RANK) < 0 ||
        signature_find_role(signature, TILEC_ROLE_RANK_COUNT) < 0)
        return error_set(error, TILEC_ERROR_ARGUMENT,
                         "%s has no ranks; a kernel declares them as 'ranks (me : R)'",
                         signature->name);
    if (launch->count < 1 || launch->count > MAX_RANKS)
        return error_set(error, TILEC_ERROR_ARGUMENT,
                         "a kernel runs on 1 to %d ranks, and %s is given %d", MAX_RANKS,
                         signature->name, launch->count);
    const Device *device = device_of(launch);
    if (device->ops->create_stream && launch->count > device->info.processors)
        return error_set(error, TILEC_ERROR_ARGUMENT,
                         "%d ranks cannot share the %d processors of the %s", launch->count,
                         device->info.processors, device->info.name);
    if (count < 0 || count > signature->parameter_count)
        return error_set(error, TILEC_ERROR_ARGUMENT,
                         "%s takes at most %d arguments, sizes included, but %d are given",
                         signature->name, signature->parameter_count, count);
    return count == 0 || check_given(arguments, "arguments", error);
}

// The interpreter runs them if there is a `summary` for it.
static void launch_ranks(Launch *launch, const tilec_argument *const *arguments, int count,
                         InterpReport *summary, Error *error) {
    if (!check_request(launch, arguments, count, error))
        return;
    size_t ranks = (size_t)launch->count;
    tilec_argument *room = calloc(ranks * launch->kernel->signature.parameter_count, sizeof *room);
    launch->ranks = calloc(ranks, sizeof(Rank));
    launch->interp.processors = share_of_processors(launch->kernel->module, launch->count);
    launch->interp.team = summary ? interp_team_new(launch->count) : NULL;
    if (room && launch->ranks && (!summary || launch->interp.team))
        run_ranks(launch, arguments, count, room, error);
    else
        error_out_of_memory(error);
    for (int i = 0; summary && launch->ranks && i < launch->count; i++) {
        summary->blocks_run += launch->ranks[i].report.blocks_run;
        summary->blocks_total += launch->ranks[i].report.blocks_total;
    }
    interp_team_free(launch->interp.team);
    free(launch->ranks);
    free(room);
}

tilec_status tilec_launch_ranks(tilec_kernel *kernel, int ranks,
                                const tilec_argument *const *arguments, int count,
                                const tilec_launch_options *options, char **message) {
    Error error = {0};
    tilec_launch_options full;
    if (!check_launchable(kernel, &error) || !options_copy(&full, sizeof full, options, &error))
        return error_finish(&error, message);
    tilec_device *device = kernel->module->device;
    tilec_status status = tilec_synchronize(device, full.stream, message);
    if (status != TILEC_OK)
        return status;
    Launch launch = {
        kernel, ranks,
        .interp = {.print = device->device->print, .print_context = device->device->print_context}};
    InterpReport summary = {0};
    launch_ranks(&launch, arguments, count, device->backend->lower ? NULL : &summary, &error);
    return error_finish(&error, message);
}

tilec_status inspect_interpret_ranks(tilec_kernel *kernel, int ranks,
                                     const tilec_argument *const *arguments, int count,
                                     uint8_t **const *settled, InterpReport *summary,
                                     char **message) {
    Error error = {0};
    Launch launch = {kernel, ranks, .settled = settled};
    launch_ranks(&launch, arguments, count, summary, &error);
    return error_finish(&error, message);
}
