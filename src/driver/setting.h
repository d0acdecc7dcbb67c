// A setting: values for a kernel's `tune` names, and for the schedule that its source leaves
// unsaid. Its text, "BM=64 BN=128 stages=3", is the same in options, tuning files and reports.
#ifndef TILEC_DRIVER_SETTING_H
#define TILEC_DRIVER_SETTING_H

#include "frontend/frontend.h"

enum { MOST_CHOICE_VALUES = 8 };

// One thing about a schedule that can be chosen. It reaches the passes as an attribute, just as if
// the source had said it.
typedef struct {
    const char *name;
    OpKind op;                  // OP_GRID, or OP_FOR for pipelined loops
    const char *attribute;      // as in attributes.def
    const char *zero_attribute; // the flag that stands for the value 0, or NULL if there is none
    int most;
    bool orders_blocks; // so it matters only if they neither run all at once nor fit the cache
    bool stays_near;    // only the values next to the compiler's own are tried
    bool adds_grids;    // whose refusals say nothing against it
    int value_count;
    int values[MOST_CHOICE_VALUES]; // that the tuner tries
} ScheduleChoice;

const ScheduleChoice *schedule_choice(int index); // NULL past the last

typedef struct {
    const ScheduleChoice *choice;
    int value;
} SchedulePick;

typedef struct {
    const char *text;
    PickList picks;
    VECTOR(SchedulePick) schedule;
} TuneSetting;

// Returns NULL, or what is wrong. A program's own `tune` hides a choice of the same name. If
// `lenient`, a name that is neither is taken for a later release's choice, and left out.
const char *setting_parse(Arena *arena, const Program *program, const char *text, bool lenient,
                          TuneSetting *setting);

typedef VECTOR(Location) LocationList;

// Writes the schedule into a kernel from the front end, wherever the source has not spoken. Returns
// those places.
LocationList setting_apply(const TuneSetting *setting, Kernel *kernel);

// Takes it out of the loops of a lowered kernel, which keep it whether or not it changed anything.
void setting_erase(Kernel *kernel);

// "BM=64 BN=128"
const char *tunables_text(Arena *arena, TunableList tunables);

#endif
