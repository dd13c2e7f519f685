#pragma once

#include <stdexcept>

namespace qfuse {

/// Every refusal and failure. The message names the op, tensor or file, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace qfuse
