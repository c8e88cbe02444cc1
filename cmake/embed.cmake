# Writes OUTPUT, a source file in which FUNCTION returns the text of FILES, each under its name less extension.
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path STEM LAST_ONLY name)
  file(READ "${path}" text)
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"tierline/io/embedded.hpp\"

std::span<const tierline::EmbeddedFile> tierline::${FUNCTION}() {
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}
")
