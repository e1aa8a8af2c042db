#pragma once

#include "host.h"

namespace host {

// Queues the kernel `add` on `stream`, and returns without waiting for it. Nothing is queued if there is no work, or if
// the tensors are refused.
Status LaunchAdd(const Tensor& a, const Tensor& b, const Tensor& out, Workspace& workspace, aclrtStream stream);

}  // namespace host
