// What a model folder holds besides its weights and their settings.
#pragma once

#include "io/model_files.hpp"

namespace qfuse::convert {

class OtherFiles {
 public:
  // Refuses what could not be copied, such as a link to nothing.
  explicit OtherFiles(const io::ModelFiles& model);

  void copy_to(const std::filesystem::path& folder) const;

  // Other forms of the weights, and links to folders.
  const std::vector<std::string>& left_out() const { return left_out_; }

 private:
  void add(const std::filesystem::path& name);
  bool holds_weights(const std::filesystem::path& name) const;

  const io::ModelFiles& model_;
  std::vector<std::filesystem::path> names_;  // each folder comes before what it holds
  std::vector<std::string> left_out_;
};

}  // namespace qfuse::convert
