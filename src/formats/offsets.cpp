#include "formats/offsets.hpp"

#include "support/named.hpp"

namespace qfuse {

OffsetConvention offset_convention_named(std::string_view name) {
  return row_named(kConventions, name, "offset convention").convention;
}

std::string_view name_of(OffsetConvention convention) { return info(convention).name; }

}  // namespace qfuse
