// The source line of a call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ascend_model {

struct Site {
    const char* file;
    int line;
    // The call that led to this line's function, if it is known. It lives as long as the program.
    const Site* caller;

    static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line, innermost_call};
    }
    static inline const Site* innermost_call = nullptr;
};

// The toolchain puts one before each call of a device function, so that a fault in a helper names its caller too.
class Calling {
public:
    explicit Calling(Site site = Site::here());
    ~Calling() { Site::innermost_call = Site::innermost_call->caller; }
};

}  // namespace ascend_model

// The last parameter of every modelled call. Default arguments are evaluated at the caller.
#define ASCEND_SITE ::ascend_model::Site site = ::ascend_model::Site::here()
