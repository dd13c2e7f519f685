#pragma once

#include <string>

namespace qfuse {

// For what costs speed, but no result. Each message goes to standard error once in a process, and
// after a thousand no more do.
void warn_once(const std::string& message);

}  // namespace qfuse
