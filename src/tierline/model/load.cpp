#include "tierline/model/load.hpp"

#include <filesystem>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/model/checkpoint.hpp"
#include "tierline/model/read_config.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

/// A file called config.json says nothing; its folder does, or in the Hugging Face cache the folder
/// models--ORG--NAME two above it.
std::string name_for(const fs::path& config) {
  if (config.filename() != "config.json") {
    return (config.extension() == ".json" ? config.stem() : config.filename()).string();
  }
  const fs::path folder = fs::absolute(config).lexically_normal().parent_path();
  const std::string cached = folder.parent_path().parent_path().filename().string();
  if (cached.starts_with("models--")) return cached.substr(cached.rfind("--") + 2);
  return folder.filename().string();
}

Model load_checkpoint(fs::path path) {
  if (path.extension() == ".gguf" || path.extension() == ".safetensors") {
    throw InputError(fmt::format("{}: {} files are not supported", path.string(), path.extension().string()),
                     "give the model's config.json, and its format with --weights");
  }
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) path /= "config.json";
  Model model =
      read_checkpoint_config(read_document(path), local_folder(path.parent_path()), path.stem().string());
  if (path == "-") return model;
  model.name = name_for(path);
  return model;
}

}  // namespace

Model load_model(std::string_view reference) {
  const auto presets = preset_names();
  // A checkpoint that shares a preset's name may be quantized or altered, so it goes first.
  if (find_name(reference, presets) && !path_exists(fs::path(reference) / "config.json")) {
    return load_preset(reference);
  }
  if (looks_like_path(reference, ".json") || reference.ends_with(".gguf")) return load_checkpoint(reference);
  throw InputError(fmt::format("unknown model {}: it is neither a preset nor a file", in_quotes(reference)),
                   suggest(reference, presets)
                       .value_or("give the path of its config.json; `tierline model` lists the presets"));
}

Model load_preset(std::string_view name) {
  return read_config(as_document(embedded_presets()[require_name(name, preset_names(), "preset")]));
}

std::vector<std::string_view> preset_names() { return names_in(embedded_presets(), &EmbeddedFile::name); }

}  // namespace tierline
