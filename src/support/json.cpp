#include "support/json.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "support/fail.hpp"

namespace qfuse {
namespace {

constexpr std::size_t kMaxDepth = 32;

// A pass of its own: the library's callback parser takes quadratic time on large objects.
class StrictCheck : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    if (keys_.size() == kMaxDepth) fail("the JSON is nested more than {} deep", kMaxDepth);
    keys_.emplace_back();
    return true;
  }

  bool end_object() override {
    keys_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) fail("the key '{}' appears twice", name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("not valid JSON: {}", message.substr(message.find(' ') + 1));
  }

 private:
  std::vector<std::set<std::string>> keys_;
};

void require_object(const Json& value) {
  if (!value.is_object()) fail("expected a JSON object, not {}", value.type_name());
}

}  // namespace

Json parse_json(std::string_view text) {
  StrictCheck check;
  Json::sax_parse(text, &check);
  return Json::parse(text);
}

const Json& member(const Json& object, const char* key) {
  require_object(object);
  const auto found = object.find(key);
  if (found == object.end()) fail("'{}' is missing", key);
  return *found;
}

const Json& array_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_array()) fail("'{}' must be an array, not {}", key, value.type_name());
  return value;
}

const std::string& as_string(const Json& value, std::string_view what) {
  if (!value.is_string()) fail("'{}' must be a string, not {}", what, value.type_name());
  return value.get_ref<const std::string&>();
}

const std::string& string_member(const Json& object, const char* key) {
  return as_string(member(object, key), key);
}

std::int64_t as_size(const Json& value, std::string_view what) {
  // Some writers give every number a fraction: 4096.0 is a size too.
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number >= 0x1p53 || number != std::floor(number)) {
    fail("'{}' has {:.40}; it must be a whole number from 0 to 2^53", what, value.dump());
  }
  return static_cast<std::int64_t>(number);
}

std::vector<std::int64_t> sizes_member(const Json& object, const char* key) {
  std::vector<std::int64_t> sizes;
  for (const Json& value : array_member(object, key)) sizes.push_back(as_size(value, key));
  return sizes;
}

int int_member(const Json& object, const char* key) {
  const std::int64_t value = as_size(member(object, key), key);
  if (value > std::numeric_limits<int>::max()) fail("'{}' is {}, which is too large", key, value);
  return static_cast<int>(value);
}

bool bool_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_boolean()) fail("'{}' must be true or false, not {}", key, value.type_name());
  return value.get<bool>();
}

void allow_only(const Json& object, const std::vector<std::string_view>& keys) {
  require_object(object);
  for (const auto& item : object.items()) {
    if (std::ranges::find(keys, item.key()) == keys.end()) {
      fail("unknown key '{}'; allowed: {}", item.key(), fmt::join(keys, ", "));
    }
  }
}

}  // namespace qfuse
