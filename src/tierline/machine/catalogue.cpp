#include "tierline/machine/catalogue.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/io/environment.hpp"
#include "tierline/io/file.hpp"
#include "tierline/machine/device_file.hpp"

namespace tierline {

Document find_device_file(std::string_view reference) {
  const auto ids = names_in(embedded_devices(), &EmbeddedFile::name);
  if (const auto index = find_name(reference, ids)) return as_document(embedded_devices()[*index]);
  if (find_name(reference, make_names("local")) && !reference.starts_with('.') &&
      !reference.starts_with('/')) {
    const std::filesystem::path path = local_device_path();
    refuse_if(!path_exists(path), "no probe has been saved in " + path.string(),
              "run `tierline probe` to measure this machine");
    return read_document(path);
  }
  if (looks_like_path(reference, ".toml")) return read_document(reference);
  throw InputError(
      "unknown device " + in_quotes(reference),
      suggest(reference, ids)
          .value_or("`tierline devices` lists the catalogue; for other hardware, give a device file"));
}

Machine load_device(std::string_view reference) { return read_device(find_device_file(reference)); }

std::filesystem::path local_device_path() {
  const std::filesystem::path file = "tierline/local.toml";
  // The XDG specification has a relative folder ignored.
  if (const auto data = environment({"XDG_DATA_HOME"}); data && data->starts_with('/')) return *data / file;
  if (const auto home = environment({"HOME"})) return *home / (".local/share" / file);
  throw InputError("the device \"local\" is kept under your home folder, and HOME is not set",
                   "set HOME or XDG_DATA_HOME");
}

const Machine* find_by_driver_name(std::string_view name) {
  const auto found = std::ranges::find_if(catalogue(), [&](const Machine& machine) {
    return std::ranges::count(machine.driver_names, name) > 0;
  });
  return found == catalogue().end() ? nullptr : &*found;
}

const std::vector<Machine>& catalogue() {
  static const std::vector<Machine> machines = [] {
    std::vector<Machine> all;
    for (const EmbeddedFile& file : embedded_devices()) all.push_back(read_device(as_document(file)));
    return all;
  }();
  return machines;
}

}  // namespace tierline
