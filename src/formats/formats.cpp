#include "formats/formats.hpp"

#include <bit>

#include "support/named.hpp"

namespace qfuse {
namespace {

template <class Enum>
struct Named {
  Enum value;
  std::string_view name;
};

constexpr std::array<Named<ScaleLayout>, 3> kLayouts{{{ScaleLayout::Linear, "linear"},
                                                      {ScaleLayout::Swizzled, "swizzled"},
                                                      {ScaleLayout::Grouped, "grouped"}}};

constexpr std::array<Named<ScaleRule>, 2> kRules{
    {{ScaleRule::RoundUp, "round-up"}, {ScaleRule::Floor, "floor"}}};

Format checked(Format format) {
  check_format(format);
  return format;
}

Format block_scaled(FormatKind kind, ScaleLayout layout, ScaleRule rule = {}) {
  return {.kind = kind, .block = info({kind}).usual_block, .layout = layout, .scale_rule = rule};
}

void check_block(Format format) {
  const FormatInfo& row = info(format);
  const bool takes_rows = row.family == Family::Integer;
  if (takes_rows && format.block == kWholeRow) return;
  if (format.block >= row.smallest_block && format.block <= row.largest_block &&
      std::has_single_bit(static_cast<unsigned>(format.block))) {
    return;
  }
  std::vector<int> allowed;
  for (int block = row.smallest_block; block <= row.largest_block; block *= 2) {
    allowed.push_back(block);
  }
  fail("{} cannot have blocks of {}; allowed: {}{}", row.name,
       format.block == kWholeRow ? "a whole row" : fmt::to_string(format.block),
       fmt::join(allowed, ", "), takes_rows ? ", or -1 for a whole row" : "");
}

}  // namespace

Format nf4(int block) { return checked({FormatKind::NF4, block}); }
Format fp4(int block) { return checked({FormatKind::FP4, block}); }
Format qint4(int block) { return checked({FormatKind::INT4, block}); }
Format qint2(int block) { return checked({FormatKind::INT2, block}); }

Format nvfp4(ScaleLayout layout) { return block_scaled(FormatKind::NVFP4, layout); }
Format mxfp4(ScaleLayout layout, ScaleRule rule) {
  return block_scaled(FormatKind::MXFP4, layout, rule);
}
Format mxfp8(ScaleLayout layout, ScaleRule rule) {
  return block_scaled(FormatKind::MXFP8, layout, rule);
}

Format nested(Format format) {
  format.nested = true;
  return checked(format);
}

Format symmetric(Format format) {
  format.symmetric = true;
  return checked(format);
}

Format with_float_zero_points(Format format) {
  format.float_zero_points = true;
  return checked(format);
}

Format format_named(std::string_view name, std::optional<int> block) {
  const FormatInfo& row = row_named(kFormats, name, "format");
  return checked({row.kind, block.value_or(row.usual_block)});
}

ScaleLayout scale_layout_named(std::string_view name) {
  return row_named(kLayouts, name, "scale layout").value;
}

ScaleRule scale_rule_named(std::string_view name) {
  return row_named(kRules, name, "scale rule").value;
}

std::string_view name_of(FormatKind kind) { return info(Format{kind}).name; }
std::string_view name_of(ScaleRule rule) { return kRules.at(static_cast<std::size_t>(rule)).name; }

std::string_view name_of(ScaleLayout layout) {
  return kLayouts.at(static_cast<std::size_t>(layout)).name;
}

void check_format(Format format) {
  check_block(format);
  const FormatInfo& row = info(format);
  if (format.layout != ScaleLayout::Linear && !row.can_swizzle()) {
    fail("{} cannot have {} scales; allowed: linear, or use nvfp4, mxfp4 or mxfp8", row.name,
         name_of(format.layout));
  }
  const auto only_in = [&](Family family, bool asked, const char* what, const char* formats) {
    if (asked && row.family != family) fail("{} cannot {}; only {} can", row.name, what, formats);
  };
  only_in(Family::Absmax, format.nested, "have nested statistics", "nf4 and fp4");
  only_in(Family::Mx, format.scale_rule != ScaleRule{}, "take a scale rule", "mxfp4 and mxfp8");
  only_in(Family::Integer, format.symmetric, "be made symmetric", "int4 and int2");
  only_in(Family::Integer, format.scale_dtype.has_value(), "take a scale dtype", "int4 and int2");
  only_in(Family::Integer, format.float_zero_points, "have float zero points", "int4 and int2");
  if (format.symmetric && format.float_zero_points) {
    fail("{} cannot be symmetric and have float zero points", row.name);
  }
  if (format.scale_dtype && !is_float(*format.scale_dtype)) {
    fail("scales cannot be {}; allowed: bf16, f16, f32", name_of(*format.scale_dtype));
  }
}

std::string describe(Format format) {
  std::vector<std::string> traits{format.block == kWholeRow ? "row" : fmt::to_string(format.block),
                                  std::string(name_of(format.layout))};
  if (format.nested) traits.emplace_back("nested");
  if (format.symmetric) traits.emplace_back("symmetric");
  if (format.float_zero_points) traits.emplace_back("float zeros");
  if (format.scale_rule != ScaleRule{}) traits.emplace_back(name_of(format.scale_rule));
  if (format.scale_dtype) traits.push_back(fmt::format("{} scales", name_of(*format.scale_dtype)));
  return fmt::format("{}<{}>", name_of(format.kind), fmt::join(traits, ", "));
}

}  // namespace qfuse
