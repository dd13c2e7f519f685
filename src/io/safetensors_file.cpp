#include "io/safetensors_file.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "formats/dtypes.hpp"
#include "qfuse/safetensors.hpp"
#include "support/json.hpp"
#include "support/named.hpp"

namespace qfuse {
namespace io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadataKey = "__metadata__";
constexpr std::size_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

struct Width {
  std::string_view name;
  int bits;
};

constexpr std::array<Width, 20> kWidths{{
    {"BOOL", 8}, {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"U8", 8},
    {"I8", 8},   {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"I16", 16},
    {"U16", 16}, {"F16", 16},    {"BF16", 16},   {"I32", 32},    {"U32", 32},
    {"F32", 32}, {"C64", 64},    {"F64", 64},    {"I64", 64},    {"U64", 64},
}};

int bits_of(const StoredType& type) { return row_named(kWidths, type.dtype, "dtype").bits; }

StoredTensor read_entry(const Json& entry, std::span<const std::byte> data) {
  StoredType type{string_member(entry, "dtype"), sizes_member(entry, "shape")};
  const std::vector<std::int64_t> range = sizes_member(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1] || range[1] > std::ssize(data)) {
    fail("its data is at {}, but the file has {} bytes of data; it may be cut short", range,
         data.size());
  }
  const std::span<const std::byte> bytes = data.subspan(range[0], range[1] - range[0]);
  if (bytes.size() != bytes_of(type)) {
    fail("{}{} takes {} bytes, but it has {}", type.dtype, type.shape, bytes_of(type),
         bytes.size());
  }
  return {std::move(type), bytes};
}

void refuse_overlaps(const std::map<std::string, StoredTensor>& tensors) {
  std::multimap<const std::byte*, const std::pair<const std::string, StoredTensor>*> by_place;
  for (const auto& item : tensors) {
    if (!item.second.bytes.empty()) by_place.emplace(item.second.bytes.data(), &item);
  }
  const auto clash = std::ranges::adjacent_find(by_place, [](const auto& a, const auto& b) {
    return a.first + a.second->second.bytes.size() > b.first;
  });
  if (clash != by_place.end()) {
    fail("the tensors '{}' and '{}' overlap", clash->second->first,
         std::next(clash)->second->first);
  }
}

}  // namespace

std::size_t bytes_of(const StoredType& type) {
  return static_cast<std::size_t>(element_count(type.shape)) * bits_of(type) / 8;
}

StoredType stored_type(DType dtype, Extents shape) {
  return {std::string(info(dtype).file_name), std::move(shape)};
}

std::optional<DType> dtype_of(const StoredType& type) {
  if (type.dtype == "F8_E4M3") return DType::U8;
  const auto* const row = std::ranges::find(kDTypes, type.dtype, &DTypeInfo::file_name);
  return row != kDTypes.end() ? std::optional(row->dtype) : std::nullopt;
}

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : path_(path), file_(path) {
  try {
    read_header();
  } catch (const Error& error) {
    fail("'{}' is not a valid safetensors file: {}", path.string(), error.what());
  }
}

void SafetensorsReader::read_header() {
  const std::span<const std::byte> bytes = file_.bytes();
  if (bytes.size() < kLengthBytes) fail("it has only {} bytes", bytes.size());
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length > std::min<std::uint64_t>(bytes.size() - kLengthBytes, kMaxHeaderBytes)) {
    fail("it claims a header of {} bytes, in a file of {}; the limit is {}", length, bytes.size(),
         kMaxHeaderBytes);
  }
  const auto read_member = [&](const std::string& name, const Json& value) {
    if (name == kMetadataKey) {
      for (const auto& note : value.items()) {
        metadata_.emplace(note.key(), as_string(note.value(), kMetadataKey));
      }
      return;
    }
    try {
      tensors_.emplace_hint(tensors_.end(), name,
                            read_entry(value, bytes.subspan(kLengthBytes + length)));
    } catch (const Error& error) {
      fail("tensor '{}': {}", name, error.what());
    }
  };
  for_each_member(as_text(bytes.subspan(kLengthBytes, length)), read_member);
  refuse_overlaps(tensors_);
}

const StoredTensor& SafetensorsReader::at(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("'{}' has no tensor '{}'", path_.string(), name);
  return found->second;
}

