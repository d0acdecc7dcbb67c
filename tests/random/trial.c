// The worker's side: runs each case on both devices and compares all the memory that it was given.
#include "trial.h"

#include "arguments.h"
#include "driver/inspect.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    Arena *arena;
    const char *text;
    tilec_device *device;
    tilec_module *module;
    tilec_kernel *kernel;
    Arguments arguments;
    uint8_t *initial;
    void *memory; // the device's
    char *message;
    Outcome outcome;
} Trial;

bool write_all(int file, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t step = write(file, (const char *)data + done, bytes - done);
        if (step < 0 && errno != EINTR)
            return false;
        done += step > 0 ? (size_t)step : 0;
    }
    return true;
}

bool read_all(int file, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t step = read(file, (char *)data + done, bytes - done);
        if (step == 0 || (step < 0 && errno != EINTR))
            return false;
        done += step > 0 ? (size_t)step : 0;
    }
    return true;
}

static bool conclude(Trial *trial, Verdict verdict, const char *message) {
    trial->outcome.verdict = verdict;
    snprintf(trial->outcome.message, sizeof trial->outcome.message, "%s", message ? message : "");
    return false;
}

static bool run_reference(Trial *trial, const char *setting) {
    tilec_compile_options options = {.size = sizeof options, .setting = setting};
    if (tilec_compile_string(trial->device, trial->text, strlen(trial->text), "case.tile", &options,
                             &trial->module, &trial->message) ||
        tilec_module_find_kernel(trial->module, NULL, &trial->kernel, &trial->message))
        return conclude(trial, VERDICT_INVALID, trial->message);
    Arguments *arguments = &trial->arguments;
    const char *fault = arguments_make(trial->arena, trial->text, trial->kernel, arguments);
    if (fault)
        return conclude(trial, VERDICT_INVALID, fault);
    trial->initial = arena_copy(trial->arena, arguments->image, arguments->bytes, 1);
    arguments_point_at(arguments, arguments->image);
    if (inspect_interpret(trial->kernel, arguments->items, arguments->count, 0, NULL, NULL,
                          &trial->message))
        return conclude(trial, VERDICT_INVALID, trial->message);
    return true;
}

// Each `call` is printed as its wrapper, `tl_NAME`.
static void note_lowerings(Trial *trial) {
    ExplainOptions options = {.arguments = trial->arguments.items,
                              .count = trial->arguments.count,
                              .skip_toolchain = true};
    Explanation explanation;
    if (inspect_explain(trial->kernel, &options, &explanation, NULL) == TILEC_OK)
        WALK (op, explanation.lowered->body)
            if (op->kind == OP_CALL)
                trial->outcome.reached[op->attr.intrinsic] = true;
    explanation_release(&explanation);
}

static tilec_status launch_on_target(Trial *trial) {
    tilec_device *device = trial->device;
    Arguments *arguments = &trial->arguments;
    char **message = &trial->message;
    tilec_status status = tilec_allocate(device, arguments->bytes, &trial->memory, message);
    arguments_point_at(arguments, trial->memory);
    if (!status)
        status = tilec_copy(device, trial->memory, trial->initial, arguments->bytes, NULL, message);
    if (!status)
        status = tilec_launch(trial->kernel, arguments->items, arguments->count, NULL, message);
    if (!status)
        status = tilec_copy(device, trial->initial, trial->memory, arguments->bytes, NULL, message);
    return status;
}

static bool run_target(Trial *trial) {
    tilec_status status = launch_on_target(trial);
    const char *message = trial->message ? trial->message : tilec_status_text(status);
    if (status == TILEC_ERROR_UNAVAILABLE)
        return conclude(trial, VERDICT_UNAVAILABLE, message);
    if (status == TILEC_ERROR_PROGRAM && strstr(message, "shared memory"))
        return conclude(trial, VERDICT_TOO_LARGE, message);
    if (status == TILEC_ERROR_PROGRAM &&
        (strstr(message, "has no f64") || strstr(message, "has no 64-bit atomics")))
        return conclude(trial, VERDICT_LACKING, message);
    if (status)
        return conclude(trial, VERDICT_ERROR, message);
    if (strchr(tilec_device_describe(trial->device)->target, ':'))
        note_lowerings(trial);
    const char *difference =
        arguments_compare(trial->arena, &trial->arguments, trial->arguments.image, trial->initial);
    return !difference || conclude(trial, VERDICT_DIFFERS, difference);
}

// Returns whether the worker should take another case.
static bool serve_one(Arena *arena, const PoolOptions *options, tilec_device **device, int input,
                      int output) {
    size_t length = 0;
    if (!read_all(input, &length, sizeof length))
        return false;
    char *text = arena_alloc(arena, length + 1, 1);
    if (!read_all(input, text, length))
        return false;
    Trial trial = {.arena = arena, .text = text};
    alarm(options->seconds);
    if (!*device && tilec_device_open(options->target, NULL, device, &trial.message))
        conclude(&trial, VERDICT_UNAVAILABLE, trial.message);
    trial.device = *device;
    bool is_valid = *device && run_reference(&trial, options->setting);
    if (write_all(output, "", 1) && is_valid)
        run_target(&trial);
    if (trial.memory)
        tilec_deallocate(*device, trial.memory);
    if (trial.module)
        tilec_module_release(trial.module);
    tilec_free(trial.message);
    alarm(0);
    // An error can leave a GPU's context unusable.
    return write_all(output, &trial.outcome, sizeof trial.outcome) &&
           trial.outcome.verdict != VERDICT_ERROR;
}

void serve_trials(const PoolOptions *options, int input, int output) {
    static jmp_buf on_exhaustion;
    if (setjmp(on_exhaustion))
        abort();
    tilec_device *device = NULL;
    for (bool goes_on = true; goes_on;) {
        Arena arena = {.on_exhaustion = &on_exhaustion};
        goes_on = serve_one(&arena, options, &device, input, output);
        arena_free(&arena);
    }
    if (device)
        tilec_device_close(device);
}
