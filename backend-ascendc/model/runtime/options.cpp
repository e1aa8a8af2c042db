#include "options.h"

#include <algorithm>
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

// Only these leave the model in a state from which it can go on.
constexpr int WARNABLE_RULES[] = {3, 4, 13, 16, 17, 18, 19, 27, 29};

uint32_t read_warned_rules() {
    const char* setting = std::getenv("TILEPIPE_MODEL_WARN");
    uint32_t rules = 0;
    for (const char* rest = setting; rest && *rest;) {
        char* end = nullptr;
        const long rule = std::strtol(rest, &end, 10);
        if (!std::count(std::begin(WARNABLE_RULES), std::end(WARNABLE_RULES), rule) || (*end && *end != ',')) {
            fault(Rule::Host,
                  text("  TILEPIPE_MODEL_WARN is \"%s\"; it takes any of 3,4,13,16,17,18,19,27,29\n", setting));
        }
        rules |= 1u << rule;
        rest = *end ? end + 1 : end;
    }
    return rules;
}

}  // namespace

const Options& options() {
    static const Options settings = {
        read_option("TILEPIPE_MODEL_AUTO_SYNC", 0, 0, 1) == 1,
        read_option("TILEPIPE_MODEL_CUBE_CORES", 24, 1, 64),
        read_warned_rules(),
    };
    return settings;
}

}  // namespace ascend_model
