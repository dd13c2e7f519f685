#pragma once

#include <fstream>
#include <map>

#include "cell.hpp"

namespace qfuse::bench {

// A table on standard output and, if there is a path, a JSON line for each cell.
class Report {
 public:
  explicit Report(const std::string& jsonl_path);

  void add(const Cell& cell, const Result& result);
  void print_means() const;

 private:
  std::ofstream jsonl_;
  std::map<std::string, std::vector<double>> shares_of_floor_;
  std::map<std::pair<std::string, std::int64_t>, std::vector<double>> speeds_;  // by name and M
};

}  // namespace qfuse::bench
