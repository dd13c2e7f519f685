#include "support/json.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "support/fail.hpp"

namespace qfuse {
namespace {

constexpr std::size_t kMaxDepth = 32;
constexpr std::size_t kMaxValues = 1'000'000;

void require_object(const Json& value) {
  if (!value.is_object()) fail("expected a JSON object, not {}", value.type_name());
}

// Before parsing, which would take seconds to get so far.
void check_limits(std::string_view text, bool by_member) {
  std::size_t depth = 0;
  std::size_t values = 0;
  for_each_outside_strings(text, [&](std::size_t i) {
    const bool opens = text[i] == '[' || text[i] == '{';
    if ((text[i] == ']' || text[i] == '}') && depth > 0) --depth;
    if (!opens && text[i] != ',') return;
    if (opens && ++depth > kMaxDepth) fail("the JSON is nested more than {} deep", kMaxDepth);
    if (by_member && depth == 1) values = 0;
    if (++values > kMaxValues) fail("the JSON has more than {} values", kMaxValues);
  });
}

// The library's own builder takes repeated keys, and with a callback it takes quadratic time.
class StrictBuilder : public nlohmann::json_sax<Json> {
 public:
  explicit StrictBuilder(const MemberVisitor* visit) : visit_(visit) {}

  Json& root() { return root_; }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool end_array() override { return end_object(); }

  bool end_object() override {
    open_.pop_back();
    return finish_value();
  }

  bool key(string_t& name) override {
    const auto [member, is_new] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new) fail("the key '{}' appears twice", name);
    member_ = &member->second;
    if (open_.size() == 1) outer_member_ = &*member;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    constexpr std::size_t kMostShown = 300;  // it ends with all of the last token
    const std::string_view message = error.what();
    fail("not valid JSON: {}", message.substr(message.find(' ') + 1, kMostShown));
  }

 private:
  Json& place(Json value) {
    if (open_.empty()) return root_ = std::move(value);
    if (open_.back()->is_array()) return open_.back()->emplace_back(std::move(value));
    return *member_ = std::move(value);
  }

  bool add(Json value) {
    place(std::move(value));
    return finish_value();
  }

  bool open(Json empty) {
    if (visit_ != nullptr && open_.empty()) require_object(empty);
    open_.push_back(&place(std::move(empty)));
    return true;
  }

  bool finish_value() {
    if (visit_ != nullptr && open_.size() == 1) {
      (*visit_)(outer_member_->first, std::exchange(outer_member_->second, nullptr));
    }
    return true;
  }

  const MemberVisitor* visit_;
  Json root_;
  std::vector<Json*> open_;
  Json* member_ = nullptr;
  Json::object_t::value_type* outer_member_ = nullptr;
};

}  // namespace

void check_json_limits(std::string_view text) { check_limits(text, false); }

Json parse_json(std::string_view text) {
  check_json_limits(text);
  StrictBuilder builder(nullptr);
  Json::sax_parse(text, &builder);
  return std::move(builder.root());
}

void for_each_member(std::string_view text, const MemberVisitor& visit) {
  check_limits(text, true);
  StrictBuilder builder(&visit);
  Json::sax_parse(text, &builder);
  require_object(builder.root());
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
