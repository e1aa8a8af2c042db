// The source line of a call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ascend_model {

struct Site {
    const char* file;
    int line;

    static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

}  // namespace ascend_model

// The last parameter of every modelled call. Default arguments are evaluated at the caller.
#define ASCEND_SITE ::ascend_model::Site site = ::ascend_model::Site::here()
