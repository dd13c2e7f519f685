// Strict reading of JSON that users write or download.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <string_view>

namespace qfuse {

using Json = nlohmann::json;

// Calls visit(i) for each character that is not part of a string.
template <class Visit>
void for_each_outside_strings(std::string_view text, Visit visit) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '"') {
      visit(i);
      continue;
    }
    for (++i; i < text.size() && text[i] != '"'; ++i) {
      if (text[i] == '\\') ++i;
    }
  }
}

// Refuses deep nesting, and more than a million values.
void check_json_limits(std::string_view text);

// Also refuses repeated keys, which other readers would take differently.
Json parse_json(std::string_view text);

// The same for an object that is too large to hold. That limit is then on each member.
using MemberVisitor = std::function<void(const std::string& key, const Json& value)>;
void for_each_member(std::string_view text, const MemberVisitor& visit);

// Each refusal names the key.
const Json& member(const Json& object, const char* key);
const Json& array_member(const Json& object, const char* key);
const std::string& string_member(const Json& object, const char* key);
const std::string& as_string(const Json& value, std::string_view what);
std::int64_t as_size(const Json& value, std::string_view what);
std::vector<std::int64_t> sizes_member(const Json& object, const char* key);
int int_member(const Json& object, const char* key);
bool bool_member(const Json& object, const char* key);
void allow_only(const Json& object, const std::vector<std::string_view>& keys);

}  // namespace qfuse
