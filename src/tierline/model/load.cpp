#include "tierline/model/load.hpp"

#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/io/file.hpp"
#include "tierline/io/json.hpp"
#include "tierline/model/checkpoint.hpp"
#include "tierline/model/gguf.hpp"
#include "tierline/model/gguf_choice.hpp"
#include "tierline/model/hub_cache.hpp"
#include "tierline/model/hub_model.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

/// The file's name, less ".json" in any case.
std::string config_stem(const fs::path& config) {
  return (lower_case(config.extension().string()) == ".json" ? config.stem() : config.filename()).string();
}

/// A file called config.json says nothing; its folder does, or in the Hugging Face cache the folder
/// models--ORG--NAME two above it.
std::string name_for(const fs::path& config) {
  if (config.filename() != "config.json") return config_stem(config);
  const fs::path folder = fs::absolute(config).lexically_normal().parent_path();
  const std::string cached = folder.parent_path().parent_path().filename().string();
  if (cached.starts_with("models--")) return cached.substr(cached.rfind("--") + 2);
  return folder.filename().string();
}

Model load_config_file(const fs::path& path) {
  Model model =
      read_checkpoint_config(read_document(path), local_folder(path.parent_path()), config_stem(path));
  model.name = name_for(path);
  return model;
}

/// For a config that is in no folder: a sidecar in the working directory may belong to any model.
Model load_lone_config(const Document& config) { return read_checkpoint_config(config, {}); }

Model load_safetensors_folder(const fs::path& path) {
  const Folder folder = local_folder(path);
  if (!path_exists(path / "config.json")) {
    throw InputError(fmt::format("{}: the folder has no config.json", folder.name),
                     "put the model's config.json beside its weights, or give a GGUF file");
  }
  Model model = load_config_file(path / "config.json");
  add_safetensors(model, folder);
  return model;
}

Model load_folder(const fs::path& path) {
  const Folder folder = local_folder(path);
  const auto choices = gguf_choices(folder.list());
  if (choices.empty() || path_exists(path / "config.json")) return load_safetensors_folder(path);
  if (choices.size() == 1) return read_gguf(folder, choices.front().file);
  std::vector<std::string> files;
  files.reserve(choices.size());
  for (const GgufChoice& choice : choices) files.push_back(printable(choice.file));
  throw InputError(fmt::format("{}: the folder has {} GGUF models", folder.name, files.size()),
                   "give the path of " + list_of(files, "or"));
}

/// Ollama and the Hugging Face cache keep files under their hashes, so the first bytes count too.
bool is_gguf_file(const fs::path& path) {
  if (lower_case(path.extension().string()) == ".gguf") return true;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;  // a pipe can be read only once
  std::string magic(4, '\0');
  std::ifstream(path, std::ios::binary).read(magic.data(), std::ssize(magic));
  return magic == "GGUF";
}

bool is_safetensors_name(std::string_view file) {
  return file.ends_with(".safetensors") || file.ends_with(".safetensors.index.json");
}

Model load_path(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return load_folder(path);
  const std::string file = path.filename().string();
  if (path_exists(path)) {
    if (is_gguf_file(path)) return read_gguf(local_folder(path.parent_path()), file);
    if (is_safetensors_name(file)) return load_safetensors_folder(path.parent_path());
  }
  return load_config_file(path);  // which also says why a missing file cannot be read
}

bool holds_checkpoint(const fs::path& folder) {
  return path_exists(folder / "config.json") || !gguf_choices(local_folder(folder).list()).empty();
}

bool has_model_extension(std::string_view name) {
  return name.ends_with(".json") || name.ends_with(".gguf") || name.ends_with(".safetensors");
}

/// ORG/NAME is also the shape of a relative path. If ORG is a folder here, a slip of the keys is likelier
/// than a download, and a private path should not be sent to a server.
void require_no_mistyped_path(std::string_view reference, const HubId& id) {
  const fs::path path(reference);
  const bool is_marked = reference.find_first_of("@:") != std::string_view::npos;
  std::error_code ignored;
  if (is_marked || !fs::is_directory(*path.begin(), ignored) || find_snapshot(id)) return;
  throw InputError(fmt::format("{}: no such file or folder", reference),
                   fmt::format("check the path; for the model on the Hub, write hf.co/{}", reference));
}

}  // namespace

Model load_model(std::string_view reference) {
  if (const auto preset = find_preset(reference)) return load_preset(*preset);
  if (reference == "-") return load_lone_config(read_document(fs::path("-")));
  if (path_exists(reference)) return load_path(reference);

  const bool is_url = is_web_address(reference);
  if (const auto id = parse_hub_id(reference); id && (is_url || !has_model_extension(id->repository))) {
    if (!is_url) require_no_mistyped_path(reference, *id);
    return read_hub_model(*id);
  }
  if (has_model_extension(reference) || reference.starts_with('.') ||
      reference.find('/') != std::string_view::npos) {
    return load_path(reference);
  }
  throw InputError(
      fmt::format("unknown model {}: it is neither a preset nor a file", in_quotes(reference)),
      suggest(reference, preset_names())
          .value_or("give its path, or its Hub id as ORG/NAME; `tierline model` lists the presets"));
}

std::optional<fs::path> checkpoint_folder(std::string_view reference) {
  const fs::path path(reference);
  const fs::path folder = is_safetensors_name(reference) ? path.parent_path() : path;
  return path_exists(path) && path_exists(folder / "config.json") ? std::optional(folder) : std::nullopt;
}

Model load_preset(std::string_view name) {
  return load_lone_config(as_document(embedded_presets()[require_name(name, preset_names(), "preset")]));
}

std::vector<Model> presets_with_vocabulary(Count tokens) {
  std::vector<Model> models;
  for (const EmbeddedFile& file : embedded_presets()) {
    // A look at the text spares reading most of them.
    if (file.text.find(std::to_string(tokens)) == std::string_view::npos) continue;
    Model model = load_preset(file.name);
    if (model.vocabulary == tokens) models.push_back(std::move(model));
  }
  return models;
}

std::optional<std::string_view> find_preset(std::string_view reference) {
  const auto presets = preset_names();
  const auto index = find_name(reference, presets);
  // A checkpoint that shares a preset's name may be quantized or altered, so it goes first.
  return index && !holds_checkpoint(reference) ? std::optional(presets[*index]) : std::nullopt;
}

std::string hub_id_of_preset(std::string_view name) {
  const EmbeddedFile& file = embedded_presets()[require_name(name, preset_names(), "preset")];
  return parse_json_object(as_document(file)).at("dimensions_from").get<std::string>();
}

std::vector<std::string_view> preset_names() { return names_in(embedded_presets(), &EmbeddedFile::name); }

}  // namespace tierline