void SafetensorsReader::release(std::span<const std::byte> bytes) const {
  // A release stops every core, and takes the neighbours along. So of tiny tensors, few need one.
  constexpr std::size_t kWorthACall = 256 << 10;
  const std::size_t one_in = kWorthACall * tensors_.size() / file_.bytes().size() + 1;
  if (bytes.size() >= kWorthACall || releases_++ % one_in == 0) file_.release(bytes);
}

HostTensor SafetensorsReader::borrow(const std::string& name) const {
  const StoredTensor& tensor = at(name);
  const std::optional<DType> dtype = dtype_of(tensor.type);
  if (!dtype) {
    fail("tensor '{}' in '{}' is {}; allowed: BF16, F16, F32, I32, U8, F8_E4M3", name,
         path_.string(), tensor.type.dtype);
  }
  return HostTensor::borrowing(*dtype, tensor.type.shape, tensor.bytes);
}

HostTensor SafetensorsReader::load(const std::string& name) const {
  HostTensor tensor = borrow(name);
  tensor.bytes();  // makes them its own
  return tensor;
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path, Contents contents,
                                     const Metadata& metadata, const std::filesystem::path& folder)
    : file_(path, folder) {
  // Widest first: the format allows no gaps, and loaders that map the file need aligned data.
  std::ranges::stable_sort(contents, std::greater{},
                           [](const auto& item) { return bits_of(item.second); });
  // Member by member, as a tree of all would take ten times the memory.
  std::vector<std::string> members;
  std::size_t offset = 0;
  try {
    if (!metadata.empty())
      members.push_back(fmt::format(R"("{}":{})", kMetadataKey, Json(metadata).dump()));
    for (const auto& [name, type] : contents) {
      const std::size_t size = bytes_of(type);
      if (name == kMetadataKey || !places_.try_emplace(name, offset, size).second) {
        fail("cannot write '{}': the name '{}' would appear twice", path.string(), name);
      }
      members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                    Json(name).dump(), type.dtype, fmt::join(type.shape, ","),
                                    offset, offset + size));
      offset += size;
    }
  } catch (const Json::type_error& error) {
    fail("cannot write '{}': a name is not UTF-8: {}", path.string(), error.what());
  }
  std::string text = fmt::format("{{{}}}", fmt::join(members, ","));
  text.append(-text.size() % kLengthBytes, ' ');
  if (text.size() > kMaxHeaderBytes) {
    fail(
        "cannot write '{}': its header would have {} bytes, and no reader takes more than {}; "
        "split the model into shards",
        path.string(), text.size(), kMaxHeaderBytes);
  }
  const std::uint64_t length = text.size();
  file_.write(as_text(std::as_bytes(std::span(&length, 1))));
  file_.write(text);
  data_begins_ = kLengthBytes + length;
}

void SafetensorsWriter::write(const std::string& name, std::span<const std::byte> bytes,
                              std::size_t offset) {
  const auto found = places_.find(name);
  if (found == places_.end() || offset + bytes.size() > found->second.size) {
    fail("tensor '{}' of {} bytes was not declared so", name, offset + bytes.size());
  }
  file_.write_at(data_begins_ + found->second.offset + offset, as_text(bytes));
  found->second.written += bytes.size();
}

void SafetensorsWriter::sync() const {
  for (const auto& [name, place] : places_) {
    if (place.written != place.size) fail("tensor '{}' was never written whole", name);
  }
  file_.sync();
}

void SafetensorsWriter::commit() {
  sync();
  file_.commit();
}

}  // namespace io

HostTensors load_safetensors(const std::filesystem::path& path) {
  const io::SafetensorsReader reader(path);
  HostTensors tensors;
  for (const auto& item : reader.tensors()) tensors.emplace(item.first, reader.load(item.first));
  return tensors;
}

void save_safetensors(const std::filesystem::path& path, const HostTensors& tensors) {
  io::SafetensorsWriter::Contents contents;
  for (const auto& [name, tensor] : tensors) {
    contents.emplace_back(name, io::stored_type(tensor.dtype(), tensor.shape()));
  }
  io::SafetensorsWriter writer(path, std::move(contents), {});
  for (const auto& [name, tensor] : tensors) writer.write(name, tensor.bytes());
  writer.commit();
}

}  // namespace qfuse
