// A whole mixture-of-experts layer as one fusion, given the router's choices.
#pragma once

#include <algorithm>
#include <numeric>
#include <qfuse/qfuse.hpp>
#include <span>
#include <string>
#include <vector>

struct MoeLayer {
  std::int64_t experts;
  std::int64_t choices;  // experts for each token
  std::int64_t width;
  std::int64_t expert_width;
  qfuse::Format format = qfuse::nvfp4();  // of the weights

  // x [tokens, width] -> y [tokens, width]. There is a row for each choice of each token.
  qfuse::Fusion fusion(const qfuse::Dim& tokens = "tokens", const qfuse::Dim& rows = "rows") const {
    using namespace qfuse;
    Fusion f;
    const Value x = f.input("x", DType::BF16, {tokens, width});
    const Value offsets = f.input("offsets", DType::I32, {experts});
    const auto weight = [&](const std::string& name, std::int64_t n, std::int64_t k) {
      std::optional<Value> scales;
      if (format.kind == FormatKind::NVFP4) {
        scales = f.input(name + ".global_scale", DType::F32, {experts});
      }
      return f.input(name, format, {experts, n, k}, scales);
    };
    const auto quantized = [&](const Value& value, const std::string& name) {
      return grouped_block_quantize(value, nvfp4(), offsets,
                                    {f.input(name + ".global_scale", DType::F32, {1})});
    };
    const Quantized gate = weight("gate", expert_width, width);
    const Quantized up = weight("up", expert_width, width);
    const Quantized down = weight("down", width, expert_width);

    const Quantized routed = quantized(gather(x, f.input("tokens", DType::I32, {rows})), "x");
    const Value gated = silu(grouped_matmul(routed, gate, offsets));
    const Quantized hidden = quantized(gated * grouped_matmul(routed, up, offsets), "hidden");
    const Value results = grouped_matmul(hidden, down, offsets);

    const Value shares = f.input("shares", DType::F32, {tokens, choices});
    const auto term = [&](std::int64_t choice) {
      const Value row = f.input("rows" + std::to_string(choice), DType::I32, {tokens});
      return slice(shares, choice, choice + 1) * gather(results, row);
    };
    Value sum = term(0);
    for (std::int64_t choice = 1; choice < choices; ++choice) sum = sum + term(choice);
    f.output("y", cast(sum, DType::BF16));
    return f;
  }

  // Sorts the rows by expert. `chosen` is [tokens, choices].
  qfuse::HostTensors routing(std::span<const std::int32_t> chosen) const {
    std::vector<std::int32_t> offsets(experts);
    for (const std::int32_t expert : chosen) ++offsets.at(expert);
    std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), 0);
    qfuse::HostTensors tensors{{"offsets", qfuse::HostTensor::from_ints(offsets)}};

    std::vector<std::int32_t> tokens(chosen.size());
    for (std::int64_t choice = 0; choice < choices; ++choice) {
      std::vector<std::int32_t> rows(chosen.size() / choices);
      for (std::int32_t token = 0; token < std::ssize(rows); ++token) {
        rows[token] = offsets[chosen[token * choices + choice]]++;
        tokens[rows[token]] = token;
      }
      tensors["rows" + std::to_string(choice)] = qfuse::HostTensor::from_ints(rows);
    }
    tensors["tokens"] = qfuse::HostTensor::from_ints(tokens);
    return tensors;
  }
};
