#include "codegen/headers.hpp"

#include <set>

#include "support/named.hpp"

namespace qfuse::codegen {
namespace {

// Appends the headers that `text` includes to `output`, and returns the rest of `text`.
std::string hoist_includes(std::string_view text, std::set<std::string_view>& seen,
                           std::string& output) {
  constexpr std::string_view kInclude = "#include \"";
  std::string rest;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (line.starts_with(kInclude)) {
      const auto name = line.substr(kInclude.size(), line.rfind('"') - kInclude.size());
      if (!seen.insert(name).second) continue;
      const std::string body =
          hoist_includes(row_named(embedded_headers(), name, "header").text, seen, output);
      output += fmt::format("// ---- runtime_kernels/{} ----\n{}\n", name, body);
    } else if (line != "#pragma once\n" && !(line == "\n" && rest.ends_with("\n\n"))) {
      rest += line;
    }
  }
  return rest;
}

}  // namespace

std::string with_headers_inlined(std::string_view source) {
  std::set<std::string_view> seen;
  std::string output;
  const std::string rest = hoist_includes(source, seen, output);
  return output + "// ---- generated ----\n" + rest;
}

}  // namespace qfuse::codegen
