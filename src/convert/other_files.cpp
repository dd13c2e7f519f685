#include "convert/other_files.hpp"

#include <algorithm>
#include <set>

#include "convert/selection.hpp"

namespace qfuse::convert {
namespace fs = std::filesystem;

OtherFiles::OtherFiles(const io::ModelFiles& model) : model_(model) {
  if (!model.is_folder()) return;
  std::set<fs::path> rewritten{io::kConfigFile, io::kIndexFile};
  rewritten.insert(io::kQuantizationFiles.begin(), io::kQuantizationFiles.end());
  for (const io::ModelFiles::Shard& shard : model.shards()) rewritten.insert(shard.path.filename());
  for (const fs::path& entry : fs::directory_iterator(model.path())) {
    const fs::path name = entry.filename();
    if (rewritten.contains(name) || name.string().starts_with('.')) continue;
    if (holds_weights(name)) {
      left_out_.push_back(name);
    } else {
      add(name);
    }
  }
  std::ranges::sort(left_out_);
}

// Beside the new shards, the same weights in another form would be stale, and large.
bool OtherFiles::holds_weights(const fs::path& name) const {
  const fs::path path = model_.path() / name;
  if (!is_directory(path)) {
    return name.string().ends_with(".index.json") ||
           is_one_of(name.extension().string(),
                     {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".ot",
                      ".onnx", ".gguf", ".tflite"});
  }
  const auto is_earlier_output = [&] {
    return exists(path / model_.shards()[0].path.filename()) &&
           io::without_quantization(io::read_config(path / io::kConfigFile)) ==
               io::without_quantization(model_.config());
  };
  return is_one_of(name.string(), {"original", "onnx", "openvino", "coreml", "metal"}) ||
         name.string().starts_with("checkpoint-") || exists(path / io::kIndexFile) ||
         is_earlier_output();
}

// The Hugging Face cache is made of links to files. A link to a folder may lead anywhere, or in a
// circle.
void OtherFiles::add(const fs::path& name) {
  const fs::path path = model_.path() / name;
  if (!is_directory(path)) {
    const MappedFile readable(path);
    names_.push_back(name);
  } else if (is_symlink(path)) {
    left_out_.push_back(name);
  } else {
    names_.push_back(name / "");
    for (const fs::path& entry : fs::directory_iterator(path)) add(name / entry.filename());
  }
}

void OtherFiles::copy_to(const fs::path& folder) const {
  for (const fs::path& name : names_) {
    if (name.has_filename()) {
      write_file(folder / name, as_text(MappedFile(model_.path() / name).bytes()));
    } else {
      create_directory(folder / name);
    }
  }
}

}  // namespace qfuse::convert
