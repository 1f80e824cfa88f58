#pragma once

#include "graphkiln/model.h"
#include "provider/ort.h"

namespace kiln::provider {

// The provider options that a session was given. It throws if one is unknown or cannot be served.
graphkiln::Options read_options(const OrtSessionOptions* session);

}  // namespace kiln::provider
