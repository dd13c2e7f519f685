#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "support/fail.hpp"

namespace qfuse {

// Never closed: unloading CUDA's libraries at exit crashes.
class SharedLibrary {
 public:
  explicit SharedLibrary(std::string path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail("{}", dlerror());  // NOLINT(concurrency-mt-unsafe): per thread
  }

  template <class Pointer>
  Pointer function(const char* name) const {
    void* const address = dlsym(handle_, name);
    if (address == nullptr) fail("{} has no {}; it is too old", path_, name);
    return reinterpret_cast<Pointer>(address);
  }

 private:
  std::string path_;
  void* handle_;
};

}  // namespace qfuse
