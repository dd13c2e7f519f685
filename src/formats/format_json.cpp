#include "formats/format_json.hpp"

namespace qfuse {

void add_format(Format format, OrderedJson& json) {
  json["format"] = name_of(format.kind);
  json["block"] = format.block;
  if (format.layout == ScaleLayout::Swizzled) json["scale_layout"] = name_of(format.layout);
  if (format.nested) json["nested"] = true;
  if (format.symmetric) json["symmetric"] = true;
  if (format.float_zero_points) json["float_zero_points"] = true;
  if (format.scale_rule != ScaleRule{}) json["scale_rule"] = name_of(format.scale_rule);
  if (format.scale_dtype) json["scale_dtype"] = name_of(*format.scale_dtype);
}

Format format_from(const Json& json) {
  Format format = format_named(string_member(json, "format"));
  if (json.contains("block")) {
    format.block = json["block"] == kWholeRow ? kWholeRow : int_member(json, "block");
  }
  const auto is_set = [&](const char* key) { return json.contains(key) && bool_member(json, key); };
  format.nested = is_set("nested");
  format.symmetric = is_set("symmetric");
  format.float_zero_points = is_set("float_zero_points");
  if (json.contains("scale_rule"))
    format.scale_rule = scale_rule_named(string_member(json, "scale_rule"));
  if (json.contains("scale_dtype"))
    format.scale_dtype = dtype_named(string_member(json, "scale_dtype"));
  if (json.contains("scale_layout")) {
    format.layout = scale_layout_named(string_member(json, "scale_layout"));
  }
  return format;
}

}  // namespace qfuse
