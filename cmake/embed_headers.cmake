# Writes OUTPUT, a C++ file that holds the text of every header under ROOT.
file(GLOB_RECURSE headers RELATIVE "${ROOT}" "${ROOT}/*.cuh")
list(SORT headers)
set(rows "")
foreach(header IN LISTS headers)
  file(READ "${ROOT}/${header}" text)
  string(APPEND rows "    {\"${header}\", R\"qfuse(${text})qfuse\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"codegen/headers.hpp\"

namespace qfuse::codegen {

constexpr Header kEmbedded[] = {
${rows}};

std::span<const Header> embedded_headers() { return kEmbedded; }

}  // namespace qfuse::codegen
")
