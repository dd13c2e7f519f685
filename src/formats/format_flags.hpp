// What says more about a format than its name, on a command line or in Python.
#pragma once

#include <optional>
#include <string>

#include "formats/formats.hpp"

namespace qfuse {

struct FormatFlags {
  std::optional<int> block;
  std::optional<std::string> scale_layout;
  std::optional<std::string> scale_rule;
  bool nested = false;
  bool symmetric = false;
  bool float_zero_points = false;
  std::optional<DType> scale_dtype{};

  bool any() const {
    return block || scale_layout || scale_rule || nested || symmetric || float_zero_points ||
           scale_dtype;
  }

  Format applied_to(std::string_view name) const {
    Format format = format_named(name, block);
    if (scale_layout) format.layout = scale_layout_named(*scale_layout);
    if (scale_rule) format.scale_rule = scale_rule_named(*scale_rule);
    format.nested = nested;
    format.symmetric = symmetric;
    format.float_zero_points = float_zero_points;
    format.scale_dtype = scale_dtype;
    check_format(format);
    return format;
  }
};

}  // namespace qfuse
