#include "codegen/wgmma.hpp"

#include <fmt/ranges.h>

#include <vector>

namespace qfuse::codegen {

std::string define_wgmma(int tokens, DType activation) {
  const int count = tokens / 2;
  std::vector<std::string> names;
  std::vector<std::string> sums;
  for (int i = 0; i < count; ++i) {
    names.push_back(fmt::format("%{}", i));
    sums.push_back(
        fmt::format("{}\"+f\"(d[{}][{}])", i % 4 == 0 ? "\n        " : " ", i / 4, i % 4));
  }
  return fmt::format(R"(
  template <class Sums>
  static QFUSE_DEVICE void start_product(Sums& d, const Fragment& a, u64 b) {{
    QFUSE_WGMMA(Activation, d, a, b,
        "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} "
        "{{{2}}}, {{%{3}, %{4}, %{5}, %{6}}}, %{7}, 1, 1, 1, 0;",{8});
  }}
)",
                     tokens, name_of(activation), fmt::join(names, ", "), count, count + 1,
                     count + 2, count + 3, count + 4, fmt::join(sums, ","));
}

}  // namespace qfuse::codegen
