// What the public handles hold, and what the driver's files ask of each other.
//
// A kernel has a specialization for each set of values of the sizes that it needs at compile time
// and each setting, and each of those has a variant for each set of tensor classes. Both lists only
// grow, at their heads and under the kernel's lock, so a launch searches them without taking it.
#ifndef TILEC_DRIVER_HANDLES_H
#define TILEC_DRIVER_HANDLES_H

#include "driver/backend.h"
#include "driver/inspect.h"
#include "driver/setting.h"
#include "driver/tuning_file.h"
#include "frontend/frontend.h"
#include "ir/text_form.h"
#include "runtime/cache.h"
#include "runtime/call.h"
#include "runtime/faults.h"
#include "runtime/manifest.h"
#include "runtime/replay.h"
#include "support/clock.h"

#include <stdatomic.h>

enum { TARGET_NAME_BYTES = 96 };

struct tilec_device {
    Device *device;
    const Backend *backend; // the interpreter's has no `lower`
    char target[TARGET_NAME_BYTES];
    atomic_int references; // the caller's, and one for each module
    FaultList faults;
    Cache cache;
    ReplayTable *replays; // or NULL, where each launch must be worked out afresh
};

typedef struct Variant {
    VariantSpec spec;
    FaultCell cell;
    void *code; // the device's module, if this variant has one to itself
    bool owns_code;
    Arena arena;                // holds this struct, unless it is from a built module
    struct Variant *substitute; // if set, this one has only classes, and no code was to be had
    struct Variant *next;
} Variant;

typedef struct Specialization {
    const Kernel *ir;           // from the front end; never changed
    VECTOR(int) fixed;          // the sizes that it was built for: their values are in `ir`
    const TuneSetting *setting; // or NULL
    TunableList tunables;
    LocationList scheduled;     // where the setting chose the schedule
    const LaunchProgram *guard; // its `require`s alone, if it has any and the kernel has entries
    _Atomic(Variant *) variants;
    Variant *general; // among them, if it has been asked for; under the kernel's lock
    Arena arena;      // holds this struct
    struct Specialization *next;
} Specialization;

typedef struct {
    int parameter;
    double plus_one;
} EntrySize;

// A record of a tuning file, bound to its kernel.
typedef struct {
    const TuningRecord *record;
    const TuneSetting *setting;
    VECTOR(EntrySize) sizes;
    const char *file;
    bool is_stored; // in the user's store, and not in a file that was named
} TuningEntry;

typedef VECTOR(TuningEntry) EntryList;

struct tilec_kernel {
    tilec_module *module;
    int index; // in the module's program, if it has one
    Signature signature;
    pthread_mutex_t lock; // held while compiling
    _Atomic(Specialization *) specializations;
    Variant *built; // the variants of a built module whose code the device runs, in order
    EntryList entries, own_entries; // for every device, and for the module's
};

typedef struct Warning {
    struct Warning *next;
    bool taken;
    char text[];
} Warning;

struct tilec_module {
    tilec_device *device; // or NULL
    Arena arena;
    const char *name;           // its path, for messages
    const Program *program;     // or NULL, if it was loaded
    const char *ir_text;        // of a built module, parsed when first needed
    const TuneSetting *setting; // that its options force, or NULL
    const char *tuning_path;    // of the file that its options name, or NULL
    Text tuning_content;
    int kernel_count;
    tilec_kernel *kernels;
    void *code; // of a built module, on the device
    bool has_code;
    atomic_bool forbids_compiling;
    struct Operator *op; // if it is an operator's, whose kernel passes calls on
    tilec_module *owner; // the operator's module that gets its warnings and times, or NULL

    pthread_mutex_t lock; // for the rest
    Warning *warnings;
    CompileTimes times;
};

// Completes a handle that has its back end and its cache.
void device_adopt(tilec_device *handle, Device *device);

// ---- job.c

// One piece of compiling, with an arena that lasts as long as it does.
typedef struct {
    tilec_module *module;
    Arena arena;
    Diagnostics diagnostics;
    Error *error;
    tilec_status failure; // that an error among the diagnostics stands for
    double toolchain_seconds;
    bool untimed;
    jmp_buf on_exhaustion;
} Job;

typedef bool JobBody(Job *job, void *context);

// Runs `body` on another thread, waits, and turns its diagnostics into the error or into the
// module's warnings. Another arena that `body` fills must have its `on_exhaustion` pointed at the
// job's.
bool job_run(tilec_module *module, JobBody *body, void *context, Error *error);
Build job_build(Job *job, const char *arch, Device *device);
// The next of the job's warnings with its notes, as text, or NULL. `*next` starts at 0.
const char *job_next_warning(Job *job, int *next);
void module_add_warning(tilec_module *module, const char *text);

// Copies the caller's options, whose first field is their size, over `full`, which is zeroed.
bool options_copy(void *full, size_t full_size, const void *given, Error *error);
bool check_given(const void *pointer, const char *name, Error *error);

// ---- host_code.c

// Both copy all that they need into `arena`, and report what they cannot translate as a bug.
bool signature_from_ir(Job *job, Arena *arena, const Kernel *kernel, Signature *signature);
bool program_from_ir(Job *job, Arena *arena, const Kernel *kernel, const Signature *signature,
                     LaunchProgram *program);

// ---- tuning.c

