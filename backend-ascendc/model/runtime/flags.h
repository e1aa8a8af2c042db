// Flags between the pipes of one core.
#pragma once

#include "core.h"

namespace ascend_model {

struct EventPipes {
    int from, to;
};

EventPipes pipes_of(HardEvent event);
const char* event_name(HardEvent event);
// MAX if there is none.
HardEvent event_between(int from, int to);

// A set and its wait with a fetched id, as the vendor's composite calls do inside.
void internal_flag_pair(HardEvent event, Site site);

void check_flags_lowered(const Core& core);

}  // namespace ascend_model
