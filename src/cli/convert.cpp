// What `qfuse quantize` and `qfuse dequantize` show.
#include <unistd.h>

#include <chrono>

#include "cli/commands.hpp"
#include "support/fail.hpp"

namespace qfuse::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::string size_text(std::uint64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count >= 1e9) return fmt::format("{:.2f} GB", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.1f} MB", count / 1e6) : fmt::format("{} bytes", bytes);
}

// Drawn only on a terminal, and wiped at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (shown_ >= 0) std::fputs("\r\033[K", stderr);
  }

  void show(std::uint64_t done, std::uint64_t total) {
    constexpr std::size_t kWidth = 40;
    const auto percent = static_cast<int>(100 * done / std::max<std::uint64_t>(total, 1));
    if (percent == shown_ || isatty(STDERR_FILENO) == 0) return;
    shown_ = percent;
    fmt::print(stderr, "\r[{:<{}}] {:3}% of {}", std::string(percent * kWidth / 100, '#'), kWidth,
               percent, size_text(total));
  }

 private:
  int shown_ = -1;
};

template <class Convert>
void convert_and_report(const char* verb, const FileFlags& files, ConvertOptions options,
                        Convert convert) {
  const Clock::time_point start = Clock::now();
  const ConvertReport report = [&] {
    ProgressBar bar;
    options.device = files.device;
    options.progress = [&](std::uint64_t done, std::uint64_t total) { bar.show(done, total); };
    return convert(options);
  }();
  fmt::print("device: {}\n{} {} weights and copied {} tensors to {}\n", report.device, verb,
             report.converted, report.copied, files.output);
  for (const auto& [reason, names] : report.skipped) {
    constexpr std::size_t kShown = 6;
    const std::span shown(names.data(), std::min(names.size(), kShown));
    fmt::print("skipped, {}: {}{}\n", reason, printable(fmt::to_string(fmt::join(shown, ", "))),
               names.size() > kShown ? fmt::format(" and {} more", names.size() - kShown) : "");
  }
  for (const std::string& note : report.notes) fmt::print("note: {}\n", printable(note));
  fmt::print("size: {} -> {}, in {:.1f} s\n", size_text(report.input_bytes),
             size_text(report.output_bytes),
             std::chrono::duration<double>(Clock::now() - start).count());
  if (report.errors.empty()) return;
  fmt::print("worst relative RMS errors:\n");
  for (const auto& [name, error] :
       std::span(report.errors).first(std::min<std::size_t>(report.errors.size(), 5))) {
    fmt::print("  {:.4f}  {}\n", error, printable(name));
  }
}

}  // namespace

void quantize_model(const FileFlags& files, Format format, const ConvertOptions& options) {
  convert_and_report("quantized", files, options, [&](const ConvertOptions& all) {
    return quantize_checkpoint(files.input, files.output, format, all);
  });
}

void dequantize_model(const FileFlags& files) {
  convert_and_report("dequantized", files, {}, [&](const ConvertOptions& all) {
    return dequantize_checkpoint(files.input, files.output, all);
  });
}

}  // namespace qfuse::cli
