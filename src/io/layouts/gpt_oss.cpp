// The MXFP4 experts of gpt-oss, under Hugging Face's names or the original ones.
#include "io/layouts/stored.hpp"

namespace qfuse::io {

std::optional<FoundWeight> recognize_gpt_oss(const ModelFiles& model, const std::string& key) {
  const std::optional<std::string> prefix = stem_of(key, "blocks");
  if (!prefix || !(prefix->ends_with('_') || prefix->ends_with('.'))) return {};
  const std::string scales = *prefix + "scales";
  if (!model.has(scales)) return {};
  const Extents& blocks = model.at(scales).type.shape;
  if (blocks.size() != 3) fail("its scales have the shape {}; it must be [E, N, K / 32]", blocks);
  expect(model, scales, {"U8"}, blocks);
  expect(model, key, {"U8"}, {blocks[0], blocks[1], blocks[2], mxfp4().block / 2});
  const WeightType type{mxfp4(), {blocks[0], blocks[1], blocks[2] * mxfp4().block}};
  const auto read = [&model, key, scales, type] {
    HostTensors parts;
    load_part(model, key, type, Part::Data, parts);
    load_part(model, scales, type, Part::Scales, parts);
    return parts;
  };
  // transformers keeps the floats as [E, K, N].
  return FoundWeight{prefix->substr(0, prefix->size() - 1),
                     type,
                     {key, scales},
                     read,
                     /*transposed=*/prefix->ends_with('_')};
}

}  // namespace qfuse::io
