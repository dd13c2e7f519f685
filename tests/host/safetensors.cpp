#include "io/safetensors_file.hpp"
#include "support/atomic_files.hpp"
#include "support/checks.hpp"
#include "testing/process.hpp"

TEST_SUITE_BEGIN("safetensors");

namespace qfuse::test {
namespace {

struct File {
  HostTensors load(const std::string& header, std::size_t data_bytes) const {
    const std::uint64_t length = header.size();
    write_file(path, fmt::format("{}{}{}", as_text(std::as_bytes(std::span(&length, 1))), header,
                                 std::string(data_bytes, '\1')));
    return load_safetensors(path);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "tensors.safetensors";
};

TEST_CASE_FIXTURE(File, "tensors survive a file, in which each is aligned") {
  const HostTensors tensors{{"a \"odd\"\n", bytes({3}, {1, 2, 3})},
                            {"b", random_tensor(DType::BF16, {1, 3}, 1)},
                            {"empty", HostTensor(DType::F16, {0, 4})},
                            {"scalar", filled(DType::F32, {}, 2)}};
  save_safetensors(path, tensors);
  CHECK_SAME(load_safetensors(path), tensors);
  const io::SafetensorsReader reader(path);
  for (const auto& [name, tensor] : tensors) {
    CHECK_EQ(
        reinterpret_cast<std::uintptr_t>(reader.at(name).bytes.data()) % size_of(tensor.dtype()),
        0);
  }
}

TEST_CASE_FIXTURE(File, "a damaged file is refused with the cause") {
  CHECK_SAME(load(R"({"t":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})", 2).at("t"),
             bytes({2}, {1, 1}));
  CHECK_REFUSED(load(R"({"t":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})", 1),
                "tensors.safetensors", "tensor 't'", "cut short");
  CHECK_REFUSED(load(R"({"t":{"dtype":"F32","shape":[2],"data_offsets":[0,2]}})", 2),
                "takes 8 bytes");
  CHECK_REFUSED(load(R"({"t":{"dtype":"U8","shape":[-2],"data_offsets":[0,2]}})", 2),
                "'shape' has -2");
  CHECK_REFUSED(
      load(R"({"t":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]}})", 0),
      "too large");
  CHECK_REFUSED(load(R"({"t":{"dtype":"U7","shape":[2],"data_offsets":[0,2]}})", 2),
                "unknown dtype 'U7'");
  CHECK_REFUSED(load(R"({"t":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})", 8), "is I64",
                "allowed: BF16");
  CHECK_REFUSED(
      load(
          R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}})",
          3),
      "'a' and 'b' overlap");
  CHECK_REFUSED(load("[]", 0), "expected a JSON object");
  write_file(path, "version https://git-lfs.github.com/spec/v1");
  CHECK_REFUSED(load_safetensors(path), "claims a header");
  write_file(path, "");
  CHECK_REFUSED(load_safetensors(path), "only 0 bytes");
  CHECK_REFUSED(load_safetensors(folder.path() / "absent"), "absent", "No such file");
}

TEST_CASE_FIXTURE(File, "an unfinished write leaves the earlier file, and nothing else") {
  write_file(path, "earlier");
  CHECK_REFUSED(io::SafetensorsWriter(path, {{"t", io::stored_type(DType::U8, {1})}}, {}).commit(),
                "never written");
  CHECK_EQ(read_file(path), "earlier");
  CHECK_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace qfuse::test

TEST_SUITE_END;
