// The fast encoders against the formats' definitions.
#include <algorithm>
#include <cmath>

#include "formats/dispatch.hpp"
#include "formats/nested.cuh"
#include "layout/swizzle.cuh"
#include "support/checks.hpp"

TEST_SUITE_BEGIN("formats");

namespace qfuse::test {
namespace {

using namespace device;

template <class Code>
int code_of(float value) {
  const std::array<float, kCodesPerWord<Code>> values{value};
  return code_in<Code>(Code::encode(values.data(), 1.0F, kCodeCells<Code>), 0);
}

// A fine grid up to `limit`, and the neighbours of each edge, with both signs.
std::vector<float> probes(std::span<const float> edges, float limit) {
  std::vector<float> values{0, 1e-30F, 1, 1.000001F};
  for (int i = 0; i <= 8192; ++i) values.push_back(limit * static_cast<float>(i) / 8192);
  for (const float edge : edges) {
    for (int ulps = -2; ulps <= 2; ++ulps) values.push_back(from_bits(to_bits(edge) + ulps));
  }
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

int count_below(std::span<const float> thresholds, float value) {
  return static_cast<int>(std::ranges::count_if(thresholds, [&](float t) { return value > t; }));
}

// The index of the nearest of some ascending magnitudes; a tie takes the even index.
int nearest(std::span<const float> magnitudes, float value) {
  int index = 0;
  for (; index + 1 < std::ssize(magnitudes); ++index) {
    const float middle = (magnitudes[index] + magnitudes[index + 1]) / 2;
    if (value < middle || (value == middle && index % 2 == 0)) break;
  }
  return index;
}

std::vector<float> midpoints(std::span<const float> magnitudes) {
  std::vector<float> middles;
  for (std::size_t i = 1; i < magnitudes.size(); ++i)
    middles.push_back((magnitudes[i - 1] + magnitudes[i]) / 2);
  return middles;
}

TEST_CASE("an NF4 code counts the thresholds below the value") {
  const auto thresholds = Nf4Code::thresholds();
  CHECK_EQ(to_bits(thresholds[0]), 0xBF591CD9);
  CHECK_EQ(to_bits(thresholds[14]), 0x3F5C89D9);
  for (const float value : probes(thresholds.items, 1)) {
    REQUIRE_EQ(code_of<Nf4Code>(value), count_below(thresholds.items, value));
  }
}

TEST_CASE("an FP4 code is a sign and the rank of the magnitude") {
  constexpr std::array kCodeOfRank{0, 1, 6, 7, 4, 5, 2, 3};
  constexpr std::array<u32, 7> kBits{0x3B2AAAB9, 0x3DB00000, 0x3E555555, 0x3E955555,
                                     0x3ED55556, 0x3F155550, 0x3F555555};
  const auto thresholds = Fp4Code::thresholds();
  for (int i = 0; i < 7; ++i) CHECK_EQ(to_bits(thresholds[i]), kBits[i]);
  for (const float value : probes(thresholds.items, 1)) {
    REQUIRE_EQ(code_of<Fp4Code>(value),
               kCodeOfRank[count_below(thresholds.items, std::abs(value))] + (value < 0 ? 8 : 0));
  }
}

TEST_CASE("E2M1 rounds to nearest even, saturates, and keeps the sign of zero") {
  constexpr std::array kMagnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  for (const float value : probes(midpoints(kMagnitudes), 9)) {
    REQUIRE_EQ(code_of<E2m1Code>(value),
               nearest(kMagnitudes, std::abs(value)) + (std::signbit(value) ? 8 : 0));
  }
}

TEST_CASE("E4M3 decodes every byte, and rounds to nearest even") {
  std::vector<float> magnitudes;
  for (int code = 0; code < 0x7F; ++code) {
    magnitudes.push_back(
        std::ldexp(static_cast<float>(code < 8 ? code : 8 + code % 8), std::max(code / 8, 1) - 10));
    CHECK_EQ(E4m3Code::decode(code), magnitudes.back());
    CHECK_EQ(E4m3Code::decode(code | 0x80), -magnitudes.back());
  }
  CHECK(std::isnan(E4m3Code::decode(0x7F)));
  for (const float value : probes(midpoints(magnitudes), 600)) {
    REQUIRE_EQ(int{E4m3Code::encode_rounded(E4m3Code::round(std::abs(value)))},
               nearest(magnitudes, std::abs(value)));
  }
}

TEST_CASE("a nested code is the nearest entry of bitsandbytes' map, and a tie takes the even one") {
  const std::vector<float> map = golden("blockwise").at("dynamic_map").to_floats();
  CHECK(std::ranges::equal(DynamicCode::values().items, map));
  for (const float value : probes(midpoints(std::span(map).subspan(127)), 1)) {
    REQUIRE_EQ(code_of<DynamicCode>(value), nearest(map, value));
  }
}

TEST_CASE("the integers' quotient is that of a true division") {
  for (const float deviation : {1e-41F, 1e-20F, 1.0F, 1e37F}) {
    const std::vector<float> values =
        random_tensor(DType::F32, {100'000}, 1, deviation).to_floats();
    for (std::size_t i = 1; i < values.size(); ++i) {
      const float scale = std::abs(values[i - 1]);
      if (scale == 0 || std::abs(values[i]) / 16 > scale) continue;
      REQUIRE_EQ(IntFactor<false>(scale, 0)(values[i]), values[i] / scale);
    }
  }
}

template <class T>
void check_rounding(int infinity) {
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float low = widen(T{static_cast<u16>(bits)});
    const float middle = low + (widen(T{static_cast<u16>(bits + 1)}) - low) / 2;
    REQUIRE_EQ(narrow<T>(-low).bits, bits | 0x8000);
    REQUIRE_EQ(narrow<T>(from_bits(to_bits(middle) - 1)).bits, bits);
    REQUIRE_EQ(narrow<T>(middle).bits, bits + bits % 2);
    REQUIRE_EQ(narrow<T>(from_bits(to_bits(middle) + 1)).bits, bits + 1);
  }
  CHECK_EQ(narrow<T>(kLargestFloat).bits, infinity);
  CHECK(std::isnan(T::round(std::nanf(""))));
}

TEST_CASE("the host rounds to f16 and bf16 as the GPU does") {
  check_rounding<F16>(0x7C00);
  check_rounding<BF16>(0x7F80);
  CHECK_EQ(widen(F16{1}), 0x1p-24F);
  CHECK_EQ(F16::round(65519), 65504);
  CHECK(std::isinf(F16::round(65520)));
}

TEST_CASE("the host's approximate reciprocal is the H100's") {
  const std::vector<float> measured = golden("blockwise").at("reciprocal_approx").to_floats();
  for (int i = 0; i < 1024; ++i)
    CHECK_EQ(rcp_approx_ftz(8 + static_cast<float>(i) / 128), measured[i] / 8);
}

TEST_CASE("the swizzle is that of CUTLASS and cuBLASLt") {
  for (const auto& [row, column, offset] : {std::array{0, 3, 3},
                                            {1, 0, 16},
                                            {31, 0, 496},
                                            {32, 0, 4},
                                            {33, 2, 22},
                                            {127, 3, 511},
                                            {0, 4, 512},
                                            {128, 0, 1024},
                                            {200, 5, 1673}}) {
    CHECK_EQ(swizzled_offset(row, column, 7), offset);
  }
  CHECK_EQ(swizzled_offset(1 << 24, 0, 1024), i64{1} << 34);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
