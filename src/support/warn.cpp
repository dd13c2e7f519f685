#include "support/warn.hpp"

#include <cstdio>
#include <mutex>
#include <set>

#include "support/fail.hpp"

namespace qfuse {

void warn_once(const std::string& message) {
  constexpr std::size_t kMostMessages = 1000;
  static std::mutex mutex;
  static auto& said = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (said.size() < kMostMessages && said.insert(message).second) {
    std::fprintf(stderr, "qfuse: %s\n", printable(message).c_str());
  }
}

}  // namespace qfuse
