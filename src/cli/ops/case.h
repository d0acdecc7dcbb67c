// One case of an operator: a test, a workload, or the command line's own values.
//
// It has a session of its own, so that its memory goes with it and its failure stops no other.
#ifndef TILEC_CLI_OPS_CASE_H
#define TILEC_CLI_OPS_CASE_H

#include "cli/call.h"
#include "operators/operator.h"

typedef struct {
    Session *session;
    const cJSON *given; // the case as a manifest writes it
    tilec_module *module;
    Operator *op;
    const Instance *instance;
    Call call; // of the kernel that serves it
    double values[OPERATOR_MOST_VARIABLES];
} Case;

// Opens the operator and chooses the kernel. With `has_inputs` the tensors get their values.
// `options` are the session's own, and take the case's sizes and scalars.
bool case_open(Case *self, const OperatorManifest *manifest, Options *options, bool has_inputs);
// Runs the kernel of the manifest's field on the inputs, if it has one.
bool case_change_inputs(Case *self, const char *field);
bool case_omits(const Case *self, int parameter);
// The value of a formula in the manifest's `field`.
bool case_evaluate(Case *self, const char *field, const cJSON *formula, double *value);
bool case_count_work(Case *self, double *flops, double *bytes);
// Interprets the kernel that the manifest's `field` names, if there is one, on `arrays`. Those and
// `settled` are indexed like the operator's parameters; see inspect_interpret.
bool case_interpret(Case *self, const char *field, const Array *arrays, uint8_t *const *settled,
                    int64_t budget);

// ---- check.c

// A `whole` check interprets every block of the reference, however long that takes.
bool case_check(Case *self, bool whole);

#endif
