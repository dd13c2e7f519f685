// ModelOpt's NVFP4. It stores the inverse of qfuse's global scale.
#include "io/layouts/stored.hpp"

namespace qfuse::io {

std::optional<FoundWeight> recognize_modelopt(const ModelFiles& model, const std::string& key) {
  if (!key.ends_with(".weight_scale_2")) return {};
  const std::string name = *stem_of(key, "_scale_2");
  const Extents& bytes = matrix_type(model, name).shape;
  const WeightType type{nvfp4(), {bytes[0], 2 * bytes[1]}, model_dtype(model)};
  expect(model, name, {"U8"}, bytes);
  expect(model, name + "_scale", {"F8_E4M3"}, shape_of(type, Part::Scales));
  const auto read = [&model, key, name, type] {
    HostTensors parts{
        {kGlobalScale, global_scales(type, 1 / load_global_scales(model, key, type)[0])}};
    load_part(model, name, type, Part::Data, parts);
    load_part(model, name + "_scale", type, Part::Scales, parts);
    return parts;
  };
  return FoundWeight{name, type, {name, name + "_scale", key}, read};
}

}  // namespace qfuse::io