bool tuning_force(Job *job, const char *setting);
// Gives the module's kernels their entries. Needs them specialised ahead.
bool tuning_read(Job *job, const tilec_compile_options *options);
// Those measured on a device of this name if there are any, else all of the target's.
EntryList entries_for(Arena *arena, const tilec_kernel *kernel, const char *target,
                      const char *device, bool with_stored);
// The product of the ratios between its sizes and the call's, so 1 at the least. `call` may be
// NULL.
double entry_distance(const tilec_kernel *kernel, const TuningEntry *entry, const Call *call);

// ---- specializations.c

// Builds a kernel with no sizes given, or adopts `ir` if that is not NULL. Without sizes it is not
// a failure to need them.
bool specialize_ahead(Job *job, tilec_kernel *kernel, Kernel *ir);
// With a NULL `call`, the one that serves every size. Returns NULL after setting `error`.
Specialization *specialization_for(tilec_kernel *kernel, Call *call, Error *error);
// The same with the nearest of `entries` whose `require`s hold, of those after `*chosen` unless
// that is NULL. It is left in `*chosen`, which is NULL if none is left.
Specialization *specialization_among(tilec_kernel *kernel, EntryList entries, Call *call,
                                     const TuningEntry **chosen, Error *error);
// A new one from source, which the kernel is not told of.
Specialization *specialization_build(Job *job, Arena *arena, const tilec_kernel *kernel,
                                     const Call *call, const TuneSetting *setting,
                                     bool *needs_sizes);
bool specialization_add_guard(Job *job, Arena *arena, const tilec_kernel *kernel,
                              Specialization *specialization);
bool specialization_serves(const Specialization *specialization, const Call *call); // by its sizes
// Both run its guard, but only the first sets the call's error.
bool specialization_check(const Specialization *specialization, Call *call);
bool specialization_admits(const Specialization *specialization, Call *call);
// That of the nearest entry with its setting, or infinity.
double specialization_distance(const tilec_kernel *kernel, const Specialization *specialization,
                               const Call *call);
int64_t *sizes_of(Arena *arena, const Kernel *ir); // for building the same kernel again

// ---- fit.c

// Lowers a copy of the IR, which lives in the build's arena. `label` tells it from its siblings.
Kernel *variant_lower(const Build *build, const Backend *backend, const tilec_kernel *kernel,
                      const Specialization *specialization, const TensorClass *tensors,
                      const char *label);

// Whether a kernel that has been through the passes is too large for its target.
bool kernel_overflows(const Kernel *kernel);

// ---- variants.c

// The call's tensors are classified. Returns NULL after setting the call's error.
Variant *variant_for(tilec_kernel *kernel, Call *call);
// Makes the call's own variant, or the one for any tensors, if it is missing.
bool variant_prepare(tilec_kernel *kernel, Call *call, bool general);

TensorClass *classes_ahead(Arena *arena, const Signature *signature, bool general);
TensorClass *classes_wanted(Arena *arena, const Call *call);
bool variant_attach(tilec_device *device, Variant *variant, void *code, Error *error);
void variants_release(tilec_kernel *kernel);

// ---- module.c, load.c, emit.c, launch.c

// The result is on the heap. Returns NULL after setting `error`.
char *read_whole_file(const char *path, size_t *length, Error *error);

typedef struct {
    const char *path;
    const char *text; // or NULL, to read the file
    size_t length;
    tilec_compile_options options;
    // For an operator:
    int spare_defines; // how many of the first defines may name nothing
    uint64_t omitted;  // a bit for each tensor that calls leave out
    tilec_module *owner;
} SourceRequest;

bool compile_options_copy(tilec_compile_options *full, const tilec_compile_options *given,
                          Error *error);
// Returns NULL after setting `error`.
tilec_module *module_compile(tilec_device *device, SourceRequest *request, Error *error);

tilec_module *module_new(tilec_device *device, Error *error);
// Makes the kernels that a manifest describes; and loads their code, which outlives the module.
void module_adopt_manifest(tilec_module *module, const Manifest *manifest);
bool module_load_code(Job *job, const Manifest *manifest, const void *code, size_t bytes);
void module_make_kernels(tilec_module *module, int count);
tilec_status module_finish(tilec_module *module, tilec_module **result, Error *error,
                           char **message);
bool module_find_kernel(tilec_module *module, const char *name, tilec_kernel **kernel,
                        Error *error);
int module_processors(const tilec_module *module);

// The back end and architecture to compile ahead for. `target` and `format` may be NULL.
const Backend *backend_ahead(const tilec_module *module, const char *target, const char *format,
                             const char **arch, Error *error);

const char *target_name(Arena *arena, const Backend *backend, const char *arch); // in full

bool check_launchable(const tilec_kernel *kernel, Error *error);
int share_of_processors(const tilec_module *module, int ranks);
// Runs one of the ranks that share the device. There is an argument for each parameter.
// Given `bytes`, it only compiles and rehearses, and leaves there what the workspace takes.
bool launch_share(tilec_kernel *kernel, const tilec_argument *arguments, const DeviceShare *share,
                  const tilec_launch_options *options, size_t *bytes, Error *error);

// `settled` is as in inspect_interpret.
bool interpret_call(tilec_kernel *kernel, Call *call, const InterpOptions *options,
                    uint8_t *const *settled, InterpReport *summary);

#endif
