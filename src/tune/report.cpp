#include "tune/report.hpp"

#include <nlohmann/json.hpp>

#include "jit/nvrtc.hpp"
#include "runtime/tuning_file.hpp"
#include "testing/commit.hpp"

namespace qfuse::tune {
namespace {

using Json = nlohmann::ordered_json;

// As --strategy and the tile flags take it.
std::string describe(const plan::Request& request) {
  std::vector<std::string> fields;
  for (const auto& [name, value] : request.tile)
    fields.push_back(fmt::format("{}={}", name, value));
  return fmt::format("{} {}", request.strategy, fmt::join(fields, ","));
}

std::string describe(const Decision& decision, const std::vector<Contestant>& contestants) {
  const auto timed = [&](std::size_t i) {
    const testing::Times times = contestants[i].times();
    return fmt::format("{:.2f} us ({:.2f} to {:.2f})", times.median_us, times.p10_us, times.p90_us);
  };
  if (decision.chosen == 0) {
    return fmt::format("kept the default, {}; the best of {} gains {:.1f}%", timed(0),
                       contestants.size(), 100 * decision.gain);
  }
  return fmt::format("chose {}: {}{}", describe(contestants[decision.chosen].candidate.planned),
                     timed(decision.chosen),
                     contestants[0].passed()
                         ? fmt::format(", a gain of {:.1f}% on {}", 100 * decision.gain, timed(0))
                         : "");
}

Json json_of(const Contestant& contestant) {
  const plan::Request& planned = contestant.candidate.planned;
  Json json{{"strategy", planned.strategy}, {"tile", planned.tile}};
  if (!contestant.passed()) {
    json["rejected"] = contestant.rejection;
    return json;
  }
  const testing::Times times = contestant.times();
  json.update({{"error", contestant.error},
               {"median_us", times.median_us},
               {"p10_us", times.p10_us},
               {"p90_us", times.p90_us},
               {"samples_us", contestant.samples_us}});
  return json;
}

}  // namespace

std::string summary_of(const Outcome& outcome) {
  std::string text;
  for (const Contestant& each : outcome.contestants) {
    if (each.passed()) continue;
    text += fmt::format("  rejected {}: {}\n", describe(each.candidate.planned),
                        each.rejection.substr(0, each.rejection.find('\n')));
  }
  return fmt::format(
      "{}  {}\n", text,
      outcome.decision ? describe(*outcome.decision, outcome.contestants) : "no candidate passed");
}

std::string json_line_of(const Outcome& outcome) {
  const runtime::Device& gpu = runtime::Device::get();
  Json json{{"case", outcome.job.name},
            {"kernel", outcome.job.kernel},
            {"m", outcome.job.rows},
            {"decision", nullptr},
            {"candidates", Json::array()},
            {"warm_ups", outcome.effort.warm_ups},
            {"rounds", outcome.effort.rounds},
            {"gpu", gpu.name()},
            {"arch", gpu.architecture().name},
            {"sm_count", gpu.architecture().sm_count},
            {"driver", runtime::driver_version()},
            {"nvrtc", jit::nvrtc_version()},
            {"version", QFUSE_VERSION},
            {"commit", testing::build_commit()},
            {"source", runtime::kernel_source_digest()}};
  if (const std::optional<Decision>& decision = outcome.decision) {
    json["decision"] = {
        {"chosen", decision->chosen}, {"fastest", decision->fastest}, {"gain", decision->gain}};
  }
  for (const Contestant& each : outcome.contestants) json["candidates"].push_back(json_of(each));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace qfuse::tune
