#include "options.h"

#include <cstdlib>

#include "fault.h"

namespace ascend_model {
namespace {

int read_option(const char* name, int fallback, int least, int most) {
    const char* setting = std::getenv(name);
    if (setting == nullptr || *setting == 0) return fallback;
    char* end = nullptr;
    const long value = std::strtol(setting, &end, 10);
    if (*end != 0 || value < least || value > most) {
        fault(Rule::Host, text("  %s is \"%s\"; it takes %d to %d\n", name, setting, least, most));
    }
    return value;
}

bool read_switch(const char* name) { return read_option(name, 0, 0, 1); }

}  // namespace

const Options& options() {
    static const Options settings = {
        read_switch("TILEPIPE_MODEL_AUTO_SYNC"),
        read_switch("TILEPIPE_MODEL_WHOLE_UB"),
        read_switch("TILEPIPE_MODEL_ALLOW_UNDEFINED"),
        read_switch("TILEPIPE_MODEL_WARN_DEAD_WRITES"),
        read_option("TILEPIPE_MODEL_CUBE_CORES", 24, 1, 64),
    };
    return settings;
}

}  // namespace ascend_model
