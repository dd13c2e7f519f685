#include "plan/tuning.hpp"

#include "support/fail.hpp"
#include "support/warn.hpp"

namespace qfuse::plan {

std::string Tuned::why() const {
  return fmt::format("tuned: checked on this GPU, where it took {:.0f}% less time than the default",
                     100 * gain);
}

Tuning Tuning::with(const std::string& kernel, Request request) const {
  Entries changed = *entries_;
  changed[kernel] = {std::move(request)};
  return {std::move(changed), origin_};
}

const Tuned* Tuning::find(const std::string& kernel,
                          const std::function<void(const Request&)>& check) const {
  const auto found = entries_->find(kernel);
  if (found == entries_->end() || found->second.request == Request{}) return nullptr;
  try {
    if (found->second.is_stale) fail("it is stale, as the kernels' source has changed");
    check(found->second.request);
    return &found->second;
  } catch (const Error& error) {
    warn_once(fmt::format("the entry for '{}' in {} is ignored: {}. Run qfuse tune again", kernel,
                          origin_, error.what()));
    return nullptr;
  }
}

}  // namespace qfuse::plan
