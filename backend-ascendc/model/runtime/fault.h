// Reporting a broken rule.
#pragma once

#include <string>

#include "kernel_operator.h"

namespace ascend_model {

// The numbers are those of the rule table in docs/host-model.md.
enum class Rule {
    Path = 1,
    Alignment,
    Bounds,
    Capacity,
    Range,
    Type,
    Mask,
    WholeBlocks,
    Padding,
    BitsAndSources,
    Reduction,
    Gather,
    Mmad,
    Overlap,
    Lifetime,
    Undefined,
    DeadWrite,
    WriteOrder,
    ReadOrder,
    FlagBalance,
    DoubleSet,
    Leak,
    Initialisation,
    QueueRole,
    QueueState,
    Limits,
    CrossCore,
    Modes,
    SharedMemory,
    Deadlock,
    Host,
    Unmodelled,
    Trap,
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, position + 1)))

std::string text(const char* format, ...) PRINTF_LIKE(1);

// One line of a report: "  file:line: message".
std::string at(Site site, const std::string& message);

// Prints the report and exits with status 1.
[[noreturn]] void fault(Rule rule, const std::string& lines);
[[noreturn]] void fault(Rule rule, Site site, const char* format, ...) PRINTF_LIKE(3);

// Holds a report until the next fault or the end of the launch. A flag out of balance usually leads
// to a race further on, and the race names the two accesses that the author needs to see.
void postpone_fault(Rule rule, const std::string& lines);
void raise_postponed_fault();

// Whether TILEPIPE_MODEL_WARN lists the rule.
bool only_warns(Rule rule);

// A fault, unless the rule only warns: then it is printed once for its source line, and this returns.
void violation(Rule rule, const std::string& lines);

}  // namespace ascend_model
