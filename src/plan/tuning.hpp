// What `qfuse tune` has found on one model of GPU. It outranks the rules and the models.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "qfuse/options.hpp"

namespace qfuse::plan {

// As the compile options have them. What is empty is left to the planner.
struct Request {
  std::string strategy{};
  TileOverrides tile{};

  bool operator==(const Request&) const = default;
};

struct Tuned {
  Request request;
  double gain = 0;        // the share of the default's time that it saved
  bool is_stale = false;  // it was found with other kernel sources

  std::string why() const;
};

class Tuning {
 public:
  using Entries = std::map<std::string, Tuned>;  // by the kernel's description

  Tuning() : Tuning(Entries{}, "") {}
  Tuning(Entries entries, std::string origin)
      : entries_(std::make_shared<Entries>(std::move(entries))), origin_(std::move(origin)) {}

  Tuning with(const std::string& kernel, Request request) const;

  // Null if the default stands. So it does, with a message, if the entry is stale or `check`
  // refuses it.
  const Tuned* find(const std::string& kernel,
                    const std::function<void(const Request&)>& check) const;

 private:
  std::shared_ptr<const Entries> entries_;
  std::string origin_;
};

}  // namespace qfuse::plan
