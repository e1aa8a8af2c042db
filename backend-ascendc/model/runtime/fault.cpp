#include "fault.h"

#include <cstdarg>
#include <cstdlib>
#include <map>
#include <set>
#include <tuple>

#include "options.h"

namespace ascend_model {
namespace {

const char* const RULE_TITLES[] = {
    "operands lie in memories that the call accepts, on the right kind of core",
    "start addresses have their memory's alignment",
    "accesses stay inside their tensor",
    "allocations fit the memory",
    "integer parameters are within range",
    "types and modes are supported",
    "a mask fits the lanes",
    "count-form DataCopy moves whole blocks and count-form Compare covers whole repeats",
    "DataCopyPad pads at most 32 B a side, with 0 for 64-bit types",
    "Compare and Select have a bit per lane, and Brcb eight sources per repeat",
    "a reduction's types match and its outputs are large enough",
    "Gather offsets are aligned and in range, and Transpose is 16 x 16",
    "Mmad sizes are in range and the padded operands fit",
    "source and destination overlap only as allowed",
    "no access to unallocated or freed memory",
    "no result depends on undefined bytes",
    "no overwrite of bytes never read",
    "a write is ordered after earlier accesses to its bytes",
    "a read is ordered after the write it depends on",
    "each set has one wait",
    "no second set before the wait",
    "each allocation is freed exactly once",
    "queues, buffers, pools and the core are initialised before use",
    "a tensor returns to its queue, and positions are used in their roles",
    "no AllocTensor without a free buffer, EnQue beyond the depth or DeQue when empty",
    "one TPipe, 64 buffers and 8 ids per event",
    "cross-core flags are legal and balanced",
    "atomic and mask modes match their use and are restored",
    "cores that share global memory synchronise",
    "deadlock",
    "host error",
    "not modelled",
    "trap",
};

std::string postponed_report;

std::string report(const char* severity, Rule rule, const std::string& lines) {
    const char* title = RULE_TITLES[int(rule) - 1];
    if (rule >= Rule::Deadlock) return text("host model %s: %s\n", severity, title) + lines;
    return text("host model %s: rule %d: %s\n", severity, int(rule), title) + lines;
}

std::string formatted(const char* format, va_list arguments) {
    char buffer[1024];
    std::vsnprintf(buffer, sizeof buffer, format, arguments);
    return buffer;
}

// Destructors do not run: cores are stopped mid-kernel, on stacks of their own.
[[noreturn]] void exit_with(const std::string& reports) {
    std::fflush(nullptr);
    std::fputs(reports.c_str(), stderr);
    std::_Exit(1);
}

}  // namespace

std::string text(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::string result = formatted(format, arguments);
    va_end(arguments);
    return result;
}

std::string at(Site site, const std::string& message) {
    std::string lines = text("  %s:%d: ", site.file, site.line) + message;
    for (const Site* call = site.caller; call; call = call->caller) {
        lines += text("\n    %s:%d: called from here", call->file, call->line);
    }
    return lines + "\n";
}

Calling::Calling(Site site) {
    static std::map<std::tuple<const Site*, int, const char*>, Site> calls;
    Site::innermost_call = &calls.try_emplace({site.caller, site.line, site.file}, site).first->second;
}

void fault(Rule rule, const std::string& lines) { exit_with(postponed_report + report("fault", rule, lines)); }

void fault(Rule rule, Site site, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const std::string message = formatted(format, arguments);
    va_end(arguments);
    fault(rule, at(site, message));
}

void postpone_fault(Rule rule, const std::string& lines) {
    if (postponed_report.empty()) postponed_report = report("fault", rule, lines);
}

void raise_postponed_fault() {
    if (!postponed_report.empty()) exit_with(postponed_report);
}

bool only_warns(Rule rule) { return rule < Rule::Deadlock && options().warned_rules >> int(rule) & 1; }

void violation(Rule rule, const std::string& lines) {
    if (!only_warns(rule)) fault(rule, lines);
    static std::set<std::pair<Rule, std::string>> seen;
    const std::string first_site = lines.substr(0, lines.find(": "));
    if (seen.insert({rule, first_site}).second) std::fputs(report("warning", rule, lines).c_str(), stderr);
}

}  // namespace ascend_model
