#pragma once

#include <string>
#include <vector>

#include "cli/session.h"
#include "runtime/plan.h"

// What `perf` measured, for other programs to read.
namespace kiln::cli {

// `times` are the sorted milliseconds of whole runs.
std::string json_report(const Session& session, const std::vector<double>& times,
                        const Profile& profile);

// The steps laid end to end, in the Trace Event format, which Perfetto opens.
std::string json_trace(const Profile& profile);

}  // namespace kiln::cli
