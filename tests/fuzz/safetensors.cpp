#include "qfuse/safetensors.hpp"

#include <fstream>

#include "fuzz/targets.hpp"
#include "io/safetensors_file.hpp"

namespace qfuse::fuzz {
namespace {

Seeds seeds() {
  const std::string header = R"({"__metadata__":{"format":"pt"},
"a":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},
"b":{"dtype":"BF16","shape":[],"data_offsets":[16,18]},
"c":{"dtype":"U8","shape":[0,4],"data_offsets":[18,18]},
"d":{"dtype":"F8_E4M3","shape":[14],"data_offsets":[18,32]}})";
  return {header + '\0' + std::string(32, 'x'), std::string("\2\0\0\0\0\0\0\0{}", 10)};
}

// An input that begins with a brace is a header, a null and data. It gets the right length.
void read(std::string_view input, const std::filesystem::path& folder) {
  std::string bytes(input);
  if (const std::uint64_t length = input.find('\0');
      input.starts_with('{') && length < input.size()) {
    bytes.erase(length, 1).insert(0, as_text(std::as_bytes(std::span(&length, 1))));
  }
  std::ofstream(folder / "in") << bytes;
  const HostTensors tensors = load_safetensors(folder / "in");
  save_safetensors(folder / "out", tensors);
  require(load_safetensors(folder / "out") == tensors, "what was read survives being saved");
}

}  // namespace

const Target kSafetensors{"safetensors", seeds, read};

}  // namespace qfuse::fuzz
