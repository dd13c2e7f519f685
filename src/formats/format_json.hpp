// A format as keys of a JSON object, in fusion files and in saved weight types.
#pragma once

#include <array>

#include "qfuse/format.hpp"
#include "support/json.hpp"

namespace qfuse {

using OrderedJson = nlohmann::ordered_json;

inline constexpr std::array<std::string_view, 8> kFormatKeys{
    "format",     "block",      "scale_layout", "nested", "symmetric", "float_zero_points",
    "scale_rule", "scale_dtype"};

// Defaults are left out.
void add_format(Format format, OrderedJson& json);
Format format_from(const Json& json);

}  // namespace qfuse
