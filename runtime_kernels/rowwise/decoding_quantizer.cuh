// Quantizes, and also writes the bf16 form that a matmul reads, without the global scale.
#pragma once

#include "rowwise/quantized_view.cuh"
#include "rowwise/quantizer.cuh"

namespace qfuse::device {

template <class Config, class Format, class Layout, class GlobalScales>
class DecodingQuantizer : public Quantizer<Config, Format, Layout, GlobalScales> {
  using Base = Quantizer<Config, Format, Layout, GlobalScales>;
  using View = QuantizedView<Format, const typename Format::Scale*, Layout, GlobalScales>;

 public:
  QFUSE_DEVICE DecodingQuantizer(QuantizedOutput<Format> output, Layout layout,
                                 GlobalScales global_scales, BF16* decoded)
      : Base(output, layout, global_scales),
        decoded_(decoded),
        values_(warp_code_values<typename Format::Code>()) {}

  template <class C>
  QFUSE_DEVICE void consume(const Array<float, C::kSize>& values, C chunk) {
    const auto encoded = Base::consume(values, chunk);
    const typename View::template Loaded<C::kSize> loaded{
        encoded.codes, {encoded.exists ? encoded.scale : u8{}, {}, 1.0F, ~0U}, values_};
    store_chunk(decoded_, chunk, loaded.decode());
  }

 private:
  BF16* decoded_;
  decltype(warp_code_values<typename Format::Code>()) values_;
};

}  // namespace qfuse::device
