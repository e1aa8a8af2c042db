#include "taint.h"

#include <vector>

#include "fault.h"

namespace ascend_model {
namespace {

struct Cause {
    const char* what;
    Site site;
};

std::vector<Cause> causes = {
    {"", {}},
    {"global memory that nothing had written", {}},
    {"global memory that nothing had written", {}},
    {"on-chip memory that nothing had written", {}},
};

}  // namespace

Taint new_taint(const char* what, Site site) {
    size_t index = 0;
    for (; index < causes.size(); ++index) {
        const Cause& cause = causes[index];
        const bool same_line = cause.site.line == site.line && cause.site.file == site.file;
        if (same_line && cause.what == what && cause.site.caller == site.caller) break;
    }
    if (index > 0xff) return UNTOUCHED_LOCAL;
    if (index == causes.size()) causes.push_back({what, site});
    return index << 8 | 0xff;
}

void report_undefined(Taint taint, const std::string& use) {
    const Cause& cause = causes[taint >> 8];
    const std::string origin = text("the undefined value comes from %s", cause.what);
    const std::string lines = use + (cause.site.file ? at(cause.site, origin) : "  " + origin + "\n");
    violation(Rule::Undefined, lines);
}

}  // namespace ascend_model
